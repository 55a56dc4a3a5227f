//! A port's counts, in the terms in which they are shown.

use std::ops::Sub;
use std::time::Instant;

use cxpmd::{PortStats, RxStats, TxStats, emu};

/// Dropped frames by cause. A count that the device cannot give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drops(Vec<(&'static str, Option<u64>)>);

impl Drops {
    /// No receive buffer was posted.
    pub const OUT_OF_BUFFER: &str = "out of buffer";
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
    pub(super) rx_queues: Vec<RxStats>,
    pub(super) tx_queues: Vec<TxStats>,
    /// For each send queue, the packets that were still waiting for it at a stop.
    pub(super) unsent: Vec<u64>,
    rx_drops: Drops,
    pub(super) taken: Instant,
}

impl Counters {
    /// The model fills in what a VF cannot read of itself, so that no frame of a capture goes
    /// missing without a word.
    pub(super) fn new(port: PortStats, unsent: Vec<u64>, model: Option<emu::Stats>) -> Self {
        let drops = port.drops;
        let too_long = drops.too_long.or(model.as_ref().map(|model| model.dropped_too_long));
        let mut causes = vec![
            (Drops::OUT_OF_BUFFER, Some(drops.ring_full + drops.pool_empty)),
            (Drops::TOO_LONG, too_long),
            ("no rule", drops.no_rule.or(model.as_ref().map(|model| model.dropped_no_rule))),
            (Drops::BAD_CRC, drops.bad_crc),
        ];
        causes.extend(model.map(|model| ("other address", Some(model.dropped_not_addressed))));
        let PortStats { rx_queues, tx_queues, .. } = port;
        Self { rx_queues, tx_queues, unsent, rx_drops: Drops(causes), taken: Instant::now() }
    }

    /// What was counted after `earlier`, on the same open port.
    pub fn since(&self, earlier: &Self) -> Self {
        fn each<T: Copy + Sub<Output = T>>(now: &[T], earlier: &[T]) -> Vec<T> {
            now.iter().zip(earlier).map(|(&now, &earlier)| now - earlier).collect()
        }
        Self {
            rx_queues: each(&self.rx_queues, &earlier.rx_queues),
            tx_queues: each(&self.tx_queues, &earlier.tx_queues),
            unsent: each(&self.unsent, &earlier.unsent),
            rx_drops: self.rx_drops.since(&earlier.rx_drops),
            taken: self.taken,
        }
    }

    /// What arrived.
    pub fn rx(&self) -> Flow {
        let RxStats { packets, bytes, .. } = self.rx_queues.iter().copied().sum();
        Flow { packets, bytes, drops: self.rx_drops.clone() }
    }

    /// What was to leave.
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
