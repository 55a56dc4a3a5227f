//! `cx-tool selftest`: one card, through every feature, by loopback.

mod check;
mod ethernet;
mod link;
mod looped_port;
mod rdma;
mod report;
mod survey;
mod trace;

use std::path::PathBuf;
use std::time::Duration;

use cxpmd::{CommandTrace, Device, Link};

use self::check::{Check, Outcome, Stop, Verdict, ensure};
use self::survey::Survey;
use self::trace::Recording;
use crate::files::{self, OutputFile};
use crate::{Failure, Interrupt, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A PCI address or `emu`, with any options [default: the function that is bound to vfio-pci]
    #[arg(short, long)]
    device: Option<String>,
    /// Write a report to send us: results, capabilities and firmware commands, with no addresses
    /// or serial numbers
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// How long to wait for the link
    #[arg(long, value_name = "SECONDS", default_value_t = Link::TRAINING_TIME.as_secs())]
    link_timeout: u64,
}

const FIRMWARE: &[Check] = &[
    Check::feature("firmware: link state", |device| Ok(device.link().map(drop)?)).without_link(),
    Check::feature("firmware: port query", |device| Ok(device.query_port().map(drop)?))
        .without_link(),
    Check::feature("firmware: clock", clock_runs).without_link(),
];
const NEEDS_CABLE: &str = "it needs a cable, with the link up";

fn clock_runs(device: &Device) -> Outcome {
    let before = device.clock_ticks()?;
    check::wait_for("a tick of the clock", || Ok((device.clock_ticks()? > before).then_some(())))
}

/// The verdicts so far, each shown as it comes.
struct Results<'a> {
    verdicts: Vec<(&'static str, Verdict)>,
    out: &'a mut Output,
}

impl Results<'_> {
    fn add(&mut self, name: &'static str, verdict: Verdict) {
        let detail = verdict.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        writeln!(self.out, "{:8}{name}{detail}", verdict.word());
        self.verdicts.push((name, verdict));
    }

    fn count(&self, word: &str) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| verdict.word() == word).count()
    }
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    let mut spec = crate::tool::info::choose(arguments.device.as_deref())?;
    // Claimed first, so that a bad path does not waste the run.
    let file = arguments.report.as_deref().map(OutputFile::claim).transpose()?;
    let (interrupt, recording) = (Interrupt::catch()?, Recording::default());
    let trace = CommandTrace::new(recording.clone())?;
    spec.options.trace = Some(trace.clone());

    let mut results = Results { verdicts: Vec::new(), out };
    let opened = Device::open(&spec);
    opened.iter().try_for_each(|device| interrupt.watch(device))?;
    let identity = report::identity(opened.as_ref().ok(), spec.address().is_none());
    let link_timeout = Duration::from_secs(arguments.link_timeout);
    let survey = match opened {
        Ok(device) => {
            let checks = [FIRMWARE, ethernet::CHECKS, rdma::CHECKS].into_iter().flatten();
            exercise(device, checks, link_timeout, || interrupt.requested(), &mut results)
        }
        // Whatever is wrong with the host or the arguments says nothing of the card.
        Err(
            error @ (cxpmd::Error::Device(_) | cxpmd::Error::Config(_) | cxpmd::Error::Memory(_)),
        ) => {
            return Err(error.into());
        }
        Err(error) => {
            results.add("bring-up", Verdict::Failed(error.to_string()));
            Survey::NONE
        }
    };
    trace.stop()?;

    let verdicts = results.verdicts.iter();
    let unrun = verdicts.filter(|(_, verdict)| verdict.detail() == Some(NEEDS_CABLE)).count();
    if unrun > 0 {
        writeln!(results.out, "the link is down, so {unrun} checks that need a cable did not run");
    }
    let [passed, failed, skipped, differ] = Verdict::WORDS.map(|word| results.count(word));
    let source = if spec.address().is_none() { " on the model, not a card" } else { "" };
    writeln!(
        results.out,
        "{passed} passed, {failed} failed, {skipped} skipped, {differ} differ{source}"
    );
    if let Some((file, path)) = file.zip(arguments.report.as_ref()) {
        let mut report = report::compose(identity, &results.verdicts, &recording.commands());
        survey.add_to(&mut report);
        files::write_whole(file, path, format!("{report:#}\n").as_bytes())?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Failure::Run(format!("{failed} of the checks failed"))),
    }
}

fn exercise<'a>(
    device: Device,
    checks: impl IntoIterator<Item = &'a Check>,
    link_timeout: Duration,
    is_interrupted: impl Fn() -> bool,
    results: &mut Results<'_>,
) -> Survey {
    results.add("bring-up", Verdict::Passed);
    let trained = link::wait(&device, link_timeout);
    let mut has_link = trained.is_ok();
    results.add("link: comes up", Verdict::of(trained));
    let survey = Survey::take(&device, results.out);
    for check in checks {
        if is_interrupted() {
            results.add(check.name, Verdict::Failed("interrupted".into()));
            break;
        }
        if check.needs_link && !has_link {
            results.add(check.name, Verdict::Skipped(NEEDS_CABLE.into()));
            continue;
        }
        let verdict = check.run(&device);
        let has_failed = matches!(verdict, Verdict::Failed(_) | Verdict::Differs(_));
        results.add(check.name, verdict);
        // A link that was lost would make each later check time out too.
        if has_failed
            && has_link
            && let Err(lost @ Stop::Unexpected(_)) = link::wait(&device, link_timeout)
        {
            has_link = false;
            results.add("link: stays up", Verdict::of(Err(lost)));
        }
    }
    results.add("health", Verdict::of(device.health().map_err(Stop::from)));
    let model = device.model().cloned();
    let closed = device.close().map_err(Stop::from).and_then(|()| {
        let leaks = model.map(|model| model.leaks()).unwrap_or_default();
        ensure(leaks.is_empty(), || format!("the model still has {leaks:?}"))
    });
    results.add("teardown", Verdict::of(closed));
    survey
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_the_link_is_lost_what_needs_it_is_skipped() {
        let checks = [
            Check::feature("fails", |_| ensure(false, || "on purpose".into())),
            Check::feature("loses the link", |device| {
                device.model().unwrap().set_link(false);
                ensure(false, || "no frame came".into())
            }),
            Check::feature("needs it", |_| Ok(())),
            Check::feature("does not", |_| Ok(())).without_link(),
        ];
        let mut results = Results { verdicts: Vec::new(), out: &mut Output::stderr() };
        let device = cxpmd::open("emu,max_qp=1").unwrap();
        exercise(device, &checks, Duration::ZERO, || false, &mut results);
        let verdicts = results.verdicts.iter().map(|(name, it)| format!("{} {name}", it.word()));
        assert_eq!(
            Vec::from_iter(verdicts)[1..],
            [
                "passed link: comes up",
                "FAILED fails",
                "FAILED loses the link",
                "FAILED link: stays up",
                "skipped needs it",
                "passed does not",
                "passed health",
                "passed teardown",
            ]
        );
    }
}
