//! A function's virtual port (vport), and the L2 table.

layouts! {
    /// A virtual port's context.
    nic_vport_context[0x800] {
        MIN_WQE_INLINE_MODE: Bits(0x5, 3),
        DISABLE_MC_LOCAL_LB: Bits(0x1d, 1),
        DISABLE_UC_LOCAL_LB: Bits(0x1e, 1),
        ROCE_EN: Bits(0x1f, 1),
        ARM_CHANGE_EVENT: Bits(0x20, 1),
        EVENT_ON_MTU: Bits(0x3b, 1),
        EVENT_ON_PROMISC_CHANGE: Bits(0x3c, 1),
        EVENT_ON_VLAN_CHANGE: Bits(0x3d, 1),
        EVENT_ON_MC_ADDRESS_CHANGE: Bits(0x3e, 1),
        EVENT_ON_UC_ADDRESS_CHANGE: Bits(0x3f, 1),
        VHCA_ID_TYPE: Bits(0x40, 1),
        AFFILIATION_CRITERIA: Bits(0x4c, 4),
        AFFILIATED_VHCA_ID: Bits(0x50, 16),
        SD_GROUP: Bits(0x101, 3),
        MTU: Bits(0x130, 16),
        SYSTEM_IMAGE_GUID: Bits(0x140, 64),
        PORT_GUID: Bits(0x180, 64),
        NODE_GUID: Bits(0x1c0, 64),
        QKEY_VIOLATION_COUNTER: Bits(0x340, 16),
        PROMISC_UC: Bits(0x780, 1),
        PROMISC_MC: Bits(0x781, 1),
        PROMISC_ALL: Bits(0x782, 1),
        ALLOWED_LIST_TYPE: Bits(0x785, 3),
        ALLOWED_LIST_SIZE: Bits(0x794, 12),
        PERMANENT_ADDRESS: Nested(0x7a0, &mac_address_layout::LAYOUT),
        CURRENT_UC_MAC_ADDRESS: Array(0x800, 64, OPEN),
    }

    /// A MAC address.
    mac_address_layout[0x40] {
        MAC_ADDR_47_32: Bits(0x10, 16),
        MAC_ADDR_31_0: Bits(0x20, 32),
    }

    /// What `MODIFY_NIC_VPORT_CONTEXT` changes.
    modify_nic_vport_field_select[0x20] {
        AFFILIATION: Bits(0x12, 1),
        DISABLE_UC_LOCAL_LB: Bits(0x14, 1),
        DISABLE_MC_LOCAL_LB: Bits(0x15, 1),
        NODE_GUID: Bits(0x16, 1),
        PORT_GUID: Bits(0x17, 1),
        MIN_INLINE: Bits(0x18, 1),
        MTU: Bits(0x19, 1),
        CHANGE_EVENT: Bits(0x1a, 1),
        PROMISC: Bits(0x1b, 1),
        PERMANENT_ADDRESS: Bits(0x1c, 1),
        ADDRESSES_LIST: Bits(0x1d, 1),
        ROCE_EN: Bits(0x1e, 1),
    }

    /// The input of `QUERY_NIC_VPORT_CONTEXT`.
    query_nic_vport_context_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        ALLOWED_LIST_TYPE: Bits(0x65, 3),
    }

    /// The output of `QUERY_NIC_VPORT_CONTEXT`.
    query_nic_vport_context_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        NIC_VPORT_CONTEXT: Nested(0x80, &nic_vport_context::LAYOUT),
    }

    /// The input of `MODIFY_NIC_VPORT_CONTEXT`.
    modify_nic_vport_context_in[0x1000] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        FIELD_SELECT: Nested(0x60, &modify_nic_vport_field_select::LAYOUT),
        NIC_VPORT_CONTEXT: Nested(0x800, &nic_vport_context::LAYOUT),
    }

    /// The input of `QUERY_VPORT_STATE`.
    query_vport_state_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
    }

    /// The output of `QUERY_VPORT_STATE`.
    query_vport_state_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        ADMIN_STATE: Bits(0x78, 4),
        STATE: Bits(0x7c, 4),
    }

    /// The input of `MODIFY_VPORT_STATE`.
    modify_vport_state_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        ADMIN_STATE: Bits(0x78, 4),
    }

    /// The input of `QUERY_HCA_VPORT_PKEY`.
    query_hca_vport_pkey_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        PKEY_INDEX: Bits(0x70, 16),
    }

    /// The output of `QUERY_HCA_VPORT_PKEY`.
    query_hca_vport_pkey_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        PKEY: List(0x80, &pkey::LAYOUT, OPEN),
    }

    /// A partition key.
    pkey[0x20] {
        PKEY: Bits(0x10, 16),
    }

    /// The input of `SET_L2_TABLE_ENTRY`.
    set_l2_table_entry_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        TABLE_INDEX: Bits(0xa8, 24),
        SILENT_MODE_VALID: Bits(0xf0, 1),
        SILENT_MODE: Bits(0xf1, 1),
        VLAN_VALID: Bits(0xf3, 1),
        VLAN: Bits(0xf4, 12),
        MAC_ADDRESS: Nested(0x100, &mac_address_layout::LAYOUT),
    }

    /// The input of `DELETE_L2_TABLE_ENTRY`.
    delete_l2_table_entry_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        TABLE_INDEX: Bits(0xa8, 24),
    }
}

codes! {
    /// Which of a virtual port's address lists a command means.
    AddressListType(u8) {
        UC = 0,
        MC = 1,
        VLAN = 2,
    }

    /// The `op_mod` of `MODIFY_VPORT_STATE`.
    VportStateTarget(u16) {
        UPLINK = 2,
    }

    /// What a virtual port's state is set to. `AUTO` follows the physical port.
    VportAdminState(u8) {
        DOWN = 0,
        UP = 1,
        AUTO = 2,
    }

    /// Whether a virtual port passes traffic.
    VportState(u8) {
        DOWN = 0,
        UP = 1,
    }
}
