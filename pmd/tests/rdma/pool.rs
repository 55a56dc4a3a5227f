//! A pool of DC initiators among many peers.

use std::time::{Duration, Instant};

use cxpmd::rdma::{
    Access, DciConfig, DciPool, Dct, DctConfig, ErrorKind, Path, PeerCompletion, PeerId, Refusal,
    Region, Request,
};
use cxpmd_prm::{Opcode, Status};

use crate::rig::*;

struct Bench {
    pool: DciPool,
    peers: Vec<PeerId>,
    targets: Vec<Option<Dct>>,
    /// A word for each peer.
    words: Region,
    net: Net,
}

impl Bench {
    fn new(options: &str, initiators: usize, peers: usize, config: &DciConfig) -> Self {
        let net = Net::new(options);
        let (mut pool, inbox) =
            (net.a.rdma.create_dci_pool(initiators, config).unwrap(), net.b.receive_queue());
        let words = net.b.rdma.create_region(peers * 8, Access::ALL).unwrap();
        let add = |_| {
            let target = net.b.rdma.create_dct(&DctConfig::default(), &inbox).unwrap();
            let address = net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
            (pool.add_peer(&address), Some(target))
        };
        let (peers, targets) = (0..peers).map(add).unzip();
        Self { pool, peers, targets, words, net }
    }

    /// Adds one to a peer's word.
    fn bump(&mut self, peer: usize, tag: u64) -> Result<(), Refusal> {
        let request = Request::fetch_and_add(self.words.remote().at(peer as u64 * 8), 1).tag(tag);
        self.pool.post(self.peers[peer], request).map_err(|refused| refused.reason)
    }

    fn next(&mut self) -> PeerCompletion {
        self.net.until(|| self.pool.poll())
    }

    /// Polls while the control thread resets initiators.
    fn wait_for(&mut self, done: impl Fn(&DciPool) -> bool) {
        let start = Instant::now();
        while !done(&self.pool) {
            assert!(self.pool.poll().is_none() && start.elapsed() < Duration::from_secs(60));
            self.net.step(TICK);
            std::thread::yield_now();
        }
    }

    /// Has each peer of `turns` bumped, and checks that each peer's requests took effect in order.
    fn bump_all(&mut self, turns: impl Iterator<Item = usize>) {
        let word = |peer: usize| self.words.load(peer * 8).unwrap();
        let mut counts: Vec<_> = (0..self.peers.len()).map(word).collect();
        let check = |done: PeerCompletion| {
            assert_eq!(done.completion.previous, Some(done.completion.tag), "{done:?}");
        };
        for peer in turns {
            while let Err(refusal) = self.bump(peer, counts[peer]) {
                assert_eq!(refusal, Refusal::Full);
                check(self.next());
            }
            counts[peer] += 1;
        }
        while self.pool.outstanding() > 0 {
            check(self.next());
        }
        assert!((0..).zip(counts).all(|(peer, count)| self.words.load(peer * 8) == Ok(count)));
    }
}

fn hasty(streams: usize, errored: usize) -> DciConfig {
    with(|dci: &mut DciConfig| {
        (dci.retries, dci.streams, dci.errored_streams) = (impatient(), streams, errored)
    })
}

#[test]
fn eight_initiators_reach_ten_thousand_targets() {
    let mut bench = Bench::new("", 8, 10_000, &DciConfig::default());
    bench.bump_all((0..10_000).chain(0..10_000));
    assert!(bench.net.b.counter("rx_dct_connect") >= 10_000);
    assert_eq!(bench.net.b.counter("rx_atomic_requests"), 20_000);
}

#[test]
fn each_peers_requests_keep_their_order_however_late_the_card_is() {
    for (seed, streams) in [(1, 1), (2, 4)] {
        let config = with(|dci: &mut DciConfig| (dci.send.depth, dci.streams) = (8, streams));
        let mut bench = Bench::new(&format!("timing=irregular,seed={seed}"), 3, 7, &config);
        let mut random = fastrand::Rng::with_seed(seed);
        bench.bump_all((0..3000).map(|_| random.usize(..7)));
    }
}

#[test]
fn a_dead_peer_fails_by_name_and_its_flushed_requests_name_it_too() {
    let mut bench = Bench::new("", 1, 3, &hasty(1, 1));
    let dead = bench.peers[1];
    bench.targets[1] = None;
    for round in 0..2 {
        [0, 1, 2, 1].into_iter().zip(0..).for_each(|(peer, tag)| bench.bump(peer, tag).unwrap());
        let seen = [(); 4].map(|()| bench.next()).map(|done| {
            (
                done.peer.index(),
                done.completion.result.err().map(|error| error.kind()),
                done.culprit,
            )
        });
        let failed = (1, Some(ErrorKind::RetriesExceeded), None);
        let flushed = (1, Some(ErrorKind::Flushed), Some(dead));
        assert_eq!(seen, [(0, None, None), failed, flushed, (2, None, None)], "round {round}");
        assert!(bench.pool.is_down(dead) && !bench.pool.is_down(bench.peers[2]));
        assert_eq!(bench.bump(1, 0), Err(Refusal::PeerDown));
        bench.bump_all([0, 2, 2].into_iter());
        bench.pool.revive(dead).unwrap();
    }
}

#[test]
fn peers_on_other_initiators_or_streams_are_untouched_by_a_dead_one() {
    for (initiators, config) in [(2, hasty(1, 1)), (1, hasty(2, 2))] {
        let mut bench = Bench::new("", initiators, 2, &config);
        bench.targets[0] = None;
        [0, 1, 0, 1].into_iter().for_each(|peer| bench.bump(peer, 0).unwrap());
        for done in [(); 4].map(|()| bench.next()) {
            assert_eq!(done.completion.result.is_ok(), done.peer == bench.peers[1], "{done:?}");
        }
        bench.wait_for(|pool| pool.working() == initiators);
        bench.bump_all([1; 5].into_iter());
    }
}

#[test]
fn an_initiator_that_cannot_be_reset_is_reported_and_the_others_go_on() {
    let mut bench = Bench::new("", 2, 2, &hasty(1, 1));
    bench.targets[0] = None;
    bench.net.a.model.fail_command(Opcode::INIT2RTR_QP, Status::INT_ERR);
    bench.bump(0, 0).unwrap();
    bench.next().completion.result.unwrap_err();
    bench.wait_for(|pool| pool.check().is_err());
    assert_fails(bench.pool.check(), "could not be reset: INIT2RTR_QP");
    bench.bump_all([1; 300].into_iter());
    assert_eq!(bench.pool.working(), 1);
}

#[test]
fn a_removed_peers_name_never_reaches_its_successor() {
    let mut bench = Bench::new("", 1, 1, &DciConfig::default());
    let old = bench.peers[0];
    bench.bump(0, 0).unwrap();
    bench.next();
    bench.pool.remove_peer(old).unwrap();
    let target = bench.targets[0].as_ref().unwrap().endpoint();
    let new =
        bench.pool.add_peer(&bench.net.a.rdma.address_handle(&target, &Path::default()).unwrap());
    assert!(new.index() == old.index() && new != old);
    assert_eq!(bench.bump(0, 0), Err(Refusal::NoSuchPeer));
    for refused in [DciPool::revive, DciPool::cancel, DciPool::remove_peer] {
        assert_fails(refused(&mut bench.pool, old), "no such peer");
    }
}
