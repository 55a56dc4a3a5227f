//! The reference count of a shared packet.

use crate::pool::sync::atomic::AtomicU64;
use crate::pool::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// It has 64 bits, so that not even forgotten references can make it wrap.
pub(crate) struct RefCount(AtomicU64);

impl RefCount {
    #[inline]
    pub(super) fn one() -> Self {
        Self(AtomicU64::new(1))
    }

    #[inline]
    pub(super) fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Gives up a reference, and returns whether it was the last. If so, all that the holders of
    /// the others did with the bytes is over.
    #[inline]
    pub(super) fn release(&self) -> bool {
        // Nobody can add to a count of one but its holder, so that needs no locked instruction.
        self.0.load(Acquire) == 1 || self.0.fetch_sub(1, AcqRel) == 1
    }
}
