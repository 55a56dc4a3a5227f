//! The formats that save bus transactions: compressed completions, and WQEs of many frames.

/// How many [`mini_cqe8`] fill the slot of one completion.
pub const MINI_CQE_ARRAY_SIZE: usize = 8;
/// What `log_wqe_num_of_strides` counts from. Its top values count backwards from it.
pub const MPWQE_LOG_NUM_STRIDES_BASE: u32 = 9;
/// The base 2 logarithm of the fewest strides in a WQE, given `ext_stride_num_range`.
pub const MPWQE_LOG_NUM_STRIDES_EXT_BASE: u32 = 3;
/// The base 2 logarithm of the most strides in a WQE.
pub const MPWQE_LOG_NUM_STRIDES_MAX: u32 = 16;
/// What `log_wqe_stride_size` counts from.
pub const MPWQE_LOG_STRIDE_SZ_BASE: u32 = 6;
/// The modifier that makes an `LSO` WQE a legacy multi-packet one: frames of `mss` bytes each.
pub const OPC_MOD_MPW: u8 = 1;

layouts! {
    /// What is left of a compressed completion; the rest is in its session's title.
    ///
    /// A session of `n` completions takes `n` slots. The first is the title, with the format
    /// `COMPRESSED` and `n` as its `byte_cnt`. Arrays of these lie in slots 1, 8, 16 and so on. The
    /// card skips the other slots, so the driver must mark every slot as not its own any more.
    mini_cqe8[0x40] {
        RX_HASH_RESULT: Bits(0x0, 32),
        CHECKSUM: Bits(0x0, 16),
        STRIDX: Bits(0x10, 16),
        BYTE_CNT: Bits(0x20, 32),
    }

    /// The `byte_cnt` of a completion from a multi-packet receive queue. Its `wqe_id` is the WQE,
    /// and its `wqe_counter` the first stride.
    mpwrq_cqe_bc[0x20] {
        /// No frame came: these are the WQE's last strides, too few for the next frame.
        FILLER: Bits(0x0, 1),
        CONSUMED_STRIDES: Bits(0x1, 15),
        BYTE_CNT: Bits(0x10, 16),
    }
}

codes! {
    /// What a [`mini_cqe8`] holds beside the length.
    MiniCqeFormat(u8) {
        HASH = 0,
        CSUM = 1,
        CSUM_STRIDX = 3,
    }
}
