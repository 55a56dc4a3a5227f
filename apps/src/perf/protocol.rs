//! What the two ends tell each other: after a greeting, one JSON value a line.
//!
//! ```text
//! client                              server
//!   Hello ──▶                 ◀── Welcome
//! for each stage of the plan:
//!   Offer ──▶                 ◀── Offer
//!   for the warm-up and then the measured round:
//!     for each batch:
//!       Begin ──▶             ◀── Ready
//!       Progress … Done ──▶   ◀── Checked
//!     Finish ──▶              ◀── Counted
//!   Outcome ──▶
//! ```
//!
//! Either end may send `Abort` in place of any of these. In a measured round it holds what that
//! end has of the round, and the other end answers with its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::arguments::{Settings, Test};
use super::pattern::Tally;
use super::statistics::Measurement;

/// Each end's first line is this, and then [`VERSION`].
pub const GREETING: &str = "cx-perf protocol ";
/// It changes with the messages, the payloads' pattern, and how settings become a plan.
pub const VERSION: u32 = 1;
pub const MAX_GREETING_LEN: usize = 64;
/// An offer of the most queue pairs takes about half of it.
pub const MAX_MESSAGE_LEN: usize = 4 << 20;

/// Under Linux's names.
pub type Counters = BTreeMap<String, u64>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Hello {
        test: Test,
        settings: Box<Settings>,
        seed: u64,
        device: DeviceFacts,
    },
    Welcome(DeviceFacts),
    Offer(Offer),
    /// At most so many operations follow. Without `--verify` a round is one batch.
    Begin(u64),
    Ready,
    /// The client is still at work.
    Progress,
    /// So many operations of the batch were done.
    Done(u64),
    Checked(Tally),
    Finish,
    Counted(Counters),
    Outcome(Box<Outcome>),
    Abort {
        why: String,
        is_usage: bool,
        remains: Option<Box<Remains>>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeviceFacts {
    pub is_model: bool,
    pub roce_mtu: usize,
}

/// The way to one end's queues and memory, in the driver's text forms.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub endpoints: Vec<String>,
    pub region: Option<String>,
}

/// All that a stage found. The server gets it too, so both ends report the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub measurement: Measurement,
    /// The bytes that the requester's RDMA queues take.
    pub memory: usize,
    pub tally: Tally,
    pub requester: Counters,
    pub responder: Counters,
}

/// What one end has of a measured round that was cut short.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Remains {
    /// Only the requester has these two.
    pub measurement: Measurement,
    pub memory: usize,
    /// Of the batches that were finished, and of the last.
    pub settled: Tally,
    pub unsettled: Tally,
    pub counters: Counters,
}

impl Outcome {
    /// The result of a round that was cut short, if any operation was measured.
    pub fn partial(requester: Remains, responder: Remains) -> Option<Self> {
        let done = requester.measurement.average.operations;
        let mut tally = requester.settled;
        tally.add(requester.unsettled.with_other_end(responder.unsettled));
        // The responder may have checked messages whose completions were still to come.
        tally.verified = tally.verified.min(done);
        tally.corrupt = tally.corrupt.max(responder.settled.corrupt);
        (done > 0).then_some(Self {
            measurement: Measurement { is_partial: true, ..requester.measurement },
            memory: requester.memory,
            tally,
            requester: requester.counters,
            responder: responder.counters,
        })
    }
}

/// A peer's text, made safe and short enough for a terminal.
pub fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 1000;
    text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
