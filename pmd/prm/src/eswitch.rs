//! The e-switch manager's queries: vport contexts and FDB capabilities.

layouts! {
    /// The input of `QUERY_ESW_VPORT_CONTEXT`.
    query_esw_vport_context_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
    }

    /// The output of `QUERY_ESW_VPORT_CONTEXT`.
    query_esw_vport_context_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        ESW_VPORT_CONTEXT: Nested(0x80, &esw_vport_context::LAYOUT),
    }

    /// A vport, as the e-switch sees it.
    esw_vport_context[0x800] {
        FDB_TO_VPORT_REG_C: Bits(0x0, 1),
        FDB_TO_VPORT_REG_C_ID: Bits(0x8, 8),
        SW_STEERING_VPORT_ICM_ADDRESS_RX: Bits(0x780, 64),
        SW_STEERING_VPORT_ICM_ADDRESS_TX: Bits(0x7c0, 64),
    }

    /// The e-switch's flow tables.
    flow_table_eswitch_cap[0x8000] {
        FLOW_TABLE_PROPERTIES_NIC_ESW_FDB: Nested(0x200, &flow_table_prop_layout::LAYOUT),
        SW_STEERING_UPLINK_ICM_ADDRESS_RX: Bits(0x1880, 64),
        SW_STEERING_UPLINK_ICM_ADDRESS_TX: Bits(0x18c0, 64),
    }
}

codes! {
    /// A vport with a fixed number. Those of VFs count from 1.
    VportNumber(u16) {
        PF = 0,
        UPLINK = 0xffff,
    }
}
