//! Events about one QP or DCT, recorded for its owner to check or wait for.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cxpmd_prm::{EventQueueType, EventType};

use super::{Control, Request};
use crate::sync::{lock, pause};

/// What an event is about.
pub(super) type Subject = (EventQueueType, u32);

/// For each watched object, a bit for each type of event that has come.
#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<Subject, Arc<AtomicU64>>>);

impl Watches {
    pub fn record(&self, subject: Subject, event: EventType) {
        if let Some(seen) = lock(&self.0).get(&subject) {
            seen.fetch_or(bit(event), Relaxed);
        }
    }
}

fn bit(event: EventType) -> u64 {
    1u64.checked_shl(event.0.into()).unwrap_or(0)
}

/// Records an object's events. Drop it before the object is destroyed, since the number may then
/// pass to another.
pub(crate) struct Watch {
    subject: Subject,
    seen: Arc<AtomicU64>,
    control: Control,
}

impl Control {
    pub fn watch(&self, kind: EventQueueType, number: u32) -> Watch {
        let (subject, seen) = ((kind, number), Arc::default());
        lock(&self.0.published.watches.0).insert(subject, Arc::clone(&seen));
        Watch { subject, seen, control: self.clone() }
    }
}

impl Watch {
    pub fn has_seen(&self, event: EventType) -> bool {
        self.seen.load(Relaxed) & bit(event) != 0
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
        self.seen.store(0, Relaxed);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.control.0.published.watches.0).remove(&self.subject);
    }
}
