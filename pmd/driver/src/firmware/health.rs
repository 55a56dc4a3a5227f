//! Whether the firmware is still alive.

use std::time::Duration;

use cxpmd_prm::{NicInterface, health_buffer, init_seg};
use cxpmd_vfio::Device;

use super::read_field;
use crate::error::{Failure, HealthReport};

/// How often [`Heartbeat::has_stalled`] is to be called.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What the health buffer holds now, if anything.
pub(crate) fn report(device: &dyn Device) -> Result<Option<HealthReport>, Failure> {
    if read_field(device, init_seg::HEALTH.field(health_buffer::SYND)) == 0 {
        return Ok(None);
    }
    let mut report = Box::new([0; health_buffer::BYTES]);
    let start = init_seg::HEALTH.bytes().byte();
    for (index, word) in report.chunks_mut(4).enumerate() {
        word.copy_from_slice(&device.read_register(start + index * 4).to_be_bytes());
    }
    // Last, so that a card which goes midway is not taken for one that asks for a reset.
    check_present(device)?;
    Ok(Some(HealthReport(report)).filter(|report| report.syndrome() != 0))
}

/// The failure that the registers show now, or else any warning in the health buffer.
pub(crate) fn inspect(device: &dyn Device) -> Result<Option<HealthReport>, Failure> {
    match report(device)? {
        Some(report) if report.needs_reset() => Err(Failure::Firmware(report)),
        warning => Ok(warning),
    }
}

/// Fails if the function has stopped taking commands, as it does when its firmware is reset.
pub(super) fn check_interface(device: &dyn Device) -> Result<(), Failure> {
    match NicInterface(read_field(device, init_seg::NIC_INTERFACE) as u8) {
        NicInterface::DISABLED => Err(Failure::Disabled),
        // All ones read as this too.
        NicInterface::SW_RESET => check_present(device).and(Err(Failure::Disabled)),
        _ => Ok(()),
    }
}

fn check_present(device: &dyn Device) -> Result<(), Failure> {
    match device.read_register(init_seg::FW_REV_MAJOR.word()) {
        u32::MAX => Err(Failure::Removed),
        _ => Ok(()),
    }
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
