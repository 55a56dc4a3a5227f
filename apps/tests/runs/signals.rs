//! One signal ends every program in order, wherever a pipe holds it up.
//!
//! With `--nocapture`, each case prints how long it took to end.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::{Duration, Instant};

use cxpmd::emu::wire::capture::CaptureReader;

use self::Ready::*;
use crate::support::*;

/// Generous, yet below the 30 s after which a stuck `tx_pcap` fails by itself.
const END_DEADLINE: Duration = Duration::from_secs(20);
const NO_READER: &str = "lonely: interrupted before it had a reader";
const UNREAD: &str = "its reader did not take the rest";

/// What shows that a program has got to where it is stuck.
#[derive(Clone, Copy)]
enum Ready {
    Says(&'static str),
    Thread(&'static str),
    Exists(&'static str),
    /// The FIFO `deaf` is full.
    Filled,
    /// It has made `whole.pcap`, and written the header.
    Began,
    /// It has sent a frame to `whole.pcap`.
    Sent,
    /// cx-emu has been given a mark for its trace.
    Marked,
    /// cx-emu has been sent requests until it takes no more, and no reply has been read.
    Flooded,
}

const CATCHING: Ready = Thread("cx-signals");

/// A command line, when to signal it, and its exit status and message.
///
/// Its folder has four FIFOs. `lonely` has no other end, `mute` has a writer that never writes, and
/// `deaf` and `full` have a reader that never reads. `full` is so from the start.
type Case<'a> = (&'a str, Ready, i32, &'a str);

/// Runs each case with each signal, after `prepare`. `check` sees what it has left.
fn assert_all_end<T>(
    cases: &[Case<'_>],
    prepare: impl Fn(&Folder) -> T + Sync,
    check: impl Fn(&Folder, &Process, &str) + Sync,
) {
    let run = |&(line, ready, status, words): &Case<'_>, signal: &str| {
        let folder = Folder::new();
        folder.make_fifo("lonely");
        let [deaf, mut full, _mute] = ["deaf", "full", "mute"].map(|name| folder.idle_fifo(name));
        fill(&mut full);
        let _prepared = prepare(&folder);
        let sockets = folder.sockets();
        let mut program = folder.start(line);
        let _client = wait_until(ready, &folder, &program, &deaf);
        // Time to go the last steps. The outcome is the same if the signal comes before them.
        thread::sleep(Duration::from_millis(200));
        let start = Instant::now();
        program.signal(signal);
        assert!(program.status_within(END_DEADLINE).is_some(), "SIG{signal} did not end {line}");
        println!("{:.2} s  SIG{signal:4} {line:?}", start.elapsed().as_secs_f64());
        program.finish(status, words);
        assert_eq!(folder.sockets(), sockets, "{line}");
        if folder.path("whole.pcap").exists() {
            folder.frames("whole.pcap");
        }
        check(&folder, &program, line);
    };
    let fails = |case: &&Case<'_>| {
        thread::scope(|scope| {
            let runs = ["INT", "TERM", "HUP"].map(|signal| scope.spawn(|| run(case, signal)));
            runs.map(|run| run.join().is_err()).contains(&true)
        })
    };
    let failed: Vec<_> = cases.iter().filter(fails).map(|case| case.0).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

/// Gives a connection that must stay open.
fn wait_until(ready: Ready, folder: &Folder, program: &Process, deaf: &File) -> Option<UnixStream> {
    const PCAP_HEADER_LEN: u64 = 24;
    match ready {
        Says(words) => program.wait_for(words),
        Thread(name) => eventually(name, || program.has_thread(name)),
        Exists(name) => eventually(name, || folder.path(name).exists()),
        Filled => eventually("a full pipe", || is_full(deaf)),
        Began => eventually("a header", || folder.len("whole.pcap") >= PCAP_HEADER_LEN),
        Sent => eventually("a frame", || folder.len("whole.pcap") > PCAP_HEADER_LEN),
        Marked => {
            wait_until(Began, folder, program, deaf);
            let mut control = UnixStream::connect(folder.path("control")).unwrap();
            // One read takes both lines, so the answer to the first shows that the mark is next.
            control.write_all(b"hold\nmark here\n").unwrap();
            control.read_exact(&mut [0; 8]).unwrap();
        }
        Flooded => {
            wait_until(Began, folder, program, deaf);
            let mut client = UnixStream::connect(folder.path("nic")).unwrap();
            client.set_write_timeout(Some(Duration::from_secs(2))).unwrap();
            // A bare vfio-user header, which gets an error for its reply.
            let request = [0, 16_u32, 0, 0].map(u32::to_ne_bytes).concat();
            while client.write_all(&request).is_ok() {}
            return Some(client);
        }
    }
    None
}

#[test]
fn cx_testpmd_that_has_started() {
    let start = "cx-testpmd -a emu,gen=1000,rate=2000,tx_pcap=whole.pcap";
    let cases = [
        ("--", "", Sent, 0, ""),
        ("-- -i -a", "", Sent, 0, ""),
        ("-- -i -a <mute", "", Sent, 0, ""),
        ("--", "start\nsleep 600", Says("sleep 600"), 0, ""),
        ("-a emu,rx_pcap=mute --", "start\nwait", Says("> wait"), 0, ""),
        ("-a emu,rx_pcap=lonely --", "", Says("packet forwarding"), 0, ""),
        ("--", "start\nload lonely", Says("load lonely"), 1, "cannot read lonely: interrupted"),
        ("--", "start\nload mute", Says("load mute"), 1, "cannot read mute: interrupted"),
        ("--", "start\ncapture 0 lonely", Says("waiting for a reader"), 1, NO_READER),
        ("--", "start\ntrace on lonely", Says("waiting for a reader"), 1, NO_READER),
        ("--", "capture 0 full", Says("capture 0 full"), 1, UNREAD),
        ("--", "capture 0 deaf\nstart", Filled, 1, UNREAD),
        ("--", "trace on full\nstart", Says("> start"), 1, UNREAD),
        ("-a emu,tx_pcap=deaf --", "", Filled, 1, UNREAD),
        ("-- >deaf", "set verbose 3\nstart", Filled, 1, UNREAD),
        ("-- >deaf", "trace on\nport stop 0\nport start 0\nhelp all\nhelp all", Filled, 1, UNREAD),
        ("-- --stats-period 0.001 >deaf", "", Filled, 1, UNREAD),
        ("-- >deaf 2>&1", "set verbose 3\nstart", Filled, 1, ""),
        ("-- 2>full", "start\nwait", Exists("whole.pcap"), 0, ""),
        (
            "-a emu,gen=1000,rate=2000,tx_pcap=full -- >deaf",
            "capture 1 mute\nset verbose 3\nstart",
            Filled,
            1,
            UNREAD,
        ),
    ];
    let lines = cases.map(|(rest, script, ..)| {
        let script = match script {
            "" => String::new(),
            _ => format!("--cmdline-file /dev/fd/3 3<<END\n{script}\nEND"),
        };
        format!("{start} {rest} --control control --command-trace whole.txt {script}")
    });
    let cases =
        Vec::from_iter(lines.iter().zip(cases).map(|(line, it)| (&**line, it.2, it.3, it.4)));
    let check = |folder: &Folder, program: &Process, line: &str| {
        // `trace on` takes the place of the trace from the command line.
        if !line.contains("trace on") {
            let closed = folder.text("whole.txt").matches("TEARDOWN_HCA(0x103) OUTPUT").count();
            assert_eq!(closed, line.matches("-a emu").count(), "{line}");
        }
        if let Some((_, port)) = program.said().split_once("Forward statistics for port 0") {
            let sent = port.split_once("TX-packets:").unwrap().1.split_whitespace().next();
            assert_eq!(sent, Some(&*folder.frames("whole.pcap").to_string()), "{line}");
        }
    };
    assert_all_end(&cases, |_| (), check);
}

#[test]
fn cx_testpmd_that_is_starting_or_has_a_stuck_trace() {
    let waiting = Says("waiting for a reader");
    let cases = [
        ("cx-testpmd --config lonely", CATCHING, 1, "cannot read lonely: interrupted"),
        ("cx-testpmd --config mute", CATCHING, 1, "cannot read mute: interrupted"),
        ("cx-testpmd -a emu -- --cmdline-file mute", CATCHING, 1, "interrupted"),
        ("cx-testpmd -a emu -- --eth-peers-configfile lonely", CATCHING, 1, "interrupted"),
        ("cx-testpmd --help >full", CATCHING, 1, "interrupted"),
        ("cx-testpmd -a emu,link_delay=3600000", Says("for the link"), 0, ""),
        ("cx-testpmd -a emu,tx_pcap=old -a emu,tx_pcap=lonely,link=switch", waiting, 1, NO_READER),
        ("cx-testpmd -a emu,tx_pcap=old -- --command-trace lonely", waiting, 1, NO_READER),
        ("cx-testpmd -a emu,link=switch -- --command-trace full", Says("Ctrl-C"), 1, UNREAD),
        (
            "cx-testpmd -a emu -- -i --txq 16 --rxq 16 --burst 512 <<END\nstart tx_first 65535\nEND",
            Says("tx_first"),
            0,
            "",
        ),
        ("cx-testpmd -a emu,gen=1000,tx_pcap=/dev/stdout >deaf", Filled, 1, UNREAD),
    ];
    let check = |folder: &Folder, _: &Process, _: &str| assert_eq!(folder.text("old"), PRECIOUS);
    assert_all_end(&cases, |folder| folder.write("old", PRECIOUS), check);
}

#[test]
fn cx_emu() {
    let lines = [
        ("emu,tx_pcap=whole.pcap,link=switch", Began, 0, ""),
        ("emu,tx_pcap=whole.pcap,rx_pcap=mute", Began, 0, ""),
        ("emu,tx_pcap=lonely", Says("waiting for a reader"), 1, NO_READER),
        ("--trace lonely", Says("waiting for a reader"), 1, NO_READER),
        ("emu,tx_pcap=whole.pcap --trace full", Marked, 1, UNREAD),
        ("emu,tx_pcap=whole.pcap", Flooded, 1, "does not read its replies"),
        ("emu,tx_pcap=full", CATCHING, 1, UNREAD),
        ("emu,tx_pcap=lonely 2>full", CATCHING, 1, ""),
    ]
    .map(|it| (format!("cx-emu --vfio-user nic --control control {}", it.0), it));
    let cases = lines.each_ref().map(|(line, it)| (&**line, it.1, it.2, it.3));
    assert_all_end(&cases, |_| (), |_, _, _| ());
}

#[test]
fn cx_tool_alone() {
    let cases = [
        ("cx-tool decode <mute", CATCHING, 1, "cannot read standard input: interrupted"),
        ("cx-tool decode lonely", CATCHING, 1, "cannot read lonely: interrupted"),
        ("cx-tool module --file lonely", CATCHING, 1, "interrupted"),
        ("cx-tool link -d emu,link_delay=3600000", Says("for the link"), 0, ""),
        ("cx-tool decode /dev/zero", CATCHING, 1, "interrupted"),
        ("cx-tool info -d emu,tx_pcap=whole.pcap,link=switch >full", Began, 1, UNREAD),
        ("cx-tool info -d emu,tx_pcap=lonely", Says("waiting for a reader"), 1, NO_READER),
        ("cx-tool selftest -d emu,tx_pcap=whole.pcap --report report >full", Began, 1, UNREAD),
        ("cx-tool selftest -d emu,tx_pcap=full", Says("bring-up"), 1, UNREAD),
        ("cx-tool selftest -d emu --report lonely", Says("bring-up"), 1, NO_READER),
        ("cx-tool selftest -d emu --report full", Says("bring-up"), 1, UNREAD),
        ("cx-tool attach silent", CATCHING, 1, "interrupted"),
        ("cx-tool attach silent capture new.pcap", CATCHING, 1, "interrupted"),
    ];
    let check = |folder: &Folder, _: &Process, line: &str| {
        assert!(!folder.path("new.pcap").exists());
        if line.contains("--report report") {
            let report: serde_json::Value = serde_json::from_str(&folder.text("report")).unwrap();
            let last = report["checks"].as_array().unwrap().last().unwrap();
            assert_eq!([&last["name"], &last["result"]], ["teardown", "passed"]);
        }
    };
    assert_all_end(&cases, |folder| UnixListener::bind(folder.path("silent")).unwrap(), check);
}

fn start_application(folder: &Folder) -> Process {
    let application = folder.start("cx-testpmd -a emu,gen=1000,rate=2000 -- --control control");
    application.wait_for("Ctrl-C");
    application
}

#[test]
fn cx_tool_attached() {
    let cases = [
        ("cx-tool attach control capture whole.pcap", Sent, 0, "frames captured"),
        ("cx-tool attach control capture lonely", Says("waiting for a reader"), 1, NO_READER),
        ("cx-tool attach control capture deaf", Filled, 1, UNREAD),
        ("cx-tool attach control capture - >deaf", Filled, 1, UNREAD),
    ];
    assert_all_end(&cases, start_application, |_, _, _| ());
}

#[test]
fn either_end_of_a_capture_ends_though_the_other_is_frozen() {
    for freezes_application in [true, false] {
        let folder = Folder::new();
        let application = start_application(&folder);
        let client = folder.start("cx-tool attach control capture a");
        eventually("frames", || folder.len("a") > 1000);
        let (frozen, mut other) =
            if freezes_application { (application, client) } else { (client, application) };
        frozen.signal("STOP");
        other.signal("TERM");
        match freezes_application {
            true => other.finish(1, "the application did not send the rest"),
            false => other.finish(0, "Accumulated forward statistics"),
        }
    }
}

#[test]
fn cx_perf() {
    let run = "cx-perf send-lat --local --timeout 90 -u 22";
    let lines = [
        ("-d emu,tx_pcap=whole.pcap,link=switch -D 600", Sent, "interrupted"),
        ("-d emu,tx_pcap=lonely", Says("waiting for a reader"), NO_READER),
        ("-d emu,tx_pcap=deaf -D 600 -s 1000", Filled, UNREAD),
        ("-d emu -n 5 --plot lonely", Says("waiting for a reader"), NO_READER),
        ("-d emu,tx_pcap=whole.pcap -n 5 --plot full --json", Says("results"), UNREAD),
        ("-d emu,tx_pcap=whole.pcap -n 5 --json >full", Sent, UNREAD),
    ]
    .map(|it| (format!("{run} {}", it.0), it));
    let cases = lines.each_ref().map(|(line, it)| (&**line, it.1, 1, it.2));
    assert_all_end(&cases, |_| (), |_, _, _| ());
}

#[test]
fn a_reader_that_comes_back_after_the_signal_gets_everything() {
    let folder = Folder::new();
    let idle = folder.idle_fifo("fifo");
    let fifo = File::open(folder.path("fifo")).unwrap();
    let mut program = folder.start("cx-testpmd -a emu,gen=64,tx_pcap=fifo -- --txd 64 --rxd 64");
    eventually("a full pipe", || is_full(&idle));
    drop(idle);
    program.signal("TERM");
    let mut capture = CaptureReader::new("fifo", fifo).unwrap();
    let frames = std::iter::from_fn(|| capture.next_frame().unwrap().map(drop)).count();
    program.finish(0, "");
    assert_eq!(frames, program.count("TX-packets:"));
}

#[test]
fn sighup_stays_ignored_under_nohup() {
    let folder = Folder::new();
    let mut program = folder.start_after("trap '' HUP", "cx-testpmd -a emu -- -i");
    program.wait_for("testpmd> ");
    program.signal("HUP");
    program.send("sleep 0.3\nset burst 7\nquit\n");
    program.finish(0, "set to 7");
}

#[test]
fn a_second_signal_ends_a_program_at_once_unless_it_is_sighup() {
    for signal in ["TERM", "HUP"] {
        let folder = Folder::new();
        let mut full = folder.idle_fifo("full");
        fill(&mut full);
        let mut program = folder.start("cx-testpmd -a emu,tx_pcap=full");
        program.wait_for("Ctrl-C");
        let mut status = None;
        eventually("the end", || {
            status = status.or_else(|| {
                program.signal(signal);
                program.status_within(Duration::from_millis(20))
            });
            status.is_some()
        });
        let expected = if signal == "HUP" { (Some(1), None) } else { (None, Some(libc::SIGTERM)) };
        assert_eq!(status.map(|it| (it.code(), it.signal())), Some(expected));
    }
}
