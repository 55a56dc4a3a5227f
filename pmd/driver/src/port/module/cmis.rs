//! CMIS: QSFP-DD, OSFP and QSFP112 modules. Only the first bank, of eight lanes, is read.

use std::ops::RangeInclusive;

use super::fields::{Names, Quantity, stated, word};
use super::{Module, ModuleEeprom, ModuleLane};

const LANES: u8 = 8;

// The lower memory.
const MEMORY_MODEL: usize = 2;
const FLAT_MEMORY: u8 = 1 << 7;
const TEMPERATURE: usize = 14;
const VOLTAGE: usize = 16;

// Page 0.
const NAMES: Names = Names {
    vendor: 129,
    oui: 145,
    part_number: 148,
    revision: 164..166,
    serial_number: 166,
    date_code: 182,
    summed: 128..222,
};
/// Six bits of length, under two of a power of ten. The unit is a decimetre.
const CABLE_LENGTH: usize = 202;
const ABSENT_LANES: usize = 210;
const TECHNOLOGY: usize = 212;
const COPPER_TECHNOLOGIES: RangeInclusive<u8> = 0x0a..=0x0f;

const ADVERTISING_PAGE: u8 = 1;
/// In twentieths of a nanometre.
const WAVELENGTH: usize = 138;
const MODULE_MONITORS: usize = 159;
const MEASURES_TEMPERATURE: u8 = 1 << 0;
const MEASURES_VOLTAGE: u8 = 1 << 1;
const LANE_MONITORS: usize = 160;
const MEASURES_TX_BIAS: u8 = 1 << 0;
const MEASURES_TX_POWER: u8 = 1 << 1;
const MEASURES_RX_POWER: u8 = 1 << 2;
/// Two bits of [`LANE_MONITORS`] give the power of two that bias currents are multiplied by.
const BIAS_SCALE_SHIFT: u8 = 3;
const RESERVED_BIAS_SCALE: u8 = 3;

const LIMITS_PAGE: u8 = 2;
const TEMPERATURE_LIMITS: usize = 128;
const VOLTAGE_LIMITS: usize = 136;
const TX_POWER_LIMITS: usize = 176;
const TX_BIAS_LIMITS: usize = 184;
const RX_POWER_LIMITS: usize = 192;

const LANES_PAGE: u8 = 0x11;
const TX_POWER: usize = 154;
const TX_BIAS: usize = 170;
const RX_POWER: usize = 186;

pub(super) fn is_paged(lower: &[u8]) -> bool {
    lower[MEMORY_MODEL] & FLAT_MEMORY == 0
}

pub(super) fn decode(eeprom: &ModuleEeprom, module: &mut Module) {
    let page = eeprom.as_bytes();
    NAMES.decode(page, module);
    module.is_copper = COPPER_TECHNOLOGIES.contains(&page[TECHNOLOGY]);
    let (base, exponent) = (u32::from(page[CABLE_LENGTH] & 0x3f), page[CABLE_LENGTH] >> 6);
    module.cable_length_m = stated(f64::from(base * 10u32.pow(exponent.into())) / 10.0);

    let Some(advertised) = eeprom.page(ADVERTISING_PAGE) else { return };
    let limits = eeprom.page(LIMITS_PAGE);
    let limits = |at: usize| limits.as_ref().map(|limits| &limits[at..]);
    let has = |at: usize, monitor: u8| advertised[at] & monitor != 0;
    module.temperature = Quantity::Temperature
        .read(page, TEMPERATURE, limits(TEMPERATURE_LIMITS))
        .filter(|_| has(MODULE_MONITORS, MEASURES_TEMPERATURE));
    module.voltage = Quantity::Voltage
        .read(page, VOLTAGE, limits(VOLTAGE_LIMITS))
        .filter(|_| has(MODULE_MONITORS, MEASURES_VOLTAGE));
    if module.is_copper {
        return;
    }
    module.wavelength_nm = stated(f64::from(word(&advertised, WAVELENGTH)) / 20.0);

    let measures_any = has(LANE_MONITORS, MEASURES_TX_BIAS | MEASURES_TX_POWER | MEASURES_RX_POWER);
    let Some(lanes) = eeprom.page(LANES_PAGE).filter(|_| measures_any) else { return };
    let scale = advertised[LANE_MONITORS] >> BIAS_SCALE_SHIFT & 3;
    for lane in (0..LANES).filter(|lane| page[ABSENT_LANES] >> lane & 1 == 0) {
        let offset = 2 * usize::from(lane);
        let power = |first: usize, limits_at, monitor| {
            let reading = Quantity::Power.read(&lanes, first + offset, limits(limits_at));
            reading.filter(|_| has(LANE_MONITORS, monitor))
        };
        let scaled = |steps| steps * f64::from(1u8 << scale);
        module.lanes.push(ModuleLane {
            number: lane + 1,
            rx_power: power(RX_POWER, RX_POWER_LIMITS, MEASURES_RX_POWER),
            tx_power: power(TX_POWER, TX_POWER_LIMITS, MEASURES_TX_POWER),
            tx_bias: Quantity::Bias
                .read_calibrated(&lanes, TX_BIAS + offset, limits(TX_BIAS_LIMITS), scaled)
                .filter(|_| has(LANE_MONITORS, MEASURES_TX_BIAS) && scale != RESERVED_BIAS_SCALE),
        });
    }
}
