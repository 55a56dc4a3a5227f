//! Memory barriers between the CPU and a device.
//!
//! x86-64 already keeps these orders for cached and uncached memory, so there a compiler barrier is
//! enough. Arm needs outer-shareable barriers, and Rust's fences are only inner-shareable.
//!
//! | Here | On Arm | DPDK | rdma-core |
//! |---|---|---|---|
//! | [`to_device`] | `dmb osh` | `rte_io_mb` | `udma_to_device_barrier`, which orders only stores |
//! | [`from_device`] | `dmb oshld` | `rte_io_rmb` | `udma_from_device_barrier` |
//! | [`before_doorbell`] | `dmb oshst` | `rte_wmb` | `udma_to_device_barrier` |
//! | [`flush_write_combining`] | `dsb st` | | `mmio_wc_start`, `mmio_flush_writes` |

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

/// Orders earlier loads and stores before a store that hands memory to the device, such as the
/// update of a doorbell record.
#[inline(always)]
pub fn to_device() {
    device_barrier!("dmb osh", Release);
}

/// Orders a load that shows the device has released memory, such as that of a CQE's owner bit,
/// before later accesses to that memory.
#[inline(always)]
pub fn from_device() {
    device_barrier!("dmb oshld", Acquire);
}

/// Makes stores to memory visible to the device before a later store to one of its registers. It
/// orders no load, so a doorbell that gives back what was read needs [`to_device`].
#[inline(always)]
pub fn before_doorbell() {
    device_barrier!("dmb oshst", Release);
}

/// Flushes the write-combining buffers, and orders stores to a write-combined mapping (BlueFlame)
/// against all other stores. Call it before and after such stores.
#[inline(always)]
pub fn flush_write_combining() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    device_barrier!("dsb st", Release);
}
