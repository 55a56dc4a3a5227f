//! An owned packet: its bytes and its chain of segments.

mod burst;
#[deny(unsafe_code)]
mod checksum;
#[deny(unsafe_code)]
mod metadata;

use std::mem::ManuallyDrop;
use std::{fmt, iter, slice};

pub use self::burst::Burst;
pub use self::metadata::{Checksum, Tso};
use crate::pool::registry;
use crate::pool::store::{self, Store};
use crate::raw::{Handle, RxMetadata, flag};

/// The rarely used fields of a packet. Each buffer has one in an array beside the pool, which is
/// valid only while the handle has [`flag::EXTRA`], so that most packets never touch it.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Extra {
    next: Option<Packet>,
    pub(crate) received: RxMetadata,
    insert_vlan: Option<u16>,
    tso: Option<Tso>,
}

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

fn check_room(wanted: usize, available: usize) -> Result<u16, NoRoom> {
    if wanted <= available { Ok(wanted as u16) } else { Err(NoRoom { wanted, available }) }
}

/// A frame in one buffer of a [`Pool`](crate::Pool), or in a chain of them, like DPDK's mbuf.
/// Dropping it returns the buffers to their pools.
///
/// It is a 16-byte handle, and the buffer has no header, so a packet that is only forwarded
/// costs no access to its memory.
#[doc(alias("rte_mbuf", "mbuf", "rte_pktmbuf_free"))]
#[repr(transparent)]
pub struct Packet(pub(crate) Handle);

impl Packet {
    /// The bytes of the first segment, which is the whole frame unless the packet is chained.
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

    /// The length of the frame, over all segments.
    #[doc(alias("rte_pktmbuf_pkt_len", "pkt_len"))]
    #[inline]
    pub fn len(&self) -> usize {
        match self.next() {
            None => self.0.len.into(),
            Some(_) => self.segments().map(<[u8]>::len).sum(),
        }
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that [`Packet::prepend`] can add.
    #[doc(alias = "rte_pktmbuf_headroom")]
    #[inline]
    pub fn headroom(&self) -> usize {
        (self.0.address + self.store().geometry.headroom as u64 - self.buffer_address()) as usize
    }

    /// The bytes that [`Packet::append`] can add: the tailroom of the last segment.
    #[doc(alias = "rte_pktmbuf_tailroom")]
    #[inline]
    pub fn tailroom(&self) -> usize {
        let last = self.links().last().unwrap_or(self);
        let end = last.buffer_address() + last.store().geometry.buffer_len as u64;
        (end - last.0.address) as usize - usize::from(last.0.len)
    }

    /// Grows the packet at the front, and returns the new bytes. They are not zeroed.
    #[doc(alias = "rte_pktmbuf_prepend")]
    #[inline]
    pub fn prepend(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        self.0.len += check_room(len, self.headroom())?;
        self.0.address -= len as u64;
        self.mark_moved();
        Ok(&mut self.data_mut()[..len])
    }

    /// Grows the last segment, and returns the new bytes. They are not zeroed.
    #[doc(alias = "rte_pktmbuf_append")]
    #[inline]
    pub fn append(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        let growth = check_room(len, self.tailroom())?;
        let last = self.last_mut();
        let old_len = last.0.len.into();
        last.0.len += growth;
        Ok(&mut last.data_mut()[old_len..])
    }

    /// Removes bytes from the front of the first segment; they become headroom.
    #[doc(alias = "rte_pktmbuf_adj")]
    #[inline]
    pub fn trim_front(&mut self, len: usize) -> Result<(), NoRoom> {
        self.0.len -= check_room(len, self.0.len.into())?;
        self.0.address += len as u64;
        self.mark_moved();
        Ok(())
    }

    /// Shortens the frame to `len` bytes, if it is longer, and frees the segments past them.
    /// DPDK's `rte_pktmbuf_trim` takes the bytes to remove; this takes the bytes to keep.
    #[doc(alias = "rte_pktmbuf_trim")]
    pub fn truncate(&mut self, mut len: usize) {
        let mut segment = self;
        while len > segment.data().len() {
            len -= segment.data().len();
            let Some(next) = segment.next_mut() else { return };
            segment = next;
        }
        segment.0.len = len as u16;
        drop(segment.unchain());
    }

    /// Adds the segments of `tail` after this packet's, without copying. The first segment's
    /// metadata and offload requests apply to the whole frame.
    #[doc(alias = "rte_pktmbuf_chain")]
    #[inline]
    pub fn chain(&mut self, tail: Packet) {
        self.last_mut().link(tail);
    }

    /// Splits off all segments after the first.
    pub fn unchain(&mut self) -> Option<Packet> {
        self.existing_extra_mut()?.next.take()
    }

    /// The segments after the first, as a packet.
    #[inline]
    pub fn next(&self) -> Option<&Packet> {
        self.extra()?.next.as_ref()
    }

    /// The segments after the first, mutably.
    #[inline]
    pub fn next_mut(&mut self) -> Option<&mut Packet> {
        self.existing_extra_mut()?.next.as_mut()
    }

    /// The bytes of each segment in turn.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.links().map(Packet::data)
    }

    /// Copies the frame's first bytes to `out`, across segments, and returns how many.
    #[doc(alias = "rte_pktmbuf_read")]
    pub fn copy_to(&self, out: &mut [u8]) -> usize {
        let mut copied = 0;
        for segment in self.segments() {
            let count = segment.len().min(out.len() - copied);
            out[copied..][..count].copy_from_slice(&segment[..count]);
            copied += count;
        }
        copied
    }

    /// The whole frame in a new vector.
    pub fn to_vec(&self) -> Vec<u8> {
        self.segments().collect::<Vec<_>>().concat()
    }

    /// Records that the start of the data has moved. If an L4 checksum was requested, the headers
    /// that were parsed for it are no longer the outer ones, so the send queue must parse again.
    #[inline]
    fn mark_moved(&mut self) {
        self.0.flags |= flag::MOVED;
        if self.0.flags & flag::TX_L4_CSUM != 0 {
            self.defer_l4_check();
        }
    }

    #[inline]
    pub(crate) fn links(&self) -> impl Iterator<Item = &Packet> {
        iter::successors(Some(self), |segment| segment.next())
    }

    /// Makes `next` follow this segment, and returns it.
    #[inline]
    pub(crate) fn link(&mut self, next: Packet) -> &mut Packet {
        self.0.flags |= flag::SLOW_TX;
        self.extra_mut().next.insert(next)
    }

    #[inline]
    fn last_mut(&mut self) -> &mut Packet {
        let mut last = self;
        while last.next().is_some() {
            last = last.next_mut().expect("a next segment was just seen");
        }
        last
    }

    #[inline(always)]
    fn store(&self) -> &Store {
        // SAFETY: the packet owns a buffer of that pool.
        unsafe { registry::store(self.0.pool()) }
    }

    /// The address under which the pool lists the buffer: where a new packet's data starts. Only a
    /// moved packet pays for the division that finds it.
    #[inline(always)]
    fn buffer_address(&self) -> u64 {
        if self.0.flags & flag::MOVED == 0 {
            return self.0.address;
        }
        let geometry = &self.store().geometry;
        geometry.buffer(geometry.index_of(self.0.address))
    }

    #[inline]
    fn extra(&self) -> Option<&Extra> {
        // SAFETY: the flag says that the record is initialised, and this packet owns it.
        (self.0.flags & flag::EXTRA != 0).then(|| unsafe { &*self.store().extra(self.0.address) })
    }

    #[inline]
    fn existing_extra_mut(&mut self) -> Option<&mut Extra> {
        (self.0.flags & flag::EXTRA != 0).then(|| self.extra_mut())
    }

    #[inline]
    pub(crate) fn extra_mut(&mut self) -> &mut Extra {
        let extra = self.store().extra(self.0.address);
        if self.0.flags & flag::EXTRA == 0 {
            // SAFETY: this packet owns the record. Its old contents need no drop, since
            // `free_chain` took the next segment out.
            unsafe { extra.write(Extra::default()) };
            self.0.flags |= flag::EXTRA;
        }
        // SAFETY: the record is initialised, and `self` is borrowed exclusively.
        unsafe { &mut *extra }
    }

    /// A loop, not recursion, so that a long chain cannot overflow the stack.
    #[cold]
    fn free_chain(handle: Handle) {
        let mut segment = Some(ManuallyDrop::new(Packet(handle)));
        while let Some(mut packet) = segment {
            segment = packet.unchain().map(ManuallyDrop::new);
            // SAFETY: the packet owns the buffer, and is never used or dropped after this.
            unsafe { store::put(packet.0.pool(), &[packet.buffer_address()]) };
        }
    }
}

impl Drop for Packet {
    #[inline]
    fn drop(&mut self) {
        if self.0.flags & flag::EXTRA != 0 {
            return Self::free_chain(self.0);
        }
        // SAFETY: the packet owns the buffer, and is not used after this.
        unsafe { store::put(self.0.pool(), &[self.buffer_address()]) };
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
