//! What the card said about a received packet, and what it is asked to do to a sent one.

use super::Packet;
use crate::raw::flag;

/// The card's verdict on a checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// The card found no header with such a checksum, or the packet was not received.
    Unknown,
    /// It is right.
    Good,
    /// The card found the header and did not confirm its checksum.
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

    /// Whether the IPv4 header checksum was right on arrival.
    #[inline]
    pub fn ip_checksum(&self) -> Checksum {
        self.verdict(self.0.flags & flag::IPV4 != 0, flag::L3_OK)
    }

    /// Whether the TCP or UDP checksum was right on arrival. A fragment's is unknown.
    #[inline]
    pub fn l4_checksum(&self) -> Checksum {
        let whole = self.0.flags & flag::FRAGMENT == 0;
        self.verdict(whole && self.0.flags & flag::L4_TYPE != 0, flag::L4_OK)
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

    /// Asks the card to fill in the IPv4 header checksum as it sends.
    #[inline]
    pub fn request_ip_checksum(&mut self) {
        self.0.flags |= flag::FILL_L3;
    }

    /// Asks the card to fill in the TCP or UDP checksum as it sends.
    #[inline]
    pub fn request_l4_checksum(&mut self) {
        self.0.flags |= flag::FILL_L4;
    }

    /// Asks for an 802.1Q tag with this control field to be inserted as it is sent.
    pub fn request_vlan(&mut self, tci: u16) {
        self.0.flags |= flag::SPECIAL;
        self.extra_mut().insert_vlan = Some(tci);
    }

    /// Asks the card to segment it, which fills in the checksums too.
    pub fn request_tso(&mut self, tso: Tso) {
        self.0.flags |= flag::SPECIAL | flag::FILL_L3 | flag::FILL_L4;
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
        if let Some(extra) = from.extra() {
            self.extra_mut().received = extra.received;
            extra.insert_vlan.into_iter().for_each(|tci| self.request_vlan(tci));
            extra.tso.into_iter().for_each(|tso| self.request_tso(tso));
        }
    }

    #[inline]
    fn verdict(&self, checked: bool, ok: u16) -> Checksum {
        match (checked, self.0.flags & ok != 0) {
            (false, _) => Checksum::Unknown,
            (true, true) => Checksum::Good,
            (true, false) => Checksum::Bad,
        }
    }
}
