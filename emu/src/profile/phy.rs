//! The cards' link modes.

use cxpmd_prm::LinkModes;

/// What a port can do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PhyAbilities {
    /// Link modes, as the legacy and as the extended fields of `PTYS` have them.
    pub legacy: u32,
    pub extended: u32,
    pub can_disable_autonegotiation: bool,
}

impl PhyAbilities {
    pub fn modes(&self, is_extended: bool) -> LinkModes {
        LinkModes { is_extended, mask: if is_extended { self.extended } else { self.legacy } }
    }

    /// In the newest form that it has.
    pub fn all_modes(&self) -> LinkModes {
        self.modes(self.extended != 0)
    }
}

/// ASSUMED: each card's link modes. These are 1, 10, 25, 40, 50 and 100 Gbit/s.
pub(super) const UP_TO_100G: PhyAbilities =
    PhyAbilities { legacy: 0xf8f1_f0d2, extended: 0x7f2, can_disable_autonegotiation: true };
/// 1, 10 and 25 Gbit/s.
pub(super) const UP_TO_25G: PhyAbilities =
    PhyAbilities { legacy: 0x3800_7012, extended: 0, can_disable_autonegotiation: false };
