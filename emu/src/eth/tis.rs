//! Transport interface send: ties send queues to a transport domain.

use cxpmd_prm::{Opcode, cmd_hca_cap, create_tis_in, create_tis_out, destroy_tis_in, tisc};

use crate::card::Card;
use crate::firmware::command::{Command, Outcome};
use crate::firmware::domains::TransportDomain;
use crate::firmware::objects::Id;
use crate::firmware::{Handler, Needs};

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_TIS, Needs::Ethernet, create),
    (Opcode::DESTROY_TIS, Needs::Ethernet, |card, command| {
        card.objects.destroy::<Tis>(command.only(destroy_tis_in::TISN)?).map(drop)
    }),
];

pub(crate) struct Tis;

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let domain = command.only(create_tis_in::CTX.field(tisc::TRANSPORT_DOMAIN))?;
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_TIS);
    let number = card.objects.create(Tis, limit, vec![Id::of::<TransportDomain>(domain)])?;
    command.reply(create_tis_out::TISN, number)
}
