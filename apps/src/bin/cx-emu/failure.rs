//! How a run fails.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use cxpmd_emu::vfio_user;
use cxpmd_emu::wire::WireError;

const BAD_USAGE: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Model(#[from] cxpmd_emu::Error),
    #[error(transparent)]
    Wire(WireError),
    #[error(transparent)]
    Server(#[from] vfio_user::Error),
    #[error("cannot create {}: {cause}", path.display())]
    CreateTrace { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}", path.display())]
    WriteTrace { path: PathBuf, cause: io::Error },
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Model(error) if error.is_config() => BAD_USAGE.into(),
            Self::Server(vfio_user::Error::Listen { .. }) | Self::CreateTrace { .. } => {
                BAD_USAGE.into()
            }
            _ => ExitCode::FAILURE,
        }
    }
}
