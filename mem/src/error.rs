use std::io;
use std::path::PathBuf;

use crate::PageSize;

/// Why memory, IOVA space or a packet pool could not be allocated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel has too few free hugepages.
    #[error(
        "too few hugepages{}: {needed} of {size} needed, {free} free; reserve more with \
         `echo {} | sudo tee /{}`, or use ordinary pages (--no-huge)",
        node.map(|node| format!(" on NUMA node {node}")).unwrap_or_default(),
        reserved + needed.saturating_sub(*free),
        size.sysfs_dir(*node).join("nr_hugepages").display()
    )]
    TooFewHugePages {
        /// The page size that was asked for.
        size: PageSize,
        /// The NUMA node that the pages must be on, or `None` for any.
        node: Option<u32>,
        /// Pages needed.
        needed: usize,
        /// Pages free.
        free: usize,
        /// Pages reserved, free or in use: the kernel's `nr_hugepages`.
        reserved: usize,
    },
    /// The process's cgroup, or one above it, allows too few hugepages.
    #[error(
        "the cgroup allows too few hugepages: {needed} of {size} needed, {left} left under {}; \
         raise that limit (in a pod, the resource hugepages-{}), or use ordinary pages (--no-huge)",
        file.display(),
        size.to_string().replace([' ', 'B'], "")
    )]
    #[non_exhaustive]
    HugePageLimit {
        /// The page size that was asked for.
        size: PageSize,
        /// Pages needed.
        needed: usize,
        /// Pages that the limit still allows.
        left: usize,
        /// The file that holds the limit.
        file: PathBuf,
    },
    /// The kernel refused every size of hugepage of which enough seemed to be free.
    #[error(
        "the kernel refuses hugepages for {len} bytes, though enough are free: {cause}; look for a \
         hugetlb limit or a cpuset on a cgroup above this process, such as its pod's, or use \
         ordinary pages (--no-huge)"
    )]
    #[non_exhaustive]
    HugePagesRefused {
        /// Bytes asked for.
        len: usize,
        /// The system call's error, for the last size that was tried.
        cause: io::Error,
    },
    /// The kernel failed to map memory into the process.
    #[error("cannot map {len} bytes of memory: {cause}")]
    #[non_exhaustive]
    Map {
        /// Bytes asked for.
        len: usize,
        /// The system call's error.
        cause: io::Error,
    },
    /// No IOVA range that the IOMMU allows has enough contiguous space left.
    #[error("the IOMMU's address ranges have no room for {len} more bytes")]
    #[non_exhaustive]
    IovaExhausted {
        /// Bytes asked for.
        len: u64,
    },
    /// A pool could not be created: its settings are invalid, the process has too many pools, or
    /// its memory lies at too high an address. The text says which.
    #[error("cannot make the packet pool: {0}")]
    Pool(String),
}
