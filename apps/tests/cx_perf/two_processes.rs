//! A server and a client, each with a model on one `link=`, by the steps of docs/cx-perf.md.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{PATIENT, Process, assert_verified, number, rdma_tests};

/// Long enough that a peer which the host has not scheduled is not taken for dead.
pub const SLOW_RETRIES: &str = "-u 20";

pub struct Pair {
    pub server: Process,
    pub client: Process,
    folder: TempDir,
}

impl Pair {
    pub fn start(server: &str, client: &str) -> Self {
        Self::start_through(server, client, |address| address)
    }

    /// `route` gives the address that the client is to use for the server's.
    fn start_through(server: &str, client: &str, route: fn(SocketAddr) -> SocketAddr) -> Self {
        let folder = TempDir::new().unwrap();
        let (server, address) = Process::serve(Some(folder.path()), server);
        let address = route(address);
        let line = format!("{client} -p {} {}", address.port(), address.ip());
        Self { server, client: Process::start_in(Some(folder.path()), &line), folder }
    }

    /// Both ends with the same flags, once the traffic of a run with no end in sight has begun.
    pub fn under_way(test: &str, flags: &str) -> Self {
        let line = format!("{test} -d emu,link=switch,tx_pcap=$$.pcap -D 3600 --warmup 0 {flags}");
        let mut pair = Self::start(&line, &line);
        pair.wait_for_traffic();
        pair
    }

    pub fn wait_for_traffic(&mut self) {
        let capture = self.folder.path().join(format!("{}.pcap", self.client.id()));
        self.client.wait_for_traffic(capture);
    }

    /// The client's JSON, which must be the server's too.
    #[track_caller]
    fn report(mut self, status: i32) -> Value {
        let report = self.client.finish(status).json();
        assert_eq!(self.server.finish(status).json(), report);
        report
    }
}

#[test]
fn two_hosts_with_addresses_run_with_the_same_flags_on_both() {
    let flags = format!("-c DC -s 4K -n 50 -m 4096 --verify --json {PATIENT} {SLOW_RETRIES}");
    let server = format!("write-bw -d emu,link=switch,ip=10.0.0.1/24 {flags} --bind 127.0.0.2");
    let client = format!("write-bw -d emu,link=switch,ip=10.0.0.2/24 {flags}");
    let report = Pair::start(&server, &client).report(0);
    assert_verified(&report, 50);
    assert_eq!(report["counters"]["responder"]["rx_write_requests"], 50);
}

#[test]
fn a_server_needs_no_address_and_takes_the_test_from_its_client() {
    for (test, flags) in [("send-lat", SLOW_RETRIES), ("eth-lat", "-s 4000")] {
        let server = format!("{test} -d emu,link=switch --json {PATIENT}");
        let client = format!("{server} -n 20 --verify {flags}");
        assert_verified(&Pair::start(&server, &client).report(0), 20);
    }
}

#[test]
fn ends_that_disagree_both_say_how() {
    for (server, client, words) in [
        ("send-bw", "read-bw", "the server runs send-bw, and the client read-bw"),
        ("send-bw -c DC", "send-bw", "the server was given --connection DC"),
        ("send-bw -m 512", "send-bw -c DC", "DC needs the same -m on both"),
    ] {
        let [server, client] = [server, client].map(|line| format!("{line} -d emu {PATIENT}"));
        let mut pair = Pair::start(&server, &client);
        pair.client.fail(2, words);
        pair.server.fail(2, words);
    }
}

#[test]
fn an_end_whose_peer_cannot_make_its_queues_leaves_its_capture_alone() {
    let folder = TempDir::new().unwrap();
    let capture = folder.path().join("old.pcap");
    fs::write(&capture, "old").unwrap();
    // The server's targets are ready before the client makes its initiator.
    let server = format!("write-bw -d emu,link=switch,tx_pcap={} {PATIENT}", capture.display());
    let mut pair =
        Pair::start(&server, &format!("write-bw -d emu,link=switch -c DC -I 1024 {PATIENT}"));
    pair.client.fail(2, "max_inline");
    pair.server.fail(2, "max_inline");
    assert_eq!(fs::read(capture).unwrap(), b"old");
}

/// Relays one connection, and changes the seed in the client's hello.
fn relay_with_another_seed(server: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (near, far) = (listener.accept().unwrap().0, TcpStream::connect(server).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &far, &mut &near));
            for mut line in BufReader::new(&near).lines().map_while(Result::ok) {
                if line.starts_with("{\"hello") {
                    let mut message: Value = serde_json::from_str(&line).unwrap();
                    message["hello"]["seed"] = (!message["hello"]["seed"].as_u64().unwrap()).into();
                    line = message.to_string();
                }
                (&far).write_all((line + "\n").as_bytes()).unwrap();
            }
            let _ = far.shutdown(Shutdown::Write);
        });
    });
    address
}

#[test]
fn ends_that_expect_different_bytes_find_every_payload_corrupt() {
    let on_rc = rdma_tests().filter(|(_, test)| test.ends_with("RC"));
    let tests = on_rc.map(|(verb, test)| {
        format!("{test} {SLOW_RETRIES} -s {}", if verb == "atomic" { 8 } else { 100 })
    });
    for test in tests.chain(["eth-lat".into()]) {
        let line = format!("{test} -d emu,link=switch -n 5 --warmup 0 --verify --json {PATIENT}");
        let report = Pair::start_through(&line, &line, relay_with_another_seed).report(1);
        let checks =
            if test.starts_with("send-lat") || test.starts_with("write-lat") { 10 } else { 5 };
        assert_eq!([&report["verified"], &report["corrupt"]], [0, checks], "{test}");
        assert_eq!(report["error"], format!("{checks} payloads were corrupt"));
    }
}

#[test]
fn a_peer_that_is_killed_ends_the_run() {
    let flags = format!("{PATIENT} -u 0");
    let mut pair = Pair::under_way("write-bw -c DC -s 64", &flags);
    pair.client.signal("KILL");
    pair.server.fail(1, "the client has gone");

    let mut pair = Pair::under_way("send-lat", &flags);
    pair.server.signal("KILL");
    let out = pair.client.fail(1, "the server has gone").out;
    assert!(out.contains("partial: the run ended in the middle of row 1 of 1"), "{out}");
}

#[test]
fn a_peer_that_freezes_ends_the_run() {
    // With -u 0 the card waits for ever, so only the program's own patience can end it.
    let mut pair = Pair::under_way("send-bw -s 64", "--timeout 4 -u 0");
    let mut other = Pair::under_way("read-bw -s 64", "--timeout 4 -u 0");
    pair.server.signal("STOP");
    other.client.signal("STOP");
    pair.client.fail(1, "no operation has completed in 4s");
    other.server.fail(1, "the client has stalled for 4s");
}

#[test]
fn a_run_that_outlasts_the_timeout_is_no_stall() {
    let line =
        format!("read-lat -d emu,link=switch -n 5 --rate 1 --timeout 3 --json {SLOW_RETRIES}");
    assert_eq!(Pair::start(&line, &line).report(0)["results"][0]["iterations"], 5);
}

#[test]
fn both_ends_give_the_same_partial_result_whichever_is_interrupted() {
    for is_client in [true, false] {
        let mut pair = Pair::under_way("write-bw -s 64", &format!("{PATIENT} -u 0 --json"));
        if is_client { &pair.client } else { &pair.server }.signal("INT");
        let [client, server] = [&mut pair.client, &mut pair.server].map(|end| end.finish(1).json());
        assert!(client["partial"] == true && server["partial"] == true);
        assert_eq!(client["results"], server["results"]);
        assert_eq!(client["counters"], server["counters"]);
        let written = number(&client["counters"]["responder"]["rx_write_requests"]);
        assert!(written > 100.0 && number(&client["results"][0]["samples"]) > 100.0, "{client}");
    }
}

#[test]
fn a_signal_ends_a_client_whose_server_is_frozen() {
    let mut pair = Pair::under_way("write-bw -s 64", &format!("{PATIENT} -u 0 --json"));
    pair.server.signal("STOP");
    pair.client.signal("HUP");
    let report = pair.client.fail(1, "cx-perf: interrupted").json();
    assert!(report["partial"] == true && number(&report["results"][0]["samples"]) > 100.0);
}

#[test]
fn ctrl_c_ends_both_ends_and_a_server_that_waits() {
    let mut pair = Pair::under_way("write-lat -c DC", &format!("{PATIENT} -u 0"));
    pair.client.signal("INT");
    pair.client.fail(1, "cx-perf: interrupted");
    pair.server.fail(1, "the client gave up: interrupted");

    let (mut server, address) = Process::serve(None, "send-lat -d emu");
    assert_eq!(address.ip(), Ipv4Addr::LOCALHOST);
    server.signal("TERM");
    server.fail(1, "interrupted");
}
