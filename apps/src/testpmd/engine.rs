//! The workers, from the start of forwarding to its stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{hint, thread};

use crossbeam_utils::CachePadded;
use cxpmd::{QueueError, Stop, Worker};

use super::modes::{Egress, Forward, Io, Mac, MacSwap, Mode, RxOnly, TxOnly};
use super::{Progress, Settings, Stream};
use crate::Failure;

/// A core and its streams.
pub struct Assignment {
    pub core: usize,
    pub streams: Vec<(Stream, Egress)>,
}

/// What a worker does after a round in which no packet moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenIdle {
    Spin,
    /// A syscall, for when the model needs the same core.
    Yield,
}

/// Rounds in which all of a worker's streams were [`Progress::Quiet`].
type QuietRounds = CachePadded<AtomicU64>;

struct Running {
    /// Gives back its streams, and the error that ended it early.
    worker: Worker<(Vec<Stream>, Result<(), QueueError>)>,
    quiet: Arc<QuietRounds>,
}

/// Workers that are forwarding.
pub struct Engine(Vec<Running>);

impl Engine {
    /// Starts a worker for each assignment. If that fails, the queues are gone.
    pub fn start(
        settings: &Settings,
        assignments: Vec<Assignment>,
        idle: WhenIdle,
    ) -> Result<Self, Failure> {
        let spawn = match settings.mode {
            Mode::Io => spawn::<Io>,
            Mode::Mac => spawn::<Mac>,
            Mode::MacSwap => spawn::<MacSwap>,
            Mode::RxOnly => spawn::<RxOnly>,
            Mode::TxOnly => spawn::<TxOnly>,
        };
        let workers = assignments.into_iter().map(|assignment| spawn(settings, assignment, idle));
        Ok(Self(workers.collect::<cxpmd::Result<_>>()?))
    }

    /// Whether a worker has ended unasked. [`Engine::stop`] says why.
    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|running| running.worker.is_finished())
    }

    /// A mark for [`Engine::was_quiet_since`].
    pub fn mark(&self) -> Vec<u64> {
        self.0.iter().map(|running| running.quiet.load(Ordering::Acquire)).collect()
    }

    /// Whether every packet that was in a receive ring at `mark` has been dealt with.
    pub fn was_quiet_since(&self, mark: &[u64]) -> bool {
        // The first round to end after the mark may have begun before it.
        self.mark().iter().zip(mark).all(|(now, then)| now - then >= 2)
    }

    /// Stops the workers. The streams come back in the order in which they were assigned, but
    /// for those of a worker that panicked.
    pub fn stop(self) -> (Vec<Stream>, Result<(), Failure>) {
        self.0.iter().for_each(|running| running.worker.request_stop());
        let mut all = Vec::new();
        let outcome = Failure::first_of(self.0.into_iter().map(|running| {
            let (streams, outcome) = running.worker.join()?;
            all.extend(streams);
            Ok(outcome.map_err(cxpmd::Error::from)?)
        }));
        (all, outcome)
    }
}

fn spawn<F: Forward>(
    settings: &Settings,
    assignment: Assignment,
    idle: WhenIdle,
) -> cxpmd::Result<Running> {
    let prepare = |(stream, egress)| Lane { stream, mode: F::new(settings, &egress) };
    let mut lanes: Vec<_> = assignment.streams.into_iter().map(prepare).collect();
    let quiet = Arc::new(QuietRounds::default());
    let theirs = Arc::clone(&quiet);
    let worker = Worker::spawn(assignment.core, move |stop| {
        let outcome = match &mut lanes[..] {
            [only] => poll(stop, &theirs, idle, || only.mode.step(&mut only.stream)),
            several => poll(stop, &theirs, idle, || step_all(several)),
        };
        (lanes.into_iter().map(|lane| lane.stream).collect(), outcome)
    })?;
    Ok(Running { worker, quiet })
}

struct Lane<F> {
    stream: Stream,
    mode: F,
}

#[inline(always)]
fn step_all<F: Forward>(lanes: &mut [Lane<F>]) -> Result<Progress, QueueError> {
    let mut progress = Progress::Quiet;
    for lane in lanes {
        progress = progress.max(lane.mode.step(&mut lane.stream)?);
    }
    Ok(progress)
}

#[inline(never)]
fn poll(
    stop: &Stop,
    quiet: &QuietRounds,
    idle: WhenIdle,
    mut round: impl FnMut() -> Result<Progress, QueueError>,
) -> Result<(), QueueError> {
    while !stop.requested() {
        match round()? {
            Progress::Moved => continue,
            Progress::Blocked => {}
            Progress::Quiet => quiet.store(quiet.load(Ordering::Relaxed) + 1, Ordering::Release),
        }
        match idle {
            WhenIdle::Spin => hint::spin_loop(),
            WhenIdle::Yield => thread::yield_now(),
        }
    }
    Ok(())
}
