//! SQs: their commands and doorbells.

use std::time::Duration;

use cxpmd_prm::{
    InlineMode, Opcode, QueueState, WqType, cmd_hca_cap, create_sq_in, create_sq_out,
    destroy_sq_in, modify_sq_in, per_protocol_networking_offload_caps as offloads, query_sq_in,
    sqc, wq,
};

use super::work_queue::{Context, WorkQueue};
use crate::hca::command::{Command, Outcome, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};
use crate::hca::{Hca, cq};

const CONTEXT: Context = Context {
    place: create_sq_in::CTX,
    wq: sqc::WQ,
    state: sqc::STATE,
    flush_in_error: sqc::FLUSH_IN_ERROR_EN,
    timestamp_format: sqc::TS_FORMAT,
    clocks: cmd_hca_cap::SQ_TS_FORMAT,
    user_index: sqc::USER_INDEX,
    cqn: sqc::CQN,
    log_strides: [cmd_hca_cap::LOG_MIN_STRIDE_SZ_SQ, cmd_hca_cap::LOG_MAX_STRIDE_SZ_SQ],
    kinds: &[WqType::CYCLIC],
};

pub(super) const COMMANDS: &[HandlerWith<Sqs>] = &[
    (Opcode::CREATE_SQ, Needs::Ethernet, create),
    (Opcode::MODIFY_SQ, Needs::Ethernet, modify),
    (Opcode::QUERY_SQ, Needs::Ethernet, |sqs, hca, command| {
        let sq = hca.objects.get(&sqs.table, command.only(query_sq_in::SQN)?)?;
        sq.queue.describe(command.output, &CONTEXT);
        Ok(())
    }),
    (Opcode::DESTROY_SQ, Needs::Ethernet, destroy),
];

#[derive(Default)]
pub(super) struct Sqs {
    pub table: Table<Sq>,
    /// Those with a doorbell to serve.
    pub busy: Vec<u32>,
}

pub(super) struct Sq {
    pub queue: WorkQueue,
    uar: u32,
    /// False for an SQ with no TIS, which sends no frames.
    pub may_send: bool,
    pub min_inline: InlineMode,
    pub allows_legacy_multi_packet: bool,
    /// Whether its WQEs may use the software parser.
    pub allows_swp: bool,
    /// Linux maps the pages of its MPRQs by UMRs on such a queue.
    pub allows_umr: bool,
    /// Whether a doorbell has come since the record was read.
    pub rung: bool,
    /// Whether it is in [`Sqs::busy`].
    pub busy: bool,
    /// When it is next served, once irregular timing has chosen the delay.
    pub due: Option<Duration>,
    /// Where to go on in a WQE that a full wire has held up.
    pub resume_at: Option<usize>,
}

impl Object for Sq {
    const KIND: Kind = Kind::Sq;
}

/// Has the sender read the doorbell record of an SQ. False if no such SQ is ready on the UAR.
pub(super) fn wake(sqs: &mut Sqs, uar: u32, number: u32) -> bool {
    let sq = sqs.table.get_mut(number);
    let Some(sq) = sq.filter(|sq| sq.uar == uar && sq.queue.state != QueueState::RST) else {
        return false;
    };
    sq.rung = true;
    if !std::mem::replace(&mut sq.busy, true) {
        sqs.busy.push(number);
    }
    true
}

fn create(sqs: &mut Sqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let at = |field| create_sq_in::CTX.field(field);
    // Linux's UMRs do not need `fre`.
    command.ignore([at(sqc::FRE)]);
    let allows_umr =
        hca.capabilities.ethernet(offloads::REG_UMR_SQ) != 0 && command.flag(at(sqc::REG_UMR));
    let allows_legacy_multi_packet = command.flag(at(sqc::ALLOW_MULTI_PKT_SEND_WQE));
    let allows_swp =
        hca.capabilities.ethernet(offloads::SWP) != 0 && command.flag(at(sqc::ALLOW_SWP));
    let queue = WorkQueue::read(hca, command, &CONTEXT)?;
    let uar = command.get32(at(sqc::WQ.field(wq::UAR_PAGE)));
    let min_inline = InlineMode(command.get8(at(sqc::MIN_WQE_INLINE_MODE)));
    let tises = command.get(at(sqc::TIS_LST_SZ));
    let tis = command.only(at(sqc::TIS_NUM_0))?;
    require(tises <= 1, "a send queue has at most one TIS")?;
    require(min_inline.name().is_some(), "no such inline mode")?;

    let may_send = tises > 0;
    let mut uses = queue.uses();
    uses.extend([Kind::Uar.id(uar), Kind::Pd.id(queue.pd)]);
    uses.extend(may_send.then(|| Kind::Tis.id(tis)));
    let min_inline = min_inline.max(hca.profile.min_inline);
    let sq = Sq {
        queue,
        uar,
        may_send,
        min_inline,
        allows_legacy_multi_packet,
        allows_swp,
        allows_umr,
        rung: false,
        busy: false,
        due: None,
        resume_at: None,
    };
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_SQ);
    command.reply(create_sq_out::SQN, hca.objects.create(&mut sqs.table, sq, limit, uses)?)
}

fn modify(sqs: &mut Sqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let from = QueueState(command.get8(modify_sq_in::SQ_STATE));
    let to = QueueState(command.get8(modify_sq_in::CTX.field(sqc::STATE)));
    // Fields that are not selected may hold anything.
    command.bytes(modify_sq_in::CTX.bytes());
    let number = command.only(modify_sq_in::SQN)?;
    let sq = hca.objects.get_mut(&mut sqs.table, number)?;
    // Linux's raw packet QPs go from RST to RST on their way to INIT.
    if [from, to, sq.queue.state] != [QueueState::RST; 3] {
        sq.queue.check_transition(from, to)?;
    }
    sq.queue.enter(to);
    let (uar, cqn) = (sq.uar, sq.queue.cq);
    if to == QueueState::RST {
        (sq.rung, sq.resume_at) = (false, None);
        cq::write_delayed(hca, command.host, cqn);
    } else if to == QueueState::ERR {
        wake(sqs, uar, number);
    }
    Ok(())
}

fn destroy(sqs: &mut Sqs, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = command.only(destroy_sq_in::SQN)?;
    let sq = hca.objects.destroy(&mut sqs.table, number)?;
    sqs.busy.retain(|&busy| busy != number);
    cq::write_delayed(hca, command.host, sq.queue.cq);
    Ok(())
}
