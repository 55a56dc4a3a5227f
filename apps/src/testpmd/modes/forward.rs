//! The trait that each mode implements, and what the modes share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cxpmd::{MacAddress, Packet, Pool, QueueError};

use crate::testpmd::fwd_config::Offloads;
use crate::testpmd::{Progress, Settings, Stream};

/// What the streams that receive on one port share with the main thread.
#[derive(Debug, Default)]
pub(crate) struct PortShared {
    /// Of IP and of TCP or UDP, and then the same two outside a tunnel that was parsed.
    pub bad_checksums: [AtomicU64; 4],
    /// Tells `flowgen`, which both generates and receives frames, to stop generating, so that its
    /// streams become quiet before a stop.
    pub is_quiescing: AtomicBool,
}

/// The port that a stream sends on.
#[derive(Clone, Debug)]
pub struct Egress {
    /// Its own address.
    pub mac: MacAddress,
    /// The address of the station that it sends to.
    pub peer: MacAddress,
    /// Its pool.
    pub pool: Pool,
    /// What is done to its frames.
    pub offloads: Offloads,
    /// The logical core that sends.
    pub core: usize,
    pub(crate) shared: Arc<PortShared>,
}

impl Egress {
    /// A port with no offloads.
    pub fn new(mac: MacAddress, peer: MacAddress, pool: Pool) -> Self {
        Self { mac, peer, pool, offloads: Offloads::default(), core: 0, shared: Arc::default() }
    }

    /// The start of a frame from the port to its peer.
    pub(super) fn addresses(&self) -> [u8; ADDRESSES_LEN] {
        let mut addresses = [0; ADDRESSES_LEN];
        addresses.copy_from_slice([self.peer.0, self.mac.0].as_flattened());
        addresses
    }
}

/// What a mode does, with its state for one stream. The worker's loop is compiled for each.
pub trait Forward: Send + 'static {
    /// Prepares for a stream that sends on `egress`.
    fn new(settings: &Settings, egress: &Egress) -> Self;

    /// Moves at most one burst, with no syscall and no allocation.
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError>;
}

/// The destination and source at the start of a frame.
pub(super) const ADDRESSES_LEN: usize = 12;

/// Unrolled four times, since an edit costs little more than the loop's own overhead.
#[inline(always)]
pub(super) fn for_each_unrolled(packets: &mut [Packet], edit: impl Fn(&mut Packet)) {
    let (fours, rest) = packets.as_chunks_mut::<4>();
    for four in fours {
        for packet in four {
            edit(packet);
        }
    }
    for packet in rest {
        edit(packet);
    }
}

/// Overwrites the start of each packet that is long enough.
#[inline(always)]
pub(super) fn write_headers<const LEN: usize>(packets: &mut [Packet], bytes: [u8; LEN]) {
    for_each_unrolled(packets, |packet| {
        if let Some(start) = packet.data_mut().first_chunk_mut() {
            *start = bytes;
        }
    });
}
