//! `cx-tool selftest`: one card, through every feature, by loopback.

mod check;
mod ethernet;
mod flow_rules;
mod link;
mod looped_port;
mod rdma;
mod report;
mod survey;
mod trace;
mod tunnels;

use std::path::PathBuf;
use std::time::Duration;

use cxpmd::{CommandTrace, Device, Link};

use self::check::{Check, Outcome, Stop, Verdict, ensure};
use self::link::{LinkWatch, NEEDS_CABLE};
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
        Ok(device) => exercise(device, link_timeout, &interrupt, &mut results),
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

fn exercise(
    device: Device,
    link_timeout: Duration,
    interrupt: &Interrupt,
    results: &mut Results<'_>,
) -> Survey {
    results.add("bring-up", Verdict::Passed);
    let (mut watch, trained) = LinkWatch::start(&device, link_timeout);
    results.add("link: comes up", trained);
    let survey = Survey::take(&device, results.out);
    let checks = [FIRMWARE, ethernet::CHECKS, flow_rules::CHECKS, tunnels::CHECKS, rdma::CHECKS];
    for check in checks.into_iter().flatten() {
        if interrupt.requested() {
            results.add(check.name, Verdict::Failed("interrupted".into()));
            break;
        }
        watch.run(check, |name, verdict| results.add(name, verdict));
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
