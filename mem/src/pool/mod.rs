//! Pools of packet buffers.
//!
//! A [`Pool`] is a handle to a [`Store`], which [`registry`] owns. The store keeps free buffers in
//! per-thread caches in front of a shared [`depot`], or for MPRQ in [`groups`].

#[deny(unsafe_code)]
mod depot;
#[deny(unsafe_code)]
mod geometry;
#[deny(unsafe_code)]
mod groups;
#[cfg(all(test, loom))]
pub(crate) mod loom_tests;
pub(crate) mod records;
pub(crate) mod registry;
pub(crate) mod store;
pub(crate) mod sync;
#[deny(unsafe_code)]
pub(crate) mod thread;
#[deny(unsafe_code)]
pub(crate) mod weak;

use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

use self::geometry::Geometry;
use self::groups::Groups;
use self::store::{Sharing, Store};
use self::sync::MAGAZINE;
use crate::raw::{ADDRESS_BITS, Handle, MprqShape};
use crate::{Burst, Error, Packet, Placement, Region, SharedPacket};

const CACHE_LINE: usize = 64;

/// The settings of a [`Pool`].
#[doc(alias = "rte_pktmbuf_pool_create")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolConfig {
    /// How many buffers it has. The default is 8,192.
    pub buffers: usize,
    /// The bytes of data that a buffer holds after its headroom. The default is 2,048. DPDK's
    /// `data_room_size` is this plus `headroom`.
    pub buffer_len: usize,
    /// The bytes before a new packet's data, for [`Packet::prepend`]. The default is 128.
    #[doc(alias = "RTE_PKTMBUF_HEADROOM")]
    pub headroom: usize,
    /// The size of each thread's cache, in buffers. It is capped at a quarter of the pool. The
    /// default is 256.
    #[doc(alias = "cache_size")]
    pub cache: usize,
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self { buffers: 8192, buffer_len: 2048, headroom: 128, cache: 256 }
    }
}

impl PoolConfig {
    /// The most buffers in a pool.
    pub const MAX_BUFFERS: usize = 1 << 26;
    /// The most that `buffer_len` and `headroom` may add up to.
    pub const MAX_BUFFER_BYTES: usize = u16::MAX as usize;
    /// The largest `cache`.
    #[doc(alias = "RTE_MEMPOOL_CACHE_MAX_SIZE")]
    pub const MAX_CACHE: usize = 512;

    /// The packet memory that such a pool takes, in bytes.
    pub fn memory_len(&self) -> usize {
        self.stride().saturating_mul(self.buffers)
    }

    /// The distance between buffers. It is an odd number of cache lines, so that the headers of a
    /// burst fall in different cache sets. It is also at least a byte longer than a buffer: an
    /// empty packet may point just past the buffer's end, and that address must not lie in the next
    /// one.
    fn stride(&self) -> usize {
        let lines = self.headroom.saturating_add(self.buffer_len) / CACHE_LINE + 1;
        (lines | 1).saturating_mul(CACHE_LINE)
    }

    fn check(&self) -> Result<(), Error> {
        let Self { buffers, buffer_len, headroom, cache } = *self;
        let (max_buffers, max_bytes) = (Self::MAX_BUFFERS, Self::MAX_BUFFER_BYTES);
        let fault = if !(1..=max_buffers).contains(&buffers) {
            format!("{buffers} buffers were asked for, and a pool has 1 to {max_buffers}")
        } else if buffer_len < CACHE_LINE {
            format!("a buffer of {buffer_len} bytes is below the least, {CACHE_LINE}")
        } else if buffer_len.saturating_add(headroom) > max_bytes {
            format!(
                "{buffer_len} bytes and {headroom} of headroom pass a buffer's most, {max_bytes}"
            )
        } else if cache > Self::MAX_CACHE {
            format!("a cache of {cache} buffers is above the most, {}", Self::MAX_CACHE)
        } else {
            return Ok(());
        };
        Err(Error::Pool(fault))
    }
}

/// Packet buffers in DMA memory, like a DPDK mempool of mbufs. Clones refer to the same pool.
///
/// Each thread has a cache, so allocating and dropping packets needs no lock, syscall or atomic
/// exchange. A packet may be dropped on any thread, and may outlive every `Pool` value: the
/// memory is freed when the last buffer is back.
#[doc(alias("rte_mempool", "mempool"))]
#[derive(Clone)]
pub struct Pool(Arc<Owner>);

struct Owner(Arc<Store>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.retire();
        registry::free_finished();
    }
}

impl Pool {
    /// Makes a pool. Applications get theirs from a device, which picks the pages and NUMA node.
    #[doc(hidden)]
    pub fn new(config: &PoolConfig, placement: Placement) -> Result<Self, Error> {
        config.check()?;
        let sharing = Sharing::Cached(config.cache.min(config.buffers / 4));
        Self::build(config, config.stride(), sharing, placement)
    }

    /// See [`raw::mprq_pool`](crate::raw::mprq_pool).
    pub(crate) fn grouped(shape: &MprqShape, placement: Placement) -> Result<Self, Error> {
        let config = PoolConfig {
            buffers: shape.groups.saturating_mul(shape.members.saturating_add(Groups::GUARDS)),
            // One byte less than the stride leaves, as `PoolConfig::stride` explains.
            buffer_len: shape.stride.saturating_sub(shape.headroom + 1),
            headroom: shape.headroom,
            cache: 0,
        };
        config.check()?;
        Self::build(&config, shape.stride, Sharing::Grouped(shape.members), placement)
    }

    fn build(
        config: &PoolConfig,
        stride: usize,
        sharing: Sharing,
        placement: Placement,
    ) -> Result<Self, Error> {
        let region = Region::allocate(stride * config.buffers, placement)?;
        let start = region.as_ptr().expose_provenance() as u64;
        if (start + region.len() as u64) >> ADDRESS_BITS != 0 {
            return Err(Error::Pool(format!("its memory lies above {ADDRESS_BITS} address bits")));
        }
        let PoolConfig { buffers, headroom, buffer_len, .. } = *config;
        let geometry = Geometry::new(start, stride, buffers, headroom, buffer_len)
            .filter(|geometry| match sharing {
                Sharing::Cached(_) => true,
                Sharing::Grouped(members) => Groups::geometry(geometry, members).is_some(),
            })
            .ok_or_else(|| Error::Pool("it is too large".into()))?;
        let store = registry::add(|number| Store::new(geometry.numbered(number), region, sharing))?;
        Ok(Self(Arc::new(Owner(store))))
    }

    /// An empty packet, or `None` if no buffer is free.
    #[doc(alias = "rte_pktmbuf_alloc")]
    #[inline]
    pub fn alloc(&self) -> Option<Packet> {
        let mut buffer = [0];
        // SAFETY: the buffer was just taken, and a length of 0 fits in it.
        (self.store().take(&mut buffer) == 1).then(|| unsafe { Handle::new(buffer[0], 0).own() })
    }

    /// Adds packets of `len` bytes to `burst` until it is full or the pool is empty, and returns
    /// how many. It adds none if `len` is above [`Pool::buffer_len`]. The bytes are not zeroed.
    #[doc(alias = "rte_pktmbuf_alloc_bulk")]
    #[inline]
    pub fn alloc_burst(&self, burst: &mut Burst, len: usize) -> usize {
        let (room, spare) = (burst.room(), burst.spare());
        if len > self.buffer_len() {
            return 0;
        }
        // SAFETY: writing handles does not use the pool.
        if unsafe {
            self.store().take_from_cache(room, |buffers| write_handles(buffers, len, spare))
        } {
            // SAFETY: that many handles to buffers just taken were written, each within bounds.
            unsafe { burst.grow(room) };
            return room;
        }
        self.alloc_through_depot(burst, len)
    }

    #[inline(never)]
    fn alloc_through_depot(&self, burst: &mut Burst, len: usize) -> usize {
        let before = burst.len();
        let mut buffers = [0; MAGAZINE];
        while burst.room() > 0 {
            let wanted = burst.room().min(buffers.len());
            let taken = self.store().take(&mut buffers[..wanted]);
            write_handles(&buffers[..taken], len, burst.spare());
            // SAFETY: that many handles to buffers just taken were written, each within bounds.
            unsafe { burst.grow(taken) };
            if taken < wanted {
                break;
            }
        }
        burst.len() - before
    }

    /// A packet that holds `bytes`, chained if one buffer is too small. `None` if buffers run out.
    pub fn packet_from(&self, bytes: &[u8]) -> Option<Packet> {
        self.gather([bytes])
    }

    /// A copy of `packet`, from any pool, with its metadata and offload requests.
    #[doc(alias = "rte_pktmbuf_copy")]
    pub fn copy(&self, packet: &Packet) -> Option<Packet> {
        let mut copy = self.gather(packet.segments())?;
        copy.copy_metadata_from(packet);
        Some(copy)
    }

    /// A clone: a packet that has `shared` as its bytes, without a copy. It hands them back if no
    /// buffer is free.
    ///
    /// The clone's first segment is an empty buffer of this pool, so [`Packet::data`] is empty at
    /// first. [`Packet::prepend`] puts a private header there, and [`Packet::pull_up`] a private copy
    /// of the first bytes. A clone of a whole packet starts with its metadata and offload requests,
    /// and a clone of a part with none.
    #[doc(alias("rte_pktmbuf_clone", "rte_pktmbuf_attach"))]
    #[inline]
    pub fn attach(&self, shared: SharedPacket) -> Result<Packet, SharedPacket> {
        let Some(mut clone) = self.alloc() else { return Err(shared) };
        clone.attach(shared);
        Ok(clone)
    }

    fn gather<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<Packet> {
        let mut head = self.alloc()?;
        let mut last = &mut head;
        for mut piece in pieces {
            while !piece.is_empty() {
                if last.tailroom() == 0 {
                    last = last.link(self.alloc()?);
                }
                let (now, later) = piece.split_at(piece.len().min(last.tailroom()));
                last.append(now.len()).ok()?.copy_from_slice(now);
                piece = later;
            }
        }
        Some(head)
    }

    /// How many buffers it has in all.
    pub fn capacity(&self) -> usize {
        self.store().geometry.buffers
    }

    /// How many buffers are free, including those in threads' caches. It is approximate while
    /// other threads allocate or free.
    #[doc(alias = "rte_mempool_avail_count")]
    pub fn available(&self) -> usize {
        self.store().available().min(self.capacity())
    }

    /// The bytes of data that a buffer holds after its headroom.
    #[inline]
    pub fn buffer_len(&self) -> usize {
        self.store().geometry.buffer_len
    }

    /// The bytes before a new packet's data.
    pub fn headroom(&self) -> usize {
        self.store().geometry.headroom
    }

    #[inline(always)]
    pub(crate) fn store(&self) -> &Store {
        &self.0.0
    }

    pub(crate) fn region(&self) -> &Arc<Region> {
        &self.store().region
    }
}

/// Writes the handle of a packet of `len` bytes for each buffer.
#[inline(always)]
fn write_handles(buffers: &[u64], len: usize, out: &mut [MaybeUninit<Handle>]) {
    for (place, &buffer) in out.iter_mut().zip(buffers) {
        Handle::write_words(place, buffer, (len as u16).into());
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("capacity", &self.capacity())
            .field("available", &self.available())
            .field("buffer_len", &self.buffer_len())
            .finish()
    }
}
