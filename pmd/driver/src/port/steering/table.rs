//! The root receive flow table, kept in order as entries come and go.
//!
//! There is one table, because an untrusted VF may have no other. The card tries its indices in
//! order. A flow group is a fixed range of indices whose entries share one mask.
//!
//! Groups are placed far apart, so a new one nearly always finds a gap at its place in the order.
//! If not, its neighbours are moved: each is copied before the original is destroyed. A table that
//! is too small or too fragmented is replaced by a new one, which is filled before it becomes the
//! root. So no frame ever meets a half-made table.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use cxpmd_prm::flow_table_prop_layout;

use super::entry::{self, Entry, Key, Rank};
use super::group::Group;
use super::matching::Match;
use super::spacing::{self, Neighbour};
use crate::control::Object;
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::Capabilities;
use crate::resources::Function;

/// A new table has this many indices for each entry, if the card allows.
const SPACING: usize = 32;
/// With fewer indices than this for each entry, a table is replaced by a larger one.
const LEAST_SPACING: usize = 4;
/// The size of the tables that Linux makes for the rules of ethtool and of verbs.
const MIN_SIZE: usize = 1 << 16;
/// Far above any use; the firmware takes host memory for a table.
const MAX_LOG_SIZE: u32 = 21;

/// What the entries of a group share: their [`Key`] without the match value. A group cannot grow,
/// so several adjacent groups may have the same one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey(Key);

/// A group's key and first index. Places sort in the order of the table.
type Place = (GroupKey, usize);

impl GroupKey {
    fn of(key: &Key) -> Self {
        Self(Key { frames: Match { mask: key.frames.mask, ..Match::ANY }, ..*key })
    }

    /// The places of all groups with this key.
    fn places(self) -> RangeInclusive<Place> {
        (self, 0)..=(self, usize::MAX)
    }

    fn holds_rules(self) -> bool {
        matches!(self.0.rank, Rank::Rule { .. })
    }
}

/// `None` while there are no entries, and then the card has no table either.
#[derive(Default)]
pub(super) struct FlowTable(Option<Layout>);

struct Layout {
    groups: BTreeMap<Place, Group>,
    entries: usize,
    /// How many of its `size` indices are in groups.
    used: usize,
    size: usize,
    object: Arc<Object>,
}

fn max_size(caps: &Capabilities) -> usize {
    1 << caps.receive_table(flow_table_prop_layout::LOG_MAX_FT_SIZE).min(MAX_LOG_SIZE)
}

/// An error if `entries` would fill more than half of the largest table.
pub(super) fn check_size(caps: &Capabilities, entries: usize) -> Result<()> {
    let most = max_size(caps) / 2;
    if entries <= most {
        return Ok(());
    }
    Err(Error::config(
        ErrorKind::NoSpace,
        format!(
            "the rules and filters need {entries} flow table entries, and this card holds {most}"
        ),
    ))
}

impl FlowTable {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |layout| layout.entries)
    }

    /// Adds entries and then removes others, or fails and changes nothing. Both lists are sorted.
    /// Entries are added in table order and removed in reverse, so a broad entry never exists
    /// without the narrower ones that must be tried before it.
    pub fn change(&mut self, function: &Function, added: &[Entry], removed: &[Key]) -> Result<()> {
        if !added.is_empty() {
            let (caps, total) = (function.capabilities(), self.len() + added.len() - removed.len());
            check_size(caps, total)?;
            let least_size = max_size(caps).min(total * LEAST_SPACING);
            let layout = self.0.as_mut().filter(|layout| layout.size >= least_size);
            if !layout.map_or(Ok(false), |layout| layout.add_all(added))? {
                let groups = self.0.iter().flat_map(|layout| layout.groups.values());
                let mut all: Vec<_> = groups.flat_map(Group::entries).collect();
                all.retain(|(key, _)| removed.binary_search(key).is_err());
                all.extend_from_slice(added);
                all.sort_by_key(|(key, _)| *key);
                self.0 = Some(Layout::build(function, &all)?);
                return Ok(());
            }
        }
        if let Some(layout) = &mut self.0 {
            removed.iter().rev().for_each(|key| layout.remove(key));
        }
        self.0.take_if(|layout| layout.entries == 0);
        Ok(())
    }
}

fn runs_by_group_key(entries: &[Entry]) -> impl Iterator<Item = (GroupKey, &[Entry])> {
    let runs = entries.chunk_by(|(one, _), (next, _)| GroupKey::of(one) == GroupKey::of(next));
    runs.map(|run| (GroupKey::of(&run[0].0), run))
}

impl Layout {
    /// Builds a table and makes it the root. Each group gets half as many spare indices as it has
    /// entries. Of the indices outside groups, two thirds are spread before the groups by their
    /// sizes. Most of the last third goes between the rules and the filters, where new rules of low
    /// priority will land.
    fn build(function: &Function, entries: &[Entry]) -> Result<Self> {
        let size = (entries.len() * SPACING).next_power_of_two().max(MIN_SIZE);
        let size = size.min(max_size(function.capabilities()));
        let object = entry::create_table(&function.control, size)?;
        let mut layout = Self { groups: BTreeMap::new(), entries: 0, used: 0, size, object };
        let room = |run: &[Entry]| run.len() + run.len() / 2;
        let filled: usize = runs_by_group_key(entries).map(|(_, run)| room(run)).sum();
        let (third, mut next) = ((size - filled) / 3, 0);
        for (group_key, run) in runs_by_group_key(entries) {
            next += 2 * third * room(run) / filled;
            let start = next + if group_key.holds_rules() { 0 } else { third - third / 16 };
            layout.add_group(group_key, start..start + room(run))?;
            run.iter().try_for_each(|entry| layout.add(entry))?;
            next += room(run);
        }
        entry::make_root(&layout.object)?;
        Ok(layout)
    }

    /// Adds all of `entries` or none. False if they find no room.
    fn add_all(&mut self, entries: &[Entry]) -> Result<bool> {
        let mut outcome = self.make_room(entries);
        if let Ok(true) = outcome {
            outcome = entries.iter().try_for_each(|entry| self.add(entry)).map(|()| true);
        }
        if !matches!(outcome, Ok(true)) {
            entries.iter().rev().for_each(|(key, _)| self.remove(key));
            self.groups.retain(|_, group| !group.is_empty());
            self.used = self.groups.values().map(|group| group.indices.len()).sum();
        }
        outcome
    }

    /// Creates groups until each of `entries` has a free index. False if that takes a new table.
    fn make_room(&mut self, entries: &[Entry]) -> Result<bool> {
        for of_rank in entries.chunk_by(|(one, _), (next, _)| one.rank == next.rank) {
            let needs: Vec<_> =
                runs_by_group_key(of_rank).map(|(group_key, run)| (group_key, run.len())).collect();
            let (first, last) = (needs[0].0, needs[needs.len() - 1].0);
            // The groups of one new rule are placed as one, or each would crowd the next.
            let is_new = self.groups.range((first, 0)..=(last, usize::MAX)).next().is_none();
            if is_new && first.holds_rules() {
                let len = needs.iter().map(|(_, len)| len).sum();
                let Some(mut start) = self.find_room((first, 0), len)? else { return Ok(false) };
                for (group_key, len) in needs {
                    self.add_group(group_key, start..start + len)?;
                    start += len;
                }
                continue;
            }
            for (group_key, needed) in needs {
                if !self.grow(group_key, needed)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Adds a group for `group_key` unless its groups have `needed` free indices. False if that
    /// takes a new table.
    fn grow(&mut self, group_key: GroupKey, needed: usize) -> Result<bool> {
        let own = self.groups.range(group_key.places()).map(|(_, group)| group);
        let (free, size) = own
            .fold((0, 0), |(free, size), group| (free + group.room(), size + group.indices.len()));
        if free >= needed {
            return Ok(true);
        }
        // The address filter may grow to thousands of entries. While the table is nearly empty and
        // moves are cheap, make sure that the gap beside it is at least two thirds of its
        // proportional share.
        let has_share = self.wider_side(group_key).0 * self.used * 3 >= size * self.size * 2;
        if matches!(group_key.0.rank, Rank::Filter { .. }) && self.used < spacing::FEW && !has_share
        {
            self.make_way((group_key, 0), needed)?;
        }
        let (width, end) = self.wider_side(group_key);
        // Doubling keeps the groups few, and the card spends a lookup on each. But a gap that is
        // somewhat too small for that is better used than widened.
        let (least, most) = ((needed - free).max(size / 4), (needed - free).max(size));
        let len = if width >= least { most.min(width) } else { most };
        let Some(start) = self.find_room((group_key, end), len)? else { return Ok(false) };
        self.add_group(group_key, start..start + len).map(|()| true)
    }

    /// The wider of the gaps before and after the groups of `group_key`: its width, and 0 or
    /// `usize::MAX` to make a [`Place`] on that side.
    fn wider_side(&self, group_key: GroupKey) -> (usize, usize) {
        let [below, above] = [0, usize::MAX].map(|end| (self.gap_at((group_key, end)).len(), end));
        below.max(above)
    }

    /// The groups below `place` and those above it, from the nearest on.
    fn around(
        &self,
        place: Place,
    ) -> (impl Iterator<Item = Neighbour<Place>>, impl Iterator<Item = Neighbour<Place>>) {
        let describe = move |(&id, group): (&Place, &Group)| {
            let distance = place.0.0.rank.distance_to(&id.0.0.rank);
            Neighbour { id, indices: group.indices.clone(), distance }
        };
        (self.groups.range(..place).rev().map(describe), self.groups.range(place..).map(describe))
    }

    fn gap_at(&self, place: Place) -> Range<usize> {
        let (mut below, mut above) = self.around(place);
        spacing::gap(below.next().as_ref(), above.next().as_ref(), self.size)
    }

    /// The first of `len` free indices at `place`, which is before or after all groups of its key.
    fn find_room(&mut self, place: Place, len: usize) -> Result<Option<usize>> {
        if self.gap_at(place).len() < len && !self.make_way(place, len)? {
            return Ok(None);
        }
        let (gap, (mut below, mut above)) = (self.gap_at(place), self.around(place));
        let position = match [below.next(), above.next()] {
            [Some(own), _] if own.id.0 == place.0 => 0.0,
            [_, Some(own)] if own.id.0 == place.0 => 1.0,
            [below, above] => spacing::position(below.as_ref(), above.as_ref()),
        };
        Ok(Some(gap.start + ((gap.len() - len) as f64 * position).round() as usize))
    }

    /// Spreads out the groups around `place`. False if that cannot free `len` indices there.
    fn make_way(&mut self, place: Place, len: usize) -> Result<bool> {
        let (below, above) = self.around(place);
        let moves = spacing::make_way(below, above, len, self.used, self.size);
        let Some(moves) = moves else { return Ok(false) };
        moves.into_iter().try_for_each(|(from, start)| self.move_group(from, start)).map(|()| true)
    }

    /// Copies the group to `start`, and destroys the original. No other group lies between the two,
    /// so a frame gets the same treatment from either.
    // ASSUMED: two groups of a table may hold equal entries, of which only the first acts.
    fn move_group(&mut self, from: Place, start: usize) -> Result<()> {
        let (group_key, old) = (from.0, &self.groups[&from]);
        let indices = start..start + old.indices.len();
        let mut copy = Group::create(&self.object, indices, &group_key.0.frames.mask)?;
        old.entries().try_for_each(|entry| copy.add(&self.object, &entry))?;
        self.groups.insert((group_key, start), copy);
        self.groups.remove(&from);
        Ok(())
    }

    fn add_group(&mut self, group_key: GroupKey, indices: Range<usize>) -> Result<()> {
        let group = Group::create(&self.object, indices, &group_key.0.frames.mask)?;
        self.used += group.indices.len();
        self.groups.insert((group_key, group.indices.start), group);
        Ok(())
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let mut own =
            self.groups.range_mut(GroupKey::of(&entry.0).places()).map(|(_, group)| group);
        own.find(|group| group.room() > 0).expect("room was made").add(&self.object, entry)?;
        self.entries += 1;
        Ok(())
    }

    fn remove(&mut self, key: &Key) {
        let mut own = self.groups.range_mut(GroupKey::of(key).places());
        let found = own.find_map(|(&place, group)| group.remove(key).then_some((place, group)));
        let Some((place, group)) = found else { return };
        self.entries -= 1;
        if group.is_empty() {
            self.used -= group.indices.len();
            self.groups.remove(&place);
        }
    }
}
