//! Posting to a send queue. A WQE is the control segment, then for DC the AV, then the *body* that
//! the `Encoder` writes. An atomic WQE ends with one more data segment, for its result.

use std::{hint, mem};

use cxpmd_prm::{FenceMode, WqeControl, WqeOpcode, wqe_ctrl_seg, wqe_ctrl_seg_dci};

use super::SendQueue;
use super::slot::{HIDE_SUCCESS, IS_32_BIT, IS_ATOMIC, Slot, WrInfo};
use crate::rdma::path::{AV_SEGMENTS, AddressVector};
use crate::rdma::request::{Data, WrHeader};
use crate::rdma::wqe::{ATOMIC_BYTES, atomic_bytes};
use crate::rdma::{Buffer, Operation, Refusal, Refused, Request};
use crate::rings::{Segment, SendRing};

const SIGNALLED: u8 = WqeControl::CQ_UPDATE.0;

/// Where a DC WR goes: the arguments of `mlx5dv_wr_set_dc_addr_stream`.
#[derive(Clone, Copy)]
pub(in crate::rdma) struct Destination<'a> {
    pub av: &'a AddressVector,
    pub stream: u16,
}

impl SendQueue {
    /// Writes a WR's WQE, which the card sees at the next [`SendQueue::ring_doorbell`].
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        request: Request<'a>,
        to: Option<Destination<'_>>,
    ) -> Result<(), Refused<Request<'a>>> {
        if self.posted.wrapping_sub(self.retired) >= self.max_outstanding {
            return self.why_no_room().reject(request);
        }
        self.enqueue_with_room(request, to)
    }

    /// As [`SendQueue::enqueue`], on a queue that is known to have room.
    ///
    /// A WR with one SGE takes the fast path here. It writes what the encoder would, but the WQE's
    /// size is a constant in each arm.
    #[inline(always)]
    pub fn enqueue_with_room<'a>(
        &mut self,
        request: Request<'a>,
        to: Option<Destination<'_>>,
    ) -> Result<(), Refused<Request<'a>>> {
        debug_assert!(self.room() > 0);
        let sge = match &request.data {
            Data::Span(span) => span.0,
            Data::Buffer(buffer) if !buffer.is_chained() => buffer.sge(),
            _ => return self.enqueue_general(request, to),
        };
        let is_send = request.operation == Operation::Send;
        let max_len = if is_send { u64::MAX } else { request.remote.len() };
        if sge.domain != self.encoder.domain {
            hint::cold_path();
            return Refusal::ForeignMemory.reject(request);
        }
        if is_zero_or_above(sge.len, max_len) {
            hint::cold_path();
            return self.enqueue_general(request, to);
        }
        let (raddr, data) = (request.remote.segment(), sge.segment);
        self.commit_request(
            request,
            to,
            #[inline(always)]
            |ring, opcode, options| match (to.map(|to| to.av), is_send) {
                (None, true) => ring.push(opcode, options, [data]),
                (None, false) => ring.push(opcode, options, [raddr, data]),
                (Some(&[a, b, c]), true) => ring.push(opcode, options, [a, b, c, data]),
                (Some(&[a, b, c]), false) => ring.push(opcode, options, [a, b, c, raddr, data]),
            },
        );
        Ok(())
    }

    /// Enqueues any WR through the encoder: inline data, SGE lists, atomics and empty messages.
    #[inline(always)]
    fn enqueue_general<'a>(
        &mut self,
        request: Request<'a>,
        to: Option<Destination<'_>>,
    ) -> Result<(), Refused<Request<'a>>> {
        let at = self.write_address(to.map(|to| to.av));
        let mut end = match self.encoder.write(&mut self.ring.next_wqe(), at, &request) {
            Ok(end) => end,
            Err(reason) => return reason.reject(request),
        };
        let mut opmod = 0;
        if let Data::Operands(..) = request.data {
            opmod = request.opmod;
            end = self.write_atomic_result_segment(end, opmod);
        }
        self.commit_request(
            request,
            to,
            #[inline(always)]
            |ring, opcode, options| ring.commit_with_opmod(opcode, opmod, end, options),
        );
        Ok(())
    }

    /// Enqueues a DC WR from a pool's backlog, on stream 0. `body` must come from an encoder equal
    /// to this queue's, and the queue must have room.
    #[inline(always)]
    pub fn enqueue_encoded(
        &mut self,
        header: WrHeader,
        body: &[Segment],
        buffer: Option<Buffer>,
        av: &AddressVector,
    ) {
        debug_assert!(self.room() > 0);
        if matches!(header.operation, Operation::CompareAndSwap | Operation::FetchAndAdd) {
            // An atomic WR has no buffer. Forgetting that `None` saves the test for one to drop.
            mem::forget(buffer);
            let WrHeader { wr_id, opcode, opmod, fm_ce_se, operation, .. } = header;
            return self.enqueue_encoded_atomic(
                wr_id,
                (opcode, opmod),
                (fm_ce_se, operation),
                body,
                av,
            );
        }
        // The fast path, for a body of two segments: a read or a write with one SGE has those.
        if let (&[first, second], &[a, b, c]) = (body, av) {
            return self.commit(
                (header, buffer),
                0,
                0,
                #[inline(always)]
                |ring, opcode, options| ring.push(opcode, options, [a, b, c, first, second]),
            );
        }
        let end = self.write_encoded(body, av);
        self.commit(
            (header, buffer),
            0,
            0,
            #[inline(always)]
            |ring, opcode, options| ring.commit_with(opcode, end, options),
        );
    }

    /// It is not inlined and takes the header in parts, so that other WRs keep theirs in registers.
    #[inline(never)]
    fn enqueue_encoded_atomic(
        &mut self,
        wr_id: u64,
        (opcode, opmod): (WqeOpcode, u8),
        (fm_ce_se, operation): (u8, Operation),
        body: &[Segment],
        av: &AddressVector,
    ) {
        let header = WrHeader { wr_id, immediate: 0, opcode, opmod, fm_ce_se, operation };
        let end = self.write_encoded(body, av);
        let end = self.write_atomic_result_segment(end, opmod);
        self.commit((header, None), 0, atomic_flags(opmod), |ring, opcode, options| {
            ring.commit_with_opmod(opcode, opmod, end, options)
        });
    }

    /// Writes the next WQE's AV and body, and returns the index of the next segment.
    #[inline(always)]
    fn write_encoded(&mut self, body: &[Segment], av: &AddressVector) -> usize {
        let (mut end, mut wqe) = (self.write_address(Some(av)), self.ring.next_wqe());
        for &segment in body {
            wqe.write(end, segment);
            end += 1;
        }
        end
    }

    /// Whether [`SendQueue::enqueue_short`] can take `len` bytes, which must not be 0.
    #[inline(always)]
    pub fn takes_short(&self, len: usize) -> bool {
        len <= self.encoder.max_inline && self.ring.fits_inline(len)
    }

    /// Enqueues a signalled DC send of inlined bytes, on a queue that has room.
    #[inline(always)]
    pub fn enqueue_short<const LEN: usize>(
        &mut self,
        av: &AddressVector,
        bytes: ([u8; LEN], &[u8]),
        wr_id: u64,
    ) {
        debug_assert!(self.room() > 0);
        let options = u64::from(wqe_ctrl_seg::FM_CE_SE.in_word(SIGNALLED.into())) << 32;
        let slot = self.slots.at_mut(self.posted);
        self.posted = self.posted.wrapping_add(1);
        let wqe_counter = self.ring.push_inline((WqeOpcode::SEND, options), av, bytes);
        (slot.wr_id, slot.info) = (wr_id, WrInfo::new(wqe_counter, 0, 0, Operation::Send));
    }

    /// Enqueues a UMR WQE that changes `mkey`, on a queue that has room. It is fenced, as libmlx5
    /// fences whatever follows a UMR.
    #[inline(always)]
    pub fn enqueue_umr<const LEN: usize>(&mut self, mkey: u32, body: [Segment; LEN], wr_id: u64) {
        debug_assert!(self.room() > 0);
        let (opcode, fm_ce_se) = (WqeOpcode::UMR, SIGNALLED | FenceMode::INITIATOR_SMALL.0);
        let header = WrHeader { wr_id, immediate: mkey, opcode, fm_ce_se, ..WrHeader::default() };
        self.commit((header, None), 0, 0, |ring, opcode, options| ring.push(opcode, options, body));
    }

    /// The reverse of [`SendQueue::enqueue_encoded`], for the DC WR that was polled last. Copies
    /// its body from the ring, and returns its header and the body's length in segments.
    pub fn copy_last_polled(&self, body: &mut [Segment]) -> (WrHeader, usize) {
        let Slot { wr_id, info, .. } = *self.slots.at(self.retired.wrapping_sub(1));
        let control = self.ring.read(info.wqe_counter(), 0).to_bytes();
        let header = WrHeader {
            wr_id,
            immediate: wqe_ctrl_seg::IMM.get32(&control),
            opcode: WqeOpcode::read(wqe_ctrl_seg::OPCODE, &control),
            opmod: wqe_ctrl_seg::OPMOD.get32(&control) as u8,
            fm_ce_se: wqe_ctrl_seg::FM_CE_SE.get32(&control) as u8,
            operation: info.operation(),
        };
        let body_start = 1 + AV_SEGMENTS;
        let outside_body = body_start + usize::from(info.has(IS_ATOMIC));
        let segments = wqe_ctrl_seg::DS.get(&control) as usize;
        let len = segments.saturating_sub(outside_body).min(body.len());
        for (at, segment) in body[..len].iter_mut().enumerate() {
            *segment = self.ring.read(info.wqe_counter(), body_start + at);
        }
        (header, len)
    }

    /// Writes the next WQE's AV, if it has one, and returns the segment at which its body starts.
    ///
    /// Run `replay` after renaming this or `enqueue_general`. With a name whose mangled symbol
    /// sorts after that one's, LLVM reloads the queue's state after these stores, which costs a DC
    /// write up to 3 instructions.
    #[inline(always)]
    fn write_address(&mut self, av: Option<&AddressVector>) -> usize {
        let Some(av) = av else { return 1 };
        self.ring.write_first_block(av);
        1 + AV_SEGMENTS
    }

    /// Writes segment `at` of an atomic WQE, which points to its slot's word in `atomic_results`.
    /// Returns the index of the next segment.
    #[inline(always)]
    fn write_atomic_result_segment(&mut self, at: usize, opmod: u8) -> usize {
        let results =
            self.atomic_results.as_ref().expect("the encoder refuses atomics without them");
        self.ring.write(at, results.segment(self.slots.index_of(self.posted), atomic_bytes(opmod)));
        at + 1
    }

    /// Decides whether the WR is signalled and how `poll` must treat it, and then commits it.
    #[inline(always)]
    fn commit_request(
        &mut self,
        request: Request<'_>,
        to: Option<Destination<'_>>,
        finish_wqe: impl FnOnce(&mut SendRing, WqeOpcode, u64) -> u32,
    ) {
        let mut header = request.header();
        // Even an unsignalled WR needs a completion if it has a result or a buffer to return.
        let flags = match request.data {
            Data::Operands(..) => atomic_flags(header.opmod),
            Data::Buffer(_) => 0,
            _ => flag_if(header.fm_ce_se & SIGNALLED == 0, HIDE_SUCCESS),
        };
        // Only a CQE frees slots, so a queue of nothing but unsignalled WRs would stay full.
        if self.is_due_every_half_ring() {
            header.fm_ce_se |= SIGNALLED;
        }
        let stream = to.map_or(0, |to| to.stream);
        self.commit((header, request.into_buffer()), stream, flags, finish_wqe);
    }

    /// True once every half ring: when the next WR takes the last slot of either half.
    #[inline(always)]
    fn is_due_every_half_ring(&self) -> bool {
        let index_in_half = (self.max_outstanding - 1) >> 1;
        let slots_left_in_half = !self.posted & index_in_half;
        slots_left_in_half == 0
    }

    /// Finishes a WR's WQE and fills in its slot. `flags` are [`WrInfo`]'s.
    ///
    /// `finish_wqe` gets the opcode and the control segment's last 8 bytes. It writes what the WQE
    /// still lacks, and returns the WQE counter, big-endian.
    #[inline(always)]
    fn commit(
        &mut self,
        (header, buffer): (WrHeader, Option<Buffer>),
        stream: u16,
        flags: u32,
        finish_wqe: impl FnOnce(&mut SendRing, WqeOpcode, u64) -> u32,
    ) {
        let WrHeader { wr_id, immediate, opcode, fm_ce_se, operation, .. } = header;
        let options = wqe_ctrl_seg_dci::DCI_STREAM_CHANNEL_ID.in_word(stream.into())
            | wqe_ctrl_seg::FM_CE_SE.in_word(fm_ce_se.into());
        let slot = self.slots.at_mut(self.posted);
        self.posted = self.posted.wrapping_add(1);
        let wqe_counter =
            finish_wqe(&mut self.ring, opcode, u64::from(options) << 32 | u64::from(immediate));
        (slot.wr_id, slot.info) = (wr_id, WrInfo::new(wqe_counter, flags, stream, operation));
        if let Some(buffer) = buffer {
            // A free slot has no buffer. Forgetting that `None` saves the test for one to drop.
            mem::forget(slot.buffer.replace(buffer));
        }
    }

    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        if self.ring.is_unrung() {
            self.ring.ring();
        }
    }

    /// As [`SendQueue::ring_doorbell`], when a WR is known to wait for it.
    #[inline(always)]
    pub fn ring_after_enqueue(&mut self) {
        debug_assert!(self.ring.is_unrung());
        self.ring.ring();
    }

    #[cold]
    fn why_no_room(&self) -> Refusal {
        match (self.max_outstanding, self.error) {
            (_, Some(_)) => Refusal::Failed,
            (0, None) => Refusal::NotConnected,
            _ => Refusal::Full,
        }
    }
}

/// `len == 0 || len > max` in one comparison, since 0 wraps to the largest value.
#[inline(always)]
fn is_zero_or_above(len: u32, max: u64) -> bool {
    u64::from(len).wrapping_sub(1) >= max
}

/// The [`WrInfo`] flags of an atomic WR.
#[inline(always)]
fn atomic_flags(opmod: u8) -> u32 {
    IS_ATOMIC | flag_if(atomic_bytes(opmod) < ATOMIC_BYTES, IS_32_BIT)
}

/// `flag` or 0, without a branch.
#[inline(always)]
fn flag_if(condition: bool, flag: u32) -> u32 {
    u32::from(condition) * flag
}
