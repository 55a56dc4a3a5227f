//! The module in the port's cage: a transceiver, or the plug of a cable. This file reads its
//! memory through the firmware, and the others decode it.

mod cmis;
mod description;
mod eeprom;
mod fields;
mod sff8472;
mod sff8636;

use cxpmd_prm::{
    I2C_ADDR_HIGH, I2C_ADDR_LOW, MCIA_MAX_BYTES, MciaStatus, RegisterId, lane_2_module_mapping,
    mcia_reg, pmlp_reg,
};

pub use self::description::{
    Module, ModuleAlarm, ModuleLane, ModuleLimits, ModuleReading, ModuleStandard,
};
use self::eeprom::HALF;
pub use self::eeprom::{ModuleEeprom, ModulePage};
pub(super) use self::fields::printable;
use super::admin;
use super::diagnosis::read_if_offered;
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::PORT;
use crate::resources::Function;

const PURPOSE: &str = "read the module";

/// `None` if the cage is empty.
pub(crate) fn eeprom(function: &Function) -> Result<Option<ModuleEeprom>> {
    let cage = Cage::of(function)?;
    let mut bytes = match cage.read(ModulePage::LOWER, HALF)? {
        Err(MciaStatus::MODULE_NOT_CONNECTED) => return Ok(None),
        lower => lower.map_err(unreadable)?,
    };
    let (pages, needed) = eeprom::layout(&bytes);
    for (index, &page) in pages.iter().enumerate().skip(1) {
        let fault = match cage.read(page, HALF) {
            Ok(Ok(more)) => {
                bytes.extend(more);
                continue;
            }
            Ok(Err(MciaStatus::MODULE_NOT_CONNECTED)) => return Ok(None),
            Ok(Err(status)) => unreadable(status),
            Err(refusal @ Error::Unsupported(_)) => refusal,
            Err(error) => return Err(error),
        };
        if index < needed {
            return Err(fault);
        } else if eeprom::is_optional(&bytes, page) {
            bytes.extend([0; HALF]);
        } else {
            // Some modules promise diagnostics that they lack. Their names are still worth having.
            tracing::warn!("{}: {page}: {fault}", function.name());
            break;
        }
    }
    ModuleEeprom::from_bytes(&bytes).map(Some)
}

pub(crate) fn read(function: &Function, from: ModulePage, len: usize) -> Result<Vec<u8>> {
    if ![I2C_ADDR_LOW, I2C_ADDR_HIGH].contains(&from.i2c_address) {
        let address = from.i2c_address;
        return Err(Error::Config(format!("a module is at 0x50 or 0x51, not at {address:#04x}")));
    }
    if len > 2 * HALF - usize::from(from.offset) {
        let offset = from.offset;
        return Err(Error::Config(format!(
            "{len} bytes from {offset} do not fit in a page of 256"
        )));
    }
    Cage::of(function)?.read(from, len)?.map_err(unreadable)
}

struct Cage<'a> {
    function: &'a Function,
    /// A card numbers its cages, while each function calls its own port 1.
    number: u64,
}

impl<'a> Cage<'a> {
    fn of(function: &'a Function) -> Result<Self> {
        admin::require_port(function, "the module")?;
        let mut query = [0; pmlp_reg::BYTES];
        pmlp_reg::LOCAL_PORT.set(&mut query, PORT);
        let lanes = read_if_offered(function, RegisterId::PMLP, &query, PURPOSE)?;
        let module = pmlp_reg::LANE0_MODULE_MAPPING.field(lane_2_module_mapping::MODULE);
        Ok(Self { function, number: module.get(&lanes) })
    }

    /// The inner error is the module's, and the outer one the firmware's.
    fn read(&self, from: ModulePage, len: usize) -> Result<Result<Vec<u8>, MciaStatus>> {
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let offset = usize::from(from.offset) + bytes.len();
            // A module's address wraps at the end of each half, and only the upper one is paged.
            let size = (len - bytes.len()).min(MCIA_MAX_BYTES).min(HALF - offset % HALF);
            let mut query = [0; mcia_reg::BYTES];
            mcia_reg::MODULE.set(&mut query, self.number);
            mcia_reg::I2C_DEVICE_ADDRESS.set(&mut query, from.i2c_address);
            mcia_reg::PAGE_NUMBER.set(&mut query, if offset < HALF { 0 } else { from.page });
            mcia_reg::DEVICE_ADDRESS.set(&mut query, offset as u64);
            mcia_reg::SIZE.set(&mut query, size as u64);
            let reply = read_if_offered(self.function, RegisterId::MCIA, &query, PURPOSE)?;
            match MciaStatus::read(mcia_reg::STATUS, &reply) {
                MciaStatus::GOOD => bytes.extend(&mcia_reg::DWORDS.of(&reply)[..size]),
                status => return Ok(Err(status)),
            }
        }
        Ok(Ok(bytes))
    }
}

fn unreadable(status: MciaStatus) -> Error {
    let why = match status {
        MciaStatus::MODULE_NOT_CONNECTED => {
            return Error::state(ErrorKind::NotFound, "no module is plugged in");
        }
        MciaStatus::NO_EEPROM_MODULE => "its EEPROM does not answer",
        MciaStatus::MODULE_NOT_SUPPORTED => "the card does not support its kind",
        MciaStatus::I2C_ERROR => "its I2C bus gave an error",
        MciaStatus::MODULE_DISABLED => "it is disabled",
        _ => "the firmware gives an unknown status",
    };
    Error::State(format!("cannot read the module: {why} (MCIA status {:#x})", status.0))
}
