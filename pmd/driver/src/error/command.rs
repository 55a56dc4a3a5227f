//! A firmware command that failed.

use std::fmt;
use std::time::Duration;

use cxpmd_prm::explain::{FailedCommand, Outcome};
use cxpmd_prm::{Delivery, Opcode, Status};

use super::Failure;

/// A firmware command that failed. It prints as Linux logs one, with advice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandError {
    pub(crate) opcode: Opcode,
    pub(crate) op_mod: u16,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The firmware answered with an error status.
    Refused { status: Status, syndrome: u32 },
    /// The firmware could not read the command queue entry or its mailboxes.
    Undelivered(Delivery),
    /// It timed out.
    Unanswered(Duration),
    /// The card failed before it answered.
    Abandoned(Failure),
}

impl CommandError {
    /// The command's opcode.
    pub fn opcode(&self) -> u16 {
        self.opcode.0
    }

    /// The firmware's status, if it answered.
    pub fn status(&self) -> Option<u8> {
        self.refusal().map(|(status, _)| status.0)
    }

    /// The firmware's syndrome, if it answered. Only NVIDIA can look one up.
    pub fn syndrome(&self) -> Option<u32> {
        self.refusal().map(|(_, syndrome)| syndrome)
    }

    fn refusal(&self) -> Option<(Status, u32)> {
        match self.cause {
            Cause::Refused { status, syndrome } => Some((status, syndrome)),
            _ => None,
        }
    }
}

impl std::error::Error for CommandError {}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed = |outcome| FailedCommand {
            opcode: Some(self.opcode),
            op_mod: Some(self.op_mod),
            ..FailedCommand::unnamed(outcome)
        };
        match &self.cause {
            &Cause::Refused { status, syndrome } => {
                let (status, syndrome) = (Some(status), Some(syndrome));
                failed(Outcome::Refused { status, syndrome }).explain().fmt(f)
            }
            &Cause::Undelivered(delivery) => {
                write!(f, "{}; {REPORT}", failed(Outcome::Undelivered(delivery)).explain())
            }
            Cause::Unanswered(limit) => {
                let mut explanation = failed(Outcome::Unanswered).explain();
                explanation.summary += &format!(" in {limit:?}");
                explanation.fmt(f)
            }
            Cause::Abandoned(failure) => {
                write!(f, "{} failed, {failure}", failed(Outcome::Unanswered).subject())
            }
        }
    }
}

const REPORT: &str = "please report this with the card's model and firmware version";
