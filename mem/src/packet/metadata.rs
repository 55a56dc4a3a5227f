//! A packet's receive metadata and send offload requests: what DPDK keeps in an mbuf's `ol_flags`
//! and the fields that go with them.

use super::Packet;
use crate::raw::flag;

/// The status of a received packet's checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// There is no result: the card found no such header, the checksum cannot be verified (as in a
    /// fragment), or the packet did not come from a receive queue.
    #[doc(alias("RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN", "RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN"))]
    Unknown,
    /// The checksum is correct.
    #[doc(alias("RTE_MBUF_F_RX_IP_CKSUM_GOOD", "RTE_MBUF_F_RX_L4_CKSUM_GOOD"))]
    Good,
    /// The checksum is wrong, or the packet is truncated.
    #[doc(alias("RTE_MBUF_F_RX_IP_CKSUM_BAD", "RTE_MBUF_F_RX_L4_CKSUM_BAD"))]
    Bad,
}

/// The parameters of TCP segmentation offload (TSO; LSO to mlx5), in which the card splits one
/// large TCP packet into several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tso {
    /// The total length of the Ethernet, IP and TCP headers, which each TCP segment repeats. In
    /// DPDK this is `l2_len + l3_len + l4_len`.
    pub header_len: u16,
    /// The most payload bytes in each TCP segment.
    #[doc(alias = "tso_segsz")]
    pub mss: u16,
}

impl Packet {
    /// The RSS hash, or 0 where the card computed none.
    #[doc(alias("hash.rss", "RTE_MBUF_F_RX_RSS_HASH"))]
    #[inline]
    pub fn rss_hash(&self) -> u32 {
        self.0.hash
    }

    /// Whether the IPv4 header checksum was correct on arrival. If the card did not confirm it,
    /// this verifies it in software, so call it before changing the packet.
    #[doc(alias = "RTE_MBUF_F_RX_IP_CKSUM_MASK")]
    #[inline]
    pub fn ip_checksum(&self) -> Checksum {
        self.checksum_status(self.0.flags & flag::IPV4 != 0, flag::L3_OK, Self::verify_ip_checksum)
    }

    /// Whether the TCP or UDP checksum was correct on arrival; unknown for a fragment. If the card
    /// did not confirm it, this verifies it in software, so call it before changing the packet.
    #[doc(alias = "RTE_MBUF_F_RX_L4_CKSUM_MASK")]
    #[inline]
    pub fn l4_checksum(&self) -> Checksum {
        let whole = self.0.flags & flag::FRAGMENT == 0;
        self.checksum_status(
            whole && self.0.flags & flag::L4_TYPE != 0,
            flag::L4_OK,
            Self::verify_l4_checksum,
        )
    }

    /// The TCI (priority and VLAN id) of the VLAN tag that the card stripped.
    #[doc(alias("vlan_tci", "RTE_MBUF_F_RX_VLAN_STRIPPED"))]
    #[inline]
    pub fn vlan(&self) -> Option<u16> {
        self.extra()?.received.vlan
    }

    /// The mark that a flow rule set on it.
    #[doc(alias("hash.fdir.hi", "RTE_MBUF_F_RX_FDIR_ID"))]
    #[inline]
    pub fn mark(&self) -> Option<u32> {
        self.extra()?.received.mark
    }

    /// When it arrived, in ticks of the card's clock, if the port has timestamps on.
    #[doc(alias("rte_mbuf_timestamp_t", "RTE_MBUF_DYNFIELD_TIMESTAMP_NAME"))]
    #[inline]
    pub fn timestamp(&self) -> Option<u64> {
        self.extra()?.received.timestamp
    }

    /// Asks the card to fill in the IPv4 header checksum as it sends, if the packet has one.
    #[doc(alias = "RTE_MBUF_F_TX_IP_CKSUM")]
    #[inline]
    pub fn request_ip_checksum(&mut self) {
        self.0.flags |= flag::TX_L3_CSUM;
    }

    /// Asks the card to fill in the TCP or UDP checksum as it sends. Where the card would compute
    /// it wrongly, as behind an IPv6 routing header, the send queue does it in software. The queue
    /// drops and counts a packet that is not a complete TCP or UDP datagram, such as ICMP, IP in IP
    /// or a fragment.
    ///
    /// This call parses the headers, so make it after writing them. Otherwise the send queue has to
    /// parse them, on its slower path. A received packet whose checksum the card confirmed is not
    /// parsed, unless [`Packet::prepend`] or [`Packet::trim_front`] has moved its start.
    #[doc(alias("RTE_MBUF_F_TX_TCP_CKSUM", "RTE_MBUF_F_TX_UDP_CKSUM"))]
    #[inline]
    pub fn request_l4_checksum(&mut self) {
        self.0.flags |= flag::TX_L4_CSUM;
        if !self.can_offload_l4() {
            self.defer_l4_check();
        }
    }

    /// Makes the send queue parse the headers before it offloads the L4 checksum. That takes the
    /// packet off the fast paths, which never read packet data.
    #[inline]
    pub(super) fn defer_l4_check(&mut self) {
        self.0.flags |= flag::SLOW_TX | flag::CHECK_L4;
    }

    /// Asks for an 802.1Q tag with this TCI to be inserted as the packet is sent.
    #[doc(alias = "RTE_MBUF_F_TX_VLAN")]
    pub fn request_vlan(&mut self, tci: u16) {
        self.0.flags |= flag::SLOW_TX;
        self.extra_mut().insert_vlan = Some(tci);
    }

    /// Asks for TCP segmentation offload. The card also fills in the IP and TCP checksums.
    #[doc(alias = "RTE_MBUF_F_TX_TCP_SEG")]
    pub fn request_tso(&mut self, tso: Tso) {
        self.0.flags |= flag::TX_L3_CSUM | flag::TX_L4_CSUM;
        self.defer_l4_check();
        self.extra_mut().tso = Some(tso);
    }

    /// The tag that [`Packet::request_vlan`] asked for.
    #[inline]
    pub fn requested_vlan(&self) -> Option<u16> {
        self.extra()?.insert_vlan
    }

    /// What [`Packet::request_tso`] asked for.
    #[inline]
    pub fn requested_tso(&self) -> Option<Tso> {
        self.extra()?.tso
    }

    pub(crate) fn copy_metadata_from(&mut self, from: &Packet) {
        self.0.hash = from.0.hash;
        self.0.flags |= from.0.flags & (flag::FROM_CQE | flag::TX_L3_CSUM | flag::TX_L4_CSUM);
        if from.0.flags & flag::CHECK_L4 != 0 {
            self.defer_l4_check();
        }
        if let Some(extra) = from.extra() {
            self.extra_mut().received = extra.received;
            extra.insert_vlan.into_iter().for_each(|tci| self.request_vlan(tci));
            extra.tso.into_iter().for_each(|tso| self.request_tso(tso));
        }
    }

    /// A CQE has only an "OK" bit for each checksum. A clear bit can mean either "wrong" or "not
    /// checked", so software decides.
    #[inline]
    fn checksum_status(&self, checked: bool, ok: u16, verify: fn(&Self) -> Checksum) -> Checksum {
        match (checked, self.0.flags & ok != 0) {
            (false, _) => Checksum::Unknown,
            (true, true) => Checksum::Good,
            (true, false) => verify(self),
        }
    }
}
