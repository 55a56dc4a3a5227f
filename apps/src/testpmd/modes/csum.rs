use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd::{Checksum, Packet, QueueError, Tso, TunnelHeader};

use super::Offloads;
use super::forward::{ADDRESSES_LEN, Egress, Forward, PortShared, write_headers};
use crate::testpmd::layers::{self, ETHERNET_LEN, Ip, Layers, word};
use crate::testpmd::{Progress, Settings, Stream};

const UDP_CHECKSUM: usize = 6;

/// Counts the bad checksums that the card reported, and forwards frames with their checksums
/// recomputed, by the card or in software. If the port has a TSO size, long TCP packets are
/// segmented.
#[derive(Debug)]
pub struct Csum {
    addresses: [u8; ADDRESSES_LEN],
    offloads: Offloads,
    shared: Arc<PortShared>,
}

impl Forward for Csum {
    fn new(_: &Settings, egress: &Egress) -> Self {
        let shared = Arc::clone(&egress.shared);
        Self { addresses: egress.addresses(), offloads: egress.offloads, shared }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.forward(|burst| {
            if self.offloads.parse_tunnels {
                return self.handle_tunnels(burst);
            }
            burst.iter().for_each(|packet| self.count_bad(packet));
            if !self.offloads.keep_addresses {
                write_headers(burst, self.addresses);
            }
            burst.iter_mut().for_each(|packet| self.recompute_checksums(packet));
        })
    }
}

impl Csum {
    #[inline(always)]
    fn count_bad(&self, packet: &Packet) {
        self.count_if_bad(0, packet.ip_checksum());
        self.count_if_bad(1, packet.l4_checksum());
    }

    #[inline(always)]
    fn count_if_bad(&self, counter: usize, verdict: Checksum) {
        if verdict == Checksum::Bad {
            self.shared.bad_checksums[counter].fetch_add(1, Relaxed);
        }
    }

    #[inline(always)]
    fn recompute_checksums(&self, packet: &mut Packet) {
        match Ip::of_plain_ipv4(packet.data()) {
            Some(ip) => self.recompute_for_ip(packet, ETHERNET_LEN, &ip),
            None => self.recompute_for_any(packet),
        }
    }

    #[inline(never)]
    fn recompute_for_any(&self, packet: &mut Packet) {
        if let Some(Layers { l3, ip: Some(ip), .. }) = Layers::of(packet.data()) {
            self.recompute_for_ip(packet, l3, &ip);
        }
    }

    #[inline(always)]
    fn recompute_for_ip(&self, packet: &mut Packet, l3: usize, ip: &Ip) {
        let headers_len = ip.transport_len(packet.data()).map(|len| ip.l4 + len);
        // A transport checksum needs the whole datagram.
        let headers_len = headers_len.filter(|&len| len <= ip.end && ip.end <= packet.len());
        let mss = self.offloads.tso_size;
        if let Some(len) = headers_len
            && ip.protocol == layers::TCP
            && (ip.is_v4 || !ip.is_extended())
            && mss > 0
            && ip.end > len + usize::from(mss)
        {
            packet.truncate(ip.end);
            return packet.request_tso(Tso { header_len: len as u16, mss });
        }
        if ip.is_v4 && self.offloads.ip_checksum {
            packet.request_ip_checksum();
        } else if ip.is_v4 {
            layers::set_ipv4_checksum(&mut packet.data_mut()[l3..ip.l4]);
        }
        if headers_len.is_some() {
            self.recompute_l4_checksum(packet, ip);
        }
    }

    #[inline(always)]
    fn recompute_l4_checksum(&self, packet: &mut Packet, ip: &Ip) {
        let is_udp = ip.protocol == layers::UDP;
        // In UDP, zero says that there is no checksum.
        if is_udp && word(packet.data(), ip.l4 + UDP_CHECKSUM) == 0 {
            return;
        }
        let by_card = if is_udp { self.offloads.udp_checksum } else { self.offloads.tcp_checksum };
        // IP options or extension headers may hold a source route. If its type is unknown, an
        // offload request would drop the packet, whereas `fill_l4_checksum` leaves it unchanged.
        if by_card && !ip.is_extended() {
            packet.request_l4_checksum();
        } else {
            packet.fill_l4_checksum();
        }
    }
}

/// With `csum parse-tunnel on`.
impl Csum {
    #[inline(never)]
    fn handle_tunnels(&self, burst: &mut [Packet]) {
        for packet in burst.iter_mut() {
            let Some(tunnel) = packet.tunnel() else {
                self.count_bad(packet);
                self.recompute_for_any(packet);
                continue;
            };
            let (inner_ip, inner_l4) = (packet.inner_ip_checksum(), packet.inner_l4_checksum());
            let verdicts = [inner_ip, inner_l4, packet.ip_checksum(), packet.l4_checksum()];
            (0..).zip(verdicts).for_each(|(counter, verdict)| self.count_if_bad(counter, verdict));
            self.recompute_inner(packet, tunnel);
            self.recompute_outer(packet);
        }
        if !self.offloads.keep_addresses {
            write_headers(burst, self.addresses);
        }
    }

    fn recompute_inner(&self, packet: &mut Packet, tunnel: TunnelHeader) {
        let is_ip = packet.inner_packet_type().is_some_and(|inner| inner.l3.is_some());
        let Some((l3, ip)) = Ip::in_tunnel(packet.data(), tunnel).filter(|_| is_ip) else { return };
        let headers_len = ip.transport_len(packet.data()).map(|len| ip.l4 + len);
        let headers_len = headers_len.filter(|&len| len <= ip.end && ip.end <= packet.len());
        let (is_udp, mss) = (ip.protocol == layers::UDP, self.offloads.tunnel_tso_size);
        if let Some(len) =
            headers_len.filter(|len| !is_udp && mss > 0 && ip.end > len + usize::from(mss))
        {
            packet.truncate(ip.end);
            return packet.request_inner_tso(tunnel.kind, Tso { header_len: len as u16, mss });
        }
        if ip.is_v4 && self.offloads.ip_checksum {
            packet.request_inner_ip_checksum(tunnel.kind);
        } else if ip.is_v4 {
            layers::set_ipv4_checksum(&mut packet.data_mut()[l3..ip.l4]);
        }
        if headers_len.is_none() || (is_udp && word(packet.data(), ip.l4 + UDP_CHECKSUM) == 0) {
            return;
        }
        let by_card = if is_udp { self.offloads.udp_checksum } else { self.offloads.tcp_checksum };
        if by_card && !ip.is_extended() {
            packet.request_inner_l4_checksum(tunnel.kind);
        } else {
            packet.fill_inner_l4_checksum(tunnel.kind);
        }
    }

    fn recompute_outer(&self, packet: &mut Packet) {
        let Some(Layers { l3, ip: Some(ip), .. }) = Layers::of(packet.data()) else { return };
        if ip.is_v4 && self.offloads.outer_ip_checksum {
            packet.request_ip_checksum();
        } else if ip.is_v4 {
            layers::set_ipv4_checksum(&mut packet.data_mut()[l3..ip.l4]);
        }
        let is_udp = ip.protocol == layers::UDP && ip.transport_len(packet.data()).is_some();
        if !is_udp || packet.requested_tso().is_some() {
            return;
        }
        // Beside an inner request, the send queue keeps a checksum right by itself.
        if self.offloads.outer_udp_checksum {
            packet.request_l4_checksum();
        } else if packet.requested_tunnel().is_none()
            && word(packet.data(), ip.l4 + UDP_CHECKSUM) != 0
        {
            packet.fill_l4_checksum();
        }
    }
}
