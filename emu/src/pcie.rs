//! The card's PCIe link.

use std::str::FromStr;

use cxpmd_vfio::{PcieLink, PcieSlot};

/// By generation, from the first.
const MEGATRANSFERS: [u32; 4] = [2500, 5000, 8000, 16_000];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pcie {
    generation: u8,
    width: u8,
}

impl Pcie {
    /// The most that the card can do.
    pub const CAPABLE: Self = Self { generation: 4, width: 16 };

    /// As the link's capability and status registers have it.
    pub fn register(self) -> u32 {
        u32::from(self.width) << 4 | u32::from(self.generation)
    }

    /// What a host would say of a card that has trained so.
    pub fn slot(self) -> PcieSlot {
        let link =
            |it: Self| PcieLink::new(MEGATRANSFERS[usize::from(it.generation) - 1], it.width);
        PcieSlot::new(link(Self::CAPABLE), link(self))
    }
}

impl FromStr for Pcie {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('x').map(|(generation, width)| (generation.parse(), width.parse())) {
            Some((Ok(generation @ 1..=4), Ok(width @ (1 | 2 | 4 | 8 | 16)))) => {
                Ok(Self { generation, width })
            }
            _ => Err("expected a generation from 1 to 4 and 1, 2, 4, 8 or 16 lanes, as in 3x8"),
        }
    }
}
