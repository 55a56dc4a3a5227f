//! Commands on the NIC vport context, which tells the e-switch what frames the function wants.

use std::sync::Arc;

use cxpmd_prm::{
    AddressListType, Bits, InlineCapability, InlineMode, Opcode, cmd_hca_cap,
    delete_l2_table_entry_in, mac_address_layout, modify_nic_vport_context_in as modify,
    modify_nic_vport_field_select as select, nic_vport_context as context,
    query_nic_vport_context_in, query_nic_vport_context_out, set_l2_table_entry_in,
};

use super::MacAddress;
use super::link::FCS_LEN;
use crate::control::{Object, ObjectBuilder};
use crate::error::{Error, Result};
use crate::firmware::Command;
use crate::random::random;
use crate::resources::Function;

/// Both halves of a `mac_address_layout` as one number.
const ADDRESS: Bits = Bits::new(mac_address_layout::MAC_ADDR_47_32.offset, 48);

fn query(function: &Function) -> Result<Vec<u8>> {
    let query = Command::new(Opcode::QUERY_NIC_VPORT_CONTEXT, query_nic_vport_context_in::BYTES);
    let reply = function.control.execute(query.reply(query_nic_vport_context_out::BYTES))?;
    Ok(query_nic_vport_context_out::NIC_VPORT_CONTEXT.of(&reply).to_vec())
}

/// Changes the part that `selected` names, with room for `listed` addresses after the context.
fn change(
    function: &Function,
    selected: Bits,
    listed: usize,
    fill: impl FnOnce(&mut [u8]),
) -> Result<()> {
    let len = modify::BYTES + listed * mac_address_layout::BYTES;
    let mut command = Command::new(Opcode::MODIFY_NIC_VPORT_CONTEXT, len)
        .with(modify::FIELD_SELECT.field(selected), true);
    fill(modify::NIC_VPORT_CONTEXT.of_mut(&mut command.input));
    function.control.execute(command).map(drop)
}

pub(crate) fn check_mac(mac: MacAddress) -> Result<()> {
    if mac.is_unicast() {
        return Ok(());
    }
    Err(Error::Config(format!("{mac} is no unicast address, so a port cannot have it")))
}

/// The address that the user asked for, or else the function's own.
pub(crate) fn choose_mac(function: &Function, asked: Option<MacAddress>) -> Result<MacAddress> {
    let own =
        MacAddress::from_bits(context::PERMANENT_ADDRESS.field(ADDRESS).get(&query(function)?));
    match asked {
        Some(asked) if asked != own && own.is_unicast() && !function.capabilities().owns_port() => {
            tracing::warn!("this VF was given {own}; it gets frames for {asked} only if trusted");
            Ok(asked)
        }
        Some(asked) => Ok(asked),
        None if own.is_unicast() => Ok(own),
        // A VF that was given no address gets a random one, as in Linux.
        None => Ok(random_local_address()),
    }
}

fn random_local_address() -> MacAddress {
    const LOCALLY_ADMINISTERED: u8 = 0b10;
    let mut address = MacAddress::from_bits(random());
    address.0[0] = address.0[0] & !MacAddress::GROUP_BIT.0[0] | LOCALLY_ADMINISTERED;
    address
}

/// The headers that the card needs inlined in each send WQE.
pub(crate) fn inline_mode(function: &Function) -> Result<InlineMode> {
    let mode = match function.capabilities().inline_capability() {
        InlineCapability::NOT_REQUIRED => InlineMode::NONE,
        InlineCapability::VPORT_CONTEXT => {
            InlineMode::read(context::MIN_WQE_INLINE_MODE, &query(function)?)
        }
        _ => InlineMode::L2,
    };
    let unknown = || Error::Unsupported(format!("the card demands inline mode {}", mode.0));
    mode.name().map(|_| mode).ok_or_else(unknown)
}

pub(super) fn enable_roce(function: &Function, on: bool) -> Result<()> {
    change(function, select::ROCE_EN, 0, |new| context::ROCE_EN.set(new, on))
}

pub(super) fn max_frame_len(function: &Function) -> Result<usize> {
    Ok((context::MTU.get(&query(function)?) as usize).saturating_sub(FCS_LEN))
}

/// As in Linux, a refusal leaves the vport with the MTU that it has.
pub(super) fn set_max_frame_len(function: &Function, frame_len: usize) -> Result<()> {
    let mtu = (frame_len + FCS_LEN) as u64;
    let changed = change(function, select::MTU, 0, |new| context::MTU.set(new, mtu));
    let Some(refusal) = super::admin::refusal(changed)? else { return Ok(()) };
    let name = function.name();
    // Old firmware has no MTU for a vport, and gives 0.
    match max_frame_len(function)? {
        kept if (1..frame_len).contains(&kept) => {
            tracing::warn!("{name} passes frames of only {kept} bytes, not {frame_len}: {refusal}");
        }
        _ => tracing::warn!("{name} may not set its vport's MTU, which is enough: {refusal}"),
    }
    Ok(())
}

pub(super) fn set_promiscuous(function: &Function, all: bool, multicast: bool) -> Result<()> {
    change(function, select::PROMISC, 0, |new| {
        context::PROMISC_ALL.set(new, all);
        context::PROMISC_MC.set(new, multicast);
    })
}

/// Turns local loopback of the function's own unicast frames on or off. That of multicast frames is
/// always off, as in Linux. Firmware without these capabilities always loops both back.
pub(crate) fn set_loopback(function: &Function, on: bool) -> Result<()> {
    let mut command = Command::new(Opcode::MODIFY_NIC_VPORT_CONTEXT, modify::BYTES);
    let mut can_be_told = false;
    for (capability, selected, field, disabled) in [
        (
            cmd_hca_cap::DISABLE_LOCAL_LB_UC,
            select::DISABLE_UC_LOCAL_LB,
            context::DISABLE_UC_LOCAL_LB,
            !on,
        ),
        (
            cmd_hca_cap::DISABLE_LOCAL_LB_MC,
            select::DISABLE_MC_LOCAL_LB,
            context::DISABLE_MC_LOCAL_LB,
            true,
        ),
    ] {
        if function.capabilities().general.has(capability) {
            command = command
                .with(modify::FIELD_SELECT.field(selected), true)
                .with(modify::NIC_VPORT_CONTEXT.field(field), disabled);
            can_be_told = true;
        }
    }
    if can_be_told { function.control.execute(command).map(drop) } else { Ok(()) }
}

/// Replaces the vport's unicast or multicast address list.
pub(super) fn set_address_list<'a>(
    function: &Function,
    kind: AddressListType,
    list: impl ExactSizeIterator<Item = &'a MacAddress>,
) -> Result<()> {
    change(function, select::ADDRESSES_LIST, list.len(), |new| {
        context::ALLOWED_LIST_TYPE.set(new, kind);
        context::ALLOWED_LIST_SIZE.set(new, list.len() as u64);
        for (index, address) in list.enumerate() {
            context::CURRENT_UC_MAC_ADDRESS.at(index).set(new, address.to_bits());
        }
    })
}

/// Adds `mac` to the L2 table (MPFS), where the function has one. If several PFs share a port, a
/// unicast frame reaches one only through that table.
pub(super) fn claim_in_l2_table(
    function: &Function,
    mac: MacAddress,
    index: usize,
) -> Result<Option<Arc<Object>>> {
    let caps = &function.capabilities().general;
    if !caps.has(cmd_hca_cap::ESWITCH_MANAGER) || !caps.has(cmd_hca_cap::LOG_MAX_L2_TABLE) {
        return Ok(None);
    }
    let set = Command::new(Opcode::SET_L2_TABLE_ENTRY, set_l2_table_entry_in::BYTES)
        .with(set_l2_table_entry_in::MAC_ADDRESS.field(ADDRESS), mac.to_bits())
        .with(set_l2_table_entry_in::TABLE_INDEX, index as u64);
    let delete = Command::new(Opcode::DELETE_L2_TABLE_ENTRY, delete_l2_table_entry_in::BYTES)
        .with(delete_l2_table_entry_in::TABLE_INDEX, index as u64);
    ObjectBuilder::new(set, delete).create(&function.control).map(Some)
}
