//! Flow rules

use std::ffi::{c_int, c_void};
use std::mem::discriminant;
use std::net::IpAddr;
use std::time::Duration;

use cxpmd::{
    FlowDirection, FlowEdit, FlowPattern, FlowRule, FlowTarget, IpVersion, MacAddress, Masked,
    TagKind,
};

use crate::arguments::{array, narrow, need, unknown};
use crate::error::{Result, create, destroy, invalid, status};
use crate::offload::tunnel_of;
use crate::port::cxpmd_rss_config;

/// The description of a rule: the fields that it matches, and its actions. It belongs to no port,
/// and can be changed and used for any number of flows. A field or an action replaces an earlier
/// one of its kind.
pub struct cxpmd_rule {
    /// But for its target.
    rule: FlowRule,
    target: Option<FlowTarget>,
}

impl cxpmd_rule {
    pub(crate) fn finish(rule: Option<&Self>) -> Result<FlowRule> {
        let given = need(rule, "rule")?;
        let Some(target) = given.target.clone() else {
            return invalid(
                "the rule needs a fate, such as CXPMD_ACTION_QUEUE or CXPMD_ACTION_PASS",
            );
        };
        let mut rule = given.rule.clone();
        rule.target = target;
        Ok(rule)
    }

    /// The headers that `field` is of, and the field without CXPMD_FIELD_INNER.
    fn headers(rule: Option<&mut Self>, field: u32) -> Result<(&mut FlowPattern, u32)> {
        let pattern = &mut need(rule, "rule")?.rule.pattern;
        let headers = if field & CXPMD_FIELD_INNER == 0 { pattern } else { pattern.inner_mut() };
        Ok((headers, field & !CXPMD_FIELD_INNER))
    }

    fn edit(&mut self, new: FlowEdit) {
        match self.rule.edits.iter_mut().find(|old| discriminant(*old) == discriminant(&new)) {
            Some(old) => *old = new,
            None => self.rule.edits.push(new),
        }
    }
}

/// Starts a rule of group 0 that matches every received frame. Rules come before the port's filters,
/// and are tried by the lowest `priority`, then by the deepest header, then by the most bits.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_create(priority: u32) -> Option<Box<cxpmd_rule>> {
    let mut rule = FlowRule::new(FlowPattern::default(), FlowTarget::Drop);
    rule.priority = priority;
    create(|| Ok(cxpmd_rule { rule, target: None }))
}

/// Moves it to a group, which frames reach only by CXPMD_ACTION_JUMP unless it is 0, and has it see
/// sent frames or received ones.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_set_group(
    rule: Option<&mut cxpmd_rule>,
    group: u32,
    is_egress: bool,
) -> c_int {
    status(|| {
        let rule = &mut need(rule, "rule")?.rule;
        rule.direction = if is_egress { FlowDirection::Egress } else { FlowDirection::Ingress };
        rule.group = group;
        Ok(())
    })
}

/// Flows that were made from it stay.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_destroy(rule: Option<Box<cxpmd_rule>>) -> c_int {
    destroy(rule)
}

/// Fields for cxpmd_rule_match(). A field implies its header. The EtherType is the one after any
/// tags.
pub const CXPMD_FIELD_ETHER_TYPE: u32 = 1;
pub const CXPMD_FIELD_VLAN_TCI: u32 = 2;
pub const CXPMD_FIELD_IP_PROTOCOL: u32 = 3;
pub const CXPMD_FIELD_TRAFFIC_CLASS: u32 = 4;
pub const CXPMD_FIELD_HOP_LIMIT: u32 = 5;
/// These need CXPMD_FIELD_IP_PROTOCOL, and never match a fragment.
pub const CXPMD_FIELD_SRC_PORT: u32 = 6;
pub const CXPMD_FIELD_DST_PORT: u32 = 7;
pub const CXPMD_FIELD_TCP_FLAGS: u32 = 8;
/// These take only CXPMD_EXACT. The version is 4 or 6, and the others are 0 or 1.
pub const CXPMD_FIELD_IP_VERSION: u32 = 9;
pub const CXPMD_FIELD_IS_TAGGED: u32 = 10;
pub const CXPMD_FIELD_IS_FRAGMENT: u32 = 11;
/// Fields for cxpmd_rule_match_bytes(). A MAC address has 6 bytes, and an IP address 4 or 16.
pub const CXPMD_FIELD_SRC_MAC: u32 = 12;
pub const CXPMD_FIELD_DST_MAC: u32 = 13;
pub const CXPMD_FIELD_SRC_IP: u32 = 14;
pub const CXPMD_FIELD_DST_IP: u32 = 15;
/// The second VLAN tag's control field, and whether there is one, which takes only CXPMD_EXACT.
pub const CXPMD_FIELD_SECOND_VLAN_TCI: u32 = 16;
pub const CXPMD_FIELD_IS_DOUBLE_TAGGED: u32 = 17;
/// The type of the first tag and of the second: 0x8100 or 0x88a8, or either with a mask of 0. The
/// default is 0x8100, but either for the first of two.
pub const CXPMD_FIELD_TAG_TYPE: u32 = 18;
pub const CXPMD_FIELD_SECOND_TAG_TYPE: u32 = 19;
/// These need CXPMD_FIELD_IP_PROTOCOL to be 1 or 58.
pub const CXPMD_FIELD_ICMP_TYPE: u32 = 20;
pub const CXPMD_FIELD_ICMP_CODE: u32 = 21;
/// A CXPMD_TUNNEL_*, with CXPMD_EXACT. The fields after this one need it.
pub const CXPMD_FIELD_TUNNEL: u32 = 22;
/// The VNI, or GRE's key.
pub const CXPMD_FIELD_TUNNEL_ID: u32 = 23;
/// The EtherType of what GRE or GENEVE carries.
pub const CXPMD_FIELD_TUNNEL_PROTOCOL: u32 = 24;
/// GRE's first word, with a mask of at most 0xb000.
pub const CXPMD_FIELD_GRE_FLAGS: u32 = 25;
/// In words of four bytes.
pub const CXPMD_FIELD_GENEVE_OPTIONS_LEN: u32 = 26;
/// Added to any field before CXPMD_FIELD_TUNNEL, this names the one inside the tunnel.
pub const CXPMD_FIELD_INNER: u32 = 1 << 16;
/// The mask that compares every bit of any field.
pub const CXPMD_EXACT: u64 = 0xffff_ffff_ffff_ffff;

const TAG_TYPES: [(u64, TagKind); 2] = [(0x8100, TagKind::Customer), (0x88a8, TagKind::Service)];

fn masked<T: TryFrom<u64>>(value: u64, mask: u64) -> Result<Option<Masked<T>>> {
    let mask = if mask == CXPMD_EXACT { mask >> (64 - 8 * size_of::<T>()) } else { mask };
    Ok(Some(Masked { value: narrow(value, "the field")?, mask: narrow(mask, "the field's mask")? }))
}

fn one_of<T: Copy>(value: u64, mask: u64, choices: [(u64, T); 2]) -> Result<Option<T>> {
    match choices.iter().find(|choice| choice.0 == value) {
        Some(choice) if mask == CXPMD_EXACT => Ok(Some(choice.1)),
        _ => invalid(format_args!(
            "the field is {} or {}, with CXPMD_EXACT",
            choices[0].0, choices[1].0
        )),
    }
}

/// Has the rule match only frames whose `field` equals `value` in the bits of `mask`. Both are in
/// the host's byte order.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_match(
    rule: Option<&mut cxpmd_rule>,
    field: u32,
    value: u64,
    mask: u64,
) -> c_int {
    const TRUTH: [(u64, bool); 2] = [(0, false), (1, true)];
    const VERSIONS: [(u64, IpVersion); 2] = [(4, IpVersion::V4), (6, IpVersion::V6)];
    status(|| {
        let (pattern, field) = cxpmd_rule::headers(rule, field)?;
        let tag_kind = || match mask {
            0 => Ok(Some(TagKind::Either)),
            _ => one_of(value, mask, TAG_TYPES),
        };
        match field {
            CXPMD_FIELD_ETHER_TYPE => pattern.ether_type = masked(value, mask)?,
            CXPMD_FIELD_VLAN_TCI => pattern.vlan_tci = masked(value, mask)?,
            CXPMD_FIELD_IP_PROTOCOL => pattern.ip_protocol = masked(value, mask)?,
            CXPMD_FIELD_TRAFFIC_CLASS => pattern.traffic_class = masked(value, mask)?,
            CXPMD_FIELD_HOP_LIMIT => pattern.hop_limit = masked(value, mask)?,
            CXPMD_FIELD_SRC_PORT => {
                (pattern.src_port, pattern.src_ports) = (masked(value, mask)?, None)
            }
            CXPMD_FIELD_DST_PORT => {
                (pattern.dst_port, pattern.dst_ports) = (masked(value, mask)?, None)
            }
            CXPMD_FIELD_TCP_FLAGS => pattern.tcp_flags = masked(value, mask)?,
            CXPMD_FIELD_IP_VERSION => pattern.ip_version = one_of(value, mask, VERSIONS)?,
            CXPMD_FIELD_IS_TAGGED => pattern.tagged = one_of(value, mask, TRUTH)?,
            CXPMD_FIELD_IS_FRAGMENT => pattern.fragment = one_of(value, mask, TRUTH)?,
            CXPMD_FIELD_SECOND_VLAN_TCI => pattern.second_vlan_tci = masked(value, mask)?,
            CXPMD_FIELD_IS_DOUBLE_TAGGED => pattern.second_tagged = one_of(value, mask, TRUTH)?,
            CXPMD_FIELD_TAG_TYPE => pattern.tag_kind = tag_kind()?,
            CXPMD_FIELD_SECOND_TAG_TYPE => pattern.second_tag_kind = tag_kind()?,
            CXPMD_FIELD_ICMP_TYPE => pattern.icmp_type = masked(value, mask)?,
            CXPMD_FIELD_ICMP_CODE => pattern.icmp_code = masked(value, mask)?,
            CXPMD_FIELD_TUNNEL if mask != CXPMD_EXACT => {
                return invalid("a tunnel takes CXPMD_EXACT");
            }
            CXPMD_FIELD_TUNNEL => pattern.tunnel = Some(tunnel_of(narrow(value, "a tunnel")?)?),
            CXPMD_FIELD_TUNNEL_ID => pattern.tunnel_id = masked(value, mask)?,
            CXPMD_FIELD_TUNNEL_PROTOCOL => pattern.tunnel_protocol = masked(value, mask)?,
            CXPMD_FIELD_GRE_FLAGS => pattern.gre_flags = masked(value, mask)?,
            CXPMD_FIELD_GENEVE_OPTIONS_LEN => pattern.geneve_options_len = masked(value, mask)?,
            _ => return Err(unknown("numeric field", field)),
        }
        Ok(())
    })
}

/// The same for the ports from `first` to `last`, of CXPMD_FIELD_SRC_PORT or CXPMD_FIELD_DST_PORT.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_match_range(
    rule: Option<&mut cxpmd_rule>,
    field: u32,
    first: u16,
    last: u16,
) -> c_int {
    status(|| {
        let (port, range) = match cxpmd_rule::headers(rule, field)? {
            (pattern, CXPMD_FIELD_SRC_PORT) => (&mut pattern.src_port, &mut pattern.src_ports),
            (pattern, CXPMD_FIELD_DST_PORT) => (&mut pattern.dst_port, &mut pattern.dst_ports),
            _ => return Err(unknown("field with a range", field)),
        };
        (*port, *range) = (None, Some(first..=last));
        Ok(())
    })
}

fn mac(bytes: &[u8]) -> Option<MacAddress> {
    bytes.try_into().ok().map(MacAddress)
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn address<T>(
    value: &[u8],
    mask: Option<&[u8]>,
    parse: fn(&[u8]) -> Option<T>,
) -> Result<Option<Masked<T>>> {
    match (parse(value), mask.or([0xff; 16].get(..value.len())).and_then(parse)) {
        (Some(value), Some(mask)) => Ok(Some(Masked { value, mask })),
        _ => invalid(format_args!("the field cannot have {} bytes", value.len())),
    }
}

/// The same for a field of `len` bytes, which are as on the wire. A `mask` of NULL compares them
/// all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rule_match_bytes(
    rule: Option<&mut cxpmd_rule>,
    field: u32,
    value: *const c_void,
    mask: *const c_void,
    len: usize,
) -> c_int {
    status(|| {
        let (pattern, field) = cxpmd_rule::headers(rule, field)?;
        // SAFETY: the caller gives that many bytes of each.
        let bytes = |start: *const c_void, name| unsafe { array(start.cast::<u8>(), len, name) };
        let value = bytes(value, "value")?;
        let mask = (!mask.is_null()).then(|| bytes(mask, "mask")).transpose()?;
        match field {
            CXPMD_FIELD_SRC_MAC => pattern.src_mac = address(value, mask, mac)?,
            CXPMD_FIELD_DST_MAC => pattern.dst_mac = address(value, mask, mac)?,
            CXPMD_FIELD_SRC_IP => pattern.src_ip = address(value, mask, ip)?,
            CXPMD_FIELD_DST_IP => pattern.dst_ip = address(value, mask, ip)?,
            _ => return Err(unknown("field of bytes", field)),
        }
        Ok(())
    })
}

/// Sends its frames to the receive queue `argument`. A rule needs a fate: this, a drop, RSS, a
/// jump, a pass or a send. The last of those counts.
pub const CXPMD_ACTION_QUEUE: u32 = 1;
pub const CXPMD_ACTION_DROP: u32 = 2;
/// Sets cxpmd_packet_mark() to `argument`, which is at most 0xffffef.
pub const CXPMD_ACTION_MARK: u32 = 3;
/// Counts its frames, for cxpmd_flow_query().
pub const CXPMD_ACTION_COUNT: u32 = 4;
/// Sends its frames to the rules of the higher group `argument`. If none of those matches, a
/// received frame is dropped, and a sent one leaves.
pub const CXPMD_ACTION_JUMP: u32 = 5;
/// Lets its frames go on to the later rules, as if it had not matched.
pub const CXPMD_ACTION_PASS: u32 = 6;
/// On egress, sends its frames to the wire, past any later rules.
pub const CXPMD_ACTION_SEND: u32 = 7;
/// Sets cxpmd_packet_is_flagged().
pub const CXPMD_ACTION_FLAG: u32 = 8;
/// After `argument` milliseconds without a frame, the flow is listed by cxpmd_flow_aged().
pub const CXPMD_ACTION_AGE: u32 = 9;
/// The rest edit frames, and keep their checksums right. Add them in the card's order: decapsulate,
/// pop, set, push, encapsulate. The rule must match each header that they change.
///
/// This one leaves the Ethernet frame that a tunnel carries.
pub const CXPMD_ACTION_DECAP: u32 = 10;
pub const CXPMD_ACTION_POP_VLAN: u32 = 11;
pub const CXPMD_ACTION_SET_VLAN_ID: u32 = 12;
pub const CXPMD_ACTION_SET_DSCP: u32 = 13;
pub const CXPMD_ACTION_SET_HOP_LIMIT: u32 = 14;
pub const CXPMD_ACTION_DECREMENT_HOP_LIMIT: u32 = 15;
pub const CXPMD_ACTION_SET_SRC_PORT: u32 = 16;
pub const CXPMD_ACTION_SET_DST_PORT: u32 = 17;
/// `argument` is the whole tag, such as 0x81000005: its type, and below that its control field.
pub const CXPMD_ACTION_PUSH_VLAN: u32 = 18;
/// Actions for cxpmd_rule_action_bytes(). The first four take an address.
pub const CXPMD_ACTION_SET_SRC_MAC: u32 = 19;
pub const CXPMD_ACTION_SET_DST_MAC: u32 = 20;
pub const CXPMD_ACTION_SET_SRC_IP: u32 = 21;
pub const CXPMD_ACTION_SET_DST_IP: u32 = 22;
/// Leaves the IP packet that a tunnel carries, behind this Ethernet header.
pub const CXPMD_ACTION_DECAP_IP: u32 = 23;
/// Puts these headers before the frame, or with the second in place of its Ethernet header. The card
/// fills in their lengths and IPv4's checksum.
pub const CXPMD_ACTION_ENCAP: u32 = 24;
pub const CXPMD_ACTION_ENCAP_IP: u32 = 25;

/// Adds an action. `argument` is 0 for those that take none.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_action(
    rule: Option<&mut cxpmd_rule>,
    action: u32,
    argument: u64,
) -> c_int {
    status(|| {
        let given = need(rule, "rule")?;
        let (byte, word) = (|| narrow(argument, "the field"), || narrow(argument, "the field"));
        match action {
            CXPMD_ACTION_QUEUE => {
                given.target = Some(FlowTarget::Queue(narrow(argument, "a queue")?))
            }
            CXPMD_ACTION_JUMP => {
                given.target = Some(FlowTarget::Jump(narrow(argument, "a group")?))
            }
            CXPMD_ACTION_MARK => {
                (given.rule.mark, given.rule.flag) = (Some(narrow(argument, "a mark")?), false)
            }
            CXPMD_ACTION_AGE => given.rule.age = Some(Duration::from_millis(argument)),
            CXPMD_ACTION_SET_VLAN_ID => given.edit(FlowEdit::SetVlanId(word()?)),
            CXPMD_ACTION_SET_DSCP => given.edit(FlowEdit::SetDscp(byte()?)),
            CXPMD_ACTION_SET_HOP_LIMIT => given.edit(FlowEdit::SetHopLimit(byte()?)),
            CXPMD_ACTION_SET_SRC_PORT => given.edit(FlowEdit::SetSrcPort(word()?)),
            CXPMD_ACTION_SET_DST_PORT => given.edit(FlowEdit::SetDstPort(word()?)),
            CXPMD_ACTION_PUSH_VLAN => match TAG_TYPES.iter().find(|it| it.0 == argument >> 16) {
                Some(&(_, kind)) => given.edit(FlowEdit::PushVlan(kind, argument as u16)),
                None => return invalid("a tag's upper half is its type, 0x8100 or 0x88a8"),
            },
            CXPMD_ACTION_QUEUE..=CXPMD_ACTION_PUSH_VLAN if argument != 0 => {
                return invalid("the action takes no argument, so that must be 0");
            }
            CXPMD_ACTION_DROP => given.target = Some(FlowTarget::Drop),
            CXPMD_ACTION_PASS => given.target = Some(FlowTarget::Pass),
            CXPMD_ACTION_SEND => given.target = Some(FlowTarget::Send),
            CXPMD_ACTION_COUNT => given.rule.count = true,
            CXPMD_ACTION_FLAG => (given.rule.mark, given.rule.flag) = (None, true),
            CXPMD_ACTION_DECAP => given.edit(FlowEdit::Decapsulate),
            CXPMD_ACTION_POP_VLAN => given.edit(FlowEdit::PopVlan),
            CXPMD_ACTION_DECREMENT_HOP_LIMIT => given.edit(FlowEdit::DecrementHopLimit),
            _ => return Err(unknown("action", action)),
        }
        Ok(())
    })
}

/// The same for an action that takes `len` bytes, which are as on the wire.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rule_action_bytes(
    rule: Option<&mut cxpmd_rule>,
    action: u32,
    bytes: *const c_void,
    len: usize,
) -> c_int {
    status(|| {
        let given = need(rule, "rule")?;
        // SAFETY: the caller gives that many.
        let bytes = unsafe { array(bytes.cast::<u8>(), len, "bytes") }?;
        let edit = match action {
            CXPMD_ACTION_SET_SRC_MAC => mac(bytes).map(FlowEdit::SetSrcMac),
            CXPMD_ACTION_SET_DST_MAC => mac(bytes).map(FlowEdit::SetDstMac),
            CXPMD_ACTION_SET_SRC_IP => ip(bytes).map(FlowEdit::SetSrcIp),
            CXPMD_ACTION_SET_DST_IP => ip(bytes).map(FlowEdit::SetDstIp),
            CXPMD_ACTION_DECAP_IP => Some(FlowEdit::DecapsulateIp(bytes.into())),
            CXPMD_ACTION_ENCAP => Some(FlowEdit::Encapsulate(bytes.into())),
            CXPMD_ACTION_ENCAP_IP => Some(FlowEdit::EncapsulateIp(bytes.into())),
            _ => return Err(unknown("action of bytes", action)),
        };
        let Some(edit) = edit else {
            return invalid(format_args!("the address cannot have {len} bytes"));
        };
        given.edit(edit);
        Ok(())
    })
}

/// Spreads the rule's frames over queues, by a key and a table of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_rule_rss(
    rule: Option<&mut cxpmd_rule>,
    config: *const cxpmd_rss_config,
    size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the caller gives a structure of that size.
        let rss = unsafe { cxpmd_rss_config::read(config, size) }?;
        need(rule, "rule")?.target = Some(FlowTarget::Rss(rss));
        Ok(())
    })
}
