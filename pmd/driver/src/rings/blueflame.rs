//! Doorbells through a write-combined mapping, where a whole WQE can go with its doorbell and
//! spare the card from fetching it.

use cxpmd_mem::barrier;
use cxpmd_prm::{SEND_WQE_BB, SEND_WQE_DS};

use super::send::SendRing;

const WORD: usize = size_of::<u64>();

impl SendRing {
    /// As libmlx5 does it: only a WQE that is alone since the last doorbell is copied, in whole
    /// blocks, and only to a register that no other queue writes to.
    #[inline(never)]
    pub(super) fn ring_combined(&mut self, first_unrung: u16, register: *mut u64) {
        let len = usize::from(self.produced().wrapping_sub(first_unrung)) * SEND_WQE_BB;
        let is_copied = self.last() == first_unrung && len <= self.longest_copy();
        // Stores to such a mapping are ordered against no others, and may wait in the CPU.
        barrier::around_combined_writes();
        if is_copied {
            for word in 0..len / WORD {
                let segment = self.at(self.offset(first_unrung, word * WORD / SEND_WQE_DS));
                // SAFETY: the segment is inside the ring, and `len` bytes fit the register's half.
                unsafe { register.add(word).write_volatile((*segment).0[word % 2]) };
            }
        } else {
            // SAFETY: the register has room for a word.
            unsafe { register.write_volatile(self.doorbell_value()) };
        }
        barrier::around_combined_writes();
    }
}
