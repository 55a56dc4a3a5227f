//! The command queue: entries, mailbox chains, and when each command is answered.

use std::time::Duration;

use cxpmd_prm::{
    COMMAND_TRANSPORT_PCIE, Delivery, MAILBOX_ALIGN, Opcode, Status, cmd_queue_entry as entry,
    mailbox, mbox_in, mbox_out,
};

use crate::card::Card;
use crate::firmware::eq;
use crate::hca::command::{Command, Refusal};
use crate::hca::event::Event;
use crate::host::{DmaFault, Host, publish_entry};
use crate::timing::Timing;

pub(crate) const SLOTS: usize = 32;
pub(crate) const ENTRY_LEN: usize = entry::BYTES;
/// An input has at least its opcode and modifier, an output its status and syndrome. The upper
/// limit is the model's own, far above the longest page list.
const MESSAGE_LEN: std::ops::RangeInclusive<usize> = 8..=64 << 20;
const INLINE_LEN: usize = entry::INPUT_INLINE.len;

/// A command that was answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CommandRecord {
    /// What the driver sent.
    pub input: Vec<u8>,
    /// What the firmware answered.
    pub output: Vec<u8>,
    /// Why it was refused, in words, which a card does not give.
    pub refusal: Option<String>,
}

impl CommandRecord {
    /// The command's opcode.
    pub fn opcode(&self) -> u16 {
        mbox_in::OPCODE.get(&self.input) as u16
    }

    /// The command's modifier.
    pub fn op_mod(&self) -> u16 {
        mbox_in::OP_MOD.get(&self.input) as u16
    }

    /// The answer's status, 0 for success.
    pub fn status(&self) -> u8 {
        mbox_out::STATUS.get(&self.output) as u8
    }

    /// The answer's syndrome.
    pub fn syndrome(&self) -> u32 {
        mbox_out::SYNDROME.get32(&self.output)
    }
}

/// Picks one command that is yet to come. The choice outlasts a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Which {
    /// The next one with this opcode.
    Opcode(Opcode),
    /// The one after so many others: `Nth(0)` is the next.
    Nth(u64),
}

impl From<Opcode> for Which {
    fn from(opcode: Opcode) -> Self {
        Self::Opcode(opcode)
    }
}

/// A fault that a test has injected into one command.
#[derive(Clone, Copy)]
pub(crate) enum CommandFault {
    Fail(Status),
    Ignore,
    Delay(Duration),
}

/// A command whose doorbell has been seen.
struct Waiting {
    slot: usize,
    opcode: Opcode,
    due: Duration,
    injected: Option<CommandFault>,
}

/// Why an entry and its mailboxes could not be read or written.
enum Undeliverable {
    Malformed(Delivery),
    Fault(DmaFault),
}

impl From<DmaFault> for Undeliverable {
    fn from(fault: DmaFault) -> Self {
        Self::Fault(fault)
    }
}

pub(crate) struct CommandQueue {
    address: Option<u64>,
    /// A bit for each slot whose doorbell has not been looked at.
    rung: u32,
    waiting: Vec<Waiting>,
    timing: Timing,
    planned: Vec<(Which, CommandFault)>,
    pub recording: bool,
    pub records: Vec<CommandRecord>,
}

impl CommandQueue {
    pub fn new(timing: Timing) -> Self {
        Self {
            address: None,
            rung: 0,
            waiting: Vec::new(),
            timing,
            planned: Vec::new(),
            recording: false,
            records: Vec::new(),
        }
    }

    pub fn reset(&mut self) {
        (self.address, self.rung) = (None, 0);
        self.waiting.clear();
    }

    pub fn address(&self) -> Option<u64> {
        self.address
    }

    pub fn move_to(&mut self, address: u64) {
        self.address = Some(address);
    }

    pub fn ring(&mut self, slots: u32) {
        self.rung |= slots;
    }

    pub fn plan(&mut self, which: Which, injected: CommandFault) {
        self.planned.push((which, injected));
    }

    pub fn is_idle(&self) -> bool {
        self.rung == 0 && self.waiting.is_empty()
    }

    /// Answers the commands that are due. With `skip_delays`, only an injected delay holds one
    /// back.
    pub fn serve(&mut self, card: &mut Card, host: &mut dyn Host, skip_delays: bool) -> bool {
        if self.is_idle() {
            return false;
        }
        let rung = std::mem::take(&mut self.rung);
        let Some(queue) = self.address.filter(|_| card.hca.is_alive()) else {
            tracing::debug!("commands are lost: no queue, no bus mastering, or stopped firmware");
            self.waiting.clear();
            return false;
        };
        let address_of = |slot: usize| queue + (slot * ENTRY_LEN) as u64;
        for slot in (0..SLOTS).filter(|slot| rung >> slot & 1 != 0) {
            let mut posted = [0; ENTRY_LEN];
            match host.read(address_of(slot), &mut posted) {
                Ok(()) => self.admit(slot, &posted, card.hca.now),
                Err(fault) => card.hca.stats.note_fault(fault, "reading a command"),
            }
        }
        let mut worked = rung != 0;
        while card.hca.is_alive()
            && let Some(next) =
                self.waiting.iter().position(|waiting| waiting.is_due(card, skip_delays))
        {
            let waiting = self.waiting.remove(next);
            // Checked first, so that `CREATE_EQ` is not reported to the EQ that it creates.
            let report = eq::reports_commands(&card.firmware.eqs);
            match self.answer(card, host, address_of(waiting.slot), waiting.injected) {
                Ok(()) if report => card.hca.events.push_back(Event::CommandDone(waiting.slot)),
                Ok(()) => {}
                Err(fault) => card.hca.stats.note_fault(fault, "answering a command"),
            }
            card.firmware.pages.check_next(&mut card.hca, host);
            worked = true;
        }
        worked
    }

    fn admit(&mut self, slot: usize, posted: &[u8], now: Duration) {
        if !entry::OWNERSHIP.is_set(posted) || self.waiting.iter().any(|other| other.slot == slot) {
            tracing::debug!("command slot {slot} was rung, but is busy or not the firmware's");
            return;
        }
        let opcode = Opcode::read(mbox_in::OPCODE, entry::INPUT_INLINE.of(posted));
        let injected = self.take_injected_fault(opcode);
        let delay = match injected {
            Some(CommandFault::Ignore) => return,
            Some(CommandFault::Delay(delay)) => delay,
            _ => self.timing.delay(),
        };
        let due = now.saturating_add(delay);
        let place = self.waiting.partition_point(|other| other.due <= due);
        self.waiting.insert(place, Waiting { slot, opcode, due, injected });
    }

    fn take_injected_fault(&mut self, opcode: Opcode) -> Option<CommandFault> {
        let hit = |which| which == Which::Nth(0) || which == Which::Opcode(opcode);
        let found = self.planned.iter().position(|&(which, _)| hit(which));
        let injected = found.map(|index| self.planned.remove(index).1);
        for (which, _) in &mut self.planned {
            if let Which::Nth(others) = which {
                *others = others.saturating_sub(1);
            }
        }
        injected
    }

    fn answer(
        &mut self,
        card: &mut Card,
        host: &mut dyn Host,
        address: u64,
        injected: Option<CommandFault>,
    ) -> Result<(), DmaFault> {
        let mut posted = [0; ENTRY_LEN];
        host.read(address, &mut posted)?;
        card.hca.stats.commands += 1;
        let delivery = match self.carry_out(card, host, &mut posted, injected) {
            Ok(()) => Delivery::OK,
            Err(Undeliverable::Malformed(delivery)) => delivery,
            Err(Undeliverable::Fault(fault)) => {
                card.hca.stats.note_fault(fault, "following a mailbox chain");
                // ASSUMED: what a card says of a mailbox that it cannot reach.
                Delivery::FW_ERR
            }
        };
        if delivery != Delivery::OK {
            tracing::debug!("a command was not delivered: {delivery}");
            card.hca.stats.commands_refused += 1;
        }
        // The signature is left stale, as real firmware leaves it.
        entry::STATUS.set(&mut posted, delivery);
        entry::OWNERSHIP.set(&mut posted, false);
        publish_entry(host, address, &posted)
    }

    fn carry_out(
        &mut self,
        card: &mut Card,
        host: &mut dyn Host,
        posted: &mut [u8],
        injected: Option<CommandFault>,
    ) -> Result<(), Undeliverable> {
        let (input, output_blocks) = fetch(host, posted)?;
        let opcode = Opcode::read(mbox_in::OPCODE, &input);
        let mut output = vec![0; entry::OUTPUT_LENGTH.get(posted) as usize];
        let outcome = match injected {
            Some(CommandFault::Fail(status)) => {
                Err(Refusal::new(status, "a test asked for it to fail"))
            }
            _ => card.execute(&mut Command::new(&input, &mut output, host)),
        };
        if let Err(Refusal { status, syndrome, reason }) = &outcome {
            tracing::debug!("{opcode} is refused with {status}, syndrome {syndrome:#x}: {reason}");
            card.hca.stats.commands_refused += 1;
            output.fill(0);
            mbox_out::STATUS.set(&mut output, *status);
            mbox_out::SYNDROME.set(&mut output, *syndrome);
        }
        card.hca.stats.lies += u64::from(card.hca.faults.garble_reply(opcode, &mut output));
        entry::OUTPUT_INLINE.set(posted, &output);
        let rest = output.get(INLINE_LEN..).unwrap_or_default();
        for (&block, data) in output_blocks.iter().zip(rest.chunks(mailbox::DATA.len)) {
            host.write(block, data)?;
        }
        if self.recording {
            let refusal = outcome.err().map(|refusal| refusal.reason);
            self.records.push(CommandRecord { input, output, refusal });
        }
        Ok(())
    }
}

impl Waiting {
    fn is_due(&self, card: &Card, skip_delays: bool) -> bool {
        if skip_delays && !matches!(self.injected, Some(CommandFault::Delay(_))) {
            return true;
        }
        self.due <= card.hca.now && !card.firmware.pages.blocks(&card.hca, self.opcode)
    }
}

fn check(holds: bool, otherwise: Delivery) -> Result<(), Undeliverable> {
    if holds { Ok(()) } else { Err(Undeliverable::Malformed(otherwise)) }
}

/// Checks an entry and both its chains. Gives the input, and the addresses of the output's blocks.
fn fetch(host: &mut dyn Host, posted: &[u8]) -> Result<(Vec<u8>, Vec<u64>), Undeliverable> {
    let [input_len, output_len] =
        [entry::INPUT_LENGTH, entry::OUTPUT_LENGTH].map(|field| field.get(posted) as usize);
    let reserved = &posted[entry::TYPE.byte() + 1..entry::INPUT_LENGTH.byte()];
    check(entry::TYPE.get(posted) == u64::from(COMMAND_TRANSPORT_PCIE), Delivery::CMD_DESCR_ERR)?;
    check(reserved.iter().all(|&byte| byte == 0), Delivery::RES_FLD_NOT_CLR_ERR)?;
    check(MESSAGE_LEN.contains(&input_len), Delivery::IN_LENGTH_ERR)?;
    check(MESSAGE_LEN.contains(&output_len), Delivery::OUT_LENGTH_ERR)?;

    let mut walk = |first: u64, len: usize, misaligned, visit: &mut dyn FnMut(u64, &[u8])| {
        let (mut address, mut block) = (first, [0; mailbox::BYTES]);
        for number in 0..len.saturating_sub(INLINE_LEN).div_ceil(mailbox::DATA.len) {
            check(address.is_multiple_of(MAILBOX_ALIGN as u64), misaligned)?;
            host.read(address, &mut block)?;
            check(mailbox::BLOCK_NUM.get(&block) == number as u64, Delivery::BAD_BLK_NUM_ERR)?;
            check(mailbox::TOKEN.get(&block) == entry::TOKEN.get(posted), Delivery::TOK_ERR)?;
            visit(address, mailbox::DATA.of(&block));
            address = mailbox::NEXT.get(&block);
        }
        Ok::<(), Undeliverable>(())
    };
    let (mut input, mut output_blocks) = (entry::INPUT_INLINE.of(posted).to_vec(), Vec::new());
    let first = entry::INPUT_MAILBOX.get(posted);
    walk(first, input_len, Delivery::IN_PTR_ALIGN_ERR, &mut |_, data| input.extend(data))?;
    let first = entry::OUTPUT_MAILBOX.get(posted);
    walk(first, output_len, Delivery::OUT_PTR_ALIGN_ERR, &mut |at, _| output_blocks.push(at))?;
    input.truncate(input_len);
    Ok((input, output_blocks))
}
