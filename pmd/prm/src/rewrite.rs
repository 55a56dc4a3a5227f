//! What flow table entries change frames with: modify-header contexts, which set fields, and packet
//! reformat contexts, which add and remove tunnels.

layouts! {
    /// The input of `ALLOC_MODIFY_HEADER_CONTEXT`.
    alloc_modify_header_context_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        TABLE_TYPE: Bits(0x60, 8),
        NUM_OF_ACTIONS: Bits(0x78, 8),
        ACTIONS: List(0x80, &set_action_in::LAYOUT, OPEN),
    }

    /// The output of `ALLOC_MODIFY_HEADER_CONTEXT`.
    alloc_modify_header_context_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        MODIFY_HEADER_ID: Bits(0x40, 32),
    }

    /// The input of `DEALLOC_MODIFY_HEADER_CONTEXT`.
    dealloc_modify_header_context_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        MODIFY_HEADER_ID: Bits(0x40, 32),
    }

    /// Sets `length` bits of a field, `offset` bits above its lowest, or adds to the whole field. A
    /// length of 0 stands for 32.
    set_action_in[0x40] {
        ACTION_TYPE: Bits(0x0, 4),
        FIELD: Bits(0x4, 12),
        OFFSET: Bits(0x13, 5),
        LENGTH: Bits(0x1b, 5),
        DATA: Bits(0x20, 32),
    }

    /// The input of `ALLOC_PACKET_REFORMAT_CONTEXT`.
    alloc_packet_reformat_context_in[0x120] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        PACKET_REFORMAT_CONTEXT: Nested(0xe0, &packet_reformat_context_in::LAYOUT),
    }

    /// The output of `ALLOC_PACKET_REFORMAT_CONTEXT`.
    alloc_packet_reformat_context_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        PACKET_REFORMAT_ID: Bits(0x40, 32),
    }

    /// The input of `DEALLOC_PACKET_REFORMAT_CONTEXT`.
    dealloc_packet_reformat_context_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        PACKET_REFORMAT_ID: Bits(0x40, 32),
    }

    /// The headers that a reformat puts in front of a frame. They run on past `reformat_data`.
    packet_reformat_context_in[0x40] {
        REFORMAT_TYPE: Bits(0x0, 8),
        REFORMAT_DATA_SIZE: Bits(0x16, 10),
        REFORMAT_DATA: Bytes(0x30, 2),
    }
}

codes! {
    /// What a [`set_action_in`] does.
    ActionType(u8) {
        SET = 1,
        ADD = 2,
    }

    /// The fields that a [`set_action_in`] can change. Each has up to 32 bits.
    ActionInField(u16) {
        OUT_SMAC_47_16 = 0x1,
        OUT_SMAC_15_0 = 0x2,
        OUT_ETHERTYPE = 0x3,
        OUT_DMAC_47_16 = 0x4,
        OUT_DMAC_15_0 = 0x5,
        OUT_IP_DSCP = 0x6,
        OUT_TCP_FLAGS = 0x7,
        OUT_TCP_SPORT = 0x8,
        OUT_TCP_DPORT = 0x9,
        OUT_IP_TTL = 0xa,
        OUT_UDP_SPORT = 0xb,
        OUT_UDP_DPORT = 0xc,
        OUT_SIPV6_127_96 = 0xd,
        OUT_SIPV6_95_64 = 0xe,
        OUT_SIPV6_63_32 = 0xf,
        OUT_SIPV6_31_0 = 0x10,
        OUT_DIPV6_127_96 = 0x11,
        OUT_DIPV6_95_64 = 0x12,
        OUT_DIPV6_63_32 = 0x13,
        OUT_DIPV6_31_0 = 0x14,
        OUT_SIPV4 = 0x15,
        OUT_DIPV4 = 0x16,
        OUT_FIRST_VID = 0x17,
        OUT_IPV6_HOPLIMIT = 0x47,
        METADATA_REG_B = 0x50,
    }

    /// What a packet reformat context does. An L2 tunnel carries Ethernet, and an L3 one IP.
    ReformatType(u8) {
        L2_TO_L2_TUNNEL = 2,
        L3_TUNNEL_TO_L2 = 3,
        L2_TO_L3_TUNNEL = 4,
    }
}
