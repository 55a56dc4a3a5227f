//! The queues that one worker moves packets between.

use cxpmd::{Burst, QueueError, RxQueue, TxQueue};

/// What a step came to. Of several steps, the greatest stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// Every receive queue was empty, and no packet waits to be sent.
    Quiet,
    /// Packets wait for room in the send ring, or for buffers.
    Blocked,
    /// Packets moved.
    Moved,
}

/// Receive queues that take turns to feed one send queue.
///
/// What the send ring has no room for is kept, and nothing is received until it has gone. So
/// overload shows in one place, as frames that found no receive buffer.
#[derive(Debug)]
pub struct Stream {
    pub(super) rx: Vec<RxQueue>,
    pub(super) tx: Option<TxQueue>,
    pub(super) burst: Burst,
    /// The receive queue to try first.
    turn: usize,
}

impl Stream {
    /// A stream that moves up to `burst` packets at a time.
    pub fn new(rx: Vec<RxQueue>, tx: Option<TxQueue>, burst: usize) -> Self {
        Self { rx, tx, burst: Burst::new(burst), turn: 0 }
    }

    /// Receives a burst, has `edit` change it, and sends it.
    #[inline(always)]
    pub(super) fn relay(&mut self, edit: impl FnOnce(&mut Burst)) -> Result<Progress, QueueError> {
        if self.burst.is_empty() {
            if !self.receive()? {
                return Ok(Progress::Quiet);
            }
            edit(&mut self.burst);
        }
        self.send()
    }

    /// Fills the burst from the next queue that has packets, and says whether one had.
    #[inline(always)]
    pub(super) fn receive(&mut self) -> Result<bool, QueueError> {
        if let [only] = &mut self.rx[..] {
            return Ok(only.rx_burst(&mut self.burst)? > 0);
        }
        self.receive_in_turn()
    }

    #[inline(never)]
    fn receive_in_turn(&mut self) -> Result<bool, QueueError> {
        for _ in 0..self.rx.len() {
            let queue = self.turn;
            self.turn = if queue + 1 == self.rx.len() { 0 } else { queue + 1 };
            if self.rx[queue].rx_burst(&mut self.burst)? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends as much of the burst as there is room for.
    #[inline(always)]
    pub(super) fn send(&mut self) -> Result<Progress, QueueError> {
        let Some(tx) = &mut self.tx else { return Ok(Progress::Blocked) };
        Ok(if tx.tx_burst(&mut self.burst)? > 0 { Progress::Moved } else { Progress::Blocked })
    }
}
