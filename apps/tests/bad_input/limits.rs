//! Sizes past their limits, in 2 GiB of memory. cx-perf's flags and peers have tests of their own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use crate::support::Folder;

const HUGE: &str = "4000000000";
#[rustfmt::skip]
const SIZES: [&str; 13] = [
    "rxq", "txq", "rxd", "txd", "burst", "nb-cores", "nb-ports", "max-pkt-len", "mbuf-size",
    "total-num-mbufs", "mbcache", "txpkts", "flowgen-flows",
];
/// The start of each program's line, up to its device.
const WITH_DEVICE: [&str; 5] = [
    "cx-testpmd -a",
    "cx-perf send-lat --local --loopback -d",
    "cx-tool info -d",
    "cx-tool selftest -d",
    "cx-emu --vfio-user nic",
];

#[test]
fn a_huge_setting_is_refused_as_a_flag_and_as_a_key() {
    let folder = Folder::new();
    for name in SIZES {
        let words = format!("{name} is {HUGE}, and must be");
        folder.run(&format!("cx-testpmd -a emu -- --{name}={HUGE}")).assert_fails(2, &words, name);
        folder.write("file", format!("{name} = {HUGE}"));
        let run = folder.run("cx-testpmd -a emu --config file");
        run.assert_fails(2, &format!("file:1: {words}"), name);
    }
    for (options, words) in [
        (format!("-l 0-{HUGE}"), "below 1024"),
        (format!("--lcores {}0", "0-1023,".repeat(10_000)), "over 2048 times"),
        ("-a emu ".repeat(257), "257 ports are named, and the most is 256"),
    ] {
        folder.run(&format!("cx-testpmd {options} --no-pci")).assert_fails(2, words, &options);
    }
}

#[test]
fn a_huge_number_in_a_device_string_is_refused_by_every_program() {
    let folder = Folder::new();
    let keys = "gen vlan roce_mtu max_qp rxqs_min_mprq txqs_min_inline txq_inline_mpw \
                mprq_log_stride_num mprq_log_stride_size loss dc_max_reads";
    let lines = keys.split(' ').zip(WITH_DEVICE.iter().cycle());
    for (key, program) in lines.chain(WITH_DEVICE.iter().map(|program| ("max_qp", program))) {
        let line = format!("{program} emu,{key}={HUGE}");
        folder.run(&line).assert_fails(2, &format!("{key}={HUGE}"), &line);
    }
    let line = format!("cx-tool info -d emu{}", ",".repeat(1 << 16));
    folder.run(&line).assert_fails(2, "over 65536 bytes long", &line);
}

#[test]
fn a_huge_number_in_the_shell_is_refused_and_the_next_command_runs() {
    let commands = [
        "set burst N",
        "set txpkts N",
        "set nbcore N",
        "set corelist 0-N",
        "start tx_first N",
        "port config all rxq N",
        "port config all txd N",
        "port config all max-pkt-len N",
        "port config mtu 0 N",
        "port config 0 rss reta (N,0)",
        "show rxq info 0 N",
        "tso set N 0",
        "flow create 0 ingress pattern end actions queue index N / end",
        "capture 0 /dev/null snaplen N",
        "dct create 0 count N",
        "dct create 0 size N",
        "dci create 0 streams N",
        "dci write 0 0 size N",
    ];
    let folder = Folder::new();
    let huge = commands.join("\n").replace('N', HUGE);
    folder
        .write("script", format!("dct create 0\ndci create 0\nport stop 0\n{huge}\nport start 0"));
    let run = folder.run("cx-testpmd -a emu -- -i <script");
    for (command, number) in commands.iter().zip(4..) {
        run.assert_fails(1, &format!("line {number}: "), command);
    }
    run.assert_fails(1, &format!(" {} command(s) failed", commands.len()), "the count");
}

#[test]
fn a_huge_or_endless_text_is_refused() {
    let folder = Folder::new();
    let run = |options: &str, text: String| {
        folder.write("file", text);
        folder.run(&format!("cx-testpmd -a emu -- {options}"))
    };
    let list = |item: &str, count| format!("[\n{}]", format!("{item},\n").repeat(count));
    for (options, text, words) in [
        ("--config /dev/zero", String::new(), "over 16 MiB long"),
        ("--cmdline-file file", "\n".repeat(250_001), "over 250000 lines"),
        ("--cmdline-file file", "x".repeat(65_537), "over 65536 bytes long"),
        ("--config file", format!("a = {}", "[\n".repeat(100_000)), "file:"),
        ("--config file", format!("txpkts = {}", list("64", 30_000)), "over 65536 bytes long"),
        (
            "--config file",
            format!("commands = {}", list(r#""\n\n\n\n\n\n""#, 50_000)),
            "over 250000",
        ),
    ] {
        run(options, text).assert_fails(2, words, words);
    }
    run("-i <file", "x".repeat(65_537)).assert_fails(1, "over 65536 bytes long", "a pipe");
    run("--cmdline-file file --duration 60", "load file\n".repeat(30) + "quit").assert_fails(
        1,
        " 30 command(s) failed",
        "a script that loads itself",
    );
}

#[test]
fn a_record_that_claims_4_gib_is_refused() {
    let folder = Folder::new();
    let classic = [0xa1b2_c3d4, 0x0004_0002, 0, 0, !0, 1, 0, 0, !0, !0];
    let section = [0x0a0d_0d0a, 28, 0x1a2b_3c4d, 1, !0, !0, 28, 1, 20, 1, 0, 20];
    for words in [classic.to_vec(), [&section[..], &[6, !3]].concat()] {
        folder.write("in", words.iter().flat_map(|it: &u32| it.to_le_bytes()).collect::<Vec<_>>());
        let run = folder.run("cx-testpmd -a emu,rx_pcap=in");
        run.assert_fails(1, "a record claims 42949672", "rx_pcap");
    }
}

#[test]
fn what_is_within_the_limits_but_not_the_memory_is_an_error() {
    let folder = Folder::new();
    for line in [
        "cx-testpmd -a emu -- --rxq=256 --rxd=32768",
        "cx-testpmd -a emu -- --total-num-mbufs=67108864",
    ] {
        folder.run(line).assert_fails(1, "bytes of memory", line);
    }
}

#[test]
#[ignore = "fills 2 GiB of memory"]
fn a_payload_that_does_not_fit_the_memory_is_an_error() {
    let line = "cx-perf write-lat -d emu --local -s 256M --verify --timeout 100";
    Folder::new().run(line).assert_fails(1, "bytes of memory", line);
}

#[test]
fn a_table_without_end_is_refused() {
    let folder = Folder::new();
    let listener = UnixListener::bind(folder.path("control")).unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().next();
        let data = [&[1, 0, 1, 0, 0][..], &[b'x'; 1 << 16]].concat();
        while stream.write_all(&data).is_ok() {}
    });
    folder.run("cx-tool attach control").assert_fails(1, "over 16 MiB long", "attach");
}
