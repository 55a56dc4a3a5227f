//! The kind of each error, which is what a program acts on.

use std::io;

use cxpmd_prm::Status;
use cxpmd_vfio::Fault;

use super::rdma::{self, Refusal};
use super::{Cause, Error, Failure};

/// What a program can do about an [`Error`]. Each kind has an [`errno`](ErrorKind::errno).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or setting is wrong, and the same call will fail again. `EINVAL`.
    InvalidInput,
    /// The card, its firmware or this kind of function cannot do it. `EOPNOTSUPP`.
    Unsupported,
    /// The device, queue, flow rule, address or peer that was named does not exist. `ENOENT`.
    NotFound,
    /// An equal flow rule or address exists. `EEXIST`.
    AlreadyExists,
    /// The device or port is open or started already. `EALREADY`.
    AlreadyStarted,
    /// Something else is using it. The call can succeed once that has let go. `EBUSY`.
    Busy,
    /// A table of the card is full, or it has no more of some object to give. `ENOSPC`.
    NoSpace,
    /// The host has too little memory, or may not lock or map enough. `ENOMEM`.
    OutOfMemory,
    /// The object is not in the state that the call needs, as a stopped port is not. `EBADFD`.
    InvalidState,
    /// The queue cannot take it now. Poll, and try again. `EAGAIN`.
    WouldBlock,
    /// A wait ran out. `ETIMEDOUT`.
    TimedOut,
    /// A peer does not answer. `EHOSTUNREACH`.
    Unreachable,
    /// The host or a peer refused access. `EACCES`.
    PermissionDenied,
    /// The host or the card must be set up first, as by binding it to vfio-pci. `ENXIO`.
    NotSetUp,
    /// The application gave it up, as by [`Nic::abort`](crate::Nic::abort). `ECANCELED`.
    Cancelled,
    /// One queue or stream has stopped. Reset or replace it; the others run on. `EPIPE`.
    QueueFailed,
    /// The card has stopped working. Close the device, and open it again. `ENODEV`.
    DeviceFailed,
    /// Anything else. A later release may give such an error a kind of its own. `EIO`.
    Other,
}

impl ErrorKind {
    /// The positive `errno` value that stands for it. No two kinds share one.
    #[doc(alias = "rte_errno")]
    pub fn errno(self) -> i32 {
        match self {
            Self::InvalidInput => libc::EINVAL,
            Self::Unsupported => libc::EOPNOTSUPP,
            Self::NotFound => libc::ENOENT,
            Self::AlreadyExists => libc::EEXIST,
            Self::AlreadyStarted => libc::EALREADY,
            Self::Busy => libc::EBUSY,
            Self::NoSpace => libc::ENOSPC,
            Self::OutOfMemory => libc::ENOMEM,
            Self::InvalidState => libc::EBADFD,
            Self::WouldBlock => libc::EAGAIN,
            Self::TimedOut => libc::ETIMEDOUT,
            Self::Unreachable => libc::EHOSTUNREACH,
            Self::PermissionDenied => libc::EACCES,
            Self::NotSetUp => libc::ENXIO,
            Self::Cancelled => libc::ECANCELED,
            Self::QueueFailed => libc::EPIPE,
            Self::DeviceFailed => libc::ENODEV,
            Self::Other => libc::EIO,
        }
    }
}

/// Programs match on `Error::Config(String)` and `Error::State(String)` for errors of several
/// kinds, so those can neither gain a field nor move to other variants. The kind travels as one of
/// these tags at the start of the string, and is left out when the error is printed.
const TAGS: [(ErrorKind, &str); 9] = [
    (ErrorKind::InvalidInput, "[invalid input] "),
    (ErrorKind::NotFound, "[not found] "),
    (ErrorKind::AlreadyExists, "[already exists] "),
    (ErrorKind::AlreadyStarted, "[already started] "),
    (ErrorKind::WouldBlock, "[would block] "),
    (ErrorKind::Busy, "[busy] "),
    (ErrorKind::NoSpace, "[no space] "),
    (ErrorKind::InvalidState, "[invalid state] "),
    (ErrorKind::QueueFailed, "[queue failed] "),
];

/// The kind that `text` is tagged with, and the message after the tag.
pub(super) fn untag(text: &str) -> (Option<ErrorKind>, &str) {
    let tagged = TAGS.iter().find_map(|&(kind, tag)| Some((Some(kind), text.strip_prefix(tag)?)));
    tagged.unwrap_or((None, text))
}

/// The variant's `usual` kind needs no tag, unless the message itself starts like one.
fn tag(kind: ErrorKind, usual: ErrorKind, message: String) -> String {
    if kind == usual && untag(&message).0.is_none() {
        return message;
    }
    let (_, tag) = TAGS.iter().find(|it| it.0 == kind).expect("the kind has a row in TAGS");
    format!("{tag}{message}")
}

impl Error {
    /// What a program can do about it. Prefer this to matching on the variants, of which
    /// [`Error::Config`] and [`Error::State`] each stand for several kinds.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Config(text) => untag(text).0.unwrap_or(ErrorKind::InvalidInput),
            Self::State(text) => untag(text).0.unwrap_or(ErrorKind::InvalidState),
            Self::Unsupported(_) => ErrorKind::Unsupported,
            Self::Command(error) => of_command(&error.cause),
            Self::Firmware(_) => ErrorKind::DeviceFailed,
            Self::Failed(failure) => of_failure(failure),
            Self::Queue(_) => ErrorKind::QueueFailed,
            Self::Work(error) => of_work(error.kind()),
            Self::Refused(refusal) => of_refusal(*refusal),
            Self::OutOfRange(_) => ErrorKind::InvalidInput,
            Self::Unresolved(_) => ErrorKind::Unreachable,
            Self::OutOfQueuePairs { .. } => ErrorKind::NoSpace,
            Self::TimedOut { .. } => ErrorKind::TimedOut,
            Self::Device(error) => of_device(error),
            Self::Memory(error) => of_memory(error),
            Self::Io { cause, .. } | Self::Spawn(cause) => of_io(cause),
            Self::Panicked { .. } => ErrorKind::Other,
            Self::InUse => ErrorKind::Busy,
        }
    }

    /// An [`Error::Config`] of `kind`. Use it too for a message that starts with a user's text,
    /// such as a path, so that the text cannot pass for a tag.
    #[doc(hidden)]
    pub fn config(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Config(tag(kind, ErrorKind::InvalidInput, message.into()))
    }

    /// An [`Error::State`] of `kind`.
    pub(crate) fn state(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::State(tag(kind, ErrorKind::InvalidState, message.into()))
    }
}

/// Statuses are grouped as Linux's `cmd_status_to_err` groups them.
fn of_command(cause: &Cause) -> ErrorKind {
    match cause {
        Cause::Refused { status, .. } => match *status {
            Status::BAD_OP_ERR
            | Status::BAD_PARAM_ERR
            | Status::BAD_RES_ERR
            | Status::BAD_RES_STATE_ERR
            | Status::IX_ERR
            | Status::BAD_QP_STATE_ERR
            | Status::BAD_PKT_ERR
            | Status::BAD_SIZE_OUTS_CQES_ERR => ErrorKind::InvalidInput,
            Status::RES_BUSY | Status::NOT_READY => ErrorKind::Busy,
            Status::LIM_ERR | Status::NO_RES_ERR => ErrorKind::NoSpace,
            _ => ErrorKind::Other,
        },
        Cause::Undelivered(_) => ErrorKind::Other,
        Cause::Unanswered(_) => ErrorKind::TimedOut,
        Cause::Abandoned(failure) => of_failure(failure),
    }
}

fn of_failure(failure: &Failure) -> ErrorKind {
    if *failure == Failure::Aborted { ErrorKind::Cancelled } else { ErrorKind::DeviceFailed }
}

fn of_work(kind: rdma::ErrorKind) -> ErrorKind {
    use rdma::ErrorKind as Work;
    match kind {
        Work::Flushed | Work::Garbled => ErrorKind::QueueFailed,
        Work::RetriesExceeded => ErrorKind::Unreachable,
        Work::RnrRetriesExceeded => ErrorKind::TimedOut,
        Work::RemoteAccess => ErrorKind::PermissionDenied,
        Work::RemoteInvalidRequest | Work::LocalLength | Work::LocalProtection => {
            ErrorKind::InvalidInput
        }
        Work::Cancelled => ErrorKind::Cancelled,
        Work::RemoteOperation | Work::Other => ErrorKind::Other,
    }
}

fn of_refusal(refusal: Refusal) -> ErrorKind {
    match refusal {
        Refusal::Full | Refusal::Recovering => ErrorKind::WouldBlock,
        Refusal::NotConnected => ErrorKind::InvalidState,
        Refusal::Failed | Refusal::StreamFailed => ErrorKind::QueueFailed,
        Refusal::NoFreeWindow => ErrorKind::NoSpace,
        Refusal::NoSuchStream
        | Refusal::NoSuchPeer
        | Refusal::NoSuchMember
        | Refusal::NoSuchWindow => ErrorKind::NotFound,
        Refusal::PeerDown => ErrorKind::Unreachable,
        Refusal::NoAtomics | Refusal::NoMaskedAtomics => ErrorKind::Unsupported,
        Refusal::InlineTooLong
        | Refusal::TooManySegments
        | Refusal::NoRoomForMasks
        | Refusal::TooLong
        | Refusal::PastRemoteEnd
        | Refusal::Misaligned
        | Refusal::EmptyWindow
        | Refusal::WindowTooFragmented
        | Refusal::WrongTransport
        | Refusal::HeaderTooLong
        | Refusal::UnknownPool
        | Refusal::NotAPacket
        | Refusal::SharedBytes
        | Refusal::ForeignMemory => ErrorKind::InvalidInput,
    }
}

fn of_device(error: &cxpmd_vfio::Error) -> ErrorKind {
    match error {
        cxpmd_vfio::Error::Refused { cause, .. } => of_io(cause),
        cxpmd_vfio::Error::Memory(error) => of_memory(error),
        cxpmd_vfio::Error::Fault(fault) => match fault {
            Fault::NoCard | Fault::NoSuchFunction { .. } => ErrorKind::NotFound,
            Fault::NotConnectX { .. } => ErrorKind::Unsupported,
            Fault::NoPermission { .. } | Fault::NotGiven { .. } | Fault::NoContainerPermission => {
                ErrorKind::PermissionDenied
            }
            Fault::InUse { .. } => ErrorKind::Busy,
            Fault::AlreadyOpen { .. } => ErrorKind::AlreadyStarted,
            Fault::MemlockTooLow { .. } | Fault::TooFewHugePages(_) | Fault::TooManyDmaMaps => {
                ErrorKind::OutOfMemory
            }
            Fault::CannotPin { .. } => ErrorKind::InvalidInput,
            _ => ErrorKind::NotSetUp,
        },
        _ => ErrorKind::Other,
    }
}

fn of_memory(error: &cxpmd_mem::Error) -> ErrorKind {
    match error {
        cxpmd_mem::Error::Pool(_) => ErrorKind::InvalidInput,
        _ => ErrorKind::OutOfMemory,
    }
}

fn of_io(cause: &io::Error) -> ErrorKind {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
        io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        io::ErrorKind::ResourceBusy => ErrorKind::Busy,
        io::ErrorKind::TimedOut => ErrorKind::TimedOut,
        _ => ErrorKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_prints_as_it_was_given_even_if_it_looks_like_a_tag() {
        for (kind, _) in TAGS {
            for message in ["", "no such rule", "[busy] in.pcap: cannot open", "[busy] [busy] "] {
                for error in [Error::config(kind, message), Error::state(kind, message)] {
                    assert_eq!((error.kind(), error.to_string()), (kind, message.into()));
                }
            }
        }
    }

    #[test]
    fn an_error_that_an_application_builds_has_its_variants_usual_kind() {
        assert_eq!(Error::Config("busy".into()).kind(), ErrorKind::InvalidInput);
        assert_eq!(Error::State("busy".into()).kind(), ErrorKind::InvalidState);
    }
}
