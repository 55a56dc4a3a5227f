//! The DCT's side of DC connections. A DCT keeps state for a DCI only while that is connected.
//!
//! The DCT gives each connection a tag that it does not use again, and carries out only packets
//! with that tag. So a late copy of a connect packet opens a connection that no request ever uses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::time::Duration;

use cxpmd_prm::{EventType, dctc, query_q_counter_out as counter};

use super::completion::ABORTED;
use super::dct::Dct;
use super::egress::Egress;
use super::env::Env;
use super::packet::{Arrival, Operation, Peer, Service, Syndrome, Tags, first_psn};
use super::receives::Receives;
use super::requester::ack_timeout;
use super::responder::{Responder, ResponderAttrs};
use super::scheduler::{Scheduler, Sender};
use super::timers::QueueingDelay;
use crate::hca::cqe::Failure;
use crate::hca::event::Event;
use crate::hca::objects::Table;

/// With this many connections, a connect goes unanswered.
const MAX_CONNECTIONS: usize = 1 << 16;
/// A connection ends once its DCI has been silent both for this long and for
/// [`TIMEOUTS_PER_IDLE_LIMIT`] of its ACK timeouts, which is twice what all its retries can take.
const MIN_IDLE_LIMIT: Duration = Duration::from_secs(10);
const TIMEOUTS_PER_IDLE_LIMIT: u32 = 16;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// All that a connect packet holds, by which a repeated one is recognised.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ConnectRequest {
    source: Ipv6Addr,
    /// The DCI's number, its tag, its first PSN, and the DCT's number.
    numbers: [u32; 4],
    access_key: u64,
}

struct Connection {
    request: ConnectRequest,
    refusal: Option<Syndrome>,
    attrs: ResponderAttrs,
    receives: Receives,
    responder: Responder,
    is_unused: bool,
    idle_limit: Duration,
    last_active: Duration,
}

impl Connection {
    fn note_activity(&mut self, queueing: &mut QueueingDelay, now: Duration) {
        queueing.note_answer(std::mem::replace(&mut self.last_active, now), now);
    }

    fn mark_used(&mut self, unused: &mut BTreeMap<ConnectRequest, u32>) {
        if std::mem::take(&mut self.is_unused) {
            unused.remove(&self.request);
        }
    }

    /// Asks for a turn if it has something to send.
    fn schedule(&mut self, scheduler: &mut Scheduler) {
        if self.responder.has_answers() {
            let sender = Sender::DctConnection(self.responder.peer.tags.target);
            scheduler.schedule(sender, &mut self.responder.is_scheduled);
        }
    }
}

/// The connections of all DCTs of a function.
#[derive(Default)]
pub(super) struct DctConnections {
    /// By the target's tag.
    by_tag: BTreeMap<u32, Box<Connection>>,
    /// Those that have had no request yet, whose connect packet may be sent again.
    unused: BTreeMap<ConnectRequest, u32>,
    /// The DCT number and the tag of each that is open.
    by_target: BTreeSet<(u32, u32)>,
    /// How long connections have lately waited for their initiators' next packets.
    queueing: QueueingDelay,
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
        let Some(connection) = self.by_tag.get_mut(&packet.tags.target) else { return false };
        let Connection { attrs, receives, responder, .. } = &mut **connection;
        let is_taken = (responder.peer.tags, attrs.cqe_writer.number) == (packet.tags, packet.qp)
            && responder.peer.path.is_answered_by(arrival.path);
        if is_taken && packet.operation != Operation::Disconnect {
            if responder.receive(env, attrs, receives, arrival).is_err() {
                responder.abandon_message(env, attrs, ABORTED);
            }
            connection.note_activity(&mut self.queueing, env.now());
            connection.mark_used(&mut self.unused);
        }
        connection.schedule(&mut env.shared.scheduler);
        if is_taken && packet.operation == Operation::Disconnect {
            self.end(env, packet.tags.target);
        }
        is_taken
    }

    fn connect(&mut self, dcts: &mut Table<Dct>, env: &mut Env, arrival: &Arrival) -> Option<()> {
        let packet = &arrival.packet;
        let request = ConnectRequest {
            source: arrival.path.source,
            numbers: [packet.source_qp, packet.tags.initiator, packet.psn, packet.qp],
            access_key: packet.access_key,
        };
        let known = self.unused.get(&request).copied();
        let tag = known.or_else(|| self.open(dcts, env, arrival, request))?;
        let connection = self.by_tag.get_mut(&tag)?;
        connection.note_activity(&mut self.queueing, env.now());
        connection.responder.answer_connect(connection.refusal);
        connection.schedule(&mut env.shared.scheduler);
        Some(())
    }

    fn open(
        &mut self,
        dcts: &mut Table<Dct>,
        env: &mut Env,
        &Arrival { path, ref packet, .. }: &Arrival,
        request: ConnectRequest,
    ) -> Option<u32> {
        let has_room = self.by_tag.len() < MAX_CONNECTIONS;
        let target = dcts.get_mut(packet.qp).filter(|dct| dct.is_active() && has_room)?;
        let is_violation = packet.access_key != dctc::DC_ACCESS_KEY.get(&target.context);
        if is_violation && target.count_key_violation() {
            env.hca.events.push_back(Event::Dct(EventType::DCT_KEY_VIOLATION, packet.qp));
        }
        let mut unused_tags = (1..).map(|step| self.last_tag.wrapping_add(step));
        let tag = unused_tags.find(|tag| !self.by_tag.contains_key(tag))?;
        let peer = Peer {
            path: path.reversed_by(&target.context),
            service: Service::Dc,
            qp: packet.source_qp,
            tags: Tags { initiator: packet.tags.initiator, target: tag },
        };
        let timeouts = ack_timeout(packet.timeout).unwrap_or_default() * TIMEOUTS_PER_IDLE_LIMIT;
        let connection = Connection {
            request,
            // ASSUMED: that a wrong DC key gives the initiator a remote access error.
            refusal: is_violation.then_some(Syndrome::ACCESS_ERROR),
            attrs: target.attrs,
            receives: Receives::Shared(dctc::SRQN_XRQN.get32(&target.context)),
            responder: Responder::new(peer, first_psn(packet.psn)),
            is_unused: true,
            idle_limit: timeouts.max(MIN_IDLE_LIMIT),
            last_active: env.now(),
        };
        let counter_set = target.attrs.cqe_writer.counter_set;
        self.last_tag = tag;
        self.by_tag.insert(tag, Box::new(connection));
        self.unused.insert(request, tag);
        self.by_target.insert((packet.qp, tag));
        env.hca.count(counter_set, counter::RX_DCT_CONNECT);
        Some(tag)
    }

    /// A connection's turn to send.
    pub fn answer(&mut self, env: &mut Env, egress: &mut Egress, tag: u32) {
        let Some(connection) = self.by_tag.get_mut(&tag) else { return };
        connection.note_activity(&mut self.queueing, env.now());
        let Connection { attrs, responder, .. } = &mut **connection;
        responder.is_scheduled = false;
        if responder.answer(env, attrs, egress).is_err() {
            responder.abandon_message(env, attrs, ABORTED);
        }
        connection.schedule(&mut env.shared.scheduler);
    }

    fn end(&mut self, env: &mut Env, tag: u32) {
        if let Some(mut connection) = self.by_tag.remove(&tag) {
            self.by_target.remove(&(connection.attrs.cqe_writer.number, tag));
            connection.mark_used(&mut self.unused);
            connection.responder.abandon_message(env, &connection.attrs, ABORTED);
        }
    }

    #[inline]
    pub fn need_sweeping(&self, now: Duration) -> bool {
        self.next_sweep().is_some_and(|time| time <= now)
    }

    #[inline]
    pub fn next_sweep(&self) -> Option<Duration> {
        (!self.by_tag.is_empty()).then_some(self.next_sweep)
    }

    /// Ends the connections whose initiators have been silent for too long.
    pub fn sweep(&mut self, env: &mut Env) {
        let now = env.now();
        if self.need_sweeping(now) {
            self.next_sweep = now + SWEEP_INTERVAL;
            let is_over =
                |it: &Connection| self.queueing.cleared(it.last_active) + it.idle_limit < now;
            let expired = self.by_tag.iter().filter(|(_, connection)| is_over(connection));
            for tag in expired.map(|(&tag, _)| tag).collect::<Vec<_>>() {
                self.end(env, tag);
            }
        }
    }

    /// Closes a DCT's connections. They stay, to acknowledge again what they have carried out.
    pub fn close_all_of(&mut self, env: &mut Env, dct: u32) {
        for (_, tag) in self.by_target.extract_if((dct, 0)..=(dct, u32::MAX), |_| true) {
            let Some(connection) = self.by_tag.get_mut(&tag) else { continue };
            connection.mark_used(&mut self.unused);
            connection.responder.close(env, &connection.attrs, Failure::FLUSHED);
            // The counter set may be freed, and its number given to another.
            connection.attrs.cqe_writer.counter_set = 0;
            connection.schedule(&mut env.shared.scheduler);
        }
    }
}
