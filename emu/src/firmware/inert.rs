//! What the model accepts and does nothing about, because Linux insists on sending it.

use cxpmd_prm::{
    Bits, CounterGroup, Opcode, RegisterAccess, RegisterId, access_register_in,
    create_flow_table_in, create_tis_in, flow_table_context, mbox_in, modify_tir_bitmask,
    modify_tir_in, ppcnt_reg, tisc,
};

use crate::hca::Hca;
use crate::hca::command::Command;

enum Inert {
    /// A command with one `op_mod`.
    Command(Opcode, u64),
    /// A register that a VF writes.
    WriteByVf(RegisterId),
    /// A group of the port's counters that a VF reads. It reads as zero.
    CountersForVf(CounterGroup),
    /// A field of a command that is otherwise carried out.
    Field(Opcode, Bits),
    /// A field of a new table's context, on firmware that has no miss tables.
    MissField(Bits),
}

/// The whole list. cxpmd relies on none of it.
const ACCEPTED_WITHOUT_EFFECT: &[Inert] = &[
    Inert::Command(Opcode::SET_DRIVER_VERSION, 0),
    // Interrupt moderation.
    Inert::Command(Opcode::MODIFY_CQ, 0),
    // Firmware without `self_lb_en_modifiable` keeps the TIR's `self_lb_block` as it is.
    Inert::Field(Opcode::MODIFY_TIR, modify_tir_in::BITMASK.field(modify_tir_bitmask::SELF_LB_EN)),
    // The port has one queue, and takes a frame's priority from its headers.
    Inert::Field(Opcode::CREATE_TIS, create_tis_in::CTX.field(tisc::PRIO)),
    // Linux sends these whatever the capabilities say. ASSUMED: that a card, too, ignores them.
    Inert::WriteByVf(RegisterId::PMTU),
    Inert::WriteByVf(RegisterId::PAOS),
    Inert::CountersForVf(CounterGroup::RFC_2863_COUNTERS),
    Inert::CountersForVf(CounterGroup::PHYSICAL_LAYER_COUNTERS),
    Inert::MissField(flow_table_context::TABLE_MISS_ACTION),
    Inert::MissField(flow_table_context::TABLE_MISS_ID),
];

/// Marks the fields that have no effect as read, and says whether the whole command has none.
pub(crate) fn accepts(hca: &Hca, command: &mut Command) -> bool {
    let (opcode, input) = (command.opcode(), command.input());
    let op_mod = mbox_in::OP_MOD.get(input);
    let accesses = |register| {
        opcode == Opcode::ACCESS_REG
            && RegisterId::read(access_register_in::REGISTER_ID, input) == register
    };
    let by_vf = |access: RegisterAccess| hca.profile.pci.is_vf && op_mod == u64::from(access);
    let data = access_register_in::REGISTER_DATA.bytes().of(input);
    ACCEPTED_WITHOUT_EFFECT.iter().any(|inert| match *inert {
        Inert::Command(known, known_op_mod) => opcode == known && op_mod == known_op_mod,
        Inert::WriteByVf(register) => accesses(register) && by_vf(RegisterAccess::WRITE),
        Inert::CountersForVf(group) => {
            accesses(RegisterId::PPCNT)
                && by_vf(RegisterAccess::READ)
                && CounterGroup::read(ppcnt_reg::GRP, data) == group
        }
        Inert::Field(known, field) => {
            command.ignore((opcode == known).then_some(field));
            false
        }
        Inert::MissField(field) => {
            if opcode == Opcode::CREATE_FLOW_TABLE && !hca.capabilities.has_miss_tables() {
                command.ignore([create_flow_table_in::FLOW_TABLE_CONTEXT.field(field)]);
            }
            false
        }
    })
}
