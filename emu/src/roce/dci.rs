//! A DCI: each of its streams connects to one DCT after another.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use cxpmd_prm::query_q_counter_out as counter;

use super::completion::RETRIES_EXCEEDED;
use super::egress::Egress;
use super::env::Shared;
use super::packet::{Arrival, Operation, Packet, Peer, Psn, Service, Tags};
use super::requester::{Requester, Scope, Wait, fatal};
use super::wqe::{Request, Target};
use crate::hca::cqe::Failure;

/// How far a connection is from carrying requests.
#[derive(Clone, Copy, PartialEq)]
enum Handshake {
    /// A connect is to be sent. This and `Sent` hold how many have gone unanswered.
    Due(u8),
    Sent(u8, Wait),
    Done,
}

struct Connection {
    target: Target,
    handshake: Handshake,
    requester: Requester,
}

impl Connection {
    fn new(shared: &mut Shared, target: Target, first: Psn) -> Self {
        shared.last_connection = shared.last_connection.wrapping_add(1);
        let tags = Tags { initiator: shared.last_connection, target: 0 };
        let peer = Peer { path: target.path, service: Service::Dc, qp: target.qp, tags };
        Self { target, handshake: Handshake::Due(0), requester: Requester::new(peer, first) }
    }

    fn transmit(&mut self, scope: &mut Scope, egress: &mut Egress, qp: u32) -> Result<(), Failure> {
        if let Handshake::Sent(lost, ref mut wait) = self.handshake
            && wait.is_overdue(scope)
        {
            scope.count(counter::LOCAL_ACK_TIMEOUT_ERR);
            if lost == scope.attrs.retries {
                return Err(RETRIES_EXCEEDED);
            }
            self.handshake = Handshake::Due(lost + 1);
        }
        let peer = &self.requester.peer;
        match self.handshake {
            Handshake::Due(lost) if egress.has_room(scope.env, &peer.path) => {
                let packet = Packet {
                    ack_req: true,
                    access_key: self.target.access_key,
                    source_qp: qp,
                    timeout: scope.attrs.timeout,
                    ..peer.packet(Operation::Connect, self.requester.in_flight().start)
                };
                egress.send(scope.env, &peer.path, packet);
                self.handshake = Handshake::Sent(lost, scope.begin_wait());
                Ok(())
            }
            Handshake::Done => self.requester.transmit(scope, egress),
            _ => Ok(()),
        }
    }

    fn is_answered_by(&self, arrival: &Arrival) -> bool {
        let (ours, theirs) = (self.requester.peer.tags, arrival.packet.tags);
        ours.initiator == theirs.initiator
            && (self.handshake != Handshake::Done || ours.target == theirs.target)
            && self.target.path.is_answered_by(arrival.path)
    }

    fn receive(&mut self, scope: &mut Scope, arrival: &Arrival) -> Result<(), Failure> {
        match self.handshake {
            Handshake::Done => return self.requester.receive(scope, arrival),
            Handshake::Sent(_, wait) => scope.note_answer(wait.since),
            Handshake::Due(_) => {}
        }
        (self.requester.peer.tags, self.handshake) = (arrival.packet.tags, Handshake::Done);
        fatal(arrival.packet.syndrome).map_or(Ok(()), Err)
    }

    fn alarm(&self) -> Option<Duration> {
        match self.handshake {
            Handshake::Sent(_, wait) => wait.deadline,
            _ => self.requester.alarm(),
        }
    }

    /// Queues a disconnect, and gives the next PSN. If the packet is lost, the DCT's side times
    /// out.
    fn close(&self, shared: &mut Shared) -> Psn {
        let (peer, next) = (&self.requester.peer, self.requester.in_flight().end);
        if self.handshake == Handshake::Done {
            shared.disconnects.push_back((peer.path, peer.packet(Operation::Disconnect, next)));
        }
        next
    }
}

/// A stream that has work.
struct Stream {
    id: u16,
    connection: Connection,
    /// Requests that wait for the connection to end, since the first of them is for another target.
    waiting: VecDeque<(Request, Target)>,
}

pub(super) struct Dci {
    number: u32,
    streams: VecDeque<Stream>,
    most_streams: usize,
    /// The streams in error, and whether a completion has said so yet.
    errored: BTreeMap<u16, bool>,
    /// With this many streams in error, the whole QP fails.
    fatal_errors: usize,
    pub next_psn: Psn,
}

impl Dci {
    pub fn new(number: u32, log_streams: u32, log_errored: u32, next_psn: Psn) -> Self {
        Self {
            number,
            streams: VecDeque::new(),
            most_streams: 1 << log_streams,
            errored: BTreeMap::new(),
            fatal_errors: 1 << log_errored,
            next_psn,
        }
    }

    pub fn is_errored(&self, stream: u16) -> bool {
        self.errored.contains_key(&stream)
    }

    pub fn has_room_for(&self, id: u16) -> bool {
        self.streams.len() < self.most_streams || self.streams.iter().any(|stream| stream.id == id)
    }

    pub fn push(&mut self, scope: &mut Scope, id: u16, request: Request, target: Target) {
        match self.streams.iter_mut().find(|stream| stream.id == id) {
            Some(stream) if stream.waiting.is_empty() && stream.connection.target == target => {
                stream.connection.requester.push(request, scope.attrs.mtu);
            }
            Some(stream) => stream.waiting.push_back((request, target)),
            None => {
                let mut connection = Connection::new(scope.env.shared, target, self.next_psn);
                connection.requester.push(request, scope.attrs.mtu);
                self.streams.push_back(Stream { id, connection, waiting: VecDeque::new() });
            }
        }
    }

    /// Gives each stream its turn. One that has finished with its target goes on to the next.
    /// Says whether any has run out of work, and so made room for another.
    pub fn transmit(&mut self, scope: &mut Scope, egress: &mut Egress) -> bool {
        let (mut index, streams_before) = (0, self.streams.len());
        while let Some(stream) = self.streams.get_mut(index) {
            if stream.connection.requester.is_empty() {
                self.next_psn = stream.connection.close(scope.env.shared);
                let Some(&(_, target)) = stream.waiting.front() else {
                    self.streams.remove(index);
                    continue;
                };
                stream.connection = Connection::new(scope.env.shared, target, self.next_psn);
                while let Some((request, _)) = stream.waiting.pop_front_if(|next| next.1 == target)
                {
                    stream.connection.requester.push(request, scope.attrs.mtu);
                }
            }
            match stream.connection.transmit(scope, egress, self.number) {
                Ok(()) => index += 1,
                Err(failure) => self.abort(scope, index, failure),
            }
        }
        // The next turn starts with another, so that a busy stream starves none.
        self.streams.rotate_left(self.streams.len().min(1));
        self.streams.len() < streams_before
    }

    /// False if the packet is for none of its connections.
    pub fn receive(&mut self, scope: &mut Scope, arrival: &Arrival) -> bool {
        let index =
            self.streams.iter().position(|stream| stream.connection.is_answered_by(arrival));
        if let Some(index) = index
            && let Err(failure) = self.streams[index].connection.receive(scope, arrival)
        {
            self.abort(scope, index, failure);
        }
        index.is_some()
    }

    fn abort(&mut self, scope: &mut Scope, index: usize, failure: Failure) {
        let Some(mut stream) = self.streams.remove(index) else { return };
        stream.connection.requester.abort(scope.outstanding, failure);
        self.next_psn = stream.connection.close(scope.env.shared);
        for (request, _) in stream.waiting {
            scope.outstanding.set_outcome(request.serial, Err(Failure::FLUSHED));
        }
        self.errored.insert(stream.id, false);
    }

    /// Notes that a stream's error has been completed, and says whether the others go on.
    pub fn survives_error_on(&mut self, stream: u16) -> bool {
        self.errored.insert(stream, true);
        self.errored.values().filter(|&&is_completed| is_completed).count() < self.fatal_errors
    }

    /// Whether a completion has said that the stream is in error.
    pub fn is_resettable(&self, stream: u16) -> bool {
        self.errored.get(&stream) == Some(&true)
    }

    pub fn reset_stream(&mut self, stream: u16) {
        self.errored.remove(&stream);
    }

    pub fn alarm(&self) -> Option<Duration> {
        self.streams.iter().filter_map(|stream| stream.connection.alarm()).min()
    }

    pub fn close(&mut self, shared: &mut Shared) {
        for stream in self.streams.drain(..) {
            stream.connection.close(shared);
        }
    }
}
