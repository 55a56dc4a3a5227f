//! What the depot, the groups and the reference counts are built from, which the loom tests replace.

#[cfg(not(all(test, loom)))]
pub(crate) use std::sync::atomic;

#[cfg(all(test, loom))]
pub(crate) use loom::sync::atomic;

/// Buffers move between threads this many at a time, as a few whole cache lines. Under loom it is
/// small, so that a few buffers take every path.
pub(super) const MAGAZINE: usize = if cfg!(all(test, loom)) { 2 } else { 32 };
