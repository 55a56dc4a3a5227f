//! On a wire that loses, reorders and repeats packets, each request takes effect once and in order.

use std::collections::VecDeque;

use cxpmd::rdma::{Access, Buffer, Region, Request};

use crate::rig::*;

const OPERATIONS: u64 = 100_000;
const MEMORY: usize = 16_384;
const LONGEST: usize = 3000;
const DEPTH: usize = 32;

enum Outcome {
    Nothing,
    Bytes(Vec<u8>),
    Word(u64),
}

/// Runs random requests, and beside them does to a copy what each should do to the target.
struct Mirror {
    random: fastrand::Rng,
    region: Region,
    memory: Vec<u8>,
    spare: Vec<Buffer>,
    outcomes: VecDeque<Outcome>,
    messages: VecDeque<(Vec<u8>, u32)>,
    /// A read may see later writes unless they are fenced, and a repeated read may see any.
    has_read: bool,
}

impl Mirror {
    fn next_request(&mut self, number: u64) -> Request<'static> {
        let len = if self.random.u8(..8) == 0 {
            self.random.usize(..=LONGEST)
        } else {
            self.random.usize(..200)
        };
        let offset = self.random.usize(..MEMORY - LONGEST) & !7;
        let (at, kind) = (self.region.remote().at(offset as u64), self.random.u8(..6));
        let word = u64::from_ne_bytes(self.memory[offset..][..8].try_into().unwrap());
        let (bytes, operand) = (pattern(number, len), self.random.u64(..));
        let mut buffer = || {
            let mut buffer = self.spare.pop().unwrap();
            buffer.assign(&bytes).unwrap();
            buffer
        };
        let (request, outcome, written) = match kind {
            0 => {
                self.messages.push_back((bytes.clone(), number as u32));
                (
                    Request::send_with_immediate(buffer(), number as u32),
                    Outcome::Nothing,
                    Vec::new(),
                )
            }
            1 => (Request::write(buffer(), at), Outcome::Nothing, bytes),
            2 => {
                self.messages.push_back((Vec::new(), number as u32));
                (
                    Request::write_with_immediate(buffer(), at, number as u32),
                    Outcome::Nothing,
                    bytes,
                )
            }
            3 => (
                Request::read(buffer(), at),
                Outcome::Bytes(self.memory[offset..][..len].to_vec()),
                Vec::new(),
            ),
            4 => {
                let sum = word.wrapping_add(operand).to_ne_bytes().to_vec();
                (Request::fetch_and_add(at, operand), Outcome::Word(word), sum)
            }
            _ => (
                Request::compare_and_swap(at, word, operand),
                Outcome::Word(word),
                operand.to_ne_bytes().to_vec(),
            ),
        };
        self.memory[offset..][..written.len()].copy_from_slice(&written);
        self.outcomes.push_back(outcome);
        let is_fenced = self.has_read && !written.is_empty();
        self.has_read = kind == 3 || self.has_read && !is_fenced;
        let request = if is_fenced { request.fence() } else { request };
        if number + 1 < OPERATIONS && self.random.bool() { request.unsignalled() } else { request }
            .tag(number)
    }
}

fn run(transport: Transport, seed: u64, operations: u64) {
    let timing = if seed.is_multiple_of(2) { "prompt" } else { "irregular" };
    let options = |seed| format!("loss=0.01,reorder=0.01,dup=0.01,timing={timing},seed={seed}");
    let net = Net::on_wires(
        [&options(seed), &options(seed + 1000)],
        cxpmd::emu::wire::pair(),
        cxpmd::emu::Pace::Stepped,
    );
    let settings = with(|settings: &mut Settings| {
        (settings.send.depth, settings.retries.timeout) = (DEPTH, 10)
    });
    let mut link = net.link_with(transport, &settings);
    // Too few, so that the receiver is sometimes not ready.
    net.b
        .rdma
        .create_buffers(6, LONGEST)
        .unwrap()
        .into_iter()
        .for_each(|buffer| link.inbox.post(buffer).unwrap());
    let mut mirror = Mirror {
        random: fastrand::Rng::with_seed(seed),
        region: net.b.rdma.create_region(MEMORY, Access::ALL).unwrap(),
        memory: vec![0; MEMORY],
        spare: net.a.rdma.create_buffers(DEPTH, LONGEST).unwrap(),
        outcomes: VecDeque::new(),
        messages: VecDeque::new(),
        has_read: false,
    };
    let (mut posted, mut completed) = (OPERATIONS - operations, OPERATIONS - operations);
    let mut idle_steps = 0;
    while completed < OPERATIONS || !mirror.messages.is_empty() {
        while posted < OPERATIONS && mirror.outcomes.len() < DEPTH {
            link.enqueue(mirror.next_request(posted)).unwrap();
            posted += 1;
        }
        link.ring_doorbell();
        net.step(TICK * 10);
        idle_steps += 1;
        assert!(idle_steps < 100_000, "seed {seed} is stuck at request {completed}");
        while let Some(done) = link.poll() {
            assert_eq!((done.tag, done.result), (completed, Ok(())), "seed {seed}");
            let is_right = match mirror.outcomes.pop_front().unwrap() {
                Outcome::Nothing => true,
                Outcome::Bytes(bytes) => done.buffer.as_deref() == Some(&bytes),
                Outcome::Word(word) => done.previous == Some(word),
            };
            assert!(is_right, "seed {seed}: {done:?}");
            mirror.spare.extend(done.buffer);
            (completed, idle_steps) = (completed + 1, 0);
        }
        while let Some(arrival) = link.inbox.poll() {
            let (bytes, number) = mirror.messages.pop_front().unwrap();
            assert!(
                arrival.immediate == Some(number) && *arrival.buffer == bytes,
                "seed {seed}: {arrival:?}"
            );
            link.inbox.post(arrival.buffer).unwrap();
        }
    }
    net.settle();
    assert!(
        link.inbox.poll().is_none() && contents(&mirror.region) == mirror.memory,
        "seed {seed}"
    );
    for (node, name) in
        [(&net.a, "packet_seq_err"), (&net.b, "out_of_sequence"), (&net.b, "duplicate_request")]
    {
        assert!(node.counter(name) > 0, "the wire caused no {name}");
    }
}

/// One long run and several short ones, or as many long ones as `CXPMD_TEST_SEEDS` says.
fn run_seeds(transport: Transport) {
    match std::env::var("CXPMD_TEST_SEEDS") {
        Ok(seeds) => (0..seeds.parse().unwrap()).for_each(|seed| run(transport, seed, OPERATIONS)),
        Err(_) => {
            (0..12).for_each(|seed| run(transport, seed, if seed < 2 { OPERATIONS } else { 5000 }))
        }
    }
}

#[test]
fn rc_requests_take_effect_once_and_in_order() {
    run_seeds(Transport::Rc);
}

#[test]
fn dc_requests_take_effect_once_and_in_order() {
    run_seeds(Transport::Dc);
}
