//! Work requests (WRs), and the error with which a queue hands one back.

use cxpmd_prm::{FenceMode, WqeControl, WqeOpcode};

use super::masked::MaskedAtomic;
use super::{AtomicOp, Buffer, Refusal, Remote, Span};
use crate::error::Error;

#[derive(Debug)]
pub(super) enum Data<'a> {
    Inline(&'a [u8]),
    Buffer(Buffer),
    Span(Span),
    Spans(&'a [Span]),
    /// The atomic segment's `swap_add` and `compare`, or [`MaskedAtomic::operands`].
    Operands(u64, u64),
}

impl Data<'_> {
    #[inline(always)]
    pub fn into_buffer(self) -> Option<Buffer> {
        match self {
            Self::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }
}

/// The bytes that a send or write carries. It is made with `into` from:
///
/// - a byte slice or array, which is copied into the WQE (inlined), so it can be reused at once;
/// - a [`Buffer`] or a chain of them, which the request's completion gives back;
/// - a [`Span`] or a slice of them, which the card reads at some time before the completion.
#[doc(alias(
    "sg_list",
    "ibv_wr_set_sge",
    "ibv_wr_set_sge_list",
    "ibv_wr_set_inline_data",
    "IBV_SEND_INLINE"
))]
#[derive(Debug)]
pub struct Source<'a>(Data<'a>);

/// Where an RDMA read puts its bytes. Its length is the length of the read. It is made with `into`
/// from a [`Buffer`] or a chain of them, a [`Span`], or a slice of spans.
#[doc(alias("sg_list", "ibv_wr_set_sge", "ibv_wr_set_sge_list"))]
#[derive(Debug)]
pub struct Sink<'a>(Data<'a>);

/// The memory behind a [window](super::WindowPool). It is made with `into` from a [`Buffer`] or a
/// chain of them, a [`Span`], or a slice of spans.
#[doc(alias = "ibv_mw_bind_info")]
#[derive(Debug)]
pub struct Exposed<'a>(pub(super) Data<'a>);

macro_rules! conversions {
    ($($target:ident from $from:ty as $variant:ident;)*) => {$(
        impl<'a> From<$from> for $target<'a> {
            #[inline(always)]
            fn from(data: $from) -> Self {
                Self(Data::$variant(data))
            }
        }
    )*};
}

conversions! {
    Source from &'a [u8] as Inline;
    Source from Buffer as Buffer;
    Source from Span as Span;
    Source from &'a [Span] as Spans;
    Sink from Buffer as Buffer;
    Sink from Span as Span;
    Sink from &'a [Span] as Spans;
    Exposed from Buffer as Buffer;
    Exposed from Span as Span;
    Exposed from &'a [Span] as Spans;
}

impl<'a, const LEN: usize> From<&'a [u8; LEN]> for Source<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8; LEN]) -> Self {
        Self(Data::Inline(bytes))
    }
}

/// A kind of request.
#[doc(alias = "ibv_wc_opcode")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// A message for one of the peer's receive buffers.
    #[doc(alias("IBV_WC_SEND", "IBV_WC_RECV"))]
    #[default]
    Send,
    /// A write to the peer's memory.
    #[doc(alias("IBV_WC_RDMA_WRITE", "IBV_WC_RECV_RDMA_WITH_IMM"))]
    Write,
    /// A read of the peer's memory.
    #[doc(alias = "IBV_WC_RDMA_READ")]
    Read,
    /// An atomic compare-and-swap of a word of the peer's. The card also does [`AtomicOp::Swap`],
    /// `And` and `Or` as one.
    #[doc(alias = "IBV_WC_COMP_SWAP")]
    CompareAndSwap,
    /// An atomic addition to a word of the peer's. The card also does [`AtomicOp::Xor`] as one.
    #[doc(alias = "IBV_WC_FETCH_ADD")]
    FetchAndAdd,
}

/// A work request, like verbs' `ibv_send_wr`. Post it on an [`RcQueue`](super::RcQueue), a
/// [`Dci`](super::Dci) or a [`DciPool`](super::DciPool).
#[doc(alias("ibv_send_wr", "WR"))]
#[derive(Debug)]
#[must_use = "a request does nothing until it is posted"]
pub struct Request<'a> {
    pub(super) operation: Operation,
    pub(super) opcode: WqeOpcode,
    /// A masked atomic's size, and otherwise 0.
    pub(super) opmod: u8,
    pub(super) data: Data<'a>,
    /// Unused by a send.
    pub(super) remote: Remote,
    pub(super) immediate: u32,
    /// The control segment's flags: fence, completion (signalled) and solicited event.
    pub(super) fm_ce_se: u8,
    pub(super) wr_id: u64,
}

/// The parts of a WR that are not in its WQE's body.
#[derive(Clone, Copy, Default)]
pub(super) struct WrHeader {
    pub wr_id: u64,
    pub immediate: u32,
    pub opcode: WqeOpcode,
    pub opmod: u8,
    pub fm_ce_se: u8,
    pub operation: Operation,
}

impl<'a> Request<'a> {
    const NO_REMOTE: Remote = Remote::new(0, u64::MAX, 0);

    /// Sends a message, which takes one of the peer's receive buffers.
    #[doc(alias("ibv_wr_send", "IBV_WR_SEND"))]
    #[inline(always)]
    pub fn send(data: impl Into<Source<'a>>) -> Self {
        Self::new(Operation::Send, WqeOpcode::SEND, data.into().0, Self::NO_REMOTE)
    }

    /// Sends a message with immediate data, which the peer finds in its
    /// [`Arrival`](super::Arrival).
    #[doc(alias("ibv_wr_send_imm", "IBV_WR_SEND_WITH_IMM"))]
    #[inline(always)]
    pub fn send_with_immediate(data: impl Into<Source<'a>>, immediate: u32) -> Self {
        Self { opcode: WqeOpcode::SEND_IMM, immediate, ..Self::send(data) }
    }

    /// An RDMA write to the start of `to`. The peer gets no completion.
    #[doc(alias("ibv_wr_rdma_write", "IBV_WR_RDMA_WRITE"))]
    #[inline(always)]
    pub fn write(data: impl Into<Source<'a>>, to: Remote) -> Self {
        Self::new(Operation::Write, WqeOpcode::RDMA_WRITE, data.into().0, to)
    }

    /// An RDMA write with immediate data. It takes one of the peer's receive buffers, and gives the
    /// peer an [`Arrival`](super::Arrival).
    #[doc(alias("ibv_wr_rdma_write_imm", "IBV_WR_RDMA_WRITE_WITH_IMM"))]
    #[inline(always)]
    pub fn write_with_immediate(data: impl Into<Source<'a>>, to: Remote, immediate: u32) -> Self {
        Self { opcode: WqeOpcode::RDMA_WRITE_IMM, immediate, ..Self::write(data, to) }
    }

    /// An RDMA read, which fills `into` from the start of `from`.
    #[doc(alias("ibv_wr_rdma_read", "IBV_WR_RDMA_READ"))]
    #[inline(always)]
    pub fn read(into: impl Into<Sink<'a>>, from: Remote) -> Self {
        Self::new(Operation::Read, WqeOpcode::RDMA_READ, into.into().0, from)
    }

    /// Atomically sets the 64-bit word at `at` to `new`, if it equals `expected`. The old value is
    /// the completion's [`previous`](super::Completion::previous).
    #[doc(alias("ibv_wr_atomic_cmp_swp", "IBV_WR_ATOMIC_CMP_AND_SWP"))]
    #[inline(always)]
    pub fn compare_and_swap(at: Remote, expected: u64, new: u64) -> Self {
        let operands = Data::Operands(new, expected);
        Self::new(Operation::CompareAndSwap, WqeOpcode::ATOMIC_CS, operands, at)
    }

    /// Atomically adds to the 64-bit word at `at`, wrapping. The old value is the completion's
    /// [`previous`](super::Completion::previous).
    #[doc(alias("ibv_wr_atomic_fetch_add", "IBV_WR_ATOMIC_FETCH_AND_ADD"))]
    #[inline(always)]
    pub fn fetch_and_add(at: Remote, addend: u64) -> Self {
        Self::new(Operation::FetchAndAdd, WqeOpcode::ATOMIC_FA, Data::Operands(addend, 0), at)
    }

    /// Atomically applies `op` to the 64-bit word at `at`. The old value is the completion's
    /// [`previous`](super::Completion::previous).
    ///
    /// All but `Add` need [`masked_atomics`](super::TransportLimits::masked_atomics) at both ends.
    /// On RC, `Swap`, `And` and `Or` also need a [`SendConfig`](super::SendConfig) with a
    /// `max_segments` of 3 or more, as the default has.
    #[doc(alias("IB_WR_MASKED_ATOMIC_CMP_AND_SWP", "IB_WR_MASKED_ATOMIC_FETCH_AND_ADD"))]
    #[inline(always)]
    pub fn fetch_and_op(at: Remote, op: AtomicOp, operand: u64) -> Self {
        match op {
            AtomicOp::Add => Self::fetch_and_add(at, operand),
            _ => Self::masked(MaskedAtomic::of64(op, operand), at),
        }
    }

    /// Atomically applies `op` to the 32-bit word at `at`, which must be a multiple of 4. The old
    /// value, zero-extended, is the completion's [`previous`](super::Completion::previous).
    ///
    /// It needs [`masked_atomics`](super::TransportLimits::masked_atomics) at both ends.
    #[inline(always)]
    pub fn fetch_and_op32(at: Remote, op: AtomicOp, operand: u32) -> Self {
        Self::masked(MaskedAtomic::of32(op, operand), at)
    }

    /// Atomically sets the 32-bit word at `at` to `new`, if it equals `expected`. The rest is as
    /// for [`fetch_and_op32`](Self::fetch_and_op32).
    #[inline(always)]
    pub fn compare_and_swap32(at: Remote, expected: u32, new: u32) -> Self {
        Self::masked(MaskedAtomic::compare_and_swap32(expected, new), at)
    }

    /// Sets the `wr_id`, which comes back as the completion's [`tag`](super::Completion::tag). The
    /// default is 0.
    #[doc(alias = "wr_id")]
    #[inline(always)]
    pub fn tag(self, tag: u64) -> Self {
        Self { wr_id: tag, ..self }
    }

    /// Holds the request back until earlier reads and atomic requests on its queue have completed.
    #[doc(alias = "IBV_SEND_FENCE")]
    #[inline(always)]
    pub fn fence(self) -> Self {
        Self { fm_ce_se: self.fm_ce_se | FenceMode::SMALL_AND_FENCE.0, ..self }
    }

    /// Asks the card for no CQE on success; a later request's CQE then implies it. Unlike in verbs,
    /// requests are signalled by default. An unsignalled one still gives a completion if it fails,
    /// holds a [`Buffer`], or is atomic.
    ///
    /// The queue signals one request in every half ring by itself, so all may be unsignalled.
    #[doc(alias("IBV_SEND_SIGNALED", "sq_sig_all"))]
    #[inline(always)]
    pub fn unsignalled(self) -> Self {
        Self { fm_ce_se: self.fm_ce_se & !WqeControl::CQ_UPDATE.0, ..self }
    }

    /// Takes back the buffer, if it has one.
    #[inline(always)]
    pub fn into_buffer(self) -> Option<Buffer> {
        self.data.into_buffer()
    }

    #[inline(always)]
    pub(super) fn header(&self) -> WrHeader {
        let Self { wr_id, immediate, opcode, opmod, fm_ce_se, operation, .. } = *self;
        WrHeader { wr_id, immediate, opcode, opmod, fm_ce_se, operation }
    }

    #[inline(always)]
    fn masked(atomic: MaskedAtomic, at: Remote) -> Self {
        let operands = Data::Operands(atomic.operands.0, atomic.operands.1);
        Self { opmod: atomic.size.0, ..Self::new(atomic.operation, atomic.opcode(), operands, at) }
    }

    #[inline(always)]
    fn new(operation: Operation, opcode: WqeOpcode, data: Data<'a>, remote: Remote) -> Self {
        let fm_ce_se = WqeControl::CQ_UPDATE.0;
        Self { operation, opcode, opmod: 0, data, remote, immediate: 0, fm_ce_se, wr_id: 0 }
    }
}

/// A request or buffer that a queue refused, handed back with the reason.
#[doc(alias = "bad_wr")]
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Refused<T> {
    /// Why.
    pub reason: Refusal,
    /// The request or buffer, unchanged.
    pub rejected: T,
}

impl Refusal {
    #[inline(always)]
    pub(super) fn reject<T>(self, rejected: T) -> Result<(), Refused<T>> {
        Err(Refused { reason: self, rejected })
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        Self::Refused(refused.reason)
    }
}
