//! Asking for CQEs, and freeing the packets that they report as sent.

use std::time::{Duration, Instant};

use cxpmd_prm::{CqeOpcode, WqeOpcode, cqe64};

use super::TxQueue;
use crate::error::{Error, QueueError, Result};
use crate::eth::kernels::{Kernels, Portable};
use crate::sync::pause;

/// A WQE that asked for a CQE: its counter, and the queue's counters just after it was posted.
#[derive(Clone, Copy, Default)]
pub(super) struct SignalledWqe {
    pub wqe: u16,
    pub blocks: u16,
    pub stored: u32,
    pub posted: u32,
}

impl TxQueue {
    /// Frees the packets that have left, asks the card to report on the others, and returns how
    /// many it still has. Sending frees packets as it goes, but holds up to 63 back until more
    /// follow, so call this when none will.
    #[doc(alias = "rte_eth_tx_done_cleanup")]
    pub fn reclaim(&mut self) -> Result<usize, QueueError> {
        self.credit = 0;
        // SAFETY: the portable loops run anywhere.
        unsafe { self.free_completed::<Portable>() }?;
        self.ring_doorbell();
        if self.posted() != self.last_signalled.posted && self.ring.room() > 0 {
            self.ring.commit(WqeOpcode::NOP, 1);
            self.signal();
            self.ring.ring();
        }
        Ok(self.in_flight())
    }

    /// Waits until every packet has left and is freed. It may sleep.
    pub fn flush(&mut self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            let waited = start.elapsed();
            if self.reclaim()? == 0 {
                return Ok(());
            }
            if waited > limit {
                return Err(Error::TimedOut { what: "sending a queue's last packets", limit });
            }
            self.vport.function.health()?;
            pause(waited);
        }
    }

    /// The packets since the last signalled WQE, or their entries if those are more.
    #[inline(always)]
    pub(super) fn unsignalled(&self) -> u32 {
        let SignalledWqe { stored, posted, .. } = self.last_signalled;
        self.stored.wrapping_sub(stored).max(self.posted().wrapping_sub(posted))
    }

    #[inline(always)]
    pub(super) fn unsignalled_blocks(&self) -> u16 {
        self.ring.produced().wrapping_sub(self.last_signalled.blocks)
    }

    #[inline(always)]
    pub(super) fn signal(&mut self) {
        self.ring.signal_last();
        self.last_signalled = SignalledWqe {
            wqe: self.ring.last(),
            blocks: self.ring.produced(),
            stored: self.stored,
            posted: self.posted(),
        };
        *self.signalled.at_mut(self.signalled_posted) = self.last_signalled;
        self.signalled_posted = self.signalled_posted.wrapping_add(1);
    }

    /// A completion that stops the queue is left in the ring, so every later call meets it again.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    pub(super) unsafe fn free_completed<K: Kernels>(&mut self) -> Result<(), QueueError> {
        while let Some(cqe) = self.completions.peek() {
            let is_success = cqe.kind() == self.completions.kind_of(CqeOpcode::REQ);
            let wqe = cqe.get(cqe64::WQE_COUNTER) as u16;
            let oldest = *self.signalled.at(self.signalled_done);
            if !is_success || self.signalled_done == self.signalled_posted || oldest.wqe != wqe {
                return Err(cqe.to_error());
            }
            self.signalled_done = self.signalled_done.wrapping_add(1);
            self.completions.advance(1);
            self.completions.release();
            self.ring.complete(oldest.blocks);
            self.confirmed = oldest.posted;
            while self.freed != oldest.stored {
                let index = self.index(self.freed);
                let count = (oldest.stored.wrapping_sub(self.freed) as usize)
                    .min(self.packets.len() - index);
                // SAFETY: the range ends inside the ring. The queue owns these packets, the card
                // has finished with them, and `freed` moves past them.
                unsafe { K::free(self.packets.get_unchecked(index..index + count)) };
                self.freed = self.freed.wrapping_add(count as u32);
            }
        }
        Ok(())
    }
}
