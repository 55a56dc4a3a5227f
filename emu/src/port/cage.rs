//! The port's cage with its module, the slot's power, and the incidents that befall them.

use cxpmd_prm::{MciaStatus, ModuleError, PciPower};

use super::module::{Module, ModuleKind};

/// The cage is that of a card's second port, so that a driver has to ask for its number.
pub(crate) const MODULE_NUMBER: u8 = 1;
const SLOT_WATTS: u16 = 75;
const NEEDED_WATTS: u16 = 30;
/// The field has 12 bits.
const MAX_WATTS: u16 = 0xfff;
/// The status with which `PDDR` says that the cage is empty.
const UNPLUGGED: u16 = 1024;

/// Each fault of a module, by its name, with the status that `PDDR` then gives.
const FAULTS: [(&str, ModuleError, u16); 9] = [
    ("power_budget", ModuleError::POWER_BUDGET_EXCEEDED, 1032),
    ("long_range", ModuleError::LONG_RANGE_FOR_NON_MLNX, 1025),
    ("bus_stuck", ModuleError::BUS_STUCK, 1026),
    ("no_eeprom", ModuleError::NO_EEPROM_RETRY_TIMEOUT, 1027),
    ("part_number", ModuleError::ENFORCE_PART_NUMBER_LIST, 1028),
    ("unknown_identifier", ModuleError::UNKNOWN_IDENTIFIER, 1029),
    ("high_temperature", ModuleError::HIGH_TEMPERATURE, 1030),
    ("bad_cable", ModuleError::BAD_CABLE, 1031),
    ("slot_power", ModuleError::PCIE_POWER_SLOT_EXCEEDED, 1040),
];

/// Something that happens to a card from outside. The firmware reports it with an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Incident {
    /// A sound module takes the place of whatever was in the cage.
    Plug(ModuleKind),
    /// The module is pulled out.
    Unplug,
    /// The firmware gives up on the module, and the link stays down until another is plugged in.
    ModuleFault(ModuleError),
    /// The link stays down with this status in `PDDR`, or with 0 no longer does.
    LinkFault(u16),
    /// The slot advertises so many watts, or with 0 nothing. The card needs 30, and runs on.
    SlotPower(u16),
    /// The chip and the module are too hot. The card runs on.
    Overheat,
}

impl Incident {
    /// The keys that [`Incident::parse`] takes.
    pub(crate) const KEYS: [&str; 4] = ["module", "module_fault", "link_fault", "slot_power"];

    /// Reads a device string's option, or a line to cx-emu. `None` if `key` names no incident.
    #[doc(hidden)]
    pub fn parse(key: &str, value: &str) -> Option<Result<Self, String>> {
        let number = |most: u16, what: &str| {
            let number = value.parse().ok().filter(|&number| number <= most);
            number.ok_or_else(|| format!("expected {what}, from 0 to {most}"))
        };
        Some(match key {
            "module" if value == "none" => Ok(Self::Unplug),
            "module" => {
                let kind = ModuleKind::NAMES.iter().find(|kind| kind.0 == value);
                let names = ModuleKind::NAMES.map(|kind| kind.0).join(", ");
                kind.map(|kind| Self::Plug(kind.1)).ok_or(format!("expected {names} or none"))
            }
            "module_fault" => {
                let fault = FAULTS.iter().find(|fault| fault.0 == value);
                let names = FAULTS.map(|fault| fault.0).join(", ");
                fault.map(|it| Self::ModuleFault(it.1)).ok_or(format!("expected one of {names}"))
            }
            "link_fault" => number(u16::MAX, "a status of PDDR").map(Self::LinkFault),
            "slot_power" => number(MAX_WATTS, "watts").map(Self::SlotPower),
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Cage {
    pub module: Option<Module>,
    pub fault: Option<ModuleError>,
    link_fault: Option<u16>,
    pub slot_watts: u16,
}

impl Cage {
    pub fn new(kind: ModuleKind) -> Self {
        Self {
            module: Some(Module::new(kind)),
            fault: None,
            link_fault: None,
            slot_watts: SLOT_WATTS,
        }
    }

    pub fn apply(&mut self, incident: Incident) {
        match incident {
            Incident::Plug(kind) => (self.module, self.fault) = (Some(Module::new(kind)), None),
            Incident::Unplug => (self.module, self.fault) = (None, None),
            Incident::ModuleFault(fault) => self.fault = Some(fault),
            Incident::LinkFault(status) => self.link_fault = (status != 0).then_some(status),
            Incident::SlotPower(watts) => self.slot_watts = watts.min(MAX_WATTS),
            Incident::Overheat => {}
        }
    }

    /// The status that `PDDR` gives, if something here keeps the link down.
    ///
    /// ASSUMED: which status goes with each fault of a module. They are paired by their names.
    pub fn obstacle(&self) -> Option<u16> {
        /// For a fault that has no name.
        const UNSUPPORTED_CABLE: u16 = 1029;
        let of_fault = self.fault.map(|fault| {
            FAULTS.iter().find(|known| known.1 == fault).map_or(UNSUPPORTED_CABLE, |known| known.2)
        });
        of_fault.or(self.module.is_none().then_some(UNPLUGGED)).or(self.link_fault)
    }

    /// ASSUMED: which faults keep a module's memory from being read, and with which status.
    pub fn read(&self, address: u8, page: u8, offset: u8) -> Result<u8, MciaStatus> {
        let module = self.module.as_ref().ok_or(MciaStatus::MODULE_NOT_CONNECTED)?;
        match self.fault {
            Some(ModuleError::BUS_STUCK) => Err(MciaStatus::I2C_ERROR),
            Some(ModuleError::NO_EEPROM_RETRY_TIMEOUT) => Err(MciaStatus::NO_EEPROM_MODULE),
            _ => module.read(address, page, offset).ok_or(MciaStatus::I2C_ERROR),
        }
    }

    pub fn power(&self) -> PciPower {
        match self.slot_watts {
            0 => PciPower::COULD_NOT_BE_READ,
            1..NEEDED_WATTS => PciPower::INSUFFICIENT_REPORTED,
            _ => PciPower::SUFFICIENT_REPORTED,
        }
    }
}
