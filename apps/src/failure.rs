//! How a program fails.

use std::process::ExitCode;

use cxpmd::emu::wire::WireError;
use cxpmd_emu::vfio_user;
use cxpmd_vfio::Fault;

const BAD_USAGE: u8 = 2;

/// Why a program ends without success.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Bad usage or configuration: exit status 2.
    #[error("{0}")]
    Usage(String),
    /// A failure while running: exit status 1.
    #[error("{0}")]
    Run(String),
}

impl Failure {
    /// The status to exit with.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) => BAD_USAGE.into(),
            Self::Run(_) => ExitCode::FAILURE,
        }
    }

    /// The same kind of failure, with `subject` in front of its message.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Usage(why) => Self::Usage(format!("{subject}: {why}")),
            Self::Run(why) => Self::Run(format!("{subject}: {why}")),
        }
    }

    /// The first failure of several steps that all had to be tried. Later ones become notices,
    /// unless they only repeat an earlier one.
    pub fn first_of(steps: impl IntoIterator<Item = Result<(), Self>>) -> Result<(), Self> {
        let mut failures: Vec<Self> = Vec::new();
        for failure in steps.into_iter().filter_map(Result::err) {
            if !failures.contains(&failure) {
                failures.push(failure);
            }
        }
        failures.iter().skip(1).for_each(|later| tracing::warn!("{later}"));
        failures.into_iter().next().map_or(Ok(()), Err)
    }
}

impl From<cxpmd::Error> for Failure {
    fn from(error: cxpmd::Error) -> Self {
        match error {
            cxpmd::Error::Config(_) | cxpmd::Error::Unsupported(_) => {
                Self::Usage(error.to_string())
            }
            cxpmd::Error::Device(error) => error.into(),
            _ => Self::Run(error.to_string()),
        }
    }
}

impl From<cxpmd_vfio::Error> for Failure {
    fn from(error: cxpmd_vfio::Error) -> Self {
        match error {
            cxpmd_vfio::Error::Fault(Fault::NoSuchFunction { .. } | Fault::NotConnectX { .. }) => {
                Self::Usage(error.to_string())
            }
            _ => Self::Run(error.to_string()),
        }
    }
}

impl From<cxpmd_emu::Error> for Failure {
    fn from(error: cxpmd_emu::Error) -> Self {
        if error.is_config() {
            Self::Usage(error.to_string())
        } else {
            Self::Run(error.to_string())
        }
    }
}

impl From<vfio_user::Error> for Failure {
    fn from(error: vfio_user::Error) -> Self {
        match error {
            vfio_user::Error::Listen { .. } => Self::Usage(error.to_string()),
            _ => Self::Run(error.to_string()),
        }
    }
}

impl From<WireError> for Failure {
    fn from(error: WireError) -> Self {
        match error {
            WireError::Config(why) => Self::Usage(why),
            _ => Self::Run(error.to_string()),
        }
    }
}
