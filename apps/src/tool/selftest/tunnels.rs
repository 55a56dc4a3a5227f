//! The checks of tunnel offloads.

use cxpmd::{Checksum, Device, FlowEdit, FlowPattern, FlowRule, FlowTarget, Rss, Tso, Tunnel};
use etherparse::IpNumber;

use super::check::{Check, Outcome, ensure, expect, pattern, require, with};
use super::ethernet::toeplitz;
use super::flow_rules::{becomes, editing, to_udp_port};
use super::looped_port::{HOSTS, LoopedPort, UDP_HEADERS};

const VXLAN_PORT: u16 = 4789;
/// With a VNI of 42.
const VXLAN_HEADER: [u8; 8] = [8, 0, 0, 0, 0, 0, 42, 0];
const OUTER_LEN: usize = UDP_HEADERS + VXLAN_HEADER.len();
const IP_SUM: usize = 24;
const UDP_SUM: usize = 40;

pub const CHECKS: &[Check] = &[
    Check::feature("Ethernet: tunnel checksums", |device| checksums(device, VXLAN_PORT, false)),
    Check::feature("Ethernet: an outer checksum beside an inner one", |device| {
        checksums(device, VXLAN_PORT, true)
    }),
    // The send queue tells the card where the headers are, or sums in software.
    Check::feature("Ethernet: tunnel checksums on a port that the card does not know", |device| {
        checksums(device, 9, false)
    }),
    Check::feature("Ethernet: TSO in a tunnel", segmented),
    Check::feature("Ethernet: RSS inside tunnels and beside them", rss),
    Check::feature("Ethernet: flow rules inside IP in IP", rules_in_ip),
    Check::feature("Ethernet: flow rules that encapsulate and decapsulate", reformatting_rules),
];

fn open(device: &Device, rss: Option<Rss>) -> Outcome<LoopedPort> {
    let parses = device.limits().tunnels().any(|tunnel| tunnel == Tunnel::Vxlan);
    require(parses, "the function does not parse VXLAN")?;
    LoopedPort::open(device, |config| (config.parse_tunnels, config.rss) = (true, rss))
}

/// `inner` in VXLAN, with or without an outer UDP checksum.
fn wrap(port: &LoopedPort, to: u16, inner: &[u8], has_sum: bool) -> Vec<u8> {
    let (udp, mut frame) = (port.header().ipv4(HOSTS[1], HOSTS[0], 1).udp(1, to), Vec::new());
    udp.write(&mut frame, &[&VXLAN_HEADER, inner].concat()).expect("the frame is short enough");
    if !has_sum {
        frame[UDP_SUM..][..2].fill(0);
    }
    frame
}

fn checksums(device: &Device, to: u16, has_outer_sum: bool) -> Outcome {
    let mut port = open(device, None)?;
    let right = wrap(&port, to, &port.udp([1, 9], 200), has_outer_sum);
    let mut wrong = right.clone();
    wrong[OUTER_LEN + UDP_SUM] ^= 0x55;
    if to == VXLAN_PORT && !has_outer_sum {
        let came = port.loop_back(port.packet(&wrong)?)?;
        let status = [came.ip_checksum(), came.inner_ip_checksum(), came.inner_l4_checksum()];
        expect(
            "the status of a wrong sum",
            status,
            [Checksum::Good, Checksum::Good, Checksum::Bad],
        )?;
    }
    for at in [IP_SUM, OUTER_LEN + IP_SUM] {
        wrong[at] ^= 0x55;
    }
    let mut packet = port.packet(&wrong)?;
    packet.request_ip_checksum();
    packet.request_inner_ip_checksum(Tunnel::Vxlan);
    packet.request_inner_l4_checksum(Tunnel::Vxlan);
    let mended = port.loop_back(packet)?;
    ensure(mended.to_vec() == right, || "the card filled in other sums than ours".into())
}

fn segmented(device: &Device) -> Outcome {
    const MSS: usize = 1000;
    require(device.limits().max_tso_len > 0, "the function has no TSO")?;
    let mut port = open(device, None)?;
    let (payload, mut inner) = (pattern(4 * MSS + 500), Vec::new());
    let tcp = port.header().ipv4(HOSTS[0], HOSTS[1], 1).tcp(1, 9, 0, 100);
    tcp.write(&mut inner, &payload).expect("the message is short enough");
    let header_len = OUTER_LEN + inner.len() - payload.len();
    let mut packet = port.packet(&wrap(&port, VXLAN_PORT, &inner, false))?;
    packet.request_inner_tso(Tunnel::Vxlan, Tso { header_len: header_len as u16, mss: MSS as u16 });
    for ((_, part), data) in port.exchange(vec![packet], 5)?.iter().zip(payload.chunks(MSS)) {
        let status = [part.ip_checksum(), part.inner_ip_checksum(), part.inner_l4_checksum()];
        expect("a part's sums", status, [Checksum::Good; 3])?;
        let is_right = part.to_vec().get(header_len..) == Some(data);
        ensure(is_right, || "a part has the wrong payload".into())?;
    }
    Ok(())
}

/// The flow entries name no tunnel, so a plain frame must not match those for inner headers.
fn rss(device: &Device) -> Outcome {
    let mut port = open(device, Some(with(|rss: &mut Rss| rss.inner = true)))?;
    for flow in 1..=8 {
        let inner = port.udp([flow, 9], 64);
        let came = port.echo(&[wrap(&port, VXLAN_PORT, &inner, false), inner.clone()])?;
        let hashes = [came[0].1.rss_hash(), came[1].1.rss_hash()];
        expect("the hashes with and without a tunnel", hashes, [toeplitz(&inner[26..38]); 2])?;
    }
    Ok(())
}

fn rules_in_ip(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |config| (config.rx_queues, config.rss) = (2, None))?;
    let inner = to_udp_port(1, FlowTarget::Drop).pattern;
    let pattern = with(|it: &mut FlowPattern| {
        (it.tunnel, it.inner) = (Some(Tunnel::IpInIp), Some(inner.into()));
    });
    port.ethernet.port.create_flow(&FlowRule::new(pattern, FlowTarget::Queue(1)))?;
    let [taken, other] = [1, 2].map(|to| {
        let (ip, mut frame) = (port.header().ipv4(HOSTS[1], HOSTS[0], 1), Vec::new());
        let written = ip.write(&mut frame, IpNumber::IPV4, &port.udp([9, to], 64)[14..]);
        written.map(|()| frame).expect("the frame is short enough")
    });
    let came = port.echo(&[taken, other, port.udp([9, 1], 64)])?;
    expect("the queues", came.iter().map(|came| came.0).collect(), vec![1, 0, 0])
}

fn reformatting_rules(device: &Device) -> Outcome {
    let mut port = open(device, None)?;
    let inner = port.udp([9, 1], 100);
    let wrapped = wrap(&port, VXLAN_PORT, &inner, false);
    // The card fills in the lengths, so these are those of another frame.
    let headers = wrap(&port, VXLAN_PORT, &[], false);
    editing(&mut port, to_udp_port(1, FlowTarget::Send), [FlowEdit::Encapsulate(headers)])?;
    becomes(&mut port, &inner, &wrapped, "encapsulation")?;
    let mut leave = to_udp_port(VXLAN_PORT, FlowTarget::Queue(0));
    (leave.pattern.tunnel, leave.pattern.tunnel_id) = (Some(Tunnel::Vxlan), Some(42.into()));
    editing(&mut port, leave, [FlowEdit::Decapsulate])?;
    becomes(&mut port, &wrapped, &inner, "decapsulation")
}
