//! The results of a run, which the table, the JSON and the plot each show.

use crate::perf::pattern::Tally;
use crate::perf::plan::{Plan, Stage};
use crate::perf::protocol::Counters;
use crate::perf::statistics::{Measurement, Rate};

pub const MODEL_NOTE: &str =
    "This ran on the software model: the times are the model's, not a card's.";

/// One result.
pub struct Row {
    pub stage: Stage,
    pub measurement: Measurement,
    pub memory: usize,
}

/// All that is known of a run.
pub struct Run {
    pub plan: Plan,
    pub device: String,
    /// Whether this process sleeps on its queues.
    pub events: bool,
    /// The file that this process has mapped.
    pub file: Option<String>,
    /// Whether either end runs on the model.
    pub is_model: bool,
    pub roce_mtu: usize,
    pub rows: Vec<Row>,
    pub tally: Tally,
    /// The requester's and the responder's, over all rows.
    pub counters: [Counters; 2],
}

impl Run {
    /// Whether the last row was cut short.
    pub fn last_row_is_partial(&self) -> bool {
        self.rows.last().is_some_and(|row| row.measurement.is_partial)
    }

    pub fn is_partial(&self) -> bool {
        self.last_row_is_partial() || self.rows.len() < self.plan.stages.len()
    }
}

/// What bandwidth is given in.
#[derive(Clone, Copy)]
pub struct Unit {
    pub name: &'static str,
    pub bytes: f64,
}

impl Unit {
    pub const MIB: Self = Self { name: "MiB/sec", bytes: 1_048_576.0 };
    pub const GBIT: Self = Self { name: "Gb/sec", bytes: 125e6 };

    pub fn of(self, rate: Rate, size: usize) -> f64 {
        rate.bytes_per_second(size) / self.bytes
    }
}

pub fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}
