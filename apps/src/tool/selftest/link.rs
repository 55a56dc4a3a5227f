//! The link, without which frames may not even loop back.

use std::time::Duration;

use cxpmd::Device;

use super::check::{Outcome, Stop};
use crate::link_info::{self, Waited};

/// Fails with the card's reason if the link does not come.
pub fn wait(device: &Device, limit: Duration) -> Outcome {
    match link_info::wait(device, limit, "")? {
        Waited::Up => Ok(()),
        Waited::Down(why) => Err(Stop::Unexpected(why)),
        Waited::Interrupted => Err(Stop::Broken("interrupted".into())),
    }
}
