//! The connection to one other member. A message on it is a batch of frames, each after its
//! length as a little-endian `u16`.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use crate::wire::MIN_FRAME_LEN;
use crate::wire::polling::{Pause, wait_writable};

pub(super) const MAX_FRAME_LEN: usize = u16::MAX as usize;
const PREFIX_LEN: usize = size_of::<u16>();
/// Frames are gathered up to this; a longer one travels alone.
const BATCH_LEN: usize = 32 << 10;
/// With so many batches waiting, the sender is held back.
const FULL_BATCHES: usize = 4;
/// Bounds the memory of a sender that goes on regardless, as in the middle of a TSO send.
const MAX_BATCHES: usize = 256;
/// A member that reads nothing for this long no longer holds senders back, and loses frames
/// instead.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Peer {
    pub(super) socket: OwnedFd,
    waiting: VecDeque<Vec<u8>>,
    /// Since when the sender has been held back without a batch being taken.
    full_since: Option<Duration>,
    stuck: bool,
    retry: Pause,
}

/// What came of reading a connection.
pub(super) enum Received {
    Batch,
    Nothing,
    Closed,
}

impl Peer {
    pub(super) fn new(socket: OwnedFd) -> Self {
        let waiting = VecDeque::new();
        Self { socket, waiting, full_since: None, stuck: false, retry: Pause::default() }
    }

    /// Queues a frame of at most [`MAX_FRAME_LEN`] bytes.
    pub(super) fn send(&mut self, frame: &[u8], now: Duration) -> io::Result<()> {
        let len = frame.len().max(MIN_FRAME_LEN);
        if self.waiting.back().is_none_or(|batch| batch.len() + PREFIX_LEN + len > BATCH_LEN) {
            self.push_when_due(now)?;
            if self.stuck || self.waiting.len() >= MAX_BATCHES {
                return Ok(());
            }
            self.waiting.push_back(Vec::with_capacity(BATCH_LEN));
        }
        if let Some(batch) = self.waiting.back_mut() {
            batch.extend((len as u16).to_le_bytes());
            batch.extend(frame);
            batch.resize(batch.len() + len - frame.len(), 0);
        }
        Ok(())
    }

    /// Hands the kernel as many batches as it takes.
    pub(super) fn push(&mut self) -> io::Result<()> {
        while let Some(batch) = self.waiting.front() {
            match net::send(&self.socket, batch, SendFlags::NOSIGNAL) {
                Err(Errno::AGAIN) => break,
                // A member that has left is forgotten only when its last frames have been read.
                Ok(_) | Err(Errno::PIPE | Errno::CONNRESET | Errno::NOTCONN) => {}
                Err(error) => return Err(error.into()),
            }
            self.waiting.pop_front();
            (self.full_since, self.stuck) = (None, false);
        }
        Ok(())
    }

    /// As [`Peer::push`], with a pause after the kernel has refused a batch.
    pub(super) fn push_when_due(&mut self, now: Duration) -> io::Result<()> {
        if !self.waiting.is_empty() && self.retry.is_over(now) {
            self.push()?;
            if !self.waiting.is_empty() {
                self.retry.start(now);
            }
        }
        Ok(())
    }

    /// Pushes out what is left, on leaving the link; false if some of it is lost.
    pub(super) fn drain(&mut self, deadline: Instant) -> bool {
        while self.push().is_ok() && !self.waiting.is_empty() {
            if self.stuck || !wait_writable(&self.socket, deadline) {
                break;
            }
        }
        self.stuck || self.waiting.is_empty()
    }

    pub(super) fn holds_sender_back(&mut self, now: Duration) -> bool {
        // A failure holds nobody back, so that the next send reports it.
        if self.waiting.len() < FULL_BATCHES || self.push_when_due(now).is_err() {
            return false;
        }
        let full = self.waiting.len() >= FULL_BATCHES;
        self.stuck = full && now.saturating_sub(*self.full_since.get_or_insert(now)) >= STUCK_AFTER;
        full && !self.stuck
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.stuck
    }

    pub(super) fn receive(&self, batch: &mut Batch) -> io::Result<Received> {
        match net::recv(&self.socket, &mut batch.bytes[..], RecvFlags::empty()) {
            Ok((0, _)) => Ok(Received::Closed),
            Ok((len, _)) => {
                batch.unread = 0..len;
                Ok(Received::Batch)
            }
            // A reset is reported once, ahead of the batches that came before it.
            Err(Errno::AGAIN | Errno::CONNRESET) => Ok(Received::Nothing),
            Err(error) => Err(error.into()),
        }
    }
}

/// The batch that is being read.
pub(super) struct Batch {
    pub(super) bytes: Box<[u8]>,
    unread: Range<usize>,
}

/// A batch whose lengths do not add up.
pub(super) struct Malformed;

impl Batch {
    pub(super) fn new() -> Self {
        Self { bytes: vec![0; PREFIX_LEN + MAX_FRAME_LEN].into(), unread: 0..0 }
    }

    /// Where in the bytes the next frame is.
    pub(super) fn next_frame(&mut self) -> Result<Option<Range<usize>>, Malformed> {
        let unread = std::mem::take(&mut self.unread);
        if unread.is_empty() {
            return Ok(None);
        }
        let (prefix, rest) = self.bytes[unread.clone()].split_first_chunk().ok_or(Malformed)?;
        let len = usize::from(u16::from_le_bytes(*prefix));
        if !(MIN_FRAME_LEN..=rest.len()).contains(&len) {
            return Err(Malformed);
        }
        let start = unread.start + PREFIX_LEN;
        self.unread = start + len..unread.end;
        Ok(Some(start..start + len))
    }
}
