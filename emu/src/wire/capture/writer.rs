//! Writes classic pcap to a file, a device or a pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use pcap_file::Endianness;
use pcap_file::pcap::{PcapHeader, PcapWriteError, PcapWriter, RawPcapPacket};

use super::pcap::RECORD_HEADER_LEN;
use crate::files::{Deferral, OutputFile};
use crate::wire::WireError;

/// The most that libpcap reads of a frame.
const SNAP_LEN: usize = 256 << 10;
/// So much is gathered for one write.
const BATCH_LEN: usize = 64 << 10;
/// Any record fits on top of a batch, so a full pipe never interrupts one halfway.
const BUFFER_LEN: usize = 2 * SNAP_LEN;
/// How long a pipe may have no reader, or a reader that takes nothing.
const READER_TIMEOUT: Duration = Duration::from_secs(30);

/// Writes Ethernet frames as classic pcap with microsecond timestamps.
///
/// Output is buffered: call [`CaptureWriter::flush`] last, as dropping can only warn of a failure.
pub struct CaptureWriter {
    name: String,
    pcap: PcapWriter<BufWriter<NonBlocking>>,
    /// The same file, to wait on.
    file: OutputFile,
    unflushed: usize,
    failure: Option<WireError>,
}

impl CaptureWriter {
    /// Creates or truncates a file, unless another writer or an `rx_pcap=` has it. For a FIFO it
    /// waits up to 30 seconds for a reader.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, WireError> {
        Self::deferred(path.as_ref(), &Deferral::default())
    }

    /// As [`CaptureWriter::create`], but the file changes only when the pending outputs begin.
    pub(in crate::wire) fn deferred(path: &Path, deferral: &Deferral) -> Result<Self, WireError> {
        let name = path.display().to_string();
        let refuse = |why: &dyn Display| WireError::Config(format!("{name}: cannot create: {why}"));
        let file = OutputFile::claim(path)?;
        file.limit_wait_for_reader(READER_TIMEOUT);
        let output = NonBlocking(file.clone());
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
        deferral.add(&file)?;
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
        let mut last_read = Instant::now();
        while !self.try_flush()? {
            if self.file.wait_for_room() {
                last_read = Instant::now();
            } else if last_read.elapsed() >= READER_TIMEOUT {
                return Err(self.fail(format!("nothing has read it for {READER_TIMEOUT:?}")));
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

    pub(in crate::wire) fn file(&self) -> &OutputFile {
        &self.file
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

/// Fails with [`ErrorKind::WouldBlock`] while a pipe is full.
struct NonBlocking(OutputFile);

impl Write for NonBlocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.try_flush()
    }
}
