//! Internet checksums, checked on the way in and filled in on the way out.

use crate::port::headers::{Headers, Ip, Transport, be16, set_be16};

const IPV4_CHECKSUM_AT: usize = 10;
const TCP_CHECKSUM_AT: usize = 16;
const UDP_CHECKSUM_AT: usize = 6;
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

/// Fills in the checksums that are asked for and that the frame has. What they held is ignored.
pub(super) fn fill(frame: &mut [u8], network: bool, transport: bool) {
    let Some(ip) = Headers::parse(frame).ip else { return };
    if network && !ip.is_v6 {
        set_be16(frame, ip.start + IPV4_CHECKSUM_AT, 0);
        let checksum = !fold(sum(&frame[ip.start..ip.payload]));
        set_be16(frame, ip.start + IPV4_CHECKSUM_AT, checksum);
    }
    if let Some(kind) = ip.transport.filter(|_| transport && ip.end <= frame.len()) {
        let is_udp = kind == Transport::Udp;
        let at = ip.payload + if is_udp { UDP_CHECKSUM_AT } else { TCP_CHECKSUM_AT };
        set_be16(frame, at, 0);
        let checksum = !fold(pseudo_header(frame, &ip) + sum(&frame[ip.payload..ip.end]));
        // In UDP, zero means that there is none.
        set_be16(frame, at, if is_udp && checksum == 0 { u16::MAX } else { checksum });
    }
}
