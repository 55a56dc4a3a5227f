//! How a subcommand fails.

use std::io;
use std::process::ExitCode;

use cxpmd_vfio::{Error, Fault};

const BAD_USAGE: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Host(#[from] Error),
    #[error("cannot write to standard output: {0}")]
    Output(#[from] io::Error),
    /// The faults themselves are on standard output.
    #[error("{0} {noun} found", noun = if *.0 == 1 { "fault" } else { "faults" })]
    FaultsFound(usize),
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Host(Error::Fault(Fault::NoSuchFunction { .. } | Fault::NotConnectX { .. })) => {
                BAD_USAGE.into()
            }
            _ => ExitCode::FAILURE,
        }
    }
}
