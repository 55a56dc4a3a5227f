//! Ordering between the CPU and a device.
//!
//! On x86-64 loads and stores to cached and uncached memory already keep these orders, so only
//! the compiler needs restraint. Arm needs outer-shareable barriers, which Rust's fences are not.

macro_rules! device_barrier {
    ($arm:literal, $ordering:ident) => {{
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a barrier changes no register and no memory.
        unsafe {
            std::arch::asm!($arm, options(nostack, preserves_flags));
        }
        #[cfg(not(target_arch = "aarch64"))]
        std::sync::atomic::fence(std::sync::atomic::Ordering::$ordering);
    }};
}

/// Finishes earlier loads and stores before a later store that hands memory to the device.
#[inline(always)]
pub fn to_device() {
    device_barrier!("dmb osh", Release);
}

/// Keeps later accesses behind the load that showed the device had handed memory back.
#[inline(always)]
pub fn from_device() {
    device_barrier!("dmb oshld", Acquire);
}

/// Makes stores to memory visible to the device before a later store to one of its registers.
#[inline(always)]
pub fn before_doorbell() {
    device_barrier!("dsb st", Release);
}

/// Orders stores to a write-combined mapping against all others, and sends those that wait.
#[inline(always)]
pub fn around_combined_writes() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    before_doorbell();
}
