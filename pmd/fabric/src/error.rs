//! libfabric's calls return only an error number, so the cause goes to the log.

use std::borrow::Cow;
use std::fmt::Display;

use crate::abi::FI_EAGAIN;

/// A positive `FI_E*` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

pub type Result<T, E = Errno> = std::result::Result<T, E>;

pub const AGAIN: Errno = Errno(FI_EAGAIN);

/// Logs why a call is refused.
#[cold]
pub fn refuse<T>(errno: i32, why: impl Display) -> Result<T> {
    tracing::warn!("{why}");
    Err(Errno(errno))
}

impl From<cxpmd::Error> for Errno {
    #[cold]
    fn from(error: cxpmd::Error) -> Self {
        tracing::warn!("{error}");
        Self(error.kind().errno())
    }
}

impl From<rustix::io::Errno> for Errno {
    #[cold]
    fn from(error: rustix::io::Errno) -> Self {
        tracing::warn!("cannot make or use a wait object: {error}");
        Self(error.raw_os_error())
    }
}

/// Why an operation that was accepted has failed. It is reported through an error queue.
#[derive(Clone, Debug)]
pub struct Failure {
    pub errno: i32,
    pub why: Cow<'static, str>,
}

impl Failure {
    pub fn new(errno: i32, why: impl Into<Cow<'static, str>>) -> Self {
        Self { errno, why: why.into() }
    }
}
