//! A port's statistics: what its queues counted, and its lost frames by cause.

use std::ops::Sub;

use super::{RxStats, TxStats};

/// What a port has counted since it was opened, through any stops and starts.
#[doc(alias = "rte_eth_stats")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortStats {
    /// The counters of each receive queue that it has, or has had.
    pub rx_queues: Vec<RxStats>,
    /// The counters of each send queue that it has, or has had.
    pub tx_queues: Vec<TxStats>,
    /// The frames that were lost on their way in.
    pub drops: Drops,
}

impl PortStats {
    /// The sum over all receive queues.
    pub fn rx(&self) -> RxStats {
        self.rx_queues.iter().copied().sum()
    }

    /// The sum over all send queues.
    pub fn tx(&self) -> TxStats {
        self.tx_queues.iter().copied().sum()
    }
}

/// The frames that came for a port and did not reach the application. Each is counted under
/// exactly one cause. A count that the function cannot read is `None`.
#[doc(alias("imissed", "out_of_buffer"))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drops {
    /// The queue's ring was full, because the application did not poll it fast enough.
    pub ring_full: u64,
    /// The queue had no buffer, because the pool had none to refill it with.
    ///
    /// The card has one counter, `out_of_buffer`, for this and `ring_full`. It is read at least
    /// once a second. The increase is counted here if a refill failed in that time or the pool is
    /// still empty, and as `ring_full` otherwise.
    pub pool_empty: u64,
    /// No filter or rule took them, or the port was stopped.
    pub no_rule: Option<u64>,
    /// A flow rule dropped them.
    pub by_rule: Option<u64>,
    /// They were longer than the MTU or than their buffers.
    pub too_long: Option<u64>,
    /// Their frame check sequence was wrong.
    pub bad_crc: Option<u64>,
    /// The physical port's own buffer was full, as when the PCIe link is too slow.
    pub congestion: Option<u64>,
    /// They were still in their queue when it was stopped or dropped.
    pub unread: u64,
    /// They were steered to a queue that was stopped with [`RxQueue::stop`](crate::RxQueue::stop).
    /// Firmware that cannot count these apart counts them as `ring_full`.
    pub queue_stopped: u64,
}

impl Drops {
    /// Each cause in words, with its count.
    pub fn causes(&self) -> Vec<(&'static str, Option<u64>)> {
        vec![
            ("ring full", Some(self.ring_full)),
            ("pool empty", Some(self.pool_empty)),
            ("no matching rule", self.no_rule),
            ("dropped by rule", self.by_rule),
            ("too long", self.too_long),
            ("bad CRC", self.bad_crc),
            ("port congestion", self.congestion),
            ("unread at stop", Some(self.unread)),
            ("queue stopped", Some(self.queue_stopped)),
        ]
    }

    /// The sum of the counts that can be read.
    pub fn total(&self) -> u64 {
        self.causes().into_iter().filter_map(|(_, count)| count).fold(0, u64::saturating_add)
    }
}

/// What was lost between two readings.
impl Sub for Drops {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        let since = |count: fn(&Self) -> Option<u64>| {
            count(&self).map(|now| now.saturating_sub(count(&earlier).unwrap_or(0)))
        };
        Self {
            ring_full: self.ring_full.saturating_sub(earlier.ring_full),
            pool_empty: self.pool_empty.saturating_sub(earlier.pool_empty),
            no_rule: since(|drops| drops.no_rule),
            by_rule: since(|drops| drops.by_rule),
            too_long: since(|drops| drops.too_long),
            bad_crc: since(|drops| drops.bad_crc),
            congestion: since(|drops| drops.congestion),
            unread: self.unread.saturating_sub(earlier.unread),
            queue_stopped: self.queue_stopped.saturating_sub(earlier.queue_stopped),
        }
    }
}
