//! The link, without which frames may not even loop back.

use std::thread;
use std::time::{Duration, Instant};

use cxpmd::{Device, LinkDownCause};

use super::check::{Outcome, Stop};
use crate::{Interrupt, device_info};

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Waits for the link, but not with an empty cage. It fails with the card's reason.
pub fn wait(device: &Device, limit: Duration) -> Outcome {
    let (start, mut has_said) = (Instant::now(), false);
    while !device.link()?.up {
        let reason = device.link_down_reason().ok().flatten();
        if let Some(reason) = reason.filter(|reason| reason.cause == LinkDownCause::NoCable) {
            return Err(Stop::Unexpected(format!("down: {reason}")));
        }
        if start.elapsed() >= limit {
            let why = device_info::why_down(device)?;
            return Err(Stop::Unexpected(format!("still down after {limit:?}: {why}")));
        }
        if !std::mem::replace(&mut has_said, true) {
            tracing::info!("waiting up to {limit:?} for the link of {} to come up", device.name());
        }
        Interrupt::check().map_err(|why| Stop::Broken(why.to_string()))?;
        thread::sleep(CHECK_INTERVAL);
    }
    Ok(())
}
