//! Who has work, who waits for a time, and the step that gives each its turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use cxpmd_prm::SEND_DOORBELL_RECORD;

use crate::host::Host;

/// One that has something to send.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Party {
    Requester(u32),
    Responder(u32),
    DctConnection(u32),
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Requester,
    Responder,
}

/// Parties that wait for a turn. One that finds no room to send keeps its place, as
/// [`Backlog`](super::timers::Backlog) assumes, but holds up nobody's loopback or timer.
#[derive(Default)]
pub(super) struct Line {
    /// Those that found no room. They stand before all that are `waiting`.
    passed: VecDeque<Party>,
    waiting: VecDeque<Party>,
    /// The turns until those that were passed get another, even if the wire stays full.
    lap: usize,
}

impl Line {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.passed.is_empty()
    }

    /// Starts a step's pass along the line, and says how many may get a turn in it. Those that found
    /// no room come first again, unless the wire is still full and others have yet to get a turn.
    pub fn begin_pass(&mut self, is_wire_full: impl FnOnce() -> bool) -> usize {
        if self.passed.is_empty() || self.lap == 0 || !is_wire_full() {
            self.passed.drain(..).rev().for_each(|party| self.waiting.push_front(party));
            self.lap = self.waiting.len();
        }
        self.waiting.len()
    }

    pub fn next(&mut self) -> Option<Party> {
        self.lap = self.lap.saturating_sub(1);
        self.waiting.pop_front()
    }

    /// Gives its place back to a party that has just joined the line again.
    pub fn pass(&mut self, party: Party) {
        self.passed.extend(self.waiting.pop_back_if(|last| *last == party));
    }
}

/// A send queue's doorbell record, and what it last held.
struct Record {
    address: u64,
    seen: u32,
}

#[derive(Default)]
pub(super) struct Scheduler {
    /// Answers have a line of their own, so that no crowd of requests makes a peer time out.
    answering: Line,
    requesting: Line,
    /// When to look at which queue pair. One that no longer needs it ignores the look.
    alarms: BinaryHeap<Reverse<(Duration, u32)>>,
    /// The records of the queue pairs that serve doorbells, by UAR and number.
    records: BTreeMap<(u32, u32), Record>,
    /// UARs on which one doorbell may have overwritten another.
    rung_uars: Vec<u32>,
}

impl Scheduler {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.answering.is_empty() && self.requesting.is_empty() && self.rung_uars.is_empty()
    }

    /// Puts a party in line, unless its flag says that it is.
    #[inline]
    pub fn enlist(&mut self, party: Party, in_line: &mut bool) {
        if !std::mem::replace(in_line, true) {
            let role = if matches!(party, Party::Requester(_)) {
                Role::Requester
            } else {
                Role::Responder
            };
            self.line(role).waiting.push_back(party);
        }
    }

    pub fn line(&mut self, role: Role) -> &mut Line {
        match role {
            Role::Requester => &mut self.requesting,
            Role::Responder => &mut self.answering,
        }
    }

    /// Has a queue pair looked at by `time`. `set` is the earliest alarm that it has.
    #[inline]
    pub fn set_alarm(&mut self, qp: u32, time: Duration, set: &mut Option<Duration>) {
        if set.is_none_or(|set| time < set) {
            *set = Some(time);
            self.alarms.push(Reverse((time, qp)));
        }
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
