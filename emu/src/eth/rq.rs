//! Receive queues, as commands see them, and their flushing.

use cxpmd_prm::{
    CqeOpcode, MODIFY_RQ_VSD, Opcode, QueueState, RECEIVE_DOORBELL_RECORD, WqType, cmd_hca_cap,
    cqe64, create_rq_in, create_rq_out, destroy_rq_in, modify_rq_in, query_rq_in, rqc, wq,
};

use super::strides::Strides;
use super::work_queue::{Context, WorkQueue};
use crate::card::Card;
use crate::firmware::command::{Command, Outcome, require};
use crate::firmware::counters::QueueCounters;
use crate::firmware::cq::{self, Cqe, Failure};
use crate::firmware::objects::Id;
use crate::firmware::{Handler, Needs};
use crate::{DmaFault, Host};

/// A bit of `MODIFY_RQ`'s `modify_bitmask`.
const MODIFY_COUNTER_SET: u64 = 1 << 3;

const CONTEXT: Context = Context {
    place: create_rq_in::CTX,
    wq: rqc::WQ,
    state: rqc::STATE,
    flush_in_error: rqc::FLUSH_IN_ERROR_EN,
    timestamp_format: rqc::TS_FORMAT,
    user_index: rqc::USER_INDEX,
    cqn: rqc::CQN,
    log_strides: [cmd_hca_cap::LOG_MIN_STRIDE_SZ_RQ, cmd_hca_cap::LOG_MAX_STRIDE_SZ_RQ],
    kinds: &[WqType::CYCLIC, WqType::CYCLIC_STRIDING_RQ, WqType::LINKED_LIST_STRIDING_RQ],
};

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_RQ, Needs::Ethernet, create),
    (Opcode::MODIFY_RQ, Needs::Ethernet, modify),
    (Opcode::QUERY_RQ, Needs::Ethernet, |card, command| {
        let rq = card.objects.get::<Rq>(command.only(query_rq_in::RQN)?)?;
        rq.queue.describe(command.output, &CONTEXT);
        Ok(())
    }),
    (Opcode::DESTROY_RQ, Needs::Ethernet, destroy),
];

pub(crate) struct Rq {
    pub(super) queue: WorkQueue,
    /// Only a multi-packet queue has them.
    pub(super) strides: Option<Strides>,
    pub(super) strips_vlan: bool,
    /// Zero if it has none.
    pub(super) counter_set: u32,
}

impl Rq {
    /// Whether a buffer is posted. The doorbell record is read only when none is known of.
    #[inline]
    pub(super) fn has_buffer(&mut self, host: &mut dyn Host) -> Result<bool, DmaFault> {
        let queue = &mut self.queue;
        if queue.backlog() == 0 {
            queue.posted = host.load_be32(queue.record + RECEIVE_DOORBELL_RECORD as u64)? as u16;
        }
        Ok(queue.backlog() > 0)
    }

    /// Takes the room for a frame or, given none, the rest of the WQE. Gives the start of the
    /// completion, and how far that advances `wqe_counter`.
    #[inline]
    pub(super) fn consume(&mut self, number: u32, frame_len: Option<usize>) -> (Cqe, u16) {
        let mut cqe = self.queue.completion(number);
        cqe64::BYTE_CNT.set(&mut cqe, frame_len.unwrap_or(0) as u64);
        let Some(strides) = &mut self.strides else {
            self.queue.served = self.queue.served.wrapping_add(1);
            return (cqe, 1);
        };
        // ASSUMED: that an error, like a filler, takes all that is left.
        let count = frame_len.map_or(strides.left(), |len| strides.needed_for(len));
        strides.consume(&mut self.queue, &mut cqe, count);
        (cqe, count as u16)
    }
}

fn uses(queue: &WorkQueue, counter_set: u32) -> Vec<Id> {
    let mut uses = queue.uses();
    uses.extend((counter_set != 0).then(|| Id::of::<QueueCounters>(counter_set)));
    uses
}

/// Puts a queue in the error state.
#[cold]
pub(super) fn fail(card: &mut Card, number: u32) {
    if let Some(rq) = card.objects.rqs.get_mut(number) {
        rq.queue.enter(QueueState::ERR);
        card.failed_rqs.extend(rq.queue.flushes_in_error.then_some(number));
    }
}

/// Gives back a buffer of each queue that is in error.
pub(crate) fn flush_failed(card: &mut Card, host: &mut dyn Host) -> bool {
    let mut worked = false;
    for index in 0..card.failed_rqs.len() {
        let number = card.failed_rqs[index];
        let Some(rq) = card.objects.rqs.get_mut(number) else { continue };
        if rq.has_buffer(host) == Ok(true) {
            if let Some(strides) = &mut rq.strides {
                // Only the link matters, and a WQE that cannot be read is flushed all the same.
                strides.fetch(&rq.queue, host).ok();
            }
            let ((mut cqe, _), completions) = (rq.consume(number, None), rq.queue.cq);
            Failure::FLUSHED.report(card, &mut cqe, CqeOpcode::RESP_ERR);
            cq::complete(card, host, completions, &mut cqe);
            worked = true;
        }
    }
    worked
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let at = |field| create_rq_in::CTX.field(field);
    // A card may pad its writes to a cache line, and need not.
    command.ignore([at(rqc::WQ.field(wq::END_PADDING_MODE))]);
    let queue = WorkQueue::read(card, command, &CONTEXT)?;
    let strides = Strides::read(card, command, rqc::WQ.inside(create_rq_in::CTX), &queue)?;
    let strips_vlan = !command.flag(at(rqc::VSD));
    let counter_set = command.only(at(rqc::COUNTER_SET_ID))?;
    let uses = uses(&queue, counter_set);
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_RQ);
    let number =
        card.objects.create(Rq { queue, strides, strips_vlan, counter_set }, limit, uses)?;
    command.reply(create_rq_out::RQN, number)
}

fn modify(card: &mut Card, command: &mut Command) -> Outcome {
    let at = |field| modify_rq_in::CTX.field(field);
    let from = QueueState(command.get8(modify_rq_in::RQ_STATE));
    let to = QueueState(command.get8(at(rqc::STATE)));
    let selected = command.get(modify_rq_in::MODIFY_BITMASK);
    let may_recount = card.capabilities.has(cmd_hca_cap::MODIFY_RQ_COUNTER_SET_ID);
    let changeable = MODIFY_RQ_VSD | if may_recount { MODIFY_COUNTER_SET } else { 0 };
    require(selected & !changeable == 0, "this field of a receive queue cannot be changed")?;
    let strips_vlan = (selected & MODIFY_RQ_VSD != 0).then(|| !command.flag(at(rqc::VSD)));
    let counter_set =
        (selected & MODIFY_COUNTER_SET != 0).then(|| command.get32(at(rqc::COUNTER_SET_ID)));
    // Fields that are not selected may hold anything.
    command.bytes(modify_rq_in::CTX.bytes());
    let number = command.only(modify_rq_in::RQN)?;

    let rq = card.objects.get::<Rq>(number)?;
    rq.queue.check_transition(from, to)?;
    let counter_set = counter_set.unwrap_or(rq.counter_set);
    let uses = uses(&rq.queue, counter_set);
    card.objects.relink::<Rq>(number, uses)?;
    let rq = card.objects.get_mut::<Rq>(number)?;
    (rq.strips_vlan, rq.counter_set) = (strips_vlan.unwrap_or(rq.strips_vlan), counter_set);
    rq.queue.enter(to);
    if let Some(strides) = rq.strides.as_mut().filter(|_| to == QueueState::RST) {
        strides.reset();
    }
    let completions = rq.queue.cq;
    match to {
        QueueState::ERR => fail(card, number),
        QueueState::RST => stop(card, command.host, number, completions),
        _ => {}
    }
    Ok(())
}

fn destroy(card: &mut Card, command: &mut Command) -> Outcome {
    let number = command.only(destroy_rq_in::RQN)?;
    let rq = card.objects.destroy::<Rq>(number)?;
    stop(card, command.host, number, rq.queue.cq);
    Ok(())
}

fn stop(card: &mut Card, host: &mut dyn Host, number: u32, completions: u32) {
    card.failed_rqs.retain(|&failed| failed != number);
    cq::settle(card, host, completions);
}
