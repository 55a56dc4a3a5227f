//! One end's way through the [protocol](crate::protocol).

use std::ops::Range;

use cxpmd_apps::Failure;

use crate::arguments::{Arguments, Transport};
use crate::devices::Station;
use crate::meter::Meter;
use crate::pattern::Tally;
use crate::plan::{Length, Plan, Role, Stage};
use crate::protocol::{Counters, DeviceFacts, Message, Outcome};
use crate::watch::Watch;
use crate::{ethernet, rdma};

/// One end's queues and memory for a stage. Each round numbers its operations from 0.
pub trait Traffic {
    /// The most operations that can be done before their payloads must be checked.
    fn batch_len(&self) -> u64;
    /// Sets up memory, before the peer starts on the batch.
    fn prepare(&mut self, batch: Range<u64>) -> Result<(), Failure>;
    /// The requester's part, which a timed round may cut short.
    fn request(
        &mut self,
        batch: Range<u64>,
        meter: &mut Meter,
        watch: &mut Watch,
    ) -> Result<(), Failure>;
    /// The responder's part, if it has one, until [`Watch::has_mail`].
    fn respond(&mut self, watch: &mut Watch) -> Result<(), Failure>;
    /// Waits for the last of the operations that were `done`, and checks their payloads.
    fn settle(&mut self, done: Range<u64>, watch: &mut Watch) -> Result<Tally, Failure>;
    fn counters(&self) -> Result<Counters, Failure>;
    /// The bytes that its send queues take.
    fn memory_len(&self) -> usize;
}

/// Who is told how a run goes.
pub trait Audience {
    fn agreed(&mut self, _plan: &Plan, _devices: [DeviceFacts; 2]) {}
    fn measuring(&mut self, _stage: &Stage) {}
    fn measured(&mut self, _stage: &Stage, _outcome: &Outcome) {}
    /// Whether more results would be of use.
    fn wants_more(&self) -> bool {
        true
    }
}

/// For the responder of `--local`.
impl Audience for () {}

/// The message of one kind that is due.
macro_rules! expect {
    ($watch:expr, $name:literal, $pattern:pat => $value:expr) => {
        $watch.receive($name, |message| if let $pattern = message { Some($value) } else { None })
    };
}

pub fn run(
    role: Role,
    given: &Arguments,
    station: &mut Station,
    watch: &mut Watch,
    audience: &mut dyn Audience,
) -> Result<(), Failure> {
    let agreed = match role {
        Role::Requester => propose(given, station.facts(), watch),
        Role::Responder => accept(given, station.facts(), watch),
    };
    let (plan, devices) = agreed.inspect_err(|failure| watch.abort(failure))?;
    audience.agreed(&plan, devices);
    for stage in &plan.stages {
        watch.lanes = stage.lanes;
        let traffic = match stage.transport {
            Some(transport) => rdma::connect(station, role, &plan, stage, transport, watch),
            None => ethernet::connect(station, role, &plan, stage, watch),
        };
        let mut traffic = traffic.inspect_err(|failure| watch.abort(failure))?;
        let outcome = match role {
            Role::Requester => lead(&mut *traffic, &plan, stage, watch, audience),
            Role::Responder => follow(&mut *traffic, stage, watch),
        };
        // The peer is told while the queues still stand, so that it learns the cause and not the
        // effect, and stops the traffic that would keep a DC target from draining.
        let outcome = outcome.inspect_err(|failure| watch.abort(failure))?;
        audience.measured(stage, &outcome);
        if !audience.wants_more() {
            watch.abort(&Failure::Run("its results have no reader".into()));
            break;
        }
    }
    Ok(())
}

fn propose(
    given: &Arguments,
    own: DeviceFacts,
    watch: &mut Watch,
) -> Result<(Plan, [DeviceFacts; 2]), Failure> {
    let (test, seed) = (given.test, fastrand::u64(..));
    let plan = Plan::new(test, &given.settings, seed)?;
    watch.send(&Message::Hello {
        test,
        settings: given.settings.clone().into(),
        seed,
        device: own,
    })?;
    let theirs = expect!(watch, "a welcome", Message::Welcome(device) => device)?;
    Ok((plan, [own, theirs]))
}

fn accept(
    given: &Arguments,
    own: DeviceFacts,
    watch: &mut Watch,
) -> Result<(Plan, [DeviceFacts; 2]), Failure> {
    let (test, settings, seed, theirs) = expect!(
        watch,
        "a hello",
        Message::Hello { test, settings, seed, device } => (test, settings, seed, device)
    )?;
    if test != given.test {
        return Err(Failure::Usage(format!(
            "the server runs {}, and the client {test}",
            given.test
        )));
    }
    let plan = Plan::new(test, &settings, seed)
        .map_err(|why| watch.fault(format_args!("asked for what cannot be run: {why}")))?;
    plan.check_agrees(&settings, &given.settings)?;
    if plan.uses(Transport::Dc) && own.roce_mtu != theirs.roce_mtu {
        return Err(Failure::Usage(format!(
            "the server's MTU is {} and the client's {}; DC needs the same -m on both",
            own.roce_mtu, theirs.roce_mtu
        )));
    }
    watch.send(&Message::Welcome(own))?;
    Ok((plan, [theirs, own]))
}

fn lead(
    traffic: &mut dyn Traffic,
    plan: &Plan,
    stage: &Stage,
    watch: &mut Watch,
    audience: &mut dyn Audience,
) -> Result<Outcome, Failure> {
    let warmup =
        lead_round(traffic, Meter::new(plan, Length::Operations(stage.warmup), None), watch)?;
    watch.advance(0)?;
    audience.measuring(stage);
    let mut outcome = lead_round(traffic, Meter::new(plan, stage.length, plan.rate), watch)?;
    outcome.tally.add(Tally { verified: 0, ..warmup.tally });
    watch.send(&Message::Outcome(outcome.clone().into()))?;
    Ok(outcome)
}

fn lead_round(
    traffic: &mut dyn Traffic,
    mut meter: Meter,
    watch: &mut Watch,
) -> Result<Outcome, Failure> {
    let (before, mut tally) = (traffic.counters()?, Tally::default());
    while let Some(batch) = meter.next_batch(traffic.batch_len()) {
        traffic.prepare(batch.clone())?;
        watch.send(&Message::Begin(batch.end - batch.start))?;
        expect!(watch, "the word to start", Message::Ready => ())?;
        traffic.request(batch.clone(), &mut meter, watch)?;
        watch.send(&Message::Done(meter.done() - batch.start))?;
        let theirs = expect!(watch, "its check", Message::Checked(tally) => tally)?;
        tally.add(traffic.settle(batch.start..meter.done(), watch)?.with_other_end(theirs));
    }
    watch.send(&Message::Finish)?;
    let responder = expect!(watch, "its counters", Message::Counted(counters) => counters)?;
    let requester = since(before, traffic.counters()?);
    let (measurement, memory) = (meter.finish(), traffic.memory_len());
    Ok(Outcome { measurement, memory, tally, requester, responder })
}

fn follow(traffic: &mut dyn Traffic, stage: &Stage, watch: &mut Watch) -> Result<Outcome, Failure> {
    let mut found = follow_round(traffic, Length::Operations(stage.warmup), watch)?;
    found.add(follow_round(traffic, stage.length, watch)?);
    let mut outcome = *expect!(watch, "the outcome", Message::Outcome(outcome) => outcome)?;
    outcome.tally.corrupt = outcome.tally.corrupt.max(found.corrupt);
    Ok(outcome)
}

fn follow_round(
    traffic: &mut dyn Traffic,
    length: Length,
    watch: &mut Watch,
) -> Result<Tally, Failure> {
    let (before, mut tally, mut done) = (traffic.counters()?, Tally::default(), 0);
    let begun = |message| match message {
        Message::Begin(count) => Some(Some(count)),
        Message::Finish => Some(None),
        _ => None,
    };
    while let Some(count) = watch.receive("a batch", begun)? {
        if !(1..=traffic.batch_len().min(length.most_operations() - done)).contains(&count) {
            return Err(watch.fault(format_args!("began a batch of {count}, which is not planned")));
        }
        traffic.prepare(done..done + count)?;
        watch.send(&Message::Ready)?;
        watch.follow_peer(|watch| traffic.respond(watch))?;
        let end = expect!(watch, "the batch's end", Message::Done(count) => count)?;
        if !(1..=count).contains(&end) {
            return Err(watch.fault(format_args!("claims {end} operations of a batch of {count}")));
        }
        let found = traffic.settle(done..done + end, watch)?;
        watch.send(&Message::Checked(found))?;
        tally.add(found);
        done += end;
    }
    watch.send(&Message::Counted(since(before, traffic.counters()?)))?;
    Ok(tally)
}

fn since(before: Counters, mut now: Counters) -> Counters {
    for (name, value) in &mut now {
        *value = value.saturating_sub(before.get(name).copied().unwrap_or(0));
    }
    now
}
