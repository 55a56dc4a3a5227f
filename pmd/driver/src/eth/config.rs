//! A port's settings, and whether a function can meet them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use cxpmd_mem::Pool;
use cxpmd_prm::{
    VXLAN_UDP_PORT, cmd_hca_cap, flow_table_prop_layout, per_protocol_networking_offload_caps,
};

use super::lro::Lro;
use super::vxlan_ports::{self, VxlanPorts};
use super::{Rss, RxQueueConfig, Tuning, TxQueueConfig};
use crate::error::{Error, Result};
use crate::firmware::Capabilities;
use crate::port::{MacAddress, link};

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
    /// Live. The receive queues that differ from the rest, by index. A queue gets its settings when
    /// it is made: by a start, or by [`Port::replace_rx_queue`](crate::Port::replace_rx_queue).
    pub rx_queue_config: BTreeMap<usize, RxQueueConfig>,
    /// Live. The same for send queues.
    pub tx_queue_config: BTreeMap<usize, TxQueueConfig>,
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
    /// Whether to use AVX2 or NEON where the CPU has it, which is the default.
    pub vector: bool,
    /// The queues' formats. What it leaves open is taken from the device string, or chosen.
    pub tuning: Tuning,
    /// Live. Whether the card looks into tunnels, for [`Packet::tunnel`](cxpmd_mem::Packet::tunnel)
    /// and the inner checksums. It always does for the frames of a rule that matches a tunnel.
    #[doc(alias = "tunneled_offload_en")]
    pub parse_tunnels: bool,
    /// Live. The UDP ports on which the card parses VXLAN, beside 4789.
    #[doc(alias("rte_eth_dev_udp_tunnel_port_add", "rx_vxlan_port"))]
    pub vxlan_ports: BTreeSet<u16>,
    /// Live. Whether it receives only what flow rules send to its queues.
    #[doc(alias = "rte_flow_isolate")]
    pub isolated: bool,
    /// The longest frame into which the card merges the TCP segments of a flow. Each descriptor gets
    /// buffers for that many bytes, so more than one buffer's needs `scatter`.
    #[doc(alias("RTE_ETH_RX_OFFLOAD_TCP_LRO", "max_lro_pkt_size"))]
    pub lro: Option<usize>,
}

impl Default for PortConfig {
    fn default() -> Self {
        Self {
            rx_queues: 1,
            tx_queues: 1,
            rx_descriptors: 1024,
            tx_descriptors: 1024,
            rx_queue_config: BTreeMap::new(),
            tx_queue_config: BTreeMap::new(),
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
            parse_tunnels: false,
            vxlan_ports: BTreeSet::new(),
            isolated: false,
            lro: None,
        }
    }
}

impl PortConfig {
    /// The longest frame, without its check sequence: the MTU, the header and one VLAN tag.
    pub fn max_frame_len(&self) -> usize {
        self.mtu.saturating_add(FRAME_OVERHEAD)
    }

    /// The longest frame that a queue may receive: the same, or what LRO merges.
    pub fn max_received_len(&self) -> usize {
        self.lro.unwrap_or(self.max_frame_len())
    }

    /// The entry of `rx_queue_config` for queue `index`, which is added if there is none.
    #[doc(alias = "rte_eth_rx_queue_setup")]
    pub fn rx_queue(&mut self, index: usize) -> &mut RxQueueConfig {
        self.rx_queue_config.entry(index).or_default()
    }

    /// The entry of `tx_queue_config` for queue `index`, which is added if there is none.
    #[doc(alias = "rte_eth_tx_queue_setup")]
    pub fn tx_queue(&mut self, index: usize) -> &mut TxQueueConfig {
        self.tx_queue_config.entry(index).or_default()
    }

    /// The buffers of `buffer_len` bytes that it takes to fill every receive ring that has no pool
    /// of its own.
    pub fn rx_buffers(&self, buffer_len: usize) -> usize {
        let special = self.rx_queue_config.range(..self.rx_queues);
        let plain_queues = self.rx_queues - special.clone().count();
        let sharing = special.filter(|(_, queue)| queue.pool.is_none());
        let rings = sharing.map(|(&index, _)| self.rx_ring_size(index));
        let plain = ring_size(self.rx_descriptors).saturating_mul(plain_queues);
        rings.fold(plain, usize::saturating_add).saturating_mul(self.segments(buffer_len))
    }

    /// The buffers of `buffer_len` bytes that it takes to fill the ring of receive queue `index`.
    pub fn rx_queue_buffers(&self, index: usize, buffer_len: usize) -> usize {
        self.rx_ring_size(index).saturating_mul(self.segments(buffer_len))
    }

    pub(super) fn rx_ring_size(&self, index: usize) -> usize {
        let own = self.rx_queue_config.get(&index).and_then(|queue| queue.descriptors);
        ring_size(own.unwrap_or(self.rx_descriptors))
    }

    pub(super) fn tx_ring_size(&self, index: usize) -> usize {
        let own = self.tx_queue_config.get(&index).and_then(|queue| queue.descriptors);
        ring_size(own.unwrap_or(self.tx_descriptors))
    }

    pub(super) fn own_rx_pool(&self, index: usize) -> Option<&Pool> {
        self.rx_queue_config.get(&index)?.pool.as_ref()
    }

    pub(super) fn parses_tunnels(&self) -> bool {
        self.parse_tunnels || self.rss.as_ref().is_some_and(|rss| rss.inner)
    }

    pub(super) fn all_vxlan_ports(&self) -> Vec<u16> {
        [VXLAN_UDP_PORT].into_iter().chain(vxlan_ports::further(&self.vxlan_ports)).collect()
    }

    /// The buffers behind one receive descriptor.
    pub(super) fn segments(&self, buffer_len: usize) -> usize {
        let needed = self.max_received_len().div_ceil(buffer_len.max(1));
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
            rx_queue_config: BTreeMap::new(),
            tx_queue_config: BTreeMap::new(),
            parse_tunnels: false,
            vxlan_ports: BTreeSet::new(),
            isolated: false,
            ..*config
        };
        fixed(self) == fixed(old)
    }

    /// Checks the settings against the capabilities, and rounds the ring sizes.
    pub(super) fn fit(mut self, caps: &Capabilities) -> Result<Self> {
        let limits = caps.limits();
        if !caps.general.has(cmd_hca_cap::ETH_NET_OFFLOADS)
            || caps.receive_table(flow_table_prop_layout::FT_SUPPORT) == 0
        {
            return Err(Error::Unsupported("the function has no Ethernet queues".into()));
        }
        if self.strip_vlan && !caps.ethernet.has(per_protocol_networking_offload_caps::VLAN_CAP) {
            return Err(Error::Unsupported("the function cannot strip VLAN tags".into()));
        }
        check("receive queues", self.rx_queues, 0..=limits.max_rx_queues)?;
        check("send queues", self.tx_queues, 0..=limits.max_tx_queues.min(MAX_TX_QUEUES))?;
        check("receive descriptors", self.rx_descriptors, 1..=limits.max_descriptors)?;
        check("send descriptors", self.tx_descriptors, 1..=limits.max_descriptors)?;
        check("bytes of MTU", self.mtu, MIN_MTU..=MAX_MTU)?;
        self.rss.iter().try_for_each(|rss| rss.check(self.rx_queues, &limits))?;
        if self.parse_tunnels && limits.tunnels().next().is_none() {
            let why = "the function parses no tunnel: it lacks tunnel_stateless_vxlan and its like";
            return Err(Error::Unsupported(why.into()));
        }
        VxlanPorts::check(&self.vxlan_ports, &limits)?;
        Lro::check(&self, &limits)?;
        self.vlans.last().copied().map_or(Ok(()), check_vlan)?;
        if self.addresses.contains(&MacAddress::default()) {
            return Err(Error::Config(format!(
                "{} is no address to receive at",
                MacAddress::default()
            )));
        }
        self.fit_queues(caps)?;
        Ok(Self {
            rx_descriptors: rounded("receive rings", self.rx_descriptors),
            tx_descriptors: rounded("send rings", self.tx_descriptors),
            ..self
        })
    }

    /// The same for the queues' own settings.
    fn fit_queues(&mut self, caps: &Capabilities) -> Result<()> {
        let fit = |direction, count, index, descriptors: &mut Option<usize>| {
            if index >= count {
                return Err(Error::no_such_queue(direction, index, count));
            }
            let Some(size) = descriptors else { return Ok(()) };
            let queue = format!("{direction} queue {index}");
            check(&format!("descriptors for {queue}"), *size, 1..=caps.limits().max_descriptors)?;
            *size = rounded(&format!("{queue}: rings"), *size);
            Ok(())
        };
        for (&index, queue) in &mut self.rx_queue_config {
            fit("receive", self.rx_queues, index, &mut queue.descriptors)?;
        }
        for (&index, queue) in &mut self.tx_queue_config {
            fit("send", self.tx_queues, index, &mut queue.descriptors)?;
        }
        self.rx_queue_config.iter().try_for_each(|(&index, queue)| {
            queue.pool.iter().try_for_each(|pool| self.check_buffer_len(caps, pool, index))
        })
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

fn rounded(rings: &str, asked: usize) -> usize {
    let size = ring_size(asked);
    if size != asked {
        tracing::warn!("{rings} of {asked} descriptors are rounded up to {size}");
    }
    size
}
