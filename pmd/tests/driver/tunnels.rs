//! Offloads for tunnels: what the card says of those that it receives, and does inside those that it
//! sends.

use cxpmd::{Checksum, Error, FlowTarget, L3Type, L4Type, Packet, PortConfig, Rss, Tso, Tunnel};
use cxpmd_testkit::driver::rig::{Rig, refusal};
use cxpmd_testkit::driver::sketch::{Above, CUSTOMER, Sketch, TUNNELS};

use crate::flows::rule;
use crate::reference_matcher::hash;

use Checksum::{Bad, Good, Unknown};

/// Every kind over both versions, around TCP and UDP of both versions.
fn samples() -> impl Iterator<Item = (Tunnel, Sketch)> {
    let inner =
        |at: usize| Sketch::usual(at & 1 == 1, if at & 2 == 0 { Above::TCP } else { Above::Udp });
    let of = move |kind| (0..8).map(move |at| (kind, inner(at).inside(kind, at >= 4)));
    let bare = move |kind| (kind, inner(0).with(|it| it.macs = None).inside(kind, false));
    TUNNELS.into_iter().flat_map(of).chain([Tunnel::Gre, Tunnel::Geneve].map(bare))
}

fn version(frame: &Sketch) -> Option<L3Type> {
    Some(if frame.ends[0].is_ipv4() { L3Type::Ipv4 } else { L3Type::Ipv6 })
}

fn verdicts(packet: &Packet) -> [Checksum; 4] {
    [
        packet.ip_checksum(),
        packet.l4_checksum(),
        packet.inner_ip_checksum(),
        packet.inner_l4_checksum(),
    ]
}

/// The offsets of the inner IPv4 header's checksum, and of the inner TCP or UDP one.
fn inner_checksums(frame: &Sketch) -> (Option<usize>, usize) {
    let (inner, end) = (frame.inner().unwrap(), frame.headers_len());
    let (l4, checksum) = if inner.above == Above::Udp { (end - 8, 6) } else { (end - 20, 16) };
    (inner.ends[0].is_ipv4().then_some(l4 - 10), l4 + checksum)
}

fn flipped(frame: &Sketch, places: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let mut bytes = frame.bytes();
    places.into_iter().for_each(|at| bytes[at] ^= 0x55);
    bytes
}

#[test]
fn a_tunnel_gives_both_levels_of_type_and_checksum_in_every_format() {
    type Change = fn(&mut PortConfig);
    let formats: [(&str, Change); 7] = [
        ("", |_| {}),
        ("rxq_cqe_comp_en=0", |_| {}),
        ("mprq_en=1", |_| {}),
        ("profile=cx4lx", |_| {}),
        ("", |config| config.vector = false),
        ("", |config| config.timestamps = true),
        ("", |config| (config.scatter, config.mtu) = (true, 9000)),
    ];
    for (options, change) in formats {
        let mut rig = Rig::new(options, change);
        let plain = rig.receive_one(samples().next().unwrap().1.bytes()).unwrap().1;
        assert_eq!((plain.tunnel(), verdicts(&plain)), (None, [Good, Good, Unknown, Unknown]));
        rig.port.configure(|config| config.parse_tunnels = true).unwrap();
        let parsed: Vec<_> = rig.device.limits().tunnels().collect();
        // One frame, a few, and a run that the card compresses.
        for ((kind, frame), count) in samples().zip([1, 1, 3, 40, 1, 9].into_iter().cycle()) {
            let inner = frame.inner().unwrap();
            for packet in &rig.receive(&vec![frame.bytes(); count])[0] {
                let (outer, is_udp) = (packet.packet_type(), frame.protocol() == 17);
                assert_eq!((outer.l3, outer.l4), (version(&frame), is_udp.then_some(L4Type::Udp)));
                assert_eq!((packet.to_vec(), packet.mark()), (frame.bytes(), None));
                assert_eq!(
                    packet.tunnel().is_some(),
                    parsed.contains(&kind),
                    "{options} {frame:?}"
                );
                let Some(tunnel) = packet.tunnel() else { continue };
                assert_eq!(
                    (tunnel.kind, tunnel.id),
                    (kind, (kind != Tunnel::IpInIp).then_some(42))
                );
                assert_eq!(
                    (tunnel.len, tunnel.carries_ethernet),
                    (frame.outer_headers().len(), inner.macs.is_some())
                );
                let (found, l4) = (
                    packet.inner_packet_type().unwrap(),
                    if inner.above == Above::Udp { L4Type::Udp } else { L4Type::Tcp },
                );
                assert_eq!((found.l3, found.l4), (version(inner), Some(l4)));
                let checked = [frame.ends[0].is_ipv4(), is_udp, inner.ends[0].is_ipv4(), true];
                assert_eq!(verdicts(packet), checked.map(|is| if is { Good } else { Unknown }));
            }
        }
        drop(plain);
        rig.close();
    }
}

#[test]
fn a_wrong_checksum_is_blamed_on_its_own_header() {
    let mut rig = Rig::new("", |config| config.parse_tunnels = true);
    let frame = Sketch::usual(false, Above::TCP).inside(Tunnel::Vxlan, false);
    let (summed, (ip, l4)) = (frame.clone().with_outer_checksum(), inner_checksums(&frame));
    let fragment = frame.with(|it| it.innermost().is_fragment = true);
    for (bytes, expected) in [
        (summed.bytes(), [Good; 4]),
        (flipped(&frame, [24]), [Bad, Good, Good, Good]),
        (flipped(&summed, [40]), [Good, Bad, Good, Good]),
        (flipped(&frame, ip), [Good, Good, Bad, Good]),
        (flipped(&frame, [l4]), [Good, Good, Good, Bad]),
        (fragment.bytes(), [Good, Good, Good, Unknown]),
    ] {
        assert_eq!(verdicts(&rig.receive_one(bytes).unwrap().1), expected);
    }
    rig.close();
}

#[test]
fn inner_rss_hashes_a_tunnel_as_it_would_what_is_inside() {
    for profile in ["profile=cx6dx", "profile=cx4lx", "profile=vf"] {
        let mut rss = Rss::default();
        rss.inner = true;
        let mut rig =
            Rig::new(profile, |config| (config.rx_queues, config.rss) = (4, Some(rss.clone())));
        let (table, parsed) = (rig.port.rss_table(), Vec::from_iter(rig.device.limits().tunnels()));
        let icmp = Sketch::usual(true, Above::Icmp { kind: 128, code: 0 });
        let others =
            [icmp.clone().inside(Tunnel::Gre, false), icmp, Sketch::usual(false, Above::TCP)];
        for frame in samples().filter(|it| parsed.contains(&it.0)).map(|it| it.1).chain(others) {
            let ((queue, packet), expected) =
                (rig.receive_one(frame.bytes()).unwrap(), hash(&rss, &frame).unwrap());
            assert_eq!(
                (packet.rss_hash(), queue),
                (expected, table[expected as usize % table.len()]),
                "{frame:?}"
            );
        }
        rig.close();
    }
}

#[test]
fn vxlan_has_the_ports_that_it_is_given_and_rules_follow_them() {
    let mut rig = Rig::new("", |config| (config.rx_queues, config.rss) = (2, None));
    let on = |port| {
        Sketch::usual(false, Above::Udp)
            .inside(Tunnel::Vxlan, false)
            .with(|it| it.ends[1].set_port(port))
    };
    let queues =
        |rig: &mut Rig| [4789, 8472, 9999].map(|port| rig.receive_one(on(port).bytes()).unwrap().0);
    let any = rule(FlowTarget::Queue(1), |it| it.tunnel = Some(Tunnel::Vxlan));
    let one = rule(FlowTarget::Drop, |it| {
        (it.tunnel, it.dst_port) = (Some(Tunnel::Vxlan), Some(9999.into()))
    });
    rig.port.create_flow(&any).unwrap();
    assert_eq!(queues(&mut rig), [1, 0, 0]);
    assert!(
        refusal(rig.port.create_flow(&one)).contains("does not parse VXLAN; its ports are [4789]")
    );

    let add =
        |port: &mut cxpmd::Port| port.configure(|it| it.vxlan_ports = [4789, 8472].into()).unwrap();
    rig.between_commands(&[on(4789).bytes()], add, |arrived| assert_eq!(arrived[0].0, 1));
    assert_eq!(queues(&mut rig), [1, 1, 0]);
    assert_eq!(rig.receive_one(on(8472).bytes()).unwrap().1.tunnel().unwrap().kind, Tunnel::Vxlan);
    rig.port.configure(|it| it.vxlan_ports = [9999].into()).unwrap();
    assert_eq!(queues(&mut rig), [1, 0, 1]);

    rig.port.create_flow(&one).unwrap();
    for (ports, cause) in [
        (vec![], "flow rule 1 is in the way"),
        (vec![1, 2, 3, 9999], "this card takes 3"),
        (vec![6081], "cannot be VXLAN's"),
    ] {
        let why = refusal(rig.port.configure(|it| it.vxlan_ports = ports.into_iter().collect()));
        assert!(why.contains(cause), "{why}");
    }
    rig.close();

    let mut rig = Rig::new("profile=vf", |_| {});
    let refused = rig.port.configure(|it| it.vxlan_ports = [8472].into());
    assert!(matches!(refused, Err(Error::Unsupported(why)) if why.contains("vport_group_manager")));
    rig.close();
}

/// A packet of `frame` with wrong checksums, that asks for them all.
fn asking(rig: &Rig, kind: Tunnel, frame: &Sketch, cut: Option<usize>) -> Packet {
    let (ip, l4) = inner_checksums(frame);
    let bytes =
        flipped(frame, ip.into_iter().chain([l4]).chain(frame.ends[0].is_ipv4().then_some(24)));
    let mut pieces = bytes.chunks(cut.unwrap_or(2048)).map(|it| rig.pool.packet_from(it).unwrap());
    let mut packet = pieces.next().unwrap();
    pieces.for_each(|piece| packet.chain(piece));
    packet.request_ip_checksum();
    packet.request_inner_ip_checksum(kind);
    packet.request_inner_l4_checksum(kind);
    packet
}

#[test]
fn every_checksum_of_a_sent_tunnel_is_right_by_card_or_by_software() {
    for options in ["", "txq_mpw_en=0", "txq_inline_mpw=256", "profile=cx4lx", "profile=vf"] {
        let mut rig = Rig::new(options, |_| {});
        let odd_port = Sketch::usual(false, Above::TCP)
            .inside(Tunnel::Vxlan, false)
            .with(|it| it.ends[1].set_port(8472));
        let all: Vec<_> = samples().chain([(Tunnel::Vxlan, odd_port)]).collect();
        for (has_sum, cut, tag) in [
            (false, None, None),
            (true, None, None),
            (true, Some(37), None),
            (false, None, Some(7)),
        ] {
            let (mut packets, mut expected) = (Vec::new(), Vec::new());
            for (kind, frame) in all.iter().flat_map(|it| [it; 3]) {
                let frame =
                    if has_sum { frame.clone().with_outer_checksum() } else { frame.clone() };
                // The outer checksum is stale too.
                let stale = frame.with(|it| it.innermost().payload[0] ^= 1);
                let mut packet = asking(&rig, *kind, &stale, cut);
                let at = frame.headers_len();
                let mut segment = &mut packet;
                for _ in 0..cut.map_or(0, |len| at / len) {
                    segment = segment.next_mut().unwrap();
                }
                segment.data_mut()[cut.map_or(at, |len| at % len)] ^= 1;
                tag.into_iter().for_each(|tci| packet.request_vlan(tci));
                packets.push(packet);
                expected
                    .push(frame.with(|it| it.tags.extend(tag.map(|tci| [CUSTOMER, tci]))).bytes());
            }
            for (index, (sent, expected)) in rig.send(packets).iter().zip(&expected).enumerate() {
                assert_eq!(
                    sent,
                    expected,
                    "{options} {has_sum} {cut:?} {tag:?} {:?}",
                    all[index / 3]
                );
            }
        }
        // A ConnectX-4 Lx parses only GRE, and VXLAN on its own ports.
        let (stats, sent) = (rig.model.stats(), rig.tx[0].stats().packets);
        let by_card = if options == "profile=cx4lx" { 17 } else { all.len() };
        assert_eq!(
            (sent, stats.inner_checksums_offloaded),
            (12 * all.len() as u64, 12 * by_card as u64),
            "{options}"
        );
        rig.close();
    }
}

#[test]
fn an_outer_udp_checksum_can_be_asked_for_beside_either_inner_one() {
    let mut rig = Rig::new("", |_| {});
    let frame = Sketch::usual(false, Above::Udp).inside(Tunnel::Geneve, true);
    let (ip, l4) = inner_checksums(&frame);
    type Request = fn(&mut Packet, Tunnel);
    let requests: [(_, Request); 3] = [
        (ip.unwrap(), Packet::request_inner_ip_checksum),
        (l4, Packet::request_inner_l4_checksum),
        (l4, |packet, kind| assert!(packet.fill_inner_l4_checksum(kind))),
    ];
    for (wrong, request) in requests {
        let mut packet = rig.pool.packet_from(&flipped(&frame, [wrong])).unwrap();
        packet.request_l4_checksum();
        request(&mut packet, Tunnel::Geneve);
        assert_eq!(rig.send(vec![packet]), [frame.clone().with_outer_checksum().bytes()]);
    }
    rig.close();
}

fn long(frame: &Sketch) -> Sketch {
    frame.with(|it| it.innermost().payload = (0..2500).map(|at| at as u8).collect())
}

fn segmented(rig: &Rig, kind: Tunnel, frame: &Sketch) -> Packet {
    let mut packet = rig.pool.packet_from(&frame.bytes()).unwrap();
    packet.request_inner_tso(kind, Tso { header_len: frame.headers_len() as u16, mss: 1000 });
    packet
}

#[test]
fn tso_cuts_tcp_inside_each_tunnel() {
    let mut rig = Rig::new("", |_| {});
    for (kind, frame) in samples().filter(|it| it.1.inner().unwrap().above == Above::TCP) {
        let whole = long(&frame);
        let segment = |(index, payload): (u16, &[u8])| {
            let above = Above::Tcp {
                flags: 0x10,
                sequence: 1 + 1000 * u32::from(index),
                ack: 7,
                window: 1000,
            };
            let inner =
                |it: &mut Sketch| (it.id, it.above, it.payload) = (index, above, payload.into());
            frame.with(|it| (it.id, ()) = (index, inner(it.innermost()))).bytes()
        };
        let expected: Vec<_> =
            (0..).zip(whole.inner().unwrap().payload.chunks(1000)).map(segment).collect();
        // A UDP checksum would be wrong in every segment, so it goes.
        let given = if frame.protocol() == 17 { whole.with_outer_checksum() } else { whole };
        assert_eq!(rig.send(vec![segmented(&rig, kind, &given)]), expected, "{frame:?}");
    }
    rig.close();
}

#[test]
fn a_request_that_cannot_be_met_drops_its_packet_and_no_other() {
    let mut rig = Rig::new("profile=cx4lx", |_| {});
    let tcp = |kind| Sketch::usual(false, Above::TCP).inside(kind, false);
    let asks = |frame: Sketch, kind| {
        let mut packet = rig.pool.packet_from(&frame.bytes()).unwrap();
        packet.request_inner_l4_checksum(kind);
        packet
    };
    let mut with_outer = segmented(&rig, Tunnel::Vxlan, &long(&tcp(Tunnel::Vxlan)));
    with_outer.request_l4_checksum();
    let mut short_headers = segmented(&rig, Tunnel::Vxlan, &long(&tcp(Tunnel::Vxlan)));
    short_headers.request_inner_tso(Tunnel::Vxlan, Tso { header_len: 54, mss: 1000 });
    // Its payload makes UDP's header look like one of TCP, of the length that is stated.
    let udp = Sketch::usual(false, Above::Udp).with(|it| it.payload = vec![0x50; 2500]);
    let udp = udp.inside(Tunnel::Vxlan, false);
    let mut not_tcp = rig.pool.packet_from(&udp.bytes()).unwrap();
    let header_len = udp.headers_len() as u16 + 12;
    not_tcp.request_inner_tso(Tunnel::Vxlan, Tso { header_len, mss: 1000 });
    let packets = vec![
        not_tcp,
        asks(tcp(Tunnel::Gre), Tunnel::Vxlan),
        asks(Sketch::usual(false, Above::TCP), Tunnel::Gre),
        asks(Sketch::usual(false, Above::Sctp).inside(Tunnel::Vxlan, false), Tunnel::Vxlan),
        asks(tcp(Tunnel::Gre).with(|it| it.is_fragment = true), Tunnel::Gre),
        asks(tcp(Tunnel::Gre), Tunnel::Gre),
        segmented(&rig, Tunnel::Gre, &long(&tcp(Tunnel::Gre)).with_outer_checksum()),
        segmented(&rig, Tunnel::Geneve, &long(&tcp(Tunnel::Geneve))),
        with_outer,
        short_headers,
    ];
    assert_eq!(rig.send(packets), [tcp(Tunnel::Gre).bytes()]);
    assert_eq!(rig.tx[0].stats().bad_offload, 9);
    rig.close();
}
