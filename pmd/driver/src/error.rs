//! What can go wrong, in words that say what to do.

use std::time::Duration;
use std::{fmt, io};

pub(crate) use cxpmd_prm::explain::REOPEN;
use cxpmd_prm::explain::{FailedCommand, FailedCompletion, Outcome, Side};
use cxpmd_prm::{CqeOpcode, CqeSyndrome, Delivery, Opcode, Status, cqe64, err_cqe};

use crate::Failure;

/// A result whose error is the driver's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the driver could not do something.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot work, on any card or on this one.
    #[error("{0}")]
    Config(String),
    /// The function lacks something that is needed.
    #[error("{0}")]
    Unsupported(String),
    /// A firmware command failed.
    #[error(transparent)]
    Command(#[from] CommandError),
    /// The firmware did not start, or gave an answer that makes no sense.
    #[error("{0}; reset the card or power-cycle the host, and report it if it happens again")]
    Firmware(String),
    /// The card has stopped working.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// A queue has stopped.
    #[error(transparent)]
    Queue(#[from] QueueError),
    /// An RDMA request or receive failed.
    #[error(transparent)]
    Work(#[from] crate::rdma::WorkError),
    /// An RDMA queue did not take a request or a buffer.
    #[error(transparent)]
    Refused(#[from] crate::rdma::Refusal),
    /// Bytes were named that an RDMA buffer or region does not have.
    #[error(transparent)]
    OutOfRange(#[from] crate::rdma::OutOfRange),
    /// A host did not say which MAC address it has.
    #[error(
        "{0} does not answer ARP or neighbour discovery; check the cable, the VLAN and its \
         address, or give its MAC address"
    )]
    Unresolved(std::net::IpAddr),
    /// An object is not in the state that the call needs.
    #[error("{0}")]
    State(String),
    /// The function has no more queue pairs, initiators or targets to give.
    #[error(
        "no queue pair is left of the function's {max_qp}, some of which the firmware uses; \
         destroy some, use DC, or raise max_qp= if the firmware allows more ({refusal})"
    )]
    #[non_exhaustive]
    OutOfQueuePairs {
        /// How many it has.
        max_qp: usize,
        /// The firmware's answer.
        refusal: CommandError,
    },
    /// A wait ran out.
    #[error("{what} took more than {limit:?}")]
    #[non_exhaustive]
    TimedOut {
        /// What was waited for.
        what: &'static str,
        /// How long.
        limit: Duration,
    },
    /// The PCI function could not be opened or used.
    #[error(transparent)]
    Device(#[from] cxpmd_vfio::Error),
    /// Memory could not be had.
    #[error(transparent)]
    Memory(#[from] cxpmd_mem::Error),
    /// A file or socket could not be used.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was to be done.
        action: String,
        /// Why it could not be.
        cause: io::Error,
    },
    /// A thread could not be started.
    #[error("cannot start a thread: {0}")]
    Spawn(io::Error),
    /// A thread ended in a panic.
    #[error("thread {thread} panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// The thread's name.
        thread: String,
        /// The panic's message.
        message: String,
    },
    /// The device cannot be closed yet.
    #[error("ports, queues or other handles of the device are alive; it closes with the last")]
    InUse,
}

/// The words, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// Whether the firmware read a command and said no, so that it took no effect.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Command(CommandError { cause: Cause::Refused { .. }, .. }))
    }

    /// Whether the firmware said that it has no more of what a command would make.
    pub(crate) fn is_shortage(&self) -> bool {
        let statuses =
            [Status::NO_RES_ERR, Status::LIM_ERR, Status::BAD_RES_ERR].map(|s| Some(s.0));
        matches!(self, Self::Command(error) if statuses.contains(&error.status()))
    }

    /// Says what it means when the firmware refuses a command about another vport.
    pub(crate) fn for_vport(self, vport: u16) -> Self {
        if !self.is_refusal() {
            return self;
        }
        Self::Config(format!("the e-switch has no vport {vport}, or it is not enabled ({self})"))
    }

    pub(crate) fn panicked(thread: &str, panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied();
        let message = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Self::Panicked { thread: thread.into(), message: message.unwrap_or("no message").into() }
    }
}

/// A firmware command that failed. It prints as Linux logs one, with advice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandError {
    pub(crate) opcode: Opcode,
    pub(crate) op_mod: u16,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Refused { status: Status, syndrome: u32 },
    Undelivered(Delivery),
    Unanswered(Duration),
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

/// The completion that stopped a queue. Every later call on that queue gives the same one, so the
/// flushes that follow it never hide it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueError {
    opcode: CqeOpcode,
    syndrome: CqeSyndrome,
    vendor_syndrome: u8,
    wqe_counter: u16,
}

impl QueueError {
    #[cold]
    pub(crate) fn from_cqe(cqe: &[u8]) -> Self {
        Self {
            opcode: CqeOpcode::read(cqe64::OPCODE, cqe),
            syndrome: CqeSyndrome::read(err_cqe::SYNDROME, cqe),
            vendor_syndrome: err_cqe::VENDOR_ERR_SYND.get(cqe) as u8,
            wqe_counter: cqe64::WQE_COUNTER.get(cqe) as u16,
        }
    }

    /// The syndrome, or `None` if the completion was no error but made no sense where it came.
    pub fn syndrome(&self) -> Option<u8> {
        Side::of_error(self.opcode).map(|_| self.syndrome.0)
    }

    /// The vendor's finer syndrome.
    pub fn vendor_syndrome(&self) -> Option<u8> {
        self.syndrome().map(|_| self.vendor_syndrome)
    }
}

impl std::error::Error for QueueError {}

impl fmt::Display for QueueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a queue stopped at WQE {}: ", self.wqe_counter)?;
        let side = Side::of_error(self.opcode);
        if side.is_none() {
            return write!(f, "the card wrote an unexpected completion, {}; {REOPEN}", self.opcode);
        }
        let (syndrome, vendor_syndrome) = (self.syndrome, Some(self.vendor_syndrome));
        FailedCompletion { side, syndrome, vendor_syndrome, ..Default::default() }.fmt(f)
    }
}
