//! The commands on the function's vport context, and on the port's L2 table.

use cxpmd_prm::{
    AddressListType, Bits, InlineMode, Nested, Opcode, Status, VportAdminState, VportState,
    VportStateTarget, cmd_hca_cap, delete_l2_table_entry_in, mac_address_layout,
    modify_nic_vport_context_in as modify_in, modify_nic_vport_field_select as select,
    modify_vport_state_in, nic_vport_context as context, query_nic_vport_context_in,
    query_nic_vport_context_out, query_vport_state_out, set_l2_table_entry_in,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::port::traffic::{Mac, MacKind};
use crate::port::vport::{MAC_BITS, number_of};
use crate::port::{MAX_MTU, MIN_MTU};

/// What the vport context says about promiscuity.
const PROMISCUOUS: [Bits; 3] = [context::PROMISC_UC, context::PROMISC_MC, context::PROMISC_ALL];
/// The fields that turn off local loopback, for unicast and for multicast. Each comes with its bit
/// in `field_select` and the capability that it needs.
const NO_LOOPBACK: [[Bits; 3]; 2] = [
    [context::DISABLE_UC_LOCAL_LB, select::DISABLE_UC_LOCAL_LB, cmd_hca_cap::DISABLE_LOCAL_LB_UC],
    [context::DISABLE_MC_LOCAL_LB, select::DISABLE_MC_LOCAL_LB, cmd_hca_cap::DISABLE_LOCAL_LB_MC],
];

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::QUERY_NIC_VPORT_CONTEXT, Needs::InitHca, query),
    (Opcode::MODIFY_NIC_VPORT_CONTEXT, Needs::InitHca, modify),
    (Opcode::QUERY_VPORT_STATE, Needs::InitHca, query_state),
    (Opcode::MODIFY_VPORT_STATE, Needs::InitHca, modify_state),
    (Opcode::SET_L2_TABLE_ENTRY, Needs::InitHca, set_l2_entry),
    (Opcode::DELETE_L2_TABLE_ENTRY, Needs::InitHca, delete_l2_entry),
];

fn mac_field(place: Nested) -> Bits {
    Bits::new(place.field(mac_address_layout::MAC_ADDR_47_32).offset, MAC_BITS)
}

fn list_index(kind: AddressListType) -> Outcome<usize> {
    require(kind.name().is_some(), "no such type of list").map(|()| kind.0.into())
}

fn query(hca: &mut Hca, command: &mut Command) -> Outcome {
    let kind = AddressListType(command.only(query_nic_vport_context_in::ALLOWED_LIST_TYPE)? as u8);
    let vport = &hca.vport;
    let list = &vport.lists[list_index(kind)?];
    let [a, b, c, d, e, f] = hca.port.mac;
    // The GUID is the MAC address with two bytes put in its middle.
    let guid = u64::from_be_bytes([a, b, c, 0x03, 0x00, d, e, f]);
    let out = query_nic_vport_context_out::NIC_VPORT_CONTEXT.of_mut(command.output);
    context::MIN_WQE_INLINE_MODE.set(out, hca.profile.min_inline);
    context::MTU.set(out, vport.mtu as u64);
    context::ROCE_EN.set(out, vport.roce_enabled);
    for field in [context::SYSTEM_IMAGE_GUID, context::PORT_GUID, context::NODE_GUID] {
        field.set(out, guid);
    }
    for (field, value) in PROMISCUOUS.into_iter().zip(vport.promiscuous) {
        field.set(out, value);
    }
    for ([field, ..], value) in NO_LOOPBACK.into_iter().zip(vport.no_loopback) {
        field.set(out, value);
    }
    mac_field(context::PERMANENT_ADDRESS).set(out, number_of(vport.mac));
    context::ALLOWED_LIST_TYPE.set(out, kind);
    context::ALLOWED_LIST_SIZE.set(out, list.len() as u64);
    for (index, &entry) in list.iter().enumerate() {
        context::CURRENT_UC_MAC_ADDRESS.at(index).set(out, entry);
    }
    Ok(())
}

fn modify(hca: &mut Hca, command: &mut Command) -> Outcome {
    let at = |field| modify_in::NIC_VPORT_CONTEXT.field(field);
    let [mtu, promiscuous, address, list, inline] = [
        select::MTU,
        select::PROMISC,
        select::PERMANENT_ADDRESS,
        select::ADDRESSES_LIST,
        select::MIN_INLINE,
    ]
    .map(|field| command.flag(modify_in::FIELD_SELECT.field(field)));
    let mtu = mtu.then(|| command.get(at(context::MTU)) as usize);
    let promiscuous = promiscuous.then(|| PROMISCUOUS.map(|field| command.flag(at(field))));
    let address = address.then(|| command.get(at(mac_field(context::PERMANENT_ADDRESS))));
    let address = address.map(|number| std::array::from_fn(|at| number.to_be_bytes()[2 + at]));
    let inline = inline.then(|| InlineMode(command.get8(at(context::MIN_WQE_INLINE_MODE))));
    let sets_roce = command.flag(modify_in::FIELD_SELECT.field(select::ROCE_EN));
    let roce = sets_roce.then(|| command.flag(at(context::ROCE_EN)));
    let list = list.then(|| read_list(hca, command)).transpose()?;
    let no_loopback = NO_LOOPBACK.map(|[field, selector, capability]| {
        let selected = hca.capabilities.has(capability)
            && command.flag(modify_in::FIELD_SELECT.field(selector));
        selected.then(|| command.flag(at(field)))
    });
    // Fields that are not selected may hold anything.
    command.bytes(modify_in::NIC_VPORT_CONTEXT.bytes());
    command.finish()?;

    mtu.map_or(Ok(()), |_| hca.ensure_port_unlocked())?;
    let vport = &mut hca.vport;
    require(mtu.is_none_or(|mtu| (MIN_MTU..=MAX_MTU).contains(&mtu)), "the MTU is out of range")?;
    require(address.is_none() || vport.trusted, "a VF's address is fixed")?;
    let is_unicast = |mac: Mac| MacKind::of(&mac) == MacKind::Unicast;
    require(address.is_none_or(is_unicast), "the address must be unicast")?;
    require(inline.is_none_or(|mode| mode == hca.profile.min_inline), "the inline mode is fixed")?;
    let has_roce = hca.capabilities.has(cmd_hca_cap::ROCE);
    require(has_roce || roce != Some(true), "RoCE is turned off for the function")?;
    vport.roce_enabled = roce.unwrap_or(vport.roce_enabled);
    vport.mtu = mtu.unwrap_or(vport.mtu);
    vport.promiscuous = promiscuous.unwrap_or(vport.promiscuous);
    vport.no_loopback = [0, 1].map(|kind| no_loopback[kind].unwrap_or(vport.no_loopback[kind]));
    vport.mac = address.unwrap_or(vport.mac);
    if let Some((index, entries)) = list {
        vport.lists[index] = entries;
    }
    Ok(())
}

fn read_list(hca: &Hca, command: &mut Command) -> Outcome<(usize, Vec<u64>)> {
    let place = modify_in::NIC_VPORT_CONTEXT;
    let kind = AddressListType(command.get8(place.field(context::ALLOWED_LIST_TYPE)));
    let index = list_index(kind)?;
    let limits = [
        cmd_hca_cap::LOG_MAX_CURRENT_UC_LIST,
        cmd_hca_cap::LOG_MAX_CURRENT_MC_LIST,
        cmd_hca_cap::LOG_MAX_VLAN_LIST,
    ];
    let count = command.get(place.field(context::ALLOWED_LIST_SIZE));
    require(count <= hca.capabilities.limit(limits[index]), "the list is too long")?;
    Ok((index, command.list(context::CURRENT_UC_MAC_ADDRESS.inside(place), count)?))
}

fn query_state(hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let state = if hca.port.is_up() { VportState::UP } else { VportState::DOWN };
    command.reply(query_vport_state_out::ADMIN_STATE, VportState::UP)?;
    command.reply(query_vport_state_out::STATE, state)
}

/// Only the uplink's state can be set. ASSUMED: it lasts over a function's reset, and while it is
/// down the function has no link.
fn modify_state(hca: &mut Hca, command: &mut Command) -> Outcome {
    let target = VportStateTarget(command.op_mod());
    let state = VportAdminState(command.only(modify_vport_state_in::ADMIN_STATE)? as u8);
    let may = [cmd_hca_cap::UPLINK_FOLLOW, cmd_hca_cap::ESWITCH_MANAGER];
    let may = may.into_iter().all(|field| hca.capabilities.has(field));
    require(may && target == VportStateTarget::UPLINK, "the function cannot set that vport")?;
    require(state.name().is_some(), "a vport is set down, up or to auto")?;
    hca.change_port(|port| port.link.uplink_enabled = Some(state != VportAdminState::DOWN));
    Ok(())
}

fn l2_index(hca: &Hca, command: &mut Command, field: Bits) -> Outcome<u32> {
    let owns_table = hca.capabilities.has(cmd_hca_cap::ESWITCH_MANAGER);
    ensure(owns_table, Status::BAD_OP_ERR, "only the e-switch owner reaches the L2 table")?;
    let index = command.only(field)?;
    let inside = u64::from(index) < hca.capabilities.limit(cmd_hca_cap::LOG_MAX_L2_TABLE);
    require(inside, "the index is outside the L2 table").map(|()| index)
}

fn set_l2_entry(hca: &mut Hca, command: &mut Command) -> Outcome {
    let mac = command.get(mac_field(set_l2_table_entry_in::MAC_ADDRESS));
    let index = l2_index(hca, command, set_l2_table_entry_in::TABLE_INDEX)?;
    hca.vport.l2_table.insert(index, mac);
    Ok(())
}

fn delete_l2_entry(hca: &mut Hca, command: &mut Command) -> Outcome {
    let index = l2_index(hca, command, delete_l2_table_entry_in::TABLE_INDEX)?;
    let removed = hca.vport.l2_table.remove(&index).map(drop);
    removed.ok_or_else(|| Refusal::new(Status::BAD_RES_ERR, "the L2 table has no such entry"))
}
