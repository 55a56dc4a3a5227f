//! The thread that accepts clients and reads their requests without blocking. Only a complete
//! request gets a thread to answer it, so a silent client costs just a file descriptor.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cxpmd_vfio::PrivateListener;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};

use super::snapshot::Sources;
use super::{control, http};
use crate::{Error, Result};

const THREAD_NAME: &str = "cx-monitor";
const MAX_REQUEST: usize = 8192;
/// The most clients of one socket whose request is incomplete. One more drops the oldest.
const MAX_WAITING: usize = 64;
/// The most clients of one socket that are being answered.
const MAX_SERVED: usize = 16;
/// How long a client may take to send its request, or to read more of the answer.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long clients get to read the rest of their answers when the monitor ends.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(10);

/// How one socket's clients are served.
pub(super) struct Service {
    /// Whether these bytes hold all of a request.
    pub is_complete: fn(&[u8]) -> bool,
    pub answer: fn(&[u8], Client, &Sources) -> io::Result<()>,
    /// Writes the reply for a client that comes while `MAX_SERVED` are being answered.
    pub busy_reply: fn(&mut Vec<u8>) -> io::Result<()>,
}

/// A TCP or Unix connection. A write waits at most `CLIENT_TIMEOUT`, and raises no SIGPIPE.
#[derive(Clone)]
pub(super) struct Client(Arc<OwnedFd>);

impl Client {
    /// Waits up to `limit` for it to send more or hang up, and says whether it did.
    pub fn wait_readable(&self, limit: Duration) -> bool {
        wait(&mut [PollFd::new(&*self.0, PollFlags::IN)], Some(limit))
    }

    fn write_now(&self, bytes: &[u8]) -> rustix::io::Result<usize> {
        net::send(&*self.0, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
    }
}

impl Read for Client {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(net::recv(&*self.0, bytes, RecvFlags::DONTWAIT)?.0)
    }
}

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start = Instant::now();
        loop {
            match (self.write_now(bytes), CLIENT_TIMEOUT.checked_sub(start.elapsed())) {
                (Err(Errno::AGAIN), None) => {
                    // Nothing may follow a message that was cut short.
                    net::shutdown(&*self.0, Shutdown::Both)?;
                    return Err(ErrorKind::TimedOut.into());
                }
                (Err(Errno::AGAIN), left) => {
                    wait(&mut [PollFd::new(&*self.0, PollFlags::OUT)], left)
                }
                (written, _) => return Ok(written?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether one of `files` became ready.
fn wait(files: &mut [PollFd<'_>], limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    poll(files, limit.as_ref()).is_ok_and(|ready| ready > 0)
}

/// A client whose request is incomplete.
struct Waiting {
    client: Client,
    since: Instant,
    request: Vec<u8>,
}

/// A listening socket and its clients.
struct Listener {
    socket: Box<dyn AsFd + Send>,
    service: &'static Service,
    waiting: VecDeque<Waiting>,
    served: Vec<(Weak<OwnedFd>, JoinHandle<()>)>,
}

impl Listener {
    fn new(socket: impl AsFd + Send + 'static, service: &'static Service) -> Self {
        Self { socket: Box::new(socket), service, waiting: VecDeque::new(), served: Vec::new() }
    }

    /// Accepts one client, reads what the waiting ones have sent, and serves complete requests.
    fn poll_clients(&mut self, sources: &Arc<Sources>) {
        match net::accept_with(&self.socket, net::SocketFlags::CLOEXEC) {
            Ok(socket) => {
                self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING - 1));
                let (client, since) = (Client(Arc::new(socket)), Instant::now());
                self.waiting.push_back(Waiting { client, since, request: Vec::new() });
            }
            Err(Errno::AGAIN) => {}
            // When file descriptors run out, the socket stays readable. Do not spin on it.
            Err(_) => thread::sleep(RETRY_DELAY),
        }
        for mut waiting in std::mem::take(&mut self.waiting) {
            let room = (MAX_REQUEST - waiting.request.len()) as u64;
            let read = Read::take(&mut waiting.client, room).read_to_end(&mut waiting.request);
            let is_still_open = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            if (self.service.is_complete)(&waiting.request) {
                self.serve(waiting, sources);
            } else if is_still_open && waiting.since.elapsed() < CLIENT_TIMEOUT {
                self.waiting.push_back(waiting);
            }
        }
    }

    fn serve(&mut self, Waiting { client, request, .. }: Waiting, sources: &Arc<Sources>) {
        self.served.retain(|(_, thread)| !thread.is_finished());
        if self.served.len() >= MAX_SERVED {
            let mut refusal = Vec::new();
            let _ = (self.service.busy_reply)(&mut refusal).map(|()| client.write_now(&refusal));
            return;
        }
        let (socket, sources) = (Arc::downgrade(&client.0), Arc::clone(sources));
        let answer = self.service.answer;
        let body = move || {
            if let Err(error) = answer(&request, client, &sources) {
                tracing::debug!("a client of the monitor did not take its answer: {error}");
            }
        };
        match thread::Builder::new().name(THREAD_NAME.into()).spawn(body) {
            Ok(thread) => self.served.push((socket, thread)),
            Err(error) => tracing::warn!("the monitor cannot start a thread: {error}"),
        }
    }

    fn hang_up(&self, how: Shutdown) {
        for socket in self.served.iter().filter_map(|(socket, _)| socket.upgrade()) {
            // It fails only if the client has gone already.
            let _ = net::shutdown(&*socket, how);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A capture or a trace ends on this, as it does when its client stops sending.
        self.hang_up(Shutdown::Read);
        let start = Instant::now();
        while start.elapsed() < SHUTDOWN_GRACE
            && self.served.iter().any(|(_, it)| !it.is_finished())
        {
            thread::sleep(RETRY_DELAY);
        }
        self.hang_up(Shutdown::Both);
        // A panic has been printed already.
        self.served.drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}

/// Dropping it closes the sockets, and waits for its threads.
#[derive(Debug)]
pub(super) struct Server {
    /// Shutting this down wakes the thread and ends it.
    stop_sender: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// The listeners must not block.
    pub fn start(
        metrics: Option<TcpListener>,
        control: Option<PrivateListener>,
        sources: Sources,
    ) -> Result<Self> {
        let metrics = metrics.map(|listener| Listener::new(listener, &http::SERVICE));
        let control = control.map(|listener| Listener::new(listener, &control::SERVICE));
        let listeners = metrics.into_iter().chain(control).collect();
        let (stop_sender, stop_receiver) = UnixStream::pair().map_err(Error::Spawn)?;
        let body =
            move || run(listeners, &Client(Arc::new(stop_receiver.into())), &Arc::new(sources));
        let thread = thread::Builder::new().name(THREAD_NAME.into()).spawn(body);
        Ok(Self { stop_sender, thread: Some(thread.map_err(Error::Spawn)?) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Shut down rather than closed, since a forked child may hold a copy of the descriptor.
        if self.stop_sender.shutdown(std::net::Shutdown::Write).is_ok() {
            drop(self.thread.take().map(JoinHandle::join));
        }
    }
}

fn run(mut listeners: Vec<Listener>, stop_receiver: &Client, sources: &Arc<Sources>) {
    while !stop_receiver.wait_readable(Duration::ZERO) {
        listeners.iter_mut().for_each(|listener| listener.poll_clients(sources));
        let waiting = || listeners.iter().flat_map(|listener| &listener.waiting);
        let limit = waiting().map(|it| CLIENT_TIMEOUT.saturating_sub(it.since.elapsed())).min();
        let files = waiting().map(|it| it.client.0.as_fd()).chain([stop_receiver.0.as_fd()]);
        let files = files.chain(listeners.iter().map(|listener| listener.socket.as_fd()));
        let mut files: Vec<_> =
            files.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        wait(&mut files, limit);
    }
}
