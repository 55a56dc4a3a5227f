//! A request's body as WQE segments: the remote address, and the data or pointers to it.

use cxpmd_prm::{SEND_WQE_DS, wqe_inline_seg};

use super::buffer::Extent;
use super::request::Data;
use super::{Buffer, Domain, Operation, Refusal, Request, SendConfig};
use crate::rings::{NextWqe, Segment};

pub(super) const INLINE_HEADER: usize = wqe_inline_seg::BYTES;
/// The bytes that an atomic operation works on.
pub(super) const WORD: usize = size_of::<u64>();

/// Where a body is written: to a send ring, or to memory in which it waits for one.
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

/// Writes the bodies of the requests that a send queue can take, and refuses the others.
#[derive(Clone, Copy)]
pub(super) struct Encoder {
    pub domain: u32,
    max_inline: usize,
    max_segments: usize,
    max_message: u64,
    has_atomics: bool,
}

impl Encoder {
    pub fn new(domain: &Domain, config: &SendConfig, has_atomics: bool) -> Self {
        Self {
            domain: domain.id,
            max_inline: config.max_inline,
            max_segments: config.max_segments,
            max_message: domain.limits.max_message as u64,
            has_atomics,
        }
    }

    /// Writes from segment `at` on, and returns the next free one. An atomic operation still lacks
    /// its last segment, which says where its send queue wants the fetched word.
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
            Data::Span(span) => self.write_pointer(out, at, span.0)?,
            Data::Spans(spans) => self.write_pointers(out, at, spans.iter().map(|span| span.0))?,
            Data::Buffer(buffer) if buffer.is_chained() => {
                self.write_pointers(out, at, buffer.segments().map(Buffer::extent))?
            }
            Data::Buffer(buffer) => self.write_pointer(out, at, buffer.extent())?,
            Data::Operands(..) if !remote.address().is_multiple_of(WORD as u64) => {
                return Err(Refusal::Misaligned);
            }
            Data::Operands(..) if !self.has_atomics => return Err(Refusal::NoAtomics),
            &Data::Operands(swap_or_add, compare) => {
                out.write(at, Segment([swap_or_add.to_be(), compare.to_be()]));
                (at + 1, WORD as u64)
            }
        };
        if !is_send && len > remote.len() { Err(Refusal::PastRemoteEnd) } else { Ok(end) }
    }

    // Each of these returns the next free segment, and the bytes that the request moves.

    #[inline(always)]
    fn write_pointer(
        &self,
        out: &mut (impl Segments + ?Sized),
        at: usize,
        extent: Extent,
    ) -> Result<(usize, u64), Refusal> {
        if extent.domain != self.domain {
            return Err(Refusal::ForeignMemory);
        }
        // A length of 0 would mean 2 GiB.
        if extent.len == 0 {
            return Ok((at, 0));
        }
        out.write(at, extent.segment);
        Ok((at + 1, extent.len.into()))
    }

    #[inline(never)]
    fn write_pointers(
        &self,
        out: &mut (impl Segments + ?Sized),
        mut at: usize,
        extents: impl Iterator<Item = Extent>,
    ) -> Result<(usize, u64), Refusal> {
        let mut total = 0;
        for (count, extent) in extents.enumerate() {
            if count == self.max_segments {
                return Err(Refusal::TooManySegments);
            }
            let (next, len) = self.write_pointer(out, at, extent)?;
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
