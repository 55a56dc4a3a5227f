//! A flow group: a range of a table's indices, whose entries all have one mask.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::commands::Table;
use super::entry::{Action, Entry, Key};
use super::matching::Packed;
use crate::control::{Object, ObjectBuilder};
use crate::error::Result;

pub(super) struct Group {
    slots: BTreeMap<Key, Slot>,
    free: Vec<usize>,
    pub indices: Range<usize>,
    /// `None` while it is only planned, and so moves for nothing.
    pub object: Option<Arc<Object>>,
}

struct Slot {
    object: Arc<Object>,
    action: Action,
    index: usize,
}

impl Group {
    pub fn plan(indices: Range<usize>) -> Self {
        Self {
            slots: BTreeMap::new(),
            free: indices.clone().rev().collect(),
            indices,
            object: None,
        }
    }

    pub fn room(&self) -> usize {
        self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.slots.iter().map(|(key, slot)| (key.clone(), slot.action.clone()))
    }

    /// An index for [`Group::insert`]. One that never gets there is not used again, since the
    /// firmware may have refused it for holding an older entry.
    pub fn reserve(&mut self) -> Option<usize> {
        self.free.pop()
    }

    pub fn builder(&self, table: &Table, index: usize, entry: &Entry) -> ObjectBuilder {
        table.entry(self.object.as_ref().expect("groups are made before entries"), index, entry)
    }

    pub fn insert(&mut self, index: usize, (key, action): &Entry, object: Arc<Object>) {
        self.slots.insert(key.clone(), Slot { object, action: action.clone(), index });
    }

    /// The entry, if it is here. Dropping that deletes it from the card.
    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        let slot = self.slots.remove(key)?;
        self.free.push(slot.index);
        Some(slot.object)
    }

    /// The same entries in another group, from `start` on.
    pub fn copy_to(&self, table: &Table, start: usize, mask: &Packed) -> Result<Self> {
        let mut copy = Self::plan(start..start + self.indices.len());
        if self.object.is_some() {
            copy.object = Some(table.group(&copy.indices, mask).create(table.control())?);
        }
        let placed: Vec<_> = self.entries().filter_map(|it| Some((copy.reserve()?, it))).collect();
        let builders = placed.iter().map(|(index, entry)| copy.builder(table, *index, entry));
        let objects = ObjectBuilder::create_all(table.control(), builders)?;
        for ((index, entry), object) in placed.iter().zip(objects) {
            copy.insert(*index, entry, object);
        }
        Ok(copy)
    }

    /// Destroys groups and their entries, with several commands in flight.
    pub fn drop_all(groups: impl IntoIterator<Item = Self>) {
        let (slots, objects): (Vec<_>, Vec<_>) =
            groups.into_iter().map(|group| (group.slots, group.object)).unzip();
        Object::drop_all(slots.into_iter().flat_map(BTreeMap::into_values).map(|it| it.object));
        Object::drop_all(objects.into_iter().flatten());
    }
}
