//! What a module says of itself, whichever standard it follows.

use std::fmt;

/// The standard that lays out a module's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModuleStandard {
    /// SFP, SFP+ and SFP28.
    Sff8472,
    /// QSFP+ and QSFP28. It includes the older SFF-8436.
    Sff8636,
    /// QSFP-DD, OSFP, QSFP112 and others.
    Cmis,
}

impl fmt::Display for ModuleStandard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sff8472 => "SFF-8472",
            Self::Sff8636 => "SFF-8636",
            Self::Cmis => "CMIS",
        })
    }
}

/// The name and the standard of an identifier of SFF-8024.
pub(super) fn kind(identifier: u8) -> (&'static str, Option<ModuleStandard>) {
    use ModuleStandard::{Cmis, Sff8472, Sff8636};
    let (name, standard) = match identifier {
        0x02 => ("soldered", Sff8472),
        0x03 => ("SFP", Sff8472),
        0x0c => ("QSFP", Sff8636),
        0x0d => ("QSFP+", Sff8636),
        0x11 => ("QSFP28", Sff8636),
        0x18 => ("QSFP-DD", Cmis),
        0x19 => ("OSFP", Cmis),
        0x1b => ("DSFP", Cmis),
        0x1e => ("QSFP with CMIS", Cmis),
        0x1f => ("SFP-DD with CMIS", Cmis),
        0x20 => ("SFP with CMIS", Cmis),
        _ => return ("unknown", None),
    };
    (name, Some(standard))
}

/// A transceiver or a cable's plug, decoded. What it does not state or measure is `None`.
///
/// Its texts hold only printable ASCII: any other byte is written as `\xNN`, and `\` as `\\`.
#[doc(alias("rte_eth_dev_module_info", "transceiver", "SFP", "QSFP"))]
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Module {
    /// Its first byte, an identifier of SFF-8024.
    pub identifier: u8,
    /// That identifier's name, such as `QSFP28`.
    pub kind: &'static str,
    /// Its standard. Without one that cxpmd knows, nothing below is filled in.
    pub standard: Option<ModuleStandard>,
    /// Its maker.
    pub vendor: Option<String>,
    /// Its maker's IEEE OUI.
    pub vendor_oui: Option<[u8; 3]>,
    /// Its part number.
    pub part_number: Option<String>,
    /// The part's revision.
    pub revision: Option<String>,
    /// Its serial number.
    pub serial_number: Option<String>,
    /// When it was made, as `YYMMDD` and perhaps a lot.
    pub date_code: Option<String>,
    /// Whether the checksum over its names is wrong, so that they may be too.
    pub has_bad_checksum: bool,
    /// Whether it is a copper cable.
    pub is_copper: bool,
    /// The length in metres of a cable that is fixed to it.
    pub cable_length_m: Option<f64>,
    /// Its laser's nominal wavelength in nanometres.
    pub wavelength_nm: Option<f64>,
    /// In degrees Celsius.
    pub temperature: Option<ModuleReading>,
    /// Its supply, in volts.
    pub voltage: Option<ModuleReading>,
    /// Its optical lanes, if it measures them.
    pub lanes: Vec<ModuleLane>,
}

impl Module {
    pub(super) fn of_kind(identifier: u8) -> Self {
        let (kind, standard) = kind(identifier);
        Self { identifier, kind, standard, ..Self::default() }
    }

    /// Each reading that is past one of its limits, by a name such as `lane 2 rx power`.
    pub fn alarms(&self) -> Vec<(String, ModuleAlarm)> {
        let mut readings = vec![
            ("temperature".to_owned(), self.temperature),
            ("voltage".to_owned(), self.voltage),
        ];
        for lane in &self.lanes {
            let own = [
                ("rx power", lane.rx_power),
                ("tx power", lane.tx_power),
                ("tx bias", lane.tx_bias),
            ];
            readings.extend(own.map(|(name, it)| (format!("lane {} {name}", lane.number), it)));
        }
        readings.into_iter().filter_map(|(name, reading)| Some((name, reading?.alarm()?))).collect()
    }
}

/// What a module measures on one optical lane.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModuleLane {
    /// Counted from 1, as the standards do.
    pub number: u8,
    /// The light that arrives, in milliwatts.
    pub rx_power: Option<ModuleReading>,
    /// The light that it sends, in milliwatts.
    pub tx_power: Option<ModuleReading>,
    /// Its laser's bias current, in milliamperes.
    pub tx_bias: Option<ModuleReading>,
}

/// A measurement, which is always finite.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModuleReading {
    /// In the unit that its field names.
    pub value: f64,
    /// The maker's limits for it.
    pub limits: Option<ModuleLimits>,
}

impl ModuleReading {
    /// A power in dBm, or `None` if there is no light at all.
    pub fn dbm(&self) -> Option<f64> {
        (self.value > 0.0).then(|| 10.0 * self.value.log10())
    }

    /// The worst limit that it is past.
    pub fn alarm(&self) -> Option<ModuleAlarm> {
        let (value, limits) = (self.value, self.limits?);
        [
            (value > limits.high_alarm, ModuleAlarm::HighAlarm),
            (value < limits.low_alarm, ModuleAlarm::LowAlarm),
            (value > limits.high_warning, ModuleAlarm::HighWarning),
            (value < limits.low_warning, ModuleAlarm::LowWarning),
        ]
        .into_iter()
        .find_map(|(is_past, alarm)| is_past.then_some(alarm))
    }
}

/// The thresholds of a measurement, in its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModuleLimits {
    /// Above this, the module may fail.
    pub high_alarm: f64,
    /// Below this, the module may fail.
    pub low_alarm: f64,
    /// The top of the normal range.
    pub high_warning: f64,
    /// The bottom of the normal range.
    pub low_warning: f64,
}

/// Which of its [`ModuleLimits`] a measurement is past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModuleAlarm {
    /// Far too high.
    HighAlarm,
    /// Far too low.
    LowAlarm,
    /// High.
    HighWarning,
    /// Low.
    LowWarning,
}

impl fmt::Display for ModuleAlarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HighAlarm => "high alarm",
            Self::LowAlarm => "low alarm",
            Self::HighWarning => "high warning",
            Self::LowWarning => "low warning",
        })
    }
}
