//! Addresses, the headers that they give packets, neighbours, and Ethernet beside RDMA.

use std::net::IpAddr;

use cxpmd::emu::{Pace, wire};
use cxpmd::rdma::{Access, DcEndpoint, Path, RcConfig, Request};
use cxpmd::{Burst, MacAddress, PortConfig};
use etherparse::{LinkExtSlice, NetSlice, SlicedPacket, TransportSlice};

use crate::rig::*;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// The VLAN and priority, traffic class, hop limit and destination.
type Headers = (Option<(u16, u8)>, u8, u8, IpAddr);

/// `None` unless it is a RoCE frame.
fn headers(frame: &[u8]) -> Option<Headers> {
    let packet = SlicedPacket::from_ethernet(frame).unwrap();
    let Some(TransportSlice::Udp(udp)) = packet.transport else { return None };
    assert!(udp.destination_port() == 4791 && udp.source_port() >= 0xc000);
    let tag = packet.link_exts.first().map(|tag| {
        let LinkExtSlice::Vlan(tag) = tag else { panic!("{tag:?}") };
        (tag.vlan_identifier().value(), tag.priority_code_point().value())
    });
    Some(match packet.net.unwrap() {
        NetSlice::Ipv4(ip) => {
            let ip = ip.header();
            (tag, ip.dcp().value() << 2, ip.ttl(), ip.destination_addr().into())
        }
        NetSlice::Ipv6(ip) => {
            let ip = ip.header();
            (tag, ip.traffic_class() & !3, ip.hop_limit(), ip.destination_addr().into())
        }
        NetSlice::Arp(_) => unreachable!(),
    })
}

#[test]
fn packets_carry_the_vlan_priority_dscp_and_hop_limit_that_were_set() {
    let settings = with(|settings: &mut Settings| {
        (settings.path.priority, settings.path.hop_limit) = (3, 9);
        settings.path.set_dscp(26).unwrap();
    });
    let cases = [
        (["10.0.0.1", "10.0.0.2"], Some(7)),
        (["fd00::1", "fd00::2"], Some(4094)),
        (["10.0.0.1", "10.0.0.2"], None),
    ];
    for ((ips, vlan), transport) in
        cases.into_iter().flat_map(|case| TRANSPORTS.map(|transport| (case, transport)))
    {
        let tag = vlan.map_or(String::new(), |vlan| format!(",vlan={vlan}"));
        let options = ips.map(|ip| format!("ip={ip}/24{tag}"));
        let (net, sent) = Net::tapped([&options[0], &options[1]], Pace::Stepped);
        let region = net.b.rdma.create_region(1, Access::WRITE).unwrap();
        net.link_with(transport, &settings).succeed(&net, Request::write(&[1], region.remote()));
        for (frames, to) in sent().iter().zip([ips[1], ips[0]]) {
            let seen: Vec<_> = frames.iter().filter_map(|frame| headers(frame)).collect();
            let expected = (vlan.map(|vlan| (vlan, 3)), 26 << 2, 9, ip(to));
            assert!(
                !seen.is_empty() && seen.iter().all(|seen| *seen == expected),
                "{transport:?}: {seen:?}"
            );
        }
    }
}

#[test]
fn addresses_come_and_go_but_not_from_under_a_queue_pair() {
    let node = Node::alone("mac=02:c5:00:00:00:01,ip=10.0.0.1/24");
    let rdma = &node.rdma;
    let listed = || rdma.addresses().iter().map(ToString::to_string).collect::<Vec<_>>();
    rdma.add_address("fd00::1/64".parse().unwrap()).unwrap();
    assert_eq!(listed(), ["10.0.0.1/24", "fd00::1/64", "fe80::c5:ff:fe00:1/64"]);
    assert_fails(rdma.add_address("fd00::1/8".parse().unwrap()), "already");
    let pair =
        rdma.create_rc(&with(|rc: &mut RcConfig| rc.source = Some(ip("fd00::1"))), None).unwrap();
    assert_eq!(pair.endpoint().ip, ip("fd00::1"));
    assert_fails(rdma.remove_address(ip("fd00::1")), "still has the address");
    assert_fails(rdma.remove_address(ip("fe80::c5:ff:fe00:1")), "keeps its link-local");
    drop(pair);
    rdma.remove_address(ip("fd00::1")).unwrap();
    assert_fails(rdma.remove_address(ip("fd00::1")), "not one of the port's");
    let far = DcEndpoint::new(ip("fd00::2"), 1, 1);
    assert_fails(
        rdma.address_handle(&far, &Path::default()),
        "no address from which to reach fd00::2",
    );
    node.close();
}

#[test]
fn roce_stays_on_while_anything_of_it_lives_and_starts_again_afterwards() {
    let Node { rdma, device, model } = Node::alone("ip=10.0.0.1/24");
    let buffer = rdma.create_buffers(1, 1).unwrap();
    drop(rdma);
    assert!(device.active_rdma().is_some());
    drop(buffer);
    assert!(device.active_rdma().is_none());
    Node { rdma: device.rdma().unwrap(), device, model }.close();
}

#[test]
fn ports_find_each_other_by_arp_and_neighbour_discovery() {
    for options in ["", ",vlan=5", ",profile=vf", ",profile=cx4lx"] {
        let ends = [1, 2].map(|end| format!("ip=10.0.0.{end}/24,ip=fd00::{end}/64{options}"));
        let net = Net::on_wires([&ends[0], &ends[1]], wire::pair(), Pace::Threaded);
        net.b.rdma.add_address("fd00::ab:cdef/64".parse().unwrap()).unwrap();
        for address in net.b.rdma.addresses() {
            assert_eq!(
                net.a.rdma.resolve(address.ip()).unwrap(),
                net.b.device.mac(),
                "{address}{options}"
            );
        }
        assert_eq!(net.a.rdma.resolve(ip("10.0.0.1")).unwrap(), net.a.device.mac());
        net.close();
    }
}

#[test]
fn a_port_told_not_to_neither_answers_nor_asks() {
    let net = Net::on_wires(
        ["ip=10.0.0.1/24", "ip=10.0.0.2/24,neighbours=off"],
        wire::pair(),
        Pace::Threaded,
    );
    assert_fails(net.a.rdma.resolve(ip("10.0.0.2")), "10.0.0.2 does not answer");
    assert_fails(net.b.rdma.resolve(ip("10.0.0.1")), "neighbour discovery is off");
}

#[test]
fn the_next_hop_is_the_given_one_or_else_the_gateway_or_else_the_peer() {
    let (net, sent) =
        Net::tapped(["ip=10.0.0.1/24,gateway=10.0.0.2", "ip=10.0.0.2/24"], Pace::Threaded);
    let [told, given] = [7, 8].map(|last| MacAddress([2, 0, 0, 0, 0, last]));
    let neighbour = net.b.device.mac();
    for (peer, mac, next_hop, expected) in [
        ("10.0.0.2", None, None, neighbour),
        ("10.0.0.9", Some(told), None, told),
        ("10.9.9.9", Some(told), None, neighbour),
        ("10.9.9.8", Some(told), Some(given), given),
    ] {
        let mut target = DcEndpoint::new(ip(peer), 1, 1);
        target.mac = mac;
        let to = net
            .a
            .rdma
            .address_handle(&target, &with(|path: &mut Path| path.next_hop = next_hop))
            .unwrap();
        let mut initiator = net.a.rdma.create_dci(&Default::default()).unwrap();
        initiator.post(&to, Request::send(&[])).unwrap();
        let is_for_peer = |frame: &Vec<u8>| headers(frame).is_some_and(|seen| seen.3 == ip(peer));
        let frame = net.until(|| sent().into_iter().next().unwrap().into_iter().find(is_for_peer));
        assert_eq!(frame[..6], expected.0, "{peer}");
    }
}

#[test]
fn ethernet_runs_beside_rdma_and_gets_every_frame_but_roces() {
    on_both("roce_mtu=4096", &Settings::default(), |net, link| {
        let mut ports = [&net.a, &net.b].map(|node| {
            let pool = node.device.create_pool(&Default::default()).unwrap();
            let config = with(|port: &mut PortConfig| port.promiscuous = true);
            (node.device.open_port(&config, &pool).unwrap(), pool)
        });
        let frame = [&net.b.device.mac().0[..], &[2; 6], &[0x88, 0xb5], &[7; 50]].concat();
        let mut burst = Burst::new(8);
        burst.push(ports[0].1.packet_from(&frame).unwrap()).unwrap();
        ports[0].0.tx[0].tx_burst(&mut burst).unwrap();
        // Its packets are longer than the Ethernet ports' MTU.
        let (region, bytes) =
            (net.b.rdma.create_region(9000, Access::WRITE).unwrap(), pattern(1, 9000));
        link.succeed(net, Request::write(net.a.buffer(&bytes), region.remote()));
        net.settle();
        ports.iter_mut().for_each(|port| _ = port.0.rx[0].rx_burst(&mut burst).unwrap());
        assert_eq!(burst.drain().map(|packet| packet.to_vec()).collect::<Vec<_>>(), [frame]);
        assert!(contents(&region) == bytes);
    });
}

#[test]
fn a_lookup_waits_for_a_link_that_is_training() {
    let options = ["ip=10.0.0.1/24,link_delay=300", "ip=10.0.0.2/24"];
    let net = Net::on_wires(options, wire::pair(), Pace::Threaded);
    assert_eq!(net.a.rdma.resolve(ip("10.0.0.2")).unwrap(), net.b.device.mac());
    assert_eq!(net.a.model.stats().unsent_port_down, 0);
}

#[test]
fn a_function_reaches_itself_only_while_its_link_is_up() {
    let node = Node::alone("link_delay=20");
    let region = node.rdma.create_region(1, Access::WRITE).unwrap();
    let mut pair = node.rdma.create_rc(&RcConfig::default(), None).unwrap();
    pair.connect(&pair.endpoint(), &Default::default()).unwrap();
    pair.post(Request::write(&[7], region.remote())).unwrap();
    let written_after = |milliseconds| {
        (0..milliseconds).for_each(|_| _ = node.model.step(std::time::Duration::from_millis(1)));
        let mut byte = [0];
        region.read(0, &mut byte).map(|()| byte[0]).unwrap()
    };
    assert_eq!([written_after(19), written_after(300)], [0, 7]);
}
