use cxpmd::{Checksum, Packet, QueueError};

use super::forward::{ADDRESSES_LEN, Egress, Forward};
use crate::testpmd::layers::{Ip, Layers, swap_halves};
use crate::testpmd::{Progress, Settings, Stream};

/// The two ports at the start of a TCP or UDP header.
const PORTS_LEN: usize = 4;

/// Forwards frames with source and destination swapped in every header: Ethernet, IP, and TCP or
/// UDP. A right checksum stays right.
#[derive(Debug)]
pub struct TupleSwap;

impl Forward for TupleSwap {
    fn new(_: &Settings, _: &Egress) -> Self {
        Self
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.forward(|burst| burst.iter_mut().for_each(swap))
    }
}

#[inline(always)]
fn swap(packet: &mut Packet) {
    let frame = packet.data_mut();
    let Some(ip) = Ip::of_plain_ipv4(frame) else { return swap_any(packet) };
    swap_ends(frame, ip);
    swap_halves(&mut frame[..ADDRESSES_LEN]);
}

#[inline(never)]
fn swap_any(packet: &mut Packet) {
    let Some(layers) = Layers::of(packet.data()) else { return };
    swap_halves(&mut packet.data_mut()[..ADDRESSES_LEN]);
    let Some(ip) = layers.ip else { return };
    // Swapping leaves the checksums valid, unless the pseudo-header takes its destination from a
    // source route.
    let needs_checksum = ip.is_extended() && packet.l4_checksum() == Checksum::Good;
    swap_ends(packet.data_mut(), ip);
    if needs_checksum {
        packet.fill_l4_checksum();
    }
}

#[inline(always)]
fn swap_ends(frame: &mut [u8], ip: Ip) {
    if ip.transport_len(frame).is_some() {
        swap_halves(&mut frame[ip.l4..][..PORTS_LEN]);
    }
    swap_halves(&mut frame[ip.addresses]);
}
