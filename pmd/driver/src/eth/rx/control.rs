//! Stopping and starting one receive queue. A stopped queue's `receive` is a function that does
//! nothing, so a running one pays nothing for it.

use std::mem;
use std::sync::Arc;

use cxpmd_mem::Packet;
use cxpmd_mem::raw::Handle;

use super::RxQueue;
use crate::error::Result;
use crate::eth::kernels::Portable;
use crate::eth::rq_state::RqState;

impl RxQueue {
    /// Stops this queue alone, and gives its buffers back to the pool. Frames that wait in its ring
    /// are counted as [`unread`](crate::Drops::unread), so poll until it is empty first. Those that
    /// are steered to it later are counted as [`queue_stopped`](crate::Drops::queue_stopped), and
    /// [`RxQueue::rx_burst`] returns 0. It waits for the firmware.
    ///
    /// # Errors
    ///
    /// If a firmware command fails. The queue keeps its buffers until the card is known to have
    /// given them up, which [`RxQueue::is_running`] shows. The call can be repeated.
    #[doc(alias = "rte_eth_dev_rx_queue_stop")]
    pub fn stop(&mut self) -> Result<()> {
        Arc::clone(&self.state).stop(|| {
            // The card starts again from the first WQE, but goes on in the CQ.
            self.record.publish(0);
            // SAFETY: the RQ is in reset, and the counters are cleared below.
            drop(unsafe { self.take_posted() });
            let unread = self.discard_unread();
            self.counters.unread.add(unread);
            (self.consumed, self.posted, self.credit) = (0, 0, 0);
            if self.is_running() {
                self.suspended = Some(mem::replace(&mut self.receive, |_, _| Ok(0)));
            }
        })
    }

    /// Starts it again, unless it runs. If the pool cannot fill the ring, polling fills the rest as
    /// buffers come back. It waits for the firmware.
    ///
    /// # Errors
    ///
    /// If a firmware command fails. The queue stays stopped.
    #[doc(alias = "rte_eth_dev_rx_queue_start")]
    pub fn start(&mut self) -> Result<()> {
        let Some(receive) = self.suspended else { return Ok(()) };
        self.state.start()?;
        (self.receive, self.suspended) = (receive, None);
        // SAFETY: the portable loops run anywhere.
        unsafe { self.refill::<Portable>() };
        Ok(())
    }

    /// False from [`RxQueue::stop`] until [`RxQueue::start`]. It does not ask the card, as
    /// [`PortMonitor::rx_queue_info`](crate::PortMonitor::rx_queue_info) does.
    pub fn is_running(&self) -> bool {
        self.suspended.is_none()
    }

    pub(in crate::eth) fn state(&self) -> &Arc<RqState> {
        &self.state
    }

    /// The buffers that are posted.
    ///
    /// # Safety
    ///
    /// The caller forgets that they are, and only drops them, once the card has stopped.
    pub(super) unsafe fn take_posted(&mut self) -> Vec<Packet> {
        let counters = (0..self.outstanding() as u32).map(|step| self.consumed.wrapping_add(step));
        let mut buffers: Vec<_> = counters.map(|counter| *self.buffers.at(counter)).collect();
        if let Some(tails) = &mut self.tails {
            buffers.extend(tails.take_all());
        }
        // SAFETY: the caller's promise.
        buffers.into_iter().map(|buffer| unsafe { Handle::new(buffer, 0).own() }).collect()
    }
}
