//! The firmware's QP object: what RC QPs and DCIs share of creating it and changing its state.

use std::sync::Arc;

use cxpmd_mem::Window;
use cxpmd_prm::{
    ADAPTER_PAGE_SIZE, Bits, EventQueueType, EventType, Opcode, PathMigration, QpService, QpState,
    RqType, SEND_WQE_BB, ads, cqe64, create_qp_in, create_qp_out, destroy_qp_in, qp_2rst_in, qpc,
    query_qp_in, query_qp_out, roce_cap, rst2init_qp_in,
};

use super::send::{AtomicResults, SendQueue};
use super::srq::{SrqAttachment, create_empty_srq};
use super::wqe::Encoder;
use super::{CounterSet, Domain, ReceiverId, SendConfig};
use crate::control::{DeferredStep, Object, ObjectBuilder, Subject, Watch};
use crate::error::{Error, ErrorKind, Result, in_range};
use crate::firmware::{Command, PORT};
use crate::resources::{CqInterrupt, Sleeper, clock};
use crate::rings::{CompletionRing, SendRing};

/// Log2 of the packets between ACK requests within a long message. Linux uses the same.
const LOG_ACK_REQUEST_INTERVAL: u8 = 8;
pub(super) const MAX_TIMER_CODE: u8 = 31;
const MAX_RETRIES: u8 = 7;
/// The `rnr_retry` that means no limit.
pub(super) const INFINITE_RNR_RETRY: u8 = MAX_RETRIES;

/// How long a requester keeps trying: `timeout`, `retry_cnt` and `rnr_retry` of verbs'
/// `ibv_qp_attr`, in the same encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retries {
    /// The ACK timeout is 4.096 µs × 2 to this power. From 1 to 31, or 0 to wait for ever. The
    /// default is 14, which is 67 ms.
    pub timeout: u8,
    /// How many times a request is retransmitted, from 0 to 7. The default is 7.
    #[doc(alias = "retry_cnt")]
    pub count: u8,
    /// How many times a request is retried after an RNR NAK, which says that the peer has no
    /// receive buffer. From 0 to 6, or 7 for no limit. The default is 7.
    #[doc(alias = "rnr_retry")]
    pub rnr_count: u8,
}

impl Default for Retries {
    fn default() -> Self {
        Self { timeout: 14, count: MAX_RETRIES, rnr_count: INFINITE_RNR_RETRY }
    }
}

impl Retries {
    pub(super) fn check(self) -> Result<()> {
        in_range("the timeout code", self.timeout, 0..=MAX_TIMER_CODE)?;
        in_range("the retry count", self.count, 0..=MAX_RETRIES)?;
        in_range("the RNR retry count", self.rnr_count, 0..=MAX_RETRIES)
    }
}

/// The state of a queue pair, as the firmware reports it.
#[doc(alias = "ibv_qp_state")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueState {
    /// RESET, INIT or RTR: it has no peer yet.
    #[doc(alias("IBV_QPS_RESET", "IBV_QPS_INIT", "IBV_QPS_RTR"))]
    Unconnected,
    /// RTS: it executes requests.
    #[doc(alias = "IBV_QPS_RTS")]
    Ready,
    /// ERR, or any other state: it has stopped, and flushes what is posted.
    #[doc(alias = "IBV_QPS_ERR")]
    Failed,
}

/// The CQ of a new QP's send queue.
pub(super) enum SendCq {
    /// A new one, with the sleeper of the queue that the QP is, or is part of.
    Own(Arc<Sleeper>),
    Shared(CqAttachment),
}

impl SendCq {
    pub fn own(domain: &Domain) -> Result<Self> {
        domain.function().sleeper(1).map(Self::Own)
    }

    /// The user index that the QP must have, if the CQ needs one.
    pub fn user_index(&self) -> Option<ReceiverId> {
        match self {
            Self::Own(_) => None,
            Self::Shared(to) => Some(to.user_index),
        }
    }
}

/// What a QP needs in order to complete its WRs on a shared CQ.
pub(super) struct CqAttachment {
    pub cq: Arc<Object>,
    pub interrupt: Arc<CqInterrupt>,
    /// What its CQEs must carry for the CQ to find it.
    pub user_index: ReceiverId,
    /// A ring that never gets a CQE. It stands in for the SQ's own CQ, so that an SQ which has one
    /// need not test for it in each poll.
    pub unused_ring: CompletionRing,
    pub atomic_results: Option<AtomicResults>,
}

/// The arguments of [`QueuePair::create`], like `ibv_qp_init_attr`.
pub(super) struct QpInitAttr<'a> {
    pub service: QpService,
    pub send: &'a SendConfig,
    pub srq: Option<&'a SrqAttachment>,
    pub counters: Option<&'a CounterSet>,
    /// Further QPC fields, with their values.
    pub fields: &'a [(Bits, u32)],
}

pub(super) struct QueuePair {
    watch: Watch,
    object: Arc<Object>,
    /// That of the SQ's CQ.
    pub interrupt: Arc<CqInterrupt>,
    /// The doorbell record, which must be zero whenever the QP leaves RESET.
    record: Window,
    counter_set: u32,
    /// The QPC fields that Linux repeats in every change of state. The driver does too, in case a
    /// card relies on it.
    repeated_fields: [(Bits, u32); 6],
    /// The bytes of the SQ, its own CQ and their doorbell records.
    pub dma_len: usize,
    pub domain: Arc<Domain>,
}

impl QueuePair {
    /// Creates a QP in RESET, with its SQ.
    pub fn create(
        domain: &Arc<Domain>,
        attr: &QpInitAttr<'_>,
        cq: SendCq,
    ) -> Result<(Self, SendQueue)> {
        let (function, is_dc) = (domain.function(), attr.service == QpService::DCI);
        let limits = if is_dc { domain.require_dc()? } else { &domain.limits.rc };
        let blocks = limits.ring_blocks(attr.send)?;
        let depth = attr.send.depth.next_power_of_two();
        let counter_set = domain.counter_set(attr.counters)?;
        let has_atomics = if is_dc { domain.limits.dc_atomics } else { domain.limits.rc_atomics };
        let own_cq_len =
            matches!(cq, SendCq::Own(_)).then(|| (depth * cqe64::BYTES).max(ADAPTER_PAGE_SIZE));
        let (send_cq, cq_ring, interrupt, results) = match cq {
            SendCq::Own(sleeper) => {
                let (cq, ring, interrupt) =
                    function.create_completion_queue_with(depth, &[], &sleeper)?;
                (cq, ring, Arc::new(interrupt), None)
            }
            SendCq::Shared(to) => (to.cq, to.unused_ring, to.interrupt, to.atomic_results),
        };
        let results =
            has_atomics.then(|| results.map_or_else(|| AtomicResults::new(domain, depth), Ok));
        let results = results.transpose()?;
        let doorbell = function.doorbell()?;
        let (memory, record) = (function.heap.ring(blocks * SEND_WQE_BB)?, function.heap.record()?);
        let cq_len = own_cq_len.map_or(0, |len| len + record.len());

        let field = |field| create_qp_in::QPC.field(field);
        let receive_cq = attr.srq.map_or(&send_cq, |to| &to.cq);
        let is_real_time =
            clock::is_real_time_only(function.capabilities().roce.get(roce_cap::QP_TS_FORMAT));
        let mut create = Command::new(Opcode::CREATE_QP, create_qp_in::PAS.end(memory.pages()))
            .with(field(qpc::ST), attr.service)
            .with(field(qpc::PM_STATE), PathMigration::MIGRATED)
            .with(field(qpc::PD), function.protection_domain.number())
            .with(field(qpc::LOG_SQ_SIZE), blocks.ilog2())
            .with(field(qpc::TS_FORMAT), is_real_time)
            .with(field(qpc::UAR_PAGE), doorbell.uar.number())
            .with(field(qpc::LOG_PAGE_SIZE), memory.log_page_size())
            .with(field(qpc::CQN_SND), send_cq.number())
            .with(field(qpc::CQN_RCV), receive_cq.number())
            .with(field(qpc::DBR_ADDR), record.iova())
            .with(field(qpc::RQ_TYPE), RqType::ZERO_LEN_RQ);
        let srq = match attr.srq {
            None if is_dc => Some(domain.empty_srq.get_or_create(|| create_empty_srq(function))?),
            attachment => attachment.map(|to| Arc::clone(&to.srq)),
        };
        if let Some(srq) = &srq {
            create = create
                .with(field(qpc::RQ_TYPE), RqType::SRQ_RQ)
                .with(field(qpc::SRQN_RMPN_XRQN), srq.number())
                .with(field(qpc::CS_RES), attr.srq.map_or(0, |to| to.cs_res));
        }
        for &(extra, value) in attr.fields {
            field(extra).set(&mut create.input, value);
        }
        memory.list_pages(create_qp_in::PAS, &mut create.input);

        let (entries, doorbell_record) = (memory.clone(), record.clone());
        let object =
            ObjectBuilder::new(create, Command::new(Opcode::DESTROY_QP, destroy_qp_in::BYTES))
                .numbered(create_qp_out::QPN, destroy_qp_in::QPN)
                .needs(&send_cq)
                .needs(receive_cq)
                .needs(srq.as_ref().unwrap_or(&send_cq))
                .needs(counter_set)
                .needs(&doorbell.uar)
                .needs(&function.protection_domain)
                .owns((memory, record))
                .create(&function.control)
                .map_err(|error| domain.explain_shortage(error))?;
        let ring_len = entries.len();
        let ring =
            SendRing::new(entries, blocks, object.number(), &doorbell_record, doorbell.register);
        let cqn_unless_dc = |cq: &Object| if is_dc { 0 } else { cq.number() };
        let encoder = Encoder::new(domain, attr.send, limits, has_atomics);
        let sq = SendQueue::new(Arc::clone(&object), (ring, cq_ring), attr.send, encoder, results);
        let qp = Self {
            repeated_fields: [
                (qpc::ST, attr.service.0.into()),
                (qpc::PM_STATE, PathMigration::MIGRATED.0.into()),
                (qpc::PD, function.protection_domain.number()),
                (qpc::CQN_SND, cqn_unless_dc(&send_cq)),
                (qpc::CQN_RCV, cqn_unless_dc(receive_cq)),
                (qpc::LOG_ACK_REQ_FREQ, LOG_ACK_REQUEST_INTERVAL.into()),
            ],
            dma_len: ring_len + doorbell_record.len() + cq_len,
            watch: function.control.watch(
                Subject::Queue(EventQueueType::QP, object.number()),
                Some(interrupt.wakeup()),
            ),
            interrupt,
            object,
            record: doorbell_record,
            counter_set: counter_set.number(),
            domain: Arc::clone(domain),
        };
        Ok((qp, sq))
    }

    pub fn number(&self) -> u32 {
        self.object.number()
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    pub fn execute(&self, command: Command) -> Result<()> {
        self.object.control().execute(command).map(drop)
    }

    /// The steps that take the QP from any state to RESET.
    pub fn reset_steps(&self) -> Vec<DeferredStep> {
        let reset = self.bare_transition(Opcode::TO_RST_QP);
        vec![DeferredStep::Execute(reset), DeferredStep::Clear(self.record.clone())]
    }

    /// Runs `steps` now, and waits for each.
    pub fn run(&self, steps: Vec<DeferredStep>) -> Result<()> {
        steps.into_iter().try_for_each(|step| match step {
            DeferredStep::Execute(command) => self.execute(command),
            DeferredStep::Clear(memory) => {
                memory.clear();
                Ok(())
            }
        })
    }

    /// The command for a change to ERR or RESET, which carries no QPC.
    pub fn bare_transition(&self, opcode: Opcode) -> Command {
        Command::new(opcode, qp_2rst_in::BYTES).with(qp_2rst_in::QPN, self.number())
    }

    /// The command for a change of state that sets `fields` of the QPC. All such commands have the
    /// layout of RST2INIT.
    pub fn transition(
        &self,
        opcode: Opcode,
        opt_param_mask: u32,
        fields: &[(Bits, u32)],
    ) -> Command {
        let command = Command::new(opcode, rst2init_qp_in::BYTES)
            .with(rst2init_qp_in::QPN, self.number())
            .with(rst2init_qp_in::OPT_PARAM_MASK, opt_param_mask);
        let set = |command: Command, &(field, value)| command.with(in_transition(field), value);
        self.repeated_fields.iter().chain(fields).fold(command, set)
    }

    pub fn to_init(&self, fields: &[(Bits, u32)]) -> Command {
        self.transition(Opcode::RST2INIT_QP, 0, fields)
            .with(in_transition(qpc::COUNTER_SET_ID), self.counter_set)
            .with(in_transition(in_path(ads::VHCA_PORT_NUM)), PORT)
    }

    pub fn to_rtr(&self, mtu: usize, opt_param_mask: u32, fields: &[(Bits, u32)]) -> Command {
        self.transition(Opcode::INIT2RTR_QP, opt_param_mask, fields)
            .with(in_transition(qpc::MTU), super::network::mtu_code(mtu))
            .with(in_transition(qpc::LOG_MSG_MAX), self.domain.limits.max_message.ilog2())
            .with(in_transition(in_path(ads::VHCA_PORT_NUM)), PORT)
    }

    /// `max_rd_atomic` bounds the outstanding reads and atomics, and `psn` is the first that is
    /// sent.
    pub fn to_rts(&self, retries: Retries, max_rd_atomic: usize, psn: u32) -> Command {
        let fields = [
            (qpc::LOG_SRA_MAX, max_rd_atomic.ilog2().min(qpc::LOG_SRA_MAX.max() as u32)),
            (qpc::RETRY_COUNT, retries.count.into()),
            (qpc::RNR_RETRY, retries.rnr_count.into()),
            (qpc::NEXT_SEND_PSN, psn),
            (in_path(ads::ACK_TIMEOUT), retries.timeout.into()),
        ];
        self.transition(Opcode::RTR2RTS_QP, 0, &fields)
    }

    /// The current QPC.
    pub fn query(&self) -> Result<Vec<u8>> {
        let query = Command::new(Opcode::QUERY_QP, query_qp_in::BYTES)
            .with(query_qp_in::QPN, self.number())
            .reply(query_qp_out::BYTES);
        Ok(query_qp_out::QPC.of(&self.object.control().execute(query)?).to_vec())
    }

    pub fn state(&self) -> Result<QueueState> {
        Ok(match QpState::read(qpc::STATE, &self.query()?) {
            QpState::RST | QpState::INIT | QpState::RTR => QueueState::Unconnected,
            QpState::RTS => QueueState::Ready,
            _ => QueueState::Failed,
        })
    }

    /// Returns the error of the device, of an asynchronous QP event, or of `sq`. It sends no
    /// command.
    pub fn check(&self, sq: &SendQueue) -> Result<()> {
        self.domain.function().health()?;
        self.check_events()?;
        sq.error().map_or_else(|| self.check_last_wqe(sq), |error| Err(error.into()))
    }

    /// [`Waitable::arm`](crate::wait::Waitable::arm) for the QP and its `sq`.
    pub fn prepare_to_sleep(&self, sq: &mut SendQueue) -> Result<bool> {
        sq.ring_doorbell();
        if !self.interrupt.arm_unless(sq.cq(), || sq.has_completion())? {
            return Ok(false);
        }
        self.check_events()?;
        match sq.error() {
            Some(error) if !sq.awaits_flushes() => Err(error.into()),
            Some(_) => Ok(true),
            None => self.check_last_wqe(sq).map(|()| true),
        }
    }

    /// A receive that fails is reported on the SRQ. All that the QP gets is Last WQE Reached.
    /// Outstanding WRs are left to say more, in their completions.
    fn check_last_wqe(&self, sq: &SendQueue) -> Result<()> {
        match sq.outstanding() == 0 && self.watch.has_seen(EventType::SRQ_LAST_WQE) {
            true => Err(self.stopped("a request or a receive failed")),
            false => Ok(()),
        }
    }

    pub fn stopped(&self, cause: &str) -> Error {
        let why = format!("queue pair {:#x} has stopped: {cause}", self.number());
        Error::state(ErrorKind::QueueFailed, why)
    }

    /// The error of an asynchronous event about the QP.
    pub fn check_events(&self) -> Result<()> {
        let causes = [
            (EventType::WQ_ACCESS_ERROR, "the peer named memory that it may not use"),
            (EventType::WQ_INVAL_REQ_ERROR, "the peer sent an invalid request"),
            (EventType::WQ_CATAS_ERROR, "the card could not use its rings"),
        ];
        let seen = causes.into_iter().find(|&(event, _)| self.watch.has_seen(event));
        seen.map_or(Ok(()), |(_, cause)| Err(self.stopped(cause)))
    }
}

/// A QPC field, at its place in a command that changes the state.
pub(super) const fn in_transition(field: Bits) -> Bits {
    rst2init_qp_in::QPC.field(field)
}

/// A field of the primary address path, at its place in the QPC.
pub(super) const fn in_path(field: Bits) -> Bits {
    qpc::PRIMARY_ADDRESS_PATH.field(field)
}
