//! Internet checksums in software, for packets that the card's offload would get wrong or skip.

use super::datagram::{Datagram, Fields, UDP};
use super::{Checksum, Frame, Packet};
use crate::raw::flag;

/// The one's complement sum of data that includes a correct checksum.
const CORRECT_SUM: u16 = 0xffff;

/// How a send queue meets a request for a TCP or UDP checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum L4Plan {
    /// The card gets it right.
    Offload,
    /// The card would get it wrong, so it is computed here.
    Fill {
        /// The checksum's offset in the frame.
        at: usize,
        /// Its value.
        checksum: u16,
    },
}

impl L4Plan {
    /// `None` if the request cannot be met.
    pub fn of(frame: &impl Frame, has_tso: bool) -> Option<Self> {
        let datagram = Datagram::of(frame)?;
        // With TSO the card writes each segment's IP length, so the frame's own is not checked.
        if has_tso {
            return datagram.can_offload.then_some(Self::Offload);
        }
        datagram.is_whole(frame).then(|| match datagram.can_offload {
            true => Self::Offload,
            false => Self::Fill { at: datagram.checksum_at(), checksum: datagram.checksum(frame) },
        })
    }
}

/// A quick test that finds most frames whose plan is [`L4Plan::Offload`]: whole TCP or UDP with no
/// VLAN tag, IP option or extension header, and the IP header in [`Frame::start`].
#[inline(always)]
pub fn is_plain_l4(frame: &impl Frame) -> bool {
    let len = frame.len();
    frame.is_plain_ipv4(len) || frame.is_plain_ipv6(len)
}

impl Packet {
    /// Fills in the TCP or UDP checksum now, in software. It returns false and changes nothing for
    /// a packet that the send queue would drop after [`Packet::request_l4_checksum`]. In a
    /// clone it first makes the headers private, as [`Packet::pull_up`] does.
    #[doc(alias("rte_ipv4_udptcp_cksum_mbuf", "rte_ipv6_udptcp_cksum_mbuf"))]
    pub fn fill_l4_checksum(&mut self) -> bool {
        let datagram = Datagram::of(self).filter(|it| it.is_whole(self));
        datagram.is_some_and(|it| self.set_word(it.checksum_at(), it.checksum(self)))
    }

    /// Whether the card would compute its TCP or UDP checksum correctly. The cheap tests are first.
    #[inline]
    pub(super) fn can_offload_l4(&self) -> bool {
        self.is_confirmed_and_unmoved()
            || self.is_plain_ipv4(self.data().len())
            || self.can_offload_l4_slow()
    }

    /// Whether the card confirmed its L4 checksum on receive, and its start has not moved since.
    /// This reads only the flags, so that forwarding does not touch packet data.
    #[inline]
    fn is_confirmed_and_unmoved(&self) -> bool {
        self.0.flags & (flag::L4_OK | flag::FRAGMENT | flag::MOVED) == flag::L4_OK
    }

    #[inline(never)]
    fn can_offload_l4_slow(&self) -> bool {
        is_plain_l4(self)
            || Datagram::of(self).is_some_and(|it| it.can_offload && it.is_whole(self))
    }

    /// See [`crate::raw::check_l4_request`].
    pub(crate) fn check_l4_request(&mut self) -> bool {
        match L4Plan::of(self, self.requested_tso().is_some()) {
            Some(L4Plan::Fill { at, checksum }) => {
                self.0.flags &= !(flag::TX_L4_CSUM | flag::CHECK_L4);
                self.set_word(at, checksum)
            }
            plan => plan.is_some(),
        }
    }

    #[cold]
    pub(super) fn verify_ip_checksum(&self) -> Checksum {
        self.ip_checksum_at(self.network_header(0))
    }

    #[cold]
    pub(super) fn verify_l4_checksum(&self) -> Checksum {
        match Datagram::of(self) {
            // The card's verdict on a tunnel's inner packet is for the outer one too.
            Some(_) if self.inner_flags().is_some_and(|it| it & flag::L4_OK != 0) => Checksum::Good,
            datagram => self.l4_checksum_of(datagram),
        }
    }

    /// For the header of this EtherType and offset.
    pub(super) fn ip_checksum_at(&self, network: Option<(u16, usize)>) -> Checksum {
        let header = network.and_then(|network| self.ipv4_header(network));
        header.map_or(Checksum::Unknown, |header| checksum_status(self.sum(header) == CORRECT_SUM))
    }

    pub(super) fn l4_checksum_of(&self, datagram: Option<Datagram>) -> Checksum {
        let datagram = datagram.filter(|it| it.has_checksum() && it.is_whole(self));
        let Some(datagram) = datagram else { return Checksum::Unknown };
        // A tunnel may leave it out over IPv6 too (RFC 6935).
        let is_tunnel = self.inner_flags().is_some()
            && self.network_header(0).is_some_and(|it| it.1 == datagram.start);
        let is_optional = datagram.protocol == UDP && (!datagram.is_v6() || is_tunnel);
        let is_left_out = is_optional && self.word(datagram.checksum_at()) == Some(0);
        checksum_status(is_left_out || datagram.sum(self) == CORRECT_SUM)
    }

    /// False if the word lies in shared bytes, which the first segment has no room to take.
    #[inline]
    pub(super) fn set_word(&mut self, at: usize, word: u16) -> bool {
        match self.data_mut().get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
            Some(place) => *place = word.to_be_bytes(),
            None => return self.set_word_across_segments(at, word),
        }
        true
    }

    #[inline(never)]
    fn set_word_across_segments(&mut self, at: usize, word: u16) -> bool {
        let is_private = (at..at + 2).all(|at| self.private_byte_mut(at).is_some());
        if !is_private && self.pull_up(at + 2).is_err() {
            return false;
        }
        for (at, byte) in (at..).zip(word.to_be_bytes()) {
            self.private_byte_mut(at).into_iter().for_each(|place| *place = byte);
        }
        true
    }
}

fn checksum_status(is_correct: bool) -> Checksum {
    if is_correct { Checksum::Good } else { Checksum::Bad }
}
