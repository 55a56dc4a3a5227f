//! The GID table: the addresses that the port speaks RoCE from.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use cxpmd_prm::{
    Bits, CapabilityType, Opcode, RoceL3Type, RoceVersion, Status, cmd_hca_cap, pkey,
    query_hca_vport_pkey_in, query_hca_vport_pkey_out, query_roce_address_in,
    query_roce_address_out, roce_addr_layout as layout, roce_cap, set_roce_address_in,
};

use super::packet::DEFAULT_PARTITION;
use super::path::{Network, Path, mac_at};
use crate::card::Card;
use crate::eth::port::PORT_NUMBER;
use crate::eth::{Cast, Mac};
use crate::firmware::command::{Command, Outcome, Refusal, ensure, require};
use crate::firmware::{Handler, Needs};

const SYNDROME_MULTICAST_MAC: u32 = 0x63c66;
const SYNDROME_NO_SUCH_VERSION: u32 = 0x12822d;
const VLAN_ID_MASK: u16 = 0xfff;

pub(crate) const COMMANDS: &[Handler] = &[
    (Opcode::SET_ROCE_ADDRESS, Needs::InitHca, set),
    (Opcode::QUERY_ROCE_ADDRESS, Needs::InitHca, query),
    (Opcode::QUERY_HCA_VPORT_PKEY, Needs::InitHca, query_partition),
];

pub(super) struct Entry {
    pub gid: Ipv6Addr,
    pub mac: Mac,
    pub vlan: Option<u16>,
    pub network: Network,
    /// As it was set, for a query.
    bytes: Vec<u8>,
}

/// The entries that are in use, by index.
#[derive(Default)]
pub(super) struct GidTable(BTreeMap<u32, Entry>);

impl GidTable {
    pub fn get(&self, index: u32) -> Option<&Entry> {
        self.0.get(&index)
    }

    pub fn require(&self, index: u32) -> Outcome<&Entry> {
        self.get(index).ok_or_else(|| Refusal::bad_parameter("the GID table has no such entry"))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a frame that came along `path` is for one of the entries.
    pub fn is_end_of(&self, path: &Path) -> bool {
        // A tag with VLAN 0 carries only a priority.
        let vlan = path.tag.unwrap_or(0) & VLAN_ID_MASK;
        self.0.values().any(|entry| {
            (entry.gid, entry.mac, entry.network, entry.vlan.unwrap_or(0))
                == (path.destination, path.destination_mac, path.network, vlan)
        })
    }

    pub fn has_mac(&self, mac: Mac) -> bool {
        self.0.values().any(|entry| entry.mac == mac)
    }
}

fn read_index(card: &Card, command: &mut Command, index: Bits, port: Bits) -> Outcome<u32> {
    let offered = card.capabilities.has(cmd_hca_cap::ROCE);
    ensure(offered, Status::BAD_OP_ERR, "RoCE is turned off for the function")?;
    let port = command.get8(port);
    let index = command.only(index)?;
    require(port <= PORT_NUMBER, "no such port")?;
    let size = card.capabilities.get(CapabilityType::ROCE, roce_cap::ROCE_ADDRESS_TABLE_SIZE);
    require(u64::from(index) < size, "the index is outside the GID table").map(|()| index)
}

fn set(card: &mut Card, command: &mut Command) -> Outcome {
    use set_roce_address_in::{ROCE_ADDRESS, ROCE_ADDRESS_INDEX, VHCA_PORT_NUM};
    let bytes = super::qp::read_context(command, ROCE_ADDRESS);
    let index = read_index(card, command, ROCE_ADDRESS_INDEX, VHCA_PORT_NUM)?;
    let version = RoceVersion::read(layout::ROCE_VERSION, &bytes);
    let offered = card.capabilities.get(CapabilityType::ROCE, roce_cap::ROCE_VERSION);
    require(
        version.name().is_some() && offered >> version.0 & 1 != 0,
        "the function lacks this version of RoCE",
    )
    .map_err(|refusal| refusal.real(SYNDROME_NO_SUCH_VERSION))?;
    let gid = super::path::gid_at(layout::SOURCE_L3_ADDRESS.bytes(), &bytes);
    if gid.is_unspecified() {
        card.roce.gids.0.remove(&index);
        return Ok(());
    }
    let mac = mac_at(layout::SOURCE_MAC_47_32.byte(), &bytes);
    require(Cast::of(&mac) == Cast::Unicast, "a GID's MAC address must be unicast")
        .map_err(|refusal| refusal.real(SYNDROME_MULTICAST_MAC))?;
    let is_ipv4 = gid.to_ipv4_mapped().is_some();
    let network = match RoceL3Type::read(layout::ROCE_L3_TYPE, &bytes) {
        _ if version == RoceVersion::VERSION_1 => Network::Grh,
        RoceL3Type::IPV4 if is_ipv4 => Network::Ipv4,
        RoceL3Type::IPV6 if !is_ipv4 => Network::Ipv6,
        _ => return Err(Refusal::bad_parameter("roce_l3_type is not that of the address")),
    };
    let vlan = layout::VLAN_VALID.is_set(&bytes).then(|| layout::VLAN_ID.get(&bytes) as u16);
    card.roce.gids.0.insert(index, Entry { gid, mac, vlan, network, bytes });
    Ok(())
}

fn query(card: &mut Card, command: &mut Command) -> Outcome {
    use query_roce_address_in::{ROCE_ADDRESS_INDEX, VHCA_PORT_NUM};
    let index = read_index(card, command, ROCE_ADDRESS_INDEX, VHCA_PORT_NUM)?;
    if let Some(entry) = card.roce.gids.get(index) {
        query_roce_address_out::ROCE_ADDRESS.bytes().set(command.output, &entry.bytes);
    }
    Ok(())
}

fn query_partition(_: &mut Card, command: &mut Command) -> Outcome {
    let index = command.only(query_hca_vport_pkey_in::PKEY_INDEX)?;
    require(index == 0, "RoCE has only the default partition")?;
    command.reply(query_hca_vport_pkey_out::PKEY.at(0).field(pkey::PKEY), DEFAULT_PARTITION)
}
