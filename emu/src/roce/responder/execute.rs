//! Carrying out a request packet that has the expected PSN.

use cxpmd_prm::{
    AtomicMode, CqeOpcode, CqeSyndrome, cqe64, cqe64_rdma, query_q_counter_out as counter,
};

use super::{FatalNak, Responder, Wanted};
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::mkey::{Access, KeyError, KeyedAddress};
use crate::roce::atomic::{self, ATOMIC_LEN};
use crate::roce::completion::CqeWriter;
use crate::roce::env::Env;
use crate::roce::packet::{Arrival, Extra, Operation, Packet, Part, Syndrome};
use crate::roce::payload;
use crate::roce::receive_queue::ReceiveWqe;
use crate::roce::receives::Receives;

/// The attributes in the context of a QP or DCT that its responders use.
#[derive(Clone, Copy, Default)]
pub(in crate::roce) struct ResponderAttrs {
    pub cqe_writer: CqeWriter,
    pub pd: u32,
    pub mtu: usize,
    pub allows_read: bool,
    pub allows_write: bool,
    /// `None` if it serves no atomic operations.
    pub atomic_mode: Option<AtomicMode>,
    pub rnr_timer: u8,
    /// How many reads and atomic operations may be unanswered, and how many it keeps for
    /// duplicates.
    pub max_dest_rd_atomic: usize,
}

/// A message whose last packet is still to come.
pub(super) enum Inbound {
    Send { buffer: ReceiveWqe, received: usize },
    Write { to: KeyedAddress, len: usize, received: usize },
}

pub(super) enum Refused {
    NotReady,
    Fatal(FatalNak),
}

impl From<FatalNak> for Refused {
    fn from(fatal_nak: FatalNak) -> Self {
        Self::Fatal(fatal_nak)
    }
}

#[cold]
fn invalid(env: &mut Env, attrs: &ResponderAttrs, reason: &str) -> FatalNak {
    tracing::debug!("a request to {:#x} is invalid: {reason}", attrs.cqe_writer.number);
    env.hca.count(attrs.cqe_writer.counter_set, counter::RESP_REMOTE_INVALID_REQUEST);
    FatalNak { syndrome: Syndrome::INVALID_REQUEST, is_completed: false }
}

#[cold]
pub(super) fn no_access(env: &mut Env, attrs: &ResponderAttrs, error: KeyError) -> FatalNak {
    tracing::debug!(
        "a request to {:#x} may not reach its memory: {error:?}",
        attrs.cqe_writer.number
    );
    let syndrome = if let KeyError::ReadFault(fault) | KeyError::WriteFault(fault) = error {
        env.hca.stats.note_fault(fault, "serving a peer's request");
        Syndrome::OPERATION_ERROR
    } else {
        env.hca.count(attrs.cqe_writer.counter_set, counter::RESP_REMOTE_ACCESS_ERRORS);
        Syndrome::ACCESS_ERROR
    };
    FatalNak { syndrome, is_completed: false }
}

/// Completes a buffer with the error that it has met.
#[cold]
fn bad_buffer(
    env: &mut Env,
    attrs: &ResponderAttrs,
    buffer: &ReceiveWqe,
    failure: Failure,
) -> FatalNak {
    buffer.fail(env.hca, env.host, &attrs.cqe_writer, failure);
    let syndrome = match failure.syndrome {
        CqeSyndrome::LOCAL_LENGTH_ERR => Syndrome::INVALID_REQUEST,
        _ => Syndrome::OPERATION_ERROR,
    };
    FatalNak { syndrome, is_completed: true }
}

fn take_buffer(
    env: &mut Env,
    attrs: &ResponderAttrs,
    receives: &mut Receives,
) -> Result<ReceiveWqe, Refused> {
    let taken = receives.take(env).map_err(|failure| {
        tracing::debug!("the receive queue of {:#x} fails: {failure:?}", attrs.cqe_writer.number);
        FatalNak { syndrome: Syndrome::OPERATION_ERROR, is_completed: false }
    });
    taken?.ok_or(Refused::NotReady)
}

/// Checks the whole of the memory that a request names, before any of it is touched.
fn check_remote_access(
    env: &mut Env,
    attrs: &ResponderAttrs,
    packet: &Packet,
    len: usize,
    access: Access,
) -> Result<KeyedAddress, FatalNak> {
    let is_allowed = match access {
        Access::RemoteRead => attrs.allows_read,
        Access::RemoteWrite => attrs.allows_write,
        _ => attrs.atomic_mode.is_some(),
    };
    let at = KeyedAddress { key: packet.rkey, pd: attrs.pd, address: packet.address };
    if !is_allowed {
        return Err(invalid(env, attrs, "its context does not allow the operation"));
    }
    let mkeys = &env.hca.mkeys;
    let checked = match len {
        0 => Ok(()),
        _ if mkeys.is_bound_elsewhere(at.key, attrs.cqe_writer.number) => Err(KeyError::NotAllowed),
        _ => mkeys.check(at, len, access),
    };
    checked.map(|()| at).map_err(|error| no_access(env, attrs, error))
}

/// Fills in what every received message's completion has.
pub(in crate::roce) fn complete_receive(
    cqe: &mut Cqe,
    packet: &Packet,
    source_qp: u32,
    len: usize,
) {
    let opcode = match packet.operation {
        Operation::Send(_, Extra::None) => CqeOpcode::RESP_SEND,
        Operation::Send(_, Extra::Immediate) => CqeOpcode::RESP_SEND_IMM,
        Operation::Send(_, Extra::Invalidate) => CqeOpcode::RESP_SEND_INV,
        _ => CqeOpcode::RESP_WR_IMM,
    };
    cqe64::OPCODE.set(cqe, opcode);
    cqe64::SOLICITED.set(cqe, packet.solicited);
    cqe64::IMMEDIATE.set(cqe, packet.extra);
    cqe64::BYTE_CNT.set(cqe, len as u64);
    cqe64_rdma::SOURCE_QPN.set(cqe, source_qp);
}

impl Responder {
    /// Carries out the packet that was expected, and says what is to be sent back.
    pub(super) fn execute(
        &mut self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        receives: &mut Receives,
        arrival: &Arrival,
    ) -> Result<Option<Wanted>, Refused> {
        let Arrival { packet, payload, .. } = arrival;
        let (part, longest) = match packet.operation {
            Operation::Send(part, _) | Operation::Write(part, _) => (part, attrs.mtu),
            _ => (Part::Only, 0),
        };
        let continues = matches!(
            (packet.operation, &self.inbound),
            (Operation::Send(..), Some(Inbound::Send { .. }))
                | (Operation::Write(..), Some(Inbound::Write { .. }))
        );
        let follows = if part.starts() { self.inbound.is_none() } else { continues };
        if !follows {
            return Err(invalid(env, attrs, "its opcode does not follow the last").into());
        } else if payload.len() > longest || (!part.ends() && payload.len() < longest) {
            return Err(invalid(env, attrs, "its length does not fit the path MTU").into());
        }
        match packet.operation {
            Operation::Send(_, extra) => self.send(env, attrs, receives, arrival, part, extra)?,
            Operation::Write(_, extra) => self.write(env, attrs, receives, arrival, part, extra)?,
            _ => return Ok(Some(self.read_or_atomic(env, attrs, packet)?)),
        }
        Ok(None)
    }

    fn send(
        &mut self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        receives: &mut Receives,
        &Arrival { ref packet, payload, .. }: &Arrival,
        part: Part,
        extra: Extra,
    ) -> Result<(), Refused> {
        let (buffer, offset) = match self.inbound.take() {
            Some(Inbound::Send { buffer, received }) => (buffer, received),
            _ => (take_buffer(env, attrs, receives)?, 0),
        };
        let received = offset + payload.len();
        let is_inline = part == Part::Only && attrs.cqe_writer.takes_inline(received);
        let placed = match &buffer.sg_list {
            Ok(sg_list) if is_inline => sg_list.check_room(received),
            Ok(sg_list) => sg_list.write(env.hca, env.host, offset, payload),
            Err(failure) => Err(*failure),
        };
        placed.map_err(|failure| bad_buffer(env, attrs, &buffer, failure))?;
        if !part.ends() {
            self.inbound = Some(Inbound::Send { buffer, received });
            return Ok(());
        }
        if extra == Extra::Invalidate
            && let Err(error) = env.hca.mkeys.invalidate(packet.extra, attrs.pd, true)
        {
            self.inbound = Some(Inbound::Send { buffer, received });
            return Err(no_access(env, attrs, error).into());
        }
        let mut cqe = buffer.completion(&attrs.cqe_writer);
        complete_receive(&mut cqe, packet, self.peer.qp, received);
        attrs.cqe_writer.succeed(
            env.hca,
            env.host,
            &mut cqe,
            if is_inline { payload } else { &[] },
        );
        Ok(())
    }

    fn write(
        &mut self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        receives: &mut Receives,
        &Arrival { ref packet, payload, .. }: &Arrival,
        part: Part,
        extra: Extra,
    ) -> Result<(), Refused> {
        let (to, len, offset) = match self.inbound {
            Some(Inbound::Write { to, len, received }) => (to, len, received),
            _ => {
                let len = packet.len as usize;
                (check_remote_access(env, attrs, packet, len, Access::RemoteWrite)?, len, 0)
            }
        };
        let received = offset + payload.len();
        if received > len || part.ends() != (received == len) {
            return Err(invalid(env, attrs, "the write is not as long as it said").into());
        }
        let buffer =
            (extra != Extra::None).then(|| take_buffer(env, attrs, receives)).transpose()?;
        let at = payload::after(to, offset);
        let written = match part.ends() {
            true => payload::write_in_order(env.hca, env.host, at, payload),
            false => payload::write(env.hca, env.host, at, Access::RemoteWrite, payload),
        };
        if let Err(error) = written {
            self.inbound = buffer.map(|buffer| Inbound::Send { buffer, received: 0 });
            return Err(no_access(env, attrs, error).into());
        }
        if part.starts() {
            env.hca.count(attrs.cqe_writer.counter_set, counter::RX_WRITE_REQUESTS);
        }
        self.inbound = (!part.ends()).then_some(Inbound::Write { to, len, received });
        if let Some(buffer) = buffer {
            let mut cqe = buffer.completion(&attrs.cqe_writer);
            complete_receive(&mut cqe, packet, self.peer.qp, len);
            attrs.cqe_writer.succeed(env.hca, env.host, &mut cqe, &[]);
        }
        Ok(())
    }

    fn read_or_atomic(
        &self,
        env: &mut Env,
        attrs: &ResponderAttrs,
        packet: &Packet,
    ) -> Result<Wanted, FatalNak> {
        if self.answers.iter().filter(|answer| !answer.is_repeated).count()
            >= attrs.max_dest_rd_atomic
        {
            return Err(invalid(env, attrs, "too many reads and atomic operations are unanswered"));
        }
        if packet.operation == Operation::Read {
            let len = packet.len as usize;
            let from = check_remote_access(env, attrs, packet, len, Access::RemoteRead)?;
            env.hca.count(attrs.cqe_writer.counter_set, counter::RX_READ_REQUESTS);
            return Ok(Wanted::Memory { from, len });
        }
        let Some(len) = attrs.atomic_mode.and_then(|mode| atomic::served_len(mode, packet)) else {
            return Err(invalid(env, attrs, "its rae and atomic_mode do not allow the operation"));
        };
        if !packet.address.is_multiple_of(len as u64) {
            return Err(invalid(env, attrs, "the atomic operation is misaligned"));
        }
        let at = check_remote_access(env, attrs, packet, len, Access::Atomic)?;
        env.hca.count(attrs.cqe_writer.counter_set, counter::RX_ATOMIC_REQUESTS);
        atomically(env, at, len, packet).map_err(|error| no_access(env, attrs, error))
    }
}

/// The word is little-endian, which is all that the host endianness register takes.
fn atomically(
    env: &mut Env,
    at: KeyedAddress,
    len: usize,
    packet: &Packet,
) -> Result<Wanted, KeyError> {
    let mut word = [0; ATOMIC_LEN];
    payload::read(env.hca, env.host, at, Access::Atomic, &mut word[..len])?;
    let original = u64::from_le_bytes(word);
    if let Some(new) = atomic::apply(packet, original) {
        payload::write(env.hca, env.host, at, Access::Atomic, &new.to_le_bytes()[..len])?;
    }
    Ok(Wanted::Original(original))
}
