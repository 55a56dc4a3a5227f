//! Writes classic pcap to a file, a device or a pipe.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use pcap_file::Endianness;
use pcap_file::pcap::{PcapHeader, PcapWriteError, PcapWriter, RawPcapPacket};

use super::pcap::RECORD_HEADER_LEN;
use crate::wire::WireError;
use crate::wire::polling::wait_writable;

/// The most that libpcap reads of a frame.
const SNAP_LEN: usize = 256 << 10;
/// So much is gathered for one write.
const BATCH_LEN: usize = 64 << 10;
/// Any record fits on top of a batch, so a full pipe never interrupts one halfway.
const BUFFER_LEN: usize = 2 * SNAP_LEN;
/// How long a pipe may have no reader, or a reader that takes nothing.
const READER_PATIENCE: Duration = Duration::from_secs(30);
const READER_RETRY: Duration = Duration::from_millis(10);

/// Writes Ethernet frames as classic pcap with microsecond timestamps.
///
/// Output is buffered: call [`CaptureWriter::flush`] last, as dropping can only warn of a failure.
pub struct CaptureWriter {
    name: String,
    pcap: PcapWriter<BufWriter<File>>,
    /// The same file, to wait on.
    file: File,
    unflushed: usize,
    failure: Option<WireError>,
}

impl CaptureWriter {
    /// Creates or truncates a file. For a FIFO it waits up to 30 seconds for a reader.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, WireError> {
        let name = path.as_ref().display().to_string();
        let refuse = |why: &dyn Display| WireError::Config(format!("{name}: cannot create: {why}"));
        let file = open_output(path.as_ref()).map_err(|error| refuse(&error))?;
        let output = file.try_clone().map_err(|error| refuse(&error))?;
        let header = PcapHeader {
            snaplen: SNAP_LEN as u32,
            endianness: Endianness::native(),
            ..PcapHeader::default()
        };
        let mut pcap =
            PcapWriter::with_header(BufWriter::with_capacity(BUFFER_LEN, output), header)
                .map_err(|error| refuse(&error))?;
        // A live reader wants the header now. If this fails it stays buffered, and fails again.
        let _ = pcap.flush();
        Ok(Self { name, pcap, file, unflushed: 0, failure: None })
    }

    /// Whether [`CaptureWriter::write`] would return without waiting for a pipe's reader.
    pub fn is_ready(&mut self) -> bool {
        // A failure counts as ready, so that the next write reports it.
        self.unflushed < BATCH_LEN || self.try_flush().unwrap_or(true)
    }

    /// Adds a frame, with its time since the Unix epoch.
    pub fn write(&mut self, frame: &[u8], time: Duration) -> Result<(), WireError> {
        if self.unflushed >= BATCH_LEN || self.failure.is_some() {
            self.flush()?;
        }
        let captured = &frame[..frame.len().min(SNAP_LEN)];
        let record = RawPcapPacket {
            ts_sec: time.as_secs().try_into().unwrap_or(u32::MAX),
            ts_frac: time.subsec_micros(),
            incl_len: captured.len() as u32,
            orig_len: frame.len().try_into().unwrap_or(u32::MAX),
            data: captured.into(),
        };
        self.pcap.write_raw_packet(&record).map_err(|error| self.fail(error))?;
        self.unflushed += RECORD_HEADER_LEN + captured.len();
        Ok(())
    }

    /// Writes out all that is buffered, waiting for a pipe's reader as long as it keeps reading.
    /// After a failure every call fails.
    pub fn flush(&mut self) -> Result<(), WireError> {
        while !self.try_flush()? {
            if !wait_writable(&self.file, Instant::now() + READER_PATIENCE) {
                return Err(self.fail(format!("nothing has read it for {READER_PATIENCE:?}")));
            }
        }
        Ok(())
    }

    /// False if a pipe is full.
    pub(in crate::wire) fn try_flush(&mut self) -> Result<bool, WireError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        match self.pcap.flush() {
            Ok(()) => {
                self.unflushed = 0;
                Ok(true)
            }
            Err(PcapWriteError::Io(error)) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(PcapWriteError::Io(error)) => Err(self.fail(error)),
            Err(error) => Err(self.fail(error)),
        }
    }

    fn fail(&mut self, why: impl Display) -> WireError {
        let failure = WireError::Failed(format!("{}: cannot write: {why}", self.name));
        self.failure.insert(failure).clone()
    }
}

impl Drop for CaptureWriter {
    fn drop(&mut self) {
        if self.failure.is_none()
            && let Err(error) = self.flush()
        {
            tracing::warn!("{error}");
        }
    }
}

/// Whether `path` leads to this process's standard output, unless that is a device such as
/// `/dev/null`.
pub(in crate::wire) fn is_stdout(path: &Path) -> bool {
    let (Ok(file), Ok(stdout)) = (rustix::fs::stat(path), rustix::fs::fstat(io::stdout())) else {
        return false;
    };
    (file.st_dev, file.st_ino) == (stdout.st_dev, stdout.st_ino)
        && !rustix::fs::FileType::from_raw_mode(file.st_mode).is_char_device()
}

fn open_output(path: &Path) -> io::Result<File> {
    let is_fifo = fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
    if is_stdout(path) && !is_fifo {
        // A socket cannot be opened again, and a file would get a second offset.
        return Ok(io::stdout().as_fd().try_clone_to_owned()?.into());
    }
    let mut options = File::options();
    options.write(true).create(true).truncate(true).custom_flags(libc::O_NONBLOCK);
    let deadline = Instant::now() + READER_PATIENCE;
    let mut told = false;
    loop {
        match options.open(path) {
            Err(error) if is_fifo && error.raw_os_error() == Some(libc::ENXIO) => {}
            opened => return opened,
        }
        if Instant::now() >= deadline {
            return Err(io::Error::other(format!(
                "the FIFO has had no reader for {READER_PATIENCE:?}"
            )));
        }
        if !std::mem::replace(&mut told, true) {
            tracing::warn!("{}: waiting for a reader", path.display());
        }
        thread::sleep(READER_RETRY);
    }
}
