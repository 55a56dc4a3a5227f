//! cx-emu as a process: its options, its control socket and its ends. No QEMU is involved.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Output};

use cxpmd_testkit::process;
use cxpmd_testkit::wait::{DEADLINE, retry};
use serde_json::Value;

const PCAP_HEADER_LEN: u64 = 24;

fn cx_emu(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cx-emu"));
    command.current_dir(folder).args(["--vfio-user", "nic"]).args(arguments.split_whitespace());
    command
}

struct Running {
    child: Child,
    control: BufReader<UnixStream>,
}

impl Running {
    fn start(folder: &Path, arguments: &str) -> Self {
        let child = cx_emu(folder, arguments).args(["--control", "control"]).spawn().unwrap();
        let control =
            retry("the control socket", || UnixStream::connect(folder.join("control")).ok());
        control.set_read_timeout(Some(DEADLINE)).unwrap();
        Self { child, control: BufReader::new(control) }
    }

    fn ask(&mut self, request: &str) -> String {
        writeln!(self.control.get_mut(), "{request}").unwrap();
        self.control.by_ref().lines().next().unwrap().unwrap()
    }

    fn exit_code(&mut self) -> Option<i32> {
        retry("cx-emu to exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn assert_bad_usage(output: &Output, complaint: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{said}");
    assert!(said.contains(complaint), "{said}");
}

#[test]
fn bad_usage_exits_with_2_and_leaves_no_socket() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, complaint) in [
        ("0000:3b:00.0", "only a model"),
        ("emu,profile", "not key=value"),
        ("emu,profile=cx5,profile=vf", "given twice"),
        ("emu,max_qp=64", "for the driver"),
        ("emu,profile=cx9", "cx6dx"),
        ("emu,rx_pcap=absent.pcap", "absent.pcap"),
        ("--trace absent/trace", "absent/trace"),
        ("--control nic", "another process"),
        ("--hold", "--control"),
    ] {
        assert_bad_usage(&cx_emu(folder.path(), arguments).output().unwrap(), complaint);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_held_input_waits_for_release() {
    let folder = tempfile::tempdir().unwrap();
    let mut emu = Running::start(folder.path(), "emu,gen=64,rate=1000 --hold");
    let frames_in = |emu: &mut Running| {
        let stats: Value = serde_json::from_str(&emu.ask("stats")["ok ".len()..]).unwrap();
        stats["frames_in"].as_u64()
    };
    assert_eq!([(); 3].map(|()| frames_in(&mut emu)), [Some(0); 3]);
    assert_eq!(emu.ask("release"), "ok null");
    retry("the first frame", || frames_in(&mut emu).filter(|&count| count > 0));
    assert_eq!(emu.ask("hold"), "ok null");
    let counts = [(); 3].map(|()| frames_in(&mut emu));
    assert_eq!(counts, [counts[0]; 3]);
}

#[test]
fn a_counted_input_is_not_drained_before_a_driver_takes_it() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Running::start(folder.path(), "emu,gen=64,count=5").ask("drained"), "ok false");
}

#[test]
fn bad_control_lines_get_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let mut emu = Running::start(folder.path(), "");
    assert!(emu.ask("link sideways").starts_with("error `link sideways` is not one of"));
    assert!(emu.ask("mark here").contains("--trace"));
    assert_eq!(emu.ask("drained"), "error the input has no end");
    assert_eq!(emu.ask("link down"), "ok null");
    assert_eq!(emu.ask(&"x".repeat(10_000)), "error the line is too long");
}

#[test]
fn a_signal_ends_it_cleanly_and_a_rival_harms_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, arguments) = (folder.path(), "emu,tx_pcap=out.pcap --trace trace");
    let mut emu = Running::start(path, arguments);
    assert_eq!(emu.ask("mark two words"), "ok null");
    assert_bad_usage(&cx_emu(path, arguments).output().unwrap(), "another process");
    assert_eq!(emu.ask("hold"), "ok null");

    process::signal(&emu.child, "TERM");
    assert_eq!(emu.exit_code(), Some(0));
    assert_eq!(fs::read_to_string(path.join("trace")).unwrap(), "{\"mark\":\"two words\"}\n");
    assert_eq!(fs::metadata(path.join("out.pcap")).unwrap().len(), PCAP_HEADER_LEN);
    assert!(!path.join("nic").exists() && !path.join("control").exists());
}
