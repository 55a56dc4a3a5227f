//! The two loops that are timed: one operation after another, and a stream of many at once.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::plan::{Length, Plan};
use super::statistics::{Latencies, Measurement, Rate, due, nanos};
use super::timeline::Timeline;
use super::watch::Watch;
use crate::Failure;

/// Operations that go one at a time.
pub trait Exchange {
    /// Does what need not be timed.
    fn make_ready(&mut self, operation: u64, watch: &mut Watch) -> Result<(), Failure>;
    /// Sends the operation, and waits for its answer.
    fn round_trip(&mut self, operation: u64, watch: &mut Watch) -> Result<(), Failure>;
}

/// A batch of operations, of which many are outstanding.
pub trait Stream {
    /// Posts what there is room for, and returns how many.
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure>;
    /// Records each operation that has completed.
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure>;
    /// How many operations may be done with no completion to show for it yet.
    fn most_unseen(&self) -> u64 {
        u64::MAX
    }
    /// From now on, posts only what it takes to end.
    fn wind_down(&mut self);
}

/// Times every operation of a stream. Those that are posted or reaped together share a reading.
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

    /// Goes on from the latest reading.
    fn resume(&mut self) {
        self.start = (self.latest, Instant::now());
    }
}

/// Times a round. Its clock stands still between batches.
pub struct Meter {
    length: Length,
    rate: Option<u64>,
    /// The two ends must know which of a stream's operations there were, to check them.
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
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        self.stopwatch.resume();
        for operation in batch {
            exchange.make_ready(operation, watch)?;
            let due = self.rate.map(|rate| due(operation, rate));
            let mut sent = self.stopwatch.read();
            while due.is_some_and(|due| sent < due) {
                watch.bide()?;
                sent = self.stopwatch.read();
            }
            exchange.round_trip(operation, watch)?;
            let answered = self.stopwatch.read();
            self.stopwatch.latencies.record(due, sent, answered);
            self.stopwatch.done += 1;
            watch.advance(self.done())?;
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
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        self.stopwatch.resume();
        self.run_stream(stream, watch).inspect_err(|_| {
            // A stall in which the run was given up is part of it.
            let (now, done) = (self.stopwatch.read(), self.done());
            self.timeline.note(now, done, done, 0);
        })
    }

    fn run_stream(&mut self, stream: &mut impl Stream, watch: &mut Watch) -> Result<(), Failure> {
        let (mut posted, unseen) = (self.done(), stream.most_unseen());
        loop {
            posted += stream.fill(&mut self.stopwatch)?;
            let before = self.done();
            if posted == before {
                return Ok(());
            }
            stream.reap(&mut self.stopwatch)?;
            while self.done() == before {
                watch.idle()?;
                stream.reap(&mut self.stopwatch)?;
            }
            self.timeline.note(self.stopwatch.latest, posted, self.done(), unseen);
            watch.advance(self.done())?;
            if !self.needs_whole_batches && self.is_time_up() {
                stream.wind_down();
            }
        }
    }

    pub fn finish(self) -> Measurement {
        let average = Rate { operations: self.done(), nanos: nanos(self.stopwatch.latest) };
        let (latency, uncorrected) = self.stopwatch.latencies.spreads();
        let slices = self.timeline.slices();
        let peak = slices.iter().copied().max_by(Rate::compare).unwrap_or(average);
        Measurement { average, peak, slices, latency, uncorrected, is_partial: false }
    }

    #[inline]
    fn is_time_up(&self) -> bool {
        matches!(self.length, Length::Time(limit) if self.stopwatch.latest >= limit)
    }
}
