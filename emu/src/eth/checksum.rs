//! Internet checksums, checked on the way in and filled in on the way out.

use super::tunnel::{GRE_CHECKSUM, Tunnel, TunnelKind};
use crate::port::headers::{
    IPV4_CHECKSUM_AT, Ip, TCP_CHECKSUM_AT, TCP_LEN, Transport, UDP_CHECKSUM_AT, UDP_LEN, be16,
    set_be16,
};

/// The sum of data whose checksum is right.
const VALID: u16 = 0xffff;

/// What a receive completion says about a packet's checksums.
pub(super) struct Checksums {
    pub network_ok: bool,
    pub transport_ok: bool,
    /// The ones' complement sum from the IP header to the packet's end.
    pub sum: u16,
}

/// The ones' complement sum of `bytes`, not yet folded to 16 bits. They must start at an even
/// offset of what is summed. For speed it adds 32-bit little-endian words, which x86 loads without
/// a swap.
#[inline]
fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let last = match *rest {
        [first] => u32::from_le_bytes([first, 0, 0, 0]),
        [first, second] => u32::from_le_bytes([first, second, 0, 0]),
        [first, second, third] => u32::from_le_bytes([first, second, third, 0]),
        _ => 0,
    };
    let swapped = words.iter().map(|&word| u64::from(u32::from_le_bytes(word))).sum::<u64>();
    // Back to network order: modulo 0xffff, a shift by 8 bits swaps the two bytes of the sum.
    (swapped + u64::from(last)) << u8::BITS
}

#[inline]
fn fold(sum: u64) -> u16 {
    // Adding a word to itself rotated by half puts the sum of its halves, with the end-around
    // carry, in the upper half. That folds 64 bits to 32, and 32 to 16, without a loop.
    let word = (sum.wrapping_add(sum.rotate_left(32)) >> 32) as u32;
    (word.wrapping_add(word.rotate_left(16)) >> 16) as u16
}

#[inline]
fn pseudo_header(frame: &[u8], ip: &Ip) -> u64 {
    sum(ip.addresses(frame)) + u64::from(ip.protocol.0) + (ip.end - ip.payload) as u64
}

#[inline]
pub(super) fn check(frame: &[u8], ip: &Ip) -> Checksums {
    let end = ip.end.min(frame.len());
    let header = sum(&frame[ip.start..ip.payload.min(frame.len())]);
    let payload = sum(frame.get(ip.payload..end).unwrap_or_default());
    let is_whole = (ip.payload..=frame.len()).contains(&ip.end);
    let transport_ok = match ip.transport {
        None => false,
        Some(Transport::Udp) if !ip.is_v6 && be16(frame, ip.payload + UDP_CHECKSUM_AT) == 0 => true,
        Some(_) => fold(pseudo_header(frame, ip) + payload) == VALID,
    };
    Checksums {
        network_ok: is_whole && (ip.is_v6 || fold(header) == VALID),
        transport_ok: is_whole && transport_ok,
        sum: fold(header + payload),
    }
}

/// Whether a tunnel's own checksum is right, or it has none. Over IPv6, too, a tunnel may leave out
/// UDP's (RFC 6935).
pub(super) fn is_tunnel_sound(
    frame: &[u8],
    outer: &Ip,
    tunnel: &Tunnel,
    found: &Checksums,
) -> bool {
    match tunnel.kind {
        TunnelKind::Vxlan | TunnelKind::Geneve => {
            found.transport_ok || be16(frame, outer.payload + UDP_CHECKSUM_AT) == 0
        }
        TunnelKind::Gre if frame[tunnel.start] & GRE_CHECKSUM != 0 => {
            frame.get(tunnel.start..outer.end).is_some_and(|covered| sum_of(covered) == VALID)
        }
        TunnelKind::Gre | TunnelKind::IpInIp => true,
    }
}

/// The ones' complement sum of `bytes`.
pub(super) fn sum_of(bytes: &[u8]) -> u16 {
    fold(sum(bytes))
}

/// Fills in the checksum of an IPv4 header. What it held is ignored.
pub(super) fn fill_network(frame: &mut [u8], ip: &Ip) {
    if !ip.is_v6 {
        set_be16(frame, ip.start + IPV4_CHECKSUM_AT, 0);
        let checksum = !sum_of(&frame[ip.start..ip.payload]);
        set_be16(frame, ip.start + IPV4_CHECKSUM_AT, checksum);
    }
}

/// The same for TCP or UDP, if the frame has the whole datagram.
pub(super) fn fill_transport(frame: &mut [u8], ip: &Ip) {
    if let Some(kind) = ip.transport.filter(|_| ip.end <= frame.len()) {
        set_be16(frame, transport_checksum_at(ip, kind), 0);
        let checksum = !fold(pseudo_header(frame, ip) + sum(&frame[ip.payload..ip.end]));
        set_transport_checksum(frame, ip, kind, checksum);
    }
}

fn transport_checksum_at(ip: &Ip, kind: Transport) -> usize {
    ip.payload + if kind == Transport::Udp { UDP_CHECKSUM_AT } else { TCP_CHECKSUM_AT }
}

fn set_transport_checksum(frame: &mut [u8], ip: &Ip, kind: Transport, checksum: u16) {
    // In UDP, zero means that there is none.
    let checksum = if kind == Transport::Udp && checksum == 0 { u16::MAX } else { checksum };
    set_be16(frame, transport_checksum_at(ip, kind), checksum);
}

/// The sums of the header fields that a rewrite can change, as each checksum covers them.
pub(super) struct Covered {
    network: u16,
    transport: u16,
}

impl Covered {
    pub fn of(frame: &[u8], ip: &Ip) -> Self {
        let len = match ip.transport {
            Some(Transport::Tcp) => TCP_LEN,
            Some(Transport::Udp) => UDP_LEN,
            None => 0,
        };
        let part = |range| sum(frame.get(range).unwrap_or_default());
        Self {
            network: fold(part(ip.start..ip.payload)),
            transport: fold(sum(ip.addresses(frame)) + part(ip.payload..ip.payload + len)),
        }
    }

    /// Changes each checksum by as much as its fields have changed since (RFC 1624).
    pub fn adjust(&self, frame: &mut [u8], ip: &Ip) {
        let now = Self::of(frame, ip);
        let adjusted = |checksum: u16, before: u16, after: u16| {
            !fold(u64::from(!checksum) + u64::from(!before) + u64::from(after))
        };
        if !ip.is_v6 {
            let at = ip.start + IPV4_CHECKSUM_AT;
            set_be16(frame, at, adjusted(be16(frame, at), self.network, now.network));
        }
        if let Some(kind) = ip.transport {
            let old = be16(frame, transport_checksum_at(ip, kind));
            if kind == Transport::Tcp || old != 0 {
                let new = adjusted(old, self.transport, now.transport);
                set_transport_checksum(frame, ip, kind, new);
            }
        }
    }
}
