//! Where results go: completion queues (CQs), counters and event queues (EQs).
//!
//! CQs and counters belong to one domain, whose lock covers them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::abi::*;
use crate::error::Failure;
use crate::sync::lock;

/// The eventfds of those who sleep on a CQ or a counter. Any thread may wake them.
#[derive(Default)]
pub struct Sleepers {
    has_any: AtomicBool,
    eventfds: Mutex<Vec<Arc<OwnedFd>>>,
}

impl Sleepers {
    /// Has the next [`Sleepers::wake`] make `eventfd` readable.
    pub fn add(&self, eventfd: &Arc<OwnedFd>) {
        let mut eventfds = lock(&self.eventfds);
        if !eventfds.iter().any(|other| Arc::ptr_eq(other, eventfd)) {
            eventfds.push(Arc::clone(eventfd));
        }
        self.has_any.store(true, SeqCst);
    }

    pub fn remove(&self, eventfd: &Arc<OwnedFd>) {
        let mut eventfds = lock(&self.eventfds);
        eventfds.retain(|other| !Arc::ptr_eq(other, eventfd));
        self.has_any.store(!eventfds.is_empty(), SeqCst);
    }

    #[inline(always)]
    pub fn wake(&self) {
        if self.has_any.load(SeqCst) {
            self.wake_all();
        }
    }

    #[cold]
    fn wake_all(&self) {
        let mut eventfds = lock(&self.eventfds);
        self.has_any.store(false, SeqCst);
        eventfds.drain(..).for_each(|eventfd| raise(&eventfd));
    }
}

/// Makes an eventfd readable. A write fails only if it is so already.
pub fn raise(eventfd: &OwnedFd) {
    let _ = rustix::io::write(eventfd, &1_u64.to_ne_bytes());
}

/// How to report one operation.
#[derive(Clone, Copy)]
pub struct Report {
    pub context: Pointer,
    /// Its completion's flags, and `FI_COMPLETION` if a success is to have an entry.
    pub flags: u64,
}

impl Report {
    #[inline(always)]
    pub fn entry(self) -> Entry {
        let Self { context: op_context, flags } = self;
        let fields =
            fi_cq_tagged_entry { op_context, flags, len: 0, buf: null_mut(), data: 0, tag: 0 };
        Entry { fields, source: FI_ADDR_NOTAVAIL, failure: None }
    }
}

pub struct Entry {
    pub fields: fi_cq_tagged_entry,
    pub source: u64,
    /// With the bytes that a truncated message has lost.
    pub failure: Option<Box<(Failure, usize)>>,
}

impl Entry {
    #[cold]
    pub fn failed(self, failure: Failure) -> Self {
        Self { failure: Some(Box::new((failure, 0))), ..self }
    }
}

/// A CQ's successes and errors, in one order. It grows, so it cannot overrun.
#[derive(Default)]
pub struct Cq {
    pub entries: RefCell<VecDeque<Entry>>,
    pub sleepers: Sleepers,
    /// The length from which peers may no longer add entries that no operation asked for.
    pub limit: usize,
}

#[derive(Default)]
pub struct Counter {
    pub successes: Cell<u64>,
    pub errors: Cell<u64>,
    pub sleepers: Sleepers,
}

impl Counter {
    pub fn update(&self, of_errors: bool, change: impl FnOnce(u64) -> u64) {
        if of_errors { &self.errors } else { &self.successes }.update(change);
        self.sleepers.wake();
    }
}

/// What one kind of operation reports to.
#[derive(Clone, Default)]
pub struct Sink {
    pub cq: Option<Rc<Cq>>,
    pub counter: Option<Rc<Counter>>,
}

impl Sink {
    #[inline(always)]
    pub fn complete(&self, entry: Entry) {
        if let Some(counter) = &self.counter {
            counter.update(entry.failure.is_some(), |count| count.wrapping_add(1));
        }
        self.complete_uncounted(entry);
    }

    /// For what moves no data, such as a peek.
    #[inline(always)]
    pub fn complete_uncounted(&self, mut entry: Entry) {
        if (entry.fields.flags & FI_COMPLETION != 0 || entry.failure.is_some())
            && let Some(cq) = &self.cq
        {
            entry.fields.flags &= !FI_COMPLETION;
            cq.entries.borrow_mut().push_back(entry);
            cq.sleepers.wake();
        }
    }

    pub fn is_full(&self) -> bool {
        self.cq.as_ref().is_some_and(|cq| cq.entries.borrow().len() >= cq.limit)
    }

    pub fn wake(&self) {
        self.cq.iter().for_each(|cq| cq.sleepers.wake());
        self.counter.iter().for_each(|counter| counter.sleepers.wake());
    }
}

/// An error that belongs to no operation, with the addresses of its endpoint's `fid` and context.
pub struct Event {
    pub fid: usize,
    pub context: usize,
    pub failure: Failure,
}

/// An EQ. It belongs to the fabric, and so has a lock of its own.
#[derive(Default)]
pub struct Eq {
    events: Mutex<VecDeque<Event>>,
    has_events: Condvar,
}

impl Eq {
    /// Peers cause these errors, so those beyond a limit are dropped.
    const CAPACITY: usize = 1024;

    pub fn push(&self, event: Event) {
        let mut events = lock(&self.events);
        if events.len() < Self::CAPACITY {
            events.push_back(event);
        }
        self.has_events.notify_all();
    }

    pub fn pop(&self) -> Option<Event> {
        lock(&self.events).pop_front()
    }

    /// Whether it has an error, at the latest after `timeout`.
    pub fn wait(&self, timeout: Duration) -> bool {
        let waited =
            self.has_events.wait_timeout_while(lock(&self.events), timeout, |it| it.is_empty());
        waited.is_ok_and(|(events, _)| !events.is_empty())
    }
}
