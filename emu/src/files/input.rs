//! Reading a file or a pipe until the program is asked to stop.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use rustix::event::PollFlags;

use super::{Lock, poll_briefly, stop};

/// An input whose reads fail once a [stop] is requested. No run may write a regular file while it
/// is open here.
pub struct InputFile {
    file: File,
    lock: InputLock,
}

/// Keeps runs from writing a file that has been read, until the last clone is dropped.
#[derive(Clone, Default)]
pub struct InputLock {
    _lock: Option<Arc<Lock>>,
}

impl fmt::Debug for InputLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputLock").finish_non_exhaustive()
    }
}

impl InputFile {
    /// Returns at once. The first read waits for a FIFO's writer.
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(path)?;
        let lock = Lock::for_input(&file, &path.display().to_string())?;
        Ok(Self { file, lock: InputLock { _lock: lock.map(Arc::new) } })
    }

    /// Standard input, with no buffer.
    pub fn stdin() -> io::Result<Self> {
        let file = io::stdin().as_fd().try_clone_to_owned()?.into();
        Ok(Self { file, lock: InputLock::default() })
    }

    /// Its lock, for a caller that needs the file to stay after it has been read.
    pub fn lock(&self) -> InputLock {
        self.lock.clone()
    }
}

impl Read for InputFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            stop::check()?;
            // A FIFO that has had no writer yet reads as ended, but does not poll as ready.
            if poll_briefly(&self.file, PollFlags::IN) {
                match self.file.read(bytes) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    read => return read,
                }
            }
        }
    }
}
