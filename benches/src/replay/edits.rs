//! What the Ethernet cases do to their packets. A failure here shows as a frame that is not intact.

use cxpmd::{Burst, Packet, Pool};

use super::traffic::HEADERS_LEN;

/// The tag that is stripped or inserted.
pub const TCI: u16 = 5;
/// The bytes that are prepended or trimmed.
pub const MOVED_LEN: usize = 4;
/// The clones that are made of a multicast frame.
pub const COPIES: usize = 2;
const ETHERNET_LEN: usize = 14;

#[inline(always)]
pub fn build(
    pool: &Pool,
    burst: &mut Burst,
    len: usize,
    headers: [u8; HEADERS_LEN],
    finish: impl Fn(&mut Packet),
) {
    pool.alloc_burst(burst, len);
    for packet in burst.iter_mut() {
        packet.data_mut()[..HEADERS_LEN].copy_from_slice(&headers);
        finish(packet);
    }
}

#[inline]
pub fn swap_addresses(frame: &mut [u8]) {
    let (destination, source) = frame[..12].split_at_mut(6);
    destination.swap_with_slice(source);
}

#[inline]
pub fn request_checksums(packet: &mut Packet) {
    packet.request_ip_checksum();
    packet.request_l4_checksum();
}

#[inline]
pub fn request_offloads(packet: &mut Packet) {
    request_checksums(packet);
    packet.request_vlan(TCI);
}

/// Takes the Ethernet header off and puts it back, so that the driver has to parse the headers.
#[inline]
pub fn reframe(packet: &mut Packet) {
    if packet.trim_front(ETHERNET_LEN).is_ok() && packet.prepend(ETHERNET_LEN).is_ok() {
        request_offloads(packet);
    }
}

#[inline]
pub fn replicate(mut packet: Packet, pool: &Pool, copies: &mut Burst) -> Option<()> {
    let header: [u8; ETHERNET_LEN] = *packet.data().first_chunk()?;
    packet.trim_front(ETHERNET_LEN).ok()?;
    for shared in std::iter::repeat_n(packet.share(), COPIES) {
        let mut copy = pool.attach(shared).ok()?;
        copy.prepend(ETHERNET_LEN).ok()?.copy_from_slice(&header);
        copies.push(copy).ok()?;
    }
    Some(())
}
