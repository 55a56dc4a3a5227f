//! The requester's side of a queue pair: requests to WQEs, and CQEs to completions. RC and DC
//! differ here only in the address vector that a DC request carries.

use std::{hint, mem};

use cxpmd_prm::explain::Side;
use cxpmd_prm::{
    CqeOpcode, SEND_WQE_BB, SEND_WQE_DS, WqeControl, WqeOpcode, cqe64, wqe_ctrl_seg,
    wqe_ctrl_seg_dci, wqe_inline_seg,
};

use super::buffer::Extent;
use super::path::AddressVector;
use super::registration::Registration;
use super::request::Data;
use super::slot::{FETCHES, Label, SILENT, Slot};
use super::{Buffer, Completion, Operation, Refusal, Refused, Request, WorkError};
use crate::rings::{CompletionRing, Cqe, Segment, SendRing, Table};

const WORD: usize = size_of::<u64>();
const INLINE_HEADER: usize = wqe_inline_seg::BYTES;
const SIGNALLED: u8 = WqeControl::CQ_UPDATE.0;

/// The size of a send queue, and of the requests that it takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SendConfig {
    /// How many requests may be outstanding, rounded up to a power of two. The default is 128.
    pub depth: usize,
    /// The most bytes that a request inlines. The default is 64.
    pub max_inline: usize,
    /// The most buffers or spans of one request. The default is 4.
    pub max_segments: usize,
}

impl Default for SendConfig {
    fn default() -> Self {
        Self { depth: 128, max_inline: 64, max_segments: 4 }
    }
}

impl SendConfig {
    /// The segments that hold a request's data, at most.
    pub(super) fn data_segments(&self) -> usize {
        const ATOMIC_SEGMENTS: usize = 2;
        let inlined = (INLINE_HEADER + self.max_inline).div_ceil(SEND_WQE_DS);
        inlined.max(self.max_segments).max(ATOMIC_SEGMENTS)
    }

    /// The ring's blocks, enough for `depth` of the largest WQEs, so that only requests are counted.
    pub(super) fn blocks(&self, header_segments: usize) -> usize {
        let per_wqe =
            ((header_segments + self.data_segments()) * SEND_WQE_DS).div_ceil(SEND_WQE_BB);
        (self.depth.next_power_of_two() * per_wqe).next_power_of_two()
    }
}

/// Where a DC request goes.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub vector: &'a AddressVector,
    pub stream: u16,
    /// A pool's index for the peer.
    pub peer: Option<u32>,
}

/// Where atomic operations put the words that they fetch, one for each slot.
pub(super) struct FetchedWords {
    pub memory: Registration,
    /// A card that cannot write them in the host's order writes them as the wire has them.
    pub are_big_endian: bool,
}

pub(super) struct SendQueue {
    ring: SendRing,
    completions: CompletionRing,
    slots: Table<Slot>,
    posted: u32,
    /// The requests from `finished` to here have succeeded, and their CQEs are consumed.
    confirmed: u32,
    finished: u32,
    /// The depth while the queue takes requests, and else 0, so that one comparison does for both.
    limit: u32,
    domain: u32,
    max_inline: usize,
    max_segments: usize,
    max_message: u64,
    fetched: Option<FetchedWords>,
    /// What stopped it.
    error: Option<WorkError>,
}

impl SendQueue {
    /// A queue that takes no request until it is [opened](SendQueue::open).
    pub fn new(
        (ring, completions): (SendRing, CompletionRing),
        config: &SendConfig,
        domain: &super::Domain,
        fetched: Option<FetchedWords>,
    ) -> Self {
        let depth = config.depth.next_power_of_two();
        Self {
            ring,
            completions,
            slots: Table::new(depth),
            posted: 0,
            confirmed: 0,
            finished: 0,
            limit: 0,
            domain: domain.id,
            max_inline: config.max_inline,
            max_segments: config.max_segments,
            max_message: domain.limits.max_message as u64,
            fetched,
            error: None,
        }
    }

    pub fn open(&mut self) {
        self.limit = self.slots.len() as u32;
    }

    /// Takes no more requests. The first error is the one that is kept.
    #[cold]
    pub fn stop(&mut self, error: WorkError) {
        self.limit = 0;
        self.error.get_or_insert(error);
    }

    pub fn error(&self) -> Option<WorkError> {
        self.error
    }

    #[inline(always)]
    pub fn outstanding(&self) -> usize {
        self.posted.wrapping_sub(self.finished) as usize
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        (self.limit as usize).saturating_sub(self.outstanding())
    }

    /// The bytes that it keeps for its requests beside the rings.
    pub fn memory_len(&self) -> usize {
        size_of_val(&*self.slots)
            + self.fetched.as_ref().map_or(0, |words| words.memory.bytes.len())
    }

    pub fn outstanding_on(&self, stream: u16) -> usize {
        let counters = (0..self.outstanding() as u32).map(|age| self.finished.wrapping_add(age));
        counters.filter(|&counter| self.slots.at(counter).label.stream() == stream).count()
    }

    /// Writes a request's WQE, which the card sees at the next [`SendQueue::ring_doorbell`].
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        request: Request<'a>,
        to: Option<Destination<'_>>,
    ) -> Result<(), Refused<Request<'a>>> {
        if self.posted.wrapping_sub(self.finished) >= self.limit {
            return self.why_closed().of(request);
        }
        let extent = match &request.data {
            Data::Span(span) => span.0,
            Data::Buffer(buffer) if !buffer.is_chained() => buffer.extent(),
            _ => return self.write_request(request, to),
        };
        let is_send = request.operation == Operation::Send;
        // As `write_body` would, but with the sizes known when it is compiled.
        let most = if is_send { u64::MAX } else { request.remote.len() };
        if extent.domain != self.domain {
            hint::cold_path();
            return Refusal::ForeignMemory.of(request);
        }
        if u64::from(extent.len).wrapping_sub(1) >= most {
            hint::cold_path();
            return self.write_request(request, to);
        }
        let (remote, data) = (request.remote.segment(), extent.segment);
        self.post(
            request,
            to,
            #[inline(always)]
            |ring, opcode, options| match (to.map(|to| to.vector), is_send) {
                (None, true) => ring.push(opcode, options, [data]),
                (None, false) => ring.push(opcode, options, [remote, data]),
                (Some(&[a, b, c]), true) => ring.push(opcode, options, [a, b, c, data]),
                (Some(&[a, b, c]), false) => ring.push(opcode, options, [a, b, c, remote, data]),
            },
        );
        Ok(())
    }

    #[inline(always)]
    fn write_request<'a>(
        &mut self,
        request: Request<'a>,
        to: Option<Destination<'_>>,
    ) -> Result<(), Refused<Request<'a>>> {
        let segments = match self.write_body(&request, to) {
            Ok(segments) => segments,
            Err(reason) => return reason.of(request),
        };
        self.post(
            request,
            to,
            #[inline(always)]
            |ring, opcode, options| ring.commit_with(opcode, segments, options),
        );
        Ok(())
    }

    /// Records a request. `commit` ends its WQE, and gives its counter.
    #[inline(always)]
    fn post(
        &mut self,
        request: Request<'_>,
        to: Option<Destination<'_>>,
        commit: impl FnOnce(&mut SendRing, WqeOpcode, u64) -> u32,
    ) {
        let Request { operation, opcode, immediate, mut flags, tag, .. } = request;
        let peculiarity = match request.data {
            Data::Operands(..) => FETCHES,
            Data::Buffer(_) => 0,
            _ => u32::from(flags & SIGNALLED == 0) * SILENT,
        };
        if !self.posted & (self.limit - 1) >> 1 == 0 {
            flags |= SIGNALLED;
        }
        let (stream, peer) = to.map_or((0, None), |to| (to.stream, to.peer));
        let options = wqe_ctrl_seg_dci::DCI_STREAM_CHANNEL_ID.in_word(stream.into())
            | wqe_ctrl_seg::FM_CE_SE.in_word(flags.into());
        let slot = self.slots.at_mut(self.posted);
        self.posted = self.posted.wrapping_add(1);
        let counter =
            commit(&mut self.ring, opcode, u64::from(options) << 32 | u64::from(immediate));
        let expected = Cqe::summary_of(CqeOpcode::REQ, 0) | counter | peculiarity;
        (slot.tag, slot.label) = (tag, Label::new(expected, stream, operation));
        if let Some(peer) = peer {
            slot.peer = peer;
        }
        if let Some(buffer) = request.into_buffer() {
            // A free slot has no buffer, so there is none to drop.
            mem::forget(slot.buffer.replace(buffer));
        }
    }

    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        if self.ring.is_unrung() {
            self.ring.ring();
        }
    }

    #[cold]
    fn why_closed(&self) -> Refusal {
        match (self.limit, self.error) {
            (_, Some(_)) => Refusal::Failed,
            (0, None) => Refusal::NotConnected,
            _ => Refusal::Full,
        }
    }

    /// Writes all segments but the first, and returns how many there are with it.
    #[inline(always)]
    fn write_body(
        &mut self,
        request: &Request<'_>,
        to: Option<Destination<'_>>,
    ) -> Result<usize, Refusal> {
        let mut next = 1;
        if let Some(to) = to {
            self.ring.write_first_block(to.vector);
            next += to.vector.len();
        }
        let remote = request.remote;
        if request.operation != Operation::Send {
            self.ring.write(next, remote.segment());
            next += 1;
        }
        let (end, len) = match &request.data {
            Data::Inline(bytes) => self.write_inline(next, bytes)?,
            Data::Span(span) => self.write_pointer(next, span.0)?,
            Data::Spans(spans) => self.write_pointers(next, spans.iter().map(|span| span.0))?,
            Data::Buffer(buffer) if buffer.is_chained() => {
                self.write_pointers(next, buffer.segments().map(Buffer::extent))?
            }
            Data::Buffer(buffer) => self.write_pointer(next, buffer.extent())?,
            Data::Operands(..) if !remote.address().is_multiple_of(WORD as u64) => {
                return Err(Refusal::Misaligned);
            }
            &Data::Operands(swap_or_add, compare) => {
                self.write_atomic(next, swap_or_add, compare)?
            }
        };
        if request.operation != Operation::Send && len > remote.len() {
            Err(Refusal::PastRemoteEnd)
        } else {
            Ok(end)
        }
    }

    // Each of these writes from segment `at` on, and returns the next free segment and the bytes
    // that the request moves.

    #[inline(always)]
    fn write_pointer(&mut self, at: usize, extent: Extent) -> Result<(usize, u64), Refusal> {
        if extent.domain != self.domain {
            return Err(Refusal::ForeignMemory);
        }
        // A length of 0 would mean 2 GiB.
        if extent.len == 0 {
            return Ok((at, 0));
        }
        self.ring.write(at, extent.segment);
        Ok((at + 1, extent.len.into()))
    }

    #[inline(never)]
    fn write_pointers(
        &mut self,
        mut at: usize,
        extents: impl Iterator<Item = Extent>,
    ) -> Result<(usize, u64), Refusal> {
        let mut total = 0;
        for (count, extent) in extents.enumerate() {
            if count == self.max_segments {
                return Err(Refusal::TooManySegments);
            }
            let (next, len) = self.write_pointer(at, extent)?;
            (at, total) = (next, total + len);
        }
        if total > self.max_message { Err(Refusal::TooLong) } else { Ok((at, total)) }
    }

    #[inline(always)]
    fn write_inline(&mut self, mut at: usize, bytes: &[u8]) -> Result<(usize, u64), Refusal> {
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
        self.ring.write(at, Segment::from_bytes(first));
        let (whole, tail) = rest.as_chunks();
        for &chunk in whole {
            at += 1;
            self.ring.write(at, Segment::from_bytes(chunk));
        }
        if !tail.is_empty() {
            let mut last = [0; SEND_WQE_DS];
            last[..tail.len()].copy_from_slice(tail);
            at += 1;
            self.ring.write(at, Segment::from_bytes(last));
        }
        Ok((at + 1, bytes.len() as u64))
    }

    #[inline(always)]
    fn write_atomic(
        &mut self,
        at: usize,
        swap_or_add: u64,
        compare: u64,
    ) -> Result<(usize, u64), Refusal> {
        let memory = &self.fetched.as_ref().ok_or(Refusal::NoAtomics)?.memory;
        let address = memory.address() + (self.slots.index_of(self.posted) * WORD) as u64;
        let result = Segment::data(WORD as u32, memory.key, address);
        self.ring.write(at, Segment([swap_or_add.to_be(), compare.to_be()]));
        self.ring.write(at + 1, result);
        Ok((at + 2, WORD as u64))
    }

    /// The next completion, and the index that a pool gave its peer.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<(Completion, u32)> {
        let oldest = self.finished;
        if oldest == self.confirmed {
            let (expected, posted) = (self.slots.at(oldest).label.expected(), self.posted);
            if self.completions.summary() != expected || oldest == posted {
                self.completions.peek()?;
                hint::cold_path();
                let result = self.settle_oldest();
                self.confirmed = self.finished.wrapping_add(result.is_some().into());
                return result.map(|result| self.finish_settled(result));
            }
            self.confirmed = oldest.wrapping_add(1);
            self.completions.advance(1);
            if self.confirmed == posted || self.completions.peek().is_none() {
                let finished = self.finish(oldest, Ok(()), None);
                self.completions.release();
                return Some(finished);
            }
            self.confirm_more();
        }
        Some(self.finish(oldest, Ok(()), None))
    }

    /// Consumes the CQEs of all plain successes that follow, which is cheaper than one at a time.
    #[inline(never)]
    fn confirm_more(&mut self) {
        loop {
            let slots = &self.slots[self.slots.index_of(self.confirmed)..];
            let slots =
                &slots[..slots.len().min(self.posted.wrapping_sub(self.confirmed) as usize)];
            let count = self.completions.count_matching(slots, |slot| slot.label.expected());
            self.completions.advance(count);
            self.confirmed = self.confirmed.wrapping_add(count as u32);
            if count < slots.len() || self.confirmed == self.posted {
                return self.completions.release();
            }
        }
    }

    /// Passes over silent successes, and gives the result of the request after them, if the card
    /// has reported it. A CQE vouches for the success of every request before its own.
    #[inline(never)]
    fn settle_oldest(&mut self) -> Option<Result<(), WorkError>> {
        loop {
            let cqe = self.completions.peek()?;
            let expected = self.slots.at(self.finished).label.expected();
            let (start, is_silent) = ((expected as u16).swap_bytes(), expected & SILENT != 0);
            let ahead = (cqe.get(cqe64::WQE_COUNTER) as u16).wrapping_sub(start);
            let is_known =
                self.outstanding() > 0 && ahead < self.ring.produced().wrapping_sub(start);
            let result = match cqe.opcode() {
                CqeOpcode::REQ | CqeOpcode::REQ_ERR if is_known && ahead > 0 => Ok(()),
                CqeOpcode::REQ if is_known => {
                    self.consume_cqe();
                    Ok(())
                }
                CqeOpcode::REQ_ERR if is_known => {
                    let error = WorkError::from_cqe(cqe, Side::Requester);
                    self.consume_cqe();
                    Err(error)
                }
                _ => {
                    self.consume_cqe();
                    self.stop(WorkError::GARBLED);
                    self.slots.at_mut(self.finished).buffer = None;
                    return (self.outstanding() > 0).then_some(Err(WorkError::GARBLED));
                }
            };
            if result.is_err() || !is_silent {
                return Some(result);
            }
            self.finished = self.finished.wrapping_add(1);
        }
    }

    #[inline(always)]
    fn consume_cqe(&mut self) {
        self.completions.advance(1);
        self.completions.release();
    }

    #[inline(always)]
    fn finish_settled(&mut self, result: Result<(), WorkError>) -> (Completion, u32) {
        let has_word =
            self.slots.at(self.finished).label.expected() & FETCHES != 0 && result.is_ok();
        let previous =
            if has_word { self.fetched_word(self.slots.index_of(self.finished)) } else { None };
        self.finish(self.finished, result, previous)
    }

    /// `oldest` is `self.finished`, which the caller has at hand.
    #[inline(always)]
    fn finish(
        &mut self,
        oldest: u32,
        result: Result<(), WorkError>,
        previous: Option<u64>,
    ) -> (Completion, u32) {
        let slot = self.slots.at_mut(oldest);
        self.finished = oldest.wrapping_add(1);
        let Slot { tag, peer, label, .. } = *slot;
        let (stream, operation) = (label.stream(), label.operation());
        // Unlike `take`, this stores nothing if there is none.
        let buffer = slot.buffer.take_if(|_| true);
        (Completion { result, tag, operation, buffer, previous, stream }, peer)
    }

    #[inline(always)]
    fn fetched_word(&self, index: usize) -> Option<u64> {
        let fetched = self.fetched.as_ref()?;
        let mut word = [0; WORD];
        fetched.memory.bytes.read(index * WORD, &mut word);
        Some(if fetched.are_big_endian {
            u64::from_be_bytes(word)
        } else {
            u64::from_ne_bytes(word)
        })
    }

    /// Once the card has reset the queue pair: each request that is left, with the result that the
    /// card gave before the reset or else as flushed. At `None` the queue is as new.
    pub fn poll_after_reset(&mut self) -> Option<(Completion, u32)> {
        while self.finished != self.confirmed || self.completions.peek().is_some() {
            if let Some(reported) = self.poll() {
                return Some(reported);
            }
        }
        if self.outstanding() > 0 {
            self.confirmed = self.confirmed.wrapping_add(1);
            return Some(self.finish(self.finished, Err(WorkError::ABANDONED), None));
        }
        self.ring.restart();
        (self.limit, self.error) = (0, None);
        None
    }
}
