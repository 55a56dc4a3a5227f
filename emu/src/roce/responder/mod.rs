//! The receiving end of one RC or DC connection: which packets it takes, and what it answers.

mod execute;

use std::collections::VecDeque;
use std::ops::Range;

use cxpmd_prm::query_q_counter_out as counter;

use self::execute::{Inbound, Refused};
pub(super) use self::execute::{ResponderAttrs, complete_receive};
use super::atomic::Operands;
use super::egress::Egress;
use super::env::Env;
use super::packet::{Arrival, Operation, Packet, Part, Peer, Psn, Syndrome, packets_for, psn_near};
use super::payload;
use super::receives::Receives;
use crate::hca::cqe::Failure;
use crate::hca::mkey::{Access, KeyedAddress};

/// What the response to a read or an atomic operation carries.
#[derive(Clone, Copy)]
enum Wanted {
    Memory { from: KeyedAddress, len: usize },
    Original(u64),
}

/// A read or an atomic operation that has been taken.
#[derive(Clone)]
struct RdAtomic {
    psns: Range<Psn>,
    wanted: Wanted,
    msn: u32,
}

/// An answer that is on its way.
struct Answer {
    rd_atomic: RdAtomic,
    next: Psn,
    is_repeated: bool,
}

/// The NAK that has ended a connection.
#[derive(Clone, Copy)]
pub(super) struct FatalNak {
    pub syndrome: Syndrome,
    /// Whether an error completion has told the application.
    pub is_completed: bool,
}

pub(super) struct Responder {
    pub peer: Peer,
    /// Whether it is queued in the scheduler.
    pub is_scheduled: bool,
    pub expected: Psn,
    /// The MSN: how many messages have been finished.
    pub msn: u32,
    inbound: Option<Inbound>,
    /// The latest reads and atomic operations. A repeated atomic operation gets its first result
    /// again.
    history: VecDeque<RdAtomic>,
    /// Responses that are still to be sent, in PSN order. An ACK or a NAK goes out only after them
    /// all.
    answers: VecDeque<Answer>,
    ack: Option<Psn>,
    /// A NAK to send. It carries the PSN that is expected at the time when it is sent.
    nak: Option<Syndrome>,
    /// Whether the gap has had its NAK, so that further packets beyond it are dropped without one.
    has_sent_nak: bool,
    /// The PSN after the highest that was dropped as out of sequence.
    beyond_dropped: Psn,
    /// The NAK that every new request gets, once one has failed.
    fatal_nak: Option<Syndrome>,
    /// Once closed, it touches no memory, and only repeats its acknowledgements.
    is_closed: bool,
}

impl Responder {
    pub fn new(peer: Peer, first: Psn) -> Self {
        Self {
            peer,
            is_scheduled: false,
            expected: first,
            msn: 0,
            inbound: None,
            history: VecDeque::new(),
            answers: VecDeque::new(),
            ack: None,
            nak: None,
            has_sent_nak: false,
            beyond_dropped: 0,
            fatal_nak: None,
            is_closed: false,
        }
    }

    pub fn has_answers(&self) -> bool {
        self.ack.is_some() || self.nak.is_some() || !self.answers.is_empty()
    }

    /// Answers a DC connect, with `refusal` if there is one.
    pub fn answer_connect(&mut self, refusal: Option<Syndrome>) {
        (self.fatal_nak, self.nak) = (refusal, refusal);
        self.ack = Some(self.expected - 1);
    }

    /// Gives up the message that is half received, whose buffer is completed with `failure`.
    pub fn abandon_message(&mut self, env: &mut Env, attrs: &ResponderAttrs, failure: Failure) {
        if let Some(Inbound::Send { buffer, .. }) = self.inbound.take() {
            buffer.fail(env.hca, env.host, &attrs.cqe_writer, failure);
        }
    }

    pub fn close(&mut self, env: &mut Env, attrs: &ResponderAttrs, failure: Failure) {
        self.abandon_message(env, attrs, failure);
        self.answers.clear();
        self.is_closed = true;
    }

    /// Takes a request.
    pub fn receive(
        &mut self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        receives: &mut Receives,
        arrival: &Arrival,
    ) -> Result<(), FatalNak> {
        let (psn, set) =
            (psn_near(self.expected, arrival.packet.psn), attrs.cqe_writer.counter_set);
        if psn < self.expected {
            env.hca.count(set, counter::DUPLICATE_REQUEST);
            self.repeat(attrs, &arrival.packet, psn);
        } else if self.is_closed || self.fatal_nak.is_some() {
            self.nak = self.fatal_nak;
        } else if psn > self.expected {
            self.beyond_dropped = self.beyond_dropped.max(psn + 1);
            if !std::mem::replace(&mut self.has_sent_nak, true) {
                env.hca.count(set, counter::OUT_OF_SEQUENCE);
                self.nak = Some(Syndrome::SEQUENCE_ERROR);
            }
        } else {
            match self.execute(env, attrs, receives, arrival) {
                Ok(wanted) => self.accept(attrs, wanted, arrival.packet.ack_req),
                Err(Refused::NotReady) => {
                    env.hca.count(set, counter::OUT_OF_BUFFER);
                    self.nak = Some(Syndrome::not_ready(attrs.rnr_timer));
                    self.has_sent_nak = true;
                }
                Err(Refused::Fatal(fatal_nak)) => {
                    (self.fatal_nak, self.nak) =
                        (Some(fatal_nak.syndrome), Some(fatal_nak.syndrome));
                    return Err(fatal_nak);
                }
            }
        }
        Ok(())
    }

    fn accept(&mut self, attrs: &ResponderAttrs, wanted: Option<Wanted>, ack_req: bool) {
        let psn = self.expected;
        self.expected += match wanted {
            Some(Wanted::Memory { len, .. }) => packets_for(len, attrs.mtu),
            _ => 1,
        };
        if self.inbound.is_none() {
            self.msn = self.msn.wrapping_add(1);
        }
        // A reordered packet may fill the gap before the NAK goes out. The NAK is still needed if
        // later packets were dropped meanwhile.
        self.has_sent_nak = self.nak.is_some() && self.beyond_dropped > self.expected;
        self.nak = self.has_sent_nak.then_some(Syndrome::SEQUENCE_ERROR);
        if let Some(wanted) = wanted {
            let rd_atomic = RdAtomic { psns: psn..self.expected, wanted, msn: self.msn };
            if self.history.len() >= attrs.max_dest_rd_atomic {
                self.history.pop_front();
            }
            self.history.push_back(rd_atomic.clone());
            self.answers.push_back(Answer { rd_atomic, next: psn, is_repeated: false });
            self.ack = None;
        } else if ack_req {
            self.ack = Some(psn);
        }
    }

    /// Answers a duplicate request without carrying it out again. Only a read is done again.
    fn repeat(&mut self, attrs: &ResponderAttrs, packet: &Packet, psn: Psn) {
        let known = self.history.iter().find(|rd_atomic| psn < rd_atomic.psns.end);
        if matches!(packet.operation, Operation::Send(..) | Operation::Write(..)) {
            // An ACK beyond a later read or atomic operation would imply that its response was
            // lost.
            let last = known.map_or(self.expected, |rd_atomic| rd_atomic.psns.start) - 1;
            self.ack = self.ack.max(Some(last));
            return;
        }
        let Some(known) =
            known.filter(|rd_atomic| rd_atomic.psns.contains(&psn) && !self.is_closed)
        else {
            return;
        };
        let wanted = match (packet.operation, known.wanted) {
            (Operation::Read, Wanted::Memory { from, len }) => {
                let skipped = (psn - known.psns.start) as usize * attrs.mtu;
                Wanted::Memory { from: payload::after(from, skipped), len: len - skipped }
            }
            (operation, atomic @ Wanted::Original(_)) if operation.is_atomic() => atomic,
            _ => return,
        };
        let rd_atomic = RdAtomic { psns: psn..known.psns.end, wanted, msn: known.msn };
        self.answers.retain(|answer| answer.rd_atomic.psns.end != rd_atomic.psns.end);
        let place =
            self.answers.partition_point(|answer| answer.rd_atomic.psns.end < rd_atomic.psns.end);
        self.answers.insert(place, Answer { rd_atomic, next: psn, is_repeated: true });
    }

    /// Sends what is to be sent, as far as there is room.
    pub fn answer(
        &mut self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        egress: &mut Egress,
    ) -> Result<(), FatalNak> {
        while self.has_answers() && egress.has_room(env, &self.peer.path) {
            if !self.answers.is_empty() {
                self.send_data(env, attrs, egress)?;
            } else if let Some(syndrome) = self.nak.take() {
                self.ack = None;
                self.acknowledge(env, egress, self.expected, syndrome);
            } else if let Some(psn) = self.ack.take() {
                self.acknowledge(env, egress, psn, Syndrome::ACK);
            }
        }
        Ok(())
    }

    fn acknowledge(&self, env: &mut Env, egress: &mut Egress, psn: Psn, syndrome: Syndrome) {
        let packet = self.peer.packet(Operation::Ack, psn);
        egress.send(env, &self.peer.path, Packet { syndrome, msn: self.msn, ..packet });
    }

    fn send_data(
        &mut self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        egress: &mut Egress,
    ) -> Result<(), FatalNak> {
        let Some(answer) = self.answers.front_mut() else { return Ok(()) };
        let (RdAtomic { psns, wanted, msn }, psn) = (answer.rd_atomic.clone(), answer.next);
        let is_repeated = answer.is_repeated;
        answer.next += 1;
        let (path, ends) = (&self.peer.path, answer.next == psns.end);
        let packet = |operation| Packet { msn, ..self.peer.packet(operation, psn) };
        let sent = match wanted {
            Wanted::Original(swap_add) => {
                let operands = Operands { swap_add, ..Operands::default() };
                egress.send(env, path, Packet { operands, ..packet(Operation::AtomicAck) });
                Ok(())
            }
            Wanted::Memory { from, len } => {
                let offset = (psn - psns.start) as usize * attrs.mtu;
                let packet = packet(Operation::ReadResponse(Part::of(offset == 0, ends)));
                egress.send_with(env, path, packet, attrs.mtu.min(len - offset), |env, out| {
                    payload::read(
                        env.hca,
                        env.host,
                        payload::after(from, offset),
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
        // A duplicate read may arrive after its rkey is gone, and must not end the connection.
        if is_repeated {
            self.acknowledge(env, egress, psn, Syndrome::ACCESS_ERROR);
            return Ok(());
        }
        let fatal_nak = execute::no_access(env, attrs, error);
        self.acknowledge(env, egress, psn, fatal_nak.syndrome);
        (self.fatal_nak, self.ack, self.nak) = (Some(fatal_nak.syndrome), None, None);
        self.answers.clear();
        Err(fatal_nak)
    }
}
