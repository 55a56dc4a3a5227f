//! Page sizes, and how many hugepages of each size are free.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::Error;

/// The size of the pages that back DMA memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PageSize {
    /// The system's base pages.
    Ordinary,
    /// 2 MiB hugepages.
    Huge2M,
    /// 1 GiB hugepages.
    Huge1G,
}

impl PageSize {
    /// Bytes in one page.
    pub fn bytes(self) -> usize {
        match self {
            Self::Ordinary => crate::region::base_page_size(),
            Self::Huge2M => 2 << 20,
            Self::Huge1G => 1 << 30,
        }
    }

    pub(crate) fn sysfs_dir(self, node: Option<u32>) -> PathBuf {
        let parent = match node {
            Some(node) => format!("/sys/devices/system/node/node{node}/hugepages"),
            None => "/sys/kernel/mm/hugepages".to_owned(),
        };
        Path::new(&parent).join(format!("hugepages-{}kB", self.bytes() >> 10))
    }

    /// Whether this is the size that `MAP_HUGETLB` gives when none is named.
    pub(crate) fn is_system_default(self) -> bool {
        let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
        meminfo
            .lines()
            .filter_map(|line| line.strip_prefix("Hugepagesize:"))
            .any(|size| size.trim() == format!("{} kB", self.bytes() >> 10))
    }
}

impl fmt::Display for PageSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordinary => write!(f, "{} KiB", self.bytes() >> 10),
            Self::Huge2M => f.write_str("2 MiB"),
            Self::Huge1G => f.write_str("1 GiB"),
        }
    }
}

/// Whether memory comes from hugepages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PagePolicy {
    /// Hugepages, or an error that says how many are missing.
    #[default]
    RequireHuge,
    /// Hugepages if enough are free, and otherwise ordinary pages, with one warning per process.
    PreferHuge,
    /// Ordinary pages, as with DPDK's `--no-huge`.
    #[doc(alias = "no-huge")]
    Ordinary,
}

/// The kind of page and the NUMA node to allocate from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The kind of page.
    pub pages: PagePolicy,
    /// The NUMA node, or `None` for any.
    pub node: Option<u32>,
}

impl Placement {
    /// Ordinary pages on any node.
    pub const ORDINARY: Self = Self { pages: PagePolicy::Ordinary, node: None };

    /// Checks that `len` bytes could be allocated now. A program passes its total, so that the
    /// error gives the whole shortfall and not just that of the first allocation to fail.
    pub fn check_available(self, len: usize) -> Result<(), Error> {
        match self.pages {
            PagePolicy::RequireHuge => self.huge_page_size(len).map(drop),
            PagePolicy::PreferHuge | PagePolicy::Ordinary => Ok(()),
        }
    }

    pub(crate) fn huge_page_size(self, len: usize) -> Result<PageSize, Error> {
        choose(len, self.node, |size| HugePageCount::read(size, self.node))
    }
}

/// The kernel's counts for one size of hugepage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HugePageCount {
    /// Pages reserved, free or in use: `nr_hugepages`.
    pub reserved: usize,
    /// Pages not in use: `free_hugepages`.
    pub free: usize,
}

impl HugePageCount {
    /// Reads the counts of one NUMA node, or of all. They are 0 for a size that the kernel lacks.
    pub fn read(size: PageSize, node: Option<u32>) -> Self {
        let dir = size.sysfs_dir(node);
        let number = |name| {
            let text = fs::read_to_string(dir.join(name)).unwrap_or_default();
            text.trim().parse().unwrap_or(0)
        };
        Self { reserved: number("nr_hugepages"), free: number("free_hugepages") }
    }
}

/// Prefers 1 GiB pages if `len` fills more than half of the last one, and 2 MiB pages otherwise.
/// Falls back on the other size if too few are free.
fn choose(
    len: usize,
    node: Option<u32>,
    counts: impl Fn(PageSize) -> HugePageCount,
) -> Result<PageSize, Error> {
    use PageSize::{Huge1G, Huge2M};
    let needed = |size: PageSize| len.div_ceil(size.bytes());
    let fills_gigabytes = len.wrapping_sub(1) % Huge1G.bytes() >= Huge1G.bytes() / 2;
    let order = if fills_gigabytes { [Huge1G, Huge2M] } else { [Huge2M, Huge1G] };
    order.into_iter().find(|&size| counts(size).free >= needed(size)).ok_or_else(|| {
        let HugePageCount { reserved, free } = counts(Huge2M);
        Error::TooFewHugePages { size: Huge2M, node, needed: needed(Huge2M), free, reserved }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(small: usize, large: usize) -> impl Fn(PageSize) -> HugePageCount {
        move |size| {
            let free = if size == PageSize::Huge2M { small } else { large };
            HugePageCount { reserved: free + 10, free }
        }
    }

    #[test]
    fn gigabyte_pages_serve_large_requests_and_hosts_with_nothing_else() {
        assert_eq!(choose(64 << 20, None, counts(4096, 4)).unwrap(), PageSize::Huge2M);
        assert_eq!(choose(900 << 20, None, counts(4096, 4)).unwrap(), PageSize::Huge1G);
        assert_eq!(choose(1100 << 20, None, counts(4096, 4)).unwrap(), PageSize::Huge2M);
        assert_eq!(choose(64 << 20, None, counts(0, 1)).unwrap(), PageSize::Huge1G);
    }

    #[test]
    fn a_shortage_states_pages_needed_and_free_and_the_fix() {
        let message = choose(63 << 20, Some(1), counts(5, 0)).unwrap_err().to_string();
        assert!(message.contains("on NUMA node 1: 32 of 2 MiB needed, 5 free"), "{message}");
        let fix = "echo 42 | sudo tee /sys/devices/system/node/node1/hugepages/hugepages-2048kB/";
        assert!(message.contains(fix), "{message}");
    }
}
