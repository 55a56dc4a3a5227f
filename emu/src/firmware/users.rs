//! The commands on user contexts, on whose behalf the kernel passes on the commands of DEVX.

use cxpmd_prm::{
    Opcode, Status, cmd_hca_cap, create_uctx_in, create_uctx_out, destroy_uctx_in, uctx,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};
use crate::hca::uid::Uid;

pub(super) const COMMANDS: &[HandlerWith<Table<UserContext>>] = &[
    (Opcode::CREATE_UCTX, Needs::InitHca, create),
    (Opcode::DESTROY_UCTX, Needs::InitHca, destroy),
];

pub(crate) struct UserContext;

impl Object for UserContext {
    const KIND: Kind = Kind::UserContext;
}

fn check_privilege(hca: &Hca) -> Outcome {
    let offered = hca.capabilities.has(cmd_hca_cap::LOG_MAX_UCTX);
    ensure(offered, Status::BAD_OP_ERR, "this firmware has no user contexts")?;
    let privileged = hca.objects.acting == Uid::DRIVER;
    ensure(privileged, Status::BAD_OP_ERR, "only the driver manages user contexts")
}

fn create(contexts: &mut Table<UserContext>, hca: &mut Hca, command: &mut Command) -> Outcome {
    check_privilege(hca)?;
    let wanted = command.only(create_uctx_in::UCTX.field(uctx::CAP))?;
    let offered = hca.capabilities.general(cmd_hca_cap::UCTX_CAP);
    require(u64::from(wanted) & !offered == 0, "no such privilege")?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_UCTX);
    command
        .reply(create_uctx_out::UID, hca.objects.create(contexts, UserContext, limit, Vec::new())?)
}

fn destroy(contexts: &mut Table<UserContext>, hca: &mut Hca, command: &mut Command) -> Outcome {
    check_privilege(hca)?;
    let number = command.only(destroy_uctx_in::UID)?;
    hca.objects.get(contexts, number)?;
    let unused = !hca.objects.any_owned_by(Uid(number as u16));
    ensure(unused, Status::BAD_RES_STATE_ERR, "the user context still has objects")?;
    hca.objects.destroy(contexts, number).map(drop)
}
