//! The port's administrative state: whether its link is asked for.

use cxpmd_prm::{
    Opcode, PortStatus, RegisterAccess, RegisterId, VportAdminState, VportStateTarget, cmd_hca_cap,
    modify_vport_state_in, paos_reg,
};

use crate::error::{Error, Result};
use crate::firmware::{Command, PORT};
use crate::resources::Function;

/// Refuses a VF the `setting`.
pub(super) fn require_port(function: &Function, setting: &str) -> Result<()> {
    if function.capabilities().owns_port() {
        return Ok(());
    }
    Err(Error::Unsupported(format!(
        "{setting} belongs to the physical port, and {} is a VF; use its PF",
        function.name()
    )))
}

/// Sets the firmware's refusal of a command apart from other errors, such as a timeout.
pub(super) fn refusal(outcome: Result<()>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if error.is_refusal() => Ok(Some(error)),
        outcome => outcome.map(|()| None),
    }
}

/// Asks for the link at the start, where that is this function's to do. As in Linux, a refusal
/// stops nothing: another host or a management controller may own the port, and keep it up.
pub(super) fn bring_up(function: &Function) -> Result<()> {
    if !function.capabilities().owns_port() {
        return Ok(());
    }
    if let Some(refusal) = refusal(set_port(function, true))? {
        let state = match is_enabled(function) {
            Ok(true) => "is up already",
            Ok(false) => "stays down",
            Err(error) if error.is_refusal() => "may be down",
            Err(error) => return Err(error),
        };
        tracing::warn!("{} may not set its port up, which {state}: {refusal}", function.name());
    }
    set_uplink(function, true)
}

pub(crate) fn is_enabled(function: &Function) -> Result<bool> {
    require_port(function, "the link's administrative state")?;
    let mut query = [0; paos_reg::BYTES];
    paos_reg::LOCAL_PORT.set(&mut query, PORT);
    let state = function.control.register(RegisterAccess::READ, RegisterId::PAOS, &query)?;
    Ok(PortStatus::read(paos_reg::ADMIN_STATUS, &state) == PortStatus::UP)
}

pub(super) fn set_enabled(function: &Function, up: bool) -> Result<()> {
    require_port(function, "the link's administrative state")?;
    set_port(function, up)?;
    set_uplink(function, up)
}

/// Takes the link down and up, which applies the port's settings. One that is set down stays so.
/// The settings are stored by now, so a port that may not be taken down is no error.
pub(super) fn retrain(function: &Function) -> Result<()> {
    let take_down = || Ok(is_enabled(function)? && set_port(function, false).map(|()| true)?);
    match take_down() {
        Ok(true) => set_port(function, true),
        Err(refusal) if Error::is_refusal(&refusal) => {
            let name = function.name();
            tracing::warn!("{name}: the setting applies when the link next trains: {refusal}");
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

fn set_port(function: &Function, up: bool) -> Result<()> {
    let mut state = [0; paos_reg::BYTES];
    paos_reg::LOCAL_PORT.set(&mut state, PORT);
    paos_reg::ADMIN_STATUS.set(&mut state, if up { PortStatus::UP } else { PortStatus::DOWN });
    paos_reg::ASE.set(&mut state, true);
    function.control.register(RegisterAccess::WRITE, RegisterId::PAOS, &state).map(drop)
}

/// With `uplink_follow`, Linux takes the e-switch's uplink vport down with the port, and
/// ignores a refusal.
fn set_uplink(function: &Function, up: bool) -> Result<()> {
    let general = &function.capabilities().general;
    if !general.has(cmd_hca_cap::UPLINK_FOLLOW) || !general.has(cmd_hca_cap::ESWITCH_MANAGER) {
        return Ok(());
    }
    let state = if up { VportAdminState::AUTO } else { VportAdminState::DOWN };
    let command = Command::new(Opcode::MODIFY_VPORT_STATE, modify_vport_state_in::BYTES)
        .with(modify_vport_state_in::OP_MOD, VportStateTarget::UPLINK)
        .with(modify_vport_state_in::ADMIN_STATE, state);
    if let Some(refusal) = refusal(function.control.execute(command).map(drop))? {
        let name = function.name();
        tracing::warn!("{name} may not set its uplink vport, so no frame may pass: {refusal}");
    }
    Ok(())
}
