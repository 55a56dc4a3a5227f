//! SFF-8472: SFP modules. Their names are at one I2C address, and their diagnostics at another.

use cxpmd_prm::I2C_ADDR_HIGH;

use super::fields::{Names, Quantity, stated, word};
use super::{Module, ModuleEeprom, ModuleLane, ModulePage};

const NAMES: Names = Names {
    vendor: 20,
    oui: 37,
    part_number: 40,
    revision: 56..60,
    serial_number: 68,
    date_code: 84,
    summed: 0..63,
};
const CONNECTOR: usize = 2;
const COPPER_CONNECTORS: [u8; 2] = [0x21, 0x22];
const CABLE_TECHNOLOGY: usize = 8;
const PASSIVE_CABLE: u8 = 1 << 2;
const ACTIVE_CABLE: u8 = 1 << 3;
const CABLE_LENGTH: usize = 18;
/// A cable has its compliance codes here instead.
const WAVELENGTH: usize = 60;
const MONITORING: usize = 92;
const HAS_DIAGNOSTICS: u8 = 1 << 6;
const EXTERNALLY_CALIBRATED: u8 = 1 << 4;

/// Each measurement, with the offsets of its value, its limits, and its slope and offset.
type Linear = (Quantity, usize, usize, usize);
const TEMPERATURE: Linear = (Quantity::Temperature, 96, 0, 84);
const VOLTAGE: Linear = (Quantity::Voltage, 98, 8, 88);
const TX_BIAS: Linear = (Quantity::Bias, 100, 16, 76);
const TX_POWER: Linear = (Quantity::Power, 102, 24, 80);
const RX_POWER: usize = 104;
const RX_POWER_LIMITS: usize = 32;
/// The five coefficients of a polynomial, as floats, from the fourth power down.
const RX_POWER_CALIBRATION: std::ops::Range<usize> = 56..76;

pub(super) fn has_diagnostics(lower: &[u8]) -> bool {
    lower[MONITORING] & HAS_DIAGNOSTICS != 0
}

pub(super) fn decode(eeprom: &ModuleEeprom, module: &mut Module) {
    let names = eeprom.as_bytes();
    NAMES.decode(names, module);
    let technology = names[CABLE_TECHNOLOGY];
    module.is_copper =
        technology & PASSIVE_CABLE != 0 || COPPER_CONNECTORS.contains(&names[CONNECTOR]);
    if technology & (PASSIVE_CABLE | ACTIVE_CABLE) != 0 {
        module.cable_length_m = stated(names[CABLE_LENGTH]);
    } else if !module.is_copper {
        module.wavelength_nm = stated(word(names, WAVELENGTH));
    }
    if let Some(page) = eeprom.view(ModulePage::new(I2C_ADDR_HIGH, 0, 0)) {
        measure(&page, names[MONITORING] & EXTERNALLY_CALIBRATED != 0, module);
    }
}

/// A module that `needs_calibration` gives raw numbers, and the constants to correct them with.
fn measure(page: &[u8], needs_calibration: bool, module: &mut Module) {
    let linear = |(quantity, at, limits, constants): Linear| {
        let slope = f64::from(word(page, constants)) / 256.0;
        let offset = f64::from(word(page, constants + 2).cast_signed());
        let correct = |raw| if needs_calibration { raw * slope + offset } else { raw };
        quantity.read_calibrated(page, at, Some(&page[limits..]), correct)
    };
    (module.temperature, module.voltage) = (linear(TEMPERATURE), linear(VOLTAGE));
    if module.is_copper {
        return;
    }
    let polynomial = |raw: f64| {
        let coefficients = page[RX_POWER_CALIBRATION].as_chunks().0.iter();
        coefficients.fold(0.0, |sum, &bytes| sum * raw + f64::from(f32::from_be_bytes(bytes)))
    };
    let correct = |raw| if needs_calibration { polynomial(raw) } else { raw };
    let limits = Some(&page[RX_POWER_LIMITS..]);
    module.lanes.push(ModuleLane {
        number: 1,
        rx_power: Quantity::Power.read_calibrated(page, RX_POWER, limits, correct),
        tx_power: linear(TX_POWER),
        tx_bias: linear(TX_BIAS),
    });
}
