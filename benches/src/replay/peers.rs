//! Writes to many peers in turn: through a pool of DCIs, or through an RC queue pair each.

use std::array;

use cxpmd::Device;
use cxpmd::rdma::{DciConfig, DciPool, Dct, PeerId, RcConfig, RcQueue, Request};

use super::Workload;
use super::rdma::{self, BATCH, Memory};
use crate::Result;

const INITIATORS: usize = 4;
/// Deep enough for one peer's share of a round, in the case with the fewest peers.
pub const RC_DEPTH: usize = 8;

/// Which peers each round writes to.
pub struct RoundRobin {
    peers: usize,
    /// The first peer of this round.
    first: usize,
    /// The writes of a round, at most `BATCH`.
    pub len: usize,
}

impl RoundRobin {
    /// Each write's index in the round, and its peer.
    #[inline(always)]
    fn this_round(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (0..self.len.min(BATCH)).zip((self.first..self.peers).chain((0..self.peers).cycle()))
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.first = (self.first + self.len) % self.peers;
    }
}

/// How writes reach the peers.
pub trait Transport {
    fn write(&mut self, peer: usize, request: Request<'_>) -> Result<()>;

    /// Called after the last write of a round.
    fn ring_doorbell(&mut self);

    /// Takes a successful completion for each write of the round.
    fn complete(&mut self, order: &RoundRobin) -> Result<()>;
}

/// A round takes the completions of one round of writes, and posts to the next peers.
pub struct Peers<T> {
    transport: T,
    order: RoundRobin,
    memory: Memory,
}

impl<T: Transport> Peers<T> {
    /// Posts the first round, of `len` writes.
    pub fn start(transport: T, memory: Memory, peers: usize, len: usize) -> Result<Self> {
        let mut writes = Self { transport, order: RoundRobin { peers, first: 0, len }, memory };
        writes.post()?;
        Ok(writes)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        for (at, peer) in self.order.this_round() {
            let request = Request::write(self.memory.sources[at], self.memory.targets[at]);
            self.transport.write(peer, request)?;
        }
        self.transport.ring_doorbell();
        Ok(())
    }
}

impl<T: Transport> Workload for Peers<T> {
    fn round_len(&self) -> usize {
        self.order.len
    }

    fn warm_up_rounds(&self) -> usize {
        self.order.peers.max(BATCH * BATCH).div_ceil(self.order.len)
    }

    fn prepare(&mut self) -> Result<()> {
        self.memory.check_and_refill()
    }

    fn round(&mut self) -> Result<()> {
        self.transport.complete(&self.order)?;
        self.order.advance();
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.memory.check_and_refill()
    }
}

/// A pool of DCIs, and a DCT for each peer.
pub struct Dc {
    pool: DciPool,
    peers: Vec<PeerId>,
    _targets: Vec<Dct>,
}

impl Peers<Dc> {
    /// With more peers than DCIs, a round has one write for each DCI, and one more round is kept
    /// posted. So every write first waits in the pool, until a completion frees a DCI for it.
    pub fn dc(device: &Device, count: usize) -> Result<Self> {
        let rdma = device.rdma()?;
        let (targets, addresses): (_, Vec<_>) = rdma::targets(&rdma, count)?.into_iter().unzip();
        let mut pool = rdma.create_dci_pool(INITIATORS, &DciConfig::default())?;
        let peers = addresses.iter().map(|address| pool.add_peer(address)).collect();
        let shares_initiators = count > INITIATORS;
        let len = if shares_initiators { INITIATORS } else { BATCH };
        let memory = Memory::new(device, &rdma, len)?;
        let mut writes = Self::start(Dc { pool, peers, _targets: targets }, memory, count, len)?;
        if shares_initiators {
            writes.order.advance();
            writes.post()?;
        }
        Ok(writes)
    }
}

impl Transport for Dc {
    #[inline(always)]
    fn write(&mut self, peer: usize, request: Request<'_>) -> Result<()> {
        Ok(self.pool.enqueue(self.peers[peer], request).map_err(|it| it.reason)?)
    }

    #[inline(always)]
    fn ring_doorbell(&mut self) {
        self.pool.ring_doorbell();
    }

    #[inline(always)]
    fn complete(&mut self, order: &RoundRobin) -> Result<()> {
        for _ in 0..order.len {
            self.pool.poll().ok_or("a write has not completed")?.completion.result?;
        }
        Ok(())
    }
}

/// Writes to 100 peers in turn, through a pool with a DCI for each write of a round. So each write
/// takes an idle DCI and rings its doorbell, and each completion frees one. This is the twin of
/// `ucx_cost.c`.
pub struct PoolWrites {
    pool: DciPool,
    /// The first peers are repeated at the end, so that a round need not wrap.
    peers: [PeerId; Self::PEERS + BATCH],
    first: usize,
    memory: Memory,
    _targets: Vec<Dct>,
}

impl PoolWrites {
    const PEERS: usize = 100;

    pub fn new(device: &Device) -> Result<Self> {
        let rdma = device.rdma()?;
        let (_targets, addresses): (_, Vec<_>) =
            rdma::targets(&rdma, Self::PEERS)?.into_iter().unzip();
        let mut pool = rdma.create_dci_pool(BATCH, &DciConfig::default())?;
        let ids: Vec<_> = addresses.iter().map(|address| pool.add_peer(address)).collect();
        let peers = array::from_fn(|at| ids[at % Self::PEERS]);
        let memory = Memory::new(device, &rdma, BATCH)?;
        let mut writes = Self { pool, peers, first: 0, memory, _targets };
        writes.post()?;
        Ok(writes)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        let Memory { sources, targets, .. } = &self.memory;
        let peers = &self.peers[self.first..][..BATCH];
        for (&peer, (&from, &to)) in peers.iter().zip(sources.iter().zip(targets)) {
            self.pool.post(peer, Request::write(from, to)).map_err(|it| it.reason)?;
        }
        self.first = (self.first + BATCH) % Self::PEERS;
        Ok(())
    }
}

impl Workload for PoolWrites {
    fn round_len(&self) -> usize {
        BATCH
    }

    /// A round puts one WQE on each DCI.
    fn warm_up_rounds(&self) -> usize {
        DciConfig::default().send.depth
    }

    fn prepare(&mut self) -> Result<()> {
        self.memory.check_and_refill()
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        let mut due = BATCH;
        while due > 0 {
            let Some(done) = self.pool.poll() else { continue };
            done.completion.result?;
            due -= 1;
        }
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.memory.check_and_refill()
    }
}

/// A connected pair of RC queue pairs for each peer.
pub struct Rc {
    queues: Vec<RcQueue>,
    _targets: Vec<RcQueue>,
}

impl Peers<Rc> {
    pub fn rc(device: &Device, count: usize) -> Result<Self> {
        let (rdma, mut config) = (device.rdma()?, RcConfig::default());
        config.send.depth = RC_DEPTH;
        let connect = |_| rdma::connection(&rdma, &config, None).map(Into::into);
        let (queues, targets) =
            (0..count).map(connect).collect::<Result<(Vec<RcQueue>, Vec<RcQueue>)>>()?;
        let memory = Memory::new(device, &rdma, BATCH)?;
        Self::start(Rc { queues, _targets: targets }, memory, count, BATCH)
    }
}

impl Transport for Rc {
    #[inline(always)]
    fn write(&mut self, peer: usize, request: Request<'_>) -> Result<()> {
        Ok(self.queues[peer].post(request).map_err(|it| it.reason)?)
    }

    /// Each write has rung its own queue's doorbell.
    #[inline(always)]
    fn ring_doorbell(&mut self) {}

    #[inline(always)]
    fn complete(&mut self, order: &RoundRobin) -> Result<()> {
        for (_, peer) in order.this_round() {
            self.queues[peer].poll().ok_or("a write has not completed")?.result?;
        }
        Ok(())
    }
}
