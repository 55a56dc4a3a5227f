//! Where the headers of a frame are, and the Internet checksum over them.

use std::ops::Range;

use cxpmd::TunnelHeader;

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
/// The version, and a header length of five words.
const IPV4_NO_OPTIONS: u8 = 0x45;
const IPV6_LEN: usize = 40;
/// Hop-by-hop options, routing and destination options, whose lengths count 8 bytes.
const IPV6_EXTENSIONS: [u8; 3] = [0, 43, 60];
const IPV6_FRAGMENT: u8 = 44;
const IPV6_AUTHENTICATION: u8 = 51;
/// The fragment offset and the flag that says that more follow.
const FRAGMENT_BITS: u16 = 0x3fff;
const IPV6_FRAGMENT_BITS: u16 = 0xfff9;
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

#[derive(Debug, PartialEq)]
pub struct Ip {
    pub is_v4: bool,
    /// The protocol after any extension headers.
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
        Self::from(frame, 0)
    }

    /// Those from the Ethernet header at `start` on.
    #[inline]
    fn from(frame: &[u8], start: usize) -> Option<Self> {
        let mut l3 = start + ETHERNET_LEN;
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
    /// What [`Layers::of`] finds in the commonest frames: untagged IPv4 with no options, not a
    /// fragment, and long enough for a TCP header. Its offsets are constants, so that code inlined
    /// behind this call loses its bounds checks.
    #[inline(always)]
    pub fn of_plain_ipv4(frame: &[u8]) -> Option<Self> {
        let headers = frame.first_chunk::<{ ETHERNET_LEN + IPV4_LEN + TCP_LEN }>()?;
        let header = &headers[ETHERNET_LEN..];
        let is_plain = word(headers, ETHER_TYPE) == IPV4
            && header[0] == IPV4_NO_OPTIONS
            && !is_ipv4_fragment(header);
        is_plain.then(|| Self::of_ipv4(header, ETHERNET_LEN, IPV4_LEN))
    }

    /// The IP header inside a frame's tunnel, and its offset.
    pub fn in_tunnel(frame: &[u8], tunnel: TunnelHeader) -> Option<(usize, Self)> {
        if tunnel.carries_ethernet {
            let layers = Layers::from(frame, tunnel.len)?;
            return Some((layers.l3, layers.ip?));
        }
        let ether_type = if frame.get(tunnel.len)? >> 4 == 4 { IPV4 } else { IPV6 };
        Some((tunnel.len, Self::of(frame, tunnel.len, ether_type)?))
    }

    /// `header` is at offset `l3` of its frame, and `len` bytes long.
    #[inline(always)]
    fn of_ipv4(header: &[u8], l3: usize, len: usize) -> Self {
        Self {
            is_v4: true,
            protocol: header[9],
            is_fragment: is_ipv4_fragment(header),
            addresses: l3 + 12..l3 + IPV4_LEN,
            l4: l3 + len,
            end: l3 + usize::from(word(header, 2)),
        }
    }

    #[inline]
    fn of(frame: &[u8], l3: usize, ether_type: u16) -> Option<Self> {
        let header = &frame[l3..];
        match (ether_type, header.first()? >> 4) {
            (IPV4, 4) => {
                let len = usize::from(header[0] & 0xf) * 4;
                (IPV4_LEN..=header.len()).contains(&len).then(|| Self::of_ipv4(header, l3, len))
            }
            (IPV6, 6) if header.len() >= IPV6_LEN => Some(
                Self {
                    is_v4: false,
                    protocol: header[6],
                    is_fragment: false,
                    addresses: l3 + 8..l3 + IPV6_LEN,
                    l4: l3 + IPV6_LEN,
                    end: l3 + IPV6_LEN + usize::from(word(header, 4)),
                }
                .behind_extensions(frame),
            ),
            _ => None,
        }
    }

    /// Skips the IPv6 extension headers that are complete in `frame`.
    #[inline]
    fn behind_extensions(mut self, frame: &[u8]) -> Self {
        while !self.is_fragment
            && let Some(header) = frame[self.l4..].first_chunk::<8>()
        {
            let len = match self.protocol {
                IPV6_FRAGMENT => header.len(),
                IPV6_AUTHENTICATION => (usize::from(header[1]) + 2) * 4,
                kind if IPV6_EXTENSIONS.contains(&kind) => (usize::from(header[1]) + 1) * 8,
                _ => break,
            };
            if self.l4 + len > frame.len() {
                break;
            }
            self.is_fragment =
                self.protocol == IPV6_FRAGMENT && word(header, 2) & IPV6_FRAGMENT_BITS != 0;
            (self.protocol, self.l4) = (header[0], self.l4 + len);
        }
        self
    }

    /// Whether it has options or extension headers, which may hold a source route.
    #[inline]
    pub fn is_extended(&self) -> bool {
        self.l4 != self.addresses.end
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

#[inline(always)]
fn is_ipv4_fragment(header: &[u8]) -> bool {
    word(header, 6) & FRAGMENT_BITS != 0
}

/// Recomputes the checksum of an IPv4 header.
#[inline]
pub fn set_ipv4_checksum(header: &mut [u8]) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_path_agrees_with_the_parser_on_every_changed_byte_and_length() {
        let mut plain = [0; 60];
        plain[ETHER_TYPE..][..12].copy_from_slice(&[8, 0, 0x45, 0, 0, 46, 0, 0, 0x40, 0, 64, UDP]);
        let agrees = |frame: &[u8]| {
            let Some(ip) = Ip::of_plain_ipv4(frame) else { return false };
            let layers = Layers::of(frame).unwrap();
            assert_eq!((layers.l3, layers.ip), (ETHERNET_LEN, Some(ip)), "{frame:x?}");
            true
        };
        assert_eq!((0..=plain.len()).find(|&len| agrees(&plain[..len])), Some(54));
        for at in 0..plain.len() {
            let taken = (0..=u8::MAX).filter(|&byte| {
                let mut frame = plain;
                frame[at] = byte;
                agrees(&frame)
            });
            let expected = match at {
                12 | 13 | 14 | 21 => 1,
                // The two flags that do not make a fragment.
                20 => 4,
                _ => 256,
            };
            assert_eq!(taken.count(), expected, "byte {at}");
        }
    }
}
