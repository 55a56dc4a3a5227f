//! The driver's view of packets and pools: handles and buffer addresses that own nothing, which the
//! data path copies between bursts, WQEs and CQEs.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m256i;
use std::mem::{MaybeUninit, offset_of};
use std::sync::Arc;
use std::{ptr, slice};

use crate::gather::{self, Gathered};
pub use crate::packet::{
    Frame, IpLayout, L4Plan, Merged, RxMetadata, TunnelLayout, TunnelPlan, is_plain_l4,
    network_header, prepare_encapsulation,
};
pub use crate::pool::records::Records;
use crate::pool::{registry, store, thread};
use crate::{Burst, Error, Packet, Placement, Pool, Region};

/// A buffer address is a 64-bit word: the virtual address in this many low bits, and the pool's
/// number in the rest. So a packet finds its pool without a pointer to it.
pub const ADDRESS_BITS: u32 = 48;

/// The bits of [`Handle::flags`].
///
/// The positions are chosen so that the data path needs no shifts. The receive flags are where a
/// little-endian load of CQE bytes 28 and 29 (`l4_ok` to `l3_hdr_type`) puts them. `TX_L3_CSUM` and
/// `TX_L4_CSUM` equal the bits of `cs_flags` in a WQE's Ethernet segment.
pub mod flag {
    /// Bytes of a [`SharedPacket`](crate::SharedPacket) follow this segment's own.
    pub const ATTACHED: u16 = 1 << 0;
    /// The card confirmed the IP checksum.
    pub const L3_OK: u16 = 1 << 1;
    /// The card confirmed the TCP or UDP checksum.
    pub const L4_OK: u16 = 1 << 2;
    /// The start of the data has moved, so the address may not be the one that the pool lists.
    pub const MOVED: u16 = 1 << 3;
    /// The buffer's record has a next segment.
    pub const CHAINED: u16 = 1 << 4;
    /// The buffer's record has a VLAN tag to insert.
    pub const TX_VLAN: u16 = 1 << 5;
    /// The card is to fill in the IP checksum.
    pub const TX_L3_CSUM: u16 = 1 << 6;
    /// The card is to fill in the TCP or UDP checksum.
    pub const TX_L4_CSUM: u16 = 1 << 7;
    /// The buffer's record has [`RxMetadata`](super::RxMetadata).
    pub const RX_METADATA: u16 = 1 << 8;
    /// The send queue must parse the headers: with [`plan_tunnel`](super::plan_tunnel) if the
    /// buffer's record names a tunnel, and else with [`check_l4_request`](super::check_l4_request).
    /// The record also says whether TSO is asked for.
    pub const CHECK_L4: u16 = 1 << 9;
    /// The card found an IPv6 header.
    pub const IPV6: u16 = 1 << 10;
    /// The card found an IPv4 header.
    pub const IPV4: u16 = 1 << 11;
    /// The CQE's `l4_hdr_type`, which is zero unless the card found TCP or UDP.
    pub const L4_TYPE: u16 = 7 << 12;
    /// A value of [`L4_TYPE`] that no card gives: TCP that it has merged, as the record says.
    pub const MERGED: u16 = 5 << 12;
    /// Another: a tunnel. The record has the CQE's own flags, which are for the inner packet.
    pub const TUNNEL: u16 = 7 << 12;
    /// The card found an IP fragment.
    pub const FRAGMENT: u16 = 1 << 15;
    /// All the flags that are copied from a CQE.
    pub const FROM_CQE: u16 = L3_OK | L4_OK | IPV6 | IPV4 | L4_TYPE | FRAGMENT;
    /// With either, the frame goes on after this segment's own bytes.
    pub const MORE_PARTS: u16 = CHAINED | ATTACHED;
}

/// The 16 bytes of a [`Packet`], without ownership of its buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Handle {
    /// The address of the data, with the pool's number above [`ADDRESS_BITS`].
    pub address: u64,
    /// The length of this segment.
    pub len: u16,
    /// See [`flag`].
    pub flags: u16,
    /// The RSS hash.
    pub hash: u32,
}

impl Handle {
    /// A packet of `len` bytes in a buffer from [`alloc_buffers`].
    #[inline(always)]
    pub fn new(buffer: u64, len: u16) -> Self {
        Self { address: buffer, len, flags: 0, hash: 0 }
    }

    /// Writes a handle in two stores. From its low end, `fields` has the length, the flags and the
    /// hash.
    #[inline(always)]
    pub fn write_words(place: &mut MaybeUninit<Self>, address: u64, fields: u64) {
        // SAFETY: a handle is sixteen bytes of integers, and the CPU is little-endian.
        unsafe { place.as_mut_ptr().cast::<[u64; 2]>().write([address, fields]) };
    }

    /// The handle of a packet's first segment, which stands for the whole packet.
    #[inline(always)]
    pub fn of(packet: &Packet) -> &Self {
        &packet.0
    }

    /// The same for several.
    #[inline(always)]
    pub fn of_all(packets: &[Packet]) -> &[Self] {
        // SAFETY: a packet is a transparent wrapper of a handle.
        unsafe { slice::from_raw_parts(packets.as_ptr().cast(), packets.len()) }
    }

    /// Where each contiguous part of `packet` is, shared bytes included.
    #[inline]
    pub fn of_parts(packet: &Packet) -> impl Iterator<Item = Self> {
        packet.parts()
    }

    /// Calls `each` on the parts of any shared bytes that follow the first segment of `packet`, until
    /// it returns `None`.
    #[inline(always)]
    pub fn each_attached(packet: &Packet, mut each: impl FnMut(Self) -> Option<()>) -> Option<()> {
        let Some(shared) = packet.attached() else { return Some(()) };
        if let Some(part) = shared.only_part() {
            return each(part);
        }
        for part in shared.parts() {
            each(part)?;
        }
        Some(())
    }

    /// Turns the handle into a packet, which owns the buffer.
    ///
    /// # Safety
    ///
    /// The caller gives up the buffer, which no device is using. Either the handle came from a
    /// packet, or it has a buffer from [`alloc_buffers`], a length that fits in that buffer, and
    /// beside [`flag::FROM_CQE`] only flags whose fields were stored through [`Records`].
    #[inline(always)]
    pub unsafe fn own(self) -> Packet {
        Packet(self)
    }

    /// The number of the buffer's pool.
    #[inline(always)]
    pub fn pool(&self) -> u16 {
        // SAFETY: these are the address's top two bytes. Loading only them saves a shift.
        unsafe { ptr::from_ref(self).cast::<u16>().add(ADDRESS_BITS as usize / 16).read() }
    }

    /// Its [`fast_path_word`], from a single load. The low 16 bits are part of the address.
    #[inline(always)]
    pub fn fast_path_word(&self) -> u64 {
        const _: () = assert!(cfg!(target_endian = "little") && offset_of!(Handle, len) == 8);
        // SAFETY: a handle is sixteen bytes with no padding.
        unsafe { ptr::from_ref(self).byte_add(4).cast::<u64>().read_unaligned() }
    }

    /// The same bytes without the first `len`, which it has.
    #[inline(always)]
    pub fn without_first(self, len: u16) -> Self {
        Self { address: self.address + u64::from(len), len: self.len - len, ..self }
    }

    /// The first byte of data.
    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(virtual_address(self.address) as usize)
    }

    /// # Safety
    ///
    /// The bytes lie in a buffer that is neither freed nor written to during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise, and pool memory starts zeroed.
        unsafe { slice::from_raw_parts(self.pointer(), self.len.into()) }
    }
}

/// Parses a packet with [`flag::CHECK_L4`], and returns false if its checksum or TSO request cannot
/// be met. If only software can compute the checksum, this fills it in and clears the request.
pub fn check_l4_request(packet: &mut Packet) -> bool {
    packet.check_l4_request()
}

/// Parses a packet that has a [`Packet::requested_tunnel`], and returns `None` if its requests
/// cannot be met. `locate` says how the card would find such headers, if it can. What it cannot do is
/// done here.
#[inline(always)]
pub fn plan_tunnel<T>(
    packet: &mut Packet,
    locate: impl Fn(&TunnelLayout) -> Option<T>,
) -> Option<TunnelPlan<T>> {
    packet.plan_tunnel(locate)
}

/// Bytes 4 to 11 of a handle with these fields, as one word. From the low end it holds address
/// bits 32 to 47 (zero here), the pool's number, the length and the flags.
///
/// Those bytes decide whether a packet can take a fast path, so the send and free loops check them
/// with one mask and one comparison. This builds the masks and the expected values.
#[inline(always)]
pub const fn fast_path_word(pool: u16, len: u16, flags: u16) -> u64 {
    (pool as u64) << 16 | (len as u64) << 32 | (flags as u64) << 48
}

/// The [`fast_path_word`]s of four handles, two in each argument. If `one` holds handles 0 and 1,
/// and `other` 2 and 3, the order of the result is 0, 2, 1, 3.
///
/// # Safety
///
/// The CPU has AVX2.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
pub fn fast_path_words(one: __m256i, other: __m256i) -> __m256i {
    use std::arch::x86_64::{_mm256_castps_si256, _mm256_castsi256_ps, _mm256_shuffle_ps};

    /// In each 128-bit lane, selects dwords 1 and 2 of the first source and then of the second.
    const MIDDLE_DWORDS: i32 = 0b10_01_10_01;

    // AVX2 has no integer shuffle of dwords from two sources, so this uses the float one.
    let (one, other) = (_mm256_castsi256_ps(one), _mm256_castsi256_ps(other));
    _mm256_castps_si256(_mm256_shuffle_ps::<MIDDLE_DWORDS>(one, other))
}

/// An address without its pool's number.
#[inline(always)]
pub fn virtual_address(address: u64) -> u64 {
    address & ((1 << ADDRESS_BITS) - 1)
}

/// Gives `packet` the RSS hash and the [`flag::FROM_CQE`] flags of a CQE, and any metadata.
#[inline]
pub fn describe(packet: &mut Packet, flags: u16, hash: u32, metadata: Option<RxMetadata>) {
    packet.0.flags |= flags & flag::FROM_CQE;
    packet.0.hash = hash;
    if let Some(metadata) = metadata {
        // SAFETY: the packet owns a buffer of that pool, at that address.
        unsafe {
            registry::store(packet.0.pool()).records().set_received(packet.0.address, metadata)
        };
        packet.0.flags |= flag::RX_METADATA;
    }
}

/// The bytes of a packet's first buffer before its data, and those from the start of its data on.
#[inline(always)]
pub fn extent(packet: &Packet) -> (usize, usize) {
    packet.extent()
}

/// Makes the `len` bytes at `start` the first segment's own. They may have changed, so the packet
/// loses its metadata and offload requests.
///
/// # Safety
///
/// They lie in its [`extent`].
#[inline(always)]
pub unsafe fn reframe(mut packet: Packet, start: *const u8, len: usize) -> Packet {
    let Handle { address, flags, .. } = packet.0;
    let step = start.addr().wrapping_sub(packet.0.pointer().addr()) as u64;
    let flags = flags & (flag::MORE_PARTS | flag::MOVED) | if step == 0 { 0 } else { flag::MOVED };
    packet.0 = Handle { address: address.wrapping_add(step), len: len as u16, flags, hash: 0 };
    packet
}

/// The records of a pool's buffers, for use while the pool exists.
pub fn records(pool: &Pool) -> Records {
    pool.store().records()
}

/// The shape of a [`mprq_pool`].
#[derive(Clone, Copy, Debug)]
pub struct MprqShape {
    /// How many groups it has. One group backs one MPRQ WQE.
    pub groups: usize,
    /// The buffers in each group, at least one. One buffer backs one stride.
    pub members: usize,
    /// The bytes from one buffer to the next.
    pub stride: usize,
    /// How many of those are headroom.
    pub headroom: usize,
}

/// A pool for a multi-packet receive queue (MPRQ). [`alloc_buffers`] returns only whole groups of
/// contiguous buffers, and the card may write `members * stride` bytes from the first one's
/// address. A group is free again once all its buffers have been freed.
pub fn mprq_pool(shape: &MprqShape, placement: Placement) -> Result<Pool, Error> {
    Pool::grouped(shape, placement)
}

/// The pool's number, as in the top bits of its buffer addresses. It is not reused while the pool
/// or any of its packets exists.
pub fn pool_number(pool: &Pool) -> u16 {
    pool.store().geometry.number()
}

/// A pool's memory.
///
/// # Safety
///
/// Safe code holds references into this memory through packets. So the caller, and any device that
/// it maps the memory for, may access only buffers that the caller owns.
pub unsafe fn pool_region(pool: &Pool) -> &Arc<Region> {
    pool.region()
}

/// Does the set-up that this thread's first packet would otherwise do, which may allocate.
pub fn prepare_thread() {
    thread::claim_cache_index();
}

/// Fills the start of `out` with free buffers, which the caller then owns, and returns how many.
#[inline(always)]
pub fn alloc_buffers(pool: &Pool, out: &mut [u64]) -> usize {
    pool.store().take(out)
}

/// Returns buffers to their pool.
///
/// # Safety
///
/// The caller gives up these buffers from [`alloc_buffers`] on this pool, and no device is using
/// them.
pub unsafe fn free_buffers(pool: &Pool, buffers: &[u64]) {
    // SAFETY: the caller's promise.
    unsafe { store::put(pool_number(pool), buffers) };
}

/// Drops packets in bulk.
///
/// # Safety
///
/// Each handle meets the conditions of [`Handle::own`].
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

/// [`free`] in portable code, for a caller that has already chosen its instruction set.
///
/// # Safety
///
/// As for [`free`].
#[inline]
pub unsafe fn free_portable(handles: &[Handle]) {
    // SAFETY: the caller's promise.
    unsafe { free_by(handles, gather::portable) }
}

/// [`free`] in AVX2, for a caller that has already chosen its instruction set.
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

/// The fast path of a bulk free: has `gather` write the addresses straight into the thread's cache.
///
/// # Safety
///
/// As for [`free`], and `gather` does what [`gather::portable`] does.
#[inline(always)]
unsafe fn free_by(handles: &[Handle], gather: impl FnOnce(u16, &[Handle], &mut [u64]) -> Gathered) {
    let Some(pool) = handles.first().map(|first| first.pool()) else { return };
    // SAFETY: the caller owns a buffer of that pool, and `fill` returns true only if every address
    // that it wrote is one that `take` returned for this pool.
    unsafe {
        let fill = |out: &mut [u64]| list_buffers(pool, gather(pool, handles, out), out);
        if !store::put_in_cache(pool, handles.len(), fill) {
            free_mixed(handles);
        }
    }
}

/// Turns gathered `addresses` into those that the pool lists, and returns whether it could.
///
/// # Safety
///
/// The caller owns a buffer of the pool.
#[inline(always)]
unsafe fn list_buffers(pool: u16, gathered: Gathered, addresses: &mut [u64]) -> bool {
    #[inline(never)]
    fn undo_moves(store: &store::Store, addresses: &mut [u64]) {
        let geometry = store.geometry;
        let undo = |address: &mut u64| *address = geometry.buffer_at(*address);
        let (groups, rest) = addresses.as_chunks_mut::<8>();
        groups.iter_mut().for_each(|group| group.iter_mut().for_each(undo));
        rest.iter_mut().for_each(undo);
    }

    if gathered.is_plain() {
        return true;
    }
    if gathered.is_only_moved() {
        // SAFETY: the caller's promise.
        undo_moves(unsafe { registry::store(pool) }, addresses);
    }
    gathered.is_only_moved()
}

/// The slow path of a bulk free, for when the cache has no room or the packets are not alike.
///
/// # Safety
///
/// As for [`free`].
#[cold]
unsafe fn free_mixed(handles: &[Handle]) {
    let mut buffers = [0; 64];
    for group in handles.chunks(buffers.len()) {
        let (pool, buffers) = (group[0].pool(), &mut buffers[..group.len()]);
        // SAFETY: the caller gives up these packets, and `list_buffers` says if all are of that pool.
        unsafe {
            if list_buffers(pool, gather::portable(pool, group, buffers), buffers) {
                store::put(pool, buffers);
            } else {
                group.iter().for_each(|handle| drop(handle.own()));
            }
        }
    }
}

/// The handles of a burst's packets.
#[inline(always)]
pub fn handles(burst: &Burst) -> &[Handle] {
    Handle::of_all(burst)
}

/// The handles of a burst's last `count` packets.
///
/// # Safety
///
/// It has that many, and each is left as [`Handle::own`] requires.
#[inline(always)]
pub unsafe fn last_handles(burst: &mut Burst, count: usize) -> &mut [Handle] {
    // SAFETY: the caller's promise, and a packet is a transparent wrapper of a handle.
    unsafe { slice::from_raw_parts_mut(burst.as_mut_ptr_range().end.sub(count).cast(), count) }
}

/// Removes a burst's first `count` packets without dropping them: the caller has their handles.
#[inline(always)]
pub fn forget_first(burst: &mut Burst, count: usize) {
    burst.forget_first(count);
}

/// The unused slots after a burst's last packet.
#[inline(always)]
pub fn spare(burst: &mut Burst) -> &mut [MaybeUninit<Handle>] {
    burst.spare()
}

/// Makes the first `count` slots of [`spare`] part of the burst.
///
/// # Safety
///
/// Each holds a handle that meets the conditions of [`Handle::own`].
#[inline(always)]
pub unsafe fn grow(burst: &mut Burst, count: usize) {
    // SAFETY: the caller's promise.
    unsafe { burst.grow(count) };
}
