//! The formats that save PCIe transactions: CQE compression, MPRQ (striding RQ) and multi-packet
//! send WQEs (MPW).

/// How many [`mini_cqe8`] fit in the slot of one CQE.
pub const MINI_CQE_ARRAY_SIZE: usize = 8;
/// `log_wqe_num_of_strides` is log2 of the stride count minus this. For fewer than 512 strides the
/// difference is negative, and is stored in 4-bit two's complement.
pub const MPWQE_LOG_NUM_STRIDES_BASE: u32 = 9;
/// The base 2 logarithm of the fewest strides in a WQE, given `ext_stride_num_range`.
pub const MPWQE_LOG_NUM_STRIDES_EXT_BASE: u32 = 3;
/// The base 2 logarithm of the most strides in a WQE.
pub const MPWQE_LOG_NUM_STRIDES_MAX: u32 = 16;
/// `log_wqe_stride_size` is log2 of the stride size minus this.
pub const MPWQE_LOG_STRIDE_SZ_BASE: u32 = 6;
/// The `opmod` that makes an `LSO` WQE a legacy MPW, whose frames are all `mss` bytes long.
pub const OPC_MOD_MPW: u8 = 1;

layouts! {
    /// A mini CQE: the fields that differ between the completions of a compressed session. The
    /// others are in the session's title CQE.
    ///
    /// A session of `n` completions takes `n` CQ slots. Slot 0 is the title, with the format
    /// `COMPRESSED` and `n` as its `byte_cnt`. Arrays of mini CQEs lie in slots 1, 8, 16 and so on.
    /// No slot after the title gets a valid owner bit, so the driver must invalidate them all, or
    /// it could take one for a new CQE on its next pass.
    mini_cqe8[0x40] {
        RX_HASH_RESULT: Bits(0x0, 32),
        CHECKSUM: Bits(0x0, 16),
        STRIDX: Bits(0x10, 16),
        BYTE_CNT: Bits(0x20, 32),
    }

    /// The `byte_cnt` of an MPRQ's CQE. In such a CQE, `wqe_id` is the WQE's index and
    /// `wqe_counter` the index of the frame's first stride.
    mpwrq_cqe_bc[0x20] {
        /// The CQE has no frame. It skips the WQE's last strides, too few for the next frame.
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
