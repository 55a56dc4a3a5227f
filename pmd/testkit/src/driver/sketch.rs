//! Frames as their fields, tunnels and all. A test changes the fields, and gets the bytes with every
//! length and checksum right. It shares nothing with driver or model.

use std::net::{IpAddr, SocketAddr};

use cxpmd::Tunnel;

use super::frames::SENDER;
use super::rig::MAC;

/// The type of an 802.1Q tag.
pub const CUSTOMER: u16 = 0x8100;
/// That of an 802.1ad tag.
pub const SERVICE: u16 = 0x88a8;
/// Every kind of tunnel.
pub const TUNNELS: [Tunnel; 4] = [Tunnel::Vxlan, Tunnel::Geneve, Tunnel::Gre, Tunnel::IpInIp];

/// An IP packet, with an Ethernet header unless a tunnel carries it bare.
#[derive(Clone, Debug, PartialEq)]
pub struct Sketch {
    /// The destination and the source.
    pub macs: Option<[[u8; 6]; 2]>,
    /// The type and the control field of each.
    pub tags: Vec<[u16; 2]>,
    /// The source and the destination. The ports count only for TCP, UDP and SCTP.
    pub ends: [SocketAddr; 2],
    /// IPv4's identification.
    pub id: u16,
    /// The DSCP and ECN.
    pub class: u8,
    /// Or the time to live.
    pub hop_limit: u8,
    /// Whether it says that more fragments follow.
    pub is_fragment: bool,
    /// What follows IP.
    pub above: Above,
    /// What follows that, unless it is a tunnel.
    pub payload: Vec<u8>,
}

/// What IP carries.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the protocols' own names")]
pub enum Above {
    Tcp {
        flags: u8,
        sequence: u32,
        ack: u32,
        window: u16,
    },
    Udp,
    Icmp {
        kind: u8,
        code: u8,
    },
    Sctp,
    /// GRE has a key if there is an `id`, and both it and UDP a checksum only if asked.
    Tunnel {
        kind: Tunnel,
        id: Option<u32>,
        has_checksum: bool,
        inner: Box<Sketch>,
    },
}

impl Above {
    /// A segment with only ACK.
    pub const TCP: Self = Self::Tcp { flags: 0x10, sequence: 1, ack: 7, window: 1000 };
}

fn checksum(parts: &[&[u8]]) -> [u8; 2] {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    let sum: u32 = parts.concat().chunks(2).map(word).sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    (!(folded + (folded >> 16)) as u16).to_be_bytes()
}

/// An address as it is on the wire.
pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

impl Sketch {
    /// To the port, with 32 bytes of payload.
    pub fn new(source: &str, target: &str, above: Above) -> Self {
        Self {
            macs: Some([MAC.0, SENDER]),
            tags: Vec::new(),
            ends: [source, target].map(|end| end.parse().unwrap()),
            id: 0,
            class: 0,
            hop_limit: 64,
            is_fragment: false,
            above,
            payload: (0..32).collect(),
        }
    }

    /// Between two fixed ends of either version.
    pub fn usual(is_v6: bool, above: Above) -> Self {
        match is_v6 {
            true => Self::new("[fd00::1]:1000", "[fd00::2]:53", above),
            false => Self::new("10.0.0.1:1000", "10.0.0.2:53", above),
        }
    }

    /// Inside a tunnel with the id 42 and no checksum, which carries Ethernet if it can.
    pub fn inside(mut self, kind: Tunnel, is_v6: bool) -> Self {
        let is_bare = kind == Tunnel::IpInIp;
        (self.macs, self.tags) =
            (self.macs.filter(|_| !is_bare), if is_bare { Vec::new() } else { self.tags });
        let (id, inner) = ((!is_bare).then_some(42), Box::new(self));
        let above = Above::Tunnel { kind, id, has_checksum: false, inner };
        let port = if kind == Tunnel::Geneve { 6081 } else { 4789 };
        match is_v6 {
            true => Self::new("[fd09::1]:50000", &format!("[fd09::2]:{port}"), above),
            false => Self::new("192.0.2.1:50000", &format!("192.0.2.2:{port}"), above),
        }
    }

    /// A changed copy.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut copy = self.clone();
        change(&mut copy);
        copy
    }

    /// What its tunnel carries.
    pub fn inner(&self) -> Option<&Self> {
        if let Above::Tunnel { inner, .. } = &self.above { Some(inner) } else { None }
    }

    /// That, or else itself.
    pub fn innermost(&mut self) -> &mut Self {
        match self.above {
            Above::Tunnel { ref mut inner, .. } => inner,
            _ => self,
        }
    }

    /// Gives its tunnel a checksum.
    pub fn with_outer_checksum(mut self) -> Self {
        if let Above::Tunnel { has_checksum, .. } = &mut self.above {
            *has_checksum = true;
        }
        self
    }

    /// The type of its IP header.
    pub fn ether_type(&self) -> u16 {
        if self.ends[0].is_ipv4() { 0x0800 } else { 0x86dd }
    }

    /// The type by which GRE or GENEVE announces it.
    pub fn carried_type(&self) -> u16 {
        self.macs.map_or(self.ether_type(), |_| 0x6558)
    }

    /// The number of what IP carries.
    pub fn protocol(&self) -> u8 {
        match &self.above {
            Above::Tcp { .. } => 6,
            Above::Icmp { .. } => [58, 1][usize::from(self.ends[0].is_ipv4())],
            Above::Sctp => 132,
            Above::Tunnel { kind: Tunnel::Gre, .. } => 47,
            Above::Tunnel { kind: Tunnel::IpInIp, inner, .. } => {
                [41, 4][usize::from(inner.ends[0].is_ipv4())]
            }
            Above::Udp | Above::Tunnel { .. } => 17,
        }
    }

    /// The bytes before the innermost payload.
    pub fn headers_len(&self) -> usize {
        self.bytes().len() - self.inner().unwrap_or(self).payload.len()
    }

    /// The bytes before what its tunnel carries.
    pub fn outer_headers(&self) -> Vec<u8> {
        let all = self.bytes();
        all[..all.len() - self.inner().unwrap().bytes().len()].into()
    }

    /// The whole frame.
    pub fn bytes(&self) -> Vec<u8> {
        let tags = self.tags.iter().flatten().copied().chain([self.ether_type()]);
        let link = self.macs.map(|macs| [macs.concat(), tags.flat_map(u16::to_be_bytes).collect()]);
        let above = self.above_ip();
        [link.unwrap_or_default().concat(), self.ip_header(above.len() as u16), above].concat()
    }

    fn addresses(&self) -> Vec<u8> {
        self.ends.map(|end| octets(end.ip())).concat()
    }

    fn ip_header(&self, len: u16) -> Vec<u8> {
        let Self { class, hop_limit, is_fragment, .. } = *self;
        if self.ends[0].is_ipv6() {
            let extension = [self.protocol(), 0, 0, 1, 0, 0, 0, 0];
            let (next, extension) =
                if is_fragment { (44, &extension[..]) } else { (self.protocol(), &[][..]) };
            let [high, low] = (len + extension.len() as u16).to_be_bytes();
            let start = [0x60 | class >> 4, class << 4, 0, 0, high, low, next, hop_limit];
            return [&start, &self.addresses()[..], extension].concat();
        }
        let rest = [u8::from(is_fragment) << 5, 0, hop_limit, self.protocol()];
        let start =
            [&[0x45, class], &(len + 20).to_be_bytes(), &self.id.to_be_bytes(), &rest[..]].concat();
        [&start, &checksum(&[&start, &self.addresses()])[..], &self.addresses()].concat()
    }

    fn above_ip(&self) -> Vec<u8> {
        let ports = self.ends.map(|end| end.port().to_be_bytes()).concat();
        // The checksum goes between two parts.
        let summed = |start: &[u8], rest: &[u8], has_pseudo_header: bool| {
            let len = ((start.len() + 2 + rest.len()) as u16).to_be_bytes();
            let pseudo = [&self.addresses()[..], &[0, self.protocol()], &len].concat();
            let sum = checksum(&[if has_pseudo_header { &pseudo } else { &[] }, start, rest]);
            [start, if sum == [0; 2] && self.protocol() == 17 { &[0xff; 2] } else { &sum }, rest]
                .concat()
        };
        let udp = |payload: &[u8], has_checksum| {
            let start = [&ports[..], &(8 + payload.len() as u16).to_be_bytes()].concat();
            if has_checksum {
                summed(&start, payload, true)
            } else {
                [&start, &[0; 2][..], payload].concat()
            }
        };
        match self.above {
            Above::Tcp { flags, sequence, ack, window } => {
                let numbers = [sequence, ack].map(u32::to_be_bytes).concat();
                let start = [&ports[..], &numbers, &[0x50, flags], &window.to_be_bytes()].concat();
                summed(&start, &[&[0; 2], &self.payload[..]].concat(), true)
            }
            Above::Udp => udp(&self.payload, true),
            Above::Icmp { kind, code } => summed(
                &[kind, code],
                &[&[0; 4], &self.payload[..]].concat(),
                self.ends[0].is_ipv6(),
            ),
            Above::Sctp => [&ports[..], &[0; 8], &self.payload].concat(),
            Above::Tunnel { kind, id, has_checksum, ref inner } => {
                let ([high, low], vni) = (inner.carried_type().to_be_bytes(), id.unwrap_or(0) << 8);
                let over_udp = |start: [u8; 4]| {
                    udp(&[&start, &vni.to_be_bytes()[..], &inner.bytes()].concat(), has_checksum)
                };
                let start =
                    [u8::from(has_checksum) << 7 | u8::from(id.is_some()) << 5, 0, high, low];
                let rest =
                    [id.map_or(Vec::new(), |key| key.to_be_bytes().into()), inner.bytes()].concat();
                match kind {
                    Tunnel::Vxlan => over_udp([8, 0, 0, 0]),
                    Tunnel::Geneve => over_udp([0, 0, high, low]),
                    Tunnel::Gre if has_checksum => {
                        summed(&start, &[&[0; 2], &rest[..]].concat(), false)
                    }
                    Tunnel::Gre => [&start, &rest[..]].concat(),
                    _ => inner.bytes(),
                }
            }
        }
    }
}
