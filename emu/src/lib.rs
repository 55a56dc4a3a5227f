//! A strict software model of a ConnectX (mlx5) NIC.
//!
//! The card is reached through its BAR, reaches memory only through DMA maps, and takes time as an
//! input. [`open`] makes one for a driver in the same process, and gives a [`Model`] to watch and
//! disturb it with.
//!
//! ```
//! let mut options = cxpmd_emu::Options::default();
//! options.set("profile", "cx5")?;
//! let (device, model) = cxpmd_emu::open(&options)?;
//! assert_eq!(device.info().device_id, 0x1017);
//! drop(device);
//! assert!(model.leaks().is_empty());
//! # Ok::<(), cxpmd_emu::Error>(())
//! ```

mod bar;
mod card;
mod command_queue;
mod error;
mod eth;
mod fault_injection;
#[doc(hidden)]
pub mod files;
mod firmware;
mod hca;
mod host;
mod idle;
mod in_process;
mod nic;
mod options;
mod pcie;
mod port;
mod profile;
mod roce;
mod stats;
mod timing;
#[doc(hidden)]
pub mod vfio_user;
pub mod wire;

pub use command_queue::{CommandRecord, Which};
pub use cxpmd_prm::{HealthSyndrome, ModuleError, Opcode, QpService, Status};
pub use error::Error;
pub use fault_injection::Lie;
#[doc(hidden)]
pub use host::{DmaFault, DmaMaps, Host};
pub use in_process::{Model, Pace, open, open_with};
#[doc(hidden)]
pub use nic::Nic;
pub use options::Options;
pub use port::cage::Incident;
pub use port::module::ModuleKind;
#[doc(hidden)]
pub use profile::PciIdentity;
pub use stats::{Leaks, Stats, WqeRecord};
