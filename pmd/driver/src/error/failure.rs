//! A card that has stopped working.

use std::fmt;

use cxpmd_prm::explain::{self, REOPEN, RESET_FIRMWARE};
use cxpmd_prm::{HealthSyndrome, health_buffer};

use super::CommandError;

/// How a card has stopped working.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// Its registers read as all ones, as after a surprise removal or a PCIe error.
    #[error("the card no longer answers on the PCI bus; see the kernel log for PCIe errors")]
    Removed,
    /// Its health counter stands still.
    #[error("{}; {REOPEN}", explain::STALLED)]
    Stalled,
    /// Its firmware reports an error, and either asks for a reset or has stopped since.
    #[error("the firmware reports {0}; {cure}", cure = .0.cure())]
    Firmware(HealthReport),
    /// Its firmware has been reset or has disabled the function, which another function's driver
    /// can bring about.
    #[error("the function has been disabled, as by another port's reset of the firmware; {REOPEN}")]
    Disabled,
    /// A command timed out while something was being dropped. The driver sends no more, since each
    /// might take as long.
    #[error("the driver has given the firmware up, since {0}")]
    Unresponsive(Box<CommandError>),
    /// The application has stopped it with [`Nic::abort`](crate::Nic::abort).
    #[error("the device has been aborted")]
    Aborted,
}

/// The health buffer, in which the firmware describes its own error. All of a card's functions
/// share it, and only a reset of the firmware clears it, so it may be older than the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthReport(pub(crate) Box<[u8; health_buffer::BYTES]>);

impl HealthReport {
    /// The kind of error.
    pub fn syndrome(&self) -> u8 {
        health_buffer::SYND.get(&self.0[..]) as u8
    }

    /// The firmware's finer code for it.
    pub fn extended_syndrome(&self) -> u16 {
        health_buffer::EXT_SYND.get(&self.0[..]) as u16
    }

    /// Whether the firmware asks to be reset. If not, the report is only a warning.
    pub fn needs_reset(&self) -> bool {
        health_buffer::RFR.is_set(&self.0[..])
    }

    /// Whether both have the same syndromes, whatever their times and assert values.
    pub(crate) fn has_cause_of(&self, other: &Self) -> bool {
        (self.syndrome(), self.extended_syndrome()) == (other.syndrome(), other.extended_syndrome())
    }

    fn cure(&self) -> String {
        if self.needs_reset() {
            format!("it asks for a reset; {RESET_FIRMWARE}")
        } else {
            format!("{}; {REOPEN}; if that fails, {RESET_FIRMWARE}", explain::STALLED)
        }
    }
}

impl fmt::Display for HealthReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut explanation = explain::health(HealthSyndrome(self.syndrome()));
        explanation.summary += &format!(
            ", ext_synd {:#06x}, assert_exit_ptr {:#010x}, assert_callra {:#010x}",
            self.extended_syndrome(),
            health_buffer::ASSERT_EXIT_PTR.get(&self.0[..]),
            health_buffer::ASSERT_CALLRA.get(&self.0[..]),
        );
        explanation.fmt(f)
    }
}
