//! A device's identity and capabilities, as `cx-tool info` and cx-testpmd's shell show them.

use cxpmd::rdma::{SendConfig, TransportLimits};
use cxpmd::{Device, Error, HealthReport, PcieLink, PcieSlot};
use serde_json::{Value, json};

use crate::{Output, link_info};

/// The keys whose numbers are addresses or masks.
const IN_HEX: [&str; 4] =
    ["health.syndrome", "health.ext_syndrome", "port.vport_steering_icm", "port.reg_c0"];

/// The firmware version, link, limits and e-switch vport, as one JSON object.
pub fn gather(device: &Device) -> Result<Value, Error> {
    let (limits, link, port) = (device.limits(), device.link()?, device.query_port()?);
    let (rdma, why_not) = match device.rdma_limits() {
        Ok(limits) => (Some(limits), None),
        Err(Error::Unsupported(why)) => (None, Some(why)),
        Err(error) => return Err(error),
    };
    let dc = rdma.filter(|rdma| rdma.dc);
    let mut of_dc = transport(rdma.and_then(|rdma| rdma.dci));
    of_dc["supported"] = json!(dc.is_some());
    of_dc["atomics"] = json!(dc.map(|dc| dc.dc_atomics));
    of_dc["max_streams"] = json!(dc.map(|dc| dc.max_streams));
    of_dc["max_errored_streams"] = json!(dc.map(|dc| dc.max_errored_streams));
    Ok(json!({
        "device": device.name(),
        "is_model": device.model().is_some(),
        "is_virtual_function": device.is_virtual_function(),
        "firmware": device.firmware_version().to_string(),
        "mac": device.mac().to_string(),
        "numa_node": device.numa_node(),
        "link": { "up": link.up, "speed_mbps": link.speed_mbps },
        "health": health(device.health_report()?.as_ref()),
        "pcie": pcie(device.pcie_slot()),
        "limits": {
            "max_qp": limits.max_qp,
            "max_rx_queues": limits.max_rx_queues,
            "max_tx_queues": limits.max_tx_queues,
            "max_descriptors": limits.max_descriptors,
            "max_tso_len": limits.max_tso_len,
            "multi_packet_send": limits.multi_packet_send,
        },
        "rdma": {
            "supported": rdma.is_some(),
            "unsupported_because": why_not,
            "atomics": rdma.map(|rdma| rdma.rc_atomics),
            "max_addresses": rdma.map(|rdma| rdma.max_addresses),
            "max_cq_capacity": rdma.map(|rdma| rdma.max_cq_capacity),
            "max_message": rdma.map(|rdma| rdma.max_message),
            "max_receive_depth": rdma.map(|rdma| rdma.max_receive_depth),
            "max_receive_segments": rdma.map(|rdma| rdma.max_receive_segments),
            "max_windows": rdma.map(|rdma| rdma.max_windows),
            "relaxed_ordering": rdma.map(|rdma| rdma.relaxed_ordering),
            "relaxed_only": rdma.map(|rdma| rdma.requires_relaxed_ordering),
        },
        "rc": transport(rdma.map(|rdma| rdma.rc)),
        "dc": of_dc,
        "port": {
            "vport": port.vport,
            "vport_vhca_id": port.vport_vhca_id,
            "esw_owner_vhca_id": port.esw_owner_vhca_id,
            "vport_steering_icm_rx": port.vport_steering_icm_rx,
            "vport_steering_icm_tx": port.vport_steering_icm_tx,
            "reg_c0": port.reg_c0.map(|(value, mask)| json!({ "value": value, "mask": mask })),
        },
    }))
}

pub fn health(report: Option<&HealthReport>) -> Value {
    json!({
        "syndrome": report.map(HealthReport::syndrome),
        "ext_syndrome": report.map(HealthReport::extended_syndrome),
        "needs_reset": report.is_some_and(HealthReport::needs_reset),
        "summary": report.map(HealthReport::to_string),
    })
}

/// The same keys whether or not the host shows the links.
pub fn pcie(slot: Option<PcieSlot>) -> Value {
    let link = |link: Option<PcieLink>| {
        json!({
            "gt_per_s": link.map(|link| f64::from(link.megatransfers) / 1000.0),
            "width": link.map(|link| link.width),
            "mbps": link.map(PcieLink::mbps),
        })
    };
    json!({
        "is_limited": slot.map(|slot| slot.is_limited()),
        "limiting_bridge": slot.and_then(|slot| slot.limiting_bridge).map(|it| it.to_string()),
        "available": link(slot.map(|slot| slot.available)),
        "capable": link(slot.map(|slot| slot.capable)),
    })
}

/// Null if the link is up, or the card gives no reason.
pub fn down_reason(device: &Device) -> Result<Value, Error> {
    let reason = link_info::if_supported(device.link_down_reason())?.flatten();
    Ok(json!(reason.map(|reason| json!({
        "cause": reason.cause.name(),
        "code": reason.code,
        "description": reason.description,
        "advice": reason.cause.advice(),
    }))))
}

/// The card's reason for a link that is down, or why it gives none.
pub fn why_down(device: &Device) -> Result<String, Error> {
    match device.link_down_reason() {
        Ok(Some(reason)) => Ok(reason.to_string()),
        Ok(None) => Ok("the firmware finds nothing wrong, so it may still be training".into()),
        Err(Error::Unsupported(why)) => Ok(why),
        Err(error) => Err(error),
    }
}

fn transport(limits: Option<TransportLimits>) -> Value {
    json!({
        "max_inline": limits.map(|it| it.max_inline),
        "max_segments": limits.map(|it| it.max_segments),
        "max_read_segments": limits.map(|it| it.max_read_segments),
        "max_reads": limits.map(|it| it.max_reads),
        "max_responder_reads": limits.map(|it| it.max_responder_reads),
        "masked_atomics": limits.map(|it| it.masked_atomics),
        "max_depth": limits.map(|it| it.max_depth),
        "max_depth_at_defaults": limits.map(|it| it.max_depth_for(&SendConfig::default())),
    })
}

/// Prints a line for each value, named by its dotted path in the JSON. Plain values come before
/// nested objects.
pub fn print(out: &mut Output, path: &str, value: &Value) {
    let text = match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(_, member)| member.is_object());
            for (key, member) in members {
                print(out, format!("{path}.{key}").trim_start_matches('.'), member);
            }
            return;
        }
        Value::Null => "-".into(),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => {
            let word = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
            items.iter().map(word).collect::<Vec<_>>().join(" ")
        }
        Value::Bool(is_so) => if *is_so { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        number => match number.as_u64() {
            Some(number) if IN_HEX.iter().any(|key| path.starts_with(key)) => {
                format!("{number:#x}")
            }
            _ => number.to_string(),
        },
    };
    writeln!(out, "{path:28}{text}");
}
