//! The TCP connection between client and server: listening, and connecting.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

use super::channel::expires;
use super::watchdog::WaitPolicy;
use crate::Failure;

const PAUSE: Duration = Duration::from_millis(10);
/// How long the client retries a refused connection, in case the server is still starting.
const RETRY_FOR: Duration = Duration::from_secs(3);

/// Waits for one client, for as long as it takes.
pub fn accept(address: SocketAddr, policy: &WaitPolicy) -> Result<OwnedFd, Failure> {
    let listener = TcpListener::bind(address)
        .map_err(|error| Failure::Usage(format!("cannot listen on {address}: {error}")))?;
    let failure = |error| Failure::Run(format!("cannot take a client: {error}"));
    listener.set_nonblocking(true).map_err(failure)?;
    let address = listener.local_addr().map_err(failure)?;
    let reach = if address.ip().is_loopback() { " (--bind lets other hosts in)" } else { "" };
    tracing::info!("waiting for a client on {address}{reach}");
    loop {
        match listener.accept() {
            Ok((stream, _)) => return prepare(stream).map_err(failure),
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(PAUSE),
            Err(error) => return Err(failure(error)),
        }
        policy.check_interrupt()?;
    }
}

pub fn connect(server: &str, port: u16, policy: &WaitPolicy) -> Result<OwnedFd, Failure> {
    let failure = |error: io::Error| {
        let advice = match error.kind() {
            ErrorKind::ConnectionRefused => "; start the server, with --bind if on another host",
            _ => "",
        };
        Failure::Run(format!("cannot reach the server at {server}, port {port}: {error}{advice}"))
    };
    // A signal cannot interrupt name resolution or `connect`, so they run on another thread.
    let (host, timeout) = (server.trim_matches(['[', ']']).to_owned(), policy.timeout);
    let attempt = thread::Builder::new().spawn(move || dial(&host, port, timeout / 2));
    let (attempt, is_over) = (attempt.map_err(failure)?, expires(timeout));
    while !attempt.is_finished() {
        policy.check_interrupt()?;
        if is_over() {
            return Err(failure(ErrorKind::TimedOut.into()));
        }
        thread::sleep(PAUSE);
    }
    attempt.join().expect("dialling does not panic").and_then(prepare).map_err(failure)
}

fn dial(host: &str, port: u16, retry_for: Duration) -> io::Result<TcpStream> {
    let addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    let is_over = expires(retry_for.min(RETRY_FOR));
    loop {
        match TcpStream::connect(&addresses[..]) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused && !is_over() => {}
            result => return result,
        }
        thread::sleep(5 * PAUSE);
    }
}

fn prepare(stream: TcpStream) -> io::Result<OwnedFd> {
    stream.set_nodelay(true)?;
    Ok(stream.into())
}
