//! What the model accepts and does nothing about, because Linux insists on sending it.

use cxpmd_prm::{Opcode, RegisterId, access_register_in, mbox_in};

enum Inert {
    /// A command with one `op_mod`.
    Command(Opcode, u64),
    /// A register, read or written. It reads as zero.
    Register(RegisterId),
}

/// The whole list. cxpmd relies on none of it.
const ACCEPTED_WITHOUT_EFFECT: &[Inert] = &[
    Inert::Command(Opcode::SET_DRIVER_VERSION, 0),
    // Interrupt moderation.
    Inert::Command(Opcode::MODIFY_CQ, 0),
    // Pause frames.
    Inert::Register(RegisterId::PFCC),
];

pub(super) fn accepts(input: &[u8]) -> bool {
    let opcode = Opcode::read(mbox_in::OPCODE, input);
    ACCEPTED_WITHOUT_EFFECT.iter().any(|inert| match *inert {
        Inert::Command(known, op_mod) => opcode == known && mbox_in::OP_MOD.get(input) == op_mod,
        Inert::Register(register) => {
            opcode == Opcode::ACCESS_REG
                && RegisterId::read(access_register_in::REGISTER_ID, input) == register
        }
    })
}
