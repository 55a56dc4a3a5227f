//! RQs: their commands, and the flushing of those in error.

use cxpmd_prm::{
    CqeOpcode, MODIFY_RQ_COUNTER_SET_ID, MODIFY_RQ_VSD, Opcode, QueueState,
    RECEIVE_DOORBELL_RECORD, WqType, cmd_hca_cap, cqe64, create_rq_in, create_rq_out,
    destroy_rq_in, modify_rq_in, query_rq_in, rqc, wq,
};

use super::lro::Session;
use super::strides::Strides;
use super::work_queue::{Context, WorkQueue};
use crate::hca::command::{Command, Outcome, require};
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Id, Kind, Object, Table};
use crate::hca::{Hca, cq};
use crate::host::{DmaFault, Host};

const CONTEXT: Context = Context {
    place: create_rq_in::CTX,
    wq: rqc::WQ,
    state: rqc::STATE,
    flush_in_error: rqc::FLUSH_IN_ERROR_EN,
    timestamp_format: rqc::TS_FORMAT,
    clocks: cmd_hca_cap::RQ_TS_FORMAT,
    user_index: rqc::USER_INDEX,
    cqn: rqc::CQN,
    log_strides: [cmd_hca_cap::LOG_MIN_STRIDE_SZ_RQ, cmd_hca_cap::LOG_MAX_STRIDE_SZ_RQ],
    kinds: &[WqType::CYCLIC, WqType::CYCLIC_STRIDING_RQ, WqType::LINKED_LIST_STRIDING_RQ],
};

pub(super) const COMMANDS: &[HandlerWith<Rqs>] = &[
    (Opcode::CREATE_RQ, Needs::Ethernet, create),
    (Opcode::MODIFY_RQ, Needs::Ethernet, modify),
    (Opcode::QUERY_RQ, Needs::Ethernet, |rqs, hca, command| {
        let rq = hca.objects.get(&rqs.table, command.only(query_rq_in::RQN)?)?;
        rq.queue.describe(command.output, &CONTEXT);
        Ok(())
    }),
    (Opcode::DESTROY_RQ, Needs::Ethernet, destroy),
];

#[derive(Default)]
pub(super) struct Rqs {
    pub table: Table<Rq>,
    /// Those in error, whose buffers are flushed as they are posted.
    failed: Vec<u32>,
    /// Those with an LRO session.
    pub merging: Vec<u32>,
}

pub(super) struct Rq {
    pub queue: WorkQueue,
    /// Only a multi-packet queue has them.
    pub strides: Option<Strides>,
    pub strips_vlan: bool,
    /// Zero if it has none.
    pub counter_set: u32,
    /// Whether it was reset and has had no buffer since: its driver keeps it empty on purpose, so
    /// no frame should wait for it.
    pub is_kept_empty: bool,
    /// The frame that is being merged, for which the next buffer is set aside.
    pub session: Option<Box<Session>>,
}

impl Rqs {
    pub fn take_session(&mut self, number: u32) -> Option<Box<Session>> {
        self.merging.retain(|&merging| merging != number);
        self.table.get_mut(number)?.session.take()
    }
}

impl Object for Rq {
    const KIND: Kind = Kind::Rq;
}

impl Rq {
    /// Whether a buffer is posted. The doorbell record is read only once all known ones are used.
    #[inline]
    pub fn has_buffer(&mut self, host: &mut dyn Host) -> Result<bool, DmaFault> {
        let queue = &mut self.queue;
        if queue.backlog() == 0 {
            queue.posted = host.load_be32(queue.record + RECEIVE_DOORBELL_RECORD as u64)? as u16;
            self.is_kept_empty &= queue.backlog() == 0;
        }
        Ok(queue.backlog() > 0)
    }

    /// Uses up the room for a frame or, with no frame, the rest of the WQE. Sets the common
    /// fields of its `cqe`, and gives how far `wqe_counter` advances.
    #[inline(always)]
    pub fn consume(&mut self, number: u32, frame_len: Option<usize>, cqe: &mut Cqe) -> u16 {
        *cqe = self.queue.completion(number);
        cqe64::BYTE_CNT.set(cqe, frame_len.unwrap_or(0) as u64);
        let Some(strides) = &mut self.strides else {
            self.queue.served = self.queue.served.wrapping_add(1);
            return 1;
        };
        // ASSUMED: that an error, like a filler, takes all that is left.
        let count = frame_len.map_or(strides.left(), |len| strides.needed_for(len));
        strides.consume(&mut self.queue, cqe, count);
        count as u16
    }
}

fn uses(queue: &WorkQueue, counter_set: u32) -> Vec<Id> {
    let mut uses = queue.uses();
    uses.extend((counter_set != 0).then(|| Kind::QueueCounters.id(counter_set)));
    uses
}

/// Puts a queue in the error state.
#[cold]
pub(super) fn fail(rqs: &mut Rqs, number: u32) {
    if let Some(rq) = rqs.table.get_mut(number) {
        rq.queue.enter(QueueState::ERR);
        rqs.failed.extend(rq.queue.flushes_in_error.then_some(number));
    }
}

/// Completes one posted buffer of each failed RQ as flushed, and says whether there was any.
pub(super) fn flush_failed(rqs: &mut Rqs, hca: &mut Hca, host: &mut dyn Host) -> bool {
    let mut worked = false;
    for index in 0..rqs.failed.len() {
        let number = rqs.failed[index];
        let Some(rq) = rqs.table.get_mut(number) else { continue };
        if rq.has_buffer(host) == Ok(true) {
            if let Some(strides) = &mut rq.strides {
                // This is only for the link to the next WQE. One that cannot be read is flushed all
                // the same.
                strides.fetch(&rq.queue, host).ok();
            }
            let (mut cqe, cqn) = ([0; _], rq.queue.cq);
            rq.consume(number, None, &mut cqe);
            Failure::FLUSHED.report(&mut hca.stats, &mut cqe, CqeOpcode::RESP_ERR);
            cq::complete(hca, host, cqn, &mut cqe);
            worked = true;
        }
    }
    worked
}

fn create(rqs: &mut Rqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let at = |field| create_rq_in::CTX.field(field);
    // A card may pad its writes to a cache line, and need not.
    command.ignore([at(rqc::WQ.field(wq::END_PADDING_MODE))]);
    let queue = WorkQueue::read(hca, command, &CONTEXT)?;
    let strides = Strides::read(hca, command, rqc::WQ.inside(create_rq_in::CTX), &queue)?;
    let strips_vlan = !command.flag(at(rqc::VSD));
    let counter_set = command.only(at(rqc::COUNTER_SET_ID))?;
    let uses = uses(&queue, counter_set);
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_RQ);
    let number = hca.objects.create(
        &mut rqs.table,
        Rq { queue, strides, strips_vlan, counter_set, is_kept_empty: false, session: None },
        limit,
        uses,
    )?;
    command.reply(create_rq_out::RQN, number)
}

fn modify(rqs: &mut Rqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let at = |field| modify_rq_in::CTX.field(field);
    let from = QueueState(command.get8(modify_rq_in::RQ_STATE));
    let to = QueueState(command.get8(at(rqc::STATE)));
    let selected = command.get(modify_rq_in::MODIFY_BITMASK);
    let may_recount = hca.capabilities.has(cmd_hca_cap::MODIFY_RQ_COUNTER_SET_ID);
    let changeable = MODIFY_RQ_VSD | if may_recount { MODIFY_RQ_COUNTER_SET_ID } else { 0 };
    require(selected & !changeable == 0, "this field of a receive queue cannot be changed")?;
    let strips_vlan = (selected & MODIFY_RQ_VSD != 0).then(|| !command.flag(at(rqc::VSD)));
    let counter_set =
        (selected & MODIFY_RQ_COUNTER_SET_ID != 0).then(|| command.get32(at(rqc::COUNTER_SET_ID)));
    // Fields that are not selected may hold anything.
    command.bytes(modify_rq_in::CTX.bytes());
    let number = command.only(modify_rq_in::RQN)?;

    let rq = hca.objects.get(&rqs.table, number)?;
    rq.queue.check_transition(from, to)?;
    let counter_set = counter_set.unwrap_or(rq.counter_set);
    let uses = uses(&rq.queue, counter_set);
    hca.objects.relink(Kind::Rq.id(number), uses)?;
    let rq = hca.objects.get_mut(&mut rqs.table, number)?;
    (rq.strips_vlan, rq.counter_set) = (strips_vlan.unwrap_or(rq.strips_vlan), counter_set);
    rq.queue.enter(to);
    rq.is_kept_empty |= to == QueueState::RST;
    if let Some(strides) = rq.strides.as_mut().filter(|_| to == QueueState::RST) {
        strides.reset();
    }
    let cqn = rq.queue.cq;
    match to {
        QueueState::ERR => fail(rqs, number),
        QueueState::RST => stop(rqs, hca, command.host, number, cqn),
        _ => {}
    }
    Ok(())
}

fn destroy(rqs: &mut Rqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = command.only(destroy_rq_in::RQN)?;
    let rq = hca.objects.destroy(&mut rqs.table, number)?;
    stop(rqs, hca, command.host, number, rq.queue.cq);
    Ok(())
}

fn stop(rqs: &mut Rqs, hca: &mut Hca, host: &mut dyn Host, number: u32, cqn: u32) {
    rqs.failed.retain(|&failed| failed != number);
    rqs.take_session(number);
    cq::write_delayed(hca, host, cqn);
}
