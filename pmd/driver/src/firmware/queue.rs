//! The command queue: slots, mailbox chains, tokens and deadlines.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cxpmd_mem::barrier;
use cxpmd_prm::{
    ADAPTER_PAGE_SIZE, COMMAND_INTERFACE_REVISION, COMMAND_TRANSPORT_PCIE, Delivery, MAILBOX_ALIGN,
    Status, cmd_queue_entry as entry, init_seg, mailbox, mbox_out,
};
use cxpmd_vfio::Device;

use super::{Command, read_field};
use crate::dma::{DmaBuf, DmaHeap};
use crate::error::{Cause, Error, Result};
use crate::trace::{Step, Tracer};

const INLINE: usize = entry::INPUT_INLINE.len;
const BLOCK: usize = mailbox::DATA.len;

/// Which slots a command may take. The last is kept for pages, because the firmware may hold up
/// any other command until it has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SlotClass {
    General,
    Pages,
}

/// A posted command. Hand it to [`CommandQueue::poll`] until that gives the outcome.
pub(crate) struct PostedCommand {
    slot: usize,
    posted_at: Instant,
    command: Command,
}

impl PostedCommand {
    pub fn command(&self) -> &Command {
        &self.command
    }

    pub fn age(&self) -> Duration {
        self.posted_at.elapsed()
    }
}

enum Slot {
    Free,
    Waiting(Mailboxes),
    /// Its command timed out. The firmware may yet write to the slot and the mailboxes.
    Abandoned {
        _mailboxes: Mailboxes,
    },
}

pub(crate) struct CommandQueue {
    device: Arc<dyn Device>,
    heap: Arc<DmaHeap>,
    tracer: Tracer,
    entries: DmaBuf,
    stride: usize,
    slots: Vec<Slot>,
    token: u8,
    pub timeout: Duration,
    /// A command went unanswered, so the firmware's state is no longer known.
    pub has_timed_out: bool,
}

impl CommandQueue {
    /// Makes the queue and tells the firmware where it is.
    pub fn new(
        device: Arc<dyn Device>,
        heap: Arc<DmaHeap>,
        tracer: Tracer,
        timeout: Duration,
    ) -> Result<Self> {
        let revision = read_field(&*device, init_seg::CMD_INTERFACE_REV);
        if revision != COMMAND_INTERFACE_REVISION {
            return Err(Error::Unsupported(format!(
                "the firmware's command interface has revision {revision}, and cxpmd speaks \
                 {COMMAND_INTERFACE_REVISION}"
            )));
        }
        let slots = 1usize << read_field(&*device, init_seg::LOG_CMDQ_SIZE);
        let stride = 1usize << read_field(&*device, init_seg::LOG_CMDQ_STRIDE);
        let doorbell_bits = init_seg::CMD_DBELL.width;
        if !(2..=doorbell_bits).contains(&slots)
            || stride < entry::BYTES
            || slots * stride > ADAPTER_PAGE_SIZE
        {
            return Err(Error::Firmware(format!(
                "the firmware wants a command queue of {slots} slots of {stride} bytes"
            )));
        }
        let entries = heap.ring(ADAPTER_PAGE_SIZE)?;
        // The low word starts the firmware, so it goes last.
        device.write_register(init_seg::CMDQ_ADDR_H.word(), (entries.iova() >> 32) as u32);
        device.write_register(init_seg::CMDQ_ADDR_L.word(), entries.iova() as u32);
        let slots = (0..slots).map(|_| Slot::Free).collect();
        Ok(Self {
            device,
            heap,
            tracer,
            entries,
            stride,
            slots,
            token: 0,
            timeout,
            has_timed_out: false,
        })
    }

    pub fn free_slot(&self, class: SlotClass) -> Option<usize> {
        let last = self.slots.len() - 1;
        let mut candidates = if class == SlotClass::Pages { last..last + 1 } else { 0..last };
        candidates.find(|&slot| match self.slots[slot] {
            Slot::Free => true,
            Slot::Waiting(_) => false,
            Slot::Abandoned { .. } => self.is_answered(slot),
        })
    }

    /// Posts to a slot from [`CommandQueue::free_slot`].
    pub fn post(&mut self, slot: usize, command: Command) -> Result<PostedCommand> {
        self.token = self.token.checked_add(1).unwrap_or(1);
        let mailboxes = Mailboxes {
            input: MailboxChain::new(&self.heap, command.input.len(), self.token)?,
            output: MailboxChain::new(&self.heap, command.output_len, self.token)?,
        };
        mailboxes.input.write(&command.input);

        let mut bytes = [0; entry::BYTES];
        entry::TYPE.set(&mut bytes, COMMAND_TRANSPORT_PCIE);
        entry::INPUT_LENGTH.set(&mut bytes, command.input.len() as u64);
        entry::INPUT_MAILBOX.set(&mut bytes, mailboxes.input.iova());
        entry::INPUT_INLINE.set(&mut bytes, &command.input);
        entry::OUTPUT_MAILBOX.set(&mut bytes, mailboxes.output.iova());
        entry::OUTPUT_LENGTH.set(&mut bytes, command.output_len as u64);
        entry::TOKEN.set(&mut bytes, self.token);
        entry::OWNERSHIP.set(&mut bytes, true);
        let parity = bytes.iter().fold(0, |parity, byte| parity ^ byte);
        entry::SIGNATURE.set(&mut bytes, !parity);

        self.tracer.record(slot, command.opcode(), || Step::Input(command.input.clone()));
        self.entries.write(slot * self.stride, &bytes);
        self.slots[slot] = Slot::Waiting(mailboxes);
        self.device.write_register(init_seg::CMD_DBELL.word(), 1 << slot);
        Ok(PostedCommand { slot, posted_at: Instant::now(), command })
    }

    /// The command's reply or error, once it has one or its time is up.
    pub fn poll(&mut self, posted: &PostedCommand) -> Option<Result<Vec<u8>>> {
        // The clock is read first, so that being descheduled here is not taken for a timeout.
        let late = posted.age() > self.timeout;
        let answered = self.is_answered(posted.slot);
        if !answered && !late {
            return None;
        }
        let Slot::Waiting(mailboxes) = std::mem::replace(&mut self.slots[posted.slot], Slot::Free)
        else {
            unreachable!("a ticket is polled only until it has an outcome");
        };
        if !answered {
            self.slots[posted.slot] = Slot::Abandoned { _mailboxes: mailboxes };
            self.has_timed_out = true;
            self.trace(posted, || Step::TimedOut);
            return Some(Err(posted.command.failed(Cause::Unanswered(self.timeout))));
        }
        let reply = self.read_reply(posted, &mailboxes).map_err(|it| posted.command.failed(it));
        let (name, opcode) = (&self.device.info().name, posted.command.opcode());
        match &reply {
            Ok(_) => tracing::trace!("{name}: {opcode} took {:?}", posted.age()),
            Err(error) => tracing::debug!("{name}: {error}"),
        }
        Some(reply)
    }

    fn trace(&self, posted: &PostedCommand, step: impl Fn() -> Step) {
        self.tracer.record(posted.slot, posted.command.opcode(), step);
    }

    fn is_answered(&self, slot: usize) -> bool {
        let word = self.entries.load_be32(slot * self.stride + entry::OWNERSHIP.word());
        barrier::from_device();
        entry::OWNERSHIP.from_word(word) == 0
    }

    /// The signature is not checked: real firmware leaves it stale.
    fn read_reply(&self, posted: &PostedCommand, mailboxes: &Mailboxes) -> Result<Vec<u8>, Cause> {
        let mut bytes = [0; entry::BYTES];
        self.entries.read(posted.slot * self.stride, &mut bytes);
        let delivery = Delivery::read(entry::STATUS, &bytes);
        if delivery != Delivery::OK {
            self.trace(posted, || Step::Undelivered(delivery));
            return Err(Cause::Undelivered(delivery));
        }
        let mut reply = entry::OUTPUT_INLINE.of(&bytes).to_vec();
        reply.resize(posted.command.output_len, 0);
        mailboxes.output.read(&mut reply);
        self.trace(posted, || Step::Output(reply.clone()));
        let status = Status::read(mbox_out::STATUS, &reply);
        if status != Status::OK {
            return Err(Cause::Refused { status, syndrome: mbox_out::SYNDROME.get32(&reply) });
        }
        Ok(reply)
    }
}

struct Mailboxes {
    input: MailboxChain,
    output: MailboxChain,
}

/// The mailboxes for the bytes of a message that do not fit in the queue entry, if it has any.
struct MailboxChain(Option<DmaBuf>);

impl MailboxChain {
    /// Output chains need their links, numbers and tokens just as input chains do.
    fn new(heap: &DmaHeap, message_len: usize, token: u8) -> Result<Self> {
        let blocks = message_len.saturating_sub(INLINE).div_ceil(BLOCK);
        if blocks == 0 {
            return Ok(Self(None));
        }
        let memory = heap.allocate(blocks * MAILBOX_ALIGN, MAILBOX_ALIGN)?;
        for number in 0..blocks {
            let mut block = [0; mailbox::BYTES];
            if number + 1 < blocks {
                mailbox::NEXT
                    .set(&mut block, memory.iova() + ((number + 1) * MAILBOX_ALIGN) as u64);
            }
            mailbox::BLOCK_NUM.set(&mut block, number as u64);
            mailbox::TOKEN.set(&mut block, token);
            memory.write(number * MAILBOX_ALIGN, &block);
        }
        Ok(Self(Some(memory)))
    }

    fn iova(&self) -> u64 {
        self.0.as_ref().map_or(0, DmaBuf::iova)
    }

    fn write(&self, message: &[u8]) {
        let Some(memory) = &self.0 else { return };
        for (number, data) in message[INLINE..].chunks(BLOCK).enumerate() {
            memory.write(number * MAILBOX_ALIGN, data);
        }
    }

    fn read(&self, message: &mut [u8]) {
        let Some(memory) = &self.0 else { return };
        for (number, data) in message[INLINE..].chunks_mut(BLOCK).enumerate() {
            memory.read(number * MAILBOX_ALIGN, data);
        }
    }
}
