//! The sending end of one RC or DC connection. After a loss it sends again from the first missing
//! packet (go-back-N).

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::query_q_counter_out as counter;

use super::atomic;
use super::completion::{
    BAD_RESPONSE, REMOTE_ACCESS, REMOTE_INVALID_REQUEST, REMOTE_OPERATION, RETRIES_EXCEEDED,
    RNR_RETRIES_EXCEEDED,
};
use super::egress::Egress;
use super::env::Env;
use super::packet::{
    Arrival, Extra, Operation, Packet, Part, Peer, Psn, Syndrome, packets_for, psn_near,
};
use super::send_queue::{Outstanding, Success};
use super::wqe::{Fence, Request, Verb};
use crate::hca::cqe::Failure;

/// ASSUMED: how many packets a requester sends ahead of their acknowledgement.
const WINDOW: u64 = 64;
/// A long message asks for an acknowledgement this often, which keeps the window open.
const ACK_INTERVAL: u64 = 16;
/// The `rnr_retry` that means "retry for ever".
const ENDLESS_RNR_RETRIES: u8 = 7;
const TIMEOUT_UNIT: Duration = Duration::from_nanos(4096);
const RNR_TIMER_UNIT: Duration = Duration::from_micros(10);

/// The local ACK timeout that a code stands for. Code 0 means no timeout.
pub(super) fn ack_timeout(code: u8) -> Option<Duration> {
    (code != 0).then(|| TIMEOUT_UNIT * (1 << code.min(31)))
}

/// The delay that an RNR timer code stands for. In units of 10 µs, codes 1, 2, 3, 4, 5, 6 and so on
/// are 1, 2, 3, 4, 6, 8: from code 2 it doubles with every second code. Code 0 is the longest, as
/// if it were 32.
fn rnr_delay(code: u8) -> Duration {
    RNR_TIMER_UNIT
        * match if code == 0 { 32 } else { u32::from(code) } {
            1 => 1,
            code => (2 + code % 2) << (code / 2 - 1),
        }
}

/// The attributes in a QP's context that its requesters use.
#[derive(Clone, Copy, Default)]
pub(super) struct RequesterAttrs {
    pub mtu: usize,
    /// A code for [`ack_timeout`].
    pub timeout: u8,
    pub retries: u8,
    pub rnr_retries: u8,
    /// How many reads and atomic operations may be unanswered.
    pub max_rd_atomic: usize,
    pub counter_set: u32,
}

/// What a requester borrows from its QP. When one of its methods returns a failure, that is the
/// failure of its oldest request.
pub(super) struct Scope<'a, 'b> {
    pub env: &'a mut Env<'b>,
    pub attrs: &'a RequesterAttrs,
    pub outstanding: &'a mut Outstanding,
}

impl Scope<'_, '_> {
    pub fn count(&mut self, counter: cxpmd_prm::Bits) {
        self.env.hca.count(self.attrs.counter_set, counter);
    }

    /// A wait for an acknowledgement that begins now.
    pub fn begin_wait(&self) -> Wait {
        let since = self.env.now();
        Wait { since, deadline: ack_timeout(self.attrs.timeout).map(|timeout| since + timeout) }
    }

    /// Notes that a wait which began at `since` has been answered.
    pub fn note_answer(&mut self, since: Duration) {
        let now = self.env.now();
        self.env.shared.queueing.note_answer(since, now);
    }
}

/// A wait for an acknowledgement.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Wait {
    pub since: Duration,
    pub deadline: Option<Duration>,
}

impl Wait {
    /// Whether a whole timeout has passed since the packets ahead of ours were answered.
    pub fn is_overdue(&mut self, scope: &Scope) -> bool {
        self.is_overdue_from(scope, |since| scope.env.shared.queueing.cleared(since))
    }

    /// Once the deadline has passed, moves it to one timeout after the time that `start` gives, and
    /// says whether that has passed too.
    fn is_overdue_from(&mut self, scope: &Scope, start: impl FnOnce(Duration) -> Duration) -> bool {
        let is_past = |deadline: Duration| deadline <= scope.env.now();
        if self.deadline.is_some_and(is_past) {
            let start = start(self.since).max(self.since);
            self.deadline = ack_timeout(scope.attrs.timeout).map(|timeout| start + timeout);
        }
        self.deadline.is_some_and(is_past)
    }
}

struct InFlight {
    request: Request,
    /// The PSNs of its packets or, for a read or an atomic operation, of the response's.
    psns: std::ops::Range<Psn>,
    inline: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Timer {
    Off,
    Ack(Wait),
    /// Nothing is sent until then.
    Rnr(Duration),
}

pub(super) struct Requester {
    pub peer: Peer,
    requests: VecDeque<InFlight>,
    /// The first PSN that is not acknowledged.
    unacked: Psn,
    /// The next PSN to send, and the index of its request in `requests`.
    next: Psn,
    cursor: usize,
    /// The first PSN that has never been sent.
    unsent: Psn,
    /// The first PSN after those of all requests.
    end: Psn,
    /// For each packet that asked for an ACK and has had none: the PSN after it, and when it was
    /// sent.
    awaiting_ack: VecDeque<(Psn, Duration)>,
    timer: Timer,
    /// The retries used since the last progress.
    retries: u8,
    rnr_retries: u8,
    went_back: bool,
    /// Why the request at the cursor could not be read. It fails once it is the oldest.
    unreadable: Option<Failure>,
}

impl Requester {
    pub fn new(peer: Peer, first: Psn) -> Self {
        Self {
            peer,
            requests: VecDeque::new(),
            unacked: first,
            next: first,
            cursor: 0,
            unsent: first,
            end: first,
            awaiting_ack: VecDeque::new(),
            timer: Timer::Off,
            retries: 0,
            rnr_retries: 0,
            went_back: false,
            unreadable: None,
        }
    }

    pub fn push(&mut self, request: Request, mtu: usize) {
        let start = self.end;
        self.end += packets_for(request.sg_list.len(), mtu);
        self.requests.push_back(InFlight { request, psns: start..self.end, inline: Vec::new() });
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// The first packet that is not acknowledged, and the first that has never been sent.
    pub fn in_flight(&self) -> std::ops::Range<Psn> {
        self.unacked..self.unsent
    }

    pub fn alarm(&self) -> Option<Duration> {
        match self.timer {
            Timer::Off => None,
            Timer::Ack(wait) => wait.deadline,
            Timer::Rnr(time) => Some(time),
        }
    }

    /// Fails the oldest request, and flushes the others.
    pub fn abort(&mut self, outstanding: &mut Outstanding, mut failure: Failure) {
        for flight in self.requests.drain(..) {
            outstanding.set_outcome(flight.request.serial, Err(failure));
            failure = Failure::FLUSHED;
        }
        *self = Self::new(self.peer, self.unsent);
    }

    /// Handles an expired timer, and sends what may be sent.
    pub fn transmit(&mut self, scope: &mut Scope, egress: &mut Egress) -> Result<(), Failure> {
        match self.timer {
            Timer::Rnr(until) if scope.env.now() < until => return Ok(()),
            Timer::Rnr(_) => self.restart_timer(scope),
            _ => {}
        }
        if self.has_timed_out(scope, egress) {
            scope.count(counter::LOCAL_ACK_TIMEOUT_ERR);
            self.retry(scope)?;
        }
        while self.unreadable.is_none()
            && self.may_send(scope.attrs)
            && egress.has_room(scope.env, &self.peer.path)
        {
            self.unreadable = self.send_next(scope, egress).err();
        }
        self.unreadable.filter(|_| self.cursor == 0).map_or(Ok(()), Err)
    }

    fn has_timed_out(&mut self, scope: &Scope, egress: &mut Egress) -> bool {
        let Timer::Ack(wait) = &mut self.timer else { return false };
        if !self.awaiting_ack.is_empty() {
            return wait.is_overdue(scope);
        }
        // No ACK has been asked for, so the timer runs only while the wire takes nothing.
        wait.is_overdue_from(scope, |_| egress.last_open(scope.env, &self.peer.path))
    }

    fn may_send(&self, attrs: &RequesterAttrs) -> bool {
        let Some(InFlight { request, .. }) = self.requests.get(self.cursor) else { return false };
        let earlier = self.requests.iter().take(self.cursor);
        let rd_atomics =
            || earlier.clone().filter(|flight| flight.request.verb.is_read_or_atomic()).count();
        self.next - self.unacked < WINDOW
            && (!request.verb.is_read_or_atomic() || rd_atomics() < attrs.max_rd_atomic)
            && match request.fence {
                Fence::Nothing => true,
                Fence::ReadsAndAtomics => rd_atomics() == 0,
                Fence::Everything => self.cursor == 0,
            }
    }

    fn send_next(&mut self, scope: &mut Scope, egress: &mut Egress) -> Result<(), Failure> {
        let InFlight { request, psns, .. } = &self.requests[self.cursor];
        let offset = (self.next - psns.start) as usize * scope.attrs.mtu;
        let left = request.sg_list.len() - offset;
        // A read that is sent again asks for the rest.
        let (len, next) = match request.verb.is_read_or_atomic() {
            true => (0, psns.end),
            false => (left.min(scope.attrs.mtu), self.next + 1),
        };
        let ends = next == psns.end;
        let consumes_receive =
            matches!(request.verb, Verb::Send(_) | Verb::Write(Extra::Immediate));
        let packet = Packet {
            solicited: request.solicited && ends && consumes_receive,
            ack_req: ends || next.is_multiple_of(ACK_INTERVAL),
            address: request.address.wrapping_add(offset as u64),
            rkey: request.rkey,
            len: left as u32,
            operands: request.operands,
            extra: request.extra,
            ..self.peer.packet(request.verb.operation(Part::of(offset == 0, ends)), self.next)
        };
        let gather =
            |env: &mut Env, out: &mut [u8]| request.sg_list.read(env.hca, env.host, offset, out);
        egress.send_with(scope.env, &self.peer.path, packet, len, gather)?;
        scope.env.hca.stats.rdma_retransmissions += u64::from(self.next < self.unsent);
        (self.next, self.unsent) = (next, self.unsent.max(next));
        self.cursor += usize::from(ends);
        if self.timer == Timer::Off || (packet.ack_req && self.awaiting_ack.is_empty()) {
            self.restart_timer(scope);
        }
        if packet.ack_req {
            self.awaiting_ack.push_back((next, scope.env.now()));
        }
        Ok(())
    }

    fn restart_timer(&mut self, scope: &Scope) {
        let is_waiting = self.unacked < self.unsent;
        self.timer = if is_waiting { Timer::Ack(scope.begin_wait()) } else { Timer::Off };
    }

    fn go_back(&mut self) {
        (self.next, self.cursor, self.went_back, self.unreadable) = (self.unacked, 0, true, None);
        self.awaiting_ack.clear();
    }

    fn retry(&mut self, scope: &Scope) -> Result<(), Failure> {
        if self.retries == scope.attrs.retries {
            return Err(RETRIES_EXCEEDED);
        }
        self.retries += 1;
        self.go_back();
        self.restart_timer(scope);
        Ok(())
    }

    /// Takes an acknowledgement or an answer.
    pub fn receive(&mut self, scope: &mut Scope, arrival: &Arrival) -> Result<(), Failure> {
        let Packet { operation, syndrome, .. } = arrival.packet;
        let psn = psn_near(self.unacked, arrival.packet.psn);
        let is_nak = operation == Operation::Ack && !syndrome.is_ack();
        // Any response also acknowledges every packet before its PSN.
        let done = if operation == Operation::Ack && !is_nak { psn + 1 } else { psn };
        if psn < self.unacked || done > self.unsent {
            return Ok(());
        }
        self.acknowledge_messages(scope, done);
        if self.unacked < done {
            // A read may fail at any of its packets, whether or not those before it have come.
            let is_for_oldest = self.requests.front().is_some_and(|oldest| psn < oldest.psns.end);
            return match fatal(syndrome) {
                Some(failure) if is_nak && is_for_oldest => Err(failure),
                _ if self.went_back => Ok(()),
                _ => {
                    scope.count(counter::IMPLIED_NAK_SEQ_ERR);
                    self.retry(scope)
                }
            };
        }
        match operation {
            _ if psn >= self.unsent => Ok(()),
            Operation::Ack if is_nak => self.take_nak(scope, syndrome),
            Operation::Ack => Ok(()),
            _ => self.take_answer(scope, arrival),
        }
    }

    /// Acknowledges requests up to the PSN `done`, but stops at a read or an atomic operation,
    /// which only its response completes.
    fn acknowledge_messages(&mut self, scope: &mut Scope, done: Psn) {
        while self.unacked < done
            && let Some(oldest) =
                self.requests.front().filter(|old| !old.request.verb.is_read_or_atomic())
        {
            self.advance(scope, done.min(oldest.psns.end));
        }
    }

    /// Notes that the oldest request has got as far as `to`.
    fn advance(&mut self, scope: &mut Scope, to: Psn) {
        self.unacked = to;
        self.next = self.next.max(to);
        if let Some((_, since)) = self.awaiting_ack.front_mut() {
            // The wait starts again, since the rest of a read's response queues for a new turn at
            // the responder.
            let now = scope.env.now();
            scope.note_answer(std::mem::replace(since, now));
        }
        while self.awaiting_ack.pop_front_if(|&mut (end, _)| end <= to).is_some() {}
        (self.retries, self.rnr_retries, self.went_back) = (0, 0, false);
        self.restart_timer(scope);
        if let Some(done) = self.requests.pop_front_if(|oldest| oldest.psns.end == to) {
            if self.cursor == 0 {
                self.unreadable = None;
            }
            self.cursor = self.cursor.saturating_sub(1);
            let success = Success { len: done.request.sg_list.len(), inline: done.inline };
            scope.outstanding.set_outcome(done.request.serial, Ok(success));
        }
    }

    fn take_nak(&mut self, scope: &mut Scope, syndrome: Syndrome) -> Result<(), Failure> {
        if matches!(self.timer, Timer::Rnr(_)) {
            return fatal(syndrome).map_or(Ok(()), Err);
        }
        if let Some(code) = syndrome.rnr_timer() {
            scope.count(counter::RNR_NAK_RETRY_ERR);
            if scope.attrs.rnr_retries != ENDLESS_RNR_RETRIES {
                if self.rnr_retries == scope.attrs.rnr_retries {
                    return Err(RNR_RETRIES_EXCEEDED);
                }
                self.rnr_retries += 1;
            }
            // The peer is alive, however many packets were lost before this one.
            self.retries = 0;
            self.go_back();
            self.timer = Timer::Rnr(scope.env.now() + rnr_delay(code));
            Ok(())
        } else if syndrome == Syndrome::SEQUENCE_ERROR {
            scope.count(counter::PACKET_SEQ_ERR);
            self.retry(scope)
        } else {
            Err(fatal(syndrome).unwrap_or(BAD_RESPONSE))
        }
    }

    fn take_answer(&mut self, scope: &mut Scope, arrival: &Arrival) -> Result<(), Failure> {
        let Some(InFlight { request, psns, inline }) = self.requests.front_mut() else {
            return Ok(());
        };
        let offset = (self.unacked - psns.start) as usize * scope.attrs.mtu;
        let original;
        let data = match arrival.packet.operation {
            Operation::ReadResponse(_) if request.verb == Verb::Read => arrival.payload,
            Operation::AtomicAck if request.verb.is_atomic() => {
                let (word, len) = (arrival.packet.operands.swap_add, request.sg_list.len());
                original = atomic::result_bytes(scope.env.hca, word, len, request.answers_inline);
                &original[..len]
            }
            _ => return Err(BAD_RESPONSE),
        };
        if data.len() != scope.attrs.mtu.min(request.sg_list.len() - offset) {
            return Err(BAD_RESPONSE);
        } else if request.answers_inline {
            *inline = data.to_vec();
        } else {
            request.sg_list.write(scope.env.hca, scope.env.host, offset, data)?;
        }
        self.advance(scope, self.unacked + 1);
        Ok(())
    }
}

/// The error that a NAK stands for, unless the request may be retried.
pub(super) fn fatal(syndrome: Syndrome) -> Option<Failure> {
    match syndrome {
        Syndrome::INVALID_REQUEST => Some(REMOTE_INVALID_REQUEST),
        Syndrome::ACCESS_ERROR => Some(REMOTE_ACCESS),
        Syndrome::OPERATION_ERROR => Some(REMOTE_OPERATION),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_have_the_specifications_values() {
        let micros = [1, 2, 3, 4, 5, 12, 13, 31, 0].map(|code| rnr_delay(code).as_micros());
        assert_eq!(micros, [10, 20, 30, 40, 60, 640, 960, 491_520, 655_360]);
        assert_eq!(ack_timeout(14), Some(Duration::from_nanos(67_108_864)));
        assert_eq!(ack_timeout(0), None);
    }
}
