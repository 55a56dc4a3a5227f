//! Pools of packet buffers.

#[deny(unsafe_code)]
mod depot;
#[deny(unsafe_code)]
mod geometry;
#[deny(unsafe_code)]
mod groups;
#[cfg(all(test, loom))]
mod loom_tests;
pub(crate) mod registry;
pub(crate) mod store;
mod sync;
#[deny(unsafe_code)]
pub(crate) mod thread;

use std::fmt;
use std::mem::{self, MaybeUninit};
use std::sync::Arc;

use self::geometry::Geometry;
use self::groups::Groups;
use self::store::{Sharing, Store};
use self::sync::MAGAZINE;
use crate::raw::{ADDRESS_BITS, GroupShape, Handle};
use crate::{Burst, Error, Packet, Placement, Region};

const CACHE_LINE: usize = 64;

/// The shape of a [`Pool`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolConfig {
    /// How many buffers it has. The default is 8,192.
    pub buffers: usize,
    /// The bytes of data that a buffer holds after its headroom. The default is 2,048.
    pub buffer_len: usize,
    /// The bytes before a new packet's data, for [`Packet::prepend`]. The default is 128.
    pub headroom: usize,
    /// The most free buffers that one thread keeps to itself, and never more than a quarter of
    /// the pool. The default is 256.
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
    pub const MAX_CACHE: usize = 512;

    /// The packet memory that such a pool takes, in bytes.
    pub fn memory_len(&self) -> usize {
        self.stride().saturating_mul(self.buffers)
    }

    /// An odd number of cache lines, so that the headers of a burst fall in different cache sets.
    /// Always more than the buffer, so that even an empty packet at its end names it by address.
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

/// Packet buffers in memory that a card can reach. Clones share them.
///
/// Each thread keeps a cache, so taking and dropping packets needs no lock, syscall or atomic
/// exchange. A packet may be dropped on any thread, and may outlive every `Pool` value: the
/// memory goes when the last buffer is back.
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
    /// Makes a pool. Applications get theirs from a device, which knows where it should lie.
    #[doc(hidden)]
    pub fn new(config: &PoolConfig, placement: Placement) -> Result<Self, Error> {
        config.check()?;
        let sharing = Sharing::Cached(config.cache.min(config.buffers / 4));
        Self::build(config, config.stride(), sharing, placement)
    }

    /// See [`raw::grouped_pool`](crate::raw::grouped_pool).
    pub(crate) fn grouped(shape: &GroupShape, placement: Placement) -> Result<Self, Error> {
        let config = PoolConfig {
            buffers: shape.groups.saturating_mul(shape.members.saturating_add(Groups::GUARDS)),
            // A byte short, for the reason that `PoolConfig::stride` gives.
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
        let store = registry::add(|number| {
            let geometry = Geometry {
                base: u64::from(number) << ADDRESS_BITS | start,
                stride: stride as u64,
                buffers: config.buffers,
                headroom: config.headroom,
                buffer_len: config.buffer_len,
            };
            Store::new(geometry, region, sharing)
        })?;
        Ok(Self(Arc::new(Owner(store))))
    }

    /// An empty packet, or `None` if no buffer is free.
    #[inline]
    pub fn alloc(&self) -> Option<Packet> {
        let mut buffer = [0];
        // SAFETY: the buffer was just taken, and no bytes are claimed.
        (self.store().take(&mut buffer) == 1).then(|| unsafe { Handle::new(buffer[0], 0).own() })
    }

    /// Fills `burst` with packets of `len` bytes, as far as buffers are free, and returns how
    /// many it added: none if `len` is above [`Pool::buffer_len`]. The bytes are whatever the
    /// buffers last held.
    #[inline]
    pub fn alloc_burst(&self, burst: &mut Burst, len: usize) -> usize {
        let (room, spare) = (burst.room(), burst.spare());
        if len > self.buffer_len() {
            return 0;
        }
        // SAFETY: writing handles does not use the pool.
        if unsafe { self.store().take_from_cache(room, |buffers| describe(buffers, len, spare)) } {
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
            describe(&buffers[..taken], len, burst.spare());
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
    pub fn copy(&self, packet: &Packet) -> Option<Packet> {
        let mut copy = self.gather(packet.segments())?;
        copy.adopt_metadata(packet);
        Some(copy)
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

    /// How many buffers are free, those in threads' caches included. Exact while none moves.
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

/// Writes the handle of a packet of `len` bytes for each buffer, as two whole words.
#[inline(always)]
fn describe(buffers: &[u64], len: usize, out: &mut [MaybeUninit<Handle>]) {
    // SAFETY: a handle is two words with no padding.
    let [_, tail]: [u64; 2] = unsafe { mem::transmute(Handle::new(0, len as u16)) };
    for (place, &buffer) in out.iter_mut().zip(buffers) {
        // SAFETY: as above.
        unsafe { place.as_mut_ptr().cast::<[u64; 2]>().write([buffer, tail]) };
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
