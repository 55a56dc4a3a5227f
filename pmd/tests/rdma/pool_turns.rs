//! What a pool's peers may do to each other: stall, die, or ask for too much.

use std::time::{Duration, Instant};

use cxpmd::rdma::{
    Access, DciConfig, DciPool, Dct, ErrorKind, Path, PeerCompletion, PeerId, ReceiveQueue,
    Refusal, Region, Request,
};
use cxpmd_prm::{Opcode, Status};

use crate::masked_atomics::Mirror;
use crate::rig::*;

/// A peer is stalled until it is given buffers.
struct Peer {
    id: PeerId,
    target: Option<Dct>,
    inbox: ReceiveQueue,
}

struct Bench {
    pool: DciPool,
    peers: Vec<Peer>,
    word: Region,
    net: Net,
}

impl Bench {
    fn new(options: &str, initiators: usize, depth: usize, peers: usize) -> Self {
        Self::with(options, initiators, &with(|dci: &mut DciConfig| dci.send.depth = depth), peers)
    }

    fn with(options: &str, initiators: usize, config: &DciConfig, peers: usize) -> Self {
        let net = Net::new(options);
        let mut pool = net.a.rdma.create_dci_pool(initiators, config).unwrap();
        let add = |_| {
            let inbox = net.b.receive_queue();
            let target = net.b.rdma.create_dct(&Default::default(), &inbox).unwrap();
            let address = net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
            Peer { id: pool.add_peer(&address), target: Some(target), inbox }
        };
        let peers = (0..peers).map(add).collect();
        Self { pool, peers, word: net.b.rdma.create_region(8, Access::ALL).unwrap(), net }
    }

    fn give_buffers(&mut self, peer: usize, count: usize) {
        for buffer in self.net.b.rdma.create_buffers(count, 64).unwrap() {
            self.peers[peer].inbox.post(buffer).unwrap();
        }
    }

    fn post(&mut self, peer: usize, request: Request<'_>) -> Result<(), Refusal> {
        self.pool.post(self.peers[peer].id, request).map_err(|refused| refused.reason)
    }

    fn send(&mut self, peer: usize, tag: u8) -> Result<(), Refusal> {
        self.post(peer, Request::send(&[tag]).tag(tag.into()))
    }

    /// Runs the models, in real time too since the control thread resets initiators.
    #[track_caller]
    fn until<T>(&mut self, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(outcome) = ready(self) {
                return outcome;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
            self.net.step(10 * TICK);
            std::thread::yield_now();
        }
    }

    #[track_caller]
    fn next(&mut self) -> PeerCompletion {
        self.until(|bench| bench.pool.poll())
    }

    /// The next completion's peer, tag and kind of error.
    #[track_caller]
    fn outcome(&mut self) -> (usize, u64, Option<ErrorKind>) {
        let PeerCompletion { peer, completion, .. } = self.next();
        (peer.index(), completion.tag, completion.result.err().map(|error| error.kind()))
    }

    /// Polls until the peers have said that they have no buffer so many times more.
    fn stall_for(&mut self, refusals: u64) {
        let enough = self.net.a.counter("rnr_nak_retry_err") + refusals;
        self.until(|bench| {
            assert!(bench.pool.poll().is_none());
            (bench.net.a.counter("rnr_nak_retry_err") >= enough).then_some(())
        });
    }

    fn received(&mut self, peer: usize) -> Vec<u8> {
        self.net.settle();
        std::iter::from_fn(|| self.peers[peer].inbox.poll()).map(|got| got.buffer[0]).collect()
    }
}

#[test]
fn healthy_peers_go_on_however_many_initiators_stalled_peers_hold() {
    for (initiators, stalled) in [(4, 1), (4, 4), (2, 9), (1, 1), (1, 3)] {
        let mut bench = Bench::new("", initiators, 4, stalled + 5);
        let healthy = stalled..stalled + 5;
        // They take all the room that they can get.
        let taken: Vec<_> = (0..stalled)
            .map(|peer| (0..).take_while(|&tag| bench.send(peer, tag).is_ok()).count())
            .collect();
        healthy.clone().for_each(|peer| bench.give_buffers(peer, 3));
        for round in 0..3 {
            healthy.clone().for_each(|peer| bench.send(peer, round).unwrap());
            let mut seen: Vec<_> = healthy.clone().map(|_| bench.outcome()).collect();
            seen.sort_by_key(|outcome| outcome.0);
            assert!(seen.into_iter().eq(healthy.clone().map(|peer| (peer, round.into(), None))));
        }
        bench.pool.check().unwrap();

        (0..stalled).for_each(|peer| bench.give_buffers(peer, 8));
        (0..taken.iter().sum()).for_each(|_| assert_eq!(bench.outcome().2, None));
        for (peer, count) in taken.into_iter().enumerate() {
            assert!(count > 0 && bench.received(peer).into_iter().eq(0..count as u8));
        }
    }
}

#[test]
fn a_dead_peer_flushes_only_its_own_requests() {
    let mut bench = Bench::new("", 2, 128, 5);
    (0..5).for_each(|peer| bench.give_buffers(peer, 3));
    bench.peers[0].target = None;
    (0..15).for_each(|turn| bench.send(turn % 5, turn as u8 / 5).unwrap());
    let mut seen = [(); 15].map(|()| bench.outcome());
    seen.sort_by_key(|outcome| outcome.0);
    let (first, rest) = (Some(ErrorKind::RetriesExceeded), Some(ErrorKind::Flushed));
    assert_eq!(seen[..3], [(0, 0, first), (0, 1, rest), (0, 2, rest)]);
    assert!((3..15).all(|at| seen[at] == (at / 3, at as u64 % 3, None)), "{seen:?}");
}

#[test]
fn requests_behind_a_stalled_one_take_effect_once_and_in_order() {
    let mut bench = Bench::new("timing=irregular,seed=3", 2, 16, 1);
    let word = bench.word.remote();
    for round in 0..4 {
        let message = bench.net.a.buffer(&[round as u8; 50]);
        bench.post(0, Request::send(message)).unwrap();
        bench.post(0, Request::fetch_and_add(word, 1)).unwrap();
    }
    for round in 0..4 {
        // Each initiator gives up after seven.
        bench.stall_for(20);
        assert_eq!(bench.word.load(0), Ok(round));
        bench.give_buffers(0, 1);
        let [sent, added] = [(); 2].map(|()| bench.next().completion);
        assert_eq!((sent.result, &*sent.buffer.unwrap()), (Ok(()), &[round as u8; 50][..]));
        assert_eq!(added.previous, Some(round));
    }
    assert_eq!((bench.received(0), bench.word.load(0)), (vec![0, 1, 2, 3], Ok(4)));
}

#[test]
fn every_kind_of_request_survives_being_taken_back() {
    let mut bench = Bench::new("", 1, 8, 1);
    let (near, far) = (&bench.net.a, &bench.net.b);
    let region = far.rdma.create_region(64, Access::ALL).unwrap();
    let (at, inlined) = (region.remote(), pattern(1, 64));
    let (mut chain, into) = (near.buffer(&[1; 10]), near.buffer(&[0; 8]));
    chain.chain(near.buffer(&[2; 20]));
    let requests = [
        Request::send_with_immediate(&inlined[..], 77),
        Request::write_with_immediate(chain, at.at(8), 78),
        Request::compare_and_swap(at, 0, 5),
        Request::read(into, at).fence(),
        Request::send(&[]),
    ];
    for (tag, request) in (0..).zip(requests) {
        bench.post(0, request.tag(tag)).unwrap();
    }
    bench.stall_for(20);
    bench.give_buffers(0, 3);
    let done = [(); 5].map(|()| bench.next().completion);
    assert!((0..).zip(&done).all(|(tag, done)| done.tag == tag && done.result.is_ok()));
    assert_eq!(done[2].previous, Some(0));
    assert_eq!(**done[3].buffer.as_ref().unwrap(), 5u64.to_ne_bytes());
    assert_eq!(contents(&region)[8..38], joined(done[1].buffer.as_ref().unwrap()));
    let arrived = [(); 3].map(|()| bench.until(|bench| bench.peers[0].inbox.poll()));
    assert_eq!(*arrived[0].buffer, inlined);
    assert_eq!(
        arrived.map(|it| (it.len, it.immediate)),
        [(64, Some(77)), (30, Some(78)), (0, None)]
    );
}

#[test]
fn masked_atomics_survive_the_backlog_and_being_taken_back() {
    // The smallest WQEs and backlog entries that a pool can have.
    let config = with(|dci: &mut DciConfig| {
        (dci.send.depth, dci.send.max_inline, dci.send.max_segments) = (32, 0, 1);
    });
    let mut bench = Bench::with("", 1, &config, 2);
    let mut mirrors = [1, 2].map(|seed| Mirror::new(&bench.net, seed));
    // The first peer stalls on the only initiator, and the second's requests wait in the backlog.
    bench.post(0, Request::send(&[])).unwrap();
    for peer in [0, 1].repeat(12) {
        bench.post(peer, mirrors[peer].request()).unwrap();
    }
    (0..12).for_each(|_| mirrors[1].check(&bench.next().completion));
    bench.stall_for(20);
    bench.give_buffers(0, 1);
    assert_eq!(bench.outcome(), (0, 0, None));
    (0..12).for_each(|_| mirrors[0].check(&bench.next().completion));
}

#[test]
fn a_batch_that_is_cancelled_before_its_doorbell_never_starts() {
    let mut bench = Bench::new("", 1, 8, 1);
    let (peer, word) = (bench.peers[0].id, bench.word.remote());
    bench.pool.enqueue(peer, Request::fetch_and_add(word, 1)).unwrap();
    bench.pool.cancel(peer).unwrap();
    let ended = bench.until(|bench| {
        bench.pool.ring_doorbell();
        bench.pool.poll()
    });
    ended.completion.result.unwrap_err();
    bench.post(0, Request::fetch_and_add(word, 10)).unwrap();
    assert_eq!((bench.next().completion.previous, bench.word.load(0)), (Some(0), Ok(10)));
}

#[test]
fn posting_also_starts_what_was_enqueued_for_any_peer() {
    for posted_to in 0..2 {
        let mut bench = Bench::new("", 2, 8, 2);
        let add = |addend| Request::fetch_and_add(bench.word.remote(), addend);
        let (enqueued, posted) = (add(1), add(10));
        bench.pool.enqueue(bench.peers[0].id, enqueued).unwrap();
        bench.net.settle();
        assert_eq!(bench.word.load(0), Ok(0));
        bench.post(posted_to, posted).unwrap();
        bench.net.settle();
        assert_eq!(bench.word.load(0), Ok(11));
    }
}

#[test]
fn a_peer_that_always_has_more_to_send_does_not_keep_the_initiator() {
    let mut bench = Bench::new("", 1, 8, 4);
    let (word, mut served) = (bench.word.remote(), [0u32; 4]);
    for _ in 0..800 {
        for peer in 0..4 {
            while bench.post(peer, Request::write(&[1], word)).is_ok() {}
        }
        served[bench.outcome().0] += 1;
    }
    assert!(served.iter().all(|&count| count >= 100), "{served:?}");
}

#[test]
fn it_takes_its_depth_for_a_peer_and_that_much_for_each_initiator() {
    for peers in [3, 4, 24] {
        let mut bench = Bench::new("", 3, 8, peers);
        (0..24).for_each(|turn| bench.send(turn % peers, 0).unwrap());
        assert_eq!(bench.pool.outstanding(), 24);
    }
    let mut bench = Bench::new("", 3, 8, 1);
    assert_eq!((0..).take_while(|_| bench.send(0, 0).is_ok()).count(), 8);
    assert_eq!(bench.send(0, 0), Err(Refusal::Full));
}

#[test]
fn a_peer_can_be_cancelled_or_removed_wherever_its_requests_are() {
    use ErrorKind::{Cancelled, Flushed};
    for removes in [false, true] {
        // Peer 0 has the initiator, and would keep it for ever. Peer 1 waits for it.
        let config = with(|dci: &mut DciConfig| dci.retries.timeout = 0);
        let mut bench = Bench::with("", 1, &config, 3);
        bench.peers[0].target = None;
        bench.give_buffers(2, 1);
        for (peer, tag) in [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0)] {
            bench.post(peer, Request::send(bench.net.a.buffer(&[tag])).tag(tag.into())).unwrap();
        }
        let end = if removes { DciPool::remove_peer } else { DciPool::cancel };
        let refusal = if removes { Refusal::NoSuchPeer } else { Refusal::Recovering };
        for (peer, first) in [(1, Cancelled), (0, Flushed)] {
            end(&mut bench.pool, bench.peers[peer].id).unwrap();
            assert_eq!(bench.send(peer, 9), Err(refusal));
            for (tag, kind) in [(0, first), (1, Cancelled)] {
                let PeerCompletion { peer: id, completion, culprit, .. } = bench.next();
                assert_eq!((id, culprit), (bench.peers[peer].id, None));
                assert_eq!(completion.result.unwrap_err().kind(), kind);
                assert_eq!((completion.tag, &*completion.buffer.unwrap()), (tag, &[tag as u8][..]));
            }
        }
        assert_eq!(bench.outcome(), (2, 0, None));
        bench.give_buffers(1, 4);
        if !removes {
            bench.send(1, 7).unwrap();
            assert_eq!(bench.outcome(), (1, 7, None));
        }
        assert_eq!(bench.received(1), if removes { vec![] } else { vec![7] });
    }
}

#[test]
fn a_removed_peer_keeps_its_place_until_its_last_completion() {
    let mut bench = Bench::new("", 1, 8, 1);
    let (old, target) = (bench.peers[0].id, bench.peers[0].target.as_ref().unwrap().endpoint());
    let address = bench.net.a.rdma.address_handle(&target, &Path::default()).unwrap();
    bench.send(0, 0).unwrap();
    bench.stall_for(20);
    assert!(bench.pool.is_stalled(old));
    bench.pool.remove_peer(old).unwrap();
    assert_eq!(bench.pool.add_peer(&address).index(), 1);
    assert_eq!(bench.next().peer, old);
    assert_eq!((bench.pool.add_peer(&address).index(), bench.pool.outstanding()), (0, 0));
}

#[test]
fn a_stalled_peer_beyond_the_most_that_are_waited_for_fails_and_leaves_room() {
    const MOST: usize = 1024;
    let mut bench = Bench::new("", 64, 1, 2);
    let silent = bench.peers[0].target.as_ref().unwrap().endpoint();
    let address = bench.net.a.rdma.address_handle(&silent, &Path::default()).unwrap();
    let pool = &mut bench.pool;
    let stalled: Vec<_> = std::iter::repeat_with(|| {
        let peer = pool.add_peer(&address);
        pool.post(peer, Request::send(&[0])).ok().map(|()| peer)
    })
    .map_while(|taken| taken)
    .collect();
    for _ in MOST..stalled.len() {
        assert_eq!(bench.outcome().2, Some(ErrorKind::RnrRetriesExceeded));
    }
    assert_eq!(stalled.iter().filter(|&&peer| bench.pool.is_stalled(peer)).count(), MOST);
    bench.give_buffers(1, 1);
    bench.send(1, 5).unwrap();
    assert_eq!(bench.outcome(), (1, 5, None));
}

#[test]
fn a_pool_with_no_initiator_left_ends_every_request() {
    // With no answer and no timeout, the card never lets go of the first request.
    let config = with(|dci: &mut DciConfig| dci.retries.timeout = 0);
    let mut bench = Bench::with("", 1, &config, 2);
    bench.peers[0].target = None;
    bench.net.a.model.fail_command(Opcode::TO_RST_QP, Status::INT_ERR);
    for peer in 0..2 {
        bench.post(peer, Request::send(bench.net.a.buffer(&[1]))).unwrap();
    }
    bench.pool.cancel(bench.peers[0].id).unwrap();
    let seen = [(); 2].map(|()| bench.next().completion);
    let seen = seen.map(|done| (done.result.unwrap_err().kind(), done.buffer.is_some()));
    assert_eq!(seen, [(ErrorKind::Flushed, false), (ErrorKind::Cancelled, true)]);
    assert_eq!((bench.send(1, 0), bench.pool.outstanding()), (Err(Refusal::Failed), 0));
    assert_fails(bench.pool.check(), "could not be reset");
}

/// Each peer's messages are numbered, so that one that is lost, repeated or late shows.
#[test]
fn whatever_peers_do_each_request_ends_once_and_each_success_arrives_once_in_order() {
    const PEERS: usize = 6;
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let loss = if seed % 3 == 2 { 0.02 } else { 0.0 };
        let options = format!("timing=irregular,seed={seed},loss={loss}");
        let mut bench = Bench::new(&options, 1 + seed as usize % 4, 4, PEERS);
        let (mut posted, mut ended) = ([0u8; PEERS], [const { Vec::new() }; PEERS]);
        let mut note = |done: PeerCompletion| {
            let ended: &mut Vec<_> = &mut ended[done.peer.index()];
            assert_eq!(done.completion.tag, ended.len() as u64, "seed {seed}");
            ended.push(done.completion.result.err().map(|error| error.kind()));
        };
        for _ in 0..600 {
            let peer = random.usize(..PEERS);
            match random.u8(..100) {
                0..40 => posted[peer] += u8::from(bench.send(peer, posted[peer]).is_ok()),
                40..50 => bench.give_buffers(peer, 1),
                // The last peer is never cancelled, and so must never fail.
                50..53 if peer < PEERS - 1 => bench.pool.cancel(bench.peers[peer].id).unwrap(),
                _ => {
                    (0..random.u8(..20)).for_each(|_| bench.net.step(10 * TICK));
                    std::iter::from_fn(|| bench.pool.poll()).for_each(&mut note);
                    std::thread::sleep(Duration::from_micros(200));
                }
            }
        }
        (0..PEERS).for_each(|peer| bench.give_buffers(peer, 8));
        while bench.pool.outstanding() > 0 {
            note(bench.next());
        }
        assert!(ended[PEERS - 1].iter().all(Option::is_none), "seed {seed}");
        for (peer, ended) in ended.into_iter().enumerate() {
            let received = bench.received(peer);
            assert!(
                ended.len() == usize::from(posted[peer]) && received.is_sorted_by(|a, b| a < b)
            );
            for (tag, error) in (0..).zip(ended) {
                let is_known = error != Some(ErrorKind::Flushed);
                assert!(!is_known || received.contains(&tag) == error.is_none(), "seed {seed}");
            }
        }
    }
}
