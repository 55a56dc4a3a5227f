//! `-e`, with which the ends sleep on their queues.

use std::fs;

use crate::support::{NO_RESENDING, PATIENT, Process, assert_verified, local, number, rdma_tests};
use crate::two_processes::{Pair, SLOW_RETRIES};

/// An end that misses its wake-up sleeps for 100 ms, and in a ping-pong half of that shows.
const MISSED_WAKE_UP_US: f64 = 40_000.0;

#[test]
fn each_test_is_woken_by_its_completions_or_frames() {
    let rdma = rdma_tests().map(|(_, test)| format!("{test} {NO_RESENDING}"));
    for test in rdma.filter(|test| !test.starts_with("write-lat")).chain(["eth-lat".into()]) {
        let size = if test.contains("-bw") { "-s 8 -t 2" } else { "" };
        let report = local(&format!("{test} -e -d emu,timing=irregular {size} -n 100 --verify"));
        assert_verified(&report, 100);
        assert_eq!(report["events"], true);
        let typical = number(&report["results"][0]["t_typical_us"]);
        assert!(typical < MISSED_WAKE_UP_US, "{test}: {report}");
    }
}

#[test]
fn many_queue_pairs_and_a_pool_sleep_on_a_lossy_wire() {
    let flags = "--events -d emu,loss=0.02 --verify -u 12";
    assert_verified(&local(&format!("send-bw -q 20 -s 2K -n 30 -Q 7 {flags}")), 600);
    assert_verified(&local(&format!("fanout --peers 10 -n 100 {flags}")), 400);
}

#[test]
fn a_frame_that_is_lost_is_sent_again() {
    let report = local("eth-lat -e -d emu,loss=0.2,seed=1 -n 20 --warmup 0 --verify");
    assert_verified(&report, 20);
    assert!(number(&report["counters"]["requester"]["frames_resent"]) > 0.0, "{report}");
}

#[test]
fn each_end_chooses_for_itself() {
    for [server, client] in [["-e", ""], ["", "-e"]] {
        let line =
            format!("send-lat -d emu,link=switch -n 20 --verify --json {PATIENT} {SLOW_RETRIES}");
        let mut pair = Pair::start(&format!("{line} {server}"), &format!("{line} {client}"));
        for (end, flag) in [(&mut pair.client, client), (&mut pair.server, server)] {
            let report = end.finish(0).json();
            assert_verified(&report, 20);
            assert_eq!(report["events"], flag == "-e");
        }
    }
}

/// How often a thread has blocked. One that spins or yields never does.
fn sleeps_of(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

#[test]
fn both_ends_block_for_each_operation_and_a_signal_ends_them() {
    for test in ["send-lat", "eth-lat"] {
        // With these sizes, `wait_for_traffic` waits for 50 operations or more.
        let mut pair = Pair::under_way(test, &format!("-e -s 1000 --rate 200 {PATIENT}"));
        let before = [&pair.client, &pair.server].map(sleeps_of);
        pair.wait_for_traffic();
        for (end, before) in [&pair.client, &pair.server].into_iter().zip(before) {
            assert!(sleeps_of(end) > before + 10, "{test}");
        }
        pair.server.signal("INT");
        assert!(pair.server.fail(1, "interrupted").out.contains("Events          : ON"));
        pair.client.fail(1, "the server gave up: interrupted");
    }
}

#[test]
fn a_wire_that_carries_nothing_still_times_out() {
    for test in ["read-lat -u 0", "eth-lat"] {
        let line = format!("{test} -e -d emu,loss=1 --local --timeout 1");
        Process::start(&line).fail(1, "--timeout waits longer");
    }
}
