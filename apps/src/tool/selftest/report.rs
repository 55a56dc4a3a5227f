//! The JSON report, which describes the card fully and holds nothing that identifies its owner.
//!
//! No raw bytes go in. Commands are given field by field, without the fields that hold addresses,
//! identifiers or keys, and without arrays and opaque data, which might.

use std::collections::BTreeMap;
use std::net::IpAddr;

use cxpmd::{Device, MacAddress, PciAddress};
use cxpmd_prm::{
    Bits, CapabilityType, Layout, Member, Opcode, mbox_in, mbox_out, query_hca_cap_in,
    query_hca_cap_out,
};
use serde_json::{Map, Value, json};

use super::check::Verdict;
use super::trace::Command;

/// Rises only if a key changes its meaning.
const FORMAT: u32 = 1;
/// A command's field is left out if its name has one of these.
const PRIVATE: [&str; 9] =
    ["ADDR", "MAC", "GUID", "GID", "IPV", "_IP", "ACCESS_KEY", "SERIAL", "PSID"];
/// The header fields of every command and reply, which the report lists separately.
const HEADER: [&str; 4] = ["OPCODE", "OP_MOD", "STATUS", "SYNDROME"];

const CAPABILITY_PAGES: [(CapabilityType, &Layout); 6] = [
    (CapabilityType::GENERAL, &cxpmd_prm::cmd_hca_cap::LAYOUT),
    (CapabilityType::ETHERNET_OFFLOADS, &cxpmd_prm::per_protocol_networking_offload_caps::LAYOUT),
    (CapabilityType::ATOMIC, &cxpmd_prm::atomic_caps::LAYOUT),
    (CapabilityType::ROCE, &cxpmd_prm::roce_cap::LAYOUT),
    (CapabilityType::FLOW_TABLE, &cxpmd_prm::flow_table_nic_cap::LAYOUT),
    (CapabilityType::ESWITCH_FLOW_TABLE, &cxpmd_prm::flow_table_eswitch_cap::LAYOUT),
];

/// What kind of card it is, as far as that is known.
pub fn identity(device: Option<&Device>, is_model: bool) -> Value {
    json!({
        "is_model": is_model,
        "pci_device_id": device.map(|device| format!("{:04x}", device.pci_device_id())),
        "firmware": device.map(|device| device.firmware_version().to_string()),
        "is_virtual_function": device.map(|device| device.is_virtual_function()),
    })
}

pub fn compose(identity: Value, verdicts: &[(&str, Verdict)], commands: &[Command]) -> Value {
    let layouts: BTreeMap<_, _> =
        cxpmd_prm::layouts().map(|layout| (layout.name, layout)).collect();
    let check = |(name, verdict): &(&str, Verdict)| {
        let result = verdict.word().to_lowercase();
        json!({ "name": name, "result": result, "detail": verdict.detail().map(without_addresses) })
    };
    json!({
        "format": FORMAT,
        "cxpmd": env!("CARGO_PKG_VERSION"),
        "architecture": std::env::consts::ARCH,
        "device": identity,
        "checks": verdicts.iter().map(check).collect::<Vec<_>>(),
        "capabilities": capabilities(commands),
        "commands": commands.iter().map(|command| describe(command, &layouts)).collect::<Vec<_>>(),
    })
}

/// The function's own pages, each as it was last read.
fn capabilities(commands: &[Command]) -> Value {
    let mut pages = Map::new();
    for Command { input, output } in commands {
        let op_mod = mbox_in::OP_MOD.get(input) as u16;
        let page = CAPABILITY_PAGES.iter().find(|page| page.0 == CapabilityType(op_mod >> 1));
        if let Some((_, layout)) = page
            && Opcode::read(mbox_in::OPCODE, input) == Opcode::QUERY_HCA_CAP
            && !query_hca_cap_in::OTHER_FUNCTION.is_set(input)
        {
            let name =
                format!("{}.{}", layout.name, if op_mod & 1 == 0 { "maximum" } else { "current" });
            // A capability's name may speak of addresses; only those of 64 bits could hold one.
            let is_shown = |name: &str, bits: Bits| bits.width < 64 || !is_private(name);
            pages.insert(
                name,
                fields(layout, query_hca_cap_out::CAPABILITY.of(output), &is_shown).into(),
            );
        }
    }
    pages.into()
}

fn describe(Command { input, output }: &Command, layouts: &BTreeMap<&str, &Layout>) -> Value {
    let opcode = Opcode::read(mbox_in::OPCODE, input);
    let stem = match opcode {
        Opcode::ACCESS_REG => "access_register".into(),
        Opcode::SET_FLOW_TABLE_ENTRY => "set_fte".into(),
        Opcode::DELETE_FLOW_TABLE_ENTRY => "delete_fte".into(),
        _ => opcode.name().unwrap_or_default().to_lowercase(),
    };
    let side = |suffix, bytes| {
        let is_shown = |name: &str, _| !is_private(name) && !HEADER.contains(&name);
        layouts.get(&*format!("{stem}_{suffix}")).map(|layout| fields(layout, bytes, &is_shown))
    };
    let answered = |field: Bits| (!output.is_empty()).then(|| field.get(output));
    json!({
        "name": opcode.to_string(),
        "op_mod": mbox_in::OP_MOD.get(input),
        "status": answered(mbox_out::STATUS),
        "syndrome": answered(mbox_out::SYNDROME),
        "input": side("in", input),
        "output": side("out", output),
    })
}

fn is_private(name: &str) -> bool {
    PRIVATE.iter().any(|word| name.contains(word))
}

/// The numbers of a structure that are not zero and may be shown, by their dotted names.
fn fields(
    layout: &Layout,
    bytes: &[u8],
    is_shown: &dyn Fn(&str, Bits) -> bool,
) -> Map<String, Value> {
    let mut shown = Map::new();
    for &(name, member) in layout.members {
        match member {
            Member::Bits(bits) if bits.is_set(bytes) && is_shown(name, bits) => {
                shown.insert(name.to_lowercase(), bits.get(bytes).into());
            }
            Member::Nested(inner) => {
                let within = |field: &str, bits| is_shown(&format!("{name}.{field}"), bits);
                let inner = fields(inner.layout, inner.of(bytes), &within).into_iter();
                shown.extend(
                    inner.map(|(field, value)| (format!("{}.{field}", name.to_lowercase()), value)),
                );
            }
            _ => {}
        }
    }
    shown
}

/// A message with each MAC, IP, PCI and memory address blanked.
pub fn without_addresses(message: &str) -> String {
    const MEMORY_DIGITS: usize = 9;
    let blank = |word: &str| {
        let bare = word.trim_matches(|letter: char| !letter.is_ascii_alphanumeric());
        let is_memory = bare.strip_prefix("0x").is_some_and(|digits| digits.len() >= MEMORY_DIGITS);
        let is_address = bare.parse::<MacAddress>().is_ok()
            || bare.split('/').next().is_some_and(|ip| ip.parse::<IpAddr>().is_ok())
            || bare.parse::<PciAddress>().is_ok();
        if is_memory || is_address { word.replace(bare, "[address]") } else { word.into() }
    };
    message.split(' ').map(blank).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_keeps_its_codes_and_loses_its_addresses() {
        let message = "0000:3b:00.0: 10.0.0.1/24, (fe80::1) 02:c5:00:00:00:01 at 0x7f00c0200000 syndrome (0x65b500) 1.5";
        let expected =
            "[address]: [address], ([address]) [address] at [address] syndrome (0x65b500) 1.5";
        assert_eq!(super::without_addresses(message), expected);
    }
}
