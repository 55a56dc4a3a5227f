//! Transport packets: the base header, and the extended headers that each opcode has.
//!
//! RC and UD are InfiniBand's. Of DC only the opcodes and the headers' lengths are public, so what
//! those headers hold is the model's own.

use super::path::Path;

pub(super) const BASE_HEADER_LEN: usize = 12;
/// The opcode of a congestion notification packet.
pub(super) const CONGESTION_NOTICE: u8 = 0x81;
/// The byte of the base header that switches mark congestion in.
pub(super) const CONGESTION_BYTE: usize = 4;
/// Sequence numbers, like the numbers of queue pairs, have 24 bits.
const MASK_24: u32 = 0xff_ffff;
/// RoCE has only the default partition.
pub(super) const DEFAULT_PARTITION: u16 = 0xffff;
const FULL_MEMBER: u16 = 0x8000;
const OPERATION_BITS: u8 = 0x1f;
const PAYLOAD_ALIGN: usize = 4;

mod base {
    use cxpmd_prm::Bits;

    pub const OPCODE: Bits = Bits::new(0, 8);
    pub const SOLICITED: Bits = Bits::new(8, 1);
    pub const MIGRATED: Bits = Bits::new(9, 1);
    pub const PADDING: Bits = Bits::new(10, 2);
    pub const VERSION: Bits = Bits::new(12, 4);
    pub const PARTITION: Bits = Bits::new(16, 16);
    pub const QP: Bits = Bits::new(40, 24);
    pub const WANTS_ACK: Bits = Bits::new(64, 1);
    pub const PSN: Bits = Bits::new(72, 24);
}

/// A packet's place in its connection. Unlike the 24 bits on the wire, it never wraps.
pub(super) type Psn = u64;

/// The place of a connection's first packet, which leaves room to count back from.
pub(super) fn first_psn(on_wire: u32) -> Psn {
    Psn::from(on_wire) + Psn::from(MASK_24) + 1
}

/// The place nearest to `near` that has these low 24 bits.
#[inline]
pub(super) fn psn_near(near: Psn, on_wire: u32) -> Psn {
    let distance = (on_wire.wrapping_sub(near as u32) << 8).cast_signed() >> 8;
    near.wrapping_add_signed(distance.into())
}

/// How many packets a message takes.
#[inline]
pub(super) fn packets_for(len: usize, mtu: usize) -> u64 {
    len.div_ceil(mtu).max(1) as u64
}

/// The top three bits of an opcode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Service {
    #[default]
    Reliable = 0x00,
    Dynamic = 0x40,
    Datagram = 0x60,
}

/// Which part of its message a packet is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    First,
    Middle,
    Last,
    Only,
}

impl Part {
    #[inline]
    pub fn of(starts: bool, ends: bool) -> Self {
        [[Self::Middle, Self::Last], [Self::First, Self::Only]][usize::from(starts)]
            [usize::from(ends)]
    }

    pub fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    pub fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// What the word that may end a message's headers is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extra {
    None,
    Immediate,
    Invalidate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Operation {
    Send(Part, Extra),
    Write(Part, Extra),
    Read,
    CompareSwap,
    FetchAdd,
    ReadResponse(Part),
    #[default]
    Ack,
    AtomicAck,
    Connect,
    /// It has the opcode of `Connect`, and the solicited bit.
    Disconnect,
}

/// By the low five bits of the opcode.
const OPERATIONS: [Operation; 24] = {
    use Operation::*;
    [
        Send(Part::First, Extra::None),
        Send(Part::Middle, Extra::None),
        Send(Part::Last, Extra::None),
        Send(Part::Last, Extra::Immediate),
        Send(Part::Only, Extra::None),
        Send(Part::Only, Extra::Immediate),
        Write(Part::First, Extra::None),
        Write(Part::Middle, Extra::None),
        Write(Part::Last, Extra::None),
        Write(Part::Last, Extra::Immediate),
        Write(Part::Only, Extra::None),
        Write(Part::Only, Extra::Immediate),
        Read,
        ReadResponse(Part::First),
        ReadResponse(Part::Middle),
        ReadResponse(Part::Last),
        ReadResponse(Part::Only),
        Ack,
        AtomicAck,
        CompareSwap,
        FetchAdd,
        Connect,
        Send(Part::Last, Extra::Invalidate),
        Send(Part::Only, Extra::Invalidate),
    ]
};

impl Operation {
    pub fn is_response(self) -> bool {
        matches!(self, Self::ReadResponse(_) | Self::Ack | Self::AtomicAck)
    }

    fn code(self) -> u8 {
        let listed = if self == Self::Disconnect { Self::Connect } else { self };
        let code = OPERATIONS.iter().position(|&known| known == listed);
        code.map_or(OPERATION_BITS, |code| code as u8)
    }
}

/// What an acknowledgement says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Syndrome(pub u8);

impl Syndrome {
    /// With the credit count that captured acknowledgements of real cards have.
    pub const ACK: Self = Self(0x00);
    pub const SEQUENCE_ERROR: Self = Self(0x60);
    pub const INVALID_REQUEST: Self = Self(0x61);
    pub const ACCESS_ERROR: Self = Self(0x62);
    pub const OPERATION_ERROR: Self = Self(0x63);
    const NOT_READY: u8 = 0x20;
    const VALUE_BITS: u8 = 0x1f;

    pub fn not_ready(timer: u8) -> Self {
        Self(Self::NOT_READY | timer)
    }

    pub fn is_ack(self) -> bool {
        self.0 & !Self::VALUE_BITS == 0
    }

    /// The timer's code, if the receiver was not ready.
    pub fn rnr_timer(self) -> Option<u8> {
        (self.0 & !Self::VALUE_BITS == Self::NOT_READY).then_some(self.0 & Self::VALUE_BITS)
    }
}

/// Which DC connection a packet is of. Each end picks one of the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tags {
    pub initiator: u32,
    pub target: u32,
}

/// Every header that a packet may have. Its operation says which it has.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Packet {
    pub service: Service,
    pub operation: Operation,
    pub solicited: bool,
    pub wants_ack: bool,
    pub qp: u32,
    pub psn: u32,
    pub tags: Tags,
    /// A datagram's Q_Key, or a DC target's access key.
    pub access_key: u64,
    pub source_qp: u32,
    /// The code of a connecting initiator's timeout.
    pub timeout: u8,
    pub address: u64,
    pub rkey: u32,
    pub len: u32,
    /// What is swapped in or added; in the answer, what was there.
    pub operand: u64,
    pub compare: u64,
    pub syndrome: Syndrome,
    /// How many messages the responder has finished.
    pub messages: u32,
    /// Immediate data, or the key to invalidate.
    pub extra: u32,
}

impl Packet {
    /// Passes each field behind the base header, with its length in bytes, through `each`.
    #[inline]
    fn extended_headers(&mut self, mut each: impl FnMut(u64, usize) -> u64) {
        use Operation::*;
        macro_rules! fields {
            ($($($field:tt).+: $len:literal),*) => {{
                $(self.$($field).+ = each(self.$($field).+.into(), $len) as _;)*
            }};
        }
        match self.service {
            Service::Reliable => {}
            Service::Dynamic => fields!(tags.initiator: 4, tags.target: 4),
            Service::Datagram => fields!(access_key: 4, source_qp: 4),
        }
        match self.operation {
            Write(Part::First | Part::Only, _) | Read => fields!(address: 8, rkey: 4, len: 4),
            CompareSwap | FetchAdd => fields!(address: 8, rkey: 4, operand: 8, compare: 8),
            Send(..) | Write(..) | ReadResponse(Part::Middle) | Disconnect => {}
            ReadResponse(_) | Ack => fields!(syndrome.0: 1, messages: 3),
            AtomicAck => fields!(syndrome.0: 1, messages: 3, operand: 8),
            Connect => fields!(access_key: 8, source_qp: 4, timeout: 4),
        }
        if matches!(self.operation, Send(_, extra) | Write(_, extra) if extra != Extra::None) {
            fields!(extra: 4);
        }
    }

    /// Appends the headers and `len` bytes of payload, padded. Says where the payload is.
    #[inline]
    pub fn write(mut self, out: &mut Vec<u8>, len: usize) -> std::ops::Range<usize> {
        let padded = len.next_multiple_of(PAYLOAD_ALIGN);
        let mut header = [0; BASE_HEADER_LEN];
        base::OPCODE.set(&mut header, self.service as u8 | self.operation.code());
        base::SOLICITED.set(&mut header, self.solicited || self.operation == Operation::Disconnect);
        base::MIGRATED.set(&mut header, true);
        base::PADDING.set(&mut header, (padded - len) as u8);
        base::PARTITION.set(&mut header, DEFAULT_PARTITION);
        base::QP.set(&mut header, self.qp);
        base::WANTS_ACK.set(&mut header, self.wants_ack);
        base::PSN.set(&mut header, self.psn);
        out.extend_from_slice(&header);
        self.extended_headers(|value, len| {
            out.extend_from_slice(&value.to_be_bytes()[size_of::<u64>() - len..]);
            value
        });
        let start = out.len();
        out.resize(start + padded, 0);
        start..start + len
    }

    /// The headers and the payload, unless the packet is malformed or of a kind that is unknown.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (header, rest) = bytes.split_at_checked(BASE_HEADER_LEN)?;
        let (opcode, solicited) = (base::OPCODE.get(header) as u8, base::SOLICITED.is_set(header));
        let service = [Service::Reliable, Service::Dynamic, Service::Datagram]
            .into_iter()
            .find(|&service| service as u8 == opcode & !OPERATION_BITS)?;
        let operation = match (service, *OPERATIONS.get(usize::from(opcode & OPERATION_BITS))?) {
            (Service::Dynamic, Operation::Connect) if solicited => Operation::Disconnect,
            (Service::Reliable, Operation::Connect) => return None,
            (
                Service::Datagram,
                send @ Operation::Send(Part::Only, Extra::None | Extra::Immediate),
            ) => send,
            (Service::Datagram, _) => return None,
            (_, operation) => operation,
        };
        let partition = base::PARTITION.get(header) as u16 | FULL_MEMBER;
        if partition != DEFAULT_PARTITION || base::VERSION.is_set(header) {
            return None;
        }
        let mut packet = Self {
            service,
            operation,
            solicited,
            wants_ack: base::WANTS_ACK.is_set(header),
            qp: base::QP.get32(header),
            psn: base::PSN.get32(header),
            ..Self::default()
        };
        let mut at = 0;
        packet.extended_headers(|_, len| {
            at += len;
            let field = rest.get(at - len..at).unwrap_or_default();
            field.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
        });
        packet.source_qp &= MASK_24;
        let end = rest.len().checked_sub(base::PADDING.get(header) as usize)?;
        Some((packet, rest.get(at..end)?))
    }
}

/// The other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Peer {
    pub path: Path,
    pub service: Service,
    pub qp: u32,
    pub tags: Tags,
}

impl Peer {
    /// The start of a packet to it.
    #[inline]
    pub fn packet(&self, operation: Operation, psn: Psn) -> Packet {
        let &Self { service, qp, tags, .. } = self;
        Packet { service, operation, qp, psn: psn as u32 & MASK_24, tags, ..Packet::default() }
    }
}

/// A packet that has arrived whole.
pub(super) struct Arrival<'a> {
    pub path: &'a Path,
    pub network_header: &'a [u8],
    pub packet: Packet,
    pub payload: &'a [u8],
}
