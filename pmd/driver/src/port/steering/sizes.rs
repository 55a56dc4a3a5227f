//! How large flow tables are made.

use cxpmd_prm::flow_table_prop_layout;

use super::entry::FlowDirection;
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::Capabilities;

/// A new table has this many indices for each entry, if the card allows.
const SPACING: usize = 32;
/// With fewer indices than this for each entry, a table is replaced by a larger one.
const LEAST_SPACING: usize = 4;
/// The size of the tables that Linux makes for the rules of ethtool and of verbs.
pub(super) const USUAL: usize = 1 << 16;
/// The next size that firmware has a pool of. A table gets it while it has so `FEW` entries that
/// copying them is cheap, and then takes a quarter of a million with no further copy.
const LARGE: usize = 1 << 20;
const FEW: usize = 64;
/// That pool has 16 tables, for both directions and for the copies that replace them.
const MAX_LARGE_TABLES: usize = 4;
/// Far above any use; the firmware takes host memory for a table.
const MAX_LOG_SIZE: u32 = 21;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    most: usize,
    grows_early: bool,
}

impl Sizes {
    /// For a direction that has so many `large` tables.
    pub fn new(caps: &Capabilities, direction: FlowDirection, large: usize) -> Self {
        let log = direction.offers(caps, flow_table_prop_layout::LOG_MAX_FT_SIZE);
        Self { most: 1 << log.min(MAX_LOG_SIZE), grows_early: large < MAX_LARGE_TABLES }
    }

    /// That of a new table.
    pub fn of(self, entries: usize) -> usize {
        let size = match self.least(entries) {
            ..=USUAL => USUAL,
            _ => (entries * SPACING).next_power_of_two().max(LARGE),
        };
        size.min(self.most)
    }

    pub fn outgrows(self, entries: usize, size: usize) -> bool {
        size < self.least(entries).min(self.most)
    }

    fn least(self, entries: usize) -> usize {
        (entries * LEAST_SPACING).max(if self.grows_early && entries > FEW { LARGE } else { 0 })
    }

    /// An error if `entries` would fill more than half of the largest table.
    pub fn check(self, entries: usize) -> Result<()> {
        let most = self.most / 2;
        if entries <= most {
            return Ok(());
        }
        let why = format!(
            "the rules and filters need {entries} flow table entries, and this card holds {most}"
        );
        Err(Error::config(ErrorKind::NoSpace, why))
    }
}
