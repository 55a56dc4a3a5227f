//! Waiting for the ports' links.

use std::time::Instant;

use cxpmd::Link;

use super::Session;
use super::ports::on_port;
use crate::Failure;
use crate::link_info::{self, Waited};

impl Session {
    /// Waits for links that are down, as testpmd does after it starts ports. One that stays down
    /// is no failure, since it may come up later. Ports that are set down are passed over, and a
    /// signal ends the wait.
    pub(super) fn wait_for_links(
        &self,
        ports: impl IntoIterator<Item = usize>,
    ) -> Result<(), Failure> {
        let start = Instant::now();
        for port in ports {
            let device = &self.devices()[port];
            if !self.settings.check_links
                || device.link().map_err(on_port(port))?.up
                || matches!(device.is_link_enabled(), Ok(false))
            {
                continue;
            }
            let left = Link::TRAINING_TIME.saturating_sub(start.elapsed());
            let waited = link_info::wait(device, left, "; --disable-link-check skips this");
            if let Waited::Down(why) = waited.map_err(on_port(port))? {
                tracing::warn!("port {port}: what it sends is lost, since the link is {why}");
            }
        }
        Ok(())
    }
}
