//! Packets with offloads inside a tunnel. Runs of them share an eMPW while their Ethernet segments
//! are the same.

use std::sync::Arc;

use cxpmd_mem::raw::{self, Handle, IpLayout, TunnelLayout, flag};
use cxpmd_mem::{Packet, Tunnel};
use cxpmd_prm::{
    Bits, ChecksumFlags, SwpFlags, WqeOpcode, per_protocol_networking_offload_caps as offloads,
    wqe_eth_seg,
};

use super::TxQueue;
use super::empw::MAX_EMPW_PACKETS;
use super::headers::{ETHERNET_LEN, VLAN_TAG_LEN};
use crate::eth::formats::HEAD_SEGMENTS;
use crate::eth::kernels::LengthFilter;
use crate::eth::vxlan_ports::KnownPorts;
use crate::firmware::Capabilities;
use crate::rings::Segment;

/// How far the flags for the inner checksums lie below those for the outer ones.
const INNER_SHIFT: u32 = 2;

const _: () = {
    assert!(flag::TX_L3_CSUM >> INNER_SHIFT == ChecksumFlags::L3_INNER_CSUM.0 as u16);
    assert!(flag::TX_L4_CSUM >> INNER_SHIFT == ChecksumFlags::L4_INNER_CSUM.0 as u16);
};

/// The first half of an Ethernet segment: the checksums, and the software parser's fields.
pub(super) type SegmentStart = u64;

/// The tunnels that the card can find inner headers in.
pub(super) struct TunnelSupport {
    /// Its ports, if it parses VXLAN.
    vxlan: Option<Arc<KnownPorts>>,
    gre: bool,
    ip_in_ip: bool,
    /// Whether a WQE can tell it where they are, for checksums and for TSO.
    software_parser: [bool; 2],
}

/// Where a byte of the Ethernet segment is in a [`SegmentStart`].
#[inline(always)]
fn at(field: Bits, value: usize) -> SegmentStart {
    (value as u64) << (8 * field.byte())
}

impl TunnelSupport {
    pub fn new(caps: &Capabilities, vxlan_ports: &Arc<KnownPorts>) -> Self {
        let has = |field| caps.ethernet.has(field);
        Self {
            vxlan: has(offloads::TUNNEL_STATELESS_VXLAN).then(|| Arc::clone(vxlan_ports)),
            gre: has(offloads::TUNNEL_STATELESS_GRE),
            ip_in_ip: has(offloads::TUNNEL_STATELESS_IP_OVER_IP)
                || has(offloads::TUNNEL_STATELESS_IP_OVER_IP_TX),
            software_parser: [offloads::SWP_CSUM, offloads::SWP_LSO]
                .map(|it| has(offloads::SWP) && has(it)),
        }
    }

    /// Prepares a packet that has a tunnel's requests. `None` if they cannot be met.
    #[inline(always)]
    pub fn plan(&self, packet: &mut Packet, has_tag: bool, has_tso: bool) -> Option<SegmentStart> {
        let plan = raw::plan_tunnel(
            packet,
            #[inline(always)]
            |layout| self.locate(layout, has_tag, has_tso),
        )?;
        let checksums = plan.outer | plan.inner >> INNER_SHIFT;
        Some(plan.located.unwrap_or(0) | at(wqe_eth_seg::CS_FLAGS, checksums.into()))
    }

    /// The software parser's fields, which are 0 if the card needs none. As in Linux, GENEVE always
    /// has them.
    #[inline(always)]
    fn locate(&self, layout: &TunnelLayout, has_tag: bool, has_tso: bool) -> Option<SegmentStart> {
        let is_parsed = match layout.kind {
            Tunnel::Vxlan => self.vxlan.as_ref().is_some_and(|ports| ports.has(layout.port)),
            Tunnel::Gre => self.gre,
            Tunnel::IpInIp => self.ip_in_ip,
            _ => false,
        };
        if is_parsed {
            return Some(0);
        }
        let words = |offset: usize| (offset + if has_tag { VLAN_TAG_LEN } else { 0 }) / 2;
        let last = layout.inner.transport.map_or(layout.inner.start, |(start, _)| start);
        (self.software_parser[usize::from(has_tso)] && words(last) <= u8::MAX.into())
            .then_some(())?;
        let fields = |ip: IpLayout, [l3, l4]: [Bits; 2], [v6, udp]: [SwpFlags; 2]| {
            let flag = |is: bool, flag: SwpFlags| {
                at(wqe_eth_seg::SWP_FLAGS, (u8::from(is) * flag.0).into())
            };
            let above =
                ip.transport.map_or(0, |(start, is_udp)| at(l4, words(start)) | flag(is_udp, udp));
            at(l3, words(ip.start)) | flag(ip.is_v6, v6) | above
        };
        let outer = [wqe_eth_seg::SWP_OUTER_L3_OFFSET, wqe_eth_seg::SWP_OUTER_L4_OFFSET];
        let inner = [wqe_eth_seg::SWP_INNER_L3_OFFSET, wqe_eth_seg::SWP_INNER_L4_OFFSET];
        Some(
            fields(layout.outer, outer, [SwpFlags::OUTER_L3_IPV6, SwpFlags::OUTER_L4_UDP])
                | fields(layout.inner, inner, [SwpFlags::INNER_L3_IPV6, SwpFlags::INNER_L4_UDP]),
        )
    }
}

impl TxQueue {
    /// Posts one eMPW for the leading packets that ask for the same inside their tunnels, and need no
    /// more than that. Returns how many.
    ///
    /// # Safety
    ///
    /// The caller forgets as many packets as this returns.
    #[inline(never)]
    pub(super) unsafe fn post_tunneled(&mut self, packets: &mut [Packet]) -> usize {
        let ((wqe, room), (index, places)) = (self.ring.front(), self.free_places());
        let room = room.saturating_sub(HEAD_SEGMENTS).min(self.empw_segments);
        let most = packets.len().min(MAX_EMPW_PACKETS).min(places).min(room);
        let checked = flag::MORE_PARTS | flag::TX_VLAN | flag::CHECK_L4;
        let lens = ETHERNET_LEN..=self.empw.max_len();
        let filter = LengthFilter::new(self.empw.pool(), lens, checked, flag::CHECK_L4);
        let (mut shared, mut count, mut bytes) = (0, 0, 0);
        for (packet, kept) in packets[..most].iter_mut().zip(&mut self.packets[index..]) {
            let Some(len) = filter.len(Handle::of(packet)) else { break };
            let plan = packet
                .requested_tso()
                .is_none()
                .then(|| self.limits.tunnels.plan(packet, false, false));
            let Some(start) = plan.flatten().filter(|&start| count == 0 || start == shared) else {
                break;
            };
            *kept = *Handle::of(packet);
            // SAFETY: before its end the ring has `room` free segments after a WQE's head.
            unsafe {
                wqe.add(HEAD_SEGMENTS + count).write(self.empw.pointing_to(kept.address, len))
            };
            (shared, count, bytes) = (start, count + 1, bytes + len);
        }
        if count > 0 {
            // SAFETY: it is the second segment of a WQE that has room.
            unsafe { wqe.add(1).write(Segment([shared.to_le(), 0])) };
            self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + count);
            self.count_posted(count, count, bytes);
        }
        count
    }
}
