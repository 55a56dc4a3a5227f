//! Pause, priorities and congestion control.

layouts! {
    /// Pause and priority flow control.
    pfcc_reg[0x100] {
        LOCAL_PORT: Bits(0x8, 8),
        PPAN_MASK_N: Bits(0x1b, 1),
        MINOR_STALL_MASK: Bits(0x1c, 1),
        CRITICAL_STALL_MASK: Bits(0x1d, 1),
        PPAN: Bits(0x20, 4),
        PRIO_MASK_TX: Bits(0x28, 8),
        PRIO_MASK_RX: Bits(0x38, 8),
        PPTX: Bits(0x40, 1),
        APTX: Bits(0x41, 1),
        PPTX_MASK_N: Bits(0x42, 1),
        PFCTX: Bits(0x48, 8),
        PPRX: Bits(0x60, 1),
        APRX: Bits(0x61, 1),
        PPRX_MASK_N: Bits(0x62, 1),
        PFCRX: Bits(0x68, 8),
        DEVICE_STALL_MINOR_WATERMARK: Bits(0x80, 16),
        DEVICE_STALL_CRITICAL_WATERMARK: Bits(0x90, 16),
    }

    /// Which field of a frame gives its priority.
    qpts_reg[0x40] {
        LOCAL_PORT: Bits(0x8, 8),
        TRUST_STATE: Bits(0x3d, 3),
    }

    /// The priority of each DSCP value.
    qpdpm_reg[0x420] {
        LOCAL_PORT: Bits(0x8, 8),
        DSCP: List(0x20, &qpdpm_dscp_reg::LAYOUT, 64),
    }

    /// The priority of one DSCP value. `E` makes a write take effect.
    qpdpm_dscp_reg[0x10] {
        E: Bits(0x0, 1),
        PRIO: Bits(0xc, 4),
    }

    /// Which quality-of-service registers there are.
    qcam_reg[0x240] {
        FEATURE_GROUP: Bits(0x8, 8),
        ACCESS_REG_GROUP: Bits(0x18, 8),
        QPDPM: Bits(0xac, 1),
        QPTS: Bits(0xbd, 1),
    }

    /// The port's counters of one priority.
    eth_per_prio_grp_data_layout[0x7c0] {
        RX_OCTETS_HIGH: Bits(0x0, 32),
        RX_OCTETS_LOW: Bits(0x20, 32),
        RX_FRAMES_HIGH: Bits(0x100, 32),
        RX_FRAMES_LOW: Bits(0x120, 32),
        TX_OCTETS_HIGH: Bits(0x140, 32),
        TX_OCTETS_LOW: Bits(0x160, 32),
        TX_FRAMES_HIGH: Bits(0x240, 32),
        TX_FRAMES_LOW: Bits(0x260, 32),
        RX_PAUSE_HIGH: Bits(0x280, 32),
        RX_PAUSE_LOW: Bits(0x2a0, 32),
        RX_PAUSE_DURATION_HIGH: Bits(0x2c0, 32),
        RX_PAUSE_DURATION_LOW: Bits(0x2e0, 32),
        TX_PAUSE_HIGH: Bits(0x300, 32),
        TX_PAUSE_LOW: Bits(0x320, 32),
        TX_PAUSE_DURATION_HIGH: Bits(0x340, 32),
        TX_PAUSE_DURATION_LOW: Bits(0x360, 32),
        RX_PAUSE_TRANSITION_HIGH: Bits(0x380, 32),
        RX_PAUSE_TRANSITION_LOW: Bits(0x3a0, 32),
        RX_DISCARDS_HIGH: Bits(0x3c0, 32),
        RX_DISCARDS_LOW: Bits(0x3e0, 32),
        DEVICE_STALL_MINOR_WATERMARK_CNT_HIGH: Bits(0x400, 32),
        DEVICE_STALL_MINOR_WATERMARK_CNT_LOW: Bits(0x420, 32),
        DEVICE_STALL_CRITICAL_WATERMARK_CNT_HIGH: Bits(0x440, 32),
        DEVICE_STALL_CRITICAL_WATERMARK_CNT_LOW: Bits(0x460, 32),
    }

    /// The input of `QUERY_CONG_STATISTICS`.
    query_cong_statistics_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        CLEAR: Bits(0x40, 1),
    }

    /// The output of `QUERY_CONG_STATISTICS`.
    query_cong_statistics_out[0x880] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        RP_CUR_FLOWS: Bits(0x80, 32),
        SUM_FLOWS: Bits(0xa0, 32),
        RP_CNP_IGNORED_HIGH: Bits(0xc0, 32),
        RP_CNP_IGNORED_LOW: Bits(0xe0, 32),
        RP_CNP_HANDLED_HIGH: Bits(0x100, 32),
        RP_CNP_HANDLED_LOW: Bits(0x120, 32),
        TIME_STAMP_HIGH: Bits(0x240, 32),
        TIME_STAMP_LOW: Bits(0x260, 32),
        ACCUMULATORS_PERIOD: Bits(0x280, 32),
        NP_ECN_MARKED_ROCE_PACKETS_HIGH: Bits(0x2a0, 32),
        NP_ECN_MARKED_ROCE_PACKETS_LOW: Bits(0x2c0, 32),
        NP_CNP_SENT_HIGH: Bits(0x2e0, 32),
        NP_CNP_SENT_LOW: Bits(0x300, 32),
    }
}

codes! {
    /// Which field of a frame gives its priority.
    TrustState(u8) {
        PCP = 1,
        DSCP = 2,
    }
}
