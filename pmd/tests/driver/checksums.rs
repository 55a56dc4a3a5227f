//! Checksums where a card cannot be relied on: behind routes, in tunnels and in fragments.

use cxpmd::{Checksum, Packet, Tso};
use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::driver::frames::{Transport, between, udp};
use cxpmd_testkit::driver::rig::Rig;

const IPV6_END: usize = 54;

pub fn to(target: &str, transport: Transport) -> Vec<u8> {
    let source = if target.starts_with('[') { "[fd00::1]:1" } else { "10.0.0.1:1" };
    between(source.parse().unwrap(), target.parse().unwrap(), transport, &[7; 41])
}

/// Puts an extension header of `kind`, given from its second byte on, after the IPv6 header.
fn extended(mut frame: Vec<u8>, kind: u8, header: &[u8]) -> Vec<u8> {
    let next = std::mem::replace(&mut frame[20], kind);
    frame.splice(IPV6_END..IPV6_END, [&[next], header].concat());
    let len = (frame.len() - IPV6_END) as u16;
    frame[18..20].copy_from_slice(&len.to_be_bytes());
    frame
}

/// An IPv6 frame on its way to its destination through another node.
fn routed(mut frame: Vec<u8>, kind: u8) -> Vec<u8> {
    let (last, via) = (frame[38..IPV6_END].to_vec(), [0xfe; 16]);
    frame[38..IPV6_END].copy_from_slice(&via);
    let list = if kind == 4 { [&last[..], &via] } else { [&[0xfd; 16], &last[..]] }.concat();
    extended(frame, 43, &[&[4, kind, 1, 1, 0, 0, 0], &list[..]].concat())
}

/// The same by IPv4's loose source route.
fn source_routed(mut frame: Vec<u8>) -> Vec<u8> {
    let last = frame[30..34].to_vec();
    frame[30..34].fill(9);
    frame.splice(34..34, [&[1, 0x83, 7, 4], &last[..]].concat());
    (frame[14], frame[17]) = (0x47, frame[17] + 8);
    frame
}

/// Frames with right checksums. Each ends in 41 bytes of payload.
pub fn unusual() -> Vec<Vec<u8>> {
    let [tcp, udp] = [Transport::Tcp, Transport::Udp].map(|it| to("[fd00::2]:2", it));
    let mut away = udp.clone();
    away[22..38].fill(0xfc);
    let home = [&[2, 1, 2, 0, 0, 0xc9, 16], &udp[22..38]].concat();
    vec![
        routed(tcp.clone(), 4),
        extended(routed(udp.clone(), 0), 0, &[0, 1, 4, 0, 0, 0, 0]),
        extended(udp.clone(), 60, &[0, 1, 4, 0, 0, 0, 0]),
        extended(away, 60, &home),
        extended(tcp, 51, &[1; 11]),
        source_routed(to("10.0.0.2:2", Transport::Udp)),
    ]
}

/// With its TCP or UDP checksum spoilt.
pub fn spoilt(mut frame: Vec<u8>) -> Vec<u8> {
    let end = frame.len() - 41;
    let is_udp = frame[end - 4..end - 2] == [0, 49];
    frame[end - if is_udp { 2 } else { 4 }] ^= 0x55;
    frame
}

fn asking(rig: &Rig, frame: &[u8], piece_len: usize) -> Packet {
    let mut pieces = frame.chunks(piece_len).map(|piece| rig.pool.packet_from(piece).unwrap());
    let mut packet = pieces.next().unwrap();
    pieces.for_each(|piece| packet.chain(piece));
    packet.request_l4_checksum();
    packet
}

#[test]
fn a_right_checksum_is_never_called_bad_and_a_wrong_one_never_good() {
    let mut rig = Rig::new("", |_| {});
    let mut verdict = |frame| rig.receive_one(frame).unwrap().1.l4_checksum();
    let right: Vec<_> = unusual().into_iter().map(&mut verdict).collect();
    let wrong: Vec<_> = unusual().into_iter().map(spoilt).map(&mut verdict).collect();
    let [good, bad, unknown] = [Checksum::Good, Checksum::Bad, Checksum::Unknown];
    // The card finds no TCP behind an authentication header.
    assert_eq!(right, [good, good, good, good, unknown, good]);
    assert_eq!(wrong, [bad, bad, bad, bad, unknown, bad]);
    assert_eq!(verdict(routed(to("[fd00::2]:2", Transport::Udp), 253)), unknown);
    rig.close();
}

#[test]
fn a_checksum_that_neither_the_card_nor_software_can_check_is_unknown() {
    let mut rig = Rig::new("", |_| {});
    let mut cut = rig.receive_one(udp(200, 1)[..100].to_vec()).unwrap().1;
    assert_eq!([cut.ip_checksum(), cut.l4_checksum()], [Checksum::Good, Checksum::Unknown]);
    cut.trim_front(14).unwrap();
    assert_eq!([cut.ip_checksum(), cut.l4_checksum()], [Checksum::Unknown; 2]);
    drop(cut);
    rig.close();
}

#[test]
fn a_request_is_met_behind_any_header_however_the_packet_is_cut() {
    for profile in ["cx6dx", "cx4lx"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        for piece_len in [2000, 61, 7] {
            let ask = |frame| asking(&rig, &spoilt(frame), piece_len);
            let packets = unusual().into_iter().map(ask).collect();
            assert_eq!(rig.send(packets), unusual(), "{profile} {piece_len}");
        }
        rig.close();
    }
}

#[test]
fn a_request_that_cannot_be_met_is_dropped_and_counted() {
    let plain = udp(100, 1);
    let edited = |at: usize, byte| [&plain[..at], &[byte], &plain[at + 1..]].concat();
    let tunnel = [&edited(23, 4)[..16], &[0, 106], &edited(23, 4)[18..34]].concat();
    let frames = [
        to("10.0.0.2:2", Transport::Icmp),
        to("[fd00::2]:2", Transport::Icmp),
        [&tunnel, &plain[14..]].concat(),
        // A fragment, a datagram that is cut short, and ARP's type.
        edited(20, 0x20),
        plain[..80].to_vec(),
        edited(13, 6),
        routed(to("[fd00::2]:2", Transport::Udp), 253),
    ];
    for options in ["profile=cx6dx", "profile=cx4lx", "txq_inline_mpw=256"] {
        let mut rig = Rig::new(options, |_| {});
        let mut packets = Vec::new();
        for (frame, piece_len) in frames.iter().flat_map(|it| [(it, 2000), (it, 50)]) {
            packets.extend([asking(&rig, frame, piece_len), asking(&rig, &plain, piece_len)]);
        }
        let mut wrapped = asking(&rig, &plain, 2000);
        wrapped.prepend(20).unwrap();
        wrapped.data_mut()[..34].copy_from_slice(&tunnel);
        let mut cut = rig.pool.packet_from(&unusual()[0]).unwrap();
        cut.request_tso(Tso { header_len: 114, mss: 10 });
        packets.extend([wrapped, cut]);
        assert_eq!(rig.send(packets), vec![plain.clone(); 14], "{options}");
        assert_eq!(rig.tx[0].stats().bad_offload, 16);
        rig.close();
    }
}

#[test]
fn a_request_may_come_before_the_headers_and_one_for_ip_alone_drops_nothing() {
    let mut rig = Rig::new("", |_| {});
    let (frame, ping) = (to("10.0.0.2:2", Transport::Udp), to("[fd00::2]:2", Transport::Icmp));
    let mut early = asking(&rig, &vec![0; frame.len()], 2000);
    early.data_mut().copy_from_slice(&spoilt(frame.clone()));
    let mut other = rig.pool.packet_from(&ping).unwrap();
    other.request_ip_checksum();
    assert_eq!(rig.send(vec![early, other]), [padded(frame), ping]);
    assert_eq!(rig.model.stats().checksums_offloaded, 1);
    rig.close();
}
