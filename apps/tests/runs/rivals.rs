//! Two runs that name one file.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

/// Each way to write `FILE`, with the status of its refusal.
const WRITERS: &[(&str, i32)] = &[
    ("cx-testpmd -a emu,tx_pcap=FILE -- --duration 0.1", 2),
    ("cx-testpmd -a emu -- --duration 0.1 --command-trace FILE", 2),
    ("cx-testpmd -a emu -- -i <<END\ncapture 0 FILE\nEND", 1),
    ("cx-testpmd -a emu -- -i <<END\ntrace on FILE\nEND", 1),
    ("cx-tool attach control capture FILE --duration 0.1", 2),
    ("cx-tool info -d emu,tx_pcap=FILE", 2),
    ("cx-tool selftest -d emu,fail=INIT_HCA --report FILE", 2),
    ("cx-perf send-lat -d emu,tx_pcap=FILE --local -n 5", 2),
    ("cx-perf send-lat -d emu --local -n 5 --plot FILE", 2),
    ("cx-emu --vfio-user nic emu,tx_pcap=FILE", 2),
    ("cx-emu --vfio-user nic --trace FILE", 2),
];

/// Has every writer try for the file `a`, under one name after another.
#[track_caller]
fn assert_all_are_refused(folder: &Folder, words: &str) {
    symlink("a", folder.path("soft")).unwrap();
    fs::hard_link(folder.path("a"), folder.path("hard")).unwrap();
    fs::create_dir(folder.path("sub")).unwrap();
    for ((line, status), name) in WRITERS.iter().zip(["a", "soft", "hard", "sub/../a"].repeat(3)) {
        folder.start(&line.replace("FILE", name)).finish(*status, words);
    }
}

#[test]
fn a_capture_stays_whole_whoever_else_names_it() {
    let folder = Folder::new();
    let line = "cx-testpmd -a emu,gen=64,rate=4000,tx_pcap=a -- --control control";
    let mut first = folder.start(line);
    eventually("frames", || folder.len("a") > 1000);
    folder.start(line).finish(2, "a: cannot create: another run is writing that file");
    assert_all_are_refused(&folder, "another run is writing that file");
    first.signal("INT");
    first.finish(0, "");
    assert_eq!(folder.frames("a"), first.count("TX-packets:"));
}

#[test]
fn a_capture_that_is_being_read_can_be_read_again_but_not_written() {
    let folder = Folder::new();
    folder.start("cx-testpmd -a emu,gen=64,count=5000,tx_pcap=a").finish(0, "");
    let mut reader = folder.start("cx-testpmd -a emu,rx_pcap=a -- -i --control control");
    reader.wait_for("testpmd> ");
    assert_all_are_refused(&folder, "another run is using that file");
    folder.start("cx-testpmd -a emu,rx_pcap=a").finish(0, "RX-packets: 5000");
    folder.start("cx-testpmd -a emu,rx_pcap=a -- --command-trace hard").finish(2, "another run");
    reader.send("start\nwait\nquit\n");
    reader.finish(0, "RX-packets: 5000");
    folder.start("cx-testpmd -a emu,rx_pcap=a -- --command-trace hard").finish(2, "this run");
    assert_eq!(folder.frames("a"), 5000);
}

#[test]
fn a_run_writes_over_none_of_the_text_that_it_was_given() {
    for (option, text) in [
        ("--config", "format = 1\n"),
        ("--cmdline-file", "set burst 7\n"),
        ("--eth-peers-configfile", "02:00:00:00:00:09\n"),
    ] {
        let folder = Folder::new();
        folder.write("a", text);
        for (device, rest, status) in [
            ("emu,tx_pcap=a", "--duration 0.1", 2),
            ("emu", "--duration 0.1 --command-trace ./a", 2),
            ("emu", "-i <<END\ncapture 0 a\nEND", 1),
        ] {
            let line = format!("cx-testpmd -a {device} -- {option} a {rest}");
            folder.start(&line).finish(status, "this run already reads or writes");
            assert_eq!(folder.text("a"), text, "{line}");
        }
    }
    let folder = Folder::new();
    folder.write("a", "trace on a\n");
    folder.start("cx-testpmd -a emu -- -i <<END\nload a\nEND").finish(1, "this run already");
    assert_eq!(folder.text("a"), "trace on a\n");
}

#[test]
fn every_kind_of_output_is_held_until_its_run_is_killed() {
    let folder = Folder::new();
    let application = folder.start("cx-testpmd -a emu -- -i --control control");
    application.wait_for("testpmd> ");
    for (line, commands, words) in [
        ("cx-testpmd -a emu -- -i --command-trace a", "", "testpmd> "),
        ("cx-testpmd -a emu -- -i", "capture 0 a\n", "capturing to"),
        ("cx-testpmd -a emu -- -i", "trace on a\nset burst 7\n", "set to 7"),
        ("cx-tool attach control capture a", "", "capturing port"),
        ("cx-perf send-lat -d emu -p 0 --plot a", "", "waiting for a client"),
    ] {
        let mut holder = folder.start(line);
        if !commands.is_empty() {
            holder.send(commands);
        }
        holder.wait_for(words);
        folder.start("cx-tool info -d emu,tx_pcap=a").finish(2, "another run is writing");
    }
    folder.start("cx-tool info -d emu,tx_pcap=a").finish(0, "");
}

#[test]
fn devices_and_standard_streams_are_shared_and_a_fifo_joins_two_runs() {
    let folder = Folder::new();
    let line = "cx-testpmd -a emu,tx_pcap=/dev/null -- --command-trace /dev/stderr";
    let _first = folder.start(&format!("{line} -i 2>>log"));
    eventually("the trace", || folder.text("log").contains("CREATE_RQ"));
    folder.start(&format!("{line} --duration 0.01 2>>log")).finish(0, "");
    assert_eq!(folder.text("log").matches("INIT_HCA(0x102) INPUT").count(), 2);

    folder.make_fifo("fifo");
    let mut writer = folder.start("cx-testpmd -a emu,gen=64,count=5000,tx_pcap=fifo -- -i");
    let mut reader = folder.start("cx-testpmd -a emu,rx_pcap=fifo");
    writer.wait_for("testpmd> ");
    folder.start("cx-tool info -d emu,tx_pcap=fifo").finish(2, "another run is writing");
    writer.send("start\nwait\nquit\n");
    writer.finish(0, "");
    reader.finish(0, "RX-packets: 5000");
}
