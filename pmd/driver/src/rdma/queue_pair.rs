//! The firmware's side of a queue pair, as far as RC and DC initiators have it in common.

use std::sync::Arc;

use cxpmd_mem::Window;
use cxpmd_prm::{
    ADAPTER_PAGE_SIZE, Bits, EventQueueType, EventType, Opcode, PathMigration, QpService, QpState,
    RqType, SEND_WQE_BB, SEND_WQE_DS, ads, cmd_hca_cap, cqe64, create_qp_in, create_qp_out,
    destroy_qp_in, qp_2rst_in, qpc, query_qp_in, query_qp_out, roce_cap, rst2init_qp_in,
    wqe_ctrl_seg,
};

use super::path::AddressVector;
use super::receive::Attachment;
use super::registration::Registration;
use super::send::{FetchedWords, SendQueue};
use super::{CounterSet, Domain, SendConfig, in_range};
use crate::control::{Object, ObjectBuilder, Watch};
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::{Command, PORT};
use crate::rings::SendRing;

/// Ring counters have 16 bits, and a full ring must differ from an empty one.
pub(super) const MAX_BLOCKS: usize = 1 << 15;
/// How often a long message asks to be acknowledged, in packets. It is Linux's choice.
const LOG_ACK_REQUEST_INTERVAL: u8 = 8;
/// The `qp_ts_format` of a card with no free-running clock, and the `ts_format` that it then needs.
const REAL_TIME_ONLY: u32 = 1;
pub(super) const MAX_TIMER_CODE: u8 = 31;
const MAX_RETRIES: u8 = 7;
/// The RNR retry count that has no end.
pub(super) const ENDLESS_RNR_RETRIES: u8 = MAX_RETRIES;

/// How long a requester keeps trying, in the codes that verbs use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retries {
    /// It sends again after 4.096 µs × 2 to this power without an answer. From 1 to 31, or 0 to
    /// wait for ever. The default is 14, which is 67 ms.
    pub timeout: u8,
    /// How often it sends again, from 0 to 7. The default is 7.
    pub count: u8,
    /// How often it tries a peer that has no receive buffer, from 0 to 6, or 7 for ever. The
    /// default is 7.
    pub rnr_count: u8,
}

impl Default for Retries {
    fn default() -> Self {
        Self { timeout: 14, count: MAX_RETRIES, rnr_count: ENDLESS_RNR_RETRIES }
    }
}

impl Retries {
    pub(super) fn check(self) -> Result<()> {
        in_range("the timeout code", self.timeout, 0..=MAX_TIMER_CODE)?;
        in_range("the retry count", self.count, 0..=MAX_RETRIES)?;
        in_range("the RNR retry count", self.rnr_count, 0..=MAX_RETRIES)
    }
}

/// The state of a queue pair, as the card has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueState {
    /// It has no peer yet.
    Unconnected,
    /// It carries requests.
    Ready,
    /// It has stopped after an error, and flushes what is posted.
    Failed,
}

/// What one kind of queue pair asks of [`QueuePair::create`].
pub(super) struct Shape<'a> {
    pub service: QpService,
    pub send: &'a SendConfig,
    pub receive: Option<&'a Attachment>,
    pub counters: Option<&'a CounterSet>,
    /// More of the context.
    pub fields: &'a [(Bits, u32)],
}

pub(super) struct QueuePair {
    watch: Watch,
    object: Arc<Object>,
    /// The doorbell record, which must read zero whenever the queue leaves its reset state.
    pub record: Window,
    counter_set: u32,
    /// What Linux says again in each change of state, and a card may therefore count on.
    restated: [(Bits, u32); 6],
    /// The bytes of its two rings and their records.
    pub dma_len: usize,
    pub domain: Arc<Domain>,
}

impl QueuePair {
    /// Makes one, in its reset state, and the queue to post on.
    pub fn create(domain: &Arc<Domain>, shape: &Shape<'_>) -> Result<(Self, SendQueue)> {
        let (function, is_dc) = (domain.function(), shape.service == QpService::DCI);
        let blocks = check_size(domain, shape.send, is_dc)?;
        let depth = shape.send.depth.next_power_of_two();
        let counter_set = domain.counter_set(shape.counters)?;
        let has_atomics = if is_dc { domain.limits.dc_atomics } else { domain.limits.rc_atomics };
        let fetched = has_atomics.then(|| Registration::private(domain, depth * size_of::<u64>()));
        let fetched = fetched.transpose()?.map(|memory| FetchedWords {
            memory,
            are_big_endian: !function.capabilities().has_host_order_atomics(),
        });
        let (completion_queue, completions) = function.create_completion_queue(depth)?;
        let doorbell = function.doorbell()?;
        let (memory, record) = (function.heap.ring(blocks * SEND_WQE_BB)?, function.heap.record()?);

        let field = |field| create_qp_in::QPC.field(field);
        let receive_completions =
            shape.receive.map_or(&completion_queue, |to| &to.completion_queue);
        let is_real_time =
            function.capabilities().roce.get(roce_cap::QP_TS_FORMAT) == REAL_TIME_ONLY;
        let mut create = Command::new(Opcode::CREATE_QP, create_qp_in::PAS.end(memory.pages()))
            .with(field(qpc::ST), shape.service)
            .with(field(qpc::PM_STATE), PathMigration::MIGRATED)
            .with(field(qpc::PD), function.protection_domain.number())
            .with(field(qpc::LOG_SQ_SIZE), blocks.ilog2())
            .with(field(qpc::TS_FORMAT), is_real_time)
            .with(field(qpc::UAR_PAGE), doorbell.uar.number())
            .with(field(qpc::LOG_PAGE_SIZE), memory.log_page_size())
            .with(field(qpc::CQN_SND), completion_queue.number())
            .with(field(qpc::CQN_RCV), receive_completions.number())
            .with(field(qpc::DBR_ADDR), record.iova())
            .with(field(qpc::RQ_TYPE), RqType::ZERO_LEN_RQ);
        let receive_queue = match shape.receive {
            None if is_dc => Some(domain.placeholder.get(function)?),
            receive => receive.map(|to| Arc::clone(&to.queue)),
        };
        if let Some(queue) = &receive_queue {
            create = create
                .with(field(qpc::RQ_TYPE), RqType::SRQ_RQ)
                .with(field(qpc::SRQN_RMPN_XRQN), queue.number())
                .with(field(qpc::CS_RES), shape.receive.map_or(0, |to| to.cs_res));
        }
        for &(more, value) in shape.fields {
            field(more).set(&mut create.input, value);
        }
        memory.list_pages(create_qp_in::PAS, &mut create.input);

        let (entries, counters) = (memory.clone(), record.clone());
        let object =
            ObjectBuilder::new(create, Command::new(Opcode::DESTROY_QP, destroy_qp_in::BYTES))
                .numbered(create_qp_out::QPN, destroy_qp_in::QPN)
                .needs(&completion_queue)
                .needs(receive_completions)
                .needs(receive_queue.as_ref().unwrap_or(&completion_queue))
                .needs(counter_set)
                .needs(&doorbell.uar)
                .needs(&function.protection_domain)
                .owns((memory, record))
                .create(&function.control)
                .map_err(|error| domain.explain_shortage(error))?;
        let ring_len = entries.len();
        let ring = SendRing::new(entries, blocks, object.number(), &counters, doorbell.register);
        let completions_len = (depth * cqe64::BYTES).max(ADAPTER_PAGE_SIZE);
        let unless_dc = |queue: &Object| if is_dc { 0 } else { queue.number() };
        let queue =
            SendQueue::new(Arc::clone(&object), (ring, completions), shape.send, domain, fetched);
        let pair = Self {
            restated: [
                (qpc::ST, shape.service.0.into()),
                (qpc::PM_STATE, PathMigration::MIGRATED.0.into()),
                (qpc::PD, function.protection_domain.number()),
                (qpc::CQN_SND, unless_dc(&completion_queue)),
                (qpc::CQN_RCV, unless_dc(receive_completions)),
                (qpc::LOG_ACK_REQ_FREQ, LOG_ACK_REQUEST_INTERVAL.into()),
            ],
            dma_len: ring_len + completions_len + 2 * counters.len(),
            watch: function.control.watch(EventQueueType::QP, object.number()),
            object,
            record: counters,
            counter_set: counter_set.number(),
            domain: Arc::clone(domain),
        };
        Ok((pair, queue))
    }

    pub fn number(&self) -> u32 {
        self.object.number()
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    pub fn execute(&self, command: Command) -> Result<()> {
        self.object.control().execute(command).map(drop)
    }

    /// A change of state that takes no context: to the error state, or to reset.
    pub fn bare_transition(&self, opcode: Opcode) -> Command {
        Command::new(opcode, qp_2rst_in::BYTES).with(qp_2rst_in::QPN, self.number())
    }

    /// A change of state that sets `fields` of the context. All such commands are laid out alike.
    pub fn transition(&self, opcode: Opcode, optional: u32, fields: &[(Bits, u32)]) -> Command {
        let command = Command::new(opcode, rst2init_qp_in::BYTES)
            .with(rst2init_qp_in::QPN, self.number())
            .with(rst2init_qp_in::OPT_PARAM_MASK, optional);
        let set = |command: Command, &(field, value)| command.with(in_transition(field), value);
        self.restated.iter().chain(fields).fold(command, set)
    }

    pub fn to_init(&self, fields: &[(Bits, u32)]) -> Command {
        self.transition(Opcode::RST2INIT_QP, 0, fields)
            .with(in_transition(qpc::COUNTER_SET_ID), self.counter_set)
            .with(in_transition(in_path(ads::VHCA_PORT_NUM)), PORT)
    }

    pub fn to_ready_to_receive(
        &self,
        mtu: usize,
        optional: u32,
        fields: &[(Bits, u32)],
    ) -> Command {
        self.transition(Opcode::INIT2RTR_QP, optional, fields)
            .with(in_transition(qpc::MTU), super::network::mtu_code(mtu))
            .with(in_transition(qpc::LOG_MSG_MAX), self.domain.limits.max_message.ilog2())
            .with(in_transition(in_path(ads::VHCA_PORT_NUM)), PORT)
    }

    /// With at most `reads` reads and atomic requests outstanding.
    pub fn to_ready_to_send(&self, retries: Retries, reads: usize, psn: u32) -> Command {
        let fields = [
            (qpc::LOG_SRA_MAX, reads.ilog2().min(qpc::LOG_SRA_MAX.max() as u32)),
            (qpc::RETRY_COUNT, retries.count.into()),
            (qpc::RNR_RETRY, retries.rnr_count.into()),
            (qpc::NEXT_SEND_PSN, psn),
            (in_path(ads::ACK_TIMEOUT), retries.timeout.into()),
        ];
        self.transition(Opcode::RTR2RTS_QP, 0, &fields)
    }

    /// The context, as the card has it now.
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

    /// The first error of the queue pair or the device, without asking the card.
    pub fn check(&self, queue: &SendQueue) -> Result<()> {
        self.domain.function().health()?;
        let causes = [
            (EventType::WQ_ACCESS_ERROR, "the peer named memory that it may not use"),
            (EventType::WQ_INVAL_REQ_ERROR, "the peer sent an invalid request"),
            (EventType::WQ_CATAS_ERROR, "the card could not use its rings"),
        ];
        match causes.into_iter().find(|&(event, _)| self.watch.has_seen(event)) {
            Some((_, cause)) => Err(Error::state(
                ErrorKind::QueueFailed,
                format!("queue pair {:#x} has stopped: {cause}", self.number()),
            )),
            None => queue.error().map_or(Ok(()), |error| Err(error.into())),
        }
    }
}

/// A field of the context, in a command that changes the state.
pub(super) const fn in_transition(field: Bits) -> Bits {
    rst2init_qp_in::QPC.field(field)
}

/// A field of the path, in the context.
pub(super) const fn in_path(field: Bits) -> Bits {
    qpc::PRIMARY_ADDRESS_PATH.field(field)
}

/// The blocks that the ring needs, if the card can have one so large.
fn check_size(domain: &Domain, config: &SendConfig, is_dc: bool) -> Result<usize> {
    let caps = &domain.function().capabilities().general;
    let stated = if is_dc { cmd_hca_cap::MAX_WQE_SZ_SQ_DC } else { cmd_hca_cap::MAX_WQE_SZ_SQ };
    let segments = (caps.get(stated) as usize / SEND_WQE_DS).min(wqe_ctrl_seg::DS.max() as usize);
    // The control segment and the remote address.
    let headers = 2 + if is_dc { size_of::<AddressVector>() / SEND_WQE_DS } else { 0 };
    let room = segments.saturating_sub(headers);
    let most_inlined = (room * SEND_WQE_DS).saturating_sub(size_of::<u32>());
    let most_blocks = domain.limits.max_send_blocks;
    in_range("a send queue's max_inline", config.max_inline, 0..=most_inlined)?;
    in_range("a send queue's max_segments", config.max_segments, 1..=room)?;
    let per_request = SendConfig { depth: 1, ..config.clone() }.blocks(headers);
    let what = "the depth of a send queue with this max_inline and max_segments";
    in_range(what, config.depth, 1..=most_blocks / per_request)?;
    Ok(config.blocks(headers))
}
