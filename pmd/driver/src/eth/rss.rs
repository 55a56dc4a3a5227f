//! The settings of receive-side scaling.

use std::ops::{BitOr, Sub};

use crate::error::{Error, Result};
use crate::firmware::Limits;

/// Enough entries that any number of queues gets nearly equal shares.
const TABLE_ENTRIES: usize = 512;

/// Receive-side scaling: a Toeplitz hash of a frame's headers picks its queue from a table. Frames
/// of a kind that is not hashed go to the table's first queue.
#[doc(alias("rte_eth_rss_conf", "rte_flow_action_rss"))]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rss {
    /// The key. The default is the one in Microsoft's RSS specification.
    #[doc(alias = "rss_key")]
    pub key: [u8; 40],
    /// What is hashed. The default is [`RssFields::ALL`].
    pub fields: RssFields,
    /// Whether both directions of a connection get the same hash.
    pub symmetric: bool,
    /// The indirection table: queues, repeated to fill the card's table. The default is empty,
    /// which stands for all queues in turn.
    #[doc(alias("RETA", "RQT", "rte_eth_dev_rss_reta_update"))]
    pub table: Vec<usize>,
    /// Whether IP inside a tunnel is hashed in place of the outer headers. Other frames are hashed
    /// as usual. It implies [`PortConfig::parse_tunnels`](crate::PortConfig::parse_tunnels).
    #[doc(alias("RTE_ETH_RSS_LEVEL_INNERMOST", "level"))]
    pub inner: bool,
}

impl Default for Rss {
    fn default() -> Self {
        const KEY: [u8; 40] = [
            0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
            0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
            0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
        ];
        Self { key: KEY, fields: RssFields::ALL, symmetric: false, table: Vec::new(), inner: false }
    }
}

impl Rss {
    pub(super) fn check(&self, queues: usize, limits: &Limits) -> Result<()> {
        if self.inner && !limits.inner_rss {
            let why = "this card cannot hash inner headers: it lacks tunnel_stateless_vxlan and its \
                       like, or inner_ip_protocol";
            return Err(Error::Unsupported(why.into()));
        }
        let (entries, most) = (self.table.len(), limits.max_rx_queues);
        let fault = if entries > most {
            format!("the RSS table has {entries} entries, and the card takes {most}")
        } else if let Some(queue) = self.table.iter().find(|&&queue| queue >= queues) {
            format!("the RSS table names queue {queue}, and the port has {queues} receive queues")
        } else if self.symmetric && (self.fields - RssFields::ALL) != RssFields::NONE {
            "a symmetric hash needs both the source and the destination".into()
        } else {
            return Ok(());
        };
        Err(Error::Config(fault))
    }

    /// The table as the card gets it: a power of two long.
    pub(super) fn full_table(&self, queues: usize, limits: &Limits) -> Vec<usize> {
        let pattern =
            if self.table.is_empty() { (0..queues).collect() } else { self.table.clone() };
        let len = TABLE_ENTRIES.max(pattern.len().next_power_of_two()).min(limits.max_rx_queues);
        pattern.into_iter().cycle().take(len).collect()
    }
}

/// The kinds of traffic that RSS hashes. Join sets with `|`, and take one from another with `-`.
#[doc(alias = "rss_hf")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RssFields(u16);

impl RssFields {
    /// Nothing.
    pub const NONE: Self = Self(0);
    /// The addresses of any IPv4 packet.
    #[doc(alias = "RTE_ETH_RSS_IPV4")]
    pub const IPV4: Self = Self(1);
    /// The addresses and ports of TCP over IPv4.
    #[doc(alias = "RTE_ETH_RSS_NONFRAG_IPV4_TCP")]
    pub const IPV4_TCP: Self = Self(1 << 1);
    /// The addresses and ports of UDP over IPv4.
    #[doc(alias = "RTE_ETH_RSS_NONFRAG_IPV4_UDP")]
    pub const IPV4_UDP: Self = Self(1 << 2);
    /// The addresses of any IPv6 packet.
    #[doc(alias = "RTE_ETH_RSS_IPV6")]
    pub const IPV6: Self = Self(1 << 3);
    /// The addresses and ports of TCP over IPv6.
    #[doc(alias = "RTE_ETH_RSS_NONFRAG_IPV6_TCP")]
    pub const IPV6_TCP: Self = Self(1 << 4);
    /// The addresses and ports of UDP over IPv6.
    #[doc(alias = "RTE_ETH_RSS_NONFRAG_IPV6_UDP")]
    pub const IPV6_UDP: Self = Self(1 << 5);
    /// Leaves the destination address out.
    pub const L3_SRC_ONLY: Self = Self(1 << 6);
    /// Leaves the source address out.
    pub const L3_DST_ONLY: Self = Self(1 << 7);
    /// Leaves the destination port out.
    pub const L4_SRC_ONLY: Self = Self(1 << 8);
    /// Leaves the source port out.
    pub const L4_DST_ONLY: Self = Self(1 << 9);
    /// The addresses of any IP packet.
    pub const IP: Self = Self(Self::IPV4.0 | Self::IPV6.0);
    /// TCP over both versions of IP.
    pub const TCP: Self = Self(Self::IPV4_TCP.0 | Self::IPV6_TCP.0);
    /// UDP over both versions of IP.
    pub const UDP: Self = Self(Self::IPV4_UDP.0 | Self::IPV6_UDP.0);
    /// Addresses always, and ports where there are any.
    pub const ALL: Self = Self(Self::IP.0 | Self::TCP.0 | Self::UDP.0);

    /// Whether it has all of `other`.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for RssFields {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for RssFields {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
