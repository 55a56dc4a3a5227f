//! All the flow tables of one direction: a [`Chain`] for each group of rules that has entries, or
//! that an entry jumps to.
//!
//! A table leads only to tables of a higher level, so the groups have their levels in the order of
//! their numbers. When one finds too few, all are built anew beside the old ones, and then the root
//! is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use cxpmd_prm::flow_table_prop_layout;

use super::chain::{self, Chain, Site};
use super::entry::{Entry, FlowDirection, Key, Onward};
use super::sizes::{self, Sizes};
use super::table::FlowTable;
use crate::error::{Error, ErrorKind, Result};
use crate::resources::Function;

/// The most stages of one direction. Firmware's pool of tables of the usual size has 256, for both
/// directions and for the copies that replace them.
pub(crate) const MAX_TABLES: usize = 64;
/// The levels that group 0 starts with, and those of any other.
const ROOT_LEVELS: u32 = 16;
const GROUP_LEVELS: u32 = 4;

pub(super) struct Pipeline {
    direction: FlowDirection,
    /// They are dropped in order, so each before those that it jumps to.
    chains: BTreeMap<u32, Chain>,
}

impl Pipeline {
    pub fn new(direction: FlowDirection) -> Self {
        Self { direction, chains: BTreeMap::new() }
    }

    /// An error if `group` cannot hold `more` entries.
    pub fn check_room(&self, function: &Function, group: u32, more: isize) -> Result<()> {
        let len = self.chains.get(&group).map_or(0, Chain::len);
        self.site(function).sizes.check(len.saturating_add_signed(more))
    }

    /// Adds entries to a group and then removes others, or fails and changes nothing. Both lists are
    /// sorted. With nothing to add it cannot fail.
    pub fn change(
        &mut self,
        function: &Function,
        group: u32,
        mut added: Vec<Entry>,
        removed: &[Key],
    ) -> Result<()> {
        if !added.is_empty() {
            self.check_room(function, group, added.len() as isize - removed.len() as isize)?;
        }
        let outcome = match self.change_in_place(function, group, &mut added, removed) {
            Ok(false) => self.rebuild(function, group, &added, removed),
            other => other.map(drop),
        };
        drop(added);
        self.chains.retain(|_, chain| {
            let is_target = chain.head.as_ref().is_some_and(|it| Arc::strong_count(&it.object) > 1);
            is_target || chain.len() > 0
        });
        outcome
    }

    /// False if the groups need other levels.
    fn change_in_place(
        &mut self,
        function: &Function,
        group: u32,
        added: &mut [Entry],
        removed: &[Key],
    ) -> Result<bool> {
        let site = self.site(function);
        let own = added.first().map(|_| group);
        for needed in BTreeSet::from_iter(targets(added).chain(own)) {
            if !self.chains.contains_key(&needed) {
                let Some(levels) = self.free_levels(function, needed) else { return Ok(false) };
                self.chains.insert(needed, Chain::new(site, needed, levels)?);
            }
        }
        self.link(added);
        let spare = MAX_TABLES.saturating_sub(self.tables().count());
        let chain = self.chains.get_mut(&group);
        chain.map_or(Ok(true), |chain| chain.change(site, (added, removed), spare))
    }

    /// Groups with low numbers have fixed places, so that they can come in any order. Others take
    /// the middle of what is free.
    fn free_levels(&self, function: &Function, group: u32) -> Option<Range<u32>> {
        let levels = self.level_count(function);
        let start = self.chains.range(..group).next_back().map_or(0, |(_, it)| it.levels.end);
        let end = self.chains.range(group..).next().map_or(levels, |(_, it)| it.levels.start);
        if group == 0 {
            return (end > 0).then_some(0..end.min(ROOT_LEVELS));
        }
        let (least, most) = (start.max(ROOT_LEVELS), end.checked_sub(GROUP_LEVELS)?);
        let fixed = (group - 1).saturating_mul(GROUP_LEVELS).saturating_add(ROOT_LEVELS);
        let start = if (least..=most).contains(&fixed) { fixed } else { least.midpoint(most) };
        (least <= most).then_some(start..start + GROUP_LEVELS)
    }

    fn rebuild(
        &mut self,
        function: &Function,
        group: u32,
        added: &[Entry],
        removed: &[Key],
    ) -> Result<()> {
        let of = |chain: &Chain| Vec::from_iter(chain.tables().flat_map(FlowTable::entries));
        let mut groups = BTreeMap::from_iter(self.chains.iter().map(|(&at, it)| (at, of(it))));
        let changed = groups.entry(group).or_default();
        changed.retain(|(key, _)| removed.binary_search(key).is_err());
        changed.extend_from_slice(added);
        targets(added).chain([0]).for_each(|needed| _ = groups.entry(needed).or_default());
        groups.values_mut().for_each(|entries| entries.sort_by(|one, other| one.0.cmp(&other.0)));

        let stages = Vec::from_iter(groups.values().map(|entries| chain::pieces(entries).len()));
        let (tables, mut end) = (stages.iter().sum::<usize>(), self.level_count(function));
        let spare =
            end.checked_sub((tables + groups.len()) as u32).filter(|_| tables <= MAX_TABLES);
        let spare = spare.ok_or_else(|| {
            let why = format!("the rules need {tables} flow tables, more than this card can chain");
            Error::config(ErrorKind::NoSpace, why)
        })?;
        // Half of the spare levels let the groups grow, and half lie between them for new ones.
        let (share, mut built) = (spare / 2 / groups.len() as u32, Self::new(self.direction));
        for ((group, mut entries), stages) in groups.into_iter().zip(stages).rev() {
            let levels = end - 2 * share - stages as u32 - 1..end - share;
            end = levels.start;
            let site = built.site(function);
            let mut chain = Chain::new(site, group, levels)?;
            built.link(&mut entries);
            let has_fitted = chain.change(site, (&entries, &[]), stages)?;
            assert!(has_fitted, "its stages were counted");
            built.chains.insert(group, chain);
        }
        *self = built;
        Ok(())
    }

    /// Gives the jumps among `entries` their tables.
    fn link(&self, entries: &mut [Entry]) {
        for (_, action) in entries {
            if let Some(Onward::Jump(group, table)) = &mut action.onward {
                *table = self.chains[group].head.as_ref().map(|head| Arc::clone(&head.object));
            }
        }
    }

    fn tables(&self) -> impl Iterator<Item = &FlowTable> {
        self.chains.values().flat_map(Chain::tables)
    }

    fn level_count(&self, function: &Function) -> u32 {
        let caps = function.capabilities();
        let highest = self.direction.offers(caps, flow_table_prop_layout::MAX_FT_LEVEL);
        if self.direction.chaining_lack(caps).is_none() { highest + 1 } else { 1 }
    }

    fn site<'a>(&self, function: &'a Function) -> Site<'a> {
        let large = self.tables().filter(|table| table.card.shape.size > sizes::USUAL).count();
        let sizes = Sizes::new(function.capabilities(), self.direction, large);
        Site { control: &function.control, direction: self.direction, sizes }
    }
}

fn targets(entries: &[Entry]) -> impl Iterator<Item = u32> {
    entries.iter().filter_map(|(_, action)| match action.onward {
        Some(Onward::Jump(group, _)) => Some(group),
        _ => None,
    })
}
