use std::io;

/// Why a model could not be made, or why its wire stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is unknown or has a bad value.
    #[error("{0}")]
    Option(String),
    /// The wire could not be set up, or failed.
    #[error(transparent)]
    Wire(#[from] WireError),
    /// There is no memory for the BAR.
    #[error(transparent)]
    Memory(#[from] cxpmd_mem::Error),
    /// The model's thread could not be started.
    #[error("cannot start the model's thread: {0}")]
    Thread(io::Error),
}

impl Error {
    /// Whether the options are at fault, as opposed to something that failed while running.
    pub fn is_config(&self) -> bool {
        matches!(self, Self::Option(_) | Self::Wire(WireError::Config(_)))
    }
}

/// Why a wire could not be set up, or stopped working. The message names the file or device.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// The options, or the files that they name, cannot work.
    #[error("{0}")]
    Config(String),
    /// The wire failed while in use.
    #[error("{0}")]
    Failed(String),
}
