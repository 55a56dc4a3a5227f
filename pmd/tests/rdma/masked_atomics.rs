//! Masked atomics: every operation on 32 and 64 bits, held to the host's own arithmetic.

use cxpmd::rdma::{Access, AtomicOp, Completion, Region, Request};

use crate::rig::*;

const OPS: [AtomicOp; 5] =
    [AtomicOp::Add, AtomicOp::Swap, AtomicOp::And, AtomicOp::Or, AtomicOp::Xor];
/// So few that requests often meet in a word, or in its two halves.
const MEMORY: usize = 24;

/// Makes random atomic requests, and does to a copy what each should do to the target.
struct Mirror {
    random: fastrand::Rng,
    region: Region,
    memory: Vec<u8>,
    /// The old value that each request should give, by its tag.
    previous: Vec<u64>,
    completed: usize,
}

impl Mirror {
    fn new(net: &Net, seed: u64) -> Self {
        let region = net.b.rdma.create_region(MEMORY, Access::ATOMIC).unwrap();
        let (memory, random) = (pattern(seed, MEMORY), fastrand::Rng::with_seed(seed));
        region.write(0, &memory).unwrap();
        Self { random, region, memory, previous: Vec::new(), completed: 0 }
    }

    /// Any 12 in a row are each operation in each width.
    fn request(&mut self) -> Request<'static> {
        let tag = self.previous.len();
        let (len, op) = ([4, 8][tag % 2], OPS.get(tag / 2 % 6).copied());
        let offset = self.random.usize(..MEMORY / len) * len;
        let at = self.region.remote().range(offset as u64, len as u64).unwrap();
        let (place, mut word) = (&mut self.memory[offset..][..len], [0; 8]);
        word[..len].copy_from_slice(place);
        let (old, operand) = (u64::from_le_bytes(word), self.random.u64(..));
        // Half of the comparisons fail, by one bit.
        let expected = old ^ u64::from(self.random.bool()) << self.random.usize(..8 * len);
        let new = match op {
            Some(AtomicOp::Add) => old.wrapping_add(operand),
            Some(AtomicOp::And) => old & operand,
            Some(AtomicOp::Or) => old | operand,
            Some(AtomicOp::Xor) => old ^ operand,
            None if expected != old => old,
            _ => operand,
        };
        place.copy_from_slice(&new.to_le_bytes()[..len]);
        self.previous.push(old);
        let request = match (op, len) {
            (Some(op), 4) => Request::fetch_and_op32(at, op, operand as u32),
            (Some(op), _) => Request::fetch_and_op(at, op, operand),
            (None, 4) => Request::compare_and_swap32(at, expected as u32, operand as u32),
            (None, _) => Request::compare_and_swap(at, expected, operand),
        };
        if self.random.bool() { request.unsignalled() } else { request }.tag(tag as u64)
    }

    #[track_caller]
    fn check(&mut self, done: &Completion) {
        let due = (self.completed as u64, Ok(()), Some(self.previous[self.completed]));
        assert_eq!((done.tag, done.result, done.previous), due);
        self.completed += 1;
        if self.completed == self.previous.len() {
            assert_eq!(contents(&self.region), self.memory);
        }
    }
}

/// Fills the send queue, of `depth`, and empties it again, `rounds` times.
fn fill_and_drain(net: &Net, link: &mut Link, depth: usize, rounds: usize) {
    let mut mirror = Mirror::new(net, depth as u64);
    for _ in 0..rounds {
        (0..depth).for_each(|_| link.enqueue(mirror.request()).unwrap());
        link.ring_doorbell();
        (0..depth).for_each(|_| mirror.check(&net.until(|| link.poll())));
    }
}

fn of_depth(depth: usize) -> Settings {
    with(|settings: &mut Settings| settings.send.depth = depth)
}

#[test]
fn every_operation_works_in_both_widths_on_every_profile() {
    for options in ["", "profile=cx5", "profile=cx7", "profile=vf", "timing=irregular,seed=1"] {
        for depth in [1, 16] {
            on_both(options, &of_depth(depth), |net, link| fill_and_drain(net, link, depth, 60));
        }
    }
    // Its 8-byte results are big-endian too.
    let net = Net::new("profile=cx4lx");
    fill_and_drain(&net, &mut net.link(Transport::Rc), 128, 2);
    net.close();
}
