//! QPs, and the commands that create, query and destroy them.

mod traffic;
mod transition;

use std::time::Duration;

use cxpmd_prm::{
    Bits, CapabilityType, Opcode, QpService, QpState, RqType, SEND_WQE_BB, SEND_WQE_DS,
    TimestampFormat, cmd_hca_cap, create_qp_in, create_qp_out, destroy_qp_in, qpc, query_qp_in,
    query_qp_out, roce_cap,
};

use self::traffic::Work;
pub(super) use self::traffic::take;
use super::completion::{CqeWriter, SHORT_DATA};
use super::dci::Dci;
use super::env::{Env, Shared};
use super::fields::{check_qp_allowance, inline_limit, require_enabled};
use super::receive_queue::{MAX_RECEIVE_WQE_LEN, Order, ReceiveQueue};
use super::receives::Receives;
use super::requester::{Requester, RequesterAttrs};
use super::responder::{Responder, ResponderAttrs};
use super::send_queue::SendQueue;
use super::ud::UdSender;
use super::wqe::WqeLimits;
use crate::hca::Hca;
use crate::hca::clock::Clock;
use crate::hca::command::{Command, Outcome, Refusal, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::hca::objects::{Id, Kind, Object, Table};
use crate::hca::umem::{QueueFields, QueueMemory};

type Run = fn(&mut Qps, &mut Shared, &mut Hca, &mut Command) -> Outcome;

pub(super) const COMMANDS: &[Handler<Run>] = &[
    (Opcode::CREATE_QP, Needs::InitHca, create),
    (Opcode::QUERY_QP, Needs::InitHca, query),
    (Opcode::DESTROY_QP, Needs::InitHca, destroy),
    (Opcode::RST2INIT_QP, Needs::InitHca, transition::advance),
    (Opcode::INIT2INIT_QP, Needs::InitHca, transition::advance),
    (Opcode::INIT2RTR_QP, Needs::InitHca, transition::advance),
    (Opcode::RTR2RTS_QP, Needs::InitHca, transition::advance),
    (Opcode::RTS2RTS_QP, Needs::InitHca, transition::advance),
    (Opcode::SQERR2RTS_QP, Needs::InitHca, transition::advance),
    (Opcode::TO_ERR_QP, Needs::InitHca, transition::to_error),
    (Opcode::TO_RST_QP, Needs::InitHca, transition::to_reset),
];

const MEMORY: QueueFields = QueueFields {
    log_page_size: create_qp_in::QPC.field(qpc::LOG_PAGE_SIZE),
    page_offset: create_qp_in::QPC.field(qpc::PAGE_OFFSET),
    pages: create_qp_in::PAS,
    record: create_qp_in::QPC.field(qpc::DBR_ADDR),
    umem_valid: create_qp_in::WQ_UMEM_VALID,
    umem_id: create_qp_in::WQ_UMEM_ID,
    umem_offset: create_qp_in::WQ_UMEM_OFFSET,
    record_umem_valid: create_qp_in::QPC.field(qpc::DBR_UMEM_VALID),
    record_umem_id: create_qp_in::QPC.field(qpc::DBR_UMEM_ID),
};

/// Features that the model lacks.
const UNSUPPORTED: [Bits; 11] = [
    qpc::STATE,
    qpc::LAG_TX_PORT_AFFINITY,
    qpc::REQ_E2E_CREDIT_MODE,
    qpc::OFFLOAD_TYPE,
    qpc::WQ_SIGNATURE,
    qpc::ATOMIC_LIKE_WRITE_EN,
    qpc::RETRY_MODE,
    qpc::ULP_STATELESS_OFFLOAD_MODE,
    qpc::CD_MASTER,
    qpc::CD_SLAVE_SEND,
    qpc::CD_SLAVE_RECEIVE,
];

/// Each is boxed, so that the slots of destroyed QPs stay small.
pub(super) type Qps = Table<Box<QueuePair>>;

impl Object for Box<QueuePair> {
    const KIND: Kind = Kind::Qp;
}

/// What carries a QP's requests.
enum Transport {
    /// It is not ready to send, or sends nothing but NOPs and UMRs.
    None,
    Rc(Requester),
    Dc(Dci),
    Ud(UdSender),
}

pub(super) struct QueuePair {
    number: u32,
    service: QpService,
    state: QpState,
    /// The `qpc` as it was created, which a reset brings back.
    created: Vec<u8>,
    /// The `qpc` as transitions have changed it since.
    context: Vec<u8>,
    umems: Vec<Id>,

    // What the context says, in the form that the data path wants.
    cqe_writer: CqeWriter,
    limits: WqeLimits,
    requester_attrs: RequesterAttrs,
    responder_attrs: ResponderAttrs,

    sends: Option<SendQueue>,
    /// A WQE that has been fetched, and must wait for those before it or for room.
    held: Option<Work>,
    transport: Transport,
    receives: Receives,
    responder: Option<Responder>,

    /// Whether its requester is queued in the scheduler.
    is_scheduled: bool,
    /// When the doorbell that is pending will be served.
    doorbell: Option<Duration>,
    alarm: Option<Duration>,
    /// When it went into error.
    failed_at: Duration,
    has_heard_peer: bool,
}

/// The objects that a context names.
fn uses(context: &[u8], umems: &[Id]) -> Vec<Id> {
    let get = |field: Bits| field.get32(context);
    let (service, receives) = (QpService(get(qpc::ST) as u8), RqType(get(qpc::RQ_TYPE) as u8));
    let does_receive = receives != RqType::ZERO_LEN_RQ && service != QpService::DCI;
    let named = |field, is_needed: bool, kind: Kind| {
        (is_needed || get(field) != 0).then(|| kind.id(get(field)))
    };
    let has_sends = get(qpc::NO_SQ) == 0;
    [
        // Linux gives the PD of its UMR QP only in `RST2INIT_QP`.
        named(qpc::PD, service != QpService::REG_UMR, Kind::Pd),
        named(qpc::UAR_PAGE, has_sends, Kind::Uar),
        named(qpc::CQN_SND, has_sends, Kind::Cq),
        named(qpc::CQN_RCV, does_receive, Kind::Cq),
        named(qpc::XRCD, false, Kind::Xrcd),
        named(qpc::COUNTER_SET_ID, false, Kind::QueueCounters),
        (receives == RqType::SRQ_RQ).then(|| Kind::Srq.id(get(qpc::SRQN_RMPN_XRQN))),
    ]
    .into_iter()
    .flatten()
    .chain(umems.iter().copied())
    .collect()
}

fn check_service(shared: &Shared, hca: &Hca, service: QpService, context: &[u8]) -> Outcome {
    let needs = match service {
        QpService::RC | QpService::REG_UMR => cmd_hca_cap::RC,
        QpService::UD | QpService::QP1 => cmd_hca_cap::UD,
        QpService::DCI => cmd_hca_cap::DCT,
        _ => return Err(Refusal::bad_parameter("the model lacks this transport").about(service)),
    };
    require(hca.capabilities.has(needs), "the function lacks this transport")?;
    let may_loop =
        hca.capabilities.get(CapabilityType::ROCE, roce_cap::FL_RC_QP_WHEN_ROCE_DISABLED);
    if service != QpService::REG_UMR && (service != QpService::RC || may_loop == 0) {
        require_enabled(hca)?;
    }
    let is_second = service == QpService::QP1 && shared.gsi_qpn.is_some();
    require(!is_second, "the port has a queue pair 1 already")?;
    for (field, most) in [
        (qpc::LOG_NUM_DCI_STREAM_CHANNELS, cmd_hca_cap::LOG_MAX_DCI_STREAM_CHANNELS),
        (qpc::LOG_NUM_DCI_ERRORED_STREAMS, cmd_hca_cap::LOG_MAX_DCI_ERRORED_STREAMS),
    ] {
        let most = if service == QpService::DCI { hca.capabilities.general(most) } else { 0 };
        require(field.get(context) <= most, "it asks for more streams than it may have")?;
    }
    Ok(())
}

/// The length of its own receive ring, which comes before the send ring in its buffer.
fn receive_ring_len(service: QpService, context: &[u8]) -> Outcome<u64> {
    match RqType::read(qpc::RQ_TYPE, context) {
        RqType::SRQ_RQ | RqType::ZERO_LEN_RQ => Ok(0),
        RqType::NON_ZERO_RQ if service != QpService::DCI => {
            let stride = SEND_WQE_DS << qpc::LOG_RQ_STRIDE.get(context);
            require(stride <= MAX_RECEIVE_WQE_LEN, "the stride is larger than max_wqe_sz_rq")?;
            Ok((stride as u64) << qpc::LOG_RQ_SIZE.get(context))
        }
        _ => Err(Refusal::bad_parameter("the queue pair cannot have this rq_type")),
    }
}

fn create(qps: &mut Qps, shared: &mut Shared, hca: &mut Hca, command: &mut Command) -> Outcome {
    let context = command.context(create_qp_in::QPC);
    let get = |field: Bits| field.get32(&context);
    let service = QpService::read(qpc::ST, &context);
    check_service(shared, hca, service, &context)?;
    require(UNSUPPORTED.map(get) == [0; _], "a reserved or unsupported field is set")?;
    let clocks = hca.capabilities.get(CapabilityType::ROCE, roce_cap::QP_TS_FORMAT);
    let clock = Clock::chosen(TimestampFormat::read(qpc::TS_FORMAT, &context), clocks)?;
    let (log_sends, log_receives) = (get(qpc::LOG_SQ_SIZE), get(qpc::LOG_RQ_SIZE));
    let most = hca.capabilities.general(cmd_hca_cap::LOG_MAX_QP_SZ);
    require(u64::from(log_sends.max(log_receives)) <= most, "it is larger than log_max_qp_sz")?;
    let receives_len = receive_ring_len(service, &context)?;
    let sends_len = if get(qpc::NO_SQ) == 0 { (SEND_WQE_BB as u64) << log_sends } else { 0 };
    let QueueMemory { ring, record, uses: umems } =
        QueueMemory::read(&hca.objects, &hca.umems, command, &MEMORY, receives_len + sends_len)?;
    command.finish()?;
    require(record.is_multiple_of(4), "the doorbell record is misaligned")?;

    let is_dci = service == QpService::DCI;
    let answers_limit = inline_limit(hca, get(qpc::CS_REQ), true, get(qpc::CQN_SND))?;
    let offered = !is_dci || hca.capabilities.has(cmd_hca_cap::DC_REQ_SCAT_DATA_CQE);
    require(offered || answers_limit != SHORT_DATA, "this DCI scatters only to 128-byte CQEs")?;
    let messages_limit = inline_limit(hca, get(qpc::CS_RES), false, get(qpc::CQN_RCV))?;
    let longest = if is_dci { cmd_hca_cap::MAX_WQE_SZ_SQ_DC } else { cmd_hca_cap::MAX_WQE_SZ_SQ };
    let longest = hca.capabilities.general(longest) as usize;
    let sends = SendQueue::new(ring.part(receives_len, sends_len)?, log_sends, longest, record);
    let receives = match RqType::read(qpc::RQ_TYPE, &context) {
        RqType::NON_ZERO_RQ => {
            let shape = [log_receives, get(qpc::LOG_RQ_STRIDE) + SEND_WQE_DS.ilog2()];
            Receives::Own(ReceiveQueue::new(ring, shape, Order::Cyclic, record, get(qpc::PD)))
        }
        RqType::SRQ_RQ if !is_dci => Receives::Shared(get(qpc::SRQN_RMPN_XRQN)),
        _ => Receives::None,
    };

    check_qp_allowance(hca)?;
    let uses = uses(&context, &umems);
    let cqe_writer = |cq, inline_limit| CqeWriter {
        user_index: get(qpc::USER_INDEX),
        cq: get(cq),
        inline_limit,
        clock,
        ..CqeWriter::default()
    };
    let qp = Box::new(QueuePair {
        number: 0,
        service,
        state: QpState::RST,
        created: context.clone(),
        umems,
        cqe_writer: cqe_writer(qpc::CQN_SND, answers_limit),
        limits: WqeLimits::default(),
        requester_attrs: RequesterAttrs::default(),
        responder_attrs: ResponderAttrs {
            cqe_writer: cqe_writer(qpc::CQN_RCV, messages_limit),
            ..ResponderAttrs::default()
        },
        context,
        sends: (sends_len > 0).then_some(sends),
        held: None,
        transport: Transport::None,
        receives,
        responder: None,
        is_scheduled: false,
        doorbell: None,
        alarm: None,
        failed_at: Duration::ZERO,
        has_heard_peer: false,
    });
    let number = hca.objects.create(qps, qp, u64::MAX, uses)?;
    let qp = hca.objects.get_mut(qps, number)?;
    [qp.number, qp.cqe_writer.number, qp.responder_attrs.cqe_writer.number] = [number; 3];
    if service == QpService::QP1 {
        shared.gsi_qpn = Some(number);
    }
    command.reply(create_qp_out::QPN, number)
}

fn query(qps: &mut Qps, _: &mut Shared, hca: &mut Hca, command: &mut Command) -> Outcome {
    if hca.capabilities.has(cmd_hca_cap::QPC_EXTENSION) {
        command.ignore([query_qp_in::QPC_EXT]);
    }
    let qp = hca.objects.get(qps, command.only(query_qp_in::QPN)?)?;

    query_qp_out::QPC.bytes().set(command.output, &qp.context);
    let context = query_qp_out::QPC.of_mut(command.output);
    qpc::STATE.set(context, qp.state);
    match &qp.transport {
        Transport::None => {}
        Transport::Rc(requester) => {
            qpc::NEXT_SEND_PSN.set(context, requester.in_flight().end);
            qpc::LAST_ACKED_PSN.set(context, requester.in_flight().start - 1);
        }
        Transport::Dc(dci) => qpc::NEXT_SEND_PSN.set(context, dci.next_psn),
        Transport::Ud(sender) => qpc::NEXT_SEND_PSN.set(context, sender.next_psn),
    }
    if let Some(responder) = &qp.responder {
        qpc::NEXT_RCV_PSN.set(context, responder.expected);
        qpc::RMSN.set(context, responder.msn);
    }
    if let Some(sends) = &qp.sends {
        qpc::HW_SQ_WQEBB_COUNTER.set(context, sends.fetched);
        qpc::SW_SQ_WQEBB_COUNTER.set(context, sends.posted);
    }
    if let Receives::Own(queue) = &qp.receives {
        qpc::HW_RQ_COUNTER.set(context, queue.taken);
        qpc::SW_RQ_COUNTER.set(context, queue.posted);
    }
    Ok(())
}

fn destroy(qps: &mut Qps, shared: &mut Shared, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = command.only(destroy_qp_in::QPN)?;
    hca.objects.get_mut(qps, number)?.reset(&mut Env { shared, hca, host: command.host });
    shared.gsi_qpn.take_if(|&mut gsi| gsi == number);
    hca.objects.destroy(qps, number).map(drop)
}
