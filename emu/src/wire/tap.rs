//! `tap=`: the port is cabled to a Linux TAP device.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use super::polling::Pause;
use super::{Arrival, MIN_FRAME_LEN, Wire, WireError, refuse};

const CLONE_DEVICE: &str = "/dev/net/tun";
/// Above a TAP's largest MTU with its headers, so that the kernel never cuts a frame.
const BUFFER_LEN: usize = 128 << 10;

pub(super) struct Tap {
    name: String,
    device: File,
    buffer: Vec<u8>,
    shown_len: Option<usize>,
    pause: Pause,
}

/// Passes a name that Linux takes as it is; it would read `%` as a pattern.
pub(super) fn interface_name(name: &str) -> Result<String, String> {
    let max_len = libc::IFNAMSIZ - 1;
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"/:%".contains(&byte);
    if (1..=max_len).contains(&name.len())
        && name.bytes().all(is_allowed)
        && !matches!(name, "." | "..")
    {
        return Ok(name.to_owned());
    }
    Err(format!("expected an interface name of 1 to {max_len} characters without / : % or spaces"))
}

impl Tap {
    /// Attaches to the device, or creates one that lasts as long as the wire.
    pub(super) fn open(name: &str) -> Result<Self, WireError> {
        let device = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(CLONE_DEVICE)
            .map_err(|error| {
                let cure = match error.kind() {
                    ErrorKind::PermissionDenied => "run as root, or get access to that file",
                    _ => "load the tun module, or pass that file into the container",
                };
                refuse("tap", name, format!("cannot open {CLONE_DEVICE}: {error}; {cure}"))
            })?;
        attach(&device, name).map_err(|error| refuse("tap", name, explain(&error, name)))?;
        Ok(Self {
            name: name.to_owned(),
            device,
            buffer: vec![0; BUFFER_LEN],
            shown_len: None,
            pause: Pause::default(),
        })
    }

    fn failure(&self, error: &io::Error) -> WireError {
        WireError::Failed(match error.raw_os_error() {
            Some(libc::EBADFD) => format!("tap={}: the device has been deleted", self.name),
            _ => format!("tap={}: {error}", self.name),
        })
    }
}

fn attach(device: &File, name: &str) -> io::Result<()> {
    // SAFETY: `ifreq` holds only integers and a raw pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as libc::c_short;
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, which outlives the call.
    let status = unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn explain(error: &io::Error, name: &str) -> String {
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => format!(
            "no permission to create or use the device; run as root, or make it yours first with \
             `sudo ip tuntap add {name} mode tap user $USER`"
        ),
        Some(libc::EBUSY) => "the device is in use by another port or program".into(),
        Some(libc::EINVAL) => "an interface has that name and is not a single-queue TAP".into(),
        _ => error.to_string(),
    }
}

impl Wire for Tap {
    fn peek(&mut self, now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.shown_len.is_none() && self.pause.is_over(now) {
            match self.device.read(&mut self.buffer) {
                Ok(len) => {
                    let padded_len = len.max(MIN_FRAME_LEN);
                    self.buffer[len..padded_len].fill(0);
                    self.shown_len = Some(padded_len);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.pause.start(now),
                Err(error) => return Err(self.failure(&error)),
            }
        }
        Ok(self.shown_len.map(|len| Arrival { frame: &self.buffer[..len], patient: false }))
    }

    fn consume(&mut self) {
        self.shown_len = None;
    }

    fn next_due(&self) -> Option<Duration> {
        self.pause.end_if_skipping()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.device.as_fd())
    }

    fn send(&mut self, frame: &[u8], _now: Duration) -> Result<(), WireError> {
        match self.device.write(frame) {
            Ok(_) => Ok(()),
            // The interface is down or full, and drops the frame as any station would.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EAGAIN)) => Ok(()),
            Err(error) => Err(self.failure(&error)),
        }
    }
}
