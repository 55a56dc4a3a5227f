//! Polls that find few frames or none, as on a core that outruns the wire. Setting up the vector
//! loops would cost more than those frames do.
//!
//! These paths run on a *credit*: so many buffers can be consumed without wrapping, refilling or
//! touching the reserve. The full path renews it after a poll that found few frames, and clears it
//! after any other, so a busy queue pays one test.

use cxpmd_mem::raw::{self, Handle};
use cxpmd_mem::{Burst, barrier};
use cxpmd_prm::{MINI_CQE_ARRAY_SIZE, cqe64};

use super::RxQueue;
use crate::error::QueueError;
use crate::eth::in_registers;
use crate::eth::kernels::{Kernels, MiniCqe, Portable, Processed};
use crate::rings::Cqe;

/// The load is light while a poll finds fewer frames than this. Their mini CQEs fit in one array.
const FEW: usize = MINI_CQE_ARRAY_SIZE;

impl RxQueue {
    /// Renews the credit, which is 0, after the full path has taken `count` frames.
    #[inline(always)]
    pub(super) fn renew_credit(&mut self, count: usize) {
        // An empty poll says nothing about the size of the next burst.
        if (1..FEW).contains(&count) {
            let spare =
                self.outstanding().saturating_sub(self.general_reserve.max(self.low_water + 1));
            self.credit = spare.min(self.buffers.len() - self.index(self.consumed));
        }
    }

    /// Takes one frame or none, with no loop and no call. It takes a few in a scalar loop, and leaves
    /// any more to the full path.
    ///
    /// # Safety
    ///
    /// There is credit.
    #[inline(always)]
    pub(super) unsafe fn receive_light(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if let Some(&mini) = self.compressed.minis().first() {
            // SAFETY: the caller's promise.
            return match unsafe { self.receive_one_mini(burst, mini) } {
                Some(()) => Ok(1),
                None => in_registers(self.receive_more(burst, 0)),
            };
        }
        let (cqe, kind) = (self.completions.front(), self.frame_kind());
        match cqe.kind() ^ kind {
            // SAFETY: the caller's promise.
            0 if unsafe { self.receive_one_plain(burst, cqe, kind) }.is_some() => Ok(1),
            0 => in_registers(self.receive_few_plain(burst)),
            other if other & Cqe::OWNER != 0 => Ok(0),
            other => in_registers(match other {
                Cqe::COMPRESSED => self.receive_short_run(burst),
                _ => self.receive_more(burst, 0),
            }),
        }
    }

    /// `None` if there is more to do.
    ///
    /// # Safety
    ///
    /// There is credit, and `mini` is the next of the open run.
    #[inline(always)]
    unsafe fn receive_one_mini(&mut self, burst: &mut Burst, mini: MiniCqe) -> Option<()> {
        (burst.room() == 1).then_some(())?;
        let buffer = *self.buffers.at(self.consumed);
        let handle = Portable::expand_one(mini, self.compressed.flags(), buffer, self.check)?;
        // SAFETY: the burst has room, the run has that mini CQE, and the handle is made of it.
        unsafe {
            self.compressed.advance(1);
            self.deliver_one(burst, handle);
            if self.state.finishes(self.compressed.has_metadata()) {
                Portable::out_of_line(|| self.finish_compressed(burst, 1));
            }
        }
        Some(())
    }

    /// `None` if there is more to do.
    ///
    /// # Safety
    ///
    /// There is credit, and `cqe` is at the front, and of the `kind` for a frame.
    #[inline(always)]
    unsafe fn receive_one_plain(&mut self, burst: &mut Burst, cqe: Cqe, kind: u8) -> Option<()> {
        if burst.room() != 1 && (burst.room() == 0 || self.completions.may_have_second(kind)) {
            return None;
        }
        barrier::from_device();
        let handle = Portable::receive_one(cqe, *self.buffers.at(self.consumed), self.check)?;
        // SAFETY: the burst has room, and the handle is made of the front CQE.
        unsafe {
            self.deliver_one(burst, handle);
            let metadata = Portable::metadata_bits(cqe);
            if self.state.finishes(metadata) {
                self.finish_one(burst, metadata != 0);
            }
        }
        self.completions.advance(1);
        self.completions.release();
        Some(())
    }

    /// # Safety
    ///
    /// There is credit, and the burst has room. The handle is to the next buffer, which the card
    /// has given back, and its length has passed `check`.
    #[inline(always)]
    unsafe fn deliver_one(&mut self, burst: &mut Burst, handle: Handle) {
        // SAFETY: the caller's promises.
        unsafe {
            raw::spare(burst).get_unchecked_mut(0).write(handle);
            self.deliver(burst, 1, handle.len.into());
        }
        self.credit -= 1;
    }

    /// # Safety
    ///
    /// The last packet of `burst` was just made from the front CQE.
    #[inline(never)]
    unsafe fn finish_one(&mut self, burst: &mut Burst, has_metadata: bool) {
        let cqe = self.completions.front();
        // SAFETY: the caller's promise.
        unsafe {
            // Without the loop that chains, the other call has no registers to save.
            if self.tails.is_some() {
                return Portable::out_of_line(|| self.finish_plain(burst, 1, cqe, has_metadata));
            }
            self.finish_plain(burst, 1, cqe, has_metadata);
        }
    }

    #[inline(never)]
    fn receive_few_plain(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        let (first, kind) = (self.completions.front(), self.frame_kind());
        let most = burst.room().min(self.credit).min(self.completions.contiguous()).min(FEW);
        // SAFETY: both rings and the burst have `most` entries, and the loop makes handles only for
        // completed buffers.
        let count = unsafe {
            let Processed { packets, bytes, has_metadata } = Portable::receive(
                first,
                kind,
                self.next_unchecked(most),
                self.check,
                raw::spare(burst),
            );
            self.deliver(burst, packets, bytes);
            if self.state.finishes(has_metadata) {
                Portable::out_of_line(|| self.finish_plain(burst, packets, first, has_metadata));
            }
            packets
        };
        self.completions.advance(count);
        self.end_light_poll(burst, count)
    }

    /// Takes a whole run of compressed CQEs where it lies. The front CQE is its title.
    #[inline(never)]
    fn receive_short_run(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        barrier::from_device();
        let title = self.completions.front();
        let count = title.get(cqe64::BYTE_CNT) as usize;
        let fits =
            count <= burst.room() && count <= self.credit && count <= self.completions.contiguous();
        if !(2..=FEW).contains(&count) || !fits {
            return self.receive_more(burst, 0);
        }
        // SAFETY: both rings and the burst have `count` entries. The card wrote the array, which
        // follows the title, before the title, and writes neither again until they are released.
        unsafe {
            let minis = std::slice::from_raw_parts(title.add(1).as_ptr().cast::<MiniCqe>(), count);
            let (buffers, flags) = (self.next_unchecked(count), Portable::flags(title));
            let done = Portable::expand(minis, flags, buffers, self.check, raw::spare(burst));
            if done.packets < count {
                return self.receive_more(burst, 0);
            }
            self.deliver(burst, count, done.bytes);
            if self.state.finishes(Portable::metadata_bits(title)) {
                self.finish_short_run(burst, count);
            }
            self.completions.discard_run::<true>(count);
        }
        self.end_light_poll(burst, count)
    }

    /// # Safety
    ///
    /// The last `count` packets of `burst` were just made from the run whose title is at the front.
    #[inline(never)]
    unsafe fn finish_short_run(&mut self, burst: &mut Burst, count: usize) {
        let title = self.completions.front();
        // SAFETY: the caller's promise.
        unsafe { self.finish_run(burst, count, title, Portable::has_metadata(title)) };
    }

    #[inline(always)]
    fn end_light_poll(&mut self, burst: &mut Burst, count: usize) -> Result<usize, QueueError> {
        self.completions.release();
        self.credit -= count;
        if self.completions.peek().is_none() || burst.room() == 0 {
            return Ok(count);
        }
        self.receive_more(burst, count)
    }

    /// An error waits for the next call if the burst has grown by `count` already.
    #[inline(never)]
    fn receive_more(&mut self, burst: &mut Burst, count: usize) -> Result<usize, QueueError> {
        // SAFETY: `new` chose loops that this CPU can run.
        match unsafe { (self.receive)(self, burst) } {
            Err(_) if count > 0 => Ok(count),
            more => Ok(count + more?),
        }
    }
}
