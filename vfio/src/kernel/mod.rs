//! The [`Device`] for a card that is bound to vfio-pci.

mod bar;
mod config;
mod dma;
mod group;
mod msix;
mod request;
mod syscalls;

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io, process};

use cxpmd_mem::{Region, Window};
use vfio_bindings::bindings::vfio::{VFIO_PCI_BAR0_REGION_INDEX, VFIO_PCI_CONFIG_REGION_INDEX};

use self::bar::{Bar, BarLayout};
use self::config::ConfigSpace;
use self::dma::DmaMaps;
use self::group::Membership;
use self::request::ReleaseRequests;
pub(crate) use self::syscalls::lacks_iommu_driver;
pub use self::syscalls::user_id;
use crate::{Device, DeviceInfo, Error, Host, PciAddress, PcieSlot, wait};

/// How long to retry a reset that fails with `EAGAIN` because the kernel holds the device's lock.
const RESET_LOCK_LIMIT: Duration = Duration::from_secs(5);

/// Ignores poisoning: a panic leaves no data here inconsistent, and teardown must run after one.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A ConnectX function opened through kernel VFIO.
///
/// Dropping it stops its DMA and unmaps its memory. The kernel releases the function once every
/// [`Window`] on its BAR is gone too.
pub struct VfioDevice {
    info: DeviceInfo,
    config: ConfigSpace,
    bar: Bar,
    dma: DmaMaps,
    file: Arc<File>,
    requests: ReleaseRequests,
    opener_pid: u32,
    /// Declared last, so that the VFIO group is closed after everything that uses it.
    _membership: Membership,
}

impl VfioDevice {
    /// Opens the function at `address`, with bus mastering off. VFIO resets it when it is opened.
    ///
    /// A host that is not set up for it gives an [`Error::Fault`] that says how to fix it.
    pub fn open(address: PciAddress) -> Result<Self, Error> {
        Self::open_with(address, false)
    }

    /// As [`VfioDevice::open`], but [`Device::map_bar`] gives write-combining mappings, as
    /// BlueFlame needs. Stores to them may be delayed until a fence. It requires root.
    pub fn open_write_combined(address: PciAddress) -> Result<Self, Error> {
        Self::open_with(address, true)
    }

    fn open_with(address: PciAddress, combines_writes: bool) -> Result<Self, Error> {
        let host = Host::system();
        let function = host.function(address)?;
        if let Some(fault) = host.setup_faults(&function).next() {
            return Err(fault.into());
        }
        let (membership, (file, (bar_layout, config_offset))) =
            Membership::join(&host, &function, |device| {
                let bar = BarLayout::of(device, VFIO_PCI_BAR0_REGION_INDEX);
                (bar, device.get_region_offset(VFIO_PCI_CONFIG_REGION_INDEX))
            })?;
        let file = Arc::new(file);
        let requests = ReleaseRequests::listen(&file)
            .map_err(|cause| Error::refused(address, "listen for the kernel's requests", cause))?;
        let config = ConfigSpace::new(Arc::clone(&file), config_offset);
        config
            .check_identity(function.device_id())
            .and_then(|()| config.set_bus_master(false))
            .map_err(|cause| Error::refused(address, "enable its memory space", cause))?;
        let bar = if combines_writes {
            let resource = host.device_folder(address).join("resource0_wc");
            Bar::map_combined(Arc::clone(&file), &bar_layout, &resource).map_err(|cause| {
                let action =
                    format!("map {}, which blueflame=on needs root for", resource.display());
                Error::refused(address, action, cause)
            })?
        } else {
            Bar::map(Arc::clone(&file), &bar_layout)
                .map_err(|cause| Error::refused(address, "map BAR 0", cause))?
        };
        membership.hold_while_mapped(bar.mappings());
        let info = DeviceInfo {
            name: address.to_string(),
            device_id: function.device_id(),
            numa_node: function.numa_node(),
            bar_len: bar.len(),
        };
        let dma = DmaMaps::new(address, host, membership.domain());
        Ok(Self {
            info,
            config,
            bar,
            dma,
            file,
            requests,
            opener_pid: process::id(),
            _membership: membership,
        })
    }

    fn refused(&self, action: impl Into<String>, cause: io::Error) -> Error {
        Error::refused(&self.info.name, action, cause)
    }
}

// SAFETY: the function is a ConnectX, and the IOMMU confines it to what `DmaMaps` has mapped, which
// stays alive until the kernel has confirmed the unmap.
unsafe impl Device for VfioDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn pcie_slot(&self) -> Option<PcieSlot> {
        Host::system().pcie_slot(self.info.name.parse().ok()?)
    }

    fn read_register(&self, offset: usize) -> u32 {
        self.bar.read(offset).unwrap_or(u32::MAX)
    }

    fn write_register(&self, offset: usize, value: u32) {
        if let Err(cause) = self.bar.write(offset, value) {
            tracing::warn!("{}", self.refused(format!("write register {offset:#x}"), cause));
        }
    }

    fn map_bar(&self, offset: usize, len: usize) -> Result<Window, Error> {
        self.bar.window(offset, len).map_err(|cause| {
            self.refused(format!("map {len} bytes of BAR 0 at {offset:#x}"), cause)
        })
    }

    fn set_bus_master(&self, enabled: bool) -> Result<(), Error> {
        let action = if enabled { "enable bus mastering" } else { "disable bus mastering" };
        self.config.set_bus_master(enabled).map_err(|cause| self.refused(action, cause))
    }

    fn reset(&self) -> Result<(), Error> {
        // The kernel restores the command register after the reset, so mastering goes off before.
        // If that fails the function needs the reset all the more, so only the second try counts.
        let _ = self.config.set_bus_master(false);
        let attempt = || match syscalls::reset_device(&self.file) {
            Ok(()) => Ok(Some(())),
            Err(cause) => match cause.raw_os_error() {
                Some(libc::EAGAIN) => Ok(None),
                Some(libc::EINVAL | libc::ENOTTY) => Err(io::Error::new(
                    io::ErrorKind::Unsupported,
                    "the kernel has no way to reset this function alone",
                )),
                _ => Err(cause),
            },
        };
        wait::poll(RESET_LOCK_LIMIT, "the kernel still has the function locked", attempt)
            .and_then(|()| self.config.set_bus_master(false))
            .map_err(|cause| self.refused("reset the function", cause))
    }

    fn map_dma(&self, region: &Arc<Region>) -> Result<u64, Error> {
        self.dma.map(region)
    }

    fn unmap_dma(&self, iova: u64) -> Result<(), Error> {
        self.dma.unmap(iova)
    }

    fn revoke_dma(&self, iova: u64) -> Result<(), Error> {
        self.dma.revoke(iova)
    }

    fn take_release_request(&self) -> bool {
        self.requests.take()
    }

    fn enable_interrupts(&self, wanted: u16) -> Result<u16, Error> {
        let action = "enable MSI-X (see the kernel log, and whether it was booted with pci=nomsi)";
        msix::enable(&self.file, wanted).map_err(|cause| self.refused(action, cause))
    }

    fn route_interrupt(&self, vector: u16, eventfd: Option<BorrowedFd<'_>>) -> Result<(), Error> {
        msix::route(&self.file, vector, eventfd)
            .map_err(|cause| self.refused(format!("get an IRQ for MSI-X vector {vector}"), cause))
    }
}

impl Drop for VfioDevice {
    fn drop(&mut self) {
        // A forked child shares the function and its maps with the parent, which still uses them.
        if process::id() != self.opener_pid {
            return;
        }
        // Closing the file does not stop DMA if a BAR mapping or another function keeps the group
        // open. The unmap is enough to make the memory safe to free, so it runs even if bus
        // mastering cannot be turned off, as on a card that has been removed.
        let stopped = self.set_bus_master(false);
        for error in stopped.err().into_iter().chain(self.dma.unmap_all()) {
            tracing::warn!("{error}");
        }
    }
}

impl fmt::Debug for VfioDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VfioDevice").field("info", &self.info).finish_non_exhaustive()
    }
}
