//! Where the headers of a frame are, and the Internet checksum over them.

use std::ops::Range;

use cxpmd::Packet;

pub const ETHER_TYPE: usize = 12;
pub const ETHERNET_LEN: usize = 14;
pub const TAG_LEN: usize = 4;
pub const ARP: u16 = 0x0806;
pub const ICMP: u8 = 1;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

const TAGS: [u16; 2] = [0x8100, 0x88a8];
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
const IPV6_FRAGMENT: u8 = 44;
/// The fragment offset and the flag that says that more follow.
const FRAGMENT_BITS: u16 = 0x3fff;
const IPV4_CHECKSUM: usize = 10;
const TCP_LEN: usize = 20;
const UDP_LEN: usize = 8;

/// The layers of a frame, as offsets from its start.
pub struct Layers {
    /// The type after any VLAN tags.
    pub ether_type: u16,
    pub l3: usize,
    /// Present only if the whole IP header is.
    pub ip: Option<Ip>,
}

pub struct Ip {
    pub is_v4: bool,
    pub protocol: u8,
    pub is_fragment: bool,
    /// The source address, then the destination.
    pub addresses: Range<usize>,
    pub l4: usize,
    /// Where the header says that the datagram ends.
    pub end: usize,
}

#[inline]
pub fn word(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

#[inline]
pub fn set_word(bytes: &mut [u8], at: usize, word: u16) {
    bytes[at..at + 2].copy_from_slice(&word.to_be_bytes());
}

/// Swaps the two halves of `bytes`, such as a source and a destination.
#[inline]
pub fn swap_halves(bytes: &mut [u8]) {
    let (first, second) = bytes.split_at_mut(bytes.len() / 2);
    first.swap_with_slice(second);
}

impl Layers {
    /// `None` if even the Ethernet header is cut short.
    #[inline]
    pub fn of(frame: &[u8]) -> Option<Self> {
        let mut l3 = ETHERNET_LEN;
        loop {
            let ether_type = word(frame.get(..l3)?, l3 - 2);
            if !TAGS.contains(&ether_type) {
                return Some(Self { ether_type, l3, ip: Ip::of(frame, l3, ether_type) });
            }
            l3 += TAG_LEN;
        }
    }
}

impl Ip {
    #[inline]
    fn of(frame: &[u8], l3: usize, ether_type: u16) -> Option<Self> {
        let header = &frame[l3..];
        match (ether_type, header.first()? >> 4) {
            (IPV4, 4) => {
                let len = usize::from(header[0] & 0xf) * 4;
                (IPV4_LEN..=header.len()).contains(&len).then(|| Self {
                    is_v4: true,
                    protocol: header[9],
                    is_fragment: word(header, 6) & FRAGMENT_BITS != 0,
                    addresses: l3 + 12..l3 + IPV4_LEN,
                    l4: l3 + len,
                    end: l3 + usize::from(word(header, 2)),
                })
            }
            (IPV6, 6) if header.len() >= IPV6_LEN => Some(Self {
                is_v4: false,
                protocol: header[6],
                is_fragment: header[6] == IPV6_FRAGMENT,
                addresses: l3 + 8..l3 + IPV6_LEN,
                l4: l3 + IPV6_LEN,
                end: l3 + IPV6_LEN + usize::from(word(header, 4)),
            }),
            _ => None,
        }
    }

    /// The length of the TCP or UDP header, if there is one and its fixed part is in `frame`.
    #[inline]
    pub fn transport_len(&self, frame: &[u8]) -> Option<usize> {
        let header = frame.get(self.l4..).filter(|_| !self.is_fragment)?;
        match self.protocol {
            UDP if header.len() >= UDP_LEN => Some(UDP_LEN),
            TCP if header.len() >= TCP_LEN => Some((usize::from(header[12] >> 4) * 4).max(TCP_LEN)),
            _ => None,
        }
    }
}

/// Recomputes the checksum of an IPv4 header.
#[inline]
pub fn seal_ipv4(header: &mut [u8]) {
    set_word(header, IPV4_CHECKSUM, 0);
    set_word(header, IPV4_CHECKSUM, !sum(header));
}

/// Adds in one's complement.
#[inline]
pub fn add(one: u16, other: u16) -> u16 {
    let (sum, carry) = one.overflowing_add(other);
    sum + u16::from(carry)
}

/// The one's complement sum of up to 64 KiB.
#[inline]
pub fn sum(bytes: &[u8]) -> u16 {
    let (words, odd) = bytes.as_chunks();
    let last = odd.first().map_or(0, |&byte| u32::from(byte) << 8);
    let sum = words.iter().map(|&word| u32::from(u16::from_be_bytes(word))).sum::<u32>() + last;
    add((sum >> 16) as u16, sum as u16)
}

/// The sum of a range of a frame, which may span segments of any length.
pub fn sum_of(packet: &Packet, range: Range<usize>) -> u16 {
    let (mut start, mut total) = (0, 0);
    for segment in packet.segments() {
        let within = |offset: usize| offset.saturating_sub(start).min(segment.len());
        let part = sum(&segment[within(range.start)..within(range.end)]);
        let is_shifted = start.saturating_sub(range.start) % 2 == 1;
        total = add(total, if is_shifted { part.swap_bytes() } else { part });
        start += segment.len();
    }
    total
}
