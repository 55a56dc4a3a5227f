//! Which hugepages can serve an allocation: by the kernel's pools, and by the process's cgroups.

use std::cmp::Reverse;
use std::path::Path;

use crate::cgroup::Cgroups;
use crate::{Error, HugePageCount, PageSize};

/// Hugepages of which enough are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HugePageSource {
    /// Their size.
    pub size: PageSize,
    /// Whether the wanted NUMA node has too few, so that some would come from other nodes.
    pub is_remote: bool,
}

impl HugePageSource {
    /// What to tell the user when memory for a card on `node` is remote.
    pub fn remote_notice(node: u32) -> String {
        format!(
            "NUMA node {node} has too few free hugepages: using another node's, which is slower"
        )
    }
}

/// The hugepages that could hold allocations of these lengths, best first: those on `node`, and
/// among equals in the order of `sizes`. It is an error if there are none. `root` holds `sys` and
/// `proc`.
pub fn huge_page_sources(
    root: &Path,
    blocks: &[usize],
    sizes: [PageSize; 4],
    node: Option<u32>,
) -> Result<Vec<HugePageSource>, Error> {
    let cgroups = Cgroups::read(root);
    let needed = |size: PageSize| blocks.iter().map(|len| len.div_ceil(size.bytes())).sum();
    let count = |size, node| HugePageCount::read_under(root, size, node);
    let source = |size| {
        let suffices = |pages: usize| pages >= needed(size);
        let is_usable = suffices(count(size, None).free)
            && cgroups.tightest(size).is_none_or(|limit| suffices(limit.left));
        is_usable.then(|| HugePageSource { size, is_remote: !suffices(count(size, node).free) })
    };
    let mut sources: Vec<_> = sizes.into_iter().filter_map(source).collect();
    sources.sort_by_key(|source| source.is_remote);
    if !sources.is_empty() {
        return Ok(sources);
    }

    // The advice is about 2 MiB pages, unless the process was evidently meant to use the others.
    let granted = |size| cgroups.tightest(size).map(|limit| limit.pages);
    let is_meant = |&size: &PageSize| {
        granted(PageSize::Huge2M) == Some(0)
            && granted(size).unwrap_or_else(|| count(size, None).reserved) > 0
    };
    let size = PageSize::HUGE.into_iter().find(is_meant).unwrap_or(PageSize::Huge2M);
    let needed = needed(size);
    Err(match cgroups.tightest(size).filter(|limit| limit.left < needed) {
        Some(limit) => Error::HugePageLimit { size, needed, left: limit.left, file: limit.file },
        None => {
            let HugePageCount { reserved, free } = count(size, node);
            let free = free.min(count(size, None).free);
            Error::TooFewHugePages { size, node, needed, free, reserved }
        }
    })
}

/// Prefers the largest pages of which `len` fills more than half of the last, and then the smallest.
pub(crate) fn sizes_for(len: usize) -> [PageSize; 4] {
    let mut sizes = PageSize::HUGE;
    sizes.sort_by_key(|size| {
        let is_filled = len.wrapping_sub(1) % size.bytes() >= size.bytes() / 2;
        Reverse(if is_filled { size.bytes() } else { 0 })
    });
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_pages_come_first_only_for_requests_that_mostly_fill_them() {
        let order = |mib: usize| sizes_for(mib << 20).map(|size| size.bytes() >> 20);
        assert_eq!(order(4), [2, 32, 512, 1024]);
        assert_eq!(order(64), [32, 2, 512, 1024]);
        assert_eq!(order(900), [1024, 512, 2, 32]);
        assert_eq!(order(1100), [2, 32, 512, 1024]);
    }
}
