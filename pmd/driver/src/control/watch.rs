//! Events about one QP, DCT, SRQ or CQ, recorded for its owner to check or wait for.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cxpmd_prm::{EventQueueType, EventType};

use super::{Control, Request};
use crate::sync::{lock, pause};
use crate::wait::Wakeup;

/// What an event is about.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Queue(EventQueueType, u32),
    Srq(u32),
    Cq(u32),
}

struct Seen {
    /// A bit for each type of event that has come.
    events: AtomicU64,
    /// That of the queue which the object belongs to.
    wakeup: Option<Arc<Wakeup>>,
    on_first: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Seen {
    fn wake(&self) {
        self.wakeup.iter().for_each(|wakeup| wakeup.raise());
    }
}

#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<Subject, Arc<Seen>>>);

impl Watches {
    pub fn record(&self, subject: Subject, event: EventType) {
        if let Some(seen) = lock(&self.0).get(&subject) {
            let is_first = seen.events.fetch_or(bit(event), Relaxed) == 0;
            if is_first && let Some(notify) = seen.on_first.get() {
                notify();
            }
            seen.wake();
        }
    }

    /// Wakes every queue that sleeps, since each has a watch on its CQ.
    pub fn wake_all(&self) {
        lock(&self.0).values().for_each(|seen| seen.wake());
    }
}

fn bit(event: EventType) -> u64 {
    1u64.checked_shl(event.0.into()).unwrap_or(0)
}

/// Records an object's events. Drop it before the object is destroyed, since the number may then
/// pass to another.
pub(crate) struct Watch {
    subject: Subject,
    seen: Arc<Seen>,
    control: Control,
}

impl Control {
    /// Each event also raises `wakeup`, and so does a failure of the card.
    pub fn watch(&self, subject: Subject, wakeup: Option<&Arc<Wakeup>>) -> Watch {
        let seen =
            Arc::new(Seen { events: 0.into(), wakeup: wakeup.cloned(), on_first: OnceLock::new() });
        lock(&self.0.published.watches.0).insert(subject, Arc::clone(&seen));
        Watch { subject, seen, control: self.clone() }
    }
}

impl Watch {
    pub fn has_seen(&self, event: EventType) -> bool {
        self.seen.events.load(Relaxed) & bit(event) != 0
    }

    pub fn has_seen_any(&self) -> bool {
        self.seen.events.load(Relaxed) != 0
    }

    /// Has the control thread call `notify` at the first event, and at the first after each
    /// [`Watch::forget`], before it wakes the queue. Only the first call has an effect.
    pub fn on_first_event(&self, notify: impl Fn() + Send + Sync + 'static) {
        self.seen.on_first.get_or_init(|| Box::new(notify));
    }

    /// Whether the event has come, or comes within `limit` and before the card fails.
    pub fn wait(&self, event: EventType, limit: Duration) -> bool {
        let start = Instant::now();
        while !self.has_seen(event) && start.elapsed() < limit && self.control.failure().is_none() {
            self.control.send(Request::PollEvents);
            pause(start.elapsed());
        }
        self.has_seen(event)
    }

    pub fn forget(&self) {
        self.seen.events.store(0, Relaxed);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.control.0.published.watches.0).remove(&self.subject);
    }
}
