//! The GID table: the addresses that the port speaks RoCE from.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use cxpmd_prm::{
    Bits, CapabilityType, Opcode, RoceL3Type, RoceVersion, Status, ads, av, cmd_hca_cap, pkey,
    query_hca_vport_pkey_in, query_hca_vport_pkey_out, query_roce_address_in,
    query_roce_address_out, roce_addr_layout as layout, roce_cap, set_roce_address_in,
};

use super::fields::require_enabled;
use super::packet::DEFAULT_PKEY;
use super::path::{Network, Path, gid_at, mac_at, traffic_class, vlan_tag};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, ensure, require};
use crate::hca::cqe::Failure;
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::port::PORT_NUMBER;
use crate::port::traffic::{Mac, MacKind};

const SYNDROME_MULTICAST_MAC: u32 = 0x63c66;
const SYNDROME_NO_SUCH_VERSION: u32 = 0x12822d;
const VLAN_ID_MASK: u16 = 0xfff;

pub(super) const COMMANDS: &[HandlerWith<GidTable>] = &[
    (Opcode::SET_ROCE_ADDRESS, Needs::InitHca, set),
    (Opcode::QUERY_ROCE_ADDRESS, Needs::InitHca, query),
    (Opcode::QUERY_HCA_VPORT_PKEY, Needs::InitHca, query_pkey),
];

pub(super) struct Entry {
    pub gid: Ipv6Addr,
    pub mac: Mac,
    pub vlan: Option<u16>,
    pub network: Network,
    /// As it was set, for a query.
    bytes: Vec<u8>,
}

impl Entry {
    /// The path from this GID to another, unless one is IPv4 and the other IPv6.
    fn path_to(&self, priority: u64, to: Ipv6Addr, mac: Mac) -> Option<Path> {
        let is_ipv4 = to.to_ipv4_mapped().is_some();
        (self.network == Network::Grh || is_ipv4 == (self.network == Network::Ipv4)).then(|| Path {
            source_mac: self.mac,
            destination_mac: mac,
            tag: vlan_tag(self.vlan, priority),
            network: self.network,
            source: self.gid,
            destination: to,
            ..Path::LOOPBACK
        })
    }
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
    pub fn has_destination_of(&self, path: &Path) -> bool {
        // A tag with VLAN 0 carries only a priority.
        let vlan = path.tag.unwrap_or(0) & VLAN_ID_MASK;
        self.0.values().any(|entry| {
            (entry.gid, entry.mac, entry.network, entry.vlan.unwrap_or(0))
                == (path.destination, path.destination_mac, path.network, vlan)
        })
    }

    /// The path of a connected QP, from its `ads`.
    pub fn path_of_connection(&self, hca: &Hca, path: &[u8]) -> Outcome<Path> {
        let offers = |field| hca.capabilities.get(CapabilityType::ROCE, field);
        if ads::FL.is_set(path) {
            let needs = match hca.vport.roce_enabled {
                true => roce_cap::FL_RC_QP_WHEN_ROCE_ENABLED,
                false => roce_cap::FL_RC_QP_WHEN_ROCE_DISABLED,
            };
            require(offers(needs) != 0, "this firmware has no forced loopback")?;
            return Ok(Path::LOOPBACK);
        }
        require_enabled(hca)?;
        let from = self.require(ads::SRC_ADDR_INDEX.get32(path))?;
        let (to, mac) = (gid_at(ads::RGID_RIP.bytes(), path), mac_at(ads::RMAC_47_32.byte(), path));
        let ends = from.path_to(ads::ETH_PRIO.get(path), to, mac);
        require(ends.is_some(), "one end is IPv4 and the other IPv6")?;
        let least_port = offers(roce_cap::R_ROCE_MIN_SRC_UDP_PORT);
        let port = ads::UDP_SPORT.get(path);
        let is_chosen =
            from.network != Network::Grh && offers(roce_cap::SW_R_ROCE_SRC_UDP_PORT) != 0;
        require(!is_chosen || port >= least_port, "udp_sport is below r_roce_min_src_udp_port")?;
        Ok(Path {
            traffic_class: match from.network {
                Network::Grh => ads::TCLASS.get(path) as u8,
                _ => traffic_class(ads::DSCP.get(path) as u8),
            },
            flow_label: ads::FLOW_LABEL.get32(path),
            hop_limit: ads::HOP_LIMIT.get(path) as u8,
            // ORing the minimum in moves any port into the range that the card sends from.
            source_port: (port | least_port) as u16,
            ..ends.unwrap_or(Path::LOOPBACK)
        })
    }

    /// The path of one DC or UD request, from its address vector.
    pub fn path_of_request(&self, vector: &[u8]) -> Result<Path, Failure> {
        if !av::EXTENDED.is_set(vector) {
            return Err(Failure::bad_wqe("RoCE needs the extended address vector"));
        }
        let from = self.get(av::SRC_ADDR_INDEX.get32(vector));
        let from = from.ok_or(Failure::bad_wqe("the GID table has no such entry"))?;
        let (to, mac) = (gid_at(av::RGID, vector), mac_at(av::RMAC.byte(), vector));
        // On Ethernet, the upper three of the four `sl` bits are the priority.
        let priority = av::SL.get(vector) >> 1;
        let ends = from.path_to(priority, to, mac);
        Ok(Path {
            traffic_class: av::TCLASS.get(vector) as u8,
            flow_label: av::FLOW_LABEL.get32(vector),
            hop_limit: av::HOP_LIMIT.get(vector) as u8,
            source_port: av::UDP_SPORT.get(vector) as u16,
            ..ends.ok_or(Failure::bad_wqe("one end is IPv4 and the other IPv6"))?
        })
    }

    pub fn has_mac(&self, mac: Mac) -> bool {
        self.0.values().any(|entry| entry.mac == mac)
    }
}

fn read_index(hca: &Hca, command: &mut Command, index: Bits, port: Bits) -> Outcome<u32> {
    let offered = hca.capabilities.has(cmd_hca_cap::ROCE);
    ensure(offered, Status::BAD_OP_ERR, "RoCE is turned off for the function")?;
    let port = command.get8(port);
    let index = command.only(index)?;
    require(port <= PORT_NUMBER, "no such port")?;
    let size = hca.capabilities.get(CapabilityType::ROCE, roce_cap::ROCE_ADDRESS_TABLE_SIZE);
    require(u64::from(index) < size, "the index is outside the GID table").map(|()| index)
}

fn set(gids: &mut GidTable, hca: &mut Hca, command: &mut Command) -> Outcome {
    use set_roce_address_in::{ROCE_ADDRESS, ROCE_ADDRESS_INDEX, VHCA_PORT_NUM};
    let bytes = command.context(ROCE_ADDRESS);
    let index = read_index(hca, command, ROCE_ADDRESS_INDEX, VHCA_PORT_NUM)?;
    let version = RoceVersion::read(layout::ROCE_VERSION, &bytes);
    let offered = hca.capabilities.get(CapabilityType::ROCE, roce_cap::ROCE_VERSION);
    require(
        version.name().is_some() && offered >> version.0 & 1 != 0,
        "the function lacks this version of RoCE",
    )
    .map_err(|refusal| refusal.with_syndrome(SYNDROME_NO_SUCH_VERSION))?;
    let gid = gid_at(layout::SOURCE_L3_ADDRESS.bytes(), &bytes);
    if gid.is_unspecified() {
        gids.0.remove(&index);
        return Ok(());
    }
    let mac = mac_at(layout::SOURCE_MAC_47_32.byte(), &bytes);
    require(MacKind::of(&mac) == MacKind::Unicast, "a GID's MAC address must be unicast")
        .map_err(|refusal| refusal.with_syndrome(SYNDROME_MULTICAST_MAC))?;
    let is_ipv4 = gid.to_ipv4_mapped().is_some();
    let network = match RoceL3Type::read(layout::ROCE_L3_TYPE, &bytes) {
        _ if version == RoceVersion::VERSION_1 => Network::Grh,
        RoceL3Type::IPV4 if is_ipv4 => Network::Ipv4,
        RoceL3Type::IPV6 if !is_ipv4 => Network::Ipv6,
        _ => return Err(Refusal::bad_parameter("roce_l3_type is not that of the address")),
    };
    let vlan = layout::VLAN_VALID.is_set(&bytes).then(|| layout::VLAN_ID.get(&bytes) as u16);
    gids.0.insert(index, Entry { gid, mac, vlan, network, bytes });
    Ok(())
}

fn query(gids: &mut GidTable, hca: &mut Hca, command: &mut Command) -> Outcome {
    use query_roce_address_in::{ROCE_ADDRESS_INDEX, VHCA_PORT_NUM};
    let index = read_index(hca, command, ROCE_ADDRESS_INDEX, VHCA_PORT_NUM)?;
    if let Some(entry) = gids.get(index) {
        query_roce_address_out::ROCE_ADDRESS.bytes().set(command.output, &entry.bytes);
    }
    Ok(())
}

fn query_pkey(_: &mut GidTable, _: &mut Hca, command: &mut Command) -> Outcome {
    let index = command.only(query_hca_vport_pkey_in::PKEY_INDEX)?;
    require(index == 0, "RoCE has only the default partition")?;
    command.reply(query_hca_vport_pkey_out::PKEY.at(0).field(pkey::PKEY), DEFAULT_PKEY)
}
