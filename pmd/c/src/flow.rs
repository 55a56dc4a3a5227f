//! Flow rules

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::net::IpAddr;

use cxpmd::{FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion, MacAddress, Masked};

use crate::arguments::{array, narrow, need, unknown};
use crate::error::{Result, create, destroy, invalid, status};
use crate::port::{cxpmd_port, cxpmd_rss_config, lock};

/// The description of a rule: the fields that it matches, and its actions. It belongs to no port,
/// and can be changed and used for any number of flows. A field or an action replaces an earlier
/// one of its kind.
pub struct cxpmd_rule {
    pattern: FlowPattern,
    target: Option<FlowTarget>,
    priority: u32,
    mark: Option<u32>,
    count: bool,
}

impl cxpmd_rule {
    fn finish(rule: Option<&Self>) -> Result<FlowRule> {
        let given = need(rule, "rule")?;
        let Some(target) = given.target.clone() else {
            return invalid("the rule needs CXPMD_ACTION_QUEUE, CXPMD_ACTION_DROP or RSS");
        };
        let mut rule = FlowRule::new(given.pattern.clone(), target);
        (rule.priority, rule.mark, rule.count) = (given.priority, given.mark, given.count);
        Ok(rule)
    }
}

/// Starts a rule that matches every frame. Rules come before the port's filters, and only one
/// acts on a frame: that of the lowest `priority`, then that of the deepest header, then that of
/// the most bits.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_create(priority: u32) -> Option<Box<cxpmd_rule>> {
    let pattern = FlowPattern::default();
    create(|| Ok(cxpmd_rule { pattern, target: None, priority, mark: None, count: false }))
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
/// The mask that compares every bit of any field.
pub const CXPMD_EXACT: u64 = 0xffff_ffff_ffff_ffff;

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
        let pattern = &mut need(rule, "rule")?.pattern;
        match field {
            CXPMD_FIELD_ETHER_TYPE => pattern.ether_type = masked(value, mask)?,
            CXPMD_FIELD_VLAN_TCI => pattern.vlan_tci = masked(value, mask)?,
            CXPMD_FIELD_IP_PROTOCOL => pattern.ip_protocol = masked(value, mask)?,
            CXPMD_FIELD_TRAFFIC_CLASS => pattern.traffic_class = masked(value, mask)?,
            CXPMD_FIELD_HOP_LIMIT => pattern.hop_limit = masked(value, mask)?,
            CXPMD_FIELD_SRC_PORT => pattern.src_port = masked(value, mask)?,
            CXPMD_FIELD_DST_PORT => pattern.dst_port = masked(value, mask)?,
            CXPMD_FIELD_TCP_FLAGS => pattern.tcp_flags = masked(value, mask)?,
            CXPMD_FIELD_IP_VERSION => pattern.ip_version = one_of(value, mask, VERSIONS)?,
            CXPMD_FIELD_IS_TAGGED => pattern.tagged = one_of(value, mask, TRUTH)?,
            CXPMD_FIELD_IS_FRAGMENT => pattern.fragment = one_of(value, mask, TRUTH)?,
            _ => return Err(unknown("numeric field", field)),
        }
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
        let pattern = &mut need(rule, "rule")?.pattern;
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

/// Sends its frames to the receive queue `argument`. A rule needs this, a drop or RSS, and the
/// last of the three counts.
pub const CXPMD_ACTION_QUEUE: u32 = 1;
pub const CXPMD_ACTION_DROP: u32 = 2;
/// Sets cxpmd_packet_mark() to `argument`, which is at most 0xffffef.
pub const CXPMD_ACTION_MARK: u32 = 3;
/// Counts its frames, for cxpmd_flow_query().
pub const CXPMD_ACTION_COUNT: u32 = 4;

/// Adds an action. `argument` is 0 for those that take none.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_rule_action(
    rule: Option<&mut cxpmd_rule>,
    action: u32,
    argument: u64,
) -> c_int {
    status(|| {
        let rule = need(rule, "rule")?;
        match action {
            CXPMD_ACTION_DROP | CXPMD_ACTION_COUNT if argument != 0 => {
                return invalid("the action takes no argument, so that must be 0");
            }
            CXPMD_ACTION_QUEUE => {
                rule.target = Some(FlowTarget::Queue(narrow(argument, "a queue")?))
            }
            CXPMD_ACTION_DROP => rule.target = Some(FlowTarget::Drop),
            CXPMD_ACTION_MARK => rule.mark = Some(narrow(argument, "a mark")?),
            CXPMD_ACTION_COUNT => rule.count = true,
            _ => return Err(unknown("action", action)),
        }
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

/// Fails as cxpmd_flow_create() would, and changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_validate(
    port: Option<&cxpmd_port>,
    rule: Option<&cxpmd_rule>,
) -> c_int {
    status(|| Ok(lock(port)?.port.validate_flow(&cxpmd_rule::finish(rule)?)?))
}

/// Puts a rule in force, on a running or a stopped port. Unless `id` is NULL, it gets the flow's
/// number. Fails with -EEXIST if a flow has the same fields and priority.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_create(
    port: Option<&cxpmd_port>,
    rule: Option<&cxpmd_rule>,
    id: Option<&mut MaybeUninit<u32>>,
) -> c_int {
    status(|| {
        let FlowId(number) = lock(port)?.port.create_flow(&cxpmd_rule::finish(rule)?)?;
        if let Some(id) = id {
            id.write(number);
        }
        Ok(())
    })
}

/// Gives what a flow with CXPMD_ACTION_COUNT has taken. Either pointer may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_query(
    port: Option<&cxpmd_port>,
    id: u32,
    packets: Option<&mut MaybeUninit<u64>>,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    status(|| {
        let count = lock(port)?.port.query_flow(FlowId(id))?;
        for (out, value) in
            [packets.zip(Some(count.packets)), bytes.zip(Some(count.bytes))].into_iter().flatten()
        {
            out.write(value);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_destroy(port: Option<&cxpmd_port>, id: u32) -> c_int {
    status(|| Ok(lock(port)?.port.destroy_flow(FlowId(id))?))
}

/// Destroys all of the port's flows.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_flush(port: Option<&cxpmd_port>) -> c_int {
    status(|| Ok(lock(port)?.port.flush_flows()?))
}
