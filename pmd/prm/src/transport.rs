//! The Ethernet transport objects: send and receive queues (SQ, RQ), RQ tables (RQT), TISes and
//! TIRs.

/// The bit of `MODIFY_RQ`'s `modify_bitmask` that changes whether VLAN tags are stripped.
pub const MODIFY_RQ_VSD: u64 = 1 << 1;
/// The bit that changes which Q counter set the RQ counts in.
pub const MODIFY_RQ_COUNTER_SET_ID: u64 = 1 << 3;

/// A TIR's limit on a merged frame counts this many bytes.
pub const LRO_SIZE_UNIT: usize = 256;

layouts! {
    /// The ring of a send or receive queue.
    wq[0x600] {
        WQ_TYPE: Bits(0x0, 4),
        WQ_SIGNATURE: Bits(0x4, 1),
        END_PADDING_MODE: Bits(0x5, 2),
        CD_SLAVE: Bits(0x7, 1),
        HDS_SKIP_FIRST_SGE: Bits(0x20, 1),
        LOG2_HDS_BUF_SIZE: Bits(0x21, 3),
        PAGE_OFFSET: Bits(0x2b, 5),
        LWM: Bits(0x30, 16),
        PD: Bits(0x48, 24),
        UAR_PAGE: Bits(0x68, 24),
        DBR_ADDR: Bits(0x80, 64),
        HW_COUNTER: Bits(0xc0, 32),
        SW_COUNTER: Bits(0xe0, 32),
        LOG_WQ_STRIDE: Bits(0x10c, 4),
        LOG_WQ_PG_SZ: Bits(0x113, 5),
        LOG_WQ_SZ: Bits(0x11b, 5),
        DBR_UMEM_VALID: Bits(0x120, 1),
        WQ_UMEM_VALID: Bits(0x121, 1),
        LOG_HAIRPIN_NUM_PACKETS: Bits(0x123, 5),
        LOG_HAIRPIN_DATA_SZ: Bits(0x12b, 5),
        LOG_WQE_NUM_OF_STRIDES: Bits(0x134, 4),
        TWO_BYTE_SHIFT_EN: Bits(0x138, 1),
        LOG_WQE_STRIDE_SIZE: Bits(0x13d, 3),
        DBR_UMEM_ID: Bits(0x140, 32),
        WQ_UMEM_ID: Bits(0x160, 32),
        WQ_UMEM_OFFSET: Bits(0x180, 64),
        HEADERS_MKEY: Bits(0x1c0, 32),
        SHAMPO_ENABLE: Bits(0x1e0, 1),
        LOG_RESERVATION_SIZE: Bits(0x1e5, 3),
        LOG_MAX_NUM_OF_PACKETS_PER_RESERVATION: Bits(0x1ed, 3),
        LOG_HEADERS_ENTRY_SIZE: Bits(0x1f6, 2),
        LOG_HEADERS_BUFFER_ENTRY_NUM: Bits(0x1fc, 4),
        PAS: Array(0x600, 64, OPEN),
    }

    /// A send queue's context.
    sqc[0x780] {
        RLKY: Bits(0x0, 1),
        CD_MASTER: Bits(0x1, 1),
        FRE: Bits(0x2, 1),
        FLUSH_IN_ERROR_EN: Bits(0x3, 1),
        ALLOW_MULTI_PKT_SEND_WQE: Bits(0x4, 1),
        MIN_WQE_INLINE_MODE: Bits(0x5, 3),
        STATE: Bits(0x8, 4),
        REG_UMR: Bits(0xc, 1),
        ALLOW_SWP: Bits(0xd, 1),
        HAIRPIN: Bits(0xe, 1),
        NON_WIRE: Bits(0xf, 1),
        TS_FORMAT: Bits(0x1a, 2),
        USER_INDEX: Bits(0x28, 24),
        CQN: Bits(0x48, 24),
        HAIRPIN_PEER_RQ: Bits(0x68, 24),
        HAIRPIN_PEER_VHCA: Bits(0x90, 16),
        TS_CQE_TO_DEST_CQN: Bits(0xc8, 24),
        PACKET_PACING_RATE_LIMIT_INDEX: Bits(0xf0, 16),
        TIS_LST_SZ: Bits(0x100, 16),
        QOS_QUEUE_GROUP_ID: Bits(0x110, 16),
        TIS_NUM_0: Bits(0x168, 24),
        WQ: Nested(0x180, &wq::LAYOUT),
    }

    /// The input of `CREATE_SQ`.
    create_sq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CTX: Nested(0x100, &sqc::LAYOUT),
    }

    /// The output of `CREATE_SQ`.
    create_sq_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        SQN: Bits(0x48, 24),
    }

    /// The input of `MODIFY_SQ`.
    modify_sq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        SQ_STATE: Bits(0x40, 4),
        SQN: Bits(0x48, 24),
        MODIFY_BITMASK: Bits(0x80, 64),
        CTX: Nested(0x100, &sqc::LAYOUT),
    }

    /// The input of `QUERY_SQ`.
    query_sq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        SQN: Bits(0x48, 24),
    }

    /// The output of `QUERY_SQ`.
    query_sq_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        SQ_CONTEXT: Nested(0x100, &sqc::LAYOUT),
    }

    /// The input of `DESTROY_SQ`.
    destroy_sq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        SQN: Bits(0x48, 24),
    }

    /// A receive queue's context.
    rqc[0x780] {
        RLKY: Bits(0x0, 1),
        DELAY_DROP_EN: Bits(0x1, 1),
        SCATTER_FCS: Bits(0x2, 1),
        VSD: Bits(0x3, 1),
        MEM_RQ_TYPE: Bits(0x4, 4),
        STATE: Bits(0x8, 4),
        FLUSH_IN_ERROR_EN: Bits(0xd, 1),
        HAIRPIN: Bits(0xe, 1),
        TS_FORMAT: Bits(0x1a, 2),
        USER_INDEX: Bits(0x28, 24),
        CQN: Bits(0x48, 24),
        COUNTER_SET_ID: Bits(0x60, 8),
        RMPN: Bits(0x88, 24),
        HAIRPIN_PEER_SQ: Bits(0xa8, 24),
        HAIRPIN_PEER_VHCA: Bits(0xd0, 16),
        SHAMPO_NO_MATCH_ALIGNMENT_GRANULARITY: Bits(0x126, 2),
        SHAMPO_MATCH_CRITERIA_TYPE: Bits(0x12e, 2),
        RESERVATION_TIMEOUT: Bits(0x130, 16),
        WQ: Nested(0x180, &wq::LAYOUT),
    }

    /// The input of `CREATE_RQ`.
    create_rq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CTX: Nested(0x100, &rqc::LAYOUT),
    }

    /// The output of `CREATE_RQ`.
    create_rq_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RQN: Bits(0x48, 24),
    }

    /// The input of `MODIFY_RQ`.
    modify_rq_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RQ_STATE: Bits(0x40, 4),
        RQN: Bits(0x48, 24),
        MODIFY_BITMASK: Bits(0x80, 64),
        CTX: Nested(0x100, &rqc::LAYOUT),
    }

    /// The input of `QUERY_RQ`.
    query_rq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        RQN: Bits(0x48, 24),
    }

    /// The output of `QUERY_RQ`.
    query_rq_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RQ_CONTEXT: Nested(0x100, &rqc::LAYOUT),
    }

    /// The input of `DESTROY_RQ`.
    destroy_rq_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RQN: Bits(0x48, 24),
    }

    /// The context of an RQT, the indirection table of RSS.
    rqtc[0x780] {
        LIST_Q_TYPE: Bits(0xa5, 3),
        RQT_MAX_SIZE: Bits(0xb0, 16),
        RQ_VHCA_ID_FORMAT: Bits(0xc0, 1),
        RQT_ACTUAL_SIZE: Bits(0xd0, 16),
        RQ_NUM: List(0x780, &rq_num::LAYOUT, OPEN),
    }

    /// One entry of an RQT.
    rq_num[0x20] {
        RQ_NUM: Bits(0x8, 24),
    }

    /// What `MODIFY_RQT` changes.
    rqt_bitmask[0x40] {
        RQN_LIST: Bits(0x3f, 1),
    }

    /// The input of `CREATE_RQT`.
    create_rqt_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RQT_CONTEXT: Nested(0x100, &rqtc::LAYOUT),
    }

    /// The output of `CREATE_RQT`.
    create_rqt_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RQTN: Bits(0x48, 24),
    }

    /// The input of `MODIFY_RQT`.
    modify_rqt_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RQTN: Bits(0x48, 24),
        BITMASK: Nested(0x80, &rqt_bitmask::LAYOUT),
        CTX: Nested(0x100, &rqtc::LAYOUT),
    }

    /// The input of `DESTROY_RQT`.
    destroy_rqt_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        RQTN: Bits(0x48, 24),
    }

    /// The context of a TIS (transport interface send), which gives SQs their transport domain and
    /// priority.
    tisc[0x500] {
        STRICT_LAG_TX_PORT_AFFINITY: Bits(0x0, 1),
        TLS_EN: Bits(0x1, 1),
        LAG_TX_PORT_AFFINITY: Bits(0x4, 4),
        PRIO: Bits(0xc, 4),
        TRANSPORT_DOMAIN: Bits(0x128, 24),
        UNDERLAY_QPN: Bits(0x148, 24),
        PD: Bits(0x168, 24),
    }

    /// The input of `CREATE_TIS`.
    create_tis_in[0x600] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CTX: Nested(0x100, &tisc::LAYOUT),
    }

    /// The output of `CREATE_TIS`.
    create_tis_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        TISN: Bits(0x48, 24),
    }

    /// The input of `DESTROY_TIS`.
    destroy_tis_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        TISN: Bits(0x48, 24),
    }

    /// The context of a TIR (transport interface receive): a flow destination that delivers to one
    /// RQ, or hashes over an RQT.
    tirc[0x780] {
        DISP_TYPE: Bits(0x20, 4),
        TLS_EN: Bits(0x24, 1),
        LRO_TIMEOUT_PERIOD_USECS: Bits(0x84, 16),
        PACKET_MERGE_MASK: Bits(0x94, 4),
        /// In units of [`LRO_SIZE_UNIT`].
        LRO_MAX_IP_PAYLOAD_SIZE: Bits(0x98, 8),
        INLINE_RQN: Bits(0xe8, 24),
        RX_HASH_SYMMETRIC: Bits(0x100, 1),
        TUNNELED_OFFLOAD_EN: Bits(0x102, 1),
        INDIRECT_TABLE: Bits(0x108, 24),
        RX_HASH_FN: Bits(0x120, 4),
        SELF_LB_BLOCK: Bits(0x126, 2),
        TRANSPORT_DOMAIN: Bits(0x128, 24),
        RX_HASH_TOEPLITZ_KEY: Array(0x140, 32, 10),
        RX_HASH_FIELD_SELECTOR_OUTER: Nested(0x280, &rx_hash_field_select::LAYOUT),
        RX_HASH_FIELD_SELECTOR_INNER: Nested(0x2a0, &rx_hash_field_select::LAYOUT),
    }

    /// The header fields that RSS hashes.
    rx_hash_field_select[0x20] {
        L3_PROT_TYPE: Bits(0x0, 1),
        L4_PROT_TYPE: Bits(0x1, 1),
        SELECTED_FIELDS: Bits(0x2, 30),
    }

    /// What `MODIFY_TIR` changes.
    modify_tir_bitmask[0x40] {
        SELF_LB_EN: Bits(0x3b, 1),
        HASH: Bits(0x3d, 1),
        PACKET_MERGE: Bits(0x3f, 1),
    }

    /// The input of `CREATE_TIR`.
    create_tir_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        CTX: Nested(0x100, &tirc::LAYOUT),
    }

    /// The output of `CREATE_TIR`.
    create_tir_out[0x80] {
        STATUS: Bits(0x0, 8),
        ICM_ADDRESS_63_40: Bits(0x8, 24),
        SYNDROME: Bits(0x20, 32),
        ICM_ADDRESS_39_32: Bits(0x40, 8),
        TIRN: Bits(0x48, 24),
        ICM_ADDRESS_31_0: Bits(0x60, 32),
    }

    /// The input of `MODIFY_TIR`.
    modify_tir_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        TIRN: Bits(0x48, 24),
        BITMASK: Nested(0x80, &modify_tir_bitmask::LAYOUT),
        CTX: Nested(0x100, &tirc::LAYOUT),
    }

    /// The input of `DESTROY_TIR`.
    destroy_tir_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        TIRN: Bits(0x48, 24),
    }
}

codes! {
    /// The bits of a TIR's `packet_merge_mask`.
    PacketMerge(u8) {
        IPV4_LRO = 1,
        IPV6_LRO = 2,
    }

    /// The state of a send or receive queue.
    QueueState(u8) {
        RST = 0,
        RDY = 1,
        ERR = 3,
    }

    /// How a ring is organised.
    WqType(u8) {
        LINKED_LIST = 0,
        CYCLIC = 1,
        LINKED_LIST_STRIDING_RQ = 2,
        CYCLIC_STRIDING_RQ = 3,
    }

    /// The headers that a send must carry in its WQE.
    InlineMode(u8) {
        NONE = 0,
        L2 = 1,
        IP = 2,
        TCP_UDP = 3,
    }

    /// The clock behind a queue's timestamps.
    TimestampFormat(u8) {
        FREE_RUNNING = 0,
        DEFAULT = 1,
        REAL_TIME = 2,
    }

    /// The clocks that a `ts_format` capability offers.
    TimestampCapability(u8) {
        FREE_RUNNING = 0,
        REAL_TIME = 1,
        FREE_RUNNING_AND_REAL_TIME = 2,
    }

    /// Whether a TIR delivers to one RQ or to an RQT.
    Dispatch(u8) {
        DIRECT = 0,
        INDIRECT = 1,
    }

    /// The RSS hash.
    HashFunction(u8) {
        NONE = 0,
        INVERTED_XOR8 = 1,
        TOEPLITZ = 2,
    }

    /// Bit numbers in `selected_fields`.
    HashField(u8) {
        SRC_IP = 0,
        DST_IP = 1,
        L4_SPORT = 2,
        L4_DPORT = 3,
        IPSEC_SPI = 4,
    }

    /// The network protocol that RSS looks for.
    HashL3(u8) {
        IPV4 = 0,
        IPV6 = 1,
    }

    /// The transport protocol that RSS looks for.
    HashL4(u8) {
        TCP = 0,
        UDP = 1,
    }

    /// The bits of a TIR's `self_lb_block`. Despite their names, Linux sets them to accept frames
    /// sent from the TIR's own transport domain; 0 blocks those frames.
    SelfLoopbackBlock(u8) {
        BLOCK_UNICAST = 1,
        BLOCK_MULTICAST = 2,
    }
}
