//! A flow group: a range of a table's indices, whose entries all have one mask.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::entry::{self, Action, Entry, Key};
use super::matching::Headers;
use crate::control::Object;
use crate::error::Result;

pub(super) struct Group {
    slots: BTreeMap<Key, Slot>,
    free: Vec<usize>,
    pub indices: Range<usize>,
    object: Arc<Object>,
}

struct Slot {
    _object: Arc<Object>,
    action: Action,
    index: usize,
}

impl Group {
    pub fn create(table: &Arc<Object>, indices: Range<usize>, mask: &Headers) -> Result<Self> {
        let object = entry::create_group(table, &indices, mask)?;
        Ok(Self { slots: BTreeMap::new(), free: indices.clone().rev().collect(), indices, object })
    }

    pub fn room(&self) -> usize {
        self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.slots.iter().map(|(key, slot)| (*key, slot.action.clone()))
    }

    /// An index that the firmware refuses is not used again, since it may hold an older entry.
    pub fn add(&mut self, table: &Object, entry: &Entry) -> Result<()> {
        let index = self.free.pop().expect("room was made");
        let _object = entry::create_entry(table, &self.object, index, entry)?;
        self.slots.insert(entry.0, Slot { _object, action: entry.1.clone(), index });
        Ok(())
    }

    /// False if the entry is not here.
    pub fn remove(&mut self, key: &Key) -> bool {
        self.slots.remove(key).map(|slot| self.free.push(slot.index)).is_some()
    }
}
