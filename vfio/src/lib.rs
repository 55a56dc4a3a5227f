//! A PCI function as cxpmd sees it: the device trait and kernel VFIO.

#[allow(unsafe_code)]
mod device;
mod error;

pub use device::{Device, DeviceInfo};
pub use error::Error;
