//! The model as a driver's [`Device`].

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use cxpmd_mem::{Region, Window};
use cxpmd_vfio::{Device, DeviceInfo, Error, PcieSlot};
use rustix::io::Errno;

use super::machine::{Shared, WireOwner};
use super::{pinning, thread};
use crate::profile::PciIdentity;

pub(super) struct Function {
    info: DeviceInfo,
    shared: Arc<Shared>,
    _wire: Arc<WireOwner>,
}

impl Function {
    pub fn new(wire: Arc<WireOwner>, pci: PciIdentity) -> Self {
        let (device_id, bar_len) = (pci.device_id, pci.bar_len as usize);
        Self {
            info: DeviceInfo { name: "emu".into(), device_id, numa_node: None, bar_len },
            shared: Arc::clone(&wire.0),
            _wire: wire,
        }
    }

    fn refuse(&self, action: String) -> Error {
        self.fail(action, io::ErrorKind::InvalidInput.into())
    }

    fn fail(&self, action: String, cause: io::Error) -> Error {
        Error::Refused { device: self.info.name.clone(), action, cause }
    }
}

// SAFETY: the card reaches memory only through the machine's maps, and only while it is a bus
// master. It does so under the machine's lock, which each method here takes, so no access is in
// flight when one returns. Where it reads and writes follows from commands and descriptors alone.
unsafe impl Device for Function {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn pcie_slot(&self) -> Option<PcieSlot> {
        Some(self.shared.lock().nic.pcie().slot())
    }

    fn read_register(&self, offset: usize) -> u32 {
        let (mut machine, mut word) = (self.shared.lock(), [0; 4]);
        machine.step_firmware();
        let now = machine.now();
        machine.nic.bar_read(offset as u64, &mut word, now);
        u32::from_be_bytes(word)
    }

    fn write_register(&self, offset: usize, value: u32) {
        let mut machine = self.shared.lock();
        machine.nic.bar_write(offset as u64, &value.to_be_bytes());
        machine.step_firmware();
        drop(machine);
        thread::wake(&self.shared);
    }

    fn map_bar(&self, offset: usize, len: usize) -> Result<Window, Error> {
        let window = self.shared.lock().bar.slice(offset, len);
        window.ok_or_else(|| self.refuse(format!("map {len} bytes at {offset:#x} of BAR 0")))
    }

    fn set_bus_master(&self, enabled: bool) -> Result<(), Error> {
        self.shared.lock().nic.set_bus_master(enabled);
        Ok(())
    }

    fn reset(&self) -> Result<(), Error> {
        let mut machine = self.shared.lock();
        if machine.nic.is_removed() {
            let (device, cause) = (self.info.name.clone(), io::Error::other("it is off the bus"));
            return Err(Error::Refused { device, action: "reset it".into(), cause });
        }
        machine.reset();
        Ok(())
    }

    fn map_dma(&self, region: &Arc<Region>) -> Result<u64, Error> {
        pinning::check(region)?;
        self.shared.lock().map(region)
    }

    fn unmap_dma(&self, iova: u64) -> Result<(), Error> {
        self.revoke_dma(iova)?;
        self.shared.lock().release(iova);
        Ok(())
    }

    fn revoke_dma(&self, iova: u64) -> Result<(), Error> {
        // The region may own an application's value, whose drop must not run under the lock.
        let region = self.shared.lock().revoke(iova);
        region.map(drop).ok_or_else(|| self.refuse(format!("unmap I/O address {iova:#x}")))
    }

    fn take_release_request(&self) -> bool {
        std::mem::take(&mut self.shared.lock().is_release_requested)
    }

    fn enable_interrupts(&self, wanted: u16) -> Result<u16, Error> {
        let mut machine = self.shared.lock();
        if machine.refuses_interrupts {
            return Err(self.fail("enable MSI-X".into(), Errno::NOSPC.into()));
        }
        let count = wanted.min(machine.nic.pci().msix_vectors);
        machine.maps.eventfds = (0..count).map(|_| None).collect();
        Ok(count)
    }

    fn route_interrupt(&self, vector: u16, eventfd: Option<BorrowedFd<'_>>) -> Result<(), Error> {
        let action = || format!("route MSI-X vector {vector}");
        let machine = &mut *self.shared.lock();
        let route = machine.maps.eventfds.get_mut(usize::from(vector));
        let route = route.ok_or_else(|| self.refuse(action()))?;
        // As in the kernel, the old eventfd goes even if the new one is refused.
        *route = None;
        if machine.refuses_interrupts && eventfd.is_some() {
            return Err(self.fail(action(), Errno::NOSPC.into()));
        }
        let copy = eventfd.map(|fd| fd.try_clone_to_owned()).transpose();
        *route = copy.map_err(|cause| self.fail(action(), cause))?;
        Ok(())
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        self.shared.lock().unplug();
        thread::forget(&self.shared);
    }
}
