//! Shared receive queues.

use std::sync::{Arc, Mutex, Weak};
use std::{fmt, hint, mem};

use cxpmd_prm::explain::Side;
use cxpmd_prm::{
    CqeFormat, CqeOpcode, Opcode, RECEIVE_DOORBELL_RECORD, RmpState, SEND_WQE_DS,
    TERMINATE_SCATTER_LIST_LKEY, WqType, cmd_hca_cap, cqe64, create_rmp_in, create_rmp_out,
    destroy_rmp_in, rmpc, wq, wqe_srq_next_seg,
};

use super::buffer::Extent;
use super::{
    Arrival, Buffer, Domain, Operation, ReceiverId, Refusal, Refused, WorkError, in_range,
};
use crate::control::{Object, ObjectBuilder};
use crate::error::{Error, Result};
use crate::firmware::Command;
use crate::resources::Function;
use crate::rings::{CompletionRing, Cqe, Descriptors, DoorbellRecord, Segment, Table};
use crate::sync::lock;

/// A DC target can put a message in a completion only if that has 64 bytes to spare.
const ENTRY: usize = 2 * cqe64::BYTES;
/// The bytes of a descriptor that has one data segment.
const LONE_STRIDE: usize = 2 * SEND_WQE_DS;
/// The `cs_res` that asks for that.
const SCATTER_64_BYTES: u8 = 2;

/// How to make a [`ReceiveQueue`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceiveConfig {
    /// How many buffers it holds, rounded up to one less than a power of two. The default is 511.
    pub depth: usize,
    /// The most buffers in a chain. The default is 1.
    pub max_segments: usize,
    /// Whether a message of up to 64 bytes comes inside its completion, which saves the card a
    /// write and costs the CPU a copy. That is the default.
    pub inline: bool,
}

impl Default for ReceiveConfig {
    fn default() -> Self {
        Self { depth: 511, max_segments: 1, inline: true }
    }
}

/// What a queue pair or target needs of the queue that it receives into.
#[derive(Clone)]
pub(super) struct Attachment {
    pub queue: Arc<Object>,
    pub completion_queue: Arc<Object>,
    pub cs_res: u8,
    pub domain: u32,
}

#[derive(Default)]
struct Slot {
    buffer: Option<Buffer>,
    /// The descriptor after it in the card's list, which is kept here since the card could change
    /// the other copy.
    next: u16,
    /// The summary of a plain message's CQE for this descriptor.
    expected: u32,
}

/// A shared receive queue: buffers for the messages of any number of queue pairs and targets. One
/// thread posts and polls.
///
/// Buffers may come back in any order. They stay posted when a queue pair fails or goes, but for
/// the one that it was filling. If it is dropped before the queue pairs and targets that use it,
/// they keep its buffers, and fill them unseen.
pub struct ReceiveQueue {
    completions: CompletionRing<ENTRY>,
    descriptors: Descriptors,
    stride: usize,
    record: DoorbellRecord,
    /// The free descriptors form a list from `head` to `tail`. The card may have read ahead, so the
    /// tail is never posted.
    head: u16,
    tail: u16,
    /// What the tail is still linked to from its last turn: the descriptor that comes back next,
    /// if they come in order.
    due: u16,
    /// How many buffers have been posted, and how many have come back.
    counter: u16,
    returned: u16,
    max_segments: usize,
    /// The domain, if a descriptor has just one data segment. Else no buffer's `lone_in`.
    lone_in: u32,
    is_garbled: bool,
    attachment: Attachment,
    slots: Table<Slot>,
    domain: Arc<Domain>,
}

fn create_shared_queue(
    function: &Function,
    size: usize,
    stride: usize,
) -> Result<(Arc<Object>, Descriptors, DoorbellRecord)> {
    let (memory, record) = (function.heap.ring(size * stride)?, function.heap.record()?);

    let start = (create_rmp_in::CTX.offset + rmpc::WQ.offset) / 8;
    let mut create = Command::new(Opcode::CREATE_RMP, start + wq::PAS.end(memory.pages()))
        .with(create_rmp_in::CTX.field(rmpc::STATE), RmpState::RDY);
    function.describe_ring(&mut create.input[start..], &memory, &record, size, stride);
    wq::WQ_TYPE.set(&mut create.input[start..], WqType::LINKED_LIST);
    let (descriptors, counter) =
        (Descriptors::new(memory.clone()), DoorbellRecord::new(&record, RECEIVE_DOORBELL_RECORD));
    let queue =
        ObjectBuilder::new(create, Command::new(Opcode::DESTROY_RMP, destroy_rmp_in::BYTES))
            .numbered(create_rmp_out::RMPN, destroy_rmp_in::RMPN)
            .needs(&function.protection_domain)
            .owns((memory, record))
            .create(&function.control)?;

    Ok((queue, descriptors, counter))
}

/// A shared receive queue that never gets a buffer, for as long as any initiator names it. An
/// initiator receives nothing, but Linux gives each such a queue, so a card may count on one.
#[derive(Default)]
pub(super) struct Placeholder(Mutex<Weak<Object>>);

impl Placeholder {
    pub fn get(&self, function: &Function) -> Result<Arc<Object>> {
        let mut known = lock(&self.0);
        if let Some(queue) = known.upgrade() {
            return Ok(queue);
        }
        let (queue, ..) = create_shared_queue(function, 2, 2 * SEND_WQE_DS)?;
        *known = Arc::downgrade(&queue);
        Ok(queue)
    }
}

impl ReceiveQueue {
    pub(crate) fn new(domain: &Arc<Domain>, config: &ReceiveConfig) -> Result<Self> {
        let (function, limits) = (domain.function(), &domain.limits);
        in_range("a receive queue's depth", config.depth, 1..=limits.max_receive_depth)?;
        let max_segments = config.max_segments;
        in_range("a receive queue's max_segments", max_segments, 1..=limits.max_receive_segments)?;
        let size = (config.depth + 1).next_power_of_two();
        let stride = ((1 + max_segments) * SEND_WQE_DS).next_power_of_two();
        let (completion_queue, completions) = function.create_completion_queue(size)?;
        let (queue, descriptors, counter) = create_shared_queue(function, size, stride)?;

        let inlines =
            config.inline && function.capabilities().general.has(cmd_hca_cap::SCTR_DATA_CQE);
        let cs_res = if inlines { SCATTER_64_BYTES } else { 0 };
        let mut receiver = Self {
            completions,
            descriptors,
            stride,
            record: counter,
            head: 0,
            tail: 0,
            due: 0,
            counter: 0,
            returned: 0,
            max_segments,
            lone_in: if max_segments == 1 { domain.id } else { u32::MAX },
            is_garbled: false,
            attachment: Attachment { queue, completion_queue, cs_res, domain: domain.id },
            slots: Table::new(size),
            domain: Arc::clone(domain),
        };
        (1..size).for_each(|index| receiver.append_free(index as u16));
        for (slot, index) in receiver.slots.iter_mut().zip(0..=u16::MAX) {
            slot.expected = Cqe::summary_of(CqeOpcode::RESP_SEND, index.swap_bytes());
        }
        Ok(receiver)
    }

    pub(super) fn attachment(&self, domain: &Domain) -> Result<Attachment> {
        if self.attachment.domain != domain.id {
            return Err(Error::Config("the receive queue is another device's".into()));
        }
        Ok(self.attachment.clone())
    }

    /// How many buffers the card holds.
    #[inline]
    pub fn posted(&self) -> usize {
        self.counter.wrapping_sub(self.returned).into()
    }

    /// How many more it takes.
    #[inline]
    pub fn room(&self) -> usize {
        self.slots.len() - 1 - self.posted()
    }

    /// Gives the card a buffer, or a chain, to fill to its capacity. That takes no doorbell.
    #[inline(always)]
    pub fn post(&mut self, buffer: Buffer) -> Result<(), Refused<Buffer>> {
        let (head, counter) = (self.head, self.counter.wrapping_add(1));
        if head == self.tail {
            return Refusal::Full.of(buffer);
        }
        if buffer.lone_in() == self.lone_in {
            let first = usize::from(head) * LONE_STRIDE + SEND_WQE_DS;
            self.descriptors.write(first, buffer.whole().segment);
        } else {
            hint::cold_path();
            let first = usize::from(head) * self.stride + SEND_WQE_DS;
            if let Err(reason) = self.write_list(first, buffer.segments().map(Buffer::whole)) {
                return reason.of(buffer);
            }
        }
        let slot = self.slots.at_mut(head.into());
        (self.head, self.counter) = (slot.next, counter);
        // A free slot has no buffer, so there is none to drop.
        mem::forget(slot.buffer.replace(buffer));
        self.record.publish(counter.into());
        Ok(())
    }

    #[inline(always)]
    fn write_list(
        &mut self,
        first: usize,
        extents: impl Iterator<Item = Extent>,
    ) -> Result<(), Refusal> {
        let mut count = 0;
        for extent in extents {
            if count == self.max_segments {
                return Err(Refusal::TooManySegments);
            } else if extent.domain != self.attachment.domain {
                return Err(Refusal::ForeignMemory);
            }
            self.descriptors.write(first + count * SEND_WQE_DS, extent.segment);
            count += 1;
        }
        if (1 + count) * SEND_WQE_DS < self.stride {
            let end = Segment::data(0, TERMINATE_SCATTER_LIST_LKEY, 0);
            self.descriptors.write(first + count * SEND_WQE_DS, end);
        }
        Ok(())
    }

    /// The next buffer that the card has given back.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Arrival> {
        let (cqe, due) = (self.completions.front(), self.due);
        let slot = self.slots.at_mut(due.into());
        if self.completions.summary() != slot.expected {
            return self.poll_other();
        }
        let next = slot.next;
        let Some(mut buffer) = slot.buffer.take() else { return self.skip_garbled() };
        (self.tail, self.due) = (due, next);
        let (len, receiver) = (cqe.get(cqe64::BYTE_CNT), ReceiverId(cqe.get(cqe64::SRQN)));
        self.consume_cqe();
        self.returned = self.returned.wrapping_add(1);
        buffer.set_received(len);
        let (operation, len) = (Operation::Send, len as usize);
        Some(Arrival { result: Ok(()), buffer, operation, len, immediate: None, receiver })
    }

    /// Messages out of order, with an immediate or inside their completion, and errors.
    #[inline(always)]
    fn poll_other(&mut self) -> Option<Arrival> {
        let cqe = self.completions.peek()?;
        hint::cold_path();
        let index = cqe.get(cqe64::WQE_COUNTER) as u16;
        let len = cqe.get(cqe64::BYTE_CNT);
        let immediate = Some(cqe.get(cqe64::IMMEDIATE));
        let (result, operation, len, immediate) = match cqe.opcode() {
            CqeOpcode::RESP_SEND => (Ok(()), Operation::Send, len, None),
            CqeOpcode::RESP_SEND_IMM => (Ok(()), Operation::Send, len, immediate),
            CqeOpcode::RESP_WR_IMM => (Ok(()), Operation::Write, len, immediate),
            CqeOpcode::RESP_ERR => {
                (Err(cqe.to_work_error(Side::Responder)), Operation::Send, 0, None)
            }
            _ => return self.skip_garbled(),
        };
        let slot = self.slots.get_mut(usize::from(index));
        let Some(mut buffer) = slot.and_then(|slot| slot.buffer.take()) else {
            return self.skip_garbled();
        };
        buffer.set_received(if operation == Operation::Send { len } else { 0 });
        self.copy_inlined(cqe, &mut buffer);
        let receiver = ReceiverId(cqe.get(cqe64::SRQN));
        self.free(index);
        Some(Arrival { result, buffer, operation, len: len as usize, immediate, receiver })
    }

    /// Copies a message that came inside its completion.
    #[inline(always)]
    fn copy_inlined(&self, cqe: Cqe, buffer: &mut Buffer) {
        let (mut offset, end) = match CqeFormat(cqe.get(cqe64::FORMAT) as u8) {
            CqeFormat::INLINE_DATA64_SEG => (0, cqe64::BYTES),
            CqeFormat::INLINE_DATA32_SEG => (cqe64::BYTES, cqe64::BYTES + cqe64::BYTES / 2),
            _ => return,
        };
        // Bytes past the message do no harm, and a copy of a fixed size needs no call.
        if offset == 0 && buffer.capacity() >= cqe64::BYTES && !buffer.is_chained() {
            let len = buffer.len() as u32;
            buffer.set_received(cqe64::BYTES as u32);
            self.completions.read_front(0, &mut buffer[..cqe64::BYTES]);
            return buffer.set_received(len);
        }
        let mut segment = Some(buffer);
        while let Some(buffer) = segment {
            let len = buffer.len().min(end - offset);
            self.completions.read_front(offset, &mut buffer[..len]);
            offset += len;
            segment = buffer.next_mut();
        }
    }

    #[inline(always)]
    fn skip_garbled(&mut self) -> Option<Arrival> {
        hint::cold_path();
        self.is_garbled = true;
        self.consume_cqe();
        None
    }

    #[inline(always)]
    fn consume_cqe(&mut self) {
        self.completions.advance(1);
        self.completions.release();
    }

    #[inline(always)]
    fn free(&mut self, index: u16) {
        self.consume_cqe();
        self.returned = self.returned.wrapping_add(1);
        self.append_free(index);
    }

    #[inline(always)]
    fn append_free(&mut self, index: u16) {
        let tail = mem::replace(&mut self.tail, index);
        self.due = self.slots.at(index.into()).next;
        let next = &mut self.slots.at_mut(tail.into()).next;
        // While buffers come back in order, the links stay as they are.
        if *next != index {
            hint::cold_path();
            *next = index;
            let mut link = [0; wqe_srq_next_seg::BYTES];
            link[wqe_srq_next_seg::NEXT_WQE_INDEX.byte()..][..2]
                .copy_from_slice(&index.to_be_bytes());
            self.descriptors.write(usize::from(tail) * self.stride, Segment::from_bytes(link));
        }
    }

    /// An error if the card has failed, or has written a completion that made no sense. Call it
    /// when nothing has arrived for a while.
    pub fn check(&self) -> Result<()> {
        self.domain.function().health()?;
        if self.is_garbled { Err(WorkError::GARBLED.into()) } else { Ok(()) }
    }
}

impl Drop for ReceiveQueue {
    fn drop(&mut self) {
        let posted = self.slots.iter().filter_map(|slot| slot.buffer.as_ref());
        posted.for_each(|buffer| buffer.outlive(&self.attachment.queue));
    }
}

impl fmt::Debug for ReceiveQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiveQueue")
            .field("posted", &self.posted())
            .field("room", &self.room())
            .finish_non_exhaustive()
    }
}
