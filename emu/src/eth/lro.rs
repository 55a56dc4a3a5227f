//! Large receive offload (LRO): consecutive TCP segments of one flow become one frame.
//!
//! The frame keeps the headers of its first segment. Its CQE has what the driver needs to bring
//! them up to date, which is all that Linux and DPDK confirm.
//!
//! ASSUMED: all of which segments a card merges. The model has one session for each RQ, which any
//! other frame for that RQ ends.

use std::time::Duration;

use cxpmd_prm::{
    LRO_SIZE_UNIT, Nested, PacketMerge, cqe64, per_protocol_networking_offload_caps as offloads,
    tirc,
};

use super::checksum;
use super::steering::Frame;
use super::tir::RxTarget;
use super::tunnel::Parsed;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, require};
use crate::hca::cqe::Cqe;
use crate::port::headers::{
    IPV4_LEN, IPV6_LEN, Ip, TCP_FLAGS_AT, TCP_LEN, TCP_SEQUENCE_AT, Transport, be16, be32,
};

const TCP_ACK_AT: usize = 8;
const TCP_WINDOW_AT: usize = 14;
const TCP_ACK: u8 = 0x10;
const TCP_PSH: u8 = 0x08;

/// A TIR's settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Lro {
    /// Bits of [`PacketMerge`].
    versions: u8,
    /// The most bytes from the TCP header on.
    max_payload: u16,
    timeout_micros: u16,
    /// The card's `lro_min_mss_size`. A shorter segment opens no session, and ends an open one.
    min_mss: u16,
}

impl Lro {
    pub fn read(hca: &Hca, command: &mut Command, context: Nested) -> Outcome<Option<Self>> {
        let offers = |field| hca.capabilities.ethernet(field);
        let versions = command.get8(context.field(tirc::PACKET_MERGE_MASK));
        if versions == 0 {
            return Ok(None);
        }
        let known = PacketMerge::IPV4_LRO.0 | PacketMerge::IPV6_LRO.0;
        let offered = offers(offloads::LRO_CAP) != 0 && versions & !known == 0;
        require(offered, "the function lacks this kind of merging")?;
        let timeout = command.get(context.field(tirc::LRO_TIMEOUT_PERIOD_USECS));
        let periods = offloads::LRO_TIMER_SUPPORTED_PERIODS;
        let is_listed = (0..periods.len).any(|index| offers(periods.at(index)) == timeout);
        require(is_listed, "LRO's timeout is not one of the card's periods")?;
        let units = command.get(context.field(tirc::LRO_MAX_IP_PAYLOAD_SIZE)) as usize;
        Ok(Some(Self {
            versions,
            max_payload: (units * LRO_SIZE_UNIT) as u16,
            timeout_micros: timeout as u16,
            min_mss: offers(offloads::LRO_MIN_MSS_SIZE) as u16,
        }))
    }
}

/// A TCP segment that may be merged: data with an ACK, under a bare IP header, with right checksums.
struct Segment<'a> {
    frame: &'a [u8],
    ip: Ip,
    data: usize,
    lro: Lro,
}

impl<'a> Segment<'a> {
    fn of(Frame { bytes: frame, parsed }: Frame<'a>, target: &RxTarget) -> Option<Self> {
        let (lro, ip) = (target.lro?, parsed.outer.ip?);
        let (version, header_len) = match ip.is_v6 {
            true => (PacketMerge::IPV6_LRO, IPV6_LEN),
            false => (PacketMerge::IPV4_LRO, IPV4_LEN),
        };
        let is_tcp = ip.transport == Some(Transport::Tcp) && ip.payload == ip.start + header_len;
        (is_tcp && lro.versions & version.0 != 0).then_some(())?;
        let (data, found) = (ip.payload + ip.tcp_header_len(frame), checksum::check(frame, &ip));
        let is_plain = frame[ip.payload + TCP_FLAGS_AT] & !TCP_PSH == TCP_ACK
            && (ip.payload + TCP_LEN..ip.end).contains(&data);
        (is_plain && found.network_ok && found.transport_ok).then_some(Self {
            frame,
            ip,
            data,
            lro,
        })
    }

    fn data(&self) -> &[u8] {
        &self.frame[self.data..self.ip.end]
    }

    fn pushes(&self) -> bool {
        self.frame[self.ip.payload + TCP_FLAGS_AT] & TCP_PSH != 0
    }

    fn is_last(&self) -> bool {
        self.pushes() || self.data().len() < self.lro.min_mss.into()
    }
}

/// The segments that have been merged so far.
pub(super) struct Session {
    bytes: Vec<u8>,
    /// Those of the first segment.
    parsed: Parsed,
    ip: Ip,
    data: usize,
    pub target: RxTarget,
    /// The most that `bytes` may grow to.
    room: usize,
    segments: u8,
    min_hop_limit: u8,
    /// Those of the last segment.
    ack: u32,
    window: u16,
    pushes: bool,
    /// When it ends unless another segment comes.
    pub deadline: Duration,
}

impl Session {
    /// Starts one with this frame, if that can lead others. The RQ has `room` for so many bytes.
    #[inline(never)]
    pub fn open(frame: Frame, target: &RxTarget, room: usize, now: Duration) -> Option<Box<Self>> {
        let first = Segment::of(frame, target).filter(|segment| !segment.is_last())?;
        let mut session = Box::new(Self {
            bytes: frame.bytes[..first.data].to_vec(),
            parsed: *frame.parsed,
            ip: first.ip,
            data: first.data,
            target: *target,
            room: room.min(first.ip.payload + usize::from(first.lro.max_payload)),
            segments: 0,
            min_hop_limit: u8::MAX,
            ack: 0,
            window: 0,
            pushes: false,
            deadline: now,
        });
        session.append(frame, target, now);
        Some(session)
    }

    /// Whether this frame is the next segment of its flow, and fits.
    pub fn admits(&self, frame: Frame, target: &RxTarget) -> bool {
        let Some(next) = Segment::of(frame, target) else { return false };
        let (ip, own, other) = (&self.ip, &self.bytes[..], next.frame);
        let sequence = |frame| be32(frame, ip.payload + TCP_SEQUENCE_AT);
        let options = ip.payload + TCP_LEN..self.data;
        (target.exit.tir, target.exit.flow_tag) == (self.target.exit.tir, self.target.exit.flow_tag)
            && (next.ip.payload, next.data) == (ip.payload, self.data)
            && own[..ip.start] == other[..ip.start]
            && (ip.addresses(own), ip.ports(own)) == (ip.addresses(other), ip.ports(other))
            && ip.traffic_class(own) == ip.traffic_class(other)
            && own[options.clone()] == other[options]
            && sequence(own).wrapping_add((own.len() - self.data) as u32) == sequence(other)
            && own.len() + next.data().len() <= self.room
    }

    /// Adds a segment that it [admits](Session::admits). True if that ends the session.
    pub fn append(&mut self, frame: Frame, target: &RxTarget, now: Duration) -> bool {
        let Some(next) = Segment::of(frame, target) else { return true };
        self.bytes.extend_from_slice(next.data());
        self.segments += 1;
        self.min_hop_limit = self.min_hop_limit.min(next.ip.hop_limit(next.frame));
        self.ack = be32(next.frame, next.ip.payload + TCP_ACK_AT);
        self.window = be16(next.frame, next.ip.payload + TCP_WINDOW_AT);
        self.pushes = next.pushes();
        self.deadline = now + Duration::from_micros(next.lro.timeout_micros.into());
        next.is_last() || self.segments == u8::MAX
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame { bytes: &self.bytes, parsed: &self.parsed }
    }

    /// Adds to the CQE of [`Session::frame`]. One segment alone is an ordinary frame.
    pub fn describe(&self, cqe: &mut Cqe) {
        if self.segments > 1 {
            cqe64::LRO_NUM_SEG.set(cqe, self.segments);
            cqe64::LRO_TCP_PSH.set(cqe, self.pushes);
            cqe64::LRO_MIN_TTL.set(cqe, self.min_hop_limit);
            cqe64::LRO_TCP_WIN.set(cqe, self.window);
            cqe64::LRO_ACK_SEQ_NUM.set(cqe, self.ack);
            cqe64::CHECK_SUM.set(cqe, checksum::sum_of(&self.bytes[self.data..]));
        }
    }
}
