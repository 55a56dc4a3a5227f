//! Hugepage memory, IOVA allocation, barriers and packet pools for cxpmd.
//!
//! [`Packet`] and [`Pool`] do the jobs of DPDK's mbuf and mempool. [`Region`] owns DMA memory or a
//! BAR mapping, and [`Window`] reads and writes it. [`raw`] is what the driver's data path uses.

#[allow(unsafe_code)]
pub mod barrier;
mod cgroup;
#[allow(unsafe_code)]
pub mod clock;
mod error;
#[allow(unsafe_code)]
mod gather;
mod hugepages;
mod iova;
#[allow(unsafe_code)]
mod packet;
#[allow(unsafe_code)]
mod pool;
#[allow(unsafe_code)]
mod prefetch;
#[allow(unsafe_code)]
pub mod raw;
#[allow(unsafe_code)]
mod region;
mod supply;
#[allow(unsafe_code)]
mod window;

pub use error::Error;
pub use hugepages::{HugePageCount, PagePolicy, PageSize, Placement};
pub use iova::IovaSpace;
pub use packet::{
    Burst, Checksum, L3Type, L4Type, NoRoom, Packet, PacketType, SharedPacket, Tso, Tunnel,
    TunnelHeader,
};
pub use pool::weak::WeakPool;
pub use pool::{Pool, PoolConfig};
pub use region::{Region, base_page_size, whole_pages};
pub use supply::{HugePageSource, huge_page_sources};
pub use window::Window;
