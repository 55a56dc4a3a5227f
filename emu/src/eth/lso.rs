//! Large send offload: cuts a message into frames that each repeat its headers.

use etherparse::IpNumber;

use super::offloads::Located;
use crate::hca::cqe::Failure;
use crate::port::headers::{
    Ip, TCP_FLAGS_AT, TCP_LEN, TCP_SEQUENCE_AT, UDP_LEN, UDP_LENGTH_AT, be16, set_be16,
};

const IPV4_ID_AT: usize = 4;
/// FIN and PSH.
const TCP_FLAGS_OF_LAST: u8 = 0x09;
/// CWR.
const TCP_FLAGS_OF_FIRST: u8 = 0x80;

/// How the message of an LSO WQE is cut.
#[derive(Clone, Copy)]
pub(super) struct Segmentation {
    /// That of the TCP or UDP header, and any that a tunnel puts before it.
    ip: Ip,
    outer: Option<Ip>,
    header_len: usize,
    mss: usize,
}

impl Segmentation {
    /// `header` is what the WQE inlines, which must end where the TCP or UDP header does.
    pub fn new(header: &[u8], found: Located, mss: usize) -> Result<Self, Failure> {
        let ip = found.inner.or(found.outer).ok_or(Failure::HEADERS_NOT_INLINED)?;
        let outer = found.inner.and(found.outer);
        let transport_len = match ip.protocol {
            IpNumber::TCP if !ip.is_fragment => ip.tcp_header_len(header).max(TCP_LEN),
            IpNumber::UDP if !ip.is_fragment => UDP_LEN,
            _ => return Err(Failure::bad_wqe("only TCP and UDP can be segmented")),
        };
        let header_len = ip.payload + transport_len;
        if header.len() < header_len {
            Err(Failure::HEADERS_NOT_INLINED)
        } else if header.len() > header_len {
            Err(Failure::bad_wqe("an LSO WQE inlines its headers and nothing more"))
        } else if mss == 0 {
            Err(Failure::bad_wqe("an LSO WQE needs an MSS"))
        } else {
            Ok(Self { ip, outer, header_len, mss })
        }
    }

    /// How many frames a message of `len` bytes gives.
    pub fn count(self, len: usize) -> usize {
        (len - self.header_len).div_ceil(self.mss).max(1)
    }

    /// Writes segment `index` of `message` to `frame`, without its checksums, and gives its length.
    ///
    /// A UDP header is repeated as it is, since Linux writes a segment's length there itself. But
    /// that of a tunnel gets its length.
    /// ASSUMED: that the IPv4 id counts up, and which TCP flags go where, as in Linux's software.
    pub fn write(self, message: &[u8], index: usize, frame: &mut [u8]) -> usize {
        let Self { ip, outer, header_len, mss } = self;
        let (header, payload) = message.split_at(header_len);
        let part = payload.chunks(mss).nth(index).unwrap_or_default();
        let len = header_len + part.len();
        frame[..header_len].copy_from_slice(header);
        frame[header_len..len].copy_from_slice(part);

        let frame = &mut frame[..len];
        for ip in outer.iter().chain([&ip]) {
            ip.set_end(frame);
            if !ip.is_v6 {
                let id = be16(header, ip.start + IPV4_ID_AT).wrapping_add(index as u16);
                set_be16(frame, ip.start + IPV4_ID_AT, id);
            }
        }
        if let Some(outer) = outer.filter(|outer| outer.protocol == IpNumber::UDP) {
            set_be16(frame, outer.payload + UDP_LENGTH_AT, (len - outer.payload) as u16);
        }
        if ip.protocol == IpNumber::TCP {
            let tcp = &mut frame[ip.payload..];
            if let Some(sequence) = tcp[TCP_SEQUENCE_AT..].first_chunk_mut() {
                let first = u32::from_be_bytes(*sequence);
                *sequence = first.wrapping_add((index * mss) as u32).to_be_bytes();
            }
            if index > 0 {
                tcp[TCP_FLAGS_AT] &= !TCP_FLAGS_OF_FIRST;
            }
            if index + 1 < self.count(message.len()) {
                tcp[TCP_FLAGS_AT] &= !TCP_FLAGS_OF_LAST;
            }
        }
        len
    }
}
