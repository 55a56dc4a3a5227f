//! Counters

use std::ffi::{c_char, c_int};

use crate::arguments::{self, Structs, fixed_text, growable, need};
use crate::error::{call, status};
use crate::memory::cxpmd_rdma;
use crate::port::{cxpmd_port, lock};

/// The value of a counter that the function cannot read, as a VF cannot the physical port's.
pub const CXPMD_UNAVAILABLE: u64 = 0xffff_ffff_ffff_ffff;

/// What a port has counted since it was opened. Bytes leave out the FCS.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_stats {
    rx_packets: u64,
    rx_bytes: u64,
    tx_packets: u64,
    tx_bytes: u64,
    /// Frames that did not reach the application, for any cause.
    rx_dropped: u64,
    /// Packets that a send queue took and could not send, for any cause.
    tx_dropped: u64,
    /// Each dropped frame counts under one cause. The first five may be CXPMD_UNAVAILABLE.
    rx_bad_crc: u64,
    rx_too_long: u64,
    /// The physical port's own buffer was full.
    rx_congestion: u64,
    /// A rule dropped it.
    rx_by_rule: u64,
    /// No filter or rule took it, or the port was stopped.
    rx_no_rule: u64,
    /// The ring had no buffer, because the pool had none, or because it was not polled in time.
    rx_pool_empty: u64,
    rx_ring_full: u64,
    /// It was still in its queue when that was freed.
    rx_unread: u64,
    tx_too_short: u64,
    tx_too_long: u64,
    tx_bad_offload: u64,
    /// Packets that were copied before they were sent; see cxpmd_tx_add_pool().
    tx_copied: u64,
}

/// A counter under the name that Linux's mlx5 driver gives it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_counter {
    name: [c_char; 64],
    value: u64,
}

growable!(cxpmd_stats from 144, cxpmd_counter from 72);

/// It sends a few firmware commands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_stats(
    port: Option<&cxpmd_port>,
    stats: *mut cxpmd_stats,
    size: usize,
) -> c_int {
    status(|| {
        let all = lock(port)?.port.stats()?;
        let (rx, tx, drops) = (all.rx(), all.tx(), all.drops);
        let value = cxpmd_stats {
            rx_packets: rx.packets,
            rx_bytes: rx.bytes,
            tx_packets: tx.packets,
            tx_bytes: tx.bytes,
            rx_dropped: drops.total(),
            tx_dropped: tx.dropped(),
            rx_bad_crc: drops.bad_crc.unwrap_or(CXPMD_UNAVAILABLE),
            rx_too_long: drops.too_long.unwrap_or(CXPMD_UNAVAILABLE),
            rx_congestion: drops.congestion.unwrap_or(CXPMD_UNAVAILABLE),
            rx_by_rule: drops.by_rule.unwrap_or(CXPMD_UNAVAILABLE),
            rx_no_rule: drops.no_rule.unwrap_or(CXPMD_UNAVAILABLE),
            rx_pool_empty: drops.pool_empty,
            rx_ring_full: drops.ring_full,
            rx_unread: drops.unread,
            tx_too_short: tx.too_short,
            tx_too_long: tx.too_long,
            tx_bad_offload: tx.bad_offload,
            tx_copied: tx.copied,
        };
        // SAFETY: the caller gives room for it.
        unsafe { arguments::write(stats, size, value) }
    })
}

/// The counters of `ethtool -S`: each queue's, the function's and the physical port's. Fills up to
/// `count`, and returns how many there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_port_xstats(
    port: Option<&cxpmd_port>,
    counters: *mut cxpmd_counter,
    count: usize,
    size: usize,
) -> c_int {
    call(|| {
        // SAFETY: the caller gives room for that many.
        let mut counters = unsafe { Structs::new(counters, count, size) }?;
        let monitor = lock(port)?.port.monitor();
        Ok(counters.list(monitor.xstats()?.iter().map(|it| cxpmd_counter {
            name: fixed_text(&it.name),
            value: it.value.unwrap_or(CXPMD_UNAVAILABLE),
        })))
    })
}

/// The same for RDMA's `hw_counters`. Those that the function cannot read are left out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rdma_counters(
    rdma: Option<&cxpmd_rdma>,
    counters: *mut cxpmd_counter,
    count: usize,
    size: usize,
) -> c_int {
    call(|| {
        // SAFETY: the caller gives room for that many.
        let mut counters = unsafe { Structs::new(counters, count, size) }?;
        let all = need(rdma, "rdma")?.0.counters()?;
        Ok(counters
            .list(all.iter().map(|(name, value)| cxpmd_counter { name: fixed_text(name), value })))
    })
}
