//! The workers, from the start of forwarding to its stop.
//!
//! A worker's loop tests one flag. When that is raised it ends, or swaps in another loop that was
//! built for it, so a command neither interrupts forwarding nor costs anything until it is given.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use crossbeam_utils::CachePadded;
use cxpmd::{QueueError, Worker};
use cxpmd_mem::clock;
use rtrb::{Consumer, Producer, RingBuffer};

use super::modes::{self, Egress, Forward, Mode};
use super::stream::Fittings;
use super::{Progress, Settings, Stream};
use crate::Failure;

/// How long a worker may take to end one round. Only a starved one needs any of it.
const ORDER_PATIENCE: Duration = Duration::from_secs(30);
const ORDER_POLL: Duration = Duration::from_micros(100);

/// What a worker does after a round in which no packet moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenIdle {
    Spin,
    /// A syscall, for when the model needs the same core.
    Yield,
}

/// What one worker is to do with its streams.
pub struct Order {
    program: Box<dyn Program>,
    fittings: Vec<Fittings>,
}

impl Order {
    pub fn new(settings: &Settings, idle: WhenIdle, streams: Vec<(Egress, Fittings)>) -> Self {
        let compile = match settings.mode {
            Mode::Io => compile::<modes::Io>,
            Mode::Mac => compile::<modes::Mac>,
            Mode::MacSwap => compile::<modes::MacSwap>,
            Mode::RxOnly => compile::<modes::RxOnly>,
            Mode::TxOnly => compile::<modes::TxOnly>,
            Mode::FlowGen => compile::<modes::FlowGen>,
            Mode::Csum => compile::<modes::Csum>,
            Mode::IcmpEcho => compile::<modes::IcmpEcho>,
            Mode::TupleSwap => compile::<modes::TupleSwap>,
        };
        let (egresses, fittings): (Vec<_>, _) = streams.into_iter().unzip();
        Self { program: compile(settings, idle, &egresses), fittings }
    }
}

/// What a worker and the main thread tell each other.
#[derive(Default)]
struct Signals {
    attention: CachePadded<AtomicBool>,
    ending: AtomicBool,
    /// Rounds in which all of its streams were [`Progress::Quiet`].
    quiet_rounds: CachePadded<AtomicU64>,
    busy_cycles: AtomicU64,
}

/// The main thread's end of [`Signals`]. Dropping it ends the worker.
struct Leash(Arc<Signals>);

impl Leash {
    fn pull(&self) {
        self.0.attention.store(true, Ordering::SeqCst);
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.ending.store(true, Ordering::SeqCst);
        self.pull();
    }
}

struct Running {
    // Before `worker`, which waits for the thread when it is dropped.
    leash: Leash,
    /// Gives back its streams, and the error that ended it early.
    worker: Worker<(Vec<Stream>, Result<(), QueueError>)>,
    orders: Producer<Order>,
    /// What an order replaced, since a worker frees nothing.
    spent: Consumer<Order>,
}

/// Workers that are forwarding.
pub struct Engine(Vec<Running>);

impl Engine {
    /// Starts a worker on each CPU that is named. If that fails, the queues are gone.
    pub fn start(workers: Vec<(usize, Vec<Stream>, Order)>) -> Result<Self, Failure> {
        let spawn = |(cpu, mut streams, order): (usize, Vec<Stream>, Order)| {
            let (orders, mut inbox) = RingBuffer::new(1);
            let (mut outbox, spent) = RingBuffer::new(1);
            let signals = Arc::new(Signals::default());
            let leash = Leash(Arc::clone(&signals));
            let worker = Worker::spawn(cpu, move |_| {
                let outcome = work(&mut streams, order, &signals, &mut inbox, &mut outbox);
                (streams, outcome)
            })?;
            Ok(Running { leash, worker, orders, spent })
        };
        Ok(Self(workers.into_iter().map(spawn).collect::<cxpmd::Result<_>>()?))
    }

    /// Gives each worker its new order, and waits until all have taken theirs.
    pub fn command(&mut self, orders: Vec<Order>) -> Result<(), Failure> {
        let deaf = || Failure::Run("a worker does not answer; stop forwarding".into());
        for (running, order) in self.0.iter_mut().zip(orders) {
            // From an order that was given up on.
            drop(running.spent.pop());
            running.orders.push(order).map_err(|_| deaf())?;
            running.leash.pull();
        }
        let start = Instant::now();
        for running in &mut self.0 {
            while running.spent.pop().is_err() {
                if running.worker.is_finished() || start.elapsed() > ORDER_PATIENCE {
                    return Err(deaf());
                }
                thread::sleep(ORDER_POLL);
            }
        }
        Ok(())
    }

    /// Whether a worker has ended unasked. [`Engine::stop`] says why.
    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|running| running.worker.is_finished())
    }

    /// How often each worker has found nothing to do; also a mark for [`Engine::was_quiet_since`].
    pub fn quiet_rounds(&self) -> Vec<u64> {
        self.0.iter().map(|running| running.leash.0.quiet_rounds.load(Ordering::Acquire)).collect()
    }

    /// Whether every packet that was in a receive ring at `mark` has been dealt with.
    pub fn was_quiet_since(&self, mark: &[u64]) -> bool {
        // The first round to end after the mark may have begun before it.
        self.quiet_rounds().iter().zip(mark).all(|(now, then)| now - then >= 2)
    }

    /// The clock cycles of the timed rounds in which packets moved, since the last call.
    pub fn take_busy_cycles(&self) -> u64 {
        self.0.iter().map(|running| running.leash.0.busy_cycles.swap(0, Ordering::Relaxed)).sum()
    }

    /// Stops the workers. The streams come back in the order in which they were assigned, but
    /// for those of a worker that panicked.
    pub fn stop(self) -> (Vec<Stream>, Result<(), Failure>) {
        // This drops every leash before the first wait.
        let workers: Vec<_> = self.0.into_iter().map(|running| running.worker).collect();
        let mut all = Vec::new();
        let outcome = Failure::first_of(workers.into_iter().map(|worker| {
            let (streams, outcome) = worker.join()?;
            all.extend(streams);
            Ok(outcome.map_err(cxpmd::Error::from)?)
        }));
        (all, outcome)
    }
}

fn work(
    streams: &mut [Stream],
    mut order: Order,
    signals: &Signals,
    inbox: &mut Consumer<Order>,
    outbox: &mut Producer<Order>,
) -> Result<(), QueueError> {
    let refit = |streams: &mut [Stream], order: &mut Order| {
        streams.iter_mut().zip(&mut order.fittings).for_each(|(it, fittings)| it.refit(fittings));
    };
    refit(streams, &mut order);
    loop {
        signals.attention.swap(false, Ordering::SeqCst);
        if signals.ending.load(Ordering::SeqCst) {
            return Ok(());
        }
        if let Ok(mut next) = inbox.pop() {
            refit(streams, &mut next);
            mem::swap(&mut order.program, &mut next.program);
            // The main thread empties it before each order.
            let _ = outbox.push(next);
        }
        // A stream that holds more than its new burst size is asked again after each round.
        if streams.iter_mut().map(Stream::resize).filter(|is_done| !is_done).count() > 0 {
            signals.attention.store(true, Ordering::SeqCst);
        }
        order.program.run(streams, signals)?;
        // Sending frees what was sent before. If a small pool is all in send rings, nothing is
        // received, and so nothing is sent.
        streams.iter_mut().try_for_each(|stream| stream.reclaim().map(drop))?;
    }
}

/// A loop that was compiled for one mode.
trait Program: Send {
    /// Runs one round, and more until it is called to attention or has often been idle.
    fn run(&mut self, streams: &mut [Stream], signals: &Signals) -> Result<(), QueueError>;
}

struct Loop<F> {
    /// One for each stream.
    modes: Vec<F>,
    idle: WhenIdle,
    is_timed: bool,
}

fn compile<F: Forward>(settings: &Settings, idle: WhenIdle, ports: &[Egress]) -> Box<dyn Program> {
    let modes = ports.iter().map(|egress| F::new(settings, egress)).collect();
    Box::new(Loop { modes, idle, is_timed: settings.record_cycles })
}

impl<F: Forward> Program for Loop<F> {
    fn run(&mut self, streams: &mut [Stream], signals: &Signals) -> Result<(), QueueError> {
        match (&mut self.modes[..], streams) {
            ([mode], [stream]) if self.is_timed => {
                poll(signals, self.idle, || timed(signals, || mode.step(stream)))
            }
            (modes, streams) if self.is_timed => {
                poll(signals, self.idle, || timed(signals, || step_all(modes, streams)))
            }
            ([mode], [stream]) => poll(signals, self.idle, || mode.step(stream)),
            (modes, streams) => poll(signals, self.idle, || step_all(modes, streams)),
        }
    }
}

/// As testpmd does, it counts only the rounds in which packets moved.
#[inline(always)]
fn timed(
    signals: &Signals,
    round: impl FnOnce() -> Result<Progress, QueueError>,
) -> Result<Progress, QueueError> {
    let start = clock::cycles();
    let progress = round()?;
    if progress == Progress::Moved {
        signals.busy_cycles.fetch_add(clock::cycles().wrapping_sub(start), Ordering::Relaxed);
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
    signals: &Signals,
    idle: WhenIdle,
    mut round: impl FnMut() -> Result<Progress, QueueError>,
) -> Result<(), QueueError> {
    let mut idle_rounds_left: u32 = if idle == WhenIdle::Spin { 4096 } else { 16 };
    loop {
        let progress = round()?;
        if progress != Progress::Moved {
            if progress == Progress::Quiet {
                let quiet = &signals.quiet_rounds;
                quiet.store(quiet.load(Ordering::Relaxed) + 1, Ordering::Release);
            }
            match idle {
                WhenIdle::Spin => hint::spin_loop(),
                WhenIdle::Yield => thread::yield_now(),
            }
            idle_rounds_left -= 1;
            if idle_rounds_left == 0 {
                return Ok(());
            }
        }
        if signals.attention.load(Ordering::Relaxed) {
            return Ok(());
        }
    }
}
