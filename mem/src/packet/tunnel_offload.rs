//! Send offloads inside a tunnel: the requests, and how a send queue meets them.
//!
//! A card cannot fill in an outer UDP or GRE checksum beside an inner one. But a right inner checksum
//! makes the inner segment's sum the complement of its pseudo-header's, so the outer one follows from
//! the headers alone. Linux calls this local checksum offload.

use super::datagram::{
    Datagram, ETHERNET_LEN, Fields, IPV4, IPV4_LEN, IPV6, IPV6_LEN, TCP, UDP, add,
};
use super::tunnel::{BRIDGED, GRE_CHECKSUM, GRE_SEQUENCE, Outer, UDP_TUNNEL_LEN, WORD};
use super::{Packet, Tso, Tunnel};
use crate::raw::flag;

/// What a packet asks for inside its tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InnerRequest {
    tunnel: Tunnel,
    ip: bool,
    l4: bool,
}

/// Where a tunneled frame has its headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TunnelLayout {
    /// The kind that the packet stated.
    pub kind: Tunnel,
    /// The outer UDP destination port, or 0.
    pub port: u16,
    /// The outer IP header.
    pub outer: IpLayout,
    /// The inner one.
    pub inner: IpLayout,
}

/// Where a frame has one IP header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpLayout {
    /// Its offset.
    pub start: usize,
    /// Whether it is of IPv6.
    pub is_v6: bool,
    /// The offset of any TCP or UDP header after it, and whether that is UDP's.
    pub transport: Option<(usize, bool)>,
}

impl IpLayout {
    /// That of plain TCP or UDP behind the Ethernet header `at` an offset in a frame's `start`.
    #[inline(always)]
    fn plain(start: &[u8], at: usize, frame_len: usize) -> Option<Self> {
        let (headers, len, start) = (start.get(at..)?, frame_len - at, at + ETHERNET_LEN);
        let (is_v6, ip_len, protocol) = if headers.is_plain_ipv4(len) {
            (false, IPV4_LEN, headers[23])
        } else {
            headers.is_plain_ipv6(len).then(|| (true, IPV6_LEN, headers[20]))?
        };
        Some(Self { start, is_v6, transport: Some((start + ip_len, protocol == UDP)) })
    }
}

/// The checksums that are left for the card to fill in, and how it was found to locate them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TunnelPlan<T> {
    /// The outer ones, as [`flag::TX_L3_CSUM`] and [`flag::TX_L4_CSUM`].
    pub outer: u16,
    /// The inner ones, likewise.
    pub inner: u16,
    /// `None` if there are no inner ones.
    pub located: Option<T>,
}

/// Offloads inside a tunnel. [`Packet::request_ip_checksum`] and [`Packet::request_l4_checksum`]
/// remain those for the outer headers.
///
/// The send queue parses the headers, and does in software what the card cannot. It keeps right an
/// outer UDP checksum that is not 0, and GRE's. It drops and counts a packet that is not of the
/// stated tunnel, or lacks the inner header.
impl Packet {
    /// Asks for the inner IPv4 header checksum, if there is one.
    #[doc(alias("RTE_MBUF_F_TX_TUNNEL_VXLAN", "RTE_MBUF_F_TX_OUTER_IP_CKSUM"))]
    #[inline]
    pub fn request_inner_ip_checksum(&mut self, tunnel: Tunnel) {
        self.inner_request(tunnel).ip = true;
    }

    /// Asks for the inner TCP or UDP checksum.
    #[inline]
    pub fn request_inner_l4_checksum(&mut self, tunnel: Tunnel) {
        self.inner_request(tunnel).l4 = true;
    }

    /// Asks for TSO of the inner TCP, whose `header_len` counts from the start of the frame. The card
    /// also fills in the inner checksums and the outer IP one.
    ///
    /// The segments have no outer UDP checksum. So the packet is dropped if it asks for one, or has
    /// GRE's checksum or sequence number, or if the card cannot parse its tunnel.
    #[doc(alias("RTE_ETH_TX_OFFLOAD_VXLAN_TNL_TSO", "tunnel_tso"))]
    #[inline]
    pub fn request_inner_tso(&mut self, tunnel: Tunnel, tso: Tso) {
        *self.inner_request(tunnel) = InnerRequest { tunnel, ip: true, l4: true };
        self.record_mut().deferred.tso = Some(tso);
        self.0.flags |= flag::TX_L3_CSUM;
    }

    /// [`Packet::fill_l4_checksum`] for the packet inside its tunnel. It leaves the outer checksums
    /// as they are.
    pub fn fill_inner_l4_checksum(&mut self, tunnel: Tunnel) -> bool {
        let network = Outer::of(self, Some(tunnel)).and_then(|outer| outer.inner_network(self));
        let inner = network.and_then(|network| Datagram::at(self, network));
        let inner = inner.filter(|it| it.has_checksum() && it.is_whole(self));
        inner.is_some_and(|it| self.set_word(it.checksum_at(), it.checksum(self)))
    }

    /// The tunnel inside which it has asked for offloads.
    #[inline]
    pub fn requested_tunnel(&self) -> Option<Tunnel> {
        Some(self.deferred()?.inner?.tunnel)
    }

    #[inline(always)]
    fn inner_request(&mut self, tunnel: Tunnel) -> &mut InnerRequest {
        let none = InnerRequest { tunnel, ip: false, l4: false };
        let request = self.deferred_mut().inner.get_or_insert(none);
        request.tunnel = tunnel;
        request
    }

    /// See [`crate::raw::plan_tunnel`].
    #[inline(always)]
    pub(crate) fn plan_tunnel<T>(
        &mut self,
        locate: impl Fn(&TunnelLayout) -> Option<T>,
    ) -> Option<TunnelPlan<T>> {
        let deferred = self.deferred()?;
        let (request, tso) = (deferred.inner?, deferred.tso);
        if request.l4
            && !self.has(flag::TX_L4_CSUM)
            && let Some(layout) = self.usual_layout(request.tunnel)
            && tso.is_none_or(|tso| self.inner_tcp_end(&layout) == Some(tso.header_len.into()))
            && let located @ Some(_) = locate(&layout)
        {
            let ip = if request.ip && !layout.inner.is_v6 { flag::TX_L3_CSUM } else { 0 };
            let outer = self.0.flags & flag::TX_L3_CSUM;
            return Some(TunnelPlan { outer, inner: ip | flag::TX_L4_CSUM, located });
        }
        self.plan_any_tunnel(request, tso, locate)
    }

    /// That of TCP or UDP in Ethernet in a UDP tunnel, if there is no tag, option or outer checksum,
    /// and the headers are in the first segment.
    #[inline(always)]
    fn usual_layout(&self, kind: Tunnel) -> Option<TunnelLayout> {
        let (start, len) = (self.data(), self.len());
        let outer = IpLayout::plain(start, 0, len)?;
        let (udp, true) = outer.transport? else { return None };
        let [_, _, high, low, _, _, 0, 0, first, _, carried @ .., _, _, _, _] =
            *start.get(udp..)?.first_chunk::<UDP_TUNNEL_LEN>()?
        else {
            return None;
        };
        let is_geneve = kind == Tunnel::Geneve && (first, carried) == (0, BRIDGED.to_be_bytes());
        (kind == Tunnel::Vxlan || is_geneve).then_some(())?;
        let inner = IpLayout::plain(start, udp + UDP_TUNNEL_LEN, len)?;
        Some(TunnelLayout { kind, port: u16::from_be_bytes([high, low]), outer, inner })
    }

    #[inline(always)]
    fn inner_tcp_end(&self, layout: &TunnelLayout) -> Option<usize> {
        let (tcp, false) = layout.inner.transport? else { return None };
        self.tcp_end(tcp)
    }

    #[inline(always)]
    fn tcp_end(&self, tcp: usize) -> Option<usize> {
        Some(tcp + usize::from(self.byte(tcp + 12)? >> 4) * WORD)
    }

    #[inline(never)]
    fn plan_any_tunnel<T>(
        &mut self,
        request: InnerRequest,
        tso: Option<Tso>,
        locate: impl Fn(&TunnelLayout) -> Option<T>,
    ) -> Option<TunnelPlan<T>> {
        let outer = Outer::of(self, Some(request.tunnel))?;
        let network = outer.inner_network(self)?;
        let inner = Datagram::at(self, network).filter(Datagram::has_checksum);
        let is_whole = |inner: &Datagram| tso.is_some() || inner.is_whole(self);
        (!request.l4 || inner.as_ref().is_some_and(is_whole)).then_some(())?;

        let has_ip = request.ip && network.0 == IPV4;
        let wanted = if has_ip { flag::TX_L3_CSUM } else { 0 }
            | if request.l4 { flag::TX_L4_CSUM } else { 0 };
        let is_plain = outer.datagram.can_offload && inner.as_ref().is_none_or(|it| it.can_offload);
        let located = match is_plain && wanted != 0 {
            true => locate(&self.layout(&outer, network, inner.as_ref())),
            false => None,
        };
        let outer_flags = self.0.flags & (flag::TX_L3_CSUM | flag::TX_L4_CSUM);
        let plan = TunnelPlan { outer: outer_flags, inner: wanted, located };
        let is_udp = outer.datagram.protocol == UDP;
        let has_outer_sum = outer_flags & flag::TX_L4_CSUM != 0
            || outer.gre_flags(self) & GRE_CHECKSUM != 0
            || (is_udp && self.word(outer.datagram.checksum_at()) != Some(0));
        match tso {
            None if plan.located.is_some() && !has_outer_sum => Some(plan),
            None => self.share_checksums(plan, &outer, network, inner, has_outer_sum),
            Some(tso) => self
                .prepare_segmentation(tso, &outer, &inner?)
                .and(plan.located.is_some().then_some(plan)),
        }
    }

    #[inline(always)]
    fn layout(
        &self,
        outer: &Outer,
        network: (u16, usize),
        inner: Option<&Datagram>,
    ) -> TunnelLayout {
        let transport = |it: &Datagram| (it.payload.start, it.protocol == UDP);
        let (own, udp) = (&outer.datagram, Some(&outer.datagram).filter(|it| it.protocol == UDP));
        TunnelLayout {
            kind: outer.kind,
            port: udp.and_then(|it| self.word(it.payload.start + 2)).unwrap_or(0),
            outer: IpLayout { start: own.start, is_v6: own.is_v6(), transport: udp.map(transport) },
            inner: IpLayout {
                start: network.1,
                is_v6: network.0 == IPV6,
                transport: inner.map(transport),
            },
        }
    }

    #[inline(never)]
    fn prepare_segmentation(&mut self, tso: Tso, outer: &Outer, inner: &Datagram) -> Option<()> {
        let end = self.tcp_end(inner.payload.start)?;
        let differs_by_segment = self.has(flag::TX_L4_CSUM)
            || outer.gre_flags(self) & (GRE_CHECKSUM | GRE_SEQUENCE) != 0;
        (inner.protocol == TCP && end == tso.header_len.into() && !differs_by_segment)
            .then_some(())?;
        let at = outer.datagram.checksum_at();
        let is_clear = outer.datagram.protocol != UDP || self.word(at) == Some(0);
        (is_clear || self.set_word(at, 0)).then_some(())
    }

    /// Does in software what the card cannot, and leaves it the rest of `plan`. The requests stay, so
    /// doing this twice does no harm.
    #[inline(never)]
    fn share_checksums<T>(
        &mut self,
        mut plan: TunnelPlan<T>,
        Outer { kind, datagram: outer, .. }: &Outer,
        network: (u16, usize),
        inner: Option<Datagram>,
        has_outer_sum: bool,
    ) -> Option<TunnelPlan<T>> {
        if plan.inner & flag::TX_L3_CSUM != 0 {
            let (at, checksum) = self.ipv4_checksum(self.ipv4_header(network)?);
            self.set_word(at, checksum).then_some(())?;
        }
        let mut by_card = inner.filter(|_| plan.inner & flag::TX_L4_CSUM != 0);
        let ends = |it: &Datagram| it.payload.start + it.summed_len(self);
        let is_usable = |it: &Datagram| {
            plan.located.is_some()
                && outer.payload.end <= self.len()
                && outer.payload.start < it.payload.start
                && it.payload.end == outer.payload.end
                && ends(it) == ends(outer)
        };
        if let Some(own) = by_card.take_if(|it| !is_usable(it)) {
            self.set_word(own.checksum_at(), own.checksum(self)).then_some(())?;
        }
        plan.inner = by_card.as_ref().map_or(0, |_| flag::TX_L4_CSUM);
        plan.located = plan.located.filter(|_| by_card.is_some());
        if !has_outer_sum {
            return Some(plan);
        }
        let (start, is_udp) = (outer.payload.start, outer.protocol == UDP);
        let is_asked_of_other = !is_udp && self.has(flag::TX_L4_CSUM);
        (outer.is_whole(self) && *kind != Tunnel::IpInIp && !is_asked_of_other).then_some(())?;
        if is_udp && by_card.is_none() && outer.can_offload {
            return Some(TunnelPlan { outer: plan.outer | flag::TX_L4_CSUM, ..plan });
        }
        let len = outer.summed_len(self);
        let sum = by_card.map_or_else(
            || self.sum(start..start + len),
            |it| {
                add(
                    self.sum(start..it.payload.start),
                    !it.pseudo_header_sum(self, it.payload.len()),
                )
            },
        );
        let (at, checksum) = match is_udp {
            true => (
                outer.checksum_at(),
                outer.checksum_from(self, add(sum, outer.pseudo_header_sum(self, len))),
            ),
            false => (start + WORD, self.checksum_from(sum, start + WORD)),
        };
        self.set_word(at, checksum)
            .then_some(TunnelPlan { outer: plan.outer & !flag::TX_L4_CSUM, ..plan })
    }
}
