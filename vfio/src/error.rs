use std::{fmt, io};

use crate::Fault;

/// Why a function could not be opened or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The function, or the kernel on its behalf, refused an operation.
    #[error("{device}: cannot {action}: {cause}")]
    Refused {
        /// The function's name.
        device: String,
        /// What was tried, as a verb phrase.
        action: String,
        /// Why it failed.
        cause: io::Error,
    },
    /// Memory or I/O addresses ran out.
    #[error(transparent)]
    Memory(#[from] cxpmd_mem::Error),
    /// The host or the card is not set up for cxpmd.
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Error {
    pub(crate) fn refused(
        device: impl fmt::Display,
        action: impl Into<String>,
        cause: io::Error,
    ) -> Self {
        Self::Refused { device: device.to_string(), action: action.into(), cause }
    }
}
