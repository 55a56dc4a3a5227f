//! What makes a frame of bytes that are not a packet.

use cxpmd_mem::Tso;
use cxpmd_mem::raw::flag;

use super::single::Offloads;
use crate::eth::kernels::TX_CSUMS;

/// The header and the offloads with which [`TxQueue::post_buffer`](crate::TxQueue::post_buffer)
/// sends an RDMA buffer. The default has none, for a buffer that holds a whole frame.
///
/// Each offload does what the request of a [`Packet`](cxpmd_mem::Packet) does, on the header and
/// the buffer together. None changes the buffer.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Framing<'a> {
    pub(super) header: &'a [u8],
    pub(super) offloads: Offloads,
}

impl<'a> Framing<'a> {
    /// Puts up to 256 bytes in front of the buffer's. They are copied into the WQE, so they can be
    /// changed for the next frame at once.
    #[inline(always)]
    pub fn with_header(header: &'a [u8]) -> Self {
        Self { header, offloads: Offloads::default() }
    }

    /// Fills in the IPv4 header checksum, if the frame has one.
    #[doc(alias = "RTE_MBUF_F_TX_IP_CKSUM")]
    #[inline(always)]
    pub fn ip_checksum(mut self) -> Self {
        self.offloads.checksums |= flag::TX_L3_CSUM;
        self
    }

    /// Fills in the TCP or UDP checksum. A frame that has none is dropped and counted.
    #[doc(alias("RTE_MBUF_F_TX_TCP_CKSUM", "RTE_MBUF_F_TX_UDP_CKSUM"))]
    #[inline(always)]
    pub fn l4_checksum(mut self) -> Self {
        self.offloads.checksums |= flag::TX_L4_CSUM;
        self
    }

    /// Inserts an 802.1Q tag with this TCI.
    #[doc(alias = "RTE_MBUF_F_TX_VLAN")]
    #[inline(always)]
    pub fn vlan(mut self, tci: u16) -> Self {
        self.offloads.vlan = Some(tci);
        self
    }

    /// Has the card cut TCP into segments, and fill in their checksums. The header given to
    /// [`Framing::with_header`] may have no more than `tso.header_len` bytes.
    #[doc(alias = "RTE_MBUF_F_TX_TCP_SEG")]
    #[inline(always)]
    pub fn tso(mut self, tso: Tso) -> Self {
        (self.offloads.tso, self.offloads.checksums) = (Some(tso), TX_CSUMS);
        self
    }
}
