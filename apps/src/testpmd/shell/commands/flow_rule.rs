//! A flow rule in testpmd's grammar.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use cxpmd::{FlowPattern, FlowRule, FlowTarget, IpVersion, MacAddress, Masked, Rss};

use super::super::grammar::{Arguments, bad_arguments};
use crate::Failure;
use crate::testpmd::layers;
use crate::testpmd::rss;
use crate::testpmd::values::{self, Parsed};

type Result<T> = std::result::Result<T, Failure>;

const NEXT: &str = "/";
const END: &str = "end";
const VOID: &str = "void";
const VLAN_TYPE: u16 = 0x8100;
const ICMPV6: u8 = 58;
const FRAGMENT_OFFSET: &str = "fragment_offset";
/// The offset of an IPv4 fragment, and the flag that says that more follow.
const FRAGMENT_BITS: u128 = 0x3fff;

/// How a field's value is written.
#[derive(Clone, Copy)]
enum Kind {
    Mac,
    Ipv4,
    Ipv6,
    Bits(u32),
}

use Kind::{Bits, Ipv4, Ipv6, Mac};

struct Item {
    name: &'static str,
    /// An item may follow only those of lower layers.
    layer: u8,
    fields: &'static [(&'static str, Kind)],
}

#[rustfmt::skip]
const ITEMS: [Item; 9] = [
    Item { name: "eth", layer: 1, fields: &[("dst", Mac), ("src", Mac), ("type", Bits(16)), ("has_vlan", Bits(1))] },
    Item { name: "vlan", layer: 2, fields: &[
        ("tci", Bits(16)), ("pcp", Bits(3)), ("dei", Bits(1)), ("vid", Bits(12)), ("inner_type", Bits(16)),
    ] },
    Item { name: "ipv4", layer: 3, fields: &[
        ("src", Ipv4), ("dst", Ipv4), ("proto", Bits(8)), ("tos", Bits(8)), ("ttl", Bits(8)),
        (FRAGMENT_OFFSET, Bits(16)),
    ] },
    Item { name: "ipv6", layer: 3, fields: &[
        ("src", Ipv6), ("dst", Ipv6), ("proto", Bits(8)), ("tc", Bits(8)), ("hop", Bits(8)),
        ("has_frag_ext", Bits(1)),
    ] },
    Item { name: "ipv6_frag_ext", layer: 4, fields: &[("next_hdr", Bits(8))] },
    Item { name: "udp", layer: 5, fields: &[("src", Bits(16)), ("dst", Bits(16))] },
    Item { name: "tcp", layer: 5, fields: &[("src", Bits(16)), ("dst", Bits(16)), ("flags", Bits(8))] },
    Item { name: "icmp", layer: 5, fields: &[] },
    Item { name: "icmp6", layer: 5, fields: &[] },
];

impl Kind {
    fn width(self) -> u32 {
        match self {
            Mac => 48,
            Ipv4 => 32,
            Ipv6 => 128,
            Bits(width) => width,
        }
    }

    /// The mask of its first `len` bits.
    fn prefix(self, len: u32) -> Parsed<u128> {
        let whole = u128::MAX >> (u128::BITS - self.width());
        let fits = (len <= self.width()).then(|| whole & !whole.unbounded_shr(len));
        fits.ok_or_else(|| {
            format!("a prefix of {len} is longer than the field's {} bits", self.width())
        })
    }

    fn value(self, text: &str) -> Parsed<u128> {
        let not = |what| format!("{text:?} is not an {what} address");
        let value = match self {
            Mac => values::parsed(text).map(|MacAddress(bytes)| {
                bytes.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
            })?,
            Ipv4 => match text.parse::<Ipv4Addr>() {
                Ok(address) => address.to_bits().into(),
                Err(_) => values::number(text).map_err(|_| not("IPv4"))?,
            },
            Ipv6 => text.parse::<Ipv6Addr>().map_err(|_| not("IPv6"))?.to_bits(),
            Bits(_) => values::number(text)?,
        };
        let fits = (value.unbounded_shr(self.width()) == 0).then_some(value);
        fits.ok_or_else(|| format!("{text} does not fit in {} bits", self.width()))
    }
}

/// Reads a rule, whose `rss` action starts from the port's RSS. Also gives its line in `flow list`.
pub fn read(words: &mut Arguments, port_rss: &Rss) -> Result<(FlowRule, String)> {
    let mut rule = FlowRule::new(FlowPattern::default(), FlowTarget::Drop);
    let mut outline = Vec::new();
    rule.priority = read_attributes(words)?;
    read_pattern(words, &mut rule.pattern, &mut outline)?;
    words.keyword(&["actions"])?;
    outline.push("=>");
    read_actions(words, &mut rule, port_rss, &mut outline)?;
    if let (Some(version), FlowTarget::Rss(rss)) = (rule.pattern.ip_version, &mut rule.target) {
        rss.fields = rss::in_rule_for(version, rss.fields);
    }
    if let Some(word) = words.optional() {
        return Err(bad_arguments(format_args!("`{word}` follows the end of the rule")));
    }
    Ok((rule, outline.join(" ").to_uppercase()))
}

/// Gives the priority.
fn read_attributes(words: &mut Arguments) -> Result<u32> {
    let (mut priority, mut is_ingress) = (0, false);
    loop {
        match words.keyword(&["ingress", "priority", "group", "pattern", "egress", "transfer"])? {
            "ingress" => is_ingress = true,
            "priority" => priority = words.number()?,
            "group" if words.number::<u32>()? == 0 => {}
            "group" => return Err(bad_arguments("there is only group 0; order rules by priority")),
            "pattern" if is_ingress => return Ok(priority),
            _ => return Err(bad_arguments("a rule must be `ingress`, and only that")),
        }
    }
}

fn read_pattern(
    words: &mut Arguments,
    pattern: &mut FlowPattern,
    outline: &mut Vec<&'static str>,
) -> Result<()> {
    let names: Vec<_> = ITEMS.iter().map(|item| item.name).chain([VOID, END]).collect();
    let mut last: Option<&Item> = None;
    loop {
        let name = words.keyword(&names)?;
        let Some(item) = ITEMS.iter().find(|item| item.name == name) else {
            if name == END {
                return Ok(());
            }
            words.keyword(&[NEXT])?;
            continue;
        };
        if let Some(last) = last.replace(item).filter(|last| last.layer >= item.layer) {
            return Err(bad_arguments(format_args!("{name} cannot follow {}", last.name)));
        }
        require_item(pattern, name)?;
        for (field, bits) in read_fields(words, item)? {
            require_field(pattern, field, item, bits)?;
        }
        outline.push(name);
    }
}

/// The fields that an item matches, up to the `/` after it.
fn read_fields(words: &mut Arguments, item: &Item) -> Result<Vec<(&'static str, Masked<u128>)>> {
    let names: Vec<_> = item.fields.iter().map(|(name, _)| *name).chain([NEXT]).collect();
    let (mut fields, mut last_offset) = (BTreeMap::new(), None);
    loop {
        let name = words.keyword(&names)?;
        let Some(&(_, kind)) = item.fields.iter().find(|(known, _)| *known == name) else { break };
        let whole = kind.prefix(kind.width()).map_err(bad_arguments)?;
        let (value, mask) = fields.entry(name).or_insert((None, whole));
        match words.keyword(&["is", "spec", "mask", "prefix", "last"])? {
            "is" => (*value, *mask) = (Some(words.value(|text| kind.value(text))?), whole),
            "spec" => *value = Some(words.value(|text| kind.value(text))?),
            "mask" => *mask = words.value(|text| kind.value(text))?,
            "prefix" => *mask = words.value(|text| kind.prefix(values::number(text)?))?,
            _ if name == FRAGMENT_OFFSET => {
                last_offset = Some(words.value(|text| kind.value(text))?)
            }
            _ => return Err(bad_arguments("the card matches no ranges; use `mask` or `prefix`")),
        }
    }
    if let Some((Some(first), mask)) = fields.get(FRAGMENT_OFFSET) {
        check_offsets(first & mask, last_offset.unwrap_or(*first) & mask, *mask)?;
    }
    let masked = |(name, (value, mask)): (&'static str, (Option<u128>, u128))| match value {
        Some(value) => Ok((name, Masked { value: value & mask, mask })),
        None => Err(bad_arguments(format_args!("{} {name} has a mask and no `spec`", item.name))),
    };
    fields.into_iter().filter(|(_, (_, mask))| *mask != 0).map(masked).collect()
}

/// As in DPDK, `fragment_offset` can match only unfragmented packets, or all fragments.
fn check_offsets(first: u128, last: u128, mask: u128) -> Result<()> {
    let is_known = matches!((first, last), (0, 0) | (1, FRAGMENT_BITS));
    if mask == 0 || (is_known && mask & FRAGMENT_BITS == FRAGMENT_BITS) {
        return Ok(());
    }
    Err(bad_arguments(
        "the card matches only whether a packet is a fragment: fragment_offset is 0, or has spec 1, \
         last 0x3fff and mask 0x3fff",
    ))
}

fn require_item(pattern: &mut FlowPattern, item: &str) -> Result<()> {
    let protocol = match item {
        "udp" => layers::UDP,
        "tcp" => layers::TCP,
        "icmp" => layers::ICMP,
        "icmp6" => ICMPV6,
        "ipv6_frag_ext" if pattern.ip_version != Some(IpVersion::V6) => {
            return Err(bad_arguments("`ipv6_frag_ext` needs `ipv6` before it"));
        }
        "ipv6_frag_ext" if pattern.fragment.replace(true) == Some(false) => {
            return Err(bad_arguments("`ipv6_frag_ext` contradicts `has_frag_ext is 0`"));
        }
        "ipv6_frag_ext" => return Ok(()),
        "vlan" if pattern.ether_type.is_some() => {
            return Err(bad_arguments("before `vlan`, the only `eth type` is 0x8100"));
        }
        _ => {
            if item == "vlan" && pattern.tagged.replace(true) == Some(false) {
                return Err(bad_arguments("`vlan` contradicts `has_vlan is 0`"));
            }
            let versions = [("ipv4", IpVersion::V4), ("ipv6", IpVersion::V6)];
            pattern.ip_version = values::choice(item, &versions).ok();
            return Ok(());
        }
    };
    match pattern.ip_protocol.replace(protocol.into()) {
        Some(Masked { value, mask }) if protocol & mask != value => {
            Err(bad_arguments(format_args!("{item} is not protocol {value}")))
        }
        _ => Ok(()),
    }
}

fn require_field(
    pattern: &mut FlowPattern,
    field: &str,
    item: &Item,
    bits: Masked<u128>,
) -> Result<()> {
    fn narrow<T>(bits: Masked<u128>, convert: impl Fn(u128) -> T) -> Option<Masked<T>> {
        Some(Masked { value: convert(bits.value), mask: convert(bits.mask) })
    }
    let byte = narrow(bits, |bits| bits as u8);
    let word = narrow(bits, |bits| bits as u16);
    let mac =
        narrow(bits, |bits| MacAddress(std::array::from_fn(|at| (bits >> (40 - 8 * at)) as u8)));
    let ip = narrow(bits, |bits| match item.name {
        "ipv4" => Ipv4Addr::from_bits(bits as u32).into(),
        _ => Ipv6Addr::from_bits(bits).into(),
    });
    let mut add_to_tag = |shift: u32| {
        let tag = pattern.vlan_tci.get_or_insert(Masked { value: 0, mask: 0 });
        tag.value |= (bits.value as u16) << shift;
        tag.mask |= (bits.mask as u16) << shift;
    };
    match (item.name, field) {
        (_, "tci" | "vid") => add_to_tag(0),
        (_, "dei") => add_to_tag(12),
        (_, "pcp") => add_to_tag(13),
        ("eth", "src") => pattern.src_mac = mac,
        ("eth", "dst") => pattern.dst_mac = mac,
        (_, "type") if word == Some(VLAN_TYPE.into()) => pattern.tagged = Some(true),
        (_, "has_vlan") => pattern.tagged = Some(bits.value == 1),
        (_, "type" | "inner_type") => pattern.ether_type = word,
        ("ipv4" | "ipv6", "src") => pattern.src_ip = ip,
        ("ipv4" | "ipv6", "dst") => pattern.dst_ip = ip,
        (_, "proto" | "next_hdr") => pattern.ip_protocol = byte,
        (_, FRAGMENT_OFFSET | "has_frag_ext") => pattern.fragment = Some(bits.value == 1),
        (_, "tos" | "tc") => pattern.traffic_class = byte,
        (_, "ttl" | "hop") => pattern.hop_limit = byte,
        (_, "flags") => pattern.tcp_flags = byte,
        (_, "src") => pattern.src_port = word,
        _ => pattern.dst_port = word,
    }
    Ok(())
}

fn read_actions(
    words: &mut Arguments,
    rule: &mut FlowRule,
    port_rss: &Rss,
    outline: &mut Vec<&'static str>,
) -> Result<()> {
    let mut targets = Vec::new();
    loop {
        let name = words.keyword(&["queue", "rss", "drop", "mark", "count", VOID, END])?;
        if outline.contains(&name) {
            return Err(bad_arguments(format_args!("a rule takes one `{name}`")));
        }
        match name {
            END => break,
            "queue" => targets.push(FlowTarget::Queue(read_only_parameter(words, "index")?)),
            "rss" => targets.push(FlowTarget::Rss(read_rss(words, port_rss)?)),
            "mark" => rule.mark = Some(read_only_parameter(words, "id")?),
            _ => {
                words.keyword(&[NEXT])?;
                targets.extend((name == "drop").then_some(FlowTarget::Drop));
                rule.count |= name == "count";
            }
        }
        outline.extend((name != VOID).then_some(name));
    }
    let one = <[_; 1]>::try_from(targets);
    [rule.target] = one.map_err(|_| bad_arguments("a rule takes one of queue, rss and drop"))?;
    Ok(())
}

/// As in testpmd, it is 0 if it is left out.
fn read_only_parameter<T: TryFrom<u64> + Default>(
    words: &mut Arguments,
    name: &'static str,
) -> Result<T> {
    let mut value = T::default();
    while words.keyword(&[name, NEXT])? == name {
        value = words.number()?;
    }
    Ok(value)
}

fn read_rss(words: &mut Arguments, port_rss: &Rss) -> Result<Rss> {
    let mut rss = port_rss.clone();
    rss.table.clear();
    if rss.fields == cxpmd::RssFields::NONE {
        rss.fields = cxpmd::RssFields::IP;
    }
    loop {
        match words.keyword(&["queues", "types", "key", "key_len", "func", "level", NEXT])? {
            "queues" => {
                let mut next =
                    || words.value(|it| (it != END).then(|| values::number(it)).transpose());
                rss.table = std::iter::from_fn(|| next().transpose()).collect::<Result<_>>()?;
            }
            "types" => {
                let names: Vec<_> = rss::type_names().chain([END]).collect();
                let next = || words.keyword(&names).map(|it| (it != END).then_some(it)).transpose();
                let types: Vec<_> = std::iter::from_fn(next).collect::<Result<_>>()?;
                if !types.is_empty() {
                    rss.fields = rss::fields(types).map_err(bad_arguments)?;
                }
            }
            "key" => rss.key = words.value(rss::key)?,
            "key_len" => _ = words.keyword(&["40", "0"])?,
            "level" => _ = words.keyword(&["0", "1"])?,
            "func" => {
                let function = words.keyword(&["default", "toeplitz", "symmetric_toeplitz"])?;
                rss.symmetric = function.starts_with("symmetric");
            }
            _ => return Ok(rss),
        }
    }
}
