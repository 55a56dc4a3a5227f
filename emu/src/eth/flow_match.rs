//! What flow table entries match on: the fields of a frame, and masks and values over them.

use cxpmd_prm::{
    Bits, flow_table_fields_supported as supported, flow_table_prop_layout as properties,
    fte_match_param, fte_match_set_lyr_2_4 as outer,
};

use crate::hca::Hca;
use crate::hca::command::{Outcome, require};
use crate::port::headers::{Headers, TYPE_AT, Transport};

const WORD: usize = size_of::<u64>();
/// A frame's header fields, laid out as the outer headers of `fte_match_param`.
pub(super) type Key = [u8; outer::BYTES];

/// The priority, the drop bit and the id of a VLAN tag lie together, as they do in a frame.
const FIRST_TAG: Bits = Bits::new(outer::FIRST_PRIO.offset, 16);
const TRAFFIC_CLASS: Bits = Bits::new(outer::IP_DSCP.offset, 8);
const SOURCE_MAC: Bits = Bits::new(outer::SMAC_47_16.offset, 48);
const DESTINATION_MAC: Bits = Bits::new(outer::DMAC_47_16.offset, 48);

/// The fields of a [`Key`] but its IP addresses, each with the capability that it needs, if any.
const FIELDS: [(Bits, Option<Bits>); 16] = [
    (SOURCE_MAC, None),
    (DESTINATION_MAC, None),
    (outer::ETHERTYPE, None),
    (FIRST_TAG, None),
    (outer::CVLAN_TAG, None),
    (outer::SVLAN_TAG, None),
    (outer::IP_VERSION, Some(supported::OUTER_IP_VERSION)),
    (outer::IP_PROTOCOL, None),
    (TRAFFIC_CLASS, None),
    (outer::FRAG, None),
    (outer::TTL_HOPLIMIT, Some(supported::OUTER_IPV4_TTL)),
    (outer::TCP_FLAGS, None),
    (outer::TCP_SPORT, None),
    (outer::TCP_DPORT, None),
    (outer::UDP_SPORT, None),
    (outer::UDP_DPORT, None),
];

/// The 64-bit words of a [`Key`] that an entry compares, each as its index, mask and value. Words
/// with a zero mask are left out, so most entries cost a few comparisons.
pub(super) struct Pattern(Box<[(usize, u64, u64)]>);

impl Pattern {
    pub fn new(mask: &[u8], value: &[u8]) -> Self {
        let words = mask.as_chunks::<WORD>().0.iter().zip(value.as_chunks::<WORD>().0).enumerate();
        let terms = words
            .map(|(at, (&mask, &value))| (at, u64::from_ne_bytes(mask), u64::from_ne_bytes(value)));
        Self(terms.filter(|&(_, mask, _)| mask != 0).collect())
    }

    #[inline]
    pub fn matches(&self, key: &Key) -> bool {
        let (words, _) = key.as_chunks::<WORD>();
        self.0.iter().all(|&(at, mask, value)| u64::from_ne_bytes(words[at]) & mask == value)
    }
}

/// Refuses a mask with a bit that the parser does not produce.
pub(super) fn check_mask(hca: &Hca, mask: &[u8]) -> Outcome {
    let mut rest = mask.to_vec();
    let headers = fte_match_param::OUTER_HEADERS.of_mut(&mut rest);
    let offered =
        |field| hca.capabilities.flow_table(properties::FT_FIELD_SUPPORT.field(field)) != 0;
    for (field, _) in FIELDS.iter().filter(|(_, needs)| needs.is_none_or(offered)) {
        field.set(headers, 0u8);
    }
    outer::SRC_IPV4_SRC_IPV6.of_mut(headers).fill(0);
    outer::DST_IPV4_DST_IPV6.of_mut(headers).fill(0);
    require(rest.iter().all(|&byte| byte == 0), "the function cannot match on this field")
}

#[inline]
pub(super) fn key_of(frame: &[u8], headers: &Headers) -> Key {
    let mut key = [0; outer::BYTES];
    if let Some(addresses) = frame.first_chunk::<TYPE_AT>() {
        let (destination, source) = addresses.split_at(TYPE_AT / 2);
        key[DESTINATION_MAC.byte()..][..destination.len()].copy_from_slice(destination);
        key[SOURCE_MAC.byte()..][..source.len()].copy_from_slice(source);
    }
    outer::ETHERTYPE.set(&mut key, headers.ether_type.0);
    if let Some(tag) = headers.tag {
        FIRST_TAG.set(&mut key, tag.control);
        outer::CVLAN_TAG.set(&mut key, tag.is_customer);
        outer::SVLAN_TAG.set(&mut key, !tag.is_customer);
    }
    let Some(ip) = &headers.ip else { return key };
    outer::IP_VERSION.set(&mut key, if ip.is_v6 { 6u8 } else { 4 });
    outer::IP_PROTOCOL.set(&mut key, ip.protocol.0);
    TRAFFIC_CLASS.set(&mut key, ip.traffic_class(frame));
    outer::FRAG.set(&mut key, ip.is_fragment);
    outer::TTL_HOPLIMIT.set(&mut key, ip.hop_limit(frame));
    let addresses = ip.addresses(frame);
    if ip.is_v6 {
        key[outer::SRC_IPV4_SRC_IPV6.byte()..].copy_from_slice(addresses);
    } else {
        // An IPv4 address lies at the end of its field.
        let fields = [outer::SRC_IPV4_SRC_IPV6, outer::DST_IPV4_DST_IPV6];
        for (field, address) in fields.iter().zip(addresses.as_chunks::<4>().0) {
            let end = field.byte() + field.len;
            key[end - address.len()..end].copy_from_slice(address);
        }
    }
    let [source, destination] = ip.ports(frame);
    match ip.transport {
        Some(Transport::Tcp) => {
            outer::TCP_SPORT.set(&mut key, source);
            outer::TCP_DPORT.set(&mut key, destination);
            outer::TCP_FLAGS.set(&mut key, ip.tcp_length_and_flags(frame));
        }
        Some(Transport::Udp) => {
            outer::UDP_SPORT.set(&mut key, source);
            outer::UDP_DPORT.set(&mut key, destination);
        }
        None => {}
    }
    key
}
