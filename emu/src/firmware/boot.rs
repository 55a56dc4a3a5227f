//! From `ENABLE_HCA` to `INIT_HCA`, and back.

use cxpmd_prm::{
    Opcode, Status, TeardownProfile, cmd_hca_cap, query_adapter_out,
    query_adapter_param_block as adapter, query_issi_out, set_issi_in, teardown_hca_in,
};

use super::capabilities::Capabilities;
use super::command::{Command, Outcome, ensure, require};
use super::{Handler, Needs, pages};
use crate::card::Card;
use crate::eth::vport::Vport;

/// The one interface step that firmware offers. Step 0 is what it speaks until told otherwise.
const ISSI: u32 = 1;
const MELLANOX_OUI: u32 = 0x0002c9;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::ENABLE_HCA, Needs::Nothing, enable),
    (Opcode::DISABLE_HCA, Needs::EnableHca, disable),
    (Opcode::QUERY_ISSI, Needs::EnableHca, query_issi),
    (Opcode::SET_ISSI, Needs::EnableHca, set_issi),
    (Opcode::INIT_HCA, Needs::BootPages, init),
    (Opcode::TEARDOWN_HCA, Needs::InitHca, tear_down),
    (Opcode::QUERY_ADAPTER, Needs::BootPages, query_adapter),
    (Opcode::NOP, Needs::EnableHca, |_, command| command.finish()),
];

/// How far the function has booted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Disabled,
    Enabled,
    Running,
}

pub(super) fn ensure_stage(card: &Card, stage: Stage) -> Outcome {
    ensure(card.stage == stage, Status::BAD_SYS_STATE_ERR, "it is too late for this command")
}

fn enable(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    ensure_stage(card, Stage::Disabled)?;
    card.stage = Stage::Enabled;
    Ok(())
}

fn disable(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    let torn_down = card.stage == Stage::Enabled;
    ensure(torn_down, Status::BAD_SYS_STATE_ERR, "TEARDOWN_HCA must come first")?;
    card.stage = Stage::Disabled;
    card.capabilities = Capabilities::new(card.profile);
    Ok(())
}

fn query_issi(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    command.reply(query_issi_out::CURRENT_ISSI, card.capabilities.issi)?;
    command.reply(query_issi_out::SUPPORTED_ISSI_DW0, 1u32 << ISSI)
}

fn set_issi(card: &mut Card, command: &mut Command) -> Outcome {
    require(command.only(set_issi_in::CURRENT_ISSI)? == ISSI, "only ISSI 1 is offered")?;
    ensure_stage(card, Stage::Enabled)?;
    card.capabilities.issi = ISSI;
    Ok(())
}

fn init(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    ensure_stage(card, Stage::Enabled)?;
    ensure(pages::has_init_pages(card), Status::NO_RES_ERR, "the init pages must come first")?;
    card.stage = Stage::Running;
    Ok(())
}

fn tear_down(card: &mut Card, command: &mut Command) -> Outcome {
    let profile = TeardownProfile(command.only(teardown_hca_in::PROFILE)? as u16);
    let may_force = card.capabilities.has(cmd_hca_cap::FORCE_TEARDOWN);
    require(
        profile == TeardownProfile::GRACEFUL_CLOSE
            || (profile == TeardownProfile::FORCE_CLOSE && may_force),
        "the function lacks this kind of teardown",
    )?;
    card.abandon_objects();
    card.pages.cancel_request();
    card.vport = Vport::new(card.profile, card.port.mac);
    card.stage = Stage::Enabled;
    Ok(())
}

fn query_adapter(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    let block = query_adapter_out::QUERY_ADAPTER_STRUCT.of_mut(command.output);
    adapter::IEEE_VENDOR_ID.set(block, MELLANOX_OUI);
    adapter::VSD_VENDOR_ID.set(block, card.profile.pci.vendor_id);
    adapter::VSD_CONTD_PSID.bytes().set(block, card.profile.board_id.as_bytes());
    Ok(())
}
