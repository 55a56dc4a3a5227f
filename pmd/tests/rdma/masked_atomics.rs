//! Masked atomics: every operation on 32 and 64 bits, held to the host's own arithmetic.

use cxpmd::emu::{Pace, wire};
use cxpmd::rdma::{
    Access, AtomicOp, Completion, ErrorKind, Operation, Refusal, Region, Remote, Request,
};

use crate::rig::*;
use crate::shared_cq::Hub;

const OPS: [AtomicOp; 5] =
    [AtomicOp::Add, AtomicOp::Swap, AtomicOp::And, AtomicOp::Or, AtomicOp::Xor];
/// So few that requests often meet in a word, or in its two halves.
const MEMORY: usize = 24;

/// Makes random atomic requests, and does to a copy what each should do to the target.
pub struct Mirror {
    random: fastrand::Rng,
    region: Region,
    memory: Vec<u8>,
    /// The old value that each request should give, by its tag.
    previous: Vec<u64>,
    completed: usize,
}

impl Mirror {
    pub fn new(net: &Net, seed: u64) -> Self {
        let region = net.b.rdma.create_region(MEMORY, Access::ATOMIC).unwrap();
        let (memory, random) = (pattern(seed, MEMORY), fastrand::Rng::with_seed(seed));
        region.write(0, &memory).unwrap();
        Self { random, region, memory, previous: Vec::new(), completed: 0 }
    }

    /// Any 12 in a row are each operation in each width.
    pub fn request(&mut self) -> Request<'static> {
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
    pub fn check(&mut self, done: &Completion) {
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

#[test]
fn each_takes_effect_once_on_a_wire_that_loses_reorders_and_repeats() {
    for transport in TRANSPORTS {
        let options = [1, 2].map(|seed| format!("loss=0.03,reorder=0.03,dup=0.03,seed={seed}"));
        let net = Net::on_wires([&options[0], &options[1]], wire::pair(), Pace::Stepped);
        let mut settings = of_depth(32);
        settings.retries.timeout = 8;
        fill_and_drain(&net, &mut net.link_with(transport, &settings), 32, 100);
        assert_eq!(net.b.counter("rx_atomic_requests"), 3200);
        assert!(net.b.counter("duplicate_request") > 0);
    }
}

#[test]
fn cards_of_either_byte_order_serve_each_other() {
    for profiles in [["profile=cx4lx", "profile=cx7"], ["profile=cx7", "profile=cx4lx"]] {
        let net = Net::on_wires(profiles, wire::pair(), Pace::Stepped);
        fill_and_drain(&net, &mut net.link(Transport::Rc), 24, 1);
    }
}

#[test]
fn members_of_a_completion_queue_get_their_own_results() {
    let net = Net::new("");
    let mut hub = Hub::new(&net, 32);
    let members = TRANSPORTS.map(|transport| hub.add(transport, 16));
    let mut mirrors = [1, 2].map(|seed| Mirror::new(&net, seed));
    for _ in 0..5 {
        for id in members.repeat(16) {
            hub.try_post(id, mirrors[id.index()].request()).unwrap();
        }
        for _ in 0..32 {
            let done = net.until(|| hub.cq.poll());
            mirrors[done.member.index()].check(&done.completion);
        }
    }
}

#[test]
fn a_completion_names_the_operation_that_the_card_did() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(8, Access::ATOMIC).unwrap();
        for op in OPS {
            let is_sum = matches!(op, AtomicOp::Add | AtomicOp::Xor);
            let due = if is_sum { Operation::FetchAndAdd } else { Operation::CompareAndSwap };
            let at = region.remote();
            for request in [Request::fetch_and_op(at, op, 1), Request::fetch_and_op32(at, op, 1)] {
                assert_eq!(link.succeed(net, request).operation, due, "{op:?}");
            }
        }
    });
}

#[test]
fn a_word_must_be_aligned_to_its_size_and_inside_the_remote() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(12, Access::ATOMIC).unwrap();
        let (at, swap) = (region.remote(), AtomicOp::Swap);
        let short = at.range(8, 3).unwrap();
        for (request, reason) in [
            (Request::fetch_and_op32(at.at(2), swap, 1), Refusal::Misaligned),
            (Request::compare_and_swap32(at.at(1), 0, 1), Refusal::Misaligned),
            (Request::fetch_and_op(at.at(4), swap, 1), Refusal::Misaligned),
            (Request::fetch_and_op(at.at(8), swap, 1), Refusal::PastRemoteEnd),
            (Request::fetch_and_op32(short, swap, 1), Refusal::PastRemoteEnd),
        ] {
            assert_eq!(link.refusal(request), reason);
        }
        // The last 4 bytes of the key.
        link.succeed(net, Request::fetch_and_op32(at.at(8), swap, u32::MAX));
        assert_eq!(contents(&region), [0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255]);
    });
}

#[test]
fn the_peer_checks_the_keys_bounds_and_rights() {
    for (access, offset) in [(Access::ATOMIC, 8), (Access::READ | Access::WRITE, 0)] {
        on_both("", &Settings::default(), |net, link| {
            let region = net.b.rdma.create_region(11, access).unwrap();
            let at = Remote::new(region.remote().address() + offset, 4, region.remote().key());
            let done = link.run(net, Request::fetch_and_op32(at, AtomicOp::Or, u32::MAX));
            assert_eq!(done.result.unwrap_err().kind(), ErrorKind::RemoteAccess);
            assert_eq!((done.previous, contents(&region)), (None, vec![0; 11]));
        });
    }
}

#[test]
fn only_an_rc_queue_with_the_smallest_wqes_has_no_room_for_64_bit_masks() {
    let net = Net::new("");
    let region = net.b.rdma.create_region(8, Access::ATOMIC).unwrap();
    let link = |transport, max_inline, max_segments| {
        let mut settings = of_depth(4);
        (settings.send.max_inline, settings.send.max_segments) = (max_inline, max_segments);
        net.link_with(transport, &settings)
    };
    let mut narrow = link(Transport::Rc, 28, 2);
    for op in OPS {
        let wide = Request::fetch_and_op(region.remote(), op, 1);
        match op {
            AtomicOp::Add | AtomicOp::Xor => drop(narrow.succeed(&net, wide)),
            _ => assert_eq!(narrow.refusal(wide), Refusal::NoRoomForMasks),
        }
        narrow.succeed(&net, Request::fetch_and_op32(region.remote(), op, 1));
    }
    for mut link in
        [link(Transport::Rc, 0, 3), link(Transport::Rc, 29, 1), link(Transport::Dc, 0, 1)]
    {
        fill_and_drain(&net, &mut link, 4, 12);
    }
}

#[test]
fn a_card_without_them_refuses_all_but_the_64_bit_sum() {
    on_both("profile=cx6dx-no-masked-atomics", &Settings::default(), |net, link| {
        let limits = net.a.rdma.limits();
        assert!(!limits.rc.masked_atomics && !limits.dci.unwrap().masked_atomics);
        let region = net.b.rdma.create_region(8, Access::ATOMIC).unwrap();
        let at = region.remote();
        let narrow = OPS.map(|op| Request::fetch_and_op32(at, op, 1));
        let wide = OPS[1..].iter().map(|&op| Request::fetch_and_op(at, op, 1));
        for request in wide.chain(narrow).chain([Request::compare_and_swap32(at, 0, 1)]) {
            let error = cxpmd::Error::from(link.enqueue(request).unwrap_err());
            assert_eq!(error.kind(), cxpmd::error::ErrorKind::Unsupported);
            assert_fails::<()>(Err(error), "no masked atomics");
        }
        link.succeed(net, Request::fetch_and_op(at, AtomicOp::Add, 7));
        assert_eq!(region.load(0), Ok(7));
    });
}

#[test]
fn a_peer_without_them_fails_the_request() {
    for transport in TRANSPORTS {
        let profiles = ["", "profile=cx6dx-no-masked-atomics"];
        let net = Net::on_wires(profiles, wire::pair(), Pace::Stepped);
        let region = net.b.rdma.create_region(8, Access::ATOMIC).unwrap();
        let swap = Request::fetch_and_op(region.remote(), AtomicOp::Swap, 1);
        let error = net.link(transport).run(&net, swap).result.unwrap_err();
        assert_eq!((error.kind(), region.load(0)), (ErrorKind::RemoteInvalidRequest, Ok(0)));
    }
}
