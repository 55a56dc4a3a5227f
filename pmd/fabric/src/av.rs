//! Address vectors: the table from an `fi_addr_t` to a peer's DCT.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use cxpmd::rdma::DcEndpoint;
use hashbrown::{DefaultHashBuilder, HashTable};

/// Makes room for `more` items. Growing by a quarter keeps the memory for each peer low.
pub fn reserve<T>(table: &mut Vec<T>, more: usize) {
    if table.capacity() - table.len() < more {
        table.reserve_exact(more.max(table.len() / 4));
    }
}

type Entry = Option<DcEndpoint>;

#[derive(Default)]
pub struct AddressTable {
    entries: Vec<Entry>,
    /// libfabric has the lowest free index used first.
    vacant: BinaryHeap<Reverse<u32>>,
    /// The indices of `entries`, by their endpoints' ids.
    by_id: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

fn id_at(entries: &[Entry], index: u32) -> u64 {
    entries[index as usize].expect("only entries in use are indexed").key
}

impl AddressTable {
    /// The most addresses.
    pub const CAPACITY: usize = 1 << 24;

    /// Returns the new `fi_addr_t`, or `None` if the table is full. An address may have several.
    pub fn insert(&mut self, target: DcEndpoint) -> Option<u64> {
        let index = match self.vacant.pop() {
            Some(Reverse(index)) => index,
            None if self.entries.len() == Self::CAPACITY => return None,
            None => {
                reserve(&mut self.entries, 1);
                self.entries.push(None);
                self.entries.len() as u32 - 1
            }
        };
        self.entries[index as usize] = Some(target);
        let rehash = |&index: &u32| self.hasher.hash_one(id_at(&self.entries, index));
        self.by_id.insert_unique(self.hasher.hash_one(target.key), index, rehash);
        Some(index.into())
    }

    /// Returns the endpoint that was there.
    pub fn remove(&mut self, address: u64) -> Option<DcEndpoint> {
        let (target, index) = (self.get(address)?, address as u32);
        self.by_id.find_entry(self.hasher.hash_one(target.key), |&it| it == index).ok()?.remove();
        self.entries[index as usize] = None;
        self.vacant.push(Reverse(index));
        Some(target)
    }

    pub fn get(&self, address: u64) -> Option<DcEndpoint> {
        *self.entries.get(address as usize)?
    }

    /// An `fi_addr_t` of the endpoint that has this id.
    pub fn find(&self, id: u64) -> Option<u32> {
        self.by_id.find(self.hasher.hash_one(id), |&it| id_at(&self.entries, it) == id).copied()
    }
}
