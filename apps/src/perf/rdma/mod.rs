//! The RDMA tests: one end's part in a stage.

mod payloads;
mod queues;
mod streams;
mod workload;

use std::ops::Range;

use cxpmd::rdma::{CounterSet, Rdma};

use self::payloads::Payloads;
use self::queues::{Lane, Queues};
use self::streams::{DcFan, RcFan, SideBySide};
use self::workload::Part;
use crate::Failure;
use crate::perf::arguments::Transport;
use crate::perf::meter::{Exchange, Meter};
use crate::perf::pattern::Tally;
use crate::perf::plan::{Kind, Plan, Role, Stage, Verb};
use crate::perf::protocol::{Counters, Offer};
use crate::perf::traffic::Traffic;
use crate::perf::watch::Watch;

struct End<'a> {
    part: Part<'a>,
    queues: Queues,
    payloads: Payloads<'a>,
    /// The operations of the round that have come from the peer.
    arrived: u64,
    counters: CounterSet,
    rdma: Rdma,
}

pub fn connect<'a>(
    rdma: Rdma,
    role: Role,
    plan: &'a Plan,
    stage: &'a Stage,
    transport: Transport,
    watch: &mut Watch,
) -> Result<Box<dyn Traffic + 'a>, Failure> {
    let part = Part { role, plan, stage };
    // A set of its own tells this end's counts from the other's, on one function too.
    let counters = rdma.create_counter_set()?;
    let payloads = Payloads::new(&rdma, part)?;
    let mut end = End { part, queues: Queues::default(), payloads, arrived: 0, counters, rdma };
    // The peer hears of a failure before the queues are destroyed, which may take long.
    end.connect(transport, watch).inspect_err(|failure| watch.abort(failure))?;
    Ok(Box::new(end))
}

impl End<'_> {
    fn connect(&mut self, transport: Transport, watch: &mut Watch) -> Result<(), Failure> {
        let Self { part, ref mut queues, ref mut payloads, ref counters, ref rdma, .. } = *self;
        let endpoints = queues.create(rdma, part, transport, counters, watch)?;
        let has_peers = part.initiates() || transport == Transport::Rc;
        let expected = if has_peers { part.stage.lanes } else { 0 };
        let region = Some(payloads.shared().to_string());
        let offer = watch.swap_offers(Offer { endpoints, region }, expected)?;
        payloads.aim_at(watch.parse(&offer.region.unwrap_or_default())?);
        match transport {
            Transport::Rc => queues.connect_rc(part, &offer.endpoints, watch),
            Transport::Dc => queues.connect_dc(rdma, part, &offer.endpoints, counters, watch),
        }
    }

    /// The one lane of a latency test, once it has fewer than `limit` requests outstanding.
    #[inline]
    fn wait_for_fewer(&mut self, limit: usize, watch: &mut Watch) -> Result<&mut Lane, Failure> {
        let lane = &mut self.queues.lanes[0];
        while lane.outstanding() >= limit {
            if lane.reap(&mut self.payloads)? == 0 {
                watch.idle()?;
            }
        }
        Ok(lane)
    }

    #[inline(always)]
    fn post(&mut self, operation: u64) -> Result<(), Failure> {
        let lane = &mut self.queues.lanes[0];
        lane.enqueue(self.payloads.request(operation)?)?;
        lane.ring_doorbell();
        Ok(())
    }

    /// Takes the peer's next send or write, if it has come.
    #[inline(always)]
    fn take_arrival(&mut self) -> Result<bool, Failure> {
        let has_come = match self.part.verb() {
            Verb::Send => self.queues.take_message(&mut self.payloads)?,
            _ => self.payloads.is_written(self.arrived)?,
        };
        self.arrived += u64::from(has_come);
        Ok(has_come)
    }

    /// Waits a moment for the peer, and meanwhile sees to the completions of our own requests.
    #[inline(always)]
    fn idle(&mut self, watch: &mut Watch) -> Result<(), Failure> {
        if self.part.initiates() {
            self.queues.lanes[0].reap(&mut self.payloads)?;
        }
        watch.idle()
    }
}

impl Exchange for End<'_> {
    #[inline]
    fn make_ready(&mut self, _: u64, watch: &mut Watch) -> Result<(), Failure> {
        self.wait_for_fewer(self.part.plan.depth, watch).map(drop)
    }

    #[inline]
    fn round_trip(&mut self, operation: u64, watch: &mut Watch) -> Result<(), Failure> {
        self.post(operation)?;
        if !self.part.is_target() {
            return self.wait_for_fewer(1, watch).map(drop);
        }
        while !self.take_arrival()? {
            self.idle(watch)?;
        }
        Ok(())
    }
}

impl Traffic for End<'_> {
    fn batch_len(&self) -> u64 {
        self.payloads.batch_len()
    }

    fn prepare(&mut self, batch: Range<u64>) -> Result<(), Failure> {
        if batch.start == 0 {
            self.arrived = 0;
            self.queues.expect_from_the_start();
        }
        Ok(self.payloads.prepare(batch)?)
    }

    fn request(
        &mut self,
        batch: Range<u64>,
        meter: &mut Meter,
        watch: &mut Watch,
    ) -> Result<(), Failure> {
        let (part, payloads) = (self.part, &mut self.payloads);
        match (part.plan.test.kind(), &mut self.queues) {
            (Kind::Latency, _) => meter.time_each(batch, self, watch),
            (Kind::Bandwidth, Queues { lanes, .. }) => {
                meter.time_stream(&mut SideBySide::new(part, lanes, payloads, batch), watch)
            }
            (Kind::Fanout, Queues { pool: Some(pool), .. }) => {
                meter.time_stream(&mut DcFan::new(part, pool, payloads, batch), watch)
            }
            (Kind::Fanout, Queues { lanes, .. }) => {
                meter.time_stream(&mut RcFan::new(part, lanes, payloads, batch), watch)
            }
        }
    }

    fn respond(&mut self, watch: &mut Watch) -> Result<(), Failure> {
        while self.part.plan.test.responder_polls() && !watch.has_mail() {
            if !self.take_arrival()? {
                self.idle(watch)?;
                continue;
            }
            if self.part.initiates() {
                self.wait_for_fewer(self.part.plan.depth, watch)?;
                self.post(self.arrived - 1)?;
            }
            watch.advance(self.arrived)?;
        }
        Ok(())
    }

    fn settle(&mut self, done: Range<u64>, watch: &mut Watch) -> Result<Tally, Failure> {
        if self.part.plan.test.is_ping_pong() {
            self.wait_for_fewer(1, watch)?;
        } else if self.part.verb() == Verb::Send && self.part.is_target() {
            while self.arrived < done.end {
                if self.take_arrival()? { watch.advance(self.arrived)? } else { watch.idle()? }
            }
        }
        Ok(self.payloads.settle(done)?)
    }

    fn take_tally(&mut self) -> Tally {
        self.payloads.take_tally()
    }

    fn counters(&self) -> Result<Counters, Failure> {
        let (function, own) = (self.rdma.counters()?, self.counters.read()?);
        let mut counters = Counters::new();
        for (name, value) in function.iter().chain(own.iter()) {
            counters.insert(name.into(), value);
        }
        Ok(counters)
    }

    fn memory_len(&self) -> usize {
        self.queues.memory_len()
    }
}
