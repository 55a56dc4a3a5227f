//! The queues that one worker moves packets between.

use std::mem;

use cxpmd::{Burst, QueueError, RxQueue, TxQueue};

use super::verbose::Witness;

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
    /// A queue is here while it needs nothing but a call, and else in the detour. So what is off
    /// costs not even a branch of its own.
    rx: Option<RxQueue>,
    tx: Option<TxQueue>,
    pub(super) burst: Burst,
    detour: Detour,
}

#[derive(Debug)]
struct Detour {
    rx: Vec<RxQueue>,
    /// The receive queue to try first.
    turn: usize,
    tx: Option<TxQueue>,
    /// Whether the burst holds packets that have been offered to the send queue before.
    is_retry: bool,
    fittings: Fittings,
}

/// What can be changed on a stream while it runs. It is all allocated beforehand.
#[derive(Debug)]
pub(super) struct Fittings {
    pub vlan: Option<u16>,
    pub rx_witness: Option<Witness>,
    pub tx_witness: Option<Witness>,
    burst_size: usize,
    /// An empty burst of that size, until it is swapped with the stream's.
    spare: Burst,
}

impl Fittings {
    pub fn new(burst_size: usize) -> Self {
        let spare = Burst::new(burst_size);
        Self { vlan: None, rx_witness: None, tx_witness: None, burst_size, spare }
    }
}

impl Stream {
    /// A stream that moves up to `burst` packets at a time.
    pub fn new(rx: Vec<RxQueue>, tx: Option<TxQueue>, burst: usize) -> Self {
        let detour = Detour { rx, turn: 0, tx, is_retry: false, fittings: Fittings::new(burst) };
        let mut stream = Self { rx: None, tx: None, burst: Burst::new(burst), detour };
        stream.take_shortcuts();
        stream
    }

    /// Its queues, and the packets that it had still to send.
    pub(super) fn into_parts(mut self) -> (Vec<RxQueue>, Option<TxQueue>, Burst) {
        self.leave_shortcuts();
        (self.detour.rx, self.detour.tx, self.burst)
    }

    /// Swaps its fittings for these.
    pub(super) fn refit(&mut self, fittings: &mut Fittings) {
        self.leave_shortcuts();
        mem::swap(&mut self.detour.fittings, fittings);
        self.detour.is_retry = false;
        self.take_shortcuts();
    }

    /// Changes to the burst size of its fittings, unless too many packets wait. Says whether it
    /// has that size now.
    pub(super) fn resize(&mut self) -> bool {
        let Fittings { burst_size, spare, .. } = &mut self.detour.fittings;
        if self.burst.capacity() != *burst_size && self.burst.len() <= *burst_size {
            self.burst.drain().for_each(|packet| _ = spare.push(packet));
            mem::swap(&mut self.burst, spare);
        }
        self.burst.capacity() == *burst_size
    }

    fn leave_shortcuts(&mut self) {
        self.detour.rx.extend(self.rx.take());
        self.detour.tx = self.detour.tx.take().or(self.tx.take());
    }

    fn take_shortcuts(&mut self) {
        let Detour { rx, tx, fittings, .. } = &mut self.detour;
        if rx.len() == 1 && fittings.rx_witness.is_none() {
            self.rx = rx.pop();
        }
        if fittings.vlan.is_none() && fittings.tx_witness.is_none() {
            self.tx = tx.take();
        }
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

    /// Fills the empty burst from the next queue that has packets, and says whether one had.
    #[inline(always)]
    pub(super) fn receive(&mut self) -> Result<bool, QueueError> {
        match &mut self.rx {
            Some(only) => Ok(only.rx_burst(&mut self.burst)? > 0),
            None => self.detour.receive(&mut self.burst),
        }
    }

    /// Sends as much of the burst as there is room for.
    #[inline(always)]
    pub(super) fn send(&mut self) -> Result<Progress, QueueError> {
        let sent = match &mut self.tx {
            Some(tx) => tx.tx_burst(&mut self.burst)?,
            None => self.detour.send(&mut self.burst)?,
        };
        Ok(if sent > 0 { Progress::Moved } else { Progress::Blocked })
    }

    /// Frees the packets that the send queue holds back.
    #[cold]
    pub(super) fn reclaim(&mut self) -> Result<Progress, QueueError> {
        self.tx.as_mut().or(self.detour.tx.as_mut()).map(TxQueue::reclaim).transpose()?;
        Ok(Progress::Blocked)
    }
}

impl Detour {
    #[inline(never)]
    fn receive(&mut self, burst: &mut Burst) -> Result<bool, QueueError> {
        for _ in 0..self.rx.len() {
            let queue = self.turn;
            self.turn = if queue + 1 == self.rx.len() { 0 } else { queue + 1 };
            if self.rx[queue].rx_burst(burst)? > 0 {
                if let Some(witness) = &mut self.fittings.rx_witness {
                    witness.note(queue, burst);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn send(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        let Some(tx) = &mut self.tx else { return Ok(0) };
        if !self.is_retry {
            if let Some(tag) = self.fittings.vlan {
                burst.iter_mut().for_each(|packet| packet.request_vlan(tag));
            }
            if let Some(witness) = &mut self.fittings.tx_witness {
                witness.note(0, burst);
            }
        }
        let sent = tx.tx_burst(burst)?;
        self.is_retry = !burst.is_empty();
        Ok(sent)
    }
}
