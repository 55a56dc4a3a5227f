//! The size of a send queue: in WRs for the application, and in WQEBBs for the card.

use cxpmd_prm::{SEND_WQE_BB, SEND_WQE_DS, cmd_hca_cap, wqe_ctrl_seg, wqe_inline_seg};

use crate::error::{Result, in_range};
use crate::rdma::Domain;
use crate::rdma::path::AV_SEGMENTS;

/// The size of a send queue and of its requests, as in verbs' `ibv_qp_cap`.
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
    /// The most WQE segments that a WR's inline data, SGEs or atomic operands take.
    pub(in crate::rdma) fn data_segments(&self) -> usize {
        /// The operands, and the data segment for the result.
        const ATOMIC_SEGMENTS: usize = 2;
        let inlined = (wqe_inline_seg::BYTES + self.max_inline).div_ceil(SEND_WQE_DS);
        inlined.max(self.max_segments).max(ATOMIC_SEGMENTS)
    }

    /// The ring's size in WQEBBs, or an error if the card cannot have a queue this large.
    pub(in crate::rdma) fn checked_blocks(&self, domain: &Domain, is_dc: bool) -> Result<usize> {
        let caps = &domain.function().capabilities().general;
        let cap = if is_dc { cmd_hca_cap::MAX_WQE_SZ_SQ_DC } else { cmd_hca_cap::MAX_WQE_SZ_SQ };
        let segments = (caps.get(cap) as usize / SEND_WQE_DS).min(wqe_ctrl_seg::DS.max() as usize);
        // The control segment, the remote address segment, and for DC the AV.
        let headers = 2 + if is_dc { AV_SEGMENTS } else { 0 };
        let max_sge = segments.saturating_sub(headers);
        let max_inline = (max_sge * SEND_WQE_DS).saturating_sub(wqe_inline_seg::BYTES);
        in_range("a send queue's max_inline", self.max_inline, 0..=max_inline)?;
        in_range("a send queue's max_segments", self.max_segments, 1..=max_sge)?;
        let per_request = Self { depth: 1, ..self.clone() }.blocks(headers);
        let what = "the depth of a send queue with this max_inline and max_segments";
        in_range(what, self.depth, 1..=domain.limits.max_send_blocks / per_request)?;
        Ok(self.blocks(headers))
    }

    /// The WQEBBs that `depth` of the largest WQEs take. A ring of this size cannot overflow, so
    /// posting counts only WRs and never checks for room in the ring.
    fn blocks(&self, header_segments: usize) -> usize {
        let per_wqe =
            ((header_segments + self.data_segments()) * SEND_WQE_DS).div_ceil(SEND_WQE_BB);
        (self.depth.next_power_of_two() * per_wqe).next_power_of_two()
    }
}
