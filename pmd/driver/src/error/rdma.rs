//! RDMA's error types. They are defined here, below the `rdma` module that exports them, because
//! [`Error`] carries them.
//!
//! [`Error`]: super::Error

use std::fmt;

use cxpmd_prm::CqeSyndrome;
use cxpmd_prm::explain::{FailedCompletion, REOPEN, Side};

/// Why a request or a receive failed: the error status of a work completion.
#[doc(alias = "ibv_wc_status")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkError {
    syndrome: CqeSyndrome,
    vendor_syndrome: u8,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Queue(Side),
    /// The request was waiting in a pool.
    Cancelled,
}

/// The kinds of [`WorkError`].
#[doc(alias = "ibv_wc_status")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Its queue or stream had stopped because of something else. The outcome is unknown: the
    /// peer may have carried it out.
    #[doc(alias = "IBV_WC_WR_FLUSH_ERR")]
    Flushed,
    /// The transport retries ran out: the peer did not answer. The outcome is unknown.
    #[doc(alias = "IBV_WC_RETRY_EXC_ERR")]
    RetriesExceeded,
    /// The RNR retries ran out: the peer had no receive buffer.
    #[doc(alias = "IBV_WC_RNR_RETRY_EXC_ERR")]
    RnrRetriesExceeded,
    /// The peer refused the rkey, the range or the kind of access, or the DC key.
    #[doc(alias = "IBV_WC_REM_ACCESS_ERR")]
    RemoteAccess,
    /// The peer found the request invalid, as when a message is longer than its buffer.
    #[doc(alias = "IBV_WC_REM_INV_REQ_ERR")]
    RemoteInvalidRequest,
    /// The peer could not finish it.
    #[doc(alias = "IBV_WC_REM_OP_ERR")]
    RemoteOperation,
    /// A message was longer than the receive buffer, or than the card can send.
    #[doc(alias = "IBV_WC_LOC_LEN_ERR")]
    LocalLength,
    /// The card could not reach local memory, as when a span's region is gone.
    #[doc(alias = "IBV_WC_LOC_PROT_ERR")]
    LocalProtection,
    /// The card wrote an invalid CQE. It may still access the request's buffer, so that is not
    /// handed back.
    Garbled,
    /// Something else; see [`WorkError::syndrome`].
    Other,
    /// A pool cancelled it while it waited for an initiator, so it was not executed. The one
    /// exception is a write with an immediate that had found no receive buffer: it may have written
    /// its bytes.
    Cancelled,
}

impl WorkError {
    /// For an invalid CQE. No card reports a syndrome of 0.
    pub(crate) const GARBLED: Self = Self::in_software(CqeSyndrome(0));
    /// For a WR that the driver flushes itself, as after a reset of its QP.
    pub(crate) const FLUSHED: Self = Self::in_software(CqeSyndrome::WR_FLUSH_ERR);
    pub(crate) const CANCELLED: Self = Self { origin: Origin::Cancelled, ..Self::FLUSHED };

    const fn in_software(syndrome: CqeSyndrome) -> Self {
        Self { syndrome, vendor_syndrome: 0, origin: Origin::Queue(Side::Requester) }
    }

    pub(crate) fn new(syndrome: CqeSyndrome, vendor_syndrome: u8, side: Side) -> Self {
        Self { syndrome, vendor_syndrome, origin: Origin::Queue(side) }
    }

    /// What kind it is.
    pub fn kind(&self) -> ErrorKind {
        match self.syndrome {
            _ if self.origin == Origin::Cancelled => ErrorKind::Cancelled,
            CqeSyndrome(0) => ErrorKind::Garbled,
            CqeSyndrome::WR_FLUSH_ERR => ErrorKind::Flushed,
            CqeSyndrome::TRANSPORT_RETRY_EXC_ERR => ErrorKind::RetriesExceeded,
            CqeSyndrome::RNR_RETRY_EXC_ERR => ErrorKind::RnrRetriesExceeded,
            CqeSyndrome::REMOTE_ACCESS_ERR => ErrorKind::RemoteAccess,
            CqeSyndrome::REMOTE_INVAL_REQ_ERR => ErrorKind::RemoteInvalidRequest,
            CqeSyndrome::REMOTE_OP_ERR => ErrorKind::RemoteOperation,
            CqeSyndrome::LOCAL_LENGTH_ERR => ErrorKind::LocalLength,
            CqeSyndrome::LOCAL_PROT_ERR => ErrorKind::LocalProtection,
            _ => ErrorKind::Other,
        }
    }

    /// The mlx5 error CQE's syndrome. The values are not those of `ibv_wc_status`.
    pub fn syndrome(&self) -> u8 {
        self.syndrome.0
    }

    /// The CQE's vendor syndrome, which verbs call `vendor_err`.
    #[doc(alias = "vendor_err")]
    pub fn vendor_syndrome(&self) -> u8 {
        self.vendor_syndrome
    }
}

impl std::error::Error for WorkError {}

impl fmt::Display for WorkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind() == ErrorKind::Garbled {
            return write!(f, "the card wrote a senseless completion; {REOPEN}");
        }
        let Origin::Queue(side) = self.origin else {
            return f.write_str("the request was cancelled before it was carried out");
        };
        let (side, vendor_syndrome) = (Some(side), Some(self.vendor_syndrome));
        FailedCompletion { side, syndrome: self.syndrome, vendor_syndrome, ..Default::default() }
            .fmt(f)
    }
}

/// Why memory was not registered or deregistered, with that memory handed back.
#[derive(thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct RegistrationError<T> {
    /// Why.
    pub error: super::Error,
    /// What was passed in.
    pub memory: T,
}

impl<T> RegistrationError<T> {
    pub(crate) fn map<U>(self, wrap: impl FnOnce(T) -> U) -> RegistrationError<U> {
        RegistrationError { error: self.error, memory: wrap(self.memory) }
    }
}

/// The message alone, since the memory may be gigabytes.
impl<T> fmt::Debug for RegistrationError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> From<RegistrationError<T>> for super::Error {
    fn from(failed: RegistrationError<T>) -> Self {
        failed.error
    }
}

/// Why a queue did not take a request or a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Poll, and try again.
    #[error("the queue is full; poll it and try again")]
    Full,
    /// The peer has failed or cancelled requests that have not been polled yet. Poll, and try
    /// again.
    #[error("the peer's earlier requests are being flushed; poll the pool and try again")]
    Recovering,
    /// An RC queue pair has no peer yet.
    #[error("the queue pair is not connected")]
    NotConnected,
    /// The queue has stopped after an error, until it is reset.
    #[error("the queue has stopped after an error; reset it")]
    Failed,
    /// The stream has stopped after an error, until it is reset.
    #[error("the stream has stopped after an error; reset it")]
    StreamFailed,
    /// The initiator has no such stream.
    #[error("the initiator has no such stream")]
    NoSuchStream,
    /// The peer stopped answering, and has not been revived.
    #[error("the peer stopped answering; revive it to try again")]
    PeerDown,
    /// The pool has no such peer.
    #[error("the pool has no such peer")]
    NoSuchPeer,
    /// The member has been removed, or is another completion queue's.
    #[error("the completion queue has no such member")]
    NoSuchMember,
    /// A completion queue's member is a DC initiator where an RC queue pair was asked for, or the
    /// reverse.
    #[error(
        "the member is of the other transport; `rc` finds RC queue pairs, and `dci` initiators"
    )]
    WrongTransport,
    /// More bytes are inlined than the queue was made for.
    #[error("more bytes are inlined than the queue's max_inline; raise it, or send a buffer")]
    InlineTooLong,
    /// There are more segments than the queue was made for, or than a read can have.
    #[error("there are more segments than the queue's max_segments, or a read's max_read_segments")]
    TooManySegments,
    /// The segments add up to more than the longest message.
    #[error("the message is longer than the card can carry")]
    TooLong,
    /// The operation runs past the end of the [`Remote`](crate::rdma::Remote).
    #[error("the operation runs past the end of the peer's memory")]
    PastRemoteEnd,
    /// An atomic operation's word is not at a multiple of its size.
    #[error("an atomic operation needs an address that is a multiple of 8, or of 4 for 32 bits")]
    Misaligned,
    /// The card has no atomic operations on this transport.
    #[error("the card has no atomic operations on this transport")]
    NoAtomics,
    /// The memory was registered with another device.
    #[error("the memory was registered with another device")]
    ForeignMemory,
    /// Every window of the pool is bound, or its invalidation has not been polled.
    #[error("no window is free; invalidate one and poll, or make the pool larger")]
    NoFreeWindow,
    /// The window has been invalidated already, or is another pool's.
    #[error("the pool has no such window bound")]
    NoSuchWindow,
    /// A window was to have no bytes.
    #[error("a window needs at least one byte")]
    EmptyWindow,
    /// A window was to join more than four buffers or spans.
    #[error("a window joins at most four buffers or spans")]
    WindowTooFragmented,
    /// The header of a [`Framing`](crate::Framing) has more than 256 bytes.
    #[error("a frame's header has more than 256 bytes; chain a buffer that holds it")]
    HeaderTooLong,
    /// Some of a packet's bytes lie in a pool that the adapter was not given.
    #[error("the adapter does not know the packet's pool; call its add_pool or add_source")]
    UnknownPool,
    /// A buffer was not made from a packet.
    #[error("the buffer, or one of its chain, was not made from a packet")]
    NotAPacket,
    /// A clone was given for a receive, a read or a window.
    #[error("a clone's bytes are shared, so it can only be sent")]
    SharedBytes,
    /// The card lacks [`masked_atomics`](crate::rdma::TransportLimits::masked_atomics) on this
    /// transport.
    #[error(
        "the card has no masked atomics on this transport, only 64-bit add and compare-and-swap"
    )]
    NoMaskedAtomics,
    /// The RC queue's WQEs are too small for the masks of a 64-bit swap, AND or OR.
    #[error("a 64-bit swap, AND or OR needs a queue with a max_segments of 3 or more")]
    NoRoomForMasks,
}

impl Refusal {
    /// Whether the request may be accepted after some polling, with nothing else done.
    #[inline]
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Full | Self::Recovering)
    }
}

/// An offset or length that a buffer or region cannot serve. Nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OutOfRange {
    /// The range runs past the end.
    #[error("{len} bytes at offset {offset} do not fit in {size}")]
    #[non_exhaustive]
    PastEnd {
        /// The start of the range.
        offset: usize,
        /// The length of the range.
        len: usize,
        /// The size of the buffer or region.
        size: usize,
    },
    /// A word's address is not a multiple of its size. In memory that the driver allocated, that is
    /// so of its offset too.
    #[error("the word at offset {0} is not at a multiple of 8")]
    Misaligned(usize),
    /// A span is longer than a message can be.
    #[error("a span of {0} bytes is longer than the longest message")]
    TooLong(usize),
    /// The region is a file that was mapped for reading alone.
    #[error("the region is read-only")]
    ReadOnly,
    /// A buffer has fewer bytes before its start than were asked for.
    #[error("{len} bytes do not fit in a headroom of {headroom}")]
    #[non_exhaustive]
    NoHeadroom {
        /// The bytes that were to be added.
        len: usize,
        /// The bytes that can be.
        headroom: usize,
    },
}

impl OutOfRange {
    #[inline(always)]
    pub(crate) fn check(offset: usize, len: usize, size: usize) -> Result<(), Self> {
        let fits = offset <= size && len <= size - offset;
        if fits { Ok(()) } else { Err(Self::PastEnd { offset, len, size }) }
    }
}
