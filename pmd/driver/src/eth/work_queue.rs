//! The commands that create, start, stop and query RQs and SQs.

use std::sync::Arc;

use cxpmd_mem::Window;
use cxpmd_prm::{
    CqStatus, InlineCapability, InlineMode, MPWQE_LOG_NUM_STRIDES_BASE, MPWQE_LOG_STRIDE_SZ_BASE,
    Nested, Opcode, QueueState, SEND_WQE_BB, SEND_WQE_DS, WqType, cmd_hca_cap, cqc, create_rq_in,
    create_rq_out, create_sq_in, create_sq_out, destroy_rq_in, destroy_sq_in, modify_rq_in,
    modify_sq_in, per_protocol_networking_offload_caps as offloads, query_cq_in, query_cq_out,
    query_rq_in, query_rq_out, query_sq_in, query_sq_out, rqc, sqc, wq, wqe_srq_next_seg,
};

use super::{Formats, PortConfig};
use crate::control::{Object, ObjectBuilder};
use crate::dma::DmaBuf;
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::Command;
use crate::resources::{CqInterrupt, Function, clock};
use crate::rings::{CompletionRing, SendRing};

/// An MPRQ WQE is a next-segment link, which a cyclic queue ignores, and then one data segment.
pub(super) const STRIDED_WQE_LEN: usize = wqe_srq_next_seg::BYTES + SEND_WQE_DS;

/// The card's side of a receive queue.
pub(super) struct ReceiveParts {
    pub object: Arc<Object>,
    pub completions: CompletionRing,
    pub interrupt: CqInterrupt,
    pub descriptors: Window,
    pub record: Window,
}

/// Creates a receive queue for `slots` frames, with `buffers` to a descriptor, and starts it.
pub(super) fn create_receive_queue(
    function: &Function,
    config: &PortConfig,
    formats: &Formats,
    slots: usize,
    buffers: usize,
    counter_set: &Arc<Object>,
) -> Result<ReceiveParts> {
    // The format of mini CQEs is left at zero, which is the one with the RSS hash.
    let compression = formats.compressed_completions.then_some(cqc::CQE_COMP_EN);
    let (completion_queue, completions, interrupt) = function.create_completion_queue_with(
        slots,
        compression.as_slice(),
        &function.sleeper(1)?,
    )?;
    let ring = if formats.has_strides() {
        Ring::new(function, slots / buffers, STRIDED_WQE_LEN)?
    } else {
        Ring::new(function, slots, buffers * SEND_WQE_DS)?
    };
    let context = create_rq_in::CTX;
    let in_ring = |field| context.field(rqc::WQ.field(field));
    let mut create = ring
        .command(function, Opcode::CREATE_RQ, context, rqc::WQ)
        .with(in_ring(wq::END_PADDING_MODE), formats.padded_frames)
        .with(context.field(rqc::VSD), !config.strip_vlan)
        .with(
            context.field(rqc::TS_FORMAT),
            clock::format_for(function.capabilities(), cmd_hca_cap::RQ_TS_FORMAT),
        )
        .with(context.field(rqc::FLUSH_IN_ERROR_EN), true)
        .with(context.field(rqc::CQN), completion_queue.number())
        .with(context.field(rqc::COUNTER_SET_ID), counter_set.number());
    if formats.has_strides() {
        // Fewer strides than the base are a negative number in the field's four bits.
        let count = buffers.ilog2().wrapping_sub(MPWQE_LOG_NUM_STRIDES_BASE) & 0xf;
        let len = formats.stride_len.ilog2() - MPWQE_LOG_STRIDE_SZ_BASE;
        create = create
            .with(in_ring(wq::WQ_TYPE), WqType::CYCLIC_STRIDING_RQ)
            .with(in_ring(wq::LOG_WQE_NUM_OF_STRIDES), count)
            .with(in_ring(wq::LOG_WQE_STRIDE_SIZE), len);
    }
    let (descriptors, record) = (ring.entries.clone(), ring.record.clone());
    let object = ObjectBuilder::new(create, Command::new(Opcode::DESTROY_RQ, destroy_rq_in::BYTES))
        .numbered(create_rq_out::RQN, destroy_rq_in::RQN)
        .needs(&completion_queue)
        .needs(counter_set)
        .needs(&function.protection_domain)
        .owns(ring)
        .create(&function.control)?;
    function.control.execute(modify_rq(&object, QueueState::RST, QueueState::RDY))?;
    Ok(ReceiveParts { object, completions, interrupt, descriptors, record })
}

/// Moves an RQ to reset, after which the card no longer writes to its buffers. It cannot be
/// destroyed yet if a TIR or RQT still names it.
pub(super) fn stop_receive_queue(queue: &Object) -> Result<()> {
    match query(queue, false)?.0 {
        QueueState::RST => Ok(()),
        from => queue.control().execute(modify_rq(queue, from, QueueState::RST)).map(drop),
    }
}

pub(super) fn modify_rq(queue: &Object, from: QueueState, to: QueueState) -> Command {
    Command::new(Opcode::MODIFY_RQ, modify_rq_in::BYTES)
        .with(modify_rq_in::RQN, queue.number())
        .with(modify_rq_in::RQ_STATE, from)
        .with(modify_rq_in::CTX.field(rqc::STATE), to)
}

/// Moves an SQ to reset, after which the card no longer reads its packets.
pub(super) fn stop_send_queue(queue: &Object) -> Result<()> {
    match query(queue, true)?.0 {
        QueueState::RST => Ok(()),
        from => move_send_queue(queue, from, QueueState::RST),
    }
}

/// Makes a stopped SQ ready. It may be so already, after a command that timed out.
pub(super) fn start_send_queue(queue: &Object) -> Result<()> {
    match query_state(queue, true)? {
        QueueState::RDY => Ok(()),
        QueueState::RST => move_send_queue(queue, QueueState::RST, QueueState::RDY),
        _ => Err(cannot_start("send")),
    }
}

pub(super) fn cannot_start(direction: &str) -> Error {
    let why = format!("the {direction} queue cannot start; drop it, and have the port replace it");
    Error::state(ErrorKind::QueueFailed, why)
}

fn move_send_queue(queue: &Object, from: QueueState, to: QueueState) -> Result<()> {
    let modify = Command::new(Opcode::MODIFY_SQ, modify_sq_in::BYTES)
        .with(modify_sq_in::SQN, queue.number())
        .with(modify_sq_in::SQ_STATE, from)
        .with(modify_sq_in::CTX.field(sqc::STATE), to);
    queue.control().execute(modify).map(drop)
}

/// The state of an RQ or SQ, and the number of its CQ.
fn query(queue: &Object, sends: bool) -> Result<(QueueState, u32)> {
    let (query, [state, completions]) = if sends {
        let query = Command::new(Opcode::QUERY_SQ, query_sq_in::BYTES).reply(query_sq_out::BYTES);
        let fields = [sqc::STATE, sqc::CQN].map(|field| query_sq_out::SQ_CONTEXT.field(field));
        (query.with(query_sq_in::SQN, queue.number()), fields)
    } else {
        let query = Command::new(Opcode::QUERY_RQ, query_rq_in::BYTES).reply(query_rq_out::BYTES);
        let fields = [rqc::STATE, rqc::CQN].map(|field| query_rq_out::RQ_CONTEXT.field(field));
        (query.with(query_rq_in::RQN, queue.number()), fields)
    };
    let reply = queue.control().execute(query)?;
    Ok((QueueState::read(state, &reply), completions.get32(&reply)))
}

/// A queue whose completion queue has failed counts as failed too, since nothing more comes of it.
pub(super) fn query_state(queue: &Object, sends: bool) -> Result<QueueState> {
    let (state, completions) = query(queue, sends)?;
    let query = Command::new(Opcode::QUERY_CQ, query_cq_in::BYTES)
        .with(query_cq_in::CQN, completions)
        .reply(query_cq_out::BYTES);
    let status = query_cq_out::CQ_CONTEXT.field(cqc::STATUS);
    let is_sound = CqStatus::read(status, &queue.control().execute(query)?) == CqStatus::OK;
    Ok(if is_sound { state } else { QueueState::ERR })
}

/// The card's side of a send queue.
pub(super) struct SendParts {
    pub object: Arc<Object>,
    pub completions: CompletionRing,
    pub interrupt: CqInterrupt,
    pub ring: SendRing,
}

/// Creates a send queue of `blocks` WQE blocks, and starts it.
pub(super) fn create_send_queue(
    function: &Function,
    blocks: usize,
    tis: &Arc<Object>,
    inline_mode: InlineMode,
) -> Result<SendParts> {
    // A CQE for each block, because after an error every WQE completes, signalled or not.
    let (completion_queue, completions, interrupt) = function.create_completion_queue(blocks)?;
    let doorbell = function.doorbell()?;
    let ring = Ring::new(function, blocks, SEND_WQE_BB)?;
    let context = create_sq_in::CTX;
    let mut create = ring
        .command(function, Opcode::CREATE_SQ, context, sqc::WQ)
        .with(
            context.field(sqc::TS_FORMAT),
            clock::format_for(function.capabilities(), cmd_hca_cap::SQ_TS_FORMAT),
        )
        .with(context.field(sqc::FLUSH_IN_ERROR_EN), true)
        .with(context.field(sqc::CQN), completion_queue.number())
        .with(context.field(sqc::ALLOW_SWP), function.capabilities().ethernet.has(offloads::SWP))
        .with(context.field(sqc::TIS_LST_SZ), 1u8)
        .with(context.field(sqc::TIS_NUM_0), tis.number())
        .with(context.field(sqc::WQ.field(wq::UAR_PAGE)), doorbell.uar.number());
    if function.capabilities().inline_capability() == InlineCapability::VPORT_CONTEXT {
        create = create.with(context.field(sqc::MIN_WQE_INLINE_MODE), inline_mode);
    }
    let (entries, record) = (ring.entries.clone(), ring.record.clone());
    let object = ObjectBuilder::new(create, Command::new(Opcode::DESTROY_SQ, destroy_sq_in::BYTES))
        .numbered(create_sq_out::SQN, destroy_sq_in::SQN)
        .needs(&completion_queue)
        .needs(tis)
        .needs(&doorbell.uar)
        .needs(&function.protection_domain)
        .owns(ring)
        .create(&function.control)?;
    move_send_queue(&object, QueueState::RST, QueueState::RDY)?;
    let ring = SendRing::new(entries, blocks, object.number(), &record, doorbell.register);
    Ok(SendParts { object, completions, interrupt, ring })
}

/// A cyclic ring and its doorbell record.
struct Ring {
    entries: DmaBuf,
    record: DmaBuf,
    size: usize,
    stride: usize,
}

impl Ring {
    fn new(function: &Function, size: usize, stride: usize) -> Result<Self> {
        Ok(Self {
            entries: function.heap.ring(size * stride)?,
            record: function.heap.record()?,
            size,
            stride,
        })
    }

    /// A create command whose `context` has this ring described at `place`.
    fn command(
        &self,
        function: &Function,
        opcode: Opcode,
        context: Nested,
        place: Nested,
    ) -> Command {
        let start = (context.offset + place.offset) / 8;
        let mut command = Command::new(opcode, start + wq::PAS.end(self.entries.pages()));
        let ring = &mut command.input[start..];
        wq::WQ_TYPE.set(ring, WqType::CYCLIC);
        function.describe_ring(ring, &self.entries, &self.record, self.size, self.stride);
        command
    }
}
