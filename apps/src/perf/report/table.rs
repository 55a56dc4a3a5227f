//! The results as text, under perftest's headings and in its order.

use super::results::{MODEL_NOTE, Row, Run, Unit, micros};
use crate::perf::arguments::{Test, Transport};
use crate::perf::plan::{Kind, Verb};
use crate::perf::protocol::printable;

const RULE_LEN: usize = 87;
const GAP: &str = "   ";

fn rule() -> String {
    "-".repeat(RULE_LEN) + "\n"
}

pub fn title(run: &Run) -> String {
    let verb = match run.plan.test.verb() {
        Verb::Send => "Send".into(),
        Verb::Write => "RDMA_Write".into(),
        Verb::Read => "RDMA_Read".into(),
        Verb::Atomic => format!("Atomic {}", run.plan.atomic),
        Verb::Frame => "Raw Ethernet".into(),
    };
    let kind = match run.plan.test.kind() {
        Kind::Latency => "Latency",
        Kind::Bandwidth => "BW",
        Kind::Fanout => "Fanout",
    };
    format!("{verb} {kind} Test")
}

pub fn head(run: &Run, unit: Unit) -> String {
    let (plan, stage) = (&run.plan, run.plan.last_stage());
    let (verb, kind) = (plan.test.verb(), plan.test.kind());
    let used = [Transport::Dc, Transport::Rc].into_iter().filter(|&one| plan.uses(one));
    let transports: Vec<_> = used.map(|transport| transport.to_string()).collect();
    let is_rdma = verb != Verb::Frame;
    let latency = if plan.test.is_ping_pong() { "half the round trip" } else { "the round trip" };
    let rate = format!("{} a second, each timed from when it was due", plan.rate.unwrap_or(0));
    let header = [
        (true, "Device", run.device.clone()),
        (is_rdma, "Connection type", transports.join(", ")),
        (is_rdma && kind != Kind::Fanout, "Number of qps", stage.qps.to_string()),
        (kind == Kind::Fanout && plan.uses(Transport::Dc), "Number of DCIs", plan.dcis.to_string()),
        (is_rdma, "TX depth", plan.depth.to_string()),
        (is_rdma, "Mtu", format!("{}[B]", run.roce_mtu)),
        (
            matches!(verb, Verb::Send | Verb::Write),
            "Max inline data",
            format!("{}[B]", stage.max_inline),
        ),
        (run.events, "Events", "ON: sleeps in place of polling".into()),
        (run.file.is_some(), "Mapped file", printable(run.file.as_deref().unwrap_or_default())),
        (kind == Kind::Latency, "Latency is", latency.into()),
        (plan.rate.is_some(), "Fixed rate", rate),
    ];
    let mut text = format!("{}{:20}{}\n", rule(), "", title(run));
    for (_, name, value) in header.into_iter().filter(|line| line.0) {
        text += &format!(" {name:<16}: {value}\n");
    }
    if run.is_model {
        text += &format!(" {MODEL_NOTE}\n");
    }
    let blank = Row { stage: *stage, measurement: Default::default(), memory: 0 };
    let headings: Vec<_> = columns(run, &blank, unit).into_iter().map(|column| column.0).collect();
    format!("{text}{} {}\n", rule(), headings.join(GAP))
}

pub fn row(run: &Run, row: &Row, unit: Unit) -> String {
    let cell = |(heading, value): (String, String)| format!("{value:<0$}", heading.len());
    let cells: Vec<_> = columns(run, row, unit).into_iter().map(cell).collect();
    format!(" {}", cells.join(GAP).trim_end())
}

/// Each heading and value.
fn columns(run: &Run, row: &Row, unit: Unit) -> Vec<(String, String)> {
    let (stage, measured) = (&row.stage, &row.measurement);
    let mut columns = vec![
        ("#bytes ".into(), stage.size.to_string()),
        ("#iterations".into(), measured.average.operations.to_string()),
    ];
    let bandwidth = |name, rate| {
        let value = unit.of(rate, stage.size);
        (
            format!("BW {name}[{}]", unit.name),
            format!("{value:.0$}", if value < 0.1 { 6 } else { 2 }),
        )
    };
    let messages = ("MsgRate[Mpps]".into(), format!("{:.6}", measured.average.mpps()));
    match run.plan.test.kind() {
        Kind::Latency => {
            let stats = &measured.latency;
            let times = [
                ("t_min", stats.min),
                ("t_max", stats.max),
                ("t_typical", stats.median),
                ("t_avg", stats.mean),
                ("t_stdev", stats.deviation),
                ("99% percentile", stats.p99),
                ("99.9% percentile", stats.p99_9),
                ("99.99% percentile", stats.p99_99),
            ];
            let column = |(name, time)| (format!("{name}[usec]"), format!("{:.2}", micros(time)));
            columns.extend(times.map(column));
        }
        Kind::Bandwidth => columns.extend([
            bandwidth("peak", measured.peak),
            bandwidth("average", measured.average),
            messages,
        ]),
        Kind::Fanout => columns.extend([
            ("#peers".into(), stage.qps.to_string()),
            ("type".into(), stage.transport.map(|used| used.to_string()).unwrap_or_default()),
            bandwidth("average", measured.average),
            messages,
            ("memory[KiB]".into(), (row.memory / 1024).to_string()),
            ("memory/peer[B]".into(), (row.memory / stage.qps).to_string()),
        ]),
    }
    columns
}

/// The footer: whether the results are partial, the `--verify` tally, and the counters that are not
/// 0.
pub fn foot(run: &Run) -> String {
    let mut text = rule();
    if run.is_partial() {
        let (shown, planned) = (run.rows.len(), run.plan.stages.len());
        let place = if run.last_row_is_partial() { "in the middle of" } else { "after" };
        text += &format!(
            " These results are partial: the run ended {place} row {shown} of {planned}\n"
        );
    }
    if run.plan.verify {
        text += &format!(" Verified {}, corrupt {}\n", run.tally.verified, run.tally.corrupt);
    }
    for (end, counters) in ["Requester", "Responder"].iter().zip(&run.counters) {
        let is_shown = |(name, value): &(&String, &u64)| **value > 0 && is_of_note(run, name);
        let shown = counters.iter().filter(is_shown).map(|(name, value)| format!("{name} {value}"));
        let shown: Vec<_> = shown.collect();
        if !shown.is_empty() {
            text += &format!(" {end}: {}\n", shown.join(", "));
        }
    }
    text
}

/// Whether the footer shows a counter. The many plain traffic counters appear only in the JSON.
fn is_of_note(run: &Run, counter: &str) -> bool {
    let trouble = ["resent", "err", "discard", "drop", "out_of_buffer"];
    match run.plan.test {
        Test::EthLat => trouble.iter().any(|word| counter.contains(word)),
        _ => !counter.contains("_vport_"),
    }
}
