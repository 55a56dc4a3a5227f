//! Whether the firmware is still alive.

use std::time::Duration;

use cxpmd_prm::{health_buffer, init_seg};
use cxpmd_vfio::Device;

use super::read_field;
use crate::error::{Failure, HealthReport};

/// How often [`Heartbeat::has_stalled`] is to be called.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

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
