//! What a function's firmware offers RDMA.

use cxpmd_prm::{SEND_WQE_DS, atomic_caps, cmd_hca_cap as general, roce_cap, wqe_ctrl_seg_dci};

use super::WindowPool;
use super::gids::GidTable;
use super::transport_limits::{MAX_BLOCKS, TransportLimits, has_atomics};
use crate::error::{Error, Result};
use crate::resources::Function;

/// A CQ's consumer index has 24 bits, of which the owner bit needs one.
const MAX_CQ_ENTRIES: usize = 1 << 23;
/// The bit of `roce_version` for RoCEv2.
const ROCE_V2: u32 = 1 << 2;
/// Log2 of the largest power of two that a data segment's 31-bit byte count holds.
const LOG_MAX_SEGMENT: u32 = 30;

/// The RDMA limits of one function, as its firmware states them.
#[doc(alias = "ibv_device_attr")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RdmaLimits {
    /// The most queue pairs, initiators and targets together. The firmware uses a few itself.
    pub max_qp: usize,
    /// The most bytes of a message, and so of a buffer or a span.
    #[doc(alias = "max_msg_sz")]
    pub max_message: usize,
    /// The largest [`ReceiveConfig::depth`](super::ReceiveConfig::depth).
    #[doc(alias = "max_srq_wr")]
    pub max_receive_depth: usize,
    /// The largest [`ReceiveConfig::max_segments`](super::ReceiveConfig::max_segments).
    #[doc(alias = "max_srq_sge")]
    pub max_receive_segments: usize,
    /// The largest capacity of a [`CompletionQueue`](super::CompletionQueue).
    #[doc(alias = "max_cqe")]
    pub max_cq_capacity: usize,
    /// The size of the GID table: the most addresses of the port, the link-local one included.
    #[doc(alias = "gid_tbl_len")]
    pub max_addresses: usize,
    /// Whether it has the Dynamically Connected transport.
    pub dc: bool,
    /// The most streams of an initiator; 1 if the card has no DCI streams.
    #[doc(alias = "max_log_num_concurent")]
    pub max_streams: usize,
    /// The most that [`DciConfig::errored_streams`](super::DciConfig::errored_streams) can be. If
    /// that is 1, an error on any stream stops all.
    #[doc(alias = "max_log_num_errored")]
    pub max_errored_streams: usize,
    /// Whether RC has atomic operations.
    #[doc(alias = "atomic_cap")]
    pub rc_atomics: bool,
    /// Whether DC has atomic operations.
    pub dc_atomics: bool,
    /// The limits of an RC queue pair.
    pub rc: TransportLimits,
    /// Those of a DC initiator, alone or in a pool, if there is DC.
    pub dci: Option<TransportLimits>,
    /// The most windows of one [`WindowPool`]; 0 if the firmware has no memory windows.
    #[doc(alias = "max_mw")]
    pub max_windows: usize,
    /// Whether [`Access::RELAXED_ORDERING`](super::Access::RELAXED_ORDERING) has any effect on
    /// writes.
    pub relaxed_ordering: bool,
    /// Whether all memory has it, since the firmware refuses a key without it.
    #[doc(alias = "mkc_order_write_after_write_ro_only")]
    pub requires_relaxed_ordering: bool,
}

impl RdmaLimits {
    /// Whether either transport has atomic operations.
    pub(super) fn has_atomics(&self) -> bool {
        self.rc_atomics || self.dc_atomics
    }

    /// It is an error if the function has no RoCEv2.
    pub(crate) fn of(function: &Function) -> Result<Self> {
        let all = function.capabilities();
        let (caps, name) = (&all.general, function.name());
        if !caps.has(general::ROCE) || GidTable::size(function) == 0 {
            return Err(Error::Unsupported(format!(
                "RoCE is turned off on {name}; the administrator of its PF can turn it on, with \
                 `devlink port function set … roce enable` for a VF or ROCE_CONTROL in mlxconfig"
            )));
        }
        if all.roce.get(roce_cap::ROCE_VERSION) & ROCE_V2 == 0 || !caps.has(general::CQE_VERSION) {
            let lack = format!("the firmware of {name} lacks RoCEv2 or version 1 CQEs; update it");
            return Err(Error::Unsupported(lack));
        }
        let dc = caps.has(general::DCT);
        let stream_ids = wqe_ctrl_seg_dci::DCI_STREAM_CHANNEL_ID.max() as usize + 1;
        let streams = |field| if dc { caps.count(field).min(stream_ids) } else { 1 };
        // Resetting one stream needs the QPC extension. Without it, any error must stop the whole
        // DCI.
        let resets_streams = caps.has(general::QPC_EXTENSION);
        let receive_ring =
            caps.count(general::LOG_MAX_SRQ_SZ).min(caps.count(general::LOG_MAX_CQ_SZ));
        let receive_wqe = caps.get(general::MAX_WQE_SZ_RQ) as usize / SEND_WQE_DS;
        let rc = TransportLimits::rc(function);
        let has_windows =
            caps.has(general::IMAICL) && !caps.has(general::UMR_INDIRECT_MKEY_DISABLED);
        Ok(Self {
            max_qp: caps.count(general::LOG_MAX_QP),
            max_message: 1 << caps.get(general::LOG_MAX_MSG).min(LOG_MAX_SEGMENT),
            max_receive_depth: receive_ring.min(MAX_BLOCKS) - 1,
            max_receive_segments: receive_wqe.saturating_sub(1),
            max_cq_capacity: caps.count(general::LOG_MAX_CQ_SZ).min(MAX_CQ_ENTRIES),
            max_addresses: GidTable::size(function),
            dc,
            max_streams: streams(general::LOG_MAX_DCI_STREAM_CHANNELS),
            max_errored_streams: if resets_streams {
                streams(general::LOG_MAX_DCI_ERRORED_STREAMS)
            } else {
                1
            },
            rc_atomics: has_atomics(function, atomic_caps::ATOMIC_SIZE_QP),
            dc_atomics: dc && has_atomics(function, atomic_caps::ATOMIC_SIZE_DC),
            rc,
            dci: dc.then(|| TransportLimits::dc(function)),
            max_windows: if has_windows { WindowPool::most_for(&rc) } else { 0 },
            relaxed_ordering: function.key_ordering.writes,
            requires_relaxed_ordering: function.key_ordering.is_required,
        })
    }
}
