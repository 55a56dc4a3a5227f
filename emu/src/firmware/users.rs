//! User contexts. A command that names one acts for it, and reaches only what it may.

use cxpmd_prm::{
    Opcode, SHARED_RESOURCE_UID, Status, alloc_pd_in, cmd_hca_cap, create_uctx_in, create_uctx_out,
    destroy_uctx_in, uctx,
};

use super::command::{Command, Outcome, ensure, require};
use super::{Handler, Needs};
use crate::card::Card;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_UCTX, Needs::InitHca, create),
    (Opcode::DESTROY_UCTX, Needs::InitHca, destroy),
];

pub(crate) struct UserContext;

/// Whom a command acts for, and whom the objects that it creates belong to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Uid(u16);

impl Uid {
    /// The function's own driver, which may do anything.
    pub const DRIVER: Self = Self(0);
    const SHARED: Self = Self(SHARED_RESOURCE_UID);

    /// Reads the field that every command has in the same place.
    pub(super) fn of(card: &Card, command: &mut Command) -> Outcome<Self> {
        let uid = Self(command.get(alloc_pd_in::UID) as u16);
        if uid != Self::DRIVER {
            let offered = card.capabilities.has(cmd_hca_cap::LOG_MAX_UCTX);
            require(offered, "this firmware has no user contexts")?;
            if uid != Self::SHARED {
                card.objects.get::<UserContext>(uid.0.into())?;
            }
        }
        Ok(uid)
    }

    /// Whether it may change or destroy what `owner` has.
    pub(super) fn commands(self, owner: Self) -> bool {
        self == Self::DRIVER || self == owner
    }

    /// Whether it may look at what `owner` has, and build on it. ASSUMED: that this holds for all
    /// of the driver's objects. Linux names some of them in its users' queue pairs.
    pub(super) fn sees(self, owner: Self) -> bool {
        self.commands(owner) || owner == Self::DRIVER || owner == Self::SHARED
    }
}

fn check_privilege(card: &Card) -> Outcome {
    let offered = card.capabilities.has(cmd_hca_cap::LOG_MAX_UCTX);
    ensure(offered, Status::BAD_OP_ERR, "this firmware has no user contexts")?;
    let privileged = card.objects.acting == Uid::DRIVER;
    ensure(privileged, Status::BAD_OP_ERR, "only the driver manages user contexts")
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    check_privilege(card)?;
    let wanted = command.only(create_uctx_in::UCTX.field(uctx::CAP))?;
    let offered = card.capabilities.general(cmd_hca_cap::UCTX_CAP);
    require(u64::from(wanted) & !offered == 0, "no such privilege")?;
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_UCTX);
    command.reply(create_uctx_out::UID, card.objects.create(UserContext, limit, Vec::new())?)
}

fn destroy(card: &mut Card, command: &mut Command) -> Outcome {
    check_privilege(card)?;
    let number = command.only(destroy_uctx_in::UID)?;
    card.objects.get::<UserContext>(number)?;
    let unused = !card.objects.any_owned_by(Uid(number as u16));
    ensure(unused, Status::BAD_RES_STATE_ERR, "the user context still has objects")?;
    card.objects.destroy::<UserContext>(number).map(drop)
}
