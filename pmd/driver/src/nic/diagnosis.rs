//! What to ask a card whose link stays down, or that is slower than it should be.

use cxpmd_vfio::PcieSlot;

use super::Nic;
use crate::control::SlotPower;
use crate::error::Result;
use crate::port::{LinkDownReason, Module, ModuleEeprom, ModulePage, diagnosis, module};

/// The module, the link's faults and the slot. Except from [`Nic::pcie_slot`], a VF gets
/// [`Error::Unsupported`](crate::Error::Unsupported), as does a PF whose firmware will not answer.
impl Nic {
    /// Why the firmware thinks that the link is down. `None` if it is up, or nothing is wrong yet.
    #[doc(alias = "get_link_ext_state")]
    pub fn link_down_reason(&self) -> Result<Option<LinkDownReason>> {
        diagnosis::link_down_reason(self.function())
    }

    /// The transceiver or cable in the port's cage, with what it measures now. `None` if the cage
    /// is empty. It takes up to 16 firmware commands, each of which waits for a slow I2C bus.
    #[doc(alias = "rte_eth_dev_get_module_info")]
    pub fn module(&self) -> Result<Option<Module>> {
        Ok(self.module_eeprom()?.map(|eeprom| eeprom.decode()))
    }

    /// The bytes that [`Nic::module`] decodes. As with `ethtool -m`, reading them clears the
    /// module's latched alarm flags.
    #[doc(alias = "rte_eth_dev_get_module_eeprom")]
    pub fn module_eeprom(&self) -> Result<Option<ModuleEeprom>> {
        module::eeprom(self.function())
    }

    /// Any `len` bytes of the module's memory, within one page of 256. An empty cage gives an error
    /// of the kind [`NotFound`](crate::ErrorKind::NotFound).
    #[doc(alias("get_module_eeprom_by_page", "MCIA"))]
    pub fn read_module(&self, from: ModulePage, len: usize) -> Result<Vec<u8>> {
        module::read(self.function(), from, len)
    }

    /// The power that the PCIe slot advertises, if it does and the firmware tells.
    pub fn slot_power(&self) -> Result<Option<SlotPower>> {
        diagnosis::slot_power(self.function())
    }

    /// The PCIe link that the card could have and the one that it has, if the host shows them.
    #[doc(alias = "pcie_bandwidth_available")]
    pub fn pcie_slot(&self) -> Option<PcieSlot> {
        self.function().device.pcie_slot()
    }
}
