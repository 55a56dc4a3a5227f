//! Writes a steered frame to the buffers of its RQ, and describes it in a CQE.

use std::time::Duration;

use cxpmd_prm::{
    CqeOpcode, CqeSyndrome, L3HeaderType, L4HeaderType, QueueState, TERMINATE_SCATTER_LIST_LKEY,
    cqe64, mpwrq_cqe_bc, wqe_data_seg,
};

use super::checksum;
use super::lro::Session;
use super::rq::{self, Rq, Rqs};
use super::steering::Frame;
use super::strides::Strides;
use super::tir::RxTarget;
use super::tunnel::Tunnel;
use super::work_queue::WorkQueue;
use crate::hca::clock::Clock;
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::mkey::{KeyError, KeyedAddress, Mkey};
use crate::hca::objects::Table;
use crate::hca::{Hca, cq};
use crate::host::Host;
use crate::port::headers::{Ip, TYPE_AT, Tag, Transport, VLAN_LEN};

/// The top bit of a buffer's length allows padding before the frame, which a card need not add.
const START_PADDING: u32 = 1 << 31;
const TCP_ACK: u16 = 0x10;

/// What became of a frame at one RQ, from best to worst. A frame for several RQs counts as its
/// best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RxOutcome {
    Received,
    BadBuffer,
    OutOfBuffer,
    QueueDown,
}

/// What is kept between frames, so that none allocates.
#[derive(Default)]
pub(super) struct Scratch {
    untagged: Vec<u8>,
    /// The last time that was converted to a CQE timestamp, and the result. The conversion is slow,
    /// and all frames of a step share it.
    timestamp: ((Duration, Clock), u64),
}

pub(super) struct Delivery<'a> {
    pub rqs: &'a mut Rqs,
    pub hca: &'a mut Hca,
    pub host: &'a mut dyn Host,
    pub scratch: &'a mut Scratch,
}

impl Delivery<'_> {
    /// Completes what stands in the frame's way at its RQ: an LRO session that it does not continue,
    /// and the rest of an MPRQ's WQE, with a filler CQE, if that is too short for it.
    #[inline]
    pub fn make_way(&mut self, frame: Frame, target: &RxTarget) {
        let session = self.rqs.table.get(target.rq).and_then(|rq| rq.session.as_ref());
        match session.map(|session| session.admits(frame, target)) {
            Some(true) => return,
            Some(false) => self.end_session(target.rq),
            None => {}
        }
        if let Some(rq) = self.rqs.table.get_mut(target.rq)
            && let Some(strides) = rq.strides.as_ref().filter(|strides| !strides.is_fresh())
            && let len = frame.bytes.len() - tag_to_strip(rq, frame).map_or(0, |_| VLAN_LEN)
            && strides.needed_for(len) > strides.left()
            && rq.queue.state == QueueState::RDY
        {
            let mut cqe = [0; _];
            let (advance, cqn) = (rq.consume(target.rq, None, &mut cqe), rq.queue.cq);
            mpwrq_cqe_bc::FILLER.set(&mut cqe[cqe64::BYTE_CNT.byte()..], true);
            cqe64::OPCODE.set(&mut cqe, CqeOpcode::RESP_SEND);
            cqe64::QPN.set(&mut cqe, 0u8);
            self.hca.stats.filler_cqes += 1;
            cq::complete_frame(self.hca, self.host, cqn, &mut cqe, advance);
        }
    }

    /// Gives an RQ a frame that way has been made for.
    #[inline]
    pub fn deliver(&mut self, frame: Frame, target: &RxTarget) -> RxOutcome {
        let rq = self.rqs.table.get_mut(target.rq).filter(|rq| rq.queue.state == QueueState::RDY);
        let Some(rq) = rq else { return RxOutcome::QueueDown };
        if let Some(session) = &mut rq.session {
            // Two TIRs of one entry may lead to the same RQ, and then both frames come here.
            if !session.admits(frame, target) {
                self.end_session(target.rq);
                return self.deliver(frame, target);
            }
            self.hca.stats.frames_merged += 1;
            if session.append(frame, target, self.hca.now) {
                self.end_session(target.rq);
            }
            return RxOutcome::Received;
        }
        match rq.has_buffer(self.host) {
            Ok(true) => {}
            Ok(false) => {
                self.hca.count(rq.counter_set, cxpmd_prm::query_q_counter_out::OUT_OF_BUFFER);
                return RxOutcome::OutOfBuffer;
            }
            Err(fault) => {
                self.hca.stats.note_fault(fault, "reading a receive queue's doorbell record");
                rq::fail(self.rqs, target.rq);
                return RxOutcome::QueueDown;
            }
        }
        if target.lro.is_some() {
            let room = rq.strides.as_ref().map_or(usize::MAX, Strides::room);
            rq.session = Session::open(frame, target, room, self.hca.now);
            if rq.session.is_some() {
                self.rqs.merging.push(target.rq);
                return RxOutcome::Received;
            }
        }
        self.write(frame, target, None)
    }

    /// Ends the LRO sessions that no segment has joined for their timeout. False if there is none.
    pub fn end_idle_sessions(&mut self) -> bool {
        let now = self.hca.now;
        let is_due = |&number: &u32| {
            let session = self.rqs.table.get(number).and_then(|rq| rq.session.as_ref());
            session.is_none_or(|session| session.deadline <= now)
        };
        let due: Vec<_> = self.rqs.merging.iter().copied().filter(is_due).collect();
        due.iter().for_each(|&number| self.end_session(number));
        !due.is_empty()
    }

    #[inline(never)]
    fn end_session(&mut self, number: u32) {
        let Some(session) = self.rqs.take_session(number) else { return };
        if self.write(session.frame(), &session.target, Some(&session)) != RxOutcome::Received {
            tracing::debug!("RQ {number:#x} has lost a frame that LRO had merged");
        }
    }

    /// The RQ has a buffer.
    #[inline(always)]
    fn write(&mut self, frame: Frame, target: &RxTarget, session: Option<&Session>) -> RxOutcome {
        let Self { rqs, hca, host, scratch } = self;
        let rq = rqs.table.get_mut(target.rq).filter(|rq| rq.queue.state == QueueState::RDY);
        let Some(rq) = rq else { return RxOutcome::QueueDown };
        if scratch.timestamp.0 != (hca.now, rq.queue.clock) {
            scratch.timestamp = ((hca.now, rq.queue.clock), rq.queue.clock.read(hca, hca.now));
        }
        let (stripped, mut data) = (tag_to_strip(rq, frame), frame.bytes);
        if stripped.is_some() {
            scratch.untagged.clear();
            scratch.untagged.extend(data.iter().take(TYPE_AT));
            scratch.untagged.extend(data.get(TYPE_AT + VLAN_LEN..).unwrap_or_default());
            data = &scratch.untagged;
        }
        if rq.strides.as_ref().is_none_or(Strides::is_fresh) {
            hca.stats.bus_receive_wqe_bytes += 1 << rq.queue.log_stride;
        }
        let written = match &mut rq.strides {
            _ if rq.queue.backlog() > 1 << rq.queue.log_size => {
                Err(Failure::bad_wqe("more WQEs are posted than the ring holds"))
            }
            None => scatter(&rq.queue, &hca.mkeys, *host, data),
            Some(strides) => strides.store(&rq.queue, &hca.mkeys, *host, data),
        };
        hca.stats.frames_in_strides += u64::from(written.is_ok() && rq.strides.is_some());
        let mut cqe = [0; _];
        let advance = rq.consume(target.rq, written.is_ok().then_some(data.len()), &mut cqe);
        let cqn = rq.queue.cq;
        if let Err(failure) = written {
            failure.report(&mut hca.stats, &mut cqe, CqeOpcode::RESP_ERR);
            cq::complete(hca, *host, cqn, &mut cqe);
            // A buffer that is merely too short leaves the queue running.
            if failure.syndrome == CqeSyndrome::LOCAL_LENGTH_ERR {
                hca.diagnostics.wqes_too_small += 1;
            } else {
                hca.diagnostics.error_queues += 1;
                rq::fail(rqs, target.rq);
            }
            return RxOutcome::BadBuffer;
        }

        cqe64::OPCODE.set(&mut cqe, CqeOpcode::RESP_SEND);
        cqe64::TIMESTAMP.set(&mut cqe, scratch.timestamp.1);
        cqe64::QPN.set(&mut cqe, target.exit.flow_tag);
        cqe64::IMMEDIATE.set(&mut cqe, u32::from_be_bytes(target.exit.metadata));
        cqe64::RSS_HASH_RESULT.set(&mut cqe, target.hash);
        cqe64::RSS_HASH_TYPE.set(&mut cqe, target.hash_type);
        cqe64::L2_OK.set(&mut cqe, true);
        if let Some(tag) = stripped {
            cqe64::VLAN_STRIPPED.set(&mut cqe, true);
            cqe64::VLAN_INFO.set(&mut cqe, tag.control);
        }
        match (&frame.parsed.outer.ip, &frame.parsed.tunnel) {
            // ASSUMED: without `tunneled_offload_en`, a CQE describes the outer headers.
            (Some(outer), Some(tunnel)) if target.sees_tunnels => {
                hca.stats.frames_tunneled += 1;
                describe_tunneled(&mut cqe, frame.bytes, outer, tunnel);
            }
            (Some(ip), _) => describe_packet(&mut cqe, frame.bytes, ip),
            (None, _) => {}
        }
        session.into_iter().for_each(|session| session.describe(&mut cqe));
        cq::complete_frame(hca, *host, cqn, &mut cqe, advance);
        RxOutcome::Received
    }
}

#[inline]
fn tag_to_strip(rq: &Rq, frame: Frame) -> Option<Tag> {
    frame.parsed.outer.tag.filter(|tag| tag.is_customer && rq.strips_vlan)
}

/// Whether an RQ cannot take a frame now but probably can later, so that a patient frame should
/// wait.
#[inline]
pub(super) fn may_have_room_later(
    rqs: &mut Table<Rq>,
    hca: &mut Hca,
    host: &mut dyn Host,
    number: u32,
) -> bool {
    rqs.get_mut(number).is_some_and(|rq| match rq.queue.state {
        QueueState::RDY => {
            // DPDK posts an MPRQ WQE again just before it frees that WQE's CQ slots. A real wire
            // cannot fill a WQE in that gap, but patient frames could, and would overrun the CQ.
            (rq.has_buffer(host) == Ok(false) && !rq.is_kept_empty)
                || (rq.strides.is_some()
                    && hca.cqs.get_mut(rq.queue.cq).is_some_and(|cq| cq.is_full(host)))
        }
        state => state == QueueState::RST,
    })
}

/// Writes a frame to the buffers of the next WQE.
#[inline]
fn scatter(
    queue: &WorkQueue,
    mkeys: &Table<Mkey>,
    host: &mut dyn Host,
    mut frame: &[u8],
) -> Result<(), Failure> {
    let start = queue.next_offset();
    for offset in (start..start + (1 << queue.log_stride)).step_by(wqe_data_seg::BYTES) {
        let mut segment = [0; wqe_data_seg::BYTES];
        queue.ring.read(host, offset, &mut segment).map_err(Failure::read_fault)?;
        let key = wqe_data_seg::LKEY.get32(&segment);
        if key == TERMINATE_SCATTER_LIST_LKEY {
            break;
        }
        let room = match wqe_data_seg::BYTE_COUNT.get32(&segment) & !START_PADDING {
            // Zero stands for 2 GiB.
            0 => frame.len(),
            room => room as usize,
        };
        let (part, rest) = frame.split_at(room.min(frame.len()));
        let to = KeyedAddress { key, pd: queue.pd, address: wqe_data_seg::ADDR.get(&segment) };
        mkeys.write(host, to, part).map_err(KeyError::failure)?;
        if rest.is_empty() {
            return Ok(());
        }
        frame = rest;
    }
    Err(Failure::bad_length("the frame is longer than the WQE's buffers"))
}

#[inline]
fn describe_packet(cqe: &mut Cqe, frame: &[u8], ip: &Ip) {
    let transport = match ip.transport {
        None => L4HeaderType::NONE,
        Some(Transport::Udp) => L4HeaderType::UDP,
        Some(Transport::Tcp) => {
            let has_data = ip.payload + ip.tcp_header_len(frame) < ip.end;
            match (ip.tcp_length_and_flags(frame) & TCP_ACK != 0, has_data) {
                (false, _) => L4HeaderType::TCP_NO_ACK,
                (true, false) => L4HeaderType::TCP_ACK_NO_DATA,
                (true, true) => L4HeaderType::TCP_ACK_AND_DATA,
            }
        }
    };
    let checksums = checksum::check(frame, ip);
    cqe64::L3_HDR_TYPE.set(cqe, if ip.is_v6 { L3HeaderType::IPV6 } else { L3HeaderType::IPV4 });
    cqe64::L4_HDR_TYPE.set(cqe, transport);
    cqe64::IP_FRAG.set(cqe, ip.is_fragment);
    cqe64::L3_OK.set(cqe, checksums.network_ok);
    cqe64::L4_OK.set(cqe, checksums.transport_ok);
    cqe64::CHECK_SUM.set(cqe, checksums.sum);
}

/// The header types are the inner packet's. Each verdict is for both levels, as Linux takes it.
#[inline(never)]
fn describe_tunneled(cqe: &mut Cqe, frame: &[u8], outer: &Ip, tunnel: &Tunnel) {
    tunnel.inner.ip.iter().for_each(|inner| describe_packet(cqe, frame, inner));
    let found = checksum::check(frame, outer);
    let is_sound = checksum::is_tunnel_sound(frame, outer, tunnel, &found);
    for (verdict, of_outer) in [(cqe64::L3_OK, found.network_ok), (cqe64::L4_OK, is_sound)] {
        let of_inner = verdict.is_set(cqe);
        verdict.set(cqe, of_inner && of_outer);
    }
    cqe64::TUNNELED.set(cqe, true);
    cqe64::OUTER_L3_TYPE.set(cqe, outer.is_v6);
    cqe64::CHECK_SUM.set(cqe, found.sum);
}
