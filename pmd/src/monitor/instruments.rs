//! The handles through which an application updates its metrics.
//!
//! Each has one writer, which `&mut self` enforces, so an update is a plain store and needs no
//! atomic read-modify-write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use cxpmd_mem::clock;

#[inline(always)]
fn add(count: &AtomicU64, amount: u64) {
    count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
}

/// A count that only rises, from [`Monitor::counter`](crate::Monitor::counter). Move it to the
/// thread that counts.
#[derive(Debug)]
pub struct Counter(pub(super) Arc<CachePadded<AtomicU64>>);

impl Counter {
    /// Raises it, with no syscall, lock or allocation.
    #[doc(alias("inc", "inc_by"))]
    #[inline]
    pub fn add(&mut self, amount: u64) {
        add(&self.0, amount);
    }
}

/// A value that rises and falls, from [`Monitor::gauge`](crate::Monitor::gauge). Move it to the
/// thread that sets it.
#[derive(Debug)]
pub struct Gauge(pub(super) Arc<CachePadded<AtomicU64>>);

impl Gauge {
    /// Sets it, with no syscall, lock or allocation.
    #[inline]
    pub fn set(&mut self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

/// Each array has the idle rounds' count, then the busy ones'.
#[derive(Debug, Default)]
pub(super) struct LoadCounts {
    pub polls: [AtomicU64; 2],
    pub cycles: [AtomicU64; 2],
    /// Whether the last handle was dropped by a panic.
    pub has_panicked: AtomicBool,
}

/// Reports how busy a polling loop is, from
/// [`Monitor::worker_load`](crate::Monitor::worker_load). Call one of its methods at the end of
/// each round. Neither makes a syscall, takes a lock or allocates.
#[doc(alias("rte_lcore_usage", "rte_lcore_register_usage_cb"))]
#[derive(Debug)]
pub struct WorkerLoad {
    counts: Arc<CachePadded<LoadCounts>>,
    /// The clock at the last [`WorkerLoad::time_poll`]. Before the first it is `u64::MAX`, so that
    /// the time until the worker starts counts as nothing.
    last_cycles: u64,
}

impl WorkerLoad {
    pub(super) fn new(counts: Arc<CachePadded<LoadCounts>>) -> Self {
        counts.has_panicked.store(false, Relaxed);
        Self { counts, last_cycles: u64::MAX }
    }

    /// Counts a round that found work, or found none.
    #[inline]
    pub fn count_poll(&mut self, is_busy: bool) {
        add(&self.counts.polls[usize::from(is_busy)], 1);
    }

    /// Counts the round, and also the cycles since the last call, for which it reads the CPU's
    /// clock. Idle rounds are much shorter than busy ones, so only cycles give the share of time.
    #[inline]
    pub fn time_poll(&mut self, is_busy: bool) {
        let now = clock::cycles();
        add(&self.counts.cycles[usize::from(is_busy)], now.saturating_sub(self.last_cycles));
        self.last_cycles = now;
        self.count_poll(is_busy);
    }
}

impl Drop for WorkerLoad {
    fn drop(&mut self) {
        self.counts.has_panicked.store(std::thread::panicking(), Relaxed);
    }
}
