//! What flow table entries match on: the fields of a frame, and masks and values over them.

use cxpmd_prm::{
    Bits, FlexParser, FlowTableType, Nested, cmd_hca_cap, flow_table_fields_supported as can,
    flow_table_prop_layout as properties, fte_match_param as param,
    fte_match_set_lyr_2_4 as layers, fte_match_set_misc as misc, fte_match_set_misc3 as misc3,
};
use etherparse::IpNumber;

use super::tunnel::{GRE_CHECKSUM, GRE_KEY, GRE_SEQUENCE, Parsed, Tunnel, TunnelKind};
use crate::hca::Hca;
use crate::hca::command::{Outcome, require};
use crate::port::headers::{Headers, Ip, TYPE_AT, Transport, be16, be32};

const WORD: usize = size_of::<u64>();
const KEY_LEN: usize = param::MISC_PARAMETERS_4.byte();
/// A frame's header fields, laid out as the start of `fte_match_param`.
pub(super) type Key = [u8; KEY_LEN];

/// The priority, the drop bit and the id of a VLAN tag lie together, as they do in a frame.
const FIRST_TAG: Bits = Bits::new(layers::FIRST_PRIO.offset, 16);
const TRAFFIC_CLASS: Bits = Bits::new(layers::IP_DSCP.offset, 8);
const SOURCE_MAC: Bits = Bits::new(layers::SMAC_47_16.offset, 48);
const DESTINATION_MAC: Bits = Bits::new(layers::DMAC_47_16.offset, 48);
const ICMP_LEN: usize = 8;

/// Where a [`Key`] has the outer or the inner headers.
struct Level {
    headers: Nested,
    /// The second tag, and whether that is a customer tag or a service tag.
    second_tag: [Bits; 3],
    /// The capabilities to match any of its fields, its second tag, and its IP version.
    needs: [Bits; 3],
}

const OUTER: Level = Level {
    headers: param::OUTER_HEADERS,
    second_tag: [
        in_misc(Bits::new(misc::OUTER_SECOND_PRIO.offset, 16)),
        in_misc(misc::OUTER_SECOND_CVLAN_TAG),
        in_misc(misc::OUTER_SECOND_SVLAN_TAG),
    ],
    needs: [can::OUTER_DMAC, can::OUTER_SECOND_VID, can::OUTER_IP_VERSION],
};

const INNER: Level = Level {
    headers: param::INNER_HEADERS,
    second_tag: [
        in_misc(Bits::new(misc::INNER_SECOND_PRIO.offset, 16)),
        in_misc(misc::INNER_SECOND_CVLAN_TAG),
        in_misc(misc::INNER_SECOND_SVLAN_TAG),
    ],
    needs: [can::INNER_DMAC, can::INNER_SECOND_VID, can::INNER_IP_VERSION],
};

/// The fields of either level that need no capability of their own, but for its IP addresses.
const COMMON_FIELDS: [Bits; 14] = [
    SOURCE_MAC,
    DESTINATION_MAC,
    layers::ETHERTYPE,
    FIRST_TAG,
    layers::CVLAN_TAG,
    layers::SVLAN_TAG,
    layers::IP_PROTOCOL,
    TRAFFIC_CLASS,
    layers::FRAG,
    layers::TCP_FLAGS,
    layers::TCP_SPORT,
    layers::TCP_DPORT,
    layers::UDP_SPORT,
    layers::UDP_DPORT,
];

/// The fields of tunnel headers, each with the capability that it needs.
const TUNNEL_FIELDS: [(Bits, Bits); 10] = [
    (misc::VXLAN_VNI, can::OUTER_VXLAN_VNI),
    (misc::GENEVE_VNI, can::OUTER_GENEVE_VNI),
    (misc::GENEVE_OAM, can::OUTER_GENEVE_OAM),
    (misc::GENEVE_OPT_LEN, can::OUTER_GENEVE_OPT_LEN),
    (misc::GENEVE_PROTOCOL_TYPE, can::OUTER_GENEVE_PROTOCOL_TYPE),
    (misc::GRE_PROTOCOL, can::OUTER_GRE_PROTOCOL),
    (misc::GRE_KEY, can::OUTER_GRE_KEY),
    (misc::GRE_C_PRESENT, can::OUTER_GRE_KEY),
    (misc::GRE_K_PRESENT, can::OUTER_GRE_KEY),
    (misc::GRE_S_PRESENT, can::OUTER_GRE_KEY),
];

/// Each kind of ICMP, its bit among the flex parser's protocols, and its type, code and next word.
const ICMP_FIELDS: [(IpNumber, FlexParser, [Bits; 3]); 2] = [
    (
        IpNumber::ICMP,
        FlexParser::ICMP_V4,
        [misc3::ICMP_TYPE, misc3::ICMP_CODE, misc3::ICMP_HEADER_DATA],
    ),
    (
        IpNumber::IPV6_ICMP,
        FlexParser::ICMP_V6,
        [misc3::ICMPV6_TYPE, misc3::ICMPV6_CODE, misc3::ICMPV6_HEADER_DATA],
    ),
];

const fn in_misc(field: Bits) -> Bits {
    param::MISC_PARAMETERS.field(field)
}

/// The 64-bit words of a [`Key`] that a group compares, each as its index and mask. Words with a
/// zero mask are left out, so most groups cost a few comparisons.
pub(super) struct Mask(Box<[(usize, u64)]>);

/// Room for what [`Mask::apply`] gives.
pub(super) type Words = [u64; KEY_LEN / WORD];

impl Mask {
    pub fn new(mask: &[u8]) -> Self {
        let words = mask.as_chunks::<WORD>().0.iter().map(|&word| u64::from_ne_bytes(word));
        Self(words.enumerate().filter(|&(_, mask)| mask != 0).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bits of a key, or of an entry's value, that count.
    #[inline]
    pub fn apply<'a>(&self, key: &[u8], room: &'a mut Words) -> &'a [u64] {
        let (words, _) = key.as_chunks::<WORD>();
        for (place, &(at, mask)) in room.iter_mut().zip(&self.0) {
            *place = u64::from_ne_bytes(words[at]) & mask;
        }
        &room[..self.0.len()]
    }
}

/// Refuses a mask with a bit that the parser does not produce.
pub(super) fn check_mask(hca: &Hca, kind: FlowTableType, mask: &[u8]) -> Outcome {
    let mut rest = mask.to_vec();
    let offered =
        |field| hca.capabilities.flow_table(kind, properties::FT_FIELD_SUPPORT.field(field)) != 0;
    let mut known = Vec::new();
    for level in [OUTER, INNER] {
        let [any, second_tag, version] = level.needs.map(offered);
        if any {
            let headers = level.headers.of_mut(&mut rest);
            layers::SRC_IPV4_SRC_IPV6.of_mut(headers).fill(0);
            layers::DST_IPV4_DST_IPV6.of_mut(headers).fill(0);
            let optional = [
                version.then_some(layers::IP_VERSION),
                offered(can::OUTER_IPV4_TTL).then_some(layers::TTL_HOPLIMIT),
            ];
            let fields = COMMON_FIELDS.into_iter().chain(optional.into_iter().flatten());
            known.extend(fields.map(|field| level.headers.field(field)));
        }
        known.extend(level.second_tag.into_iter().filter(|_| second_tag));
    }
    known.extend(TUNNEL_FIELDS.iter().filter(|it| offered(it.1)).map(|it| in_misc(it.0)));
    let parsed = hca.capabilities.general(cmd_hca_cap::FLEX_PARSER_PROTOCOLS);
    for (.., fields) in ICMP_FIELDS.iter().filter(|it| parsed & u64::from(it.1) != 0) {
        known.extend(fields.map(|field| param::MISC_PARAMETERS_3.field(field)));
    }
    known.iter().for_each(|field| field.set(&mut rest, 0u8));
    require(rest.iter().all(|&byte| byte == 0), "the function cannot match on this field")
}

#[inline(always)]
pub(super) fn key_of(frame: &[u8], parsed: &Parsed) -> Key {
    let mut key = [0; KEY_LEN];
    OUTER.describe(&mut key, frame, &parsed.outer);
    if let Some(tunnel) = &parsed.tunnel {
        describe_tunnel(&mut key, frame, tunnel);
    }
    key
}

#[inline(never)]
fn describe_tunnel(key: &mut Key, frame: &[u8], tunnel: &Tunnel) {
    INNER.describe(key, frame, &tunnel.inner);
    let (fields, at) = (param::MISC_PARAMETERS.of_mut(key), tunnel.start);
    let (protocol, id) = (be16(frame, at + 2), be32(frame, at + 4) >> 8);
    match tunnel.kind {
        TunnelKind::Vxlan => misc::VXLAN_VNI.set(fields, id),
        TunnelKind::Geneve => {
            misc::GENEVE_OPT_LEN.set(fields, frame[at]);
            misc::GENEVE_OAM.set(fields, frame[at + 1] >> 7);
            misc::GENEVE_PROTOCOL_TYPE.set(fields, protocol);
            misc::GENEVE_VNI.set(fields, id);
        }
        TunnelKind::Gre => {
            misc::GRE_C_PRESENT.set(fields, frame[at] & GRE_CHECKSUM != 0);
            misc::GRE_K_PRESENT.set(fields, frame[at] & GRE_KEY != 0);
            misc::GRE_S_PRESENT.set(fields, frame[at] & GRE_SEQUENCE != 0);
            misc::GRE_PROTOCOL.set(fields, protocol);
            misc::GRE_KEY.set(fields, tunnel.gre_key_at(frame).map_or(0, |at| be32(frame, at)));
        }
        TunnelKind::IpInIp => {}
    }
}

impl Level {
    #[inline(always)]
    fn describe(&self, key: &mut Key, frame: &[u8], headers: &Headers) {
        if let Some(tag) = headers.second_tag {
            let [control, customer, service] = self.second_tag;
            control.set(key, tag.control);
            (if tag.is_customer { customer } else { service }).set(key, true);
        }
        if let Some(ip) = headers.ip.as_ref().filter(|ip| ip.transport.is_none()) {
            describe_icmp(key, frame, ip);
        }
        let fields = self.headers.bytes().of_mut(key);
        if let Some(addresses) = headers.start.and_then(|at| frame[at..].first_chunk::<TYPE_AT>()) {
            let (destination, source) = addresses.split_at(TYPE_AT / 2);
            fields[DESTINATION_MAC.byte()..][..destination.len()].copy_from_slice(destination);
            fields[SOURCE_MAC.byte()..][..source.len()].copy_from_slice(source);
        }
        // ASSUMED: a packet that a tunnel carries without Ethernet has the type that it would have.
        layers::ETHERTYPE.set(fields, headers.ether_type.0);
        if let Some(tag) = headers.tag {
            FIRST_TAG.set(fields, tag.control);
            layers::CVLAN_TAG.set(fields, tag.is_customer);
            layers::SVLAN_TAG.set(fields, !tag.is_customer);
        }
        if let Some(ip) = &headers.ip {
            describe_ip(fields, frame, ip);
        }
    }
}

/// A key has room for one ICMP header, which is outer or inner.
#[inline(never)]
fn describe_icmp(key: &mut Key, frame: &[u8], ip: &Ip) {
    let fields = ICMP_FIELDS[usize::from(ip.is_v6)];
    let header = frame.get(ip.payload..ip.payload + ICMP_LEN);
    if let Some(header) = header.filter(|_| ip.protocol == fields.0 && !ip.is_fragment) {
        let values = [header[0].into(), header[1].into(), be32(header, 4)];
        for (field, value) in fields.2.into_iter().zip(values) {
            param::MISC_PARAMETERS_3.field(field).set(key, value);
        }
    }
}

#[inline(always)]
fn describe_ip(fields: &mut [u8], frame: &[u8], ip: &Ip) {
    layers::IP_VERSION.set(fields, if ip.is_v6 { 6u8 } else { 4 });
    layers::IP_PROTOCOL.set(fields, ip.protocol.0);
    TRAFFIC_CLASS.set(fields, ip.traffic_class(frame));
    layers::FRAG.set(fields, ip.is_fragment);
    layers::TTL_HOPLIMIT.set(fields, ip.hop_limit(frame));
    let addresses = ip.addresses(frame);
    if ip.is_v6 {
        fields[layers::SRC_IPV4_SRC_IPV6.byte()..].copy_from_slice(addresses);
    } else {
        // An IPv4 address lies at the end of its field.
        let places = [layers::SRC_IPV4_SRC_IPV6, layers::DST_IPV4_DST_IPV6];
        for (field, address) in places.iter().zip(addresses.as_chunks::<4>().0) {
            let end = field.byte() + field.len;
            fields[end - address.len()..end].copy_from_slice(address);
        }
    }
    let [source, destination] = ip.ports(frame);
    match ip.transport {
        Some(Transport::Tcp) => {
            layers::TCP_SPORT.set(fields, source);
            layers::TCP_DPORT.set(fields, destination);
            layers::TCP_FLAGS.set(fields, ip.tcp_length_and_flags(frame));
        }
        Some(Transport::Udp) => {
            layers::UDP_SPORT.set(fields, source);
            layers::UDP_DPORT.set(fields, destination);
        }
        None => {}
    }
}
