//! Source NAT on the replayed frames, which are untagged IPv4 and UDP.

use cxpmd::{update_checksum, update_udp_checksum};
use etherparse::{Ethernet2Header, Ipv4Header, UdpHeader};

use super::traffic::HEADERS_LEN;
use crate::Result;

const ADDRESS: [u8; 4] = [192, 0, 2, 1];
const PORT: u16 = 1024;

/// Replaces the source address and port, and updates both checksums.
#[inline]
pub fn translate(frame: &mut [u8]) {
    let (ip, udp) = frame[Ethernet2Header::LEN..HEADERS_LEN].split_at_mut(Ipv4Header::MIN_LEN);
    let (old_address, old_port) = ([ip[12], ip[13], ip[14], ip[15]], [udp[0], udp[1]]);
    [ip[12], ip[13], ip[14], ip[15]] = ADDRESS;
    [udp[0], udp[1]] = PORT.to_be_bytes();
    [ip[10], ip[11]] = update_checksum([ip[10], ip[11]], old_address, ADDRESS);
    let checksum = update_udp_checksum([udp[6], udp[7]], old_address, ADDRESS);
    [udp[6], udp[7]] = update_udp_checksum(checksum, old_port, PORT.to_be_bytes());
}

/// The same with checksums that are computed in full, as a check on [`translate`].
pub fn translate_in_full(frame: &mut [u8]) -> Result<()> {
    let (mut ip, rest) = Ipv4Header::from_slice(&frame[Ethernet2Header::LEN..])?;
    let (udp, payload) = UdpHeader::from_slice(rest)?;
    ip.source = ADDRESS;
    ip.header_checksum = ip.calc_header_checksum();
    let udp = UdpHeader::with_ipv4_checksum(PORT, udp.destination_port, &ip, payload)?;
    let headers = [&ip.to_bytes()[..], &udp.to_bytes()].concat();
    frame[Ethernet2Header::LEN..HEADERS_LEN].copy_from_slice(&headers);
    Ok(())
}
