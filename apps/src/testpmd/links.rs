//! Waiting for the ports' links.

use std::thread;
use std::time::{Duration, Instant};

use cxpmd::Link;

use super::Session;
use super::ports::on_port;
use crate::{Failure, Interrupt, device_info};

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

impl Session {
    /// Waits for links that are down, as testpmd does after it starts ports. One that stays down
    /// is no failure, since it may come up later. Ports that are set down are passed over.
    pub(super) fn wait_for_links(
        &self,
        ports: impl IntoIterator<Item = usize>,
    ) -> Result<(), Failure> {
        let (start, limit) = (Instant::now(), Link::TRAINING_TIME);
        let mut down = self.links_down(ports.into_iter().collect())?;
        down.retain(|&port| !matches!(self.devices()[port].is_link_enabled(), Ok(false)));
        if down.is_empty() || !self.settings.check_links {
            return Ok(());
        }
        tracing::info!("waiting up to {limit:?} for the links; --disable-link-check skips this");
        while !down.is_empty() && start.elapsed() < limit {
            Interrupt::check()?;
            thread::sleep(CHECK_INTERVAL);
            down = self.links_down(down)?;
        }
        for port in down {
            let why = device_info::why_down(&self.devices()[port]).map_err(on_port(port))?;
            tracing::warn!("port {port}: the link is still down, so what it sends is lost: {why}");
        }
        Ok(())
    }

    fn links_down(&self, ports: Vec<usize>) -> Result<Vec<usize>, Failure> {
        let is_down = |port: usize| {
            let link = self.devices()[port].link().map_err(on_port(port));
            link.map(|link| (!link.up).then_some(port)).transpose()
        };
        ports.into_iter().filter_map(is_down).collect()
    }
}
