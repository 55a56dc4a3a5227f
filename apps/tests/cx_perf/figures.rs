//! Whether the figures agree with each other, with the plot, and with what befell the run.

use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;

use crate::support::{NO_RESENDING, PATIENT, Process, local, number, rdma_tests};

const PLOT: &str = "--json --report_gbits --plot p.svg";

#[test]
fn every_operation_is_a_sample() {
    let others = ["eth-lat", "eth-lat -a", "fanout --peers 10", "send-bw -q 3 -t 7 -Q 5 --verify"];
    for test in rdma_tests().map(|test| test.1).chain(others.map(String::from)) {
        for row in local(&format!("{test} -d emu -n 50"))["results"].as_array().unwrap() {
            assert!(
                row["samples"] == row["iterations"] && row["partial"] == false,
                "{test}: {row}"
            );
        }
    }
    let report = local("read-lat -d emu -n 9 --rate 1000");
    assert!(report["results"][0]["uncorrected"]["samples"] == 9 && report["partial"] == false);
}

/// By Little's law, the mean latency times the rate is the mean number outstanding.
#[test]
fn latencies_keep_littles_law() {
    for (test, most, least) in [
        // The first 128 are posted at once and the last leave one by one, so 87 on average.
        ("write-bw -s 128K -n 200", 128.0, 70.0),
        ("read-bw -c DC -s 16K -n 500 -t 8 -q 4", 32.0, 20.0),
        ("send-bw -s 4K -n 2000 -t 40 -Q 10", 40.0, 25.0),
        ("atomic-bw -n 500 -t 1", 1.0, 0.6),
        ("fanout --peers 1 -c DC -s 16K -n 500 -t 16", 16.0, 10.0),
        ("fanout --peers 1 -c RC -s 16K -n 500 -t 16", 16.0, 10.0),
    ] {
        // A run that the host stops between a completion and the next posting has fewer.
        let mut runs = (0..10).map(|_| {
            let row = &local(&format!("{test} -d emu {NO_RESENDING}"))["results"][0];
            let outstanding = |key| number(&row[key]) * number(&row["mpps"]);
            assert!(outstanding("t_avg_us") <= most * 1.002, "{test}: {row}");
            // On a busy host, only a deep queue keeps the median near the mean.
            outstanding("t_avg_us") >= least
                && (most < 100.0 || outstanding("t_typical_us") >= least)
        });
        assert!(runs.any(|is_right| is_right), "{test}");
    }
}

/// The points of a bandwidth plot's curve, in seconds and Gbit/s. The axis's labels
/// give the heights, and the line for the average gives the run's length.
fn curve(svg: &str, row: &Value) -> Vec<(f64, f64)> {
    let attribute = |tag: &'_ str, name: &str| -> Option<String> {
        Some(tag.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0.into())
    };
    let line = |colour: &str| -> Vec<(f64, f64)> {
        let tag = svg.lines().find(|tag| tag.starts_with("<polyline") && tag.contains(colour));
        let points = attribute(tag.unwrap(), "points").unwrap();
        let pairs = points.split_whitespace().map(|point| point.split_once(',').unwrap());
        pairs.map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap())).collect()
    };
    let label = |(tag, text): (&str, &str)| -> Option<(f64, f64)> {
        attribute(tag, "text-anchor").filter(|anchor| anchor == "end")?;
        Some((attribute(tag, "y")?.parse().ok()?, text.parse().ok()?))
    };
    let labels: Vec<_> = svg.lines().zip(svg.lines().skip(1)).filter_map(label).collect();
    let [(zero, 0.0), .., (top, highest)] = labels[..] else { panic!("{svg}") };
    let [(left, _), (right, _)] = line("#D55E00")[..] else { panic!("{svg}") };
    let scale = |(x, y): (f64, f64)| {
        let time = (x - left) / (right - left) * number(&row["seconds"]);
        (time, (zero - y) / (zero - top) * highest)
    };
    line("#0072B2").into_iter().map(scale).collect()
}

/// The curve and the top label are each placed to within a pixel, of some 300.
#[track_caller]
fn assert_tops_at_the_peak(curve: &[(f64, f64)], row: &Value) {
    let top = curve.iter().map(|point| point.1).fold(0.0, f64::max);
    assert!((top / number(&row["peak_gbit_s"]) - 1.0).abs() < 0.01, "{top}: {row}");
}

#[test]
fn a_plots_curve_tops_at_the_peak() {
    for test in ["write-bw -s 128K -n 200", "read-bw -s 8K -n 300 -q 5 -Q 1", "send-bw -s 8"] {
        let mut run = Process::start(&format!("{test} -d emu --local {PLOT} {PATIENT}"));
        let row = &run.finish(0).json()["results"][0];
        assert_tops_at_the_peak(&curve(&fs::read_to_string(run.path("p.svg")).unwrap(), row), row);
    }
}

#[test]
fn a_stall_shows_in_the_plot_and_runs_no_timer_out() {
    let flags = format!("-s 64 -D 3600 --warmup 0 --local {PLOT}");
    let mut run = Process::start(&format!("write-bw -d emu,tx_pcap=sent.pcap {flags} {PATIENT}"));
    run.wait_for_traffic("sent.pcap");
    run.signal("STOP");
    thread::sleep(Duration::from_millis(1100));
    run.signal("CONT");
    run.wait_for_traffic("sent.pcap");
    run.signal("INT");
    let report = run.finish(1).json();
    let (row, svg) = (&report["results"][0], fs::read_to_string(run.path("p.svg")).unwrap());
    let curve = curve(&svg, row);
    assert_tops_at_the_peak(&curve, row);
    let floor = 0.05 * number(&row["peak_gbit_s"]);
    let low = curve.array_windows().filter(|[from, to]| from.1.max(to.1) < floor);
    assert!(low.map(|[from, to]| to.0 - from.0).sum::<f64>() > 0.9, "{curve:?}");
    assert!(svg.contains("(partial)"));
    assert_eq!(report["counters"]["requester"]["local_ack_timeout_err"], 0);
}
