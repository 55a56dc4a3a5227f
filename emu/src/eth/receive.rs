//! From the wire into receive buffers.

use std::time::Duration;

use cxpmd_prm::{
    CqeOpcode, CqeSyndrome, L3HeaderType, L4HeaderType, QueueState, TERMINATE_SCATTER_LIST_LKEY,
    cqe64, mpwrq_cqe_bc, wqe_data_seg,
};

use super::rq::{self, Rq};
use super::state::Ethernet;
use super::steering::Steering;
use super::strides::Strides;
use super::tir::RxTarget;
use super::work_queue::WorkQueue;
use super::{checksum, loopback};
use crate::hca::Hca;
use crate::hca::clock::Clock;
use crate::hca::cq::{self, RxPause};
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::mkey::{KeyError, KeyedAddress, Mkey};
use crate::hca::objects::Table;
use crate::host::Host;
use crate::port::cable::Cable;
use crate::port::headers::{Headers, Ip, TYPE_AT, Tag, Transport, VLAN_LEN};
use crate::port::{FCS_LEN, MAX_MTU, priority};
use crate::wire::Arrival;

/// The most frames that one step takes.
const BATCH: usize = 64;
/// The top bit of a buffer's length allows padding before the frame, which a card need not add.
const START_PADDING: u32 = 1 << 31;
const TCP_ACK: u16 = 0x10;

/// What became of a frame at one RQ, from best to worst. A frame for several RQs counts as its
/// best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RxOutcome {
    Received,
    BadBuffer,
    OutOfBuffer,
    QueueDown,
}

/// How a step left the wire's input.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Input {
    #[default]
    Open,
    /// It is held, or has an end and waits for the driver.
    Paused,
    /// A frame waits for a buffer.
    Blocked,
}

#[derive(Default)]
pub(crate) struct Receiver {
    /// While set, nothing is taken from the wire.
    pub held: bool,
    pub input: Input,
    steering: Steering,
    /// Kept between frames, so that none allocates.
    targets: Vec<RxTarget>,
    untagged: Vec<u8>,
    /// The last time that was converted to a CQE timestamp, and the result. The conversion is slow,
    /// and all frames of a step share it.
    timestamp: ((Duration, Clock), u64),
    has_warned_too_long: bool,
}

impl Receiver {
    /// Takes a batch of frames from the wire, and says whether there was any work.
    ///
    /// `divert` sees each frame that the port and the vport admit, before the flow tables do, and
    /// returns true for those that it takes. That is how RoCE gets its frames.
    pub fn step(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
        divert: &mut impl FnMut(&mut Hca, &mut dyn Host, &[u8]) -> bool,
    ) -> bool {
        let frames_before = hca.stats.frames_in;
        while let Some(frame) = eth.loopback.frames.pop_front() {
            self.take_looped(eth, hca, host, &frame);
        }
        let pause = self.take_batch(eth, hca, host, cable, divert);
        (hca.is_alive() && cq::pause(hca, host, pause)) | (hca.stats.frames_in > frames_before)
    }

    fn take_batch(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        cable: &mut Cable,
        divert: &mut impl FnMut(&mut Hca, &mut dyn Host, &[u8]) -> bool,
    ) -> RxPause {
        self.input = Input::Open;
        if self.held || !is_listening(eth, hca) {
            let has_end = cable.drained().is_some();
            if self.held || has_end {
                self.input = Input::Paused;
                cable.skip_to(hca.now);
                // A link or a TAP does its I/O only when it is polled.
                if !has_end {
                    cable.peek(hca.now);
                }
                return RxPause::NoFrame;
            }
        }
        for _ in 0..BATCH {
            let Some(arrival) = cable.peek(hca.now) else { return RxPause::NoFrame };
            if !self.take(eth, hca, host, arrival, divert) {
                self.input = Input::Blocked;
                return RxPause::NoBuffer;
            }
            cable.consume();
            hca.stats.frames_in += 1;
        }
        RxPause::BatchDone
    }

    /// Receives or drops a frame and counts it, or else leaves it to wait and returns false.
    #[inline]
    fn take(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        arrival: Arrival,
        divert: &mut impl FnMut(&mut Hca, &mut dyn Host, &[u8]) -> bool,
    ) -> bool {
        let Arrival { frame, patient } = arrival;
        if patient && !is_listening(eth, hca) {
            return false;
        }
        if !self.admit(hca, frame) || divert(hca, host, frame) {
            return true;
        }
        let headers = Headers::parse(frame);
        self.targets.clear();
        let matched = self.steering.steer(eth, frame, &headers, &mut self.targets);
        for to in &self.targets {
            complete_filler(&mut eth.rqs.table, hca, host, to.rq, frame, &headers);
            if patient && may_have_room_later(&mut eth.rqs.table, hca, host, to.rq) {
                return false;
            }
        }
        hca.port.count_received(frame);
        self.deliver_to_all(eth, hca, host, frame, &headers, matched);
        true
    }

    /// Receives a frame that the function has sent to itself, on the TIRs that allow it.
    #[cold]
    fn take_looped(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        frame: &[u8],
    ) {
        let headers = Headers::parse(frame);
        self.targets.clear();
        let matched = self.steering.steer(eth, frame, &headers, &mut self.targets);
        self.targets.retain(|to| to.self_lb_block & loopback::kind_of(frame) != 0);
        self.targets
            .iter()
            .for_each(|to| complete_filler(&mut eth.rqs.table, hca, host, to.rq, frame, &headers));
        self.deliver_to_all(eth, hca, host, frame, &headers, matched);
    }

    /// Gives a steered frame to its RQs, and counts the outcome.
    #[inline(always)]
    fn deliver_to_all(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        frame: &[u8],
        headers: &Headers,
        matched: bool,
    ) {
        hca.vport.counters.received.count(frame);
        self.steering.count(&mut eth.flows.counters, frame);
        let outcomes = (0..self.targets.len())
            .map(|index| self.deliver(eth, hca, host, frame, headers, self.targets[index]));
        match outcomes.min() {
            Some(RxOutcome::Received) => hca.stats.frames_received += 1,
            Some(RxOutcome::BadBuffer) => hca.stats.dropped_bad_buffer += 1,
            Some(RxOutcome::OutOfBuffer) => hca.stats.dropped_out_of_buffer += 1,
            Some(RxOutcome::QueueDown) => hca.stats.dropped_queue_down += 1,
            None if matched => hca.stats.dropped_by_rule += 1,
            None => count_miss(hca),
        }
    }

    /// Whether a frame gets as far as the flow tables. If not, it is counted where it stopped.
    #[inline]
    fn admit(&mut self, hca: &mut Hca, frame: &[u8]) -> bool {
        let len = frame.len() + FCS_LEN;
        if !hca.port.is_up() {
            hca.stats.dropped_port_down += 1;
            return false;
        }
        if hca.port.corruption.corrupts(hca.stats.frames_in) {
            hca.port.counters.bad_crc += 1;
            hca.stats.dropped_bad_crc += 1;
            return false;
        }
        if len > hca.port.mtu {
            hca.port.counters.too_long += 1;
            self.drop_too_long(hca, frame);
            return false;
        }
        if priority::is_mac_control(frame) {
            hca.port.take_mac_control(frame, hca.now);
            hca.stats.dropped_mac_control += 1;
            return false;
        }
        if !hca.vport.is_addressed_by(frame) {
            if hca.vport.trusted && hca.is_alive() {
                // ASSUMED: as on a PF that is alone on its port, whose flow tables see every frame.
                hca.vport.counters.received.count(frame);
                count_miss(hca);
            } else {
                hca.stats.dropped_not_addressed += 1;
            }
        } else if !hca.is_alive() {
            hca.stats.dropped_port_down += 1;
            hca.diagnostics.received_while_down += 1;
        } else if len > hca.vport.mtu {
            // ASSUMED: where a card counts these.
            hca.vport.counters.receive_errors.count(frame);
            self.drop_too_long(hca, frame);
        } else {
            return true;
        }
        hca.port.count_received(frame);
        false
    }

    #[cold]
    fn drop_too_long(&mut self, hca: &mut Hca, frame: &[u8]) {
        hca.stats.dropped_too_long += 1;
        if std::mem::replace(&mut self.has_warned_too_long, true) {
            return;
        }
        let (len, limit) = (frame.len(), hca.port.mtu.min(hca.vport.mtu) - FCS_LEN);
        let ceiling = if hca.profile.pci.is_vf { hca.port.mtu } else { MAX_MTU } - FCS_LEN;
        let cure = if len > ceiling {
            format!("no MTU or --max-pkt-len allows more than {ceiling}")
        } else {
            format!("raise the MTU, as with --max-pkt-len={}", len + FCS_LEN)
        };
        tracing::warn!(
            "dropped a frame of {len} bytes, since the port takes at most {limit}: {cure}; \
             further such frames are only counted"
        );
    }

    #[inline]
    fn deliver(
        &mut self,
        eth: &mut Ethernet,
        hca: &mut Hca,
        host: &mut dyn Host,
        frame: &[u8],
        headers: &Headers,
        target: RxTarget,
    ) -> RxOutcome {
        let rq = eth.rqs.table.get_mut(target.rq).filter(|rq| rq.queue.state == QueueState::RDY);
        let Some(rq) = rq else { return RxOutcome::QueueDown };
        if self.timestamp.0 != (hca.now, rq.queue.clock) {
            self.timestamp = ((hca.now, rq.queue.clock), rq.queue.clock.read(hca, hca.now));
        }
        match rq.has_buffer(host) {
            Ok(true) => {}
            Ok(false) => {
                hca.count(rq.counter_set, cxpmd_prm::query_q_counter_out::OUT_OF_BUFFER);
                return RxOutcome::OutOfBuffer;
            }
            Err(fault) => {
                hca.stats.note_fault(fault, "reading a receive queue's doorbell record");
                rq::fail(&mut eth.rqs, target.rq);
                return RxOutcome::QueueDown;
            }
        }

        let stripped = tag_to_strip(rq, headers);
        let mut data = frame;
        if stripped.is_some() {
            self.untagged.clear();
            self.untagged.extend(frame.iter().take(TYPE_AT));
            self.untagged.extend(frame.get(TYPE_AT + VLAN_LEN..).unwrap_or_default());
            data = &self.untagged;
        }
        if rq.strides.as_ref().is_none_or(Strides::is_fresh) {
            hca.stats.bus_receive_wqe_bytes += 1 << rq.queue.log_stride;
        }
        let written = match &mut rq.strides {
            _ if rq.queue.backlog() > 1 << rq.queue.log_size => {
                Err(Failure::bad_wqe("more WQEs are posted than the ring holds"))
            }
            None => scatter(&rq.queue, &hca.mkeys, host, data),
            Some(strides) => strides.store(&rq.queue, &hca.mkeys, host, data),
        };
        hca.stats.frames_in_strides += u64::from(written.is_ok() && rq.strides.is_some());
        let (mut cqe, advance) = rq.consume(target.rq, written.is_ok().then_some(data.len()));
        let cqn = rq.queue.cq;
        if let Err(failure) = written {
            failure.report(&mut hca.stats, &mut cqe, CqeOpcode::RESP_ERR);
            cq::complete(hca, host, cqn, &mut cqe);
            // A buffer that is merely too short leaves the queue running.
            if failure.syndrome == CqeSyndrome::LOCAL_LENGTH_ERR {
                hca.diagnostics.wqes_too_small += 1;
            } else {
                hca.diagnostics.error_queues += 1;
                rq::fail(&mut eth.rqs, target.rq);
            }
            return RxOutcome::BadBuffer;
        }

        cqe64::OPCODE.set(&mut cqe, CqeOpcode::RESP_SEND);
        cqe64::TIMESTAMP.set(&mut cqe, self.timestamp.1);
        cqe64::QPN.set(&mut cqe, target.flow_tag);
        cqe64::RSS_HASH_RESULT.set(&mut cqe, target.hash);
        cqe64::RSS_HASH_TYPE.set(&mut cqe, target.hash_type);
        cqe64::L2_OK.set(&mut cqe, true);
        if let Some(tag) = stripped {
            cqe64::VLAN_STRIPPED.set(&mut cqe, true);
            cqe64::VLAN_INFO.set(&mut cqe, tag.control);
        }
        if let Some(ip) = &headers.ip {
            describe_packet(&mut cqe, frame, ip);
        }
        cq::complete_frame(hca, host, cqn, &mut cqe, advance);
        RxOutcome::Received
    }
}

fn count_miss(hca: &mut Hca) {
    hca.stats.dropped_no_rule += 1;
    hca.diagnostics.steering_discards += 1;
}

/// Whether the driver has a root flow table on a working port. A frame that is
/// [`patient`](Arrival::patient) waits for that.
#[inline]
fn is_listening(eth: &Ethernet, hca: &Hca) -> bool {
    hca.is_alive() && hca.port.is_up() && eth.flows.root.is_some()
}

#[inline]
fn tag_to_strip(rq: &Rq, headers: &Headers) -> Option<Tag> {
    headers.tag.filter(|tag| tag.is_customer && rq.strips_vlan)
}

/// Ends an MPRQ's current WQE with a filler CQE if its remaining strides are too few for the frame.
#[inline]
fn complete_filler(
    rqs: &mut Table<Rq>,
    hca: &mut Hca,
    host: &mut dyn Host,
    number: u32,
    frame: &[u8],
    headers: &Headers,
) {
    if let Some(rq) = rqs.get_mut(number)
        && let Some(strides) = rq.strides.as_ref().filter(|strides| !strides.is_fresh())
        && let len = frame.len() - tag_to_strip(rq, headers).map_or(0, |_| VLAN_LEN)
        && strides.needed_for(len) > strides.left()
        && rq.queue.state == QueueState::RDY
    {
        let ((mut cqe, advance), cqn) = (rq.consume(number, None), rq.queue.cq);
        mpwrq_cqe_bc::FILLER.set(&mut cqe[cqe64::BYTE_CNT.byte()..], true);
        cqe64::OPCODE.set(&mut cqe, CqeOpcode::RESP_SEND);
        cqe64::QPN.set(&mut cqe, 0u8);
        hca.stats.filler_cqes += 1;
        cq::complete_frame(hca, host, cqn, &mut cqe, advance);
    }
}

/// Whether an RQ cannot take a frame now but probably can later, so that a patient frame should
/// wait.
#[inline]
fn may_have_room_later(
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
