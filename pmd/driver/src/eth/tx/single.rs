//! Sending any packet in a WQE of its own: TSO, long inlined headers, and whatever the faster paths
//! refuse, which is either sent here or dropped and counted.

use std::ptr;

use cxpmd_mem::Packet;
use cxpmd_mem::raw::{self, Handle, flag};
use cxpmd_prm::{
    InlineMode, SEND_WQE_DS, WqeOpcode, per_protocol_networking_offload_caps, wqe_eth_seg,
};

use super::TxQueue;
use super::headers::{self, ADDRESSES_LEN, ETHERNET_LEN, MIN_INLINE, VLAN_TAG_LEN};
use super::heads::HeadMode;
use crate::counters::{Counter, TxCounters};
use crate::eth::PortConfig;
use crate::eth::formats::max_segments;
use crate::eth::kernels::TX_CSUMS;
use crate::firmware::Capabilities;
use crate::rings::Segment;

/// The longest run of headers that is inlined.
const MAX_INLINE: usize = 256;
pub(super) const INLINE_START: usize = wqe_eth_seg::INLINE_HDR_START.byte();
/// The Ethernet segment with the longest inlined headers.
const HEAD_BYTES: usize = (INLINE_START + MAX_INLINE + VLAN_TAG_LEN).next_multiple_of(SEND_WQE_DS);
/// Ethernet, IPv4 and TCP without options.
const MIN_TSO_HEADERS: usize = 54;

pub(super) enum Outcome {
    /// So many were posted, or dropped and counted.
    Taken(usize),
    /// The queue or the packet has changed so that it can be posted.
    TryAgain,
    NoRoom,
}

/// What the card and the port allow.
pub(super) struct SendLimits {
    inline_mode: InlineMode,
    max_frame_len: usize,
    max_tso_len: usize,
    can_checksum: bool,
    /// `None` if every packet must come here.
    pub head_mode: Option<HeadMode>,
    pub max_segments: usize,
}

/// Picks the counter for a packet that cannot be sent.
type DropCounter = fn(&TxCounters) -> &Counter;

/// The shape of one packet's WQE.
struct WqeLayout {
    len: usize,
    /// Bytes of the packet that go in the WQE.
    inlined: usize,
    /// Those, with the inserted tag and any padding.
    header_len: usize,
}

impl SendLimits {
    pub fn new(caps: &Capabilities, config: &PortConfig, inline_mode: InlineMode) -> Self {
        let can_checksum = caps.ethernet.has(per_protocol_networking_offload_caps::CSUM_CAP);
        let inserts_tags = caps.ethernet.has(per_protocol_networking_offload_caps::WQE_VLAN_INSERT);
        Self {
            inline_mode,
            max_frame_len: config.max_frame_len(),
            max_tso_len: caps.limits().max_tso_len,
            can_checksum,
            head_mode: HeadMode::new(inline_mode, inserts_tags).filter(|_| can_checksum),
            max_segments: max_segments(caps),
        }
    }

    fn layout(&self, packet: &mut Packet) -> Result<WqeLayout, DropCounter> {
        let len = packet.len();
        let tag = packet.requested_vlan().map_or(0, |_| VLAN_TAG_LEN);
        if len < ETHERNET_LEN {
            return Err(|counters| &counters.too_short);
        }
        let (headers, longest_frame) = match packet.requested_tso() {
            None => {
                (self.demanded_headers(packet).max(if tag > 0 { ETHERNET_LEN } else { 0 }), len)
            }
            Some(tso) => {
                let (headers, mss) = (usize::from(tso.header_len), usize::from(tso.mss));
                let headers_fit = (MIN_TSO_HEADERS..=MAX_INLINE).contains(&headers)
                    && headers < len
                    && with_start(packet, headers::tcp_headers_len) == Some(headers);
                if !headers_fit || mss == 0 || len > self.max_tso_len {
                    return Err(|counters| &counters.bad_offload);
                }
                (headers, len.min(headers + mss))
            }
        };
        if longest_frame + tag > self.max_frame_len {
            return Err(|counters| &counters.too_long);
        }
        let flags = Handle::of(packet).flags;
        if (flags & TX_CSUMS != 0 && !self.can_checksum)
            || (flags & flag::CHECK_L4 != 0 && !raw::check_l4_request(packet))
        {
            return Err(|counters| &counters.bad_offload);
        }
        let inlined = headers.min(len).min(MAX_INLINE);
        // A frame shorter than the least inline header is padded, as the wire would pad it.
        let header_len = if inlined == 0 { 0 } else { (inlined + tag).max(MIN_INLINE) };
        Ok(WqeLayout { len, inlined, header_len })
    }

    fn demanded_headers(&self, packet: &Packet) -> usize {
        if self.inline_mode == InlineMode::NONE || Handle::of(packet).flags & flag::MORE_PARTS == 0
        {
            return headers::inline_len(self.inline_mode, packet.data());
        }
        with_start(packet, |start| headers::inline_len(self.inline_mode, start))
    }
}

/// Calls `look` on the first bytes of a chain, copied into one slice.
fn with_start<T>(packet: &Packet, look: impl FnOnce(&[u8]) -> T) -> T {
    let mut start = [0; MAX_INLINE];
    let len = packet.copy_to(&mut start);
    look(&start[..len])
}

impl WqeLayout {
    /// The control and Ethernet segments, and those that the inlined headers run into.
    fn head_segments(&self) -> usize {
        1 + (INLINE_START + self.header_len).div_ceil(SEND_WQE_DS)
    }

    /// The parts of the packet that are not inlined. An empty one would mean 2 GiB to the card.
    fn not_inlined<'a>(&self, packet: &'a Packet) -> impl Iterator<Item = Handle> + use<'a> {
        let mut skip = self.inlined;
        Handle::of_parts(packet).filter_map(move |part| {
            let skipped = skip.min(part.len.into());
            skip -= skipped;
            Some(part.without_first(skipped as u16)).filter(|rest| rest.len > 0)
        })
    }
}

impl TxQueue {
    /// # Safety
    ///
    /// If the packet is taken, the caller forgets it.
    #[inline(never)]
    pub(super) unsafe fn post_single(&mut self, packet: &mut Packet) -> Outcome {
        if self.held() == self.packets.len() {
            return Outcome::NoRoom;
        }
        let drop_counter: DropCounter = match self.limits.layout(packet) {
            Err(drop_counter) => drop_counter,
            Ok(layout) => match self.segments_needed(packet, &layout) {
                Some(segments) if segments > self.ring.room() => return Outcome::NoRoom,
                Some(_) => {
                    self.write_wqe(packet, &layout);
                    let index = self.index(self.stored);
                    self.packets[index] = *Handle::of(packet);
                    self.count_posted(1, 1, layout.len);
                    return Outcome::Taken(1);
                }
                None if self.copy_would_fit(&layout) => return self.replace_with_copy(packet),
                None => |counters| &counters.too_long,
            },
        };
        drop_counter(&self.counters).add(1);
        // SAFETY: the caller forgets it.
        unsafe { ptr::drop_in_place(packet) };
        Outcome::Taken(1)
    }

    /// `None` if the packet has too many parts, or one that the card cannot reach.
    fn segments_needed(&self, packet: &Packet, layout: &WqeLayout) -> Option<usize> {
        let count = |segments, part: Handle| self.lkeys.get(part.pool()).map(|_| segments + 1);
        let segments = layout.not_inlined(packet).try_fold(layout.head_segments(), count)?;
        (segments <= self.limits.max_segments).then_some(segments)
    }

    fn copy_would_fit(&self, layout: &WqeLayout) -> bool {
        let own = self.lkeys.own_pool();
        let parts = layout.len.div_ceil(own.buffer_len());
        layout.head_segments() + parts <= self.limits.max_segments && parts <= own.capacity()
    }

    #[cold]
    fn replace_with_copy(&mut self, packet: &mut Packet) -> Outcome {
        let Some(copy) = self.lkeys.own_pool().copy(packet) else { return Outcome::NoRoom };
        *packet = copy;
        self.counters.copied.add(1);
        Outcome::TryAgain
    }

    fn write_wqe(&mut self, packet: &Packet, layout: &WqeLayout) {
        let mut head = [0; HEAD_BYTES];
        wqe_eth_seg::CS_FLAGS.set(&mut head, Handle::of(packet).flags & TX_CSUMS);
        wqe_eth_seg::MSS.set(&mut head, packet.requested_tso().map_or(0, |tso| tso.mss));
        wqe_eth_seg::INLINE_HDR_SZ.set(&mut head, layout.header_len as u64);
        let headers = &mut head[INLINE_START..];
        packet.copy_to(&mut headers[..layout.inlined]);
        // The tag is spliced in here, since not every card can insert one, nor any with TSO.
        if let Some(tci) = packet.requested_vlan() {
            headers.copy_within(ADDRESSES_LEN..layout.inlined, ADDRESSES_LEN + VLAN_TAG_LEN);
            headers[ADDRESSES_LEN..][..VLAN_TAG_LEN].copy_from_slice(&headers::vlan_tag(tci));
        }

        let mut segments = 1;
        for &bytes in &head.as_chunks().0[..layout.head_segments() - 1] {
            self.ring.write(segments, Segment::from_bytes(bytes));
            segments += 1;
        }
        for part in layout.not_inlined(packet) {
            let segment = self.lkeys.data_segment(&part).expect("its segments were counted");
            self.ring.write(segments, segment);
            segments += 1;
        }
        let opcode =
            if packet.requested_tso().is_some() { WqeOpcode::LSO } else { WqeOpcode::SEND };
        self.ring.commit(opcode, segments);
    }
}
