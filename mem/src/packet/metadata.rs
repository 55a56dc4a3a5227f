//! What the card said about a received packet, and what it is asked to do to a sent one.

use super::Packet;
use crate::raw::flag;

/// The verdict on a received packet's checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// The card found no header with such a checksum, it cannot be checked, or the packet was not
    /// received.
    Unknown,
    /// It is right.
    Good,
    /// It is wrong, or part of what it covers is missing.
    Bad,
}

/// A request to cut one large TCP packet into several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tso {
    /// The length of the Ethernet, IP and TCP headers, which are repeated on each.
    pub header_len: u16,
    /// The most payload bytes in each.
    pub mss: u16,
}

impl Packet {
    /// The RSS hash, or 0 where the card computed none.
    #[inline]
    pub fn rss_hash(&self) -> u32 {
        self.0.hash
    }

    /// Whether the IPv4 header checksum was right on arrival. One that the card did not confirm
    /// is checked in software, so ask before changing the packet.
    #[inline]
    pub fn ip_checksum(&self) -> Checksum {
        self.verdict(self.0.flags & flag::IPV4 != 0, flag::L3_OK, Self::verify_ip_checksum)
    }

    /// Whether the TCP or UDP checksum was right on arrival. A fragment's is unknown. One that
    /// the card did not confirm is checked in software, so ask before changing the packet.
    #[inline]
    pub fn l4_checksum(&self) -> Checksum {
        let whole = self.0.flags & flag::FRAGMENT == 0;
        self.verdict(
            whole && self.0.flags & flag::L4_TYPE != 0,
            flag::L4_OK,
            Self::verify_l4_checksum,
        )
    }

    /// The control field (priority and id) of the VLAN tag that the card stripped.
    #[inline]
    pub fn vlan(&self) -> Option<u16> {
        self.extra()?.received.vlan
    }

    /// The mark of the flow rule that steered it.
    #[inline]
    pub fn mark(&self) -> Option<u32> {
        self.extra()?.received.mark
    }

    /// When it arrived, in ticks of the card's clock, if the port was asked for timestamps.
    #[inline]
    pub fn timestamp(&self) -> Option<u64> {
        self.extra()?.received.timestamp
    }

    /// Asks the card to fill in the IPv4 header checksum as it sends, if the packet has one.
    #[inline]
    pub fn request_ip_checksum(&mut self) {
        self.0.flags |= flag::FILL_L3;
    }

    /// Asks the card to fill in the TCP or UDP checksum as it sends. Where it would get it wrong,
    /// as behind an IPv6 routing header, the send queue does it in software. A packet that is no
    /// whole TCP or UDP datagram, such as ICMP, IP in IP or a fragment, is dropped and counted.
    ///
    /// It looks at the headers, so ask once they are written. A packet whose headers come later
    /// is looked at again when it is sent, which is slower. A received packet whose checksum the
    /// card confirmed is taken to be TCP or UDP still, unless its start has moved.
    #[inline]
    pub fn request_l4_checksum(&mut self) {
        self.0.flags |= flag::FILL_L4;
        if !self.suits_card() {
            self.doubt_l4_request();
        }
    }

    /// Has the send queue look at the packet's headers, which its fast paths never do.
    #[inline]
    pub(super) fn doubt_l4_request(&mut self) {
        self.0.flags |= flag::SPECIAL | flag::VET_L4;
    }

    /// Asks for an 802.1Q tag with this control field to be inserted as it is sent.
    pub fn request_vlan(&mut self, tci: u16) {
        self.0.flags |= flag::SPECIAL;
        self.extra_mut().insert_vlan = Some(tci);
    }

    /// Asks the card to segment it, which fills in the checksums too.
    pub fn request_tso(&mut self, tso: Tso) {
        self.0.flags |= flag::FILL_L3 | flag::FILL_L4;
        self.doubt_l4_request();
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

    pub(crate) fn adopt_metadata(&mut self, from: &Packet) {
        self.0.hash = from.0.hash;
        self.0.flags |= from.0.flags & (flag::FROM_CARD | flag::FILL_L3 | flag::FILL_L4);
        if from.0.flags & flag::VET_L4 != 0 {
            self.doubt_l4_request();
        }
        if let Some(extra) = from.extra() {
            self.extra_mut().received = extra.received;
            extra.insert_vlan.into_iter().for_each(|tci| self.request_vlan(tci));
            extra.tso.into_iter().for_each(|tso| self.request_tso(tso));
        }
    }

    /// A card says only which checksums it has found right, and not why it is silent on others.
    #[inline]
    fn verdict(&self, checked: bool, ok: u16, verify: fn(&Self) -> Checksum) -> Checksum {
        match (checked, self.0.flags & ok != 0) {
            (false, _) => Checksum::Unknown,
            (true, true) => Checksum::Good,
            (true, false) => verify(self),
        }
    }
}
