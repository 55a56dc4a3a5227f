//! The interface between the driver and a PCI function, which a card and the model both implement.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use cxpmd_mem::{Region, Window};

use crate::{Error, PcieSlot, products};

/// A function's PCI identity and resources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// Its name in messages, such as its PCI address.
    pub name: String,
    /// The PCI device id.
    pub device_id: u16,
    /// Its NUMA node, if the host has more than one.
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
/// DMA-mapped memory holds packets that safe code borrows. So an implementation must access it only
/// where and when a ConnectX would, given the commands and WQEs that it has received. It must not
/// access it after [`Device::unmap_dma`], [`Device::revoke_dma`] or [`Device::reset`] has succeeded,
/// or while bus mastering is off, and must never write a region that is not writable.
pub unsafe trait Device: Send + Sync {
    /// Its PCI identity and resources.
    fn info(&self) -> &DeviceInfo;

    /// Its PCIe links as they are now. The default is a device that does not know them.
    fn pcie_slot(&self) -> Option<PcieSlot> {
        None
    }

    /// Reads a big-endian register of the init segment. A function that is gone reads all ones.
    fn read_register(&self, offset: usize) -> u32;

    /// Writes a big-endian register of the init segment, after all earlier stores to memory.
    fn write_register(&self, offset: usize, value: u32);

    /// Maps a part of BAR 0, such as a UAR, so that a doorbell is a plain store.
    fn map_bar(&self, offset: usize, len: usize) -> Result<Window, Error>;

    /// Turns bus mastering on or off. Once turning it off has succeeded, no DMA is in flight.
    fn set_bus_master(&self, enabled: bool) -> Result<(), Error>;

    /// Resets the function: its firmware forgets every object and page. DMA mappings stay, and bus
    /// mastering is off afterwards.
    fn reset(&self) -> Result<(), Error>;

    /// Pins the pages of `region`, maps them for DMA, and returns the IOVA of its first byte, which
    /// [`IovaSpace::allocate_for`](cxpmd_mem::IovaSpace::allocate_for) chooses. The region stays
    /// alive while it is mapped.
    fn map_dma(&self, region: &Arc<Region>) -> Result<u64, Error>;

    /// Undoes the [`Device::map_dma`] that returned `iova`. On failure the region is leaked.
    fn unmap_dma(&self, iova: u64) -> Result<(), Error>;

    /// Unmaps a region and lets go of it, but gives its IOVAs to no other until
    /// [`Device::unmap_dma`]. So a key that could not be destroyed reaches nothing. On failure the
    /// region stays mapped.
    fn revoke_dma(&self, iova: u64) -> Result<(), Error>;

    /// Whether the host has asked for the function back since the last call, as when it is being
    /// unbound or removed. The host then waits until the device is dropped.
    fn take_release_request(&self) -> bool {
        false
    }

    /// Enables MSI-X with up to `wanted` vectors, and returns how many there are: at least one.
    /// None signals anything yet. The default is a device without interrupts.
    fn enable_interrupts(&self, _wanted: u16) -> Result<u16, Error> {
        Err(Error::refused(&self.info().name, "enable MSI-X", io::ErrorKind::Unsupported.into()))
    }

    /// Has an enabled vector signal `eventfd`, or nothing. An interrupt that comes during the
    /// change may be lost, and after a failure the vector may signal nothing.
    fn route_interrupt(&self, vector: u16, _eventfd: Option<BorrowedFd<'_>>) -> Result<(), Error> {
        let action = format!("route MSI-X vector {vector}");
        Err(Error::refused(&self.info().name, action, io::ErrorKind::Unsupported.into()))
    }
}
