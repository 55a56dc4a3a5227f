//! RC queue pairs that share one completion queue.

use std::hint::black_box;

use cxpmd::Device;
use cxpmd::rdma::{CompletionQueue, ConnectOptions, MemberId, RcConfig, RcQueue, Rdma, Request};

use super::Workload;
use super::peers::{Peers, RC_DEPTH, RoundRobin, Transport};
use super::rdma::{BATCH, Memory};
use crate::Result;

fn config() -> RcConfig {
    let mut config = RcConfig::default();
    config.send.depth = RC_DEPTH;
    config
}

/// A completion queue with `count` members, which have no peers yet.
fn with_members(rdma: &Rdma, count: usize) -> Result<(CompletionQueue, Vec<MemberId>)> {
    let mut cq = rdma.create_completion_queue(count * RC_DEPTH)?;
    let members = (0..count).map(|_| cq.add_rc(&config(), None)).collect::<Result<_, _>>()?;
    Ok((cq, members))
}

/// A member for each peer.
pub struct SharedCq {
    cq: CompletionQueue,
    members: Vec<MemberId>,
    _targets: Vec<RcQueue>,
}

impl Peers<SharedCq> {
    pub fn shared_cq(device: &Device, count: usize) -> Result<Self> {
        let rdma = device.rdma()?;
        let (mut cq, members) = with_members(&rdma, count)?;
        let connect = |&id| {
            let (mut member, mut target) = (cq.rc(id)?, rdma.create_rc(&config(), None)?);
            member.connect(&target.endpoint(), &ConnectOptions::default())?;
            target.connect(&member.endpoint(), &ConnectOptions::default())?;
            Ok(target)
        };
        let _targets = members.iter().map(connect).collect::<Result<_>>()?;
        let memory = Memory::new(device, &rdma, BATCH)?;
        Self::start(SharedCq { cq, members, _targets }, memory, count, BATCH)
    }
}

impl Transport for SharedCq {
    #[inline(always)]
    fn write(&mut self, peer: usize, request: Request<'_>) -> Result<()> {
        Ok(self.cq.rc(self.members[peer])?.post(request).map_err(|it| it.reason)?)
    }

    /// Each write has rung its own queue's doorbell.
    #[inline(always)]
    fn ring_doorbell(&mut self) {}

    #[inline(always)]
    fn complete(&mut self, order: &RoundRobin) -> Result<()> {
        for _ in 0..order.len {
            self.cq.poll().ok_or("a write has not completed")?.completion.result?;
        }
        Ok(())
    }
}

/// Polls that find nothing, of a completion queue whose members are each connected to itself.
pub struct IdlePolls {
    cq: CompletionQueue,
    members: Vec<MemberId>,
    memory: Memory,
}

impl IdlePolls {
    pub fn new(device: &Device, count: usize) -> Result<Self> {
        let rdma = device.rdma()?;
        let (mut cq, members) = with_members(&rdma, count)?;
        for &id in &members {
            let mut member = cq.rc(id)?;
            member.connect(&member.endpoint(), &ConnectOptions::default())?;
        }
        Ok(Self { cq, members, memory: Memory::new(device, &rdma, 1)? })
    }
}

impl Workload for IdlePolls {
    fn round_len(&self) -> usize {
        BATCH
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        for _ in 0..BATCH {
            // As in a loop that does other work, nothing stays in a register between polls.
            if black_box(&mut self.cq).poll().is_some() {
                return Err("an idle queue pair gave a completion".into());
            }
        }
        Ok(())
    }

    /// The same poll must find the last member's completion once there is one.
    fn verify(&mut self, _total: usize) -> Result<()> {
        let last = *self.members.last().ok_or("there is no member")?;
        let write = Request::write(self.memory.sources[0], self.memory.targets[0]);
        self.cq.rc(last)?.post(write).map_err(|it| it.reason)?;
        self.memory.check_and_refill()?;
        let done = self.cq.poll().filter(|done| done.member == last);
        Ok(done.ok_or("the write has not completed")?.completion.result?)
    }
}
