//! BlueFlame: through a write-combined mapping, a whole WQE is written in place of the doorbell, so
//! the card need not fetch it.

use cxpmd_mem::barrier;
use cxpmd_prm::SEND_WQE_BB;

use super::send::{SEGMENTS_PER_BLOCK, SendRing};

/// The 64-bit words of a WQEBB.
const WORDS: usize = SEND_WQE_BB / size_of::<u64>();

impl SendRing {
    /// Rings the doorbell. As in libmlx5, the WQE is copied only if it is the only new one, in
    /// whole WQEBBs, and only to a register that no other queue writes to.
    #[inline(never)]
    pub(super) fn ring_blueflame(&mut self, first_new: u16, register: *mut u64) {
        let len = usize::from(self.produced().wrapping_sub(first_new)) * SEND_WQE_BB;
        let is_copied = self.last() == first_new && len <= self.longest_copy();
        // Stores to such a mapping are ordered against no others, and may wait in the CPU.
        barrier::flush_write_combining();
        if is_copied {
            for block in 0..len / SEND_WQE_BB {
                let from = self.at(self.offset(first_new, block * SEGMENTS_PER_BLOCK));
                // SAFETY: the block is inside the ring, and `len` bytes fit the register's half.
                unsafe { copy_block(from.cast(), register.add(block * WORDS)) };
            }
        } else {
            // SAFETY: the register has room for a word.
            unsafe { register.write_volatile(self.doorbell_value()) };
        }
        barrier::flush_write_combining();
    }
}

/// Copies a WQEBB to the register, in ascending order.
///
/// # Safety
///
/// Both have a block's bytes, aligned to it.
#[inline(always)]
unsafe fn copy_block(from: *const [u64; WORDS], to: *mut u64) {
    // Arm CPUs do not reliably combine separate stores, so libmlx5 too makes one of all 64 bytes.
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller's promise.
    unsafe {
        std::arch::asm!(
            "ld1 {{v0.2d-v3.2d}}, [{from}]",
            "st1 {{v0.2d-v3.2d}}, [{to}]",
            from = in(reg) from,
            to = in(reg) to,
            out("v0") _, out("v1") _, out("v2") _, out("v3") _,
            options(nostack, preserves_flags)
        );
    }
    #[cfg(not(target_arch = "aarch64"))]
    // SAFETY: the caller's promise.
    unsafe {
        let words = from.read();
        (0..WORDS).for_each(|word| to.add(word).write_volatile(words[word]));
    }
}
