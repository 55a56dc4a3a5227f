//! An endpoint's peers, and the credit by which a receiver slows its senders.
//!
//! A peer is made when it is first addressed or says hello, and has the same index in the pool.
//!
//! Each message costs credit. Its receiver owes that back once it has matched the message, or has
//! buffered it within its limit. Otherwise it *withholds* the credit until memory is free.

use cxpmd::rdma::{DcEndpoint, Path, PeerId};
use hashbrown::HashSet;

use super::Endpoint;
use super::transmit::Task;
use crate::abi::*;
use crate::av::{AddressTable, reserve};
use crate::error::{Result, refuse};
use crate::sync::lock;
use crate::wire::{Control, MAX_PAYLOAD};

/// The credit that a sender starts with, for each peer.
pub const WINDOW: u32 = 256 << 10;
/// What a message costs besides its eager bytes. It covers its place in the unexpected queue.
const OVERHEAD: u32 = 384;
/// The most peers that an endpoint learns of by their hello alone.
const MAX_STRANGERS: usize = 1 << 20;
const NONE: u32 = u32::MAX;

/// Messages up to this length all cost the same, so a short send's `wr_id` need not have its length.
pub const SHORT_PAYLOAD: usize = 148;
pub const SHORT_COST: u32 = cost(0);

#[inline(always)]
pub const fn cost(eager_len: usize) -> u32 {
    OVERHEAD + if eager_len > SHORT_PAYLOAD { eager_len } else { SHORT_PAYLOAD } as u32
}

pub struct Peer {
    pub id: u64,
    pub pool_id: PeerId,
    /// What we may still send it. It is 0 before the hello and after its death, so that a send
    /// checks all three at once.
    pub credit: u32,
    /// The credit that we will return to it.
    pub owed: u32,
    withheld: u32,
    /// Its `fi_addr_t`, once `FI_SOURCE` has needed that.
    address: u32,
    /// Why it counts as dead, as an errno, or 0.
    pub death: i32,
    /// Whether it knows our address.
    pub is_introduced: bool,
    /// How often it has been probed since it last answered.
    pub probes: u32,
    /// Whether it is dead, and our reset is on its way.
    pub is_resetting: bool,
    /// Whether a compare-and-swap loop is under way, which later operations must not pass.
    pub has_loop: bool,
}

#[derive(Default)]
pub struct Peers {
    table: Vec<Peer>,
    /// Indices into `table`, by linear probing. An id is random, so it is its own hash. The length is
    /// a power of two, and at least half are [`NONE`].
    by_id: Vec<u32>,
    /// Indices into `table`, or [`NONE`], by `fi_addr_t`.
    by_address: Vec<u32>,
    /// Those from which credit may be withheld.
    throttled: HashSet<u32>,
    strangers: usize,
}

impl Peer {
    /// Whether owing it `cost` more means returning its credit. What is withheld counts too, or it
    /// could be left with less than one message's.
    #[inline(always)]
    pub fn is_due_credit(&self, cost: u32) -> bool {
        self.owed + self.withheld + cost >= WINDOW / 2
    }

    /// Its `fi_addr_t` if that has been looked up, or else `FI_ADDR_NOTAVAIL`.
    #[inline(always)]
    pub fn known_source(&self) -> u64 {
        const { assert!(NONE as i32 as u64 == FI_ADDR_NOTAVAIL && AddressTable::CAPACITY < 1 << 31) };
        self.address as i32 as u64
    }
}

impl Peers {
    #[inline(always)]
    pub fn find(&mut self, id: u64) -> Option<(u32, &mut Peer)> {
        let mut place = id as usize;
        loop {
            let index = self.by_id[place & self.by_id.len().checked_sub(1)?];
            if self.table.get(index as usize)?.id == id {
                return Some((index, &mut self.table[index as usize]));
            }
            place = place.wrapping_add(1);
        }
    }

    #[inline(always)]
    pub fn by_id(&mut self, id: u64) -> Option<u32> {
        self.find(id).map(|(index, _)| index)
    }

    /// The peer at an `fi_addr_t` that has been used before.
    #[inline(always)]
    pub fn known_at(&mut self, address: u64) -> Option<(u32, &mut Peer)> {
        let index = *self.by_address.get(address as usize)?;
        Some((index, self.table.get_mut(index as usize)?))
    }

    fn push(&mut self, peer: Peer) {
        reserve(&mut self.table, 1);
        self.table.push(peer);
        let mut unplaced = self.table.len() - 1;
        if self.by_id.len() < 2 * self.table.len() {
            (self.by_id, unplaced) = (vec![NONE; (2 * self.by_id.len()).max(16)], 0);
        }
        for index in unplaced..self.table.len() {
            let mask = self.by_id.len() - 1;
            let mut place = self.table[index].id as usize & mask;
            while self.by_id[place] != NONE {
                place = (place + 1) & mask;
            }
            self.by_id[place] = index as u32;
        }
    }

    pub fn len(&self) -> u32 {
        self.table.len() as u32
    }
}

impl std::ops::Index<u32> for Peers {
    type Output = Peer;

    #[inline(always)]
    fn index(&self, index: u32) -> &Peer {
        &self.table[index as usize]
    }
}

impl std::ops::IndexMut<u32> for Peers {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut Peer {
        &mut self.table[index as usize]
    }
}

impl Endpoint {
    /// The index of the peer at an `fi_addr_t`.
    #[inline(always)]
    pub(super) fn peer_at(&mut self, address: u64) -> Result<u32> {
        match self.peers.known_at(address) {
            Some((index, _)) => Ok(index),
            None => self.first_use_of(address),
        }
    }

    #[cold]
    fn first_use_of(&mut self, address: u64) -> Result<u32> {
        let Some(target) = self.in_av(|av| av.get(address)) else {
            return refuse(
                FI_EINVAL,
                format_args!("the address vector has no address {address:#x}"),
            );
        };
        let index = self.peer_for(&target)?;
        let by_address = &mut self.peers.by_address;
        if let Some(missing) = (address as usize + 1).checked_sub(by_address.len()) {
            reserve(by_address, missing);
            by_address.resize(address as usize + 1, NONE);
        }
        by_address[address as usize] = index;
        Ok(index)
    }

    fn in_av<T>(&self, find: impl FnOnce(&AddressTable) -> Option<T>) -> Option<T> {
        find(&lock(self.bindings.av.as_ref()?))
    }

    fn peer_for(&mut self, target: &DcEndpoint) -> cxpmd::Result<u32> {
        if let Some(index) = self.peers.by_id(target.key) {
            return Ok(index);
        }
        let handle = self.card.rdma.address_handle(target, &Path::default())?;
        let (pool_id, index) = (self.tx.pool.add_peer(&handle), self.peers.len());
        assert_eq!(pool_id.index(), index as usize, "no peer is ever removed from the pool");
        self.peers.push(Peer {
            id: target.key,
            pool_id,
            credit: 0,
            owed: 0,
            withheld: 0,
            address: NONE,
            death: 0,
            is_introduced: false,
            probes: 0,
            is_resetting: false,
            has_loop: false,
        });
        Ok(index)
    }

    pub(super) fn on_hello(&mut self, sender: u64, target: &[u8]) -> Result<u32, String> {
        let target = DcEndpoint::from_bytes(target).map_err(|error| error.to_string())?;
        if target.key != sender {
            return Err("its hello has another endpoint's address".into());
        }
        let is_stranger = self.peers.by_id(sender).or(self.in_av(|av| av.find(sender))).is_none();
        if is_stranger && self.peers.strangers == MAX_STRANGERS {
            return Err(format!("{MAX_STRANGERS} senders are not in the address vector already"));
        }
        let index = self.peer_for(&target).map_err(|error| error.to_string())?;
        self.peers.strangers += usize::from(is_stranger);
        self.mark_introduced(index);
        Ok(index)
    }

    fn mark_introduced(&mut self, index: u32) {
        let peer = &mut self.peers[index];
        if !peer.is_introduced && peer.death == 0 {
            (peer.is_introduced, peer.credit) = (true, WINDOW);
        }
    }

    /// Says hello, unless the peer knows us. Returns false if there is no room for that.
    pub(super) fn introduce(&mut self, index: u32) -> bool {
        if !self.peers[index].is_introduced {
            let hello = Control::Hello(self.target().to_bytes());
            if !self.tx.post_control(self.peers[index].pool_id, hello) {
                return false;
            }
            self.mark_introduced(index);
        }
        true
    }

    /// An address has left the address vector. The peer stays, since it may still send to us.
    pub fn forget_address(&mut self, address: u64, id: u64) {
        if let Some(index) = self.peers.by_address.get_mut(address as usize) {
            *index = NONE;
        }
        if let Some(index) = self.peers.by_id(id) {
            self.peers[index].address = NONE;
        }
    }

    /// The source address for a receive's completion.
    #[inline(always)]
    pub(super) fn source_of(&mut self, index: u32) -> u64 {
        if self.caps & FI_SOURCE == 0 {
            return FI_ADDR_NOTAVAIL;
        }
        if self.peers[index].address == NONE {
            self.look_up_source(index);
        }
        self.peers[index].known_source()
    }

    #[cold]
    fn look_up_source(&mut self, index: u32) {
        let id = self.peers[index].id;
        self.peers[index].address = self.in_av(|av| av.find(id)).unwrap_or(NONE);
    }

    /// Credit has come back: from the peer, or from a message that was not sent after all.
    pub(super) fn add_credit(&mut self, index: u32, credit: u32) {
        let peer = &mut self.peers[index];
        if peer.death == 0 && peer.is_introduced {
            peer.credit = peer.credit.saturating_add(credit).min(WINDOW);
        }
    }

    /// A message of the peer's no longer counts against it.
    #[inline(always)]
    pub(super) fn owe(&mut self, index: u32, cost: u32) {
        let peer = &mut self.peers[index];
        peer.owed += cost;
        if peer.is_due_credit(0) {
            std::hint::cold_path();
            self.return_credit(index);
        }
    }

    fn return_credit(&mut self, index: u32) {
        let credit = std::mem::take(&mut self.peers[index].owed);
        self.tasks.push_back(Task::Control(index, Control::Credit(credit)));
    }

    /// Accounts for a message that is to be buffered. Returns false if its sender had no credit for it.
    pub(super) fn hold(&mut self, index: u32, cost: u32) -> bool {
        let peer = &mut self.peers[index];
        if peer.withheld + cost > WINDOW {
            return false;
        }
        self.held += cost as usize;
        if self.held <= self.unexpected_max {
            self.owe(index, cost);
            return true;
        }
        peer.withheld += cost;
        if peer.owed > 0 {
            self.return_credit(index);
        }
        if self.peers.throttled.insert(index) {
            tracing::info!("{} bytes of unexpected messages; a sender is slowed", self.held);
        }
        true
    }

    /// Accounts for a buffered message that has been received.
    pub(super) fn release(&mut self, index: u32, cost: u32) {
        self.held -= cost as usize;
        if self.peers.throttled.is_empty() {
            return;
        }
        if self.held < self.unexpected_max {
            for index in std::mem::take(&mut self.peers.throttled) {
                self.stop_withholding(index, WINDOW);
            }
        } else {
            self.stop_withholding(index, cost);
        }
    }

    fn stop_withholding(&mut self, index: u32, most: u32) {
        let peer = &mut self.peers[index];
        let credit = peer.withheld.min(most);
        if credit > 0 {
            peer.withheld -= credit;
            self.owe(index, credit);
        }
    }
}

const _: () = assert!(cost(MAX_PAYLOAD) <= WINDOW / 2);
