//! Events about the card's surroundings: its module, its heat and its slot's power. With the
//! kernel's driver gone nobody else logs them, so the control thread does.

use std::fmt;
use std::time::{Duration, Instant};

use cxpmd_prm::{
    ModuleError, ModuleStatus, PciPower, RegisterAccess, RegisterId, eqe_port_module,
    eqe_temp_warning, mcam_reg, mpein_reg,
};

use super::Event;
use crate::firmware::{Command, register_data};

/// The kernel's own limit, so that a loose cable cannot flood the log.
const BURST: u32 = 10;
const BURST_INTERVAL: Duration = Duration::from_secs(5);
/// The bit of the chip's sensor. The next 63 mean nothing on a NIC, and the modules' follow.
const CHIP_SENSOR: u64 = 1;

/// Why the firmware will not use a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModuleFault {
    /// It needs more power than the card gives a module.
    PowerBudget,
    /// It is a long-range module of another maker.
    LongRange,
    /// Its I2C bus is stuck.
    BusStuck,
    /// Its EEPROM does not answer.
    NoEeprom,
    /// Its part number is not among those that the firmware allows.
    PartNumber,
    /// It is of an unknown kind.
    UnknownIdentifier,
    /// It is too hot.
    HighTemperature,
    /// It or its cable is bad or shorted.
    BadCable,
    /// The PCIe slot gives too little power, so the port was turned off.
    SlotPower,
    /// Another, by the firmware's code.
    Other(u8),
}

impl ModuleFault {
    fn of(code: ModuleError) -> Self {
        match code {
            ModuleError::POWER_BUDGET_EXCEEDED => Self::PowerBudget,
            ModuleError::LONG_RANGE_FOR_NON_MLNX => Self::LongRange,
            ModuleError::BUS_STUCK => Self::BusStuck,
            ModuleError::NO_EEPROM_RETRY_TIMEOUT => Self::NoEeprom,
            ModuleError::ENFORCE_PART_NUMBER_LIST => Self::PartNumber,
            ModuleError::UNKNOWN_IDENTIFIER => Self::UnknownIdentifier,
            ModuleError::HIGH_TEMPERATURE => Self::HighTemperature,
            ModuleError::BAD_CABLE => Self::BadCable,
            ModuleError::PCIE_POWER_SLOT_EXCEEDED => Self::SlotPower,
            ModuleError(other) => Self::Other(other),
        }
    }
}

impl fmt::Display for ModuleFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PowerBudget => "power budget exceeded; use a module that draws less",
            Self::LongRange => "long-range module of another maker; use one that the card supports",
            Self::BusStuck => "I2C bus stuck; reseat or replace the module",
            Self::NoEeprom => "its EEPROM does not answer; reseat or replace the module",
            Self::PartNumber => "its part number is not allowed; use one that the card supports",
            Self::UnknownIdentifier => "unknown kind of module; replace it or update the firmware",
            Self::HighTemperature => "high temperature; give the card more airflow",
            Self::BadCable => "bad or shorted cable or module; replace it",
            Self::SlotPower => "port turned off for too little slot power; use another PCIe slot",
            Self::Other(code) => return write!(f, "error {code:#x}"),
        })
    }
}

/// The power that the PCIe slot advertises.
#[doc(alias = "MPEIN")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlotPower {
    /// In watts.
    pub watts: u16,
    /// Whether that is enough for the card.
    pub is_sufficient: bool,
}

impl fmt::Display for SlotPower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let watts = self.watts;
        if self.is_sufficient {
            write!(f, "the PCIe slot gives enough power ({watts} W)")
        } else {
            write!(f, "the PCIe slot gives insufficient power ({watts} W); use another slot")
        }
    }
}

/// A step in asking for the slot's power, which its event does not carry.
#[derive(Clone, Copy)]
pub(crate) enum PowerQuery {
    IsOffered,
    Read,
}

pub(crate) enum PowerAnswer {
    Next(PowerQuery),
    /// `None` if the firmware or the slot does not say.
    Done(Option<SlotPower>),
}

impl PowerQuery {
    pub fn command(self) -> Command {
        let read = RegisterAccess::READ;
        match self {
            Self::IsOffered => Command::register(read, RegisterId::MCAM, &[0; mcam_reg::BYTES]),
            Self::Read => Command::register(read, RegisterId::MPEIN, &[0; mpein_reg::BYTES]),
        }
    }

    pub fn answer(self, reply: &[u8]) -> PowerAnswer {
        let data = register_data(reply);
        match self {
            Self::IsOffered if mcam_reg::PCI_STATUS_AND_POWER.is_set(data) => {
                PowerAnswer::Next(Self::Read)
            }
            Self::IsOffered => PowerAnswer::Done(None),
            Self::Read => {
                let is_sufficient = match PciPower::read(mpein_reg::PWR_STATUS, data) {
                    PciPower::SUFFICIENT_REPORTED => Some(true),
                    PciPower::INSUFFICIENT_REPORTED => Some(false),
                    _ => None,
                };
                let watts = mpein_reg::PCI_POWER.get(data) as u16;
                PowerAnswer::Done(
                    is_sufficient.map(|is_sufficient| SlotPower { watts, is_sufficient }),
                )
            }
        }
    }
}

pub(super) fn module_event(data: &[u8]) -> Option<Event> {
    let module = eqe_port_module::MODULE.get(data) as u8;
    Some(match ModuleStatus::read(eqe_port_module::MODULE_STATUS, data) {
        ModuleStatus::PLUGGED => Event::ModulePlugged { module },
        ModuleStatus::UNPLUGGED => Event::ModuleUnplugged { module },
        ModuleStatus::DISABLED => Event::ModuleDisabled { module },
        ModuleStatus::ERROR => {
            let fault = ModuleFault::of(ModuleError::read(eqe_port_module::ERROR_TYPE, data));
            Event::ModuleError { module, fault }
        }
        _ => return None,
    })
}

pub(super) fn temperature_event(data: &[u8]) -> Event {
    Event::HighTemperature {
        chip: eqe_temp_warning::SENSOR_WARNING_LSB.get(data) & CHIP_SENSOR != 0,
        modules: eqe_temp_warning::SENSOR_WARNING_MSB.get(data),
    }
}

/// Logs these events, [`BURST`] in an interval at most.
#[derive(Default)]
pub(super) struct NoticeLog {
    burst: Option<(Instant, u32)>,
}

impl NoticeLog {
    pub fn write(&mut self, device: &str, event: &Event) {
        let (is_trouble, text) = match *event {
            Event::ModulePlugged { module } => (false, format!("module {module}: cable plugged")),
            Event::ModuleUnplugged { module } => {
                (true, format!("module {module}: cable unplugged"))
            }
            Event::ModuleDisabled { module } => (true, format!("module {module}: cable disabled")),
            Event::ModuleError { module, fault } => {
                (true, format!("module {module}: cable error: {fault}"))
            }
            Event::HighTemperature { chip, modules } => (true, heat(chip, modules)),
            // A card says this at every start.
            Event::SlotPower(power) if power.is_sufficient => {
                return tracing::debug!("{device}: {power}");
            }
            Event::SlotPower(power) => (true, power.to_string()),
            _ => return,
        };
        match self.count(Instant::now()) {
            ..=BURST if is_trouble => tracing::warn!("{device}: {text}"),
            ..=BURST => tracing::info!("{device}: {text}"),
            count if count == BURST + 1 => tracing::warn!(
                "{device}: more events of the module, heat or power follow, and are not logged \
                 for up to {BURST_INTERVAL:?}"
            ),
            _ => {}
        }
    }

    /// Counts an event, and gives its place in the interval that holds `now`.
    fn count(&mut self, now: Instant) -> u32 {
        self.burst.take_if(|(start, _)| now - *start >= BURST_INTERVAL);
        let (_, count) = self.burst.get_or_insert((now, 0));
        *count = count.saturating_add(1);
        *count
    }
}

fn heat(chip: bool, modules: u64) -> String {
    let hot = (0..u64::BITS).filter(|module| modules >> module & 1 != 0);
    let mut places: Vec<_> = chip.then(|| "the chip".to_owned()).into_iter().collect();
    places.extend(hot.map(|module| format!("module {module}")));
    let places = if places.is_empty() { "the card".into() } else { places.join(" and ") };
    format!("high temperature on {places}; give the card more airflow")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cable_that_never_stops_flapping_is_logged_again_in_each_interval() {
        let (mut log, start) = (NoticeLog::default(), Instant::now());
        let tenths = (0..120).filter(|&it| log.count(start + it * BURST_INTERVAL / 50) <= BURST);
        assert_eq!(Vec::from_iter(tenths), Vec::from_iter((0..10).chain(50..60).chain(100..110)));
    }
}
