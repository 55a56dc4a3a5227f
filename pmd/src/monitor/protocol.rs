//! What `cx-tool attach` and a control socket say to each other. It is no part of the API.
//!
//! The client sends one line. The answer is any number of [`Kind::Data`] messages, then one of
//! another kind. A message is a byte for its kind, a 32-bit big-endian length, and that many
//! bytes. A capture or a trace goes on until the client shuts down its sending side.

use std::io::{self, ErrorKind, Read, Write};
use std::{fmt, str};

use crate::CaptureOptions;

const VERSION: &str = "cxpmd-1";
const MAX_MESSAGE: usize = 1 << 16;

/// What a client wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A table of that name, with a heading row and tabs between cells. An empty cell is a value
    /// that cannot be read.
    Table(String),
    /// The metrics, as Prometheus gets them.
    Metrics,
    /// A pcap file of this port.
    Capture(usize, CaptureOptions),
    /// The firmware commands of all ports.
    Trace,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(name) => write!(f, "{VERSION} table {name}"),
            Self::Metrics => write!(f, "{VERSION} metrics"),
            Self::Trace => write!(f, "{VERSION} trace"),
            Self::Capture(port, CaptureOptions { rx, tx, count, snap_len, .. }) => {
                write!(f, "{VERSION} capture {port} {rx} {tx} {snap_len}")?;
                count.map_or(Ok(()), |count| write!(f, " {count}"))
            }
        }
    }
}

impl Request {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(line).ok()?.split_ascii_whitespace().collect();
        Some(match *words.strip_prefix(&[VERSION])? {
            ["table", name] => Self::Table(name.into()),
            ["metrics"] => Self::Metrics,
            ["trace"] => Self::Trace,
            ["capture", port, rx, tx, snap_len, ref count @ ..] if count.len() <= 1 => {
                let mut options = CaptureOptions::default();
                (options.rx, options.tx) = (rx.parse().ok()?, tx.parse().ok()?);
                options.snap_len = snap_len.parse().ok()?;
                options.count = count.first().map(|count| count.parse()).transpose().ok()?;
                Self::Capture(port.parse().ok()?, options)
            }
            _ => return None,
        })
    }
}

/// What a message holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The next bytes of the result.
    Data = 1,
    /// The end, with a notice or nothing.
    Done,
    /// The end, with why the request is invalid.
    Refused,
    /// The end, with why a valid request failed.
    Failed,
}

/// Sends as much of `bytes` as one message holds, and returns how much.
pub(super) fn send(out: &mut impl Write, kind: Kind, bytes: &[u8]) -> io::Result<usize> {
    let bytes = &bytes[..bytes.len().min(MAX_MESSAGE)];
    out.write_all(&[&[kind as u8][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat())?;
    Ok(bytes.len())
}

/// Reads one message.
pub fn receive(input: &mut impl Read) -> io::Result<(Kind, Vec<u8>)> {
    let mut head = [0; 5];
    input.read_exact(&mut head)?;
    let [kind, len @ ..] = head;
    let len = u32::from_be_bytes(len) as usize;
    let kinds = [Kind::Data, Kind::Done, Kind::Refused, Kind::Failed];
    let kind = kinds.into_iter().find(|&known| known as u8 == kind && len <= MAX_MESSAGE);
    let foreign = || io::Error::new(ErrorKind::InvalidData, "it is no cxpmd control socket");
    let (kind, mut bytes) = (kind.ok_or_else(foreign)?, vec![0; len]);
    input.read_exact(&mut bytes)?;
    Ok((kind, bytes))
}
