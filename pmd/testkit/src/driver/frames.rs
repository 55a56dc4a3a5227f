//! Frames for tests, built by a library that shares nothing with driver or model.

use std::net::{IpAddr, SocketAddr};

use cxpmd::MacAddress;
use etherparse::PacketBuilder;

use super::rig::MAC;

/// The source address of every frame.
pub const SENDER: [u8; 6] = [2, 0, 0, 0, 0, 9];
/// The offset of the header checksum in an untagged IPv4 frame.
pub const IPV4_CHECKSUM_AT: usize = 24;
/// The offset of the UDP checksum in an untagged IPv4 frame.
pub const UDP_CHECKSUM_AT: usize = 40;

/// What a frame carries over IP.
#[derive(Clone, Copy)]
pub enum Transport {
    /// A TCP segment.
    Tcp,
    /// A UDP datagram.
    Udp,
    /// An ICMP or ICMPv6 echo request.
    Icmp,
}

/// An IPv4 or IPv6 frame to the port's MAC address, with valid checksums.
pub fn between(
    source: SocketAddr,
    target: SocketAddr,
    transport: Transport,
    payload: &[u8],
) -> Vec<u8> {
    let ethernet = PacketBuilder::ethernet2(SENDER, MAC.0);
    let ip = match (source.ip(), target.ip()) {
        (IpAddr::V4(source), IpAddr::V4(target)) => {
            ethernet.ipv4(source.octets(), target.octets(), 64)
        }
        (IpAddr::V6(source), IpAddr::V6(target)) => {
            ethernet.ipv6(source.octets(), target.octets(), 64)
        }
        _ => panic!("mixed address families"),
    };
    let mut frame = Vec::new();
    match transport {
        Transport::Tcp => ip.tcp(source.port(), target.port(), 1, 1000).write(&mut frame, payload),
        Transport::Udp => ip.udp(source.port(), target.port()).write(&mut frame, payload),
        Transport::Icmp if source.is_ipv4() => {
            ip.icmpv4_echo_request(1, 1).write(&mut frame, payload)
        }
        Transport::Icmp => ip.icmpv6_echo_request(1, 1).write(&mut frame, payload),
    }
    .unwrap();
    frame
}

/// A UDP frame of `len` bytes to the port, whose flow and payload follow from `serial`.
pub fn udp(len: usize, serial: u32) -> Vec<u8> {
    let payload: Vec<u8> = serial.to_be_bytes().into_iter().cycle().take(len - 42).collect();
    let source = SocketAddr::from(([198, 18, 0, 1], serial as u16));
    between(source, ([198, 18, 0, 2], 9).into(), Transport::Udp, &payload)
}

/// `frame` with another destination address.
pub fn addressed(mut frame: Vec<u8>, destination: MacAddress) -> Vec<u8> {
    frame[..6].copy_from_slice(&destination.0);
    frame
}

/// `frame` with an 802.1Q tag added.
pub fn tagged(mut frame: Vec<u8>, tci: u16) -> Vec<u8> {
    frame.splice(12..12, [0x81, 0].into_iter().chain(tci.to_be_bytes()));
    frame
}
