//! Posting to a shared receive queue (SRQ), and polling its CQ.
//!
//! An SRQ is a linked list: each WQE starts with the index of the next, and a completed WQE is
//! appended to the tail. While WQEs complete in order the list is a fixed circle, so the fast path
//! knows which WQE the next CQE is for, and writes no link.

use std::sync::Arc;
use std::{fmt, hint, mem};

use cxpmd_prm::explain::Side;
use cxpmd_prm::{
    CqeFormat, CqeOpcode, EventType, SEND_WQE_DS, TERMINATE_SCATTER_LIST_LKEY, cmd_hca_cap, cqe64,
    wqe_srq_next_seg,
};

use super::sge::Sge;
use super::srq::{ONE_SGE_STRIDE, SrqAttachment, create_srq};
use super::{Arrival, Buffer, Domain, Operation, ReceiverId, Refusal, Refused, WorkError};
use crate::control::{Subject, Watch};
use crate::error::{Error, ErrorKind, Result, in_range};
use crate::resources::CqInterrupt;
use crate::rings::{CompletionRing, Cqe, Descriptors, DoorbellRecord, Segment, Table};
use crate::wait::{Wakeup, waitable};

/// The CQ has 128-byte entries, because a DCT can scatter a message to the CQE only with those.
const CQE_BYTES: usize = 2 * cqe64::BYTES;
/// The `cs_res` that scatters messages of up to 64 bytes to the CQE.
const SCATTER_64_BYTES: u8 = 2;
/// A value that [`Buffer::domain_if_unchained`] never has.
const NO_FAST_POST: u32 = u32::MAX;

/// How to make a [`ReceiveQueue`].
#[doc(alias("ibv_srq_attr", "ibv_srq_init_attr"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceiveConfig {
    /// How many buffers it holds, rounded up to one less than a power of two. The default is 511.
    #[doc(alias = "max_wr")]
    pub depth: usize,
    /// The most buffers (SGEs) in a posted chain. The default is 1.
    #[doc(alias = "max_sge")]
    pub max_segments: usize,
    /// Scatter to CQE: the card writes a message of up to 64 bytes into the CQE, and `poll` copies
    /// it to the buffer. That saves the card a PCIe write. It is on by default.
    #[doc(alias = "MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE")]
    pub inline: bool,
}

impl Default for ReceiveConfig {
    fn default() -> Self {
        Self { depth: 511, max_segments: 1, inline: true }
    }
}

/// The driver's state for one WQE.
#[derive(Default)]
struct Slot {
    buffer: Option<Buffer>,
    /// A copy of the WQE's `next_wqe_index`. The driver never reads the ring, which the card could
    /// overwrite.
    next: u16,
    /// The `CompletionRing::summary` of a successful send into this WQE, without an immediate and
    /// not scattered to the CQE.
    expected_cqe: u32,
}

/// A shared receive queue (SRQ) with its own CQ: buffers for the messages of any number of RC queue
/// pairs and DC targets. One thread posts and polls.
///
/// Buffers may complete in any order. When a queue pair fails or is dropped, only the buffer that
/// it was filling comes back; the others stay posted. If the `ReceiveQueue` is dropped first, its
/// queue pairs and targets go on filling the posted buffers, which nobody can poll.
#[doc(alias("ibv_srq", "SRQ"))]
pub struct ReceiveQueue {
    cq: CompletionRing<CQE_BYTES>,
    wqes: Descriptors,
    stride: usize,
    record: DoorbellRecord,
    /// The free WQEs form a list from `head` to `tail`. The tail is never posted: its link is
    /// still to be set, and the card may read a posted WQE's link early.
    head: u16,
    tail: u16,
    /// The WQE that completes next if they complete in order. It is the tail's old link.
    next_in_order: u16,
    /// How many buffers have been posted, and how many have completed. Both wrap.
    posted: u16,
    completed: u16,
    max_sge: usize,
    /// The [`Buffer::domain_if_unchained`] that takes the fast path of `post`: the domain's id if
    /// `max_sge` is 1, and otherwise [`NO_FAST_POST`].
    fast_post_domain: u32,
    has_garbled_cqe: bool,
    watch: Watch,
    interrupt: CqInterrupt,
    attachment: SrqAttachment,
    slots: Table<Slot>,
    domain: Arc<Domain>,
}

impl ReceiveQueue {
    pub(crate) fn new(domain: &Arc<Domain>, config: &ReceiveConfig) -> Result<Self> {
        let (function, limits) = (domain.function(), &domain.limits);
        in_range("a receive queue's depth", config.depth, 1..=limits.max_receive_depth)?;
        let max_sge = config.max_segments;
        in_range("a receive queue's max_segments", max_sge, 1..=limits.max_receive_segments)?;
        let size = (config.depth + 1).next_power_of_two();
        let stride = ((1 + max_sge) * SEND_WQE_DS).next_power_of_two();
        let (cq_object, cq, interrupt) = function.create_completion_queue(size)?;
        let (srq, wqes, record) = create_srq(function, size, stride)?;

        let scatters =
            config.inline && function.capabilities().general.has(cmd_hca_cap::SCTR_DATA_CQE);
        let cs_res = if scatters { SCATTER_64_BYTES } else { 0 };
        let mut queue = Self {
            cq,
            wqes,
            stride,
            record,
            head: 0,
            tail: 0,
            next_in_order: 0,
            posted: 0,
            completed: 0,
            max_sge,
            fast_post_domain: if max_sge == 1 { domain.id } else { NO_FAST_POST },
            has_garbled_cqe: false,
            watch: function.control.watch(Subject::Srq(srq.number()), Some(interrupt.wakeup())),
            interrupt,
            attachment: SrqAttachment { srq, cq: cq_object, cs_res, domain: domain.id },
            slots: Table::new(size),
            domain: Arc::clone(domain),
        };
        (1..size).for_each(|index| queue.append_free(index as u16));
        for (slot, index) in queue.slots.iter_mut().zip(0..=u16::MAX) {
            slot.expected_cqe = Cqe::summary_of(CqeOpcode::RESP_SEND, index.swap_bytes());
        }
        Ok(queue)
    }

    pub(super) fn attachment(&self, domain: &Domain) -> Result<SrqAttachment> {
        if self.attachment.domain != domain.id {
            return Err(Error::Config("the receive queue is another device's".into()));
        }
        Ok(self.attachment.clone())
    }

    /// How many buffers are posted and not yet polled.
    #[inline]
    pub fn posted(&self) -> usize {
        self.posted.wrapping_sub(self.completed).into()
    }

    /// How many more buffers can be posted.
    #[inline]
    pub fn room(&self) -> usize {
        self.slots.len() - 1 - self.posted()
    }

    /// Posts a buffer or a chain, which a message may fill to its capacity. The card can use it at
    /// once; there is no doorbell to ring.
    #[doc(alias("ibv_post_srq_recv", "ibv_recv_wr"))]
    #[inline(always)]
    pub fn post(&mut self, buffer: Buffer) -> Result<(), Refused<Buffer>> {
        let (head, posted) = (self.head, self.posted.wrapping_add(1));
        if head == self.tail {
            return Refusal::Full.reject(buffer);
        }
        if buffer.domain_if_unchained() == self.fast_post_domain {
            let first = usize::from(head) * ONE_SGE_STRIDE + SEND_WQE_DS;
            self.wqes.write(first, buffer.receive_sge().segment);
        } else {
            hint::cold_path();
            if buffer.has_shared_bytes() {
                return Refusal::SharedBytes.reject(buffer);
            }
            let first = usize::from(head) * self.stride + SEND_WQE_DS;
            // A buffer with no room would end the list.
            let sges = buffer.segments().map(Buffer::receive_sge).filter(|sge| sge.len > 0);
            if let Err(reason) = self.write_sges(first, sges) {
                return reason.reject(buffer);
            }
        }
        let slot = self.slots.at_mut(head.into());
        (self.head, self.posted) = (slot.next, posted);
        // A free slot has no buffer. Forgetting that `None` saves the test for one to drop.
        mem::forget(slot.buffer.replace(buffer));
        self.record.publish(posted.into());
        Ok(())
    }

    /// Writes a scatter list from byte `first` of the ring, and terminates it unless it fills the
    /// WQE.
    #[inline(always)]
    fn write_sges(&mut self, first: usize, sges: impl Iterator<Item = Sge>) -> Result<(), Refusal> {
        let mut count = 0;
        for sge in sges {
            if count == self.max_sge {
                return Err(Refusal::TooManySegments);
            } else if sge.domain != self.attachment.domain {
                return Err(Refusal::ForeignMemory);
            }
            self.wqes.write(first + count * SEND_WQE_DS, sge.segment);
            count += 1;
        }
        if (1 + count) * SEND_WQE_DS < self.stride {
            let end = Segment::data(0, TERMINATE_SCATTER_LIST_LKEY, 0);
            self.wqes.write(first + count * SEND_WQE_DS, end);
        }
        Ok(())
    }

    /// The next receive completion, with its buffer, if there is one. It never waits.
    #[doc(alias = "ibv_poll_cq")]
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Arrival> {
        let (cqe, index) = (self.cq.front(), self.next_in_order);
        let slot = self.slots.at_mut(index.into());
        if self.cq.summary() != slot.expected_cqe {
            return self.poll_general();
        }
        let next = slot.next;
        let Some(mut buffer) = slot.buffer.take() else { return self.skip_garbled() };
        // The tail already links to this WQE, so appending it writes nothing to the ring.
        (self.tail, self.next_in_order) = (index, next);
        let (len, receiver) = (cqe.get(cqe64::BYTE_CNT), receiver_of(cqe));
        self.cq.consume();
        self.completed = self.completed.wrapping_add(1);
        buffer.set_received(len);
        let (operation, len) = (Operation::Send, len as usize);
        Some(Arrival { result: Ok(()), buffer, operation, len, immediate: None, receiver })
    }

    /// Offers the next message to `take` where it lies in its completion, with no copy. If `take`
    /// returns true the message is consumed, its buffer is posted again, and so this returns true.
    ///
    /// It is a shortcut for a send of up to 64 bytes with no immediate data, and needs
    /// [`ReceiveConfig::inline`]. It may pass over any message, so call [`poll`](Self::poll)
    /// whenever it returns false.
    #[inline(always)]
    pub fn poll_in_place(&mut self, take: impl FnOnce(&[u8]) -> bool) -> bool {
        let (index, head) = (self.next_in_order, self.head);
        let slot = self.slots.at(index.into());
        let (Some(message), Some(buffer)) = (self.cq.scattered(slot.expected_cqe), &slot.buffer)
        else {
            return false;
        };
        let (segment, next) = (buffer.receive_sge().segment, slot.next);
        if buffer.domain_if_unchained() != self.fast_post_domain || !take(message) {
            return false;
        }
        // As in `poll` and then `post`. The tail that `poll` adds leaves room for the buffer.
        let buffer = self.slots.at_mut(index.into()).buffer.take();
        let slot = self.slots.at_mut(head.into());
        mem::forget(mem::replace(&mut slot.buffer, buffer));
        let posted = self.posted.wrapping_add(1);
        (self.head, self.tail, self.next_in_order) = (slot.next, index, next);
        (self.posted, self.completed) = (posted, self.completed.wrapping_add(1));
        self.wqes.write(usize::from(head) * ONE_SGE_STRIDE + SEND_WQE_DS, segment);
        self.cq.consume();
        self.record.publish(posted.into());
        true
    }

    /// The slow path: WQEs that complete out of order, immediates, scatter to CQE, and errors.
    #[inline(always)]
    fn poll_general(&mut self) -> Option<Arrival> {
        let cqe = self.cq.peek()?;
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
        self.copy_from_cqe(cqe, &mut buffer);
        let receiver = receiver_of(cqe);
        self.free(index);
        Some(Arrival { result, buffer, operation, len: len as usize, immediate, receiver })
    }

    /// Copies the message to `buffer`, if the card scattered it to the CQE. Up to 64 bytes lie in
    /// the first half of the 128-byte entry, or up to 32 at the start of the second.
    #[inline(always)]
    fn copy_from_cqe(&self, cqe: Cqe, buffer: &mut Buffer) {
        let (mut offset, end) = match CqeFormat(cqe.get(cqe64::FORMAT) as u8) {
            CqeFormat::INLINE_DATA64_SEG => (0, cqe64::BYTES),
            CqeFormat::INLINE_DATA32_SEG => (cqe64::BYTES, cqe64::BYTES + cqe64::BYTES / 2),
            _ => return,
        };
        // Copy all 64 bytes if they fit, since a copy of constant size needs no call to `memcpy`.
        if offset == 0 && buffer.capacity() >= cqe64::BYTES && !buffer.is_chained() {
            let len = buffer.len() as u32;
            buffer.set_received(cqe64::BYTES as u32);
            self.cq.read_front(0, &mut buffer[..cqe64::BYTES]);
            return buffer.set_received(len);
        }
        let mut segment = Some(buffer);
        while let Some(buffer) = segment {
            let len = buffer.len().min(end - offset);
            self.cq.read_front(offset, &mut buffer[..len]);
            offset += len;
            segment = buffer.next_mut();
        }
    }

    /// Drops a CQE that has an unknown opcode or names no posted WQE. `check` reports it.
    #[inline(always)]
    fn skip_garbled(&mut self) -> Option<Arrival> {
        hint::cold_path();
        self.has_garbled_cqe = true;
        self.cq.consume();
        None
    }

    #[inline(always)]
    fn free(&mut self, index: u16) {
        self.cq.consume();
        self.completed = self.completed.wrapping_add(1);
        self.append_free(index);
    }

    /// Makes WQE `index` the tail of the free list.
    #[inline(always)]
    fn append_free(&mut self, index: u16) {
        let tail = mem::replace(&mut self.tail, index);
        self.next_in_order = self.slots.at(index.into()).next;
        let next = &mut self.slots.at_mut(tail.into()).next;
        // The link is already right, unless the WQE completed out of order.
        if *next != index {
            hint::cold_path();
            *next = index;
            let mut link = [0; wqe_srq_next_seg::BYTES];
            link[wqe_srq_next_seg::NEXT_WQE_INDEX.byte()..][..2]
                .copy_from_slice(&index.to_be_bytes());
            self.wqes.write(usize::from(tail) * self.stride, Segment::from_bytes(link));
        }
    }

    /// Returns an error if the card has failed, has stopped the SRQ, or has written an invalid CQE.
    /// Call it when nothing has arrived for a while.
    pub fn check(&self) -> Result<()> {
        self.domain.function().health()?;
        if self.watch.has_seen(EventType::SRQ_CATAS_ERROR) {
            let number = self.attachment.srq.number();
            let why = format!("receive queue {number:#x} has stopped: the card could not use it");
            return Err(Error::state(ErrorKind::QueueFailed, why));
        }
        if self.has_garbled_cqe { Err(WorkError::GARBLED.into()) } else { Ok(()) }
    }

    fn wakeup(&self) -> &Wakeup {
        self.interrupt.wakeup()
    }

    fn prepare_to_sleep(&mut self) -> Result<bool> {
        let is_armed = self.interrupt.arm_unless(&self.cq, || self.cq.peek().is_some())?;
        if is_armed { self.check().map(|()| true) } else { Ok(false) }
    }
}

waitable!(
    /// Sleeps until [`ReceiveQueue::poll`] has a completion to return.
    ReceiveQueue
);

/// In a version 1 CQE, the `srqn` field holds the `user_index` of the QP or DCT.
#[inline(always)]
fn receiver_of(cqe: Cqe) -> ReceiverId {
    ReceiverId(cqe.get(cqe64::SRQN))
}

/// QPs and DCTs may keep the SRQ alive, so its posted buffers are made to live as long as it does.
impl Drop for ReceiveQueue {
    fn drop(&mut self) {
        let posted = self.slots.iter_mut().filter_map(|slot| slot.buffer.take());
        posted.for_each(|buffer| buffer.outlive(&[&self.attachment.srq]));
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
