//! Writing to a descriptor without ever blocking in the kernel.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::net::{self, SendFlags};

use super::poll_briefly;
use super::stop::Grace;

/// `/dev/ptmx`. Opening it again would make another terminal.
const PTY_MASTER: (u32, u32) = (5, 2);

#[derive(Clone, Copy)]
enum Kind {
    /// It is non-blocking, or never waits for a reader.
    Direct,
    Socket,
    /// A blocking pipe or terminal that may not be opened again, as after `su`.
    Blocking,
}

/// A file, pipe, terminal or socket. As a [`Write`], it waits for a slow reader for as long as that
/// takes, until the program is asked to [stop](super::stop) and the reader's [`Grace`] is over.
pub struct Sink {
    file: Arc<dyn AsFd + Send + Sync>,
    kind: Kind,
    grace: Grace,
}

impl Sink {
    /// `file` must have been opened with `O_NONBLOCK`.
    pub(super) fn new(file: File) -> Self {
        Self { file: Arc::new(file), kind: Kind::Direct, grace: Grace::default() }
    }

    /// For standard output or standard error. Their flags are shared with other processes, so a
    /// pipe or a terminal is opened again to make it non-blocking.
    pub fn inherited(stream: impl AsFd + Send + Sync + 'static) -> Self {
        let file = stream.as_fd();
        let kind = match rustix::fs::fstat(file) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_socket() => Kind::Socket,
            Ok(stat) if stat.st_rdev == rustix::fs::makedev(PTY_MASTER.0, PTY_MASTER.1) => {
                Kind::Blocking
            }
            Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_fifo() || file.is_terminal() => {
                match reopen(file) {
                    Ok(own) => return Self::new(own),
                    Err(_) => Kind::Blocking,
                }
            }
            _ => Kind::Direct,
        };
        Self { file: Arc::new(stream), kind, grace: Grace::default() }
    }

    /// Fails with [`ErrorKind::WouldBlock`] where [`Write::write`] would wait.
    pub(super) fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = self.file.as_fd();
        let has_room =
            || poll(&mut [PollFd::new(&file, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1);
        let written = match self.kind {
            Kind::Direct => rustix::io::write(file, bytes),
            Kind::Socket => net::send(file, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
            // A pipe with any room takes this much at once.
            Kind::Blocking if has_room() => {
                rustix::io::write(file, &bytes[..bytes.len().min(libc::PIPE_BUF)])
            }
            Kind::Blocking => Err(rustix::io::Errno::AGAIN),
        };
        match written.map_err(io::Error::from) {
            Err(full) if full.kind() == ErrorKind::WouldBlock => {
                let lost = || io::Error::other("interrupted, and its reader did not take the rest");
                Err(if self.grace.is_over_after_stall() { lost() } else { full })
            }
            written => written.inspect(|_| self.grace.note_progress()),
        }
    }

    /// A short wait for room, which needs no borrow of the sink. It says whether there is some.
    pub(super) fn waiter(&self) -> impl FnOnce() -> bool + use<> {
        let file = Arc::clone(&self.file);
        move || poll_briefly(file.as_fd(), PollFlags::OUT)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.waiter()(),
                written => return written,
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The same file for writing, with flags and locks of its own.
pub(super) fn reopen(file: BorrowedFd<'_>) -> io::Result<File> {
    open_options().open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// Opens for writing. It does not wait for a reader, create the file or empty it.
pub(super) fn open_options() -> std::fs::OpenOptions {
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    options
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// Writes until the sink is full, which must not block, and then reads it all back.
    fn assert_fills_without_blocking(mut sink: Sink, reader: impl Into<OwnedFd>) {
        let (bytes, mut written) = (vec![7; 1 << 20], 0);
        let full = loop {
            match sink.try_write(&bytes) {
                Ok(count) => written += count,
                Err(error) => break error,
            }
        };
        assert!(full.kind() == ErrorKind::WouldBlock && written > 0, "{full}");
        File::from(reader.into()).read_exact(&mut vec![0; written]).unwrap();
        assert!(sink.waiter()());
    }

    #[test]
    fn no_kind_of_standard_stream_blocks_or_has_its_flags_changed() {
        let (reader, writer) = io::pipe().unwrap();
        assert_fills_without_blocking(Sink::inherited(writer.try_clone().unwrap()), reader);
        assert!(!rustix::fs::fcntl_getfl(writer).unwrap().contains(rustix::fs::OFlags::NONBLOCK));

        let (reader, writer) = UnixStream::pair().unwrap();
        assert_fills_without_blocking(Sink::inherited(writer), reader);

        let (reader, writer) = io::pipe().unwrap();
        let sink = Sink { file: Arc::new(writer), kind: Kind::Blocking, grace: Grace::default() };
        assert_fills_without_blocking(sink, reader);
    }
}
