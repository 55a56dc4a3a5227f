//! One end's way through the [protocol](crate::perf::protocol).

use super::arguments::{Arguments, Transport};
use super::devices::Station;
use super::meter::Meter;
use super::pattern::Tally;
use super::plan::{Kind, Length, Plan, Role, Stage};
use super::protocol::{Counters, DeviceFacts, Message, Outcome, Remains};
use super::traffic::Traffic;
use super::watch::Watch;
use super::{ethernet, rdma};
use crate::Failure;

/// Who is told how a run goes.
pub trait Audience {
    fn agreed(&mut self, _plan: &Plan, _devices: [DeviceFacts; 2]) {}
    /// Both ends have their queues and memory, so the run can no longer be refused. It is told
    /// before each batch.
    fn connected(&mut self) -> Result<(), Failure> {
        Ok(())
    }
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
        watch.polls_a_turn = if plan.test.kind() == Kind::Bandwidth { stage.lanes } else { 1 };
        let traffic = match stage.transport {
            Some(transport) => {
                let rdma = station.rdma.clone().expect("a station for RDMA has it turned on");
                rdma::connect(rdma, role, &plan, stage, transport, watch)
            }
            None => {
                ethernet::connect(&station.device, &mut station.socket, role, &plan, stage, watch)
            }
        };
        let mut traffic = traffic.inspect_err(|failure| watch.abort(failure))?;
        let ran = match role {
            Role::Requester => lead(&mut *traffic, &plan, stage, watch, audience),
            Role::Responder => follow(&mut *traffic, stage, watch, audience),
        };
        // The peer is told while the queues still stand, so that it learns the cause and not the
        // effect, and stops the traffic that would keep a DC target from draining.
        ran.inspect_err(|failure| watch.abort(failure))?;
        if stage == plan.last_stage() {
            watch.patience.ending.begin();
        }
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

/// One end's account of a round.
struct Round {
    before: Counters,
    tally: Tally,
}

impl Round {
    fn warmup(traffic: &dyn Traffic) -> Result<Self, Failure> {
        Ok(Self { before: traffic.counters()?, tally: Tally::default() })
    }

    /// Of the warm-up, only corrupt payloads count.
    fn then_measured(self, traffic: &dyn Traffic) -> Result<Self, Failure> {
        Ok(Self { before: traffic.counters()?, tally: Tally { verified: 0, ..self.tally } })
    }

    fn counters(&self, traffic: &dyn Traffic) -> Result<Counters, Failure> {
        let mut now = traffic.counters()?;
        for (name, value) in &mut now {
            *value = value.saturating_sub(self.before.get(name).copied().unwrap_or(0));
        }
        Ok(now)
    }

    fn remains(&self, traffic: &mut dyn Traffic) -> Remains {
        Remains {
            settled: self.tally,
            unsettled: traffic.take_tally(),
            // A card that has failed gives none.
            counters: self.counters(traffic).unwrap_or_default(),
            ..Remains::default()
        }
    }
}

fn lead(
    traffic: &mut dyn Traffic,
    plan: &Plan,
    stage: &Stage,
    watch: &mut Watch,
    audience: &mut dyn Audience,
) -> Result<(), Failure> {
    let mut warmup = Round::warmup(traffic)?;
    let mut meter = Meter::new(plan, Length::Operations(stage.warmup), None);
    lead_round(traffic, &mut warmup, &mut meter, watch, audience)?;
    watch.advance(0)?;
    audience.measuring(stage);
    let mut round = warmup.then_measured(traffic)?;
    let mut meter = Meter::new(plan, stage.length, plan.rate);
    let counted = lead_round(traffic, &mut round, &mut meter, watch, audience);
    let (measurement, memory) = (meter.finish(), traffic.memory_len());
    match counted {
        Ok([requester, responder]) => {
            let outcome = Outcome { measurement, memory, tally: round.tally, requester, responder };
            let told = watch.send(&Message::Outcome(outcome.clone().into()));
            audience.measured(stage, &outcome);
            told
        }
        Err(failure) => {
            let own = Remains { measurement, memory, ..round.remains(traffic) };
            let theirs = watch.swap_remains(&failure, &own);
            Outcome::partial(own, theirs).inspect(|outcome| audience.measured(stage, outcome));
            Err(failure)
        }
    }
}

/// Gives what the requester's card and the responder's counted.
fn lead_round(
    traffic: &mut dyn Traffic,
    round: &mut Round,
    meter: &mut Meter,
    watch: &mut Watch,
    audience: &mut dyn Audience,
) -> Result<[Counters; 2], Failure> {
    while let Some(batch) = meter.next_batch(traffic.batch_len()) {
        traffic.prepare(batch.clone())?;
        watch.send(&Message::Begin(batch.end - batch.start))?;
        expect!(watch, "the word to start", Message::Ready => ())?;
        audience.connected()?;
        traffic.request(batch.clone(), meter, watch)?;
        watch.send(&Message::Done(meter.done() - batch.start))?;
        let theirs = expect!(watch, "its check", Message::Checked(tally) => tally)?;
        round.tally.add(traffic.settle(batch.start..meter.done(), watch)?.with_other_end(theirs));
    }
    watch.send(&Message::Finish)?;
    let responder = expect!(watch, "its counters", Message::Counted(counters) => counters)?;
    Ok([round.counters(traffic)?, responder])
}

fn follow(
    traffic: &mut dyn Traffic,
    stage: &Stage,
    watch: &mut Watch,
    audience: &mut dyn Audience,
) -> Result<(), Failure> {
    let mut warmup = Round::warmup(traffic)?;
    follow_round(traffic, &mut warmup, Length::Operations(stage.warmup), watch, audience)?;
    let mut round = warmup.then_measured(traffic)?;
    let told = follow_round(traffic, &mut round, stage.length, watch, audience)
        .and_then(|()| expect!(watch, "the outcome", Message::Outcome(outcome) => outcome));
    match told {
        Ok(mut outcome) => {
            outcome.tally.corrupt = outcome.tally.corrupt.max(round.tally.corrupt);
            audience.measured(stage, &outcome);
            Ok(())
        }
        Err(failure) => {
            let own = round.remains(traffic);
            let theirs = watch.swap_remains(&failure, &own);
            Outcome::partial(theirs, own).inspect(|outcome| audience.measured(stage, outcome));
            Err(failure)
        }
    }
}

fn follow_round(
    traffic: &mut dyn Traffic,
    round: &mut Round,
    length: Length,
    watch: &mut Watch,
    audience: &mut dyn Audience,
) -> Result<(), Failure> {
    let mut done = 0;
    let begun = |message| match message {
        Message::Begin(count) => Some(Some(count)),
        Message::Finish => Some(None),
        _ => None,
    };
    while let Some(count) = watch.receive("a batch", begun)? {
        if !(1..=traffic.batch_len().min(length.most_operations() - done)).contains(&count) {
            return Err(watch.fault(format_args!("began a batch of {count}, which is not planned")));
        }
        audience.connected()?;
        traffic.prepare(done..done + count)?;
        watch.send(&Message::Ready)?;
        watch.follow_peer(|watch| traffic.respond(watch))?;
        let end = expect!(watch, "the batch's end", Message::Done(count) => count)?;
        if !(1..=count).contains(&end) {
            return Err(watch.fault(format_args!("claims {end} operations of a batch of {count}")));
        }
        let found = traffic.settle(done..done + end, watch)?;
        round.tally.add(found);
        watch.send(&Message::Checked(found))?;
        done += end;
    }
    watch.send(&Message::Counted(round.counters(traffic)?))
}
