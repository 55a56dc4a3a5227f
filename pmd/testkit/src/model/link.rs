//! Two cards, and the frames that pass between them.

use cxpmd_prm::{Bits, QpService};

use super::host::Fields;
use super::node::{Address, Node, Qp};

/// The syndrome and vendor syndrome of a success.
pub const OK: [u64; 2] = [0, 0];
/// The syndromes of `IBV_WC_WR_FLUSH_ERR`.
pub const FLUSHED: [u64; 2] = [0x05, 0xf9];
/// The syndromes of `IBV_WC_REM_INV_REQ_ERR`.
pub const INVALID_REQUEST: [u64; 2] = [0x12, 0x8a];
/// The syndromes of `IBV_WC_REM_ACCESS_ERR`.
pub const REMOTE_ACCESS: [u64; 2] = [0x13, 0x88];
/// The syndromes of `IBV_WC_RETRY_EXC_ERR`.
pub const RETRY_EXCEEDED: [u64; 2] = [0x15, 0x81];

/// The offset of the base transport header (BTH) in an untagged RoCE v2 frame over IPv4.
pub const BTH_AT: usize = 42;
/// The BTH's opcode in such a frame.
pub const OPCODE: Bits = Bits::new(BTH_AT * 8, 8);
/// The BTH's destination QP.
pub const DESTINATION_QP: Bits = Bits::new(BTH_AT * 8 + 40, 24);
/// The BTH's packet sequence number.
pub const PSN: Bits = Bits::new(BTH_AT * 8 + 72, 24);
/// The AETH's syndrome in an RC acknowledgement.
pub const SYNDROME: Bits = Bits::new(BTH_AT * 8 + 96, 8);

/// Recomputes the ICRC of an untagged RoCE v2 frame over IPv4.
pub fn update_icrc(frame: &mut [u8]) {
    let (covered, crc) = frame.split_last_chunk_mut().unwrap();
    let mut masked = covered.to_vec();
    for at in (6..14).chain([15, 22, 24, 25, 40, 41, BTH_AT + 4]) {
        masked[at] = 0xff;
    }
    *crc = crc32fast::hash(&masked[6..]).to_le_bytes();
}

/// Two nodes. The test carries their frames, so it can drop or change any.
pub struct Link {
    /// Side 0.
    pub a: Node,
    /// Side 1.
    pub b: Node,
    /// The frames that each side sent in the last run, whether or not they arrived.
    pub sent: [Vec<Vec<u8>>; 2],
}

impl Link {
    /// Boots both cards with the same options.
    pub fn new(options: &str) -> Self {
        let [a, b] = [1, 2].map(|host| Node::new(options, Address::of_host(host)));
        Self { a, b, sent: Default::default() }
    }

    /// Connects an RC QP on `a` to one on `b`, with the same `changes` to both contexts.
    pub fn connect(&mut self, changes: Fields) -> (Qp, Qp) {
        let Self { a, b, .. } = self;
        let (near, far) =
            (a.create_qp(QpService::RC, changes), b.create_qp(QpService::RC, changes));
        a.start(&near, b.address, far.number, changes);
        b.start(&far, a.address, near.number, changes);
        (near, far)
    }

    /// Runs one tick on each side. `carry` gets the side and the frames that it sent, and may
    /// change them before the other side receives them.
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

    /// Runs for 100 ms, and drops each frame for which `keep` is false. `keep` gets the sender's
    /// side and the frame's index among those from that side.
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

    /// Runs for 100 ms with no loss.
    pub fn run(&mut self) {
        self.run_keeping(|_, _| true);
    }

    /// A field of each frame that one card sent in the last run.
    pub fn sent(&self, side: usize, field: Bits) -> Vec<u64> {
        self.sent[side].iter().map(|frame| field.get(frame)).collect()
    }
}
