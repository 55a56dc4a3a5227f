//! What was found in a log, as words and as JSON.

use std::fmt;

use cxpmd_prm::HealthSyndrome;
use cxpmd_prm::explain::{
    self, Explanation, FailedCommand, FailedCompletion, Outcome, Side, Wqe, delivery_words,
    status_words, syndrome_words,
};
use serde_json::{Value, json};

pub struct Finding {
    /// Where in the log it starts.
    pub line: u64,
    pub event: Event,
}

#[derive(Clone)]
pub enum Event {
    Completion(FailedCompletion),
    Wqe(Wqe),
    Command(FailedCommand),
    Health(Health),
}

/// The fields of a health buffer, which Linux prints one a line.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Health {
    pub stalled: bool,
    pub syndrome: Option<u8>,
    pub extended_syndrome: Option<u16>,
    pub assert_exit_ptr: Option<u32>,
    pub assert_callra: Option<u32>,
    pub firmware: Option<String>,
}

impl Health {
    pub fn is_failure(&self) -> bool {
        self.stalled || self.syndrome.is_some_and(|syndrome| syndrome != 0)
    }

    fn explain(&self) -> Explanation {
        match self.syndrome.filter(|&syndrome| syndrome != 0) {
            Some(syndrome) => explain::health(HealthSyndrome(syndrome)),
            None => Explanation { summary: explain::STALLED.into(), causes: vec![explain::STUCK] },
        }
    }
}

impl Event {
    /// Its `kind` in JSON, its heading, and its explanation.
    fn describe(&self) -> (&'static str, &'static str, Explanation) {
        match self {
            Self::Completion(failed) => ("error_cqe", "error CQE", failed.explain()),
            Self::Wqe(wqe) => ("wqe", "WQE dump", wqe.explain()),
            Self::Command(failed) => ("failed_command", "command", failed.explain()),
            Self::Health(health) => ("health", "health", health.explain()),
        }
    }

    /// The lines that go below its summary.
    fn details(&self) -> Vec<String> {
        let details = match self {
            Self::Wqe(wqe) => return wqe.segments.clone(),
            Self::Command(_) => Vec::new(),
            Self::Completion(failed) => vec![
                failed.side.map(|side| side.name().to_owned()),
                failed.qpn.map(|qpn| format!("queue {qpn:#x}")),
                failed.wqe_counter.map(|counter| format!("WQE {counter}")),
                failed.wqe_opcode.map(|opcode| format!("opcode {opcode}")),
                (failed.hardware_syndrome)
                    .map(|(code, kind)| format!("hardware syndrome {code:#x} of type {kind:#x}")),
            ],
            Self::Health(health) => vec![
                (health.stalled && health.syndrome.is_some()).then(|| explain::STALLED.into()),
                health.firmware.as_ref().map(|version| format!("firmware {version}")),
                health.extended_syndrome.map(|code| format!("ext_synd {code:#06x}")),
                health.assert_exit_ptr.map(|place| format!("assert_exit_ptr {place:#010x}")),
                health.assert_callra.map(|place| format!("assert_callra {place:#010x}")),
            ],
        };
        let details: Vec<_> = details.into_iter().flatten().collect();
        Vec::from_iter((!details.is_empty()).then(|| details.join(", ")))
    }

    fn fields(&self) -> Value {
        match self {
            Self::Completion(failed) => json!({
                "side": failed.side.map(Side::name),
                "status": syndrome_words(failed.syndrome),
                "syndrome": failed.syndrome.0,
                "vendor_syndrome": failed.vendor_syndrome,
                "hw_error_syndrome": failed.hardware_syndrome.map(|(code, _)| code),
                "hw_syndrome_type": failed.hardware_syndrome.map(|(_, kind)| kind),
                "qpn": failed.qpn,
                "wqe_counter": failed.wqe_counter,
                "wqe_opcode": failed.wqe_opcode.map(|opcode| opcode.0),
            }),
            Self::Wqe(wqe) => json!({
                "opcode": wqe.opcode.0,
                "operation": wqe.opcode.name(),
                "qpn": wqe.qpn,
                "wqe_index": wqe.index,
                "ds": wqe.ds,
                "segments": wqe.segments,
            }),
            Self::Command(failed) => {
                let (status, syndrome, delivery) = match failed.outcome {
                    Outcome::Refused { status, syndrome } => (status, syndrome, None),
                    Outcome::Undelivered(delivery) => (None, None, Some(delivery)),
                    Outcome::Unanswered => (None, None, None),
                };
                json!({
                    "command": failed.name(),
                    "opcode": failed.opcode.map(|opcode| opcode.0),
                    "op_mod": failed.op_mod,
                    "status": status.map(|status| status.0),
                    "status_name": status.map(status_words).or(delivery.map(delivery_words)),
                    "syndrome": syndrome,
                    "delivery_status": delivery.map(|delivery| delivery.0),
                    "timed_out": failed.outcome == Outcome::Unanswered,
                })
            }
            Self::Health(health) => json!({
                "syndrome": health.syndrome,
                "ext_syndrome": health.extended_syndrome,
                "assert_exit_ptr": health.assert_exit_ptr,
                "assert_callra": health.assert_callra,
                "firmware": health.firmware,
                "stalled": health.stalled,
            }),
        }
    }
}

impl Finding {
    pub fn to_json(&self) -> Value {
        let (kind, _, Explanation { summary, causes }) = self.event.describe();
        let mut object = self.event.fields();
        object["kind"] = kind.into();
        object["line"] = self.line.into();
        object["summary"] = summary.into();
        object["causes"] = causes.into();
        object
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, heading, Explanation { summary, causes }) = self.event.describe();
        writeln!(f, "line {}: {heading}: {summary}", self.line)?;
        self.event.details().iter().try_for_each(|detail| writeln!(f, "  {detail}"))?;
        causes.iter().try_for_each(|cause| writeln!(f, "  likely cause: {cause}"))
    }
}
