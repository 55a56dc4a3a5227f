//! The control socket. Each line is answered by one: `ok JSON` or `error MESSAGE`.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use cxpmd_emu::vfio_user::{Error, PrivateListener};
use cxpmd_emu::{HealthSyndrome, Incident, Nic, Opcode, Status};
use serde_json::Value;

use super::trace::Trace;

const REQUESTS: &str = "stats, hold, release, drained, flush, link up, link down, link lock, \
    link unlock, module KIND, module_fault FAULT, link_fault STATUS, slot_power WATTS, overheat, \
    fault NAME, mark LABEL";
const LONGEST_LINE: usize = 4096;
/// The sockets are polled at most this often, to save a busy model the system calls.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Control {
    listener: PrivateListener,
    clients: Vec<Client>,
    last_poll: Instant,
}

struct Client {
    stream: UnixStream,
    unread: Vec<u8>,
}

impl Control {
    pub fn bind(path: &Path) -> Result<Self, Error> {
        let listener = PrivateListener::bind(path)?;
        Ok(Self { listener, clients: Vec::new(), last_poll: Instant::now() })
    }

    /// The sockets on which there may be something to serve.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.clients.iter().map(|client| client.stream.as_fd()).chain([self.listener.as_fd()])
    }

    /// Answers the lines that have come, and says whether a client has connected. It never blocks:
    /// a client that does not read is dropped.
    pub fn serve(&mut self, nic: &mut Nic, mut trace: Option<&mut Trace>) -> bool {
        if self.last_poll.elapsed() < POLL_INTERVAL {
            return false;
        }
        self.last_poll = Instant::now();
        let known = self.clients.len();
        if let Ok(Some(stream)) = self.listener.accept()
            && stream.set_nonblocking(true).is_ok()
        {
            self.clients.push(Client { stream, unread: Vec::new() });
        }
        let has_newcomer = self.clients.len() > known;
        let mut respond = |line: &str| answer(line, nic, trace.as_deref_mut());
        self.clients.retain_mut(|client| client.serve(&mut respond).unwrap_or(false));
        has_newcomer
    }
}

impl Client {
    /// Answers the client's complete lines, and returns whether its connection stays open.
    fn serve(
        &mut self,
        mut respond: impl FnMut(&str) -> Result<Value, String>,
    ) -> io::Result<bool> {
        let mut chunk = [0; LONGEST_LINE];
        let count = match self.stream.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
            outcome => outcome?,
        };
        self.unread.extend(&chunk[..count]);
        if count == 0 && !self.unread.is_empty() {
            self.unread.push(b'\n');
        }
        while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
            let line: Vec<u8> = self.unread.drain(..=end).collect();
            let reply = match respond(String::from_utf8_lossy(&line).trim()) {
                Ok(value) => format!("ok {value}\n"),
                Err(message) => format!("error {message}\n"),
            };
            self.stream.write_all(reply.as_bytes())?;
        }
        if self.unread.len() > LONGEST_LINE {
            self.stream.write_all(b"error the line is too long\n")?;
            return Ok(false);
        }
        Ok(count > 0)
    }
}

/// The name of each fault that a client can inject, and what it does.
type Fault = (&'static str, fn(&mut Nic));
const FAULTS: [Fault; 8] = [
    ("crash", |nic| nic.crash_firmware(HealthSyndrome::FW_INTERNAL_ERR)),
    ("reset", Nic::reset_firmware),
    ("silence", |nic| nic.delay_start(Duration::MAX, Duration::ZERO)),
    ("end-silence", |nic| nic.delay_start(Duration::ZERO, Duration::ZERO)),
    ("embedded-cpu", Nic::claim_embedded_cpu),
    ("vf-pages", |nic| nic.request_vf_pages(40)),
    ("release-vf-pages", Nic::release_vf_pages),
    ("refuse-pages", |nic| nic.fail_command(Opcode::MANAGE_PAGES, Status::RES_BUSY)),
];

fn inject(name: &str, nic: &mut Nic) -> Result<(), String> {
    let (_, strike) = FAULTS.iter().find(|fault| fault.0 == name).ok_or_else(|| {
        format!("`{name}` is not one of: {}", FAULTS.map(|fault| fault.0).join(", "))
    })?;
    strike(nic);
    Ok(())
}

fn answer(line: &str, nic: &mut Nic, trace: Option<&mut Trace>) -> Result<Value, String> {
    match line.split_once(' ').unwrap_or((line, "")) {
        ("stats", "") => return Ok(nic.stats().entries().into_iter().collect()),
        ("drained", "") => {
            let drained = nic.input_drained().ok_or("the input has no end")?;
            return Ok(drained.into());
        }
        ("hold", "") => nic.hold_input(true),
        ("release", "") => nic.hold_input(false),
        ("flush", "") => nic.flush().map_err(|error| error.to_string())?,
        ("link", "up") => nic.set_link(true),
        ("link", "down") => nic.set_link(false),
        ("link", "lock") => nic.lock_port(true),
        ("link", "unlock") => nic.lock_port(false),
        ("fault", name) => inject(name, nic)?,
        ("mark", label) if !label.is_empty() => {
            let trace = trace.ok_or("there is no trace to mark: start with --trace")?;
            trace.mark(label).map_err(|failure| failure.to_string())?;
        }
        ("overheat", "") => nic.cause(Incident::Overheat),
        (key, value) => {
            let unknown = || format!("`{line}` is not one of: {REQUESTS}");
            nic.cause(Incident::parse(key, value).ok_or_else(unknown)??);
        }
    }
    Ok(Value::Null)
}
