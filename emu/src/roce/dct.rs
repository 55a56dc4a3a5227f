//! DCTs, and the commands on them.

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::{
    DctState, EventType, Opcode, Status, arm_dct_in, cmd_hca_cap, create_dct_in, create_dct_out,
    dctc, destroy_dct_in, drain_dct_in, query_dct_in, query_dct_out,
};

use super::completion::{CqeWriter, SHORT_DATA};
use super::fields::{
    atomic_mode, check_port, check_qp_allowance, inline_limit, mtu_of, require_enabled,
};
use super::gid::GidTable;
use super::responder::ResponderAttrs;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::hca::event::Event;
use crate::hca::objects::{Kind, Object, Table};
use crate::hca::{Hca, cq};
use crate::host::Host;

type Run = fn(&mut Dcts, &GidTable, &mut Hca, &mut Command) -> Outcome;

pub(super) const COMMANDS: &[Handler<Run>] = &[
    (Opcode::CREATE_DCT, Needs::InitHca, create),
    (Opcode::QUERY_DCT, Needs::InitHca, |dcts, _, hca, command| {
        let dct = hca.objects.get(&dcts.table, command.only(query_dct_in::DCTN)?)?;
        query_dct_out::DCT_CONTEXT_ENTRY.bytes().set(command.output, &dct.context);
        Ok(())
    }),
    (Opcode::ARM_DCT_FOR_KEY_VIOLATION, Needs::InitHca, |dcts, _, hca, command| {
        active(dcts, hca, command.only(arm_dct_in::DCT_NUMBER)?).map(|dct| dct.is_armed = true)
    }),
    (Opcode::DRAIN_DCT, Needs::InitHca, drain),
    (Opcode::DESTROY_DCT, Needs::InitHca, destroy),
];

#[derive(Default)]
pub(super) struct Dcts {
    pub table: Table<Dct>,
    /// Those that are draining, and when each is done.
    pub draining: VecDeque<(u32, Duration)>,
}

pub(super) struct Dct {
    pub(super) context: Vec<u8>,
    pub(super) attrs: ResponderAttrs,
    /// Whether the next wrong key raises an event.
    is_armed: bool,
}

impl Object for Dct {
    const KIND: Kind = Kind::Dct;
}

impl Dct {
    fn state(&self) -> DctState {
        DctState::read(dctc::STATE, &self.context)
    }

    pub(super) fn is_active(&self) -> bool {
        self.state() == DctState::ACTIVE
    }

    /// Counts a wrong DC key, and says whether the DCT was armed to raise an event for it.
    pub(super) fn count_key_violation(&mut self) -> bool {
        let count = dctc::DC_ACCESS_KEY_VIOLATION_COUNT;
        let violations = count.get(&self.context) + 1;
        count.set(&mut self.context, violations);
        std::mem::take(&mut self.is_armed)
    }
}

fn active<'a>(dcts: &'a mut Dcts, hca: &Hca, number: u32) -> Outcome<&'a mut Dct> {
    let dct = hca.objects.get_mut(&mut dcts.table, number)?;
    ensure(dct.is_active(), Status::BAD_RES_STATE_ERR, "the DCT is not active").map(|()| dct)
}

fn create(dcts: &mut Dcts, gids: &GidTable, hca: &mut Hca, command: &mut Command) -> Outcome {
    ensure(hca.capabilities.has(cmd_hca_cap::DCT), Status::BAD_OP_ERR, "the function has no DC")?;
    let context = command.context(create_dct_in::DCT_CONTEXT_ENTRY);
    command.finish()?;
    let get = |field: cxpmd_prm::Bits| field.get32(&context);
    let unsupported = [
        dctc::STATE,
        dctc::DC_ACCESS_KEY_VIOLATION_COUNT,
        dctc::ATOMIC_LIKE_WRITE_EN,
        dctc::FREE_AR,
        dctc::ECE,
    ];
    require(unsupported.map(get) == [0; _], "a reserved or unsupported field is set")?;
    require_enabled(hca)?;
    check_port(get(dctc::PORT), get(dctc::PKEY_INDEX))?;
    gids.require(get(dctc::MY_ADDR_INDEX))?;
    let cqe_writer = CqeWriter {
        clock: Default::default(),
        number: 0,
        user_index: get(dctc::USER_INDEX),
        cq: get(dctc::CQN),
        counter_set: get(dctc::COUNTER_SET_ID),
        inline_limit: inline_limit(hca, get(dctc::CS_RES), false, get(dctc::CQN))?,
        lacks_short_format: true,
    };
    require(cqe_writer.inline_limit != SHORT_DATA, "a DCT scatters only to 128-byte CQEs")?;
    let attrs = ResponderAttrs {
        cqe_writer,
        pd: get(dctc::PD),
        mtu: mtu_of(get(dctc::MTU))?,
        allows_read: get(dctc::RRE) != 0,
        allows_write: get(dctc::RWE) != 0,
        atomic_mode: atomic_mode(get(dctc::RAE), get(dctc::ATOMIC_MODE))?,
        rnr_timer: get(dctc::MIN_RNR_NAK) as u8,
        max_dest_rd_atomic: hca.capabilities.limit(cmd_hca_cap::LOG_MAX_RA_RES_DC) as usize,
    };
    let mut uses =
        vec![Kind::Pd.id(attrs.pd), Kind::Cq.id(cqe_writer.cq), Kind::Srq.id(get(dctc::SRQN_XRQN))];
    uses.extend(
        (cqe_writer.counter_set != 0).then(|| Kind::QueueCounters.id(cqe_writer.counter_set)),
    );
    check_qp_allowance(hca)?;
    let number = hca.objects.create(
        &mut dcts.table,
        Dct { context, attrs, is_armed: false },
        u64::MAX,
        uses,
    )?;
    hca.objects.get_mut(&mut dcts.table, number)?.attrs.cqe_writer.number = number;
    command.reply(create_dct_out::DCTN, number)
}

fn drain(dcts: &mut Dcts, _: &GidTable, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = command.only(drain_dct_in::DCTN)?;
    dctc::STATE.set(&mut active(dcts, hca, number)?.context, DctState::DRAINING);
    dcts.draining.push_back((number, hca.now + hca.timing.delay()));
    Ok(())
}

/// Ends a drain, once the DCT's connections are closed.
///
/// ASSUMED: that a drain cuts connections off, where a card may wait for them to end.
pub(super) fn finish_drain(dcts: &mut Dcts, hca: &mut Hca, host: &mut dyn Host, number: u32) {
    if let Some(dct) = dcts.table.get_mut(number) {
        dctc::STATE.set(&mut dct.context, DctState::DRAINED);
        cq::write_delayed(hca, host, dct.attrs.cqe_writer.cq);
        hca.events.push_back(Event::Dct(EventType::DCT_DRAINED, number));
    }
}

fn destroy(dcts: &mut Dcts, _: &GidTable, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = command.only(destroy_dct_in::DCTN)?;
    let is_drained = hca.objects.get(&dcts.table, number)?.state() == DctState::DRAINED;
    ensure(is_drained, Status::BAD_RES_STATE_ERR, "the DCT has not been drained")?;
    hca.objects.destroy(&mut dcts.table, number).map(drop)
}
