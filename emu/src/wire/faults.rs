//! `loss=`, `reorder=` and `dup=`. They act on arriving frames only, so a frame between two ports
//! with the same options runs each risk once.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::{Arrival, Wire, WireError};

/// How long a held-back frame waits for another to overtake it.
const HOLD: Duration = Duration::from_micros(100);
/// Ends a peek at an endless input that loses every frame.
const MAX_FRAMES_PER_PEEK: usize = 256;

/// The chance of each fault, for each frame.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Chances {
    pub(super) loss: f64,
    pub(super) reorder: f64,
    pub(super) dup: f64,
}

struct Frame {
    bytes: Vec<u8>,
    patient: bool,
    copies: u8,
}

pub(super) struct Faulty {
    cable: Box<dyn Wire>,
    chances: Chances,
    random: fastrand::Rng,
    arrived: VecDeque<Frame>,
    /// A frame, and when it arrives even if none has overtaken it.
    held: Option<(Frame, Duration)>,
    /// The time of the last peek, if it ended with frames left on the cable.
    cut_short_at: Option<Duration>,
    lost: u64,
}

impl Faulty {
    pub(super) fn new(cable: Box<dyn Wire>, chances: Chances, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        let arrived = VecDeque::new();
        Self { cable, chances, random, arrived, held: None, cut_short_at: None, lost: 0 }
    }

    /// Takes the cable's next frame and applies the faults to it; false if there is none.
    fn pull(&mut self, now: Duration) -> Result<bool, WireError> {
        let Some(arrival) = self.cable.peek(now)? else { return Ok(false) };
        // Three draws for every frame, so that its fate depends on its place and the seed alone.
        let Chances { loss, reorder, dup } = self.chances;
        let [lost, late, doubled] = [loss, reorder, dup].map(|chance| self.random.f64() < chance);
        self.lost += u64::from(lost);
        if !lost {
            let copies = 1 + u8::from(doubled);
            let frame = Frame { bytes: arrival.frame.to_vec(), patient: arrival.patient, copies };
            if late && self.held.is_none() {
                self.held = Some((frame, now + HOLD));
            } else {
                self.arrived.push_back(frame);
                self.release();
            }
        }
        self.cable.consume();
        Ok(true)
    }

    fn release(&mut self) {
        self.arrived.extend(self.held.take().map(|(frame, _)| frame));
    }

    fn refill(&mut self, now: Duration) -> Result<(), WireError> {
        self.cut_short_at = None;
        for _ in 0..MAX_FRAMES_PER_PEEK {
            match self.pull(now) {
                Ok(true) if self.arrived.is_empty() => continue,
                Ok(true) => {}
                Ok(false) => {
                    let overdue = self.held.as_ref().is_some_and(|(_, until)| now >= *until);
                    if overdue || self.cable.drained() == Some(true) {
                        self.release();
                    }
                }
                // The held frame came before the fault, which the cable will report again.
                Err(_) if self.held.is_some() => self.release(),
                Err(error) => return Err(error),
            }
            return Ok(());
        }
        self.cut_short_at = Some(now);
        Ok(())
    }
}

impl Wire for Faulty {
    fn peek(&mut self, now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.arrived.is_empty() {
            self.refill(now)?;
        }
        Ok(self.arrived.front().map(|next| Arrival { frame: &next.bytes, patient: next.patient }))
    }

    fn consume(&mut self) {
        match self.arrived.front_mut() {
            Some(frame) if frame.copies > 1 => frame.copies -= 1,
            _ => drop(self.arrived.pop_front()),
        }
    }

    fn skip_to(&mut self, now: Duration) {
        self.cable.skip_to(now);
    }

    fn next_due(&self) -> Option<Duration> {
        let held = self.held.as_ref().map(|&(_, until)| until);
        [self.cut_short_at, held, self.cable.next_due()].into_iter().flatten().min()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.cable.descriptor()
    }

    fn ready_to_send(&mut self, now: Duration) -> bool {
        self.cable.ready_to_send(now)
    }

    fn send(&mut self, frame: &[u8], now: Duration) -> Result<(), WireError> {
        self.cable.send(frame, now)
    }

    fn flush(&mut self) -> Result<(), WireError> {
        self.cable.flush()
    }

    fn try_flush(&mut self) -> Result<bool, WireError> {
        self.cable.try_flush()
    }

    fn drained(&self) -> Option<bool> {
        Some(self.cable.drained()? && self.arrived.is_empty() && self.held.is_none())
    }

    fn lost(&self) -> u64 {
        self.lost + self.cable.lost()
    }

    fn set_files_locked(&mut self, is_locked: bool) -> Result<(), WireError> {
        self.cable.set_files_locked(is_locked)
    }
}
