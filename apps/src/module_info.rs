//! A port's module, as `cx-tool module`, the self-test and cx-testpmd's shell show it.

use cxpmd::{Module, ModuleReading};
use serde_json::{Value, json};

use crate::Output;

const BYTES_PER_ROW: usize = 16;

pub fn to_json(module: &Module) -> Value {
    let lanes = module.lanes.iter().map(|lane| {
        json!({
            "lane": lane.number,
            "rx_power_mw": lane.rx_power.map(|it| it.value),
            "rx_power_dbm": lane.rx_power.and_then(rounded_dbm),
            "tx_power_mw": lane.tx_power.map(|it| it.value),
            "tx_power_dbm": lane.tx_power.and_then(rounded_dbm),
            "tx_bias_ma": lane.tx_bias.map(|it| it.value),
        })
    });
    let limits = |reading: Option<ModuleReading>| {
        reading.and_then(|reading| reading.limits).map(|it| {
            json!({
                "high_alarm": it.high_alarm, "low_alarm": it.low_alarm,
                "high_warning": it.high_warning, "low_warning": it.low_warning,
            })
        })
    };
    // All lanes have the same limits.
    let lane = module.lanes.first();
    json!({
        "present": true,
        "identifier": module.identifier,
        "kind": module.kind,
        "standard": module.standard.map(|standard| standard.to_string()),
        "vendor": module.vendor,
        "vendor_oui": oui(module),
        "part_number": module.part_number,
        "revision": module.revision,
        "serial_number": module.serial_number,
        "date_code": module.date_code,
        "has_bad_checksum": module.has_bad_checksum,
        "is_copper": module.is_copper,
        "cable_length_m": module.cable_length_m,
        "wavelength_nm": module.wavelength_nm,
        "temperature_c": module.temperature.map(|it| it.value),
        "voltage_v": module.voltage.map(|it| it.value),
        "lanes": lanes.collect::<Vec<_>>(),
        "limits": {
            "temperature_c": limits(module.temperature),
            "voltage_v": limits(module.voltage),
            "rx_power_mw": limits(lane.and_then(|lane| lane.rx_power)),
            "tx_power_mw": limits(lane.and_then(|lane| lane.tx_power)),
            "tx_bias_ma": limits(lane.and_then(|lane| lane.tx_bias)),
        },
        "alarms": alarms(module),
    })
}

fn rounded_dbm(power: ModuleReading) -> Option<f64> {
    power.dbm().map(|dbm| (dbm * 100.0).round() / 100.0)
}

fn oui(module: &Module) -> Option<String> {
    module.vendor_oui.map(|oui| oui.map(|byte| format!("{byte:02x}")).join(":"))
}

/// As in `lane 2 rx power: low alarm`.
pub fn alarms(module: &Module) -> Vec<String> {
    module.alarms().iter().map(|(name, alarm)| format!("{name}: {alarm}")).collect()
}

/// A line for each thing that the module states or measures, much as `ethtool -m` words it.
pub fn describe(module: &Module) -> String {
    let standard = module.standard.map_or("not one that cxpmd decodes".into(), |it| it.to_string());
    let measured = |reading: Option<ModuleReading>, show: &dyn Fn(ModuleReading) -> String| {
        let alarm = reading?.alarm().map(|alarm| format!(" ({alarm})")).unwrap_or_default();
        Some(show(reading?) + &alarm)
    };
    let power = |it: ModuleReading| match it.dbm() {
        Some(dbm) => format!("{:.4} mW / {dbm:.2} dBm", it.value),
        None => "no light".into(),
    };
    let medium = if module.is_copper { "copper" } else { "optical" };
    let has_none = module.standard.is_some() && module.temperature.is_none();
    let mut rows = Vec::from(
        [
            ("Identifier", Some(format!("{:#04x} ({})", module.identifier, module.kind))),
            ("Standard", Some(standard)),
            ("Medium", module.standard.map(|_| medium.into())),
            ("Vendor name", module.vendor.clone()),
            ("Vendor OUI", oui(module)),
            ("Vendor PN", module.part_number.clone()),
            ("Vendor rev", module.revision.clone()),
            ("Vendor SN", module.serial_number.clone()),
            ("Date code", module.date_code.clone()),
            ("Checksum", module.has_bad_checksum.then(|| "wrong".into())),
            ("Cable length", module.cable_length_m.map(|length| format!("{length} m"))),
            ("Laser wavelength", module.wavelength_nm.map(|length| format!("{length} nm"))),
            ("Diagnostics", (has_none && module.lanes.is_empty()).then(|| "none".into())),
            (
                "Module temperature",
                measured(module.temperature, &|it| format!("{:.2} C", it.value)),
            ),
            ("Module voltage", measured(module.voltage, &|it| format!("{:.4} V", it.value))),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );
    for lane in &module.lanes {
        let readings = [
            ("Rx power", measured(lane.rx_power, &power)),
            ("Tx power", measured(lane.tx_power, &power)),
            ("Tx bias", measured(lane.tx_bias, &|it| format!("{:.3} mA", it.value))),
        ];
        rows.extend(
            readings.map(|(name, value)| (format!("{name} (lane {})", lane.number), value)),
        );
    }
    rows.into_iter().filter_map(|(name, value)| Some(format!("{name:20}: {}\n", value?))).collect()
}

/// Rows as DPDK's `rte_hexdump` writes them, numbered from `first`.
pub fn dump(out: &mut Output, first: usize, bytes: &[u8]) {
    for (row, offset) in bytes.chunks(BYTES_PER_ROW).zip((first..).step_by(BYTES_PER_ROW)) {
        let hex: String = row.iter().map(|byte| format!(" {byte:02X}")).collect();
        let letter = |&byte: &u8| if matches!(byte, b' '..=b'~') { byte.into() } else { '.' };
        let text: String = row.iter().map(letter).collect();
        writeln!(out, "{offset:08X}:{hex:0$} | {text}", 3 * BYTES_PER_ROW);
    }
}
