//! vfio-user messages on a socket: a header, a payload, and file descriptors.

use std::io::{self, IoSliceMut, Write};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::files::stop::{self, Grace};

pub const HEADER_LEN: usize = 16;
/// The most descriptors in a message, and the most bytes in a region access.
pub const MAX_FDS: usize = 16;
pub const MAX_TRANSFER: usize = 4096;

pub const FLAG_TYPE: u32 = 0xf;
pub const FLAG_REPLY: u32 = 0x1;
pub const FLAG_NO_REPLY: u32 = 0x10;
pub const FLAG_ERROR: u32 = 0x20;

/// Room for the protocol's default transfer of 1 MiB, so that one is refused and not fatal.
const MAX_MESSAGE_LEN: usize = 2 << 20;
const SEND_DEADLINE: Duration = Duration::from_secs(30);

/// Why a request was not carried out: an errno for the client, and a reason for the user.
#[derive(Debug)]
pub struct Refusal {
    pub errno: Errno,
    pub reason: String,
}

impl Refusal {
    pub fn new(errno: Errno, reason: impl Into<String>) -> Self {
        Self { errno, reason: reason.into() }
    }

    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::new(Errno::INVAL, reason)
    }
}

/// Reads a payload's fields in order. They are in the host's byte order.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn u16(&mut self) -> Result<u16, Refusal> {
        self.take().map(u16::from_ne_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Refusal> {
        self.take().map(u32::from_ne_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Refusal> {
        self.take().map(u64::from_ne_bytes)
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Refusal> {
        let split = self.0.split_first_chunk();
        let (field, rest) = split.ok_or_else(|| Refusal::invalid("the message is too short"))?;
        self.0 = rest;
        Ok(*field)
    }
}

/// A payload of 32-bit fields.
pub fn words(fields: &[u32]) -> Vec<u8> {
    fields.iter().flat_map(|field| field.to_ne_bytes()).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub id: u16,
    pub command: u16,
    /// Of the whole message.
    pub len: u32,
    pub flags: u32,
    pub errno: u32,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let mut fields = Fields(bytes);
        let (id, command) = (fields.u16()?, fields.u16()?);
        Ok(Self { id, command, len: fields.u32()?, flags: fields.u32()?, errno: fields.u32()? })
    }

    pub fn followed_by(self, payload: &[u8]) -> Vec<u8> {
        let rest = words(&[self.len, self.flags, self.errno]);
        [&self.id.to_ne_bytes()[..], &self.command.to_ne_bytes(), &rest, payload].concat()
    }
}

pub struct Message {
    pub header: Header,
    pub payload: Vec<u8>,
    pub fds: Vec<OwnedFd>,
}

pub enum Received {
    Message(Message),
    /// No whole message is there yet.
    Nothing,
    Closed,
}

/// A client's socket, and the part of a message that has come so far.
pub struct Connection {
    stream: UnixStream,
    bytes: Vec<u8>,
    fds: Vec<OwnedFd>,
}

impl Connection {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_write_timeout(Some(stop::CHECK_PERIOD))?;
        Ok(Self { stream, bytes: Vec::new(), fds: Vec::new() })
    }

    /// Never blocks, and never reads past a message's end, so descriptors stay with their own.
    pub fn receive(&mut self) -> io::Result<Received> {
        loop {
            let header = Header::parse(&self.bytes).ok();
            let wanted = header.map_or(HEADER_LEN, |header| header.len as usize);
            if let Some(header) = header {
                if !(HEADER_LEN..=MAX_MESSAGE_LEN).contains(&wanted) {
                    self.reply(header, Err(Errno::MSGSIZE))?;
                    return Err(io::Error::other(format!("a message claims {wanted} bytes")));
                }
                if self.bytes.len() == wanted {
                    let payload = self.bytes.split_off(HEADER_LEN);
                    self.bytes.clear();
                    let fds = mem::take(&mut self.fds);
                    return Ok(Received::Message(Message { header, payload, fds }));
                }
            }
            match self.read_up_to(wanted) {
                Ok(0) | Err(Errno::CONNRESET) => return Ok(Received::Closed),
                Ok(_) => {}
                Err(Errno::AGAIN | Errno::INTR) => return Ok(Received::Nothing),
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    /// Answers a request, unless it was posted.
    pub fn reply(&mut self, request: Header, outcome: Result<&[u8], Errno>) -> io::Result<()> {
        if request.flags & FLAG_NO_REPLY != 0 {
            return Ok(());
        }
        let (flags, errno, payload) = match outcome {
            Ok(payload) => (FLAG_REPLY, 0, payload),
            Err(errno) => (FLAG_REPLY | FLAG_ERROR, errno.raw_os_error() as u32, &[][..]),
        };
        let header = Header { len: (HEADER_LEN + payload.len()) as u32, flags, errno, ..request };
        match self.send(&header.followed_by(payload)) {
            // The client has gone, which the next `receive` reports.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let (deadline, mut grace) = (Instant::now() + SEND_DEADLINE, Grace::default());
        while !bytes.is_empty() {
            match self.stream.write(bytes) {
                Ok(count) => {
                    grace.note_progress();
                    bytes = &bytes[count..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if grace.is_over_after_stall() || Instant::now() >= deadline => {
                    return Err(io::Error::other("the client does not read its replies"));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn read_up_to(&mut self, wanted: usize) -> Result<usize, Errno> {
        let had = self.bytes.len();
        self.bytes.resize(wanted, 0);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut buffers = [IoSliceMut::new(&mut self.bytes[had..])];
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let count = recvmsg(&self.stream, &mut buffers, &mut ancillary, flags).map(|got| got.bytes);
        self.bytes.truncate(had + count.unwrap_or(0));
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                self.fds.extend(fds);
            }
        }
        count
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
