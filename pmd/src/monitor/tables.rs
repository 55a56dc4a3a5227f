//! The tables of `cx-tool attach`; see [`Request::Table`](super::protocol::Request::Table).

use std::fmt::Display;

use super::application::{Application, Load};
use super::snapshot::{Occupancy, Snapshot, Sources};

type Rows = Vec<Vec<String>>;

/// `None` if there is no such table.
pub(super) fn render(name: &str, sources: &Sources) -> Option<String> {
    let application = &sources.application;
    Some(match name {
        "workers" => {
            text("worker busy_polls idle_polls busy_cycles idle_cycles", workers(application))
        }
        "application" => text("metric labels value", own_metrics(application)),
        _ => return render_devices(name, &sources.read_devices()),
    })
}

/// A table whose rows each belong to a port.
pub(super) fn render_devices(name: &str, devices: &[Snapshot]) -> Option<String> {
    let (headings, rows): (_, fn(&Snapshot) -> Rows) = match name {
        "ports" => ("device state link rx_packets rx_dropped tx_packets tx_dropped health", ports),
        "queues" => ("direction queue state descriptors packets bytes", queues),
        "drops" => ("direction cause frames", drops),
        "counters" => ("group counter value", counters),
        "pools" => ("pool buffer_len buffers free rx_queues", pools),
        "rules" => ("rule packets bytes", rules),
        _ => return None,
    };
    let with_port = |device: &Snapshot| {
        let mut rows = rows(device);
        rows.iter_mut().for_each(|row| row.insert(0, device.number.to_string()));
        rows
    };
    Some(text(&format!("port {headings}"), devices.iter().flat_map(with_port).collect()))
}

fn text(headings: &str, rows: Rows) -> String {
    let mut text = format!("{headings}\n").replace(' ', "\t");
    for row in rows {
        let cells: Vec<_> = row.iter().map(|cell| cell.replace(char::is_control, " ")).collect();
        text += &format!("{}\n", cells.join("\t"));
    }
    text
}

fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn ports(device: &Snapshot) -> Rows {
    let stats = device.stats.as_ref();
    let state = match (stats, &device.fault) {
        (Some(_), _) if device.is_running => "running",
        (Some(_), _) => "stopped",
        (None, None) => "closed",
        (None, Some(_)) => "",
    };
    vec![vec![
        device.name.clone(),
        state.into(),
        cell(device.link.map(|link| if link.up { "up" } else { "down" })),
        cell(stats.map(|stats| stats.rx().packets)),
        cell(stats.map(|stats| stats.drops.total())),
        cell(stats.map(|stats| stats.tx().packets)),
        cell(stats.map(|stats| stats.tx().dropped())),
        device.fault.clone().unwrap_or_else(|| "ok".into()),
    ]]
}

fn queues(device: &Snapshot) -> Rows {
    let rows = device.queues().into_iter().map(|queue| {
        vec![
            queue.direction.into(),
            queue.index.to_string(),
            cell(queue.info.map(|info| format!("{:?}", info.state).to_lowercase())),
            cell(queue.info.map(|info| info.descriptors)),
            queue.packets.to_string(),
            queue.bytes.to_string(),
        ]
    });
    rows.collect()
}

fn drops(device: &Snapshot) -> Rows {
    device.drops().into_iter().map(count_row).collect()
}

fn counters(device: &Snapshot) -> Rows {
    device.counters().map(count_row).collect()
}

fn count_row((kind, name, count): (&str, &str, Option<u64>)) -> Vec<String> {
    vec![kind.into(), name.into(), cell(count)]
}

fn pools(device: &Snapshot) -> Rows {
    let row = |&Occupancy { number, buffer_len, buffers, free }| {
        let users = device.rx_queues.iter().enumerate().filter(|(_, it)| it.pool == Some(number));
        let users: Vec<_> = users.map(|(queue, _)| queue.to_string()).collect();
        let cells = [number, buffer_len, buffers, free].map(|count| count.to_string());
        // In brackets, so that a list of one is not taken for a number.
        cells.into_iter().chain([format!("[{}]", users.join(","))]).collect()
    };
    device.pools.iter().map(row).collect()
}

fn rules(device: &Snapshot) -> Rows {
    let cells = device.rules.iter().map(|(id, count)| [id.0.into(), count.packets, count.bytes]);
    cells.map(|row| row.map(|number| number.to_string()).into()).collect()
}

fn workers(application: &Application) -> Rows {
    let row = |Load { worker, polls: [idle, busy], cycles }| {
        let [idle_cycles, busy_cycles] = [0, 1].map(|state| cell(cycles.map(|it| it[state])));
        vec![worker.to_string(), busy.to_string(), idle.to_string(), busy_cycles, idle_cycles]
    };
    application.loads().into_iter().map(row).collect()
}

fn own_metrics(application: &Application) -> Rows {
    let mut rows = Rows::new();
    for metric in application.metrics() {
        for (labels, value) in &metric.samples {
            // Quoted and escaped, so that no value can pass for another label, or for a number.
            let labels: Vec<_> =
                labels.iter().map(|(key, text)| format!("{key}={text:?}")).collect();
            rows.push(vec![
                metric.full_name(),
                format!("{{{}}}", labels.join(",")),
                value.to_string(),
            ]);
        }
    }
    rows
}
