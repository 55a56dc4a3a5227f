//! A port's counters, grouped as testpmd shows them.

use std::iter;
use std::ops::Sub;
use std::time::Instant;

use cxpmd::{PortStats, RxStats, TxStats, emu};

/// Dropped frames by cause. A count that the device cannot give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drops(Vec<(&'static str, Option<u64>)>);

impl Drops {
    /// The causes for which a frame found no room, which testpmd calls missed.
    pub const NO_ROOM: [&str; 3] = ["ring full", "pool empty", "port congestion"];
    /// Longer than the port's MTU.
    pub const TOO_LONG: &str = "too long";
    /// A wrong frame check sequence.
    pub const BAD_CRC: &str = "bad CRC";

    /// Each cause with its count.
    pub fn causes(&self) -> &[(&'static str, Option<u64>)] {
        &self.0
    }

    /// The frames known to have been dropped for `cause`.
    pub fn of(&self, cause: &str) -> u64 {
        self.0.iter().filter(|(name, _)| *name == cause).filter_map(|(_, count)| *count).sum()
    }

    /// The frames known to have been dropped.
    pub fn total(&self) -> u64 {
        self.0.iter().filter_map(|(_, count)| *count).sum()
    }

    fn since(&self, earlier: &Self) -> Self {
        let since = |&(cause, count): &(_, Option<u64>)| {
            (cause, count.map(|count| count.saturating_sub(earlier.of(cause))))
        };
        Self(self.0.iter().map(since).collect())
    }
}

/// One direction of a port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flow {
    /// Packets that passed.
    pub packets: u64,
    /// Their bytes, without the check sequence.
    pub bytes: u64,
    /// Those that did not pass.
    pub drops: Drops,
}

/// What a port has counted.
#[derive(Clone, Debug)]
pub struct Counters {
    rx_queues: Vec<RxStats>,
    tx_queues: Vec<TxStats>,
    /// For each send queue, the packets that were still waiting for it at a stop.
    unsent: Vec<u64>,
    /// The bad IP, and TCP or UDP, checksums that `csum` mode saw, and those outside tunnels.
    pub(super) bad_checksums: [u64; 4],
    rx_drops: Drops,
    pub(super) taken: Instant,
}

/// All zero.
impl Default for Counters {
    fn default() -> Self {
        Self::new(PortStats::default(), Vec::new(), None)
    }
}

impl Counters {
    /// `model` supplies the drop counters that a VF or an old card cannot read, so that every frame
    /// of a capture is accounted for.
    pub(super) fn new(port: PortStats, unsent: Vec<u64>, model: Option<emu::Stats>) -> Self {
        let PortStats { rx_queues, tx_queues, mut drops, .. } = port;
        if let Some(model) = &model {
            // A function that cannot read the physical port's counters never learns of the frames
            // that were too long for that port.
            if drops.bad_crc.is_none() {
                let over_buffer: u64 = rx_queues.iter().map(|queue| queue.too_long).sum();
                drops.too_long = Some(model.dropped_too_long + over_buffer);
            }
            drops.by_rule.get_or_insert(model.dropped_by_rule);
            drops.no_rule.get_or_insert(model.dropped_no_rule);
        }
        let mut causes = drops.causes();
        causes.extend(model.map(|model| ("other address", Some(model.dropped_not_addressed))));
        let (rx_drops, taken) = (Drops(causes), Instant::now());
        Self { rx_queues, tx_queues, unsent, bad_checksums: [0; 4], rx_drops, taken }
    }

    /// What was counted after `earlier`, on the same open port.
    pub fn since(&self, earlier: &Self) -> Self {
        /// A restart may have added queues.
        fn each<T: Copy + Default + Sub<Output = T>>(now: &[T], earlier: &[T]) -> Vec<T> {
            let earlier = earlier.iter().copied().chain(iter::repeat(T::default()));
            now.iter().zip(earlier).map(|(&now, earlier)| now - earlier).collect()
        }
        Self {
            rx_queues: each(&self.rx_queues, &earlier.rx_queues),
            tx_queues: each(&self.tx_queues, &earlier.tx_queues),
            unsent: each(&self.unsent, &earlier.unsent),
            bad_checksums: std::array::from_fn(|at| {
                self.bad_checksums[at] - earlier.bad_checksums[at]
            }),
            rx_drops: self.rx_drops.since(&earlier.rx_drops),
            taken: self.taken,
        }
    }

    pub(super) fn received_by(&self, queues: &[usize]) -> RxStats {
        queues.iter().filter_map(|&queue| self.rx_queues.get(queue)).copied().sum()
    }

    /// What a send queue has counted, and all the packets that were dropped on their way to it.
    pub(super) fn sent_by(&self, queue: Option<usize>) -> (TxStats, u64) {
        let stats = queue.and_then(|queue| self.tx_queues.get(queue)).copied().unwrap_or_default();
        let unsent = queue.and_then(|queue| self.unsent.get(queue)).unwrap_or(&0);
        (stats, stats.dropped() + unsent)
    }

    /// The receive side.
    pub fn rx(&self) -> Flow {
        let RxStats { packets, bytes, .. } = self.rx_queues.iter().copied().sum();
        Flow { packets, bytes, drops: self.rx_drops.clone() }
    }

    /// The send side.
    pub fn tx(&self) -> Flow {
        let sum: TxStats = self.tx_queues.iter().copied().sum();
        let drops = Drops(vec![
            ("unsent at stop", Some(self.unsent.iter().sum())),
            (Drops::TOO_LONG, Some(sum.too_long)),
            ("too short", Some(sum.too_short)),
            ("bad offload", Some(sum.bad_offload)),
        ]);
        Flow { packets: sum.packets, bytes: sum.bytes, drops }
    }

    /// Times that a receive ring could not be refilled.
    pub fn pool_empty(&self) -> u64 {
        self.rx_queues.iter().map(|queue| queue.pool_empty).sum()
    }
}
