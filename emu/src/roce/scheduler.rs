//! Which QPs and DC connections have something to send, and which QPs wait for a timer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use cxpmd_prm::SEND_DOORBELL_RECORD;

use crate::host::Host;

/// What can get a turn to send: one side of a QP by its number, or a DCT's connection by its tag.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sender {
    Requester(u32),
    Responder(u32),
    DctConnection(u32),
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Requester,
    Responder,
}

/// Senders that wait for a turn, first come, first served. One that finds the wire full keeps its
/// place, as [`QueueingDelay`](super::timers::QueueingDelay) assumes. Those behind it still get
/// turns, since they may only loop back or have a timer to serve.
#[derive(Default)]
pub(super) struct RunQueue {
    /// Those that found no room. They stand before all that are `waiting`.
    blocked: VecDeque<Sender>,
    waiting: VecDeque<Sender>,
    /// The turns left until the blocked senders get another, even if the wire stays full.
    turns_until_retry: usize,
}

impl RunQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.blocked.is_empty()
    }

    /// Starts a step's pass over the queue, and says how many may get a turn in it. Blocked senders
    /// go back to the front, unless the wire is still full and others have yet to get a turn.
    pub fn begin_pass(&mut self, is_wire_full: impl FnOnce() -> bool) -> usize {
        if self.blocked.is_empty() || self.turns_until_retry == 0 || !is_wire_full() {
            self.blocked.drain(..).rev().for_each(|sender| self.waiting.push_front(sender));
            self.turns_until_retry = self.waiting.len();
        }
        self.waiting.len()
    }

    pub fn next(&mut self) -> Option<Sender> {
        self.turns_until_retry = self.turns_until_retry.saturating_sub(1);
        self.waiting.pop_front()
    }

    /// Marks a sender as blocked. It has just been scheduled again, and so is last in `waiting`.
    pub fn block(&mut self, sender: Sender) {
        self.blocked.extend(self.waiting.pop_back_if(|last| *last == sender));
    }
}

/// A send queue's doorbell record, and what it last held.
struct Record {
    address: u64,
    seen: u32,
}

#[derive(Default)]
pub(super) struct Scheduler {
    /// Responders have their own queue, so that many local requests cannot make a peer time out.
    responders: RunQueue,
    requesters: RunQueue,
    /// Times and QP numbers, earliest first. None is ever removed early: a QP ignores a stale one.
    alarms: BinaryHeap<Reverse<(Duration, u32)>>,
    /// The doorbell records of the QPs that take doorbells, by UAR and QP number.
    records: BTreeMap<(u32, u32), Record>,
    /// UARs on which one doorbell may have overwritten another.
    rung_uars: Vec<u32>,
}

impl Scheduler {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.responders.is_empty() && self.requesters.is_empty() && self.rung_uars.is_empty()
    }

    /// Queues a sender for a turn, unless its `is_scheduled` says that it is queued already.
    #[inline]
    pub fn schedule(&mut self, sender: Sender, is_scheduled: &mut bool) {
        if !std::mem::replace(is_scheduled, true) {
            let role = if matches!(sender, Sender::Requester(_)) {
                Role::Requester
            } else {
                Role::Responder
            };
            self.run_queue(role).waiting.push_back(sender);
        }
    }

    pub fn run_queue(&mut self, role: Role) -> &mut RunQueue {
        match role {
            Role::Requester => &mut self.requesters,
            Role::Responder => &mut self.responders,
        }
    }

    /// Has a QP get a turn at `time`, unless `set`, its earliest alarm so far, is sooner.
    #[inline]
    pub fn set_alarm(&mut self, qp: u32, time: Duration, set: &mut Option<Duration>) {
        if set.is_none_or(|set| time < set) {
            *set = Some(time);
            self.alarms.push(Reverse((time, qp)));
        }
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.alarms.peek().map(|&Reverse((time, _))| time)
    }

    #[inline]
    pub fn due_alarm(&self, now: Duration) -> Option<(Duration, u32)> {
        self.alarms.peek().map(|alarm| alarm.0).filter(|&(time, _)| time <= now)
    }

    #[inline]
    pub fn take_due_alarm(&mut self, now: Duration) -> Option<(Duration, u32)> {
        let alarm = self.due_alarm(now)?;
        self.alarms.pop();
        Some(alarm)
    }

    /// Starts to take a QP's doorbells. `record` is the address of its doorbell record.
    pub fn watch(&mut self, uar: u32, qp: u32, record: u64) {
        let address = record.wrapping_add(SEND_DOORBELL_RECORD as u64);
        self.records.entry((uar, qp)).or_insert(Record { address, seen: 0 });
    }

    pub fn forget(&mut self, uar: u32, qp: u32) {
        self.records.remove(&(uar, qp));
    }

    pub fn is_watching(&self, uar: u32, qp: u32) -> bool {
        self.records.contains_key(&(uar, qp))
    }

    /// Notes that a doorbell on this UAR may have overwritten another.
    pub fn note_rung_uar(&mut self, uar: u32) {
        if !self.records.is_empty() && !self.rung_uars.contains(&uar) {
            self.rung_uars.push(uar);
        }
    }

    /// Takes the next such UAR, and gives its QPs whose doorbell records have changed.
    pub fn take_rung_qps(&mut self, host: &mut dyn Host) -> Option<Vec<u32>> {
        let uar = self.rung_uars.pop()?;
        let records = self.records.range_mut((uar, 0)..=(uar, u32::MAX));
        let changed = records.filter_map(|(&(_, number), record)| {
            let counter = host.load_be32(record.address).ok()?;
            (std::mem::replace(&mut record.seen, counter) != counter).then_some(number)
        });
        Some(changed.collect())
    }
}
