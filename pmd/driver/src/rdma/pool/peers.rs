//! A pool's table of peers.

use std::ops::{Index, IndexMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::backlog::List;
use crate::rdma::WorkError;
use crate::rdma::path::AddressVector;

/// Names a peer of a [`DciPool`](super::DciPool). No other peer, of any pool, has the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerId {
    pub(super) index: u32,
    pub(super) serial: u32,
}

impl PeerId {
    /// Counts from 0 in the order that peers were added, but that a new peer takes the place of a
    /// removed one whose completions have all been polled. It suits a table beside the pool.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    Well,
    /// It had no receive buffer for its oldest request, which is being tried again.
    Stalled,
    /// It did not answer.
    Down,
    Removed,
}

pub(super) const NO_LANE: u8 = u8::MAX;

/// One cache line.
#[repr(align(64))]
pub(super) struct Peer {
    pub vector: AddressVector,
    pub serial: u32,
    /// Its requests in the backlog. They come after those that its initiator has.
    pub requests: List,
    /// Both kinds.
    pub outstanding: u16,
    /// The initiator that it has, or [`NO_LANE`].
    pub lane: u8,
    pub health: Health,
    /// If set, its requests go to the card no more, and those that are not there end with this.
    pub fate: Option<WorkError>,
}

const _: () = assert!(size_of::<Peer>() == 64);

#[derive(Default)]
pub(super) struct Peers {
    table: Vec<Peer>,
    vacant: Vec<u32>,
    /// How many are removed, whether or not their places are vacant yet.
    removed: usize,
}

impl Peers {
    pub fn add(&mut self, vector: AddressVector) -> PeerId {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let serial = SERIAL.fetch_add(1, Relaxed);
        let peer = Peer {
            vector,
            serial,
            requests: List::EMPTY,
            outstanding: 0,
            lane: NO_LANE,
            health: Health::Well,
            fate: None,
        };
        if let Some(index) = self.vacant.pop() {
            (self[index], self.removed) = (peer, self.removed - 1);
            return PeerId { index, serial };
        }
        // Doubling would leave up to a whole cache line unused for each peer.
        if self.table.len() == self.table.capacity() {
            self.table.reserve_exact(self.table.len() / 4 + 1);
        }
        self.table.push(peer);
        PeerId { index: self.table.len() as u32 - 1, serial }
    }

    /// Marks a peer as removed, and sees to it that [`Peers::vacate`] need not allocate.
    pub fn remove(&mut self, index: u32) {
        self[index].health = Health::Removed;
        self.removed += 1;
        self.vacant.reserve(self.removed - self.vacant.len());
    }

    /// Frees the place of a removed peer that has no request left.
    pub fn vacate(&mut self, index: u32) {
        self.vacant.push(index);
    }

    /// The peer, even if it is removed, until another takes its place.
    #[inline(always)]
    pub fn get(&self, id: PeerId) -> Option<&Peer> {
        self.table.get(id.index()).filter(|peer| peer.serial == id.serial)
    }

    pub fn len(&self) -> usize {
        self.table.len() - self.removed
    }

    pub fn memory_len(&self) -> usize {
        self.table.capacity() * size_of::<Peer>()
    }
}

impl Index<u32> for Peers {
    type Output = Peer;

    #[inline(always)]
    fn index(&self, index: u32) -> &Peer {
        &self.table[index as usize]
    }
}

impl IndexMut<u32> for Peers {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut Peer {
        &mut self.table[index as usize]
    }
}
