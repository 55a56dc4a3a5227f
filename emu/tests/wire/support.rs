//! What the wires' tests share.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cxpmd_emu::wire::{Wire, WireError, WireOptions};
pub use cxpmd_testkit::bytes::padded;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, mkfifoat};

pub const PORT_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
pub const BROADCAST: [u8; 6] = [0xff; 6];
pub const ZERO: Duration = Duration::ZERO;
const RERUN: &str = "CXPMD_WIRE_TEST_RERUN";

pub type Frames = Vec<Vec<u8>>;

pub fn options(text: &str) -> Result<WireOptions, WireError> {
    let mut options = WireOptions::default();
    for (key, value) in text.split(',').filter_map(|option| option.split_once('=')) {
        assert!(options.set(key, value)?, "{key} is a wire's key");
    }
    Ok(options)
}

pub fn connect(text: &str) -> Result<Box<dyn Wire>, WireError> {
    options(text)?.connect(PORT_MAC)
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, WireError>, parts: &[&str]) {
    match result.err() {
        Some(WireError::Config(message)) => assert_mentions(&message, parts),
        other => panic!("expected a refusal with {parts:?}, got {other:?}"),
    }
}

#[track_caller]
pub fn assert_failed(error: Option<WireError>, parts: &[&str]) {
    match error {
        Some(WireError::Failed(message)) => assert_mentions(&message, parts),
        other => panic!("expected a failure with {parts:?}, got {other:?}"),
    }
}

/// A frame of a local experimental type, of at least 18 bytes, that its number makes unique.
pub fn addressed(to: [u8; 6], from: [u8; 6], number: u32, len: usize) -> Vec<u8> {
    let mut frame = [&to[..], &from, &[0x88, 0xb5], &number.to_be_bytes()].concat();
    frame.resize(len, number as u8 | 1);
    frame
}

pub fn frame(number: u32, len: usize) -> Vec<u8> {
    addressed(BROADCAST, PORT_MAC, number, len)
}

pub fn number_of(frame: &[u8]) -> u32 {
    u32::from_be_bytes(frame[14..18].try_into().unwrap())
}

pub fn take(wire: &mut dyn Wire, now: Duration) -> Result<Option<Vec<u8>>, WireError> {
    let frame = wire.peek(now)?.map(|arrival| arrival.frame.to_vec());
    Ok(frame.inspect(|_| wire.consume()))
}

/// The frames that have arrived by `now`.
pub fn arrived(wire: &mut dyn Wire, now: Duration) -> Frames {
    std::iter::from_fn(|| take(wire, now).unwrap()).collect()
}

/// Repeats `attempt` until it gives something; only a hang takes as long as the deadline.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "no progress");
        thread::yield_now();
    }
}

#[track_caller]
pub fn receive(wire: &mut dyn Wire) -> Vec<u8> {
    eventually(|| take(wire, ZERO).unwrap())
}

/// Whether the wire's descriptor is readable, or becomes so within `seconds`.
pub fn is_readable(wire: &dyn Wire, seconds: i64) -> bool {
    let mut polled = [PollFd::from_borrowed_fd(wire.descriptor().unwrap(), PollFlags::IN)];
    poll(&mut polled, Some(&Timespec { tv_sec: seconds, tv_nsec: 0 })).unwrap() == 1
}

/// All the frames of an input with an end, and the error that it ended in, if any.
pub fn drain(wire: &mut dyn Wire) -> (Frames, Option<WireError>) {
    let mut frames = Vec::new();
    let error = eventually(|| {
        while wire.drained() == Some(false) {
            match take(wire, ZERO) {
                Ok(frame) => frames.push(frame?),
                Err(error) => return Some(Some(error)),
            }
        }
        Some(None)
    });
    (frames, error)
}

/// A temporary directory.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn file(&self, name: &str, bytes: &[u8]) -> String {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn fifo(&self, name: &str) -> String {
        mkfifoat(CWD, self.path(name), Mode::RWXU).unwrap();
        self.path(name)
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

/// A command that runs the calling test again in a new process, under `wrapper`. There,
/// [`rerun_argument`] gives `argument`.
pub fn rerun(wrapper: &[&str], argument: &str) -> Command {
    let program = env::current_exe().unwrap();
    let mut words = wrapper.iter().map(Path::new).chain([program.as_path()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["--include-ignored", "--exact", thread::current().name().unwrap()]);
    command.env(RERUN, argument);
    command
}

pub fn rerun_argument() -> Option<String> {
    env::var(RERUN).ok()
}

thread_local!(static NOTICES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

struct NoticeSink;

impl Write for NoticeSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        NOTICES.with_borrow_mut(|notices| notices.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work`, and checks that it gives exactly one notice for each of `expected`.
#[track_caller]
pub fn expect_notices<T>(expected: &[&str], work: impl FnOnce() -> T) -> T {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing_subscriber::fmt().with_writer(|| NoticeSink).init());
    NOTICES.take();
    let result = work();
    let notices = String::from_utf8(NOTICES.take()).unwrap();
    assert_eq!(notices.lines().count(), expected.len(), "{notices}");
    assert_mentions(&notices, expected);
    result
}
