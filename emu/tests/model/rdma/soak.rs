//! Mixed operations over a wire that loses, reorders and duplicates frames.

use std::collections::VecDeque;

use cxpmd_prm::*;
use cxpmd_testkit::bytes::pattern;
use cxpmd_testkit::model::link::{Link, OK};
use cxpmd_testkit::model::node::{MTU, Qp, RECEIVES};
use cxpmd_testkit::model::port::Ring;
use cxpmd_testkit::model::wqe::Wqe;
use fastrand::Rng;

/// The requests that are in flight at once, each with a slot of memory at both ends.
const DEPTH: u64 = 48;
const SLOT_LEN: u64 = 4096;
const LONGEST: usize = 3 * MTU;
/// Order is kept within each stream, which has a word of the target's to show it.
const STREAMS: u64 = 3;

/// What must be in a request's slot once it has completed.
enum Expected {
    Nothing,
    Here(Vec<u8>),
    There(Vec<u8>),
}

struct Soak {
    link: Link,
    random: Rng,
    qp: Qp,
    receives: Ring,
    /// None for RC.
    dcts: Vec<u64>,
    /// Where the initiator's slots, the target's slots and its receive buffers start.
    memory: [u64; 3],
    words: u64,
    /// What each stream's word holds once all that is posted has been done.
    values: [u64; STREAMS as usize],
    pending: VecDeque<Expected>,
    /// The sends that each stream has yet to deliver.
    unreceived: [VecDeque<Vec<u8>>; STREAMS as usize],
    /// The buffer in each receive WQE, and those that are in none.
    buffers: [u64; RECEIVES as usize],
    free_buffers: Vec<u64>,
    /// Frames that each card's later ones overtake.
    late: [Vec<Vec<u8>>; 2],
}

impl Soak {
    fn new(service: QpService, seed: u64) -> Self {
        let timing = if seed.is_multiple_of(2) { "prompt" } else { "irregular" };
        let mut link = Link::new(&format!("timing={timing},seed={seed}"));
        let (qp, receives, dcts) = if service == QpService::RC {
            let (near, far) = link.connect(&[]);
            (near, far.receives, Vec::new())
        } else {
            let srq = link.b.create_srq();
            let dcts = (0..3).map(|_| link.b.create_dct(&srq, &[])).collect();
            (link.a.unconnected(service, &[(qpc::LOG_NUM_DCI_STREAM_CHANNELS, 1)]), srq, dcts)
        };
        let len = RECEIVES * SLOT_LEN;
        let memory = [link.a.allocate(len), link.b.allocate(len), link.b.allocate(len)];
        Self {
            words: link.b.allocate(8 * STREAMS),
            link,
            random: Rng::with_seed(seed),
            qp,
            receives,
            dcts,
            memory,
            values: Default::default(),
            pending: VecDeque::new(),
            unreceived: Default::default(),
            buffers: [0; _],
            free_buffers: (0..8).map(|index| memory[2] + index * SLOT_LEN).collect(),
            late: Default::default(),
        }
    }

    fn slots(&self, serial: u64) -> [u64; 2] {
        [0, 1].map(|side| self.memory[side] + serial % DEPTH * SLOT_LEN)
    }

    fn post(&mut self, serial: u64) {
        let [here, there] = self.slots(serial);
        let Link { a, b, .. } = &mut self.link;
        let stream = if self.dcts.is_empty() { 0 } else { self.random.u64(..STREAMS) };
        let longest = if self.random.u8(..4) == 0 { LONGEST } else { 64 };
        let (data, word) =
            (pattern(serial, self.random.usize(1..=longest)), self.words + 8 * stream);
        let (local, value) = (a.segment(here, data.len()), &mut self.values[stream as usize]);
        let atomic = |opcode, operand, old: u64| {
            let wqe =
                Wqe::remote(opcode, b.key, word).operands(operand, old).then(&a.segment(here, 8));
            (wqe, Expected::Here(old.to_be_bytes().into()))
        };
        let (wqe, expected) = match self.random.u8(..6) {
            0 => atomic(WqeOpcode::ATOMIC_FA, 3, std::mem::replace(value, *value + 3)),
            1 => atomic(WqeOpcode::ATOMIC_CS, serial, std::mem::replace(value, serial)),
            2 => {
                *value = serial << 20;
                let wqe =
                    Wqe::remote(WqeOpcode::RDMA_WRITE, b.key, word).inline(&value.to_le_bytes());
                (wqe, Expected::Nothing)
            }
            3 => {
                a.write(here, &data);
                (
                    Wqe::remote(WqeOpcode::RDMA_WRITE, b.key, there).then(&local),
                    Expected::There(data),
                )
            }
            4 => {
                b.write(there, &data);
                (Wqe::remote(WqeOpcode::RDMA_READ, b.key, there).then(&local), Expected::Here(data))
            }
            _ => {
                a.write(here, &data);
                self.unreceived[stream as usize].push_back(data);
                let wqe = Wqe::new(WqeOpcode::SEND_IMM).with(wqe_ctrl_seg::IMM, stream);
                (wqe.then(&local), Expected::Nothing)
            }
        };
        // A stream stays with a target for a while.
        let dct = self.dcts.get(((serial / 8 + stream) % 3) as usize);
        let wqe = dct.map_or(wqe.clone(), |&dct| wqe.on_stream(stream as u16).to(b.address, dct));
        a.post(&mut self.qp, &wqe);
        self.pending.push_back(expected);
    }

    fn tick(&mut self) {
        let Self { link, random, late, .. } = self;
        link.tick_with(|side, frames| {
            for frame in std::mem::take(frames) {
                let [lost, held, doubled] = [(); 3].map(|()| random.u8(..100) == 0);
                // A copy may come much later than its original.
                late[side].extend((held || doubled).then(|| frame.clone()));
                frames.extend((!lost && !held).then_some(frame));
                if random.u8(..4) == 0 {
                    frames.append(&mut late[side]);
                }
            }
        });
    }

    /// Checks what has arrived, and posts its buffers again. There are few, so senders must wait.
    fn receive(&mut self) {
        let b = &mut self.link.b;
        for cqe in b.completions() {
            assert_eq!(cqe.error(), OK);
            let buffer = self.buffers[(cqe64::WQE_COUNTER.get(&cqe) % RECEIVES) as usize];
            let expected = self.unreceived[cqe64::IMMEDIATE.get(&cqe) as usize].pop_front();
            assert_eq!(Some(b.read(buffer, cqe64::BYTE_CNT.get(&cqe) as usize)), expected);
            self.free_buffers.push(buffer);
        }
        for buffer in self.free_buffers.drain(..) {
            let count = self.receives.count;
            let index = if self.dcts.is_empty() { count } else { count.wrapping_neg() };
            self.buffers[(index % RECEIVES) as usize] = buffer;
            b.receive(&mut self.receives, &b.segment(buffer, LONGEST));
        }
    }

    fn run(mut self, operations: u64) {
        let (mut posted, mut completed) = (0, 0);
        for _ in 0..operations * 20 {
            while posted < operations.min(completed + DEPTH) {
                self.post(posted);
                posted += 1;
            }
            self.tick();
            self.receive();
            for cqe in self.link.a.completions() {
                assert_eq!(cqe.error(), OK, "request {completed}");
                let [here, there] = self.slots(completed);
                match self.pending.pop_front().unwrap() {
                    Expected::Nothing => {}
                    Expected::Here(data) => assert_eq!(self.link.a.read(here, data.len()), data),
                    Expected::There(data) => assert_eq!(self.link.b.read(there, data.len()), data),
                }
                completed += 1;
            }
            if completed == operations {
                break;
            }
        }
        self.link.run();
        self.receive();
        assert_eq!(completed, operations);
        assert!(self.unreceived.iter().all(VecDeque::is_empty));
        let words = self.link.b.read(self.words, 8 * STREAMS as usize);
        assert_eq!(words, self.values.map(u64::to_le_bytes).concat());
        assert!(self.link.a.nic.stats().rdma_retransmissions > operations / 100);
    }
}

fn over_seeds(service: QpService) {
    Soak::new(service, 0).run(100_000);
    (1..16).for_each(|seed| Soak::new(service, seed).run(4000));
}

#[test]
fn each_rc_operation_takes_effect_once_and_in_order() {
    over_seeds(QpService::RC);
}

#[test]
fn each_dc_operation_takes_effect_once_and_in_its_streams_order() {
    over_seeds(QpService::DCI);
}
