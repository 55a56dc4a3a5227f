//! The flow tables of one group of rules.
//!
//! An entry cannot hand a frame on to the later entries of its own table. So a group is cut into
//! stages, a table each, after every rank that has such an entry. A frame that misses in a stage, or
//! is passed on, goes to the next.
//!
//! A table's links are fixed, so a stage is replaced along with all before it. They are filled
//! first, and then one command sends frames to them: no frame meets a half-made table.

use std::ops::Range;

use super::commands::{Table, TableShape};
use super::entry::{Entry, FlowDirection, Key, Rank};
use super::sizes::Sizes;
use super::table::FlowTable;
use crate::control::Control;
use crate::error::Result;

/// The smallest size that firmware has a pool of tables for, as Linux knows them.
const HEAD_SIZE: usize = 128;

/// Where tables are made.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub control: &'a Control,
    pub direction: FlowDirection,
    pub sizes: Sizes,
}

pub(super) struct Chain {
    /// The empty table that jumps lead to, so that they outlast the stages. Group 0 has none, since
    /// its first stage is the root.
    pub head: Option<Table>,
    stages: Vec<Stage>,
    /// The head has the first, and the stages the last ones.
    pub levels: Range<u32>,
}

struct Stage {
    table: FlowTable,
    /// The last rank that belongs in it.
    last: Rank,
}

/// Cuts sorted `entries` after each rank that passes frames on. The last piece has no such rank, and
/// may be empty.
pub(super) fn pieces(entries: &[Entry]) -> Vec<&[Entry]> {
    let (mut pieces, mut rest) = (Vec::new(), entries);
    while let Some((key, _)) = rest.iter().find(|(_, action)| action.passes()) {
        let (piece, later) = rest.split_at(rest.partition_point(|it| it.0.rank <= key.rank));
        pieces.push(piece);
        rest = later;
    }
    pieces.push(rest);
    pieces
}

impl Chain {
    pub fn new(site: Site, group: u32, levels: Range<u32>) -> Result<Self> {
        let shape = site.shape(levels.start, HEAD_SIZE, &[], None);
        let head = (group > 0).then(|| Table::create(site.control, shape)).transpose()?;
        Ok(Self { head, stages: Vec::new(), levels })
    }

    pub fn len(&self) -> usize {
        self.tables().map(FlowTable::len).sum()
    }

    pub fn tables(&self) -> impl Iterator<Item = &FlowTable> {
        self.stages.iter().map(|stage| &stage.table)
    }

    /// Adds entries and then removes others, or changes nothing. Both lists are sorted. False if
    /// that takes more levels than it has, or more than `spare` further stages.
    pub fn change(
        &mut self,
        site: Site,
        (added, removed): (&[Entry], &[Key]),
        spare: usize,
    ) -> Result<bool> {
        let outcome = self.add(site, added, removed, spare);
        match outcome {
            Ok(true) => self.remove(removed),
            _ => self.remove(&Vec::from_iter(added.iter().map(|(key, _)| key.clone()))),
        }
        outcome
    }

    /// Adds to the stages from the last one back, and replaces those that remain when one refuses.
    fn add(&mut self, site: Site, added: &[Entry], removed: &[Key], spare: usize) -> Result<bool> {
        let is_end = |rank: &Rank| self.stages.iter().any(|stage| stage.last == *rank);
        let new_end =
            added.iter().rev().find(|(key, action)| action.passes() && !is_end(&key.rank));
        let new_end = new_end.map(|(key, _)| &key.rank);
        let (mut rest, mut stale) = (added, self.stages.len());
        while let [earlier @ .., Stage { table, last }] = &mut self.stages[..stale] {
            let floor = earlier.last().map(|stage| &stage.last).max(new_end);
            let (before, own) = rest.split_at(rest.partition_point(|it| Some(&it.0.rank) <= floor));
            let is_cut = new_end.is_some_and(|end| table.first_rank().unwrap_or(last) <= end);
            let total = (table.len() + own.len()).saturating_sub(removed.len());
            let is_small = !own.is_empty() && site.sizes.outgrows(total, table.card.shape.size);
            if is_cut || is_small || !table.add(own)? {
                break;
            }
            (rest, stale) = (before, stale - 1);
        }
        if stale == 0 && rest.is_empty() {
            return Ok(true);
        }
        let mut entries: Vec<_> = self.tables().take(stale).flat_map(FlowTable::entries).collect();
        entries.retain(|(key, _)| removed.binary_search(key).is_err());
        entries.extend_from_slice(rest);
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        self.replace(site, stale, &entries, spare)
    }

    /// Puts stages of the sorted `entries` in place of the first `stale` ones.
    fn replace(
        &mut self,
        site: Site,
        stale: usize,
        entries: &[Entry],
        spare: usize,
    ) -> Result<bool> {
        let (mut pieces, kept) = (pieces(entries), self.stages.get(stale));
        if kept.is_some() {
            pieces.pop_if(|last| last.is_empty());
        }
        let end = kept.map_or(self.levels.end, |stage| stage.table.card.shape.level);
        let free = end - self.levels.start - u32::from(self.head.is_some());
        if pieces.len() > (free as usize).min(stale + spare) {
            return Ok(false);
        }
        let mut stages: Vec<Stage> = Vec::new();
        for (piece, level) in pieces.into_iter().rev().zip((0..end).rev()) {
            let next = stages.first().or(kept).map(|stage| &stage.table.card);
            let last = next.and(piece.last()).map_or(Rank::SideChannel, |it| it.0.rank.clone());
            let shape = site.shape(level, site.sizes.of(piece.len()), piece, next);
            stages.insert(0, Stage { table: FlowTable::build(site.control, shape, piece)?, last });
        }
        stages.first().or(kept).map_or(Ok(()), |first| self.enter_at(first))?;
        let later = self.stages.split_off(stale);
        self.stages = stages.into_iter().chain(later).collect();
        Ok(true)
    }

    fn enter_at(&self, first: &Stage) -> Result<()> {
        let first = &first.table.card;
        self.head.as_ref().map_or_else(|| first.make_root(), |head| head.lead_to(first))
    }

    /// Removes those of the sorted `keys` that it has, and then any empty stages at its front.
    fn remove(&mut self, mut keys: &[Key]) {
        for Stage { table, last } in &mut self.stages {
            let own;
            (own, keys) = keys.split_at(keys.partition_point(|key| key.rank <= *last));
            table.remove(own);
        }
        let Some(first) = self.stages.iter().position(|it| it.table.len() > 0) else { return };
        // If this fails, frames only go on passing through the empty tables.
        if first > 0 && self.enter_at(&self.stages[first]).is_ok() {
            self.stages.drain(..first);
        }
    }
}

impl Site<'_> {
    fn shape(self, level: u32, size: usize, entries: &[Entry], next: Option<&Table>) -> TableShape {
        let edits = || entries.iter().map(|(_, action)| &action.edits);
        TableShape {
            direction: self.direction,
            level,
            size,
            decapsulates: edits().any(|edits| edits.decapsulates),
            reformats: edits().any(|edits| edits.reformat.is_some()),
            next: next.map(|table| table.object.clone()),
        }
    }
}
