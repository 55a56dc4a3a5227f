//! Receiving and sending

use std::ffi::c_int;

use cxpmd::{Burst, RxQueue, TxQueue};

use crate::arguments::{array_start, need, saturated, timeout};
use crate::error::{call, status};
use crate::packet::{cxpmd_packet, cxpmd_pool};
use crate::wait::Kind;

/// A receive queue. It belongs to its port.
#[cfg_attr(true, repr(C))]
pub struct cxpmd_rx_queue(pub(crate) Kind, pub(crate) RxQueue);

/// A send queue. It belongs to its port.
#[cfg_attr(true, repr(C))]
pub struct cxpmd_tx_queue(pub(crate) Kind, pub(crate) TxQueue);

/// Stores up to `count` packets that have arrived, and returns how many. It never waits. With
/// -EPIPE the card has stopped the queue: stop and start the port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rx_burst(
    rx: Option<&mut cxpmd_rx_queue>,
    packets: *mut cxpmd_packet,
    count: usize,
) -> c_int {
    call(|| {
        let (rx, start) = (&mut need(rx, "rx")?.1, array_start(packets, count, "packets")?);
        // SAFETY: the caller gives room for that many.
        let mut burst = unsafe { Burst::from_raw_parts(start.cast(), 0, count) };
        Ok(rx.rx_burst(&mut burst)? as c_int)
    })
}

/// Takes as many of the first packets as the ring has room for, and returns how many. The others
/// stay the caller's, in their places. A packet that cannot be sent, as one above the MTU, is
/// taken, freed and counted. No element may be zero. With -EPIPE the card has stopped the queue,
/// and none is taken. The elements that it takes are left undefined, and not zeroed: neither read
/// nor free them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_tx_burst(
    tx: Option<&mut cxpmd_tx_queue>,
    packets: *mut cxpmd_packet,
    count: usize,
) -> c_int {
    call(|| {
        let (tx, start) = (&mut need(tx, "tx")?.1, array_start(packets, count, "packets")?);
        // SAFETY: the caller gives that many packets.
        let mut burst = unsafe { Burst::from_raw_parts(start.cast(), count, count) };
        let taken = tx.tx_burst(&mut burst)?;
        if taken < count {
            // SAFETY: the burst has moved the others to its front, from where they go back.
            unsafe { start.add(taken).copy_from(start, count - taken) };
        }
        Ok(taken as c_int)
    })
}

/// Returns how many frames wait in the ring. It reads their CQEs, and consumes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rx_backlog(rx: Option<&cxpmd_rx_queue>) -> c_int {
    call(|| Ok(saturated(need(rx, "rx")?.1.backlog())))
}

/// Returns how many packets the card has not reported as sent. It reports on up to 64 at once.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_tx_backlog(tx: Option<&cxpmd_tx_queue>) -> c_int {
    call(|| Ok(saturated(need(tx, "tx")?.1.backlog())))
}

/// Frees the packets that have left, and returns how many the queue still has. Sending frees
/// packets as it goes, but holds up to 63 back until more follow, so call this when none will.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_tx_reclaim(tx: Option<&mut cxpmd_tx_queue>) -> c_int {
    call(|| Ok(saturated(need(tx, "tx")?.1.reclaim()?)))
}

/// Waits until every packet has left and is freed.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_tx_flush(tx: Option<&mut cxpmd_tx_queue>, timeout_ms: c_int) -> c_int {
    status(|| Ok(need(tx, "tx")?.1.flush(timeout(timeout_ms))?))
}

/// Lets the queue send the packets of a pool other than its port's, which it would otherwise
/// copy. It waits for the firmware.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_tx_add_pool(
    tx: Option<&mut cxpmd_tx_queue>,
    pool: Option<&cxpmd_pool>,
) -> c_int {
    status(|| Ok(need(tx, "tx")?.1.add_pool(&need(pool, "pool")?.0)?))
}

/// The same for whatever a queue of another port receives into. No thread may be polling `rx`.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_tx_add_source(
    tx: Option<&mut cxpmd_tx_queue>,
    rx: Option<&cxpmd_rx_queue>,
) -> c_int {
    status(|| Ok(need(tx, "tx")?.1.add_source(&need(rx, "rx")?.1)?))
}
