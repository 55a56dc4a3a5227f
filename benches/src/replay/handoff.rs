//! Forwarding through a packet ring or a send buffer. Both ends run on one thread, so this counts
//! their instructions, and not what moving cache lines between cores costs.

use cxpmd::{Burst, Ethernet, RingConsumer, RingProducer, TxBuffer};

use super::Workload;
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
    port: Forwarding,
}

impl Handoff {
    pub fn new(setup: Setup, through: Through) -> Result<Self> {
        Ok(Self {
            through,
            ring: cxpmd::packet_ring(setup.descriptors)?,
            buffer: TxBuffer::new(setup.queues, setup.burst)?,
            burst: Burst::new(setup.burst),
            port: Forwarding::new(setup)?,
        })
    }

    #[inline(never)]
    fn through_ring(&mut self, bursts: usize) -> Result<()> {
        let Self { ring: (producer, consumer), burst, port, .. } = self;
        let (rx, tx) = (&mut port.ethernet.rx[0], &mut port.ethernet.tx[0]);
        for _ in 0..bursts {
            rx.rx_burst(burst)?;
            producer.enqueue_burst(burst)?;
            consumer.dequeue_burst(burst)?;
            tx.tx_burst(burst)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn through_buffer(&mut self, bursts: usize) -> Result<()> {
        let Self { buffer, burst, port, .. } = self;
        let Ethernet { rx, tx, .. } = &mut port.ethernet;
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

impl Workload for Handoff {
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
        let bursts = self.round_len() / self.burst.capacity();
        match self.through {
            Through::Ring => self.through_ring(bursts),
            Through::TxBuffer => self.through_buffer(bursts),
        }
    }

    fn verify(&mut self, total: usize) -> Result<()> {
        self.port.verify(total)
    }
}
