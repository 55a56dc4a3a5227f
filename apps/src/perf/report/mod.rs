//! Showing a run: a table as it goes, or JSON at its end, and a plot.

mod json;
mod plot;
mod progress;
mod results;
mod table;

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use self::plot::PlotFile;
use self::progress::Progress;
use self::results::{MODEL_NOTE, Row, Run, Unit};
use crate::files::PendingOutputs;
use crate::perf::arguments::Arguments;
use crate::perf::channel::Heartbeat;
use crate::perf::pattern::Tally;
use crate::perf::plan::{Plan, Stage};
use crate::perf::protocol::{DeviceInfo, Outcome, printable};
use crate::perf::session::Reporter;
use crate::{Failure, Output};

pub struct Report {
    out: Output,
    is_json: bool,
    unit: Unit,
    plot: Option<PlotFile>,
    /// The model's `tx_pcap=`.
    pub outputs: PendingOutputs,
    progress: Progress,
    pub device: String,
    events: bool,
    pub file: Option<String>,
    /// `None` until the ends have agreed.
    run: Option<Run>,
}

impl Report {
    /// Its progress bar follows `heartbeat`.
    pub fn new(
        arguments: &Arguments,
        out: Output,
        heartbeat: &Arc<CachePadded<Heartbeat>>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            out,
            is_json: arguments.json,
            unit: if arguments.report_gbits { Unit::GBIT } else { Unit::MIB },
            plot: arguments.plot.clone().map(PlotFile::reserve).transpose()?,
            outputs: PendingOutputs::new(),
            progress: Progress::new(heartbeat),
            device: String::new(),
            events: arguments.events,
            file: None,
            run: None,
        })
    }

    /// Prints what was measured, even if the run then failed, and returns the program's result.
    pub fn finish(mut self, result: Result<(), Failure>) -> Result<(), Failure> {
        self.progress.clear();
        let Some(run) = self.run.filter(|run| !run.rows.is_empty()) else {
            return Failure::first_of([result, self.out.finish()]);
        };
        let checked = match run.tally.corrupt {
            0 => Ok(()),
            count => Err(Failure::Run(format!("{count} payloads were corrupt"))),
        };
        let result = Failure::first_of([result, checked]);
        if self.is_json {
            writeln!(self.out, "{}", json::object(&run, result.as_ref().err()));
        } else {
            write!(self.out, "{}", table::foot(&run));
        }
        let drawn = self.plot.map_or(Ok(()), |file| file.draw(&run, self.unit));
        Failure::first_of([result, drawn, self.out.finish()])
    }
}

impl Reporter for Report {
    fn agreed(&mut self, plan: &Plan, [first, second]: [DeviceInfo; 2]) {
        let run = self.run.insert(Run {
            plan: plan.clone(),
            device: self.device.clone(),
            events: self.events,
            file: self.file.clone(),
            is_model: first.is_model || second.is_model,
            roce_mtu: first.roce_mtu.min(second.roce_mtu),
            rows: Vec::new(),
            tally: Tally::default(),
            counters: Default::default(),
        });
        if !self.is_json {
            write!(self.out, "{}", table::head(run, self.unit));
        } else if run.is_model {
            tracing::info!("{MODEL_NOTE}");
        }
    }

    fn connected(&mut self) -> Result<(), Failure> {
        Ok(self.outputs.begin()?)
    }

    fn measuring(&mut self, stage: &Stage) {
        self.progress.show(stage);
    }

    fn measured(&mut self, stage: &Stage, outcome: &Outcome) {
        self.progress.clear();
        let Some(run) = &mut self.run else { return };
        let row =
            Row { stage: *stage, measurement: outcome.measurement.clone(), memory: outcome.memory };
        if !self.is_json {
            writeln!(self.out, "{}", table::row(run, &row, self.unit));
        }
        run.rows.push(row);
        run.tally.add(outcome.tally);
        for (totals, more) in run.counters.iter_mut().zip([&outcome.requester, &outcome.responder])
        {
            for (name, &value) in more {
                let total = totals.entry(printable(name)).or_default();
                *total = total.saturating_add(value);
            }
        }
    }

    fn wants_more(&self) -> bool {
        !self.out.is_closed() || self.plot.is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::perf::arguments::{Settings, Test};
    use crate::perf::statistics::{Measurement, Rate};

    /// Replaces each number with one from the edges of its range.
    fn distort(value: &mut Value, random: &mut fastrand::Rng) {
        match value {
            Value::Number(_) => *value = [0, 1, 1 << 32, u64::MAX][random.usize(..4)].into(),
            Value::Array(items) => items.iter_mut().for_each(|item| distort(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| distort(field, random)),
            _ => {}
        }
    }

    /// A server shows what its client measured.
    #[test]
    fn any_figures_that_a_peer_claims_can_be_shown() {
        let mut random = fastrand::Rng::with_seed(1);
        for case in 0..200 {
            let test = [Test::SendLat, Test::SendBw, Test::Fanout][case % 3];
            let all = test != Test::Fanout && random.bool();
            let plan = Plan::new(test, &Settings { all, ..Settings::default() }, 0).unwrap();
            let row = |&stage: &Stage| {
                let mut measurement = Measurement::default();
                measurement.slices.resize(random.usize(..3), Rate::default());
                measurement.latency.curve.resize(random.usize(..60), 0);
                let mut claimed = serde_json::to_value(measurement).unwrap();
                distort(&mut claimed, &mut random);
                let measurement = serde_json::from_value(claimed).unwrap();
                Row { stage, measurement, memory: random.usize(..) >> random.u32(..64) }
            };
            let rows: Vec<_> = plan.stages.iter().take(1 + case % 4).map(row).collect();
            let (device, (tally, counters)) = ("<b>\"".into(), Default::default());
            let run = Run {
                plan,
                device,
                events: false,
                file: None,
                is_model: false,
                roce_mtu: 0,
                rows,
                tally,
                counters,
            };

            assert!(!table::row(&run, &run.rows[0], Unit::MIB).contains("NaN"));
            let object = json::object(&run, None);
            assert!(object["results"][0]["gbit_s"].is_f64() && object["device"] == "<b>\"");
            let svg = plot::render(&run, Unit::GBIT).unwrap();
            assert!(svg.contains("&lt;b&gt;") && !svg.contains("NaN"), "case {case}");
        }
    }
}
