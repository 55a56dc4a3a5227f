//! The model as a driver's [`Device`].

use std::io;
use std::sync::Arc;

use cxpmd_mem::{Region, Window};
use cxpmd_vfio::{Device, DeviceInfo, Error};

use super::machine::{Shared, WireOwner};
use super::thread;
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
        let cause = io::ErrorKind::InvalidInput.into();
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
        Ok(self.shared.lock().map(region)?)
    }

    fn unmap_dma(&self, iova: u64) -> Result<(), Error> {
        let was_mapped = self.shared.lock().unmap(iova);
        was_mapped.then_some(()).ok_or_else(|| self.refuse(format!("unmap I/O address {iova:#x}")))
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        self.shared.lock().unplug();
        thread::forget(&self.shared);
    }
}
