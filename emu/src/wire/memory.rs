//! Cables in memory, for tests. They use no clock, so a run repeats exactly.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Arrival, Wire, WireError, pad};

/// Frames that a [`pair`] holds in one direction before it holds the sender back.
const PAIR_DEPTH: usize = 4096;

#[derive(Debug)]
struct Frame {
    bytes: Vec<u8>,
    patient: bool,
}

/// One direction of a cable.
#[derive(Clone, Debug, Default)]
struct Lane(Arc<Mutex<LaneState>>);

#[derive(Debug, Default)]
struct LaneState {
    frames: VecDeque<Frame>,
    /// Whether the receiver has taken a frame to show and not yet consumed it.
    showing: bool,
    blocked: bool,
}

impl Lane {
    fn lock(&self) -> MutexGuard<'_, LaneState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, bytes: &[u8], patient: bool) {
        self.lock().frames.push_back(Frame { bytes: bytes.to_vec(), patient });
    }

    fn other_end_gone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

struct End {
    incoming: Lane,
    outgoing: Lane,
    depth: usize,
    shown: Option<Frame>,
}

impl End {
    fn boxed(incoming: &Lane, outgoing: &Lane, depth: usize) -> Box<dyn Wire> {
        Box::new(Self {
            incoming: incoming.clone(),
            outgoing: outgoing.clone(),
            depth,
            shown: None,
        })
    }
}

impl Wire for End {
    fn peek(&mut self, _now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.shown.is_none() {
            let mut lane = self.incoming.lock();
            self.shown = lane.frames.pop_front();
            lane.showing = self.shown.is_some();
        }
        Ok(self.shown.as_mut().map(|frame| {
            pad(&mut frame.bytes);
            Arrival { frame: &frame.bytes, patient: frame.patient }
        }))
    }

    fn consume(&mut self) {
        self.shown = None;
        self.incoming.lock().showing = false;
    }

    fn ready_to_send(&mut self, _now: Duration) -> bool {
        let lane = self.outgoing.lock();
        self.outgoing.other_end_gone() || (!lane.blocked && lane.frames.len() < self.depth)
    }

    fn send(&mut self, frame: &[u8], _now: Duration) -> Result<(), WireError> {
        if !self.outgoing.other_end_gone() {
            self.outgoing.push(frame, false);
        }
        Ok(())
    }
}

/// The far end of a [`memory`] cable.
#[derive(Clone, Debug)]
pub struct Probe {
    to_port: Lane,
    from_port: Lane,
}

impl Probe {
    /// Sends the port a frame that is dropped if the port is full.
    pub fn inject(&self, frame: &[u8]) {
        self.to_port.push(frame, false);
    }

    /// Sends the port a frame that waits for a receive buffer.
    pub fn inject_patient(&self, frame: &[u8]) {
        self.to_port.push(frame, true);
    }

    /// How many injected frames the port has not consumed yet.
    pub fn pending(&self) -> usize {
        let lane = self.to_port.lock();
        lane.frames.len() + usize::from(lane.showing)
    }

    /// Takes the frames that the port has sent since the last call, oldest first.
    pub fn take_sent(&self) -> Vec<Vec<u8>> {
        self.from_port.lock().frames.drain(..).map(|frame| frame.bytes).collect()
    }

    /// Holds the port's sender back, as a full cable does, or lets it go on.
    pub fn set_blocked(&self, blocked: bool) {
        self.from_port.lock().blocked = blocked;
    }
}

/// A cable whose far end is in the caller's hands.
pub fn memory() -> (Box<dyn Wire>, Probe) {
    let probe = Probe { to_port: Lane::default(), from_port: Lane::default() };
    (End::boxed(&probe.to_port, &probe.from_port, usize::MAX), probe)
}

/// Two ends of one cable. Frames are not patient, and once an end is dropped the other's vanish.
pub fn pair() -> (Box<dyn Wire>, Box<dyn Wire>) {
    let (there, back) = (Lane::default(), Lane::default());
    (End::boxed(&back, &there, PAIR_DEPTH), End::boxed(&there, &back, PAIR_DEPTH))
}
