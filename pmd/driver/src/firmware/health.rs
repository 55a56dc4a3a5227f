//! Whether the firmware is still alive.

use std::fmt;
use std::time::Duration;

use cxpmd_prm::{HealthSyndrome, explain, health_buffer, init_seg};
use cxpmd_vfio::Device;

use super::read_field;
use crate::error::REOPEN;

/// How often [`Heartbeat::has_stalled`] is to be called.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How a card has stopped working.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// It reads as all ones.
    #[error("the card no longer answers on the PCI bus; see the kernel log for PCIe errors")]
    Removed,
    /// Its health counter stands still.
    #[error("{}; {REOPEN}", explain::STALLED)]
    Stalled,
    /// Its firmware reports an error.
    #[error("the firmware reports {0}; {REOPEN}")]
    Firmware(HealthReport),
    /// The application has stopped it with [`Nic::abort`](crate::Nic::abort).
    #[error("the device has been aborted")]
    Aborted,
}

/// The firmware's account of its own error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthReport(Box<[u8; health_buffer::BYTES]>);

impl HealthReport {
    /// The kind of error.
    pub fn syndrome(&self) -> u8 {
        health_buffer::SYND.get(&self.0[..]) as u8
    }

    /// The firmware's finer code for it.
    pub fn extended_syndrome(&self) -> u16 {
        health_buffer::EXT_SYND.get(&self.0[..]) as u16
    }

    /// Whether the firmware asks for a reset. If not, it may still answer commands.
    pub fn needs_reset(&self) -> bool {
        health_buffer::RFR.is_set(&self.0[..])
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

impl Failure {
    /// Whether it is no use sending more commands.
    pub(crate) fn is_fatal(&self) -> bool {
        !matches!(self, Self::Firmware(report) if !report.needs_reset())
    }
}

/// The failure that the health buffer shows now.
pub(crate) fn inspect(device: &dyn Device) -> Option<Failure> {
    if read_field(device, init_seg::HEALTH.field(health_buffer::SYND)) == 0 {
        return None;
    }
    if device.read_register(init_seg::FW_REV_MAJOR.word()) == u32::MAX {
        return Some(Failure::Removed);
    }
    let mut report = Box::new([0; health_buffer::BYTES]);
    let start = init_seg::HEALTH.bytes().byte();
    for (index, word) in report.chunks_mut(4).enumerate() {
        word.copy_from_slice(&device.read_register(start + index * 4).to_be_bytes());
    }
    Some(Failure::Firmware(HealthReport(report)))
}

/// Watches the health counter. It counts polls, not time, so a suspended process sees no stall.
pub(crate) struct Heartbeat {
    last: u32,
    misses: u128,
    allowed: u128,
}

impl Heartbeat {
    pub fn new(timeout: Duration) -> Self {
        Self { last: 0, misses: 0, allowed: timeout.as_nanos() / POLL_INTERVAL.as_nanos() }
    }

    /// Whether the counter has stood still for too long.
    pub fn has_stalled(&mut self, device: &dyn Device) -> bool {
        let count = read_field(device, init_seg::HEALTH_COUNTER);
        self.misses = if count == self.last { self.misses + 1 } else { 0 };
        self.last = count;
        self.misses > self.allowed
    }
}
