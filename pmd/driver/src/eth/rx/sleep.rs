//! Sleeping until a frame arrives.

use super::RxQueue;
use crate::error::{Error, Result};
use crate::eth::kernels::Portable;
use crate::wait::{Wakeup, waitable};

waitable!(
    /// Sleeps until [`RxQueue::rx_burst`] has a packet or an error to return. A stopped queue or
    /// port gives an [`InvalidState`](crate::ErrorKind::InvalidState) error.
    RxQueue
);

impl RxQueue {
    fn wakeup(&self) -> &Wakeup {
        self.interrupt.wakeup()
    }

    fn prepare_to_sleep(&mut self) -> Result<bool> {
        if !self.is_running() {
            return Err(Error::State("the receive queue is stopped; start it first".into()));
        }
        // The last poll may have found the pool empty, with packets that have since been freed.
        if self.outstanding() <= self.low_water {
            self.credit = 0;
            self.completions.release();
            // SAFETY: the portable loops run anywhere.
            unsafe { self.refill::<Portable>() };
        }
        if !self.interrupt.arm_unless(&self.completions, || self.has_completion())? {
            return Ok(false);
        }
        if self.state.is_port_stopped() {
            let why = "the receive queue's port has stopped; starting it gives new queues";
            return Err(Error::State(why.into()));
        }
        // No frame can arrive in an empty ring, and a pool does not tell when buffers come back.
        if self.outstanding() == 0 {
            self.interrupt.sleeper.wake_soon();
        }
        Ok(true)
    }
}
