//! TISes (transport interface send), which tie SQs to a transport domain.

use cxpmd_prm::{Opcode, cmd_hca_cap, create_tis_in, create_tis_out, destroy_tis_in, tisc};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};

pub(super) const COMMANDS: &[HandlerWith<Table<Tis>>] = &[
    (Opcode::CREATE_TIS, Needs::Ethernet, create),
    (Opcode::DESTROY_TIS, Needs::Ethernet, |tises, hca, command| {
        hca.objects.destroy(tises, command.only(destroy_tis_in::TISN)?).map(drop)
    }),
];

pub(super) struct Tis;

impl Object for Tis {
    const KIND: Kind = Kind::Tis;
}

fn create(tises: &mut Table<Tis>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let domain = command.only(create_tis_in::CTX.field(tisc::TRANSPORT_DOMAIN))?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_TIS);
    let number = hca.objects.create(tises, Tis, limit, vec![Kind::TransportDomain.id(domain)])?;
    command.reply(create_tis_out::TISN, number)
}
