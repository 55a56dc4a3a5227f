//! What comes out of each mode, profile and arrangement of queues.

use etherparse::{NetSlice, SlicedPacket, TransportSlice};

use crate::support::*;

#[test]
fn every_profile_forwards_a_capture_byte_for_byte() {
    let input = frames(3000);
    let folder = Folder::with_input(&input);
    for profile in ["cx6dx", "cx5", "cx4lx", "vf", "cx6dx-no-stream-isolation", "cx7"] {
        let report = folder.forward(&format!("profile={profile},mac={PORT_MAC}"), "", 0);
        assert_frames(&folder.frames("out.pcap"), &input, profile);
        assert_eq!(report.totals(), [3000, 0, 3000, 0]);
        assert!(report.out.contains("its rates are the model's"));
    }
}

#[test]
fn a_full_send_ring_on_a_late_card_loses_nothing() {
    let input = frames(2000);
    let folder = Folder::with_input(&input);
    for options in ["--txd 64 --burst 512", "--rxd=64 --txd=64 --no-vector", "--burst 1"] {
        folder.forward("timing=irregular,seed=7", options, 0);
        assert_frames(&folder.frames("out.pcap"), &input, options);
    }
}

#[test]
fn mac_and_macswap_change_the_addresses_and_nothing_else() {
    let input = frames(203);
    let folder = Folder::with_input(&input);
    for (options, destination) in [
        ("macswap", 0xbb),
        ("macswap --no-vector", 0xbb),
        ("mac", 0),
        ("mac --eth-peer=0,02:00:00:00:00:CC", 0xcc),
    ] {
        folder.forward(&format!("mac={PORT_MAC}"), &format!("--forward-mode {options}"), 0);
        let addresses = [2, 0, 0, 0, 0, destination, 2, 0, 0, 0, 0, 0xaa];
        let expected: Frames = input.iter().map(|it| [&addresses, &it[12..]].concat()).collect();
        assert_frames(&folder.frames("out.pcap"), &expected, options);
    }
}

#[test]
fn rxonly_counts_and_sends_nothing() {
    let folder = Folder::new();
    let line = "-a emu,gen=64,count=5000,tx_pcap=out.pcap -- --forward-mode=rxonly --rxq=3";
    assert_eq!(folder.run(line, 0).totals(), [5000, 0, 0, 0]);
    assert!(folder.frames("out.pcap").is_empty());
}

#[test]
fn txonly_builds_udp_frames_and_stops_though_its_input_never_drains() {
    let folder = Folder::with_input(&frames(200));
    let options = "--forward-mode=txonly --txpkts=100 --txq=2 --rxd=64 --duration=50";
    let device = format!("emu,rx_pcap=in.pcap,tx_pcap=out.pcap,mac={PORT_MAC}");
    let mut running = folder.start(&format!("-a {device} -- {options}"));
    running.wait_for_output("packet forwarding");
    eventually("frames", || folder.path("out.pcap").metadata().unwrap().len() > 1000);
    running.signal("INT");
    let (report, sent) = (running.finish(0), folder.frames("out.pcap"));
    report.assert_says_once("no input will end the run");
    assert_eq!(report.totals(), [0, 0, sent.len(), 0]);
    assert!(sent.iter().all(|frame| *frame == sent[0] && frame.len() == 100));
    assert_eq!(sent[0][..12], [2, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0xaa]);
    let packet = SlicedPacket::from_ethernet(&sent[0]).unwrap();
    let (Some(NetSlice::Ipv4(ip)), Some(TransportSlice::Udp(udp))) = (packet.net, packet.transport)
    else {
        panic!("not UDP in IPv4");
    };
    let ip = ip.header().to_header();
    assert_eq!((ip.source, ip.destination, ip.total_len), ([198, 18, 0, 1], [198, 18, 0, 2], 86));
    assert_eq!(ip.header_checksum, ip.calc_header_checksum());
    assert_eq!((udp.source_port(), udp.destination_port(), udp.length()), (9, 9, 66));
}

#[test]
fn any_numbers_of_queues_forward_every_frame_once() {
    let mut input = frames(2000);
    let folder = Folder::with_input(&input);
    input.sort();
    for (rxq, txq) in [(4, 4), (5, 2), (2, 3)] {
        let options = format!("--rxq {rxq} --txq {txq} --rxd 64");
        let report = folder.forward("", &options, 0);
        assert_eq!(report.out.matches("Forward Stats for RX Port").count(), txq.min(rxq));
        let mut sent = folder.frames("out.pcap");
        sent.sort();
        assert_frames(&sent, &input, &options);
    }
}

#[test]
fn ports_forward_in_pairs_and_an_odd_one_to_itself() {
    let (folder, all) = (Folder::new(), frames(3000));
    let inputs = [&all[..2500], &all[2500..2900], &all[2900..]];
    let mut line = String::new();
    for (port, input) in inputs.iter().enumerate() {
        folder.write(&format!("in{port}"), pcap::write(input));
        line += &format!(" -a emu,rx_pcap=in{port},tx_pcap=out{port}");
    }
    assert_eq!(folder.run(&line, 0).totals(), [3000, 0, 3000, 0]);
    for (output, source) in [("out0", 1), ("out1", 0), ("out2", 2)] {
        assert_frames(&folder.frames(output), inputs[source], output);
    }
}

#[test]
fn a_frame_that_is_too_long_is_counted_and_passes_with_a_larger_limit() {
    let mut input = frames(3);
    input[1].resize(7000, 1);
    let folder = Folder::with_input(&input);
    for profile in ["cx6dx", "vf"] {
        let report = folder.forward(&format!("profile={profile},mac={PORT_MAC}"), "", 0);
        assert_eq!((report.totals(), report.count("too long")), ([2, 1, 2, 0], 1), "{profile}");
        report.assert_says_once("--max-pkt-len");
    }
    folder.forward("", "--max-pkt-len=9000", 0);
    assert_frames(&folder.frames("out.pcap"), &input, "jumbo");
}

#[test]
fn a_capture_on_standard_output_moves_the_statistics_to_standard_error() {
    let input = frames(10);
    let folder = Folder::with_input(&input);
    let report = folder.run("-a emu,rx_pcap=in.pcap,tx_pcap=/dev/stdout", 0);
    report.assert_says_once("Accumulated forward statistics");
    assert_frames(&folder.frames("stdout"), &input, "stdout");
}
