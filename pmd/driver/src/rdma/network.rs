//! The port's IP configuration. There is no kernel netdev, so the application supplies it.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use cxpmd_prm::PathMtu;

use super::endpoint::DEFAULT_DC_READS;
use super::transport_limits::{MAX_RD_ATOMIC, TransportLimits};
use crate::error::{Error, Result, in_range};
use crate::port::MacAddress;

/// An IP address with the length of its network's prefix, written `10.0.0.1/24` or `fd00::1/64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IpPrefix {
    ip: IpAddr,
    len: u8,
}

impl IpPrefix {
    /// Fails if `ip` is not a unicast address, or `len` exceeds its length in bits.
    pub fn new(ip: IpAddr, len: u8) -> Result<Self> {
        let ip = ip.to_canonical();
        check_unicast(ip)?;
        in_range("the prefix length", len, 0..=if ip.is_ipv4() { 32 } else { 128 })?;
        Ok(Self { ip, len })
    }

    /// The IPv6 link-local address for `mac`, by modified EUI-64.
    pub(super) fn link_local(MacAddress([a, b, c, d, e, f]): MacAddress) -> Self {
        let identifier = u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
        Self { ip: Ipv6Addr::from(0xfe80 << 112 | u128::from(identifier)).into(), len: 64 }
    }

    /// The address.
    pub fn ip(self) -> IpAddr {
        self.ip
    }

    /// The length of the prefix.
    pub fn prefix_len(self) -> u8 {
        self.len
    }

    /// Whether `other` is in the same network.
    pub fn contains(self, other: IpAddr) -> bool {
        let common = match (self.ip, other) {
            (IpAddr::V4(own), IpAddr::V4(other)) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros()
            }
            (IpAddr::V6(own), IpAddr::V6(other)) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros()
            }
            _ => return false,
        };
        common >= self.len.into()
    }
}

impl FromStr for IpPrefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed =
            text.split_once('/').and_then(|(ip, len)| Some((ip.parse().ok()?, len.parse().ok()?)));
        let expected = || Error::Config("expected ADDRESS/PREFIX, such as 10.0.0.1/24".into());
        parsed.ok_or_else(expected).and_then(|(ip, len)| Self::new(ip, len))
    }
}

impl fmt::Display for IpPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ip, self.len)
    }
}

/// The port's addresses and routes, which RDMA uses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Network {
    /// Its addresses, beside the IPv6 link-local one that it always has.
    pub addresses: Vec<IpPrefix>,
    /// The routers to all other networks, at most one for IPv4 and one for IPv6. Without one,
    /// every peer is taken to be on the link.
    pub gateways: Vec<IpAddr>,
    /// The VLAN that all its addresses are on, from 0 to 4,094. With 0, frames carry only a
    /// priority.
    pub vlan: Option<u16>,
    /// The most payload in a RoCE packet: 256, 512, 1,024, 2,048 or 4,096. The port's MTU is raised
    /// to fit. The default is 1,024, which suits a network with an MTU of 1,500.
    #[doc(alias("path_mtu", "ibv_mtu"))]
    pub roce_mtu: usize,
    /// Whether the port answers ARP and neighbour solicitations for its addresses, which is the
    /// default. If not, peers' MAC addresses must be given. The Ethernet queues see those frames
    /// either way.
    pub neighbour_discovery: bool,
    /// The most reads and atomic requests that a DC initiator has on the wire, as far as the card
    /// allows: a power of two up to 128. An initiator is set up before it knows its targets, so
    /// all must serve that many. The default of 16 suits every card; a ConnectX-7 has 64.
    ///
    /// Targets [offer](super::DcEndpoint::max_reads) more than 16 only if this is higher.
    #[doc(alias("max_rd_atomic", "MAX_RD_ATOMIC"))]
    pub dc_max_reads: usize,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            addresses: Vec::new(),
            gateways: Vec::new(),
            vlan: None,
            roce_mtu: 1024,
            neighbour_discovery: true,
            dc_max_reads: DEFAULT_DC_READS,
        }
    }
}

impl Network {
    /// Checks the settings that do not depend on the card.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        check_mtu(self.roce_mtu)?;
        if !self.dc_max_reads.is_power_of_two() || self.dc_max_reads > MAX_RD_ATOMIC {
            return Err(Error::Config(format!(
                "dc_max_reads={}: expected a power of two up to {MAX_RD_ATOMIC}",
                self.dc_max_reads
            )));
        }
        in_range("the VLAN", self.vlan.unwrap_or(0), 0..=4094)?;
        for (index, address) in self.addresses.iter().enumerate() {
            if self.addresses[..index].iter().any(|earlier| earlier.ip == address.ip) {
                return Err(Error::Config(format!("the address {} is given twice", address.ip)));
            }
        }
        for (index, &gateway) in self.gateways.iter().enumerate() {
            check_unicast(gateway)?;
            let is_on_link = self.addresses.iter().any(|own| own.contains(gateway));
            let fault = if !is_on_link && !is_link_local(gateway) {
                "is in none of the port's networks"
            } else if self.gateways[..index]
                .iter()
                .any(|other| other.is_ipv4() == gateway.is_ipv4())
            {
                "is the second of its IP version"
            } else {
                continue;
            };
            return Err(Error::Config(format!("the gateway {gateway} {fault}")));
        }
        Ok(())
    }

    /// The `max_rd_atomic` of the DCIs of a card with these limits.
    pub(super) fn dci_reads(&self, dc: &TransportLimits) -> usize {
        self.dc_max_reads.min(dc.max_reads)
    }

    /// What its DCTs' endpoints offer. By default that is no more than the default, whatever the
    /// card, so that earlier releases can read their binary form.
    pub(super) fn dct_reads(&self, dc: &TransportLimits) -> usize {
        self.dc_max_reads.max(DEFAULT_DC_READS).min(dc.max_responder_reads)
    }
}

pub(super) fn is_link_local(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

pub(super) fn check_unicast(ip: IpAddr) -> Result<()> {
    let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    if ip.is_multicast() || ip.is_unspecified() || is_broadcast {
        return Err(Error::Config(format!("{ip} is no unicast address")));
    }
    Ok(())
}

/// An address as a GID, in which IPv4 is mapped into IPv6.
pub(super) fn gid_bytes(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

pub(super) fn check_mtu(mtu: usize) -> Result<()> {
    if mtu.is_power_of_two() && (256..=4096).contains(&mtu) {
        return Ok(());
    }
    Err(Error::Config(format!("a RoCE MTU is 256, 512, 1024, 2048 or 4096, not {mtu}")))
}

/// The card's code for an MTU that [`check_mtu`] passed.
pub(super) fn mtu_code(mtu: usize) -> PathMtu {
    PathMtu(PathMtu::MTU_256_BYTES.0 + (mtu / 256).ilog2() as u8)
}
