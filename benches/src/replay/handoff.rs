//! Forwarding through a packet ring or a send buffer. Both ends run on one thread, so this counts
//! their instructions, and not what moving cache lines between cores costs.

use cxpmd::{Burst, Ethernet, RingConsumer, RingProducer, TxBuffer};

use super::driven::{Driven, Loop};
use super::ethernet::{Forwarding, Setup};
use crate::Result;

/// What lies between `rx_burst` and `tx_burst`.
#[derive(Clone, Copy, Debug)]
pub enum Through {
    Ring,
    /// The packets of each burst go to all send queues in turn.
    TxBuffer,
}

pub struct Handoff {
    through: Through,
    ring: (RingProducer, RingConsumer),
    buffer: TxBuffer,
    burst: Burst,
}

impl Handoff {
    pub fn on_port(setup: Setup, through: Through) -> Result<Driven<Self>> {
        let by = Self {
            through,
            ring: cxpmd::packet_ring(setup.descriptors)?,
            buffer: TxBuffer::new(setup.queues, setup.burst)?,
            burst: Burst::new(setup.burst),
        };
        Ok(Driven { by, port: Forwarding::new(setup)? })
    }

    #[inline(never)]
    fn through_ring(&mut self, ethernet: &mut Ethernet, bursts: usize) -> Result<()> {
        let Self { ring: (producer, consumer), burst, .. } = self;
        let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);
        for _ in 0..bursts {
            rx.rx_burst(burst)?;
            producer.enqueue_burst(burst)?;
            consumer.dequeue_burst(burst)?;
            tx.tx_burst(burst)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn through_buffer(&mut self, ethernet: &mut Ethernet, bursts: usize) -> Result<()> {
        let Self { buffer, burst, .. } = self;
        let Ethernet { rx, tx, .. } = ethernet;
        // The number of queues is a power of two.
        let (mask, tx) = (tx.len() - 1, &mut tx[..]);
        for turn in 0..bursts {
            rx[turn & mask].rx_burst(burst)?;
            for (index, packet) in burst.drain().enumerate() {
                buffer.push(tx, index & mask, packet)?;
            }
        }
        buffer.flush(tx)?;
        Ok(())
    }
}

impl Loop for Handoff {
    #[inline(always)]
    fn round(&mut self, ethernet: &mut Ethernet, packets: usize) -> Result<()> {
        let bursts = packets / self.burst.capacity();
        match self.through {
            Through::Ring => self.through_ring(ethernet, bursts),
            Through::TxBuffer => self.through_buffer(ethernet, bursts),
        }
    }
}
