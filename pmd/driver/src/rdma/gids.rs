//! The port's GID table: the IP addresses that RoCE packets are sent from and accepted for.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use cxpmd_prm::{
    Opcode, RoceL3Type, RoceVersion, av, cmd_hca_cap, roce_addr_layout as entry, roce_cap,
    set_roce_address_in,
};

use super::IpPrefix;
use super::network::{gid_bytes, is_link_local};
use crate::control::{Object, ObjectBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::firmware::{Command, PORT};
use crate::port::MacAddress;
use crate::resources::Function;
use crate::sync::lock;

/// An entry of the table. Dropping it clears the entry on the card.
pub(super) struct Gid {
    pub index: u8,
    pub address: IpPrefix,
    pub mac: MacAddress,
    _entry: Arc<Object>,
}

/// The entries, in the order that they were added. The first is the link-local address.
#[derive(Default)]
pub(super) struct GidTable(Mutex<Vec<Arc<Gid>>>);

impl GidTable {
    pub fn size(function: &Function) -> usize {
        let stated = function.capabilities().roce.get(roce_cap::ROCE_ADDRESS_TABLE_SIZE);
        (stated as usize).min(av::SRC_ADDR_INDEX.max() as usize + 1)
    }

    pub fn add(
        &self,
        function: &Function,
        address: IpPrefix,
        mac: MacAddress,
        vlan: Option<u16>,
    ) -> Result<()> {
        let (mut entries, ip) = (lock(&self.0), address.ip());
        if entries.iter().any(|gid| gid.address.ip() == ip) {
            return Err(Error::config(
                ErrorKind::AlreadyExists,
                format!("the port has the address {ip} already"),
            ));
        }
        let size = Self::size(function);
        let mut indices = (0..=u8::MAX).take(size);
        let full = || {
            Error::config(
                ErrorKind::NoSpace,
                format!("no room for {ip}: the GID table holds {size} addresses"),
            )
        };
        let index =
            indices.find(|&index| entries.iter().all(|gid| gid.index != index)).ok_or_else(full)?;

        let field = |field| set_roce_address_in::ROCE_ADDRESS.field(field);
        let has_ports = function.capabilities().general.has(cmd_hca_cap::NUM_VHCA_PORTS);
        // Even the command that clears an entry must give the RoCE version.
        let clear = Command::new(Opcode::SET_ROCE_ADDRESS, set_roce_address_in::BYTES)
            .with(set_roce_address_in::ROCE_ADDRESS_INDEX, index)
            .with(set_roce_address_in::VHCA_PORT_NUM, if has_ports { PORT } else { 0 })
            .with(field(entry::ROCE_VERSION), RoceVersion::VERSION_2)
            .with(field(entry::ROCE_L3_TYPE), RoceL3Type::IPV6);
        let mut set = (clear.clone())
            .with(
                field(entry::ROCE_L3_TYPE),
                if ip.is_ipv4() { RoceL3Type::IPV4 } else { RoceL3Type::IPV6 },
            )
            .with(field(entry::VLAN_VALID), vlan.is_some())
            .with(field(entry::VLAN_ID), vlan.unwrap_or(0))
            .with(field(entry::SOURCE_MAC_47_32), mac.to_bits() >> 32)
            .with(field(entry::SOURCE_MAC_31_0), mac.to_bits());
        let place = field(entry::SOURCE_L3_ADDRESS.at(0)).byte();
        set.input[place..][..16].copy_from_slice(&gid_bytes(ip));
        let entry = ObjectBuilder::new(set, clear).create(&function.control)?;
        entries.push(Arc::new(Gid { index, address, mac, _entry: entry }));
        Ok(())
    }

    pub fn remove(&self, ip: IpAddr) -> Result<()> {
        let mut entries = lock(&self.0);
        match entries.iter().position(|gid| gid.address.ip() == ip) {
            None => Err(not_ours(ip)),
            Some(0) => Err(Error::Config(format!("the port keeps its link-local address, {ip}"))),
            Some(place) if Arc::strong_count(&entries[place]) > 1 => Err(Error::state(
                ErrorKind::Busy,
                format!("a queue pair or a target still has the address {ip}"),
            )),
            Some(place) => {
                entries.remove(place);
                Ok(())
            }
        }
    }

    /// Each address, with the link-local one last.
    pub fn addresses(&self) -> Vec<IpPrefix> {
        self.by_preference().iter().map(|gid| gid.address).collect()
    }

    /// The entry for `asked`, or else the first that the user gave, or else the link-local one.
    pub fn source(&self, asked: Option<IpAddr>) -> Result<Arc<Gid>> {
        let mut entries = self.by_preference().into_iter();
        // Apart from the search, which the optimiser would start on the undefined bytes of a
        // `None`. That is harmless, but Valgrind reports it in every program.
        let Some(ip) = asked else {
            return Ok(entries.next().expect("the link-local address is always there"));
        };
        entries.find(|gid| ip.to_canonical() == gid.address.ip()).ok_or_else(|| not_ours(ip))
    }

    /// The SGID for reaching `peer`: one in its network, or else a routable one of its IP version.
    pub fn source_towards(&self, peer: IpAddr) -> Result<Arc<Gid>> {
        let entries = self.by_preference();
        let is_routable = |own: IpAddr| own.is_ipv4() == peer.is_ipv4() && !is_link_local(own);
        let near = entries.iter().find(|gid| gid.address.contains(peer));
        let found = near.or_else(|| entries.iter().find(|gid| is_routable(gid.address.ip())));
        found.cloned().ok_or_else(|| {
            Error::Config(format!(
                "the port has no address from which to reach {peer}; give it one with \
                 ip=ADDRESS/PREFIX"
            ))
        })
    }

    /// The entries, with the link-local one moved to the end.
    fn by_preference(&self) -> Vec<Arc<Gid>> {
        let mut entries = lock(&self.0).clone();
        entries.rotate_left(1);
        entries
    }
}

fn not_ours(ip: IpAddr) -> Error {
    Error::config(ErrorKind::NotFound, format!("{ip} is not one of the port's addresses"))
}
