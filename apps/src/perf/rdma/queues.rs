//! Making and connecting an end's queues.

use std::collections::HashMap;

use cxpmd::rdma::{
    AddressHandle, Completion, ConnectOptions, CounterSet, DcEndpoint, Dci, DciConfig, DciPool,
    Dct, DctConfig, Path, PeerId, RcConfig, RcQueue, Rdma, ReceiveConfig, ReceiveQueue, ReceiverId,
    Refusal, Request, Retries, SendConfig, WorkError,
};

use super::payloads::Payloads;
use super::workload::Part;
use crate::Failure;
use crate::perf::arguments::Transport;
use crate::perf::plan::{Kind, Verb};
use crate::perf::watch::Watch;

/// Long messages get fewer receive buffers, so that they take at most this much, or two buffers.
const RECEIVE_BYTES: usize = 32 << 20;

/// The way to one of the peer's queue pairs or targets.
pub enum Lane {
    Rc(RcQueue),
    Dc(Dci, AddressHandle),
}

/// Fanout's DC initiators, and their peers.
pub struct Pool {
    pub initiators: DciPool,
    pub peers: Vec<PeerId>,
}

#[derive(Default)]
pub struct Queues {
    // Initiators go first, since the peer's targets cannot drain while they are connected.
    pub lanes: Vec<Lane>,
    pub pool: Option<Pool>,
    targets: Vec<Dct>,
    receive: Option<ReceiveQueue>,
    /// For each receiver, its lane and how many messages have come through it in this round.
    received: HashMap<ReceiverId, (u64, u64)>,
}

#[cold]
pub fn refused(reason: Refusal) -> Failure {
    Failure::Run(format!("a request was refused: {reason}"))
}

#[cold]
pub fn failed(error: WorkError) -> Failure {
    Failure::Run(format!("an operation failed: {error}"))
}

impl Lane {
    #[inline(always)]
    pub fn enqueue(&mut self, request: Request<'_>) -> Result<(), Failure> {
        let taken = match self {
            Self::Rc(queue) => queue.enqueue(request),
            Self::Dc(initiator, target) => initiator.enqueue(target, request),
        };
        taken.map_err(|refusal| refused(refusal.reason))
    }

    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        match self {
            Self::Rc(queue) => queue.ring_doorbell(),
            Self::Dc(initiator, _) => initiator.ring_doorbell(),
        }
    }

    #[inline(always)]
    pub fn outstanding(&self) -> usize {
        match self {
            Self::Rc(queue) => queue.outstanding(),
            Self::Dc(initiator, _) => initiator.outstanding(),
        }
    }

    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
        match self {
            Self::Rc(queue) => queue.poll(),
            Self::Dc(initiator, _) => initiator.poll(),
        }
    }

    /// Takes all completions, and returns how many requests they stand for.
    #[inline(always)]
    pub fn reap(&mut self, payloads: &mut Payloads<'_>) -> Result<u64, Failure> {
        let before = self.outstanding();
        while let Some(completion) = self.poll() {
            completion.result.map_err(failed)?;
            if let Some(previous) = completion.previous {
                payloads.check_fetched(completion.tag, previous);
            }
        }
        Ok((before - self.outstanding()) as u64)
    }
}

impl Part<'_> {
    fn path(self) -> Path {
        let mut path = Path::default();
        (path.priority, path.traffic_class) = (self.plan.priority, self.plan.traffic_class);
        path
    }

    fn retries(self) -> Retries {
        let mut retries = Retries::default();
        retries.timeout = self.plan.qp_timeout;
        retries
    }

    fn send_queue(self, depth: usize) -> SendConfig {
        let mut send = SendConfig::default();
        (send.depth, send.max_inline) =
            if self.initiates() { (depth, self.stage.max_inline) } else { (1, 0) };
        send.max_segments = 1;
        send
    }
}

impl Queues {
    /// Makes what the peer must know of, and gives the endpoints of that.
    pub fn create(
        &mut self,
        rdma: &Rdma,
        part: Part<'_>,
        transport: Transport,
        counters: &CounterSet,
        watch: &mut Watch,
    ) -> Result<Vec<String>, Failure> {
        let mut endpoints = Vec::new();
        let Part { plan, stage, .. } = part;
        let takes_messages = part.is_target() && part.verb() == Verb::Send;
        if takes_messages || (part.is_target() && transport == Transport::Dc) {
            let most = (RECEIVE_BYTES / stage.size).max(2);
            let buffers = if takes_messages { plan.receive_depth.min(most) } else { 0 };
            self.receive = Some(create_receive_queue(rdma, buffers, stage.size)?);
        }

        let mut pair = RcConfig::default();
        // Fanout's peers share the depth, so each gets the smallest ring that holds its share.
        let sharers = if plan.test.kind() == Kind::Fanout { stage.lanes } else { 1 };
        pair.send = part.send_queue(plan.depth.div_ceil(sharers));
        pair.counters = Some(counters.clone());
        let mut target = DctConfig::default();
        (target.path, target.counters) = (part.path(), Some(counters.clone()));

        for lane in 0..stage.lanes as u64 {
            let (receiver, endpoint) = match (transport, &self.receive) {
                (Transport::Rc, receive) => {
                    let queue = rdma.create_rc(&pair, receive.as_ref())?;
                    let named = (queue.id(), queue.endpoint().to_string());
                    self.lanes.push(Lane::Rc(queue));
                    named
                }
                (Transport::Dc, Some(receive)) => {
                    let target = rdma.create_dct(&target, receive)?;
                    let named = (target.id(), target.endpoint().to_string());
                    self.targets.push(target);
                    named
                }
                (Transport::Dc, None) => break,
            };
            self.received.insert(receiver, (lane, 0));
            endpoints.push(endpoint);
            watch.step()?;
        }
        Ok(endpoints)
    }

    pub fn connect_rc(
        &mut self,
        part: Part<'_>,
        endpoints: &[String],
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        let mut options = ConnectOptions::default();
        (options.path, options.retries) = (part.path(), part.retries());
        for (lane, endpoint) in self.lanes.iter_mut().zip(endpoints) {
            if let Lane::Rc(queue) = lane {
                queue.connect(&watch.parse(endpoint)?, &options)?;
            }
            watch.step()?;
        }
        Ok(())
    }

    /// Makes an initiator for each of the peer's targets, or for fanout a pool for them all.
    pub fn connect_dc(
        &mut self,
        rdma: &Rdma,
        part: Part<'_>,
        endpoints: &[String],
        counters: &CounterSet,
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        let mut config = DciConfig::default();
        (config.send, config.retries) = (part.send_queue(part.plan.depth), part.retries());
        (config.priority, config.counters) = (part.plan.priority, Some(counters.clone()));
        if part.plan.test.kind() == Kind::Fanout && part.initiates() {
            let initiators = rdma.create_dci_pool(part.plan.dcis, &config)?;
            self.pool = Some(Pool { initiators, peers: Vec::with_capacity(endpoints.len()) });
        }
        for endpoint in endpoints {
            let target =
                rdma.address_handle(&watch.parse::<DcEndpoint>(endpoint)?, &part.path())?;
            match &mut self.pool {
                Some(pool) => pool.peers.push(pool.initiators.add_peer(&target)),
                None => self.lanes.push(Lane::Dc(rdma.create_dci(&config)?, target)),
            }
            watch.step()?;
        }
        Ok(())
    }

    pub fn expect_from_the_start(&mut self) {
        self.received.values_mut().for_each(|(_, count)| *count = 0);
    }

    /// Takes the next message, if it has come, and posts its buffer again.
    #[inline(always)]
    pub fn take_message(&mut self, payloads: &mut Payloads<'_>) -> Result<bool, Failure> {
        let Some(queue) = &mut self.receive else { return Ok(false) };
        let Some(arrival) = queue.poll() else { return Ok(false) };
        arrival.result.map_err(failed)?;
        if payloads.are_checked() {
            // Operations are dealt to the lanes in turn, and each lane keeps its order.
            let lanes = self.received.len() as u64;
            let operation = self.received.get_mut(&arrival.receiver).map(|(lane, count)| {
                *count += 1;
                (*count - 1) * lanes + *lane
            });
            payloads.check_message(operation, &arrival.buffer);
        }
        queue.post(arrival.buffer).map_err(|refusal| refused(refusal.reason))?;
        Ok(true)
    }

    pub fn memory_len(&self) -> usize {
        let lanes = self.lanes.iter().map(|lane| match lane {
            Lane::Rc(queue) => queue.memory_len(),
            Lane::Dc(initiator, target) => initiator.memory_len() + size_of_val(target),
        });
        let pool = |pool: &Pool| pool.initiators.memory_len() + size_of_val(&pool.peers[..]);
        lanes.chain(self.pool.as_ref().map(pool)).sum()
    }
}

fn create_receive_queue(rdma: &Rdma, buffers: usize, len: usize) -> cxpmd::Result<ReceiveQueue> {
    let mut config = ReceiveConfig::default();
    config.depth = buffers.max(1);
    let mut queue = rdma.create_receive_queue(&config)?;
    if buffers > 0 {
        rdma.create_buffers(buffers, len)?.into_iter().try_for_each(|buffer| queue.post(buffer))?;
    }
    Ok(queue)
}
