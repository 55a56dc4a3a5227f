//! The firmware's side of a shared receive queue (SRQ), which is an RMP object.

use std::sync::Arc;

use cxpmd_prm::{
    Opcode, RECEIVE_DOORBELL_RECORD, RmpState, SEND_WQE_DS, WqType, create_rmp_in, create_rmp_out,
    destroy_rmp_in, rmpc, wq,
};

use crate::control::{Object, ObjectBuilder};
use crate::error::Result;
use crate::firmware::Command;
use crate::resources::Function;
use crate::rings::{Descriptors, DoorbellRecord};

/// The bytes of an SRQ WQE with one SGE: the next segment, and one data segment.
pub(super) const ONE_SGE_STRIDE: usize = 2 * SEND_WQE_DS;

/// What a QP or DCT needs in order to receive into an SRQ.
#[derive(Clone)]
pub(super) struct SrqAttachment {
    pub srq: Arc<Object>,
    pub cq: Arc<Object>,
    /// The scatter-to-CQE mode, for the QP's or DCT's context.
    pub cs_res: u8,
    /// The id of the SRQ's domain.
    pub domain: u32,
}

/// Creates an SRQ of `size` WQEs, each of `stride` bytes.
pub(super) fn create_srq(
    function: &Function,
    size: usize,
    stride: usize,
) -> Result<(Arc<Object>, Descriptors, DoorbellRecord)> {
    let (memory, record) = (function.heap.ring(size * stride)?, function.heap.record()?);

    let start = (create_rmp_in::CTX.offset + rmpc::WQ.offset) / 8;
    let mut create = Command::new(Opcode::CREATE_RMP, start + wq::PAS.end(memory.pages()))
        .with(create_rmp_in::CTX.field(rmpc::STATE), RmpState::RDY);
    function.describe_ring(&mut create.input[start..], &memory, &record, size, stride);
    wq::WQ_TYPE.set(&mut create.input[start..], WqType::LINKED_LIST);
    let wqes = Descriptors::new(memory.clone());
    let doorbell_record = DoorbellRecord::new(&record, RECEIVE_DOORBELL_RECORD);
    let srq = ObjectBuilder::new(create, Command::new(Opcode::DESTROY_RMP, destroy_rmp_in::BYTES))
        .numbered(create_rmp_out::RMPN, destroy_rmp_in::RMPN)
        .needs(&function.protection_domain)
        .owns((memory, record))
        .create(&function.control)?;

    Ok((srq, wqes, doorbell_record))
}

/// An SRQ that never gets a buffer. All DCIs share it, and it is destroyed with the last of them.
/// A DCI receives nothing, but Linux gives each such an SRQ, so a card may rely on there being one.
pub(super) fn create_empty_srq(function: &Function) -> Result<Arc<Object>> {
    create_srq(function, 2, ONE_SGE_STRIDE).map(|(srq, ..)| srq)
}
