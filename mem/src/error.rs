use std::io;

use crate::PageSize;

/// Why memory could not be had.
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
        /// The node that the pages must be on.
        node: Option<u32>,
        /// Pages needed.
        needed: usize,
        /// Pages free.
        free: usize,
        /// Pages that the kernel has set aside, free or not.
        reserved: usize,
    },
    /// The kernel refused a mapping.
    #[error("cannot map {len} bytes of memory: {cause}")]
    Map {
        /// Bytes asked for.
        len: usize,
        /// What the kernel said.
        cause: io::Error,
    },
    /// No range that the IOMMU allows has room.
    #[error("the IOMMU's address ranges have no room for {len} more bytes")]
    IovaExhausted {
        /// Bytes asked for.
        len: u64,
    },
    /// A pool's settings cannot work.
    #[error("cannot make the packet pool: {0}")]
    Pool(String),
}
