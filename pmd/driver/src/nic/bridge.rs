//! Where Ethernet's queues and RDMA's buffers meet.

use cxpmd_mem::Pool;

use super::Rdma;
use crate::error::{QueueError, Result};
use crate::eth::{Framing, RxQueue, TxQueue};
use crate::rdma::{Buffer, PacketAdapter, Refused};

impl Rdma {
    /// Makes an adapter that turns the packets of `pool` into buffers for this function's queues.
    ///
    /// It starts with `handles` of about 100 bytes, one for each segment that is a buffer at one
    /// time. If more are needed it allocates them, and keeps those too.
    pub fn create_packet_adapter(&self, pool: &Pool, handles: usize) -> Result<PacketAdapter> {
        PacketAdapter::new(&self.domain, pool, handles)
    }
}

impl PacketAdapter {
    /// Does [`PacketAdapter::add_pool`] for whatever `queue` receives into, which for a
    /// multi-packet queue is more than its pool.
    pub fn add_source(&mut self, queue: &RxQueue) -> Result<()> {
        self.add_pool(queue.pool())?;
        self.add_pool(queue.source())
    }
}

/// Sending RDMA buffers as frames, with no copy. They leave in order with the queue's packets, and
/// count as packets in its statistics.
impl TxQueue {
    /// [`TxQueue::enqueue_buffer`], and then [`TxQueue::ring_doorbell`].
    #[inline(always)]
    pub fn post_buffer(
        &mut self,
        buffer: Buffer,
        framing: Framing<'_>,
    ) -> Result<(), Refused<Buffer>> {
        self.enqueue_buffer(buffer, framing).inspect(|()| self.ring_doorbell())
    }

    /// Takes a buffer or a chain as one frame, which leaves at the next doorbell.
    /// [`TxQueue::poll_buffer`] gives it back.
    ///
    /// As with packets, a frame that cannot be sent, such as one above the MTU, is taken too,
    /// dropped, and counted by its cause in [`TxStats`](crate::TxStats). Its buffer comes back in
    /// its turn.
    ///
    /// # Errors
    ///
    /// | Refusal | If |
    /// |---|---|
    /// | `Full` | The ring is full, the queue holds as many buffers as it has descriptors, or it is [stopped](TxQueue::stop) |
    /// | `Failed` | The card has stopped the queue |
    /// | `ForeignMemory` | The buffer is another device's |
    /// | `HeaderTooLong` | The header has more than 256 bytes |
    #[doc(alias = "rte_pktmbuf_attach_extbuf")]
    #[inline(always)]
    pub fn enqueue_buffer(
        &mut self,
        buffer: Buffer,
        framing: Framing<'_>,
    ) -> Result<(), Refused<Buffer>> {
        let taken = self.enqueue_loan(buffer, framing);
        taken.map_err(|(reason, rejected)| Refused { reason, rejected })
    }

    /// The oldest buffer that it holds, unchanged, if the card has finished with it. If the buffer
    /// still waits for the doorbell, this rings it. It never waits.
    ///
    /// # Errors
    ///
    /// If the card stopped the queue before it had sent that buffer. After [`TxQueue::stop`], every
    /// buffer comes back, sent or not.
    #[doc(alias = "rte_mbuf_extbuf_free_callback_t")]
    #[inline(always)]
    pub fn poll_buffer(&mut self) -> Result<Option<Buffer>, QueueError> {
        self.poll_loan()
    }
}
