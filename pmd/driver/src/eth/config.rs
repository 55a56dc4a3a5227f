//! A port's settings, and whether a function can meet them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use cxpmd_prm::{
    SEND_WQE_DS, cmd_hca_cap, flow_table_prop_layout, per_protocol_networking_offload_caps,
};

use super::{Rss, Tuning};
use crate::error::{Error, Result};
use crate::firmware::Capabilities;
use crate::port::{MacAddress, link};
use crate::resources::clock;

/// The Ethernet header and one VLAN tag.
const FRAME_OVERHEAD: usize = 18;
const MAX_VLAN: u16 = 4095;
const MIN_MTU: usize = 68;
/// Room for several of the largest send WQEs.
const MIN_DESCRIPTORS: usize = 64;

/// A port's settings. Those marked live can be changed while it runs, with
/// [`Port::configure`](crate::Port::configure).
#[doc(alias = "rte_eth_conf")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortConfig {
    /// Receive queues. The default is 1.
    #[doc(alias = "nb_rx_queue")]
    pub rx_queues: usize,
    /// Send queues. The default is 1.
    #[doc(alias = "nb_tx_queue")]
    pub tx_queues: usize,
    /// Frames that a receive ring holds, rounded up to a power of two of at least 64. The
    /// default is 1,024.
    #[doc(alias = "nb_rx_desc")]
    pub rx_descriptors: usize,
    /// Packets that a send ring holds, rounded alike. The default is 1,024.
    #[doc(alias = "nb_tx_desc")]
    pub tx_descriptors: usize,
    /// The longest payload, without the Ethernet header and one VLAN tag. The default is 1,500.
    #[doc(alias = "rte_eth_dev_set_mtu")]
    pub mtu: usize,
    /// Live. Whether to receive frames for any address, on any VLAN.
    pub promiscuous: bool,
    /// Live. Whether to receive all multicast frames.
    pub all_multicast: bool,
    /// Live. The unicast and multicast addresses to receive at, beside its own and broadcast.
    #[doc(alias("rte_eth_dev_mac_addr_add", "rte_eth_dev_set_mc_addr_list"))]
    pub addresses: BTreeSet<MacAddress>,
    /// Live. Whether to refuse tagged frames of other VLANs than `vlans`.
    #[doc(alias = "RTE_ETH_RX_OFFLOAD_VLAN_FILTER")]
    pub vlan_filter: bool,
    /// Live. The ids that `vlan_filter` lets through. Id 0, which is no VLAN, always passes.
    #[doc(alias = "rte_eth_dev_vlan_filter")]
    pub vlans: BTreeSet<u16>,
    /// Live. How to spread frames over the receive queues. With `None`, all go to the first.
    #[doc(alias = "rte_eth_dev_rss_hash_update")]
    pub rss: Option<Rss>,
    /// Whether a frame that is longer than one buffer may arrive as a chain.
    #[doc(alias = "RTE_ETH_RX_OFFLOAD_SCATTER")]
    pub scatter: bool,
    /// Live. Whether the card strips the outer VLAN tag, for
    /// [`Packet::vlan`](cxpmd_mem::Packet::vlan).
    #[doc(alias = "RTE_ETH_RX_OFFLOAD_VLAN_STRIP")]
    pub strip_vlan: bool,
    /// Whether packets carry their [`timestamp`](cxpmd_mem::Packet::timestamp).
    #[doc(alias = "RTE_ETH_RX_OFFLOAD_TIMESTAMP")]
    pub timestamps: bool,
    /// Whether frames that it sends to its own unicast addresses come back to it, inside the card.
    #[doc(alias = "lpbk_mode")]
    pub loopback: bool,
    /// Whether to use AVX2 where the CPU has it, which is the default.
    pub vector: bool,
    /// The queues' formats. What it leaves open is taken from the device string, or chosen.
    pub tuning: Tuning,
}

impl Default for PortConfig {
    fn default() -> Self {
        Self {
            rx_queues: 1,
            tx_queues: 1,
            rx_descriptors: 1024,
            tx_descriptors: 1024,
            mtu: 1500,
            promiscuous: false,
            all_multicast: false,
            addresses: BTreeSet::new(),
            vlan_filter: false,
            vlans: BTreeSet::new(),
            rss: Some(Rss::default()),
            scatter: false,
            strip_vlan: false,
            timestamps: false,
            loopback: false,
            vector: true,
            tuning: Default::default(),
        }
    }
}

impl PortConfig {
    /// The longest frame, without its check sequence: the MTU, the header and one VLAN tag.
    pub fn max_frame_len(&self) -> usize {
        self.mtu.saturating_add(FRAME_OVERHEAD)
    }

    /// The buffers of `buffer_len` bytes that it takes to fill every receive ring.
    pub fn rx_buffers(&self, buffer_len: usize) -> usize {
        let per_queue = ring_size(self.rx_descriptors).saturating_mul(self.segments(buffer_len));
        per_queue.saturating_mul(self.rx_queues)
    }

    /// The buffers behind one receive descriptor.
    pub(super) fn segments(&self, buffer_len: usize) -> usize {
        let needed = self.max_frame_len().div_ceil(buffer_len.max(1));
        if self.scatter { needed.checked_next_power_of_two().unwrap_or(usize::MAX) } else { 1 }
    }

    /// Whether they differ from `old` only in what can change while the port runs.
    pub(super) fn differs_only_live(&self, old: &Self) -> bool {
        let fixed = |config: &Self| Self {
            promiscuous: false,
            all_multicast: false,
            addresses: BTreeSet::new(),
            vlan_filter: false,
            vlans: BTreeSet::new(),
            rss: None,
            strip_vlan: false,
            ..*config
        };
        fixed(self) == fixed(old)
    }

    /// Checks the settings against the capabilities, and rounds the ring sizes.
    pub(super) fn fit(self, caps: &Capabilities) -> Result<Self> {
        let limits = caps.limits();
        if !caps.general.has(cmd_hca_cap::ETH_NET_OFFLOADS)
            || caps.receive_table(flow_table_prop_layout::FT_SUPPORT) == 0
        {
            return Err(Error::Unsupported("the function has no Ethernet queues".into()));
        }
        if self.strip_vlan && !caps.ethernet.has(per_protocol_networking_offload_caps::VLAN_CAP) {
            return Err(Error::Unsupported("the function cannot strip VLAN tags".into()));
        }
        if self.timestamps && caps.general.get(cmd_hca_cap::RQ_TS_FORMAT) == clock::REAL_TIME_ONLY {
            let why = "this firmware stamps only by its real-time clock, which cxpmd does not read";
            return Err(Error::Unsupported(why.into()));
        }
        check("receive queues", self.rx_queues, 0..=limits.max_rx_queues)?;
        check("send queues", self.tx_queues, 0..=limits.max_tx_queues.min(MAX_TX_QUEUES))?;
        check("receive descriptors", self.rx_descriptors, 1..=limits.max_descriptors)?;
        check("send descriptors", self.tx_descriptors, 1..=limits.max_descriptors)?;
        check("bytes of MTU", self.mtu, MIN_MTU..=MAX_MTU)?;
        self.rss.iter().try_for_each(|rss| rss.check(self.rx_queues, &limits))?;
        self.vlans.last().copied().map_or(Ok(()), check_vlan)?;
        if self.addresses.contains(&MacAddress::default()) {
            return Err(Error::Config(format!(
                "{} is no address to receive at",
                MacAddress::default()
            )));
        }
        Ok(Self {
            rx_descriptors: rounded("receive", self.rx_descriptors),
            tx_descriptors: rounded("send", self.tx_descriptors),
            ..self
        })
    }

    pub(super) fn check_pool(&self, caps: &Capabilities, pool: &cxpmd_mem::Pool) -> Result<()> {
        let (frame, buffer) = (self.max_frame_len(), pool.buffer_len());
        let max_segments = caps.general.get(cmd_hca_cap::MAX_WQE_SZ_RQ) as usize / SEND_WQE_DS;
        let (needed, free) = (self.rx_buffers(buffer), pool.available());
        let fault = if self.rx_queues == 0 {
            return Ok(());
        } else if frame > buffer && !self.scatter {
            format!(
                "frames of up to {frame} bytes do not fit the pool's buffers of {buffer}; use \
                 larger buffers, or turn scatter on"
            )
        } else if self.segments(buffer) > max_segments {
            format!(
                "frames of up to {frame} bytes need more than the card's {max_segments} buffers \
                 of {buffer} bytes; use larger buffers"
            )
        } else if needed > free {
            format!("the receive rings need {needed} buffers, and the pool has {free} free")
        } else {
            return Ok(());
        };
        Err(Error::Config(fault))
    }
}

/// Far above any use, and low enough that a typing error is refused before memory runs out.
const MAX_TX_QUEUES: usize = 4096;
/// The port's own limit is lower, and is checked when the MTU is set.
const MAX_MTU: usize = u16::MAX as usize - FRAME_OVERHEAD - link::FCS_LEN;

fn check(what: &str, asked: usize, allowed: RangeInclusive<usize>) -> Result<()> {
    if allowed.contains(&asked) {
        return Ok(());
    }
    let (least, most) = allowed.into_inner();
    Err(Error::Config(format!("{asked} {what} were asked for, and a port takes {least} to {most}")))
}

pub(super) fn check_vlan(id: u16) -> Result<()> {
    if id <= MAX_VLAN {
        return Ok(());
    }
    Err(Error::Config(format!("there is no VLAN {id}: ids go up to {MAX_VLAN}")))
}

fn ring_size(asked: usize) -> usize {
    asked.max(MIN_DESCRIPTORS).checked_next_power_of_two().unwrap_or(usize::MAX)
}

fn rounded(direction: &str, asked: usize) -> usize {
    let size = ring_size(asked);
    if size != asked {
        tracing::warn!("{direction} rings of {asked} descriptors are rounded up to {size}");
    }
    size
}
