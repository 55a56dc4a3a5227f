//! The NIC with what makes it a PCI function: configuration space, DMA and interrupts.

use std::time::Instant;

use vfio_bindings::bindings::vfio::{VFIO_PCI_BAR0_REGION_INDEX, VFIO_PCI_CONFIG_REGION_INDEX};

use super::config::{CONFIG_LEN, ConfigSpace};
use super::interrupts::Interrupts;
use super::memory::GuestMemory;
use super::message::Refusal;
use crate::host::{DmaFault, Host};
use crate::nic::Nic;

/// What the NIC reaches as a bus master.
pub struct Bus {
    pub memory: GuestMemory,
    pub interrupts: Interrupts,
}

impl Host for Bus {
    fn read(&mut self, iova: u64, out: &mut [u8]) -> Result<(), DmaFault> {
        self.memory.dma().read(iova, out)
    }

    fn write(&mut self, iova: u64, bytes: &[u8]) -> Result<(), DmaFault> {
        self.memory.dma().write(iova, bytes)
    }

    fn load_be32(&mut self, iova: u64) -> Result<u32, DmaFault> {
        self.memory.dma().load_be32(iova)
    }

    fn publish(&mut self, iova: u64, byte: u8) -> Result<(), DmaFault> {
        self.memory.dma().publish(iova, byte)
    }

    fn interrupt(&mut self, vector: u16) {
        self.interrupts.raise(vector.into());
    }
}

pub struct Function {
    pub nic: Nic,
    pub bus: Bus,
    config: ConfigSpace,
    powered_on: Instant,
}

impl Function {
    pub fn new(mut nic: Nic) -> Self {
        nic.set_real_time(true);
        let pci = nic.pci();
        let interrupts = Interrupts::new(pci.msix_vectors);
        let bus = Bus { memory: GuestMemory::default(), interrupts };
        let config = ConfigSpace::new(pci, nic.pcie());
        Self { nic, bus, config, powered_on: Instant::now() }
    }

    /// Lets the NIC do a bounded amount of work, and says whether it had any.
    pub fn step(&mut self) -> bool {
        self.nic.step(&mut self.bus, self.powered_on.elapsed())
    }

    /// A function-level reset. Maps and eventfds are the client's, and stay.
    pub fn reset(&mut self) {
        self.nic.reset(self.powered_on.elapsed());
        self.config = ConfigSpace::new(self.nic.pci(), self.nic.pcie());
        self.bus.interrupts.clear_pending();
    }

    /// Zero for a region that the function lacks.
    pub fn region_len(&self, region: u32) -> u64 {
        match region {
            VFIO_PCI_BAR0_REGION_INDEX => self.nic.pci().bar_len,
            VFIO_PCI_CONFIG_REGION_INDEX => CONFIG_LEN as u64,
            _ => 0,
        }
    }

    pub fn read(&mut self, region: u32, offset: u64, out: &mut [u8]) -> Result<(), Refusal> {
        self.check_access(region, offset, out.len())?;
        match region {
            VFIO_PCI_CONFIG_REGION_INDEX => self.config.read(offset as usize, out),
            _ => self.nic.bar_read(offset, out, self.powered_on.elapsed()),
        }
        Ok(())
    }

    pub fn write(&mut self, region: u32, offset: u64, bytes: &[u8]) -> Result<(), Refusal> {
        self.check_access(region, offset, bytes.len())?;
        if region != VFIO_PCI_CONFIG_REGION_INDEX {
            self.nic.bar_write(offset, bytes);
            return Ok(());
        }
        self.config.write(offset as usize, bytes);
        if self.config.reset_requested() {
            self.reset();
        }
        self.nic.set_bus_master(self.config.bus_master());
        Ok(())
    }

    fn check_access(&self, region: u32, offset: u64, len: usize) -> Result<(), Refusal> {
        let end = offset.checked_add(len as u64);
        if len > 0 && end.is_some_and(|end| end <= self.region_len(region)) {
            return Ok(());
        }
        Err(Refusal::invalid(format!("region {region} has no {len} bytes at {offset:#x}")))
    }
}
