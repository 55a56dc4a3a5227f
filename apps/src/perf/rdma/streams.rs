//! Keeping many requests outstanding. Operation N always goes to lane, or peer, N modulo their
//! number.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use cxpmd::rdma::Completion;

use super::payloads::Payloads;
use super::queues::{Lane, Pool, failed, refused};
use super::workload::Part;
use crate::Failure;
use crate::perf::meter::{Stopwatch, Stream};
use crate::perf::statistics::nanos;

/// An allowance for the messages that one acknowledgement completes together.
const BYTES_AN_ACK: usize = 256 << 10;

/// A bandwidth test's lanes, each at its own pace.
pub struct SideBySide<'a, 'p> {
    lanes: Vec<(&'a mut Lane, Share)>,
    payloads: &'a mut Payloads<'p>,
    depth: usize,
    post_list: usize,
    cq_mod: usize,
    size: usize,
}

/// A lane's part of a batch.
struct Share {
    next: u64,
    left: u64,
    /// Requests since the last that asked for a completion.
    unsignalled: usize,
    /// The outstanding requests, oldest first: when so many were posted.
    bursts: VecDeque<(Duration, u64)>,
}

impl Share {
    /// Records the oldest requests, since a lane completes them in order.
    #[inline]
    fn complete(&mut self, mut count: u64, stopwatch: &mut Stopwatch) {
        while count > 0
            && let Some((posted, left)) = self.bursts.front_mut()
        {
            let taken = count.min(*left);
            stopwatch.record(*posted, taken);
            (count, *left) = (count - taken, *left - taken);
            self.bursts.pop_front_if(|(_, left)| *left == 0);
        }
    }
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
            let left = batch.end.saturating_sub(next).div_ceil(count);
            let bursts = VecDeque::with_capacity(left.min(part.plan.depth as u64) as usize);
            Share { next, left, unsignalled: 0, bursts }
        };
        Self {
            lanes: lanes.iter_mut().zip((0..).map(share)).collect(),
            payloads,
            depth: part.plan.depth,
            post_list: part.plan.post_list,
            cq_mod: part.stage.cq_mod,
            size: part.stage.size,
        }
    }
}

impl Stream for SideBySide<'_, '_> {
    #[inline]
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure> {
        let (step, mut posted) = (self.lanes.len() as u64, 0);
        for (lane, share) in &mut self.lanes {
            let count = share.left.min((self.depth - lane.outstanding()) as u64);
            if count == 0 {
                continue;
            }
            share.bursts.push_back((stopwatch.read(), count));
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
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure> {
        for (lane, share) in &mut self.lanes {
            let count = lane.reap(self.payloads)?;
            if count > 0 {
                stopwatch.read();
                share.complete(count, stopwatch);
            }
        }
        Ok(())
    }

    fn most_unseen(&self) -> u64 {
        (self.lanes.len() * self.cq_mod + BYTES_AN_ACK / self.size) as u64
    }

    /// Each lane ends on a request that asks for a completion.
    fn wind_down(&mut self) {
        self.lanes.iter_mut().for_each(|(_, share)| share.left = share.left.min(1));
    }
}

/// Fanout's operations, dealt to the peers in turn with `-t` of them outstanding in all. They
/// complete in any order, so each is tagged with the time of its posting.
struct Dealer {
    left: Range<u64>,
    peer: usize,
    peers: usize,
    room: usize,
    /// The tags of the completions that wait for a reading of the clock.
    tags: Vec<u64>,
}

impl Dealer {
    fn new(part: Part<'_>, batch: Range<u64>) -> Self {
        let peers = part.stage.lanes;
        let peer = (batch.start % peers as u64) as usize;
        let room = part.plan.depth;
        Self { left: batch, peer, peers, room, tags: Vec::with_capacity(room) }
    }

    /// Has `post` post each operation that there is room for to its peer, with a tag, and returns
    /// how many.
    #[inline(always)]
    fn deal(
        &mut self,
        stopwatch: &mut Stopwatch,
        mut post: impl FnMut(u64, usize, u64) -> Result<(), Failure>,
    ) -> Result<u64, Failure> {
        if self.left.is_empty() {
            return Ok(0);
        }
        let (room, tag) = (self.room, nanos(stopwatch.read()));
        for operation in self.left.by_ref().take(room) {
            post(operation, self.peer, tag)?;
            self.peer = if self.peer + 1 == self.peers { 0 } else { self.peer + 1 };
            self.room -= 1;
        }
        Ok((room - self.room) as u64)
    }

    /// Records the completions that `poll` gives.
    #[inline(always)]
    fn collect(
        &mut self,
        stopwatch: &mut Stopwatch,
        mut poll: impl FnMut() -> Option<Completion>,
    ) -> Result<(), Failure> {
        while let Some(completion) = poll() {
            completion.result.map_err(failed)?;
            self.tags.push(completion.tag);
        }
        if !self.tags.is_empty() {
            stopwatch.read();
            self.room += self.tags.len();
            self.tags.drain(..).for_each(|tag| stopwatch.record(Duration::from_nanos(tag), 1));
        }
        Ok(())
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
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure> {
        self.dealer.deal(stopwatch, |operation, peer, tag| {
            self.lanes[peer].enqueue(self.payloads.request(operation)?.tag(tag))?;
            self.lanes[peer].ring_doorbell();
            self.awaited.push_back(peer);
            Ok(())
        })
    }

    #[inline]
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure> {
        self.dealer.collect(stopwatch, || {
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
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure> {
        let Pool { initiators, peers } = self.pool;
        self.dealer.deal(stopwatch, |operation, peer, tag| {
            let posted = initiators.post(peers[peer], self.payloads.request(operation)?.tag(tag));
            posted.map_err(|refusal| refused(refusal.reason))
        })
    }

    #[inline]
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure> {
        self.dealer.collect(stopwatch, || Some(self.pool.initiators.poll()?.completion))
    }

    fn wind_down(&mut self) {
        self.dealer.stop();
    }
}
