//! Hugepage memory, I/O addresses, barriers and packet pools for cxpmd.

#[allow(unsafe_code)]
pub mod barrier;
mod error;
mod hugepages;
mod iova;
#[allow(unsafe_code)]
mod region;
#[allow(unsafe_code)]
mod window;

pub use error::Error;
pub use hugepages::{HugePageCount, PagePolicy, PageSize, Placement};
pub use iova::IovaSpace;
pub use region::Region;
pub use window::Window;
