//! One flow table, kept in order as entries come and go.
//!
//! The card tries its indices in order. A flow group is a fixed range of indices whose entries share
//! one mask.
//!
//! Groups are placed far apart, so a new one nearly always finds a gap at its place in the order.
//! If not, its neighbours are moved: each is copied before the original is destroyed. A table that
//! is too small or too fragmented takes nothing more, and its owner builds another.

use std::collections::BTreeMap;
use std::mem;
use std::ops::{Range, RangeInclusive};

use super::commands::{Table, TableShape};
use super::entry::{Entry, Key, Rank};
use super::group::Group;
use super::matching::Packed;
use super::spacing::{self, Neighbour};
use crate::control::{Control, Object, ObjectBuilder};
use crate::error::Result;

/// What the entries of a group share: their [`Key`] without the match value. A group cannot grow,
/// so several adjacent groups may have the same one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    rank: Rank,
    order: (bool, u8, bool),
    mask: Packed,
}

/// A group's key and first index. Places sort in the order of the table.
type Place = (GroupKey, usize);

impl GroupKey {
    fn of(key: &Key) -> Self {
        let order = (key.twin, key.hash_level, key.is_whole);
        Self { rank: key.rank.clone(), order, mask: key.frames.mask.clone() }
    }

    fn at(&self, index: usize) -> Place {
        (self.clone(), index)
    }

    /// The places of all groups with this key.
    fn places(&self) -> RangeInclusive<Place> {
        self.at(0)..=self.at(usize::MAX)
    }

    fn holds_rules(&self) -> bool {
        matches!(self.rank, Rank::Rule(_))
    }
}

/// Entries are added in the order of their waves and removed in reverse, so that a broad entry never
/// exists without the narrower ones of its client that must be tried before it. Those of one wave
/// are in flight together: rules take effect in any order, and the filter's parts in theirs.
fn wave(key: &Key) -> (Option<Rank>, u8, bool) {
    let rank = (!matches!(key.rank, Rank::Rule(_))).then(|| key.rank.clone());
    (rank, key.hash_level, key.is_whole)
}

fn in_waves<T>(items: &[T], key_of: impl Fn(&T) -> &Key) -> Vec<Vec<&T>> {
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    items.iter().for_each(|item| waves.entry(wave(key_of(item))).or_default().push(item));
    waves.into_values().collect()
}

pub(super) struct FlowTable {
    groups: BTreeMap<Place, Group>,
    entries: usize,
    /// How many of its indices are in groups.
    used: usize,
    pub card: Table,
}

fn runs_by_group_key(entries: &[Entry]) -> impl Iterator<Item = (GroupKey, &[Entry])> {
    let runs = entries.chunk_by(|(one, _), (next, _)| GroupKey::of(one) == GroupKey::of(next));
    runs.map(|run| (GroupKey::of(&run[0].0), run))
}

impl FlowTable {
    /// A table of sorted `entries`, which fill at most half of it. Each group gets half as many
    /// spare indices as it has entries. Of the indices outside groups, two thirds are spread before
    /// the groups by their sizes. Most of the last third goes between the rules and the filters,
    /// where new rules of low priority will land.
    pub fn build(control: &Control, shape: TableShape, entries: &[Entry]) -> Result<Self> {
        let (size, card) = (shape.size, Table::create(control, shape)?);
        let mut table = Self { groups: BTreeMap::new(), entries: 0, used: 0, card };
        let room = |run: &[Entry]| run.len() + run.len() / 2;
        let filled: usize = runs_by_group_key(entries).map(|(_, run)| room(run)).sum();
        let (third, mut next) = ((size - filled) / 3, 0);
        for (group_key, run) in runs_by_group_key(entries) {
            next += 2 * third * room(run) / filled;
            let start = next + if group_key.holds_rules() { 0 } else { third - third / 16 };
            table.plan_group(group_key, start..start + room(run));
            next += room(run);
        }
        table.fill(entries).map(|()| table)
    }

    pub fn len(&self) -> usize {
        self.entries
    }

    pub fn first_rank(&self) -> Option<&Rank> {
        self.groups.keys().next().map(|(group_key, _)| &group_key.rank)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.groups.values().flat_map(Group::entries)
    }

    /// Adds all of the sorted `entries` or none. False if that takes another table.
    pub fn add(&mut self, entries: &[Entry]) -> Result<bool> {
        if !entries.iter().all(|(_, action)| self.card.shape.allows(&action.edits)) {
            return Ok(false);
        }
        let mut outcome = self.make_room(entries);
        if let Ok(true) = outcome {
            outcome = self.fill(entries).map(|()| true);
        }
        if !matches!(outcome, Ok(true)) {
            self.remove(&Vec::from_iter(entries.iter().map(|(key, _)| key.clone())));
            let unused = self.groups.extract_if(.., |_, group| group.is_empty());
            Group::drop_all(unused.map(|(_, group)| group));
            self.used = self.groups.values().map(|group| group.indices.len()).sum();
        }
        outcome
    }

    /// Removes those of `keys` that it has.
    pub fn remove(&mut self, keys: &[Key]) {
        let mut emptied = Vec::new();
        for wave in in_waves(keys, |key| key).into_iter().rev() {
            Object::drop_all(wave.into_iter().filter_map(|key| {
                let mut own = self.groups.range_mut(GroupKey::of(key).places());
                let (object, place, group) =
                    own.find_map(|(place, group)| Some((group.remove(key)?, place, group)))?;
                self.entries -= 1;
                if group.is_empty() {
                    self.used -= group.indices.len();
                    let place = place.clone();
                    emptied.extend(self.groups.remove(&place));
                }
                Some(object)
            }));
        }
        Group::drop_all(emptied);
    }

    /// Creates `entries`, for which there is room, and first the groups that were planned for them.
    fn fill(&mut self, entries: &[Entry]) -> Result<()> {
        let Self { groups, card, .. } = self;
        let own = runs_by_group_key(entries).flat_map(|(key, _)| groups.range(key.places()));
        let planned: Vec<_> =
            own.filter(|(_, group)| group.object.is_none()).map(|it| it.0.clone()).collect();
        let builders =
            planned.iter().map(|place| card.group(&groups[place].indices, &place.0.mask));
        let objects = ObjectBuilder::create_all(card.control(), builders)?;
        for (place, object) in planned.into_iter().zip(objects) {
            groups.entry(place).and_modify(|group| group.object = Some(object));
        }
        for wave in in_waves(entries, |(key, _)| key) {
            let reserve = |entry: &&Entry| {
                let mut own = groups.range_mut(GroupKey::of(&entry.0).places());
                own.find_map(|(place, group)| Some((place.clone(), group.reserve()?)))
            };
            let slots: Vec<_> =
                wave.iter().map(reserve).collect::<Option<_>>().expect("room was made");
            let builders = slots.iter().zip(&wave);
            let builders = builders.map(|((at, index), it)| groups[at].builder(card, *index, it));
            let objects = ObjectBuilder::create_all(card.control(), builders)?;
            self.entries += wave.len();
            for (((place, index), entry), object) in slots.into_iter().zip(wave).zip(objects) {
                groups.entry(place).and_modify(|group| group.insert(index, entry, object));
            }
        }
        Ok(())
    }

    /// Plans groups until each of `entries` has a free index. False if that takes a new table.
    fn make_room(&mut self, entries: &[Entry]) -> Result<bool> {
        for of_rank in entries.chunk_by(|(one, _), (next, _)| one.rank == next.rank) {
            let needs: Vec<_> =
                runs_by_group_key(of_rank).map(|(group_key, run)| (group_key, run.len())).collect();
            let (first, last) = (needs[0].0.at(0), needs[needs.len() - 1].0.at(usize::MAX));
            // The groups of one new rule are placed as one, or each would crowd the next.
            if first.0.holds_rules() && self.groups.range(&first..=&last).next().is_none() {
                let len = needs.iter().map(|(_, len)| len).sum();
                let Some(mut start) = self.find_room(&first, len)? else { return Ok(false) };
                for (group_key, len) in needs {
                    self.plan_group(group_key, start..start + len);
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

    /// Plans a group for `group_key` unless its groups have `needed` free indices. False if that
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
        let has_share =
            self.wider_side(&group_key).0 * self.used * 3 >= size * self.card.shape.size * 2;
        if matches!(group_key.rank, Rank::Filter { .. }) && self.used < spacing::FEW && !has_share {
            self.make_way(&group_key.at(0), needed)?;
        }
        let (width, end) = self.wider_side(&group_key);
        // Doubling keeps the groups few, and the card spends a lookup on each. But a gap that is
        // somewhat too small for that is better used than widened.
        let (least, most) = ((needed - free).max(size / 4), (needed - free).max(size));
        let len = if width >= least { most.min(width) } else { most };
        let Some(start) = self.find_room(&group_key.at(end), len)? else { return Ok(false) };
        self.plan_group(group_key, start..start + len);
        Ok(true)
    }

    /// The wider of the gaps before and after the groups of `group_key`: its width, and 0 or
    /// `usize::MAX` to make a [`Place`] on that side.
    fn wider_side(&self, group_key: &GroupKey) -> (usize, usize) {
        let side = |end| (self.gap_at(&group_key.at(end)).len(), end);
        side(0).max(side(usize::MAX))
    }

    /// The groups below `place` and those above it, from the nearest on.
    fn around<'a>(
        &'a self,
        place: &'a Place,
    ) -> (impl Iterator<Item = Neighbour<&'a Place>>, impl Iterator<Item = Neighbour<&'a Place>>)
    {
        let describe = |(id, group): (&'a Place, &Group)| {
            let distance = place.0.rank.distance_to(&id.0.rank);
            Neighbour { id, indices: group.indices.clone(), distance }
        };
        let (below, above) = (self.groups.range(..place), self.groups.range(place..));
        (below.rev().map(describe), above.map(describe))
    }

    fn gap_at(&self, place: &Place) -> Range<usize> {
        let (mut below, mut above) = self.around(place);
        spacing::gap(below.next().as_ref(), above.next().as_ref(), self.card.shape.size)
    }

    /// The first of `len` free indices at `place`, which is before or after all groups of its key.
    fn find_room(&mut self, place: &Place, len: usize) -> Result<Option<usize>> {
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
    fn make_way(&mut self, place: &Place, len: usize) -> Result<bool> {
        let (below, above) = self.around(place);
        let moves = spacing::make_way(below, above, len, self.used, self.card.shape.size);
        let Some(moves) = moves else { return Ok(false) };
        let moves: Vec<_> = moves.into_iter().map(|(from, start)| (from.clone(), start)).collect();
        moves.into_iter().try_for_each(|(from, start)| self.move_group(from, start)).map(|()| true)
    }

    /// Copies the group to `start`, and destroys the original. No other group lies between the two,
    /// so a frame gets the same treatment from either.
    // ASSUMED: two groups of a table may hold equal entries, of which only the first acts.
    fn move_group(&mut self, from: Place, start: usize) -> Result<()> {
        let copy = self.groups[&from].copy_to(&self.card, start, &from.0.mask)?;
        self.groups.insert(from.0.at(start), copy);
        Group::drop_all(self.groups.remove(&from));
        Ok(())
    }

    fn plan_group(&mut self, group_key: GroupKey, indices: Range<usize>) {
        self.used += indices.len();
        self.groups.insert((group_key, indices.start), Group::plan(indices));
    }
}

impl Drop for FlowTable {
    fn drop(&mut self) {
        Group::drop_all(mem::take(&mut self.groups).into_values());
    }
}
