//! An output that is claimed before a run, and changed only once the run starts.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::lock::{Lock, Role, file_id};
use super::sink::{Sink, open_options, reopen};
use super::stop;
use crate::error::WireError;

/// A file, FIFO or device that a run writes. Clones share it.
///
/// [`OutputFile::claim`] finds out whether it can be written, and locks it against other runs.
/// [`OutputFile::begin`] empties it; what is written before that waits in memory. If it is dropped
/// without having begun, an existing file is as it was, and a new one is removed.
///
/// Writes wait for a pipe's reader as a [`Sink`]'s do.
#[derive(Clone)]
pub struct OutputFile(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    path: PathBuf,
    /// `None` until a FIFO has been opened.
    sink: Option<Sink>,
    lock: Option<Lock>,
    /// The regular file to empty when the run starts.
    to_empty: Option<File>,
    /// The file to remove if the run never starts, with no link left in its path.
    created: Option<PathBuf>,
    has_begun: bool,
    /// What was written before it began, and has not gone out yet.
    backlog: VecDeque<u8>,
    /// How long a FIFO may have no reader.
    reader_limit: Option<Duration>,
}

impl OutputFile {
    /// Reserves `path`, without waiting. It fails with [`WireError::Config`] if the path cannot be
    /// written, or if this run or another reads or writes that file. A FIFO is opened and locked
    /// only by [`OutputFile::wait_for_reader`].
    pub fn claim(path: &Path) -> Result<Self, WireError> {
        Self::try_claim(path).map_err(|why| refusal(path, why))
    }

    /// As [`OutputFile::claim`], for a caller that names the path in its own message.
    pub fn try_claim(path: &Path) -> io::Result<Self> {
        // A socket cannot be opened again, and a file would get a second offset.
        Self::new(path, |state| match path {
            _ if is_stdout(path) => state.inherit(io::stdout()),
            _ if leads_to(path, io::stderr()) => state.inherit(io::stderr()),
            // Opening and closing it would end its reader's input.
            _ if is_fifo(path) => Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?),
            _ => state.open(),
        })
    }

    /// Standard output, which is never emptied.
    pub fn stdout() -> Result<Self, WireError> {
        let name = Path::new("standard output");
        Self::new(name, |state| state.inherit(io::stdout())).map_err(|why| refusal(name, why))
    }

    fn new(path: &Path, open: impl FnOnce(&mut State) -> io::Result<()>) -> io::Result<Self> {
        let mut state = State::default();
        state.path = path.into();
        open(&mut state)?;
        Ok(Self(Arc::new(state.into())))
    }

    /// Refuses a FIFO that has had no reader for `limit`. By default there is none.
    pub(crate) fn limit_wait_for_reader(&self, limit: Duration) {
        self.state().reader_limit = Some(limit);
    }

    /// Waits until a FIFO has a reader, with a notice. A [stop] ends the wait with
    /// [`WireError::Failed`].
    pub fn wait_for_reader(&self) -> Result<(), WireError> {
        let (start, mut has_told) = (Instant::now(), false);
        loop {
            let mut state = self.state();
            if state.sink.is_none() {
                state.open().map_err(|cause| refusal(&state.path, cause))?;
            }
            if state.sink.is_some() {
                return Ok(());
            }
            if let Some(limit) = state.reader_limit.filter(|&limit| start.elapsed() >= limit) {
                return Err(refusal(
                    &state.path,
                    format!("the FIFO has had no reader for {limit:?}"),
                ));
            }
            let name = state.path.display().to_string();
            drop(state);
            let stopped = |why| WireError::Failed(format!("{name}: {why} before it had a reader"));
            stop::check().map_err(stopped)?;
            if !mem::replace(&mut has_told, true) {
                tracing::warn!("{name}: waiting for a reader");
            }
            thread::sleep(stop::CHECK_PERIOD);
        }
    }

    /// Waits for a FIFO's reader, empties a file, and lets the writes through. Doing it again has
    /// no effect.
    pub fn begin(&self) -> Result<(), WireError> {
        self.wait_for_reader()?;
        let mut state = self.state();
        if let Some(file) = state.to_empty.take() {
            file.set_len(0).map_err(|cause| refusal(&state.path, cause))?;
        }
        state.lock.iter_mut().for_each(Lock::start_writing);
        (state.has_begun, state.created) = (true, None);
        // What cannot be written now stays in the backlog, and the next write reports it.
        let _ = state.try_flush();
        Ok(())
    }

    /// Undoes the claim now, as dropping the last clone would, unless it has begun.
    pub fn discard(&self) {
        self.state().discard();
    }

    /// Lets other runs have the file, or takes it back. One that has not begun stays locked, since
    /// it may still be removed.
    pub(crate) fn set_locked(&self, is_locked: bool) -> Result<(), WireError> {
        let mut state = self.state();
        let is_locked = is_locked || !state.has_begun;
        let locked = state.lock.as_mut().map_or(Ok(()), |lock| lock.set_held(is_locked));
        locked.map_err(|cause| refusal(&state.path, cause))
    }

    /// Fails with [`ErrorKind::WouldBlock`] where [`Write::write`] would wait.
    pub(crate) fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        let state = &mut *self.state();
        state.try_flush()?;
        match &mut state.sink {
            Some(sink) if state.has_begun => sink.try_write(bytes),
            _ => state.backlog.write(bytes),
        }
    }

    /// Fails with [`ErrorKind::WouldBlock`] where [`Write::flush`] would wait.
    pub(crate) fn try_flush(&self) -> io::Result<()> {
        self.state().try_flush()
    }

    /// Waits briefly for a full pipe to have room, and says whether it has.
    pub(crate) fn wait_for_room(&self) -> bool {
        let waiter = self.state().sink.as_ref().map(Sink::waiter);
        waiter.is_none_or(|wait| wait())
    }

    fn retry<T>(&self, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
        loop {
            match attempt() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait_for_room(),
                done => return done,
            };
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|| self.try_write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.retry(|| self.try_flush())
    }
}

impl State {
    fn inherit(&mut self, stream: impl AsFd + Send + Sync + 'static) -> io::Result<()> {
        let mode = rustix::fs::fstat(&stream)?.st_mode;
        if rustix::fs::FileType::from_raw_mode(mode).is_file()
            && let Ok(own) = reopen(stream.as_fd())
        {
            self.lock = Some(Lock::take(&own, Role::Shared)?);
        }
        self.sink = Some(Sink::inherited(stream));
        Ok(())
    }

    /// Leaves `sink` empty if the path is a FIFO without a reader.
    fn open(&mut self) -> io::Result<()> {
        let (is_new, is_fifo) = (!self.path.exists(), is_fifo(&self.path));
        let file = match open_options().create(is_new).open(&self.path) {
            Err(error) if is_fifo && error.raw_os_error() == Some(libc::ENXIO) => return Ok(()),
            opened => opened?,
        };
        let opened = file.metadata()?;
        // Any number of runs may write to `/dev/null` or a terminal.
        if !opened.file_type().is_char_device() {
            let lock = Lock::take(&file, Role::Reserved)?;
            if !fs::metadata(&self.path).is_ok_and(|named| file_id(&named) == file_id(&opened)) {
                return Err(io::Error::other("another run has just removed that file"));
            }
            self.lock = Some(lock);
        }
        if is_new {
            self.created = fs::canonicalize(&self.path).ok();
        }
        if opened.is_file() {
            self.to_empty = Some(file.try_clone()?);
        }
        self.sink = Some(Sink::new(file));
        Ok(())
    }

    fn try_flush(&mut self) -> io::Result<()> {
        let Some(sink) = self.sink.as_mut().filter(|_| self.has_begun) else { return Ok(()) };
        while !self.backlog.is_empty() {
            match sink.try_write(self.backlog.as_slices().0)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => drop(self.backlog.drain(..count)),
            }
            if self.backlog.is_empty() {
                self.backlog.shrink_to_fit();
            }
        }
        Ok(())
    }

    fn discard(&mut self) {
        if self.has_begun {
            return;
        }
        // Removed while it is still locked, and only if no other program has put something there.
        if let Some(path) = self.created.take()
            && fs::metadata(&path).is_ok_and(|file| file.len() == 0)
        {
            let _ = fs::remove_file(path);
        }
        (self.lock, self.sink, self.to_empty) = (None, None, None);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.discard();
    }
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> WireError {
    WireError::Config(format!("{}: cannot create: {why}", path.display()))
}

/// Whether `path` leads to this process's standard output, unless that is a device such as
/// `/dev/null`.
pub(crate) fn is_stdout(path: &Path) -> bool {
    leads_to(path, io::stdout())
}

fn is_fifo(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo())
}

fn leads_to(path: &Path, stream: impl AsFd) -> bool {
    let (Ok(file), Ok(stream)) = (rustix::fs::stat(path), rustix::fs::fstat(stream)) else {
        return false;
    };
    (file.st_dev, file.st_ino) == (stream.st_dev, stream.st_ino)
        && !rustix::fs::FileType::from_raw_mode(file.st_mode).is_char_device()
}
