//! The one thread that serves every threaded model of the process. It lives while there is one.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::machine::Shared;
use super::schedule::{CardId, Pause, Schedule, Visit};

enum Change {
    Add(Arc<Shared>),
    Remove(CardId),
    Wake(CardId),
}

struct Registry {
    /// What the thread has yet to put into its schedule.
    changes: Vec<Change>,
    thread: Option<Thread>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { changes: Vec::new(), thread: None });
/// Whether there are changes, so that most rounds need not take the lock.
static CHANGED: AtomicBool = AtomicBool::new(false);

impl Registry {
    /// Passes a change to the thread, and ends its sleep.
    fn tell(&mut self, change: Change) {
        if let Some(thread) = &self.thread {
            self.changes.push(change);
            CHANGED.store(true, Ordering::Relaxed);
            thread.unpark();
        }
    }
}

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn id_of(card: &Arc<Shared>) -> CardId {
    Arc::as_ptr(card).addr()
}

pub(super) fn serve(card: &Arc<Shared>) -> io::Result<()> {
    let mut registry = registry();
    if registry.thread.is_none() {
        let handle = thread::Builder::new().name("cx-model".into()).spawn(run)?;
        registry.thread = Some(handle.thread().clone());
    }
    registry.tell(Change::Add(Arc::clone(card)));
    Ok(())
}

pub(super) fn forget(card: &Arc<Shared>) {
    registry().tell(Change::Remove(id_of(card)));
}

/// Has the thread visit the card now, since it may have work.
pub(super) fn wake(card: &Arc<Shared>) {
    registry().tell(Change::Wake(id_of(card)));
}

/// Lets this thread run on every core if it has inherited a single one, on which a worker is
/// likely to spin. A wider set is the user's choice, and stays.
fn unpin() {
    if sched_getaffinity(None).is_ok_and(|inherited| inherited.count() == 1) {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|core| all.set(core));
        // The kernel keeps what is allowed of it. On failure the model is only slower.
        let _ = sched_setaffinity(None, &all);
    }
}

fn visit(card: &Arc<Shared>) -> Visit {
    match card.lock_unless_wanted().map(|mut machine| machine.step()) {
        Some(true) => Visit::Worked,
        Some(false) => Visit::NoWork,
        None => Visit::Missed,
    }
}

fn run() {
    unpin();
    let (mut schedule, started) = (Schedule::new(), Instant::now());
    loop {
        if schedule.is_empty() || CHANGED.load(Ordering::Relaxed) {
            let mut registry = registry();
            CHANGED.store(false, Ordering::Relaxed);
            for change in registry.changes.drain(..) {
                match change {
                    Change::Add(card) => schedule.add(id_of(&card), card),
                    Change::Remove(id) => schedule.remove(id),
                    Change::Wake(id) => schedule.wake(id),
                }
            }
            if schedule.is_empty() {
                registry.thread = None;
                return;
            }
        }
        match schedule.round(started.elapsed(), visit) {
            Pause::None => {}
            Pause::Yield => thread::yield_now(),
            Pause::Sleep(time) => thread::park_timeout(time),
        }
    }
}
