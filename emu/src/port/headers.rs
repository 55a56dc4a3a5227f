//! The card's header parser. It stops at the first header that is cut short or malformed.

use etherparse::{EtherType, IpNumber};

pub(crate) const ETHERNET_LEN: usize = 14;
pub(crate) const VLAN_LEN: usize = 4;
/// Where the first type field is, after both addresses.
pub(crate) const TYPE_AT: usize = 12;
pub(crate) const IPV4_LEN: usize = 20;
pub(crate) const IPV6_LEN: usize = 40;
pub(crate) const TCP_LEN: usize = 20;
pub(crate) const UDP_LEN: usize = 8;
pub(crate) const IPV4_CHECKSUM_AT: usize = 10;
pub(crate) const TCP_CHECKSUM_AT: usize = 16;
pub(crate) const UDP_CHECKSUM_AT: usize = 6;
pub(crate) const UDP_LENGTH_AT: usize = 4;
pub(crate) const TCP_SEQUENCE_AT: usize = 4;
pub(crate) const TCP_FLAGS_AT: usize = 13;
/// IPv6 extension headers are multiples of this long.
const EXTENSION_UNIT: usize = 8;
/// An IPv4 header's "more fragments" flag and fragment offset.
const FRAGMENT_BITS: u16 = 0x3fff;

#[derive(Clone, Copy)]
pub(crate) struct Headers {
    /// Where the Ethernet header starts. What a tunnel carries may have none.
    pub start: Option<usize>,
    /// The outermost VLAN tag, and the next.
    pub tag: Option<Tag>,
    pub second_tag: Option<Tag>,
    /// The type after all tags.
    pub ether_type: EtherType,
    /// Where the Ethernet header ends, with its tags.
    pub l2_len: usize,
    pub ip: Option<Ip>,
}

#[derive(Clone, Copy)]
pub(crate) struct Tag {
    /// Whether it is a customer tag and not a service tag.
    pub is_customer: bool,
    pub control: u16,
}

#[derive(Clone, Copy)]
pub(crate) struct Ip {
    pub is_v6: bool,
    /// Where its header starts, where its payload starts, and where it says that it ends. The last
    /// two may be past the end of the frame.
    pub start: usize,
    pub payload: usize,
    pub end: usize,
    pub protocol: IpNumber,
    pub is_fragment: bool,
    pub transport: Option<Transport>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    Udp,
}

/// The big-endian 16 bits at `offset`, or zero past the end.
#[inline]
pub(crate) fn be16(frame: &[u8], offset: usize) -> u16 {
    frame.get(offset..offset + 2).map_or(0, |bytes| u16::from_be_bytes([bytes[0], bytes[1]]))
}

#[inline]
pub(crate) fn set_be16(frame: &mut [u8], offset: usize, value: u16) {
    frame[offset..offset + 2].copy_from_slice(&value.to_be_bytes());
}

#[inline]
pub(crate) fn be32(frame: &[u8], offset: usize) -> u32 {
    u32::from(be16(frame, offset)) << 16 | u32::from(be16(frame, offset + 2))
}

impl Headers {
    #[inline(always)]
    pub fn parse(frame: &[u8]) -> Self {
        Self::of_ethernet(frame, 0)
    }

    /// The headers from an Ethernet header at `start` on.
    #[inline(always)]
    pub fn of_ethernet(frame: &[u8], start: usize) -> Self {
        let (mut tag, mut second_tag, mut type_at) = (None, None, start + TYPE_AT);
        let ether_type = loop {
            let ether_type = EtherType(be16(frame, type_at));
            let is_customer = ether_type == EtherType::VLAN_TAGGED_FRAME;
            if !is_customer && ether_type != EtherType::PROVIDER_BRIDGING {
                break ether_type;
            }
            let place = if tag.is_none() { &mut tag } else { &mut second_tag };
            place.get_or_insert(Tag { is_customer, control: be16(frame, type_at + 2) });
            type_at += VLAN_LEN;
        };
        let above = Self::of_network(frame, type_at + size_of::<u16>(), ether_type);
        Self { start: Some(start), tag, second_tag, ..above }
    }

    /// The headers from one of `ether_type` at `start` on.
    #[inline(always)]
    pub fn of_network(frame: &[u8], start: usize, ether_type: EtherType) -> Self {
        let ip = match ether_type {
            EtherType::IPV4 => Ip::parse_v4(frame, start),
            EtherType::IPV6 => Ip::parse_v6(frame, start),
            _ => None,
        };
        let ip = ip.map(|ip| ip.with_transport(frame));
        Self { start: None, tag: None, second_tag: None, ether_type, l2_len: start, ip }
    }
}

impl Ip {
    #[inline(always)]
    fn parse_v4(frame: &[u8], start: usize) -> Option<Self> {
        let header = frame.get(start..)?.first_chunk::<IPV4_LEN>()?;
        let len = usize::from(header[0] & 0xf) * 4;
        (header[0] >> 4 == 4 && len >= IPV4_LEN && start + len <= frame.len()).then(|| Self {
            is_v6: false,
            start,
            payload: start + len,
            end: start + usize::from(be16(header, 2)),
            protocol: IpNumber(header[9]),
            is_fragment: be16(header, 6) & FRAGMENT_BITS != 0,
            transport: None,
        })
    }

    fn parse_v6(frame: &[u8], start: usize) -> Option<Self> {
        let header = frame.get(start..)?.first_chunk::<IPV6_LEN>().filter(|at| at[0] >> 4 == 6)?;
        let (mut protocol, mut payload) = (IpNumber(header[6]), start + IPV6_LEN);
        let end = payload + usize::from(be16(header, 4));
        let mut is_fragment = false;
        while !is_fragment && let Some(&[next, units]) = frame.get(payload..payload + 2) {
            match protocol {
                IpNumber::IPV6_HEADER_HOP_BY_HOP
                | IpNumber::IPV6_ROUTE_HEADER
                | IpNumber::IPV6_DESTINATION_OPTIONS => {}
                IpNumber::IPV6_FRAGMENTATION_HEADER => is_fragment = true,
                _ => break,
            }
            protocol = IpNumber(next);
            payload += (usize::from(units) + 1) * EXTENSION_UNIT;
        }
        Some(Self { is_v6: true, start, payload, end, protocol, is_fragment, transport: None })
    }

    #[inline(always)]
    fn with_transport(self, frame: &[u8]) -> Self {
        let room = self.end.min(frame.len()).saturating_sub(self.payload);
        let transport = match self.protocol {
            // ASSUMED: a card finds no ports in a fragment, not even in the first.
            _ if self.is_fragment => None,
            IpNumber::TCP if room >= TCP_LEN => Some(Transport::Tcp),
            IpNumber::UDP if room >= UDP_LEN => Some(Transport::Udp),
            _ => None,
        };
        Self { transport, ..self }
    }

    /// The source address and, right after it, the destination address.
    #[inline]
    pub fn addresses<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        let header = &frame[self.start..];
        if self.is_v6 { &header[8..IPV6_LEN] } else { &header[12..IPV4_LEN] }
    }

    /// The source and destination ports.
    #[inline]
    pub fn ports(&self, frame: &[u8]) -> [u16; 2] {
        [be16(frame, self.payload), be16(frame, self.payload + 2)]
    }

    /// The DSCP above two bits of ECN.
    #[inline]
    pub fn traffic_class(&self, frame: &[u8]) -> u8 {
        (be16(frame, self.start) >> if self.is_v6 { 4 } else { 0 }) as u8
    }

    #[inline]
    pub fn hop_limit(&self, frame: &[u8]) -> u8 {
        frame[self.hop_limit_at()]
    }

    #[inline]
    pub fn hop_limit_at(&self) -> usize {
        self.start + if self.is_v6 { 7 } else { 8 }
    }

    /// Writes the length that makes the packet end with `frame`.
    pub fn set_end(&self, frame: &mut [u8]) {
        let (at, uncounted) = if self.is_v6 { (4, IPV6_LEN) } else { (2, 0) };
        set_be16(frame, self.start + at, (frame.len() - self.start - uncounted) as u16);
    }

    /// A TCP header's length in words, above its flags.
    #[inline]
    pub fn tcp_length_and_flags(&self, frame: &[u8]) -> u16 {
        be16(frame, self.payload + 12)
    }

    #[inline]
    pub fn tcp_header_len(&self, frame: &[u8]) -> usize {
        usize::from(self.tcp_length_and_flags(frame) >> 12) * 4
    }
}
