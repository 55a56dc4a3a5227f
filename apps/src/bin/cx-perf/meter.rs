//! The two loops that are timed: one operation after another, and a stream of many at once.

use std::ops::Range;
use std::time::{Duration, Instant};

use cxpmd_apps::Failure;
use serde::{Deserialize, Serialize};

use crate::plan::{Length, Plan};
use crate::statistics::{Latencies, Mark, Rate, Spread, Timeline, due, nanos};
use crate::watch::Watch;

const SLICES: usize = 40;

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
    fn fill(&mut self) -> Result<u64, Failure>;
    /// Returns how many more have completed.
    fn reap(&mut self) -> Result<u64, Failure>;
    /// From now on, posts only what it takes to end.
    fn wind_down(&mut self);
}

/// The figures of a round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub average: Rate,
    pub peak: Rate,
    /// The rate of a stream as time went on.
    pub slices: Vec<Rate>,
    pub latency: Spread,
    /// At a fixed rate, the latency without the time that operations were overdue.
    pub uncorrected: Option<Spread>,
}

/// Times a round. Its clock stands still between batches.
pub struct Meter {
    length: Length,
    rate: Option<u64>,
    /// The two ends must know which of a stream's operations there were, to check them.
    needs_whole_batches: bool,
    done: u64,
    elapsed: Duration,
    latencies: Latencies,
    timeline: Timeline,
}

impl Meter {
    pub fn new(plan: &Plan, length: Length, rate: Option<u64>) -> Self {
        Self {
            length,
            rate,
            needs_whole_batches: plan.verify,
            done: 0,
            elapsed: Duration::ZERO,
            latencies: Latencies::new(plan.test.is_ping_pong()),
            timeline: Timeline::new(),
        }
    }

    /// How many operations have completed.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// The next operations, at most `most` of them, unless the round is over.
    pub fn next_batch(&self, most: u64) -> Option<Range<u64>> {
        let count = most.min(self.length.most_operations() - self.done);
        (count > 0 && !self.is_time_up(self.elapsed)).then_some(self.done..self.done + count)
    }

    pub fn time_each(
        &mut self,
        batch: Range<u64>,
        exchange: &mut impl Exchange,
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        let now = self.resume_clock();
        for operation in batch {
            exchange.make_ready(operation, watch)?;
            let due = self.rate.map(|rate| due(operation, rate));
            let mut sent = now();
            while due.is_some_and(|due| sent < due) {
                watch.bide()?;
                sent = now();
            }
            exchange.round_trip(operation, watch)?;
            self.elapsed = now();
            self.latencies.record(due, sent, self.elapsed);
            self.done += 1;
            watch.advance(self.done)?;
            if self.is_time_up(self.elapsed) {
                break;
            }
        }
        Ok(())
    }

    /// Runs `stream` to its end. Its latency is that of one operation at a time, as a sample.
    pub fn time_stream(
        &mut self,
        stream: &mut impl Stream,
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        let now = self.resume_clock();
        let mut posted = self.done;
        let mut sample = Mark { time: self.elapsed, posted, completed: self.done };
        loop {
            posted += stream.fill()?;
            if posted == self.done {
                return Ok(());
            }
            self.done += loop {
                match stream.reap()? {
                    0 => watch.idle()?,
                    completed => break completed,
                }
            };
            self.elapsed = now();
            let mark = Mark { time: self.elapsed, posted, completed: self.done };
            self.timeline.offer(mark);
            if mark.completed > sample.posted {
                self.latencies.record(None, sample.time, mark.time);
                sample = mark;
            }
            watch.advance(self.done)?;
            if !self.needs_whole_batches && self.is_time_up(mark.time) {
                stream.wind_down();
            }
        }
    }

    pub fn finish(self) -> Measurement {
        let average = Rate { operations: self.done, nanos: nanos(self.elapsed) };
        let (latency, uncorrected) = self.latencies.spreads();
        let (peak, slices) = (self.timeline.peak(average), self.timeline.slices(SLICES));
        Measurement { average, peak, slices, latency, uncorrected }
    }

    fn resume_clock(&self) -> impl Fn() -> Duration + use<> {
        let (before, start) = (self.elapsed, Instant::now());
        move || before + start.elapsed()
    }

    #[inline]
    fn is_time_up(&self, now: Duration) -> bool {
        matches!(self.length, Length::Time(limit) if now >= limit)
    }
}
