//! Converting the card's timestamps to the host's time.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant, SystemTime};

use super::{Function, clock};
use crate::error::{Error, Result};

/// The quickest of so many readings is kept, since an interrupt may stretch any one.
const READINGS: usize = 5;
/// The rate is measured only over a time long enough to keep its error below this fraction.
const RATE_PRECISION: f64 = 10e-6;
/// A rate further than this fraction from the stated one means that a clock was stepped. Old
/// firmware states whole megahertz, which alone is worth 0.2%.
const RATE_TOLERANCE: f64 = 0.005;

/// Converts a device's [timestamps](cxpmd_mem::Packet::timestamp) to the host's time. It is a plain
/// value, so a worker can keep a copy, and converting touches neither the card nor the kernel.
///
/// The two clocks drift apart by up to about 100 µs a second. Calling
/// [`Nic::resync_clock`](crate::Nic::resync_clock) every second or so removes that.
#[doc(alias("mlx5dv_clock_info", "mlx5dv_ts_to_ns"))]
#[derive(Clone, Copy, Debug)]
pub struct ClockSync {
    latest: Reading,
    /// Where the next measurement of the rate starts.
    base: Reading,
    stated_hz: f64,
    seconds_per_tick: f64,
}

/// What the card's clock and the host's showed at one moment.
#[derive(Clone, Copy, Debug)]
struct Reading {
    ticks: u64,
    instant: Instant,
    system_time: SystemTime,
    uncertainty: Duration,
}

impl Reading {
    fn take(function: &Function) -> Result<Self> {
        let once = || {
            let (before, system_time) = (Instant::now(), SystemTime::now());
            let ticks = clock::ticks(&*function.device, function.capabilities())?;
            let half = before.elapsed() / 2;
            let (instant, system_time) = (before + half, system_time + half);
            Ok::<_, Error>(Self { ticks, instant, system_time, uncertainty: half })
        };
        (1..READINGS).try_fold(once()?, |best, _| {
            Ok(std::cmp::min_by_key(best, once()?, |reading| reading.uncertainty))
        })
    }
}

impl ClockSync {
    pub(crate) fn new(function: &Function) -> Result<Self> {
        let hz = clock::hz(function.capabilities()).ok_or_else(|| {
            Error::Unsupported("the firmware does not state its clock's frequency".into())
        })?;
        Ok(Self::starting_at(Reading::take(function)?, hz as f64))
    }

    pub(crate) fn update(&mut self, function: &Function) -> Result<()> {
        Reading::take(function).map(|reading| self.advance(reading))
    }

    fn starting_at(reading: Reading, stated_hz: f64) -> Self {
        Self { latest: reading, base: reading, stated_hz, seconds_per_tick: stated_hz.recip() }
    }

    fn advance(&mut self, reading: Reading) {
        self.latest = reading;
        let seconds = (reading.instant - self.base.instant).as_secs_f64();
        let error = (reading.uncertainty + self.base.uncertainty).as_secs_f64();
        if error < seconds * RATE_PRECISION {
            let hz = reading.ticks.wrapping_sub(self.base.ticks) as f64 / seconds;
            if (hz / self.stated_hz - 1.0).abs() < RATE_TOLERANCE {
                self.seconds_per_tick = hz.recip();
            }
            self.base = reading;
        }
    }

    /// The moment of a timestamp on the host's monotonic clock, for measuring delays.
    #[inline]
    pub fn instant(&self, timestamp: u64) -> Instant {
        self.shift(self.latest.instant, timestamp)
    }

    /// The host's time of day at a timestamp.
    #[inline]
    pub fn system_time(&self, timestamp: u64) -> SystemTime {
        self.shift(self.latest.system_time, timestamp)
    }

    /// How far off a conversion may be before any drift: half the time that reading the card took.
    pub fn uncertainty(&self) -> Duration {
        self.latest.uncertainty
    }

    #[inline]
    fn shift<T>(&self, time: T, timestamp: u64) -> T
    where
        T: Add<Duration, Output = T> + Sub<Duration, Output = T>,
    {
        let ticks = timestamp.abs_diff(self.latest.ticks);
        let distance = Duration::from_secs_f64(ticks as f64 * self.seconds_per_tick);
        if timestamp < self.latest.ticks { time - distance } else { time + distance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_measured_over_a_long_enough_time_and_not_across_a_step() {
        // A card that states 156 MHz, and runs at 156.25.
        let (start, epoch) = (Instant::now(), SystemTime::UNIX_EPOCH);
        let at = |millis: u64, step: u64| Reading {
            ticks: millis * 156_250 + step,
            instant: start + Duration::from_millis(millis),
            system_time: epoch + Duration::from_millis(millis),
            uncertainty: Duration::from_micros(1),
        };
        let nanos_off = |sync: &ClockSync, truth: Reading| {
            let found = sync.system_time(truth.ticks).duration_since(epoch).unwrap();
            assert_eq!(sync.instant(truth.ticks), start + found);
            found.abs_diff(truth.instant - start).as_nanos()
        };
        let mut sync = ClockSync::starting_at(at(0, 0), 156e6);
        sync.advance(at(150, 0));
        assert_eq!(nanos_off(&sync, at(1150, 0)) / 1000, 1602);
        sync.advance(at(300, 0));
        assert_eq!([at(1, 0), at(1300, 0)].map(|truth| nanos_off(&sync, truth)), [0; 2]);
        sync.advance(at(2000, 1 << 40));
        assert_eq!(nanos_off(&sync, at(3000, 1 << 40)), 0);
        assert!(sync.instant(0) < start && sync.system_time(u64::MAX) > epoch);
    }
}
