/// The CPU's constant-rate cycle counter, read after all earlier instructions have finished.
#[inline(always)]
pub(crate) fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has both instructions.
    unsafe {
        std::arch::x86_64::_mm_lfence();
        std::arch::x86_64::_rdtsc()
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: Linux lets user space read the virtual counter.
    unsafe {
        let count;
        std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) count, options(nostack));
        count
    }
}
