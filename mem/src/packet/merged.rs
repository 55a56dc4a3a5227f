//! Frames that the card has merged from TCP segments (LRO).

use super::Packet;
use super::datagram::{Datagram, Fields, IPV6_LEN, TCP, TCP_LEN, add};
use crate::raw::flag;

const PSH: u8 = 0x08;
const ACK: u8 = 0x10;

/// What a CQE says of a merged frame, whose own headers are still those of its first segment.
#[derive(Clone, Copy, Debug)]
pub struct Merged {
    /// The frame's length.
    pub len: usize,
    /// The least of its segments'.
    pub hop_limit: u8,
    /// Whether any had PSH.
    pub pushes: bool,
    /// The last acknowledgement number and window, if any segment had ACK.
    pub acknowledgement: Option<(u32, u16)>,
    /// The one's complement sum of all TCP data.
    pub data_sum: u16,
}

impl Merged {
    /// Brings the headers at the `start` of the frame up to date, checksums included. `None`, with
    /// nothing changed, if they are not TCP's.
    pub fn complete(&self, start: &mut [u8]) -> Option<()> {
        let ip = Datagram::of(&&*start).filter(|ip| ip.protocol == TCP)?;
        let at = ip.payload.start;
        let end = at + usize::from(start.get(at + 12)? >> 4) * 4;
        (at + TCP_LEN..=start.len().min(self.len)).contains(&end).then_some(())?;
        let put = |frame: &mut [u8], at: usize, word: u16| {
            frame[at..at + 2].copy_from_slice(&word.to_be_bytes());
        };
        if ip.is_v6() {
            put(start, ip.start + 4, (self.len - ip.start - IPV6_LEN) as u16);
            start[ip.start + 7] = self.hop_limit;
        } else {
            put(start, ip.start + 2, (self.len - ip.start) as u16);
            start[ip.start + 8] = self.hop_limit;
            let (field, checksum) = (&*start).ipv4_checksum(ip.start..at);
            put(start, field, checksum);
        }
        start[at + 13] |= if self.pushes { PSH } else { 0 };
        if let Some((number, window)) = self.acknowledgement {
            start[at + 13] |= ACK;
            start[at + 8..at + 12].copy_from_slice(&number.to_be_bytes());
            put(start, at + 14, window);
        }
        let frame = &&*start;
        let headers = add(ip.pseudo_header_sum(frame, self.len - at), frame.sum(at..end));
        let checksum = ip.checksum_from(frame, add(headers, self.data_sum));
        put(start, ip.checksum_at(), checksum);
        Some(())
    }
}

impl Packet {
    /// How many TCP segments the card merged into it, if it merged any. Its headers and checksums
    /// are those of one large segment.
    #[doc(alias("RTE_MBUF_F_RX_LRO", "tso_segsz", "gso_segs"))]
    #[inline]
    pub fn lro_segments(&self) -> Option<usize> {
        (self.0.flags & flag::L4_TYPE == flag::MERGED).then(|| Some(self.received()?.segments()))?
    }
}
