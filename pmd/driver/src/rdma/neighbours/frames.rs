//! ARP (RFC 826) and IPv6 neighbour discovery (RFC 4861), as far as one host needs them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::port::MacAddress;

const VLAN: [u8; 2] = [0x81, 0x00];
const ARP: [u8; 2] = [0x08, 0x06];
const IPV6: [u8; 2] = [0x86, 0xdd];
/// An ARP header up to the operation's low byte: Ethernet, IPv4, and the lengths of their
/// addresses.
const ARP_START: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;
const ICMPV6: u8 = 58;
/// Neighbour discovery requires this hop limit, which shows that no router forwarded the packet.
const ND_HOP_LIMIT: u8 = 255;
const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOURCE_MAC_OPTION: u8 = 1;
const TARGET_MAC_OPTION: u8 = 2;
const SOLICITED: u8 = 0x40;
const OVERRIDE: u8 = 0x20;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Host {
    pub ip: IpAddr,
    pub mac: MacAddress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Message {
    /// An ARP request or a neighbour solicitation. A `sender` with the unspecified address is doing
    /// duplicate address detection.
    Request { sender: Host, target: IpAddr },
    /// An ARP reply or a neighbour advertisement.
    Reply(Host),
}

/// Reads fields off the front of a frame.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const LEN: usize>(&mut self) -> Option<[u8; LEN]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }
}

impl Message {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let mut reader = Reader(frame);
        let (_destination, source) = (reader.take::<6>()?, MacAddress(reader.take()?));
        let mut ether_type = reader.take()?;
        if ether_type == VLAN {
            (_, ether_type) = (reader.take::<2>()?, reader.take()?);
        }
        let message = match ether_type {
            ARP => Self::parse_arp(reader)?,
            IPV6 => Self::parse_discovery(reader, source)?,
            _ => return None,
        };
        let (Self::Request { sender: host, .. } | Self::Reply(host)) = message;
        host.mac.is_unicast().then_some(message)
    }

    fn parse_arp(mut reader: Reader<'_>) -> Option<Self> {
        let [start @ .., operation] = reader.take::<8>()?;
        let sender = Host { mac: MacAddress(reader.take()?), ip: reader.take::<4>()?.into() };
        let (_, target) = (reader.take::<6>()?, reader.take::<4>()?.into());
        match (start, operation) {
            (ARP_START, ARP_REQUEST) => Some(Self::Request { sender, target }),
            (ARP_START, ARP_REPLY) => Some(Self::Reply(sender)),
            _ => None,
        }
    }

    fn parse_discovery(mut reader: Reader<'_>, frame_source: MacAddress) -> Option<Self> {
        let [_, _, _, _, len @ .., ICMPV6, ND_HOP_LIMIT] = reader.take::<8>()? else { return None };
        let (source, destination) = (reader.take::<16>()?.into(), reader.take::<16>()?.into());
        let mut body = Reader(reader.0.get(..u16::from_be_bytes(len).into())?);
        if checksum(source, destination, body.0) != 0 {
            return None;
        }
        let [kind, 0, ..] = body.take::<8>()? else { return None };
        let target = body.take::<16>()?.into();
        let mac = |option| Some(find_mac(body.0, option)?.unwrap_or(frame_source));
        match kind {
            SOLICITATION => {
                let sender = Host { ip: source.into(), mac: mac(SOURCE_MAC_OPTION)? };
                Some(Self::Request { sender, target })
            }
            ADVERTISEMENT => Some(Self::Reply(Host { ip: target, mac: mac(TARGET_MAC_OPTION)? })),
            _ => None,
        }
    }
}

/// The MAC address in the option of type `wanted`. `Some(None)` if there is no such option, and
/// `None` if the options are malformed.
fn find_mac(mut options: &[u8], wanted: u8) -> Option<Option<MacAddress>> {
    let mut found = None;
    while !options.is_empty() {
        let [kind, words @ 1..=u8::MAX, mac @ ..] = *options.first_chunk::<8>()? else {
            return None;
        };
        found = found.or((kind == wanted).then_some(MacAddress(mac)));
        options = options.get(usize::from(words) * 8..)?;
    }
    Some(found)
}

/// ICMPv6's checksum, which is 0 over a message that holds the right one.
fn checksum(source: Ipv6Addr, destination: Ipv6Addr, message: &[u8]) -> u16 {
    let words = |bytes: &[u8]| -> u64 {
        let word = |pair: &[u8]| u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);
        bytes.chunks(2).map(word).map(u64::from).sum()
    };
    let addresses = words(&source.octets()) + words(&destination.octets());
    let mut sum = addresses + message.len() as u64 + u64::from(ICMPV6) + words(message);
    while sum > u16::MAX.into() {
        sum = (sum >> 16) + (sum & 0xffff);
    }
    !(sum as u16)
}

/// Builds the ARP and neighbour discovery frames of one port.
#[derive(Clone, Copy)]
pub(super) struct FrameBuilder {
    pub mac: MacAddress,
    pub vlan: Option<u16>,
}

impl FrameBuilder {
    /// Asks from our address `own` who has `target`. `None` if their IP versions differ.
    pub fn request(self, own: IpAddr, target: IpAddr) -> Option<Vec<u8>> {
        match (own, target) {
            (IpAddr::V4(own), IpAddr::V4(target)) => {
                Some(self.arp(MacAddress::BROADCAST, ARP_REQUEST, own, MacAddress([0; 6]), target))
            }
            (IpAddr::V6(own), IpAddr::V6(target)) => {
                // The target's solicited-node multicast address.
                let group = (0xff02 << 112 | 0x1_ff00_0000 | target.to_bits() & 0xff_ffff).into();
                let body = self.discovery_body(SOLICITATION, 0, target, SOURCE_MAC_OPTION);
                Some(self.icmp(group_mac(group), own, group, body))
            }
            _ => None,
        }
    }

    /// Tells `sender` that we have `own`. `None` if their IP versions differ.
    pub fn reply(self, own: IpAddr, sender: Host) -> Option<Vec<u8>> {
        let (own, to) = match (own, sender.ip) {
            (IpAddr::V4(own), IpAddr::V4(to)) => {
                return Some(self.arp(sender.mac, ARP_REPLY, own, sender.mac, to));
            }
            (IpAddr::V6(own), IpAddr::V6(to)) => (own, to),
            _ => return None,
        };
        let (mac, to, flags) = if to.is_unspecified() {
            (group_mac(ALL_NODES), ALL_NODES, OVERRIDE)
        } else {
            (sender.mac, to, SOLICITED | OVERRIDE)
        };
        Some(self.icmp(
            mac,
            own,
            to,
            self.discovery_body(ADVERTISEMENT, flags, own, TARGET_MAC_OPTION),
        ))
    }

    fn arp(
        self,
        to: MacAddress,
        operation: u8,
        own: Ipv4Addr,
        mac: MacAddress,
        ip: Ipv4Addr,
    ) -> Vec<u8> {
        let (own, ip) = (own.octets(), ip.octets());
        self.frame(to, ARP, &[&ARP_START, &[operation], &self.mac.0, &own, &mac.0, &ip])
    }

    fn discovery_body(self, kind: u8, flags: u8, target: Ipv6Addr, option: u8) -> Vec<u8> {
        [&[kind, 0, 0, 0, flags, 0, 0, 0], &target.octets()[..], &[option, 1], &self.mac.0].concat()
    }

    fn icmp(self, mac: MacAddress, from: Ipv6Addr, to: Ipv6Addr, mut body: Vec<u8>) -> Vec<u8> {
        let sum = checksum(from, to, &body);
        body[2..4].copy_from_slice(&sum.to_be_bytes());
        let start = [0x60, 0, 0, 0, 0, body.len() as u8, ICMPV6, ND_HOP_LIMIT];
        self.frame(mac, IPV6, &[&start, &from.octets(), &to.octets(), &body])
    }

    fn frame(self, to: MacAddress, ether_type: [u8; 2], parts: &[&[u8]]) -> Vec<u8> {
        const SHORTEST: usize = 60;
        let mut frame = [to.0, self.mac.0].concat();
        if let Some(vlan) = self.vlan {
            frame.extend(VLAN.into_iter().chain(vlan.to_be_bytes()));
        }
        frame.extend(ether_type.into_iter().chain(parts.concat()));
        frame.resize(frame.len().max(SHORTEST), 0);
        frame
    }
}

fn group_mac(group: Ipv6Addr) -> MacAddress {
    let [.., a, b, c, d] = group.octets();
    MacAddress([0x33, 0x33, a, b, c, d])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn exchange(own: &str, other: &str, vlan: Option<u16>) -> [Vec<u8>; 2] {
        let sender = Host { ip: own.parse().unwrap(), mac: MacAddress([2, 0, 0, 0, 0, 1]) };
        let responder = Host { ip: other.parse().unwrap(), mac: MacAddress([2, 0, 0, 0, 0, 2]) };
        let request =
            FrameBuilder { mac: sender.mac, vlan }.request(sender.ip, responder.ip).unwrap();
        let reply = FrameBuilder { mac: responder.mac, vlan }.reply(responder.ip, sender).unwrap();
        assert_eq!(
            Message::parse(&request),
            Some(Message::Request { sender, target: responder.ip })
        );
        assert_eq!(Message::parse(&reply), Some(Message::Reply(responder)));
        [request, reply]
    }

    #[test]
    fn a_solicitation_goes_to_the_targets_group_and_is_void_if_any_of_its_packet_changes() {
        let [request, _] = exchange("fd00::1", "fd00::12:3456", None);
        assert_eq!(request[..6], [0x33, 0x33, 0xff, 0x12, 0x34, 0x56]);
        // From the payload's length on.
        for place in 18..request.len() {
            let mut changed = request.clone();
            changed[place] ^= 1;
            assert_eq!(Message::parse(&changed), None, "byte {place}");
        }
    }

    proptest! {
        #[test]
        fn a_damaged_frame_names_a_unicast_host_or_none(
            which in 0..4usize, len in 0..100usize, place in 0..100usize, byte: u8,
        ) {
            let frames = [exchange("10.0.0.1", "10.0.0.2", Some(7)), exchange("fd00::1", "fd00::2", None)];
            let mut frame = frames.as_flattened()[which].clone();
            frame.resize(len, 0);
            frame.get_mut(place).into_iter().for_each(|place| *place = byte);
            if let Some(Message::Request { sender: host, .. } | Message::Reply(host)) = Message::parse(&frame) {
                prop_assert!(host.mac.is_unicast());
            }
        }
    }
}
