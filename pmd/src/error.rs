//! Acting on an [`Error`]: its [kind](ErrorKind), and the errors of the host that it can carry.
//!
//! ```
//! use cxpmd::error::ErrorKind;
//! use cxpmd::{FlowId, PoolConfig, PortConfig};
//!
//! let device = cxpmd::open("emu")?;
//! let pool = device.create_pool(&PoolConfig::default())?;
//! let mut port = device.open_port(&PortConfig::default(), &pool)?.port;
//!
//! // A rule that is gone already is as good as destroyed.
//! match port.destroy_flow(FlowId(7)) {
//!     Err(error) if error.kind() == ErrorKind::NotFound => {}
//!     outcome => outcome?,
//! }
//! # Ok::<(), cxpmd::Error>(())
//! ```
//!
//! [`Error`]: crate::Error

// Not at the crate's root, where `use cxpmd::*` would make `rdma::ErrorKind` ambiguous.
pub use cxpmd_driver::ErrorKind;
pub use cxpmd_mem::{Error as MemoryError, PageSize};
pub use cxpmd_vfio::{Error as DeviceError, Fault, GroupMember, Process};
