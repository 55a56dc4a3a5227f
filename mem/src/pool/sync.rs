//! What the depot and the groups are built from, which the loom tests replace.

#[cfg(not(all(test, loom)))]
pub(super) use std::sync::atomic;

#[cfg(all(test, loom))]
pub(super) use loom::sync::atomic;

/// Buffers move between threads this many at a time, as a few whole cache lines. Under loom it is
/// small, so that a few buffers take every path.
pub(super) const MAGAZINE: usize = if cfg!(all(test, loom)) { 2 } else { 32 };
