//! The two loops that are timed: one operation after another, and a stream of many at once.

use std::ops::Range;
use std::time::{Duration, Instant};

use cxpmd::Waitable;

use super::plan::{Length, Plan};
use super::statistics::{Latencies, Measurement, Rate, due, nanos};
use super::timeline::Timeline;
use super::watchdog::Watchdog;
use crate::Failure;

/// Operations that go one at a time.
pub trait Exchange {
    /// Prepares the operation, outside the timed interval.
    fn make_ready(&mut self, operation: u64, watchdog: &mut Watchdog) -> Result<(), Failure>;
    /// Sends the operation, and waits for its answer.
    fn round_trip(&mut self, operation: u64, watchdog: &mut Watchdog) -> Result<(), Failure>;
}

/// A batch of operations, of which many are outstanding.
pub trait Stream {
    /// Posts as many operations as the queues have room for, and returns the count.
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure>;
    /// Records each operation that has completed.
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure>;
    /// The queues on which `reap` may find a completion next.
    fn awaited(&mut self) -> Vec<&mut dyn Waitable>;
    /// The most operations that the card may have finished without reporting a completion yet.
    fn max_unreported(&self) -> u64 {
        u64::MAX
    }
    /// Posts no more operations, except for any that are needed to get the last completions.
    fn stop_posting(&mut self);
}

/// Times every operation of a stream. Operations that are posted or reaped together share one
/// reading of the clock.
pub struct Stopwatch {
    start: (Duration, Instant),
    latest: Duration,
    done: u64,
    latencies: Latencies,
}

impl Stopwatch {
    #[inline]
    pub fn read(&mut self) -> Duration {
        self.latest = self.start.0 + self.start.1.elapsed();
        self.latest
    }

    /// Records operations that were seen to be complete before the latest reading.
    #[inline]
    pub fn record(&mut self, posted: Duration, count: u64) {
        self.latencies.record_many(self.latest.saturating_sub(posted), count);
        self.done += count;
    }

    /// Restarts the clock from its latest reading, so that the time between batches does not count.
    fn resume(&mut self) {
        self.start = (self.latest, Instant::now());
    }
}

/// Times a round. Its clock stands still between batches.
pub struct Meter {
    length: Length,
    rate: Option<u64>,
    /// With `--verify` a batch is never cut short, since both ends must know which operations to
    /// check.
    needs_whole_batches: bool,
    stopwatch: Stopwatch,
    timeline: Timeline,
}

impl Meter {
    pub fn new(plan: &Plan, length: Length, rate: Option<u64>) -> Self {
        Self {
            length,
            rate,
            needs_whole_batches: plan.verify,
            stopwatch: Stopwatch {
                start: (Duration::ZERO, Instant::now()),
                latest: Duration::ZERO,
                done: 0,
                latencies: Latencies::new(plan.test.is_ping_pong()),
            },
            timeline: Timeline::new(),
        }
    }

    /// How many operations have completed.
    pub fn done(&self) -> u64 {
        self.stopwatch.done
    }

    /// The next operations, at most `most` of them, unless the round is over.
    pub fn next_batch(&self, most: u64) -> Option<Range<u64>> {
        let count = most.min(self.length.most_operations() - self.done());
        (count > 0 && !self.is_time_up()).then_some(self.done()..self.done() + count)
    }

    pub fn time_each(
        &mut self,
        batch: Range<u64>,
        exchange: &mut impl Exchange,
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        self.stopwatch.resume();
        for operation in batch {
            exchange.make_ready(operation, watchdog)?;
            let due = self.rate.map(|rate| due(operation, rate));
            let mut sent = self.stopwatch.read();
            while let Some(due) = due.filter(|&due| sent < due) {
                watchdog.idle_until_due(|| due - sent)?;
                sent = self.stopwatch.read();
            }
            exchange.round_trip(operation, watchdog)?;
            let answered = self.stopwatch.read();
            self.stopwatch.latencies.record(due, sent, answered);
            self.stopwatch.done += 1;
            watchdog.advance(self.done())?;
            if self.is_time_up() {
                break;
            }
        }
        Ok(())
    }

    /// Runs `stream` to its end.
    pub fn time_stream(
        &mut self,
        stream: &mut impl Stream,
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        self.stopwatch.resume();
        self.run_stream(stream, watchdog).inspect_err(|_| {
            // If the run was aborted during a stall, the stall belongs on the timeline.
            let (now, done) = (self.stopwatch.read(), self.done());
            self.timeline.note(now, done, done, 0);
        })
    }

    fn run_stream(
        &mut self,
        stream: &mut impl Stream,
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        let (mut posted, unseen) = (self.done(), stream.max_unreported());
        loop {
            posted += stream.fill(&mut self.stopwatch)?;
            let before = self.done();
            if posted == before {
                return Ok(());
            }
            stream.reap(&mut self.stopwatch)?;
            while self.done() == before {
                watchdog.idle(|| stream.awaited())?;
                stream.reap(&mut self.stopwatch)?;
            }
            self.timeline.note(self.stopwatch.latest, posted, self.done(), unseen);
            watchdog.advance(self.done())?;
            if !self.needs_whole_batches && self.is_time_up() {
                stream.stop_posting();
            }
        }
    }

    pub fn finish(self) -> Measurement {
        let average = Rate { operations: self.done(), nanos: nanos(self.stopwatch.latest) };
        let (latency, uncorrected) = self.stopwatch.latencies.stats();
        let slices = self.timeline.slices();
        let peak = slices.iter().copied().max_by(Rate::compare).unwrap_or(average);
        Measurement { average, peak, slices, latency, uncorrected, is_partial: false }
    }

    #[inline]
    fn is_time_up(&self) -> bool {
        matches!(self.length, Length::Time(limit) if self.stopwatch.latest >= limit)
    }
}
