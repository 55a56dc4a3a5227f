//! `--config`.

use std::net::Ipv4Addr;
use std::time::Duration;

use cxpmd::RssFields;
use cxpmd_apps::testpmd::Topology;
use cxpmd_apps::testpmd::modes::Mode;

use crate::command_lines::parse;
use crate::support::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/testpmd/formats/format-1.toml");

#[test]
fn format_1_means_what_it_always_did() {
    let it = parse(&format!("--config {FORMAT_1}"));
    let cores: Vec<_> = it.cores.iter().map(|core| (core.id, core.cpu)).collect();
    assert_eq!(cores, [(0, 0), (1, 0), (2, 0), (3, 0)]);
    assert_eq!((it.main_core, &it.core_list, it.forwarding_cores), (Some(3), &Some(vec![1, 2]), 1));
    let devices: Vec<_> = it.devices.iter().map(|device| device.address()).collect();
    assert_eq!(devices, ["3b:00.0".parse().ok(), None]);
    assert_eq!(it.blocked, ["3b:00.1".parse().unwrap()]);
    assert_eq!([it.peer(0).0[5], it.peer(1).0[5]], [0, 0xab]);
    assert_eq!((&it.port_list, it.forwarding_ports), (&Some(vec![1, 0]), Some(2)));
    assert_eq!((it.mode, it.topology, it.rss), (Mode::TupleSwap, Topology::Chained, RssFields::IP));
    assert!(it.no_huge && it.interactive && it.auto_start && it.tx_first && it.record_cycles);
    assert!(it.scatter && it.timestamps && it.strip_vlan && it.filter_vlan && it.multi_flow);
    assert!(!(it.no_pci || it.vector || it.start_ports || it.flush_flows));
    assert!(it.offloads.ip_checksum && !it.offloads.udp_checksum);
    assert_eq!([it.duration, it.stats_period], [2500, 1000].map(Duration::from_millis).map(Some));
    assert_eq!(
        [it.rx_queues, it.tx_queues, it.rx_descriptors, it.tx_descriptors],
        [2, 3, 2048, 512]
    );
    assert_eq!([it.burst, it.max_packet_len, it.flows], [64, 9018, 16]);
    assert_eq!([it.buffer_size, it.buffers, it.buffer_cache], [4096, 65536, 128].map(Some));
    assert_eq!((&it.tx_segments[..], it.tx_udp_ports), (&[64, 128][..], (7, 8)));
    assert_eq!(it.tx_addresses, (Ipv4Addr::new(198, 19, 0, 1), Ipv4Addr::new(198, 19, 0, 2)));
    assert_eq!(it.metrics.as_deref(), Some("127.0.0.1:9100"));
    assert_eq!(
        [it.control, it.command_trace],
        ["control.sock", "trace.txt"].map(|it| Some(it.into()))
    );
    assert!(it.script.iter().map(|line| &line.text).eq(["set verbose 1", "start"]));
}

#[test]
fn flags_win_wherever_they_stand() {
    let it =
        parse(&format!("-a emu -l 0 -- --rxq 7 --portmask 1 --config {FORMAT_1} --disable-rss"));
    assert_eq!((it.devices.len(), it.cores.len(), it.rx_queues, it.tx_queues), (1, 1, 7, 3));
    assert_eq!((it.port_list, it.forwarding_ports, it.rss), (Some(vec![0]), None, RssFields::NONE));
    assert!(it.peers.is_empty());
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "\u{feff}# é\r\nforward-mode =\u{a0}'mac'\r\n[[port]]\r\n\
                device = 'EMU,rx_pcap=in.pcap,tx_pcap=out.pcap'\r\neth-peer = '02:00:00:00:00:CD'\r\n";
    let folder = Folder::with_input(&frames(1));
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        folder.write("a.toml", &bytes);
        folder.run("--config a.toml", 0);
        assert_eq!(folder.frames("out.pcap")[0][..6], [2, 0, 0, 0, 0, 0xcd]);
    }
}

#[test]
fn a_fault_is_reported_with_file_line_and_cause() {
    for (text, words) in [
        ("brust = 1", "2: unknown key `brust`; did you mean `burst`?"),
        ("burst = 0", "2: burst is 0, and must be 1 to 512"),
        ("burst = -1", "2: burst: \"-1\" is not a whole number"),
        ("burst = true", "2: burst: expected a number or a string, not this boolean"),
        ("burst = ", "2: "),
        ("no-huge = 'yes'", "2: no-huge: expected true or false"),
        ("forward-mode = mac", "in `forward-mode = mac`"),
        ("forward-mode = 'max'", "did you mean `mac`"),
        ("nb-cores = 1\nnb_cores = 1", "3: nb-cores: given twice"),
        ("cores = 0\nlcores = '0'", "3: `lcores` contradicts `cores`"),
        ("cores = [1023]", "2: core 1023 does not exist"),
        ("portmask = 10", "2: portmask: a mask is hexadecimal: write 0x10"),
        ("portlist = [4]", "2: portlist names port 4"),
        ("total-num-mbufs = 9", "2: total-num-mbufs is 9, and must be at least"),
        ("enable-hw-qinq-strip = true", "2: enable-hw-qinq-strip: not supported"),
        ("later = 1\nformat = 2", "3: format: this release reads format 1, and the file is of 2"),
        ("commands = 'start'", "2: commands: expected a list"),
        ("[port]\ndevice = 'emu'", "2: port: each port is a table under [[port]]"),
        ("[[port]]", "2: this port has no `device`"),
        ("[[port]]\ndevice = 'emu,gne=1'", "3: device: "),
        ("[[port]]\ndevice = 'emu'\nrxq = 2", "4: rxq: this holds for all ports"),
        ("[[port]]\ndevcie = 'emu'", "3: unknown key `devcie`; did you mean `device`?"),
    ] {
        let folder = Folder::new();
        folder.write("a.toml", format!("# A comment\r\n{text}\r\n").as_bytes());
        let report = folder.run("-a emu --config a.toml", 2);
        report.assert_says_once("cx-testpmd: a.toml:");
        report.assert_says_once(words);
    }
}
