use std::io;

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
}
