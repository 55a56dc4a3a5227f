//! Each program's outputs on a full disk or a closed pipe, and who may use its sockets.

use std::fs::{self, File};
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use cxpmd_testkit::wait::retry;

use crate::support::{Folder, Run};

/// Unlike a pipe, it stays broken while another test's fork holds the reading end.
fn closed_pipe() -> OwnedFd {
    let (closed, _reader) = UnixStream::pair().unwrap();
    closed.shutdown(Shutdown::Write).unwrap();
    closed.into()
}

fn full_disk() -> OwnedFd {
    File::create("/dev/full").unwrap().into()
}

fn connect(folder: &Folder, name: &str) -> UnixStream {
    retry(name, || UnixStream::connect(folder.path(name)).ok())
}

#[track_caller]
fn assert_lost_results_fail(folder: &Folder, line: &str) {
    for (out, cause) in [(full_disk(), "No space left"), (closed_pipe(), "Broken pipe")] {
        let run = Run::of(folder.command(line).stdout(out));
        run.assert_fails(1, &format!("cannot write to standard output: {cause}"), line);
    }
}

#[test]
fn help_that_cannot_be_written_is_a_failure() {
    for program in ["cx-testpmd", "cx-perf", "cx-tool", "cx-emu"] {
        for flag in ["--help", "--version", "--completions bash"] {
            assert_lost_results_fail(&Folder::new(), &format!("{program} {flag}"));
        }
    }
}

#[test]
fn results_that_cannot_be_written_are_a_failure() {
    let folder = Folder::new();
    folder.write(
        "log",
        "CREATE_CQ(0x400) op_mod(0x0) failed, status bad parameter(0x3), syndrome (0x1)",
    );
    folder.write("script", "set verbose 1\nstart\nwait\n");
    for line in [
        "cx-testpmd -a emu,gen=64,count=10 -- -i <script",
        "cx-perf send-lat -d emu --local -n 5 --timeout 100",
        "cx-perf send-lat -d emu --local -n 5 --timeout 100 --json",
        "cx-tool info -d emu --json",
        "cx-tool decode log --json",
    ] {
        assert_lost_results_fail(&folder, line);
    }
}

#[test]
fn a_file_that_cannot_be_written_is_a_failure() {
    let folder = Folder::new();
    folder.write("capture", "capture 0 /dev/full\nstart\nwait\n");
    folder.write("trace", "trace on /dev/full\nport stop 0\n");
    for line in [
        "cx-testpmd -a emu,gen=64,count=10 -- -i <capture",
        "cx-testpmd -a emu -- -i <trace",
        "cx-testpmd -a emu,gen=64,count=10 --command-trace /dev/full",
        "cx-perf send-lat -d emu,tx_pcap=/dev/full --local -n 5 --timeout 100",
        "cx-tool info -d emu,tx_pcap=/dev/full",
    ] {
        folder.run(line).assert_fails(1, "No space left", line);
    }
    let line = "cx-testpmd -a emu,gen=64,count=10,tx_pcap=/dev/stdout";
    Run::of(folder.command(line).stdout(closed_pipe())).assert_fails(1, "Broken pipe", line);
}

#[test]
fn notices_that_cannot_be_written_leave_the_status() {
    for (line, status) in [("cx-testpmd -a emu,gen=64,count=10 -n 4", 0), ("cx-tool nonsense", 2)] {
        for notices in [full_disk(), closed_pipe()] {
            assert_eq!(Run::of(Folder::new().command(line).stderr(notices)).status, Some(status));
        }
    }
}

#[test]
fn what_cannot_be_had_from_an_application_is_a_failure() {
    let folder = Folder::new();
    let mut command =
        folder.command("cx-testpmd -a emu,gen=64,rate=1000 --control control -- -i -a");
    let mut application = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    connect(&folder, "control");
    for request in ["", "counters --json", "metrics"] {
        assert_lost_results_fail(&folder, &format!("cx-tool attach control {request}"));
    }
    let run = Run::of(folder.command("cx-tool attach control capture -").stdout(closed_pipe()));
    run.assert_fails(1, "cannot write to standard output: Broken pipe", "capture");
    drop(application.stdin.take());
    assert!(application.wait().unwrap().success());
}

#[test]
fn sockets_are_private_whatever_the_umask_and_a_lost_trace_is_a_failure() {
    let folder = Folder::new();
    let start = |line: &str| {
        let confined = folder.command(line);
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "umask 0; exec sh \"$@\"", "sh"]).args(confined.get_args());
        shell.current_dir(folder.path("")).stdin(Stdio::piped()).stdout(Stdio::null());
        shell.stderr(Stdio::piped()).spawn().unwrap()
    };
    let emu = start("cx-emu --vfio-user nic emu,link=switch --control emu --trace /dev/full");
    let testpmd = start("cx-testpmd -a emu,link=switch --control control -- -i");
    connect(&folder, "control");
    let mut control = connect(&folder, "emu");
    // It answers only once all its sockets are there.
    control.write_all(b"hold\n").unwrap();
    std::io::Read::read_exact(&mut control, &mut [0; 8]).unwrap();
    for socket in ["nic", "emu", "switch", "switch@1", "control"] {
        let mode = fs::metadata(folder.path(socket)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{socket}");
    }
    assert!(testpmd.wait_with_output().unwrap().status.success());

    control.write_all(b"mark here\n").unwrap();
    let output = emu.wait_with_output().unwrap();
    let notices = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && notices.contains("No space left"), "{notices}");
}

#[test]
fn no_output_overwrites_the_capture_that_is_being_read() {
    let folder = Folder::new();
    assert_eq!(folder.run("cx-tool info -d emu,tx_pcap=in.pcap").status, Some(0));
    let capture = fs::read(folder.path("in.pcap")).unwrap();
    for line in [
        "cx-emu --vfio-user socket emu,rx_pcap=in.pcap --trace ./in.pcap",
        "cx-tool selftest -d emu,rx_pcap=in.pcap --report ./in.pcap",
    ] {
        folder.run(line).assert_fails(2, "already reads or writes that file", line);
        assert!(!capture.is_empty() && fs::read(folder.path("in.pcap")).unwrap() == capture);
    }
}
