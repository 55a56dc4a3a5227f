//! Runs that a signal ends.

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Action, tcflow};

use crate::support::{PATIENT, Process, Said, number};

/// Sends the signal and waits for an orderly end. The deadline allows for a busy host.
#[track_caller]
fn interrupt(run: &mut Process, signal: &str, words: &str) -> Said {
    let start = Instant::now();
    run.signal(signal);
    let said = run.fail(1, words);
    assert!(start.elapsed() < Duration::from_secs(20), "{:?}", start.elapsed());
    said
}

#[test]
fn each_kind_of_test_gives_what_it_has_measured() {
    let tests = ["send-lat", "eth-lat", "atomic-lat -c DC", "send-bw -s 64", "fanout -c DC"];
    for (test, signal) in tests.into_iter().zip(["INT", "TERM", "HUP"].into_iter().cycle()) {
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

#[test]
fn a_wait_for_the_peer_ends_and_leaves_the_outputs_as_they_were() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    silent.set_nonblocking(true).unwrap();
    let port = silent.local_addr().unwrap().port();
    for signal in ["INT", "TERM", "HUP"] {
        let folder = tempfile::TempDir::new().unwrap();
        let names = ["server.svg", "server.pcap", "client.svg", "client.pcap"];
        let files = names.map(|name| folder.path().join(name));
        files.iter().for_each(|file| fs::write(file, "old").unwrap());
        let line = |end| format!("send-bw -d emu,tx_pcap={end}.pcap --plot {end}.svg {PATIENT}");
        let (mut server, _) = Process::serve(Some(folder.path()), &line("server"));
        let line = format!("{} -p {port} 127.0.0.1", line("client"));
        let mut client = Process::start_in(Some(folder.path()), &line);
        let _connection = client.wait_for(|_| silent.accept().ok());
        interrupt(&mut server, signal, "cx-perf: interrupted");
        interrupt(&mut client, signal, "cx-perf: interrupted");
        assert_eq!(files.map(|file| fs::read_to_string(file).unwrap()), ["old"; 4]);
    }
}

#[test]
fn a_progress_bar_on_a_stopped_terminal_holds_nothing_up() {
    let master =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let terminal =
        rustix::fs::open(&name, rustix::fs::OFlags::NOCTTY, rustix::fs::Mode::empty()).unwrap();
    let flags = format!("-D 3600 --warmup 0 --local --json {PATIENT}");
    let mut run =
        Process::start(&format!("write-bw -s 64 -d emu,tx_pcap=sent.pcap {flags} 2>{name}"));
    run.wait_for_traffic("sent.pcap");
    tcflow(&terminal, Action::OOff).unwrap();
    // Time for the bar to be drawn again.
    thread::sleep(Duration::from_millis(500));
    assert_eq!(interrupt(&mut run, "TERM", "").json()["partial"], true);
}
