use std::io;

use crate::PageSize;

/// Why memory, IOVA space or a packet pool could not be allocated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel has too few free hugepages.
    #[error(
        "too few hugepages{}: {needed} of {size} needed, {free} free; reserve more with \
         `echo {} | sudo tee {}`, or use ordinary pages (--no-huge)",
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
