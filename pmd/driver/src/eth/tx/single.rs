//! Sending any packet in a WQE of its own: TSO, long inlined headers, and whatever the faster paths
//! refuse, which is either sent here or dropped and counted.

use std::ptr;
use std::sync::Arc;

use cxpmd_mem::raw::{self, Frame, Handle, flag};
use cxpmd_mem::{Packet, Tso};
use cxpmd_prm::{
    InlineMode, SEND_WQE_DS, WqeOpcode, per_protocol_networking_offload_caps, wqe_eth_seg,
};

use super::TxQueue;
use super::headers::{self, ADDRESSES_LEN, ETHERNET_LEN, MIN_INLINE, VLAN_TAG_LEN};
use super::heads::HeadMode;
use super::tunnels::{SegmentStart, TunnelSupport};
use crate::counters::{Counter, TxCounters};
use crate::eth::PortConfig;
use crate::eth::formats::max_segments;
use crate::eth::kernels::TX_CSUMS;
use crate::eth::vxlan_ports::KnownPorts;
use crate::firmware::Capabilities;
use crate::rings::{Segment, SendRing};

/// The longest run of headers that is inlined.
pub(super) const MAX_INLINE: usize = 256;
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
    pub tunnels: TunnelSupport,
}

/// Picks the counter for a packet that cannot be sent.
pub(super) type DropCounter = fn(&TxCounters) -> &Counter;

/// What a frame asks of the card.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Offloads {
    /// Bits of [`TX_CSUMS`].
    pub checksums: u16,
    pub vlan: Option<u16>,
    pub tso: Option<Tso>,
}

impl Offloads {
    fn of(packet: &Packet) -> Self {
        let checksums = Handle::of(packet).flags & TX_CSUMS;
        Self { checksums, vlan: packet.requested_vlan(), tso: packet.requested_tso() }
    }
}

/// The shape of one frame's WQE.
pub(super) struct WqeLayout {
    pub len: usize,
    /// Bytes of the frame that go in the WQE.
    pub inlined: usize,
    pub offloads: Offloads,
    /// For a tunnel, it takes the place of the `offloads`' checksums.
    tunnel: Option<SegmentStart>,
}

impl SendLimits {
    pub fn new(
        caps: &Capabilities,
        config: &PortConfig,
        inline_mode: InlineMode,
        vxlan_ports: &Arc<KnownPorts>,
    ) -> Self {
        let can_checksum = caps.ethernet.has(per_protocol_networking_offload_caps::CSUM_CAP);
        let inserts_tags = caps.ethernet.has(per_protocol_networking_offload_caps::WQE_VLAN_INSERT);
        Self {
            inline_mode,
            max_frame_len: config.max_frame_len(),
            max_tso_len: caps.limits().max_tso_len,
            can_checksum,
            head_mode: HeadMode::new(inline_mode, inserts_tags).filter(|_| can_checksum),
            max_segments: max_segments(caps),
            tunnels: TunnelSupport::new(caps, vxlan_ports),
        }
    }

    /// Checks all but whether the frame's headers allow an L4 checksum.
    pub fn layout(&self, frame: &impl Frame, offloads: Offloads) -> Result<WqeLayout, DropCounter> {
        self.layout_with(frame, offloads, None)
    }

    /// The plan for a `tunnel` has checked where its TCP header ends.
    #[inline(always)]
    fn layout_with(
        &self,
        frame: &impl Frame,
        offloads: Offloads,
        tunnel: Option<SegmentStart>,
    ) -> Result<WqeLayout, DropCounter> {
        let len = frame.len();
        let tag = offloads.vlan.map_or(0, |_| VLAN_TAG_LEN);
        if len < ETHERNET_LEN {
            return Err(|counters| &counters.too_short);
        }
        let (headers, longest_frame) = match offloads.tso {
            None => {
                let before_tag = if tag > 0 { ETHERNET_LEN } else { 0 };
                (self.demanded_headers(frame, len).max(before_tag), len)
            }
            Some(tso) => {
                let (headers, mss) = (usize::from(tso.header_len), usize::from(tso.mss));
                let headers_fit = (MIN_TSO_HEADERS..=MAX_INLINE).contains(&headers)
                    && headers < len
                    && (tunnel.is_some()
                        || with_start(frame, headers::tcp_headers_len) == Some(headers));
                if !headers_fit || mss == 0 || len > self.max_tso_len {
                    return Err(|counters| &counters.bad_offload);
                }
                (headers, len.min(headers + mss))
            }
        };
        if longest_frame + tag > self.max_frame_len {
            return Err(|counters| &counters.too_long);
        }
        if (offloads.checksums != 0 || tunnel.is_some()) && !self.can_checksum {
            return Err(|counters| &counters.bad_offload);
        }
        Ok(WqeLayout { len, inlined: headers.min(len).min(MAX_INLINE), offloads, tunnel })
    }

    fn packet_layout(&self, packet: &mut Packet) -> Result<WqeLayout, DropCounter> {
        let offloads = Offloads::of(packet);
        if packet.requested_tunnel().is_some() {
            let plan = self.tunnels.plan(packet, offloads.vlan.is_some(), offloads.tso.is_some());
            let plan = plan.ok_or::<DropCounter>(|counters| &counters.bad_offload)?;
            return self.layout_with(packet, offloads, Some(plan));
        }
        let mut layout = self.layout(packet, offloads)?;
        if Handle::of(packet).flags & flag::CHECK_L4 != 0 && !raw::check_l4_request(packet) {
            return Err(|counters| &counters.bad_offload);
        }
        // The check may have filled in the checksum.
        layout.offloads.checksums &= Handle::of(packet).flags;
        Ok(layout)
    }

    fn demanded_headers(&self, frame: &impl Frame, len: usize) -> usize {
        let is_short = || frame.start().first_chunk().is_some_and(headers::holds_l2);
        if self.inline_mode == InlineMode::L2 && is_short() {
            return MIN_INLINE;
        }
        if self.inline_mode == InlineMode::NONE || frame.start().len() == len {
            return headers::inline_len(self.inline_mode, frame.start());
        }
        with_start(frame, |start| headers::inline_len(self.inline_mode, start))
    }
}

/// Calls `look` on the first bytes of a frame, copied into one slice.
fn with_start<T>(frame: &impl Frame, look: impl FnOnce(&[u8]) -> T) -> T {
    let mut start = [0; MAX_INLINE];
    let len = frame.copy_to(&mut start);
    look(&start[..len])
}

impl WqeLayout {
    /// The inlined bytes, with the inserted tag. A frame shorter than the least inline header is
    /// padded, as the wire would pad it.
    fn header_len(&self) -> usize {
        let tag = self.offloads.vlan.map_or(0, |_| VLAN_TAG_LEN);
        if self.inlined == 0 { 0 } else { (self.inlined + tag).max(MIN_INLINE) }
    }

    /// The control and Ethernet segments, and those that the inlined headers run into.
    pub fn head_segments(&self) -> usize {
        1 + (INLINE_START + self.header_len()).div_ceil(SEND_WQE_DS)
    }

    /// Writes and commits the WQE, for which the ring has room. `inline` fills in the frame's first
    /// bytes, and `rest` points to the others.
    pub fn write(
        &self,
        ring: &mut SendRing,
        inline: impl FnOnce(&mut [u8]),
        rest: impl Iterator<Item = Segment>,
    ) {
        let (Offloads { checksums, vlan, tso }, mut head) = (self.offloads, [0; HEAD_BYTES]);
        wqe_eth_seg::CS_FLAGS.set(&mut head, checksums);
        if let Some(start) = self.tunnel {
            head[..size_of::<SegmentStart>()].copy_from_slice(&start.to_le_bytes());
        }
        wqe_eth_seg::MSS.set(&mut head, tso.map_or(0, |tso| tso.mss));
        wqe_eth_seg::INLINE_HDR_SZ.set(&mut head, self.header_len() as u64);
        let headers = &mut head[INLINE_START..];
        inline(&mut headers[..self.inlined]);
        // The tag is spliced in here, since not every card can insert one, nor any with TSO.
        if let Some(tci) = vlan {
            headers.copy_within(ADDRESSES_LEN..self.inlined, ADDRESSES_LEN + VLAN_TAG_LEN);
            headers[ADDRESSES_LEN..][..VLAN_TAG_LEN].copy_from_slice(&headers::vlan_tag(tci));
        }

        let head = head.as_chunks().0[..self.head_segments() - 1].iter();
        let (mut wqe, mut segments) = (ring.next_wqe(), 1);
        head.map(|&bytes| Segment::from_bytes(bytes)).chain(rest).for_each(|segment| {
            wqe.write(segments, segment);
            segments += 1;
        });
        ring.commit(if tso.is_some() { WqeOpcode::LSO } else { WqeOpcode::SEND }, segments);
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
        let drop_counter: DropCounter = match self.limits.packet_layout(packet) {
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
        let point_to = |part| self.lkeys.data_segment(&part).expect("its segments were counted");
        let rest = layout.not_inlined(packet).map(point_to);
        layout.write(&mut self.ring, |out| _ = packet.copy_to(out), rest);
    }
}
