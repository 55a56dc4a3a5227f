//! The contexts and commands of event queues (EQ) and completion queues (CQ).

layouts! {
    /// An event queue's context.
    eqc[0x200] {
        STATUS: Bits(0x0, 4),
        EC: Bits(0xd, 1),
        OI: Bits(0xe, 1),
        ST: Bits(0x14, 4),
        PAGE_OFFSET: Bits(0x54, 6),
        LOG_EQ_SIZE: Bits(0x63, 5),
        UAR_PAGE: Bits(0x68, 24),
        INTR: Bits(0xb4, 12),
        LOG_PAGE_SIZE: Bits(0xc3, 5),
        CONSUMER_COUNTER: Bits(0x148, 24),
        PRODUCER_COUNTER: Bits(0x168, 24),
    }

    /// The input of `CREATE_EQ`.
    create_eq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        EQ_CONTEXT_ENTRY: Nested(0x80, &eqc::LAYOUT),
        EVENT_BITMASK: Array(0x2c0, 64, 4),
        PAS: Array(0x880, 64, OPEN),
    }

    /// The output of `CREATE_EQ`.
    create_eq_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        EQ_NUMBER: Bits(0x58, 8),
    }

    /// The input of `DESTROY_EQ`.
    destroy_eq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        EQ_NUMBER: Bits(0x58, 8),
    }

    /// A completion queue's context.
    cqc[0x200] {
        STATUS: Bits(0x0, 4),
        DBR_UMEM_VALID: Bits(0x6, 1),
        APU_CQ: Bits(0x7, 1),
        CQE_SZ: Bits(0x8, 3),
        CC: Bits(0xb, 1),
        SCQE_BREAK_MODERATION_EN: Bits(0xd, 1),
        OI: Bits(0xe, 1),
        CQ_PERIOD_MODE: Bits(0xf, 2),
        CQE_COMP_EN: Bits(0x11, 1),
        MINI_CQE_RES_FORMAT: Bits(0x12, 2),
        ST: Bits(0x14, 4),
        CQE_COMPRESSION_LAYOUT: Bits(0x1e, 2),
        PAGE_OFFSET: Bits(0x54, 6),
        LOG_CQ_SIZE: Bits(0x63, 5),
        UAR_PAGE: Bits(0x68, 24),
        CQ_PERIOD: Bits(0x84, 12),
        CQ_MAX_COUNT: Bits(0x90, 16),
        C_EQN_OR_APU_ELEMENT: Bits(0xa0, 32),
        LOG_PAGE_SIZE: Bits(0xc3, 5),
        LAST_NOTIFIED_INDEX: Bits(0x108, 24),
        LAST_SOLICIT_INDEX: Bits(0x128, 24),
        CONSUMER_COUNTER: Bits(0x148, 24),
        PRODUCER_COUNTER: Bits(0x168, 24),
        DBR_ADDR: Bits(0x1c0, 64),
    }

    /// The input of `CREATE_CQ`.
    create_cq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CQ_CONTEXT: Nested(0x80, &cqc::LAYOUT),
        CQ_UMEM_VALID: Bits(0x2e0, 1),
        PAS: Array(0x880, 64, OPEN),
    }

    /// The output of `CREATE_CQ`.
    create_cq_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        CQN: Bits(0x48, 24),
    }

    /// The input of `DESTROY_CQ`.
    destroy_cq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CQN: Bits(0x48, 24),
    }

    /// The input of `QUERY_CQ`.
    query_cq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        CQN: Bits(0x48, 24),
    }

    /// The output of `QUERY_CQ`.
    query_cq_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        CQ_CONTEXT: Nested(0x80, &cqc::LAYOUT),
        PAS: Array(0x880, 64, OPEN),
    }
}

codes! {
    /// The `status` in a CQ's context.
    CqStatus(u8) {
        OK = 0,
        CQ_OVERFLOW = 9,
        CQ_WRITE_FAIL = 0xa,
    }

    /// Why a completion queue failed.
    CqErrorSyndrome(u8) {
        CQ_OVERRUN = 1,
        CQ_ACCESS_VIOLATION_ERROR = 2,
    }
}
