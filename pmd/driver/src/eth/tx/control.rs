//! Stopping and starting one send queue, and counting what it holds. A stopped queue's `send` is a
//! function that does nothing, so a running one pays nothing for it.

use std::mem;
use std::time::Duration;

use cxpmd_mem::Packet;
use cxpmd_prm::CqeOpcode;

use super::{SignalledWqe, TxQueue};
use crate::error::Result;
use crate::eth::work_queue;

/// How long stopping or dropping a queue waits for its last packets to leave.
const DRAIN_ON_DROP: Duration = Duration::from_millis(100);

impl TxQueue {
    /// Stops this queue alone. Its packets get 100 ms to leave; [`TxQueue::flush`] first to give
    /// them longer. The rest are freed, and counted as [`unconfirmed`](crate::TxStats::unconfirmed).
    /// [`TxQueue::tx_burst`] then takes no packet, as if the ring were full. It waits for the
    /// firmware.
    ///
    /// # Errors
    ///
    /// If a firmware command fails. The queue keeps its packets, and the call can be repeated.
    #[doc(alias = "rte_eth_dev_tx_queue_stop")]
    pub fn stop(&mut self) -> Result<()> {
        if !self.is_running() {
            return Ok(());
        }
        self.drain();
        work_queue::stop_send_queue(&self.object)?;
        // The card starts again from the first block, but goes on in the CQ.
        self.ring.restart();
        let unread = (0..).map_while(|slot| self.completions.peek_ahead(slot)).count();
        self.completions.advance(unread);
        self.completions.release();
        // SAFETY: the SQ is in reset.
        drop(unsafe { self.take_unconfirmed() });
        self.signalled_done = self.signalled_posted;
        self.last_signalled =
            SignalledWqe { stored: self.stored, posted: self.posted(), ..SignalledWqe::default() };
        self.credit = 0;
        self.suspended = Some(mem::replace(&mut self.send, |_, _| Ok(0)));
        Ok(())
    }

    /// Starts it again, unless it runs. It waits for the firmware.
    ///
    /// # Errors
    ///
    /// If a firmware command fails. The queue stays stopped.
    #[doc(alias = "rte_eth_dev_tx_queue_start")]
    pub fn start(&mut self) -> Result<()> {
        let Some(send) = self.suspended else { return Ok(()) };
        work_queue::start_send_queue(&self.object)?;
        (self.send, self.suspended) = (send, None);
        Ok(())
    }

    /// False from [`TxQueue::stop`] until [`TxQueue::start`]. It does not ask the card, as
    /// [`PortMonitor::tx_queue_info`](crate::PortMonitor::tx_queue_info) does.
    pub fn is_running(&self) -> bool {
        self.suspended.is_none()
    }

    /// How many packets it has taken that the card has not yet reported as sent. It makes no
    /// syscall and frees nothing. The card reports on many packets at once, so up to 63 that have
    /// left stay in the count until more follow or [`TxQueue::reclaim`] asks about them.
    #[doc(alias = "rte_eth_tx_queue_count")]
    pub fn backlog(&self) -> usize {
        let awaited = self.signalled_posted.wrapping_sub(self.signalled_done);
        let is_done = |&step: &u32| {
            let cqe = self.completions.peek_ahead(step as usize);
            cqe.is_some_and(|cqe| cqe.opcode() == CqeOpcode::REQ)
        };
        let last_done = (0..awaited).take_while(is_done).last();
        let done = last_done.map(|step| self.signalled.at(self.signalled_done.wrapping_add(step)));
        done.map_or(self.in_flight(), |wqe| self.posted().wrapping_sub(wqe.posted) as usize)
    }

    /// Gives the last packets a moment to leave.
    pub(super) fn drain(&mut self) {
        if let Err(error) = self.flush(DRAIN_ON_DROP) {
            tracing::debug!("{} packets may not have been sent: {error}", self.in_flight());
        }
    }

    /// Gives up the packets that the card has not confirmed, and counts them.
    ///
    /// # Safety
    ///
    /// The caller only drops them, once the card has stopped.
    pub(super) unsafe fn take_unconfirmed(&mut self) -> Vec<Packet> {
        self.counters.unconfirmed.add(self.in_flight());
        self.confirmed = self.posted();
        let (count, first) = (self.held(), mem::replace(&mut self.freed, self.stored));
        let counters = (0..count as u32).map(|step| first.wrapping_add(step));
        // SAFETY: the queue owned them, `freed` has moved past them, and the caller's promise.
        counters.map(|counter| unsafe { self.packets[self.index(counter)].own() }).collect()
    }
}
