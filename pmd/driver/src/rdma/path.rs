//! The path to a peer, and the address handles that encode it for DC WQEs.

use std::fmt;
use std::net::IpAddr;

use cxpmd_prm::{SEND_WQE_DS, av, roce_cap};

use super::network::{check_unicast, gid_bytes, is_link_local};
use super::{DcEndpoint, Domain};
use crate::error::{Error, Result, in_range};
use crate::port::MacAddress;
use crate::random::random;
use crate::rings::Segment;

/// RoCE's UDP source ports start here. They serve only to spread flows over links.
const FIRST_UDP_PORT: u16 = 0xc000;

/// The header fields of packets to a peer, like verbs' `ibv_ah_attr`.
#[doc(alias("ibv_ah_attr", "ibv_global_route"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// The source address (SGID), which must be one of the port's. The default is one that can
    /// reach the peer.
    #[doc(alias = "sgid_index")]
    pub source: Option<IpAddr>,
    /// The destination MAC address. The default is the gateway's for a peer in another network, and
    /// otherwise the peer's.
    pub next_hop: Option<MacAddress>,
    /// The IPv6 traffic class or IPv4 type of service. Its upper six bits are the DSCP.
    pub traffic_class: u8,
    /// The Ethernet priority, from 0 to 7, which a VLAN tag carries.
    #[doc(alias = "sl")]
    pub priority: u8,
    /// The hop limit or time to live. The default is 64.
    pub hop_limit: u8,
    /// The IPv6 flow label, of 20 bits. It also determines the UDP source port. With the default of
    /// 0, the port is random.
    pub flow_label: u32,
}

impl Default for Path {
    fn default() -> Self {
        Self {
            source: None,
            next_hop: None,
            traffic_class: 0,
            priority: 0,
            hop_limit: 64,
            flow_label: 0,
        }
    }
}

impl Path {
    /// The DSCP in its traffic class.
    pub fn dscp(&self) -> u8 {
        self.traffic_class >> 2
    }

    /// Sets the DSCP in its traffic class, from 0 to 63.
    pub fn set_dscp(&mut self, dscp: u8) -> Result<()> {
        in_range("the DSCP", dscp, 0..=u8::MAX >> 2)?;
        self.traffic_class = dscp << 2 | self.traffic_class & 0b11;
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        check_priority(self.priority)?;
        in_range("the hop limit", self.hop_limit, 1..=u8::MAX)?;
        in_range("the flow label", self.flow_label, 0..=av::FLOW_LABEL.max() as u32)
    }

    /// The same port as `ibv_flow_label_to_udp_sport`, so that a label hashes as it does with
    /// verbs.
    fn udp_port(&self) -> u16 {
        let entropy = match self.flow_label {
            0 => random() as u16,
            label => (label ^ label >> 14) as u16,
        };
        entropy | FIRST_UDP_PORT
    }
}

pub(super) fn check_priority(priority: u8) -> Result<()> {
    in_range("the priority", priority, 0..=7)
}

/// The parts of a [`Path`] that are resolved for each peer.
pub(super) struct Route {
    pub sgid_index: u8,
    pub next_hop: MacAddress,
    pub udp_port: u16,
}

impl Domain {
    /// Resolves the route to the peer at `ip`. `mac` is the address in its endpoint, if any.
    pub(super) fn route(&self, ip: IpAddr, mac: Option<MacAddress>, path: &Path) -> Result<Route> {
        path.check()?;
        let ip = ip.to_canonical();
        check_unicast(ip)?;
        let source = match path.source {
            Some(_) => self.gids.source(path.source)?,
            None => self.gids.source_towards(ip)?,
        };
        let own = source.address.ip();
        if own.is_ipv4() != ip.is_ipv4() {
            return Err(Error::Config(format!(
                "{own} cannot reach {ip}, which is of the other IP version; give both ends an \
                 address of one version with ip=ADDRESS/PREFIX"
            )));
        }
        let next_hop = match (path.next_hop, self.gateway_to(ip), mac) {
            (Some(given), ..) | (None, None, Some(given)) => given,
            (None, Some(gateway), _) => self.resolve(gateway)?,
            (None, None, None) => self.resolve(ip)?,
        };
        if !next_hop.is_unicast() {
            return Err(Error::Config(format!("the next hop {next_hop} is no unicast address")));
        }
        let least = self.function().capabilities().roce.get(roce_cap::R_ROCE_MIN_SRC_UDP_PORT);
        let udp_port = path.udp_port().max(least as u16);
        Ok(Route { sgid_index: source.index, next_hop, udp_port })
    }

    fn gateway_to(&self, ip: IpAddr) -> Option<IpAddr> {
        let is_on_link =
            is_link_local(ip) || self.gids.addresses().iter().any(|own| own.contains(ip));
        let gateways = self.network.gateways.iter();
        gateways.copied().find(|gateway| !is_on_link && gateway.is_ipv4() == ip.is_ipv4())
    }
}

/// The address vector (AV) of a DC WQE: the path, the DCT number and the DC access key.
pub(super) type AddressVector = [Segment; AV_SEGMENTS];
pub(super) const AV_SEGMENTS: usize = av::BYTES / SEND_WQE_DS;

/// The destination of a DC request: an `ibv_ah` together with the DCT number and access key. It is
/// 48 bytes of plain data that are copied into each WQE, with no firmware object behind them.
#[doc(alias("ibv_ah", "mlx5_wqe_av"))]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AddressHandle(pub(super) AddressVector);

impl AddressHandle {
    pub(crate) fn new(domain: &Domain, target: &DcEndpoint, path: &Path) -> Result<Self> {
        let reads = domain.network.dci_reads(domain.require_dc()?);
        target.check()?;
        if target.max_reads < reads {
            return Err(Error::Config(format!(
                "the target offers to serve {} reads at once, and our initiators send {reads}; set \
                 dc_max_reads={} here, or raise it there if that card allows",
                target.max_reads,
                1 << target.max_reads.ilog2()
            )));
        }
        if target.mtu != domain.network.roce_mtu {
            return Err(Error::Config(format!(
                "the target's RoCE MTU is {} and ours is {}; DC needs them equal, so set roce_mtu=",
                target.mtu, domain.network.roce_mtu
            )));
        }
        let route = domain.route(target.ip, target.mac, path)?;
        let mut vector = [0; av::BYTES];
        av::DC_KEY.set(&mut vector, target.key);
        av::EXTENDED.set(&mut vector, true);
        av::DQP_DCT.set(&mut vector, target.number);
        // For RoCE, the upper three bits of the SL are the Ethernet priority.
        av::SL.set(&mut vector, path.priority << 1);
        av::UDP_SPORT.set(&mut vector, route.udp_port);
        av::RMAC.set(&mut vector, &route.next_hop.0);
        av::TCLASS.set(&mut vector, path.traffic_class);
        av::HOP_LIMIT.set(&mut vector, path.hop_limit);
        av::SRC_ADDR_INDEX.set(&mut vector, route.sgid_index);
        av::FLOW_LABEL.set(&mut vector, path.flow_label);
        av::RGID.set(&mut vector, &gid_bytes(target.ip));
        let segments = vector.as_chunks().0;
        Ok(Self(std::array::from_fn(|index| Segment::from_bytes(segments[index]))))
    }
}

/// Leaves out the access key.
impl fmt::Debug for AddressHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.map(|segment| segment.0.map(u64::to_ne_bytes));
        let number = av::DQP_DCT.get(words.as_flattened().as_flattened());
        f.debug_struct("AddressHandle").field("target", &number).finish_non_exhaustive()
    }
}
