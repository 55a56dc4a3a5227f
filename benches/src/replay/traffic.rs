//! A cable that gives each receive queue a frame in turn, and checks those that come back.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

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
