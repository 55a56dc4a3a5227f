//! A [`Forwarding`] port whose queues are polled by some other loop.

use cxpmd::Ethernet;

use super::Workload;
use super::ethernet::Forwarding;
use crate::Result;

pub trait Loop {
    /// Moves `packets` packets.
    fn round(&mut self, ethernet: &mut Ethernet, packets: usize) -> Result<()>;

    /// As [`Workload::verify`].
    fn verify(port: &mut Forwarding, total: usize) -> Result<()> {
        port.verify(total)
    }
}

pub struct Driven<L> {
    pub by: L,
    pub port: Forwarding,
}

impl<L: Loop> Workload for Driven<L> {
    fn round_len(&self) -> usize {
        self.port.round_len()
    }

    fn warm_up_rounds(&self) -> usize {
        self.port.warm_up_rounds()
    }

    fn prepare(&mut self) -> Result<()> {
        self.port.prepare()
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        let packets = self.round_len();
        self.by.round(&mut self.port.ethernet, packets)
    }

    fn verify(&mut self, total: usize) -> Result<()> {
        L::verify(&mut self.port, total)
    }
}
