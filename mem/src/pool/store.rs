//! A pool's memory and free lists: a cache for each thread in front of the shared depot.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{ptr, slice};

use super::depot::Depot;
use super::groups::Groups;
use super::records::{CloneRecord, RecordArrays, Records};
use super::{Geometry, MAGAZINE, PoolConfig, registry, thread};
use crate::Region;

/// One thread's stack of free buffers. It is aligned to a pair of cache lines against false
/// sharing.
#[repr(C, align(128))]
struct Cache {
    /// Only the cache's thread writes it. It is atomic because any thread may count free buffers.
    len: AtomicUsize,
    buffers: UnsafeCell<[u64; PoolConfig::MAX_CACHE]>,
}

impl Cache {
    #[inline(always)]
    fn at(&self, index: usize) -> *mut u64 {
        self.buffers.get().cast::<u64>().wrapping_add(index)
    }
}

/// How a pool keeps its free buffers.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// In the depot, and in a cache of up to this many buffers for each thread.
    Cached(usize),
    /// In [`Groups`] of this many buffers, for MPRQ.
    Grouped(usize),
}

pub(crate) struct Store {
    pub(crate) geometry: Geometry,
    pub(super) region: Arc<Region>,
    /// The most buffers that a cache holds. Retiring the pool sets it to zero, so every later free
    /// takes the slow path and the fast path need not test `retired`.
    cache_limit: AtomicUsize,
    /// Whether the last `Pool` value has been dropped.
    retired: AtomicBool,
    caches: Box<[Cache; thread::MAX_CACHES]>,
    depot: Depot,
    /// Only in an MPRQ pool, which uses it instead of the caches and the depot.
    groups: Option<Groups>,
    records: RecordArrays,
}

// SAFETY: a cache is used only by the thread that has claimed its index, and a record only
// through the packet that owns its buffer. The rest is atomic or constant.
unsafe impl Sync for Store {}

impl Store {
    pub(super) fn new(geometry: Geometry, region: Region, sharing: Sharing) -> Self {
        let (cache_limit, depot, groups) = match sharing {
            Sharing::Cached(limit) => (limit, Depot::filled(&geometry), None),
            Sharing::Grouped(members) => (0, Depot::new(0), Some(Groups::new(&geometry, members))),
        };
        Self {
            geometry,
            region: Arc::new(region),
            cache_limit: cache_limit.into(),
            retired: false.into(),
            // SAFETY: a cache of zeros is a valid, empty one.
            caches: unsafe { Box::new_zeroed().assume_init() },
            depot,
            groups,
            records: RecordArrays::new(geometry.buffers),
        }
    }

    #[inline(always)]
    pub(crate) fn records(&self) -> Records {
        self.records.view(self.geometry)
    }

    #[inline(always)]
    pub(crate) fn clone_record(&self, address: u64) -> *mut CloneRecord {
        self.records.clone_record(self.geometry.index_of(address))
    }

    /// The number of free buffers. It reads the depot before the caches, so a buffer that spills
    /// from a cache to the depot meanwhile can be missed but is never counted twice. Otherwise a
    /// retired pool could be freed while a buffer is still allocated.
    pub(super) fn available(&self) -> usize {
        let shared = self.groups.as_ref().map_or_else(|| self.depot.len(), Groups::available);
        shared + self.caches.iter().map(|cache| cache.len.load(Acquire)).sum::<usize>()
    }

    /// Records that the last `Pool` value is gone, so no buffer will be allocated again.
    pub(super) fn retire(&self) {
        self.retired.store(true, Release);
        self.cache_limit.store(0, Relaxed);
    }

    /// Whether the pool is retired and all its buffers are back, so that it can be freed.
    pub(super) fn is_finished(&self) -> bool {
        self.retired.load(Acquire) && self.available() == self.geometry.buffers
    }

    /// Fills the start of `out` with free buffers, and returns how many.
    #[inline(always)]
    pub(crate) fn take(&self, out: &mut [u64]) -> usize {
        let count = out.len();
        // SAFETY: copying does not use the pool.
        if unsafe { self.take_from_cache(count, |cached| out.copy_from_slice(cached)) } {
            return count;
        }
        self.take_through_depot(out)
    }

    /// Pops `count` buffers off this thread's cache and passes them to `take`, without a copy.
    /// Returns false if the cache has fewer.
    ///
    /// # Safety
    ///
    /// `take` does not use the pool.
    #[inline(always)]
    pub(crate) unsafe fn take_from_cache(&self, count: usize, take: impl FnOnce(&[u64])) -> bool {
        let Some(cache) = self.caches.get(thread::cache_index()) else { return false };
        let Some(left) = cache.len.load(Relaxed).checked_sub(count) else { return false };
        // SAFETY: this thread's cache holds `count` buffers from `left` on.
        take(unsafe { slice::from_raw_parts(cache.at(left), count) });
        cache.len.store(left, Release);
        true
    }

    #[cold]
    fn take_through_depot(&self, out: &mut [u64]) -> usize {
        if let Some(groups) = &self.groups {
            return groups.take(out);
        }
        let Some(cache) = self.caches.get(thread::claim_cache_index()) else {
            return self.depot.take(&self.geometry, out);
        };
        let limit = self.cache_limit.load(Relaxed);
        // SAFETY: this thread owns the cache, and makes no other reference to it.
        let cached = unsafe { &mut *cache.buffers.get() };
        let mut len = cache.len.load(Relaxed);
        let mut taken = 0;
        while taken < out.len() {
            if len == 0 {
                let wanted = (out.len() - taken).next_multiple_of(MAGAZINE).min(limit);
                len = self.depot.take(&self.geometry, &mut cached[..wanted]);
            }
            if len == 0 {
                taken += self.depot.take(&self.geometry, &mut out[taken..]);
                break;
            }
            let count = len.min(out.len() - taken);
            len -= count;
            out[taken..][..count].copy_from_slice(&cached[len..][..count]);
            taken += count;
        }
        cache.len.store(len, Release);
        taken
    }

    /// Empties this thread's cache into the depot.
    pub(super) fn flush_cache(&self) {
        if let Some(cache) = self.caches.get(thread::cache_index()) {
            self.spill(cache, 0);
        }
    }

    /// Moves all but `keep` buffers of this thread's cache to the depot.
    fn spill(&self, cache: &Cache, keep: usize) {
        let len = cache.len.swap(keep, Release);
        // SAFETY: the cache held `len` buffers, and this thread owns it.
        let surplus = unsafe { slice::from_raw_parts(cache.at(keep), len - keep) };
        self.depot.put(&self.geometry, surplus).count();
    }
}

// The functions below take the pool's number instead of `&self`. As soon as they count the last
// buffer as free, another thread may free the store, and Rust requires a reference argument to stay
// valid until the function returns.

/// Lets `fill` write `count` buffers straight into this thread's cache, and keeps them if it
/// returns true. Returns whether they were kept.
///
/// # Safety
///
/// The caller owns a buffer of the pool, and `fill` does not use the pool. If `fill` returns true,
/// the addresses that it wrote meet the conditions of [`put`].
#[inline(always)]
pub(crate) unsafe fn put_in_cache(
    pool: u16,
    count: usize,
    fill: impl FnOnce(&mut [u64]) -> bool,
) -> bool {
    // SAFETY: the caller owns a buffer until the last access below.
    let store = unsafe { registry::store(pool) };
    let Some(cache) = store.caches.get(thread::cache_index()) else { return false };
    let len = cache.len.load(Relaxed);
    if len + count > store.cache_limit.load(Relaxed) {
        return false;
    }
    // SAFETY: the range is inside the cache, which this thread owns.
    let kept = fill(unsafe { slice::from_raw_parts_mut(cache.at(len), count) });
    if kept {
        cache.len.store(len + count, Release);
    }
    kept
}

/// Returns buffers to their pool.
///
/// # Safety
///
/// The caller gives up these buffers of the pool, whose addresses are as `take` returned them. If
/// `buffers` is empty, the caller keeps the pool alive by other means.
#[inline(always)]
pub(crate) unsafe fn put(pool: u16, buffers: &[u64]) {
    let copy = |cached: &mut [u64]| {
        cached.copy_from_slice(buffers);
        true
    };
    // SAFETY: the caller's promise.
    unsafe {
        if !put_in_cache(pool, buffers.len(), copy) {
            put_through_depot(pool, buffers);
        }
    }
}

/// # Safety
///
/// As for [`put`].
#[cold]
unsafe fn put_through_depot(pool: u16, mut buffers: &[u64]) {
    // SAFETY: on each path below, the last access to the store is the one that counts the last of
    // these buffers as free. Until then the store cannot be freed.
    let store = unsafe { registry::store(pool) };
    let limit = store.cache_limit.load(Relaxed);
    let cache =
        store.caches.get(thread::claim_cache_index()).filter(|_| buffers.len() <= limit / 2);
    if let Some(cache) = cache {
        let mut len = cache.len.load(Relaxed);
        if len + buffers.len() > limit {
            // Spill to half full or less, in whole magazines, so that the next frees fit too.
            let surplus = (len - limit / 2).next_multiple_of(MAGAZINE).min(len);
            len -= surplus;
            store.spill(cache, len);
        }
        // SAFETY: this thread owns the cache, which has room now.
        unsafe { ptr::copy_nonoverlapping(buffers.as_ptr(), cache.at(len), buffers.len()) };
        return cache.len.store(len + buffers.len(), Release);
    }
    let retired = store.retired.load(Acquire);
    match &store.groups {
        None => store.depot.put(&store.geometry, buffers).count(),
        Some(groups) => {
            while !buffers.is_empty() {
                let run = groups.first_run(buffers);
                buffers = &buffers[run.len..];
                if let Some(group) = run.release() {
                    groups.put(group).count();
                }
            }
        }
    }
    if retired {
        registry::free_finished();
    }
}
