//! `tx_pcap=`: what a port sends is written to a capture, and goes on down its cable.

use std::os::fd::BorrowedFd;
use std::time::{Duration, SystemTime};

use super::capture::CaptureWriter;
use super::{Arrival, Wire, WireError};

pub(super) struct Recorder {
    cable: Box<dyn Wire>,
    capture: CaptureWriter,
    /// The time of day at which the model's clock was zero, fixed by the first frame.
    epoch: Option<Duration>,
}

impl Recorder {
    pub(super) fn new(cable: Box<dyn Wire>, capture: CaptureWriter) -> Self {
        Self { cable, capture, epoch: None }
    }
}

impl Wire for Recorder {
    fn peek(&mut self, now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        self.cable.peek(now)
    }

    fn consume(&mut self) {
        self.cable.consume();
    }

    fn skip_to(&mut self, now: Duration) {
        self.cable.skip_to(now);
    }

    fn next_due(&self) -> Option<Duration> {
        self.cable.next_due()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.cable.descriptor()
    }

    fn lost(&self) -> u64 {
        self.cable.lost()
    }

    fn ready_to_send(&mut self, now: Duration) -> bool {
        self.cable.ready_to_send(now) && self.capture.is_ready()
    }

    fn send(&mut self, frame: &[u8], now: Duration) -> Result<(), WireError> {
        let epoch = self.epoch.get_or_insert_with(|| {
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(now)
        });
        let recorded = self.capture.write(frame, *epoch + now);
        self.cable.send(frame, now).and(recorded)
    }

    fn flush(&mut self) -> Result<(), WireError> {
        self.cable.flush().and(self.capture.flush())
    }

    fn try_flush(&mut self) -> Result<bool, WireError> {
        let (cable, capture) = (self.cable.try_flush(), self.capture.try_flush());
        Ok(cable? & capture?)
    }

    fn drained(&self) -> Option<bool> {
        self.cable.drained()
    }

    fn set_files_locked(&mut self, is_locked: bool) -> Result<(), WireError> {
        self.capture.file().set_locked(is_locked)?;
        self.cable.set_files_locked(is_locked)
    }
}
