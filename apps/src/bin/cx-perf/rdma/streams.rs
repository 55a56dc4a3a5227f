//! Keeping many requests outstanding. Operation N always goes to lane, or peer, N modulo their
//! number.

use std::collections::VecDeque;
use std::ops::Range;

use cxpmd_apps::Failure;

use super::Part;
use super::payloads::Payloads;
use super::queues::{Lane, Pool, failed, refused};
use crate::meter::Stream;

/// A bandwidth test's lanes, each at its own pace.
pub struct SideBySide<'a, 'p> {
    lanes: Vec<(&'a mut Lane, Share)>,
    payloads: &'a mut Payloads<'p>,
    depth: usize,
    post_list: usize,
    cq_mod: usize,
}

/// A lane's part of a batch.
struct Share {
    next: u64,
    left: u64,
    /// Requests since the last that asked for a completion.
    unsignalled: usize,
}

impl<'a, 'p> SideBySide<'a, 'p> {
    pub fn new(
        part: Part<'_>,
        lanes: &'a mut [Lane],
        payloads: &'a mut Payloads<'p>,
        batch: Range<u64>,
    ) -> Self {
        let count = lanes.len() as u64;
        let share = |lane: u64| {
            let next = batch.start + (lane + count - batch.start % count) % count;
            Share { next, left: batch.end.saturating_sub(next).div_ceil(count), unsignalled: 0 }
        };
        Self {
            lanes: lanes.iter_mut().zip((0..).map(share)).collect(),
            payloads,
            depth: part.plan.depth,
            post_list: part.plan.post_list,
            cq_mod: part.stage.cq_mod,
        }
    }
}

impl Stream for SideBySide<'_, '_> {
    #[inline]
    fn fill(&mut self) -> Result<u64, Failure> {
        let (step, mut posted) = (self.lanes.len() as u64, 0);
        for (lane, share) in &mut self.lanes {
            let count = share.left.min((self.depth - lane.outstanding()) as u64);
            let mut unrung = 0;
            for _ in 0..count {
                let request = self.payloads.request(share.next)?;
                (share.next, share.left) = (share.next + step, share.left - 1);
                share.unsignalled += 1;
                if share.unsignalled == self.cq_mod || share.left == 0 {
                    share.unsignalled = 0;
                }
                lane.enqueue(if share.unsignalled == 0 { request } else { request.unsignalled() })?;
                unrung += 1;
                if unrung == self.post_list {
                    unrung = 0;
                    lane.ring_doorbell();
                }
            }
            lane.ring_doorbell();
            posted += count;
        }
        Ok(posted)
    }

    #[inline]
    fn reap(&mut self) -> Result<u64, Failure> {
        self.lanes.iter_mut().map(|(lane, _)| lane.reap(self.payloads)).sum()
    }

    /// Each lane ends on a request that asks for a completion.
    fn wind_down(&mut self) {
        self.lanes.iter_mut().for_each(|(_, share)| share.left = share.left.min(1));
    }
}

/// Fanout's operations, dealt to the peers in turn with `-t` of them outstanding in all.
struct Dealer {
    left: Range<u64>,
    peer: usize,
    peers: usize,
    room: usize,
}

impl Dealer {
    fn new(part: Part<'_>, batch: Range<u64>) -> Self {
        let peers = part.stage.lanes;
        let peer = (batch.start % peers as u64) as usize;
        Self { left: batch, peer, peers, room: part.plan.depth }
    }

    /// Has `post` post each operation that there is room for to its peer, and returns how many.
    #[inline(always)]
    fn deal(
        &mut self,
        mut post: impl FnMut(u64, usize) -> Result<(), Failure>,
    ) -> Result<u64, Failure> {
        let room = self.room;
        for operation in self.left.by_ref().take(room) {
            post(operation, self.peer)?;
            self.peer = if self.peer + 1 == self.peers { 0 } else { self.peer + 1 };
            self.room -= 1;
        }
        Ok((room - self.room) as u64)
    }

    /// Counts the completions that `poll` gives, and returns how many.
    #[inline(always)]
    fn collect(
        &mut self,
        mut poll: impl FnMut() -> Option<cxpmd::rdma::Completion>,
    ) -> Result<u64, Failure> {
        let room = self.room;
        while let Some(completion) = poll() {
            completion.result.map_err(failed)?;
            self.room += 1;
        }
        Ok((self.room - room) as u64)
    }

    fn stop(&mut self) {
        self.left.end = self.left.start;
    }
}

/// Fanout over a queue pair for each peer.
pub struct RcFan<'a, 'p> {
    dealer: Dealer,
    lanes: &'a mut [Lane],
    payloads: &'a mut Payloads<'p>,
    /// The peer of each outstanding operation. Only the oldest's queue is polled, so that RC is not
    /// charged for a search of all.
    awaited: VecDeque<usize>,
}

impl<'a, 'p> RcFan<'a, 'p> {
    pub fn new(
        part: Part<'_>,
        lanes: &'a mut [Lane],
        payloads: &'a mut Payloads<'p>,
        batch: Range<u64>,
    ) -> Self {
        let awaited = VecDeque::with_capacity(part.plan.depth);
        Self { dealer: Dealer::new(part, batch), lanes, payloads, awaited }
    }
}

impl Stream for RcFan<'_, '_> {
    #[inline]
    fn fill(&mut self) -> Result<u64, Failure> {
        self.dealer.deal(|operation, peer| {
            self.lanes[peer].enqueue(self.payloads.request(operation)?)?;
            self.lanes[peer].ring_doorbell();
            self.awaited.push_back(peer);
            Ok(())
        })
    }

    #[inline]
    fn reap(&mut self) -> Result<u64, Failure> {
        self.dealer.collect(|| {
            let completion = self.lanes[*self.awaited.front()?].poll()?;
            self.awaited.pop_front();
            Some(completion)
        })
    }

    fn wind_down(&mut self) {
        self.dealer.stop();
    }
}

/// Fanout over a pool of DC initiators.
pub struct DcFan<'a, 'p> {
    dealer: Dealer,
    pool: &'a mut Pool,
    payloads: &'a mut Payloads<'p>,
}

impl<'a, 'p> DcFan<'a, 'p> {
    pub fn new(
        part: Part<'_>,
        pool: &'a mut Pool,
        payloads: &'a mut Payloads<'p>,
        batch: Range<u64>,
    ) -> Self {
        Self { dealer: Dealer::new(part, batch), pool, payloads }
    }
}

impl Stream for DcFan<'_, '_> {
    #[inline]
    fn fill(&mut self) -> Result<u64, Failure> {
        let Pool { initiators, peers } = self.pool;
        self.dealer.deal(|operation, peer| {
            let posted = initiators.post(peers[peer], self.payloads.request(operation)?);
            posted.map_err(|refusal| refused(refusal.reason))
        })
    }

    #[inline]
    fn reap(&mut self) -> Result<u64, Failure> {
        self.dealer.collect(|| Some(self.pool.initiators.poll()?.completion))
    }

    fn wind_down(&mut self) {
        self.dealer.stop();
    }
}
