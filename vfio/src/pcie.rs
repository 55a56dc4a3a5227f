//! How much a function's path to the host can carry.

use std::fmt;

use crate::PciAddress;

/// The speed and width of a PCIe link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PcieLink {
    /// Millions of transfers a second on each lane: 16,000 for PCIe 4.
    pub megatransfers: u32,
    /// Its lanes.
    pub width: u8,
}

impl PcieLink {
    /// A link of `width` lanes at this speed.
    pub const fn new(megatransfers: u32, width: u8) -> Self {
        Self { megatransfers, width }
    }

    /// What it carries each way after line coding, in Mbit/s, rounded as Linux does.
    pub fn mbps(self) -> u64 {
        let (payload, coded) = match self.megatransfers {
            ..8000 => (8, 10),
            8000..64_000 => (128, 130),
            _ => (1, 1),
        };
        u64::from(self.megatransfers) * payload / coded * u64::from(self.width)
    }
}

/// As in `63.008 Gb/s (8 GT/s x8)`.
impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mbps, speed) = (self.mbps(), f64::from(self.megatransfers) / 1000.0);
        write!(f, "{}.{:03} Gb/s ({speed} GT/s x{})", mbps / 1000, mbps % 1000, self.width)
    }
}

/// A card's PCIe link, and the slowest link between it and the host. It prints as one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PcieSlot {
    /// The most that the card can do.
    pub capable: PcieLink,
    /// The slowest link on the way, as it has trained.
    pub available: PcieLink,
    /// The bridge that has that link, if it is slower than the card's own.
    pub limiting_bridge: Option<PciAddress>,
}

impl PcieSlot {
    /// A card whose own link, which has `trained` so, is the slowest.
    pub const fn new(capable: PcieLink, trained: PcieLink) -> Self {
        Self { capable, available: trained, limiting_bridge: None }
    }

    /// Whether the way to the host carries less than the card could.
    pub fn is_limited(&self) -> bool {
        self.available.mbps() < self.capable.mbps()
    }
}

impl fmt::Display for PcieSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { capable, available, limiting_bridge } = self;
        if !self.is_limited() {
            return write!(f, "the PCIe link carries {available}, all that the card can");
        }
        match limiting_bridge {
            Some(bridge) => write!(f, "the PCIe link of the bridge {bridge} carries {available}")?,
            None => write!(f, "the PCIe link trained at {available}")?,
        }
        write!(f, ", below the card's {capable}; for full speed, use a faster or wider slot")
    }
}
