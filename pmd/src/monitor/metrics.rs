//! The metrics: which there are, and their samples. `prometheus-client` writes the text format.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::application::{Kind, Load, Metric, Value};
use super::snapshot::{Snapshot, Sources};
use crate::QueueState;

/// Each metric's name, type and help. The encoder adds `cxpmd_`, and `_total` to a counter.
const FAMILIES: [(&str, MetricType, &str); 21] = [
    ("device_info", Gauge, "A device that is open, and its firmware."),
    ("device_healthy", Gauge, "Whether the card works and all its counters could be read."),
    ("link_up", Gauge, "Whether the link is up."),
    ("link_speed_bits_per_second", Gauge, "The speed of the link."),
    ("port_running", Gauge, "Whether the Ethernet port is open and started."),
    ("queue_failed", Gauge, "Whether the card has stopped the queue after an error."),
    ("rx_packets", Counter, "Packets handed to the application."),
    ("rx_bytes", Counter, "Bytes handed to the application."),
    ("rx_dropped", Counter, "Frames that did not reach the application, each under one cause."),
    ("tx_packets", Counter, "Packets handed to the card."),
    ("tx_bytes", Counter, "Bytes handed to the card."),
    ("tx_dropped", Counter, "Packets that could not be sent, each under one cause."),
    ("ethtool", Counter, "The counters that Linux shows in ethtool -S."),
    ("rdma", Counter, "The counters that Linux shows in hw_counters, while RDMA is on."),
    ("pool_buffers", Gauge, "The buffers that a pool has in all."),
    ("pool_free_buffers", Gauge, "The buffers of a pool that no ring or packet holds."),
    ("rx_queue_pool_info", Gauge, "Which pool fills a receive queue's ring."),
    ("rule_packets", Counter, "Frames that a flow rule took."),
    ("rule_bytes", Counter, "Bytes that a flow rule took."),
    ("worker_polls", Counter, "Rounds of a worker's loop, by whether they found work."),
    ("worker_cycles", Counter, "Cycles of the CPU's constant-rate clock spent in those rounds."),
];

type Labels = Vec<(&'static str, String)>;

/// The samples of one scrape, by the metric's name in [`FAMILIES`].
#[derive(Debug, Default)]
struct Samples(BTreeMap<String, Vec<(Labels, u64)>>);

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, kind, help) in FAMILIES {
            let Some(samples) = self.0.get(name) else { continue };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                match kind {
                    Counter => sample.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    _ => sample.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}

impl Collector for Metric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let kind = if self.kind == Kind::Counter { Counter } else { Gauge };
        let mut family = encoder.encode_descriptor(&self.name, &self.help, None, kind)?;
        for (labels, value) in &self.samples {
            let mut sample = family.encode_family(labels)?;
            match value {
                Value::Count(count) => sample.encode_counter::<NoLabelSet, _, f64>(count, None)?,
                Value::Level(level) => sample.encode_gauge(level)?,
            }
        }
        Ok(())
    }
}

/// The text of one scrape. A value that cannot be read has no sample, so it is never taken for 0.
pub(super) fn render(sources: &Sources) -> String {
    let application = &sources.application;
    encode(&sources.read_devices(), &application.loads(), application.metrics())
}

fn encode(devices: &[Snapshot], loads: &[Load], own_metrics: Vec<Metric>) -> String {
    let mut samples = Samples::default();
    devices.iter().for_each(|device| gather(device, &mut samples));
    loads.iter().for_each(|load| gather_load(load, &mut samples));
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.sub_registry_with_prefix("cxpmd").register_collector(Box::new(samples));
    own_metrics.into_iter().for_each(|metric| registry.register_collector(Box::new(metric)));
    prometheus_text::encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

/// Adds the samples of one worker.
fn gather_load(load: &Load, samples: &mut Samples) {
    for (name, counts) in [("worker_polls", Some(load.polls)), ("worker_cycles", load.cycles)] {
        for (state, count) in ["idle", "busy"].into_iter().zip(counts.into_iter().flatten()) {
            let labels = vec![("worker", load.worker.to_string()), ("state", state.into())];
            samples.0.entry(name.into()).or_default().push((labels, count));
        }
    }
}

/// Adds the samples of one device.
fn gather(device: &Snapshot, samples: &mut Samples) {
    let mut add = |name: &str, labels: &[(&'static str, &dyn Display)], value: Option<u64>| {
        let Some(value) = value else { return };
        let mut all = vec![("port", device.number.to_string()), ("device", device.name.clone())];
        all.extend(labels.iter().map(|&(key, value)| (key, value.to_string())));
        samples.0.entry(name.into()).or_default().push((all, value));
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
        add(&format!("{direction}_packets"), &[label], Some(queue.packets));
        add(&format!("{direction}_bytes"), &[label], Some(queue.bytes));
        let failed = queue.info.map(|info| (info.state == QueueState::Failed).into());
        add("queue_failed", &[("direction", &direction), label], failed);
        if let Some(pool) = queue.info.and_then(|info| info.pool) {
            add("rx_queue_pool_info", &[label, ("pool", &pool)], Some(1));
        }
    }
    for (direction, cause, count) in device.drops() {
        let cause = cause.to_lowercase().replace(' ', "_");
        add(&format!("{direction}_dropped"), &[("cause", &cause)], count);
    }
    for (group, name, value) in device.counters() {
        add(group, &[("counter", &name)], value);
    }
    for pool in &device.pools {
        let labels = [("pool", &pool.number as &dyn Display), ("buffer_len", &pool.buffer_len)];
        add("pool_buffers", &labels, Some(pool.buffers as u64));
        add("pool_free_buffers", &labels, Some(pool.free as u64));
    }
    for (rule, count) in &device.rules {
        add("rule_packets", &[("rule", rule)], Some(count.packets));
        add("rule_bytes", &[("rule", rule)], Some(count.bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::super::tables;
    use super::*;

    #[test]
    #[cfg(feature = "emu")]
    fn gauges_and_counters_are_declared_under_their_full_names() {
        let device = crate::open("emu,max_qp=1").unwrap();
        let pool = device.create_pool(&Default::default()).unwrap();
        let _ethernet = device.open_port(&Default::default(), &pool).unwrap();
        let observers = vec![cxpmd_driver::Observer::new(&device)];
        let text = render(&Sources { observers, ..Sources::default() });
        let labels = format!("port=\"0\",device=\"{}\"", device.name());
        for family in [
            format!(
                "# HELP cxpmd_link_up Whether the link is up.\n\
                 # TYPE cxpmd_link_up gauge\n\
                 cxpmd_link_up{{{labels}}} 1\n"
            ),
            format!(
                "# HELP cxpmd_tx_bytes_total Bytes handed to the card.\n\
                 # TYPE cxpmd_tx_bytes_total counter\n\
                 cxpmd_tx_bytes_total{{{labels},queue=\"0\"}} 0\n"
            ),
        ] {
            assert!(text.contains(&family), "no {family} in {text}");
        }
        // RDMA is off, so its family is not even declared.
        assert!(!text.contains("cxpmd_rdma"), "{text}");
    }

    #[test]
    fn a_hostile_name_stays_inside_its_label_and_its_cell() {
        let devices = [Snapshot { name: "a\"} 1\nb\\\t\x1b".into(), ..Snapshot::default() }];
        let line = "cxpmd_device_healthy{port=\"0\",device=\"a\\\"} 1\\nb\\\\\t\x1b\"} 1\n";
        let text = encode(&devices, &[], Vec::new());
        assert!(text.contains(line), "{text}");
        let table = tables::render_devices("ports", &devices).unwrap();
        assert_eq!(table.lines().nth(1).unwrap().split('\t').nth(1), Some("a\"} 1 b\\  "));
    }
}
