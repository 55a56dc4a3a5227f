//! One end's side of the [protocol](super::protocol): agreeing on a plan, then running each stage.

use super::arguments::{Arguments, Transport};
use super::devices::DeviceContext;
use super::meter::Meter;
use super::pattern::Tally;
use super::plan::{Kind, Length, Plan, Role, Stage};
use super::protocol::{Counters, DeviceInfo, Message, Outcome, PartialRound};
use super::traffic::Traffic;
use super::watchdog::Watchdog;
use super::{ethernet, rdma};
use crate::Failure;

/// Receives the progress and the results of a run.
pub trait Reporter {
    fn agreed(&mut self, _plan: &Plan, _devices: [DeviceInfo; 2]) {}
    /// Called before each batch. Both ends have their queues and memory by then, so the run can no
    /// longer be refused, and output files may be emptied.
    fn connected(&mut self) -> Result<(), Failure> {
        Ok(())
    }
    fn measuring(&mut self, _stage: &Stage) {}
    fn measured(&mut self, _stage: &Stage, _outcome: &Outcome) {}
    /// False once the results have nowhere to go, as after `| head`.
    fn wants_more(&self) -> bool {
        true
    }
}

/// The responder of `--local` reports nothing.
impl Reporter for () {}

/// Receives the next message, and fails unless it matches the pattern.
macro_rules! expect {
    ($watchdog:expr, $name:literal, $pattern:pat => $value:expr) => {
        $watchdog.receive($name, |message| if let $pattern = message { Some($value) } else { None })
    };
}

pub fn run(
    role: Role,
    given: &Arguments,
    context: &mut DeviceContext,
    watchdog: &mut Watchdog,
    reporter: &mut dyn Reporter,
) -> Result<(), Failure> {
    let agreed = match role {
        Role::Requester => propose(given, context.info(), watchdog),
        Role::Responder => accept(given, context, watchdog),
    };
    let (plan, devices) = agreed.inspect_err(|failure| watchdog.abort(failure))?;
    reporter.agreed(&plan, devices);
    for stage in &plan.stages {
        watchdog.qps = stage.qps;
        watchdog.polls_per_iteration =
            if plan.test.kind() == Kind::Bandwidth { stage.qps } else { 1 };
        let traffic = match stage.transport {
            Some(transport) => {
                let rdma = context.rdma.clone().expect("an RDMA test has turned RDMA on");
                rdma::connect(rdma, context.file.as_mut(), role, &plan, stage, transport, watchdog)
            }
            None => ethernet::connect(
                &context.device,
                &mut context.socket,
                role,
                &plan,
                stage,
                watchdog,
            ),
        };
        let mut traffic = traffic.inspect_err(|failure| watchdog.abort(failure))?;
        let ran = match role {
            Role::Requester => run_requester(&mut *traffic, &plan, stage, watchdog, reporter),
            Role::Responder => run_responder(&mut *traffic, stage, watchdog, reporter),
        };
        // Send `Abort` before the queues are destroyed. The peer then reports the cause rather than
        // a transport error, and stops the traffic that would keep a DCT from draining.
        ran.inspect_err(|failure| watchdog.abort(failure))?;
        if stage == plan.last_stage() {
            watchdog.policy.teardown.begin();
        }
        if !reporter.wants_more() {
            watchdog.abort(&Failure::Run("its results have no reader".into()));
            break;
        }
    }
    Ok(())
}

fn propose(
    given: &Arguments,
    own: DeviceInfo,
    watchdog: &mut Watchdog,
) -> Result<(Plan, [DeviceInfo; 2]), Failure> {
    let (test, seed) = (given.test, fastrand::u64(..));
    let plan = Plan::new(test, &given.settings, seed)?;
    watchdog.send(&Message::Hello {
        test,
        settings: given.settings.clone().into(),
        seed,
        device: own,
    })?;
    let theirs = expect!(watchdog, "a welcome", Message::Welcome(device) => device)?;
    Ok((plan, [own, theirs]))
}

fn accept(
    given: &Arguments,
    context: &DeviceContext,
    watchdog: &mut Watchdog,
) -> Result<(Plan, [DeviceInfo; 2]), Failure> {
    let (test, settings, seed, theirs) = expect!(
        watchdog,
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
        .map_err(|why| watchdog.fault(format_args!("asked for what cannot be run: {why}")))?;
    plan.check_agrees(&settings, &given.settings)?;
    context.file.iter().try_for_each(|mapped| mapped.file.check_len(&plan))?;
    let own = context.info();
    if plan.uses(Transport::Dc) && own.roce_mtu != theirs.roce_mtu {
        return Err(Failure::Usage(format!(
            "the server's MTU is {} and the client's {}; DC needs the same -m on both",
            own.roce_mtu, theirs.roce_mtu
        )));
    }
    watchdog.send(&Message::Welcome(own))?;
    Ok((plan, [theirs, own]))
}

/// One end's tally of a round, and its counters at the start.
struct Round {
    before: Counters,
    tally: Tally,
}

impl Round {
    fn warmup(traffic: &dyn Traffic) -> Result<Self, Failure> {
        Ok(Self { before: traffic.counters()?, tally: Tally::default() })
    }

    /// Starts the measured round. Of the warm-up, only the count of corrupt payloads carries over.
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

    fn partial(&self, traffic: &mut dyn Traffic) -> PartialRound {
        PartialRound {
            settled: self.tally,
            unsettled: traffic.take_tally(),
            // A failed card's counters cannot be read.
            counters: self.counters(traffic).unwrap_or_default(),
            ..PartialRound::default()
        }
    }
}

fn run_requester(
    traffic: &mut dyn Traffic,
    plan: &Plan,
    stage: &Stage,
    watchdog: &mut Watchdog,
    reporter: &mut dyn Reporter,
) -> Result<(), Failure> {
    let mut warmup = Round::warmup(traffic)?;
    let mut meter = Meter::new(plan, Length::Operations(stage.warmup), None);
    request_round(traffic, &mut warmup, &mut meter, watchdog, reporter)?;
    watchdog.advance(0)?;
    reporter.measuring(stage);
    let mut round = warmup.then_measured(traffic)?;
    let mut meter = Meter::new(plan, stage.length, plan.rate);
    let counted = request_round(traffic, &mut round, &mut meter, watchdog, reporter);
    let (measurement, memory) = (meter.finish(), traffic.memory_len());
    match counted {
        Ok([requester, responder]) => {
            let outcome = Outcome { measurement, memory, tally: round.tally, requester, responder };
            let told = watchdog.send(&Message::Outcome(outcome.clone().into()));
            reporter.measured(stage, &outcome);
            told
        }
        Err(failure) => {
            let own = PartialRound { measurement, memory, ..round.partial(traffic) };
            let theirs = watchdog.exchange_partial(&failure, &own);
            Outcome::partial(own, theirs).inspect(|outcome| reporter.measured(stage, outcome));
            Err(failure)
        }
    }
}

/// Runs the round's batches, and returns the requester's counters and the responder's.
fn request_round(
    traffic: &mut dyn Traffic,
    round: &mut Round,
    meter: &mut Meter,
    watchdog: &mut Watchdog,
    reporter: &mut dyn Reporter,
) -> Result<[Counters; 2], Failure> {
    while let Some(batch) = meter.next_batch(traffic.batch_len()) {
        traffic.prepare(batch.clone())?;
        watchdog.send(&Message::Begin(batch.end - batch.start))?;
        expect!(watchdog, "the word to start", Message::Ready => ())?;
        reporter.connected()?;
        traffic.request(batch.clone(), meter, watchdog)?;
        watchdog.send(&Message::Done(meter.done() - batch.start))?;
        let theirs = expect!(watchdog, "its check", Message::Checked(tally) => tally)?;
        round
            .tally
            .add(traffic.finish_batch(batch.start..meter.done(), watchdog)?.with_other_end(theirs));
    }
    watchdog.send(&Message::Finish)?;
    let responder = expect!(watchdog, "its counters", Message::Counted(counters) => counters)?;
    Ok([round.counters(traffic)?, responder])
}

fn run_responder(
    traffic: &mut dyn Traffic,
    stage: &Stage,
    watchdog: &mut Watchdog,
    reporter: &mut dyn Reporter,
) -> Result<(), Failure> {
    let mut warmup = Round::warmup(traffic)?;
    respond_round(traffic, &mut warmup, Length::Operations(stage.warmup), watchdog, reporter)?;
    let mut round = warmup.then_measured(traffic)?;
    let told = respond_round(traffic, &mut round, stage.length, watchdog, reporter)
        .and_then(|()| expect!(watchdog, "the outcome", Message::Outcome(outcome) => outcome));
    match told {
        Ok(mut outcome) => {
            outcome.tally.corrupt = outcome.tally.corrupt.max(round.tally.corrupt);
            reporter.measured(stage, &outcome);
            Ok(())
        }
        Err(failure) => {
            let own = round.partial(traffic);
            let theirs = watchdog.exchange_partial(&failure, &own);
            Outcome::partial(theirs, own).inspect(|outcome| reporter.measured(stage, outcome));
            Err(failure)
        }
    }
}

fn respond_round(
    traffic: &mut dyn Traffic,
    round: &mut Round,
    length: Length,
    watchdog: &mut Watchdog,
    reporter: &mut dyn Reporter,
) -> Result<(), Failure> {
    let mut done = 0;
    let begun = |message| match message {
        Message::Begin(count) => Some(Some(count)),
        Message::Finish => Some(None),
        _ => None,
    };
    while let Some(count) = watchdog.receive("a batch", begun)? {
        if !(1..=traffic.batch_len().min(length.most_operations() - done)).contains(&count) {
            return Err(
                watchdog.fault(format_args!("began a batch of {count}, which is not planned"))
            );
        }
        reporter.connected()?;
        traffic.prepare(done..done + count)?;
        watchdog.send(&Message::Ready)?;
        watchdog.follow_peer(|watchdog| traffic.respond(watchdog))?;
        let end = expect!(watchdog, "the batch's end", Message::Done(count) => count)?;
        if !(1..=count).contains(&end) {
            return Err(
                watchdog.fault(format_args!("claims {end} operations of a batch of {count}"))
            );
        }
        let found = traffic.finish_batch(done..done + end, watchdog)?;
        round.tally.add(found);
        watchdog.send(&Message::Checked(found))?;
        done += end;
    }
    watchdog.send(&Message::Counted(round.counters(traffic)?))
}
