//! The physical port and the function's vport, which Ethernet and RoCE share.

pub mod cable;
pub mod cage;
pub mod headers;
pub mod link;
pub mod module;
pub mod options;
pub mod phy;
pub mod priority;
pub mod traffic;
pub mod vport;

use std::time::Duration;

use self::link::Link;
use self::priority::{MacControl, PRIORITIES, Priorities};
use self::traffic::{Mac, Tally, Traffic};
use crate::profile::Profile;

pub(crate) const PORT_NUMBER: u8 = 1;
pub(crate) const FCS_LEN: usize = 4;
/// An MTU is the length of the longest frame, with its FCS.
pub(crate) const DEFAULT_MTU: usize = 1522;
pub(crate) const MIN_MTU: usize = 64;
/// Linux shows this as a maximum of 9,978.
pub(crate) const MAX_MTU: usize = 10_000;
/// The port's MTU as a VF sees it: its PF is taken to allow jumbo frames.
const MTU_UNDER_A_VF: usize = 9022;
/// The longest frame, with its check sequence, of each class of size.
const SIZE_LIMITS: [usize; 10] = [64, 127, 255, 511, 1023, 1518, 2047, 4095, 8191, 10_239];

pub(crate) struct Port {
    pub mac: Mac,
    pub link: Link,
    pub mtu: usize,
    pub priorities: Priorities,
    pub counters: PortCounters,
    pub corruption: Corruption,
}

/// Which frames arrive with a bad check sequence.
#[derive(Clone, Copy, Default)]
pub(crate) struct Corruption {
    /// How many of the next frames are corrupted.
    pub next: u64,
    /// The fraction of later frames that is.
    pub chance: f64,
    pub seed: u64,
}

impl Corruption {
    /// Whether the frame with this sequence number on the wire is corrupted. The chance depends on
    /// `place` and the seed alone, since a frame that waits for a buffer is asked about again.
    #[inline]
    pub fn corrupts(&mut self, place: u64) -> bool {
        if self.next > 0 {
            self.next -= 1;
            return true;
        }
        // Scrambled twice, so that neighbouring seeds and places give unrelated results.
        let mixed = || fastrand::Rng::with_seed(self.seed).u64(..) ^ place;
        self.chance > 0.0 && fastrand::Rng::with_seed(mixed()).fork().f64() < self.chance
    }
}

#[derive(Default)]
pub(crate) struct PortCounters {
    pub received: Traffic,
    pub sent: Traffic,
    /// The same frames by priority, without MAC control frames.
    pub received_at: [Tally; PRIORITIES],
    pub sent_at: [Tally; PRIORITIES],
    pub mac_control: MacControl,
    pub too_long: u64,
    pub bad_crc: u64,
    /// Received frames by the first of [`SIZE_LIMITS`] that they are within.
    pub by_size: [u64; SIZE_LIMITS.len()],
}

impl PortCounters {
    #[inline]
    fn count_received(&mut self, frame: &[u8]) {
        self.received.count(frame);
        if let Some(class) = SIZE_LIMITS.iter().position(|&limit| frame.len() + FCS_LEN <= limit) {
            self.by_size[class] += 1;
        }
    }
}

impl Port {
    pub fn new(profile: &Profile, mac: Mac, link: Link) -> Self {
        let mtu = if profile.pci.is_vf { MTU_UNDER_A_VF } else { DEFAULT_MTU };
        let (priorities, counters, corruption) = Default::default();
        Self { mac, link, mtu, priorities, counters, corruption }
    }

    /// The port belongs to the card, so resetting a function leaves its counters running.
    /// ASSUMED: that it keeps its link, flow control and trust too.
    pub fn after_reset(&mut self, profile: &Profile) -> Self {
        let (priorities, counters) = (self.priorities.clone(), std::mem::take(&mut self.counters));
        Self {
            corruption: self.corruption,
            priorities,
            counters,
            ..Self::new(profile, self.mac, self.link.clone())
        }
    }

    #[inline]
    pub fn count_received(&mut self, frame: &[u8]) {
        self.counters.count_received(frame);
        self.counters.received_at[self.priorities.of(frame)].count(frame);
    }

    #[inline]
    pub fn count_sent(&mut self, frame: &[u8]) {
        self.counters.sent.count(frame);
        self.counters.sent_at[self.priorities.of(frame)].count(frame);
    }

    #[cold]
    pub fn take_mac_control(&mut self, frame: &[u8], now: Duration) {
        self.counters.count_received(frame);
        if let Some(link) = self.link.agreement() {
            self.counters.mac_control.take(frame, self.priorities.receiving, link.rate.mbps, now);
        }
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.link.is_up()
    }
}
