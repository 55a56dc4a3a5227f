//! Requests and completions

use std::ffi::c_int;
use std::ptr;

use cxpmd::rdma::{
    Arrival, AtomicOp, Completion, ErrorKind, Operation, Refusal, Remote, Request, SendConfig,
    Sink, Source, Span, WorkError,
};

use crate::arguments::{Structs, array, flag_if, growable, known_flags, narrow, unknown};
use crate::dc::cxpmd_ah;
use crate::error::{Failure, Result, invalid};
use crate::memory::cxpmd_sge;

/// Opcodes. Those with an immediate take one of the peer's receives.
pub const CXPMD_WR_SEND: u32 = 1;
pub const CXPMD_WR_SEND_WITH_IMM: u32 = 2;
pub const CXPMD_WR_WRITE: u32 = 3;
pub const CXPMD_WR_WRITE_WITH_IMM: u32 = 4;
pub const CXPMD_WR_READ: u32 = 5;
/// Atomics work on an aligned word in the host's byte order. They take no SGE: the word's old
/// value is the completion's `previous`.
pub const CXPMD_WR_COMPARE_AND_SWAP: u32 = 6;
pub const CXPMD_WR_FETCH_AND_ADD: u32 = 7;
pub const CXPMD_WR_SWAP: u32 = 8;
pub const CXPMD_WR_FETCH_AND_AND: u32 = 9;
pub const CXPMD_WR_FETCH_AND_OR: u32 = 10;
pub const CXPMD_WR_FETCH_AND_XOR: u32 = 11;

/// The request waits for earlier reads and atomics.
pub const CXPMD_SEND_FENCE: u32 = 1 << 0;
/// No completion on success, unless it is atomic or on a pool. Unlike in verbs, requests are
/// signalled by default, and all may be unsignalled. Polling still frees their room.
pub const CXPMD_SEND_UNSIGNALLED: u32 = 1 << 1;
/// The bytes of a send or a write are copied as it is posted, and its SGEs need no `mr`.
pub const CXPMD_SEND_INLINE: u32 = 1 << 2;
/// An atomic's word has 32 bits, and not 64.
pub const CXPMD_SEND_ATOMIC32: u32 = 1 << 3;

/// A work request, like ibv_send_wr. Zero it first. It and its `sg_list` can be reused once it is
/// posted, and the SGEs' bytes once it has completed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_wr {
    wr_id: u64,
    /// CXPMD_WR_*.
    opcode: u32,
    /// CXPMD_SEND_*.
    flags: u32,
    sg_list: *const cxpmd_sge,
    num_sge: u32,
    /// In the host's byte order.
    imm_data: u32,
    remote_addr: u64,
    rkey: u32,
    /// On a pool, what cxpmd_peer_add() returned.
    pub(crate) peer: u32,
    /// An atomic's operand, or the new value of a compare-and-swap.
    operand: u64,
    /// The value that a compare-and-swap expects.
    compare: u64,
    /// On a DC initiator, the target and the stream.
    pub(crate) ah: *const cxpmd_ah,
    pub(crate) stream: u32,
    /// Must be 0.
    reserved: u32,
}

/// Where a queue gathers the SGEs of one request. It never grows.
pub(crate) struct Scratch {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl Scratch {
    pub(crate) fn new(config: &SendConfig) -> Self {
        Self {
            bytes: Vec::with_capacity(config.max_inline),
            spans: Vec::with_capacity(config.max_segments),
        }
    }

    #[inline(always)]
    fn spans(&mut self, sges: &[cxpmd_sge]) -> Result<&[Span]> {
        if sges.len() > self.spans.capacity() {
            return Err(Refusal::TooManySegments.into());
        }
        self.spans.clear();
        for sge in sges {
            self.spans.push(sge.span()?);
        }
        Ok(&self.spans)
    }

    #[inline(always)]
    fn sink(&mut self, sges: &[cxpmd_sge]) -> Result<Sink<'_>> {
        sges.iter().try_for_each(cxpmd_sge::check_writable)?;
        Ok(if let [only] = sges { only.span()?.into() } else { self.spans(sges)?.into() })
    }

    /// # Safety
    ///
    /// If `is_inline`, the SGEs' bytes can be read, and stay unchanged while the result lives.
    #[inline(always)]
    unsafe fn source(&mut self, sges: &[cxpmd_sge], is_inline: bool) -> Result<Source<'_>> {
        // SAFETY: the caller's promise.
        let bytes = |sge: &cxpmd_sge| unsafe { array(sge.addr.cast::<u8>(), sge.length, "an SGE") };
        Ok(match (sges, is_inline) {
            ([only], false) => only.span()?.into(),
            (_, false) => self.spans(sges)?.into(),
            ([only], true) => bytes(only)?.into(),
            (_, true) => {
                self.bytes.clear();
                for sge in sges {
                    if sge.length > self.bytes.capacity() - self.bytes.len() {
                        return Err(Refusal::InlineTooLong.into());
                    }
                    self.bytes.extend_from_slice(bytes(sge)?);
                }
                self.bytes[..].into()
            }
        })
    }
}

impl cxpmd_wr {
    pub(crate) const ZERO: Self = Self {
        wr_id: 0,
        opcode: 0,
        flags: 0,
        sg_list: ptr::null(),
        num_sge: 0,
        imm_data: 0,
        remote_addr: 0,
        rkey: 0,
        peer: 0,
        operand: 0,
        compare: 0,
        ah: ptr::null(),
        stream: 0,
        reserved: 0,
    };

    /// # Safety
    ///
    /// It has `num_sge` SGEs, whose bytes can be read if it is inline.
    #[inline(always)]
    pub(crate) unsafe fn request<'a>(&self, scratch: &'a mut Scratch) -> Result<Request<'a>> {
        let own_flag = match self.opcode {
            CXPMD_WR_SEND..=CXPMD_WR_WRITE_WITH_IMM => CXPMD_SEND_INLINE,
            CXPMD_WR_READ => 0,
            CXPMD_WR_COMPARE_AND_SWAP..=CXPMD_WR_FETCH_AND_XOR => CXPMD_SEND_ATOMIC32,
            opcode => return Err(unknown("opcode", opcode)),
        };
        let allowed = CXPMD_SEND_FENCE | CXPMD_SEND_UNSIGNALLED | own_flag;
        known_flags(self.flags, allowed, "flag for this opcode,")?;
        known_flags(self.reserved, 0, "value of `reserved`,")?;
        // As in verbs, only the peer knows where its memory ends.
        let remote = Remote::new(self.remote_addr, !self.remote_addr, self.rkey);
        // SAFETY: the caller's promise.
        let sges = unsafe { array(self.sg_list, self.num_sge as usize, "sg_list") }?;
        let request = match own_flag {
            CXPMD_SEND_INLINE => {
                // SAFETY: the caller's promise.
                let data = unsafe { scratch.source(sges, self.flags & CXPMD_SEND_INLINE != 0) }?;
                match self.opcode {
                    CXPMD_WR_SEND => Request::send(data),
                    CXPMD_WR_SEND_WITH_IMM => Request::send_with_immediate(data, self.imm_data),
                    CXPMD_WR_WRITE => Request::write(data, remote),
                    _ => Request::write_with_immediate(data, remote, self.imm_data),
                }
            }
            CXPMD_SEND_ATOMIC32 if sges.is_empty() => self.atomic(remote)?,
            CXPMD_SEND_ATOMIC32 => {
                return invalid(
                    "an atomic takes no SGE; its result is the completion's `previous`",
                );
            }
            _ => Request::read(scratch.sink(sges)?, remote),
        };
        let request = if self.flags & CXPMD_SEND_FENCE != 0 { request.fence() } else { request };
        let is_signalled = self.flags & CXPMD_SEND_UNSIGNALLED == 0;
        Ok(if is_signalled { request } else { request.unsignalled() }.tag(self.wr_id))
    }

    #[inline(always)]
    fn atomic(&self, at: Remote) -> Result<Request<'static>> {
        let op = match self.opcode {
            CXPMD_WR_FETCH_AND_ADD => Some(AtomicOp::Add),
            CXPMD_WR_SWAP => Some(AtomicOp::Swap),
            CXPMD_WR_FETCH_AND_AND => Some(AtomicOp::And),
            CXPMD_WR_FETCH_AND_OR => Some(AtomicOp::Or),
            CXPMD_WR_FETCH_AND_XOR => Some(AtomicOp::Xor),
            _ => None,
        };
        let word = |value: u64| narrow(value, "an atomic of 32 bits");
        Ok(match (op, self.flags & CXPMD_SEND_ATOMIC32 != 0) {
            (Some(op), false) => Request::fetch_and_op(at, op, self.operand),
            (Some(op), true) => Request::fetch_and_op32(at, op, word(self.operand)?),
            (None, false) => Request::compare_and_swap(at, self.compare, self.operand),
            (None, true) => {
                Request::compare_and_swap32(at, word(self.compare)?, word(self.operand)?)
            }
        })
    }
}

/// The status of a completion. Later releases may add errors.
#[expect(dead_code, reason = "it is a completion's default")]
pub const CXPMD_WC_SUCCESS: u32 = 0;
/// Its queue had stopped because of something else. The peer may have executed it.
pub const CXPMD_WC_FLUSHED: u32 = 1;
/// The peer did not answer. It may have executed the request.
pub const CXPMD_WC_RETRIES_EXCEEDED: u32 = 2;
/// The peer had no receive posted.
pub const CXPMD_WC_RNR_RETRIES_EXCEEDED: u32 = 3;
/// The peer refused the rkey, the range, the kind of access or the DC key.
pub const CXPMD_WC_REMOTE_ACCESS: u32 = 4;
/// The peer found it invalid, as when a message is longer than its receive.
pub const CXPMD_WC_REMOTE_INVALID_REQUEST: u32 = 5;
pub const CXPMD_WC_REMOTE_OPERATION: u32 = 6;
pub const CXPMD_WC_LOCAL_LENGTH: u32 = 7;
/// The card could not reach an SGE's bytes, as when they have been deregistered.
pub const CXPMD_WC_LOCAL_PROTECTION: u32 = 8;
/// A pool cancelled it before it was executed.
pub const CXPMD_WC_CANCELLED: u32 = 9;
/// The card wrote an invalid CQE. It may use the request's bytes until they are deregistered.
pub const CXPMD_WC_GARBLED: u32 = 10;
pub const CXPMD_WC_OTHER: u32 = 11;

/// What completed. Every atomic is CXPMD_WC_ATOMIC, and a receive that a write with an immediate
/// took is CXPMD_WC_RECV_WRITE.
pub const CXPMD_WC_SEND: u32 = 1;
pub const CXPMD_WC_WRITE: u32 = 2;
pub const CXPMD_WC_READ: u32 = 3;
pub const CXPMD_WC_ATOMIC: u32 = 4;
pub const CXPMD_WC_RECV: u32 = 5;
pub const CXPMD_WC_RECV_WRITE: u32 = 6;

/// A flag of a completion: `imm_data` is valid.
pub const CXPMD_WC_WITH_IMM: u32 = 1 << 0;

/// A work completion, like ibv_wc. Fields that do not apply are 0. If a poll returns completions
/// that failed, cxpmd_last_error() describes the first of them.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cxpmd_wc {
    wr_id: u64,
    /// CXPMD_WC_SUCCESS, or an error.
    status: u32,
    /// 0, or the status as a negative errno value.
    error: i32,
    /// CXPMD_WC_SEND and so on.
    opcode: u32,
    flags: u32,
    /// The old value of an atomic's word.
    previous: u64,
    /// Of a receive: the bytes that were sent or written, and the immediate.
    byte_len: u32,
    imm_data: u32,
    /// Of a receive: the cxpmd_rc_id() or cxpmd_dct_id() that it came through.
    receiver: u32,
    /// The request's peer on a pool, and its stream on a DC initiator.
    peer: u32,
    stream: u32,
    /// Those of an error CQE.
    syndrome: u16,
    vendor_syndrome: u16,
}

growable!(cxpmd_wr from 80, cxpmd_wc from 56);

/// A completion that is filled in as for a success, and its real result.
pub(crate) type Polled = (cxpmd_wc, std::result::Result<(), WorkError>);

impl cxpmd_wc {
    #[inline(always)]
    pub(crate) fn of_request(completion: Completion, peer: u32) -> Polled {
        let opcode = match completion.operation {
            Operation::Send => CXPMD_WC_SEND,
            Operation::Write => CXPMD_WC_WRITE,
            Operation::Read => CXPMD_WC_READ,
            _ => CXPMD_WC_ATOMIC,
        };
        let (previous, stream) = (completion.previous.unwrap_or(0), completion.stream.into());
        let wc = Self { wr_id: completion.tag, opcode, previous, peer, stream, ..Self::default() };
        (wc, completion.result)
    }

    #[inline(always)]
    pub(crate) fn of_receive(arrival: &Arrival) -> Self {
        let is_write = arrival.operation == Operation::Write;
        Self {
            wr_id: arrival.buffer.tag(),
            opcode: if is_write { CXPMD_WC_RECV_WRITE } else { CXPMD_WC_RECV },
            flags: flag_if(arrival.immediate.is_some(), CXPMD_WC_WITH_IMM),
            byte_len: arrival.len as u32,
            imm_data: arrival.immediate.unwrap_or(0),
            receiver: arrival.receiver.into(),
            ..Self::default()
        }
    }

    #[cold]
    fn failed(self, error: WorkError, is_first: bool) -> Self {
        let status = match error.kind() {
            ErrorKind::Flushed => CXPMD_WC_FLUSHED,
            ErrorKind::RetriesExceeded => CXPMD_WC_RETRIES_EXCEEDED,
            ErrorKind::RnrRetriesExceeded => CXPMD_WC_RNR_RETRIES_EXCEEDED,
            ErrorKind::RemoteAccess => CXPMD_WC_REMOTE_ACCESS,
            ErrorKind::RemoteInvalidRequest => CXPMD_WC_REMOTE_INVALID_REQUEST,
            ErrorKind::RemoteOperation => CXPMD_WC_REMOTE_OPERATION,
            ErrorKind::LocalLength => CXPMD_WC_LOCAL_LENGTH,
            ErrorKind::LocalProtection => CXPMD_WC_LOCAL_PROTECTION,
            ErrorKind::Cancelled => CXPMD_WC_CANCELLED,
            ErrorKind::Garbled => CXPMD_WC_GARBLED,
            _ => CXPMD_WC_OTHER,
        };
        let errno = cxpmd::Error::from(error).kind().errno();
        if is_first {
            Failure::new(errno, error);
        }
        let (syndrome, vendor_syndrome) = (error.syndrome().into(), error.vendor_syndrome().into());
        Self { status, error: -errno, syndrome, vendor_syndrome, ..self }
    }
}

/// Stores completions from `next` until it has none or `count` are stored, and returns how many.
///
/// # Safety
///
/// `wcs` is NULL, or has room for `count` times `size` bytes.
#[inline(always)]
pub(crate) unsafe fn poll_into(
    wcs: *mut cxpmd_wc,
    count: usize,
    size: usize,
    mut next: impl FnMut() -> Option<Polled>,
) -> Result<c_int> {
    // SAFETY: the caller's promise.
    let mut wcs = unsafe { Structs::new(wcs, count, size) }?;
    let (mut stored, mut all_succeeded) = (0, true);
    while stored < count
        && let Some((mut wc, result)) = next()
    {
        if let Err(error) = result {
            wc = wc.failed(error, std::mem::take(&mut all_succeeded));
        }
        wcs.write(stored, wc);
        stored += 1;
    }
    Ok(stored as c_int)
}
