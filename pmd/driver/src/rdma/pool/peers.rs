//! A pool's table of peers.

use std::ops::{Index, IndexMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::backlog::WrList;
use crate::rdma::WorkError;
use crate::rdma::path::AddressVector;

/// Identifies a peer of a [`DciPool`](super::DciPool). No other peer of any pool has the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerId {
    pub(super) index: u32,
    pub(super) serial: u32,
}

impl PeerId {
    /// A small number with which to index the application's own table of peers. It counts from 0. A
    /// removed peer's index is reused once all of its completions have been polled.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PeerState {
    Up,
    /// Its oldest WR ran out of RNR retries, and the pool will post it again.
    Stalled,
    /// A WR ran out of transport retries. New WRs are refused until `revive`.
    Down,
    Removed,
}

pub(super) const NO_DCI: u8 = u8::MAX;

/// One cache line.
#[repr(align(64))]
pub(super) struct Peer {
    pub av: AddressVector,
    /// Tells it from earlier peers with the same index.
    pub serial: u32,
    /// Its WRs in the backlog. They come after those on its DCI.
    pub backlog: WrList,
    /// Its WRs on its DCI and in the backlog, together.
    pub outstanding: u16,
    /// The DCI that serves it, or [`NO_DCI`].
    pub dci_index: u8,
    pub state: PeerState,
    /// Set from an error or a cancel until all of its WRs are polled. Meanwhile none is posted to a
    /// DCI, and those in the backlog complete with this error.
    pub abort_error: Option<WorkError>,
}

const _: () = assert!(size_of::<Peer>() == 64);

#[derive(Default)]
pub(super) struct Peers {
    table: Vec<Peer>,
    vacant: Vec<u32>,
    /// How many peers are removed, including those whose indices are not yet in `vacant`.
    removed: usize,
}

impl Peers {
    pub fn add(&mut self, av: AddressVector) -> PeerId {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let serial = SERIAL.fetch_add(1, Relaxed);
        let peer = Peer {
            av,
            serial,
            backlog: WrList::EMPTY,
            outstanding: 0,
            dci_index: NO_DCI,
            state: PeerState::Up,
            abort_error: None,
        };
        if let Some(index) = self.vacant.pop() {
            (self[index], self.removed) = (peer, self.removed - 1);
            return PeerId { index, serial };
        }
        // Grow by a quarter, since doubling could double the memory for each peer.
        if self.table.len() == self.table.capacity() {
            self.table.reserve_exact(self.table.len() / 4 + 1);
        }
        self.table.push(peer);
        PeerId { index: self.table.len() as u32 - 1, serial }
    }

    /// Marks a peer as removed. It reserves room in `vacant`, because [`Peers::vacate`] may run in
    /// `poll`, which must not allocate.
    pub fn remove(&mut self, index: u32) {
        self[index].state = PeerState::Removed;
        self.removed += 1;
        self.vacant.reserve(self.removed - self.vacant.len());
    }

    /// Frees the index of a removed peer that has no WR left.
    pub fn vacate(&mut self, index: u32) {
        self.vacant.push(index);
    }

    /// Also finds a removed peer, until its index is reused.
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
