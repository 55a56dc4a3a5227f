//! What became of a request, and what arrived from a peer.

use super::{Buffer, Operation, WorkError};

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
