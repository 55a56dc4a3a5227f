//! Capturing what a device's queues receive and send, without the application's help.

mod options;
mod pcap;
mod ring;
mod tap;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use self::options::CaptureOptions;
use self::pcap::Pcap;
use self::tap::TapReader;
pub(crate) use self::tap::{Tap, Tapped, Taps};
use crate::error::{Error, ErrorKind, Result};

const THREAD_NAME: &str = "cx-capture";
/// How long frames wait in the rings when few come.
const IDLE_POLL: Duration = Duration::from_millis(2);

/// What a capture has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CaptureStats {
    /// Frames written.
    pub frames: u64,
    /// Frames left out because the writer fell behind. The traffic itself lost nothing.
    pub dropped: u64,
}

/// A running capture, from [`Nic::capture`](crate::Nic::capture). Dropping it stops it.
#[derive(Debug)]
pub struct Capture {
    /// Closing it asks the thread to end.
    running: Option<(Sender<()>, JoinHandle<io::Result<CaptureStats>>)>,
}

impl Capture {
    /// Turns on the `taps` of the function called `device`.
    pub(crate) fn start(
        taps: &Arc<Taps>,
        device: &str,
        options: &CaptureOptions,
        out: impl Write + Send + 'static,
    ) -> Result<Self> {
        options.check()?;
        let busy = || Error::config(ErrorKind::Busy, format!("{device} is being captured already"));
        let reader = taps.start(options).ok_or_else(busy)?;
        let pcap = Pcap::new(out, options.snap_len).map_err(write_error)?;
        let ((keep_going, told), count) = (mpsc::channel(), options.count.unwrap_or(u64::MAX));
        let body = move || copy(reader, pcap, count, &told);
        let thread = thread::Builder::new().name(THREAD_NAME.into()).spawn(body);
        Ok(Self { running: Some((keep_going, thread.map_err(Error::Spawn)?)) })
    }

    /// Whether it has its count of frames, or could not write.
    pub fn is_finished(&self) -> bool {
        self.running.as_ref().is_none_or(|(_, thread)| thread.is_finished())
    }

    /// Writes the frames that are on their way, and ends it.
    pub fn stop(mut self) -> Result<CaptureStats> {
        self.end()
    }

    fn end(&mut self) -> Result<CaptureStats> {
        let Some((keep_going, thread)) = self.running.take() else { return Ok(Default::default()) };
        drop(keep_going);
        thread.join().map_err(|panic| Error::panicked(THREAD_NAME, &*panic))?.map_err(write_error)
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::warn!("{error}");
        }
    }
}

fn write_error(cause: io::Error) -> Error {
    Error::Io { action: "write the capture".into(), cause }
}

fn copy(
    mut reader: TapReader,
    mut pcap: Pcap<impl Write>,
    count: u64,
    told: &Receiver<()>,
) -> io::Result<CaptureStats> {
    let (mut stats, mut wait) = (CaptureStats::default(), Duration::ZERO);
    loop {
        let is_last = told.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected);
        let (frames, dropped) = reader.take();
        wait = if frames.is_empty() { IDLE_POLL } else { Duration::ZERO };
        stats.dropped += dropped;
        for (frame, _) in frames.into_iter().zip(stats.frames..count) {
            pcap.write(frame)?;
            stats.frames += 1;
        }
        pcap.flush()?;
        if is_last || stats.frames == count {
            return Ok(stats);
        }
    }
}
