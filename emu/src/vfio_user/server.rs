//! The loop that answers one client and steps the NIC in between.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::function::Function;
use super::message::{Connection, FLAG_NO_REPLY, Received};
use super::{Error, PrivateListener, request};
use crate::idle::{Activity, Backoff, Pause, Wakers, wait_readable};
use crate::nic::Nic;

/// Stands in for spinning, which would take a core from the guest.
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
/// The tokens of the descriptors that end a sleep.
const WIRE: usize = 0;
const WATCHED: usize = 1;

/// Serves one NIC to one client.
pub struct Server {
    listener: PrivateListener,
    client: Option<Connection>,
    negotiated: bool,
    function: Function,
    started: Instant,
    /// Doorbells come as messages, but a guest posts receive buffers by a plain store.
    backoff: Backoff,
    /// Made when first needed, since that can fail.
    wakers: Option<Wakers>,
}

impl Server {
    /// Serves `nic` to the first client of `listener`.
    pub fn new(listener: PrivateListener, nic: Nic) -> Self {
        Self {
            listener,
            client: None,
            negotiated: false,
            function: Function::new(nic),
            started: Instant::now(),
            backoff: Backoff::new(),
            wakers: None,
        }
    }

    /// Has new input on `descriptor` end the sleep of a turn, until the descriptor is closed.
    pub fn watch(&mut self, descriptor: impl AsFd) -> Result<(), Error> {
        Ok(wakers(&mut self.wakers, &self.function.nic)?.add(descriptor, WATCHED)?)
    }

    /// The NIC, to look at or steer between turns.
    pub fn nic(&mut self) -> &mut Nic {
        &mut self.function.nic
    }

    /// Steps the NIC and answers at most one message. With nothing to do it sleeps, for 16 ms at
    /// most. Breaks once the client has gone.
    pub fn turn(&mut self) -> Result<ControlFlow<()>, Error> {
        let sleep = match self.step() {
            Pause::None => Duration::ZERO,
            Pause::Yield => SHORTEST_SLEEP,
            Pause::Sleep(time) => time,
        };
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

    fn step(&mut self) -> Pause {
        let activity = if self.function.step() { Activity::WORKED } else { self.nic().outlook() };
        self.backoff.after(activity, self.started.elapsed())
    }

    /// Sleeps until there is a new connection, a message from the client or other input, and says
    /// which of the first two there is.
    fn wait(&mut self, sleep: Duration) -> io::Result<[bool; 2]> {
        self.function.nic.note_sleep(sleep);
        let wakers = wakers(&mut self.wakers, &self.function.nic)?;
        let listener = self.listener.as_fd();
        let client = self.client.as_ref().map_or(listener, AsFd::as_fd);
        let [has_connection, has_message, has_input] =
            wait_readable([listener, client, wakers.as_fd()], sleep)?;
        if has_input && !sleep.is_zero() {
            wakers.take(|token| {
                if token == WATCHED {
                    self.backoff.expect_work(self.started.elapsed());
                }
            })?;
        }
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
                    self.backoff.after(Activity::WORKED, self.started.elapsed());
                }
                client.reply(header, answer.as_deref().map_err(|refusal| refusal.errno))?;
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// The set in `slot`, which starts with the NIC's wire.
fn wakers<'a>(slot: &'a mut Option<Wakers>, nic: &Nic) -> io::Result<&'a Wakers> {
    if let Some(wakers) = slot {
        return Ok(wakers);
    }
    let wakers = Wakers::new()?;
    nic.wire_descriptor().map(|wire| wakers.add(wire, WIRE)).transpose()?;
    Ok(slot.insert(wakers))
}
