//! The CPU's constant-rate cycle counter: the TSC on x86-64, and `cntvct_el0` on Arm.

/// Reads the counter, as DPDK's `rte_rdtsc` does. Other CPUs give nanoseconds instead.
#[inline(always)]
pub fn cycles() -> u64 {
    cfg_select! {
        target_arch = "x86_64" => {
            // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
            unsafe { std::arch::x86_64::_rdtsc() }
        }
        target_arch = "aarch64" => {
            let count;
            // SAFETY: Linux lets user space read the virtual counter.
            unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nostack)) };
            count
        }
        _ => {
            static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
            START.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64
        }
    }
}

/// Reads the counter once all earlier instructions have finished, to time a short piece of code.
#[inline(always)]
pub fn cycles_precise() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier changes no register and no memory.
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags));
    }
    cycles()
}
