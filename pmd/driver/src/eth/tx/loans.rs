//! Sending memory that belongs to no pool, in a SEND WQE for each frame, and giving it back.
//!
//! A frame counts as a packet that has no entry in the queue's table, like an inlined one. Its memory
//! waits in a FIFO of its own, so the paths for packets know nothing of it.

use std::{hint, iter, mem};

use cxpmd_mem::raw::{self, Frame, L4Plan, flag};
use cxpmd_prm::{SEND_WQE_DS, WqeOpcode, wqe_eth_seg};

use super::headers::{self, MIN_INLINE};
use super::heads::{self, HeadMode};
use super::single::{DropCounter, INLINE_START, MAX_INLINE, Offloads, WqeLayout};
use super::{Framing, TxQueue};
use crate::error::QueueError;
use crate::error::rdma::Refusal;
use crate::eth::formats::HEAD_SEGMENTS;
use crate::eth::kernels::Portable;
use crate::resources::{Lendable, Loan, Part};
use crate::rings::{SEGMENTS_PER_BLOCK, Segment, Table};

/// No memory has this id.
const NO_DOMAIN: u32 = u32::MAX;
/// The bytes of an inlined header that lie in the Ethernet segment itself.
const IN_ETHERNET_SEGMENT: usize = wqe_eth_seg::BYTES - INLINE_START;

pub(super) struct Loans {
    /// A FIFO, from `returned` to `taken`. Each loan has [`TxQueue::posted`] as it was just after
    /// its frame.
    held: Table<(u32, Option<Box<dyn Loan>>)>,
    taken: u32,
    returned: u32,
    /// The domain that was last found to be this function's.
    domain: u32,
}

impl Loans {
    pub fn new(capacity: usize) -> Self {
        Self { held: Table::new(capacity), taken: 0, returned: 0, domain: NO_DOMAIN }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.taken.wrapping_sub(self.returned) as usize
    }

    #[inline(always)]
    fn push(&mut self, posted: u32, loan: Box<dyn Loan>) {
        // A free place has no loan. Forgetting that `None` saves the test for one to drop.
        mem::forget(mem::replace(self.held.at_mut(self.taken), (posted, Some(loan))));
        self.taken = self.taken.wrapping_add(1);
    }

    /// The `posted` of the oldest.
    #[inline(always)]
    fn oldest(&self) -> Option<u32> {
        let (posted, loan) = self.held.at(self.returned);
        loan.as_ref().map(|_| *posted)
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<(u32, Box<dyn Loan>)> {
        let (posted, place) = self.held.at_mut(self.returned);
        let loan = place.take()?;
        self.returned = self.returned.wrapping_add(1);
        Some((*posted, loan))
    }
}

/// A header, and the memory that follows it.
struct Framed<'a, M> {
    header: &'a [u8],
    memory: &'a M,
    /// The header, or else the memory's first part.
    start: &'a [u8],
    len: usize,
}

impl<'a, M: Lendable> Framed<'a, M> {
    #[inline(always)]
    fn new(header: &'a [u8], memory: &'a M, first: &'a [u8], memory_len: usize) -> Self {
        let start = if header.is_empty() { first } else { header };
        Self { header, memory, start, len: header.len() + memory_len }
    }

    /// Points to what follows the first `inlined` bytes, which include the header. It leaves out
    /// empty parts, which would mean 2 GiB to the card.
    fn after(&self, inlined: usize) -> impl Iterator<Item = Segment> {
        let mut left = inlined - self.header.len();
        self.memory.parts().filter_map(move |part| {
            let skip = left.min(part.bytes.len());
            left -= skip;
            (skip < part.bytes.len()).then(|| part.segment_after(skip))
        })
    }
}

impl<M: Lendable> Frame for Framed<'_, M> {
    fn segments(&self) -> impl Iterator<Item = &[u8]> {
        iter::once(self.header).chain(self.memory.parts().map(|part| part.bytes))
    }

    #[inline(always)]
    fn start(&self) -> &[u8] {
        self.start
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }
}

impl TxQueue {
    /// Hands the card the buffers that were [enqueued](TxQueue::enqueue_buffer), and asks it to
    /// report when they have left.
    #[inline]
    pub fn ring_doorbell(&mut self) {
        if self.ring.is_unrung() {
            self.signal();
            self.ring.ring();
        }
    }

    /// How many buffers it has taken that [`TxQueue::poll_buffer`] has not yet given back.
    #[inline]
    pub fn buffers_held(&self) -> usize {
        self.loans.len()
    }

    /// See [`TxQueue::enqueue_buffer`].
    #[inline(always)]
    pub(crate) fn enqueue_loan<M: Lendable>(
        &mut self,
        memory: M,
        framing: Framing<'_>,
    ) -> Result<(), (Refusal, M)> {
        if self.completions.peek().is_some() && self.read_completions().is_err() {
            return Err((Refusal::Failed, memory));
        }
        if self.loans.len() == self.loans.held.len() || !self.is_running() {
            return Err((Refusal::Full, memory));
        }
        self.credit = 0;
        if self.post_usual(&memory, framing).is_none() {
            hint::cold_path();
            if let Err(reason) = self.post_any(&memory, framing) {
                return Err((reason, memory));
            }
        }
        self.loans.push(self.posted(), memory.lend());
        Ok(())
    }

    /// See [`TxQueue::poll_buffer`].
    #[inline(always)]
    pub(crate) fn poll_loan<M: Lendable>(&mut self) -> Result<Option<M>, QueueError> {
        let Some(posted) = self.loans.oldest() else { return Ok(None) };
        if !self.has_sent(posted) && !self.ask_about(posted)? {
            return Ok(None);
        }
        Ok(self.loans.pop().map(|(_, loan)| M::take_back(loan)))
    }

    /// Whether [`TxQueue::poll_loan`] would return one without reading the CQ.
    pub(super) fn has_loan_to_return(&self) -> bool {
        self.loans.oldest().is_some_and(|posted| self.has_sent(posted))
    }

    /// For a queue that is being dropped.
    pub(super) fn end_loans(&mut self) {
        while let Some((posted, loan)) = self.loans.pop() {
            if !self.has_sent(posted) {
                loan.outlive(&self.object);
            }
        }
    }

    /// Whether the card has reported every packet up to `posted`, an earlier [`TxQueue::posted`].
    #[inline(always)]
    fn has_sent(&self, posted: u32) -> bool {
        self.posted().wrapping_sub(posted) as usize >= self.in_flight()
    }

    /// [`TxQueue::has_sent`] after reading the CQ. If it has not, a CQE that says so is on its way.
    #[inline(never)]
    fn ask_about(&mut self, posted: u32) -> Result<bool, QueueError> {
        // A burst of packets may have rung the doorbell for it, and asked for no CQE.
        let is_signalled = self.last_signalled.posted.wrapping_sub(posted).cast_signed() >= 0;
        let outcome = if is_signalled { self.read_completions() } else { self.reclaim().map(drop) };
        // What left before an error is given back before the error is reported.
        if self.has_sent(posted) { Ok(true) } else { outcome.map(|()| false) }
    }

    #[inline(never)]
    fn read_completions(&mut self) -> Result<(), QueueError> {
        // SAFETY: the portable loops run anywhere.
        unsafe { self.free_completed::<Portable>() }
    }

    /// Posts a frame whose memory is contiguous, and whose headers are the usual ones and lie either
    /// in `framing` or in the memory. `None`, with nothing done, for any other or a full ring.
    #[inline(always)]
    fn post_usual(&mut self, memory: &impl Lendable, framing: Framing<'_>) -> Option<()> {
        let Framing { header, offloads: Offloads { checksums, vlan, tso } } = framing;
        let (part, mode) = (memory.only_part(self.loans.domain)?, self.limits.head_mode?);
        let frame = Framed::new(header, memory, part.bytes, part.bytes.len());
        let longest = self.empw.max_len() - vlan.map_or(0, |_| headers::VLAN_TAG_LEN);
        let start = frame.start.first_chunk()?;
        let is_usual = frame.len <= longest
            && tso.is_none()
            && !self.tap.is_on()
            && (checksums & flag::TX_L4_CSUM == 0 || raw::is_plain_l4(&frame));
        is_usual.then_some(())?;
        let segments = if header.is_empty() {
            (self.ring.room() >= SEGMENTS_PER_BLOCK && frame.len > MIN_INLINE).then_some(())?;
            // SAFETY: the ring has a free block.
            let head = unsafe { heads::write(self.ring.front().0, mode, checksums, vlan, start) }?;
            self.ring.write(head, part.segment_after(mode.inlined_len(vlan.is_some())));
            head + 1
        } else {
            let holds_l2 = mode != HeadMode::L2Inlined || headers::holds_l2(start);
            (holds_l2 && vlan.is_none()).then_some(())?;
            self.write_behind_header(header, checksums, part)?
        };
        self.ring.commit(WqeOpcode::SEND, segments);
        self.count_posted(1, 0, frame.len);
        Some(())
    }

    /// Writes all of a WQE but its control segment, and returns its segments. `header` has at least
    /// [`MIN_INLINE`] bytes.
    #[inline(always)]
    fn write_behind_header(&mut self, header: &[u8], checksums: u16, part: Part) -> Option<usize> {
        let (first, rest) = header.split_first_chunk::<IN_ETHERNET_SEGMENT>()?;
        let segments = HEAD_SEGMENTS + rest.len().div_ceil(SEND_WQE_DS) + 1;
        let fits = segments <= self.ring.room().min(self.limits.max_segments);
        (fits && header.len() <= MAX_INLINE && !part.bytes.is_empty()).then_some(())?;
        let mut wqe = self.ring.next_wqe();
        wqe.write(1, heads::before_header(checksums, header.len(), *first));
        let (whole, tail) = rest.as_chunks();
        for (at, &bytes) in (HEAD_SEGMENTS..).zip(whole) {
            wqe.write(at, Segment::from_bytes(bytes));
        }
        if !tail.is_empty() {
            // A shift of the header's last bytes, since a copy of unknown length would be a call.
            let last = u128::from_le_bytes(*rest.last_chunk()?) >> (8 * (SEND_WQE_DS - tail.len()));
            wqe.write(segments - 2, Segment::from_bytes(last.to_le_bytes()));
        }
        wqe.write(segments - 1, part.segment_after(0));
        Some(segments)
    }

    /// Posts any frame, or drops and counts it.
    #[inline(never)]
    fn post_any(&mut self, memory: &impl Lendable, framing: Framing<'_>) -> Result<(), Refusal> {
        if framing.header.len() > MAX_INLINE {
            return Err(Refusal::HeaderTooLong);
        }
        self.loans.domain = memory.domain_on(&self.vport.function).ok_or(Refusal::ForeignMemory)?;
        let first = memory.parts().next().map_or(&[][..], |part| part.bytes);
        let len = memory.parts().map(|part| part.bytes.len()).sum();
        let frame = Framed::new(framing.header, memory, first, len);
        match self.loan_layout(&frame, framing.offloads) {
            Ok((layout, plan)) => {
                let segments = layout.head_segments() + frame.after(layout.inlined).count();
                if segments > self.limits.max_segments {
                    self.counters.too_long.add(1);
                } else if segments > self.ring.room() {
                    return Err(Refusal::Full);
                } else {
                    let inline = |out: &mut [u8]| {
                        frame.copy_to(out);
                        if let L4Plan::Fill { at, checksum } = plan {
                            out[at..at + 2].copy_from_slice(&checksum.to_be_bytes());
                        }
                    };
                    layout.write(&mut self.ring, inline, frame.after(layout.inlined));
                    self.count_posted(1, 0, frame.len);
                }
            }
            Err(drop_counter) => drop_counter(&self.counters).add(1),
        }
        if self.tap.is_on() {
            self.tap.copy(&frame, framing.offloads.vlan);
        }
        Ok(())
    }

    /// A checksum that software computes goes in the inlined copy of the headers, since the memory
    /// may be shared.
    fn loan_layout(
        &self,
        frame: &Framed<impl Lendable>,
        offloads: Offloads,
    ) -> Result<(WqeLayout, L4Plan), DropCounter> {
        let bad_offload: DropCounter = |counters| &counters.bad_offload;
        let mut layout = self.limits.layout(frame, offloads)?;
        let has_tso = offloads.tso.is_some();
        let plan = match offloads.checksums & flag::TX_L4_CSUM == 0 || raw::is_plain_l4(frame) {
            true => L4Plan::Offload,
            false => L4Plan::of(frame, has_tso).ok_or(bad_offload)?,
        };
        let mut inlined = layout.inlined.max(frame.header.len());
        if let L4Plan::Fill { at, .. } = plan {
            layout.offloads.checksums &= !flag::TX_L4_CSUM;
            inlined = inlined.max(at + 2);
        }
        if inlined > MAX_INLINE || (has_tso && inlined > layout.inlined) {
            return Err(bad_offload);
        }
        // A shorter inlined header is padded, which is right only at the frame's end.
        layout.inlined = if inlined == 0 { 0 } else { inlined.max(MIN_INLINE).min(frame.len) };
        Ok((layout, plan))
    }
}
