//! The results as one JSON object.

use serde_json::{Map, Value, json};

use super::results::{MODEL_NOTE, Row, Run, Unit, micros};
use crate::Failure;
use crate::perf::plan::Kind;
use crate::perf::statistics::LatencyStats;

pub fn object(run: &Run, failure: Option<&Failure>) -> Value {
    let [requester, responder] = &run.counters;
    json!({
        "test": run.plan.test,
        "device": run.device,
        "model": run.is_model,
        "note": run.is_model.then_some(MODEL_NOTE),
        "mtu": run.plan.last_stage().transport.map(|_| run.roce_mtu),
        "rate": run.plan.rate,
        "events": run.events,
        "mmap": run.file,
        "results": run.rows.iter().map(|row| result(run.plan.test.kind(), row)).collect::<Value>(),
        "partial": run.is_partial(),
        "verified": run.tally.verified,
        "corrupt": run.tally.corrupt,
        "counters": { "requester": requester, "responder": responder },
        "error": failure.map(Failure::to_string),
    })
}

fn result(kind: Kind, row: &Row) -> Value {
    let (stage, measured) = (&row.stage, &row.measurement);
    let mut result = times(&measured.latency);
    let mut add = |key: &str, value: Value| result.insert(key.into(), value);
    add("connection", json!(stage.transport));
    add("bytes", stage.size.into());
    add("iterations", measured.average.operations.into());
    add("partial", measured.is_partial.into());
    add("seconds", measured.average.seconds().into());
    add("gbit_s", Unit::GBIT.of(measured.average, stage.size).into());
    add("mpps", measured.average.mpps().into());
    match kind {
        Kind::Latency => {
            add("uncorrected", measured.uncorrected.as_ref().map(times).into());
        }
        Kind::Bandwidth => {
            add("qps", stage.qps.into());
            add("peak_gbit_s", Unit::GBIT.of(measured.peak, stage.size).into());
        }
        Kind::Fanout => {
            add("peers", stage.qps.into());
            add("memory_bytes", row.memory.into());
            add("memory_bytes_per_peer", (row.memory as f64 / stage.qps as f64).into());
        }
    }
    result.into()
}

fn times(stats: &LatencyStats) -> Map<String, Value> {
    let times = [
        ("t_min_us", stats.min),
        ("t_max_us", stats.max),
        ("t_typical_us", stats.median),
        ("t_avg_us", stats.mean),
        ("t_stdev_us", stats.deviation),
        ("t_p99_us", stats.p99),
        ("t_p99_9_us", stats.p99_9),
        ("t_p99_99_us", stats.p99_99),
    ];
    let times = times.into_iter().map(|(key, time)| (key.into(), micros(time).into()));
    times.chain([("samples".into(), stats.samples.into())]).collect()
}
