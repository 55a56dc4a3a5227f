//! Receiving one completion at a time: errors, and the frames of an MPRQ that take several strides
//! or are copied.

use std::slice;

use cxpmd_mem::raw::{self, Handle};
use cxpmd_mem::{Burst, Packet};
use cxpmd_prm::{CqeOpcode, CqeSyndrome, cqe64, err_cqe, mpwrq_cqe_bc};

use super::RxQueue;
use crate::error::QueueError;
use crate::eth::kernels::Portable;
use crate::rings::Cqe;

/// A completion, whole or compressed.
struct Completion {
    /// For a compressed one, the title.
    cqe: Cqe,
    byte_count: u32,
    hash: u32,
    is_frame: bool,
}

/// What a completion did with the next buffers.
struct Outcome {
    packet: Option<Packet>,
    /// How many of them the card has finished with.
    buffers: usize,
    /// How many of those, from the first, the packet has.
    kept: usize,
}

impl RxQueue {
    /// Handles the next CQE, and goes on while the following ones must take this path too. Returns
    /// false if a frame must be copied and the pool is empty.
    ///
    /// A completion that stops the queue is not consumed, so every later call meets it again.
    #[inline(never)]
    pub(super) fn receive_general(&mut self, burst: &mut Burst) -> Result<bool, QueueError> {
        while burst.room() > 0
            && let Some(completion) = self.next_completion()
        {
            let cqe = completion.cqe;
            if self.outstanding() == 0 || !(completion.is_frame || is_length_error(cqe)) {
                return Err(cqe.to_error());
            }
            let outcome = match self.stride_len {
                0 => Some(self.assemble(&completion)),
                _ => self.cut_from_strides(&completion)?,
            };
            let Some(Outcome { packet, buffers, kept }) = outcome else {
                self.counters.pool_empty.add(1);
                return Ok(false);
            };
            if let Some(mut packet) = packet {
                let has_metadata = self.timestamps || Portable::has_metadata(cqe);
                let (flags, metadata) = self.describe(cqe, has_metadata, packet.data_mut()).unzip();
                let flags = flags.unwrap_or(Portable::flags(cqe));
                raw::describe(&mut packet, flags, completion.hash, metadata);
                self.count(1, packet.len());
                burst.push(packet).expect("the burst has room");
            }
            self.counters.too_long.add(usize::from(!completion.is_frame));
            if kept < buffers {
                // SAFETY: the card has given these back, and no packet has them.
                unsafe {
                    raw::free_buffers(&self.source.pool, &self.next_buffers()[kept..buffers])
                };
            }
            self.consumed = self.consumed.wrapping_add(buffers as u32);
            self.pass_completion();
            if self.general_reserve < self.outstanding() {
                break;
            }
        }
        Ok(true)
    }

    /// Consumes the completions that a stopped queue has left, and returns how many had a frame.
    pub(super) fn discard_unread(&mut self) -> usize {
        let mut frames = 0;
        for _ in 0..self.outstanding() {
            let Some(completion) = self.next_completion() else { break };
            frames += usize::from(completion.is_frame && !is_filler(completion.byte_count));
            self.pass_completion();
        }
        frames
    }

    fn pass_completion(&mut self) {
        if self.compressed.is_open() {
            // SAFETY: an open session has one or more.
            unsafe { self.compressed.advance(1) };
        } else {
            self.completions.advance(1);
            self.completions.release();
        }
    }

    fn next_completion(&mut self) -> Option<Completion> {
        if !self.compressed.is_open() {
            let cqe = self.completions.peek()?;
            let is_frame = cqe.kind() == self.completions.kind_of(CqeOpcode::RESP_SEND);
            if is_frame || !self.compressed.open(&mut self.completions) {
                let (byte_count, hash) =
                    (cqe.get(cqe64::BYTE_CNT), cqe.get(cqe64::RSS_HASH_RESULT));
                return Some(Completion { cqe, byte_count, hash, is_frame });
            }
        }
        let (cqe, mini) = (self.compressed.title(), self.compressed.minis().first()?);
        Some(Completion { cqe, byte_count: mini.byte_count(), hash: mini.hash(), is_frame: true })
    }

    /// The frame in the next WQE, whose length is cut to what the WQE holds.
    fn assemble(&mut self, completion: &Completion) -> Outcome {
        if !completion.is_frame {
            return Outcome { packet: None, buffers: 1, kept: 0 };
        }
        let (index, len) =
            (self.index(self.consumed), completion.byte_count.min(self.check.max_len.into()));
        let mut head = Handle::new(self.buffers[index], len as u16);
        // SAFETY: the card has given the WQE back, the length fits it, and the caller moves on.
        let packet = unsafe {
            if let Some(tails) = self.tails.as_mut().filter(|_| head.len > self.buffer_len) {
                tails.chain(index, &mut head, self.buffer_len, self.records);
            }
            head.own()
        };
        Outcome { packet: Some(packet), buffers: 1, kept: 1 }
    }

    /// The frame in the next strides. `None` if it must be copied, and the pool is empty.
    ///
    /// Strides are counted here, as in DPDK's vector path and in Linux on older cards, because the
    /// mini CQE format that has the RSS hash has no stride index.
    fn cut_from_strides(&self, completion: &Completion) -> Result<Option<Outcome>, QueueError> {
        let field = |bits: cxpmd_prm::Bits| bits.from_word(completion.byte_count) as usize;
        let (buffers, len) = (field(mpwrq_cqe_bc::CONSUMED_STRIDES), field(mpwrq_cqe_bc::BYTE_CNT));
        let has_frame = completion.is_frame && !is_filler(completion.byte_count);
        let left = self.next_buffers();
        if buffers > left.len() || (has_frame && (buffers == 0 || len > buffers * self.stride_len))
        {
            return Err(completion.cqe.to_error());
        }
        if !has_frame {
            return Ok(Some(Outcome { packet: None, buffers, kept: 0 }));
        }
        let handle = Handle::new(left[0], len as u16);
        // Frames in the ring's last descriptor are copied, so that it can be posted again however
        // long the application keeps its packets.
        if handle.len <= self.check.max_len && self.outstanding() > 1 << self.log_strides {
            // SAFETY: the card has given the stride back, the length fits, and the caller moves on.
            return Ok(Some(Outcome { packet: Some(unsafe { handle.own() }), buffers, kept: 1 }));
        }
        // SAFETY: the bytes lie in strides that the card has given back, and in the headroom of
        // the next, which no packet has yet and the card does not write again.
        let frame = unsafe { slice::from_raw_parts(handle.pointer(), len) };
        Ok(self.pool.packet_from(frame).map(|copy| {
            self.counters.copied.add(1);
            Outcome { packet: Some(copy), buffers, kept: 0 }
        }))
    }

    /// What is left of the descriptor that the card is filling.
    fn next_buffers(&self) -> &[u64] {
        let index = self.index(self.consumed);
        &self.buffers[index..=index | ((1 << self.log_strides) - 1)]
    }
}

/// An MPRQ's filler only uses up the rest of a WQE.
pub(super) fn is_filler(byte_count: u32) -> bool {
    mpwrq_cqe_bc::FILLER.from_word(byte_count) != 0
}

/// A frame too long for its WQE. It is the one error after which the queue keeps running.
pub(super) fn is_length_error(cqe: Cqe) -> bool {
    let syndrome = CqeSyndrome(cqe.get(err_cqe::SYNDROME) as u8);
    cqe.opcode() == CqeOpcode::RESP_ERR && syndrome == CqeSyndrome::LOCAL_LENGTH_ERR
}
