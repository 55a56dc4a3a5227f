//! Tables of receive queues, which a hash chooses from.

use cxpmd_prm::{
    Array, Nested, OPEN, Opcode, cmd_hca_cap, create_rqt_in, create_rqt_out, destroy_rqt_in,
    modify_rqt_in, rq_num, rqt_bitmask, rqtc,
};

use super::rq::Rq;
use crate::card::Card;
use crate::firmware::command::{Command, Outcome, require};
use crate::firmware::objects::Id;
use crate::firmware::{Handler, Needs};

const SYNDROME_TABLE_TOO_SMALL: u32 = 0x538faf;
const ENTRIES: Array = Array::new(rqtc::RQ_NUM.offset, rq_num::LAYOUT.bits, OPEN);

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_RQT, Needs::Ethernet, create),
    (Opcode::MODIFY_RQT, Needs::Ethernet, modify),
    (Opcode::DESTROY_RQT, Needs::Ethernet, |card, command| {
        card.objects.destroy::<Rqt>(command.only(destroy_rqt_in::RQTN)?).map(drop)
    }),
];

pub(crate) struct Rqt {
    max_size: u64,
    queues: Vec<u32>,
}

impl Rqt {
    #[inline]
    pub fn choose(&self, hash: u32) -> u32 {
        self.queues[hash as usize & (self.queues.len() - 1)]
    }

    fn read(command: &mut Command, context: Nested, max_size: u64) -> Outcome<Self> {
        let size = command.get(context.field(rqtc::RQT_ACTUAL_SIZE));
        require(size <= max_size, "rqt_max_size does not cover rqt_actual_size")
            .map_err(|refusal| refusal.real(SYNDROME_TABLE_TOO_SMALL))?;
        // ASSUMED: drivers round the size up to one.
        require(size.is_power_of_two(), "an RQT's size must be a power of two")?;
        let queues = command.list(ENTRIES.inside(context), size)?;
        command.finish()?;
        Ok(Self { max_size, queues: queues.into_iter().map(|number| number as u32).collect() })
    }

    fn uses(&self) -> Vec<Id> {
        self.queues.iter().map(|&number| Id::of::<Rq>(number)).collect()
    }
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let max_size = command.get(create_rqt_in::RQT_CONTEXT.field(rqtc::RQT_MAX_SIZE));
    let fits = max_size <= card.capabilities.limit(cmd_hca_cap::LOG_MAX_RQT_SIZE);
    require(fits, "the RQT is larger than log_max_rqt_size")?;
    let table = Rqt::read(command, create_rqt_in::RQT_CONTEXT, max_size)?;
    let (limit, uses) = (card.capabilities.limit(cmd_hca_cap::LOG_MAX_RQT), table.uses());
    command.reply(create_rqt_out::RQTN, card.objects.create(table, limit, uses)?)
}

fn modify(card: &mut Card, command: &mut Command) -> Outcome {
    let number = command.get32(modify_rqt_in::RQTN);
    let selected = command.flag(modify_rqt_in::BITMASK.field(rqt_bitmask::RQN_LIST));
    require(selected, "only an RQT's list can be changed")?;
    command.ignore([modify_rqt_in::CTX.field(rqtc::RQT_MAX_SIZE)]);
    let table = Rqt::read(command, modify_rqt_in::CTX, card.objects.get::<Rqt>(number)?.max_size)?;
    card.objects.relink::<Rqt>(number, table.uses())?;
    *card.objects.get_mut(number)? = table;
    Ok(())
}
