//! The tables of `cx-tool attach`; see [`Request::Table`](super::protocol::Request::Table).

use std::fmt::Display;

use super::snapshot::Snapshot;

type Rows = Vec<Vec<String>>;

/// `None` if there is no such table.
pub(super) fn render(name: &str, devices: &[Snapshot]) -> Option<String> {
    let (headings, rows): (_, fn(&Snapshot) -> Rows) = match name {
        "ports" => ("device state link rx_packets rx_dropped tx_packets tx_dropped health", ports),
        "queues" => ("direction queue state descriptors packets bytes", queues),
        "drops" => ("direction cause frames", drops),
        "counters" => ("group counter value", counters),
        _ => return None,
    };
    let mut text = format!("port {headings}\n").replace(' ', "\t");
    for device in devices {
        for row in rows(device) {
            let cells = row.iter().map(|cell| cell.replace(char::is_control, " "));
            text += &format!("{}\t{}\n", device.number, cells.collect::<Vec<_>>().join("\t"));
        }
    }
    Some(text)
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
