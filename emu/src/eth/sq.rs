//! Send queues, as commands and doorbells see them.

use std::time::Duration;

use cxpmd_prm::{
    InlineMode, Opcode, QueueState, WqType, cmd_hca_cap, create_sq_in, create_sq_out,
    destroy_sq_in, modify_sq_in, query_sq_in, sqc, wq, wqe_ctrl_seg,
};

use super::tis::Tis;
use super::work_queue::{Context, WorkQueue};
use crate::card::Card;
use crate::firmware::command::{Command, Outcome, require};
use crate::firmware::domains::{Pd, Uar};
use crate::firmware::objects::Id;
use crate::firmware::{Handler, Needs, cq};

const CONTEXT: Context = Context {
    place: create_sq_in::CTX,
    wq: sqc::WQ,
    state: sqc::STATE,
    flush_in_error: sqc::FLUSH_IN_ERROR_EN,
    timestamp_format: sqc::TS_FORMAT,
    user_index: sqc::USER_INDEX,
    cqn: sqc::CQN,
    log_strides: [cmd_hca_cap::LOG_MIN_STRIDE_SZ_SQ, cmd_hca_cap::LOG_MAX_STRIDE_SZ_SQ],
    kinds: &[WqType::CYCLIC],
};

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_SQ, Needs::Ethernet, create),
    (Opcode::MODIFY_SQ, Needs::Ethernet, modify),
    (Opcode::QUERY_SQ, Needs::Ethernet, |card, command| {
        let sq = card.objects.get::<Sq>(command.only(query_sq_in::SQN)?)?;
        sq.queue.describe(command.output, &CONTEXT);
        Ok(())
    }),
    (Opcode::DESTROY_SQ, Needs::Ethernet, destroy),
];

pub(crate) struct Sq {
    pub(super) queue: WorkQueue,
    uar: u32,
    /// A queue with no TIS does only the driver's own housekeeping.
    pub(super) may_send: bool,
    pub(super) min_inline: InlineMode,
    pub(super) allows_legacy_multi_packet: bool,
    /// Whether a doorbell has come since the record was read.
    pub(super) rung: bool,
    /// Whether it is among the card's busy queues.
    pub(super) busy: bool,
    /// When an irregular card next looks at it, once that is decided.
    pub(super) due: Option<Duration>,
    /// The offset of the next frame in a multi-packet WQE that a full wire has held up.
    pub(super) resume_at: Option<usize>,
}

/// A doorbell, by the second word of its value.
pub(crate) fn ring(card: &mut Card, uar: u32, word: u32) {
    card.stats.doorbells += 1;
    card.stats.bus_doorbell_bytes += size_of::<u64>() as u64;
    let number = wqe_ctrl_seg::QPN.from_word(word);
    if !wake(card, uar, number) && !crate::roce::ring(card, uar, number) {
        tracing::debug!("UAR {uar:#x} was rung for SQ {number:#x}, which is not ready on it");
        card.stats.stray_doorbells += 1;
    }
}

/// Wakes every queue of a UAR, since a doorbell for any of them may have been overwritten.
pub(crate) fn wake_all(card: &mut Card, uar: u32) {
    crate::roce::wake_all(card, uar);
    for number in card.objects.sqs.span() {
        wake(card, uar, number);
    }
}

fn wake(card: &mut Card, uar: u32, number: u32) -> bool {
    let sq = card.objects.sqs.get_mut(number);
    let Some(sq) = sq.filter(|sq| sq.uar == uar && sq.queue.state != QueueState::RST) else {
        return false;
    };
    sq.rung = true;
    if !std::mem::replace(&mut sq.busy, true) {
        card.busy_sqs.push(number);
    }
    true
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let at = |field| create_sq_in::CTX.field(field);
    // It concerns only UMR.
    command.ignore([at(sqc::FRE)]);
    let allows_legacy_multi_packet = command.flag(at(sqc::ALLOW_MULTI_PKT_SEND_WQE));
    let queue = WorkQueue::read(card, command, &CONTEXT)?;
    let uar = command.get32(at(sqc::WQ.field(wq::UAR_PAGE)));
    let min_inline = InlineMode(command.get8(at(sqc::MIN_WQE_INLINE_MODE)));
    let tises = command.get(at(sqc::TIS_LST_SZ));
    let tis = command.only(at(sqc::TIS_NUM_0))?;
    require(tises <= 1, "a send queue has at most one TIS")?;
    require(min_inline.name().is_some(), "no such inline mode")?;

    let may_send = tises > 0;
    let mut uses = queue.uses();
    uses.extend([Id::of::<Uar>(uar), Id::of::<Pd>(queue.pd)]);
    uses.extend(may_send.then(|| Id::of::<Tis>(tis)));
    let min_inline = min_inline.max(card.profile.min_inline);
    let sq = Sq {
        queue,
        uar,
        may_send,
        min_inline,
        allows_legacy_multi_packet,
        rung: false,
        busy: false,
        due: None,
        resume_at: None,
    };
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_SQ);
    command.reply(create_sq_out::SQN, card.objects.create(sq, limit, uses)?)
}

fn modify(card: &mut Card, command: &mut Command) -> Outcome {
    let from = QueueState(command.get8(modify_sq_in::SQ_STATE));
    let to = QueueState(command.get8(modify_sq_in::CTX.field(sqc::STATE)));
    // Fields that are not selected may hold anything.
    command.bytes(modify_sq_in::CTX.bytes());
    let number = command.only(modify_sq_in::SQN)?;
    let sq = card.objects.get_mut::<Sq>(number)?;
    // Linux's raw packet queue pairs go from RST to RST on their way to INIT.
    if [from, to, sq.queue.state] != [QueueState::RST; 3] {
        sq.queue.check_transition(from, to)?;
    }
    sq.queue.enter(to);
    let (uar, completions) = (sq.uar, sq.queue.cq);
    if to == QueueState::RST {
        (sq.rung, sq.resume_at) = (false, None);
        cq::settle(card, command.host, completions);
    } else if to == QueueState::ERR {
        wake(card, uar, number);
    }
    Ok(())
}

fn destroy(card: &mut Card, command: &mut Command) -> Outcome {
    let number = command.only(destroy_sq_in::SQN)?;
    let sq = card.objects.destroy::<Sq>(number)?;
    card.busy_sqs.retain(|&busy| busy != number);
    cq::settle(card, command.host, sq.queue.cq);
    Ok(())
}
