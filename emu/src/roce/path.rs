//! Where a packet goes, and how it is marked on the way.

use std::net::Ipv6Addr;

use cxpmd_prm::{Bytes, dctc};

use crate::port::traffic::Mac;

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
    /// The VLAN tag's TCI: the priority in the top three bits, and the VLAN id.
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

pub(super) fn vlan_tag(vlan: Option<u16>, priority: u64) -> Option<u16> {
    vlan.map(|vlan| (priority as u16) << PRIORITY_SHIFT | vlan & ((1 << PRIORITY_SHIFT) - 1))
}

/// The IP traffic class of an ECN-capable packet with this DSCP.
pub(super) fn traffic_class(dscp: u8) -> u8 {
    dscp << ECN_BITS | ECN_CAPABLE
}

impl Path {
    /// The path of a QP with forced loopback, which needs no address.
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

    /// The path back to the sender, for the answers of the DCT whose `dctc` is `target`.
    pub fn reversed_by(&self, target: &[u8]) -> Self {
        let class = dctc::TCLASS.get(target) as u8;
        Self {
            source_mac: self.destination_mac,
            destination_mac: self.source_mac,
            tag: vlan_tag(self.tag, dctc::ETH_PRIO.get(target)),
            source: self.destination,
            destination: self.source,
            // Linux sets only `tclass` in a DCT, so a `dscp` of zero means that the DSCP is in
            // there.
            traffic_class: match dctc::DSCP.get(target) as u8 {
                _ if self.network == Network::Grh => class,
                0 => traffic_class(class >> ECN_BITS),
                dscp => traffic_class(dscp),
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

    /// Whether both ECN bits are set, which means "congestion experienced".
    pub fn met_congestion(&self) -> bool {
        self.network != Network::Grh && self.traffic_class.trailing_ones() >= ECN_BITS
    }
}
