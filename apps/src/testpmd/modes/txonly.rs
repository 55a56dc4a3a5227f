use std::net::SocketAddrV4;

use cxpmd::{Burst, Packet, Pool, QueueError};
use etherparse::{EtherType, Ethernet2Header, IpNumber, Ipv4Header, UdpHeader};

use super::forward::{ADDRESSES_LEN, Egress, Forward, write_headers};
use crate::testpmd::{Progress, Settings, Stream};

const TIME_TO_LIVE: u8 = 64;
const SOURCE_PORT: usize = Ethernet2Header::LEN + Ipv4Header::MIN_LEN;
/// With these bits set in its high byte, a port is in the dynamic range.
const DYNAMIC_PORTS: u8 = 0xc0;

/// Sends UDP frames, writing the headers of each. The payload is what the buffer last held.
#[derive(Debug)]
pub struct TxOnly {
    headers: [u8; Self::HEADERS_LEN],
    len: usize,
    pool: Pool,
    /// `None` for frames that are all alike and in one segment.
    varied: Option<VariedFrames>,
}

#[derive(Debug)]
struct VariedFrames {
    segments: Vec<usize>,
    /// If the source port varies, its high byte. The low one is the logical core, as in testpmd.
    flow: Option<u8>,
}

impl TxOnly {
    /// The shortest frame that it can build.
    pub const HEADERS_LEN: usize = SOURCE_PORT + UdpHeader::LEN;
}

/// The headers of a frame of `len` bytes, with no UDP checksum.
pub(super) fn udp_headers(
    addresses: [u8; ADDRESSES_LEN],
    source: SocketAddrV4,
    destination: SocketAddrV4,
    len: usize,
) -> [u8; TxOnly::HEADERS_LEN] {
    let mut ip = Ipv4Header {
        total_len: (len.clamp(TxOnly::HEADERS_LEN, u16::MAX.into()) - Ethernet2Header::LEN) as u16,
        dont_fragment: false,
        time_to_live: TIME_TO_LIVE,
        protocol: IpNumber::UDP,
        source: source.ip().octets(),
        destination: destination.ip().octets(),
        ..Ipv4Header::default()
    };
    ip.header_checksum = ip.calc_header_checksum();
    let udp = UdpHeader {
        source_port: source.port(),
        destination_port: destination.port(),
        length: ip.total_len - Ipv4Header::MIN_LEN as u16,
        checksum: 0,
    };
    let ether_type = EtherType::IPV4.0.to_be_bytes();
    let mut headers = [0; TxOnly::HEADERS_LEN];
    headers
        .copy_from_slice(&[&addresses[..], &ether_type, &ip.to_bytes(), &udp.to_bytes()].concat());
    headers
}

impl Forward for TxOnly {
    fn new(settings: &Settings, egress: &Egress) -> Self {
        let Settings { tx_addresses: addresses, tx_udp_ports: ports, multi_flow, .. } = *settings;
        let source_port = if multi_flow { (egress.core as u8).into() } else { ports.0 };
        let source = SocketAddrV4::new(addresses.0, source_port);
        let destination = SocketAddrV4::new(addresses.1, ports.1);
        let len = settings.tx_packet_len();
        let varied = (multi_flow || settings.tx_segments.len() > 1).then(|| VariedFrames {
            segments: settings.tx_segments.clone(),
            flow: multi_flow.then_some(0),
        });
        let headers = udp_headers(egress.addresses(), source, destination, len);
        Self { headers, len, pool: egress.pool.clone(), varied }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        if stream.burst.is_empty() {
            if let Some(varied) = &mut self.varied {
                varied.build(&mut stream.burst, &self.pool, self.headers);
            } else {
                self.pool.alloc_burst(&mut stream.burst, self.len);
                write_headers(&mut stream.burst, self.headers);
            }
            if stream.burst.is_empty() {
                return stream.reclaim();
            }
        }
        stream.send()
    }
}

impl VariedFrames {
    #[inline(never)]
    fn build(&mut self, burst: &mut Burst, pool: &Pool, mut headers: [u8; TxOnly::HEADERS_LEN]) {
        let mut next_headers = || {
            if let Some(flow) = &mut self.flow {
                headers[SOURCE_PORT] = *flow | DYNAMIC_PORTS;
                *flow = flow.wrapping_add(1);
            }
            headers
        };
        if let [len] = self.segments[..] {
            pool.alloc_burst(burst, len);
            burst.chunks_mut(1).for_each(|packet| write_headers(packet, next_headers()));
            return;
        }
        while burst.room() > 0
            && let Some(packet) = chain(pool, &self.segments, &next_headers())
        {
            let _ = burst.push(packet);
        }
    }
}

/// A frame in segments of these lengths, over which `headers` are spread.
fn chain(pool: &Pool, lengths: &[usize], mut headers: &[u8]) -> Option<Packet> {
    let mut segments = lengths.iter().map(|&len| {
        let (mut segment, (now, later)) = (pool.alloc()?, headers.split_at(len.min(headers.len())));
        segment.append(len).ok()?[..now.len()].copy_from_slice(now);
        headers = later;
        Some(segment)
    });
    let mut packet = segments.next()??;
    for segment in segments {
        packet.chain(segment?);
    }
    Some(packet)
}
