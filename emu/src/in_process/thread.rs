//! The one thread that serves every threaded model of the process. It lives while there is one.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::machine::Shared;
use super::schedule::{CardId, Schedule};
use crate::idle::{Activity, Backoff, Pause, Signal, Wakers, wait_readable};

/// The token of [`Alarm::changed`]. No card has that address.
const NO_CARD: CardId = 0;

enum Change {
    Add(Arc<Shared>),
    Remove(CardId),
    Wake(CardId),
}

struct Registry {
    /// What the thread has yet to put into its schedule.
    changes: Vec<Change>,
    thread: Option<Arc<Alarm>>,
}

/// What ends the thread's sleep.
struct Alarm {
    /// `changed`, and each card's wire under the card's id.
    wakers: Wakers,
    changed: Signal,
}

impl Alarm {
    fn new() -> io::Result<Self> {
        let (wakers, changed) = (Wakers::new()?, Signal::new()?);
        wakers.add(&changed, NO_CARD)?;
        Ok(Self { wakers, changed })
    }

    fn watch(&self, card: &Arc<Shared>) -> io::Result<()> {
        card.lock().nic.wire_descriptor().map_or(Ok(()), |wire| self.wakers.add(wire, id_of(card)))
    }

    /// Sleeps for up to `time`, and gives each card whose wire has had new input.
    fn sleep(&self, time: Duration, wake: impl FnMut(CardId)) -> io::Result<()> {
        let [is_woken] = wait_readable([self.wakers.as_fd()], time)?;
        if is_woken { self.wakers.take(wake) } else { Ok(()) }
    }
}

/// The cards that the thread serves, and the thread. Its lock is held while the thread is joined,
/// so that no new card can keep that running.
static SERVED: Mutex<(BTreeSet<CardId>, Option<JoinHandle<()>>)> =
    Mutex::new((BTreeSet::new(), None));
static REGISTRY: Mutex<Registry> = Mutex::new(Registry { changes: Vec::new(), thread: None });
/// Whether there are changes, so that most rounds need not take the lock.
static CHANGED: AtomicBool = AtomicBool::new(false);

impl Registry {
    /// Passes a change to the thread, and ends its sleep.
    fn tell(&mut self, change: Change) {
        if let Some(thread) = &self.thread {
            self.changes.push(change);
            if !CHANGED.swap(true, Ordering::Relaxed) {
                thread.changed.raise();
            }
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
    let (cards, handle) = &mut *SERVED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut registry = registry();
    let alarm = match &registry.thread {
        Some(alarm) => Arc::clone(alarm),
        None => {
            let alarm = Arc::new(Alarm::new()?);
            let theirs = Arc::clone(&alarm);
            *handle =
                Some(thread::Builder::new().name("cx-model".into()).spawn(move || run(&theirs))?);
            Arc::clone(registry.thread.insert(alarm))
        }
    };
    alarm.watch(card)?;
    registry.tell(Change::Add(Arc::clone(card)));
    cards.insert(id_of(card));
    Ok(())
}

/// After the last card it waits for the thread to end, so that a program can then unload this code,
/// or exit with nothing for a leak checker to report.
pub(super) fn forget(card: &Arc<Shared>) {
    let (cards, handle) = &mut *SERVED.lock().unwrap_or_else(PoisonError::into_inner);
    registry().tell(Change::Remove(id_of(card)));
    if cards.remove(&id_of(card))
        && cards.is_empty()
        && let Some(handle) = handle.take()
        && handle.thread().id() != thread::current().id()
    {
        // A panic has been printed already.
        let _ = handle.join();
    }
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

fn visit(card: &Shared, slept: Duration) -> Option<Activity> {
    let mut machine = card.lock_unless_wanted()?;
    machine.nic.note_sleep(slept);
    Some(if machine.step() { Activity::WORKED } else { machine.outlook() })
}

fn run(alarm: &Alarm) {
    unpin();
    let (mut schedule, mut backoff, started) = (Schedule::new(), Backoff::new(), Instant::now());
    let mut slept = Duration::ZERO;
    loop {
        let now = started.elapsed();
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
            backoff.expect_work(now);
        }
        let activity = schedule.round(now, |card| visit(card, slept));
        slept = Duration::ZERO;
        match backoff.after(activity, now) {
            Pause::None => {}
            Pause::Yield => thread::yield_now(),
            Pause::Sleep(time) => {
                // Should the kernel refuse, polling still finds every frame.
                alarm.sleep(time, |id| schedule.wake(id)).unwrap_or_else(|_| thread::sleep(time));
                slept = time;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_process::Pace;
    use crate::nic::Nic;
    use crate::options::Options;
    use crate::wire::WireOptions;

    #[test]
    fn each_frame_on_a_link_wakes_its_card_once_even_if_that_takes_none() {
        let (folder, mut link) = (tempfile::tempdir().unwrap(), WireOptions::default());
        link.set("link", folder.path().join("link").to_str().unwrap()).unwrap();
        let mut sender = link.connect([2; 6]).unwrap();
        let nic = Nic::with_wire(&Options::default(), link.connect([4; 6]).unwrap());
        let (card, alarm) = (Arc::new(Shared::new(nic, Pace::Stepped).unwrap()), Alarm::new());
        let alarm = alarm.unwrap();
        alarm.watch(&card).unwrap();
        let woken_within = |time| {
            let mut woken = Vec::new();
            alarm.sleep(time, |id| woken.push(id)).unwrap();
            woken
        };
        for _ in 0..3 {
            assert!(woken_within(Duration::ZERO).is_empty());
            sender.send(&[0xff; 60], Duration::ZERO).and_then(|()| sender.flush()).unwrap();
            assert_eq!(woken_within(Duration::from_secs(30)), [id_of(&card)]);
        }
        alarm.changed.raise();
        assert_eq!(woken_within(Duration::from_secs(30)), [NO_CARD]);
    }
}
