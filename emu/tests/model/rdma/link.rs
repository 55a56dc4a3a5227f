//! Two cards, and the frames that pass between them.

use cxpmd_prm::{Bits, QpService};

use super::node::{Address, Node, Qp};
use crate::host::Fields;

pub const OK: [u64; 2] = [0, 0];
pub const FLUSHED: [u64; 2] = [0x05, 0xf9];
pub const INVALID_REQUEST: [u64; 2] = [0x12, 0x8a];
pub const NO_ACCESS: [u64; 2] = [0x13, 0x88];
pub const NO_ANSWER: [u64; 2] = [0x15, 0x81];

/// Fields of an untagged frame over IPv4.
pub const BASE_HEADER_AT: usize = 42;
pub const OPCODE: Bits = Bits::new(BASE_HEADER_AT * 8, 8);
pub const DESTINATION_QP: Bits = Bits::new(BASE_HEADER_AT * 8 + 40, 24);
pub const PSN: Bits = Bits::new(BASE_HEADER_AT * 8 + 72, 24);
/// Of an RC acknowledgement.
pub const SYNDROME: Bits = Bits::new(BASE_HEADER_AT * 8 + 96, 8);

/// Gives an untagged frame over IPv4 its CRC again.
pub fn reseal(frame: &mut [u8]) {
    let (covered, crc) = frame.split_last_chunk_mut().unwrap();
    let mut masked = covered.to_vec();
    for at in (6..14).chain([15, 22, 24, 25, 40, 41, BASE_HEADER_AT + 4]) {
        masked[at] = 0xff;
    }
    *crc = crc32fast::hash(&masked[6..]).to_le_bytes();
}

pub struct Link {
    pub a: Node,
    pub b: Node,
    /// What each has sent, whether or not it arrived.
    pub sent: [Vec<Vec<u8>>; 2],
}

impl Link {
    pub fn new(options: &str) -> Self {
        let [a, b] = [1, 2].map(|host| Node::new(options, Address::of_host(host)));
        Self { a, b, sent: Default::default() }
    }

    /// Two connected queue pairs, with the same changes to their contexts.
    pub fn connect(&mut self, changes: Fields) -> (Qp, Qp) {
        let Self { a, b, .. } = self;
        let (near, far) =
            (a.create_qp(QpService::RC, changes), b.create_qp(QpService::RC, changes));
        a.start(&near, b.address, far.number, changes);
        b.start(&far, a.address, near.number, changes);
        (near, far)
    }

    /// Lets half a millisecond pass. `carry` is told who has sent what, and may change it.
    pub fn tick_with(&mut self, mut carry: impl FnMut(usize, &mut Vec<Vec<u8>>)) {
        for side in 0..2 {
            let (from, to) =
                if side == 0 { (&mut self.a, &self.b) } else { (&mut self.b, &self.a) };
            from.tick();
            let mut frames = from.wire.take_sent();
            carry(side, &mut frames);
            frames.iter().for_each(|frame| to.inject(frame));
        }
    }

    /// Lets 100 ms pass. Only the frames that `keep` wants arrive: it is told who has sent each,
    /// and how many that card sent before.
    pub fn run_keeping(&mut self, mut keep: impl FnMut(usize, usize) -> bool) {
        let mut sent: [Vec<Vec<u8>>; 2] = Default::default();
        for _ in 0..200 {
            self.tick_with(|side, frames| {
                frames.retain(|frame| {
                    sent[side].push(frame.clone());
                    keep(side, sent[side].len() - 1)
                });
            });
        }
        self.sent = sent;
    }

    pub fn run(&mut self) {
        self.run_keeping(|_, _| true);
    }

    /// A field of each frame that one card sent in the last run.
    pub fn sent(&self, side: usize, field: Bits) -> Vec<u64> {
        self.sent[side].iter().map(|frame| field.get(frame)).collect()
    }
}
