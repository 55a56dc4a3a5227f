//! The limits of one transport's send queues and requests, and the sizes of rings that follow.

use cxpmd_prm::{
    AtomicMode, AtomicOperations, Bits, MAX_SGE_RD, SEND_WQE_BB, SEND_WQE_DS, atomic_caps,
    cmd_hca_cap as general, wqe_ctrl_seg, wqe_data_seg, wqe_inline_seg, wqe_masked_cs64_seg,
};

use super::SendConfig;
use super::path::AV_SEGMENTS;
use crate::error::{Result, in_range};
use crate::resources::Function;

/// The most WQEBBs of a ring. WQE counters have 16 bits, and a full ring must differ from an empty
/// one.
pub(super) const MAX_BLOCKS: usize = 1 << 15;
/// The QPC's `log_sra_max` and `log_rra_max` have three bits.
pub(super) const MAX_RD_ATOMIC: usize = 128;
/// The control segment and the remote address segment.
const HEADER_SEGMENTS: usize = 2;

/// Whether the function has InfiniBand's two atomic operations. `sizes` is the transport's
/// capability, `atomic_size_qp` or `atomic_size_dc`.
pub(super) fn has_atomics(function: &Function, sizes: Bits) -> bool {
    let operations = AtomicOperations::CMP_SWAP.0 | AtomicOperations::FETCH_ADD.0;
    offers_atomics(function, operations, sizes, 8)
}

fn has_masked_atomics(function: &Function, sizes: Bits) -> bool {
    let operations = AtomicOperations::EXTENDED_CMP_SWAP.0 | AtomicOperations::EXTENDED_FETCH_ADD.0;
    has_atomics(function, sizes) && offers_atomics(function, operations, sizes, 4 | 8)
}

fn offers_atomics(function: &Function, operations: u16, sizes: Bits, bytes: u32) -> bool {
    let has_all = |field, bits| function.capabilities().atomic.get(field) & bits == bits;
    has_all(atomic_caps::ATOMIC_OPERATIONS, operations.into()) && has_all(sizes, bytes)
}

/// What a send queue and its requests may have on RC or on DC: [`RdmaLimits::rc`] and
/// [`RdmaLimits::dci`].
///
/// [`RdmaLimits::rc`]: super::RdmaLimits::rc
/// [`RdmaLimits::dci`]: super::RdmaLimits::dci
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransportLimits {
    /// The largest [`SendConfig::max_inline`].
    #[doc(alias = "max_inline_data")]
    pub max_inline: usize,
    /// The largest [`SendConfig::max_segments`].
    #[doc(alias = "max_sge")]
    pub max_segments: usize,
    /// The most buffers or spans that one read fills, whatever its queue's `max_segments`.
    #[doc(alias = "max_sge_rd")]
    pub max_read_segments: usize,
    /// The largest [`SendConfig::depth`], for a queue with no inline data and one segment. Larger
    /// requests lower it; see [`max_depth_for`](Self::max_depth_for).
    #[doc(alias = "max_qp_wr")]
    pub max_depth: usize,
    /// The most reads and atomic requests that a queue has on the wire at once. More may be posted,
    /// and wait in the queue. On RC the peer's [`max_reads`](super::RcEndpoint::max_reads) bounds
    /// them too, and on DC [`Network::dc_max_reads`](super::Network::dc_max_reads) does.
    #[doc(alias("max_qp_init_rd_atom", "max_rd_atomic"))]
    pub max_reads: usize,
    /// The most reads and atomic requests that a queue pair or a target serves for a peer at once.
    #[doc(alias("max_qp_rd_atom", "max_dest_rd_atomic"))]
    pub max_responder_reads: usize,
    /// Whether it has masked (extended) atomics of 4 and 8 bytes. Every 32-bit atomic request needs
    /// them, and so does each [`AtomicOp`](super::AtomicOp) but `Add` on 64 bits.
    #[doc(alias("masked_atomic_cap", "extended atomics"))]
    pub masked_atomics: bool,
    /// The segments of a WQE before its data.
    header_segments: usize,
    /// The most WQEBBs of a send queue.
    max_blocks: usize,
}

impl TransportLimits {
    pub(super) fn rc(function: &Function) -> Self {
        let reads = [general::LOG_MAX_RA_REQ_QP, general::LOG_MAX_RA_RES_QP];
        Self::of(function, general::MAX_WQE_SZ_SQ, reads, atomic_caps::ATOMIC_SIZE_QP, 0)
    }

    pub(super) fn dc(function: &Function) -> Self {
        let reads = [general::LOG_MAX_RA_REQ_DC, general::LOG_MAX_RA_RES_DC];
        Self::of(
            function,
            general::MAX_WQE_SZ_SQ_DC,
            reads,
            atomic_caps::ATOMIC_SIZE_DC,
            AV_SEGMENTS,
        )
    }

    fn of(
        function: &Function,
        wqe_len: Bits,
        reads: [Bits; 2],
        atomic_sizes: Bits,
        av_segments: usize,
    ) -> Self {
        let caps = &function.capabilities().general;
        let wqe = (caps.get(wqe_len) as usize / SEND_WQE_DS).min(wqe_ctrl_seg::DS.max() as usize);
        let header_segments = HEADER_SEGMENTS + av_segments;
        let max_segments = wqe.saturating_sub(header_segments);
        let [max_reads, max_responder_reads] = reads.map(|cap| caps.count(cap).min(MAX_RD_ATOMIC));
        let limits = Self {
            max_inline: (max_segments * SEND_WQE_DS).saturating_sub(wqe_inline_seg::BYTES),
            max_segments,
            max_read_segments: max_segments.min(MAX_SGE_RD - av_segments),
            max_depth: 0,
            max_reads,
            max_responder_reads,
            masked_atomics: has_masked_atomics(function, atomic_sizes),
            header_segments,
            max_blocks: caps.count(general::LOG_MAX_QP_SZ).min(MAX_BLOCKS),
        };
        let smallest = SendConfig { max_inline: 0, max_segments: 1, ..SendConfig::default() };
        Self { max_depth: limits.max_depth_for(&smallest), ..limits }
    }

    /// The largest depth that a queue with the `max_inline` and `max_segments` of `config` can have,
    /// or 0 if those are beyond their own limits.
    pub fn max_depth_for(&self, config: &SendConfig) -> usize {
        self.blocks_per_request(config).map_or(0, |blocks| self.max_blocks / blocks)
    }

    /// The WQEBBs that `depth` of the largest WQEs take, or an error if the card cannot have such a
    /// queue. A ring of this size cannot overflow, so posting counts only WRs and never checks for
    /// room in the ring.
    pub(super) fn ring_blocks(&self, config: &SendConfig) -> Result<usize> {
        let per_request = self.blocks_per_request(config)?;
        let what = "the depth of a send queue with this max_inline and max_segments";
        in_range(what, config.depth, 1..=self.max_depth_for(config))?;
        Ok(config.depth.next_power_of_two() * per_request)
    }

    /// Whether a WR's share of the ring holds a masked compare-and-swap of 8 bytes. It does except
    /// on an RC queue with one WQEBB for each WR, whose ring is not doubled for a rare request.
    pub(super) fn fits_masked_swap(&self, config: &SendConfig) -> bool {
        let len =
            self.header_segments * SEND_WQE_DS + wqe_masked_cs64_seg::BYTES + wqe_data_seg::BYTES;
        self.blocks_per_request(config).is_ok_and(|blocks| len <= blocks * SEND_WQE_BB)
    }

    /// The `atomic_mode` of a QP or DCT, given its `rae`.
    pub(super) fn atomic_mode(&self, serves_atomics: bool) -> u8 {
        match (serves_atomics, self.masked_atomics) {
            // ASSUMED: an RC QP that serves no atomics can still send masked ones.
            (false, _) => 0,
            (true, false) => AtomicMode::IB_SPEC.0,
            (true, true) => AtomicMode::UP_TO_8B.0,
        }
    }

    /// Rounded up to a power of two, as the ring is.
    fn blocks_per_request(&self, config: &SendConfig) -> Result<usize> {
        in_range("a send queue's max_inline", config.max_inline, 0..=self.max_inline)?;
        in_range("a send queue's max_segments", config.max_segments, 1..=self.max_segments)?;
        let len = (self.header_segments + config.data_segments()) * SEND_WQE_DS;
        Ok(len.div_ceil(SEND_WQE_BB).next_power_of_two())
    }
}
