//! The workers, from the start of forwarding to its stop.
//!
//! A worker's loop tests one flag, `attention`. When it is set, the worker either stops or takes a
//! new [`WorkerConfig`] that the main thread has built. So a shell command can change the mode
//! without stopping the workers, and the hot loop pays one load for that. A worker that may sleep
//! has a loop of its own, which reads the clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use crossbeam_utils::CachePadded;
use cxpmd::{Monitor, QueueError, Worker, WorkerLoad};
use cxpmd_mem::clock;
use rtrb::{Consumer, Producer, RingBuffer};

use super::modes::{self, Egress, Forward, Mode};
use super::sleep::Sleeper;
use super::stream::StreamOptions;
use super::{Progress, Settings, Stream};
use crate::Failure;

/// How long a worker may take to pick up a new configuration. Only one that gets no CPU takes long.
const RECONFIGURE_TIMEOUT: Duration = Duration::from_secs(30);
const RECONFIGURE_POLL: Duration = Duration::from_micros(100);
/// How long a worker that may sleep polls after its last packet: about what a wake-up takes.
const POLL_BEFORE_SLEEP: Duration = Duration::from_micros(25);

/// What a worker does after a round in which no packet moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenIdle {
    Spin,
    /// A syscall, for when the model needs the same core.
    Yield,
}

impl WhenIdle {
    /// The idle rounds after which the polling loop returns, so that sent buffers are freed. A
    /// round that yields takes far longer than one that spins.
    #[inline(always)]
    fn rounds_between_reclaims(self) -> u32 {
        if self == Self::Spin { 4096 } else { 16 }
    }

    #[inline(always)]
    fn pause(self) {
        match self {
            Self::Spin => hint::spin_loop(),
            Self::Yield => thread::yield_now(),
        }
    }
}

/// One worker's forwarding loop, and the options of each of its streams.
pub struct WorkerConfig {
    forward_loop: Box<dyn ForwardLoop>,
    options: Vec<StreamOptions>,
    /// With `--rx-interrupts`.
    interrupts: Option<Interrupts>,
}

#[derive(Clone, Copy)]
struct Interrupts {
    before_sleep: WhenIdle,
    /// A mode that makes its own frames has no interrupt to wait for.
    may_sleep: bool,
}

impl WorkerConfig {
    pub fn new(settings: &Settings, idle: WhenIdle, streams: Vec<(Egress, StreamOptions)>) -> Self {
        let build_loop = match settings.mode {
            Mode::Io => build_loop::<modes::Io>,
            Mode::Mac => build_loop::<modes::Mac>,
            Mode::MacSwap => build_loop::<modes::MacSwap>,
            Mode::RxOnly => build_loop::<modes::RxOnly>,
            Mode::TxOnly => build_loop::<modes::TxOnly>,
            Mode::FlowGen => build_loop::<modes::FlowGen>,
            Mode::Csum => build_loop::<modes::Csum>,
            Mode::IcmpEcho => build_loop::<modes::IcmpEcho>,
            Mode::TupleSwap => build_loop::<modes::TupleSwap>,
        };
        let (egresses, options): (Vec<_>, _) = streams.into_iter().unzip();
        let interrupts = Interrupts { before_sleep: idle, may_sleep: !settings.mode.generates() };
        let interrupts = settings.rx_interrupts.then_some(interrupts);
        Self { forward_loop: build_loop(settings, idle, &egresses), options, interrupts }
    }
}

/// What a worker and the main thread tell each other.
#[derive(Default)]
struct Shared {
    attention: CachePadded<AtomicBool>,
    must_stop: AtomicBool,
    /// Rounds in which all of its streams were [`Progress::Quiet`].
    quiet_rounds: CachePadded<AtomicU64>,
    busy_cycles: AtomicU64,
    /// Whether a stream [is held up](Stream::is_held_up). That lasts for as long as
    /// the worker, since no queue starts while a worker has it.
    is_held_up: AtomicBool,
    sleeper: Sleeper,
    /// The session's count, which all its workers add to.
    sleeps: Arc<AtomicU64>,
}

impl Shared {
    #[inline(always)]
    fn count_if_quiet(&self, progress: Progress) {
        if progress == Progress::Quiet {
            let quiet = &self.quiet_rounds;
            quiet.store(quiet.load(Ordering::Relaxed) + 1, Ordering::Release);
        }
    }
}

/// The main thread's handle on [`Shared`]. Dropping it stops the worker.
struct Control(Arc<Shared>);

impl Control {
    fn notify(&self) {
        self.0.attention.store(true, Ordering::SeqCst);
        self.0.sleeper.wake();
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.0.must_stop.store(true, Ordering::SeqCst);
        self.notify();
    }
}

struct Running {
    // Before `worker`, which waits for the thread when it is dropped.
    control: Control,
    /// Gives back its streams, and the error that ended it early.
    worker: Worker<(Vec<Stream>, cxpmd::Result<()>)>,
    configs: Producer<WorkerConfig>,
    /// Returns each replaced configuration to the main thread, since a worker must not free memory.
    replaced: Consumer<WorkerConfig>,
}

/// A CPU, and what its worker is to do.
type Assignment = (usize, Vec<Stream>, WorkerConfig);

/// Workers that are forwarding.
pub struct Workers(Vec<Running>);

impl Workers {
    /// Starts a worker on each CPU that is named. If that fails, the queues are gone. Each
    /// reports its load to `monitor` under its place in the list, and adds to `sleeps`.
    pub fn start(
        workers: Vec<Assignment>,
        monitor: &Monitor,
        sleeps: &Arc<AtomicU64>,
    ) -> Result<Self, Failure> {
        let spawn = |(index, (cpu, mut streams, config)): (usize, Assignment)| {
            let mut load = monitor.worker_load(index)?;
            let (configs, mut inbox) = RingBuffer::new(1);
            let (mut outbox, replaced) = RingBuffer::new(1);
            let shared = Arc::new(Shared { sleeps: Arc::clone(sleeps), ..Shared::default() });
            let control = Control(Arc::clone(&shared));
            let worker = Worker::spawn(cpu, move |_| {
                let outcome =
                    work(&mut streams, config, &shared, &mut load, &mut inbox, &mut outbox);
                (streams, outcome)
            })?;
            Ok(Running { control, worker, configs, replaced })
        };
        Ok(Self(workers.into_iter().enumerate().map(spawn).collect::<cxpmd::Result<_>>()?))
    }

    /// Sends each worker its new configuration, and waits until all have switched.
    pub fn reconfigure(&mut self, configs: Vec<WorkerConfig>) -> Result<(), Failure> {
        let unresponsive = || Failure::Run("a worker does not answer; stop forwarding".into());
        for (running, config) in self.0.iter_mut().zip(configs) {
            // Left over from an earlier call that timed out.
            drop(running.replaced.pop());
            running.configs.push(config).map_err(|_| unresponsive())?;
            running.control.notify();
        }
        let start = Instant::now();
        for running in &mut self.0 {
            while running.replaced.pop().is_err() {
                if running.worker.is_finished() || start.elapsed() > RECONFIGURE_TIMEOUT {
                    return Err(unresponsive());
                }
                thread::sleep(RECONFIGURE_POLL);
            }
        }
        Ok(())
    }

    /// Whether a worker has exited by itself. [`Workers::stop`] says why.
    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|running| running.worker.is_finished())
    }

    /// Whether a worker has packets for a send queue that is stopped.
    pub fn are_held_up(&self) -> bool {
        self.0.iter().any(|running| running.control.0.is_held_up.load(Ordering::Relaxed))
    }

    /// Each worker's count of rounds with nothing to do. Pass it to [`Workers::was_quiet_since`] as
    /// a mark.
    pub fn quiet_rounds(&self) -> Vec<u64> {
        self.0
            .iter()
            .map(|running| running.control.0.quiet_rounds.load(Ordering::Acquire))
            .collect()
    }

    /// Whether every packet that was in a receive ring at `mark` has been dealt with.
    pub fn was_quiet_since(&self, mark: &[u64]) -> bool {
        // The first round to end after the mark may have begun before it.
        self.quiet_rounds().iter().zip(mark).all(|(now, then)| now - then >= 2)
    }

    /// Has each worker that sleeps make a round.
    pub fn wake(&self) {
        self.0.iter().for_each(|running| running.control.0.sleeper.wake());
    }

    /// How long each worker has slept.
    pub fn times_asleep(&self) -> Vec<Duration> {
        self.0.iter().map(|running| running.control.0.sleeper.time_asleep()).collect()
    }

    /// The clock cycles of the timed rounds in which packets moved, since the last call.
    pub fn take_busy_cycles(&self) -> u64 {
        self.0.iter().map(|running| running.control.0.busy_cycles.swap(0, Ordering::Relaxed)).sum()
    }

    /// Stops the workers. The streams come back in the order in which they were assigned, but
    /// for those of a worker that panicked.
    pub fn stop(self) -> (Vec<Stream>, Result<(), Failure>) {
        // This drops every `Control`, so all workers are told to stop before the first is joined.
        let workers: Vec<_> = self.0.into_iter().map(|running| running.worker).collect();
        let mut all = Vec::new();
        let outcome = Failure::first_of(workers.into_iter().map(|worker| {
            let (streams, outcome) = worker.join()?;
            all.extend(streams);
            Ok(outcome?)
        }));
        (all, outcome)
    }
}

fn work(
    streams: &mut [Stream],
    mut config: WorkerConfig,
    shared: &Shared,
    load: &mut WorkerLoad,
    inbox: &mut Consumer<WorkerConfig>,
    outbox: &mut Producer<WorkerConfig>,
) -> cxpmd::Result<()> {
    let swap_options = |streams: &mut [Stream], config: &mut WorkerConfig| {
        streams
            .iter_mut()
            .zip(&mut config.options)
            .for_each(|(it, options)| it.swap_options(options));
    };
    swap_options(streams, &mut config);
    let mut idle_since = None;
    if config.interrupts.is_some() {
        // This starts its clock, so that the first round is timed too.
        load.time_poll(false);
    }
    loop {
        shared.attention.swap(false, Ordering::SeqCst);
        if shared.must_stop.load(Ordering::SeqCst) {
            return Ok(());
        }
        if let Ok(mut next) = inbox.pop() {
            swap_options(streams, &mut next);
            mem::swap(&mut config.forward_loop, &mut next.forward_loop);
            config.interrupts = next.interrupts;
            // There is room: the main thread empties this ring before it sends a configuration.
            let _ = outbox.push(next);
        }
        // A stream that holds more packets than its new burst size cannot shrink yet. Keep
        // `attention` set, to try again after the next round.
        if streams.iter_mut().map(Stream::resize).filter(|is_done| !is_done).count() > 0 {
            shared.attention.store(true, Ordering::SeqCst);
        }
        let forward_loop = &mut *config.forward_loop;
        let should_sleep = match config.interrupts {
            None => forward_loop.run(streams, shared, load).map(|()| false)?,
            Some(Interrupts { before_sleep, may_sleep }) => {
                let round = || forward_loop.round(streams, shared);
                poll_until_idle(shared, load, before_sleep, &mut idle_since, round)? && may_sleep
            }
        };
        // Sent buffers are normally freed by the next send. If every buffer of a small pool is in a
        // send ring, nothing can be received and there is no next send, so free them here.
        streams.iter_mut().try_for_each(|stream| stream.reclaim().map(drop))?;
        if streams.iter().any(Stream::is_held_up) {
            shared.is_held_up.store(true, Ordering::Relaxed);
        }
        if should_sleep {
            shared.sleeper.sleep(streams, load, &shared.sleeps)?;
        }
    }
}

/// The polling loop, monomorphised for one mode.
trait ForwardLoop: Send {
    /// Runs at least one round. It returns when `attention` is set, or after a number of idle
    /// rounds.
    fn run(
        &mut self,
        streams: &mut [Stream],
        shared: &Shared,
        load: &mut WorkerLoad,
    ) -> Result<(), QueueError>;

    /// Runs one round.
    fn round(&mut self, streams: &mut [Stream], shared: &Shared) -> Result<Progress, QueueError>;
}

struct Loop<F> {
    /// One for each stream.
    modes: Vec<F>,
    idle: WhenIdle,
    records_cycles: bool,
}

fn build_loop<F: Forward>(
    settings: &Settings,
    idle: WhenIdle,
    ports: &[Egress],
) -> Box<dyn ForwardLoop> {
    let modes = ports.iter().map(|egress| F::new(settings, egress)).collect();
    Box::new(Loop { modes, idle, records_cycles: settings.record_cycles })
}

impl<F: Forward> ForwardLoop for Loop<F> {
    fn run(
        &mut self,
        streams: &mut [Stream],
        shared: &Shared,
        load: &mut WorkerLoad,
    ) -> Result<(), QueueError> {
        match (&mut self.modes[..], streams) {
            ([mode], [stream]) if self.records_cycles => {
                poll(shared, load, self.idle, || timed(shared, || mode.step(stream)))
            }
            (modes, streams) if self.records_cycles => {
                poll(shared, load, self.idle, || timed(shared, || step_all(modes, streams)))
            }
            ([mode], [stream]) => poll(shared, load, self.idle, || mode.step(stream)),
            (modes, streams) => poll(shared, load, self.idle, || step_all(modes, streams)),
        }
    }

    fn round(&mut self, streams: &mut [Stream], shared: &Shared) -> Result<Progress, QueueError> {
        let round: &mut dyn FnMut() -> _ = &mut || step_all(&mut self.modes, streams);
        if self.records_cycles { timed(shared, round) } else { round() }
    }
}

/// As testpmd does, it counts only the rounds in which packets moved.
#[inline(always)]
fn timed(
    shared: &Shared,
    round: impl FnOnce() -> Result<Progress, QueueError>,
) -> Result<Progress, QueueError> {
    let start = clock::cycles();
    let progress = round()?;
    if progress == Progress::Moved {
        shared.busy_cycles.fetch_add(clock::cycles().wrapping_sub(start), Ordering::Relaxed);
    }
    Ok(progress)
}

#[inline(always)]
fn step_all<F: Forward>(modes: &mut [F], streams: &mut [Stream]) -> Result<Progress, QueueError> {
    let mut progress = Progress::Quiet;
    for (mode, stream) in modes.iter_mut().zip(streams) {
        progress = progress.max(mode.step(stream)?);
    }
    Ok(progress)
}

#[inline(never)]
fn poll(
    shared: &Shared,
    load: &mut WorkerLoad,
    idle: WhenIdle,
    mut round: impl FnMut() -> Result<Progress, QueueError>,
) -> Result<(), QueueError> {
    let mut idle_rounds_left = idle.rounds_between_reclaims();
    loop {
        let progress = round()?;
        if progress == Progress::Moved {
            load.count_poll(true);
        } else {
            load.count_poll(false);
            shared.count_if_quiet(progress);
            idle.pause();
            idle_rounds_left -= 1;
            if idle_rounds_left == 0 {
                return Ok(());
            }
        }
        if shared.attention.load(Ordering::Relaxed) {
            return Ok(());
        }
    }
}

/// Runs at least one round. It returns true once no packet has moved for [`POLL_BEFORE_SLEEP`], and
/// false when `attention` is set. Rounds are timed, since counts of them leave out the sleeps.
fn poll_until_idle(
    shared: &Shared,
    load: &mut WorkerLoad,
    idle: WhenIdle,
    idle_since: &mut Option<Instant>,
    mut round: impl FnMut() -> Result<Progress, QueueError>,
) -> Result<bool, QueueError> {
    loop {
        let progress = round()?;
        load.time_poll(progress == Progress::Moved);
        shared.count_if_quiet(progress);
        if shared.attention.load(Ordering::Relaxed) {
            return Ok(false);
        }
        if progress == Progress::Moved {
            *idle_since = None;
        } else if idle_since.get_or_insert_with(Instant::now).elapsed() >= POLL_BEFORE_SLEEP {
            return Ok(true);
        } else {
            idle.pause();
        }
    }
}
