//! The modes that look into frames or make them, against frames that another library built.

use cxpmd_testkit::bytes::padded;
use etherparse::{ArpHardwareId, ArpOperation, ArpPacket, EtherType, PacketBuilder, VlanId};

use crate::support::*;

const NEAR: [u8; 4] = [198, 18, 0, 1];
const FAR: [u8; 4] = [198, 18, 0, 2];

fn reply() -> etherparse::PacketBuilderStep<etherparse::Ethernet2Header> {
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, 0xaa], [2, 0, 0, 0, 0, 0xbb])
}

#[test]
fn tuple_swap_gives_the_frames_of_the_other_direction() {
    let tag = VlanId::try_new(7).unwrap();
    let folder = Folder::with_input(&[
        built!(ethernet().ipv4(NEAR, FAR, 9).udp(1, 2), 30),
        built!(ethernet().single_vlan(tag).ipv6([1; 16], [2; 16], 9).tcp(3, 4, 5, 6), 30),
        built!(ethernet().ipv4(NEAR, FAR, 9).icmpv4_echo_request(1, 2), 30),
    ]);
    folder.forward("", "--forward-mode 5tswap", 0);
    let expected = [
        built!(reply().ipv4(FAR, NEAR, 9).udp(2, 1), 30),
        built!(reply().single_vlan(tag).ipv6([2; 16], [1; 16], 9).tcp(4, 3, 5, 6), 30),
        built!(reply().ipv4(FAR, NEAR, 9).icmpv4_echo_request(1, 2), 30),
    ];
    assert_eq!(folder.frames("out.pcap"), expected);
}

#[test]
fn icmpecho_answers_arp_and_pings_and_nothing_else() {
    let arp =
        |headers: etherparse::PacketBuilderStep<_>, operation, from: [&[u8]; 2], to: [&[u8]; 2]| {
            let (link, kind) = (ArpHardwareId::ETHERNET, EtherType::IPV4);
            let message =
                ArpPacket::new(link, kind, operation, from[0], from[1], to[0], to[1]).unwrap();
            let mut frame = Vec::new();
            etherparse::PacketBuilderStep::<etherparse::Ethernet2Header>::arp(headers, message)
                .write(&mut frame)
                .unwrap();
            padded(frame)
        };
    let (asker, port): (&[u8], &[u8]) = (&[2, 0, 0, 0, 0, 0xbb], &[2, 0, 0, 0, 0, 0xaa]);
    let everyone = PacketBuilder::ethernet2([2, 0, 0, 0, 0, 0xbb], [0xff; 6]);
    let folder = Folder::with_input(&[
        arp(everyone, ArpOperation::REQUEST, [asker, &NEAR], [&[0; 6], &FAR]),
        arp(ethernet(), ArpOperation::REPLY, [asker, &NEAR], [port, &FAR]),
        built!(ethernet().ipv4(NEAR, FAR, 9).udp(1, 2), 30),
        built!(ethernet().ipv4(NEAR, FAR, 9).icmpv4_echo_reply(1, 2), 31),
        built!(ethernet().ipv4(NEAR, FAR, 9).icmpv4_echo_request(1, 2), 31),
        built!(ethernet().ipv4(NEAR, [224, 0, 0, 1], 9).icmpv4_echo_request(0, 0), 0),
    ]);
    folder.forward(&format!("mac={PORT_MAC}"), "--forward-mode icmpecho", 0);
    let expected = [
        arp(reply(), ArpOperation::REPLY, [port, &FAR], [asker, &NEAR]),
        built!(reply().ipv4(FAR, NEAR, 9).icmpv4_echo_reply(1, 2), 31),
        padded(built!(reply().ipv4(FAR, NEAR, 9).icmpv4_echo_reply(0, 0), 0)),
    ];
    assert_eq!(folder.frames("out.pcap"), expected);
}

#[test]
fn csum_counts_and_mends_bad_checksums_in_software_or_on_the_card() {
    let good = [
        padded(built!(ethernet().ipv4(NEAR, FAR, 9).udp(1, 2), 3)),
        built!(ethernet().ipv4(NEAR, FAR, 9).tcp(1, 2, 3, 4), 1201),
        built!(ethernet().ipv6([1; 16], [2; 16], 9).udp(1, 2), 999),
    ];
    let mut bad = good.clone();
    for (frame, at) in [(0, 24), (1, 50), (2, 60)] {
        bad[frame][at] ^= 0x55;
    }
    let folder = Folder::with_input(&bad);
    let by_card = "csum set ip hw 0; csum set udp hw 0; csum set tcp hw 0";
    // Buffers of an odd length put the words of later segments out of step.
    for (options, setup) in [("", ""), ("", by_card), ("--enable-scatter --mbuf-size 639", "")] {
        let report = folder.forward_after(
            options,
            &format!("set fwd csum; csum mac-swap off 0; {setup}"),
            "",
        );
        assert_eq!(folder.frames("out.pcap"), good, "{options} {setup}");
        assert_eq!([report.count("Bad-ipcsum"), report.count("Bad-l4csum")], [1, 2]);
    }
}

#[test]
fn csum_has_long_tcp_packets_segmented() {
    let whole = built!(ethernet().ipv4(NEAR, FAR, 9).tcp(1, 2, 1000, 4), 1400);
    let folder = Folder::with_input(std::slice::from_ref(&whole));
    folder.forward_after("", "set fwd csum; tso set 500 0", "");
    let sent = folder.frames("out.pcap");
    assert_eq!(sent.iter().map(|frame| frame.len() - 54).collect::<Vec<_>>(), [500, 500, 400]);
    assert_eq!(sent.iter().flat_map(|frame| frame[54..].to_vec()).collect::<Vec<_>>(), whole[54..]);
}

#[test]
fn no_mode_trips_over_malformed_frames() {
    let sound = [
        built!(ethernet().ipv4(NEAR, FAR, 9).tcp(1, 2, 3, 4), 6),
        built!(ethernet().ipv4(NEAR, FAR, 9).icmpv4_echo_request(1, 2), 18),
        built!(ethernet().ipv6([1; 16], [2; 16], 9).udp(1, 2), 0),
    ];
    let mut input = vec![[0x81, 0].repeat(30)];
    for (frame, at) in sound.iter().flat_map(|frame| (12..60).map(move |at| (frame, at))) {
        for byte in [0, 1, 0x45, 0x4b, 0x4f, 0x60, 0xff] {
            input.push([&frame[..at], &[byte], &frame[at + 1..]].concat());
        }
    }
    let folder = Folder::with_input(&input);
    for setup in ["set fwd 5tswap; set verbose 3", "set fwd icmpecho", "set fwd csum; tso set 1 0"]
    {
        assert_eq!(folder.forward_after("", setup, "").count("RX-packets"), input.len());
    }
}

#[test]
fn tx_first_sends_frames_as_the_options_shape_them() {
    let folder = Folder::new();
    let options = "--tx-ip 198.19.0.1,198.19.0.2 --tx-udp 7,8 --txpkts 20,30,50 --burst 5";
    let port = format!("-a emu,tx_pcap=out.pcap,mac={PORT_MAC}");
    let setup = "set eth-peer 0 02:00:00:00:00:bb; set fwd rxonly; start tx_first 3";
    assert_eq!(folder.shell(&port, options, setup, 0).totals(), [0, 0, 15, 0]);
    let mut expected = built!(reply().ipv4([198, 19, 0, 1], [198, 19, 0, 2], 64).udp(7, 8), 58);
    // It differs in "don't fragment", and so in the IP checksum, and has no UDP checksum.
    (expected[20], expected[24]) = (0, expected[24] + 0x40);
    expected[40..].fill(0);
    assert_frames(&folder.frames("out.pcap"), &vec![expected; 15], "chained");

    folder.shell(&port, "--txonly-multi-flow --burst 100 --tx-first -a", "", 0);
    let ports: Vec<_> = folder.frames("out.pcap").iter().map(|frame| frame[34]).collect();
    assert_eq!(ports, (0xc0..=0xff).cycle().take(100).collect::<Vec<_>>());
}

#[test]
fn flowgen_goes_round_its_flows_and_drops_its_input() {
    let folder = Folder::with_input(&frames(500));
    let report =
        folder.forward("", "--forward-mode flowgen --flowgen-flows 300 --txpkts 100 --rxd 64", 0);
    let sent = folder.frames("out.pcap");
    assert_eq!(report.totals(), [500, 0, sent.len(), 0]);
    assert!(!sent.is_empty());
    for (frame, flow) in sent.iter().zip((0..300_u16).cycle()) {
        let (ip, _) = etherparse::Ipv4Header::from_slice(&frame[14..]).unwrap();
        assert_eq!((frame.len(), ip.destination), (96, [10, 253, (flow >> 8) as u8, flow as u8]));
        assert_eq!(ip.header_checksum, ip.calc_header_checksum());
    }
}

#[test]
fn frames_that_cannot_be_built_or_sent_are_refused_at_the_start() {
    let commands = "set fwd txonly; set txpkts 3000; start; port config mtu 0 9000; start";
    let report = Folder::new().shell("-a emu", "--enable-scatter", commands, 1);
    report.assert_says_once("txpkts is 3000, and must be 42 to 1518 in txonly mode");
    report.assert_says_once("txpkts needs 3000 bytes in one buffer, and a buffer holds 2048");
}
