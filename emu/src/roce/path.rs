//! Where a packet goes, and how it is marked on the way.

use std::net::Ipv6Addr;

use cxpmd_prm::{Bytes, CapabilityType, ads, av, dctc, roce_cap};

use super::gid::{Entry, GidTable};
use crate::card::Card;
use crate::eth::Mac;
use crate::firmware::command::{Outcome, require};
use crate::firmware::cq::Failure;

/// The ECN bits that captured frames of real cards have.
const ECN_CAPABLE: u8 = 0b10;
const ECN_BITS: u32 = 2;
const PRIORITY_SHIFT: u32 = 13;

/// The header between Ethernet and the transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Network {
    /// RoCE v1: InfiniBand's own, which is laid out as IPv6 is.
    Grh,
    Ipv4,
    Ipv6,
}

/// All of a frame's headers that come before the transport's. IPv4 addresses are mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Path {
    pub source_mac: Mac,
    pub destination_mac: Mac,
    /// The priority above the VLAN.
    pub tag: Option<u16>,
    pub network: Network,
    pub source: Ipv6Addr,
    pub destination: Ipv6Addr,
    /// The DSCP above the ECN bits.
    pub traffic_class: u8,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub source_port: u16,
}

pub(super) fn gid_at(field: Bytes, bytes: &[u8]) -> Ipv6Addr {
    field.of(bytes).first_chunk().map_or(Ipv6Addr::UNSPECIFIED, |&gid: &[u8; 16]| gid.into())
}

pub(super) fn mac_at(offset: usize, bytes: &[u8]) -> Mac {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default()
}

fn tag(vlan: Option<u16>, priority: u64) -> Option<u16> {
    vlan.map(|vlan| (priority as u16) << PRIORITY_SHIFT | vlan & ((1 << PRIORITY_SHIFT) - 1))
}

impl Path {
    /// That of a queue pair with forced loopback, which needs no address.
    pub const LOOPBACK: Self = Self {
        source_mac: [0; 6],
        destination_mac: [0; 6],
        tag: None,
        network: Network::Ipv6,
        source: Ipv6Addr::UNSPECIFIED,
        destination: Ipv6Addr::UNSPECIFIED,
        traffic_class: 0,
        flow_label: 0,
        hop_limit: 0,
        source_port: 0,
    };

    fn from_entry(from: &Entry, priority: u64, to: Ipv6Addr, mac: Mac) -> Option<Self> {
        let is_ipv4 = to.to_ipv4_mapped().is_some();
        (from.network == Network::Grh || is_ipv4 == (from.network == Network::Ipv4)).then(|| Self {
            source_mac: from.mac,
            destination_mac: mac,
            tag: tag(from.vlan, priority),
            network: from.network,
            source: from.gid,
            destination: to,
            ..Self::LOOPBACK
        })
    }

    /// That of a connected queue pair, from its `ads`.
    pub fn of_connection(card: &Card, path: &[u8]) -> Outcome<Self> {
        let offers = |field| card.capabilities.get(CapabilityType::ROCE, field);
        if ads::FL.is_set(path) {
            let needs = match card.roce.enabled {
                true => roce_cap::FL_RC_QP_WHEN_ROCE_ENABLED,
                false => roce_cap::FL_RC_QP_WHEN_ROCE_DISABLED,
            };
            require(offers(needs) != 0, "this firmware has no forced loopback")?;
            return Ok(Self::LOOPBACK);
        }
        super::require_enabled(card)?;
        let from = card.roce.gids.require(ads::SRC_ADDR_INDEX.get32(path))?;
        let (to, mac) = (gid_at(ads::RGID_RIP.bytes(), path), mac_at(ads::RMAC_47_32.byte(), path));
        let ends = Self::from_entry(from, ads::ETH_PRIO.get(path), to, mac);
        require(ends.is_some(), "one end is IPv4 and the other IPv6")?;
        let least_port = offers(roce_cap::R_ROCE_MIN_SRC_UDP_PORT);
        let port = ads::UDP_SPORT.get(path);
        let is_chosen =
            from.network != Network::Grh && offers(roce_cap::SW_R_ROCE_SRC_UDP_PORT) != 0;
        require(!is_chosen || port >= least_port, "udp_sport is below r_roce_min_src_udp_port")?;
        Ok(Self {
            traffic_class: match from.network {
                Network::Grh => ads::TCLASS.get(path) as u8,
                _ => (ads::DSCP.get(path) as u8) << ECN_BITS | ECN_CAPABLE,
            },
            flow_label: ads::FLOW_LABEL.get32(path),
            hop_limit: ads::HOP_LIMIT.get(path) as u8,
            source_port: (port | least_port) as u16,
            ..ends.unwrap_or(Self::LOOPBACK)
        })
    }

    /// That of one DC or UD request, from its address vector.
    pub fn of_request(gids: &GidTable, vector: &[u8]) -> Result<Self, Failure> {
        if !av::EXTENDED.is_set(vector) {
            return Err(Failure::bad_wqe("RoCE needs the extended address vector"));
        }
        let from = gids.get(av::SRC_ADDR_INDEX.get32(vector));
        let from = from.ok_or(Failure::bad_wqe("the GID table has no such entry"))?;
        let (to, mac) = (gid_at(av::RGID, vector), mac_at(av::RMAC.byte(), vector));
        let ends = Self::from_entry(from, av::SL.get(vector) >> 1, to, mac);
        Ok(Self {
            traffic_class: av::TCLASS.get(vector) as u8,
            flow_label: av::FLOW_LABEL.get32(vector),
            hop_limit: av::HOP_LIMIT.get(vector) as u8,
            source_port: av::UDP_SPORT.get(vector) as u16,
            ..ends.ok_or(Failure::bad_wqe("one end is IPv4 and the other IPv6"))?
        })
    }

    /// The way back, for the answers of the DC target whose context this is.
    pub fn reversed_by(&self, target: &[u8]) -> Self {
        let class = dctc::TCLASS.get(target) as u8;
        Self {
            source_mac: self.destination_mac,
            destination_mac: self.source_mac,
            tag: tag(self.tag, dctc::ETH_PRIO.get(target)),
            source: self.destination,
            destination: self.source,
            // Linux gives a target only the traffic class.
            traffic_class: match dctc::DSCP.get(target) as u8 {
                _ if self.network == Network::Grh => class,
                0 => class >> ECN_BITS << ECN_BITS | ECN_CAPABLE,
                dscp => dscp << ECN_BITS | ECN_CAPABLE,
            },
            flow_label: dctc::FLOW_LABEL.get32(target),
            hop_limit: dctc::HOP_LIMIT.get(target) as u8,
            ..*self
        }
    }

    /// Whether `arrival` comes from where this leads.
    #[inline]
    pub fn is_answered_by(&self, arrival: &Self) -> bool {
        (self.destination, self.source) == (arrival.source, arrival.destination)
    }

    pub fn met_congestion(&self) -> bool {
        self.network != Network::Grh && self.traffic_class.trailing_ones() >= ECN_BITS
    }
}
