//! The free buffers that are in no thread's cache: the counterpart of a DPDK mempool's ring. They
//! move in magazines, which are arrays of [`MAGAZINE`] addresses, so that one push or pop moves
//! many. It is lock-free, so a thread that is descheduled here blocks no other.

use crossbeam_utils::CachePadded;

use super::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use super::sync::atomic::{AtomicIsize, AtomicU32, AtomicU64};
use super::{Geometry, MAGAZINE};

pub(super) struct Depot {
    magazines: Box<[CachePadded<[AtomicU64; MAGAZINE]>]>,
    /// The indices of the full magazines.
    full: IndexStack,
    /// The indices of the empty magazines.
    empty: IndexStack,
    /// Buffers, by index, that did not fill a magazine.
    singles: IndexStack,
    /// The number of free buffers. It is updated after the stacks, so it can briefly be negative.
    count: CachePadded<AtomicIsize>,
}

/// Buffers that have been returned to a depot but not yet added to its count.
///
/// Once the count is complete, another thread may free the pool. That must not happen inside
/// `Depot::put`, whose `&self` has to stay valid until it returns. So counting is a separate step,
/// which borrows only the counter.
#[must_use]
pub(super) struct Uncounted<'a>(&'a AtomicIsize, usize);

impl Uncounted<'_> {
    pub(super) fn count(self) {
        self.0.fetch_add(self.1 as isize, Release);
    }
}

impl Depot {
    pub(super) fn new(buffers: usize) -> Self {
        let magazines = buffers / MAGAZINE;
        let empty = IndexStack::new(magazines);
        (0..magazines).for_each(|index| empty.push(index));
        Self {
            magazines: (0..magazines).map(|_| CachePadded::default()).collect(),
            full: IndexStack::new(magazines),
            empty,
            singles: IndexStack::new(buffers),
            count: CachePadded::default(),
        }
    }

    /// A depot that holds every buffer, with the lowest addresses on top.
    pub(super) fn filled(geometry: &Geometry) -> Self {
        let depot = Self::new(geometry.buffers);
        let all: Vec<u64> = (0..geometry.buffers).rev().map(|i| geometry.buffer(i)).collect();
        depot.put(geometry, &all).count();
        depot
    }

    pub(super) fn len(&self) -> usize {
        self.count.load(Acquire).max(0).unsigned_abs()
    }

    pub(super) fn put(&self, geometry: &Geometry, buffers: &[u64]) -> Uncounted<'_> {
        self.push_buffers(geometry, buffers);
        Uncounted(&self.count, buffers.len())
    }

    /// Fills the start of `out` with free buffers, and returns how many.
    pub(super) fn take(&self, geometry: &Geometry, out: &mut [u64]) -> usize {
        let mut taken = 0;
        while taken < out.len() {
            let rest = &mut out[taken..];
            if let Some(whole) = rest.first_chunk_mut()
                && self.pop_magazine(whole)
            {
                taken += MAGAZINE;
            } else if let Some(index) = self.singles.pop() {
                rest[0] = geometry.buffer(index);
                taken += 1;
            } else {
                // No single buffer is left, so break up a full magazine.
                let mut opened = [0; MAGAZINE];
                if !self.pop_magazine(&mut opened) {
                    break;
                }
                self.push_singles(geometry, &opened);
            }
        }
        self.count.fetch_sub(taken as isize, Relaxed);
        taken
    }

    fn push_buffers(&self, geometry: &Geometry, buffers: &[u64]) {
        let (whole, rest) = buffers.as_chunks::<MAGAZINE>();
        for load in whole {
            let Some(index) = self.empty.pop() else {
                self.push_singles(geometry, load);
                continue;
            };
            for (slot, &buffer) in self.magazines[index].iter().zip(load) {
                slot.store(buffer, Relaxed);
            }
            self.full.push(index);
        }
        self.push_singles(geometry, rest);
    }

    fn push_singles(&self, geometry: &Geometry, buffers: &[u64]) {
        buffers.iter().for_each(|&buffer| self.singles.push(geometry.index_of(buffer)));
    }

    fn pop_magazine(&self, out: &mut [u64; MAGAZINE]) -> bool {
        let Some(index) = self.full.pop() else { return false };
        for (buffer, slot) in out.iter_mut().zip(self.magazines[index].iter()) {
            *buffer = slot.load(Relaxed);
        }
        self.empty.push(index);
        true
    }
}

/// A lock-free (Treiber) stack of indices, linked through an array.
struct IndexStack {
    /// The low 32 bits are the top index. The high 32 bits count the updates, so that a stale
    /// compare-and-swap fails even if the same index is on top again (the ABA problem).
    top: CachePadded<AtomicU64>,
    /// For each index on the stack, the one below it.
    below: Box<[AtomicU32]>,
}

impl IndexStack {
    const BOTTOM: u32 = u32::MAX;

    fn new(indices: usize) -> Self {
        Self {
            top: AtomicU64::new(Self::BOTTOM.into()).into(),
            below: (0..indices).map(|_| AtomicU32::new(Self::BOTTOM)).collect(),
        }
    }

    fn push(&self, index: usize) {
        let _always_ok = self.top.fetch_update(AcqRel, Acquire, |top| {
            self.below[index].store(top as u32, Relaxed);
            Some(Self::next_top(top, index as u32))
        });
    }

    fn pop(&self) -> Option<usize> {
        let popped = self.top.fetch_update(AcqRel, Acquire, |top| {
            // `BOTTOM` is out of range, so this also tests for an empty stack.
            let below = self.below.get(top as u32 as usize)?;
            Some(Self::next_top(top, below.load(Relaxed)))
        });
        popped.ok().map(|top| top as u32 as usize)
    }

    /// The value that follows `top`: `index` on top, and the update count one higher.
    fn next_top(top: u64, index: u32) -> u64 {
        ((top >> 32) + 1) << 32 | u64::from(index)
    }
}
