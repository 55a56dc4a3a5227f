//! Sleeping until packets have left.

use super::TxQueue;
use crate::error::{Error, Result};
use crate::wait::{Wakeup, waitable};

waitable!(
    /// Sleeps until the card has sent more packets, which makes room in the ring, and frees them
    /// as [`TxQueue::reclaim`] does; or until [`TxQueue::poll_buffer`] has a buffer. With neither
    /// to come, only an error ends the sleep. A stopped queue gives an
    /// [`InvalidState`](crate::ErrorKind::InvalidState) error.
    TxQueue
);

impl TxQueue {
    fn wakeup(&self) -> &Wakeup {
        self.interrupt.wakeup()
    }

    fn prepare_to_sleep(&mut self) -> Result<bool> {
        if self.has_loan_to_return() { Ok(false) } else { self.arm_for_room() }
    }

    /// As [`arm`](Self::arm), for a caller that waits only for packets to leave. An RDMA buffer
    /// that could be taken back does not keep it awake.
    pub fn arm_for_room(&mut self) -> Result<bool> {
        if !self.is_running() {
            return Err(Error::State("the send queue is stopped; start it first".into()));
        }
        let done = self.signalled_done;
        loop {
            // This also asks for a CQE for the last packets, which might otherwise get none.
            let outcome = self.reclaim();
            if self.signalled_done != done {
                return Ok(false);
            }
            outcome?;
            let ring = &self.completions;
            if self.interrupt.arm_unless(ring, || ring.peek().is_some())? {
                return Ok(true);
            }
        }
    }
}
