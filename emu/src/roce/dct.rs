//! DC targets, as commands see them.

use cxpmd_prm::{
    DctState, EventType, Opcode, Status, arm_dct_in, cmd_hca_cap, create_dct_in, create_dct_out,
    dctc, destroy_dct_in, drain_dct_in, query_dct_in, query_dct_out,
};

use super::completion::{Reporter, SHORT_DATA};
use super::qp::fields::{allows_atomics, check_port, inline_limit, mtu_of};
use super::responder::Terms;
use super::srq::Srq;
use super::{Bus, session};
use crate::Host;
use crate::card::Card;
use crate::firmware::command::{Command, Outcome, ensure, require};
use crate::firmware::counters::QueueCounters;
use crate::firmware::cq::{self, Cq};
use crate::firmware::domains::Pd;
use crate::firmware::eq::Event;
use crate::firmware::objects::Id;
use crate::firmware::{Handler, Needs};

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_DCT, Needs::InitHca, create),
    (Opcode::QUERY_DCT, Needs::InitHca, |card, command| {
        let dct = card.objects.get::<Dct>(command.only(query_dct_in::DCTN)?)?;
        query_dct_out::DCT_CONTEXT_ENTRY.bytes().set(command.output, &dct.context);
        Ok(())
    }),
    (Opcode::ARM_DCT_FOR_KEY_VIOLATION, Needs::InitHca, |card, command| {
        active(card, command.only(arm_dct_in::DCT_NUMBER)?).map(|dct| dct.is_armed = true)
    }),
    (Opcode::DRAIN_DCT, Needs::InitHca, drain),
    (Opcode::DESTROY_DCT, Needs::InitHca, destroy),
];

pub(crate) struct Dct {
    pub(super) context: Vec<u8>,
    pub(super) terms: Terms,
    /// Whether the next wrong key raises an event.
    is_armed: bool,
}

impl Dct {
    fn state(&self) -> DctState {
        DctState::read(dctc::STATE, &self.context)
    }

    pub(super) fn is_active(&self) -> bool {
        self.state() == DctState::ACTIVE
    }

    /// Says whether an event is to tell of it.
    pub(super) fn count_key_violation(&mut self) -> bool {
        let count = dctc::DC_ACCESS_KEY_VIOLATION_COUNT;
        let violations = count.get(&self.context) + 1;
        count.set(&mut self.context, violations);
        std::mem::take(&mut self.is_armed)
    }
}

fn active(card: &mut Card, number: u32) -> Outcome<&mut Dct> {
    let dct = card.objects.get_mut::<Dct>(number)?;
    ensure(dct.is_active(), Status::BAD_RES_STATE_ERR, "the DCT is not active").map(|()| dct)
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    ensure(card.capabilities.has(cmd_hca_cap::DCT), Status::BAD_OP_ERR, "the function has no DC")?;
    let context = super::qp::read_context(command, create_dct_in::DCT_CONTEXT_ENTRY);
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
    super::require_enabled(card)?;
    check_port(get(dctc::PORT), get(dctc::PKEY_INDEX))?;
    card.roce.gids.require(get(dctc::MY_ADDR_INDEX))?;
    let reporter = Reporter {
        number: 0,
        user_index: get(dctc::USER_INDEX),
        cq: get(dctc::CQN),
        counter_set: get(dctc::COUNTER_SET_ID),
        inline_limit: inline_limit(card, get(dctc::CS_RES), false, get(dctc::CQN))?,
        lacks_short_format: true,
    };
    require(reporter.inline_limit != SHORT_DATA, "a DCT scatters only to 128-byte CQEs")?;
    let terms = Terms {
        reporter,
        pd: get(dctc::PD),
        mtu: mtu_of(get(dctc::MTU))?,
        allows_read: get(dctc::RRE) != 0,
        allows_write: get(dctc::RWE) != 0,
        allows_atomic: allows_atomics(get(dctc::RAE), get(dctc::ATOMIC_MODE))?,
        rnr_timer: get(dctc::MIN_RNR_NAK) as u8,
        fetches: card.capabilities.limit(cmd_hca_cap::LOG_MAX_RA_RES_DC) as usize,
    };
    let mut uses = vec![
        Id::of::<Pd>(terms.pd),
        Id::of::<Cq>(reporter.cq),
        Id::of::<Srq>(get(dctc::SRQN_XRQN)),
    ];
    uses.extend((reporter.counter_set != 0).then(|| Id::of::<QueueCounters>(reporter.counter_set)));
    super::check_qp_allowance(card)?;
    let number = card.objects.create(Dct { context, terms, is_armed: false }, u64::MAX, uses)?;
    card.objects.get_mut::<Dct>(number)?.terms.reporter.number = number;
    command.reply(create_dct_out::DCTN, number)
}

fn drain(card: &mut Card, command: &mut Command) -> Outcome {
    let number = command.only(drain_dct_in::DCTN)?;
    dctc::STATE.set(&mut active(card, number)?.context, DctState::DRAINING);
    card.roce.draining.push_back((number, card.now + card.timing.delay()));
    Ok(())
}

/// Ends each drain whose time has come or, in a `hurry`, all.
///
/// ASSUMED: that a drain cuts connections off, where a card may wait for them to end.
#[inline]
pub(crate) fn finish_draining(card: &mut Card, host: &mut dyn Host, hurry: bool) {
    let now = card.now;
    while let Some((number, _)) = card.roce.draining.pop_front_if(|drain| hurry || drain.1 <= now) {
        session::close_all_of(&mut Bus { card, host }, number);
        if let Some(dct) = card.objects.dcts.get_mut(number) {
            dctc::STATE.set(&mut dct.context, DctState::DRAINED);
            let completions = dct.terms.reporter.cq;
            cq::settle(card, host, completions);
            card.events.push_back(Event::Dct(EventType::DCT_DRAINED, number));
        }
    }
}

fn destroy(card: &mut Card, command: &mut Command) -> Outcome {
    let number = command.only(destroy_dct_in::DCTN)?;
    let is_drained = card.objects.get::<Dct>(number)?.state() == DctState::DRAINED;
    ensure(is_drained, Status::BAD_RES_STATE_ERR, "the DCT has not been drained")?;
    card.objects.destroy::<Dct>(number).map(drop)
}
