//! The one thread that serves every threaded model of the process. It lives while there is one.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::machine::Shared;

/// With no work for this long, the thread starts to sleep.
const SPIN: Duration = Duration::from_millis(2);
/// A doorbell is a plain store and wakes nobody, so a sleep is this small a part of the idle time.
const IDLE_PER_SLEEP: u32 = 32;
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

struct Registry {
    cards: Vec<Arc<Shared>>,
    thread: Option<Thread>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { cards: Vec::new(), thread: None });
/// Whether the thread's own copy of the list is stale.
static CHANGED: AtomicBool = AtomicBool::new(false);

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn serve(card: &Arc<Shared>) -> io::Result<()> {
    let mut registry = registry();
    if registry.thread.is_none() {
        let handle = thread::Builder::new().name("cx-model".into()).spawn(run)?;
        registry.thread = Some(handle.thread().clone());
    }
    registry.cards.push(Arc::clone(card));
    CHANGED.store(true, Ordering::Relaxed);
    Ok(())
}

pub(super) fn forget(card: &Arc<Shared>) {
    registry().cards.retain(|other| !Arc::ptr_eq(other, card));
    CHANGED.store(true, Ordering::Relaxed);
    wake();
}

/// Ends the thread's sleep, since there may be work.
pub(super) fn wake() {
    if let Some(thread) = &registry().thread {
        thread.unpark();
    }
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

fn run() {
    unpin();
    let mut cards = Vec::new();
    let mut idle_since = None;
    loop {
        if cards.is_empty() || CHANGED.load(Ordering::Relaxed) {
            let mut registry = registry();
            CHANGED.store(false, Ordering::Relaxed);
            cards.clone_from(&registry.cards);
            if cards.is_empty() {
                registry.thread = None;
                return;
            }
        }
        let mut worked = false;
        for card in &cards {
            worked |= card.lock_unless_wanted().is_some_and(|mut machine| machine.step());
        }
        if worked {
            idle_since = None;
            continue;
        }
        let idle = idle_since.get_or_insert_with(Instant::now).elapsed();
        if idle < SPIN {
            thread::yield_now();
        } else {
            thread::park_timeout((idle / IDLE_PER_SLEEP).min(LONGEST_SLEEP));
        }
    }
}
