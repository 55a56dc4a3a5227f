//! The clock by which the card stamps packets: its free-running one, or its real-time one where
//! the firmware offers no other.

use cxpmd_prm::{Bits, TimestampCapability, TimestampFormat, cmd_hca_cap, init_seg};
use cxpmd_vfio::Device;

use crate::error::{Error, Failure, Result};
use crate::firmware::Capabilities;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Whether the value of a `ts_format` capability rules the free-running clock out.
pub(crate) fn is_real_time_only(offered: u32) -> bool {
    offered == u32::from(TimestampCapability::REAL_TIME.0)
}

/// A queue's `ts_format`. The free-running clock comes first, since no other function can step it.
pub(crate) fn format_for(caps: &Capabilities, offered: Bits) -> TimestampFormat {
    match is_real_time_only(caps.general.get(offered)) {
        true => TimestampFormat::REAL_TIME,
        false => TimestampFormat::FREE_RUNNING,
    }
}

/// Whether the real-time clock stamps received packets.
pub(crate) fn is_real_time(caps: &Capabilities) -> bool {
    is_real_time_only(caps.general.get(cmd_hca_cap::RQ_TS_FORMAT))
}

/// The real-time clock has seconds in its high word, and nanoseconds in its low one.
#[inline]
pub(crate) fn real_time_in_nanos(stamp: u64) -> u64 {
    (stamp >> 32) * NANOS_PER_SECOND + u64::from(stamp as u32)
}

pub(crate) fn ticks(device: &dyn Device, caps: &Capabilities) -> Result<u64> {
    if is_real_time(caps) {
        read(device, init_seg::REAL_TIME_H, init_seg::REAL_TIME_L).map(real_time_in_nanos)
    } else {
        read(device, init_seg::INTERNAL_TIMER_H, init_seg::INTERNAL_TIMER_L)
    }
}

fn read(device: &dyn Device, high: Bits, low: Bits) -> Result<u64> {
    let high = || device.read_register(high.word());
    let low = || device.read_register(low.word());
    let (before, first, after) = (high(), low(), high());
    if after == u32::MAX {
        return Err(Error::Failed(Failure::Removed));
    }
    // The low word has wrapped if the high one has moved.
    Ok(u64::from(after) << 32 | u64::from(if before == after { first } else { low() }))
}

pub(crate) fn hz(caps: &Capabilities) -> Option<u64> {
    if is_real_time(caps) {
        return Some(NANOS_PER_SECOND);
    }
    let khz = u64::from(caps.general.get(cmd_hca_cap::DEVICE_FREQUENCY_KHZ));
    let mhz = u64::from(caps.general.get(cmd_hca_cap::DEVICE_FREQUENCY_MHZ));
    [khz * 1000, mhz * 1_000_000].into_iter().find(|&hz| hz > 0)
}
