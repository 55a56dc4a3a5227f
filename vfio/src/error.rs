use std::{fmt, io};

use crate::Fault;

/// Why a PCI function could not be opened or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operation on the function failed, such as a VFIO ioctl, a sysfs write or a reset.
    #[error("{device}: cannot {action}: {cause}")]
    Refused {
        /// The function's name in messages: for a card, its PCI address.
        device: String,
        /// What was tried, as a verb phrase.
        action: String,
        /// Why it failed.
        cause: io::Error,
    },
    /// Memory or IOVA space could not be allocated.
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
