//! From `ENABLE_HCA` to `INIT_HCA`, and back.

use cxpmd_prm::{
    Opcode, Status, TeardownProfile, cmd_hca_cap, query_adapter_out,
    query_adapter_param_block as adapter, query_issi_out, set_issi_in, teardown_hca_in,
};

use super::pages::Pages;
use crate::hca::capabilities::Capabilities;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::{Hca, Stage};
use crate::port::vport::Vport;

/// The only ISSI (interface step sequence id) on offer. Firmware speaks ISSI 0 until `SET_ISSI`.
const ISSI: u32 = 1;
const MELLANOX_OUI: u32 = 0x0002c9;

pub(super) const COMMANDS: &[HandlerWith<Pages>] = &[
    (Opcode::ENABLE_HCA, Needs::Nothing, enable),
    (Opcode::DISABLE_HCA, Needs::EnableHca, disable),
    (Opcode::QUERY_ISSI, Needs::EnableHca, query_issi),
    (Opcode::SET_ISSI, Needs::EnableHca, set_issi),
    (Opcode::INIT_HCA, Needs::BootPages, init),
    (Opcode::TEARDOWN_HCA, Needs::InitHca, tear_down),
    (Opcode::QUERY_ADAPTER, Needs::BootPages, query_adapter),
    (Opcode::NOP, Needs::EnableHca, |_, _, command| command.finish()),
];

/// How far the function has booted.
pub(crate) fn progress(pages: &Pages, hca: &Hca) -> Needs {
    match hca.stage {
        Stage::Disabled => Needs::Nothing,
        Stage::Enabled if pages.held() < hca.profile.boot_pages => Needs::EnableHca,
        Stage::Enabled => Needs::BootPages,
        Stage::Running if hca.capabilities.issi == 0 => Needs::InitHca,
        Stage::Running => Needs::Ethernet,
    }
}

fn enable(_: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    hca.ensure_stage(Stage::Disabled)?;
    hca.stage = Stage::Enabled;
    Ok(())
}

fn disable(_: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let torn_down = hca.stage == Stage::Enabled;
    ensure(torn_down, Status::BAD_SYS_STATE_ERR, "TEARDOWN_HCA must come first")?;
    hca.stage = Stage::Disabled;
    hca.capabilities = Capabilities::new(hca.profile);
    Ok(())
}

fn query_issi(_: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    command.reply(query_issi_out::CURRENT_ISSI, hca.capabilities.issi)?;
    command.reply(query_issi_out::SUPPORTED_ISSI_DW0, 1u32 << ISSI)
}

fn set_issi(_: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    require(command.only(set_issi_in::CURRENT_ISSI)? == ISSI, "only ISSI 1 is offered")?;
    hca.ensure_stage(Stage::Enabled)?;
    hca.capabilities.issi = ISSI;
    Ok(())
}

fn init(pages: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    hca.ensure_stage(Stage::Enabled)?;
    ensure(pages.suffice_for_init(hca), Status::NO_RES_ERR, "the init pages must come first")?;
    hca.stage = Stage::Running;
    Ok(())
}

/// The caller drops the objects afterwards, since Ethernet and RoCE keep their own.
fn tear_down(pages: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    let profile = TeardownProfile(command.only(teardown_hca_in::PROFILE)? as u16);
    let may_force = hca.capabilities.has(cmd_hca_cap::FORCE_TEARDOWN);
    require(
        profile == TeardownProfile::GRACEFUL_CLOSE
            || (profile == TeardownProfile::FORCE_CLOSE && may_force),
        "the function lacks this kind of teardown",
    )?;
    pages.cancel_request();
    hca.vport = Vport::new(hca.profile, hca.port.mac);
    hca.stage = Stage::Enabled;
    Ok(())
}

fn query_adapter(_: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let block = query_adapter_out::QUERY_ADAPTER_STRUCT.of_mut(command.output);
    adapter::IEEE_VENDOR_ID.set(block, MELLANOX_OUI);
    adapter::VSD_VENDOR_ID.set(block, hca.profile.pci.vendor_id);
    adapter::VSD_CONTD_PSID.bytes().set(block, hca.profile.board_id.as_bytes());
    Ok(())
}
