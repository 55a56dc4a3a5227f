//! Packets and pools as a driver sees them: plain values that it moves in and out of rings.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use crate::pool::{registry, thread};
use crate::{Burst, Error, Packet, Placement, Pool, Region};

/// A buffer's address fills this many bits. Its pool's number is above them.
pub const ADDRESS_BITS: u32 = 48;

/// The bits of [`Handle::flags`].
///
/// Those that come from the card sit where a little-endian load of a CQE's two bytes of header
/// flags puts them, and the checksum requests where a WQE wants them, so neither needs shifting.
pub mod flag {
    /// The card confirmed the IP checksum.
    pub const L3_OK: u16 = 1 << 1;
    /// The card confirmed the TCP or UDP checksum.
    pub const L4_OK: u16 = 1 << 2;
    /// The data no longer starts where the pool put it.
    pub const MOVED: u16 = 1 << 3;
    /// The buffer's out-of-line record is in use.
    pub const EXTRA: u16 = 1 << 4;
    /// It may be chained, or want a VLAN tag or segmentation.
    pub const SPECIAL: u16 = 1 << 5;
    /// The card is to fill in the IP checksum.
    pub const FILL_L3: u16 = 1 << 6;
    /// The card is to fill in the TCP or UDP checksum.
    pub const FILL_L4: u16 = 1 << 7;
    /// The card found an IPv6 header.
    pub const IPV6: u16 = 1 << 10;
    /// The card found an IPv4 header.
    pub const IPV4: u16 = 1 << 11;
    /// The kind of TCP or UDP header that the card found, or zero.
    pub const L4_TYPE: u16 = 7 << 12;
    /// The card found an IP fragment.
    pub const FRAGMENT: u16 = 1 << 15;
    /// All that a completion may set.
    pub const FROM_CARD: u16 = L3_OK | L4_OK | IPV6 | IPV4 | L4_TYPE | FRAGMENT;
}

/// The bits of a [`Packet`], without ownership.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Handle {
    /// The first byte of data, with the pool's number above [`ADDRESS_BITS`].
    pub address: u64,
    /// The length of this segment.
    pub len: u16,
    /// See [`flag`].
    pub flags: u16,
    /// The RSS hash.
    pub hash: u32,
}

impl Handle {
    /// A packet of `len` bytes in a buffer from [`take`].
    #[inline(always)]
    pub fn new(buffer: u64, len: u16) -> Self {
        Self { address: buffer, len, flags: 0, hash: 0 }
    }

    /// The handle of a packet's first segment, which stands for the whole packet.
    #[inline(always)]
    pub fn of(packet: &Packet) -> Self {
        packet.0
    }

    /// The handle of each segment of `packet`.
    #[inline]
    pub fn of_segments(packet: &Packet) -> impl Iterator<Item = Self> {
        packet.links().map(|segment| segment.0)
    }

    /// The packet.
    ///
    /// # Safety
    ///
    /// The caller gives up the buffer, which no device is using. The handle came from a packet,
    /// or is a buffer from [`take`] with a length that fits and only [`flag::FROM_CARD`] flags.
    #[inline(always)]
    pub unsafe fn own(self) -> Packet {
        Packet(self)
    }

    /// The number of the buffer's pool.
    #[inline(always)]
    pub fn pool(self) -> u16 {
        (self.address >> ADDRESS_BITS) as u16
    }

    /// The first byte of data.
    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(virtual_address(self.address) as usize)
    }
}

/// An address without its pool's number.
#[inline(always)]
pub fn virtual_address(address: u64) -> u64 {
    address & ((1 << ADDRESS_BITS) - 1)
}

/// What a completion says that has no place in a handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Received {
    /// See [`Packet::vlan`].
    pub vlan: Option<u16>,
    /// See [`Packet::mark`].
    pub mark: Option<u32>,
    /// See [`Packet::timestamp`].
    pub timestamp: Option<u64>,
}

impl Received {
    /// Records it on `packet`.
    #[inline]
    pub fn attach_to(self, packet: &mut Packet) {
        if self != Self::default() {
            packet.extra_mut().received = self;
        }
    }
}

/// Gives `packet` the hash and the [`flag::FROM_CARD`] flags of a completion.
#[inline]
pub fn describe(packet: &mut Packet, flags: u16, hash: u32) {
    packet.0.flags |= flags & flag::FROM_CARD;
    packet.0.hash = hash;
}

/// The shape of a [`grouped_pool`].
#[derive(Clone, Copy, Debug)]
pub struct GroupShape {
    /// How many groups it has.
    pub groups: usize,
    /// The buffers in each, at least one.
    pub members: usize,
    /// The bytes from one buffer to the next.
    pub stride: usize,
    /// How many of those are headroom.
    pub headroom: usize,
}

/// A pool for a multi-packet receive queue. [`take`] gives only whole groups of buffers that lie
/// end to end, and a device may write `members * stride` bytes from the first one's address. A
/// group is free again once all its buffers have come back.
pub fn grouped_pool(shape: &GroupShape, placement: Placement) -> Result<Pool, Error> {
    Pool::grouped(shape, placement)
}

/// The number that the addresses of a pool's buffers carry. No other pool has it while this
/// one, or any of its packets, lives.
pub fn pool_number(pool: &Pool) -> u16 {
    pool.store().geometry.number()
}

/// A pool's memory.
///
/// # Safety
///
/// Packets lend these bytes to safe code, so the caller lets them be touched only in buffers
/// that it owns.
pub unsafe fn pool_region(pool: &Pool) -> &Arc<Region> {
    pool.region()
}

/// Does the set-up that this thread's first packet would otherwise do, which may allocate.
pub fn prepare_thread() {
    thread::claim_seat();
}

/// Fills the start of `out` with free buffers, which the caller then owns, and returns how much.
#[inline(always)]
pub fn take(pool: &Pool, out: &mut [u64]) -> usize {
    pool.store().take(out)
}

/// Gives buffers back.
///
/// # Safety
///
/// The caller gives up these buffers from [`take`] on this pool, and no device is using them.
pub unsafe fn give(pool: &Pool, buffers: &[u64]) {
    // SAFETY: the caller's promise.
    unsafe { pool.store().put(buffers) };
}

/// Drops packets in bulk.
///
/// # Safety
///
/// As for [`Handle::own`], for each.
#[inline(always)]
pub unsafe fn free(handles: &[Handle]) {
    let Some(&first) = handles.first() else { return };
    // SAFETY: the caller owns a buffer of that pool until the last access below.
    let store = unsafe { registry::store(first.pool()) };
    // SAFETY: `home_addresses` is true only if it wrote the pool's own address of each buffer.
    if !unsafe { store.put_in_cache(handles.len(), |out| home_addresses(first, handles, out)) } {
        // SAFETY: the caller's promise.
        unsafe { free_mixed(handles) };
    }
}

/// Copies out the addresses, and returns whether all are unmoved, plain and of `first`'s pool.
/// It has no branch and works on whole words, so that it vectorises.
#[inline(always)]
fn home_addresses(first: Handle, handles: &[Handle], out: &mut [u64]) -> bool {
    // SAFETY: a handle is two aligned words with no padding.
    let words = unsafe { &*(ptr::from_ref(handles) as *const [[u64; 2]]) };
    let (mut other_pools, mut tails) = (0, 0);
    for (place, &[address, tail]) in out.iter_mut().zip(words) {
        *place = address;
        other_pools |= address ^ first.address;
        tails |= tail;
    }
    let [_, _, flags @ .., _, _, _, _] = tails.to_ne_bytes();
    other_pools >> ADDRESS_BITS == 0 && u16::from_ne_bytes(flags) & (flag::MOVED | flag::EXTRA) == 0
}

/// # Safety
///
/// As for [`free`].
#[cold]
unsafe fn free_mixed(handles: &[Handle]) {
    let mut buffers = [0; 32];
    for group in handles.chunks(buffers.len()) {
        let buffers = &mut buffers[..group.len()];
        if home_addresses(group[0], group, buffers) {
            // SAFETY: the caller gives up these buffers, which are all of that pool.
            unsafe { registry::store(group[0].pool()).put(buffers) };
        } else {
            // SAFETY: the caller's promise.
            group.iter().for_each(|handle| drop(unsafe { handle.own() }));
        }
    }
}

/// The handles of a burst's packets.
#[inline(always)]
pub fn handles(burst: &Burst) -> &[Handle] {
    burst.handles()
}

/// Removes a burst's first `count` packets without dropping them: the caller has their handles.
#[inline(always)]
pub fn forget_first(burst: &mut Burst, count: usize) {
    burst.forget_first(count);
}

/// The places after a burst's last packet.
#[inline(always)]
pub fn spare(burst: &mut Burst) -> &mut [MaybeUninit<Handle>] {
    burst.spare()
}

/// Makes the first `count` places of [`spare`] part of the burst.
///
/// # Safety
///
/// Each holds a handle that meets the terms of [`Handle::own`].
#[inline(always)]
pub unsafe fn grow(burst: &mut Burst, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { burst.grow(count) };
}
