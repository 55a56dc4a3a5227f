//! Forwarding one frame for each interrupt. This counts the driver's part of a sleep, which is
//! arming, and nothing of the kernel's.

use cxpmd::{Burst, Ethernet};

use super::driven::{Driven, Loop};
use super::ethernet::{Forwarding, Setup};
use crate::Result;

pub struct Sleeping(Burst);

impl Sleeping {
    pub fn on_port(setup: Setup) -> Result<Driven<Self>> {
        Ok(Driven { by: Self(Burst::new(setup.burst)), port: Forwarding::new(setup)? })
    }
}

impl Loop for Sleeping {
    #[inline(always)]
    fn round(&mut self, Ethernet { rx, tx, .. }: &mut Ethernet, _packets: usize) -> Result<()> {
        rx[0].rx_burst(&mut self.0)?;
        tx[0].tx_burst(&mut self.0)?;
        if rx[0].arm()? { Ok(()) } else { Err("the queue could not have slept".into()) }
    }
}
