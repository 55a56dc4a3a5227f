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

/// Undoes [`raise`]. A read fails only if there is nothing to undo.
pub fn clear(eventfd: &OwnedFd) {
    let _ = rustix::io::read(eventfd, &mut [0; size_of::<u64>()]);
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

/// An entry as `fi_cq_readfrom` gives it.
#[derive(Clone, Copy)]
pub struct Success {
    pub fields: fi_cq_tagged_entry,
    pub source: u64,
}

/// A CQ's successes and errors, in one order. It grows, so it cannot overrun.
#[derive(Default)]
pub struct Entries {
    /// Those from `read` on are unread.
    entries: Vec<Success>,
    read: usize,
    /// The indices of those that are errors after all, and why.
    failures: VecDeque<(usize, Box<(Failure, usize)>)>,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.entries.len() - self.read
    }

    #[inline(always)]
    pub fn push_success(&mut self, mut fields: fi_cq_tagged_entry, source: u64) {
        fields.flags &= !FI_COMPLETION;
        self.entries.push(Success { fields, source });
    }

    #[inline(always)]
    fn push(&mut self, Entry { fields, source, failure }: Entry) {
        if let Some(failure) = failure {
            self.failures.push_back((self.entries.len(), failure));
        }
        self.push_success(fields, source);
    }

    /// The unread entries before the first error.
    #[inline(always)]
    pub fn successes(&self) -> &[Success] {
        &self.entries[self.read..self.failures.front().map_or(self.entries.len(), |it| it.0)]
    }

    /// Removes the first `count` entries, which have been read.
    #[inline(always)]
    pub fn consume(&mut self, count: usize) {
        self.read += count;
        if self.read == self.entries.len() {
            self.entries.clear();
            self.read = 0;
        } else if self.read > self.len() {
            self.entries.drain(..self.read);
            self.failures.iter_mut().for_each(|(index, _)| *index -= self.read);
            self.read = 0;
        }
    }

    /// Removes the first entry, of either kind.
    pub fn pop(&mut self) -> Option<Entry> {
        let Success { fields, source } = *self.entries.get(self.read)?;
        let failure = self.failures.pop_front_if(|it| it.0 == self.read).map(|it| it.1);
        self.consume(1);
        Some(Entry { fields, source, failure })
    }
}

#[derive(Default)]
pub struct Cq {
    pub entries: RefCell<Entries>,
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
    pub fn complete_uncounted(&self, entry: Entry) {
        if (entry.fields.flags & FI_COMPLETION != 0 || entry.failure.is_some())
            && let Some(cq) = &self.cq
        {
            cq.entries.borrow_mut().push(entry);
            cq.sleepers.wake();
        }
    }

    /// Accounts for successes whose entries, if they have any, are in the CQ.
    #[inline(always)]
    pub fn count(&self, successes: usize) {
        if successes > 0 {
            if let Some(counter) = &self.counter {
                counter.update(false, |count| count.wrapping_add(successes as u64));
            }
            self.cq.iter().for_each(|cq| cq.sleepers.wake());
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
