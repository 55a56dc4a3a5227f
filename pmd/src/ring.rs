//! A bounded ring that hands packets from one core to another, a burst at a time.

use std::fmt;
use std::sync::atomic::{Ordering, fence};

use rtrb::chunks::ChunkError::TooFewSlots;
use rtrb::{Consumer, Producer, RingBuffer};

use crate::error::ErrorKind;
use crate::{Burst, Error, Packet, PoolConfig, Result};

/// Makes a ring that holds `capacity` packets, for one producer and one consumer.
///
/// Moving packets through it makes no syscall, takes no lock, allocates nothing and copies no
/// frame. To gather from several cores, give each a ring, and dequeue from them in turn.
///
/// ```
/// use cxpmd::{Burst, PoolConfig, RingClosed};
///
/// let pool = cxpmd::open("emu")?.create_pool(&PoolConfig::default())?;
/// let (mut producer, mut consumer) = cxpmd::packet_ring(20)?;
/// let (mut sent, mut received) = (Burst::new(32), Burst::new(32));
/// pool.alloc_burst(&mut sent, 64);
/// assert_eq!(producer.enqueue_burst(&mut sent), Ok(20));
/// assert_eq!(sent.len(), 12);
///
/// drop(producer);
/// assert_eq!(consumer.dequeue_burst(&mut received), Ok(20));
/// assert_eq!(consumer.dequeue_burst(&mut received), Err(RingClosed));
/// # Ok::<(), cxpmd::Error>(())
/// ```
///
/// # Errors
///
/// If `capacity` is 0, or above [`PoolConfig::MAX_BUFFERS`].
#[doc(alias("rte_ring", "rte_ring_create"))]
pub fn packet_ring(capacity: usize) -> Result<(RingProducer, RingConsumer)> {
    let most = PoolConfig::MAX_BUFFERS;
    if !(1..=most).contains(&capacity) {
        return Err(Error::Config(format!("a ring holds 1 to {most} packets, not {capacity}")));
    }
    let (producer, consumer) = RingBuffer::new(capacity);
    Ok((RingProducer(producer), RingConsumer(consumer)))
}

/// The other end of a [ring](packet_ring) has been dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the other end of the packet ring has been dropped")]
pub struct RingClosed;

impl From<RingClosed> for Error {
    fn from(closed: RingClosed) -> Self {
        Self::config(ErrorKind::InvalidState, closed.to_string())
    }
}

/// The end of a [ring](packet_ring) that packets go into. When it is dropped, the consumer still
/// gets what the ring holds.
// Each end writes its own copy of the indices, so two ends must not share a cache line.
#[repr(align(128))]
pub struct RingProducer(Producer<Packet>);

impl RingProducer {
    /// Takes packets from the front of `burst`, as many as the ring has room for, and returns how
    /// many. The others stay, in order.
    ///
    /// # Errors
    ///
    /// If the consumer has been dropped. Then no packet is taken.
    #[doc(alias("rte_ring_enqueue_burst", "rte_ring_sp_enqueue_burst"))]
    #[inline]
    pub fn enqueue_burst(&mut self, burst: &mut Burst) -> Result<usize, RingClosed> {
        if self.0.is_abandoned() {
            return Err(RingClosed);
        }
        let mut count = burst.len();
        // Asking for all of them first spares a look at the consumer's index while there is room.
        while count > 0 {
            match self.0.write_chunk_uninit(count) {
                Ok(slots) => return Ok(slots.fill_from_iter(burst.drain_front(count))),
                Err(TooFewSlots(free)) => count = free,
            }
        }
        Ok(0)
    }

    /// How many more packets fit. The consumer may make more room at any time.
    #[doc(alias = "rte_ring_free_count")]
    #[inline]
    pub fn room(&self) -> usize {
        self.0.slots()
    }
}

/// The end of a [ring](packet_ring) that packets come out of. Dropping it frees those in the ring.
#[repr(align(128))]
pub struct RingConsumer(Consumer<Packet>);

impl RingConsumer {
    /// Adds the oldest packets to the end of `burst`, until that is full or the ring is empty, and
    /// returns how many.
    ///
    /// # Errors
    ///
    /// If the producer has been dropped, and all that it enqueued has been dequeued.
    #[doc(alias("rte_ring_dequeue_burst", "rte_ring_sc_dequeue_burst"))]
    #[inline]
    pub fn dequeue_burst(&mut self, burst: &mut Burst) -> Result<usize, RingClosed> {
        let mut count = burst.room();
        while count > 0 {
            match self.0.read_chunk(count) {
                Ok(packets) => return Ok(burst.fill_from(packets)),
                Err(TooFewSlots(waiting)) => count = waiting,
            }
        }
        if self.is_finished() { Err(RingClosed) } else { Ok(0) }
    }

    /// How many packets are in the ring. The producer may add more at any time.
    #[doc(alias = "rte_ring_count")]
    #[inline]
    pub fn waiting(&self) -> usize {
        self.0.slots()
    }

    #[inline]
    fn is_finished(&self) -> bool {
        if !self.0.is_abandoned() {
            return false;
        }
        // `is_abandoned` is a relaxed load. The fence makes the producer's last packets visible.
        fence(Ordering::Acquire);
        self.0.is_empty()
    }
}

/// The ring itself would keep the packets' buffers from their pools until the producer is gone too.
impl Drop for RingConsumer {
    fn drop(&mut self) {
        if let Ok(packets) = self.0.read_chunk(self.waiting()) {
            packets.commit_all();
        }
    }
}

impl fmt::Debug for RingProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RingProducer").field("room", &self.room()).finish()
    }
}

impl fmt::Debug for RingConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RingConsumer").field("waiting", &self.waiting()).finish()
    }
}
