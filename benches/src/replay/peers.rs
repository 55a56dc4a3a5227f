//! Writes to many peers in turn: through a pool of DC initiators, and through a queue pair each.

use cxpmd::Device;
use cxpmd::rdma::{DciConfig, DciPool, Dct, PeerId, RcConfig, RcQueue, Request};

use super::Workload;
use super::rdma::{self, BATCH, Memory};
use crate::Result;

const INITIATORS: usize = 4;
/// Enough for a round's writes to the fewest peers.
const RC_DEPTH: usize = 8;

/// The peers of each round, one after the other.
struct Turns {
    peers: usize,
    first: usize,
    /// The writes of a round, at most `BATCH`.
    len: usize,
}

impl Turns {
    #[inline(always)]
    fn of_round(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (0..self.len.min(BATCH)).zip((self.first..self.peers).chain((0..self.peers).cycle()))
    }

    #[inline(always)]
    fn next_round(&mut self) {
        self.first = (self.first + self.len) % self.peers;
    }

    fn warm_up_rounds(&self) -> usize {
        self.peers.max(BATCH * BATCH).div_ceil(self.len)
    }
}

/// A round takes the completions of one turn of each initiator, which starts the next turns, and
/// posts for as many peers again. With more peers than initiators, every request waits in the pool.
pub struct DcPeers {
    pool: DciPool,
    peers: Vec<PeerId>,
    turns: Turns,
    memory: Memory,
    _targets: Vec<Dct>,
}

impl DcPeers {
    pub fn new(device: &Device, count: usize) -> Result<Self> {
        let rdma = device.rdma()?;
        let (targets, addresses): (_, Vec<_>) = rdma::targets(&rdma, count)?.into_iter().unzip();
        let mut pool = rdma.create_dci_pool(INITIATORS, &DciConfig::default())?;
        let peers = addresses.iter().map(|address| pool.add_peer(address)).collect();
        let is_crowded = count > INITIATORS;
        let turns =
            Turns { peers: count, first: 0, len: if is_crowded { INITIATORS } else { BATCH } };
        let memory = Memory::new(device, &rdma, turns.len)?;
        let mut writes = Self { pool, peers, turns, memory, _targets: targets };
        writes.post()?;
        if is_crowded {
            writes.turns.next_round();
            writes.post()?;
        }
        Ok(writes)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        for (at, peer) in self.turns.of_round() {
            let write = Request::write(self.memory.sources[at], self.memory.targets[at]);
            self.pool.enqueue(self.peers[peer], write).map_err(|it| it.reason)?;
        }
        self.pool.ring_doorbell();
        Ok(())
    }
}

impl Workload for DcPeers {
    fn round_len(&self) -> usize {
        self.turns.len
    }

    fn warm_up_rounds(&self) -> usize {
        self.turns.warm_up_rounds()
    }

    fn prepare(&mut self) -> Result<()> {
        self.memory.turn()
    }

    fn round(&mut self) -> Result<()> {
        for _ in 0..self.turns.len {
            self.pool.poll().ok_or("a write has not completed")?.completion.result?;
        }
        self.turns.next_round();
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.memory.turn()
    }
}

pub struct RcPeers {
    queues: Vec<RcQueue>,
    turns: Turns,
    memory: Memory,
    _targets: Vec<RcQueue>,
}

impl RcPeers {
    pub fn new(device: &Device, count: usize) -> Result<Self> {
        let (rdma, mut config) = (device.rdma()?, RcConfig::default());
        config.send.depth = RC_DEPTH;
        let connect = |_| rdma::connection(&rdma, &config, None).map(Into::into);
        let (queues, targets) =
            (0..count).map(connect).collect::<Result<(Vec<RcQueue>, Vec<RcQueue>)>>()?;
        let (turns, memory) =
            (Turns { peers: count, first: 0, len: BATCH }, Memory::new(device, &rdma, BATCH)?);
        let mut writes = Self { queues, turns, memory, _targets: targets };
        writes.post()?;
        Ok(writes)
    }

    #[inline(always)]
    fn post(&mut self) -> Result<()> {
        for (at, peer) in self.turns.of_round() {
            let write = Request::write(self.memory.sources[at], self.memory.targets[at]);
            self.queues[peer].post(write).map_err(|it| it.reason)?;
        }
        Ok(())
    }
}

impl Workload for RcPeers {
    fn round_len(&self) -> usize {
        BATCH
    }

    fn warm_up_rounds(&self) -> usize {
        self.turns.warm_up_rounds()
    }

    fn prepare(&mut self) -> Result<()> {
        self.memory.turn()
    }

    fn round(&mut self) -> Result<()> {
        for (_, peer) in self.turns.of_round() {
            self.queues[peer].poll().ok_or("a write has not completed")?.result?;
        }
        self.turns.next_round();
        self.post()
    }

    fn verify(&mut self, _total: usize) -> Result<()> {
        self.memory.turn()
    }
}
