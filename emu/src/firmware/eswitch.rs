//! What the e-switch's owner can learn about its vports.
//!
//! Its own is number 0. Number 1 stands for a VF that no driver has opened.

use cxpmd_prm::{
    Bits, Opcode, Status, VportNumber, cmd_hca_cap, esw_vport_context,
    query_esw_vport_context_in as query_in, query_esw_vport_context_out as query_out,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::dispatch::{Handler, Needs};

const IDLE_VF: VportNumber = VportNumber(1);
/// ASSUMED: where the vports' steering entries are, and their size.
const STEERING_RX: u64 = 0x8000_0000_0010_0000;
const STEERING_TX: u64 = 0x8000_0000_0020_0000;
const STEERING_ENTRY_LEN: u64 = 64;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::QUERY_ESW_VPORT_CONTEXT, Needs::InitHca, query),
    // The answer is all zeros: this is no BlueField, whose e-switch also serves another host's PF.
    (Opcode::QUERY_ESW_FUNCTIONS, Needs::InitHca, |hca, command| {
        check_owner(hca)?;
        command.finish()
    }),
];

/// The vport that a command is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueriedVport {
    Own,
    IdleVf,
}

impl QueriedVport {
    /// Reads a command's `other_vport` or `other_function` flag, and the number that goes with it.
    pub fn read(hca: &Hca, command: &mut Command, other: Bits, number: Bits) -> Outcome<Self> {
        let number = VportNumber(command.get(number) as u16);
        if !command.flag(other) {
            let reason = "a vport's number needs other_vport";
            return require(number == VportNumber::PF, reason).map(|()| Self::Own);
        }
        check_owner(hca)?;
        require([VportNumber::PF, IDLE_VF].contains(&number), "no such vport")?;
        Ok(if number == IDLE_VF { Self::IdleVf } else { Self::Own })
    }
}

fn check_owner(hca: &Hca) -> Outcome {
    let owner = hca.capabilities.has(cmd_hca_cap::ESWITCH_MANAGER);
    ensure(owner, Status::BAD_OP_ERR, "only the e-switch owner may ask about vports")
}

fn query(hca: &mut Hca, command: &mut Command) -> Outcome {
    check_owner(hca)?;
    let queried = QueriedVport::read(hca, command, query_in::OTHER_VPORT, query_in::VPORT_NUMBER)?;
    command.finish()?;
    // Firmware from before software steering does not say.
    if hca.capabilities.has_software_steering() {
        let entry = queried as u64 * STEERING_ENTRY_LEN;
        let out = query_out::ESW_VPORT_CONTEXT.of_mut(command.output);
        esw_vport_context::SW_STEERING_VPORT_ICM_ADDRESS_RX.set(out, STEERING_RX + entry);
        esw_vport_context::SW_STEERING_VPORT_ICM_ADDRESS_TX.set(out, STEERING_TX + entry);
    }
    Ok(())
}
