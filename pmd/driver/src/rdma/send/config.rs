//! The size of a send queue and of its requests.

use cxpmd_prm::{SEND_WQE_DS, wqe_inline_seg};

/// The size of a send queue and of its requests, as in verbs' `ibv_qp_cap`.
/// [`TransportLimits`](crate::rdma::TransportLimits) has the largest values.
#[doc(alias = "ibv_qp_cap")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SendConfig {
    /// How many requests may be outstanding, rounded up to a power of two. The default is 128.
    #[doc(alias = "max_send_wr")]
    pub depth: usize,
    /// The most bytes that a request inlines. The default is 64.
    #[doc(alias = "max_inline_data")]
    pub max_inline: usize,
    /// The most buffers or spans (SGEs) in one request. The default is 4.
    #[doc(alias = "max_send_sge")]
    pub max_segments: usize,
}

impl Default for SendConfig {
    fn default() -> Self {
        Self { depth: 128, max_inline: 64, max_segments: 4 }
    }
}

impl SendConfig {
    /// The most WQE segments that a WR's inline data, SGEs or atomic operands take. A masked
    /// compare-and-swap of 8 bytes may need one more; see `TransportLimits::fits_masked_swap`.
    pub(in crate::rdma) fn data_segments(&self) -> usize {
        /// The operands, and the data segment for the result.
        const ATOMIC_SEGMENTS: usize = 2;
        let inlined = (wqe_inline_seg::BYTES + self.max_inline).div_ceil(SEND_WQE_DS);
        inlined.max(self.max_segments).max(ATOMIC_SEGMENTS)
    }
}
