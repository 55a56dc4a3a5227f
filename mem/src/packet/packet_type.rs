//! The headers that the card found in a received frame.

use super::Packet;
use super::datagram::{Datagram, TAGS, UDP};
use crate::raw::flag;

/// The network header that the card found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum L3Type {
    /// IPv4, with or without options.
    #[doc(alias = "RTE_PTYPE_L3_IPV4_EXT_UNKNOWN")]
    Ipv4,
    /// IPv6, with or without extension headers.
    #[doc(alias = "RTE_PTYPE_L3_IPV6_EXT_UNKNOWN")]
    Ipv6,
}

/// The transport header that the card found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum L4Type {
    /// TCP.
    #[doc(alias = "RTE_PTYPE_L4_TCP")]
    Tcp,
    /// UDP.
    #[doc(alias = "RTE_PTYPE_L4_UDP")]
    Udp,
}

/// What kind of frame a packet was when it arrived. See [`Packet::packet_type`].
#[doc(alias("packet_type", "ptype"))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PacketType {
    /// `None` for anything but IP, such as ARP.
    pub l3: Option<L3Type>,
    /// `None` for other protocols, such as ICMP, and for every fragment.
    pub l4: Option<L4Type>,
    /// Whether it is a fragment of an IP datagram.
    #[doc(alias = "RTE_PTYPE_L4_FRAG")]
    pub is_fragment: bool,
    /// Whether it has a VLAN tag, or had one that the card stripped. The card reports only a tag
    /// that it strips, so this field alone reads the frame's present EtherType.
    #[doc(alias("RTE_PTYPE_L2_ETHER_VLAN", "RTE_MBUF_F_RX_VLAN"))]
    pub is_tagged: bool,
}

impl PacketType {
    #[inline(always)]
    pub(super) fn of_flags(flags: u16) -> Self {
        let is_fragment = flags & flag::FRAGMENT != 0;
        let l3 = match flags & (flag::IPV4 | flag::IPV6) {
            flag::IPV4 => Some(L3Type::Ipv4),
            flag::IPV6 => Some(L3Type::Ipv6),
            _ => None,
        };
        // The CQE tells three kinds of TCP apart, by their ACK flag and payload. 5 is `MERGED`.
        let l4 = match (flags & flag::L4_TYPE) >> flag::L4_TYPE.trailing_zeros() {
            _ if is_fragment => None,
            1 | 3..=5 => Some(L4Type::Tcp),
            2 => Some(L4Type::Udp),
            _ => None,
        };
        Self { l3, l4, is_fragment, is_tagged: false }
    }
}

impl Packet {
    /// The outer headers, as the card reported them. In a packet that did not come from a receive
    /// queue, `l3` and `l4` are `None`. The card does not say whether a [tunnel](Packet::tunnel) is
    /// over UDP, so for one, `l4` reads the frame.
    #[inline(always)]
    pub fn packet_type(&self) -> PacketType {
        let found = PacketType::of_flags(self.0.flags);
        let is_tunnel = || self.0.flags & flag::L4_TYPE == flag::TUNNEL;
        let l4 = found.l4.or_else(|| (is_tunnel() && self.is_udp()).then_some(L4Type::Udp));
        let has_tag = |bytes: &[u8]| TAGS.contains(&u16::from_be_bytes([bytes[0], bytes[1]]));
        let is_tagged = self.vlan().is_some() || self.data().get(12..14).is_some_and(has_tag);
        PacketType { l4, is_tagged, ..found }
    }

    #[cold]
    fn is_udp(&self) -> bool {
        Datagram::of(self).is_some_and(|it| it.protocol == UDP)
    }
}
