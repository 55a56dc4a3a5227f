//! Runs that a signal ends.

use std::time::{Duration, Instant};

use crate::support::{PATIENT, Process, Said, number};

/// Sends the signal and waits for an orderly end. That takes 3 s at most, but for a busy host.
#[track_caller]
fn interrupt(run: &mut Process, signal: &str, words: &str) -> Said {
    let start = Instant::now();
    run.signal(signal);
    let said = run.fail(1, words);
    assert!(start.elapsed() < Duration::from_secs(10), "{:?}", start.elapsed());
    said
}

#[test]
fn each_kind_of_test_gives_what_it_has_measured() {
    let tests = ["send-lat", "eth-lat", "atomic-lat -c DC", "send-bw -s 64", "fanout -c DC"];
    for (test, signal) in tests.into_iter().zip(["INT", "TERM"].into_iter().cycle()) {
        let flags = format!("-D 3600 --warmup 0 --verify --local --json {PATIENT}");
        let mut run = Process::start(&format!("{test} -d emu,tx_pcap=sent.pcap {flags}"));
        run.wait_for_traffic("sent.pcap");
        let report = interrupt(&mut run, signal, "cx-perf: interrupted").json();
        let row = &report["results"][0];
        assert!(report["partial"] == true && report["error"] == "interrupted", "{report}");
        assert!(row["partial"] == true && row["samples"] == row["iterations"], "{report}");
        assert!(number(&row["t_typical_us"]) > 0.0 && report["corrupt"] == 0, "{report}");
        assert!(number(&report["verified"]) <= number(&row["iterations"]), "{report}");
        assert!(test != "eth-lat" || number(&report["verified"]) > 0.0, "{report}");
    }
}

#[test]
fn a_sweeps_table_keeps_its_rows_and_says_that_it_is_partial() {
    let mut run = Process::start(&format!("read-lat -d emu -a -D 0.5 --local {PATIENT}"));
    run.wait_for(|said| said.out.contains("\n 4  ").then_some(()));
    let out = interrupt(&mut run, "TERM", "interrupted").out;
    assert!(out.contains("\n 2  ") && out.contains("are partial: the run ended "), "{out}");
}

#[test]
fn thousands_of_queue_pairs_stop_while_they_are_made_and_while_they_run() {
    for transport in ["RC", "DC"] {
        let line = format!("write-bw -c {transport} -q 3000 -n 1000 --warmup 0 --local {PATIENT}");
        let mut run = Process::start(&format!("{line} -d emu"));
        run.wait_for(|said| said.out.contains("#bytes").then_some(()));
        interrupt(&mut run, "INT", "cx-perf: interrupted");

        let mut run = Process::start(&format!("{line} -d emu,tx_pcap=sent.pcap"));
        run.wait_for_traffic("sent.pcap");
        interrupt(&mut run, "INT", "cx-perf: interrupted");
    }
}
