//! The target's side of DC connections. A target has no state for a peer but while it is connected.
//!
//! The target names each session with a tag that it does not use again, and only packets with that
//! tag are carried out. So a stale copy of a connect opens a session that nothing ever comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::time::Duration;

use cxpmd_prm::{EventType, dctc, query_q_counter_out as counter};

use super::Bus;
use super::agenda::Party;
use super::completion::ABORTED;
use super::packet::{Operation, Peer, Service, Syndrome, Tags, first_psn};
use super::port::{Arrival, Outlet};
use super::receive_queue::Receives;
use super::requester::ack_timeout;
use super::responder::{Responder, Terms};
use super::timers::Backlog;
use crate::firmware::cq::Failure;
use crate::firmware::eq::Event;

/// Beyond so many, a connect goes unanswered.
const MOST_SESSIONS: usize = 1 << 16;
/// A session ends when its initiator has been silent for this long, and for twice as many of its
/// timeouts as it can retry.
const SHORTEST_LEASE: Duration = Duration::from_secs(10);
const TIMEOUTS_A_LEASE: u32 = 16;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// All that a connect says.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Greeting {
    source: Ipv6Addr,
    /// The initiator's number, its tag and its first packet's number, and the target's number.
    numbers: [u32; 4],
    access_key: u64,
}

struct Session {
    greeting: Greeting,
    refusal: Option<Syndrome>,
    terms: Terms,
    receives: Receives,
    responder: Responder,
    is_unused: bool,
    lease: Duration,
    last_active: Duration,
}

#[derive(Default)]
pub(super) struct Sessions {
    /// A session is taken out while it is worked on.
    by_tag: BTreeMap<u32, Option<Box<Session>>>,
    /// Those that have had no request yet, whose connect may come again.
    unused: BTreeMap<Greeting, u32>,
    /// The target's number and the tag of each that is open.
    by_target: BTreeSet<(u32, u32)>,
    /// Of their waits for their initiators' next turns.
    backlog: Backlog,
    last_tag: u32,
    next_sweep: Duration,
}

impl Sessions {
    #[inline]
    pub fn need_sweeping(&self, now: Duration) -> bool {
        !self.by_tag.is_empty() && self.next_sweep <= now
    }

    fn expired(&self, now: Duration) -> Vec<u32> {
        let is_over = |it: &Session| self.backlog.cleared(it.last_active) + it.lease < now;
        let sessions = self.by_tag.iter().filter(|(_, slot)| slot.as_deref().is_some_and(is_over));
        sessions.map(|(&tag, _)| tag).collect()
    }
}

/// Works on a session, and puts it in line if that leaves it something to send.
fn with<R>(bus: &mut Bus, tag: u32, work: impl FnOnce(&mut Bus, &mut Session) -> R) -> Option<R> {
    let mut session = bus.card.roce.sessions.by_tag.get_mut(&tag)?.take()?;
    let result = work(bus, &mut session);
    if session.responder.has_answers() {
        bus.card.roce.agenda.enlist(Party::Session(tag), &mut session.responder.in_line);
    }
    bus.card.roce.sessions.by_tag.insert(tag, Some(session));
    Some(result)
}

impl Session {
    fn renew_lease(&mut self, bus: &mut Bus) {
        let now = bus.now();
        let since = std::mem::replace(&mut self.last_active, now);
        bus.card.roce.sessions.backlog.note_answer(since, now);
    }

    fn mark_used(&mut self, sessions: &mut Sessions) {
        if std::mem::take(&mut self.is_unused) {
            sessions.unused.remove(&self.greeting);
        }
    }
}

/// Takes a packet from an initiator. False if it is for nobody.
pub(super) fn take(bus: &mut Bus, arrival: &Arrival) -> bool {
    let packet = &arrival.packet;
    if packet.operation == Operation::Connect {
        return connect(bus, arrival).is_some();
    }
    let is_taken = with(bus, packet.tags.target, |bus, session| {
        let Session { terms, receives, responder, .. } = session;
        let is_its_own = (responder.peer.tags, terms.reporter.number) == (packet.tags, packet.qp)
            && responder.peer.path.is_answered_by(arrival.path);
        if is_its_own && packet.operation != Operation::Disconnect {
            if responder.receive(bus, terms, receives, arrival).is_err() {
                responder.abandon_message(bus, terms, ABORTED);
            }
            session.renew_lease(bus);
            session.mark_used(&mut bus.card.roce.sessions);
        }
        is_its_own
    }) == Some(true);
    if is_taken && packet.operation == Operation::Disconnect {
        end(bus, packet.tags.target);
    }
    is_taken
}

fn connect(bus: &mut Bus, arrival: &Arrival) -> Option<()> {
    let packet = &arrival.packet;
    let greeting = Greeting {
        source: arrival.path.source,
        numbers: [packet.source_qp, packet.tags.initiator, packet.psn, packet.qp],
        access_key: packet.access_key,
    };
    let known = bus.card.roce.sessions.unused.get(&greeting).copied();
    let tag = known.or_else(|| open(bus, arrival, greeting))?;
    with(bus, tag, |bus, session| {
        session.renew_lease(bus);
        session.responder.greet(session.refusal);
    })
}

fn open(
    bus: &mut Bus,
    &Arrival { path, ref packet, .. }: &Arrival,
    greeting: Greeting,
) -> Option<u32> {
    let card = &mut *bus.card;
    let sessions = &mut card.roce.sessions;
    let has_room = sessions.by_tag.len() < MOST_SESSIONS;
    let target = card.objects.dcts.get_mut(packet.qp).filter(|dct| dct.is_active() && has_room)?;
    let is_violation = packet.access_key != dctc::DC_ACCESS_KEY.get(&target.context);
    if is_violation && target.count_key_violation() {
        card.events.push_back(Event::Dct(EventType::DCT_KEY_VIOLATION, packet.qp));
    }
    let mut unused_tags = (1..).map(|step| sessions.last_tag.wrapping_add(step));
    let tag = unused_tags.find(|tag| !sessions.by_tag.contains_key(tag))?;
    let peer = Peer {
        path: path.reversed_by(&target.context),
        service: Service::Dynamic,
        qp: packet.source_qp,
        tags: Tags { initiator: packet.tags.initiator, target: tag },
    };
    let patience = ack_timeout(packet.timeout).unwrap_or_default() * TIMEOUTS_A_LEASE;
    let session = Session {
        greeting,
        // ASSUMED: that a wrong DC key gives the initiator a remote access error.
        refusal: is_violation.then_some(Syndrome::ACCESS_ERROR),
        terms: target.terms,
        receives: Receives::Shared(dctc::SRQN_XRQN.get32(&target.context)),
        responder: Responder::new(peer, first_psn(packet.psn)),
        is_unused: true,
        lease: patience.max(SHORTEST_LEASE),
        last_active: card.roce.clock.now(),
    };
    let counter_set = target.terms.reporter.counter_set;
    sessions.last_tag = tag;
    sessions.by_tag.insert(tag, Some(Box::new(session)));
    sessions.unused.insert(greeting, tag);
    sessions.by_target.insert((packet.qp, tag));
    bus.count(counter_set, counter::RX_DCT_CONNECT);
    Some(tag)
}

pub(super) fn answer(bus: &mut Bus, outlet: &mut Outlet, tag: u32) {
    with(bus, tag, |bus, session| {
        session.renew_lease(bus);
        let Session { terms, responder, .. } = session;
        responder.in_line = false;
        if responder.answer(bus, terms, outlet).is_err() {
            responder.abandon_message(bus, terms, ABORTED);
        }
    });
}

fn end(bus: &mut Bus, tag: u32) {
    if let Some(Some(mut session)) = bus.card.roce.sessions.by_tag.remove(&tag) {
        bus.card.roce.sessions.by_target.remove(&(session.terms.reporter.number, tag));
        session.mark_used(&mut bus.card.roce.sessions);
        session.responder.abandon_message(bus, &session.terms, ABORTED);
    }
}

/// Ends the sessions whose initiators have gone without a word.
pub(super) fn sweep(bus: &mut Bus) {
    let (now, sessions) = (bus.now(), &mut bus.card.roce.sessions);
    if sessions.need_sweeping(now) {
        sessions.next_sweep = now + SWEEP_INTERVAL;
        for tag in sessions.expired(now) {
            end(bus, tag);
        }
    }
}

/// Closes a target's sessions. They stay, to acknowledge again what they have carried out.
pub(super) fn close_all_of(bus: &mut Bus, dct: u32) {
    let sessions =
        bus.card.roce.sessions.by_target.extract_if((dct, 0)..=(dct, u32::MAX), |_| true);
    for (_, tag) in sessions.collect::<Vec<_>>() {
        with(bus, tag, |bus, session| {
            session.mark_used(&mut bus.card.roce.sessions);
            session.responder.close(bus, &session.terms, Failure::FLUSHED);
            // The set may be freed, and its number given to another.
            session.terms.reporter.counter_set = 0;
        });
    }
}
