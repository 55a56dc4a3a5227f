//! A port's settings, and whether a function can meet them.

use std::ops::RangeInclusive;

use cxpmd_prm::{
    SEND_WQE_DS, cmd_hca_cap, flow_table_prop_layout, per_protocol_networking_offload_caps,
};

use crate::firmware::Capabilities;
use crate::{Error, Result};

/// The Ethernet header and one VLAN tag.
const FRAME_OVERHEAD: usize = 18;
const MIN_MTU: usize = 68;
/// Room for several of the largest send WQEs.
const MIN_DESCRIPTORS: usize = 64;

/// How to open a port.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortConfig {
    /// Receive queues. The default is 1.
    pub rx_queues: usize,
    /// Send queues. The default is 1.
    pub tx_queues: usize,
    /// Frames that a receive ring holds, rounded up to a power of two of at least 64. The
    /// default is 1,024.
    pub rx_descriptors: usize,
    /// Packets that a send ring holds, rounded alike. The default is 1,024.
    pub tx_descriptors: usize,
    /// The longest payload, without the Ethernet header and one VLAN tag. The default is 1,500.
    pub mtu: usize,
    /// Whether to receive frames for any address. The default is its own and broadcast only.
    pub promiscuous: bool,
    /// Whether to receive all multicast frames.
    pub all_multicast: bool,
    /// How to spread frames over the receive queues. With `None`, all go to the first.
    pub rss: Option<Rss>,
    /// Whether a frame that is longer than one buffer may arrive as a chain.
    pub scatter: bool,
    /// Whether the card strips the outer VLAN tag, for [`Packet::vlan`](cxpmd_mem::Packet::vlan).
    pub strip_vlan: bool,
    /// Whether packets carry their [`timestamp`](cxpmd_mem::Packet::timestamp).
    pub timestamps: bool,
    /// Whether to use AVX2 where the CPU has it, which is the default.
    pub vector: bool,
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
            rss: Some(Rss::default()),
            scatter: false,
            strip_vlan: false,
            timestamps: false,
            vector: true,
        }
    }
}

/// Receive-side scaling: a Toeplitz hash of the IP addresses, and of the ports if asked, picks
/// each frame's queue. Frames that are not IP go to the first queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rss {
    /// The key. The default is the one in Microsoft's RSS specification.
    pub key: [u8; 40],
    /// Whether TCP ports are hashed, which is the default.
    pub tcp: bool,
    /// Whether UDP ports are hashed, which is the default.
    pub udp: bool,
}

impl Default for Rss {
    fn default() -> Self {
        const KEY: [u8; 40] = [
            0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
            0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
            0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
        ];
        Self { key: KEY, tcp: true, udp: true }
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

    /// These settings with their ring sizes rounded, if the function and the pool can meet them.
    pub(super) fn fit(&self, caps: &Capabilities, pool: &cxpmd_mem::Pool) -> Result<Self> {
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
        self.check_pool(caps, pool)?;
        Ok(Self {
            rx_descriptors: rounded("receive", self.rx_descriptors),
            tx_descriptors: rounded("send", self.tx_descriptors),
            ..self.clone()
        })
    }

    fn check_pool(&self, caps: &Capabilities, pool: &cxpmd_mem::Pool) -> Result<()> {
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

/// Far above any use, and low enough that a slip is refused before memory runs out.
const MAX_TX_QUEUES: usize = 4096;
/// The port's own limit is lower, and is checked when the MTU is set.
const MAX_MTU: usize = u16::MAX as usize - FRAME_OVERHEAD - super::link::FCS_LEN;

fn check(what: &str, asked: usize, allowed: RangeInclusive<usize>) -> Result<()> {
    if allowed.contains(&asked) {
        return Ok(());
    }
    let (least, most) = allowed.into_inner();
    Err(Error::Config(format!("{asked} {what} were asked for, and a port takes {least} to {most}")))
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
