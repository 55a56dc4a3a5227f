use std::net::Ipv4Addr;

use cxpmd::{Pool, QueueError};
use etherparse::{EtherType, Ethernet2Header, IpNumber, Ipv4Header, UdpHeader};

use super::{Egress, Forward, Progress, Settings, Stream, stamp};

// As in testpmd: the range for benchmarks, and the discard service.
const SOURCE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const DESTINATION: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
const UDP_PORT: u16 = 9;
const TIME_TO_LIVE: u8 = 64;

/// Sends UDP frames, writing the headers of each. The payload is what the buffer last held.
#[derive(Debug)]
pub struct TxOnly {
    headers: [u8; Self::HEADERS_LEN],
    len: usize,
    pool: Pool,
}

impl TxOnly {
    /// The shortest frame that it can build.
    pub const HEADERS_LEN: usize = Ethernet2Header::LEN + Ipv4Header::MIN_LEN + UdpHeader::LEN;
}

impl Forward for TxOnly {
    fn new(settings: &Settings, egress: &Egress) -> Self {
        let len = settings.tx_packet_len.clamp(Self::HEADERS_LEN, u16::MAX.into());
        let ethernet = Ethernet2Header {
            destination: egress.peer.0,
            source: egress.mac.0,
            ether_type: EtherType::IPV4,
        };
        let mut ip = Ipv4Header {
            total_len: (len - Ethernet2Header::LEN) as u16,
            dont_fragment: false,
            time_to_live: TIME_TO_LIVE,
            protocol: IpNumber::UDP,
            source: SOURCE.octets(),
            destination: DESTINATION.octets(),
            ..Ipv4Header::default()
        };
        ip.header_checksum = ip.calc_header_checksum();
        let udp = UdpHeader {
            source_port: UDP_PORT,
            destination_port: UDP_PORT,
            length: ip.total_len - Ipv4Header::MIN_LEN as u16,
            checksum: 0,
        };
        let mut headers = [0; Self::HEADERS_LEN];
        headers
            .copy_from_slice(&[&ethernet.to_bytes()[..], &ip.to_bytes(), &udp.to_bytes()].concat());
        Self { headers, len, pool: egress.pool.clone() }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        if stream.burst.is_empty() {
            self.pool.alloc_burst(&mut stream.burst, self.len);
            stamp(&mut stream.burst, self.headers);
        }
        // Even with nothing to send, since sending is what frees buffers.
        stream.send()
    }
}
