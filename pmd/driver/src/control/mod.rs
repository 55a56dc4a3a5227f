//! The control thread, which owns the command queue and the event queue, and the handle by
//! which other threads reach it.

mod cache;
mod deferred;
mod event;
mod idle;
mod notices;
mod object;
mod thread;
mod watch;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use cxpmd_prm::{RegisterAccess, RegisterId};
use cxpmd_vfio::Device;

pub(crate) use self::cache::ObjectCache;
use self::deferred::Sequence;
pub(crate) use self::deferred::{DeferredCommands, DeferredStep, Progress};
pub use self::event::Event;
pub use self::notices::{ModuleFault, SlotPower};
pub(crate) use self::notices::{PowerAnswer, PowerQuery};
pub(crate) use self::object::{Object, ObjectBuilder, SharedObject};
use self::watch::Watches;
pub(crate) use self::watch::{Subject, Watch};
use crate::dma::DmaHeap;
use crate::error::{Cause, Error, Failure, HealthReport, Result};
use crate::firmware::{BootOptions, Command, DeviceMemory, Started, register_data};
use crate::sync::lock;
use crate::trace::{CommandTrace, Tracer};
use crate::wait::Wakeup;

const THREAD_NAME: &str = "cx-control";
/// How many events a subscriber may leave unread before it misses some.
const EVENT_BACKLOG: usize = 1024;
/// The most commands of one batch in flight. That leaves half of a card's slots to other threads.
const BATCH_DEPTH: usize = 16;

/// Something that the control thread reads from the firmware every second, for as long as it lives.
pub(crate) trait Sampled: Send + Sync {
    fn query(&self) -> Command;
    fn record(&self, reply: &[u8]);
}

enum Request {
    Execute(Command, SyncSender<Result<Vec<u8>>>),
    Sample(Weak<dyn Sampled>),
    /// Memory of an object that could not be destroyed, and why, if nobody else is told.
    Orphan(Vec<DeviceMemory>, Option<Error>),
    /// An error for [`Control::close`] to return.
    Unreported(Error),
    Defer(Weak<Sequence>),
    /// Wakes the thread, because a caller is waiting for an event.
    PollEvents,
    /// The thread drops the sender when DMA is off.
    Abort(SyncSender<()>),
    Stop,
}

/// What other threads can read without asking the control thread.
struct Published {
    tracer: Tracer,
    failure: Mutex<Option<Failure>>,
    /// The warning in the health buffer. It is locked before `subscribers`, so each is told once.
    warning: Mutex<Option<HealthReport>>,
    is_release_requested: AtomicBool,
    subscribers: Mutex<Vec<SyncSender<Event>>>,
    watches: Watches,
    /// What to raise at the thread's next turn.
    due_wakeups: Mutex<Vec<Arc<Wakeup>>>,
}

/// A handle to the control thread. Dropping the last one stops the function.
#[derive(Clone)]
pub(crate) struct Control(Arc<ControlThread>);

struct ControlThread {
    requests: Sender<Request>,
    published: Arc<Published>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Control {
    /// Starts the thread, which starts the function.
    pub fn start(
        device: Arc<dyn Device>,
        heap: Arc<DmaHeap>,
        boot: BootOptions,
        health_timeout: Duration,
        trace: Option<&CommandTrace>,
    ) -> Result<(Self, Started)> {
        let (requests, inbox) = mpsc::channel();
        let (report, started) = mpsc::sync_channel(1);
        let tracer = Tracer::new(&device.info().name);
        trace.inspect(|trace| tracer.add(trace));
        let (failure, warning, subscribers, watches, due_wakeups) = Default::default();
        let published = Arc::new(Published {
            tracer,
            failure,
            warning,
            is_release_requested: false.into(),
            subscribers,
            watches,
            due_wakeups,
        });
        let for_thread = Arc::clone(&published);
        let thread = std::thread::Builder::new()
            .name(THREAD_NAME.into())
            .spawn(move || {
                thread::run(device, heap, boot, health_timeout, &report, inbox, for_thread)
            })
            .map_err(Error::Spawn)?;
        let mut handle = ControlThread { requests, published, thread: Some(thread) };
        match started.recv() {
            Ok(started) => Ok((Self(Arc::new(handle)), started)),
            Err(_) => Err(handle.stop().err().unwrap_or_else(thread_gone)),
        }
    }

    /// Runs a command and waits for its reply. Commands of other threads run beside it.
    pub fn execute(&self, command: Command) -> Result<Vec<u8>> {
        self.submit(command)()
    }

    /// Runs commands that do not depend on each other, several at a time, and gives each outcome to
    /// `done` in order. Once that returns false, no further command is started.
    pub fn execute_each<T>(
        &self,
        mut commands: impl Iterator<Item = (Command, T)>,
        mut done: impl FnMut(T, Result<Vec<u8>>) -> bool,
    ) {
        let (mut in_flight, mut goes_on) = (VecDeque::new(), true);
        loop {
            let room = if goes_on { BATCH_DEPTH - in_flight.len() } else { 0 };
            let started = commands.by_ref().take(room);
            in_flight.extend(started.map(|(command, owner)| (self.submit(command), owner)));
            let Some((wait, owner)) = in_flight.pop_front() else { return };
            goes_on &= done(owner, wait());
        }
    }

    /// Starts a command, and returns what waits for its reply.
    fn submit(&self, command: Command) -> impl FnOnce() -> Result<Vec<u8>> + use<> {
        let (answer, reply) = mpsc::sync_channel(1);
        match self.failure() {
            Some(failure) => drop(answer.send(Err(command.failed(Cause::Abandoned(failure))))),
            None => self.send(Request::Execute(command, answer)),
        }
        move || reply.recv().unwrap_or_else(|_| Err(thread_gone()))
    }

    /// Reads or writes a register, and returns its contents.
    pub fn register(&self, access: RegisterAccess, id: RegisterId, data: &[u8]) -> Result<Vec<u8>> {
        Ok(register_data(&self.execute(Command::register(access, id, data))?).to_vec())
    }

    /// Has the thread read `sampled` every second, until that is dropped.
    pub fn sample(&self, sampled: Weak<dyn Sampled>) {
        self.send(Request::Sample(sampled));
    }

    /// Keeps `memory` until the function has stopped, since the card may still be using it. The
    /// `cause`, if nobody else is told of it, is reported when the device closes.
    pub fn orphan(&self, memory: Vec<DeviceMemory>, cause: Option<Error>) {
        self.send(Request::Orphan(memory, cause));
    }

    /// Raises `wakeup` at the thread's next turn, which is within its idle interval.
    pub fn wake_soon(&self, wakeup: &Arc<Wakeup>) {
        lock(&self.0.published.due_wakeups).push(Arc::clone(wakeup));
    }

    pub fn tracer(&self) -> &Tracer {
        &self.0.published.tracer
    }

    /// Keeps an error that has no caller to go to, for when the device closes.
    pub fn report_at_close<T>(&self, outcome: Result<T>) {
        if let Err(error) = outcome {
            self.send(Request::Unreported(error));
        }
    }

    pub fn failure(&self) -> Option<Failure> {
        lock(&self.0.published.failure).clone()
    }

    /// Gives [`Control::failure`] while the thread runs, and does not keep it running.
    pub fn failure_reader(&self) -> impl Fn() -> Option<Failure> + Send + Sync + use<> {
        let published = Arc::downgrade(&self.0.published);
        move || lock(&published.upgrade()?.failure).clone()
    }

    pub fn is_release_requested(&self) -> bool {
        self.0.published.is_release_requested.load(SeqCst)
    }

    pub fn subscribe(&self) -> Receiver<Event> {
        let (subscriber, events) = mpsc::sync_channel(EVENT_BACKLOG);
        let warning = lock(&self.0.published.warning);
        if let Some(report) = warning.clone() {
            let _ = subscriber.try_send(Event::HealthWarning(report));
        }
        lock(&self.0.published.subscribers).push(subscriber);
        events
    }

    /// Treats the card as failed from now on, and waits until its DMA is off.
    pub fn abort(&self) {
        let (done, wait) = mpsc::sync_channel(0);
        self.send(Request::Abort(done));
        let _ = wait.recv();
    }

    /// Stops the function now, if this is the last handle.
    pub fn close(self) -> Result<()> {
        Arc::into_inner(self.0).ok_or(Error::InUse)?.stop()
    }

    fn send(&self, request: Request) {
        // With the thread gone, nothing will stop the card, so an orphan's memory must leak.
        if let Err(mpsc::SendError(Request::Orphan(memory, _))) = self.0.requests.send(request) {
            std::mem::forget(memory);
        }
    }
}

impl ControlThread {
    fn stop(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        // If the thread has ended already, joining it says why.
        let _ = self.requests.send(Request::Stop);
        thread.join().unwrap_or_else(|panic| Err(Error::panicked(THREAD_NAME, &*panic)))
    }
}

impl Drop for ControlThread {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!("the device did not close cleanly: {error}");
        }
    }
}

fn thread_gone() -> Error {
    Error::Panicked { thread: THREAD_NAME.into(), message: "it no longer answers".into() }
}
