//! The Ethernet, IP and UDP headers before a RoCE packet's BTH, and the ICRC that ends it.

use std::net::{Ipv4Addr, Ipv6Addr};

use etherparse::checksum::Sum16BitWords;
use etherparse::{EtherType, IpNumber};

use super::packet::{BTH_LEN, FECN_BECN_BYTE};
use super::path::{Network, Path, gid_at, mac_at};

const UDP_PORT: u16 = 4791;
const ROCE_V1: EtherType = EtherType(0x8915);
/// The next header that an InfiniBand GRH names.
const IBA_TRANSPORT: IpNumber = IpNumber(0x1b);
const DONT_FRAGMENT: u16 = 0x4000;
const ADDRESSES_LEN: usize = 12;
const IPV4_LEN: usize = 20;
pub(super) const GRH_LEN: usize = 40;
const UDP_LEN: usize = 8;
const ICRC_LEN: usize = 4;
/// InfiniBand's LRH, which RoCE lacks and the ICRC counts as all ones.
const LINK_HEADER: [u8; 8] = [0xff; 8];

mod ipv4 {
    use cxpmd_prm::Bits;

    /// With the header's length in words.
    pub const VERSION: Bits = Bits::new(0, 8);
    pub const WITHOUT_OPTIONS: u64 = 0x45;
    pub const TRAFFIC_CLASS: Bits = Bits::new(8, 8);
    pub const TOTAL_LEN: Bits = Bits::new(16, 16);
    pub const ID: Bits = Bits::new(32, 16);
    pub const FLAGS: Bits = Bits::new(48, 16);
    /// The flag for more fragments, and the offset.
    pub const FRAGMENT: Bits = Bits::new(50, 14);
    pub const HOP_LIMIT: Bits = Bits::new(64, 8);
    pub const PROTOCOL: Bits = Bits::new(72, 8);
    pub const CHECKSUM: Bits = Bits::new(80, 16);
    pub const SOURCE: Bits = Bits::new(96, 32);
    pub const DESTINATION: Bits = Bits::new(128, 32);
}

mod ipv6 {
    use cxpmd_prm::{Bits, Bytes};

    pub const VERSION: Bits = Bits::new(0, 4);
    pub const TRAFFIC_CLASS: Bits = Bits::new(4, 8);
    pub const FLOW_LABEL: Bits = Bits::new(12, 20);
    pub const PAYLOAD_LEN: Bits = Bits::new(32, 16);
    pub const NEXT_HEADER: Bits = Bits::new(48, 8);
    pub const HOP_LIMIT: Bits = Bits::new(56, 8);
    pub const SOURCE: Bytes = Bytes::new(64, 16);
    pub const DESTINATION: Bytes = Bytes::new(192, 16);
}

mod udp {
    use cxpmd_prm::Bits;

    pub const SOURCE_PORT: Bits = Bits::new(0, 16);
    pub const DESTINATION_PORT: Bits = Bits::new(16, 16);
    pub const LEN: Bits = Bits::new(32, 16);
    pub const CHECKSUM: Bits = Bits::new(48, 16);
}

impl Network {
    fn header_len(self) -> usize {
        if self == Self::Ipv4 { IPV4_LEN } else { GRH_LEN }
    }

    /// The length from the start of the network header to the BTH.
    fn overhead(self) -> usize {
        self.header_len() + if self == Self::Grh { 0 } else { UDP_LEN }
    }
}

/// The ICRC of a packet from its network header on. Fields that routers may change count as all
/// ones.
fn icrc(network: Network, covered: &[u8]) -> [u8; ICRC_LEN] {
    let (headers, rest) = covered.split_at(network.overhead() + BTH_LEN);
    let mut masked = [0xff; LINK_HEADER.len() + GRH_LEN + UDP_LEN + BTH_LEN];
    let masked = &mut masked[..LINK_HEADER.len() + headers.len()];
    let ip = &mut masked[LINK_HEADER.len()..];
    ip.copy_from_slice(headers);
    let variant = match network {
        Network::Ipv4 => [ipv4::TRAFFIC_CLASS, ipv4::HOP_LIMIT, ipv4::CHECKSUM],
        _ => [ipv6::TRAFFIC_CLASS, ipv6::HOP_LIMIT, ipv6::FLOW_LABEL],
    };
    for field in variant {
        field.set(ip, u64::MAX);
    }
    if network != Network::Grh {
        udp::CHECKSUM.set(&mut ip[network.header_len()..], u64::MAX);
    }
    ip[network.overhead() + FECN_BECN_BYTE] = 0xff;
    let mut crc = crc32fast::Hasher::new();
    crc.update(masked);
    crc.update(rest);
    crc.finalize().to_le_bytes()
}

fn ipv4_checksum(header: &[u8]) -> u16 {
    u16::from_be(Sum16BitWords::new().add_slice(&header[..IPV4_LEN]).ones_complement())
}

/// Starts `frame` with room for the headers of `path`, and says where its network header is.
pub(super) fn begin(frame: &mut Vec<u8>, path: &Path) -> usize {
    frame.clear();
    frame.extend_from_slice(&path.destination_mac);
    frame.extend_from_slice(&path.source_mac);
    if let Some(tag) = path.tag {
        frame.extend_from_slice(&EtherType::VLAN_TAGGED_FRAME.0.to_be_bytes());
        frame.extend_from_slice(&tag.to_be_bytes());
    }
    let ether_type = match path.network {
        Network::Grh => ROCE_V1,
        Network::Ipv4 => EtherType::IPV4,
        Network::Ipv6 => EtherType::IPV6,
    };
    frame.extend_from_slice(&ether_type.0.to_be_bytes());
    let start = frame.len();
    frame.resize(start + path.network.overhead(), 0);
    start
}

/// Fills in the headers at `start`, now that the packet behind them is whole, and adds the CRC.
pub(super) fn finish(frame: &mut Vec<u8>, start: usize, path: &Path, ipv4_id: u16) {
    let (network, ip) = (path.network, &mut frame[start..]);
    let payload_len = (ip.len() + ICRC_LEN - network.header_len()) as u64;
    if network == Network::Ipv4 {
        ipv4::VERSION.set(ip, ipv4::WITHOUT_OPTIONS);
        ipv4::TRAFFIC_CLASS.set(ip, path.traffic_class);
        ipv4::TOTAL_LEN.set(ip, payload_len + IPV4_LEN as u64);
        ipv4::ID.set(ip, ipv4_id);
        ipv4::FLAGS.set(ip, DONT_FRAGMENT);
        ipv4::HOP_LIMIT.set(ip, path.hop_limit);
        ipv4::PROTOCOL.set(ip, IpNumber::UDP.0);
        ipv4::SOURCE.set(ip, path.source.to_bits() as u32);
        ipv4::DESTINATION.set(ip, path.destination.to_bits() as u32);
        let checksum = ipv4_checksum(ip);
        ipv4::CHECKSUM.set(ip, checksum);
    } else {
        let next = if network == Network::Grh { IBA_TRANSPORT } else { IpNumber::UDP };
        ipv6::VERSION.set(ip, 6u8);
        ipv6::TRAFFIC_CLASS.set(ip, path.traffic_class);
        ipv6::FLOW_LABEL.set(ip, path.flow_label);
        ipv6::PAYLOAD_LEN.set(ip, payload_len);
        ipv6::NEXT_HEADER.set(ip, next.0);
        ipv6::HOP_LIMIT.set(ip, path.hop_limit);
        ipv6::SOURCE.set(ip, &path.source.octets());
        ipv6::DESTINATION.set(ip, &path.destination.octets());
    }
    if network != Network::Grh {
        // The checksum stays zero, as a card leaves it.
        let header = &mut ip[network.header_len()..];
        udp::SOURCE_PORT.set(header, path.source_port);
        udp::DESTINATION_PORT.set(header, UDP_PORT);
        udp::LEN.set(header, payload_len);
    }
    let crc = icrc(network, ip);
    frame.extend_from_slice(&crc);
}

/// A frame whose headers say that it is RoCE. Its ICRC has not been checked yet.
pub(super) struct RoceFrame<'a> {
    pub path: Path,
    /// From the network header on, with any padding of the frame.
    bytes: &'a [u8],
    /// How much of that the network header claims.
    len: usize,
}

impl<'a> RoceFrame<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let mut rest = frame.get(ADDRESSES_LEN..)?;
        let mut next = || {
            let (&word, after) = rest.split_first_chunk()?;
            rest = after;
            Some(u16::from_be_bytes(word))
        };
        let (tag, ether_type) = match EtherType(next()?) {
            EtherType::VLAN_TAGGED_FRAME => (Some(next()?), EtherType(next()?)),
            ether_type => (None, ether_type),
        };
        let (network, protocol) = match ether_type {
            EtherType::IPV4 => (Network::Ipv4, IpNumber::UDP),
            EtherType::IPV6 => (Network::Ipv6, IpNumber::UDP),
            ROCE_V1 => (Network::Grh, IBA_TRANSPORT),
            _ => return None,
        };
        let (ip, ports) = rest.get(..network.overhead())?.split_at(network.header_len());
        if network != Network::Grh && udp::DESTINATION_PORT.get(ports) != u64::from(UDP_PORT) {
            return None;
        }
        let link = Path {
            destination_mac: mac_at(0, frame),
            source_mac: mac_at(ADDRESSES_LEN / 2, frame),
            tag,
            network,
            source_port: udp::SOURCE_PORT.get(ports) as u16,
            ..Path::LOOPBACK
        };
        let (path, len) = match network {
            Network::Ipv4 => read_ipv4(ip, link)?,
            _ => read_ipv6(ip, link, protocol)?,
        };
        Some(Self { path, bytes: rest, len })
    }

    pub fn network_header(&self) -> &'a [u8] {
        &self.bytes[..self.path.network.header_len()]
    }

    /// The packet from its BTH on, unless it is cut short or its ICRC is wrong.
    pub fn transport(&self) -> Option<&'a [u8]> {
        let network = self.path.network;
        let (covered, crc) = self.bytes.get(..self.len)?.split_last_chunk()?;
        let packet = covered.get(network.overhead()..)?;
        (packet.len() >= BTH_LEN && icrc(network, covered) == *crc).then_some(packet)
    }
}

fn read_ipv4(ip: &[u8], link: Path) -> Option<(Path, usize)> {
    let address = |field: cxpmd_prm::Bits| -> Ipv6Addr {
        Ipv4Addr::from_bits(field.get32(ip)).to_ipv6_mapped()
    };
    let is_plain = ipv4::VERSION.get(ip) == ipv4::WITHOUT_OPTIONS
        && ipv4::PROTOCOL.get(ip) == u64::from(IpNumber::UDP.0)
        && !ipv4::FRAGMENT.is_set(ip)
        && ipv4_checksum(ip) == 0;
    let path = Path {
        source: address(ipv4::SOURCE),
        destination: address(ipv4::DESTINATION),
        traffic_class: ipv4::TRAFFIC_CLASS.get(ip) as u8,
        hop_limit: ipv4::HOP_LIMIT.get(ip) as u8,
        ..link
    };
    is_plain.then(|| (path, ipv4::TOTAL_LEN.get(ip) as usize))
}

fn read_ipv6(ip: &[u8], link: Path, protocol: IpNumber) -> Option<(Path, usize)> {
    let is_plain = ipv6::VERSION.get(ip) == 6 && ipv6::NEXT_HEADER.get(ip) == u64::from(protocol.0);
    let path = Path {
        source: gid_at(ipv6::SOURCE, ip),
        destination: gid_at(ipv6::DESTINATION, ip),
        traffic_class: ipv6::TRAFFIC_CLASS.get(ip) as u8,
        flow_label: ipv6::FLOW_LABEL.get32(ip),
        hop_limit: ipv6::HOP_LIMIT.get(ip) as u8,
        ..link
    };
    is_plain.then(|| (path, GRH_LEN + ipv6::PAYLOAD_LEN.get(ip) as usize))
}
