//! What a packet has beyond its 16-byte handle, in arrays beside the pool with one entry for each
//! buffer. They are outside DMA memory, so that no card can damage a link between segments.
//!
//! A field means something only while the packet's handle has the flag named at it. So nothing is
//! cleared when a buffer is freed, and a packet without those flags never touches its entries.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use super::Geometry;
use crate::packet::{Deferred, Packet, RefCount, SharedPacket};
use crate::raw::{Handle, RxMetadata};

/// It has a cache line of its own, since neighbouring buffers may belong to different workers.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Record {
    /// With `RX_METADATA`.
    pub received: RxMetadata,
    /// With `CHAINED`: the next segment, which this one owns.
    pub next: Handle,
    /// With `TX_VLAN`.
    pub insert_vlan: u16,
    /// With `CHECK_L4`.
    pub deferred: Deferred,
}

/// The fields for clones. Their array takes no memory until they are used.
#[repr(C, align(64))]
pub(crate) struct CloneRecord {
    /// With `ATTACHED`: the shared bytes that follow the segment's own.
    pub attached: SharedPacket,
    /// While the buffer is the first of a shared packet.
    pub references: RefCount,
}

/// The arrays of one pool.
pub(super) struct RecordArrays {
    records: Box<[UnsafeCell<Record>]>,
    clones: Box<[UnsafeCell<MaybeUninit<CloneRecord>>]>,
}

impl RecordArrays {
    pub(super) fn new(buffers: usize) -> Self {
        Self {
            records: (0..buffers).map(|_| UnsafeCell::default()).collect(),
            // SAFETY: the entries are `MaybeUninit` themselves.
            clones: unsafe { Box::new_uninit_slice(buffers).assume_init() },
        }
    }

    #[inline(always)]
    pub(super) fn view(&self, geometry: Geometry) -> Records {
        Records { geometry, first: UnsafeCell::raw_get(self.records.as_ptr()) }
    }

    #[inline(always)]
    pub(super) fn clone_record(&self, index: usize) -> *mut CloneRecord {
        UnsafeCell::raw_get(self.clones.as_ptr().wrapping_add(index)).cast()
    }
}

/// Finds the records of one pool's buffers. A loop keeps a copy in registers, and then needs no
/// lookup of the pool for each packet.
#[derive(Clone, Copy)]
pub struct Records {
    geometry: Geometry,
    first: *mut Record,
}

// SAFETY: each method that uses the pointer is unsafe, and asks for ownership of the buffer.
unsafe impl Send for Records {}
// SAFETY: as above.
unsafe impl Sync for Records {}

impl Records {
    #[inline(always)]
    pub(crate) fn at(&self, address: u64) -> *mut Record {
        self.first.wrapping_add(self.geometry.index_of(address))
    }

    /// Stores what a handle with [`RX_METADATA`](crate::raw::flag::RX_METADATA) needs.
    ///
    /// # Safety
    ///
    /// The caller owns the buffer at `address`, which is of this pool.
    #[inline(always)]
    pub unsafe fn set_received(&self, address: u64, metadata: RxMetadata) {
        // SAFETY: the caller's promise.
        unsafe { (*self.at(address)).received = metadata };
    }

    /// Stores what a handle with [`CHAINED`](crate::raw::flag::CHAINED) needs.
    ///
    /// # Safety
    ///
    /// As for [`Records::set_received`], and the caller gives up the `next` buffer, as for
    /// [`Handle::own`].
    #[inline(always)]
    pub unsafe fn set_next(&self, address: u64, next: u64, len: u16, flags: u16) {
        // SAFETY: the caller's promise, and what is written is a whole handle.
        let place = unsafe { &mut *(&raw mut (*self.at(address)).next).cast() };
        Handle::write_words(place, next, u64::from(flags) << 16 | u64::from(len));
    }

    /// The segment after one with [`CHAINED`](crate::raw::flag::CHAINED).
    ///
    /// # Safety
    ///
    /// `segment` has that flag, and is of this pool.
    #[inline(always)]
    pub unsafe fn next<'a>(&self, segment: &'a Packet) -> &'a Packet {
        // SAFETY: the caller's promise, so the field is the handle of a packet that `segment` owns.
        unsafe { &*(&raw const (*self.at(segment.0.address)).next).cast() }
    }

    /// The TCI of a handle with [`TX_VLAN`](crate::raw::flag::TX_VLAN).
    ///
    /// # Safety
    ///
    /// As for [`Records::set_received`].
    #[inline(always)]
    pub unsafe fn requested_vlan(&self, address: u64) -> u16 {
        // SAFETY: the caller's promise.
        unsafe { (*self.at(address)).insert_vlan }
    }
}
