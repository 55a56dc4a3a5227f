//! What can go wrong, in words that say what to do.

mod command;
mod failure;
mod kind;
mod queue;
pub(crate) mod rdma;

use std::ops::RangeInclusive;
use std::time::Duration;
use std::{fmt, io};

use cxpmd_prm::Status;

pub(crate) use self::command::Cause;
pub use self::command::CommandError;
pub use self::failure::{Failure, HealthReport};
pub use self::kind::ErrorKind;
pub use self::queue::QueueError;

/// A result whose error is the driver's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the driver could not do something. To act on it, ask for its [kind](Error::kind).
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot work, or cannot be made now. [`Error::kind`] tells the cases apart; for
    /// some, the string starts with a tag such as `[busy]`, which printing the error leaves out.
    #[error("{}", kind::untag(.0).1)]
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
    Work(#[from] rdma::WorkError),
    /// An RDMA queue did not take a request or a buffer.
    #[error(transparent)]
    Refused(#[from] rdma::Refusal),
    /// An offset or length lies outside an RDMA buffer or region.
    #[error(transparent)]
    OutOfRange(#[from] rdma::OutOfRange),
    /// A host did not answer ARP or neighbour discovery.
    #[error(
        "{0} does not answer ARP or neighbour discovery; check the cable, the VLAN and its \
         address, or give its MAC address"
    )]
    Unresolved(std::net::IpAddr),
    /// An object is not in the state that the call needs. The string may have a tag, as that of
    /// [`Error::Config`] may.
    #[error("{}", kind::untag(.0).1)]
    State(String),
    /// The function has run out of QPs, which RC queue pairs, DCIs and DCTs all use.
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
    /// Memory could not be allocated.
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

/// The message, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// Whether the firmware answered a command with an error status, so that it took no effect.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Command(CommandError { cause: Cause::Refused { .. }, .. }))
    }

    /// The command, if this is its timeout.
    pub(crate) fn unanswered(&self) -> Option<&CommandError> {
        match self {
            Self::Command(error @ CommandError { cause: Cause::Unanswered(_), .. }) => Some(error),
            _ => None,
        }
    }

    /// Whether a CREATE or ALLOC command failed because the firmware has run out of such objects.
    pub(crate) fn is_shortage(&self) -> bool {
        let statuses =
            [Status::NO_RES_ERR, Status::LIM_ERR, Status::BAD_RES_ERR].map(|s| Some(s.0));
        matches!(self, Self::Command(error) if statuses.contains(&error.status()))
    }

    /// Turns the refusal of a command about another vport into "no such vport".
    pub(crate) fn for_vport(self, vport: u16) -> Self {
        if !self.is_refusal() {
            return self;
        }
        let why = format!("the e-switch has no vport {vport}, or it is not enabled ({self})");
        Self::config(ErrorKind::NotFound, why)
    }

    /// `direction` is "send" or "receive", and `count` the port's number of such queues.
    pub(crate) fn no_such_queue(direction: &str, index: usize, count: usize) -> Self {
        let why = format!("there is no {direction} queue {index}; the port has {count}");
        Self::config(ErrorKind::NotFound, why)
    }

    pub(crate) fn panicked(thread: &str, panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied();
        let message = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Self::Panicked { thread: thread.into(), message: message.unwrap_or("no message").into() }
    }
}

/// An error that names `what`, unless `value` is in `range`.
pub(crate) fn in_range<T: PartialOrd + fmt::Display>(
    what: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(Error::Config(format!("{what} is {value}, and must be from {least} to {most}")))
}
