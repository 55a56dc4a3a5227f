//! A cable that gives each receive queue a frame in turn, and checks those that come back.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cxpmd::emu::wire::{Arrival, Wire, WireError};
use etherparse::PacketBuilder;

pub const PORT_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const PEER_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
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

pub struct Traffic {
    frames: Vec<Vec<u8>>,
    next: usize,
    expected: HashSet<Vec<u8>>,
    intact: Arc<AtomicUsize>,
}

impl Traffic {
    /// The wire, and a count of the frames sent on it that are in `expected`.
    pub fn new(frames: Vec<Vec<u8>>, expected: HashSet<Vec<u8>>) -> (Self, Arc<AtomicUsize>) {
        let intact = Arc::default();
        (Self { frames, next: 0, expected, intact: Arc::clone(&intact) }, intact)
    }
}

impl Wire for Traffic {
    fn peek(&mut self, _now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        Ok(self.frames.get(self.next).map(|frame| Arrival { frame, patient: true }))
    }

    fn consume(&mut self) {
        self.next = (self.next + 1) % self.frames.len();
    }

    fn send(&mut self, frame: &[u8], _now: Duration) -> Result<(), WireError> {
        self.intact.fetch_add(self.expected.contains(frame).into(), Relaxed);
        Ok(())
    }
}
