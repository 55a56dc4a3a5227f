//! Statistics and configuration as text, laid out as testpmd's so that scripts read both.

use std::iter;

use cxpmd::{Device, Link};

use super::{Counters, Drops, Flow, Route, Settings};
use crate::Output;

const BITS_PER_BYTE: u64 = 8;

/// One line that introduces a port.
pub fn port(out: &mut Output, number: usize, device: &Device, link: Link) {
    let state = match (link.up, link.speed_mbps) {
        (true, Some(speed)) => format!("up at {} Gbps", f64::from(speed) / 1e3),
        (true, None) => "up".into(),
        (false, _) => "down".into(),
    };
    let mac = device.mac().to_string().to_uppercase();
    let (name, firmware) = (device.name(), device.firmware_version());
    writeln!(out, "Port {number}: {mac} ({name}, firmware {firmware}, link {state})");
}

/// Which core forwards what.
pub fn forwarding(
    out: &mut Output,
    settings: &Settings,
    ports: usize,
    cores: &[(usize, &[Route])],
) {
    let streams: usize = cores.iter().map(|(_, routes)| routes.len()).sum();
    let (mode, count) = (settings.mode, cores.len());
    writeln!(out, "{mode} packet forwarding - ports={ports} - cores={count} - streams={streams}");
    for (core, routes) in cores {
        writeln!(out, "Logical Core {core} forwards packets on {} streams:", routes.len());
        for route in *routes {
            let (Route { rx_port, tx_port, .. }, (rx, tx)) = (route, queue_names(route));
            let peer = settings.peer(*tx_port).to_string().to_uppercase();
            writeln!(out, "  RX P={rx_port}/Q={rx} -> TX P={tx_port}/Q={tx} peer={peer}");
        }
    }
}

fn queue_names(route: &Route) -> (String, String) {
    let list = |queues: &[usize]| match queues {
        [] => "-".to_owned(),
        _ => queues.iter().map(usize::to_string).collect::<Vec<_>>().join(","),
    };
    (list(&route.rx_queues), list(route.tx_queue.as_slice()))
}

/// A port's totals, and its rates since `earlier`.
pub fn nic_statistics(out: &mut Output, port: usize, now: &Counters, earlier: &Counters) {
    let (rx, tx, recent) = (now.rx(), now.tx(), now.since(earlier));
    let missed = rx.drops.of(Drops::OUT_OF_BUFFER);
    let errors = rx.drops.of(Drops::TOO_LONG) + rx.drops.of(Drops::BAD_CRC);
    let title = format!("{0} NIC statistics for port {port:<2} {0}", "#".repeat(24));
    writeln!(out, "\n  {title}");
    writeln!(
        out,
        "  RX-packets: {:<10} RX-missed: {missed:<10} RX-bytes:  {}",
        rx.packets, rx.bytes
    );
    writeln!(out, "  RX-errors: {errors}\n  RX-nombuf:  {:<10}", now.pool_empty());
    let errors = tx.drops.total();
    writeln!(
        out,
        "  TX-packets: {:<10} TX-errors: {errors:<10} TX-bytes:  {}",
        tx.packets, tx.bytes
    );
    writeln!(out, "\n  Throughput (since last show)");
    let seconds = now.taken.duration_since(earlier.taken).as_secs_f64();
    for (side, flow) in [("Rx", recent.rx()), ("Tx", recent.tx())] {
        let [packets, bits] =
            [flow.packets, flow.bytes * BITS_PER_BYTE].map(|count| (count as f64 / seconds) as u64);
        writeln!(out, "  {side}-pps: {packets:12}          {side}-bps: {bits:12}");
    }
    writeln!(out, "  {}", "#".repeat(title.len()));
}

/// What was forwarded: by stream if a port has several, by port, and in all.
pub fn forward_statistics(out: &mut Output, routes: &[Route], ports: &[Counters]) {
    if routes.len() > ports.len() {
        routes.iter().for_each(|route| stream_statistics(out, route, ports));
    }
    for (number, port) in ports.iter().enumerate() {
        let title = format!("{0} Forward statistics for port {number:<2} {0}", "-".repeat(22));
        writeln!(out, "\n  {title}");
        totals(out, "RX", iter::once(port.rx()));
        causes(out, "RX", &port.rx().drops);
        if port.pool_empty() > 0 {
            writeln!(out, "  RX-nombufs: {:<14}", port.pool_empty());
        }
        totals(out, "TX", iter::once(port.tx()));
        causes(out, "TX", &port.tx().drops);
        writeln!(out, "  {}", "-".repeat(title.len()));
    }
    let title = format!("{0} Accumulated forward statistics for all ports{0}", "+".repeat(15));
    writeln!(out, "\n  {title}");
    totals(out, "RX", ports.iter().map(Counters::rx));
    totals(out, "TX", ports.iter().map(Counters::tx));
    writeln!(out, "  {}", "+".repeat(title.len() + 1));
}

fn stream_statistics(out: &mut Output, route: &Route, ports: &[Counters]) {
    let (Route { rx_port, tx_port, .. }, (rx, tx)) = (route, queue_names(route));
    let (from, to) = (&ports[*rx_port], &ports[*tx_port]);
    let received: u64 = route.rx_queues.iter().map(|&queue| from.rx_queues[queue].packets).sum();
    let (sent, dropped) = route.tx_queue.map_or((0, 0), |queue| {
        (to.tx_queues[queue].packets, to.tx_queues[queue].dropped() + to.unsent[queue])
    });
    if received + sent + dropped > 0 {
        writeln!(
            out,
            "\n  ------- Forward Stats for RX Port={rx_port:2}/Queue={rx:>2} -> \
             TX Port={tx_port:2}/Queue={tx:>2} -------\n  \
             RX-packets: {received:<14} TX-packets: {sent:<14} TX-dropped: {dropped:<14}"
        );
    }
}

fn totals(out: &mut Output, side: &str, flows: impl Iterator<Item = Flow>) {
    let add = |sum: (u64, u64), flow: Flow| (sum.0 + flow.packets, sum.1 + flow.drops.total());
    let (packets, dropped) = flows.fold((0, 0), add);
    let total = packets + dropped;
    writeln!(
        out,
        "  {side}-packets: {packets:<14} {side}-dropped: {dropped:<14}{side}-total: {total}"
    );
}

fn causes(out: &mut Output, side: &str, drops: &Drops) {
    if drops.total() > 0 {
        let cause = |(name, count): &(&str, Option<u64>)| match count {
            Some(count) => format!("{name}: {count}"),
            None => format!("{name}: unavailable"),
        };
        let causes: Vec<_> = drops.causes().iter().map(cause).collect();
        writeln!(out, "    {side} drops by cause - {}", causes.join(", "));
    }
}
