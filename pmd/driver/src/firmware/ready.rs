//! Waiting for the firmware to start.

use std::time::{Duration, Instant};

use cxpmd_prm::init_seg;
use cxpmd_vfio::Device;

use crate::error::{Error, Failure, Result};
use crate::sync::pause;

/// Linux's limit, since firmware can take minutes after power-on, and its time between warnings.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const WARNING_INTERVAL: Duration = Duration::from_secs(20);

/// Waits through reads of all ones too: a card may give those for a while after a reset.
pub(super) fn wait_until_ready(device: &dyn Device) -> Result<()> {
    let (start, mut patience) = (Instant::now(), Patience::default());
    loop {
        // The clock is read first, so that being descheduled here is not taken for a timeout.
        let waited = start.elapsed();
        let word = device.read_register(init_seg::INITIALIZING.word());
        if init_seg::INITIALIZING.from_word(word) == 0 {
            return Ok(());
        }
        if let Some(warning) = patience.note(waited, word)? {
            tracing::warn!("{}: {warning}", device.info().name);
        }
        pause(waited);
    }
}

#[derive(Default)]
struct Patience {
    last_warning: Duration,
}

impl Patience {
    /// Any warning that is due, when the `initializing` register holds `word` after so long.
    fn note(&mut self, waited: Duration, word: u32) -> Result<Option<String>> {
        let is_silent = word == u32::MAX;
        if waited >= START_TIMEOUT {
            let fault = format!("the firmware is still initialising after {START_TIMEOUT:?}");
            return Err(if is_silent { Failure::Removed.into() } else { Error::Firmware(fault) });
        }
        if waited < self.last_warning + WARNING_INTERVAL {
            return Ok(None);
        }
        self.last_warning = waited;
        let state = if is_silent { "reads as all ones" } else { "is still initialising" };
        let left = START_TIMEOUT.as_secs() - waited.as_secs();
        Ok(Some(format!("the firmware {state}; waiting up to {left} s more")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_start_is_reported_every_20_seconds_and_ends_after_120() {
        for (word, state, error) in [
            (1 << 31, "is still initialising", "still initialising after 120s"),
            (u32::MAX, "reads as all ones", "no longer answers on the PCI bus"),
        ] {
            let mut patience = Patience::default();
            let mut at = |second| patience.note(Duration::from_secs(second), word);
            let warnings: Vec<_> = (0..120).filter_map(|second| at(second).unwrap()).collect();
            let warning = |left| format!("the firmware {state}; waiting up to {left} s more");
            assert_eq!(warnings, [100, 80, 60, 40, 20].map(warning));
            assert!(at(120).unwrap_err().to_string().contains(error));
        }
    }
}
