//! A run that is refused neither empties a file nor leaves a new one.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::net::UnixListener;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::support::*;

/// Runs each line with its outputs `a` and `b.svg` as existing files, as new ones, and as links to
/// new ones. `PORT` is a TCP port that is taken, and `busy` a socket.
#[track_caller]
fn assert_nothing_is_touched(cases: &[(impl AsRef<str>, i32, &str)]) {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let mut touched = Vec::new();
    for (line, status, words) in cases {
        for kind in ["existing", "new", "linked"] {
            let folder = Folder::new();
            let _busy = UnixListener::bind(folder.path("busy")).unwrap();
            folder.write("text", "no capture\0");
            for name in ["a", "b.svg"] {
                match kind {
                    "existing" => folder.write(name, PRECIOUS),
                    "linked" => symlink(format!("{name}.target"), folder.path(name)).unwrap(),
                    _ => {}
                }
            }
            let before = folder.contents();
            folder.start(&line.as_ref().replace("PORT", &port)).finish(*status, words);
            if folder.contents() != before {
                touched.push(format!("{kind}: {}", line.as_ref()));
            }
        }
    }
    assert!(touched.is_empty(), "{touched:#?}");
}

#[test]
fn cx_testpmd() {
    let cases = [
        ("-- --control busy", 2, "another process"),
        ("-- --metrics PORT", 2, "cannot serve metrics"),
        ("-- --rxq 60000", 2, "on this device"),
        ("-- --forward-mode txonly --txpkts 9000", 2, "txpkts"),
        ("-- -i -a --forward-mode txonly --txpkts 9000", 2, "txpkts"),
        ("-- --total-num-mbufs 60000000", 1, "cannot"),
        ("-- --cmdline-file text", 2, "NUL"),
        ("-l 1023 --", 2, "1023"),
        ("-a emu,link=text --", 2, "not a socket"),
        ("-a emu,tx_pcap=absent/c --", 2, "absent/c"),
        ("-a emu,rx_pcap=text --", 2, "not a pcap"),
        ("-a emu,tx_pcap=b.svg --", 2, "this run already"),
    ];
    assert_nothing_is_touched(&cases.map(|(rest, status, words)| {
        (format!("cx-testpmd -a emu,gen=64,tx_pcap=a {rest} --command-trace b.svg"), status, words)
    }));
    assert_nothing_is_touched(&[
        ("cx-testpmd -a emu,tx_pcap=a -a emu,tx_pcap=b.svg,fail=INIT_HCA", 1, "INIT_HCA"),
        ("cx-testpmd -a emu,tx_pcap=a -- --command-trace absent/c", 2, "absent/c"),
    ]);
}

#[test]
fn cx_emu() {
    assert_nothing_is_touched(&[
        ("cx-emu --vfio-user busy emu,tx_pcap=a --trace b.svg", 2, "another process"),
        ("cx-emu --vfio-user nic --control busy emu,tx_pcap=a --trace b.svg", 2, "another process"),
        ("cx-emu --vfio-user nic emu,tx_pcap=a --trace absent/c", 2, "absent/c"),
        ("cx-emu --vfio-user nic emu,tx_pcap=a --trace ./a", 2, "this run already"),
        ("cx-emu --vfio-user nic emu,tx_pcap=absent/c --trace b.svg", 2, "absent/c"),
    ]);
}

#[test]
fn cx_tool() {
    assert_nothing_is_touched(&[
        ("cx-tool info -d emu,tx_pcap=a,fail=INIT_HCA", 1, "INIT_HCA"),
        ("cx-tool selftest -d emu,tx_pcap=a,rx_pcap=text --report b.svg", 2, "not a pcap"),
        ("cx-tool selftest -d emu,tx_pcap=a --report ./a", 2, "this run already"),
        ("cx-tool selftest -d emu,tx_pcap=a --report absent/c", 2, "absent/c"),
        ("cx-tool attach absent capture a", 1, "cannot attach"),
    ]);
}

#[test]
fn cx_perf() {
    assert_nothing_is_touched(&[
        ("cx-perf send-lat -d emu,tx_pcap=a --plot b.svg -p PORT", 2, "cannot listen"),
        ("cx-perf send-lat -d emu,tx_pcap=a,profile=cx4lx --plot b.svg --local -c DC", 2, "no DC"),
        ("cx-perf send-lat -d emu,tx_pcap=a --plot b.svg --local --cores 1022,1023", 2, "core 102"),
        ("cx-perf send-lat -d emu,tx_pcap=b.svg --plot b.svg --local", 2, "this run already"),
    ]);
}

#[test]
fn a_refused_command_of_the_shell() {
    assert_nothing_is_touched(&[(
        "cx-testpmd -a emu -- -i <<END\ncapture 0 a snaplen 0\ncapture 0 b.svg count 0\nEND",
        1,
        "2 command(s) failed",
    )]);
}

#[test]
fn the_reader_of_a_fifo_goes_on_waiting() {
    let folder = Folder::new();
    folder.make_fifo("fifo");
    let line = "cx-testpmd -a emu,tx_pcap=fifo -- --control absent/control";
    folder.start(line).finish(2, "cannot listen");
    let reader = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(folder.path("fifo"))
        .unwrap();
    folder.start(line).finish(2, "cannot listen");
    assert_eq!(poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&Timespec::default())), Ok(0));
}

#[test]
fn a_bring_up_that_the_firmware_fails_still_has_its_trace() {
    for command in ["INIT_HCA", "CREATE_RQ"] {
        let folder = Folder::new();
        let line = format!("cx-testpmd -a emu,tx_pcap=a,fail={command} -- --command-trace trace");
        folder.start(&line).finish(1, command);
        assert!(folder.text("trace").contains(command));
        assert_eq!(Vec::from_iter(folder.contents().keys()), ["trace"]);
    }
}

#[test]
fn a_run_that_starts_replaces_all_of_a_longer_file() {
    let folder = Folder::new();
    for (line, names) in [
        ("cx-testpmd -a emu,gen=64,count=9,tx_pcap=a -- --command-trace b", &["a", "b"][..]),
        ("cx-testpmd -a emu -- -i <<END\ncapture 0 a\ntrace on b\nEND", &["a", "b"]),
        ("cx-perf send-lat -d emu,tx_pcap=a --local -n 5 --timeout 90 --plot b", &["a", "b"]),
        ("cx-tool info -d emu,tx_pcap=a", &["a"]),
    ] {
        names.iter().for_each(|name| folder.write(name, PRECIOUS.repeat(100_000)));
        folder.start(line).finish(0, "");
        assert!(names.iter().all(|name| !folder.text(name).contains(PRECIOUS)), "{line}");
        folder.frames("a");
    }
}
