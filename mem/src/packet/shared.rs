//! Bytes that several packets have in common.
//!
//! A packet is shared whole, under one reference count, so a clone costs the same however many
//! segments it has. Only `&Packet` ever points to a shared packet. So no method that changes bytes
//! has to test whether they are shared.

use std::fmt;
use std::mem::{self, ManuallyDrop};
use std::ops::{Bound, Range, RangeBounds};

use super::{Packet, RefCount, chain};
use crate::pool::records::CloneRecord;
use crate::raw::{Handle, flag};

/// Some or all bytes of a packet that can no longer be changed, for mirroring, multicast and
/// fragmentation. Cloning or slicing it copies nothing, and the buffers go back to their pools when
/// the last reference is dropped, on any thread.
///
/// [`Packet::share`] makes one. To send it, put a private header in front with
/// [`Pool::attach`](crate::Pool::attach).
#[doc(alias("rte_pktmbuf_clone", "rte_mbuf_refcnt_update", "refcnt"))]
pub struct SharedPacket {
    original: ManuallyDrop<Packet>,
    /// The range of the original's frame.
    start: usize,
    len: usize,
    /// Whether that is all of it.
    is_whole: bool,
}

impl SharedPacket {
    /// How many bytes it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The whole packet that was shared, with its metadata.
    #[inline]
    pub fn original(&self) -> &Packet {
        &self.original
    }

    /// Its bytes, in contiguous pieces.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: this reference keeps each part allocated and unchanged.
        self.parts().map(|part| unsafe { part.bytes() })
    }

    /// As [`Packet::read`].
    pub fn read<'a>(&'a self, offset: usize, scratch: &'a mut [u8]) -> Option<&'a [u8]> {
        chain::read(self.segments(), offset, scratch)
    }

    /// Another reference, to these of its bytes. `None` if the range is out of bounds.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Option<Self> {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(before) => before.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.checked_add(1)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        (start <= end && end <= self.len).then(|| {
            let mut slice = self.clone();
            slice.narrow(start..end);
            slice
        })
    }

    /// Splits off its first `len` bytes, or all if it has fewer, and keeps the rest.
    #[doc(alias("rte_ipv4_fragment_packet", "rte_ipv6_fragment_packet"))]
    #[inline]
    pub fn split_to(&mut self, len: usize) -> Self {
        let (mut front, len) = (self.clone(), len.min(self.len));
        front.narrow(0..len);
        self.narrow(len..self.len);
        front
    }

    /// Where each contiguous part is. None is empty.
    #[inline]
    pub(crate) fn parts(&self) -> Parts<'_> {
        Parts { segment: self.original(), offset: self.start, left: self.len }
    }

    /// Where its bytes are, if the original has one segment. It spares the walk of `parts`.
    #[inline(always)]
    pub(crate) fn only_part(&self) -> Option<Handle> {
        let address = self.original.0.address + self.start as u64;
        (!self.original.has(flag::MORE_PARTS)).then(|| Handle::new(address, self.len as u16))
    }

    /// Gives up this reference. If it was the last, the caller gets the packet to free.
    #[inline]
    pub(super) fn release(self) -> Option<Packet> {
        let this = ManuallyDrop::new(self);
        this.references().release().then(|| Packet(this.original.0))
    }

    #[inline]
    fn narrow(&mut self, range: Range<usize>) {
        self.is_whole &= range.len() == self.len;
        (self.start, self.len) = (self.start + range.start, range.len());
    }

    #[inline]
    fn references(&self) -> &RefCount {
        // SAFETY: `Packet::share` wrote the count, and this reference keeps the buffer allocated.
        unsafe { &(*self.original.clone_record()).references }
    }
}

/// A type of its own, and no closure, so that a send loop can be sure to have it inlined.
pub(crate) struct Parts<'a> {
    segment: &'a Packet,
    offset: usize,
    left: usize,
}

impl Iterator for Parts<'_> {
    type Item = Handle;

    #[inline(always)]
    fn next(&mut self) -> Option<Handle> {
        (self.segment, self.offset) =
            (self.left > 0).then(|| seek(self.segment, self.offset))??;
        let part = part_at(self.segment, self.offset, self.left)?;
        self.offset += usize::from(part.len);
        self.left -= usize::from(part.len);
        Some(part)
    }
}

/// The segment whose span holds the byte at `offset` from `segment`, and the offset in that span.
#[inline(always)]
fn seek(mut segment: &Packet, mut offset: usize) -> Option<(&Packet, usize)> {
    while offset >= segment.span() {
        offset -= segment.span();
        segment = segment.next()?;
    }
    Some((segment, offset))
}

/// Up to `most` contiguous bytes, from `offset` in the span of `segment`.
#[inline(always)]
fn part_at(mut segment: &Packet, mut offset: usize, mut most: usize) -> Option<Handle> {
    // The shared packet may itself be a clone.
    while let Some(inner_offset) = offset.checked_sub(segment.data().len()) {
        let inner = segment.attached()?;
        most = most.min(inner.len - inner_offset);
        (segment, offset) = seek(inner.original(), inner.start + inner_offset)?;
    }
    let len = most.min(segment.data().len() - offset);
    Some(Handle::new(segment.0.address + offset as u64, len as u16))
}

impl Clone for SharedPacket {
    #[inline]
    fn clone(&self) -> Self {
        self.references().add();
        Self { original: ManuallyDrop::new(Packet(self.original.0)), ..*self }
    }
}

impl Drop for SharedPacket {
    #[inline]
    fn drop(&mut self) {
        if self.references().release() {
            // SAFETY: this was the last reference, and it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.original) };
        }
    }
}

impl fmt::Debug for SharedPacket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedPacket").field("start", &self.start).field("len", &self.len).finish()
    }
}

impl Packet {
    /// Freezes the packet, so that any number of clones can refer to its bytes.
    #[doc(alias = "rte_pktmbuf_clone")]
    #[inline]
    pub fn share(self) -> SharedPacket {
        // SAFETY: the packet owns the record, and is not shared, so nothing refers to the count.
        unsafe { (&raw mut (*self.clone_record()).references).write(RefCount::one()) };
        SharedPacket {
            start: 0,
            len: self.len(),
            is_whole: true,
            original: ManuallyDrop::new(self),
        }
    }

    /// The shared bytes that follow this segment's own.
    #[inline]
    pub(crate) fn attached(&self) -> Option<&SharedPacket> {
        // SAFETY: the flag says that the field is initialised, and this packet owns it.
        self.has(flag::ATTACHED).then(|| unsafe { &(*self.clone_record()).attached })
    }

    /// Makes `shared` follow this new, empty segment. If that is all of the original, the segment
    /// also takes its metadata and offload requests.
    #[inline]
    pub(crate) fn attach(&mut self, shared: SharedPacket) {
        if shared.is_whole {
            self.copy_metadata_from(&shared.original);
        }
        // SAFETY: the packet owns the record.
        unsafe { (&raw mut (*self.clone_record()).attached).write(shared) };
        self.0.flags |= flag::ATTACHED;
    }

    /// Takes the shared bytes that follow this segment.
    #[inline]
    pub(super) fn detach(&mut self) -> Option<SharedPacket> {
        // SAFETY: clearing the flag gives up the field, so the value moves out.
        let shared = unsafe { std::ptr::read(self.attached()?) };
        self.0.flags &= !flag::ATTACHED;
        Some(shared)
    }

    /// Keeps only this range of the shared bytes that follow this segment.
    pub(super) fn narrow_attached(&mut self, range: Range<usize>) {
        if range.is_empty() {
            mem::drop(self.detach());
        } else if self.has(flag::ATTACHED) {
            // SAFETY: as in `attached`, and `self` is borrowed exclusively.
            unsafe { (*self.clone_record()).attached.narrow(range) };
        }
    }

    #[inline(always)]
    fn clone_record(&self) -> *mut CloneRecord {
        self.store().clone_record(self.0.address)
    }
}
