//! Transport packets: the BTH, and the extended headers (RETH, AETH and others) of each opcode.
//!
//! RC and UD are InfiniBand's. Of DC only the opcodes and the headers' lengths are public, so what
//! those headers hold is the model's own. So are the opcodes and headers of masked atomics.

use super::atomic::Operands;
use super::path::Path;

pub(super) const BTH_LEN: usize = 12;
/// The opcode of a CNP (congestion notification packet).
pub(super) const CNP_OPCODE: u8 = 0x81;
/// The byte of the BTH with the FECN and BECN bits, which switches may set.
pub(super) const FECN_BECN_BYTE: usize = 4;
/// PSNs, like QP numbers, have 24 bits on the wire.
const MASK_24: u32 = 0xff_ffff;
/// RoCE has only the default partition.
pub(super) const DEFAULT_PKEY: u16 = 0xffff;
const FULL_MEMBER: u16 = 0x8000;
const OPERATION_BITS: u8 = 0x1f;
const PAYLOAD_ALIGN: usize = 4;

mod bth {
    use cxpmd_prm::Bits;

    pub const OPCODE: Bits = Bits::new(0, 8);
    pub const SOLICITED: Bits = Bits::new(8, 1);
    pub const MIGRATED: Bits = Bits::new(9, 1);
    pub const PADDING: Bits = Bits::new(10, 2);
    pub const VERSION: Bits = Bits::new(12, 4);
    pub const PKEY: Bits = Bits::new(16, 16);
    pub const QP: Bits = Bits::new(40, 24);
    pub const ACK_REQ: Bits = Bits::new(64, 1);
    pub const PSN: Bits = Bits::new(72, 24);
}

/// A PSN extended to 64 bits, so that it never wraps and can be compared directly.
pub(super) type Psn = u64;

/// Extends a connection's first PSN. It starts one wrap up, so that earlier PSNs stay above zero.
pub(super) fn first_psn(on_wire: u32) -> Psn {
    Psn::from(on_wire) + Psn::from(MASK_24) + 1
}

/// Extends a PSN from the wire to the value nearest to `near`.
#[inline]
pub(super) fn psn_near(near: Psn, on_wire: u32) -> Psn {
    // The shifts sign-extend the 24-bit difference.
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
    Rc = 0x00,
    Dc = 0x40,
    Ud = 0x60,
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
        match (starts, ends) {
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    pub fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    pub fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// Which optional header ends a message's headers: ImmDt or IETH.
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
    MaskedCompareSwap,
    MaskedFetchAdd,
    ReadResponse(Part),
    #[default]
    Ack,
    AtomicAck,
    Connect,
    /// It has the opcode of `Connect`, and the solicited bit.
    Disconnect,
}

/// By the low five bits of the opcode.
const OPERATIONS: [Operation; 26] = {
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
        MaskedCompareSwap,
        MaskedFetchAdd,
    ]
};

impl Operation {
    pub fn is_response(self) -> bool {
        matches!(self, Self::ReadResponse(_) | Self::Ack | Self::AtomicAck)
    }

    pub fn is_atomic(self) -> bool {
        use Operation::*;
        matches!(self, CompareSwap | FetchAdd | MaskedCompareSwap | MaskedFetchAdd)
    }

    fn code(self) -> u8 {
        let listed = if self == Self::Disconnect { Self::Connect } else { self };
        let code = OPERATIONS.iter().position(|&known| known == listed);
        code.map_or(OPERATION_BITS, |code| code as u8)
    }
}

/// The syndrome of an AETH: an ACK, an RNR NAK or a NAK.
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

    /// The timer's code, if it is an RNR NAK.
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
    pub ack_req: bool,
    pub qp: u32,
    pub psn: u32,
    pub tags: Tags,
    /// A datagram's Q_Key, or a DCT's access key.
    pub access_key: u64,
    pub source_qp: u32,
    /// The code of a connecting initiator's timeout.
    pub timeout: u8,
    pub address: u64,
    pub rkey: u32,
    pub len: u32,
    pub operands: Operands,
    pub syndrome: Syndrome,
    /// The MSN: how many messages the responder has finished.
    pub msn: u32,
    /// Immediate data, or the key to invalidate.
    pub extra: u32,
}

impl Packet {
    /// Calls `each` with the value and the length in bytes of every field after the BTH, in wire
    /// order, and stores what it returns. So this one list serves both writing and reading.
    #[inline]
    fn extended_headers(&mut self, mut each: impl FnMut(u64, usize) -> u64) {
        use Operation::*;
        macro_rules! fields {
            ($($($field:tt).+: $len:literal),*) => {{
                $(self.$($field).+ = each(self.$($field).+.into(), $len) as _;)*
            }};
        }
        match self.service {
            Service::Rc => {}
            Service::Dc => fields!(tags.initiator: 4, tags.target: 4),
            Service::Ud => fields!(access_key: 4, source_qp: 4),
        }
        match self.operation {
            Write(Part::First | Part::Only, _) | Read => fields!(address: 8, rkey: 4, len: 4),
            CompareSwap | FetchAdd => {
                fields!(address: 8, rkey: 4, operands.swap_add: 8, operands.compare: 8);
            }
            MaskedCompareSwap | MaskedFetchAdd => {
                fields!(address: 8, rkey: 4, operands.swap_add: 8, operands.compare: 8);
                fields!(operands.mask: 8, operands.compare_mask: 8, len: 4);
            }
            Send(..) | Write(..) | ReadResponse(Part::Middle) | Disconnect => {}
            ReadResponse(_) | Ack => fields!(syndrome.0: 1, msn: 3),
            AtomicAck => fields!(syndrome.0: 1, msn: 3, operands.swap_add: 8),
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
        let mut header = [0; BTH_LEN];
        bth::OPCODE.set(&mut header, self.service as u8 | self.operation.code());
        bth::SOLICITED.set(&mut header, self.solicited || self.operation == Operation::Disconnect);
        bth::MIGRATED.set(&mut header, true);
        bth::PADDING.set(&mut header, (padded - len) as u8);
        bth::PKEY.set(&mut header, DEFAULT_PKEY);
        bth::QP.set(&mut header, self.qp);
        bth::ACK_REQ.set(&mut header, self.ack_req);
        bth::PSN.set(&mut header, self.psn);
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
        let (header, rest) = bytes.split_at_checked(BTH_LEN)?;
        let (opcode, solicited) = (bth::OPCODE.get(header) as u8, bth::SOLICITED.is_set(header));
        let service = [Service::Rc, Service::Dc, Service::Ud]
            .into_iter()
            .find(|&service| service as u8 == opcode & !OPERATION_BITS)?;
        let operation = match (service, *OPERATIONS.get(usize::from(opcode & OPERATION_BITS))?) {
            (Service::Dc, Operation::Connect) if solicited => Operation::Disconnect,
            (Service::Rc, Operation::Connect) => return None,
            (Service::Ud, send @ Operation::Send(Part::Only, Extra::None | Extra::Immediate)) => {
                send
            }
            (Service::Ud, _) => return None,
            (_, operation) => operation,
        };
        let pkey = bth::PKEY.get(header) as u16 | FULL_MEMBER;
        if pkey != DEFAULT_PKEY || bth::VERSION.is_set(header) {
            return None;
        }
        let mut packet = Self {
            service,
            operation,
            solicited,
            ack_req: bth::ACK_REQ.is_set(header),
            qp: bth::QP.get32(header),
            psn: bth::PSN.get32(header),
            ..Self::default()
        };
        let mut at = 0;
        packet.extended_headers(|_, len| {
            at += len;
            let field = rest.get(at - len..at).unwrap_or_default();
            field.iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
        });
        packet.source_qp &= MASK_24;
        let end = rest.len().checked_sub(bth::PADDING.get(header) as usize)?;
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
    /// A packet to it, with only the BTH and the DC tags set.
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
