//! A PCI function as cxpmd sees it: the device trait, kernel VFIO, binding and host diagnosis.
//!
//! The driver uses the [`Device`] trait, which [`VfioDevice`] implements for a card. [`Host`] finds
//! cards, binds them to vfio-pci and back, and reports each [`Fault`] that prevents opening one.

mod address;
#[allow(unsafe_code)]
mod device;
mod error;
mod fault;
mod host;
#[allow(unsafe_code)]
mod kernel;
#[cfg(feature = "listener")]
mod listener;
mod pcie;
mod products;
mod wait;

pub use address::{ParseAddressError, PciAddress};
pub use device::{Device, DeviceInfo};
pub use error::Error;
pub use fault::{Fault, GroupMember, Process};
pub use host::{BindOptions, Function, Host, allocated_addresses};
pub use kernel::{VfioDevice, user_id};
#[cfg(feature = "listener")]
pub use listener::{ListenError, PrivateListener};
pub use pcie::{PcieLink, PcieSlot};
