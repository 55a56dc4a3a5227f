//! A stepped model whose tests can find the driver's rings in memory.

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};

use cxpmd::Nic;
use cxpmd::emu::{self, Pace};
use cxpmd_mem::{Region, Window};
use cxpmd_prm::{Bits, Opcode};
use cxpmd_testkit::driver::rig;
use cxpmd_vfio::{Device, DeviceInfo, Error};

/// Passes everything on, and keeps a window on each DMA map.
struct Spy(Box<dyn Device>, Arc<Mutex<Vec<(u64, Window)>>>);

// SAFETY: the model does the work, and the tests write only to a completion ring, as a card does.
unsafe impl Device for Spy {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }
    fn read_register(&self, offset: usize) -> u32 {
        self.0.read_register(offset)
    }
    fn write_register(&self, offset: usize, value: u32) {
        self.0.write_register(offset, value);
    }
    fn map_bar(&self, offset: usize, len: usize) -> Result<Window, Error> {
        self.0.map_bar(offset, len)
    }
    fn set_bus_master(&self, enabled: bool) -> Result<(), Error> {
        self.0.set_bus_master(enabled)
    }
    fn reset(&self) -> Result<(), Error> {
        self.0.reset()
    }
    fn map_dma(&self, region: &Arc<Region>) -> Result<u64, Error> {
        let iova = self.0.map_dma(region)?;
        self.1.lock().unwrap().push((iova, Arc::clone(region).into()));
        Ok(iova)
    }
    fn unmap_dma(&self, iova: u64) -> Result<(), Error> {
        self.1.lock().unwrap().retain(|map| map.0 != iova);
        self.0.unmap_dma(iova)
    }
    fn revoke_dma(&self, iova: u64) -> Result<(), Error> {
        self.0.revoke_dma(iova)
    }
    fn enable_interrupts(&self, wanted: u16) -> Result<u16, Error> {
        self.0.enable_interrupts(wanted)
    }
    fn route_interrupt(&self, vector: u16, eventfd: Option<BorrowedFd<'_>>) -> Result<(), Error> {
        self.0.route_interrupt(vector, eventfd)
    }
}

pub struct Spied {
    pub nic: Nic,
    pub model: emu::Model,
    maps: Arc<Mutex<Vec<(u64, Window)>>>,
}

impl Spied {
    pub fn new() -> Self {
        let spec = rig::spec("");
        let opened =
            emu::open_with(spec.model_options().unwrap(), emu::wire::memory().0, Pace::Stepped);
        let ((device, model), maps) = (opened.unwrap(), Arc::default());
        let nic = Nic::start(Box::new(Spy(device, Arc::clone(&maps))), &spec.options).unwrap();
        model.record_commands(true);
        Self { nic, model, maps }
    }

    /// The `len` bytes at the I/O address that the latest such command has in `field`.
    pub fn memory_named_by(&self, opcode: Opcode, field: Bits, len: usize) -> Window {
        let mut commands = self.model.take_commands().into_iter();
        let address = field.get(&commands.rfind(|it| it.opcode() == opcode.0).unwrap().input);
        let in_map =
            |(start, map): &(u64, Window)| map.slice(address.checked_sub(*start)? as usize, len);
        self.maps.lock().unwrap().iter().find_map(in_map).unwrap()
    }
}
