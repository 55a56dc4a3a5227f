//! Encodes the *body* of a send WQE: the remote address segment, and then the inline data, the data
//! segments or the atomic operands.

use cxpmd_prm::{MaskedAtomicSize, SEND_WQE_DS, WqeOpcode, wqe_inline_seg};

use super::request::Data;
use super::sge::Sge;
use super::{Buffer, Domain, Operation, Refusal, Request, SendConfig, TransportLimits};
use crate::rings::{NextWqe, Segment};

pub(super) const INLINE_HEADER: usize = wqe_inline_seg::BYTES;
/// The most bytes that an atomic operation works on.
pub(super) const ATOMIC_BYTES: usize = size_of::<u64>();

/// The bytes that an atomic WR with this `opmod` works on.
#[inline(always)]
pub(super) fn atomic_bytes(opmod: u8) -> usize {
    if opmod == MaskedAtomicSize::BYTES_4.0 { size_of::<u32>() } else { ATOMIC_BYTES }
}

/// Where a body is written: a send ring, or a pool's backlog.
pub(super) trait Segments {
    fn write(&mut self, at: usize, segment: Segment);
}

impl Segments for NextWqe<'_> {
    #[inline(always)]
    fn write(&mut self, at: usize, segment: Segment) {
        NextWqe::write(self, at, segment);
    }
}

impl Segments for [Segment] {
    #[inline(always)]
    fn write(&mut self, at: usize, segment: Segment) {
        self[at] = segment;
    }
}

/// Checks a WR against one send queue's limits, and writes its body.
#[derive(Clone, Copy)]
pub(super) struct Encoder {
    pub domain: u32,
    pub max_inline: usize,
    max_sge: u32,
    max_read_sge: u32,
    max_message: u64,
    has_atomics: bool,
    has_masked_atomics: bool,
    /// Whether each WR's share of the ring holds a masked compare-and-swap of 8 bytes.
    fits_masked_swap: bool,
}

impl Encoder {
    pub fn new(
        domain: &Domain,
        config: &SendConfig,
        limits: &TransportLimits,
        has_atomics: bool,
    ) -> Self {
        Self {
            domain: domain.id,
            max_inline: config.max_inline,
            max_sge: config.max_segments as u32,
            max_read_sge: config.max_segments.min(limits.max_read_segments) as u32,
            max_message: domain.limits.max_message as u64,
            has_atomics,
            has_masked_atomics: limits.masked_atomics,
            fits_masked_swap: limits.fits_masked_swap(config),
        }
    }

    /// Writes the body from segment `at` on, and returns the index after its last segment. For an
    /// atomic WR the send queue must add the data segment for the result.
    #[inline(always)]
    pub fn write(
        &self,
        out: &mut (impl Segments + ?Sized),
        mut at: usize,
        request: &Request<'_>,
    ) -> Result<usize, Refusal> {
        let (remote, is_send) = (request.remote, request.operation == Operation::Send);
        if !is_send {
            out.write(at, remote.segment());
            at += 1;
        }
        let (end, len) = match &request.data {
            Data::Inline(bytes) => self.write_inline(out, at, bytes)?,
            Data::Span(span) => self.write_sge(out, at, span.0)?,
            Data::Spans(spans) => {
                self.write_sges(out, at, request.operation, spans.iter().map(|span| span.0))?
            }
            Data::Buffer(buffer) if buffer.is_chained() => {
                self.write_chain(out, at, request.operation, buffer)?
            }
            Data::Buffer(buffer) => self.write_sge(out, at, buffer.sge())?,
            &Data::Operands(first, second) => {
                let (kind, operands) = ((request.opcode, request.opmod), [first, second]);
                self.write_operands(out, at, remote.address(), kind, operands)?
            }
        };
        if !is_send && len > remote.len() { Err(Refusal::PastRemoteEnd) } else { Ok(end) }
    }

    // Each of these returns the index after its last segment, and the message's length in bytes.

    #[inline(always)]
    fn write_operands(
        &self,
        out: &mut (impl Segments + ?Sized),
        at: usize,
        address: u64,
        (opcode, opmod): (WqeOpcode, u8),
        [first, second]: [u64; 2],
    ) -> Result<(usize, u64), Refusal> {
        let len = atomic_bytes(opmod) as u64;
        if address & (len - 1) != 0 {
            return Err(Refusal::Misaligned);
        } else if !self.has_atomics {
            return Err(Refusal::NoAtomics);
        } else if opmod != 0 && !self.has_masked_atomics {
            return Err(Refusal::NoMaskedAtomics);
        }
        if (opcode, opmod) != (WqeOpcode::ATOMIC_MASKED_CS, MaskedAtomicSize::BYTES_8.0) {
            out.write(at, Segment([first.to_be(), second.to_be()]));
            return Ok((at + 1, len));
        }
        if !self.fits_masked_swap {
            return Err(Refusal::NoRoomForMasks);
        }
        let (swap, swap_mask) = (first.to_be(), second.to_be());
        out.write(at, Segment([swap, 0]));
        out.write(at + 1, Segment([swap_mask, 0]));
        Ok((at + 2, len))
    }

    #[inline(always)]
    fn write_sge(
        &self,
        out: &mut (impl Segments + ?Sized),
        at: usize,
        sge: Sge,
    ) -> Result<(usize, u64), Refusal> {
        if sge.domain != self.domain {
            return Err(Refusal::ForeignMemory);
        }
        // An empty SGE is left out, since the card reads a byte count of 0 as 2 GiB.
        if sge.len == 0 {
            return Ok((at, 0));
        }
        out.write(at, sge.segment);
        Ok((at + 1, sge.len.into()))
    }

    #[inline(never)]
    fn write_chain(
        &self,
        out: &mut (impl Segments + ?Sized),
        at: usize,
        operation: Operation,
        chain: &Buffer,
    ) -> Result<(usize, u64), Refusal> {
        match (chain.has_shared_bytes(), operation) {
            (false, _) => self.write_sges(out, at, operation, chain.segments().map(Buffer::sge)),
            (true, Operation::Read) => Err(Refusal::SharedBytes),
            (true, _) => self.write_sges(out, at, operation, chain.sges_to_send()),
        }
    }

    #[inline(never)]
    fn write_sges(
        &self,
        out: &mut (impl Segments + ?Sized),
        mut at: usize,
        operation: Operation,
        sges: impl Iterator<Item = Sge>,
    ) -> Result<(usize, u64), Refusal> {
        let max_sge = if operation == Operation::Read { self.max_read_sge } else { self.max_sge };
        let mut total = 0;
        for (count, sge) in sges.enumerate() {
            if count == max_sge as usize {
                return Err(Refusal::TooManySegments);
            }
            let (next, len) = self.write_sge(out, at, sge)?;
            (at, total) = (next, total + len);
        }
        if total > self.max_message { Err(Refusal::TooLong) } else { Ok((at, total)) }
    }

    #[inline(always)]
    fn write_inline(
        &self,
        out: &mut (impl Segments + ?Sized),
        mut at: usize,
        bytes: &[u8],
    ) -> Result<(usize, u64), Refusal> {
        if bytes.len() > self.max_inline {
            return Err(Refusal::InlineTooLong);
        }
        if bytes.is_empty() {
            return Ok((at, 0));
        }
        let header = wqe_inline_seg::INLINE.in_word(1) | bytes.len() as u32;
        let (head, rest) = bytes.split_at(bytes.len().min(SEND_WQE_DS - INLINE_HEADER));
        let mut first = [0; SEND_WQE_DS];
        first[..INLINE_HEADER].copy_from_slice(&header.to_be_bytes());
        first[INLINE_HEADER..][..head.len()].copy_from_slice(head);
        out.write(at, Segment::from_bytes(first));
        let (whole, tail) = rest.as_chunks();
        for &chunk in whole {
            at += 1;
            out.write(at, Segment::from_bytes(chunk));
        }
        if !tail.is_empty() {
            let mut last = [0; SEND_WQE_DS];
            last[..tail.len()].copy_from_slice(tail);
            at += 1;
            out.write(at, Segment::from_bytes(last));
        }
        Ok((at + 1, bytes.len() as u64))
    }
}
