//! Every way for a run to end well.

use std::fs;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::support::*;

#[test]
fn a_signal_stops_endless_input_with_every_frame_accounted_for() {
    for signal in ["INT", "TERM"] {
        let folder = Folder::new();
        let mut running = folder.start("-a emu,gen=64,tx_pcap=out.pcap -- --stats-period 0.02");
        running.wait_for_output("NIC statistics for port 0");
        eventually("frames", || folder.path("out.pcap").metadata().unwrap().len() > 1000);
        let threads = fs::read_dir(format!("/proc/{}/task", running.child.id())).unwrap();
        let mut names = threads.flat_map(|task| fs::read(task.unwrap().path().join("comm")));
        assert!(names.any(|name| name.starts_with(b"cx-worker-")));
        running.signal(signal);
        let (report, sent) = (running.finish(0), folder.frames("out.pcap").len());
        assert_eq!(report.totals(), [sent, 0, sent, 0]);
    }
}

#[test]
fn the_duration_ends_a_run_with_or_without_traffic() {
    for device in ["emu", "emu,gen=64", "emu,gen=64,count=99999999999"] {
        let report = Folder::new().run(&format!("-a {device} -- --duration 0.1"), 0);
        let received = report.count("RX-packets");
        assert_eq!(report.totals(), [received, 0, received, 0]);
    }
}

#[test]
fn a_capture_ends_the_run_though_the_other_port_is_endless() {
    let input = frames(1500);
    let folder = Folder::with_input(&input);
    folder.run("-a emu,rx_pcap=in.pcap -a emu,gen=64,tx_pcap=out.pcap", 0);
    assert_frames(&folder.frames("out.pcap"), &input, "beside a generator");
}

#[test]
fn a_closed_pipe_costs_no_frame_and_ends_an_endless_run() {
    let input = frames(1500);
    let folder = Folder::with_input(&input);
    for line in ["-a emu,rx_pcap=in.pcap,tx_pcap=out.pcap", "-a emu,gen=64"] {
        let (closed, _reader) = UnixStream::pair().unwrap();
        closed.shutdown(Shutdown::Write).unwrap();
        let report = folder.spawn(&mut command(line), Some(OwnedFd::from(closed).into())).finish(1);
        report.assert_says_once("cannot write to standard output: Broken pipe");
    }
    assert_frames(&folder.frames("out.pcap"), &input, "closed pipe");
}

#[test]
fn on_one_core_the_worker_yields_to_the_model_and_says_so() {
    let core = core_affinity::get_core_ids().unwrap()[0].id.to_string();
    let mut command = Command::new("taskset");
    command.args(["-c", &core, PROGRAM, "-l", &core, "-a", "emu,gen=64,count=5000"]);
    let report = Folder::new().spawn(&mut command, None).finish(0);
    assert_eq!(report.totals(), [5000, 0, 5000, 0]);
    report.assert_says_once("yield when idle");
}
