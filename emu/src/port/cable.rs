//! The wire as the port uses it: its first errors are kept, and sent frames are flushed once
//! sending pauses.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::error::WireError;
use crate::wire::{Arrival, Wire};

/// How long nothing is sent before the wire is flushed.
const QUIET: Duration = Duration::from_millis(1);

pub(crate) struct Cable {
    wire: Box<dyn Wire>,
    input_error: Option<WireError>,
    output_error: Option<WireError>,
    /// When the last frame was sent that may still be buffered.
    unflushed: Option<Duration>,
}

impl Cable {
    pub fn new(wire: Box<dyn Wire>) -> Self {
        Self { wire, input_error: None, output_error: None, unflushed: None }
    }

    #[inline]
    pub fn peek(&mut self, now: Duration) -> Option<Arrival<'_>> {
        if self.input_error.is_some() {
            return None;
        }
        self.wire.peek(now).map_err(|error| self.input_error = Some(error)).ok()?
    }

    #[inline]
    pub fn consume(&mut self) {
        self.wire.consume();
    }

    pub fn skip_to(&mut self, now: Duration) {
        self.wire.skip_to(now);
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.wire.next_due().filter(|_| self.input_error.is_none())
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.wire.descriptor()
    }

    pub fn lost(&self) -> u64 {
        self.wire.lost()
    }

    pub fn drained(&self) -> Option<bool> {
        self.wire.drained().map(|drained| drained || self.input_error.is_some())
    }

    #[inline]
    pub fn is_full(&mut self, now: Duration) -> bool {
        self.output_error.is_none() && !self.wire.ready_to_send(now)
    }

    /// Whether the wire took the frame.
    #[inline]
    pub fn send(&mut self, frame: &[u8], now: Duration) -> bool {
        if self.output_error.is_none() {
            self.unflushed = Some(now);
            if let Err(error) = self.wire.send(frame, now) {
                self.output_error = Some(error);
            }
        }
        self.output_error.is_none()
    }

    pub fn flush(&mut self) -> Result<(), WireError> {
        self.unflushed = None;
        if self.output_error.is_none() {
            self.output_error = self.wire.flush().err();
        }
        self.output_error.clone().map_or(Ok(()), Err)
    }

    /// It runs in every step, so it never waits: a full pipe is tried again after another pause.
    pub fn flush_if_quiet(&mut self, now: Duration) {
        if self.unflushed.is_some_and(|sent| now >= sent + QUIET) {
            let flushed = self.wire.try_flush();
            self.unflushed = matches!(flushed, Ok(false)).then_some(now);
            self.output_error = self.output_error.take().or(flushed.err());
        }
    }

    pub fn set_files_locked(&mut self, is_locked: bool) -> Result<(), WireError> {
        self.wire.set_files_locked(is_locked)
    }

    pub fn error(&self) -> Option<&WireError> {
        self.input_error.as_ref().or(self.output_error.as_ref())
    }
}
