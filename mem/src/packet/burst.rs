//! The packets that one call receives or sends.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use super::Packet;
use crate::raw::{self, Handle};

/// Unused slots at the end, which prevent false sharing between the bursts of different workers.
/// They span 128 bytes because CPUs prefetch cache lines in pairs.
const PADDING: usize = 128 / size_of::<Packet>();

/// A list of packets with a fixed capacity, so that using it never allocates. It dereferences to a
/// slice, and takes the place of the array of mbuf pointers in DPDK's burst calls.
#[doc(alias("rx_pkts", "tx_pkts"))]
pub struct Burst {
    packets: Vec<Packet>,
    capacity: usize,
}

impl Burst {
    /// An empty burst with room for `capacity` packets.
    pub fn new(capacity: usize) -> Self {
        Self { packets: Vec::with_capacity(capacity.saturating_add(PADDING)), capacity }
    }

    /// The most packets that it holds.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many more packets fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.capacity() - self.len()
    }

    /// Adds a packet at the end, or hands it back if the burst is full.
    #[inline]
    pub fn push(&mut self, packet: Packet) -> Result<(), Packet> {
        if self.room() == 0 {
            return Err(packet);
        }
        self.packets.push(packet);
        Ok(())
    }

    /// Takes the last packet.
    #[inline]
    pub fn pop(&mut self) -> Option<Packet> {
        self.packets.pop()
    }

    /// Takes all packets, in order.
    #[inline]
    pub fn drain(&mut self) -> impl ExactSizeIterator<Item = Packet> {
        self.packets.drain(..)
    }

    /// Takes the first `count` packets, or all if there are fewer, in order.
    #[inline]
    pub fn drain_front(&mut self, count: usize) -> impl ExactSizeIterator<Item = Packet> {
        self.packets.drain(..count.min(self.len()))
    }

    /// Adds packets at the end until the burst is full, and returns how many. It takes no more from
    /// `packets` than fit.
    #[inline]
    pub fn fill_from(&mut self, packets: impl IntoIterator<Item = Packet>) -> usize {
        let (room, mut count) = (self.room(), 0);
        for (slot, packet) in self.packets.spare_capacity_mut()[..room].iter_mut().zip(packets) {
            slot.write(packet);
            count += 1;
        }
        // SAFETY: that many slots after the last packet were just written.
        unsafe { self.grow(count) };
        count
    }

    /// Keeps, in order, the packets for which `keep` is true, and drops the others.
    #[inline]
    pub fn retain(&mut self, keep: impl FnMut(&mut Packet) -> bool) {
        self.packets.retain_mut(keep);
    }

    /// Frees all packets in bulk, which is cheaper than dropping them one by one.
    #[doc(alias = "rte_pktmbuf_free_bulk")]
    #[inline]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            // SAFETY: the burst owns the packets, and forgets them at once.
            unsafe {
                raw::free(Handle::of_all(self));
                self.packets.set_len(0);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn spare(&mut self) -> &mut [MaybeUninit<Handle>] {
        let (room, spare) = (self.room(), self.packets.spare_capacity_mut());
        // SAFETY: a packet is a transparent wrapper of a handle, and the vector has more room.
        unsafe { slice::from_raw_parts_mut(spare.as_mut_ptr().cast(), room) }
    }

    /// # Safety
    ///
    /// The first `count` slots of [`Burst::spare`] hold handles, whose ownership passes to the
    /// burst.
    #[inline(always)]
    pub(crate) unsafe fn grow(&mut self, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.packets.set_len(self.len() + count) };
    }

    /// Removes the first `count` packets without dropping them.
    #[inline(always)]
    pub(crate) fn forget_first(&mut self, count: usize) {
        let left = self.len().saturating_sub(count);
        let start = self.packets.as_mut_ptr();
        // SAFETY: the packets that stay are moved to the front, and only they are kept.
        unsafe {
            if left > 0 {
                start.copy_from(start.add(count), left);
            }
            self.packets.set_len(left);
        }
    }
}

/// Room for 32 packets.
impl Default for Burst {
    fn default() -> Self {
        Self::new(32)
    }
}

impl Deref for Burst {
    type Target = [Packet];

    #[inline]
    fn deref(&self) -> &[Packet] {
        &self.packets
    }
}

impl DerefMut for Burst {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Packet] {
        &mut self.packets
    }
}

impl fmt::Debug for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.packets.fmt(f)
    }
}
