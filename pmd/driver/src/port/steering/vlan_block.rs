//! Covering the VLAN ids that a filter refuses with few flow table entries.
//!
//! One entry matches an aligned block of ids whose size is a power of two. To let only ids 0 and 5
//! through, the refused blocks are 1, 2-3, 4, 6-7, 8-15, 16-31 and so on, up to 2048-4095.

use std::collections::BTreeSet;

use cxpmd_prm::fte_match_set_lyr_2_4 as headers;

use super::matching::Match;

const VLAN_BITS: u32 = headers::FIRST_VID.width as u32;

/// The VLAN ids that one value and mask match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VlanBlock {
    first: u16,
    len: u16,
}

impl VlanBlock {
    /// The frames that are tagged with one of its ids.
    pub fn frames(self) -> Match {
        Match::ANY.tagged().masked(headers::FIRST_VID, self.first, !(self.len - 1))
    }

    /// The blocks whose [`Self::is_refused`] can change when `id` is added or removed: for each
    /// size, the one that holds it and its sibling.
    pub fn near(id: u16) -> impl Iterator<Item = Self> {
        let halves = move |len: u16| [id, id ^ len].map(|id| Self { first: id & !(len - 1), len });
        (0..VLAN_BITS).flat_map(move |log| halves(1 << log))
    }

    /// Whether it needs a drop entry: it holds no wanted id, but its sibling does, so no larger
    /// block covers it.
    pub fn is_refused(self, wanted: &BTreeSet<u16>) -> bool {
        // Id 0 is no VLAN: its tag carries only a priority.
        let has_wanted =
            |first| first == 0 || wanted.range(first..first + self.len).next().is_some();
        !has_wanted(self.first) && has_wanted(self.first ^ self.len)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn refused(wanted: &BTreeSet<u16>) -> BTreeSet<VlanBlock> {
        let near = wanted.iter().copied().chain([0]).flat_map(VlanBlock::near);
        near.filter(|block| block.is_refused(wanted)).collect()
    }

    proptest! {
        #[test]
        fn blocks_cover_just_the_other_ids_once_and_change_only_near_a_new_one(
            mut wanted in prop::collection::btree_set(prop_oneof![0..32u16, 0..4096u16], 0..40),
            new in 0..4096u16,
        ) {
            let (blocks, mut covered) = (refused(&wanted), Vec::new());
            blocks.iter().for_each(|block| covered.extend(block.first..block.first + block.len));
            prop_assert!(covered.into_iter().eq((1..4096).filter(|id| !wanted.contains(id))));
            wanted.insert(new);
            prop_assert!((&blocks ^ &refused(&wanted)).is_subset(&VlanBlock::near(new).collect()));
        }
    }
}
