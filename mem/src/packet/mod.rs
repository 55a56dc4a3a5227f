//! An owned packet: its handle, its first segment, and its links to the rest.

mod burst;
#[deny(unsafe_code)]
mod chain;
#[deny(unsafe_code)]
mod checksum;
#[deny(unsafe_code)]
mod datagram;
#[deny(unsafe_code)]
mod frame;
#[cfg(all(test, loom))]
mod loom_tests;
#[deny(unsafe_code)]
mod merged;
#[deny(unsafe_code)]
mod metadata;
#[deny(unsafe_code)]
mod packet_type;
#[deny(unsafe_code)]
mod refcount;
mod shared;
#[deny(unsafe_code)]
mod tunnel;
#[deny(unsafe_code)]
mod tunnel_offload;

use std::mem::ManuallyDrop;
use std::{fmt, ptr, slice};

pub use self::burst::Burst;
pub use self::checksum::{L4Plan, is_plain_l4};
pub use self::frame::Frame;
pub use self::merged::Merged;
pub(crate) use self::metadata::Deferred;
pub use self::metadata::{Checksum, RxMetadata, Tso};
pub use self::packet_type::{L3Type, L4Type, PacketType};
pub(crate) use self::refcount::RefCount;
pub use self::shared::SharedPacket;
pub use self::tunnel::{Tunnel, TunnelHeader, network_header, prepare_encapsulation};
pub use self::tunnel_offload::{IpLayout, TunnelLayout, TunnelPlan};
use crate::pool::records::Record;
use crate::pool::registry;
use crate::pool::store::{self, Store};
use crate::prefetch::prefetch;
use crate::raw::{ADDRESS_BITS, Handle, flag};

/// A packet has too little headroom, tailroom or data for an operation. The packet is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} bytes of a packet's buffer were asked for, and it has {available}")]
#[non_exhaustive]
pub struct NoRoom {
    /// Bytes asked for.
    pub wanted: usize,
    /// Bytes available.
    pub available: usize,
}

#[inline(always)]
fn check_room(wanted: usize, available: usize) -> Result<(), NoRoom> {
    if wanted <= available { Ok(()) } else { Err(NoRoom { wanted, available }) }
}

/// A frame in one buffer of a [`Pool`](crate::Pool), or in a chain of them, like DPDK's mbuf.
/// Dropping it returns the buffers to their pools.
///
/// It is a 16-byte handle, and the buffer has no header, so a packet that is only forwarded
/// costs no access to its memory.
///
/// Each segment's own bytes are private. In a clone, the bytes of a [`SharedPacket`] follow them.
///
/// # Layout
///
/// So that code in another language can read a packet with no call, it is laid out as a C structure
/// of these four fields. Their other bits are private, and no field may be written.
///
/// | Field | Holds |
/// |---|---|
/// | `u64` | The address of [`Packet::data`], in the bits of [`Packet::ADDRESS_MASK`]. It is never 0 |
/// | `u16` | The length of [`Packet::data`] |
/// | `u16` | Flags. Without any of [`Packet::MORE_SEGMENTS`], [`Packet::data`] is the whole frame |
/// | `u32` | [`Packet::rss_hash`] |
#[doc(alias("rte_mbuf", "mbuf", "rte_pktmbuf_free"))]
#[repr(transparent)]
pub struct Packet(pub(crate) Handle);

impl Packet {
    /// The bits of the [first field](Packet#layout) that are the address of the data.
    pub const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;
    /// The bits of the [third field](Packet#layout) that say that the frame goes on after the data.
    pub const MORE_SEGMENTS: u16 = flag::MORE_PARTS;

    /// The bytes of the first segment, which is the whole frame unless the packet is a chain or a
    /// clone.
    #[doc(alias("rte_pktmbuf_mtod", "rte_pktmbuf_data_len"))]
    #[inline]
    pub fn data(&self) -> &[u8] {
        // SAFETY: the packet owns its buffer, the range lies in it, and pool memory starts zeroed.
        unsafe { slice::from_raw_parts(self.0.pointer(), self.0.len.into()) }
    }

    /// The bytes of the first segment, mutably.
    #[doc(alias = "rte_pktmbuf_mtod")]
    #[inline]
    pub fn data_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `data`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.0.pointer(), self.0.len.into()) }
    }

    /// Starts to load the first cache line of the data. A frame that the card has just written is
    /// in no core's cache, so call this on a whole burst before reading the first header.
    #[doc(alias = "rte_prefetch0")]
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.0.pointer());
    }

    /// The bytes that [`Packet::prepend`] can add.
    #[doc(alias = "rte_pktmbuf_headroom")]
    #[inline]
    pub fn headroom(&self) -> usize {
        let geometry = &self.store().geometry;
        if !self.has(flag::MOVED) {
            return geometry.headroom;
        }
        std::hint::cold_path();
        (self.0.address + geometry.headroom as u64 - geometry.buffer_at(self.0.address)) as usize
    }

    /// Grows the packet at the front, and returns the new bytes. They are not zeroed.
    #[doc(alias = "rte_pktmbuf_prepend")]
    #[inline]
    pub fn prepend(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        check_room(len, self.headroom())?;
        self.0.len += len as u16;
        self.0.address -= len as u64;
        let start = self.0.pointer();
        self.mark_moved();
        // SAFETY: these are the first bytes of `data_mut`.
        Ok(unsafe { slice::from_raw_parts_mut(start, len) })
    }

    /// Removes bytes from the front of the frame; they become headroom. If they reach past the first
    /// segment, the segments that they cover are freed. Metadata and offload requests stay.
    #[doc(alias = "rte_pktmbuf_adj")]
    #[inline]
    pub fn trim_front(&mut self, len: usize) -> Result<(), NoRoom> {
        if len > self.0.len.into() {
            return self.trim_across_segments(len);
        }
        self.trim_own(len);
        Ok(())
    }

    /// Splits off all segments after the first. Shared bytes stay with the segment that they follow.
    #[inline]
    pub fn unchain(&mut self) -> Option<Packet> {
        let next = self.next()?.0;
        self.0.flags &= !flag::CHAINED;
        Some(Packet(next))
    }

    /// The segments after the first, as a packet. This skips the shared bytes of a clone, which
    /// [`Packet::segments`] includes.
    #[inline]
    pub fn next(&self) -> Option<&Packet> {
        let next = || ptr::from_ref(&self.record().next).cast();
        // SAFETY: with the flag it is the handle of a packet that this one owns.
        self.has(flag::CHAINED).then(|| unsafe { &*next() })
    }

    /// The segments after the first, mutably.
    #[inline]
    pub fn next_mut(&mut self) -> Option<&mut Packet> {
        // SAFETY: as in `next`, and `self` is borrowed exclusively.
        self.has(flag::CHAINED).then(|| unsafe { &mut *(&raw mut self.record_mut().next).cast() })
    }

    /// The bytes of each segment in turn, shared bytes included.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: this packet keeps each part allocated, and unchanged while it is borrowed.
        self.parts().map(|part| unsafe { part.bytes() })
    }

    /// Whether the handle has any of these flags.
    #[inline(always)]
    fn has(&self, flags: u16) -> bool {
        self.0.flags & flags != 0
    }

    /// Removes `len` bytes from the front of this segment's own.
    #[inline]
    fn trim_own(&mut self, len: usize) {
        assert!(len <= self.0.len.into());
        self.0.len -= len as u16;
        self.0.address += len as u64;
        self.mark_moved();
    }

    /// The unused bytes at the end of this segment's buffer.
    #[inline]
    fn own_tailroom(&self) -> usize {
        let geometry = &self.store().geometry;
        geometry.headroom + geometry.buffer_len - self.headroom() - usize::from(self.0.len)
    }

    /// See [`raw::extent`](crate::raw::extent).
    #[inline(always)]
    pub(crate) fn extent(&self) -> (usize, usize) {
        let address = self.0.address;
        // SAFETY: the packet owns a buffer of that pool.
        let geometry = &unsafe { registry::store((address >> ADDRESS_BITS) as u16) }.geometry;
        let moved = if self.has(flag::MOVED) {
            address.wrapping_sub(geometry.buffer_at(address))
        } else {
            0
        };
        (
            geometry.headroom.wrapping_add(moved as usize),
            geometry.buffer_len.wrapping_sub(moved as usize),
        )
    }

    /// Grows this segment's own bytes at the end, and returns the new ones.
    #[inline]
    fn append_own(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        check_room(len, self.own_tailroom())?;
        let old_len = self.0.len.into();
        self.0.len += len as u16;
        Ok(&mut self.data_mut()[old_len..])
    }

    /// Appends to this segment's own bytes a copy of the `len` bytes that follow them in the frame.
    fn append_following(&mut self, len: usize) -> Result<(), NoRoom> {
        check_room(len, self.own_tailroom())?;
        let own_len = self.0.len.into();
        // SAFETY: it is the tailroom of this packet's buffer, of which `segments` shows nothing.
        let room = unsafe { slice::from_raw_parts_mut(self.0.pointer().add(own_len), len) };
        chain::copy_out(self.segments(), own_len, room);
        self.0.len += len as u16;
        Ok(())
    }

    /// Records that the start of the data has moved. If an L4 checksum was requested, the headers
    /// that were parsed for it are no longer the outer ones, so the send queue must parse again.
    #[inline]
    fn mark_moved(&mut self) {
        if self.has(flag::TX_L4_CSUM) {
            self.defer_l4_check();
        }
        self.0.flags |= flag::MOVED;
    }

    /// Makes `next` follow this segment, in place of any that did, and returns it.
    #[inline]
    pub(crate) fn link(&mut self, next: Packet) -> &mut Packet {
        drop(self.unchain());
        self.record_mut().next = ManuallyDrop::new(next).0;
        self.0.flags |= flag::CHAINED;
        self.next_mut().expect("it was just linked")
    }

    #[inline(always)]
    fn store(&self) -> &Store {
        // SAFETY: the packet owns a buffer of that pool.
        unsafe { registry::store(self.0.pool()) }
    }

    #[inline(always)]
    fn record(&self) -> &Record {
        // SAFETY: the packet owns the buffer, and so its record.
        unsafe { &*self.store().records().at(self.0.address) }
    }

    #[inline(always)]
    fn record_mut(&mut self) -> &mut Record {
        // SAFETY: as in `record`, and `self` is borrowed exclusively.
        unsafe { &mut *self.store().records().at(self.0.address) }
    }

    /// Returns this segment's buffer alone to its pool.
    ///
    /// # Safety
    ///
    /// The packet is not used or dropped afterwards.
    #[inline(always)]
    unsafe fn free_own(&mut self) {
        let address = self.0.address;
        let buffer =
            if self.has(flag::MOVED) { self.store().geometry.buffer_at(address) } else { address };
        // SAFETY: the packet owns the buffer, and the caller gives it up.
        unsafe { store::put(self.0.pool(), &[buffer]) };
    }

    /// A loop, not recursion, so that neither a long chain nor clones of clones can overflow the
    /// stack.
    #[inline(never)]
    fn free_all_parts(first: Handle) {
        let mut segment = Some(Packet(first));
        while let Some(mut packet) = segment.take().map(ManuallyDrop::new) {
            segment = packet.unchain();
            if let Some(mut original) = packet.detach().and_then(SharedPacket::release) {
                segment.into_iter().for_each(|rest| original.chain(rest));
                segment = Some(original);
            }
            // SAFETY: it is never used or dropped after this.
            unsafe { packet.free_own() };
        }
    }
}

impl Drop for Packet {
    #[inline]
    fn drop(&mut self) {
        if self.has(flag::MORE_PARTS) {
            return Self::free_all_parts(self.0);
        }
        // SAFETY: this is its drop.
        unsafe { self.free_own() };
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packet")
            .field("len", &self.len())
            .field("segments", &self.segments().count())
            .field("rss_hash", &format_args!("{:#010x}", self.rss_hash()))
            .finish()
    }
}
