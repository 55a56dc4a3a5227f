//! The forms of field that the three standards share. Offsets are the standards' own.

use std::ops::Range;

use super::description::{Module, ModuleLimits, ModuleReading};

/// Text without its padding, or `None` if nothing is left. Its bytes come from whoever programmed
/// the module, so none may reach a terminal as a control character.
pub(crate) fn printable(bytes: &[u8]) -> Option<String> {
    let end = bytes.iter().rposition(|byte| !matches!(byte, b' ' | 0))?;
    let shown = bytes[..=end].iter().map(|&byte| match byte {
        b'\\' => r"\\".into(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!(r"\x{byte:02x}"),
    });
    Some(shown.collect())
}

pub(super) fn word(page: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([page[at], page[at + 1]])
}

/// Where a standard has the maker's fields.
pub(super) struct Names {
    pub vendor: usize,
    pub oui: usize,
    pub part_number: usize,
    pub revision: Range<usize>,
    pub serial_number: usize,
    pub date_code: usize,
    /// The bytes whose sum is in the byte after them.
    pub summed: Range<usize>,
}

impl Names {
    pub fn decode(&self, page: &[u8], module: &mut Module) {
        let text = |at: usize, len: usize| printable(&page[at..][..len]);
        module.vendor = text(self.vendor, 16);
        module.vendor_oui = page[self.oui..].first_chunk().copied().filter(|oui| *oui != [0; 3]);
        module.part_number = text(self.part_number, 16);
        module.revision = printable(&page[self.revision.clone()]);
        module.serial_number = text(self.serial_number, 16);
        module.date_code = text(self.date_code, 8);
        let sum = page[self.summed.clone()].iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
        module.has_bad_checksum = sum != page[self.summed.end];
    }
}

/// What a measurement of 16 bits stands for.
#[derive(Clone, Copy)]
pub(super) enum Quantity {
    Temperature,
    Voltage,
    Bias,
    Power,
}

impl Quantity {
    /// The steps in a degree, a volt, a milliampere or a milliwatt.
    fn steps(self) -> f64 {
        match self {
            Self::Temperature => 256.0,
            Self::Voltage | Self::Power => 10_000.0,
            Self::Bias => 500.0,
        }
    }

    /// The reading at `at` of `page`, with the four limits at the start of `limits`.
    pub fn read(self, page: &[u8], at: usize, limits: Option<&[u8]>) -> Option<ModuleReading> {
        self.read_calibrated(page, at, limits, |steps| steps)
    }

    /// As [`Quantity::read`], with a correction of each number. `None` if that gives nonsense.
    pub fn read_calibrated(
        self,
        page: &[u8],
        at: usize,
        limits: Option<&[u8]>,
        correct: impl Fn(f64) -> f64,
    ) -> Option<ModuleReading> {
        let number = |page, at| {
            let steps = match self {
                Self::Temperature => f64::from(word(page, at).cast_signed()),
                _ => f64::from(word(page, at)),
            };
            Some(correct(steps) / self.steps()).filter(|value| value.is_finite())
        };
        let limits = limits.and_then(|limits| {
            let [high_alarm, low_alarm, high_warning, low_warning] =
                [number(limits, 0)?, number(limits, 2)?, number(limits, 4)?, number(limits, 6)?];
            // A module without limits leaves them all zeros or all ones.
            (low_alarm < high_alarm && low_warning < high_warning).then_some(ModuleLimits {
                high_alarm,
                low_alarm,
                high_warning,
                low_warning,
            })
        });
        Some(ModuleReading { value: number(page, at)?, limits })
    }
}

/// A length or wavelength, of which zero means that it is not stated.
pub(super) fn stated(value: impl Into<f64>) -> Option<f64> {
    Some(value.into()).filter(|&value| value > 0.0)
}
