//! The settings in which one queue may differ from the rest of its port.

use std::panic::{RefUnwindSafe, UnwindSafe};

use cxpmd_mem::{Pool, raw};

/// What one receive queue has of its own. See [`PortConfig::rx_queue`](super::PortConfig::rx_queue).
#[doc(alias("rte_eth_rxconf", "rte_eth_rx_queue_setup"))]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RxQueueConfig {
    /// The size of its ring, in place of the port's `rx_descriptors`, and rounded alike.
    pub descriptors: Option<usize>,
    /// The pool that it receives into, in place of the port's.
    pub pool: Option<Pool>,
    /// Whether it is stopped when it is made, until [`RxQueue::start`](super::RxQueue::start).
    #[doc(alias = "rx_deferred_start")]
    pub deferred_start: bool,
}

/// What one send queue has of its own. See [`PortConfig::tx_queue`](super::PortConfig::tx_queue).
#[doc(alias("rte_eth_txconf", "rte_eth_tx_queue_setup"))]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TxQueueConfig {
    /// The size of its ring, in place of the port's `tx_descriptors`, and rounded alike.
    pub descriptors: Option<usize>,
    /// Whether it is stopped when it is made, until [`TxQueue::start`](super::TxQueue::start).
    #[doc(alias = "tx_deferred_start")]
    pub deferred_start: bool,
}

/// Pools are equal if they are clones of one pool.
impl PartialEq for RxQueueConfig {
    fn eq(&self, other: &Self) -> bool {
        let comparable = |Self { descriptors, pool, deferred_start }: &Self| {
            (*descriptors, pool.as_ref().map(raw::pool_number), *deferred_start)
        };
        comparable(self) == comparable(other)
    }
}

impl Eq for RxQueueConfig {}

// `PortConfig` is promised to have these. No panic leaves a pool half changed.
impl UnwindSafe for RxQueueConfig {}
impl RefUnwindSafe for RxQueueConfig {}
