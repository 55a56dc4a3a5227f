//! The CPU's constant-rate cycle counter: the TSC on x86-64, and `cntvct_el0` on Arm.
//!
//! Arm's does not count the core's cycles. It runs at 25 MHz to 1 GHz, and may advance in steps of
//! many ticks, so a short interval often reads as 0. Sums of many intervals are still right.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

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
            static START: OnceLock<Instant> = OnceLock::new();
            START.get_or_init(Instant::now).elapsed().as_nanos() as u64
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

/// The counter's ticks a second, as DPDK's `rte_get_tsc_hz` gives. Arm states it. Elsewhere the
/// first call measures it, which takes 20 ms.
pub fn frequency() -> u64 {
    static HERTZ: OnceLock<u64> = OnceLock::new();
    *HERTZ.get_or_init(|| stated_frequency().unwrap_or_else(measured_frequency))
}

fn stated_frequency() -> Option<u64> {
    cfg_select! {
        target_arch = "aarch64" => {
            let hertz: u64;
            // SAFETY: Linux lets user space read the counter's frequency.
            unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nostack)) };
            // Some firmware leaves it unset.
            (hertz != 0).then_some(hertz)
        }
        _ => None,
    }
}

fn measured_frequency() -> u64 {
    // Of several readings, the one that was least interrupted.
    let both_clocks = || {
        let readings = (0..16).map(|_| (cycles_precise(), Instant::now(), cycles_precise()));
        let closest = readings.min_by_key(|&(before, _, after)| after.wrapping_sub(before));
        closest.expect("there are readings")
    };
    let (first, start, _) = both_clocks();
    std::thread::sleep(Duration::from_millis(20));
    let (last, end, _) = both_clocks();
    (last.wrapping_sub(first) as f64 / (end - start).as_secs_f64()) as u64
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_counter_advances_at_its_frequency() {
        let ratio = super::frequency() as f64 / super::measured_frequency() as f64;
        assert!((0.9..1.1).contains(&ratio), "{ratio}");
        assert!((1_000_000..10_000_000_000).contains(&super::frequency()));
    }
}
