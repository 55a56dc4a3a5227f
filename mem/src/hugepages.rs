//! Page sizes, and how many hugepages of each size are free.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::Error;
use crate::supply::{HugePageSource, huge_page_sources, sizes_for};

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
    /// 32 MiB hugepages, the default of an Arm kernel with 16 KiB pages.
    Huge32M,
    /// 512 MiB hugepages, the default of an Arm kernel with 64 KiB pages.
    Huge512M,
}

impl PageSize {
    /// The sizes of hugepage that are used, smallest first. No kernel has them all.
    pub const HUGE: [Self; 4] = [Self::Huge2M, Self::Huge32M, Self::Huge512M, Self::Huge1G];

    /// Bytes in one page.
    pub fn bytes(self) -> usize {
        match self {
            Self::Ordinary => crate::region::base_page_size(),
            Self::Huge2M => 2 << 20,
            Self::Huge32M => 32 << 20,
            Self::Huge512M => 512 << 20,
            Self::Huge1G => 1 << 30,
        }
    }

    /// Relative to the root.
    pub(crate) fn sysfs_dir(self, node: Option<u32>) -> PathBuf {
        let parent = match node {
            Some(node) => format!("sys/devices/system/node/node{node}/hugepages"),
            None => "sys/kernel/mm/hugepages".to_owned(),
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
            Self::Huge2M | Self::Huge32M | Self::Huge512M => {
                write!(f, "{} MiB", self.bytes() >> 20)
            }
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
    /// The NUMA node, or `None` for any. Others serve, with a warning, when it has too few pages.
    pub node: Option<u32>,
}

impl Placement {
    /// Ordinary pages on any node.
    pub const ORDINARY: Self = Self { pages: PagePolicy::Ordinary, node: None };

    /// Checks that `len` bytes could be allocated now. A program passes its total, so that the
    /// error gives the whole shortfall and not just that of the first allocation to fail.
    pub fn check_available(self, len: usize) -> Result<(), Error> {
        match self.pages {
            PagePolicy::RequireHuge => self.sources(len).map(drop),
            PagePolicy::PreferHuge | PagePolicy::Ordinary => Ok(()),
        }
    }

    pub(crate) fn sources(self, len: usize) -> Result<Vec<HugePageSource>, Error> {
        huge_page_sources(Path::new("/"), &[len], sizes_for(len), self.node)
    }
}

/// The kernel's counts for one size of hugepage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HugePageCount {
    /// Pages reserved, free or in use: `nr_hugepages`.
    pub reserved: usize,
    /// Pages neither in use nor promised to a mapping: `free_hugepages` less `resv_hugepages`.
    pub free: usize,
}

impl HugePageCount {
    /// Reads the counts of one NUMA node, or of all. They are 0 for a size that the kernel lacks.
    pub fn read(size: PageSize, node: Option<u32>) -> Self {
        Self::read_under(Path::new("/"), size, node)
    }

    pub(crate) fn read_under(root: &Path, size: PageSize, node: Option<u32>) -> Self {
        let dir = root.join(size.sysfs_dir(node));
        let number = |name| -> usize {
            let text = fs::read_to_string(dir.join(name)).unwrap_or_default();
            text.trim().parse().unwrap_or(0)
        };
        let free = number("free_hugepages").saturating_sub(number("resv_hugepages"));
        Self { reserved: number("nr_hugepages"), free }
    }
}
