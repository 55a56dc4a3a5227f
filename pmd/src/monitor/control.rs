//! Answers the requests of `cx-tool attach` on the control socket.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::protocol::{Kind, Request, send};
use super::server::{Client, Service};
use super::snapshot::Sources;
use super::{metrics, tables};
use crate::{CaptureOptions, CommandTrace, Error, Result};

/// How often a running capture or trace is checked for having ended by itself.
const POLL: Duration = Duration::from_millis(20);

pub(super) const SERVICE: Service = Service {
    is_complete: |bytes| bytes.contains(&b'\n'),
    answer,
    busy_reply: |out| send(out, Kind::Failed, b"too many clients are attached").map(drop),
};

/// Sends what is written as [`Kind::Data`] messages. The lock keeps its clones' messages apart.
#[derive(Clone)]
struct DataWriter(Arc<Mutex<Client>>);

impl DataWriter {
    fn to(client: &Client) -> Self {
        Self(Arc::new(client.clone().into()))
    }
}

impl Write for DataWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        send(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner), Kind::Data, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn answer(request: &[u8], mut client: Client, sources: &Sources) -> io::Result<()> {
    let text = |text: String| {
        let written = DataWriter::to(&client).write_all(text.as_bytes());
        written.map_err(answer_error).map(|()| String::new())
    };
    let unknown = || {
        let version = env!("CARGO_PKG_VERSION");
        Error::Config(format!("the application, which has cxpmd {version}, knows no such request"))
    };
    let outcome = match Request::parse(request) {
        None => Err(unknown()),
        Some(Request::Table(name)) => {
            tables::render(&name, sources).ok_or_else(unknown).and_then(text)
        }
        Some(Request::Metrics) => text(metrics::render(sources)),
        Some(Request::Capture(port, options)) => capture(&client, sources, port, &options),
        Some(Request::Trace) => trace(&client, sources),
    };
    let (kind, words) = match outcome {
        Ok(notice) => (Kind::Done, notice),
        Err(error @ Error::Config(_)) => (Kind::Refused, error.to_string()),
        Err(error) => (Kind::Failed, error.to_string()),
    };
    send(&mut client, kind, words.as_bytes()).map(drop)
}

fn capture(
    client: &Client,
    sources: &Sources,
    port: usize,
    options: &CaptureOptions,
) -> Result<String> {
    let count = sources.observers.len();
    let absent = || Error::Config(format!("there is no port {port}; the application has {count}"));
    let device = sources.observers.get(port).ok_or_else(absent)?;
    let capture = device.visit(|nic, _| nic.capture(options, DataWriter::to(client)));
    let capture = capture.ok_or_else(|| Error::Config(format!("port {port} is closed")))??;
    while !capture.is_finished() && !client.wait_readable(POLL) {}
    let stats = capture.stop()?;
    Ok(format!("{} frames captured, {} dropped by the capture", stats.frames, stats.dropped))
}

fn trace(client: &Client, sources: &Sources) -> Result<String> {
    let mut out = DataWriter::to(client);
    let trace = CommandTrace::new(out.clone())?;
    for device in &sources.observers {
        device.visit(|nic, _| nic.trace_commands(&trace));
    }
    // An empty message tells the client that the trace has begun.
    out.write(&[]).map_err(answer_error)?;
    while !client.wait_readable(POLL) {
        trace.flush()?;
    }
    trace.stop().map(|()| String::new())
}

fn answer_error(cause: io::Error) -> Error {
    Error::Io { action: "answer".into(), cause }
}
