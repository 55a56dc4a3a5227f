//! Reading a file or a pipe until the program is asked to stop.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::event::PollFlags;

use super::{Lock, poll_briefly, stop};

/// An input whose reads fail once a [stop] is requested. No run may write a regular file while it
/// is open here.
pub struct InputFile {
    file: File,
    _lock: Option<Lock>,
}

impl InputFile {
    /// Returns at once. The first read waits for a FIFO's writer.
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(path)?;
        Ok(Self { _lock: Lock::for_input(&file, &path.display().to_string())?, file })
    }

    /// Standard input, with no buffer.
    pub fn stdin() -> io::Result<Self> {
        Ok(Self { file: io::stdin().as_fd().try_clone_to_owned()?.into(), _lock: None })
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
