//! The connection between the two ends. A thread of its own reads it, so that a polling loop
//! learns of the peer without a syscall.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::protocol::{
    GREETING, MAX_GREETING_LEN, MAX_MESSAGE_LEN, Message, Remains, VERSION, printable,
};
use crate::Failure;

/// How long a call on the socket may block, and so how often progress is told.
pub const TICK: Duration = Duration::from_millis(100);

/// Who is at the other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Client,
    Server,
    /// A thread of this process.
    Local,
}

impl Peer {
    /// The failure of a peer that has done something wrong.
    pub fn fault(self, deed: impl Display) -> Failure {
        Failure::Run(format!("{} {}", self.name(), printable(&deed.to_string())))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Client => "the client",
            Self::Server => "the server",
            Self::Local => "the other end",
        }
    }

    fn lost(self, error: &io::Error) -> Failure {
        self.fault(format_args!("has gone: {error}"))
    }
}

/// What a polling loop shows of itself to other threads.
#[derive(Default)]
pub struct Pulse {
    /// It changes for as long as the loop gets on.
    pub beats: AtomicU64,
    /// The operations of the round that are done.
    pub done: AtomicU64,
}

struct Shared {
    /// Any stream socket, since it is only read, written and shut down.
    socket: UnixStream,
    writing: Mutex<()>,
    peer: Peer,
    /// How often the peer has told of progress.
    heard: AtomicU64,
    /// What came with the peer's `Abort`.
    remains: OnceLock<Option<Box<Remains>>>,
}

pub struct Channel {
    shared: Arc<Shared>,
    inbox: Receiver<Result<Message, Failure>>,
}

impl Channel {
    /// Greets the peer, and from then on tells it whenever `pulse` has beaten.
    pub fn open(
        socket: OwnedFd,
        peer: Peer,
        pulse: Option<Arc<CachePadded<Pulse>>>,
    ) -> Result<Self, Failure> {
        let socket = UnixStream::from(socket);
        let (writing, heard, remains) = Default::default();
        let shared = Arc::new(Shared { socket, writing, peer, heard, remains });
        let (post, inbox) = mpsc::sync_channel(1);
        let start = || {
            shared.socket.set_read_timeout(Some(TICK))?;
            shared.socket.set_write_timeout(Some(TICK))?;
            // If the peer has gone already, what it sent says more than this error would.
            let _ = (&shared.socket).write_all(format!("{GREETING}{VERSION}\n").as_bytes());
            let theirs = Arc::clone(&shared);
            thread::Builder::new().name("cx-channel".into()).spawn(move || {
                let (stream, pulse) = (BufReader::new(&theirs.socket), pulse.as_deref());
                let pulse = pulse.map(|pulse| &**pulse);
                Reader { shared: &theirs, stream, pulse, told: 0 }.run(&post);
            })
        };
        start().map_err(|error| Failure::Run(format!("cannot use the connection: {error}")))?;
        Ok(Self { shared, inbox })
    }

    pub fn peer(&self) -> Peer {
        self.shared.peer
    }

    /// A number that changes whenever the peer tells of progress.
    pub fn heard(&self) -> u64 {
        self.shared.heard.load(Relaxed)
    }

    /// The next message, if it is there. This makes no syscall.
    pub fn poll(&self) -> Result<Option<Message>, Failure> {
        self.inbox.try_recv().ok().transpose()
    }

    /// The next message, if it comes within a [`TICK`].
    pub fn wait(&self) -> Result<Option<Message>, Failure> {
        match self.inbox.recv_timeout(TICK) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.peer().fault("has gone")),
        }
    }

    /// Passes over messages until the peer gives up or goes, and gives what it had of the round.
    pub fn await_remains(&self, limit: Duration) -> Option<Remains> {
        let is_over = expires(limit);
        while self.wait().is_ok() && !is_over() {}
        self.shared.remains.get()?.as_deref().cloned()
    }

    /// Sends a message. While the peer is slow to take it, `may_wait` decides.
    pub fn send(
        &self,
        message: &Message,
        may_wait: impl Fn() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let _turn = self.shared.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let line = encode(message);
        let mut left = &line[..];
        loop {
            match (&self.shared.socket).write(left) {
                Ok(written) if written == left.len() => return Ok(()),
                Ok(written) => left = &left[written..],
                Err(error) if is_pause(&error) => {}
                // It may have said why it went.
                Err(error) => return self.wait().and(Err(self.peer().lost(&error))),
            }
            may_wait()?;
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // That ends the reader. It fails only if the connection is gone already.
        let _ = self.shared.socket.shutdown(Shutdown::Both);
    }
}

fn encode(message: &Message) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data");
    line.push(b'\n');
    line
}

fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

struct Reader<'a> {
    shared: &'a Shared,
    stream: BufReader<&'a UnixStream>,
    pulse: Option<&'a Pulse>,
    /// The beats that the peer knows of.
    told: u64,
}

impl Reader<'_> {
    /// Passes messages on until one is a failure, or nobody takes them.
    fn run(mut self, post: &SyncSender<Result<Message, Failure>>) {
        let mut next = self.greeting().and_then(|()| self.message());
        loop {
            let is_last = next.is_err();
            if post.send(next).is_err() || is_last {
                return;
            }
            next = self.message();
        }
    }

    fn greeting(&mut self) -> Result<(), Failure> {
        let line = self.line(MAX_GREETING_LEN)?;
        let text = String::from_utf8_lossy(&line);
        let fault = match text.strip_prefix(GREETING).and_then(|rest| rest.trim().parse().ok()) {
            Some(VERSION) => return Ok(()),
            Some(other) => format!(
                "speaks version {other} of the protocol and this end version {VERSION}; run the \
                 same cx-perf on both"
            ),
            None => format!("is not cx-perf: it began with \"{}\"", line.escape_ascii()),
        };
        Err(self.shared.peer.fault(fault))
    }

    fn message(&mut self) -> Result<Message, Failure> {
        let peer = self.shared.peer;
        loop {
            let line = self.line(MAX_MESSAGE_LEN)?;
            if !line.ends_with(b"\n") {
                return Err(
                    peer.fault(format_args!("sent a message of over {MAX_MESSAGE_LEN} bytes"))
                );
            }
            let unreadable =
                |error| peer.fault(format_args!("sent an unreadable message: {error}"));
            match serde_json::from_slice(&line).map_err(unreadable)? {
                Message::Progress => drop(self.shared.heard.fetch_add(1, Relaxed)),
                Message::Abort { why, is_usage, remains } => {
                    self.shared.remains.get_or_init(|| remains);
                    let kind = if is_usage { Failure::Usage } else { Failure::Run };
                    return Err(match peer {
                        Peer::Local => kind(why),
                        _ => kind(format!("{} gave up: {}", peer.name(), printable(&why))),
                    });
                }
                message => return Ok(message),
            }
        }
    }

    /// A line with its end, or else the first `limit` bytes of one.
    fn line(&mut self, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut line = Vec::new();
        loop {
            let room = (limit - line.len()) as u64;
            match (&mut self.stream).take(room).read_until(b'\n', &mut line) {
                Ok(_) if line.ends_with(b"\n") || line.len() == limit => return Ok(line),
                Ok(_) => return Err(self.shared.peer.fault("has gone: it closed the connection")),
                Err(error) if is_pause(&error) => self.tell_progress(),
                Err(error) => return Err(self.shared.peer.lost(&error)),
            }
        }
    }

    fn tell_progress(&mut self) {
        let beats = self.pulse.map_or(0, |pulse| pulse.beats.load(Relaxed));
        if beats != self.told
            && let Ok(_turn) = self.shared.writing.try_lock()
        {
            self.told = beats;
            // A connection that has failed says so to the next read.
            let _ = (&self.shared.socket).write_all(&encode(&Message::Progress));
        }
    }
}

/// A test of whether a wait that starts now has lasted longer than `limit`.
pub fn expires(limit: Duration) -> impl Fn() -> bool {
    let start = Instant::now();
    move || start.elapsed() > limit
}
