//! The frames that a rule takes, and how the card is told of them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cxpmd_prm::{
    Bits, flow_table_fields_supported as can, flow_table_prop_layout as table,
    fte_match_set_lyr_2_4 as headers,
};

use crate::error::{Error, Result};
use crate::firmware::Capabilities;
use crate::port::steering::matching::{DESTINATION_MAC, Match, SOURCE_MAC, TCP, UDP};
use crate::port::{IpVersion, MacAddress};

/// The priority, the drop bit and the id lie together, as they do in a tag.
const TAG: Bits = Bits::new(headers::FIRST_PRIO.offset, 16);
const TRAFFIC_CLASS: Bits = Bits::new(headers::IP_DSCP.offset, 8);

/// Hop-by-hop options, routing, fragment and destination options. The card gives the protocol
/// behind them, and DPDK refuses them too.
const IPV6_EXTENSIONS: [u8; 4] = [0, 43, 44, 60];

/// Each field, what messages call it, and the capability for it.
const FIELDS: [(Bits, &str, Bits); 16] = [
    (SOURCE_MAC, "source MAC address", can::OUTER_SMAC),
    (DESTINATION_MAC, "destination MAC address", can::OUTER_DMAC),
    (headers::ETHERTYPE, "Ethernet type", can::OUTER_ETHER_TYPE),
    (headers::FIRST_PRIO, "VLAN priority", can::OUTER_FIRST_PRIO),
    (headers::FIRST_CFI, "VLAN drop bit", can::OUTER_FIRST_CFI),
    (headers::FIRST_VID, "VLAN id", can::OUTER_FIRST_VID),
    (headers::IP_PROTOCOL, "IP protocol", can::OUTER_IP_PROTOCOL),
    (headers::FRAG, "fragment flag", can::OUTER_FRAG),
    (headers::IP_DSCP, "DSCP", can::OUTER_IP_DSCP),
    (headers::IP_ECN, "ECN bits", can::OUTER_IP_ECN),
    (headers::TTL_HOPLIMIT, "hop limit", can::OUTER_IPV4_TTL),
    (headers::TCP_FLAGS, "TCP flags", can::OUTER_TCP_FLAGS),
    (headers::TCP_SPORT, "TCP source port", can::OUTER_TCP_SPORT),
    (headers::TCP_DPORT, "TCP destination port", can::OUTER_TCP_DPORT),
    (headers::UDP_SPORT, "UDP source port", can::OUTER_UDP_SPORT),
    (headers::UDP_DPORT, "UDP destination port", can::OUTER_UDP_DPORT),
];

/// A value of which only the bits of a mask are compared. `value.into()` compares them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Masked<T> {
    /// The value. Its bits outside the mask are ignored.
    pub value: T,
    /// The bits that count.
    pub mask: T,
}

macro_rules! exact {
    ($($kind:ty: $all:expr),*) => {$(
        impl From<$kind> for Masked<$kind> {
            fn from(value: $kind) -> Self {
                Self { value, mask: $all }
            }
        }
    )*};
}

exact!(u8: u8::MAX, u16: u16::MAX, MacAddress: MacAddress::BROADCAST);

impl From<IpAddr> for Masked<IpAddr> {
    fn from(value: IpAddr) -> Self {
        Self::leading(value, u128::MAX)
    }
}

impl Masked<IpAddr> {
    /// The addresses that share their first `len` bits with `address`.
    pub fn prefix(address: IpAddr, len: u8) -> Result<Self> {
        let most = if address.is_ipv4() { Ipv4Addr::BITS } else { Ipv6Addr::BITS };
        if u32::from(len) > most {
            return Err(Error::Config(format!("{address}/{len}: a prefix has up to {most} bits")));
        }
        Ok(Self::leading(address, !u128::MAX.unbounded_shr(len.into())))
    }

    fn leading(value: IpAddr, bits: u128) -> Self {
        let mask = match value {
            IpAddr::V4(_) => Ipv4Addr::from_bits((bits >> 96) as u32).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(bits).into(),
        };
        Self { value, mask }
    }
}

/// The frames that a rule takes: those that agree with every field that is set. The default takes
/// all. A field implies its header: `vlan_tci` matches only tagged frames, `hop_limit` only IP.
#[doc(alias("rte_flow_item", "fte_match_param"))]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowPattern {
    /// The source MAC address.
    pub src_mac: Option<Masked<MacAddress>>,
    /// The destination MAC address.
    pub dst_mac: Option<Masked<MacAddress>>,
    /// The Ethernet type that follows any VLAN tags.
    pub ether_type: Option<Masked<u16>>,
    /// Whether the frame has an 802.1Q tag, or no tag of any kind.
    pub tagged: Option<bool>,
    /// The outer tag's control field: three bits of priority, the drop bit, and 12 bits of id.
    pub vlan_tci: Option<Masked<u16>>,
    /// The version of IP. An address implies its own.
    pub ip_version: Option<IpVersion>,
    /// The source IP address.
    pub src_ip: Option<Masked<IpAddr>>,
    /// The destination IP address.
    pub dst_ip: Option<Masked<IpAddr>>,
    /// The protocol above IP. In IPv6 it is the one behind any extension headers.
    pub ip_protocol: Option<Masked<u8>>,
    /// Whether the packet is a fragment of an IP datagram. No fragment has ports or TCP flags.
    pub fragment: Option<bool>,
    /// IPv4's type of service or IPv6's traffic class: the DSCP above two bits of ECN.
    pub traffic_class: Option<Masked<u8>>,
    /// The time to live, or hop limit.
    pub hop_limit: Option<Masked<u8>>,
    /// The source port. It needs an `ip_protocol` of 6 (TCP) or 17 (UDP).
    pub src_port: Option<Masked<u16>>,
    /// The destination port, likewise.
    pub dst_port: Option<Masked<u16>>,
    /// TCP's flags. They need an `ip_protocol` of 6.
    pub tcp_flags: Option<Masked<u8>>,
}

/// A pattern in the card's terms.
pub(super) struct Compiled {
    /// The match in a canonical form, so that two patterns for the same frames compare equal.
    pub frames: Match,
    /// What goes into the flow table: `frames`, or one match for each IP version if the pattern has
    /// IP fields but no version.
    pub variants: Vec<Match>,
    /// The deepest header that it looks at: 2 for Ethernet, 3 for IP, 4 for the one above.
    pub layer: u8,
}

fn with<T: Into<u64>>(frames: Match, field: Bits, wanted: Option<Masked<T>>) -> Match {
    wanted.map_or(frames, |wanted| frames.masked(field, wanted.value, wanted.mask))
}

fn invalid(why: &str) -> Error {
    Error::Config(format!("the flow pattern {why}"))
}

impl FlowPattern {
    pub(super) fn compile(&self, caps: &Capabilities) -> Result<Compiled> {
        let link = self.link_layer()?;
        let above = self.transport_layer(self.network_layer(Match::ANY))?;
        let version = self.version()?;
        let not_ip = || invalid("has IP fields, and an Ethernet type that is not theirs");
        let above = version.map_or(above, |version| above.over(version));
        let frames = link.and(&above).ok_or_else(not_ip)?;
        let mut variants = vec![frames];
        if above != Match::ANY {
            let over = |version| frames.and(&Match::ANY.over(version));
            variants = [IpVersion::V4, IpVersion::V6].into_iter().filter_map(over).collect();
        }
        if let Some(protocol) =
            IPV6_EXTENSIONS.into_iter().find(|&it| self.ip_protocol == Some(it.into()))
            && frames.and(&Match::ANY.over(IpVersion::V6)).is_some()
        {
            return Err(invalid(&format!(
                "has protocol {protocol}, which in IPv6 is an extension header, and the card sees \
                 the protocol after it; it can only match whether a packet is a fragment"
            )));
        }
        check_support(caps, variants.first().ok_or_else(not_ip)?)?;
        let frames = if let [only] = variants[..] { only } else { frames };
        let is_ip =
            [IpVersion::V4, IpVersion::V6].map(|version| frames.over(version)).contains(&frames);
        let layer = match headers::IP_PROTOCOL.is_set(&frames.mask) {
            true => 4,
            false => 2 + u8::from(is_ip || above != Match::ANY),
        };
        Ok(Compiled { frames, variants, layer })
    }

    fn link_layer(&self) -> Result<Match> {
        let bits = |address: Masked<MacAddress>| Masked {
            value: address.value.to_bits(),
            mask: address.mask.to_bits(),
        };
        let frames = with(Match::ANY, SOURCE_MAC, self.src_mac.map(bits));
        let frames = with(frames, DESTINATION_MAC, self.dst_mac.map(bits));
        let frames = with(frames, headers::ETHERTYPE, self.ether_type);
        if [0x8100, 0x88a8].map(|kind: u16| Some(kind.into())).contains(&self.ether_type) {
            return Err(invalid("has a tag's Ethernet type, but the card sees the one after it"));
        }
        match (self.tagged, self.vlan_tci) {
            (None, None) => Ok(frames),
            (Some(false), None) => Ok(frames.untagged()),
            (Some(false), Some(_)) => Err(invalid("wants both no VLAN tag and a certain one")),
            _ => Ok(with(frames.tagged(), TAG, self.vlan_tci)),
        }
    }

    fn version(&self) -> Result<Option<IpVersion>> {
        let addresses = [self.src_ip, self.dst_ip].into_iter().flatten();
        let implied =
            addresses.flat_map(|address| [address.value, address.mask]).map(IpVersion::of);
        let mut versions = implied.chain(self.ip_version);
        let first = versions.next();
        if versions.all(|version| Some(version) == first) {
            return Ok(first);
        }
        Err(invalid("mixes IPv4 and IPv6"))
    }

    fn network_layer(&self, mut frames: Match) -> Match {
        let fields = [headers::SRC_IPV4_SRC_IPV6, headers::DST_IPV4_DST_IPV6];
        for (field, address) in fields.into_iter().zip([self.src_ip, self.dst_ip]) {
            frames = address.map_or(frames, |it| frames.address(field, it.value, it.mask));
        }
        let frames = with(frames, headers::IP_PROTOCOL, self.ip_protocol);
        let frames = self.fragment.map_or(frames, |is| frames.exactly(headers::FRAG, is));
        let frames = with(frames, TRAFFIC_CLASS, self.traffic_class);
        with(frames, headers::TTL_HOPLIMIT, self.hop_limit)
    }

    fn transport_layer(&self, frames: Match) -> Result<Match> {
        let is = |protocol: u8| self.ip_protocol == Some(protocol.into());
        if self.tcp_flags.is_some() && !is(TCP) {
            return Err(invalid("has TCP flags, and its IP protocol is not TCP"));
        }
        let has_ports = (self.src_port, self.dst_port) != (None, None);
        if self.fragment == Some(true) && (has_ports || self.tcp_flags.is_some()) {
            return Err(invalid(
                "wants fragments, and the card finds no ports in a fragment, nor TCP flags",
            ));
        }
        let [source, destination] = if is(TCP) {
            [headers::TCP_SPORT, headers::TCP_DPORT]
        } else if is(UDP) || !has_ports {
            [headers::UDP_SPORT, headers::UDP_DPORT]
        } else {
            return Err(invalid("has ports, and its IP protocol is neither TCP nor UDP"));
        };
        let frames = with(with(frames, source, self.src_port), destination, self.dst_port);
        Ok(with(frames, headers::TCP_FLAGS, self.tcp_flags))
    }
}

/// Masks are left to the firmware to judge, as Linux and DPDK leave them.
fn check_support(caps: &Capabilities, frames: &Match) -> Result<()> {
    let lacks = |capability| caps.receive_table(table::FT_FIELD_SUPPORT.field(capability)) == 0;
    let mut used = FIELDS.iter().filter(|(field, ..)| field.is_set(&frames.mask));
    match used.find(|(.., capability)| lacks(*capability)) {
        Some((_, name, _)) => Err(Error::Unsupported(format!("this card cannot match the {name}"))),
        None => Ok(()),
    }
}
