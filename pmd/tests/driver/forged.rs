//! Completions that the model never writes: sessions that cross the ring's end, which Linux
//! allows for, and nonsense. The test writes them to the ring in the card's place.

use cxpmd::{Burst, Ethernet, Pool};
use cxpmd_mem::Window;
use cxpmd_prm::{CqeFormat, CqeOpcode, Opcode, cqe64, create_cq_in, mini_cqe8};
use cxpmd_testkit::driver::rig;
use fastrand::Rng;

use crate::spy::Spied;

const SLOTS: usize = 128;
const ONE_STRIDE: u32 = 1 << 16;

struct Forger {
    card: Spied,
    pool: Pool,
}

/// The card's side of a receive queue's completion ring.
struct Ring {
    slots: Window,
    produced: usize,
}

impl Forger {
    fn new() -> Self {
        let card = Spied::new();
        Self { pool: rig::pool(&card.nic, 512, 2048), card }
    }

    fn open(&self, has_strides: bool, vector: bool) -> (Ethernet, Ring) {
        let config = rig::config(|config| {
            (config.tx_queues, config.vector) = (0, vector);
            config.tuning.multi_packet_receive = Some(has_strides);
        });
        let ethernet = self.card.nic.open_port(&config, &self.pool).unwrap();
        let (ring, len) = (create_cq_in::PAS.at(0), SLOTS * cqe64::BYTES);
        let slots = self.card.memory_named_by(Opcode::CREATE_CQ, ring, len);
        (ethernet, Ring { slots, produced: 0 })
    }
}

impl Ring {
    /// Completes frames, each a hash and a byte count, under a title that says `stated`.
    fn complete(&mut self, frames: &[(u32, u32)], stated: u32) {
        let place = |ahead: usize| (self.produced + ahead) % SLOTS * cqe64::BYTES;
        let mut cqe = [0; cqe64::BYTES];
        if let [(hash, byte_count)] = *frames {
            cqe64::RSS_HASH_RESULT.set(&mut cqe, hash);
            cqe64::BYTE_CNT.set(&mut cqe, byte_count);
        } else {
            cqe64::FORMAT.set(&mut cqe, CqeFormat::COMPRESSED);
            cqe64::BYTE_CNT.set(&mut cqe, stated);
            for (index, &(hash, byte_count)) in frames.iter().enumerate() {
                let mut mini = [0; mini_cqe8::BYTES];
                mini_cqe8::RX_HASH_RESULT.set(&mut mini, hash);
                mini_cqe8::BYTE_CNT.set(&mut mini, byte_count);
                self.slots.write(place((index & !7).max(1)) + index % 8 * mini.len(), &mini);
            }
        }
        cqe64::OPCODE.set(&mut cqe, CqeOpcode::RESP_SEND);
        cqe64::OWNER.set(&mut cqe, self.produced / SLOTS % 2 == 1);
        self.slots.write(place(0), &cqe);
        self.produced += frames.len();
    }
}

fn on_each_path(test: impl Fn(&Forger, bool, bool)) {
    let forger = Forger::new();
    for (has_strides, vector) in [(false, false), (false, true), (true, false), (true, true)] {
        test(&forger, has_strides, vector);
        assert_eq!(forger.pool.available(), forger.pool.capacity());
    }
}

#[test]
fn sessions_span_bursts_and_the_end_of_the_ring() {
    on_each_path(|forger, has_strides, vector| {
        let ((mut ethernet, mut ring), mut random) =
            (forger.open(has_strides, vector), Rng::with_seed(3));
        let (above_len, mut wraps) = (u32::from(has_strides) * ONE_STRIDE, 0);
        for _ in 0..3000 {
            let count = random.usize(1..=64);
            // The low byte of a length lands on a slot's owner bit, so it takes every value.
            let frames: Vec<_> =
                (0..count).map(|_| (random.u32(..), above_len | random.u32(60..1500))).collect();
            wraps += usize::from(ring.produced % SLOTS + count > SLOTS);
            ring.complete(&frames, count as u32);
            let mut seen = Vec::new();
            loop {
                let mut burst = Burst::new(random.choice([1, 5, 32]).unwrap());
                if ethernet.rx[0].rx_burst(&mut burst).unwrap() == 0 {
                    break;
                }
                seen.extend(
                    burst.iter().map(|packet| (packet.rss_hash(), above_len | packet.len() as u32)),
                );
            }
            assert_eq!(seen, frames);
        }
        assert!(wraps > 500);
    });
}

#[test]
fn nonsense_stops_the_queue_for_good_or_is_cut_to_size() {
    on_each_path(|forger, has_strides, vector| {
        let (mut random, mut stops) = (Rng::with_seed(4), 0);
        for _ in 0..40 {
            let (mut ethernet, mut ring) = forger.open(has_strides, vector);
            let failure = (0..200).find_map(|_| {
                let count = random.usize(1..=100);
                let mut mostly = |usual: u32, odds: u32| match random.u32(..odds) {
                    0 => random.u32(..),
                    1 => usual ^ 1 << random.u32(..32),
                    2 => random.u32(..2 * SLOTS as u32),
                    _ => usual,
                };
                let usual = u32::from(has_strides) * ONE_STRIDE + 1500;
                let frames: Vec<_> = (0..count).map(|_| (0, mostly(usual, 400))).collect();
                ring.complete(&frames, mostly(count as u32, 20));
                let mut burst = Burst::new(random.choice([1, 32, 300]).unwrap());
                (0..=count).find_map(|_| {
                    let outcome = ethernet.rx[0].rx_burst(&mut burst);
                    for mut packet in burst.drain() {
                        assert!(packet.data().len() <= 2048 && packet.tailroom() <= 2048);
                        packet.data_mut().fill(0);
                    }
                    outcome.err()
                })
            });
            if let Some(failure) = failure {
                assert_eq!(ethernet.rx[0].rx_burst(&mut Burst::new(32)), Err(failure));
                stops += 1;
            }
        }
        assert!(stops > 10, "only {stops} queues stopped");
    });
}
