//! The receiving end of one reliable connection: which packets it takes, and what it answers.

mod execute;

use std::collections::VecDeque;
use std::ops::Range;

use cxpmd_prm::query_q_counter_out as counter;

use self::execute::{Inbound, Refused};
pub(super) use self::execute::{Terms, complete_receive};
use super::env::Env;
use super::message;
use super::outlet::Outlet;
use super::packet::{Arrival, Operation, Packet, Part, Peer, Psn, Syndrome, packets_for, psn_near};
use super::receives::Receives;
use crate::hca::cqe::Failure;
use crate::hca::mkey::{Access, Pointer};

/// What a request has asked to be sent.
#[derive(Clone, Copy)]
enum Wanted {
    Memory { from: Pointer, len: usize },
    Original(u64),
}

/// A read or an atomic operation that has been taken.
#[derive(Clone)]
struct Fetch {
    psns: Range<Psn>,
    wanted: Wanted,
    messages: u32,
}

/// An answer that is on its way.
struct Answer {
    fetch: Fetch,
    next: Psn,
    is_repeated: bool,
}

/// Why a connection has ended.
#[derive(Clone, Copy)]
pub(super) struct Breach {
    pub syndrome: Syndrome,
    /// Whether an error completion has told the application.
    pub is_completed: bool,
}

pub(super) struct Responder {
    pub peer: Peer,
    /// Whether it is on the agenda.
    pub in_line: bool,
    pub expected: Psn,
    /// The count of messages that have been finished.
    pub messages: u32,
    inbound: Option<Inbound>,
    /// The latest fetches, since an atomic operation that comes again must not be done again.
    history: VecDeque<Fetch>,
    /// In the order of their packets. An acknowledgement goes out only after them all.
    answers: VecDeque<Answer>,
    ack: Option<Psn>,
    /// It is about the packet that is expected when it is sent.
    nak: Option<Syndrome>,
    /// Whether the peer knows of the gap, so that packets beyond it are dropped in silence.
    has_complained: bool,
    /// The first packet beyond all that were dropped for coming early.
    beyond_dropped: Psn,
    /// What every new request is told, once one has failed.
    breach: Option<Syndrome>,
    /// Once closed, it touches no memory, and only repeats its acknowledgements.
    is_closed: bool,
}

impl Responder {
    pub fn new(peer: Peer, first: Psn) -> Self {
        Self {
            peer,
            in_line: false,
            expected: first,
            messages: 0,
            inbound: None,
            history: VecDeque::new(),
            answers: VecDeque::new(),
            ack: None,
            nak: None,
            has_complained: false,
            beyond_dropped: 0,
            breach: None,
            is_closed: false,
        }
    }

    pub fn has_answers(&self) -> bool {
        self.ack.is_some() || self.nak.is_some() || !self.answers.is_empty()
    }

    /// Answers a DC connect, with `refusal` if there is one.
    pub fn greet(&mut self, refusal: Option<Syndrome>) {
        (self.breach, self.nak) = (refusal, refusal);
        self.ack = Some(self.expected - 1);
    }

    /// Gives up the message that is half received, whose buffer is completed with `failure`.
    pub fn abandon_message(&mut self, env: &mut Env, terms: &Terms, failure: Failure) {
        if let Some(Inbound::Send { buffer, .. }) = self.inbound.take() {
            buffer.fail(env.hca, env.host, &terms.reporter, failure);
        }
    }

    pub fn close(&mut self, env: &mut Env, terms: &Terms, failure: Failure) {
        self.abandon_message(env, terms, failure);
        self.answers.clear();
        self.is_closed = true;
    }

    /// Takes a request.
    pub fn receive(
        &mut self,
        env: &mut Env,
        terms: &Terms,
        receives: &mut Receives,
        arrival: &Arrival,
    ) -> Result<(), Breach> {
        let (psn, set) = (psn_near(self.expected, arrival.packet.psn), terms.reporter.counter_set);
        if psn < self.expected {
            env.hca.count(set, counter::DUPLICATE_REQUEST);
            self.repeat(terms, &arrival.packet, psn);
        } else if self.is_closed || self.breach.is_some() {
            self.nak = self.breach;
        } else if psn > self.expected {
            self.beyond_dropped = self.beyond_dropped.max(psn + 1);
            if !std::mem::replace(&mut self.has_complained, true) {
                env.hca.count(set, counter::OUT_OF_SEQUENCE);
                self.nak = Some(Syndrome::SEQUENCE_ERROR);
            }
        } else {
            match self.execute(env, terms, receives, arrival) {
                Ok(wanted) => self.accept(terms, wanted, arrival.packet.wants_ack),
                Err(Refused::NotReady) => {
                    env.hca.count(set, counter::OUT_OF_BUFFER);
                    self.nak = Some(Syndrome::not_ready(terms.rnr_timer));
                    self.has_complained = true;
                }
                Err(Refused::ForGood(breach)) => {
                    (self.breach, self.nak) = (Some(breach.syndrome), Some(breach.syndrome));
                    return Err(breach);
                }
            }
        }
        Ok(())
    }

    fn accept(&mut self, terms: &Terms, wanted: Option<Wanted>, wants_ack: bool) {
        let psn = self.expected;
        self.expected += match wanted {
            Some(Wanted::Memory { len, .. }) => packets_for(len, terms.mtu),
            _ => 1,
        };
        if self.inbound.is_none() {
            self.messages = self.messages.wrapping_add(1);
        }
        // A late packet may fill the gap before the complaint is sent, which then is about those
        // that were dropped meanwhile.
        self.has_complained = self.nak.is_some() && self.beyond_dropped > self.expected;
        self.nak = self.has_complained.then_some(Syndrome::SEQUENCE_ERROR);
        if let Some(wanted) = wanted {
            let fetch = Fetch { psns: psn..self.expected, wanted, messages: self.messages };
            if self.history.len() >= terms.fetches {
                self.history.pop_front();
            }
            self.history.push_back(fetch.clone());
            self.answers.push_back(Answer { fetch, next: psn, is_repeated: false });
            self.ack = None;
        } else if wants_ack {
            self.ack = Some(psn);
        }
    }

    /// Answers a request again, without carrying it out again. A read alone is done anew.
    fn repeat(&mut self, terms: &Terms, packet: &Packet, psn: Psn) {
        let known = self.history.iter().find(|fetch| psn < fetch.psns.end);
        if matches!(packet.operation, Operation::Send(..) | Operation::Write(..)) {
            // To acknowledge past a later fetch would say that its answer is lost.
            let last = known.map_or(self.expected, |fetch| fetch.psns.start) - 1;
            self.ack = self.ack.max(Some(last));
            return;
        }
        let Some(known) = known.filter(|fetch| fetch.psns.contains(&psn) && !self.is_closed) else {
            return;
        };
        let wanted = match (packet.operation, known.wanted) {
            (Operation::Read, Wanted::Memory { from, len }) => {
                let skipped = (psn - known.psns.start) as usize * terms.mtu;
                Wanted::Memory { from: message::after(from, skipped), len: len - skipped }
            }
            (Operation::CompareSwap | Operation::FetchAdd, atomic @ Wanted::Original(_)) => atomic,
            _ => return,
        };
        let fetch = Fetch { psns: psn..known.psns.end, wanted, messages: known.messages };
        self.answers.retain(|answer| answer.fetch.psns.end != fetch.psns.end);
        let place = self.answers.partition_point(|answer| answer.fetch.psns.end < fetch.psns.end);
        self.answers.insert(place, Answer { fetch, next: psn, is_repeated: true });
    }

    /// Sends what is to be sent, as far as there is room.
    pub fn answer(
        &mut self,
        env: &mut Env,
        terms: &Terms,
        outlet: &mut Outlet,
    ) -> Result<(), Breach> {
        while self.has_answers() && outlet.has_room(env, &self.peer.path) {
            if !self.answers.is_empty() {
                self.send_data(env, terms, outlet)?;
            } else if let Some(syndrome) = self.nak.take() {
                self.ack = None;
                self.acknowledge(env, outlet, self.expected, syndrome);
            } else if let Some(psn) = self.ack.take() {
                self.acknowledge(env, outlet, psn, Syndrome::ACK);
            }
        }
        Ok(())
    }

    fn acknowledge(&self, env: &mut Env, outlet: &mut Outlet, psn: Psn, syndrome: Syndrome) {
        let packet = self.peer.packet(Operation::Ack, psn);
        outlet.send(env, &self.peer.path, Packet { syndrome, messages: self.messages, ..packet });
    }

    fn send_data(
        &mut self,
        env: &mut Env,
        terms: &Terms,
        outlet: &mut Outlet,
    ) -> Result<(), Breach> {
        let Some(answer) = self.answers.front_mut() else { return Ok(()) };
        let (Fetch { psns, wanted, messages }, psn) = (answer.fetch.clone(), answer.next);
        let is_repeated = answer.is_repeated;
        answer.next += 1;
        let (path, ends) = (&self.peer.path, answer.next == psns.end);
        let packet = |operation| Packet { messages, ..self.peer.packet(operation, psn) };
        let sent = match wanted {
            Wanted::Original(operand) => {
                outlet.send(env, path, Packet { operand, ..packet(Operation::AtomicAck) });
                Ok(())
            }
            Wanted::Memory { from, len } => {
                let offset = (psn - psns.start) as usize * terms.mtu;
                let packet = packet(Operation::ReadResponse(Part::of(offset == 0, ends)));
                outlet.send_with(env, path, packet, terms.mtu.min(len - offset), |env, out| {
                    message::read(
                        env.hca,
                        env.host,
                        message::after(from, offset),
                        Access::RemoteRead,
                        out,
                    )
                })
            }
        };
        if ends || sent.is_err() {
            self.answers.pop_front();
        }
        let Err(error) = sent else { return Ok(()) };
        // A stale copy of a read may come after its key has gone, and must end nothing.
        if is_repeated {
            self.acknowledge(env, outlet, psn, Syndrome::ACCESS_ERROR);
            return Ok(());
        }
        let breach = execute::no_access(env, terms, error);
        self.acknowledge(env, outlet, psn, breach.syndrome);
        (self.breach, self.ack, self.nak) = (Some(breach.syndrome), None, None);
        self.answers.clear();
        Err(breach)
    }
}
