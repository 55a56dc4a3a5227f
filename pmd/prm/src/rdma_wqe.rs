//! The segments that RDMA adds to WQEs.

layouts! {
    /// The remote address and rkey of a write, read or atomic operation.
    wqe_raddr_seg[0x80] {
        RADDR: Bits(0x0, 64),
        RKEY: Bits(0x40, 32),
    }

    /// The operands of an atomic operation.
    wqe_atomic_seg[0x80] {
        SWAP_ADD: Bits(0x0, 64),
        COMPARE: Bits(0x40, 64),
    }

    /// The operands of a masked compare-and-swap of 4 bytes.
    wqe_masked_cs32_seg[0x80] {
        SWAP: Bits(0x0, 32),
        COMPARE: Bits(0x20, 32),
        SWAP_MASK: Bits(0x40, 32),
        COMPARE_MASK: Bits(0x60, 32),
    }

    /// The operands of a masked compare-and-swap of 8 bytes. They take two segments.
    wqe_masked_cs64_seg[0x100] {
        SWAP: Bits(0x0, 64),
        COMPARE: Bits(0x40, 64),
        SWAP_MASK: Bits(0x80, 64),
        COMPARE_MASK: Bits(0xc0, 64),
    }

    /// The operands of a masked fetch-and-add of 4 bytes.
    wqe_masked_fa32_seg[0x80] {
        ADD: Bits(0x0, 32),
        /// The bits out of which there is no carry.
        FIELD_BOUNDARY: Bits(0x20, 32),
    }

    /// The operands of a masked fetch-and-add of 8 bytes.
    wqe_masked_fa64_seg[0x80] {
        ADD: Bits(0x0, 64),
        /// The bits out of which there is no carry.
        FIELD_BOUNDARY: Bits(0x40, 64),
    }

    /// The address vector of a DC or UD WQE. Without `EXTENDED` it has only its first 16 bytes.
    av[0x180] {
        DC_KEY: Bits(0x0, 64),
        QKEY: Bits(0x0, 32),
        EXTENDED: Bits(0x40, 1),
        DQP_DCT: Bits(0x48, 24),
        STAT_RATE: Bits(0x60, 4),
        /// With RoCE, twice the Ethernet priority.
        SL: Bits(0x64, 4),
        FL_MLID: Bits(0x68, 8),
        UDP_SPORT: Bits(0x70, 16),
        RMAC: Bytes(0xa0, 6),
        TCLASS: Bits(0xd0, 8),
        HOP_LIMIT: Bits(0xd8, 8),
        GRH: Bits(0xe1, 1),
        SRC_ADDR_INDEX: Bits(0xe4, 8),
        FLOW_LABEL: Bits(0xec, 20),
        RGID: Bytes(0x100, 16),
    }

    /// The first segment of a receive WQE in a linked-list queue, such as an SRQ.
    wqe_srq_next_seg[0x80] {
        NEXT_WQE_INDEX: Bits(0x10, 16),
        SIGNATURE: Bits(0x20, 8),
    }

    /// What a DCI adds to [`wqe_ctrl_seg`](crate::wqe_ctrl_seg).
    wqe_ctrl_seg_dci[0x80] {
        DCI_STREAM_CHANNEL_ID: Bits(0x48, 16),
    }

    /// The RDMA fields in the `flags_rqpn` of a received message's [`cqe64`](crate::cqe64).
    cqe64_rdma[0x200] {
        GRH: Bits(0xc2, 2),
        ROCE_L3_HEADER_TYPE: Bits(0xc6, 2),
        SOURCE_QPN: Bits(0xc8, 24),
    }

    /// The data of an event about a DCT.
    eqe_dct[0xe0] {
        DCTN: Bits(0xc8, 24),
    }
}

codes! {
    /// The `opmod` of a masked atomic WQE: 8, plus log2 of the word's size in units of 4 bytes.
    MaskedAtomicSize(u8) {
        BYTES_4 = 8,
        BYTES_8 = 9,
    }

    /// The network header of a received datagram.
    CqeRoceL3HeaderType(u8) {
        GRH = 0,
        IPV6 = 1,
        IPV4 = 2,
    }

    /// The fence bits of a control segment's `fm_ce_se`.
    FenceMode(u8) {
        NONE = 0,
        INITIATOR_SMALL = 1 << 5,
        FENCE = 2 << 5,
        STRONG_ORDERING = 3 << 5,
        SMALL_AND_FENCE = 4 << 5,
    }
}
