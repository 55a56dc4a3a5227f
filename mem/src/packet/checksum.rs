//! Internet checksums in software, for the packets that a card cannot be relied on for.
//!
//! A card sums with the addresses in the IP header. Those are the wrong ones while a packet is on
//! a source route (RFC 8200, 8.1), or when it carries a home address (RFC 6275, 6.3).
//! Headers may be of any length and cross segments: only the packet's end limits the search.

use std::ops::Range;

use super::{Checksum, Packet};
use crate::raw::flag;

const ETHERNET_LEN: usize = 14;
const TAG_LEN: usize = 4;
const TAGS: [u16; 2] = [0x8100, 0x88a8];
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
const IPV6_ADDRESS_LEN: usize = 16;
/// The fragment offset, and the flag that says that more follow.
const IPV4_FRAGMENT_BITS: u16 = 0x3fff;
const IPV6_FRAGMENT_BITS: u16 = 0xfff9;
/// The options for a loose and a strict source route.
const SOURCE_ROUTES: [u8; 2] = [0x83, 0x89];
const HOME_ADDRESS: u8 = 0xc9;

const HOP_BY_HOP: u8 = 0;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;

const TCP_LEN: usize = 20;
const UDP_LEN: usize = 8;
/// What bytes that include their right checksum add up to.
const RIGHT: u16 = 0xffff;

/// An IP datagram that is no fragment, as offsets into its frame.
struct Datagram {
    protocol: u8,
    /// What follows the IP header and its extensions, as far as the header says.
    payload: Range<usize>,
    /// Where the source and the destination of the pseudo-header are.
    addresses: [usize; 2],
    address_len: usize,
    /// Whether a card finds the same payload and addresses.
    // ASSUMED: a card sums TCP and UDP behind IPv6 options, and follows no source route.
    suits_card: bool,
}

impl Datagram {
    /// `None` unless it is TCP or UDP, with a final destination that can be told.
    fn of(packet: &Packet) -> Option<Self> {
        let datagram = match packet.network_header()? {
            (IPV4, start) => Self::of_ipv4(packet, start)?,
            (IPV6, start) => Self::of_ipv6(packet, start)?,
            _ => return None,
        };
        matches!(datagram.protocol, TCP | UDP).then_some(datagram)
    }

    fn of_ipv4(packet: &Packet, start: usize) -> Option<Self> {
        let header = packet.ipv4_header(start)?;
        (packet.word(start + 6)? & IPV4_FRAGMENT_BITS == 0).then_some(())?;
        let mut found = Self {
            protocol: packet.byte(start + 9)?,
            payload: header.end..start + usize::from(packet.word(start + 2)?),
            addresses: [start + 12, start + 16],
            address_len: 4,
            suits_card: true,
        };
        let mut at = start + IPV4_LEN;
        while at < header.end {
            let kind = packet.byte(at)?;
            let len = match kind {
                0 => break,
                1 => 1,
                _ => usize::from(packet.byte(at + 1)?).max(2),
            };
            // A pointer past the last address says that the route has been followed to its end.
            if SOURCE_ROUTES.contains(&kind) && len >= 7 && usize::from(packet.byte(at + 2)?) <= len
            {
                (found.addresses[1], found.suits_card) = (at + len - 4, false);
            }
            at += len;
        }
        Some(found)
    }

    fn of_ipv6(packet: &Packet, start: usize) -> Option<Self> {
        (packet.byte(start)? >> 4 == 6).then_some(())?;
        let mut found = Self {
            protocol: packet.byte(start + 6)?,
            payload: start + IPV6_LEN..start + IPV6_LEN + usize::from(packet.word(start + 4)?),
            addresses: [start + 8, start + 24],
            address_len: IPV6_ADDRESS_LEN,
            suits_card: true,
        };
        while matches!(
            found.protocol,
            HOP_BY_HOP | ROUTING | FRAGMENT | AUTHENTICATION | DESTINATION_OPTIONS
        ) {
            found.skip_extension(packet)?;
        }
        found.suits_card &= found.addresses == [start + 8, start + 24];
        Some(found)
    }

    fn skip_extension(&mut self, packet: &Packet) -> Option<()> {
        let start = self.payload.start;
        let units = usize::from(packet.byte(start + 1)?);
        let mut end = start + (units + 1) * 8;
        match self.protocol {
            // Byte 3 counts the nodes that are left to visit, and byte 2 is the type of route.
            ROUTING if packet.byte(start + 3)? > 0 => {
                self.addresses[1] = match packet.byte(start + 2)? {
                    0 | 2 if units >= 2 => end - IPV6_ADDRESS_LEN,
                    4 if units >= 2 => start + 8,
                    _ => return None,
                };
            }
            DESTINATION_OPTIONS => {
                let mut at = start + 2;
                while at < end {
                    let kind = packet.byte(at)?;
                    let len = if kind == 0 { 1 } else { 2 + usize::from(packet.byte(at + 1)?) };
                    if kind == HOME_ADDRESS && len == 2 + IPV6_ADDRESS_LEN {
                        self.addresses[0] = at + 2;
                    }
                    at += len;
                }
            }
            FRAGMENT if packet.word(start + 2)? & IPV6_FRAGMENT_BITS != 0 => return None,
            FRAGMENT => (end, self.suits_card) = (start + 8, false),
            AUTHENTICATION => (end, self.suits_card) = (start + (units + 2) * 4, false),
            _ => {}
        }
        (self.protocol, self.payload.start) = (packet.byte(start)?, end);
        Some(())
    }

    /// Whether the packet has all of it, and it has room for its TCP or UDP header.
    fn is_whole(&self, packet: &Packet) -> bool {
        let least = if self.protocol == UDP { UDP_LEN } else { TCP_LEN };
        self.payload.len() >= least && self.payload.end <= packet.len()
    }

    fn checksum_at(&self) -> usize {
        self.payload.start + if self.protocol == UDP { 6 } else { 16 }
    }

    /// The sum of the pseudo-header and of all that the checksum covers.
    fn sum(&self, packet: &Packet) -> u16 {
        let Range { start, end } = self.payload;
        // UDP has a length of its own, and what follows that is not summed.
        let own_len = packet.word(start + 4).map(usize::from).filter(|_| self.protocol == UDP);
        let len = own_len.filter(|len| (UDP_LEN..end - start).contains(len)).unwrap_or(end - start);
        let [source, destination] = self.addresses.map(|at| packet.sum(at..at + self.address_len));
        let rest = [source, destination, self.protocol.into(), len as u16];
        rest.into_iter().fold(packet.sum(start..start + len), add)
    }

    fn fill(&self, packet: &mut Packet) {
        packet.set_word(self.checksum_at(), 0);
        let checksum = !self.sum(packet);
        // In UDP, zero says that there is none.
        let is_none = checksum == 0 && self.protocol == UDP;
        packet.set_word(self.checksum_at(), if is_none { !0 } else { checksum });
    }
}

impl Packet {
    /// Fills in the TCP or UDP checksum now, in software. It returns false and changes nothing for
    /// a packet that [`Packet::request_l4_checksum`] would have dropped.
    pub fn fill_l4_checksum(&mut self) -> bool {
        let datagram = Datagram::of(self).filter(|it| it.is_whole(self));
        datagram.map(|datagram| datagram.fill(self)).is_some()
    }

    /// Whether a card would fill in its TCP or UDP checksum, and rightly.
    #[inline]
    pub(super) fn suits_card(&self) -> bool {
        self.is_as_confirmed() || self.is_plain_ipv4() || self.suits_card_otherwise()
    }

    /// Whether a card found its checksum right, and it still starts with the same header. This
    /// spares a forwarded packet the look at its bytes.
    #[inline]
    fn is_as_confirmed(&self) -> bool {
        self.0.flags & (flag::L4_OK | flag::FRAGMENT | flag::MOVED) == flag::L4_OK
    }

    /// Whole TCP or UDP in one segment, with no tag and no IP option.
    #[inline]
    fn is_plain_ipv4(&self) -> bool {
        let frame = self.data();
        let Some(start) = frame.first_chunk::<{ ETHERNET_LEN + IPV4_LEN }>() else { return false };
        let word = |at: usize| u16::from_be_bytes([start[at], start[at + 1]]);
        let is_whole = |least: usize| {
            (IPV4_LEN + least..=frame.len() - ETHERNET_LEN).contains(&word(16).into())
        };
        word(12) == IPV4
            && start[14] == 0x45
            && word(20) & IPV4_FRAGMENT_BITS == 0
            && ((start[23] == UDP && is_whole(UDP_LEN)) || (start[23] == TCP && is_whole(TCP_LEN)))
    }

    /// The same with no extension header.
    fn is_plain_ipv6(&self) -> bool {
        let frame = self.data();
        let Some(start) = frame.first_chunk::<{ ETHERNET_LEN + IPV6_LEN }>() else { return false };
        let word = |at: usize| u16::from_be_bytes([start[at], start[at + 1]]);
        let is_whole =
            |least: usize| (least..=frame.len() - start.len()).contains(&word(18).into());
        word(12) == IPV6
            && start[14] >> 4 == 6
            && ((start[20] == UDP && is_whole(UDP_LEN)) || (start[20] == TCP && is_whole(TCP_LEN)))
    }

    #[inline(never)]
    fn suits_card_otherwise(&self) -> bool {
        self.is_plain_ipv6()
            || Datagram::of(self).is_some_and(|it| it.suits_card && it.is_whole(self))
    }

    /// See [`crate::raw::vet_l4_request`].
    pub(crate) fn vet_l4_request(&mut self) -> bool {
        let Some(datagram) = Datagram::of(self) else { return false };
        // The card writes the lengths of the segments that it cuts.
        if self.requested_tso().is_some() {
            return datagram.suits_card;
        }
        let is_whole = datagram.is_whole(self);
        if is_whole && !datagram.suits_card {
            datagram.fill(self);
            self.0.flags &= !(flag::FILL_L4 | flag::VET_L4);
        }
        is_whole
    }

    #[cold]
    pub(super) fn verify_ip_checksum(&self) -> Checksum {
        let start = self.network_header().filter(|(kind, _)| *kind == IPV4);
        let header = start.and_then(|(_, start)| self.ipv4_header(start));
        verdict(header.is_some_and(|header| self.sum(header) == RIGHT))
    }

    #[cold]
    pub(super) fn verify_l4_checksum(&self) -> Checksum {
        let Some(datagram) = Datagram::of(self) else { return Checksum::Unknown };
        let is_optional = datagram.protocol == UDP && datagram.address_len != IPV6_ADDRESS_LEN;
        let is_left_out = is_optional && self.word(datagram.checksum_at()) == Some(0);
        verdict(datagram.is_whole(self) && (is_left_out || datagram.sum(self) == RIGHT))
    }

    /// The Ethernet type after any tags, and where its header starts.
    fn network_header(&self) -> Option<(u16, usize)> {
        let mut start = ETHERNET_LEN;
        while TAGS.contains(&self.word(start - 2)?) {
            start += TAG_LEN;
        }
        Some((self.word(start - 2)?, start))
    }

    fn ipv4_header(&self, start: usize) -> Option<Range<usize>> {
        let first = self.byte(start).filter(|first| (0x45..=0x4f).contains(first))?;
        Some(start..start + usize::from(first & 0xf) * 4)
    }

    fn byte(&self, mut at: usize) -> Option<u8> {
        for segment in self.segments() {
            match segment.get(at) {
                Some(&byte) => return Some(byte),
                None => at -= segment.len(),
            }
        }
        None
    }

    fn word(&self, at: usize) -> Option<u16> {
        Some(u16::from_be_bytes([self.byte(at)?, self.byte(at + 1)?]))
    }

    fn set_word(&mut self, at: usize, word: u16) {
        for (mut at, byte) in (at..).zip(word.to_be_bytes()) {
            let mut segment = &mut *self;
            while at >= segment.data().len() {
                at -= segment.data().len();
                let Some(next) = segment.next_mut() else { return };
                segment = next;
            }
            segment.data_mut()[at] = byte;
        }
    }

    /// The one's complement sum of a range of the frame.
    fn sum(&self, range: Range<usize>) -> u16 {
        let (mut start, mut total) = (0, 0);
        for segment in self.segments() {
            let within = |offset: usize| offset.saturating_sub(start).min(segment.len());
            let (words, odd) = segment[within(range.start)..within(range.end)].as_chunks();
            let words = words.iter().map(|&word| u32::from(u16::from_be_bytes(word)));
            let wide = words.sum::<u32>() + odd.first().map_or(0, |&byte| u32::from(byte) << 8);
            let part = add((wide >> 16) as u16, wide as u16);
            let is_shifted = start.saturating_sub(range.start) % 2 == 1;
            total = add(total, if is_shifted { part.swap_bytes() } else { part });
            start += segment.len();
        }
        total
    }
}

/// Adds in one's complement.
fn add(one: u16, other: u16) -> u16 {
    let (sum, carry) = one.overflowing_add(other);
    sum + u16::from(carry)
}

fn verdict(is_right: bool) -> Checksum {
    if is_right { Checksum::Good } else { Checksum::Bad }
}
