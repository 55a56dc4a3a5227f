//! The posting loops of the bandwidth and fanout tests, which keep many requests outstanding.
//! Operation N always goes to QP, or peer, N modulo their number.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use cxpmd::Waitable;
use cxpmd::rdma::Completion;

use super::payloads::Payloads;
use super::queues::{Pool, Qp, failed, refused};
use super::workload::Workload;
use crate::Failure;
use crate::perf::meter::{Stopwatch, Stream};
use crate::perf::statistics::nanos;

/// An estimate of the most bytes that one ACK completes together.
const BYTES_PER_ACK: usize = 256 << 10;

/// A bandwidth test. Each QP is refilled independently of the others.
pub struct BandwidthStream<'a, 'p> {
    qps: Vec<(&'a mut Qp, QpState)>,
    payloads: &'a mut Payloads<'p>,
    depth: usize,
    post_list: usize,
    cq_mod: usize,
    size: usize,
}

/// One QP's progress through a batch.
struct QpState {
    next: u64,
    left: u64,
    /// Requests since the last signalled one.
    unsignalled: usize,
    /// The outstanding requests, oldest first: the time and size of each posted burst.
    bursts: VecDeque<(Duration, u64)>,
}

impl QpState {
    /// Records the latency of the `count` oldest requests, since a QP completes them in order.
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

impl<'a, 'p> BandwidthStream<'a, 'p> {
    pub fn new(
        workload: Workload<'_>,
        qps: &'a mut [Qp],
        payloads: &'a mut Payloads<'p>,
        batch: Range<u64>,
    ) -> Self {
        let count = qps.len() as u64;
        let state = |qp: u64| {
            // The first operation of the batch that goes to this QP.
            let next = batch.start + (qp + count - batch.start % count) % count;
            let left = batch.end.saturating_sub(next).div_ceil(count);
            let bursts = VecDeque::with_capacity(left.min(workload.plan.depth as u64) as usize);
            QpState { next, left, unsignalled: 0, bursts }
        };
        Self {
            qps: qps.iter_mut().zip((0..).map(state)).collect(),
            payloads,
            depth: workload.plan.depth,
            post_list: workload.plan.post_list,
            cq_mod: workload.stage.cq_mod,
            size: workload.stage.size,
        }
    }
}

impl Stream for BandwidthStream<'_, '_> {
    #[inline]
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure> {
        let (step, mut posted) = (self.qps.len() as u64, 0);
        for (qp, state) in &mut self.qps {
            let count = state.left.min((self.depth - qp.outstanding()) as u64);
            if count == 0 {
                continue;
            }
            state.bursts.push_back((stopwatch.read(), count));
            let mut since_doorbell = 0;
            for _ in 0..count {
                let request = self.payloads.request(state.next)?;
                (state.next, state.left) = (state.next + step, state.left - 1);
                state.unsignalled += 1;
                if state.unsignalled == self.cq_mod || state.left == 0 {
                    state.unsignalled = 0;
                }
                qp.enqueue(if state.unsignalled == 0 { request } else { request.unsignalled() })?;
                since_doorbell += 1;
                if since_doorbell == self.post_list {
                    since_doorbell = 0;
                    qp.ring_doorbell();
                }
            }
            qp.ring_doorbell();
            posted += count;
        }
        Ok(posted)
    }

    #[inline]
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure> {
        for (qp, state) in &mut self.qps {
            let count = qp.reap(self.payloads)?;
            if count > 0 {
                stopwatch.read();
                state.complete(count, stopwatch);
            }
        }
        Ok(())
    }

    fn awaited(&mut self) -> Vec<&mut dyn Waitable> {
        self.qps.iter_mut().filter_map(|(qp, _)| qp.if_busy()).collect()
    }

    fn max_unreported(&self) -> u64 {
        (self.qps.len() * self.cq_mod + BYTES_PER_ACK / self.size) as u64
    }

    /// Each QP posts one more request, which is signalled, so that its unsignalled ones complete.
    fn stop_posting(&mut self) {
        self.qps.iter_mut().for_each(|(_, state)| state.left = state.left.min(1));
    }
}

/// Hands fanout's operations to the peers round-robin, with `-t` outstanding in all. They complete
/// in any order, so each carries the time of its posting as its tag (`wr_id`).
struct RoundRobin {
    left: Range<u64>,
    peer: usize,
    peers: usize,
    room: usize,
    /// The tags of one poll's completions, which share one reading of the clock.
    tags: Vec<u64>,
}

impl RoundRobin {
    fn new(workload: Workload<'_>, batch: Range<u64>) -> Self {
        let peers = workload.stage.qps;
        let peer = (batch.start % peers as u64) as usize;
        let room = workload.plan.depth;
        Self { left: batch, peer, peers, room, tags: Vec::with_capacity(room) }
    }

    /// Calls `post(operation, peer, tag)` for each operation that there is room for, and returns
    /// the count.
    #[inline(always)]
    fn post_each(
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
pub struct RcFanout<'a, 'p> {
    round_robin: RoundRobin,
    qps: &'a mut [Qp],
    payloads: &'a mut Payloads<'p>,
    /// The peer of each outstanding operation, oldest first. Only that one's CQ is polled, so that
    /// RC's result does not include a scan of every CQ.
    awaited: VecDeque<usize>,
}

impl<'a, 'p> RcFanout<'a, 'p> {
    pub fn new(
        workload: Workload<'_>,
        qps: &'a mut [Qp],
        payloads: &'a mut Payloads<'p>,
        batch: Range<u64>,
    ) -> Self {
        let awaited = VecDeque::with_capacity(workload.plan.depth);
        Self { round_robin: RoundRobin::new(workload, batch), qps, payloads, awaited }
    }
}

impl Stream for RcFanout<'_, '_> {
    #[inline]
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure> {
        self.round_robin.post_each(stopwatch, |operation, peer, tag| {
            self.qps[peer].enqueue(self.payloads.request(operation)?.tag(tag))?;
            self.qps[peer].ring_doorbell();
            self.awaited.push_back(peer);
            Ok(())
        })
    }

    #[inline]
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure> {
        self.round_robin.collect(stopwatch, || {
            let completion = self.qps[*self.awaited.front()?].poll()?;
            self.awaited.pop_front();
            Some(completion)
        })
    }

    fn awaited(&mut self) -> Vec<&mut dyn Waitable> {
        self.awaited.front().and_then(|&peer| self.qps[peer].if_busy()).into_iter().collect()
    }

    fn stop_posting(&mut self) {
        self.round_robin.stop();
    }
}

/// Fanout over a pool of DC initiators.
pub struct DcFanout<'a, 'p> {
    round_robin: RoundRobin,
    pool: &'a mut Pool,
    payloads: &'a mut Payloads<'p>,
}

impl<'a, 'p> DcFanout<'a, 'p> {
    pub fn new(
        workload: Workload<'_>,
        pool: &'a mut Pool,
        payloads: &'a mut Payloads<'p>,
        batch: Range<u64>,
    ) -> Self {
        Self { round_robin: RoundRobin::new(workload, batch), pool, payloads }
    }
}

impl Stream for DcFanout<'_, '_> {
    #[inline]
    fn fill(&mut self, stopwatch: &mut Stopwatch) -> Result<u64, Failure> {
        let Pool { dcis, peers } = self.pool;
        self.round_robin.post_each(stopwatch, |operation, peer, tag| {
            let posted = dcis.post(peers[peer], self.payloads.request(operation)?.tag(tag));
            posted.map_err(|refusal| refused(refusal.reason))
        })
    }

    #[inline]
    fn reap(&mut self, stopwatch: &mut Stopwatch) -> Result<(), Failure> {
        self.round_robin.collect(stopwatch, || Some(self.pool.dcis.poll()?.completion))
    }

    fn awaited(&mut self) -> Vec<&mut dyn Waitable> {
        vec![&mut self.pool.dcis]
    }

    fn stop_posting(&mut self) {
        self.round_robin.stop();
    }
}
