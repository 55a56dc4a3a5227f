//! Queue pairs (QP): their context, and the commands that create them and change their state.

layouts! {
    /// A queue pair's context.
    qpc[0x740] {
        STATE: Bits(0x0, 4),
        LAG_TX_PORT_AFFINITY: Bits(0x4, 4),
        ST: Bits(0x8, 8),
        ISOLATE_VL_TC: Bits(0x12, 1),
        PM_STATE: Bits(0x13, 2),
        REQ_E2E_CREDIT_MODE: Bits(0x16, 2),
        OFFLOAD_TYPE: Bits(0x18, 4),
        END_PADDING_MODE: Bits(0x1c, 2),
        WQ_SIGNATURE: Bits(0x20, 1),
        BLOCK_LB_MC: Bits(0x21, 1),
        ATOMIC_LIKE_WRITE_EN: Bits(0x22, 1),
        LATENCY_SENSITIVE: Bits(0x23, 1),
        DRAIN_SIGERR: Bits(0x25, 1),
        PD: Bits(0x28, 24),
        MTU: Bits(0x40, 3),
        LOG_MSG_MAX: Bits(0x43, 5),
        LOG_RQ_SIZE: Bits(0x49, 4),
        LOG_RQ_STRIDE: Bits(0x4d, 3),
        NO_SQ: Bits(0x50, 1),
        LOG_SQ_SIZE: Bits(0x51, 4),
        RETRY_MODE: Bits(0x56, 2),
        TS_FORMAT: Bits(0x58, 2),
        RLKY: Bits(0x5b, 1),
        ULP_STATELESS_OFFLOAD_MODE: Bits(0x5c, 4),
        COUNTER_SET_ID: Bits(0x60, 8),
        UAR_PAGE: Bits(0x68, 24),
        USER_INDEX: Bits(0x88, 24),
        LOG_PAGE_SIZE: Bits(0xa3, 5),
        REMOTE_QPN: Bits(0xa8, 24),
        PRIMARY_ADDRESS_PATH: Nested(0xc0, &ads::LAYOUT),
        SECONDARY_ADDRESS_PATH: Nested(0x220, &ads::LAYOUT),
        LOG_ACK_REQ_FREQ: Bits(0x380, 4),
        LOG_SRA_MAX: Bits(0x388, 3),
        RETRY_COUNT: Bits(0x38d, 3),
        RNR_RETRY: Bits(0x390, 3),
        FRE: Bits(0x394, 1),
        CUR_RNR_RETRY: Bits(0x395, 3),
        CUR_RETRY_COUNT: Bits(0x398, 3),
        NEXT_SEND_PSN: Bits(0x3c8, 24),
        LOG_NUM_DCI_STREAM_CHANNELS: Bits(0x3e3, 5),
        CQN_SND: Bits(0x3e8, 24),
        LOG_NUM_DCI_ERRORED_STREAMS: Bits(0x403, 5),
        DETH_SQPN: Bits(0x408, 24),
        LAST_ACKED_PSN: Bits(0x448, 24),
        SSN: Bits(0x468, 24),
        LOG_RRA_MAX: Bits(0x488, 3),
        ATOMIC_MODE: Bits(0x48c, 4),
        RRE: Bits(0x490, 1),
        RWE: Bits(0x491, 1),
        RAE: Bits(0x492, 1),
        PAGE_OFFSET: Bits(0x494, 6),
        CD_SLAVE_RECEIVE: Bits(0x49d, 1),
        CD_SLAVE_SEND: Bits(0x49e, 1),
        CD_MASTER: Bits(0x49f, 1),
        MIN_RNR_NAK: Bits(0x4a3, 5),
        NEXT_RCV_PSN: Bits(0x4a8, 24),
        XRCD: Bits(0x4c8, 24),
        CQN_RCV: Bits(0x4e8, 24),
        DBR_ADDR: Bits(0x500, 64),
        Q_KEY: Bits(0x540, 32),
        RQ_TYPE: Bits(0x565, 3),
        SRQN_RMPN_XRQN: Bits(0x568, 24),
        RMSN: Bits(0x588, 24),
        HW_SQ_WQEBB_COUNTER: Bits(0x5a0, 16),
        SW_SQ_WQEBB_COUNTER: Bits(0x5b0, 16),
        HW_RQ_COUNTER: Bits(0x5c0, 32),
        SW_RQ_COUNTER: Bits(0x5e0, 32),
        CGS: Bits(0x62f, 1),
        CS_REQ: Bits(0x630, 8),
        CS_RES: Bits(0x638, 8),
        DC_ACCESS_KEY: Bits(0x640, 64),
        DBR_UMEM_VALID: Bits(0x683, 1),
        DBR_UMEM_ID: Bits(0x720, 32),
    }

    /// The address path to a QP's peer, like `ibv_ah_attr` in verbs.
    ads[0x160] {
        FL: Bits(0x0, 1),
        FREE_AR: Bits(0x1, 1),
        PKEY_INDEX: Bits(0x10, 16),
        PLANE_INDEX: Bits(0x20, 8),
        GRH: Bits(0x28, 1),
        MLID: Bits(0x29, 7),
        RLID: Bits(0x30, 16),
        ACK_TIMEOUT: Bits(0x40, 5),
        SRC_ADDR_INDEX: Bits(0x48, 8),
        STAT_RATE: Bits(0x54, 4),
        HOP_LIMIT: Bits(0x58, 8),
        TCLASS: Bits(0x64, 8),
        FLOW_LABEL: Bits(0x6c, 20),
        RGID_RIP: Array(0x80, 8, 16),
        F_DSCP: Bits(0x104, 1),
        F_ECN: Bits(0x105, 1),
        F_ETH_PRIO: Bits(0x107, 1),
        ECN: Bits(0x108, 2),
        DSCP: Bits(0x10a, 6),
        UDP_SPORT: Bits(0x110, 16),
        DEI_CFI: Bits(0x120, 1),
        ETH_PRIO: Bits(0x121, 3),
        SL: Bits(0x124, 4),
        VHCA_PORT_NUM: Bits(0x128, 8),
        RMAC_47_32: Bits(0x130, 16),
        RMAC_31_0: Bits(0x140, 32),
    }

    /// More of a queue pair's context, for commands that set `qpc_ext`.
    qpc_ext[0x600] {
        MMO: Bits(0x2, 1),
        DCI_STREAM_CHANNEL_ID: Bits(0x10, 16),
        QOS_QUEUE_GROUP_ID_REQUESTER: Bits(0x20, 32),
        QOS_QUEUE_GROUP_ID_RESPONDER: Bits(0x40, 32),
    }

    /// The input of `CREATE_QP`.
    create_qp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPC_EXT: Bits(0x40, 1),
        INPUT_QPN: Bits(0x48, 24),
        OPT_PARAM_MASK: Bits(0x80, 32),
        ECE: Bits(0xa0, 32),
        QPC: Nested(0xc0, &qpc::LAYOUT),
        WQ_UMEM_OFFSET: Bits(0x800, 64),
        WQ_UMEM_ID: Bits(0x840, 32),
        WQ_UMEM_VALID: Bits(0x860, 1),
        PAS: Array(0x880, 64, OPEN),
    }

    /// The output of `CREATE_QP`.
    create_qp_out[0x80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        QPN: Bits(0x48, 24),
        ECE: Bits(0x60, 32),
    }

    /// The input of `DESTROY_QP`.
    destroy_qp_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPN: Bits(0x48, 24),
    }

    /// The input of `RST2INIT_QP`.
    rst2init_qp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPN: Bits(0x48, 24),
        OPT_PARAM_MASK: Bits(0x80, 32),
        ECE: Bits(0xa0, 32),
        QPC: Nested(0xc0, &qpc::LAYOUT),
    }

    /// The input of `INIT2RTR_QP`.
    init2rtr_qp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPN: Bits(0x48, 24),
        OPT_PARAM_MASK: Bits(0x80, 32),
        ECE: Bits(0xa0, 32),
        QPC: Nested(0xc0, &qpc::LAYOUT),
    }

    /// The input of `RTR2RTS_QP`.
    rtr2rts_qp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPN: Bits(0x48, 24),
        OPT_PARAM_MASK: Bits(0x80, 32),
        ECE: Bits(0xa0, 32),
        QPC: Nested(0xc0, &qpc::LAYOUT),
    }

    /// The input of `RTS2RTS_QP`.
    rts2rts_qp_in[0x880] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPC_EXT: Bits(0x40, 1),
        QPN: Bits(0x48, 24),
        OPT_PARAM_MASK: Bits(0x80, 32),
        ECE: Bits(0xa0, 32),
        QPC: Nested(0xc0, &qpc::LAYOUT),
        OPT_PARAM_MASK_95_32: Bits(0x840, 64),
        /// Follows the command's usual length when `QPC_EXT` is set.
        QPC_DATA_EXT: Nested(0x880, &qpc_ext::LAYOUT),
    }

    /// The input of `2ERR_QP`.
    qp_2err_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPN: Bits(0x48, 24),
    }

    /// The input of `2RST_QP`.
    qp_2rst_in[0x80] {
        OPCODE: Bits(0x0, 16),
        UID: Bits(0x10, 16),
        OP_MOD: Bits(0x30, 16),
        QPN: Bits(0x48, 24),
    }

    /// The input of `QUERY_QP`.
    query_qp_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        QPC_EXT: Bits(0x40, 1),
        QPN: Bits(0x48, 24),
    }

    /// The output of `QUERY_QP`.
    query_qp_out[0xe80] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        OPT_PARAM_MASK: Bits(0x80, 32),
        ECE: Bits(0xa0, 32),
        QPC: Nested(0xc0, &qpc::LAYOUT),
        QP_PAS_OR_QPC_EXT_AND_PAS: Bytes(0x880, 192),
    }
}

codes! {
    /// The state of a queue pair.
    QpState(u8) {
        RST = 0,
        INIT = 1,
        RTR = 2,
        RTS = 3,
        SQER = 4,
        ERR = 6,
        SQD = 7,
    }

    /// A queue pair's transport.
    QpService(u8) {
        RC = 0,
        UC = 1,
        UD = 2,
        XRC = 3,
        DCI = 5,
        QP1 = 8,
        REG_UMR = 0xc,
    }

    /// The values of `pm_state`.
    PathMigration(u8) {
        ARMED = 0,
        REARM = 1,
        MIGRATED = 3,
    }

    /// Where a queue pair finds its receive buffers.
    RqType(u8) {
        NON_ZERO_RQ = 0,
        SRQ_RQ = 1,
        CRQ_RQ = 2,
        ZERO_LEN_RQ = 3,
    }

    /// The path MTU: the most payload bytes in a packet.
    PathMtu(u8) {
        MTU_256_BYTES = 1,
        MTU_512_BYTES = 2,
        MTU_1K_BYTES = 3,
        MTU_2K_BYTES = 4,
        MTU_4K_BYTES = 5,
    }

    /// The atomic operations that a responder serves.
    AtomicMode(u8) {
        IB_SPEC = 1,
        ONLY_8B = 2,
        UP_TO_8B = 3,
    }

    /// Scatter to CQE (`cs_req`): the longest read or atomic response that is written into its CQE.
    RequesterScatter(u8) {
        DISABLE = 0,
        UP_TO_32B = 0x11,
        UP_TO_64B = 0x22,
    }

    /// Scatter to CQE (`cs_res`): the longest received message that is written into its CQE.
    ResponderScatter(u8) {
        DISABLE = 0,
        UP_TO_32B = 1,
        UP_TO_64B = 2,
    }

    /// The bits of `opt_param_mask`: optional fields that a transition sets.
    QpOptional(u32) {
        RRE = 1 << 1,
        RAE = 1 << 2,
        RWE = 1 << 3,
        PKEY_INDEX = 1 << 4,
        Q_KEY = 1 << 5,
        RNR_TIMEOUT = 1 << 6,
        PM_STATE = 1 << 10,
        RETRY_COUNT = 1 << 12,
        RNR_RETRY = 1 << 13,
        ACK_TIMEOUT = 1 << 14,
        LAG_TX_AFF = 1 << 15,
        PRI_PORT = 1 << 16,
        COUNTER_SET_ID = 1 << 25,
    }

    /// The bits of `opt_param_mask_95_32`.
    QpOptionalHigh(u64) {
        DCI_STREAM_CHANNEL_ID = 1 << 0,
    }
}
