//! The card's free-running clock, by which it stamps packets.

use cxpmd_prm::{Bits, TimestampFormat, cmd_hca_cap, init_seg};
use cxpmd_vfio::Device;

use crate::error::{Error, Failure, Result};
use crate::firmware::Capabilities;

/// The value of a `ts_format` capability when queues cannot use the free-running clock.
pub(crate) const REAL_TIME_ONLY: u32 = 1;

/// A queue's `ts_format`: the free-running clock, unless the capability `offered` rules it out.
pub(crate) fn format_for(caps: &Capabilities, offered: Bits) -> TimestampFormat {
    match caps.general.get(offered) {
        REAL_TIME_ONLY => TimestampFormat::DEFAULT,
        _ => TimestampFormat::FREE_RUNNING,
    }
}

pub(crate) fn ticks(device: &dyn Device) -> Result<u64> {
    let high = || device.read_register(init_seg::INTERNAL_TIMER_H.word());
    let low = || device.read_register(init_seg::INTERNAL_TIMER_L.word());
    let (before, first, after) = (high(), low(), high());
    if after == u32::MAX {
        return Err(Error::Failed(Failure::Removed));
    }
    // The low word has wrapped if the high one has moved.
    Ok(u64::from(after) << 32 | u64::from(if before == after { first } else { low() }))
}

pub(crate) fn hz(caps: &Capabilities) -> Option<u64> {
    let khz = u64::from(caps.general.get(cmd_hca_cap::DEVICE_FREQUENCY_KHZ));
    let mhz = u64::from(caps.general.get(cmd_hca_cap::DEVICE_FREQUENCY_MHZ));
    [khz * 1000, mhz * 1_000_000].into_iter().find(|&hz| hz > 0)
}
