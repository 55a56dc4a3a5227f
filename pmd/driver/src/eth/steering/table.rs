//! The root receive flow table, kept in order as entries come and go.
//!
//! There is one table, because an untrusted VF may have no other. The card tries its indices in
//! order, and each run of them, a group, has one mask. Groups stand far apart, so a new entry
//! nearly always finds room where it belongs. When one does not, a new table is built and made the
//! root. Either way no frame meets a half-made table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use cxpmd_prm::flow_table_prop_layout;

use super::entry::{self, Action, Entry, Key};
use super::matching::Match;
use crate::control::Object;
use crate::firmware::Capabilities;
use crate::resources::Function;
use crate::{Error, Result};

/// A new table has so many indices for each entry, as far as the card allows.
const SPACING: usize = 16;
const MIN_SIZE: usize = 256;
/// Far above any use; the firmware takes host memory for a table.
const MAX_LOG_SIZE: u32 = 21;

/// What the entries of a group share: a key with no value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Band(Key);

impl Band {
    fn of(key: &Key) -> Self {
        Self(Key { frames: Match { mask: key.frames.mask, ..Match::ANY }, ..*key })
    }
}

struct Group {
    object: Arc<Object>,
    indices: Range<usize>,
    free: Vec<usize>,
}

struct Slot {
    action: Action,
    group_start: usize,
    index: usize,
    object: Arc<Object>,
}

/// Without entries it is no table at all.
#[derive(Default)]
pub(super) struct FlowTable(Option<Layout>);

struct Layout {
    slots: BTreeMap<Key, Slot>,
    /// By band and first index, which is the order of the table too.
    groups: BTreeMap<(Band, usize), Group>,
    /// The band that last got a group, beside which the next is likely to come.
    newest: Band,
    size: usize,
    object: Arc<Object>,
}

fn max_size(caps: &Capabilities) -> usize {
    1 << caps.receive_table(flow_table_prop_layout::LOG_MAX_FT_SIZE).min(MAX_LOG_SIZE)
}

/// Refuses more entries than the largest table holds with room to spare.
pub(super) fn check_size(caps: &Capabilities, entries: usize) -> Result<()> {
    let most = max_size(caps) / 2;
    if entries <= most {
        return Ok(());
    }
    Err(Error::Config(format!(
        "the rules and filters need {entries} flow table entries, and this card holds {most}"
    )))
}

impl FlowTable {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |layout| layout.slots.len())
    }

    /// Adds entries and then removes others, or fails and leaves all as it was. Both lists are
    /// sorted. A finer entry comes before and goes after the coarser one that it shields.
    pub fn change(&mut self, function: &Function, added: &[Entry], removed: &[Key]) -> Result<()> {
        if let Some((first, _)) = added.first() {
            let total = self.len() + added.len() - removed.len();
            check_size(function.capabilities(), total)?;
            if !self.0.as_mut().map_or(Ok(false), |layout| layout.add_all(added))? {
                let slots = self.0.iter().flat_map(|layout| &layout.slots);
                let kept = slots.filter(|(key, _)| removed.binary_search(key).is_err());
                let mut all: Vec<_> = kept.map(|(key, slot)| (*key, slot.action.clone())).collect();
                all.extend_from_slice(added);
                all.sort_by_key(|(key, _)| *key);
                self.0 = Some(Layout::build(function, &all, Band::of(first))?);
                return Ok(());
            }
        }
        if let Some(layout) = &mut self.0 {
            removed.iter().rev().for_each(|key| layout.remove(key));
        }
        self.0.take_if(|layout| layout.slots.is_empty());
        Ok(())
    }
}

fn bands(entries: &[Entry]) -> impl Iterator<Item = (Band, &[Entry])> {
    let runs = entries.chunk_by(|(one, _), (next, _)| Band::of(one) == Band::of(next));
    runs.map(|run| (Band::of(&run[0].0), run))
}

impl Layout {
    /// Builds a table and makes it the root. Each group can grow by half. Half of the other free
    /// indices lie around `newest`, and the rest evenly between the groups.
    fn build(function: &Function, entries: &[Entry], newest: Band) -> Result<Self> {
        let size = (entries.len() * SPACING).next_power_of_two().max(MIN_SIZE);
        let size = size.min(max_size(function.capabilities()));
        let object = entry::create_table(&function.control, size)?;
        let mut layout =
            Self { slots: BTreeMap::new(), groups: BTreeMap::new(), newest, size, object };
        let room = |run: &[Entry]| run.len() + run.len() / 2;
        let spare = size - bands(entries).map(|(_, run)| room(run)).sum::<usize>();
        let gap = spare / 2 / (bands(entries).count() + 1);
        let mut next = 0;
        for (band, run) in bands(entries) {
            let margin = if band == newest { spare / 4 } else { 0 };
            let start = next + gap + margin;
            layout.add_group(band, start..start + room(run))?;
            run.iter().try_for_each(|entry| layout.add(entry))?;
            next = start + room(run) + margin;
        }
        entry::make_root(&layout.object)?;
        Ok(layout)
    }

    /// Adds all of `entries` or none. False if they find no room.
    fn add_all(&mut self, entries: &[Entry]) -> Result<bool> {
        let mut outcome = Ok(true);
        for (band, run) in bands(entries) {
            outcome = self.make_room(band, run.len());
            if !matches!(outcome, Ok(true)) {
                break;
            }
        }
        if let Ok(true) = outcome {
            outcome = entries.iter().try_for_each(|entry| self.add(entry)).map(|()| true);
        }
        if !matches!(outcome, Ok(true)) {
            entries.iter().rev().for_each(|(key, _)| self.remove(key));
            self.groups.retain(|_, group| Arc::strong_count(&group.object) > 1);
        }
        outcome
    }

    /// Sees to it that `band` has `needed` free indices. False if its neighbours are too close.
    fn make_room(&mut self, band: Band, needed: usize) -> Result<bool> {
        let end = (band, usize::MAX);
        let own = self.groups.range((band, 0)..end).map(|(_, group)| group);
        let (free, size) = own.fold((0, 0), |(free, size), group| {
            (free + group.free.len(), size + group.indices.len())
        });
        if free >= needed {
            return Ok(true);
        }
        // Doubling keeps the groups few, and the card spends a lookup on each.
        let len = size.max(needed - free);
        let (before, after) =
            (self.groups.range(..end).next_back(), self.groups.range(end..).next());
        let low = before.map_or(0, |(_, group)| group.indices.end);
        let high = after.map_or(self.size, |(_, group)| group.indices.start);
        let Some(slack) = (high - low).checked_sub(len) else { return Ok(false) };
        let [before, after] = [before, after].map(|side| side.map(|((band, _), _)| *band));
        // Rules often come in order of priority, and then must not halve the gap each time.
        let start = if before == Some(band) || before == Some(self.newest) {
            low
        } else if after == Some(self.newest) {
            low + slack
        } else {
            low + slack / 2
        };
        self.newest = band;
        self.add_group(band, start..start + len).map(|()| true)
    }

    fn add_group(&mut self, band: Band, indices: Range<usize>) -> Result<()> {
        let object = entry::create_group(&self.object, &indices, &band.0.frames.mask)?;
        let free = indices.clone().rev().collect();
        self.groups.insert((band, indices.start), Group { object, indices, free });
        Ok(())
    }

    /// An index that the firmware refuses is not used again, since it may hold an older entry.
    fn add(&mut self, entry: &Entry) -> Result<()> {
        let band = Band::of(&entry.0);
        let mut groups = self.groups.range_mut((band, 0)..(band, usize::MAX));
        let found = groups.find_map(|(_, group)| Some((group.free.pop()?, group)));
        let (index, group) = found.expect("room was made");
        let object = entry::create_entry(&self.object, &group.object, index, entry)?;
        let slot =
            Slot { action: entry.1.clone(), group_start: group.indices.start, index, object };
        self.slots.insert(entry.0, slot);
        Ok(())
    }

    fn remove(&mut self, key: &Key) {
        let Some(slot) = self.slots.remove(key) else { return };
        drop(slot.object);
        let place = (Band::of(key), slot.group_start);
        if let Some(group) = self.groups.get_mut(&place) {
            group.free.push(slot.index);
            // Each of its entries holds a reference to it.
            if Arc::strong_count(&group.object) == 1 {
                self.groups.remove(&place);
            }
        }
    }
}
