//! How a program fails.

use std::process::ExitCode;

use cxpmd::emu::wire::WireError;
use cxpmd::error::ErrorKind;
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

    /// For a step of start-up that only applies the user's options. There it is bad configuration
    /// too if they name a socket that is in use, or more addresses than the card has room for.
    pub(crate) fn at_startup(error: cxpmd::Error) -> Self {
        match error {
            cxpmd::Error::Config(_) => Self::Usage(error.to_string()),
            _ => error.into(),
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

/// A setting that is wrong, or that the device does not support, is bad usage. An object that is
/// busy, missing, full or in another state is a failure while running.
impl From<cxpmd::Error> for Failure {
    fn from(error: cxpmd::Error) -> Self {
        match (error.kind(), error) {
            (_, cxpmd::Error::Device(error)) => error.into(),
            // Other variants have these kinds too, as when the firmware refuses a command that the
            // driver built. The user cannot correct those.
            (ErrorKind::InvalidInput, error @ cxpmd::Error::Config(_))
            | (ErrorKind::Unsupported, error @ cxpmd::Error::Unsupported(_)) => {
                Self::Usage(error.to_string())
            }
            (_, error) => Self::Run(error.to_string()),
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

#[cfg(test)]
mod tests {
    use cxpmd::{FlowId, FlowPattern, FlowRule, FlowTarget};

    use super::*;

    #[track_caller]
    fn failure_of<T>(result: cxpmd::Result<T>, kind: ErrorKind) -> Failure {
        let error = result.err().expect("the call must fail");
        assert_eq!(error.kind(), kind, "{error}");
        let (message, failure) = (error.to_string(), Failure::from(error));
        assert_eq!(failure.to_string(), message);
        failure
    }

    #[test]
    fn only_a_wrong_setting_is_bad_usage() {
        let device = cxpmd::open("emu").unwrap();
        let pool = device.create_pool(&Default::default()).unwrap();
        let mut ethernet = device.open_port(&Default::default(), &pool).unwrap();
        let port = &mut ethernet.port;
        let rule = |queue| FlowRule::new(FlowPattern::default(), FlowTarget::Queue(queue));

        let wrong = failure_of(port.create_flow(&rule(99)), ErrorKind::InvalidInput);
        assert!(matches!(wrong, Failure::Usage(_)), "{wrong}");

        port.create_flow(&rule(0)).unwrap();
        let _capture = device.capture(&Default::default(), std::io::sink()).unwrap();
        for failure in [
            failure_of(port.start(&pool), ErrorKind::AlreadyStarted),
            failure_of(port.create_flow(&rule(0)), ErrorKind::AlreadyExists),
            failure_of(port.destroy_flow(FlowId(99)), ErrorKind::NotFound),
            failure_of(device.capture(&Default::default(), std::io::sink()), ErrorKind::Busy),
        ] {
            assert!(matches!(failure, Failure::Run(_)), "{failure}");
        }
    }

    #[test]
    fn a_full_table_is_bad_configuration_only_at_startup() {
        let addresses: String = (1..=300).map(|host| format!(",ip=fd00::{host}/64")).collect();
        let device = cxpmd::open(&format!("emu{addresses}")).unwrap();
        assert!(matches!(failure_of(device.rdma(), ErrorKind::NoSpace), Failure::Run(_)));
        assert!(matches!(Failure::at_startup(device.rdma().err().unwrap()), Failure::Usage(_)));
    }
}
