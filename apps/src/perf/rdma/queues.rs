//! Making and connecting an end's queues.

use std::collections::HashMap;

use cxpmd::Waitable;
use cxpmd::rdma::{
    AddressHandle, Completion, ConnectOptions, CounterSet, DcEndpoint, Dci, DciConfig, DciPool,
    Dct, DctConfig, Path, PeerId, RcConfig, RcQueue, Rdma, ReceiveConfig, ReceiveQueue, ReceiverId,
    Refusal, Request, Retries, SendConfig, WorkError,
};

use super::memory::Memory;
use super::payloads::Payloads;
use super::workload::Workload;
use crate::Failure;
use crate::perf::arguments::Transport;
use crate::perf::plan::{Kind, Verb};
use crate::perf::watchdog::Watchdog;

/// Long messages get fewer receive buffers, so that they take at most this much, or two buffers.
const RECEIVE_BYTES: usize = 32 << 20;

/// A send queue to one peer: an RC QP, or a DCI with the address handle of a DCT.
pub enum Qp {
    Rc(RcQueue),
    Dc(Dci, AddressHandle),
}

/// Fanout's DC initiators, and their peers.
pub struct Pool {
    pub dcis: DciPool,
    pub peers: Vec<PeerId>,
}

#[derive(Default)]
pub struct Queues {
    // DCIs are dropped first, since the peer's DCTs cannot drain while they are connected.
    pub qps: Vec<Qp>,
    pub pool: Option<Pool>,
    dcts: Vec<Dct>,
    srq: Option<ReceiveQueue>,
    /// For each receiving QP or DCT: its index, and the messages that it has received in this
    /// round.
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

impl Qp {
    #[inline(always)]
    pub fn enqueue(&mut self, request: Request<'_>) -> Result<(), Failure> {
        let taken = match self {
            Self::Rc(queue) => queue.enqueue(request),
            Self::Dc(dci, target) => dci.enqueue(target, request),
        };
        taken.map_err(|refusal| refused(refusal.reason))
    }

    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        match self {
            Self::Rc(queue) => queue.ring_doorbell(),
            Self::Dc(dci, _) => dci.ring_doorbell(),
        }
    }

    #[inline(always)]
    pub fn outstanding(&self) -> usize {
        match self {
            Self::Rc(queue) => queue.outstanding(),
            Self::Dc(dci, _) => dci.outstanding(),
        }
    }

    #[inline(always)]
    pub fn poll(&mut self) -> Option<Completion> {
        match self {
            Self::Rc(queue) => queue.poll(),
            Self::Dc(dci, _) => dci.poll(),
        }
    }

    /// The queue to sleep on, if a completion is to come.
    pub fn if_busy(&mut self) -> Option<&mut dyn Waitable> {
        match self {
            _ if self.outstanding() == 0 => None,
            Self::Rc(queue) => Some(queue),
            Self::Dc(dci, _) => Some(dci),
        }
    }

    /// Polls the CQ until it is empty. Returns the requests completed, including unsignalled ones.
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

impl Workload<'_> {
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
    /// Creates the SRQ and the RC QPs or DCTs, and returns their endpoints for the offer.
    pub fn create(
        &mut self,
        memory: &mut Memory<'_>,
        workload: Workload<'_>,
        transport: Transport,
        counters: &CounterSet,
        watchdog: &mut Watchdog,
    ) -> Result<Vec<String>, Failure> {
        let (rdma, mut endpoints) = (memory.rdma, Vec::new());
        let Workload { plan, stage, .. } = workload;
        let takes_messages = workload.is_target() && workload.verb() == Verb::Send;
        if takes_messages || (workload.is_target() && transport == Transport::Dc) {
            let most = (RECEIVE_BYTES / stage.size).max(2);
            let buffers = if takes_messages { plan.receive_depth.min(most) } else { 0 };
            self.srq = Some(create_receive_queue(memory, buffers, stage.size)?);
        }

        let mut pair = RcConfig::default();
        // Fanout's peers share the depth, so each gets the smallest ring that holds its share.
        let peers = if plan.test.kind() == Kind::Fanout { stage.qps } else { 1 };
        pair.send = workload.send_queue(plan.depth.div_ceil(peers));
        pair.counters = Some(counters.clone());
        let mut target = DctConfig::default();
        (target.path, target.counters) = (workload.path(), Some(counters.clone()));

        for qp in 0..stage.qps as u64 {
            let (receiver, endpoint) = match (transport, &self.srq) {
                (Transport::Rc, srq) => {
                    let queue = rdma.create_rc(&pair, srq.as_ref())?;
                    let named = (queue.id(), queue.endpoint().to_string());
                    self.qps.push(Qp::Rc(queue));
                    named
                }
                (Transport::Dc, Some(srq)) => {
                    let target = rdma.create_dct(&target, srq)?;
                    let named = (target.id(), target.endpoint().to_string());
                    self.dcts.push(target);
                    named
                }
                (Transport::Dc, None) => break,
            };
            self.received.insert(receiver, (qp, 0));
            endpoints.push(endpoint);
            watchdog.step()?;
        }
        Ok(endpoints)
    }

    pub fn connect_rc(
        &mut self,
        workload: Workload<'_>,
        endpoints: &[String],
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        let mut options = ConnectOptions::default();
        (options.path, options.retries) = (workload.path(), workload.retries());
        for (qp, endpoint) in self.qps.iter_mut().zip(endpoints) {
            if let Qp::Rc(queue) = qp {
                queue.connect(&watchdog.parse(endpoint)?, &options)?;
            }
            watchdog.step()?;
        }
        Ok(())
    }

    /// Creates a DCI for each of the peer's DCTs, or for fanout one DCI pool for them all.
    pub fn connect_dc(
        &mut self,
        rdma: &Rdma,
        workload: Workload<'_>,
        endpoints: &[String],
        counters: &CounterSet,
        watchdog: &mut Watchdog,
    ) -> Result<(), Failure> {
        let mut config = DciConfig::default();
        (config.send, config.retries) =
            (workload.send_queue(workload.plan.depth), workload.retries());
        (config.priority, config.counters) = (workload.plan.priority, Some(counters.clone()));
        if workload.plan.test.kind() == Kind::Fanout && workload.initiates() {
            let dcis = rdma.create_dci_pool(workload.plan.dcis, &config)?;
            self.pool = Some(Pool { dcis, peers: Vec::with_capacity(endpoints.len()) });
        }
        for endpoint in endpoints {
            let target =
                rdma.address_handle(&watchdog.parse::<DcEndpoint>(endpoint)?, &workload.path())?;
            match &mut self.pool {
                Some(pool) => pool.peers.push(pool.dcis.add_peer(&target)),
                None => self.qps.push(Qp::Dc(rdma.create_dci(&config)?, target)),
            }
            watchdog.step()?;
        }
        Ok(())
    }

    /// The SRQ, and the send queue of a latency test while it is busy.
    pub fn awaited(&mut self) -> Vec<&mut dyn Waitable> {
        let srq = self.srq.as_mut().map(|queue| queue as _);
        srq.into_iter().chain(self.qps.first_mut().and_then(Qp::if_busy)).collect()
    }

    pub fn reset_receive_counts(&mut self) {
        self.received.values_mut().for_each(|(_, count)| *count = 0);
    }

    /// Takes the next message, if it has come, and posts its buffer again.
    #[inline(always)]
    pub fn poll_message(&mut self, payloads: &mut Payloads<'_>) -> Result<bool, Failure> {
        let Some(queue) = &mut self.srq else { return Ok(false) };
        let Some(arrival) = queue.poll() else { return Ok(false) };
        arrival.result.map_err(failed)?;
        if payloads.are_checked() {
            // Operations go to the QPs round-robin, and each QP delivers in order.
            let qps = self.received.len() as u64;
            let operation = self.received.get_mut(&arrival.receiver).map(|(qp, count)| {
                *count += 1;
                (*count - 1) * qps + *qp
            });
            payloads.check_message(operation, &arrival.buffer);
        }
        queue.post(arrival.buffer).map_err(|refusal| refused(refusal.reason))?;
        Ok(true)
    }

    pub fn memory_len(&self) -> usize {
        let qps = self.qps.iter().map(|qp| match qp {
            Qp::Rc(queue) => queue.memory_len(),
            Qp::Dc(dci, target) => dci.memory_len() + size_of_val(target),
        });
        let pool = |pool: &Pool| pool.dcis.memory_len() + size_of_val(&pool.peers[..]);
        qps.chain(self.pool.as_ref().map(pool)).sum()
    }
}

fn create_receive_queue(
    memory: &mut Memory<'_>,
    wanted: usize,
    len: usize,
) -> cxpmd::Result<ReceiveQueue> {
    let buffers = wanted.min(memory.room_for(len));
    if buffers < wanted {
        tracing::warn!(
            "the file has room for {buffers} of {wanted} receive buffers of {len} bytes"
        );
    }
    let mut config = ReceiveConfig::default();
    config.depth = buffers.max(1);
    let mut queue = memory.rdma.create_receive_queue(&config)?;
    if buffers > 0 {
        memory.buffers(buffers, len)?.into_iter().try_for_each(|buffer| queue.post(buffer))?;
    }
    Ok(queue)
}
