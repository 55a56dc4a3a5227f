//! The seam between the driver and whatever it drives.

use std::sync::Arc;

use cxpmd_mem::{Region, Window};

use crate::{Error, products};

/// What PCI says about a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// What messages call it, such as its PCI address.
    pub name: String,
    /// The PCI device id.
    pub device_id: u16,
    /// The NUMA node that it hangs off, where the host has several.
    pub numa_node: Option<u32>,
    /// The size of BAR 0 in bytes.
    pub bar_len: usize,
}

impl DeviceInfo {
    /// Whether it is an SR-IOV virtual function.
    pub fn is_virtual_function(&self) -> bool {
        products::name(self.device_id).is_some_and(|name| name.ends_with("VF"))
    }
}

/// One ConnectX PCI function, owned exclusively. Dropping it stops its DMA.
///
/// # Safety
///
/// Mapped memory holds packets that safe code borrows. An implementation touches it only where
/// and when a ConnectX would, given the commands and descriptors that it was handed, and not at
/// all once [`Device::unmap_dma`] or [`Device::reset`] has succeeded or bus mastering is off.
pub unsafe trait Device: Send + Sync {
    /// What PCI says about it.
    fn info(&self) -> &DeviceInfo;

    /// Reads a big-endian register of the init segment. A function that is gone reads all ones.
    fn read_register(&self, offset: usize) -> u32;

    /// Writes a big-endian register of the init segment, after all earlier stores to memory.
    fn write_register(&self, offset: usize, value: u32);

    /// A part of BAR 0, for doorbells that are rung by a plain store.
    fn map_bar(&self, offset: usize, len: usize) -> Result<Window, Error>;

    /// Allows or forbids DMA. When forbidding succeeds, none is in flight.
    fn set_bus_master(&self, enabled: bool) -> Result<(), Error>;

    /// Resets the function: its firmware forgets every object and page. DMA maps stay, and bus
    /// mastering is off afterwards.
    fn reset(&self) -> Result<(), Error>;

    /// Lets the function reach all of `region`, and returns the I/O address of its first byte,
    /// a multiple of 2 MiB. The region stays alive while it is mapped.
    fn map_dma(&self, region: &Arc<Region>) -> Result<u64, Error>;

    /// Undoes the [`Device::map_dma`] that returned `iova`. On failure the region is leaked.
    fn unmap_dma(&self, iova: u64) -> Result<(), Error>;
}
