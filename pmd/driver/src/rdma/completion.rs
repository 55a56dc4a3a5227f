//! What became of a request, and what arrived from a peer.

use std::fmt;

use cxpmd_prm::explain::{FailedCompletion, Side};
use cxpmd_prm::{CqeSyndrome, err_cqe};

use super::{Buffer, Operation};
use crate::rings::Cqe;

/// The end of a request. Those of one queue come in the order of their requests.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// Whether it was done.
    pub result: Result<(), WorkError>,
    /// The request's [tag](super::Request::tag), or 0.
    pub tag: u64,
    /// Its kind.
    pub operation: Operation,
    /// The buffer or chain that it took.
    pub buffer: Option<Buffer>,
    /// What the peer's word was before a successful atomic operation.
    pub previous: Option<u64>,
    /// The stream that it was posted on, or 0.
    pub stream: u16,
}

/// Names an RC queue pair or a DC target in [`Arrival`]s. Unlike the card's own numbers, it does
/// not pass to the next one made, so a late arrival cannot be taken for a new connection's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReceiverId(pub(super) u32);

/// A receive buffer that the card has given back.
#[derive(Debug)]
#[non_exhaustive]
pub struct Arrival {
    /// Whether the message arrived whole.
    pub result: Result<(), WorkError>,
    /// The buffer or chain, cut to the message. It is empty after a write or an error.
    pub buffer: Buffer,
    /// A send, or a write with an immediate.
    pub operation: Operation,
    /// The bytes that were sent or written.
    pub len: usize,
    /// The number that came with it.
    pub immediate: Option<u32>,
    /// The queue pair or target that it came through.
    pub receiver: ReceiverId,
}

/// Why a request or a receive failed.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Its queue or stream had stopped because of something else. The outcome is unknown: the
    /// peer may have carried it out.
    Flushed,
    /// The peer did not answer, as when it is gone. The outcome is unknown.
    RetriesExceeded,
    /// The peer had no receive buffer for too long.
    RnrRetriesExceeded,
    /// The peer refused the rkey, the range or the kind of access, or the DC key.
    RemoteAccess,
    /// The peer found the request invalid, as when a message is longer than its buffer.
    RemoteInvalidRequest,
    /// The peer could not finish it.
    RemoteOperation,
    /// A message was longer than the receive buffer, or than the card can send.
    LocalLength,
    /// The card could not reach local memory, as when a span's region is gone.
    LocalProtection,
    /// The card wrote a completion that makes no sense. It may still hold the request's buffer, so
    /// that is not given back.
    Garbled,
    /// Something else; see [`WorkError::syndrome`].
    Other,
    /// A pool gave it up while it waited for an initiator, so it was not carried out. At most, a
    /// write with an immediate that found no receive buffer has left its bytes.
    Cancelled,
}

impl WorkError {
    /// No card uses this syndrome.
    pub(super) const GARBLED: Self = Self::made_up(CqeSyndrome(0));
    /// For a request that a reset took from the card.
    pub(super) const ABANDONED: Self = Self::made_up(CqeSyndrome::WR_FLUSH_ERR);
    pub(super) const CANCELLED: Self = Self { origin: Origin::Cancelled, ..Self::ABANDONED };

    const fn made_up(syndrome: CqeSyndrome) -> Self {
        Self { syndrome, vendor_syndrome: 0, origin: Origin::Queue(Side::Requester) }
    }

    pub(super) fn from_cqe(cqe: Cqe, side: Side) -> Self {
        Self {
            syndrome: CqeSyndrome(cqe.get(err_cqe::SYNDROME) as u8),
            vendor_syndrome: cqe.get(err_cqe::VENDOR_ERR_SYND) as u8,
            origin: Origin::Queue(side),
        }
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

    /// The completion's syndrome.
    pub fn syndrome(&self) -> u8 {
        self.syndrome.0
    }

    /// The vendor's finer syndrome.
    pub fn vendor_syndrome(&self) -> u8 {
        self.vendor_syndrome
    }
}

impl std::error::Error for WorkError {}

impl fmt::Display for WorkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind() == ErrorKind::Garbled {
            return write!(f, "the card wrote a senseless completion; {}", crate::error::REOPEN);
        }
        let Origin::Queue(side) = self.origin else {
            return f.write_str("the request was cancelled before it was carried out");
        };
        let (side, vendor_syndrome) = (Some(side), Some(self.vendor_syndrome));
        FailedCompletion { side, syndrome: self.syndrome, vendor_syndrome, ..Default::default() }
            .fmt(f)
    }
}
