//! What surrounds the card: its link, slot and module, and what its health buffer holds. These are
//! no checks, since a card works in a slow slot or after an old warning.

use cxpmd::{Device, Error, Module, ModuleReading};
use serde_json::{Value, json};

use super::report::without_addresses;
use crate::{Output, device_info, module_info};

/// The report's keys for it. Each is null if the card did not start.
const KEYS: [&str; 5] = ["link", "pcie", "slot_power", "module", "health"];
/// What could tell one module from another of its kind.
const PRIVATE: [&str; 2] = ["serial_number", "date_code"];

/// One subject: its line, whether that is a warning, and its value in the report.
type Finding = Result<(String, bool, Value), Error>;

pub struct Survey([Value; KEYS.len()]);

impl Survey {
    pub const NONE: Self = Self([const { Value::Null }; KEYS.len()]);

    /// Prints a line for each subject.
    pub fn take(device: &Device, out: &mut Output) -> Self {
        let findings = [
            ("link", link(device)),
            ("PCIe slot", Ok(pcie(device))),
            ("slot power", slot_power(device)),
            ("module", module(device)),
            ("health buffer", health(device)),
        ];
        Self(findings.map(|(name, finding)| {
            let (line, is_warning, value) = finding.unwrap_or_else(|error| {
                let value = json!({ "error": without_addresses(&error.to_string()) });
                (error.to_string(), !matches!(error, Error::Unsupported(_)), value)
            });
            writeln!(out, "{:8}{name}: {line}", if is_warning { "warning" } else { "note" });
            value
        }))
    }

    pub fn add_to(self, report: &mut Value) {
        for (key, value) in KEYS.into_iter().zip(self.0) {
            report[key] = value;
        }
    }
}

fn link(device: &Device) -> Finding {
    let link = device.link()?;
    let line = match (link.up, link.speed_mbps) {
        (false, _) => "down".into(),
        (true, None) => "up, at an unknown speed".into(),
        (true, Some(mbps)) => format!("up at {} Gb/s", f64::from(mbps) / 1000.0),
    };
    let reason = device_info::down_reason(device)?;
    Ok((
        line,
        !link.up,
        json!({ "up": link.up, "speed_mbps": link.speed_mbps, "down_reason": reason }),
    ))
}

fn pcie(device: &Device) -> (String, bool, Value) {
    let slot = device.pcie_slot();
    let mut value = device_info::pcie(slot);
    if let Value::String(bridge) = &mut value["limiting_bridge"] {
        *bridge = without_addresses(bridge);
    }
    let line = slot.map_or("the host does not show its link".into(), |slot| slot.to_string());
    (line, slot.is_some_and(|slot| slot.is_limited()), value)
}

fn slot_power(device: &Device) -> Finding {
    let power = device.slot_power()?;
    let value = json!({
        "watts": power.map(|power| power.watts),
        "is_sufficient": power.map(|power| power.is_sufficient),
    });
    let line = power.map_or("not advertised".into(), |power| power.to_string());
    Ok((line, power.is_some_and(|power| !power.is_sufficient), value))
}

fn module(device: &Device) -> Finding {
    let Some(module) = device.module()? else {
        return Ok(("none is plugged in".into(), true, json!({ "present": false })));
    };
    let (mut value, alarms) = (module_info::to_json(&module), module_info::alarms(&module));
    value
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|key, _| !PRIVATE.contains(&&**key)));
    let is_warning = !alarms.is_empty();
    Ok(([outline(&module), alarms].concat().join(", "), is_warning, value))
}

fn outline(module: &Module) -> Vec<String> {
    let names = [Some(module.kind), module.vendor.as_deref(), module.part_number.as_deref()];
    let received = module.lanes.iter().filter_map(|lane| lane.rx_power);
    let weakest = received.min_by(|one, other| one.value.total_cmp(&other.value));
    let light = |power: ModuleReading| match power.dbm() {
        Some(dbm) => format!("weakest rx power {dbm:.2} dBm"),
        None => "a lane receives no light".into(),
    };
    let parts = [
        Some(Vec::from_iter(names.into_iter().flatten()).join(" ")),
        module.is_copper.then(|| "copper".into()),
        module.temperature.map(|it| format!("{:.1} C", it.value)),
        weakest.map(light),
    ];
    parts.into_iter().flatten().collect()
}

fn health(device: &Device) -> Finding {
    let report = device.health_report()?;
    let line = report.as_ref().map_or("empty".into(), |report| {
        format!("it holds a syndrome, which may be older than this run: {report}")
    });
    Ok((line, report.is_some(), device_info::health(report.as_ref())))
}
