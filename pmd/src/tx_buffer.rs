//! A send buffer, which gathers single packets into a burst for each send queue.

use crossbeam_utils::CachePadded;

use crate::error::ErrorKind;
use crate::{Burst, Error, Packet, QueueError, Result, TxQueue};

/// Gathers packets by send queue, so that each queue gets whole bursts, in the order of the pushes.
/// Using it makes no syscall, takes no lock and allocates nothing.
///
/// It borrows the queues for each call, so they can be replaced or used directly in between. They
/// may belong to different ports; give the same ones, in the same order, each time.
///
/// It never drops a packet that a queue has no room for: the packet waits, or comes back in an
/// [`Unsent`]. Dropping the buffer frees those that still wait, with a warning.
///
/// ```
/// use cxpmd::{Burst, PoolConfig, PortConfig, TxBuffer};
///
/// let device = cxpmd::open("emu,gen=64,count=100")?;
/// let mut config = PortConfig::default();
/// config.tx_queues = 4;
/// let mut ethernet = device.open_port(&config, &device.create_pool(&PoolConfig::default())?)?;
/// let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx);
///
/// let (mut burst, mut buffer) = (Burst::new(32), TxBuffer::new(tx.len(), 32)?);
/// while rx.stats().packets < 100 {
///     rx.rx_burst(&mut burst)?;
///     for packet in burst.drain() {
///         buffer.push(tx, packet.rss_hash() as usize % 4, packet)?;
///     }
///     buffer.flush(tx)?;
/// }
/// # Ok::<(), cxpmd::Error>(())
/// ```
#[doc(alias = "rte_eth_dev_tx_buffer")]
#[derive(Debug)]
pub struct TxBuffer {
    /// Padded, so that the buffers of two workers share no cache line.
    batches: Box<[CachePadded<Burst>]>,
}

impl TxBuffer {
    /// The most packets that a buffer may hold, over all its queues.
    pub const MAX_PACKETS: usize = 1 << 20;

    /// An empty buffer for `queues` send queues, which sends when `batch` packets wait for one.
    ///
    /// # Errors
    ///
    /// If either is 0, or their product is above [`TxBuffer::MAX_PACKETS`].
    #[doc(alias = "rte_eth_tx_buffer_init")]
    pub fn new(queues: usize, batch: usize) -> Result<Self> {
        if !(1..=Self::MAX_PACKETS).contains(&queues.saturating_mul(batch)) {
            return Err(Error::Config(format!(
                "a send buffer holds 1 to {} packets, not {batch} for each of {queues} queues",
                Self::MAX_PACKETS
            )));
        }
        Ok(Self { batches: (0..queues).map(|_| Burst::new(batch).into()).collect() })
    }

    /// Adds a packet for `tx[queue]`, and sends that queue's batch if this fills it. What the queue
    /// does not take stays for the next `push` or `flush`, which also reports a failed queue.
    ///
    /// # Errors
    ///
    /// Hands the packet back if the batch is full and the queue takes none of it, or if there is no
    /// such queue.
    #[doc(alias = "rte_eth_tx_buffer")]
    #[inline]
    pub fn push(&mut self, tx: &mut [TxQueue], queue: usize, packet: Packet) -> Result<(), Unsent> {
        let (Some(batch), Some(tx)) = (self.batches.get_mut(queue), tx.get_mut(queue)) else {
            return Err(Unsent { packet, reason: TxBufferError::NoSuchQueue { queue } });
        };
        if batch.room() <= 1 {
            return push_and_send(batch, tx, queue, packet);
        }
        push_to(batch, queue, packet)
    }

    /// Offers each queue the packets that wait for it, and returns how many still wait because a
    /// queue is full or stopped. It does not wait for room, or for the packets to leave the card.
    ///
    /// # Errors
    ///
    /// The first queue that has packets waiting, and has failed or is missing from `tx`. Its
    /// packets stay, and the other queues are served all the same.
    #[doc(alias = "rte_eth_tx_buffer_flush")]
    #[inline]
    pub fn flush(&mut self, tx: &mut [TxQueue]) -> Result<usize, TxBufferError> {
        let (mut waiting, mut outcome) = (0, Ok(()));
        for (queue, batch) in self.batches.iter_mut().enumerate() {
            if !batch.is_empty() {
                let tx = tx.get_mut(queue).ok_or(TxBufferError::NoSuchQueue { queue });
                outcome = outcome.and(tx.and_then(|tx| send(batch, tx, queue)));
                waiting += batch.len();
            }
        }
        outcome.map(|()| waiting)
    }

    /// Takes back the packets that wait for `queue`, oldest first, to reroute or drop them.
    pub fn drain(&mut self, queue: usize) -> impl Iterator<Item = Packet> {
        self.batches.get_mut(queue).into_iter().flat_map(|batch| batch.drain())
    }
}

/// Pushes to a batch that this packet fills, or that is full already.
#[inline(never)]
fn push_and_send(
    batch: &mut Burst,
    tx: &mut TxQueue,
    queue: usize,
    packet: Packet,
) -> Result<(), Unsent> {
    if batch.room() == 0
        && let Err(reason) = send(batch, tx, queue)
    {
        return Err(Unsent { packet, reason });
    }
    push_to(batch, queue, packet)?;
    if batch.room() == 0 {
        // A failed queue takes no packet and repeats its error, so the next call reports it.
        let _ = send(batch, tx, queue);
    }
    Ok(())
}

#[inline(always)]
fn push_to(batch: &mut Burst, queue: usize, packet: Packet) -> Result<(), Unsent> {
    batch.push(packet).map_err(|packet| Unsent { packet, reason: TxBufferError::Full { queue } })
}

#[inline]
fn send(batch: &mut Burst, tx: &mut TxQueue, queue: usize) -> Result<(), TxBufferError> {
    tx.tx_burst(batch).map(drop).map_err(|cause| TxBufferError::Failed { queue, cause })
}

impl Drop for TxBuffer {
    fn drop(&mut self) {
        let waiting: usize = self.batches.iter().map(|batch| batch.len()).sum();
        if waiting > 0 {
            tracing::warn!("a send buffer was dropped with {waiting} packets unsent");
        }
    }
}

/// Why a [`TxBuffer`] could not pass packets to a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TxBufferError {
    /// Its batch is full, and its ring is full or [stopped](TxQueue::stop). Push the packet again,
    /// or drop it.
    #[error("send queue {queue} is full or stopped, and its batch is full")]
    Full {
        /// The queue's index.
        queue: usize,
    },
    /// The card has stopped it. Its packets wait for the queue that replaces it, or for
    /// [`TxBuffer::drain`].
    #[error("send queue {queue} has failed: {cause}")]
    Failed {
        /// The queue's index.
        queue: usize,
        /// What [`TxQueue::tx_burst`] returned.
        cause: QueueError,
    },
    /// The buffer was made for fewer queues, or the call was given fewer.
    #[error("the send buffer has no queue {queue}")]
    NoSuchQueue {
        /// The index that was asked for.
        queue: usize,
    },
}

/// A packet that [`TxBuffer::push`] did not take, handed back with the reason.
#[doc(alias = "rte_eth_tx_buffer_set_err_callback")]
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Unsent {
    /// The packet, unchanged.
    pub packet: Packet,
    /// Why.
    pub reason: TxBufferError,
}

impl From<TxBufferError> for Error {
    fn from(error: TxBufferError) -> Self {
        let kind = match error {
            TxBufferError::Failed { cause, .. } => return cause.into(),
            TxBufferError::Full { .. } => ErrorKind::WouldBlock,
            TxBufferError::NoSuchQueue { .. } => ErrorKind::NotFound,
        };
        Self::config(kind, error.to_string())
    }
}

impl From<Unsent> for Error {
    fn from(unsent: Unsent) -> Self {
        unsent.reason.into()
    }
}
