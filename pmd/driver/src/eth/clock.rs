//! The card's free-running clock, by which it stamps packets.

use cxpmd_prm::{Bits, TimestampFormat, cmd_hca_cap, init_seg};

use crate::firmware::Capabilities;
use crate::{Error, Failure, Nic, Result};

/// The value of a `ts_format` capability when queues cannot use the free-running clock.
pub(super) const REAL_TIME_ONLY: u32 = 1;

/// The clock for a queue whose capability is `offered`: the free-running one, if it may.
pub(super) fn format_for(caps: &Capabilities, offered: Bits) -> TimestampFormat {
    match caps.general.get(offered) {
        REAL_TIME_ONLY => TimestampFormat::DEFAULT,
        _ => TimestampFormat::FREE_RUNNING,
    }
}

impl Nic {
    /// The card's clock now, in the ticks of [`Packet::timestamp`](cxpmd_mem::Packet::timestamp).
    /// It reads registers over PCIe, which is too slow to do for each packet.
    pub fn clock_ticks(&self) -> Result<u64> {
        let device = &self.function().device;
        let high = || device.read_register(init_seg::INTERNAL_TIMER_H.word());
        let low = || device.read_register(init_seg::INTERNAL_TIMER_L.word());
        let (before, first, after) = (high(), low(), high());
        if after == u32::MAX {
            return Err(Error::Failed(Failure::Removed));
        }
        // The low word has wrapped if the high one has moved.
        Ok(u64::from(after) << 32 | u64::from(if before == after { first } else { low() }))
    }

    /// The ticks of its clock in a second, if the firmware says.
    pub fn clock_hz(&self) -> Option<u64> {
        let caps = &self.function().capabilities().general;
        let khz = u64::from(caps.get(cmd_hca_cap::DEVICE_FREQUENCY_KHZ));
        let mhz = u64::from(caps.get(cmd_hca_cap::DEVICE_FREQUENCY_MHZ));
        [khz * 1000, mhz * 1_000_000].into_iter().find(|&hz| hz > 0)
    }
}
