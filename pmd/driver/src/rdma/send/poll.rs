//! Polling a send queue's CQ, and flushing what is left after a reset.

use std::hint;

use cxpmd_prm::explain::Side;
use cxpmd_prm::{CqeOpcode, cqe64, err_cqe};

use super::SendQueue;
use super::slot::{HIDE_SUCCESS, IS_32_BIT, IS_ATOMIC, Slot};
use crate::rdma::{Completion, WorkError};
use crate::rings::Cqe;

impl SendQueue {
    /// The next completion.
    ///
    /// The fast path is a CQE that matches the oldest WR's `expected_cqe`. If more CQEs follow it,
    /// all that match are consumed at once, and later calls return their WRs without reading the
    /// CQ.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
        let oldest = self.retired;
        if oldest == self.confirmed {
            let (expected, posted) = (self.slots.at(oldest).info.expected_cqe(), self.posted);
            // With nothing outstanding the slot is stale, and a match would mean nothing.
            if self.cq.summary() != expected || oldest == posted {
                self.cq.peek()?;
                hint::cold_path();
                let result = self.decode_oldest();
                return self.retire_decoded(result);
            }
            self.confirmed = oldest.wrapping_add(1);
            self.cq.advance(1);
            if self.confirmed == posted || self.cq.peek().is_none() {
                let completion = self.retire(oldest, Ok(()), None);
                self.cq.release();
                return Some(completion);
            }
            self.confirm_batch();
        }
        Some(self.retire(oldest, Ok(()), None))
    }

    /// Consumes CQEs for as long as each matches the next WR's `expected_cqe`. The loop goes round
    /// again where the slots wrap.
    #[inline(never)]
    fn confirm_batch(&mut self) {
        loop {
            let slots = &self.slots[self.slots.index_of(self.confirmed)..];
            let slots =
                &slots[..slots.len().min(self.posted.wrapping_sub(self.confirmed) as usize)];
            let count = self.cq.count_matching(slots, |slot| slot.info.expected_cqe());
            self.cq.advance(count);
            self.confirmed = self.confirmed.wrapping_add(count as u32);
            if count < slots.len() || self.confirmed == self.posted {
                return self.cq.release();
            }
        }
    }

    /// Retires the WRs that `poll` has confirmed, for as long as they have no buffer and `take`
    /// accepts their `wr_id`, and returns how many. It leaves the last outstanding WR.
    #[inline(always)]
    pub fn retire_confirmed(&mut self, mut take: impl FnMut(u64) -> bool) -> usize {
        let first = self.retired;
        let confirmed = self.confirmed.wrapping_sub(first);
        let most = confirmed.min(self.posted.wrapping_sub(first).saturating_sub(1));
        let slots = &self.slots[self.slots.index_of(first)..];
        let slots = slots[..slots.len().min(most as usize)].iter();
        let count = slots.take_while(|slot| slot.buffer.is_none() && take(slot.wr_id)).count();
        self.retired = first.wrapping_add(count as u32);
        count
    }

    /// For a shared CQ: completes the oldest WR if `summary` is that of its successful CQE.
    #[inline(always)]
    pub fn complete_expected(&mut self, summary: u32) -> Option<Completion> {
        let oldest = self.retired;
        if summary != self.slots.at(oldest).info.expected_cqe() || oldest == self.posted {
            return None;
        }
        self.confirmed = oldest.wrapping_add(1);
        Some(self.retire(oldest, Ok(()), None))
    }

    /// For a shared CQ: [decodes](SendQueue::decode) any CQE of this queue.
    #[inline(always)]
    pub fn complete_decoded(&mut self, cqe: Cqe) -> (Option<Completion>, bool) {
        let (result, is_used_up) = self.decode(cqe);
        (self.retire_decoded(result), is_used_up)
    }

    /// Decodes CQEs of its own CQ until one gives a result.
    #[inline(never)]
    fn decode_oldest(&mut self) -> Option<Result<(), WorkError>> {
        loop {
            let (result, is_used_up) = self.decode(self.cq.peek()?);
            if is_used_up {
                self.cq.consume();
            }
            if result.is_some() {
                return result;
            }
        }
    }

    /// The slow path, for errors, atomics and unsignalled WRs. Retires successful WRs that have
    /// [`HIDE_SUCCESS`], and returns the result of the first other WR if `cqe` reports it. Also
    /// returns whether `cqe` is used up; if it is not, it is for a later WR.
    #[inline(never)]
    fn decode(&mut self, cqe: Cqe) -> (Option<Result<(), WorkError>>, bool) {
        loop {
            let info = self.slots.at(self.retired).info;
            let start = info.wqe_counter();
            // How many WQEBBs the CQE's WQE lies after the oldest one.
            let ahead = (cqe.get(cqe64::WQE_COUNTER) as u16).wrapping_sub(start);
            let is_outstanding =
                self.outstanding() > 0 && ahead < self.ring.produced().wrapping_sub(start);
            let (result, is_used_up) = match cqe.opcode() {
                // A later WQE's CQE implies that this one succeeded.
                CqeOpcode::REQ | CqeOpcode::REQ_ERR if is_outstanding && ahead > 0 => {
                    if self.has_lost_cqe {
                        self.withhold_oldest();
                        return (Some(Err(WorkError::GARBLED)), false);
                    }
                    (Ok(()), false)
                }
                CqeOpcode::REQ if is_outstanding => (Ok(()), true),
                CqeOpcode::REQ_ERR if is_outstanding && cqe.get(err_cqe::SYNDROME) != 0 => {
                    (Err(cqe.to_work_error(Side::Requester)), true)
                }
                _ => {
                    self.stop_for_garbled_cqe();
                    self.withhold_oldest();
                    return ((self.outstanding() > 0).then_some(Err(WorkError::GARBLED)), true);
                }
            };
            if result.is_err() || !info.has(HIDE_SUCCESS) {
                return (Some(result), is_used_up);
            }
            self.retired = self.retired.wrapping_add(1);
            if is_used_up {
                return (None, true);
            }
        }
    }

    /// Keeps the oldest WR's buffer from the application, since the card may still access it.
    #[cold]
    fn withhold_oldest(&mut self) {
        if let Some(mut buffer) = self.slots.at_mut(self.retired).buffer.take() {
            if let Some(earlier) = self.withheld.take() {
                buffer.chain(earlier);
            }
            self.withheld = Some(buffer);
        }
    }

    /// Retires the WR whose result [`SendQueue::decode`] returned, if it returned one.
    #[inline(always)]
    fn retire_decoded(&mut self, result: Option<Result<(), WorkError>>) -> Option<Completion> {
        // Keep `confirmed` equal to `retired`, which a result advances below.
        self.confirmed = self.retired.wrapping_add(result.is_some().into());
        let result = result?;
        let info = self.slots.at(self.retired).info;
        let previous = match &self.atomic_results {
            Some(results) if info.has(IS_ATOMIC) && result.is_ok() => {
                Some(results.read(self.slots.index_of(self.retired), info.has(IS_32_BIT)))
            }
            _ => None,
        };
        Some(self.retire(self.retired, result, previous))
    }

    /// Frees the oldest WR's slot and makes its completion. `oldest` is `self.retired`, passed in
    /// to save loading it again.
    #[inline(always)]
    fn retire(
        &mut self,
        oldest: u32,
        result: Result<(), WorkError>,
        previous: Option<u64>,
    ) -> Completion {
        let slot = self.slots.at_mut(oldest);
        self.retired = oldest.wrapping_add(1);
        let Slot { wr_id, info, .. } = *slot;
        let (stream, operation) = (info.stream(), info.operation());
        // `take` would store `None` even to a slot that has no buffer.
        let buffer = slot.buffer.take_if(|_| true);
        Completion { result, tag: wr_id, operation, buffer, previous, stream }
    }

    /// Polls after the QP has passed through RESET. A WR whose CQE was written before the reset
    /// keeps its result, and the rest are flushed. At `None` the queue is as it was when created.
    pub fn poll_after_reset(&mut self) -> Option<Completion> {
        let completion = self.poll_reported().or_else(|| self.flush_oldest());
        if completion.is_none() {
            self.ring.restart();
            (self.max_outstanding, self.error, self.has_lost_cqe) = (0, None, false);
        }
        completion
    }

    /// Polls after a reset of the QP has failed. The card may still execute the WRs that have no
    /// CQE, so those are flushed without their buffers.
    pub fn poll_after_failed_reset(&mut self) -> Option<Completion> {
        self.poll_reported().or_else(|| {
            self.withhold_oldest();
            self.flush_oldest()
        })
    }

    /// As [`SendQueue::poll`], but returns `None` only when the CQ is empty.
    fn poll_reported(&mut self) -> Option<Completion> {
        while self.has_completion() {
            if let Some(reported) = self.poll() {
                return Some(reported);
            }
        }
        None
    }

    /// Flushes the oldest WR in software, since no CQE will come for it.
    fn flush_oldest(&mut self) -> Option<Completion> {
        (self.outstanding() > 0).then(|| {
            self.confirmed = self.confirmed.wrapping_add(1);
            self.retire(self.retired, Err(WorkError::FLUSHED), None)
        })
    }
}
