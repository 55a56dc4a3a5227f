//! Who has work, who waits for a time, and the step that gives each its turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use cxpmd_prm::SEND_DOORBELL_RECORD;

use super::port::{self, Outlet};
use super::{Bus, qp, session};
use crate::Host;
use crate::card::Card;
use crate::eth::cable::Cable;

/// The most packets in one turn.
const PACKETS_A_TURN: usize = 32;
/// A step gives this many turns that send, to responders and again to requesters.
const TURNS_A_STEP: usize = 16;
/// The most that a step puts on the wire. A port takes more in one, so none pile up between two.
const FRAMES_A_STEP: u64 = 48;
/// The share that answers leave to requests.
const FRAMES_FOR_REQUESTS: u64 = 16;

/// One that has something to send.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Party {
    Requester(u32),
    Responder(u32),
    Session(u32),
}

/// Parties that wait for a turn. One that finds no room to send keeps its place, as
/// [`Backlog`](super::timers::Backlog) assumes, but holds up nobody's loopback or timer.
#[derive(Default)]
struct Line {
    /// Those that found no room. They stand before all that are `waiting`.
    passed: VecDeque<Party>,
    waiting: VecDeque<Party>,
    /// The turns until those that were passed get another, even if the wire stays full.
    lap: usize,
}

impl Line {
    #[inline]
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.passed.is_empty()
    }

    fn next(&mut self) -> Option<Party> {
        self.lap = self.lap.saturating_sub(1);
        self.waiting.pop_front()
    }

    /// Gives its place back to a party that has just joined the line again.
    fn pass(&mut self, party: Party) {
        self.passed.extend(self.waiting.pop_back_if(|last| *last == party));
    }

    fn rewind(&mut self) {
        self.passed.drain(..).rev().for_each(|party| self.waiting.push_front(party));
        self.lap = self.waiting.len();
    }
}

/// A send queue's doorbell record, and what it last held.
struct Record {
    address: u64,
    seen: u32,
}

#[derive(Default)]
pub(super) struct Agenda {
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

impl Agenda {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.answering.is_empty() && self.requesting.is_empty() && self.rung_uars.is_empty()
    }

    /// Puts a party in line, unless its flag says that it is.
    #[inline]
    pub fn enlist(&mut self, party: Party, in_line: &mut bool) {
        if !std::mem::replace(in_line, true) {
            self.line(matches!(party, Party::Requester(_))).waiting.push_back(party);
        }
    }

    fn line(&mut self, of_requesters: bool) -> &mut Line {
        if of_requesters { &mut self.requesting } else { &mut self.answering }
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
    fn due_alarm(&self, now: Duration) -> Option<(Duration, u32)> {
        self.alarms.peek().map(|alarm| alarm.0).filter(|&(time, _)| time <= now)
    }

    pub fn watch(&mut self, uar: u32, qp: u32, record: u64) {
        let address = record.wrapping_add(SEND_DOORBELL_RECORD as u64);
        self.records.entry((uar, qp)).or_insert(Record { address, seen: 0 });
    }

    pub fn forget(&mut self, uar: u32, qp: u32) {
        self.records.remove(&(uar, qp));
    }
}

/// A doorbell. False if no queue pair on that UAR is ready for it.
pub(crate) fn ring(card: &mut Card, uar: u32, number: u32) -> bool {
    let is_ready = card.roce.agenda.records.contains_key(&(uar, number));
    if is_ready {
        qp::ring(card, number);
    }
    is_ready
}

/// Has the next step ring every queue pair of a UAR whose doorbell record has moved.
pub(crate) fn wake_all(card: &mut Card, uar: u32) {
    let agenda = &mut card.roce.agenda;
    if !agenda.records.is_empty() && !agenda.rung_uars.contains(&uar) {
        agenda.rung_uars.push(uar);
    }
}

fn ring_overwritten(bus: &mut Bus) {
    while let Some(uar) = bus.card.roce.agenda.rung_uars.pop() {
        let records = bus.card.roce.agenda.records.range_mut((uar, 0)..=(uar, u32::MAX));
        let moved = records.filter_map(|(&(_, number), record)| {
            let counter = bus.host.load_be32(record.address).ok()?;
            (std::mem::replace(&mut record.seen, counter) != counter).then_some(number)
        });
        for number in moved.collect::<Vec<_>>() {
            qp::ring(bus.card, number);
        }
    }
}

/// Does a bounded amount of RDMA's work, and says whether there was any.
#[inline]
pub(crate) fn step(card: &mut Card, host: &mut dyn Host, cable: &mut Cable) -> bool {
    let (roce, now) = (&card.roce, card.roce.clock.now());
    let rests = roce.agenda.is_empty()
        && roce.port.is_idle()
        && roce.agenda.due_alarm(now).is_none()
        && !roce.sessions.need_sweeping(now);
    !rests && work(&mut Bus { card, host }, cable)
}

fn work(bus: &mut Bus, cable: &mut Cable) -> bool {
    let mut worked = port::loop_back(bus);
    ring_overwritten(bus);
    session::sweep(bus);
    while let Some((time, number)) = bus.card.roce.agenda.due_alarm(bus.now()) {
        bus.card.roce.agenda.alarms.pop();
        qp::sound_alarm(bus.card, number, time);
    }
    let last_frame = bus.card.stats.rdma_frames_out + FRAMES_A_STEP;
    let kept = if bus.card.roce.agenda.requesting.is_empty() { 0 } else { FRAMES_FOR_REQUESTS };
    worked |= give_turns(bus, cable, false, last_frame - kept);
    worked |= give_turns(bus, cable, true, last_frame);
    let mut outlet = Outlet::new(cable, PACKETS_A_TURN * TURNS_A_STEP);
    outlet.send_farewells(bus);
    worked || outlet.has_sent
}

/// Goes once along a line, as far as the step's turns last, or until the count of frames on the
/// wire is `last_frame`.
fn give_turns(bus: &mut Bus, cable: &mut Cable, to_requesters: bool, last_frame: u64) -> bool {
    let line = bus.card.roce.agenda.line(to_requesters);
    if line.passed.is_empty() || line.lap == 0 || !cable.is_full(bus.card.now) {
        line.rewind();
    }
    let (mut worked, mut turns) = (false, 0);
    for _ in 0..line.waiting.len() {
        let frames = last_frame.saturating_sub(bus.card.stats.rdma_frames_out) as usize;
        if turns == TURNS_A_STEP || frames == 0 {
            break;
        }
        let Some(party) = bus.card.roce.agenda.line(to_requesters).next() else { break };
        let outlet = &mut Outlet::new(cable, bus.card.timing.batch(PACKETS_A_TURN).min(frames));
        match party {
            Party::Requester(number) => worked |= qp::request(bus, outlet, number),
            Party::Responder(number) => qp::answer(bus, outlet, number),
            Party::Session(tag) => session::answer(bus, outlet, tag),
        }
        worked |= outlet.has_sent;
        turns += usize::from(outlet.has_sent || outlet.held_back);
        if outlet.held_back && !outlet.has_sent {
            bus.card.roce.agenda.line(to_requesters).pass(party);
        }
    }
    worked
}
