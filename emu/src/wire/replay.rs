//! `rx_pcap=`: frames arrive from a capture, in order, waiting for buffers.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use super::capture::CaptureReader;
use super::{Arrival, Wire, WireError, pad};
use crate::files::{Lock, stop};
use crate::idle::Signal;

/// Frames that are read ahead from a pipe.
const PIPE_DEPTH: usize = 64;
/// How long connecting waits for a pipe's first frame. A fault that comes later is a failure.
const PIPE_TIMEOUT: Duration = Duration::from_secs(2);

/// A frame, the end, or a fault.
type Item = Result<Option<Vec<u8>>, WireError>;

enum Feed {
    File(Box<CaptureReader>),
    /// Reading a pipe can block, so a thread does it, and raises the signal after each item.
    Pipe(Receiver<Item>, Arc<Signal>),
}

pub(super) struct Replay {
    feed: Feed,
    /// `None` while a pipe has nothing yet. Read ahead, so that the end is known at once.
    next: Option<Item>,
    /// Keeps other runs from writing a file.
    lock: Option<Lock>,
}

/// Whether reading `path` can block, and takes the bytes away.
pub(super) fn is_stream(path: &Path) -> bool {
    let kind = fs::metadata(path).map(|file| file.file_type());
    kind.is_ok_and(|kind| kind.is_fifo() || kind.is_char_device())
}

impl Replay {
    pub(super) fn open(path: &Path) -> Result<Self, WireError> {
        if !is_stream(path) {
            let name = path.display().to_string();
            let refuse = |error| WireError::Config(format!("{name}: cannot open: {error}"));
            let file = File::open(path).map_err(refuse)?;
            let lock = Lock::for_input(&file, &name).map_err(refuse)?;
            let mut reader = Box::new(CaptureReader::new(name, file)?);
            let next = Some(read(&mut reader, Vec::new()));
            return Ok(Self { feed: Feed::File(reader), next, lock });
        }
        let (sender, items) = mpsc::sync_channel(PIPE_DEPTH);
        let cannot_start =
            |error| WireError::Failed(format!("{}: cannot start reading: {error}", path.display()));
        let arrived = Arc::new(Signal::new().map_err(cannot_start)?);
        let (pipe, signal) = (path.to_owned(), Arc::clone(&arrived));
        thread::Builder::new()
            .name("cx-rx-pcap".into())
            .spawn(move || pump(&pipe, &sender, &signal))
            .map_err(cannot_start)?;
        let deadline = Instant::now() + PIPE_TIMEOUT;
        let next = loop {
            match items.recv_timeout(stop::CHECK_PERIOD) {
                Ok(Err(refusal @ WireError::Config(_))) => return Err(refusal),
                Ok(item) => break Some(item),
                Err(RecvTimeoutError::Timeout)
                    if Instant::now() < deadline && stop::check().is_ok() => {}
                Err(_) => break None,
            }
        };
        Ok(Self { feed: Feed::Pipe(items, arrived), next, lock: None })
    }

    fn fetch(&mut self, spare: Vec<u8>) {
        self.next = match &mut self.feed {
            Feed::File(reader) => Some(read(reader, spare)),
            Feed::Pipe(items, _) => match items.try_recv() {
                Ok(item) => Some(item),
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => {
                    Some(Err(WireError::Failed("the thread that reads rx_pcap= died".into())))
                }
            },
        };
    }
}

/// Reads the next frame into `spare`, which saves an allocation.
fn read(reader: &mut CaptureReader, mut spare: Vec<u8>) -> Item {
    Ok(reader.next_frame()?.map(|frame| {
        frame.clone_into(&mut spare);
        pad(&mut spare);
        spare
    }))
}

/// Runs until the capture ends or fails, or a frame finds the wire gone.
fn pump(path: &Path, items: &SyncSender<Item>, arrived: &Signal) {
    let mut reader = CaptureReader::open(path);
    loop {
        let reader = reader.as_mut().map_err(|error| error.clone());
        let item = reader.and_then(|reader| read(reader, Vec::new()));
        let is_last = !matches!(item, Ok(Some(_)));
        if items.send(item).inspect(|()| arrived.raise()).is_err() || is_last {
            return;
        }
    }
}

impl Wire for Replay {
    fn peek(&mut self, _now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.next.is_none() {
            self.fetch(Vec::new());
        }
        match &self.next {
            Some(Ok(Some(frame))) => Ok(Some(Arrival { frame, patient: true })),
            Some(Err(error)) => Err(error.clone()),
            Some(Ok(None)) | None => Ok(None),
        }
    }

    fn consume(&mut self) {
        if let Some(Ok(Some(frame))) = &mut self.next {
            let spare = std::mem::take(frame);
            self.fetch(spare);
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &self.feed {
            Feed::File(_) => None,
            Feed::Pipe(_, arrived) => Some(arrived.as_fd()),
        }
    }

    fn send(&mut self, _frame: &[u8], _now: Duration) -> Result<(), WireError> {
        Ok(())
    }

    /// A capture that failed never drains, so its error cannot be taken for the end.
    fn drained(&self) -> Option<bool> {
        Some(matches!(self.next, Some(Ok(None))))
    }

    fn set_files_locked(&mut self, is_locked: bool) -> Result<(), WireError> {
        // As when it was opened, a file that another run is writing may still be read.
        self.lock.iter_mut().for_each(|lock| _ = lock.set_held(is_locked));
        Ok(())
    }
}
