//! IPv6 extension headers and fragments, in forwarding modes and in flow rules.

use crate::support::*;

const OPTIONS: &[u8] = include_bytes!("captures/ipv6-destination-options.pcap");
const SEGMENT_ROUTED: &[u8] = include_bytes!("captures/srv6.pcap");
const FRAGMENTS: [&[u8]; 2] = [
    include_bytes!("captures/ipv4-fragments.pcap"),
    include_bytes!("captures/ipv6-fragments.pcap"),
];
const BY_CARD: &str = "csum set udp hw 0; csum set tcp hw 0";

/// Whether the segment at `l4` sums up right, with the addresses at 22 and at `destination`.
fn is_right(frame: &[u8], destination: usize, protocol: u8, l4: usize) -> bool {
    let rest = [0, protocol, 0, (frame.len() - l4) as u8];
    let all = [&frame[22..38], &frame[destination..][..16], &rest, &frame[l4..]].concat();
    let words = all.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1]));
    words.sum::<u32>() % 0xffff == 0
}

#[test]
fn csum_mends_a_checksum_behind_destination_options() {
    let folder = Folder::with_input(&pcap::parse(OPTIONS));
    for setup in ["", BY_CARD] {
        let report = folder.forward_after("", &format!("set fwd csum; {setup}"), "");
        let sent = folder.frames("out.pcap");
        assert!(is_right(&sent[0], 38, 17, 62) && is_right(&sent[1], 38, 17, 54), "{setup}");
        assert_eq!(report.count("Bad-l4csum"), 2);
    }
}

#[test]
fn csum_sums_a_routed_packet_with_its_final_destination() {
    let right = pcap::parse(SEGMENT_ROUTED).remove(0);
    let mut wrong = right.clone();
    wrong[110] ^= 1;
    let folder = Folder::with_input(&[right.clone(), wrong]);
    for setup in ["", BY_CARD, "tso set 4 0"] {
        let setup = format!("set fwd csum; csum mac-swap off 0; {setup}");
        let report = folder.forward_after("", &setup, "");
        assert_eq!(report.count("Bad-l4csum"), 1, "{setup}");
        assert_eq!(folder.frames("out.pcap"), [right.clone(), right.clone()], "{setup}");
    }
}

#[test]
fn tuple_swap_finds_the_ports_and_keeps_a_right_checksum_right() {
    let folder = Folder::with_input(&[OPTIONS, SEGMENT_ROUTED].map(|it| pcap::parse(it).remove(0)));
    let report = folder.forward_after("", "set fwd 5tswap; set verbose 1", "");
    let sent = folder.frames("out.pcap");
    assert_eq!([&sent[0][62..66], &sent[1][94..98]], [[0x0f, 0xa1, 0x0f, 0xa0]; 2]);
    assert!(!is_right(&sent[0], 38, 17, 62) && is_right(&sent[1], 62, 6, 94));
    report.assert_shows(&["L4_UDP - l2_len=14 - l3_len=48", "L4_TCP - l2_len=14 - l3_len=80"]);
}

#[test]
fn rules_match_fragments_by_protocol_and_as_fragments_but_not_by_port() {
    let mut input = FRAGMENTS.map(pcap::parse).concat();
    assert_eq!(input.len(), 5);
    input.push(built!(ethernet().ipv4([1; 4], [2; 4], 9).udp(1, 53), 20));
    input.push(built!(ethernet().ipv6([1; 16], [2; 16], 9).udp(1, 53), 20));
    let folder = Folder::with_input(&input);
    let offsets = "fragment_offset spec 1 fragment_offset last 0x3fff fragment_offset mask 0x3fff";
    for (pattern, dropped) in [
        ("udp dst is 53", &[5, 6][..]),
        ("ipv6 proto is 17", &[2, 3, 4, 6]),
        (&format!("ipv4 {offsets}"), &[0, 1]),
        (&format!("ipv4 {offsets} / tcp"), &[]),
        ("ipv4 fragment_offset spec 0 fragment_offset mask 0x3fff", &[5]),
        ("ipv6 has_frag_ext is 1", &[2, 3, 4]),
        ("ipv6 has_frag_ext is 0", &[6]),
        ("ipv6 / ipv6_frag_ext next_hdr is 17", &[2, 3, 4]),
    ] {
        let rule =
            format!("flow create 0 ingress pattern eth / {pattern} / end actions drop / end");
        folder.forward_after("", &rule, "");
        let sent = folder.frames("out.pcap");
        let missing: Vec<_> = (0..input.len()).filter(|&at| !sent.contains(&input[at])).collect();
        assert_eq!(missing, dropped, "{pattern}");
    }
}

#[test]
fn a_rule_that_no_fragment_or_extension_could_match_is_refused() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu", "");
    for (pattern, words) in [
        ("ipv6 proto is 44", "extension header"),
        ("ipv6 proto is 0", "extension header"),
        ("ipv6 has_frag_ext is 1 / udp dst is 53", "no ports in a fragment"),
        ("ipv6 has_frag_ext is 0 / ipv6_frag_ext", "contradicts"),
        ("ipv4 / ipv6_frag_ext", "needs `ipv6`"),
        ("ipv4 fragment_offset is 0x2000", "only whether"),
        ("ipv4 fragment_offset spec 1 fragment_offset last 0x1fff", "only whether"),
    ] {
        let rule = format!("flow create 0 ingress pattern {pattern} / end actions drop / end");
        let notices = shell.ask(&rule).notices;
        assert!(notices.lines().last().is_some_and(|it| it.contains(words)), "{rule}: {notices}");
    }
}
