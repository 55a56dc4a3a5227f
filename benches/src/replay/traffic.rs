//! A cable that gives each receive queue a frame in turn, and checks those that come back.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cxpmd::Tunnel;
use cxpmd::emu::wire::{Arrival, Wire, WireError};
use etherparse::PacketBuilder;

pub const PORT_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
/// Ethernet, IPv4 and UDP.
pub const HEADERS_LEN: usize = 42;

/// With bit 111 alone set, the low half of a Toeplitz hash is the bit-reversed destination port.
pub const RSS_KEY: [u8; 40] = {
    let mut key = [0; 40];
    key[111 / 8] = 1;
    key
};

/// The frame that [`RSS_KEY`] steers to `queue`.
pub fn frame(queue: usize, len: usize) -> Vec<u8> {
    let (mut frame, payload) = (Vec::new(), vec![queue as u8; len - HEADERS_LEN]);
    PacketBuilder::ethernet2(PEER_MAC, PORT_MAC)
        .ipv4([198, 18, 0, 1], [198, 19, 0, 1], 64)
        .udp(9, (queue as u16).reverse_bits())
        .write(&mut frame, &payload)
        .expect("the frame is of a size that UDP allows");
    frame
}

/// Ethernet, IPv4 and TCP.
pub const TCP_HEADERS_LEN: usize = 54;
/// Ethernet, IPv4, UDP, and VXLAN or GENEVE.
pub const OUTER_LEN: usize = HEADERS_LEN + 8;
pub const MSS: usize = 1400;

fn segment(index: usize, payload_len: usize, pushes: bool) -> Vec<u8> {
    let ip = PacketBuilder::ethernet2(PEER_MAC, PORT_MAC).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64);
    let (tcp, mut frame) = (ip.tcp(9, 0, (index * MSS) as u32, 1000).ack(1), Vec::new());
    let written = if pushes { tcp.psh() } else { tcp }.write(&mut frame, &vec![0; payload_len]);
    written.map(|()| frame).expect("the frame is of a size that TCP allows")
}

/// The TCP segments that LRO merges into a frame of `len` bytes.
pub fn segments(len: usize) -> Vec<Vec<u8>> {
    let count = (len - TCP_HEADERS_LEN) / MSS;
    (0..count).map(|index| segment(index, MSS, index + 1 == count)).collect()
}

/// TCP in VXLAN or GENEVE. The outer UDP checksum is 0 unless it `has_checksum`.
pub fn tunneled(tunnel: Tunnel, len: usize, has_checksum: bool) -> Vec<u8> {
    let (port, header) = match tunnel {
        Tunnel::Geneve => (6081, [0, 0, 0x65, 0x58, 0, 0, 1, 0]),
        _ => (4789, [8, 0, 0, 0, 0, 0, 1, 0]),
    };
    let (mut frame, inner) = (Vec::new(), segment(0, len - OUTER_LEN - TCP_HEADERS_LEN, false));
    PacketBuilder::ethernet2(PEER_MAC, PORT_MAC)
        .ipv4([198, 18, 0, 1], [198, 19, 0, 1], 64)
        .udp(9, port)
        .write(&mut frame, &[&header[..], &inner].concat())
        .expect("the frame is of a size that UDP allows");
    if !has_checksum {
        frame[HEADERS_LEN - 2..HEADERS_LEN].fill(0);
    }
    frame
}

/// `frame` with an 802.1Q tag.
pub fn tagged(frame: &[u8], tci: u16) -> Vec<u8> {
    [&frame[..12], &[0x81, 0], &tci.to_be_bytes(), &frame[12..]].concat()
}

/// What a case sets and reads while the model has the wire.
#[derive(Clone)]
pub struct Gauges {
    /// How many more frames may arrive.
    pub allowance: Arc<AtomicUsize>,
    /// The frames that were sent as expected.
    pub intact: Arc<AtomicUsize>,
}

pub struct Traffic {
    frames: Vec<Vec<u8>>,
    next: usize,
    expected: HashSet<Vec<u8>>,
    gauges: Gauges,
}

impl Traffic {
    /// No frame arrives until the allowance is raised.
    pub fn new(frames: Vec<Vec<u8>>, expected: HashSet<Vec<u8>>) -> (Self, Gauges) {
        let gauges = Gauges { allowance: Arc::default(), intact: Arc::default() };
        (Self { frames, next: 0, expected, gauges: gauges.clone() }, gauges)
    }
}

impl Wire for Traffic {
    fn peek(&mut self, _now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        let frame = self.frames.get(self.next).filter(|_| self.gauges.allowance.load(Relaxed) > 0);
        Ok(frame.map(|frame| Arrival { frame, patient: true }))
    }

    fn consume(&mut self) {
        self.next = (self.next + 1) % self.frames.len();
        self.gauges.allowance.fetch_sub(1, Relaxed);
    }

    fn send(&mut self, frame: &[u8], _now: Duration) -> Result<(), WireError> {
        self.gauges.intact.fetch_add(self.expected.contains(frame).into(), Relaxed);
        Ok(())
    }
}
