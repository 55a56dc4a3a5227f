//! What driver and card exchange through memory and doorbell pages: WQEs, CQEs and EQEs.

/// The size of a WQE basic block (WQEBB), the unit of a send ring.
pub const SEND_WQE_BB: usize = 64;
/// The size of a WQE segment, the unit of the control segment's `ds`.
pub const SEND_WQE_DS: usize = 16;
/// The most data segments of an RC RDMA read, whose WQE may not be longer than 512 bytes.
pub const MAX_SGE_RD: usize = 30;
/// The byte offset of the receive counter in a doorbell record.
pub const RECEIVE_DOORBELL_RECORD: usize = 0;
/// The byte offset of the send counter in a doorbell record.
pub const SEND_DOORBELL_RECORD: usize = 4;
/// The lkey that ends a scatter list early.
pub const TERMINATE_SCATTER_LIST_LKEY: u32 = 0x100;
/// The byte offset of the CQ arming register in a UAR.
pub const UAR_CQ_DOORBELL: usize = 0x20;
/// The byte offset in a UAR of the register that updates and arms an EQ.
pub const UAR_EQ_ARM: usize = 0x40;
/// The byte offset in a UAR of the register that updates an EQ without arming it.
pub const UAR_EQ_UPDATE: usize = 0x48;
/// The byte offset of the first BlueFlame register, the send doorbell, in a UAR.
pub const UAR_BLUEFLAME: usize = 0x800;

layouts! {
    /// The first segment of every send WQE. Its first eight bytes are the doorbell's value.
    wqe_ctrl_seg[0x80] {
        OPMOD: Bits(0x0, 8),
        WQE_INDEX: Bits(0x8, 16),
        OPCODE: Bits(0x18, 8),
        QPN: Bits(0x20, 24),
        DS: Bits(0x3a, 6),
        SIGNATURE: Bits(0x40, 8),
        FM_CE_SE: Bits(0x58, 8),
        IMM: Bits(0x60, 32),
    }

    /// The second segment of an Ethernet send. Inlined headers run on into the next segments.
    wqe_eth_seg[0x80] {
        /// This and the next three count words of two bytes. All are 0 without the software parser.
        SWP_OUTER_L4_OFFSET: Bits(0x0, 8),
        SWP_OUTER_L3_OFFSET: Bits(0x8, 8),
        SWP_INNER_L4_OFFSET: Bits(0x10, 8),
        SWP_INNER_L3_OFFSET: Bits(0x18, 8),
        CS_FLAGS: Bits(0x20, 8),
        SWP_FLAGS: Bits(0x28, 8),
        MSS: Bits(0x30, 16),
        FLOW_TABLE_METADATA: Bits(0x40, 32),
        INSERT_VLAN: Bits(0x60, 1),
        INLINE_HDR_SZ: Bits(0x66, 10),
        INSERT_SVLAN: Bits(0x6f, 1),
        INLINE_HDR_START: Bytes(0x70, 2),
        VLAN_TCI: Bits(0x70, 16),
    }

    /// A data segment of a send or receive WQE: an SGE, with its length, lkey and address.
    wqe_data_seg[0x80] {
        BYTE_COUNT: Bits(0x0, 32),
        LKEY: Bits(0x20, 32),
        ADDR: Bits(0x40, 64),
    }

    /// Data inside a send WQE, padded to whole segments.
    wqe_inline_seg[0x20] {
        INLINE: Bits(0x0, 1),
        BYTE_COUNT: Bits(0x1, 31),
        DATA: Bytes(0x20, OPEN),
    }

    /// A 64-byte CQE.
    cqe64[0x200] {
        /// Whether a tunnel's outer IP header is of version 6.
        OUTER_L3_TYPE: Bits(0x6, 1),
        /// With this, the header types and the verdicts on checksums are of the inner packet.
        TUNNELED: Bits(0x7, 1),
        WQE_ID: Bits(0x10, 16),
        /// This and the next three are what the headers of a merged frame must be given.
        LRO_TCP_PSH: Bits(0x21, 1),
        LRO_MIN_TTL: Bits(0x28, 8),
        LRO_TCP_WIN: Bits(0x30, 16),
        LRO_ACK_SEQ_NUM: Bits(0x40, 32),
        RSS_HASH_RESULT: Bits(0x60, 32),
        RSS_HASH_TYPE: Bits(0x80, 8),
        /// The sum from the IP header on. In a merged frame, that of the TCP payload.
        CHECK_SUM: Bits(0xa0, 16),
        FLAGS_RQPN: Bits(0xc0, 32),
        L4_OK: Bits(0xe5, 1),
        L3_OK: Bits(0xe6, 1),
        L2_OK: Bits(0xe7, 1),
        IP_FRAG: Bits(0xe8, 1),
        L4_HDR_TYPE: Bits(0xe9, 3),
        L3_HDR_TYPE: Bits(0xec, 2),
        VLAN_STRIPPED: Bits(0xef, 1),
        VLAN_INFO: Bits(0xf0, 16),
        /// How many TCP segments LRO has merged.
        LRO_NUM_SEG: Bits(0x100, 8),
        /// The SRQ's number, or with CQE version 1 the queue's user index.
        SRQN: Bits(0x108, 24),
        IMMEDIATE: Bits(0x120, 32),
        BYTE_CNT: Bits(0x160, 32),
        TIMESTAMP: Bits(0x180, 64),
        /// The opcode of the send WQE that completed.
        WQE_OPCODE: Bits(0x1c0, 8),
        /// The queue's number, or for a received Ethernet frame the flow tag.
        QPN: Bits(0x1c8, 24),
        WQE_COUNTER: Bits(0x1e0, 16),
        SIGNATURE: Bits(0x1f0, 8),
        OPCODE: Bits(0x1f8, 4),
        FORMAT: Bits(0x1fc, 2),
        SOLICITED: Bits(0x1fe, 1),
        OWNER: Bits(0x1ff, 1),
    }

    /// The syndromes of an error CQE, which replace [`cqe64`]'s timestamp. Other fields are the
    /// same.
    err_cqe[0x200] {
        HW_ERR_SYND: Bits(0x1a0, 8),
        HW_SYND_TYPE: Bits(0x1a8, 8),
        VENDOR_ERR_SYND: Bits(0x1b0, 8),
        SYNDROME: Bits(0x1b8, 8),
    }

    /// A completion queue's doorbell record.
    cq_doorbell_record[0x40] {
        CONSUMER_INDEX: Bits(0x8, 24),
        ARM_SN: Bits(0x22, 2),
        ARM_SOLICITED: Bits(0x27, 1),
        ARM_CONSUMER_INDEX: Bits(0x28, 24),
    }

    /// The value of an event queue's doorbell.
    eq_doorbell[0x20] {
        EQN: Bits(0x0, 8),
        CONSUMER_INDEX: Bits(0x8, 24),
    }

    /// An event queue entry (EQE).
    eqe[0x200] {
        TYPE: Bits(0x8, 8),
        SUB_TYPE: Bits(0x18, 8),
        DATA: Bytes(0x100, 28),
        SIGNATURE: Bits(0x1f0, 8),
        OWNER: Bits(0x1ff, 1),
    }

    /// The data of a completion event.
    eqe_comp[0xe0] {
        CQN: Bits(0xc8, 24),
    }

    /// The data of a command completion event.
    eqe_cmd[0xe0] {
        VECTOR: Bits(0x0, 32),
    }

    /// The data of a page request. A negative count asks the driver to reclaim pages.
    eqe_page_req[0xe0] {
        EC_FUNCTION: Bits(0x0, 1),
        RELEASE_ALL: Bits(0x1, 1),
        FUNC_ID: Bits(0x10, 16),
        NUM_PAGES: Bits(0x20, 32),
    }

    /// The data of a port change event.
    eqe_port_state[0x48] {
        PORT: Bits(0x40, 4),
    }

    /// The data of a completion queue's error event.
    eqe_cq_err[0x60] {
        CQN: Bits(0x8, 24),
        SYNDROME: Bits(0x58, 8),
    }

    /// The data of an event about a work queue.
    eqe_qp_srq[0xe0] {
        TYPE: Bits(0xa0, 8),
        QP_SRQ_N: Bits(0xc8, 24),
    }
}

codes! {
    /// What a send WQE does.
    WqeOpcode(u8) {
        NOP = 0x00,
        SEND_INVAL = 0x01,
        RDMA_WRITE = 0x08,
        RDMA_WRITE_IMM = 0x09,
        SEND = 0x0a,
        SEND_IMM = 0x0b,
        LSO = 0x0e,
        RDMA_READ = 0x10,
        ATOMIC_CS = 0x11,
        ATOMIC_FA = 0x12,
        ATOMIC_MASKED_CS = 0x14,
        ATOMIC_MASKED_FA = 0x15,
        UMR = 0x25,
        ENHANCED_MPSW = 0x29,
    }

    /// The bits of a control segment's `fm_ce_se`.
    WqeControl(u8) {
        SOLICITED = 0x02,
        CQ_UPDATE = 0x08,
        CQ_UPDATE_AND_EQE = 0x0c,
    }

    /// The bits of an Ethernet segment's `cs_flags`.
    ChecksumFlags(u8) {
        L3_INNER_CSUM = 0x10,
        L4_INNER_CSUM = 0x20,
        L3_CSUM = 0x40,
        L4_CSUM = 0x80,
    }

    /// The opcode of a CQE. `REQ` is the requester (send) side, and `RESP` the responder.
    CqeOpcode(u8) {
        REQ = 0,
        RESP_WR_IMM = 1,
        RESP_SEND = 2,
        RESP_SEND_IMM = 3,
        RESP_SEND_INV = 4,
        RESIZE_CQ = 5,
        REQ_ERR = 13,
        RESP_ERR = 14,
        INVALID = 15,
    }

    /// Whether a CQE holds scattered data, or is the title of a compressed session.
    CqeFormat(u8) {
        NO_INLINE_DATA = 0,
        INLINE_DATA32_SEG = 1,
        INLINE_DATA64_SEG = 2,
        COMPRESSED = 3,
    }

    /// Why a WQE failed.
    CqeSyndrome(u8) {
        LOCAL_LENGTH_ERR = 0x01,
        LOCAL_QP_OP_ERR = 0x02,
        LOCAL_PROT_ERR = 0x04,
        WR_FLUSH_ERR = 0x05,
        MW_BIND_ERR = 0x06,
        BAD_RESP_ERR = 0x10,
        LOCAL_ACCESS_ERR = 0x11,
        REMOTE_INVAL_REQ_ERR = 0x12,
        REMOTE_ACCESS_ERR = 0x13,
        REMOTE_OP_ERR = 0x14,
        TRANSPORT_RETRY_EXC_ERR = 0x15,
        RNR_RETRY_EXC_ERR = 0x16,
        REMOTE_ABORTED_ERR = 0x22,
    }

    /// The network header that the card found in a received frame.
    L3HeaderType(u8) {
        NONE = 0,
        IPV6 = 1,
        IPV4 = 2,
    }

    /// The transport header that the card found in a received frame.
    L4HeaderType(u8) {
        NONE = 0,
        TCP_NO_ACK = 1,
        UDP = 2,
        TCP_ACK_NO_DATA = 3,
        TCP_ACK_AND_DATA = 4,
    }

    /// The bits of `rss_hash_type` that say which headers were hashed.
    RssHashType(u8) {
        IPV4 = 1 << 2,
        IPV6 = 2 << 2,
        L4_TCP = 1 << 6,
        L4_UDP = 2 << 6,
    }

    /// The type of an EQE. Its value is also its bit in an event queue's mask.
    EventType(u8) {
        COMP = 0x00,
        PATH_MIG = 0x01,
        COMM_EST = 0x02,
        SQ_DRAINED = 0x03,
        CQ_ERROR = 0x04,
        WQ_CATAS_ERROR = 0x05,
        PATH_MIG_FAILED = 0x07,
        INTERNAL_ERROR = 0x08,
        PORT_CHANGE = 0x09,
        CMD = 0x0a,
        PAGE_REQUEST = 0x0b,
        NIC_VPORT_CHANGE = 0x0d,
        WQ_INVAL_REQ_ERROR = 0x10,
        WQ_ACCESS_ERROR = 0x11,
        SRQ_CATAS_ERROR = 0x12,
        SRQ_LAST_WQE = 0x13,
        SRQ_RQ_LIMIT = 0x14,
        PORT_MODULE_EVENT = 0x16,
        TEMP_WARN_EVENT = 0x17,
        DCT_DRAINED = 0x1c,
        DCT_KEY_VIOLATION = 0x1d,
        GENERAL_EVENT = 0x22,
    }

    /// The subtype of a port change event.
    PortChange(u8) {
        DOWN = 1,
        ACTIVE = 4,
    }

    /// The kind of queue that an event is about.
    EventQueueType(u8) {
        QP = 0,
        RQ = 1,
        SQ = 2,
        DCT = 6,
    }
}
