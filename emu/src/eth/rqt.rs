//! RQTs: the indirection tables in which a TIR's hash chooses an RQ.

use cxpmd_prm::{
    Array, Nested, OPEN, Opcode, cmd_hca_cap, create_rqt_in, create_rqt_out, destroy_rqt_in,
    modify_rqt_in, rq_num, rqt_bitmask, rqtc,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Id, Kind, Object, Table};

const SYNDROME_TABLE_TOO_SMALL: u32 = 0x538faf;
const ENTRIES: Array = Array::new(rqtc::RQ_NUM.offset, rq_num::LAYOUT.bits, OPEN);

pub(super) const COMMANDS: &[HandlerWith<Table<Rqt>>] = &[
    (Opcode::CREATE_RQT, Needs::Ethernet, create),
    (Opcode::MODIFY_RQT, Needs::Ethernet, modify),
    (Opcode::DESTROY_RQT, Needs::Ethernet, |rqts, hca, command| {
        hca.objects.destroy(rqts, command.only(destroy_rqt_in::RQTN)?).map(drop)
    }),
];

pub(super) struct Rqt {
    max_size: u64,
    queues: Vec<u32>,
}

impl Object for Rqt {
    const KIND: Kind = Kind::Rqt;
}

impl Rqt {
    #[inline]
    pub fn choose(&self, hash: u32) -> u32 {
        // The length is a power of two.
        self.queues[hash as usize & (self.queues.len() - 1)]
    }

    fn read(command: &mut Command, context: Nested, max_size: u64) -> Outcome<Self> {
        let size = command.get(context.field(rqtc::RQT_ACTUAL_SIZE));
        require(size <= max_size, "rqt_max_size does not cover rqt_actual_size")
            .map_err(|refusal| refusal.with_syndrome(SYNDROME_TABLE_TOO_SMALL))?;
        // ASSUMED: drivers round the size up to one.
        require(size.is_power_of_two(), "an RQT's size must be a power of two")?;
        let queues = command.list(ENTRIES.inside(context), size)?;
        command.finish()?;
        Ok(Self { max_size, queues: queues.into_iter().map(|number| number as u32).collect() })
    }

    fn uses(&self) -> Vec<Id> {
        self.queues.iter().map(|&number| Kind::Rq.id(number)).collect()
    }
}

fn create(rqts: &mut Table<Rqt>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let max_size = command.get(create_rqt_in::RQT_CONTEXT.field(rqtc::RQT_MAX_SIZE));
    let fits = max_size <= hca.capabilities.limit(cmd_hca_cap::LOG_MAX_RQT_SIZE);
    require(fits, "the RQT is larger than log_max_rqt_size")?;
    let table = Rqt::read(command, create_rqt_in::RQT_CONTEXT, max_size)?;
    let (limit, uses) = (hca.capabilities.limit(cmd_hca_cap::LOG_MAX_RQT), table.uses());
    command.reply(create_rqt_out::RQTN, hca.objects.create(rqts, table, limit, uses)?)
}

fn modify(rqts: &mut Table<Rqt>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let number = command.get32(modify_rqt_in::RQTN);
    let selected = command.flag(modify_rqt_in::BITMASK.field(rqt_bitmask::RQN_LIST));
    require(selected, "only an RQT's list can be changed")?;
    command.ignore([modify_rqt_in::CTX.field(rqtc::RQT_MAX_SIZE)]);
    let table = Rqt::read(command, modify_rqt_in::CTX, hca.objects.get(rqts, number)?.max_size)?;
    hca.objects.relink(Kind::Rqt.id(number), table.uses())?;
    *hca.objects.get_mut(rqts, number)? = table;
    Ok(())
}
