//! SRQs, which firmware calls RMPs.

use cxpmd_prm::{
    Opcode, RmpState, SEND_WQE_DS, Status, WqType, cmd_hca_cap, create_rmp_in, create_rmp_out,
    create_xrc_srq_in, create_xrc_srq_out, destroy_rmp_in, destroy_xrc_srq_in, modify_rmp_in,
    query_rmp_in, query_rmp_out, rmp_bitmask, rmpc, wq, xrc_srqc,
};

use super::receive_queue::{MAX_RECEIVE_WQE_LEN, Order, ReceiveQueue};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};
use crate::hca::ring::PageList;
use crate::hca::umem::{QueueFields, QueueMemory};

pub(super) const COMMANDS: &[HandlerWith<Srqs>] = &[
    (Opcode::CREATE_RMP, Needs::Ethernet, create),
    (Opcode::MODIFY_RMP, Needs::Ethernet, modify),
    (Opcode::QUERY_RMP, Needs::Ethernet, query),
    (Opcode::DESTROY_RMP, Needs::Ethernet, |srqs, hca, command| {
        hca.objects.destroy(&mut srqs.rmps, command.only(destroy_rmp_in::RMPN)?).map(drop)
    }),
    (Opcode::CREATE_XRC_SRQ, Needs::Ethernet, create_xrc),
    (Opcode::DESTROY_XRC_SRQ, Needs::Ethernet, |srqs, hca, command| {
        hca.objects.destroy(&mut srqs.xrc, command.only(destroy_xrc_srq_in::XRC_SRQN)?).map(drop)
    }),
];

#[derive(Default)]
pub(super) struct Srqs {
    pub rmps: Table<Srq>,
    xrc: Table<XrcSrq>,
}

pub(super) struct Srq {
    pub(super) queue: ReceiveQueue,
    /// One event is raised when fewer WQEs than this are left.
    pub(super) limit: u16,
    pub(super) failed: bool,
    /// As it was created, for a query.
    context: Vec<u8>,
}

impl Object for Srq {
    const KIND: Kind = Kind::Srq;
}

/// The model has no XRC transport, but Linux makes such a queue for every function.
struct XrcSrq;

impl Object for XrcSrq {
    const KIND: Kind = Kind::XrcSrq;
}

fn check_shape(hca: &Hca, log_size: u32, log_stride: u32, order: Order) -> Outcome {
    let fits = u64::from(log_size) <= hca.capabilities.general(cmd_hca_cap::LOG_MAX_SRQ_SZ);
    require(fits, "the queue is larger than log_max_srq_sz")?;
    let shortest = SEND_WQE_DS * if order == Order::Cyclic { 1 } else { 2 };
    require(
        (shortest..=MAX_RECEIVE_WQE_LEN).contains(&(1 << log_stride)),
        "the stride is out of range",
    )
}

fn create(srqs: &mut Srqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let (outer, place) = (create_rmp_in::CTX, rmpc::WQ.inside(create_rmp_in::CTX));
    let state = RmpState(command.get8(outer.field(rmpc::STATE)));
    require(state == RmpState::RDY, "a shared receive queue is created ready")?;
    let is_basic = command.flag(outer.field(rmpc::BASIC_CYCLIC_RCV_WQE));
    let order = match (WqType(command.get8(place.field(wq::WQ_TYPE))), is_basic) {
        (WqType::LINKED_LIST, false) => Order::Linked,
        (WqType::CYCLIC, false) => Order::CyclicWithLinks,
        (WqType::CYCLIC, true) => Order::Cyclic,
        _ => return Err(Refusal::bad_parameter("the model has no such type of queue")),
    };
    let [log_size, log_stride, pd, limit] = [wq::LOG_WQ_SZ, wq::LOG_WQ_STRIDE, wq::PD, wq::LWM]
        .map(|field| command.get32(place.field(field)));
    check_shape(hca, log_size, log_stride, order)?;
    let (fields, len) = (QueueFields::of_wq(place), 1 << (log_size + log_stride));
    let QueueMemory { ring, record, mut uses } =
        QueueMemory::read(&hca.objects, &hca.umems, command, &fields, len)?;
    command.finish()?;
    require(record.is_multiple_of(4), "the doorbell record is misaligned")?;
    uses.push(Kind::Pd.id(pd));
    let srq = Srq {
        queue: ReceiveQueue::new(ring, [log_size, log_stride], order, record, pd),
        limit: limit as u16,
        failed: false,
        context: outer.bytes().of(command.input()).to_vec(),
    };
    let most = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_RMP);
    command.reply(create_rmp_out::RMPN, hca.objects.create(&mut srqs.rmps, srq, most, uses)?)
}

fn state_of(srq: &Srq) -> RmpState {
    if srq.failed { RmpState::ERR } else { RmpState::RDY }
}

fn modify(srqs: &mut Srqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let from = RmpState(command.get8(modify_rmp_in::RMP_STATE));
    let sets_limit = command.flag(modify_rmp_in::BITMASK.field(rmp_bitmask::LWM));
    // Fields that are not selected may hold anything.
    let context = command.bytes(modify_rmp_in::CTX.bytes());
    let srq = hca.objects.get_mut(&mut srqs.rmps, command.only(modify_rmp_in::RMPN)?)?;
    let agrees = from == state_of(srq);
    ensure(agrees, Status::BAD_RES_STATE_ERR, "the queue is not in the state that is named")?;
    let to = RmpState::read(rmpc::STATE, &context);
    require(to == from || to == RmpState::ERR, "a queue cannot go between these states")?;
    srq.failed = to == RmpState::ERR;
    if sets_limit {
        srq.limit = rmpc::WQ.field(wq::LWM).get(&context) as u16;
    }
    Ok(())
}

fn query(srqs: &mut Srqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let srq = hca.objects.get(&srqs.rmps, command.only(query_rmp_in::RMPN)?)?;
    query_rmp_out::RMP_CONTEXT.bytes().set(command.output, &srq.context);
    let context = query_rmp_out::RMP_CONTEXT.of_mut(command.output);
    rmpc::STATE.set(context, state_of(srq));
    rmpc::WQ.field(wq::LWM).set(context, srq.limit);
    rmpc::WQ.field(wq::HW_COUNTER).set(context, srq.queue.taken);
    rmpc::WQ.field(wq::SW_COUNTER).set(context, srq.queue.posted);
    Ok(())
}

fn create_xrc(srqs: &mut Srqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    use xrc_srqc::*;
    let offered = hca.capabilities.has(cmd_hca_cap::XRC);
    ensure(offered, Status::BAD_OP_ERR, "the function has no XRC")?;
    let at = |field| create_xrc_srq_in::XRC_SRQ_CONTEXT_ENTRY.field(field);
    command.ignore([USER_INDEX, DB_RECORD_ADDR_H, DB_RECORD_ADDR_L].map(at));
    let [log_size, log_segments, pd, cq, domain] =
        [LOG_XRC_SRQ_SIZE, LOG_RQ_STRIDE, PD, CQN, XRCD].map(|field| command.get32(at(field)));
    let log_stride = log_segments + SEND_WQE_DS.ilog2();
    check_shape(hca, log_size, log_stride, Order::Linked)?;
    let (pages, len) = (create_xrc_srq_in::PAS, 1 << (log_size + log_stride));
    PageList::of_queue(command, at(LOG_PAGE_SIZE), at(PAGE_OFFSET), pages, len)?;
    command.finish()?;
    let uses = vec![Kind::Pd.id(pd), Kind::Cq.id(cq), Kind::Xrcd.id(domain)];
    let most = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_SRQ);
    command
        .reply(create_xrc_srq_out::XRC_SRQN, hca.objects.create(&mut srqs.xrc, XrcSrq, most, uses)?)
}
