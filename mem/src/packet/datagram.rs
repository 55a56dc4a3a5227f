//! Finding and summing the IP datagram in a frame, with headers of any length, across segments.
//!
//! The card builds the pseudo-header from the addresses in the IP header. That is wrong for a
//! source-routed packet, which needs the final destination (RFC 8200, 8.1), and for one with a home
//! address option (RFC 6275, 6.3).

use std::ops::Range;

use super::{Frame, chain};

pub(super) const ETHERNET_LEN: usize = 14;
const TAG_LEN: usize = 4;
/// The EtherTypes of 802.1Q and 802.1ad tags.
pub(super) const TAGS: [u16; 2] = [0x8100, 0x88a8];
pub(super) const IPV4: u16 = 0x0800;
pub(super) const IPV6: u16 = 0x86dd;
pub(super) const IPV4_LEN: usize = 20;
pub(super) const IPV6_LEN: usize = 40;
const IPV4_ADDRESS_LEN: usize = 4;
const IPV6_ADDRESS_LEN: usize = 16;
/// The fragment offset and the more-fragments flag. All are zero in an unfragmented datagram.
const IPV4_FRAGMENT_BITS: u16 = 0x3fff;
const IPV6_FRAGMENT_BITS: u16 = 0xfff9;
/// The IPv4 options for a loose and a strict source route.
const SOURCE_ROUTES: [u8; 2] = [0x83, 0x89];
const IPV4_OPTION_END: u8 = 0;
const IPV4_OPTION_NOP: u8 = 1;
/// The first byte of an IPv4 header without options: version 4, and five words.
const IPV4_NO_OPTIONS: u8 = 0x45;
/// The destination option of Mobile IPv6.
const HOME_ADDRESS: u8 = 0xc9;

const HOP_BY_HOP: u8 = 0;
pub(super) const TCP: u8 = 6;
pub(super) const UDP: u8 = 17;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;

pub(super) const TCP_LEN: usize = 20;
pub(super) const UDP_LEN: usize = 8;

/// An unfragmented IP datagram, as offsets into its frame.
pub(super) struct Datagram {
    /// Where its IP header starts.
    pub start: usize,
    pub protocol: u8,
    /// From the end of the IP header and its extensions to the end that the IP length field gives.
    pub payload: Range<usize>,
    /// The offsets of the source and destination addresses for the pseudo-header.
    addresses: [usize; 2],
    address_len: usize,
    /// Whether the card would use this payload and these addresses, and so get the checksum right.
    // ASSUMED: a card sums TCP and UDP behind IPv6 options, and follows no source route.
    pub can_offload: bool,
}

impl Datagram {
    /// `None` unless the frame is unfragmented TCP or UDP whose final destination is known.
    pub fn of(frame: &impl Frame) -> Option<Self> {
        Self::at(frame, frame.network_header(0)?).filter(Self::has_checksum)
    }

    /// A datagram of any protocol, from its EtherType and offset.
    #[inline(always)]
    pub fn at(frame: &impl Frame, (ether_type, start): (u16, usize)) -> Option<Self> {
        match ether_type {
            IPV4 => Self::of_ipv4(frame, start),
            IPV6 => Self::of_ipv6(frame, start),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn has_checksum(&self) -> bool {
        matches!(self.protocol, TCP | UDP)
    }

    #[inline(always)]
    pub fn is_v6(&self) -> bool {
        self.address_len == IPV6_ADDRESS_LEN
    }

    #[inline(always)]
    fn of_ipv4(frame: &impl Frame, start: usize) -> Option<Self> {
        let [first, _, len @ .., _, _, high, low, _, protocol] = frame.bytes::<10>(start)?;
        (u16::from_be_bytes([high, low]) & IPV4_FRAGMENT_BITS == 0).then_some(())?;
        let found = Self {
            start,
            protocol,
            payload: start + ipv4_header_len(first)?..start + usize::from(u16::from_be_bytes(len)),
            addresses: [start + 12, start + 16],
            address_len: IPV4_ADDRESS_LEN,
            can_offload: true,
        };
        if first == IPV4_NO_OPTIONS { Some(found) } else { found.with_options(frame) }
    }

    #[cold]
    fn with_options(mut self, frame: &impl Frame) -> Option<Self> {
        let mut at = self.start + IPV4_LEN;
        while at < self.payload.start {
            let kind = frame.byte(at)?;
            let len = match kind {
                IPV4_OPTION_END => break,
                IPV4_OPTION_NOP => 1,
                _ => usize::from(frame.byte(at + 1)?).max(2),
            };
            // The final destination is the route's last address. Once the option's pointer has
            // passed it, the IP header holds the final destination instead.
            if SOURCE_ROUTES.contains(&kind) && len >= 7 && usize::from(frame.byte(at + 2)?) <= len
            {
                (self.addresses[1], self.can_offload) = (at + len - 4, false);
            }
            at += len;
        }
        Some(self)
    }

    fn of_ipv6(frame: &impl Frame, start: usize) -> Option<Self> {
        let [first, _, _, _, len @ .., protocol] = frame.bytes::<7>(start)?;
        (first >> 4 == 6).then_some(())?;
        let mut found = Self {
            start,
            protocol,
            payload: start + IPV6_LEN..start + IPV6_LEN + usize::from(u16::from_be_bytes(len)),
            addresses: [start + 8, start + 24],
            address_len: IPV6_ADDRESS_LEN,
            can_offload: true,
        };
        while matches!(
            found.protocol,
            HOP_BY_HOP | ROUTING | FRAGMENT | AUTHENTICATION | DESTINATION_OPTIONS
        ) {
            found.skip_extension(frame)?;
        }
        found.can_offload &= found.addresses == [start + 8, start + 24];
        Some(found)
    }

    fn skip_extension(&mut self, frame: &impl Frame) -> Option<()> {
        let start = self.payload.start;
        let units = usize::from(frame.byte(start + 1)?);
        let mut end = start + (units + 1) * 8;
        match self.protocol {
            // Byte 3 is Segments Left, and byte 2 the routing type. The final destination is the
            // last address in types 0 and 2, and the first in type 4 (SRv6).
            ROUTING if frame.byte(start + 3)? > 0 => {
                self.addresses[1] = match frame.byte(start + 2)? {
                    0 | 2 if units >= 2 => end - IPV6_ADDRESS_LEN,
                    4 if units >= 2 => start + 8,
                    _ => return None,
                };
            }
            DESTINATION_OPTIONS => {
                let mut at = start + 2;
                while at < end {
                    let kind = frame.byte(at)?;
                    let len = if kind == 0 { 1 } else { 2 + usize::from(frame.byte(at + 1)?) };
                    if kind == HOME_ADDRESS && len == 2 + IPV6_ADDRESS_LEN {
                        self.addresses[0] = at + 2;
                    }
                    at += len;
                }
            }
            FRAGMENT if frame.word(start + 2)? & IPV6_FRAGMENT_BITS != 0 => return None,
            FRAGMENT => (end, self.can_offload) = (start + 8, false),
            AUTHENTICATION => (end, self.can_offload) = (start + (units + 2) * 4, false),
            _ => {}
        }
        (self.protocol, self.payload.start) = (frame.byte(start)?, end);
        Some(())
    }

    /// Whether the frame holds the whole payload, and the payload a whole TCP or UDP header.
    #[inline(always)]
    pub fn is_whole(&self, frame: &impl Frame) -> bool {
        let least = if self.protocol == UDP { UDP_LEN } else { TCP_LEN };
        self.payload.len() >= least && self.payload.end <= frame.len()
    }

    pub fn checksum_at(&self) -> usize {
        self.payload.start + if self.protocol == UDP { 6 } else { 16 }
    }

    /// How many bytes the checksum covers. UDP has a length of its own, and what follows that is
    /// not summed.
    pub fn summed_len(&self, frame: &impl Frame) -> usize {
        let Range { start, end } = self.payload;
        let own_len = frame.word(start + 4).map(usize::from).filter(|_| self.protocol == UDP);
        own_len.filter(|len| (UDP_LEN..end - start).contains(len)).unwrap_or(end - start)
    }

    #[inline]
    pub fn pseudo_header_sum(&self, frame: &impl Frame, len: usize) -> u16 {
        let [source, destination] = self.addresses;
        let addresses = match self.is_v6() {
            true => frame.sum_of_both::<IPV6_ADDRESS_LEN>(source, destination),
            false => frame.sum_of_both::<IPV4_ADDRESS_LEN>(source, destination),
        };
        add(add(addresses, self.protocol.into()), len as u16)
    }

    /// The sum of the pseudo-header and of all that the checksum covers.
    pub fn sum(&self, frame: &impl Frame) -> u16 {
        let (start, len) = (self.payload.start, self.summed_len(frame));
        add(self.pseudo_header_sum(frame, len), frame.sum(start..start + len))
    }

    /// The right checksum, whatever its field holds now.
    pub fn checksum(&self, frame: &impl Frame) -> u16 {
        self.checksum_from(frame, self.sum(frame))
    }

    /// The same from a `sum` that has the field in it.
    pub fn checksum_from(&self, frame: &impl Frame, sum: u16) -> u16 {
        let checksum = frame.checksum_from(sum, self.checksum_at());
        // In UDP, 0 means "no checksum", so a computed 0 is sent as 0xffff.
        if checksum == 0 && self.protocol == UDP { !0 } else { checksum }
    }
}

#[inline(always)]
fn ipv4_header_len(first_byte: u8) -> Option<usize> {
    (0x45..=0x4f).contains(&first_byte).then(|| usize::from(first_byte & 0xf) * 4)
}

/// What the parser reads from a frame.
pub(super) trait Fields: Frame + Sized {
    /// Whether it is a complete TCP or UDP datagram in a frame of `len` bytes, with no VLAN tag or IP
    /// option, and its IP header in the first segment.
    ///
    /// The offsets count from the start of the frame: 12 is the EtherType, 14 the version and
    /// header length, 16 the total length, 20 the fragment field and 23 the protocol.
    #[inline(always)]
    fn is_plain_ipv4(&self, len: usize) -> bool {
        let Some(start) = self.start().first_chunk::<{ ETHERNET_LEN + IPV4_LEN }>() else {
            return false;
        };
        let word = |at: usize| u16::from_be_bytes([start[at], start[at + 1]]);
        let is_whole =
            |least: usize| (IPV4_LEN + least..=len - ETHERNET_LEN).contains(&word(16).into());
        word(12) == IPV4
            && start[14] == IPV4_NO_OPTIONS
            && word(20) & IPV4_FRAGMENT_BITS == 0
            && ((start[23] == UDP && is_whole(UDP_LEN)) || (start[23] == TCP && is_whole(TCP_LEN)))
    }

    /// The same for IPv6 with no extension header: 18 is the payload length and 20 the next header.
    #[inline]
    fn is_plain_ipv6(&self, len: usize) -> bool {
        let Some(start) = self.start().first_chunk::<{ ETHERNET_LEN + IPV6_LEN }>() else {
            return false;
        };
        let word = |at: usize| u16::from_be_bytes([start[at], start[at + 1]]);
        let is_whole = |least: usize| (least..=len - start.len()).contains(&word(18).into());
        word(12) == IPV6
            && start[14] >> 4 == 6
            && ((start[20] == UDP && is_whole(UDP_LEN)) || (start[20] == TCP && is_whole(TCP_LEN)))
    }

    /// The EtherType after any VLAN tags of the Ethernet header `at` an offset, and where it ends.
    #[inline(always)]
    fn network_header(&self, at: usize) -> Option<(u16, usize)> {
        let mut start = at + ETHERNET_LEN;
        loop {
            match self.word(start - 2)? {
                ether_type if TAGS.contains(&ether_type) => start += TAG_LEN,
                ether_type => return Some((ether_type, start)),
            }
        }
    }

    /// The IPv4 header of this EtherType and offset, if the frame holds all of one.
    fn ipv4_header(&self, (ether_type, start): (u16, usize)) -> Option<Range<usize>> {
        let end = start + ipv4_header_len(self.byte(start)?)?;
        (ether_type == IPV4 && end <= self.len()).then_some(start..end)
    }

    /// The offset of an IPv4 header's checksum, and its right value.
    fn ipv4_checksum(&self, header: Range<usize>) -> (usize, u16) {
        let at = header.start + 10;
        let usual = self.start().get(header.clone()).filter(|bytes| bytes.len() == IPV4_LEN);
        let sum = usual.map_or_else(|| self.sum(header), |bytes| fold(wide_sum(bytes)));
        (at, self.checksum_from(sum, at))
    }

    /// The checksum for the field `at` an offset, from a `sum` that has the field's present value.
    fn checksum_from(&self, sum: u16, at: usize) -> u16 {
        // Adding the field's complement takes it out of the sum.
        !add(sum, !self.word(at).unwrap_or(0))
    }

    #[inline(always)]
    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        #[inline(never)]
        fn across_segments<const N: usize>(frame: &impl Frame, at: usize) -> Option<[u8; N]> {
            chain::read(frame.segments(), at, &mut [0; N])?.first_chunk().copied()
        }

        let in_start = self.start().get(at..at + N).and_then(<[u8]>::first_chunk).copied();
        in_start.or_else(|| across_segments(self, at))
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.bytes(at).map(u8::from_be_bytes)
    }

    #[inline(always)]
    fn word(&self, at: usize) -> Option<u16> {
        self.bytes(at).map(u16::from_be_bytes)
    }

    /// The sum of `N` bytes at each of two offsets. The constant length spares them a loop.
    #[inline(always)]
    fn sum_of_both<const N: usize>(&self, one: usize, other: usize) -> u16 {
        match (self.start().get(one..one + N), self.start().get(other..other + N)) {
            (Some(one), Some(other)) => fold(wide_sum(one) + wide_sum(other)),
            _ => add(self.sum(one..one + N), self.sum(other..other + N)),
        }
    }

    /// The one's complement sum of a range of the frame.
    #[inline]
    fn sum(&self, range: Range<usize>) -> u16 {
        match self.start().get(range.clone()) {
            Some(contiguous) => sum_of(contiguous),
            None => self.sum_across_segments(range),
        }
    }

    #[inline(never)]
    fn sum_across_segments(&self, range: Range<usize>) -> u16 {
        let (mut start, mut total) = (0, 0);
        for segment in self.segments() {
            let within = |offset: usize| offset.saturating_sub(start).min(segment.len());
            let part = sum_of(&segment[within(range.start)..within(range.end)]);
            // A part that starts at an odd offset has its bytes in the other halves of the words.
            // Swapping the bytes of its sum corrects that (RFC 1071).
            let is_shifted = start.saturating_sub(range.start) % 2 == 1;
            total = add(total, if is_shifted { part.swap_bytes() } else { part });
            start += segment.len();
        }
        total
    }
}

impl<F: Frame> Fields for F {}

/// The one's complement sum of bytes.
#[inline(never)]
fn sum_of(bytes: &[u8]) -> u16 {
    fold(wide_sum(bytes))
}

/// That sum is the same in either byte order and in words of any width, so it is made in wide native
/// ones (RFC 1071).
#[inline(always)]
fn wide_sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    words.iter().fold(last, |sum, &word| sum + u64::from(u32::from_le_bytes(word)))
}

#[inline(always)]
fn fold(wide: u64) -> u16 {
    let (half, carry) = (wide as u32).overflowing_add((wide >> 32) as u32);
    let half = half + u32::from(carry);
    add((half >> 16) as u16, half as u16).swap_bytes()
}

/// Adds in one's complement.
#[inline]
pub(super) fn add(one: u16, other: u16) -> u16 {
    let (sum, carry) = one.overflowing_add(other);
    sum + u16::from(carry)
}
