use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd::{Checksum, Packet, QueueError, Tso};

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
        if packet.ip_checksum() == Checksum::Bad {
            self.shared.bad_ip_checksums.fetch_add(1, Relaxed);
        }
        if packet.l4_checksum() == Checksum::Bad {
            self.shared.bad_l4_checksums.fetch_add(1, Relaxed);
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
