//! The card's two clocks, and which of them stamps a queue's completions.

use std::time::Duration;

use cxpmd_prm::{TimestampCapability, TimestampFormat, cmd_hca_cap};

use super::Hca;
use super::command::{Outcome, require};

/// ASSUMED: what the real-time clock shows when the model starts, as if a driver had set it once.
const REAL_TIME_AT_START: Duration = Duration::from_secs(1_700_000_000);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Clock {
    /// Counts at the device's frequency.
    #[default]
    FreeRunning,
    /// Has seconds in its high word, and nanoseconds in its low one.
    RealTime,
}

impl Clock {
    /// The clock of a queue that asks for `format`, where its `ts_format` capability is `offered`.
    // ASSUMED: that a card refuses a clock which it does not offer.
    pub fn chosen(format: TimestampFormat, offered: u64) -> Outcome<Self> {
        let offered = TimestampCapability(offered as u8);
        let has_real_time = offered != TimestampCapability::FREE_RUNNING;
        let (is_offered, is_real_time) = match format {
            TimestampFormat::FREE_RUNNING => (offered != TimestampCapability::REAL_TIME, false),
            TimestampFormat::DEFAULT => (true, has_real_time),
            _ => (format == TimestampFormat::REAL_TIME && has_real_time, true),
        };
        require(is_offered, "the firmware does not offer the clock in ts_format")?;
        Ok(if is_real_time { Self::RealTime } else { Self::FreeRunning })
    }

    pub fn read(self, hca: &Hca, now: Duration) -> u64 {
        match self {
            Self::FreeRunning => {
                let per_microsecond = hca.capabilities.general(cmd_hca_cap::DEVICE_FREQUENCY_MHZ);
                (now.as_nanos() * u128::from(per_microsecond) / 1000) as u64
            }
            Self::RealTime => {
                let time = REAL_TIME_AT_START + now;
                time.as_secs() << 32 | u64::from(time.subsec_nanos())
            }
        }
    }
}
