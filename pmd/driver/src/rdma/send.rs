//! The requester's side of a queue pair: requests to WQEs, and CQEs to completions. RC and DC
//! differ here only in the address vector that a DC request carries.

use std::sync::Arc;
use std::{hint, mem};

use cxpmd_prm::explain::Side;
use cxpmd_prm::{
    CqeOpcode, SEND_WQE_BB, SEND_WQE_DS, WqeControl, WqeOpcode, cqe64, err_cqe, wqe_ctrl_seg,
    wqe_ctrl_seg_dci,
};

use super::path::AddressVector;
use super::registration::Registration;
use super::request::{Data, Head};
use super::slot::{FETCHES, Label, SILENT, Slot};
use super::wqe::{Encoder, INLINE_HEADER, WORD};
use super::{Buffer, Completion, Operation, Refusal, Refused, Request, WorkError};
use crate::control::Object;
use crate::rings::{CompletionRing, Cqe, Segment, SendRing, Table};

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
    pub encoder: Encoder,
    fetched: Option<FetchedWords>,
    /// What stopped it.
    error: Option<WorkError>,
    /// A chain of the buffers of requests that ended without the card's word that it was done.
    withheld: Option<Buffer>,
    queue_pair: Arc<Object>,
}

impl SendQueue {
    /// A queue that takes no request until it is [opened](SendQueue::open).
    pub fn new(
        queue_pair: Arc<Object>,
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
            encoder: Encoder::new(domain, config, fetched.is_some()),
            fetched,
            error: None,
            withheld: None,
            queue_pair,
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
        size_of_val(&*self.slots) + self.fetched.as_ref().map_or(0, |words| words.memory.len)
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
        // As the encoder would, but with the sizes known when it is compiled.
        let most = if is_send { u64::MAX } else { request.remote.len() };
        if extent.domain != self.encoder.domain {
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
        let at = self.write_address(to.map(|to| to.vector));
        let mut end = match self.encoder.write(&mut self.ring.next_wqe(), at, &request) {
            Ok(end) => end,
            Err(reason) => return reason.of(request),
        };
        if let Data::Operands(..) = request.data {
            end = self.point_to_fetched_word(end);
        }
        self.post(
            request,
            to,
            #[inline(always)]
            |ring, opcode, options| ring.commit_with(opcode, end, options),
        );
        Ok(())
    }

    /// Writes the WQE of a DC request whose `body` this queue's encoder has made. The queue must
    /// have room.
    #[inline(always)]
    pub fn enqueue_encoded(
        &mut self,
        head: Head,
        body: &[Segment],
        buffer: Option<Buffer>,
        vector: &AddressVector,
    ) {
        debug_assert!(self.room() > 0);
        let fetches = matches!(head.operation, Operation::CompareAndSwap | Operation::FetchAndAdd);
        if let (&[first, second], &[a, b, c], false) = (body, vector, fetches) {
            return self.record(
                (head, buffer),
                0,
                0,
                #[inline(always)]
                |ring, opcode, options| ring.push(opcode, options, [a, b, c, first, second]),
            );
        }
        let (mut end, mut wqe) = (self.write_address(Some(vector)), self.ring.next_wqe());
        for &segment in body {
            wqe.write(end, segment);
            end += 1;
        }
        if fetches {
            end = self.point_to_fetched_word(end);
        }
        self.record(
            (head, buffer),
            0,
            u32::from(fetches) * FETCHES,
            #[inline(always)]
            |ring, opcode, options| ring.commit_with(opcode, end, options),
        );
    }

    /// The reverse, for the DC request whose completion was polled last: copies its body from the
    /// ring, and returns its head and the body's length.
    pub fn copy_last_polled(&self, body: &mut [Segment]) -> (Head, usize) {
        let Slot { tag, label, .. } = *self.slots.at(self.finished.wrapping_sub(1));
        let control = self.ring.read(label.counter(), 0).to_bytes();
        let head = Head {
            tag,
            immediate: wqe_ctrl_seg::IMM.get32(&control),
            opcode: WqeOpcode::read(wqe_ctrl_seg::OPCODE, &control),
            flags: wqe_ctrl_seg::FM_CE_SE.get32(&control) as u8,
            operation: label.operation(),
        };
        let first = 1 + size_of::<AddressVector>() / SEND_WQE_DS;
        let others = first + usize::from(label.expected() & FETCHES != 0);
        let len = (wqe_ctrl_seg::DS.get(&control) as usize).saturating_sub(others).min(body.len());
        for (at, segment) in body[..len].iter_mut().enumerate() {
            *segment = self.ring.read(label.counter(), first + at);
        }
        (head, len)
    }

    /// Returns the segment at which the next WQE's body starts.
    #[inline(always)]
    fn write_address(&mut self, vector: Option<&AddressVector>) -> usize {
        let Some(vector) = vector else { return 1 };
        self.ring.write_first_block(vector);
        1 + vector.len()
    }

    /// Writes the last segment of an atomic operation, and returns the next free one.
    #[inline(always)]
    fn point_to_fetched_word(&mut self, at: usize) -> usize {
        let fetched = self.fetched.as_ref().expect("the encoder refuses atomics without them");
        let (key, index) = (&fetched.memory.key, self.slots.index_of(self.posted));
        self.ring
            .write(at, Segment::data(WORD as u32, key.lkey, key.address + (index * WORD) as u64));
        at + 1
    }

    /// Records a request. `commit` ends its WQE, and gives its counter.
    #[inline(always)]
    fn post(
        &mut self,
        request: Request<'_>,
        to: Option<Destination<'_>>,
        commit: impl FnOnce(&mut SendRing, WqeOpcode, u64) -> u32,
    ) {
        let mut head = request.head();
        let peculiarity = match request.data {
            Data::Operands(..) => FETCHES,
            Data::Buffer(_) => 0,
            _ => u32::from(head.flags & SIGNALLED == 0) * SILENT,
        };
        if self.ends_half_ring() {
            head.flags |= SIGNALLED;
        }
        self.record(
            (head, request.into_buffer()),
            to.map_or(0, |to| to.stream),
            peculiarity,
            commit,
        );
    }

    /// Whether the next request is the last of half a ring.
    #[inline(always)]
    fn ends_half_ring(&self) -> bool {
        !self.posted & (self.limit - 1) >> 1 == 0
    }

    #[inline(always)]
    fn record(
        &mut self,
        (Head { tag, immediate, opcode, flags, operation }, buffer): (Head, Option<Buffer>),
        stream: u16,
        peculiarity: u32,
        commit: impl FnOnce(&mut SendRing, WqeOpcode, u64) -> u32,
    ) {
        let options = wqe_ctrl_seg_dci::DCI_STREAM_CHANNEL_ID.in_word(stream.into())
            | wqe_ctrl_seg::FM_CE_SE.in_word(flags.into());
        let slot = self.slots.at_mut(self.posted);
        self.posted = self.posted.wrapping_add(1);
        let counter =
            commit(&mut self.ring, opcode, u64::from(options) << 32 | u64::from(immediate));
        let expected = Cqe::summary_of(CqeOpcode::REQ, 0) | counter | peculiarity;
        (slot.tag, slot.label) = (tag, Label::new(expected, stream, operation));
        if let Some(buffer) = buffer {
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

    /// The next completion.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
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
            let label = self.slots.at(self.finished).label;
            let (start, is_silent) = (label.counter(), label.expected() & SILENT != 0);
            let ahead = (cqe.get(cqe64::WQE_COUNTER) as u16).wrapping_sub(start);
            let is_known =
                self.outstanding() > 0 && ahead < self.ring.produced().wrapping_sub(start);
            let result = match cqe.opcode() {
                CqeOpcode::REQ | CqeOpcode::REQ_ERR if is_known && ahead > 0 => Ok(()),
                CqeOpcode::REQ if is_known => {
                    self.consume_cqe();
                    Ok(())
                }
                CqeOpcode::REQ_ERR if is_known && cqe.get(err_cqe::SYNDROME) != 0 => {
                    let error = cqe.to_work_error(Side::Requester);
                    self.consume_cqe();
                    Err(error)
                }
                _ => {
                    self.consume_cqe();
                    self.stop(WorkError::GARBLED);
                    self.withhold_oldest();
                    return (self.outstanding() > 0).then_some(Err(WorkError::GARBLED));
                }
            };
            if result.is_err() || !is_silent {
                return Some(result);
            }
            self.finished = self.finished.wrapping_add(1);
        }
    }

    /// Keeps the oldest request's buffer from the application, since the card may still use it.
    #[cold]
    fn withhold_oldest(&mut self) {
        if let Some(mut buffer) = self.slots.at_mut(self.finished).buffer.take() {
            if let Some(earlier) = self.withheld.take() {
                buffer.chain(earlier);
            }
            self.withheld = Some(buffer);
        }
    }

    #[inline(always)]
    fn consume_cqe(&mut self) {
        self.completions.advance(1);
        self.completions.release();
    }

    #[inline(always)]
    fn finish_settled(&mut self, result: Result<(), WorkError>) -> Completion {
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
    ) -> Completion {
        let slot = self.slots.at_mut(oldest);
        self.finished = oldest.wrapping_add(1);
        let Slot { tag, label, .. } = *slot;
        let (stream, operation) = (label.stream(), label.operation());
        // Unlike `take`, this stores nothing if there is none.
        let buffer = slot.buffer.take_if(|_| true);
        Completion { result, tag, operation, buffer, previous, stream }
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
    pub fn poll_after_reset(&mut self) -> Option<Completion> {
        let left = self.poll_reported().or_else(|| self.flush_oldest());
        if left.is_none() {
            self.ring.restart();
            (self.limit, self.error) = (0, None);
        }
        left
    }

    /// The same for a queue pair that could not be reset. The card may still carry out the requests
    /// that it has not reported, so they end without their buffers.
    pub fn poll_abandoning(&mut self) -> Option<Completion> {
        self.poll_reported().or_else(|| {
            self.withhold_oldest();
            self.flush_oldest()
        })
    }

    /// As [`SendQueue::poll`], but `None` only once every CQE is consumed.
    fn poll_reported(&mut self) -> Option<Completion> {
        while self.finished != self.confirmed || self.completions.peek().is_some() {
            if let Some(reported) = self.poll() {
                return Some(reported);
            }
        }
        None
    }

    fn flush_oldest(&mut self) -> Option<Completion> {
        (self.outstanding() > 0).then(|| {
            self.confirmed = self.confirmed.wrapping_add(1);
            self.finish(self.finished, Err(WorkError::ABANDONED), None)
        })
    }
}

/// The card goes on with its WQEs until the queue pair is destroyed, which may fail.
impl Drop for SendQueue {
    fn drop(&mut self) {
        let buffers = self.slots.iter().map(|slot| &slot.buffer).chain([&self.withheld]);
        buffers.flatten().for_each(|buffer| buffer.outlive(&self.queue_pair));
        if let Some(words) = &self.fetched {
            words.memory.key.outlive(&self.queue_pair);
        }
    }
}
