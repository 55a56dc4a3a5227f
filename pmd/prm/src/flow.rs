//! Flow tables, flow groups, flow table entries (FTE) and flow counters.

/// `flow_counter_bulk` counts counters in these units.
pub const FLOW_COUNTER_BULK_UNIT: usize = 128;

layouts! {
    /// A flow table's context.
    flow_table_context[0x140] {
        REFORMAT_EN: Bits(0x0, 1),
        DECAP_EN: Bits(0x1, 1),
        SW_OWNER: Bits(0x2, 1),
        TERMINATION_TABLE: Bits(0x3, 1),
        TABLE_MISS_ACTION: Bits(0x4, 4),
        LEVEL: Bits(0x8, 8),
        RTC_VALID: Bits(0x10, 1),
        LOG_SIZE: Bits(0x18, 8),
        TABLE_MISS_ID: Bits(0x28, 24),
        LAG_MASTER_NEXT_TABLE_ID: Bits(0x48, 24),
        SW_OWNER_ICM_ROOT_1: Bits(0xc0, 64),
        SW_OWNER_ICM_ROOT_0: Bits(0x100, 64),
    }

    /// The input of `CREATE_FLOW_TABLE`.
    create_flow_table_in[0x200] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        FLOW_TABLE_CONTEXT: Nested(0xc0, &flow_table_context::LAYOUT),
    }

    /// The output of `CREATE_FLOW_TABLE`.
    create_flow_table_out[0x80] {
        STATUS: Bits(0x0, 8),
        ICM_ADDRESS_63_40: Bits(0x8, 24),
        SYNDROME: Bits(0x20, 32),
        ICM_ADDRESS_39_32: Bits(0x40, 8),
        TABLE_ID: Bits(0x48, 24),
        ICM_ADDRESS_31_0: Bits(0x60, 32),
    }

    /// The input of `MODIFY_FLOW_TABLE`.
    modify_flow_table_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        MODIFY_FIELD_SELECT: Bits(0x70, 16),
        TABLE_TYPE: Bits(0x80, 8),
        TABLE_ID: Bits(0xa8, 24),
        FLOW_TABLE_CONTEXT: Nested(0xc0, &flow_table_context::LAYOUT),
    }

    /// The input of `DESTROY_FLOW_TABLE`.
    destroy_flow_table_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        TABLE_ID: Bits(0xa8, 24),
    }

    /// The input of `SET_FLOW_TABLE_ROOT`.
    set_flow_table_root_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        TABLE_OF_OTHER_VPORT: Bits(0x8f, 1),
        TABLE_VPORT_NUMBER: Bits(0x90, 16),
        TABLE_ID: Bits(0xa8, 24),
        UNDERLAY_QPN: Bits(0xc8, 24),
        TABLE_ESWITCH_OWNER_VHCA_ID_VALID: Bits(0xe0, 1),
        TABLE_ESWITCH_OWNER_VHCA_ID: Bits(0xf0, 16),
    }

    /// The input of `CREATE_FLOW_GROUP`.
    create_flow_group_in[0x2000] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        GROUP_TYPE: Bits(0x8c, 4),
        TABLE_ID: Bits(0xa8, 24),
        SOURCE_ESWITCH_OWNER_VHCA_ID_VALID: Bits(0xc0, 1),
        START_FLOW_INDEX: Bits(0xe0, 32),
        END_FLOW_INDEX: Bits(0x120, 32),
        MATCH_DEFINER_ID: Bits(0x150, 16),
        MATCH_CRITERIA_ENABLE: Bits(0x1f8, 8),
        MATCH_CRITERIA: Nested(0x200, &fte_match_param::LAYOUT),
    }

    /// The output of `CREATE_FLOW_GROUP`.
    create_flow_group_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        GROUP_ID: Bits(0x48, 24),
    }

    /// The input of `DESTROY_FLOW_GROUP`.
    destroy_flow_group_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        TABLE_ID: Bits(0xa8, 24),
        GROUP_ID: Bits(0xc0, 32),
    }

    /// The input of `SET_FTE`.
    set_fte_in[0x1a00] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        TABLE_ID: Bits(0xa8, 24),
        IGNORE_FLOW_LEVEL: Bits(0xc0, 1),
        MODIFY_ENABLE_MASK: Bits(0xd8, 8),
        FLOW_INDEX: Bits(0x100, 32),
        FLOW_CONTEXT: Nested(0x200, &flow_context::LAYOUT),
    }

    /// The input of `DELETE_FTE`.
    delete_fte_in[0x200] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        OTHER_VPORT: Bits(0x40, 1),
        VPORT_NUMBER: Bits(0x50, 16),
        TABLE_TYPE: Bits(0x80, 8),
        TABLE_ID: Bits(0xa8, 24),
        FLOW_INDEX: Bits(0x100, 32),
    }

    /// An FTE's match value, actions and destinations.
    flow_context[0x1800] {
        PUSH_VLAN: Nested(0x0, &vlan::LAYOUT),
        GROUP_ID: Bits(0x20, 32),
        FLOW_TAG: Bits(0x48, 24),
        ACTION: Bits(0x70, 16),
        EXTENDED_DESTINATION: Bits(0x80, 1),
        FLOW_SOURCE: Bits(0x82, 2),
        DESTINATION_LIST_SIZE: Bits(0x88, 24),
        FLOW_COUNTER_LIST_SIZE: Bits(0xa8, 24),
        PACKET_REFORMAT_ID: Bits(0xc0, 32),
        MODIFY_HEADER_ID: Bits(0xe0, 32),
        MATCH_VALUE: Nested(0x200, &fte_match_param::LAYOUT),
        DESTINATION: List(0x1800, &dest_format_struct::LAYOUT, OPEN),
    }

    /// The tag that an entry pushes.
    vlan[0x20] {
        ETHTYPE: Bits(0x0, 16),
        PRIO: Bits(0x10, 3),
        CFI: Bits(0x13, 1),
        VID: Bits(0x14, 12),
    }

    /// One destination of an entry.
    dest_format_struct[0x40] {
        DESTINATION_TYPE: Bits(0x0, 8),
        DESTINATION_ID: Bits(0x8, 24),
        DESTINATION_ESWITCH_OWNER_VHCA_ID_VALID: Bits(0x20, 1),
        PACKET_REFORMAT: Bits(0x21, 1),
        DESTINATION_TABLE_TYPE: Bits(0x28, 8),
        DESTINATION_ESWITCH_OWNER_VHCA_ID: Bits(0x30, 16),
    }

    /// One counter of an entry.
    flow_counter_list[0x40] {
        FLOW_COUNTER_ID: Bits(0x0, 32),
    }

    /// The input of `ALLOC_FLOW_COUNTER`.
    alloc_flow_counter_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        FLOW_COUNTER_BULK: Bits(0x78, 8),
    }

    /// The output of `ALLOC_FLOW_COUNTER`.
    alloc_flow_counter_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        FLOW_COUNTER_ID: Bits(0x40, 32),
    }

    /// The input of `DEALLOC_FLOW_COUNTER`.
    dealloc_flow_counter_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        FLOW_COUNTER_ID: Bits(0x40, 32),
    }

    /// The input of `QUERY_FLOW_COUNTER`.
    query_flow_counter_in[0x100] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        CLEAR: Bits(0xc0, 1),
        NUM_OF_COUNTERS: Bits(0xd0, 16),
        FLOW_COUNTER_ID: Bits(0xe0, 32),
    }

    /// The output of `QUERY_FLOW_COUNTER`.
    query_flow_counter_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        FLOW_STATISTICS: List(0x80, &traffic_counter::LAYOUT, OPEN),
    }

    /// Everything that an entry can match.
    fte_match_param[0x1000] {
        OUTER_HEADERS: Nested(0x0, &fte_match_set_lyr_2_4::LAYOUT),
        MISC_PARAMETERS: Nested(0x200, &fte_match_set_misc::LAYOUT),
        INNER_HEADERS: Nested(0x400, &fte_match_set_lyr_2_4::LAYOUT),
        MISC_PARAMETERS_2: Bytes(0x600, 64),
        MISC_PARAMETERS_3: Nested(0x800, &fte_match_set_misc3::LAYOUT),
        MISC_PARAMETERS_4: Bytes(0xa00, 64),
        MISC_PARAMETERS_5: Bytes(0xc00, 64),
    }

    /// The L2, L3 and L4 fields of the outer or the inner headers.
    fte_match_set_lyr_2_4[0x200] {
        SMAC_47_16: Bits(0x0, 32),
        SMAC_15_0: Bits(0x20, 16),
        ETHERTYPE: Bits(0x30, 16),
        DMAC_47_16: Bits(0x40, 32),
        DMAC_15_0: Bits(0x60, 16),
        FIRST_PRIO: Bits(0x70, 3),
        FIRST_CFI: Bits(0x73, 1),
        FIRST_VID: Bits(0x74, 12),
        IP_PROTOCOL: Bits(0x80, 8),
        IP_DSCP: Bits(0x88, 6),
        IP_ECN: Bits(0x8e, 2),
        CVLAN_TAG: Bits(0x90, 1),
        SVLAN_TAG: Bits(0x91, 1),
        FRAG: Bits(0x92, 1),
        IP_VERSION: Bits(0x93, 4),
        TCP_FLAGS: Bits(0x97, 9),
        TCP_SPORT: Bits(0xa0, 16),
        TCP_DPORT: Bits(0xb0, 16),
        L4_TYPE: Bits(0xc0, 2),
        IPV4_IHL: Bits(0xd0, 4),
        TTL_HOPLIMIT: Bits(0xd8, 8),
        UDP_SPORT: Bits(0xe0, 16),
        UDP_DPORT: Bits(0xf0, 16),
        SRC_IPV4_SRC_IPV6: Bytes(0x100, 16),
        DST_IPV4_DST_IPV6: Bytes(0x180, 16),
    }

    /// Other fields to match: second VLAN tags, tunnel headers, the source SQ and vport, and the
    /// destination QP in RoCE's BTH.
    fte_match_set_misc[0x200] {
        GRE_C_PRESENT: Bits(0x0, 1),
        GRE_K_PRESENT: Bits(0x2, 1),
        GRE_S_PRESENT: Bits(0x3, 1),
        SOURCE_SQN: Bits(0x8, 24),
        SOURCE_ESWITCH_OWNER_VHCA_ID: Bits(0x20, 16),
        SOURCE_PORT: Bits(0x30, 16),
        OUTER_SECOND_PRIO: Bits(0x40, 3),
        OUTER_SECOND_CFI: Bits(0x43, 1),
        OUTER_SECOND_VID: Bits(0x44, 12),
        INNER_SECOND_PRIO: Bits(0x50, 3),
        INNER_SECOND_CFI: Bits(0x53, 1),
        INNER_SECOND_VID: Bits(0x54, 12),
        OUTER_SECOND_CVLAN_TAG: Bits(0x60, 1),
        INNER_SECOND_CVLAN_TAG: Bits(0x61, 1),
        OUTER_SECOND_SVLAN_TAG: Bits(0x62, 1),
        INNER_SECOND_SVLAN_TAG: Bits(0x63, 1),
        GRE_PROTOCOL: Bits(0x70, 16),
        GRE_KEY: Bits(0x80, 32),
        VXLAN_VNI: Bits(0xa0, 24),
        GENEVE_VNI: Bits(0xc0, 24),
        GENEVE_OAM: Bits(0xdf, 1),
        GENEVE_OPT_LEN: Bits(0x12a, 6),
        GENEVE_PROTOCOL_TYPE: Bits(0x130, 16),
        BTH_DST_QP: Bits(0x148, 24),
    }

    /// Further fields to match: ICMP's. `icmp_header_data` is the word after the checksum.
    fte_match_set_misc3[0x200] {
        ICMP_HEADER_DATA: Bits(0xc0, 32),
        ICMPV6_HEADER_DATA: Bits(0xe0, 32),
        ICMP_TYPE: Bits(0x100, 8),
        ICMP_CODE: Bits(0x108, 8),
        ICMPV6_TYPE: Bits(0x110, 8),
        ICMPV6_CODE: Bits(0x118, 8),
    }
}

codes! {
    /// Where a flow table acts.
    FlowTableType(u8) {
        NIC_RX = 0,
        NIC_TX = 1,
        ESW_EGRESS_ACL = 2,
        ESW_INGRESS_ACL = 3,
        FDB = 4,
        SNIFFER_RX = 5,
        SNIFFER_TX = 6,
    }

    /// What happens to a frame that matches no entry.
    MissAction(u8) {
        DEF = 0,
        FWD = 1,
        SWITCH_DOMAIN = 2,
    }

    /// Bit numbers in `match_criteria_enable`.
    MatchCriteria(u8) {
        OUTER_HEADERS = 0,
        MISC_PARAMETERS = 1,
        INNER_HEADERS = 2,
        MISC_PARAMETERS_2 = 3,
        MISC_PARAMETERS_3 = 4,
    }

    /// The bits of an entry's action.
    FlowAction(u16) {
        ALLOW = 1,
        DROP = 2,
        FWD_DEST = 4,
        COUNT = 8,
        PACKET_REFORMAT = 0x10,
        DECAP = 0x20,
        MOD_HDR = 0x40,
        VLAN_POP = 0x80,
        VLAN_PUSH = 0x100,
    }

    /// Where an entry forwards.
    DestinationType(u8) {
        VPORT = 0,
        FLOW_TABLE = 1,
        TIR = 2,
    }
}
