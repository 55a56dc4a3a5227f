//! DC targets (DCT), shared receive queues (SRQ, which the firmware calls RMP) and the GID table.

layouts! {
    /// A DC target's context.
    dctc[0x200] {
        STATE: Bits(0x4, 4),
        USER_INDEX: Bits(0x28, 24),
        CQN: Bits(0x48, 24),
        COUNTER_SET_ID: Bits(0x60, 8),
        ATOMIC_MODE: Bits(0x68, 4),
        RRE: Bits(0x6c, 1),
        RWE: Bits(0x6d, 1),
        RAE: Bits(0x6e, 1),
        ATOMIC_LIKE_WRITE_EN: Bits(0x6f, 1),
        LATENCY_SENSITIVE: Bits(0x70, 1),
        RLKY: Bits(0x71, 1),
        FREE_AR: Bits(0x72, 1),
        CS_RES: Bits(0x88, 8),
        MIN_RNR_NAK: Bits(0x93, 5),
        SRQN_XRQN: Bits(0xa8, 24),
        PD: Bits(0xc8, 24),
        TCLASS: Bits(0xe0, 8),
        FLOW_LABEL: Bits(0xec, 20),
        DC_ACCESS_KEY: Bits(0x100, 64),
        MTU: Bits(0x145, 3),
        PORT: Bits(0x148, 8),
        PKEY_INDEX: Bits(0x150, 16),
        MY_ADDR_INDEX: Bits(0x168, 8),
        HOP_LIMIT: Bits(0x178, 8),
        DC_ACCESS_KEY_VIOLATION_COUNT: Bits(0x180, 32),
        DEI_CFI: Bits(0x1b4, 1),
        ETH_PRIO: Bits(0x1b5, 3),
        ECN: Bits(0x1b8, 2),
        DSCP: Bits(0x1ba, 6),
        ECE: Bits(0x1e0, 32),
    }

    /// The input of `CREATE_DCT`.
    create_dct_in[0x400] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        DCT_CONTEXT_ENTRY: Nested(0x80, &dctc::LAYOUT),
    }

    /// The output of `CREATE_DCT`.
    create_dct_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        DCTN: Bits(0x48, 24),
        ECE: Bits(0x60, 32),
    }

    /// The input of `DESTROY_DCT`.
    destroy_dct_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        DCTN: Bits(0x48, 24),
    }

    /// The input of `DRAIN_DCT`.
    drain_dct_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        DCTN: Bits(0x48, 24),
    }

    /// The input of `ARM_DCT`.
    arm_dct_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        DCT_NUMBER: Bits(0x48, 24),
    }

    /// The input of `QUERY_DCT`.
    query_dct_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        DCTN: Bits(0x48, 24),
    }

    /// The output of `QUERY_DCT`.
    query_dct_out[0x400] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        DCT_CONTEXT_ENTRY: Nested(0x80, &dctc::LAYOUT),
    }

    /// The context of an RMP (receive memory pool), the object behind an SRQ.
    rmpc[0x780] {
        STATE: Bits(0x8, 4),
        BASIC_CYCLIC_RCV_WQE: Bits(0x20, 1),
        WQ: Nested(0x180, &wq::LAYOUT),
    }

    /// The input of `CREATE_RMP`.
    create_rmp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CTX: Nested(0x100, &rmpc::LAYOUT),
    }

    /// The output of `CREATE_RMP`.
    create_rmp_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RMPN: Bits(0x48, 24),
    }

    /// The input of `DESTROY_RMP`.
    destroy_rmp_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RMPN: Bits(0x48, 24),
    }

    /// The input of `MODIFY_RMP`.
    modify_rmp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RMP_STATE: Bits(0x40, 4),
        RMPN: Bits(0x48, 24),
        BITMASK: Nested(0x80, &rmp_bitmask::LAYOUT),
        CTX: Nested(0x100, &rmpc::LAYOUT),
    }

    /// What `MODIFY_RMP` changes.
    rmp_bitmask[0x40] {
        LWM: Bits(0x3f, 1),
    }

    /// The input of `QUERY_RMP`.
    query_rmp_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        RMPN: Bits(0x48, 24),
    }

    /// The output of `QUERY_RMP`.
    query_rmp_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RMP_CONTEXT: Nested(0x100, &rmpc::LAYOUT),
    }

    /// The context of an XRC domain's shared receive queue.
    xrc_srqc[0x200] {
        LOG_XRC_SRQ_SIZE: Bits(0x4, 4),
        LOG_RQ_STRIDE: Bits(0x25, 3),
        XRCD: Bits(0x28, 24),
        PAGE_OFFSET: Bits(0x40, 6),
        CQN: Bits(0x48, 24),
        LOG_PAGE_SIZE: Bits(0x82, 6),
        USER_INDEX: Bits(0x88, 24),
        PD: Bits(0xc8, 24),
        DB_RECORD_ADDR_H: Bits(0x140, 32),
        DB_RECORD_ADDR_L: Bits(0x160, 30),
    }

    /// The input of `CREATE_XRC_SRQ`.
    create_xrc_srq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        XRC_SRQ_CONTEXT_ENTRY: Nested(0x80, &xrc_srqc::LAYOUT),
        PAS: Array(0x880, 64, OPEN),
    }

    /// The output of `CREATE_XRC_SRQ`.
    create_xrc_srq_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        XRC_SRQN: Bits(0x48, 24),
    }

    /// The input of `DESTROY_XRC_SRQ`.
    destroy_xrc_srq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        XRC_SRQN: Bits(0x48, 24),
    }

    /// One entry of the GID table.
    roce_addr_layout[0x100] {
        SOURCE_L3_ADDRESS: Array(0x0, 8, 16),
        VLAN_VALID: Bits(0x83, 1),
        VLAN_ID: Bits(0x84, 12),
        SOURCE_MAC_47_32: Bits(0x90, 16),
        SOURCE_MAC_31_0: Bits(0xa0, 32),
        ROCE_L3_TYPE: Bits(0xd4, 4),
        ROCE_VERSION: Bits(0xd8, 8),
    }

    /// The input of `SET_ROCE_ADDRESS`.
    set_roce_address_in[0x180] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        ROCE_ADDRESS_INDEX: Bits(0x40, 16),
        VHCA_PORT_NUM: Bits(0x5c, 4),
        ROCE_ADDRESS: Nested(0x80, &roce_addr_layout::LAYOUT),
    }

    /// The input of `QUERY_ROCE_ADDRESS`.
    query_roce_address_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        ROCE_ADDRESS_INDEX: Bits(0x40, 16),
        VHCA_PORT_NUM: Bits(0x5c, 4),
    }

    /// The output of `QUERY_ROCE_ADDRESS`.
    query_roce_address_out[0x180] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        ROCE_ADDRESS: Nested(0x80, &roce_addr_layout::LAYOUT),
    }
}

codes! {
    /// The state of a DC target.
    DctState(u8) {
        ACTIVE = 0,
        DRAINING = 1,
        DRAINED = 2,
    }

    /// The state of an RMP.
    RmpState(u8) {
        RDY = 1,
        ERR = 3,
    }

    /// The encapsulation of a GID.
    RoceVersion(u8) {
        VERSION_1 = 0,
        VERSION_2 = 2,
    }

    /// The network protocol of a GID.
    RoceL3Type(u8) {
        IPV4 = 0,
        IPV6 = 1,
    }
}
