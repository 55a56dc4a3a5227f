//! Work completions, of send queues and of SRQs.

use super::{Buffer, Operation, ReceiverId, WorkError};

/// The work completion of a request, like verbs' `ibv_wc`. Each queue gives them in the order of
/// its requests.
#[doc(alias("ibv_wc", "CQE"))]
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// The completion's status.
    #[doc(alias = "status")]
    pub result: Result<(), WorkError>,
    /// The `wr_id`: the request's [tag](super::Request::tag), or 0.
    #[doc(alias = "wr_id")]
    pub tag: u64,
    /// The kind of request.
    #[doc(alias = "opcode")]
    pub operation: Operation,
    /// The request's buffer or chain, handed back.
    pub buffer: Option<Buffer>,
    /// After a successful atomic request, the old value of the peer's word.
    pub previous: Option<u64>,
    /// The DCI stream that the request was posted on, or 0.
    pub stream: u16,
}

/// The work completion of a receive, like verbs' `ibv_wc`, with the buffer that was posted.
#[doc(alias("ibv_wc", "CQE"))]
#[derive(Debug)]
#[non_exhaustive]
pub struct Arrival {
    /// Whether the message arrived whole.
    #[doc(alias = "status")]
    pub result: Result<(), WorkError>,
    /// The buffer or chain, with its length set to the message's. It is empty after an RDMA write
    /// or an error.
    pub buffer: Buffer,
    /// A send, or a write with an immediate.
    #[doc(alias = "opcode")]
    pub operation: Operation,
    /// The bytes that were sent or written.
    #[doc(alias = "byte_len")]
    pub len: usize,
    /// The immediate data, in the host's byte order.
    #[doc(alias = "imm_data")]
    pub immediate: Option<u32>,
    /// The queue pair or target that it came through.
    #[doc(alias = "qp_num")]
    pub receiver: ReceiverId,
}
