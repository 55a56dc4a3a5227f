use cxpmd::QueueError;

use super::layers::{Layers, swap_halves};
use super::{ADDRESSES_LEN, Egress, Forward, Progress, Settings, Stream};

/// The two ports at the start of a TCP or UDP header.
const PORTS_LEN: usize = 4;

/// Forwards frames with source and destination swapped in every header: Ethernet, IP, and TCP or
/// UDP. No checksum changes by that.
#[derive(Debug)]
pub struct TupleSwap;

impl Forward for TupleSwap {
    fn new(_: &Settings, _: &Egress) -> Self {
        Self
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.relay(|burst| burst.iter_mut().for_each(|packet| swap(packet.data_mut())))
    }
}

#[inline]
fn swap(frame: &mut [u8]) {
    let Some(layers) = Layers::of(frame) else { return };
    swap_halves(&mut frame[..ADDRESSES_LEN]);
    let Some(ip) = layers.ip else { return };
    if ip.transport_len(frame).is_some() {
        swap_halves(&mut frame[ip.l4..][..PORTS_LEN]);
    }
    swap_halves(&mut frame[ip.addresses]);
}
