//! Start addresses for regions that peers can reach. No address is used twice in a process.
//!
//! The firmware reuses a destroyed mkey's index at once, and the driver chooses only 8 bits of a
//! key, so rkeys soon repeat. A peer with a stale rkey could then reach a new region, unless that
//! lies at other addresses. An mkey may start at any address, as Linux's NFS client also relies on.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_prm::ADAPTER_PAGE_SIZE;

use crate::random::random;

/// Log2 of the largest page in a key's MTT.
pub(super) const MAX_PAGE_SHIFT: u32 = 30;
/// Ranges start below this, so none wraps. It lasts for 8 million of the largest regions.
const SPACE: u64 = 1 << 63;

/// It starts at random, so that a restarted program does not repeat its addresses.
static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| random().into());

/// The first of `len` addresses for the memory at `iova`.
pub(super) fn take(iova: u64, len: usize) -> u64 {
    take_from(&NEXT, iova, len as u64)
}

/// The result has the same offset as `iova` within a page as large as the region, so that the key's
/// MTT needs only a few entries.
fn take_from(next: &AtomicU64, iova: u64, len: u64) -> u64 {
    let page = len.next_power_of_two().clamp(ADAPTER_PAGE_SIZE as u64, 1 << MAX_PAGE_SHIFT);
    let first = next.fetch_add(len + page, Relaxed) % SPACE;
    first + iova.wrapping_sub(first) % page
}

/// Start addresses for one pool's windows. They lie above those of regions, and are its own so that
/// workers share no counter. They may wrap: an rkey's low byte and index must also match.
pub(crate) struct WindowAddresses(u64);

impl WindowAddresses {
    /// A region may start just below [`SPACE`], and a window's range must not wrap.
    const FIRST: u64 = SPACE + SPACE / 4;
    const COUNT: u64 = SPACE / 2;

    pub fn new() -> Self {
        Self(random())
    }

    /// The first of `len` addresses for the bytes at `inner`, with their offset in a page.
    #[inline]
    pub fn take(&mut self, inner: u64, len: u64) -> u64 {
        const PAGE: u64 = ADAPTER_PAGE_SIZE as u64;
        let first = Self::FIRST + self.0 % Self::COUNT;
        self.0 = self.0.wrapping_add(len + PAGE);
        first + inner.wrapping_sub(first) % PAGE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_ranges_of_any_size_share_no_address() {
        let mixed = |turn: u64| 1 + turn.wrapping_mul(0x9e37_79b9_7f4a_7c15) % (1 << (turn % 41));
        for len_of in [|_| 1, |_| 1 << 40, mixed] {
            // From just before the counter wraps.
            let next = AtomicU64::new(u64::MAX - (1 << 20));
            let take = |turn: u64| {
                let (iova, len) = (turn % 1000 * 128, len_of(turn));
                let start = take_from(&next, iova, len);
                assert_eq!(start % 4096, iova % 4096);
                (start, start.checked_add(len).unwrap())
            };
            let mut ranges: Vec<_> = (0..1_000_000).map(take).collect();
            ranges.sort_unstable();
            assert!(ranges.is_sorted_by(|one, next| one.1 <= next.0));
        }
    }
}
