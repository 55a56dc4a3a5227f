//! The UMR WQE, which modifies a memory key (mkey), and the KLM entries of indirect mkeys.

/// A UMR's translation list, and its offset in the key, are multiples of this many bytes.
pub const UMR_FLEX_ALIGNMENT: usize = 0x40;

layouts! {
    /// The second segment of a UMR WQE. The mkey context follows, then the translation list.
    wqe_umr_ctrl_seg[0x180] {
        FLAGS: Bits(0x0, 8),
        XLT_OCTOWORDS: Bits(0x20, 16),
        XLT_OFFSET: Bits(0x30, 16),
        MKEY_MASK: Bits(0x40, 64),
        XLT_OFFSET_47_16: Bits(0x80, 32),
    }

    /// An entry of an indirect mkey. In KSM mode, where entries have one size, `bcount` is
    /// reserved.
    klm[0x80] {
        BCOUNT: Bits(0x0, 32),
        KEY: Bits(0x20, 32),
        VA: Bits(0x40, 64),
    }

    /// The input of `QUERY_MKEY`.
    query_mkey_in[0x80] {
        OPCODE: Bits(0x0, 16),
        OP_MOD: Bits(0x30, 16),
        MKEY_INDEX: Bits(0x48, 24),
        PG_ACCESS: Bits(0x60, 1),
    }

    /// The output of `QUERY_MKEY`.
    query_mkey_out[0x980] {
        STATUS: Bits(0x0, 8),
        SYNDROME: Bits(0x20, 32),
        MEMORY_KEY_MKEY_ENTRY: Nested(0x80, &mkc::LAYOUT),
    }
}

codes! {
    /// A flag of a UMR WQE.
    UmrFlag(u8) {
        /// Fail unless the key is bound to the queue pair.
        CHECK_QPN = 0x08,
        TRANSLATION_OFFSET_EN = 0x10,
        /// Fail unless the key is free.
        CHECK_NOT_FREE = 0x20,
        /// Fail if the key is free.
        CHECK_FREE = 0x40,
        INLINE = 0x80,
    }

    /// A field of the mkey context that a UMR WQE changes.
    MkeyMask(u64) {
        LEN = 1,
        PAGE_SIZE = 1 << 1,
        START_ADDR = 1 << 6,
        PD = 1 << 7,
        EN_RINVAL = 1 << 8,
        KEY = 1 << 13,
        QPN = 1 << 14,
        LR = 1 << 17,
        LW = 1 << 18,
        RR = 1 << 19,
        RW = 1 << 20,
        A = 1 << 21,
        SMALL_FENCE = 1 << 23,
        FREE = 1 << 29,
    }
}
