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
use crate::raw::{Handle, Received, flag};

/// What few packets have, kept beside the pool so that the others never touch it.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Extra {
    next: Option<Packet>,
    pub(crate) received: Received,
    insert_vlan: Option<u16>,
    tso: Option<Tso>,
}

/// A packet has too little room, or too few bytes, for a change. It was left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{wanted} bytes of a packet's buffer were asked for, and it has {available}")]
#[non_exhaustive]
pub struct NoRoom {
    /// Bytes asked for.
    pub wanted: usize,
    /// Bytes to be had.
    pub available: usize,
}

fn check_room(wanted: usize, available: usize) -> Result<u16, NoRoom> {
    if wanted <= available { Ok(wanted as u16) } else { Err(NoRoom { wanted, available }) }
}

/// A frame in one buffer of a [`Pool`](crate::Pool), or in a chain of them. Dropping it gives
/// the buffers back.
///
/// It is a 16-byte handle, and the buffer has no header, so a packet that is only forwarded
/// costs no access to its memory.
#[repr(transparent)]
pub struct Packet(pub(crate) Handle);

impl Packet {
    /// The bytes of the first segment, which are all of them unless the packet is chained.
    #[inline]
    pub fn data(&self) -> &[u8] {
        // SAFETY: the packet owns its buffer, the range lies in it, and pool memory starts zeroed.
        unsafe { slice::from_raw_parts(self.0.pointer(), self.0.len.into()) }
    }

    /// The bytes of the first segment, to change.
    #[inline]
    pub fn data_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `data`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.0.pointer(), self.0.len.into()) }
    }

    /// The length of the frame, over all segments.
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
    #[inline]
    pub fn headroom(&self) -> usize {
        (self.0.address + self.store().geometry.headroom as u64 - self.home()) as usize
    }

    /// The bytes that [`Packet::append`] can add.
    #[inline]
    pub fn tailroom(&self) -> usize {
        let last = self.links().last().unwrap_or(self);
        let end = last.home() + last.store().geometry.buffer_len as u64;
        (end - last.0.address) as usize - usize::from(last.0.len)
    }

    /// Grows the packet at the front, and returns the new bytes, which hold old data.
    #[inline]
    pub fn prepend(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        self.0.len += check_room(len, self.headroom())?;
        self.0.address -= len as u64;
        self.note_move();
        Ok(&mut self.data_mut()[..len])
    }

    /// Grows the last segment, and returns the new bytes, which hold old data.
    #[inline]
    pub fn append(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        let growth = check_room(len, self.tailroom())?;
        let last = self.last_mut();
        let old_len = last.0.len.into();
        last.0.len += growth;
        Ok(&mut last.data_mut()[old_len..])
    }

    /// Removes bytes from the front of the first segment; they become headroom.
    #[inline]
    pub fn trim_front(&mut self, len: usize) -> Result<(), NoRoom> {
        self.0.len -= check_room(len, self.0.len.into())?;
        self.0.address += len as u64;
        self.note_move();
        Ok(())
    }

    /// Shortens the frame to `len` bytes, if it is longer, and frees the segments past them.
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
    /// metadata and offload requests stand for the whole frame.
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

    /// The segments after the first, to change.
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

    /// The frame now starts with other headers than a checksum was asked for with.
    #[inline]
    fn note_move(&mut self) {
        self.0.flags |= flag::MOVED;
        if self.0.flags & flag::FILL_L4 != 0 {
            self.doubt_l4_request();
        }
    }

    #[inline]
    pub(crate) fn links(&self) -> impl Iterator<Item = &Packet> {
        iter::successors(Some(self), |segment| segment.next())
    }

    /// Makes `next` follow this segment, and returns it.
    #[inline]
    pub(crate) fn link(&mut self, next: Packet) -> &mut Packet {
        self.0.flags |= flag::SPECIAL;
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

    /// The address that the pool knows the buffer by.
    #[inline(always)]
    fn home(&self) -> u64 {
        if self.0.flags & flag::MOVED == 0 {
            return self.0.address;
        }
        let geometry = &self.store().geometry;
        geometry.buffer(geometry.index_of(self.0.address))
    }

    #[inline]
    fn extra(&self) -> Option<&Extra> {
        // SAFETY: the flag says that it was written, and it belongs to the buffer's owner.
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
            // SAFETY: it belongs to the buffer's owner, and what it last held was moved out.
            unsafe { extra.write(Extra::default()) };
            self.0.flags |= flag::EXTRA;
        }
        // SAFETY: it is written, and `self` is borrowed exclusively.
        unsafe { &mut *extra }
    }

    /// A loop, not recursion, so that a long chain cannot overflow the stack.
    #[cold]
    fn free_chain(handle: Handle) {
        let mut segment = Some(ManuallyDrop::new(Packet(handle)));
        while let Some(mut packet) = segment {
            segment = packet.unchain().map(ManuallyDrop::new);
            // SAFETY: the packet owns the buffer, and is never used or dropped after this.
            unsafe { store::put(packet.0.pool(), &[packet.home()]) };
        }
    }
}

impl Drop for Packet {
    #[inline]
    fn drop(&mut self) {
        if self.0.flags & flag::EXTRA != 0 {
            return Self::free_chain(self.0);
        }
        // SAFETY: the packet owns the buffer, and ends here.
        unsafe { store::put(self.0.pool(), &[self.home()]) };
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
