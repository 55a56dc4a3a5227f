//! The loop that answers one client and steps the NIC in between.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::function::Function;
use super::message::{Connection, FLAG_NO_REPLY, Received};
use super::{Error, PrivateListener, request};
use crate::nic::Nic;

/// Wires and timers are polled. The sleep between polls is this fraction of the time for which
/// the NIC has been quiet, within these bounds, so a busy link stays quick and an idle one cheap.
const QUIET_TIME_DIVISOR: u32 = 16;
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// Serves one NIC to one client.
pub struct Server {
    listener: PrivateListener,
    client: Option<Connection>,
    negotiated: bool,
    function: Function,
    last_work: Instant,
}

impl Server {
    /// Serves `nic` to the first client of `listener`.
    pub fn new(listener: PrivateListener, nic: Nic) -> Self {
        Self {
            listener,
            client: None,
            negotiated: false,
            function: Function::new(nic),
            last_work: Instant::now(),
        }
    }

    /// The NIC, to look at or steer between turns.
    pub fn nic(&mut self) -> &mut Nic {
        &mut self.function.nic
    }

    /// Steps the NIC and answers at most one message. With nothing to do it sleeps, for 2 ms at
    /// most. Breaks once the client has gone.
    pub fn turn(&mut self) -> Result<ControlFlow<()>, Error> {
        let mut sleep = Duration::ZERO;
        if self.function.step() {
            self.last_work = Instant::now();
        } else {
            let quiet = self.last_work.elapsed();
            sleep = (quiet / QUIET_TIME_DIVISOR).clamp(SHORTEST_SLEEP, LONGEST_SLEEP);
        }
        let [has_connection, has_message] = self.wait(sleep)?;
        if has_message && self.serve_message()?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // The client's message comes first: if it has closed, the new connection can take its
        // place.
        if has_connection && !has_message {
            // While there is a client, another is turned away by closing its socket.
            if let Some(stream) = self.listener.accept()?.filter(|_| self.client.is_none()) {
                self.client = Some(Connection::new(stream)?);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Sleeps until there is a new connection or a message from the client, and says which there
    /// is.
    fn wait(&self, sleep: Duration) -> io::Result<[bool; 2]> {
        let listener = self.listener.as_fd();
        let client = self.client.as_ref().map_or(listener, AsFd::as_fd);
        let mut fds = [listener, client].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let timeout = Timespec { tv_sec: 0, tv_nsec: sleep.subsec_nanos().into() };
        match poll(&mut fds, Some(&timeout)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let [has_connection, has_message] = fds.map(|fd| !fd.revents().is_empty());
        Ok([has_connection, has_message && self.client.is_some()])
    }

    fn serve_message(&mut self) -> io::Result<ControlFlow<()>> {
        let Some(client) = &mut self.client else { return Ok(ControlFlow::Continue(())) };
        match client.receive()? {
            Received::Nothing => {}
            Received::Closed if self.negotiated => return Ok(ControlFlow::Break(())),
            // Something only looked to see whether the socket is alive.
            Received::Closed => self.client = None,
            Received::Message(message) => {
                let header = message.header;
                let answer = request::answer(&mut self.function, &mut self.negotiated, message);
                if let Err(refusal) = &answer {
                    let (command, reason) = (header.command, &refusal.reason);
                    tracing::warn!("refused vfio-user command {command}: {reason}");
                }
                // A guest that waits for its doorbell then finds what that set off, whole, however
                // the host schedules the two.
                let is_awaited = header.flags & FLAG_NO_REPLY == 0;
                if header.command == request::REGION_WRITE && is_awaited && self.function.step() {
                    self.last_work = Instant::now();
                }
                client.reply(header, answer.as_deref().map_err(|refusal| refusal.errno))?;
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
