//! Packets and pools as a driver sees them: plain values that it moves in and out of rings.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m256i;
use std::mem::{MaybeUninit, offset_of};
use std::ptr;
use std::sync::Arc;

use crate::pool::{store, thread};
use crate::{Burst, Error, Packet, Placement, Pool, Region, gather};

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
    /// It may be chained, want a VLAN tag or segmentation, or have [`VET_L4`].
    pub const SPECIAL: u16 = 1 << 5;
    /// The card is to fill in the IP checksum.
    pub const FILL_L3: u16 = 1 << 6;
    /// The card is to fill in the TCP or UDP checksum.
    pub const FILL_L4: u16 = 1 << 7;
    /// The card may be unable to do [`FILL_L4`]; see [`vet_l4_request`](super::vet_l4_request).
    pub const VET_L4: u16 = 1 << 8;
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

    /// The pool's number above the length, so that one comparison can check both.
    #[inline(always)]
    pub fn pool_and_len(&self) -> u32 {
        const _: () = assert!(cfg!(target_endian = "little") && offset_of!(Handle, len) == 8);
        // SAFETY: these four bytes of the handle are the top of its address, and its length.
        unsafe { ptr::from_ref(self).byte_add(6).cast::<u32>().read_unaligned() }.rotate_left(16)
    }

    /// The first byte of data.
    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(virtual_address(self.address) as usize)
    }
}

/// Whether a packet with [`flag::VET_L4`] will leave with its TCP or UDP checksum right. Where
/// only software can see to that, this fills it in and withdraws the request.
pub fn vet_l4_request(packet: &mut Packet) -> bool {
    packet.vet_l4_request()
}

/// The middle eight bytes of a handle with these fields, and the rest of its address zero.
#[inline(always)]
pub const fn middle(pool: u16, len: u16, flags: u16) -> u64 {
    (pool as u64) << 16 | (len as u64) << 32 | (flags as u64) << 48
}

/// The [`middle`] bytes of four handles, in some order.
///
/// # Safety
///
/// The CPU has AVX2.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
pub fn middles(one: __m256i, other: __m256i) -> __m256i {
    use std::arch::x86_64::{_mm256_castps_si256, _mm256_castsi256_ps, _mm256_shuffle_ps};

    let (one, other) = (_mm256_castsi256_ps(one), _mm256_castsi256_ps(other));
    _mm256_castps_si256(_mm256_shuffle_ps::<0b10_01_10_01>(one, other))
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
    unsafe { store::put(pool_number(pool), buffers) };
}

/// Drops packets in bulk.
///
/// # Safety
///
/// As for [`Handle::own`], for each.
#[inline(always)]
pub unsafe fn free(handles: &[Handle]) {
    #[cfg(target_arch = "x86_64")]
    if handles.len() > 1 && is_x86_feature_detected!("avx2") {
        // SAFETY: the caller's promise, and the CPU has just been checked.
        return unsafe { free_avx2(handles) };
    }
    // SAFETY: the caller's promise.
    unsafe { free_portable(handles) }
}

/// [`free`], for a caller that has chosen its path already.
///
/// # Safety
///
/// As for [`free`].
#[inline]
pub unsafe fn free_portable(handles: &[Handle]) {
    // SAFETY: the caller's promise.
    unsafe { free_by(handles, gather::portable) }
}

/// [`free`], for a caller that has chosen its path already.
///
/// # Safety
///
/// As for [`free`], and the CPU has AVX2.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn free_avx2(handles: &[Handle]) {
    // SAFETY: the caller's promise.
    unsafe { free_by(handles, |pool, handles, out| gather::avx2(pool, handles, out)) }
}

/// # Safety
///
/// As for [`free`], and `gather` does what [`gather::portable`] does.
#[inline(always)]
unsafe fn free_by(handles: &[Handle], gather: impl FnOnce(u16, &[Handle], &mut [u64]) -> bool) {
    let Some(pool) = handles.first().map(|first| first.pool()) else { return };
    // SAFETY: the caller owns a buffer of that pool, and `gather` is true only if it wrote the
    // pool's own address of each buffer.
    if !unsafe { store::put_in_cache(pool, handles.len(), |out| gather(pool, handles, out)) } {
        // SAFETY: the caller's promise.
        unsafe { free_mixed(handles) };
    }
}

/// # Safety
///
/// As for [`free`].
#[cold]
unsafe fn free_mixed(handles: &[Handle]) {
    let mut buffers = [0; 64];
    for group in handles.chunks(buffers.len()) {
        let buffers = &mut buffers[..group.len()];
        if gather::portable(group[0].pool(), group, buffers) {
            // SAFETY: the caller gives up these buffers, which are all of that pool.
            unsafe { store::put(group[0].pool(), buffers) };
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
