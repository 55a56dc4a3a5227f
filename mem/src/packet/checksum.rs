//! Internet checksums in software, for packets that the card's offload would get wrong or skip.
//!
//! The card builds the pseudo-header from the addresses in the IP header. That is wrong for a
//! source-routed packet, which needs the final destination (RFC 8200, 8.1), and for one with a home
//! address option (RFC 6275, 6.3). The parser here takes headers of any length, across segments.

use std::ops::Range;

use super::{Checksum, Frame, Packet, chain};
use crate::raw::flag;

const ETHERNET_LEN: usize = 14;
const TAG_LEN: usize = 4;
/// The EtherTypes of 802.1Q and 802.1ad tags.
pub(super) const TAGS: [u16; 2] = [0x8100, 0x88a8];
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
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
const TCP: u8 = 6;
const UDP: u8 = 17;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;

const TCP_LEN: usize = 20;
const UDP_LEN: usize = 8;
/// The one's complement sum of data that includes a correct checksum.
const CORRECT_SUM: u16 = 0xffff;

/// An unfragmented IP datagram, as offsets into its frame.
struct Datagram {
    protocol: u8,
    /// From the end of the IP header and its extensions to the end that the IP length field gives.
    payload: Range<usize>,
    /// The offsets of the source and destination addresses for the pseudo-header.
    addresses: [usize; 2],
    address_len: usize,
    /// Whether the card would use this payload and these addresses, and so get the checksum right.
    // ASSUMED: a card sums TCP and UDP behind IPv6 options, and follows no source route.
    can_offload: bool,
}

impl Datagram {
    /// `None` unless the frame is unfragmented TCP or UDP whose final destination is known.
    fn of(frame: &impl Frame) -> Option<Self> {
        let datagram = match frame.network_header()? {
            (IPV4, start) => Self::of_ipv4(frame, start)?,
            (IPV6, start) => Self::of_ipv6(frame, start)?,
            _ => return None,
        };
        matches!(datagram.protocol, TCP | UDP).then_some(datagram)
    }

    fn of_ipv4(frame: &impl Frame, start: usize) -> Option<Self> {
        let header = frame.ipv4_header(start)?;
        (frame.word(start + 6)? & IPV4_FRAGMENT_BITS == 0).then_some(())?;
        let mut found = Self {
            protocol: frame.byte(start + 9)?,
            payload: header.end..start + usize::from(frame.word(start + 2)?),
            addresses: [start + 12, start + 16],
            address_len: 4,
            can_offload: true,
        };
        let mut at = start + IPV4_LEN;
        while at < header.end {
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
                (found.addresses[1], found.can_offload) = (at + len - 4, false);
            }
            at += len;
        }
        Some(found)
    }

    fn of_ipv6(frame: &impl Frame, start: usize) -> Option<Self> {
        (frame.byte(start)? >> 4 == 6).then_some(())?;
        let mut found = Self {
            protocol: frame.byte(start + 6)?,
            payload: start + IPV6_LEN..start + IPV6_LEN + usize::from(frame.word(start + 4)?),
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
    fn is_whole(&self, frame: &impl Frame) -> bool {
        let least = if self.protocol == UDP { UDP_LEN } else { TCP_LEN };
        self.payload.len() >= least && self.payload.end <= frame.len()
    }

    fn checksum_at(&self) -> usize {
        self.payload.start + if self.protocol == UDP { 6 } else { 16 }
    }

    /// The sum of the pseudo-header and of all that the checksum covers.
    fn sum(&self, frame: &impl Frame) -> u16 {
        let Range { start, end } = self.payload;
        // UDP has a length of its own, and what follows that is not summed.
        let own_len = frame.word(start + 4).map(usize::from).filter(|_| self.protocol == UDP);
        let len = own_len.filter(|len| (UDP_LEN..end - start).contains(len)).unwrap_or(end - start);
        let [source, destination] = self.addresses.map(|at| frame.sum(at..at + self.address_len));
        let rest = [source, destination, self.protocol.into(), len as u16];
        rest.into_iter().fold(frame.sum(start..start + len), add)
    }

    /// The right checksum, whatever its field holds now.
    fn checksum(&self, frame: &impl Frame) -> u16 {
        // Adding the field's complement takes it out of the sum.
        let checksum = !add(self.sum(frame), !frame.word(self.checksum_at()).unwrap_or(0));
        // In UDP, 0 means "no checksum", so a computed 0 is sent as 0xffff.
        if checksum == 0 && self.protocol == UDP { !0 } else { checksum }
    }
}

/// How a send queue meets a request for a TCP or UDP checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum L4Plan {
    /// The card gets it right.
    Offload,
    /// The card would get it wrong, so it is computed here.
    Fill {
        /// The checksum's offset in the frame.
        at: usize,
        /// Its value.
        checksum: u16,
    },
}

impl L4Plan {
    /// `None` if the request cannot be met.
    pub fn of(frame: &impl Frame, has_tso: bool) -> Option<Self> {
        let datagram = Datagram::of(frame)?;
        // With TSO the card writes each segment's IP length, so the frame's own is not checked.
        if has_tso {
            return datagram.can_offload.then_some(Self::Offload);
        }
        datagram.is_whole(frame).then(|| match datagram.can_offload {
            true => Self::Offload,
            false => Self::Fill { at: datagram.checksum_at(), checksum: datagram.checksum(frame) },
        })
    }
}

/// A quick test that finds most frames whose plan is [`L4Plan::Offload`]: whole TCP or UDP with no
/// VLAN tag, IP option or extension header, and the IP header in [`Frame::start`].
#[inline(always)]
pub fn is_plain_l4(frame: &impl Frame) -> bool {
    let len = frame.len();
    frame.is_plain_ipv4(len) || frame.is_plain_ipv6(len)
}

impl Packet {
    /// Fills in the TCP or UDP checksum now, in software. It returns false and changes nothing for
    /// a packet that the send queue would drop after [`Packet::request_l4_checksum`]. In a
    /// clone it first makes the headers private, as [`Packet::pull_up`] does.
    #[doc(alias("rte_ipv4_udptcp_cksum_mbuf", "rte_ipv6_udptcp_cksum_mbuf"))]
    pub fn fill_l4_checksum(&mut self) -> bool {
        let datagram = Datagram::of(self).filter(|it| it.is_whole(self));
        datagram.is_some_and(|it| self.set_word(it.checksum_at(), it.checksum(self)))
    }

    /// Whether the card would compute its TCP or UDP checksum correctly. The cheap tests are first.
    #[inline]
    pub(super) fn can_offload_l4(&self) -> bool {
        self.is_confirmed_and_unmoved()
            || self.is_plain_ipv4(self.data().len())
            || self.can_offload_l4_slow()
    }

    /// Whether the card confirmed its L4 checksum on receive, and its start has not moved since.
    /// This reads only the flags, so that forwarding does not touch packet data.
    #[inline]
    fn is_confirmed_and_unmoved(&self) -> bool {
        self.0.flags & (flag::L4_OK | flag::FRAGMENT | flag::MOVED) == flag::L4_OK
    }

    #[inline(never)]
    fn can_offload_l4_slow(&self) -> bool {
        is_plain_l4(self)
            || Datagram::of(self).is_some_and(|it| it.can_offload && it.is_whole(self))
    }

    /// See [`crate::raw::check_l4_request`].
    pub(crate) fn check_l4_request(&mut self) -> bool {
        match L4Plan::of(self, self.requested_tso().is_some()) {
            Some(L4Plan::Fill { at, checksum }) => {
                self.0.flags &= !(flag::TX_L4_CSUM | flag::CHECK_L4);
                self.set_word(at, checksum)
            }
            plan => plan.is_some(),
        }
    }

    #[cold]
    pub(super) fn verify_ip_checksum(&self) -> Checksum {
        let start = self.network_header().filter(|(kind, _)| *kind == IPV4);
        let header = start.and_then(|(_, start)| self.ipv4_header(start));
        let header = header.filter(|header| header.end <= self.len());
        header.map_or(Checksum::Unknown, |header| checksum_status(self.sum(header) == CORRECT_SUM))
    }

    #[cold]
    pub(super) fn verify_l4_checksum(&self) -> Checksum {
        let datagram = Datagram::of(self).filter(|it| it.is_whole(self));
        let Some(datagram) = datagram else { return Checksum::Unknown };
        let is_optional = datagram.protocol == UDP && datagram.address_len != IPV6_ADDRESS_LEN;
        let is_left_out = is_optional && self.word(datagram.checksum_at()) == Some(0);
        checksum_status(is_left_out || datagram.sum(self) == CORRECT_SUM)
    }

    /// False if the word lies in shared bytes, which the first segment has no room to take.
    fn set_word(&mut self, at: usize, word: u16) -> bool {
        let is_private = (at..at + 2).all(|at| self.private_byte_mut(at).is_some());
        if !is_private && self.pull_up(at + 2).is_err() {
            return false;
        }
        for (at, byte) in (at..).zip(word.to_be_bytes()) {
            self.private_byte_mut(at).into_iter().for_each(|place| *place = byte);
        }
        true
    }
}

/// What the parser reads from a frame.
trait Fields: Frame + Sized {
    /// Whether it is a complete TCP or UDP datagram in a frame of `len` bytes, with no VLAN tag or IP
    /// option, and its IP header in the first segment.
    ///
    /// The offsets count from the start of the frame: 12 is the EtherType, 14 the version and
    /// header length, 16 the total length, 20 the fragment field and 23 the protocol.
    #[inline]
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

    /// The EtherType after any VLAN tags, and the offset of the L3 header.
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

    #[inline]
    fn byte(&self, at: usize) -> Option<u8> {
        let in_start = self.start().get(at).copied();
        in_start.or_else(|| chain::read(self.segments(), at, &mut [0]).map(|byte| byte[0]))
    }

    fn word(&self, at: usize) -> Option<u16> {
        Some(u16::from_be_bytes([self.byte(at)?, self.byte(at + 1)?]))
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

/// Adds in one's complement.
fn add(one: u16, other: u16) -> u16 {
    let (sum, carry) = one.overflowing_add(other);
    sum + u16::from(carry)
}

fn checksum_status(is_correct: bool) -> Checksum {
    if is_correct { Checksum::Good } else { Checksum::Bad }
}
