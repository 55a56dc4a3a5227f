//! Bad usage, bad input and bad output.

use std::fs::File;

use crate::support::*;

#[test]
fn bad_usage_is_refused_before_any_file_is_touched() {
    let folder = Folder::new();
    for (arguments, words) in [
        ("-- --burst 0", "--burst is 0, and must be 1 to 512"),
        ("-- --rxq 0", "--rxq is 0"),
        ("-- --txq 18446744073709551615", "--txq is 18446744073709551615"),
        ("-- --rxd 0", "--rxd is 0"),
        ("-- --max-pkt-len 20", "--max-pkt-len is 20, and must be 86 to"),
        ("-- --txpkts 2000", "--txpkts is 2000, and must be 42 to 1518"),
        ("-- --nb-cores 5000", "--nb-cores is 5000"),
        ("-- --duration=-1", "number of seconds"),
        ("-- --forward-mode macswop", "macswap"),
        ("-- --eth-peer 1,02:00:00:00:00:01", "names port 1, and the last port is 0"),
        ("-- --eth-peer 0,nobody", "not a MAC address"),
        ("-- --rxqq 2", "--rxq"),
        ("--rxq 2", "--rxq belongs after `--`"),
        ("-- -l 0", "-l belongs before `--`"),
        ("-l 1023", "core 1023 does not exist"),
        ("-l 5-2", "backwards"),
        ("-a eth0", "expected a PCI address"),
        ("-a emu,gne=64", "unknown option"),
        ("-a emu,rx_pcap=missing.pcap", "missing.pcap"),
        ("-a ffff:ff:1f.7", "no such PCI function"),
        ("-a ffff:ff:1f.7 -a FFFF:FF:1F.7", "named twice"),
    ] {
        let report = folder.run(&format!("-a emu,tx_pcap=out.pcap {arguments}"), 2);
        assert!(report.notices.contains(words), "{arguments}: {}", report.notices);
        assert!(report.out.is_empty() && !folder.path("out.pcap").exists(), "{arguments}");
    }
}

#[test]
fn what_the_device_cannot_do_is_bad_usage() {
    for (options, words) in [("--rxq 60000", "on this device"), ("--max-pkt-len 20000", "port 0")] {
        Folder::new().run(&format!("-a emu -- {options}"), 2).assert_says_once(words);
    }
}

#[test]
fn help_covers_both_sides_of_the_separator() {
    let help = Folder::new().run("-- --help", 0).out;
    assert!(help.contains("--no-huge") && help.contains("--forward-mode"), "{help}");
    let version = Folder::new().run("--version", 0).out;
    assert_eq!(version, format!("cx-testpmd {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_capture_that_is_cut_off_is_named_and_its_whole_frames_are_kept() {
    let (folder, input) = (Folder::new(), frames(2000));
    let whole = pcap::write(&input);
    folder.write("in.pcap", &whole[..whole.len() - 10]);
    let report = folder.forward("timing=irregular", "", 1);
    report.assert_says_once("in.pcap");
    assert_eq!(report.totals(), [1999, 0, 1999, 0]);
    assert_frames(&folder.frames("out.pcap"), &input[..1999], "cut off");
}

#[test]
fn a_file_that_is_no_capture_is_named_and_costs_no_output() {
    let folder = Folder::new();
    folder.write("in.pcap", b"These are notes, and no capture at all.\n");
    folder.write("out.pcap", b"precious");
    folder.run("-a emu,tx_pcap=out.pcap -a emu,rx_pcap=in.pcap", 2).assert_says_once("in.pcap");
    assert_eq!(folder.read("out.pcap"), b"precious");
}

#[test]
fn an_output_that_is_an_input_is_refused() {
    let input = frames(5);
    let folder = Folder::with_input(&input);
    for line in [
        "-a emu,rx_pcap=in.pcap,tx_pcap=in.pcap",
        "-a emu,tx_pcap=./in.pcap -a emu,rx_pcap=in.pcap",
    ] {
        folder.run(line, 2).assert_says_once("same file");
        assert_eq!(folder.read("in.pcap"), pcap::write(&input));
    }
}

#[test]
fn a_full_disk_is_a_failure() {
    let folder = Folder::new();
    for input in ["gen=64,count=3", "gen=64"] {
        folder.run(&format!("-a emu,{input},tx_pcap=/dev/full"), 1).assert_says_once("/dev/full");
    }
    let full = File::create("/dev/full").unwrap();
    let report = folder.spawn(&mut command("-a emu,gen=64,count=3"), Some(full.into())).finish(1);
    report.assert_says_once("cannot write to standard output");
}
