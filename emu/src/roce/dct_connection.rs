//! The target's side of DC connections. A target has no state for a peer but while it is connected.
//!
//! The target names each session with a tag that it does not use again, and only packets with that
//! tag are carried out. So a stale copy of a connect opens a session that nothing ever comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::time::Duration;

use cxpmd_prm::{EventType, dctc, query_q_counter_out as counter};

use super::completion::ABORTED;
use super::dct::Dct;
use super::env::Env;
use super::outlet::Outlet;
use super::packet::{Arrival, Operation, Peer, Service, Syndrome, Tags, first_psn};
use super::receives::Receives;
use super::requester::ack_timeout;
use super::responder::{Responder, Terms};
use super::scheduler::{Party, Scheduler};
use super::timers::Backlog;
use crate::hca::cqe::Failure;
use crate::hca::event::Event;
use crate::hca::objects::Table;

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

impl Session {
    fn renew_lease(&mut self, backlog: &mut Backlog, now: Duration) {
        backlog.note_answer(std::mem::replace(&mut self.last_active, now), now);
    }

    fn mark_used(&mut self, unused: &mut BTreeMap<Greeting, u32>) {
        if std::mem::take(&mut self.is_unused) {
            unused.remove(&self.greeting);
        }
    }

    /// Asks for a turn if it has something to send.
    fn schedule(&mut self, scheduler: &mut Scheduler) {
        if self.responder.has_answers() {
            let party = Party::DctConnection(self.responder.peer.tags.target);
            scheduler.enlist(party, &mut self.responder.in_line);
        }
    }
}

/// The connections of all DCTs of a function.
#[derive(Default)]
pub(super) struct DctConnections {
    /// By the target's tag.
    by_tag: BTreeMap<u32, Box<Session>>,
    /// Those that have had no request yet, whose connect packet may be sent again.
    unused: BTreeMap<Greeting, u32>,
    /// The DCT number and the tag of each that is open.
    by_target: BTreeSet<(u32, u32)>,
    /// How long connections have lately waited for their initiators' next packets.
    backlog: Backlog,
    last_tag: u32,
    next_sweep: Duration,
}

impl DctConnections {
    /// Takes a packet from a DCI. False if it is for no DCT or connection.
    pub fn take(&mut self, dcts: &mut Table<Dct>, env: &mut Env, arrival: &Arrival) -> bool {
        let packet = &arrival.packet;
        if packet.operation == Operation::Connect {
            return self.connect(dcts, env, arrival).is_some();
        }
        let Some(session) = self.by_tag.get_mut(&packet.tags.target) else { return false };
        let Session { terms, receives, responder, .. } = &mut **session;
        let is_taken = (responder.peer.tags, terms.reporter.number) == (packet.tags, packet.qp)
            && responder.peer.path.is_answered_by(arrival.path);
        if is_taken && packet.operation != Operation::Disconnect {
            if responder.receive(env, terms, receives, arrival).is_err() {
                responder.abandon_message(env, terms, ABORTED);
            }
            session.renew_lease(&mut self.backlog, env.now());
            session.mark_used(&mut self.unused);
        }
        session.schedule(&mut env.shared.scheduler);
        if is_taken && packet.operation == Operation::Disconnect {
            self.end(env, packet.tags.target);
        }
        is_taken
    }

    fn connect(&mut self, dcts: &mut Table<Dct>, env: &mut Env, arrival: &Arrival) -> Option<()> {
        let packet = &arrival.packet;
        let greeting = Greeting {
            source: arrival.path.source,
            numbers: [packet.source_qp, packet.tags.initiator, packet.psn, packet.qp],
            access_key: packet.access_key,
        };
        let known = self.unused.get(&greeting).copied();
        let tag = known.or_else(|| self.open(dcts, env, arrival, greeting))?;
        let session = self.by_tag.get_mut(&tag)?;
        session.renew_lease(&mut self.backlog, env.now());
        session.responder.greet(session.refusal);
        session.schedule(&mut env.shared.scheduler);
        Some(())
    }

    fn open(
        &mut self,
        dcts: &mut Table<Dct>,
        env: &mut Env,
        &Arrival { path, ref packet, .. }: &Arrival,
        greeting: Greeting,
    ) -> Option<u32> {
        let has_room = self.by_tag.len() < MOST_SESSIONS;
        let target = dcts.get_mut(packet.qp).filter(|dct| dct.is_active() && has_room)?;
        let is_violation = packet.access_key != dctc::DC_ACCESS_KEY.get(&target.context);
        if is_violation && target.count_key_violation() {
            env.hca.events.push_back(Event::Dct(EventType::DCT_KEY_VIOLATION, packet.qp));
        }
        let mut unused_tags = (1..).map(|step| self.last_tag.wrapping_add(step));
        let tag = unused_tags.find(|tag| !self.by_tag.contains_key(tag))?;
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
            last_active: env.now(),
        };
        let counter_set = target.terms.reporter.counter_set;
        self.last_tag = tag;
        self.by_tag.insert(tag, Box::new(session));
        self.unused.insert(greeting, tag);
        self.by_target.insert((packet.qp, tag));
        env.hca.count(counter_set, counter::RX_DCT_CONNECT);
        Some(tag)
    }

    /// A connection's turn to send.
    pub fn answer(&mut self, env: &mut Env, outlet: &mut Outlet, tag: u32) {
        let Some(session) = self.by_tag.get_mut(&tag) else { return };
        session.renew_lease(&mut self.backlog, env.now());
        let Session { terms, responder, .. } = &mut **session;
        responder.in_line = false;
        if responder.answer(env, terms, outlet).is_err() {
            responder.abandon_message(env, terms, ABORTED);
        }
        session.schedule(&mut env.shared.scheduler);
    }

    fn end(&mut self, env: &mut Env, tag: u32) {
        if let Some(mut session) = self.by_tag.remove(&tag) {
            self.by_target.remove(&(session.terms.reporter.number, tag));
            session.mark_used(&mut self.unused);
            session.responder.abandon_message(env, &session.terms, ABORTED);
        }
    }

    #[inline]
    pub fn need_sweeping(&self, now: Duration) -> bool {
        !self.by_tag.is_empty() && self.next_sweep <= now
    }

    /// Ends the connections whose initiators have been silent for too long.
    pub fn sweep(&mut self, env: &mut Env) {
        let now = env.now();
        if self.need_sweeping(now) {
            self.next_sweep = now + SWEEP_INTERVAL;
            let is_over = |it: &Session| self.backlog.cleared(it.last_active) + it.lease < now;
            let expired = self.by_tag.iter().filter(|(_, session)| is_over(session));
            for tag in expired.map(|(&tag, _)| tag).collect::<Vec<_>>() {
                self.end(env, tag);
            }
        }
    }

    /// Closes a DCT's connections. They stay, to acknowledge again what they have carried out.
    pub fn close_all_of(&mut self, env: &mut Env, dct: u32) {
        for (_, tag) in self.by_target.extract_if((dct, 0)..=(dct, u32::MAX), |_| true) {
            let Some(session) = self.by_tag.get_mut(&tag) else { continue };
            session.mark_used(&mut self.unused);
            session.responder.close(env, &session.terms, Failure::FLUSHED);
            // The counter set may be freed, and its number given to another.
            session.terms.reporter.counter_set = 0;
            session.schedule(&mut env.shared.scheduler);
        }
    }
}
