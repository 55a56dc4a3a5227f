//! What an initiator asks of the card, and why a queue may not take it.

use cxpmd_prm::{FenceMode, WqeControl, WqeOpcode};

use super::{Buffer, Refusal, Remote, Span};
use crate::error::Error;

#[derive(Debug)]
pub(super) enum Data<'a> {
    Inline(&'a [u8]),
    Buffer(Buffer),
    Span(Span),
    Spans(&'a [Span]),
    /// What to swap in or add, and what to compare with.
    Operands(u64, u64),
}

/// The bytes that a send or write carries. It is made with `into` from:
///
/// - a byte slice or array, which is copied into the request (inlined) and is free at once;
/// - a [`Buffer`] or a chain of them, which the request's completion gives back;
/// - a [`Span`] or a slice of them, which the card reads at some time before the completion.
#[derive(Debug)]
pub struct Source<'a>(Data<'a>);

/// Where a read puts its bytes, and so how many it reads. It is made with `into` from a [`Buffer`]
/// or a chain of them, a [`Span`], or a slice of spans.
#[derive(Debug)]
pub struct Sink<'a>(Data<'a>);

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
}

impl<'a, const LEN: usize> From<&'a [u8; LEN]> for Source<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8; LEN]) -> Self {
        Self(Data::Inline(bytes))
    }
}

/// A kind of request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// A message for one of the peer's receive buffers.
    #[default]
    Send,
    /// A write to the peer's memory.
    Write,
    /// A read of the peer's memory.
    Read,
    /// An atomic compare-and-swap of a word of the peer's.
    CompareAndSwap,
    /// An atomic addition to a word of the peer's.
    FetchAndAdd,
}

/// One operation, to post on an [`RcQueue`](super::RcQueue), a [`Dci`](super::Dci) or a
/// [`DciPool`](super::DciPool).
#[derive(Debug)]
#[must_use = "a request does nothing until it is posted"]
pub struct Request<'a> {
    pub(super) operation: Operation,
    pub(super) opcode: WqeOpcode,
    pub(super) data: Data<'a>,
    /// Unused by a send.
    pub(super) remote: Remote,
    pub(super) immediate: u32,
    /// The control segment's `fm_ce_se`.
    pub(super) flags: u8,
    pub(super) tag: u64,
}

/// What a request has beside its data and its remote address.
#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    pub tag: u64,
    pub immediate: u32,
    pub opcode: WqeOpcode,
    pub flags: u8,
    pub operation: Operation,
}

impl<'a> Request<'a> {
    const NOWHERE: Remote = Remote::new(0, u64::MAX, 0);

    /// Sends a message, which takes one of the peer's receive buffers.
    #[inline(always)]
    pub fn send(data: impl Into<Source<'a>>) -> Self {
        Self::new(Operation::Send, WqeOpcode::SEND, data.into().0, Self::NOWHERE)
    }

    /// Sends a message, with a number that the peer finds in its [`Arrival`](super::Arrival).
    #[inline(always)]
    pub fn send_with_immediate(data: impl Into<Source<'a>>, immediate: u32) -> Self {
        Self { opcode: WqeOpcode::SEND_IMM, immediate, ..Self::send(data) }
    }

    /// Writes to the start of `to`. The peer is not told.
    #[inline(always)]
    pub fn write(data: impl Into<Source<'a>>, to: Remote) -> Self {
        Self::new(Operation::Write, WqeOpcode::RDMA_WRITE, data.into().0, to)
    }

    /// Writes to the start of `to`, and then gives the peer an [`Arrival`](super::Arrival), which
    /// takes one of its receive buffers.
    #[inline(always)]
    pub fn write_with_immediate(data: impl Into<Source<'a>>, to: Remote, immediate: u32) -> Self {
        Self { opcode: WqeOpcode::RDMA_WRITE_IMM, immediate, ..Self::write(data, to) }
    }

    /// Fills `into` from the start of `from`.
    #[inline(always)]
    pub fn read(into: impl Into<Sink<'a>>, from: Remote) -> Self {
        Self::new(Operation::Read, WqeOpcode::RDMA_READ, into.into().0, from)
    }

    /// Sets the word at the start of `at` to `new` if it is `expected`. The completion has what it
    /// was before.
    #[inline(always)]
    pub fn compare_and_swap(at: Remote, expected: u64, new: u64) -> Self {
        let operands = Data::Operands(new, expected);
        Self::new(Operation::CompareAndSwap, WqeOpcode::ATOMIC_CS, operands, at)
    }

    /// Adds to the word at the start of `at`, wrapping. The completion has what it was before.
    #[inline(always)]
    pub fn fetch_and_add(at: Remote, addend: u64) -> Self {
        Self::new(Operation::FetchAndAdd, WqeOpcode::ATOMIC_FA, Data::Operands(addend, 0), at)
    }

    /// Gives it a number, which its completion repeats.
    #[inline(always)]
    pub fn tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }

    /// Holds it back until earlier reads and atomic requests on its queue have completed.
    #[inline(always)]
    pub fn fence(self) -> Self {
        Self { flags: self.flags | FenceMode::SMALL_AND_FENCE.0, ..self }
    }

    /// Spares the card from reporting its success, which then shows only with that of a later
    /// request. It gives a completion only if it fails, or has a buffer or a word to hand over.
    ///
    /// The queue itself asks for a report every half ring, so it never fills for good.
    #[inline(always)]
    pub fn unsignalled(self) -> Self {
        Self { flags: self.flags & !WqeControl::CQ_UPDATE.0, ..self }
    }

    /// Takes back the buffer, if it has one.
    #[inline(always)]
    pub fn into_buffer(self) -> Option<Buffer> {
        match self.data {
            Data::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn head(&self) -> Head {
        let Self { tag, immediate, opcode, flags, operation, .. } = *self;
        Head { tag, immediate, opcode, flags, operation }
    }

    #[inline(always)]
    fn new(operation: Operation, opcode: WqeOpcode, data: Data<'a>, remote: Remote) -> Self {
        let flags = WqeControl::CQ_UPDATE.0;
        Self { operation, opcode, data, remote, immediate: 0, flags, tag: 0 }
    }
}

/// Something that a queue did not take, given back with the reason.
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
    pub(super) fn of<T>(self, rejected: T) -> Result<(), Refused<T>> {
        Err(Refused { reason: self, rejected })
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        Self::Refused(refused.reason)
    }
}
