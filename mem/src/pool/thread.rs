//! Gives each thread the index of its cache, which is the same in every pool. A DPDK mempool uses
//! the lcore id for this; here any thread claims an index on first use, and releases it on exit.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::registry;

/// Threads beyond this many at once work without a cache.
pub(super) const MAX_CACHES: usize = 256;
// Both are out of range, so the bounds check on a pool's caches also tests for them.
/// The thread has not tried to claim an index yet.
const UNCLAIMED: usize = usize::MAX;
/// The thread found no free index, or is exiting.
const NO_CACHE: usize = usize::MAX - 1;

static TAKEN: [AtomicBool; MAX_CACHES] = [const { AtomicBool::new(false) }; MAX_CACHES];

thread_local! {
    // No destructor, so it can be read while the thread's other locals are being dropped.
    static CACHE_INDEX: Cell<usize> = const { Cell::new(UNCLAIMED) };
    static ON_EXIT: ReleaseOnExit = const { ReleaseOnExit };
}

/// This thread's cache index, or a number above [`MAX_CACHES`] if it has none.
#[inline(always)]
pub(super) fn cache_index() -> usize {
    CACHE_INDEX.get()
}

/// As [`cache_index`], but a thread's first call tries to claim an index.
pub(crate) fn claim_cache_index() -> usize {
    if cache_index() == UNCLAIMED {
        // The first access registers the destructor. It fails if that has already run.
        let can_release = ON_EXIT.try_with(|_| ()).is_ok();
        let free = || TAKEN.iter().position(|taken| !taken.swap(true, Acquire));
        CACHE_INDEX.set(can_release.then(free).flatten().unwrap_or(NO_CACHE));
    }
    cache_index()
}

/// Flushes the thread's caches and releases its index when the thread exits.
struct ReleaseOnExit;

impl Drop for ReleaseOnExit {
    fn drop(&mut self) {
        registry::flush_caches();
        if let Some(taken) = TAKEN.get(CACHE_INDEX.replace(NO_CACHE)) {
            taken.store(false, Release);
        }
    }
}
