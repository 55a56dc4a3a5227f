//! SFF-8636 and SFF-8436: QSFP modules of four lanes.

use super::fields::{Names, Quantity, stated, word};
use super::{Module, ModuleEeprom, ModuleLane};

const LANES: u8 = 4;

// The lower memory.
const STATUS: usize = 2;
const FLAT_MEMORY: u8 = 1 << 2;
const DATA_NOT_READY: u8 = 1 << 0;
const TEMPERATURE: usize = 22;
const VOLTAGE: usize = 26;
const RX_POWER: usize = 34;
const TX_BIAS: usize = 42;
const TX_POWER: usize = 50;

// Page 0.
const NAMES: Names = Names {
    vendor: 148,
    oui: 165,
    part_number: 168,
    revision: 184..186,
    serial_number: 196,
    date_code: 212,
    summed: 128..191,
};
const CONNECTOR: usize = 130;
const NOT_SEPARABLE: u8 = 0x23;
const CABLE_LENGTH: usize = 146;
/// The transmitter's technology is in the upper four bits.
const TECHNOLOGY: usize = 147;
const FIRST_COPPER_TECHNOLOGY: u8 = 0xa;
/// In twentieths of a nanometre.
const WAVELENGTH: usize = 186;
const MONITORING: usize = 220;
const MEASURES_TEMPERATURE: u8 = 1 << 5;
const MEASURES_TX_POWER: u8 = 1 << 2;

const LIMITS_PAGE: u8 = 3;
const TEMPERATURE_LIMITS: usize = 128;
const VOLTAGE_LIMITS: usize = 144;
const RX_POWER_LIMITS: usize = 176;
const TX_BIAS_LIMITS: usize = 184;
const TX_POWER_LIMITS: usize = 192;

pub(super) fn is_paged(lower: &[u8]) -> bool {
    lower[STATUS] & FLAT_MEMORY == 0
}

pub(super) fn decode(eeprom: &ModuleEeprom, module: &mut Module) {
    let page = eeprom.as_bytes();
    NAMES.decode(page, module);
    module.is_copper = page[TECHNOLOGY] >> 4 >= FIRST_COPPER_TECHNOLOGY;
    if module.is_copper || page[CONNECTOR] == NOT_SEPARABLE {
        module.cable_length_m = stated(page[CABLE_LENGTH]);
    }
    if !module.is_copper {
        module.wavelength_nm = stated(f64::from(word(page, WAVELENGTH)) / 20.0);
    }
    // Modules from before revision 2.8 do not say what they measure, and leave the rest blank.
    let is_filled = |at| !matches!(word(page, at), 0 | u16::MAX);
    let measures = page[MONITORING] & MEASURES_TEMPERATURE != 0 || is_filled(TEMPERATURE);
    if !measures || page[STATUS] & DATA_NOT_READY != 0 {
        return;
    }
    let limits = eeprom.page(LIMITS_PAGE);
    let read = |quantity: Quantity, at, limits_at: usize| {
        quantity.read(page, at, limits.as_ref().map(|limits| &limits[limits_at..]))
    };
    module.temperature = read(Quantity::Temperature, TEMPERATURE, TEMPERATURE_LIMITS);
    module.voltage =
        read(Quantity::Voltage, VOLTAGE, VOLTAGE_LIMITS).filter(|_| is_filled(VOLTAGE));
    let offsets = (0..LANES).map(|lane| (lane + 1, 2 * usize::from(lane)));
    // An active optical cable may measure its temperature and no light.
    let has_any = |first| offsets.clone().any(|(_, offset)| is_filled(first + offset));
    let has_tx_power = page[MONITORING] & MEASURES_TX_POWER != 0 || has_any(TX_POWER);
    if module.is_copper || !(has_tx_power || has_any(TX_BIAS) || has_any(RX_POWER)) {
        return;
    }
    module.lanes.extend(offsets.map(|(number, offset)| ModuleLane {
        number,
        rx_power: read(Quantity::Power, RX_POWER + offset, RX_POWER_LIMITS),
        tx_power:
            read(Quantity::Power, TX_POWER + offset, TX_POWER_LIMITS).filter(|_| has_tx_power),
        tx_bias: read(Quantity::Bias, TX_BIAS + offset, TX_BIAS_LIMITS),
    }));
}
