//! Each test, with both ends in one process.

use serde_json::Value;

use crate::support::{
    NO_RESENDING, PATIENT, Process, assert_verified, column, local, number, rdma_tests,
};

/// Several packets, and no whole number of words.
fn size_for(verb: &str) -> u64 {
    if verb == "atomic" { 8 } else { 2501 }
}

#[test]
fn each_test_does_what_it_says_so_many_times_and_the_card_counts_the_same() {
    for (verb, test) in rdma_tests() {
        let size = size_for(verb);
        let report = local(&format!("{test} -d emu -s {size} -n 30 --verify {NO_RESENDING}"));
        assert_verified(&report, 30);
        let (row, counters) = (&report["results"][0], &report["counters"]);
        assert_eq!([&row["bytes"], &row["iterations"]], [size, 30], "{test}");
        for counted in ["write", "read", "atomic"] {
            let count = &counters["responder"][format!("rx_{counted}_requests")];
            assert_eq!(count, if counted == verb { 30 } else { 0 }, "{test}: {counted}");
        }
        assert_eq!(counters["responder"]["rx_dct_connect"] != 0, test.ends_with("DC"), "{test}");
        assert_eq!(counters["requester"]["packet_seq_err"], 0, "{test}");

        let times = ["t_min_us", "t_typical_us", "t_p99_us", "t_p99_99_us", "t_max_us"];
        let times = times.map(|key| number(&row[key]));
        assert!(times[0] > 0.0 && times.is_sorted(), "{row}");
        let bits = number(&row["mpps"]) * 1e6 * (8 * size) as f64;
        assert!((number(&row["gbit_s"]) * 1e9 / bits - 1.0).abs() < 1e-9, "{row}");
        assert!((number(&row["mpps"]) * 1e6 * number(&row["seconds"]) - 30.0).abs() < 1e-6);
        assert_eq!(report["model"], true);
    }
}

#[test]
fn latency_is_half_the_round_trip_only_where_the_peer_answers() {
    for (test, trips) in
        [("send", 2.0), ("write", 2.0), ("eth", 2.0), ("read", 1.0), ("atomic", 1.0)]
    {
        // One operation's time is the run's, but for the moment before it is sent.
        let shares = (0..20).map(|_| {
            let row = &local(&format!("{test}-lat -d emu -n 1"))["results"][0];
            number(&row["t_typical_us"]) * trips / (number(&row["seconds"]) * 1e6)
        });
        let mut shares = shares.inspect(|&share| assert!(share < 1.01, "{test}: {share}"));
        assert!(shares.any(|share| share > 0.6), "{test}");
    }
}

#[test]
fn payloads_come_right_over_a_wire_that_loses_reorders_and_repeats() {
    let device = "emu,loss=0.03,reorder=0.03,dup=0.03,seed=5,timing=irregular";
    for (verb, test) in rdma_tests() {
        let (size, count) = (size_for(verb), if test.contains("lat") { 60 } else { 400 });
        let report = local(&format!("{test} -d {device} -s {size} -n {count} -u 12 --verify"));
        assert_verified(&report, count);
        let trouble = ["packet_seq_err", "local_ack_timeout_err", "duplicate_request"];
        let ends = report["counters"].as_object().unwrap().values();
        let seen: f64 = ends.flat_map(|end| trouble.map(|name| number(&end[name]))).sum();
        assert!(seen > 0.0, "{test}: {report}");
    }
    let report = local("eth-lat -d emu,loss=0.05,reorder=0.1,dup=0.1 -n 100 --verify");
    assert_verified(&report, 100);
    assert!(number(&report["counters"]["requester"]["frames_resent"]) > 0.0);
}

#[test]
fn unchecked_runs_do_their_operations_too_and_claim_no_check() {
    for (test, counter) in [
        ("write-lat -s 1", "rx_write_requests"),
        ("write-lat -s 300 -c DC", "rx_write_requests"),
        ("write-bw -s 8 -I 8 -t 7 -l 3 -Q 5", "rx_write_requests"),
        ("read-bw -s 64", "rx_read_requests"),
        ("atomic-bw -A CMP_AND_SWAP", "rx_atomic_requests"),
    ] {
        let report = local(&format!("{test} -d emu -n 300 {NO_RESENDING}"));
        assert_eq!(report["counters"]["responder"][counter], 300, "{test}");
        assert_verified(&report, 0);
    }
}

#[test]
fn queue_pairs_each_do_their_share_over_several_batches() {
    for test in
        ["send-bw -s 3", "send-bw -s 3 -c DC -I 3", "write-bw -s 1", "atomic-bw -A cmp_and_swap"]
    {
        let report = local(&format!("{test} -d emu -q 3 -n 1500 -t 20 --verify"));
        assert_eq!(column(&report, "iterations"), [4500]);
        assert_verified(&report, 4500);
    }
}

#[test]
fn all_sizes_run_in_little_memory() {
    // 512 receive buffers, or 128 sources, of the largest size would not fit the tests' limit.
    let report = local("send-bw -d emu -a -n 2 --warmup 0 -m 4096 --verify");
    assert_eq!(column(&report, "bytes"), Vec::from_iter((1..=23).map(|power| 1 << power)));
    assert_verified(&report, 2 * 23);
}

#[test]
fn a_timed_run_lasts_its_time_and_accounts_for_each_operation() {
    for test in [
        "write-bw -s 64 -q 2",
        "write-bw -s 64 --verify",
        "write-lat --verify",
        "fanout --peers 1 -c DC",
    ] {
        let report = local(&format!("{test} -d emu -D 0.1 {NO_RESENDING}"));
        let row = &report["results"][0];
        assert!(number(&row["seconds"]) >= 0.1, "{test}: {row}");
        assert_eq!(report["counters"]["responder"]["rx_write_requests"], row["iterations"]);
        assert_eq!(report["verified"] == row["iterations"], test.contains("verify"));
    }
}

#[test]
fn a_fixed_rate_is_kept_and_one_too_high_shows_as_waiting() {
    let paced = &local("read-lat -d emu -n 21 --rate 100")["results"][0];
    assert!(number(&paced["seconds"]) >= 0.2, "{paced}");

    // All fall due at once, so the last waits for the whole run.
    let rushed = &local("read-lat -d emu -n 50 --rate 1000000000")["results"][0];
    assert!(number(&rushed["t_max_us"]) > 0.99 * number(&rushed["seconds"]) * 1e6, "{rushed}");
    assert!(number(&rushed["t_avg_us"]) > number(&rushed["uncorrected"]["t_avg_us"]));
}

#[test]
fn raw_frames_of_any_size_come_back() {
    let report = local("eth-lat -d emu,vlan=7 -S 3 -a -n 10 --verify");
    assert_verified(&report, 60);
    let report = local("eth-lat -d emu -s 9018 -n 10 --verify");
    assert_verified(&report, 10);
    let [sent, taken] = [("requester", "tx_bytes_phy"), ("responder", "rx_bytes_phy")]
        .map(|(end, name)| number(&report["counters"][end][name]));
    assert!(sent >= 90_180.0 && sent % 9018.0 == 0.0 && taken >= 90_180.0, "{report}");
}

#[test]
fn both_ends_can_share_one_function_as_on_a_card() {
    for test in ["eth-lat", "send-lat", "write-lat -c DC", "fanout --peers 1 -c RC"] {
        assert_verified(&local(&format!("{test} -d emu --loopback -n 20 --verify")), 20);
    }
    let report = local(&format!("read-bw -d emu --loopback -s 64 -n 20 {NO_RESENDING}"));
    let reads = ["requester", "responder"].map(|end| &report["counters"][end]["rx_read_requests"]);
    assert_eq!(reads, [0, 20]);
}

#[test]
fn both_models_have_the_profile_and_addresses_of_their_own() {
    let device = "emu,profile=vf,mac=02:00:00:00:00:07,ip=10.0.0.1/24,gateway=10.0.0.2";
    assert_verified(&local(&format!("send-lat -c DC -d {device} -n 10 --verify")), 10);
    assert_verified(&local("send-lat -d emu,link=switch,ip=fd00::1/64 -n 10 --verify"), 10);
    // That card has no counters of retransmission, and gives fetched words in the wire's order.
    let report = local("atomic-bw -d emu,profile=cx4lx -n 10 --verify");
    assert_verified(&report, 10);
    for end in ["requester", "responder"] {
        assert_eq!(report["counters"][end]["packet_seq_err"], Value::Null);
    }
}

#[test]
fn fanout_sets_dc_beside_rc() {
    let report = local(&format!("fanout -d emu --peers 200 -n 50 --verify {NO_RESENDING}"));
    assert_eq!(column(&report, "peers"), [1, 1, 10, 10, 100, 100, 200, 200]);
    assert_eq!(column(&report, "connection"), ["DC", "RC"].repeat(4));
    assert_verified(&report, 800);
    assert_eq!(report["counters"]["responder"]["rx_write_requests"], 800);
    let memory: Vec<_> = column(&report, "memory_bytes").iter().map(number).collect();
    let [dc, rc] = [0, 1].map(|place| (memory[6 + place] - memory[4 + place]) / 100.0);
    // A queue pair has two rings of at least a page.
    assert!((64.0..=128.0).contains(&dc) && rc > 8192.0, "{dc} and {rc} bytes a peer");
}

#[test]
fn eight_initiators_reach_ten_thousand_targets_with_128_bytes_for_each() {
    let report = local(&format!(
        "fanout -d emu -c DC --peers 10000 -n 1 --warmup 0 --verify {NO_RESENDING}"
    ));
    assert_verified(&report, 11_111);
    assert_eq!(report["counters"]["responder"]["rx_dct_connect"], 11_111);
    let last = &report["results"][4];
    assert!(last["peers"] == 10_000 && number(&last["memory_bytes_per_peer"]) <= 128.0, "{last}");
}

#[test]
fn write_lat_says_once_that_the_last_byte_proves_less_with_relaxed_ordering() {
    for (device, warnings) in [("cx7", 0), ("cx7,relaxed_ordering=on", 1), ("cx7-relaxed-only", 1)]
    {
        let line = format!("write-lat --local -d emu,profile={device} -n 10 --verify {PATIENT}");
        let said = Process::start(&line).finish(0);
        assert_eq!(said.notices.matches("relaxed ordering").count(), warnings, "{}", said.notices);
    }
}
