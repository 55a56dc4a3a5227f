//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::snapshot::Snapshot;
use crate::QueueState;

/// Each metric's name after `cxpmd_`, and its help. Those that end in `_total` are counters.
const FAMILIES: [(&str, &str); 14] = [
    ("device_info", "A device that is open, and its firmware."),
    ("device_healthy", "Whether the card works and all its counters could be read."),
    ("link_up", "Whether the link is up."),
    ("link_speed_bits_per_second", "The speed of the link."),
    ("port_running", "Whether the Ethernet port is open and started."),
    ("queue_failed", "Whether the card has stopped the queue after an error."),
    ("rx_packets_total", "Packets handed to the application."),
    ("rx_bytes_total", "Bytes handed to the application."),
    ("rx_dropped_total", "Frames that did not reach the application, each under one cause."),
    ("tx_packets_total", "Packets handed to the card."),
    ("tx_bytes_total", "Bytes handed to the card."),
    ("tx_dropped_total", "Packets that could not be sent, each under one cause."),
    ("ethtool_total", "The counters that Linux shows in ethtool -S."),
    ("rdma_total", "The counters that Linux shows in hw_counters, while RDMA is on."),
];

/// A value that cannot be had has no sample, so that it is never taken for zero.
pub(super) fn render(devices: &[Snapshot]) -> String {
    let mut samples = BTreeMap::new();
    devices.iter().for_each(|device| gather(device, &mut samples));
    let family = |&(name, help): &(&str, &str)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let samples = samples.get(name)?;
        Some(format!("# HELP cxpmd_{name} {help}\n# TYPE cxpmd_{name} {kind}\n{samples}"))
    };
    FAMILIES.iter().filter_map(family).collect()
}

/// Adds the lines of one device to those of each metric.
fn gather(device: &Snapshot, samples: &mut BTreeMap<String, String>) {
    let own = format!("port=\"{}\",device=\"{}\"", device.number, escaped(&device.name));
    let mut add = |name: &str, labels: &[(&str, &dyn Display)], value: Option<u64>| {
        let Some(value) = value else { return };
        let label = |(key, value): &(&str, _)| format!(",{key}=\"{}\"", escaped(value));
        let labels: String = labels.iter().map(label).collect();
        *samples.entry(name.into()).or_default() +=
            &format!("cxpmd_{name}{{{own}{labels}}} {value}\n");
    };
    add("device_info", &[("firmware", &device.firmware)], Some(1));
    add("device_healthy", &[], Some(device.fault.is_none().into()));
    add("link_up", &[], device.link.map(|link| link.up.into()));
    let speed = device.link.and_then(|link| link.speed_mbps);
    add("link_speed_bits_per_second", &[], speed.map(|mbps| u64::from(mbps) * 1_000_000));
    let is_known = device.stats.is_some() || device.fault.is_none();
    add("port_running", &[], is_known.then_some(device.is_running.into()));
    for queue in device.queues() {
        let (direction, label) = (queue.direction, ("queue", &queue.index as &dyn Display));
        add(&format!("{direction}_packets_total"), &[label], Some(queue.packets));
        add(&format!("{direction}_bytes_total"), &[label], Some(queue.bytes));
        let failed = queue.info.map(|info| (info.state == QueueState::Failed).into());
        add("queue_failed", &[("direction", &direction), label], failed);
    }
    for (direction, cause, count) in device.drops() {
        let cause = cause.to_lowercase().replace(' ', "_");
        add(&format!("{direction}_dropped_total"), &[("cause", &cause)], count);
    }
    for (tool, name, value) in device.counters() {
        add(&format!("{tool}_total"), &[("counter", &name)], value);
    }
}

fn escaped(value: impl Display) -> String {
    value.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use super::super::tables;
    use super::*;

    #[test]
    fn a_hostile_name_stays_inside_its_label_and_its_cell() {
        let devices = [Snapshot { name: "a\"} 1\nb\\\t\x1b".into(), ..Snapshot::default() }];
        let line = "cxpmd_device_healthy{port=\"0\",device=\"a\\\"} 1\\nb\\\\\t\x1b\"} 1\n";
        assert!(render(&devices).contains(line), "{}", render(&devices));
        let table = tables::render("ports", &devices).unwrap();
        assert_eq!(table.lines().nth(1).unwrap().split('\t').nth(1), Some("a\"} 1 b\\  "));
    }
}
