//! The eventfd on which a queue sleeps.

use std::os::fd::OwnedFd;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::sync::{Arc, OnceLock};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;

use crate::error::{Error, Result};

/// An eventfd that is made only when something first sleeps on it.
///
/// Whoever ends a sleep changes some state and then raises it. The sleeper clears it and then looks
/// at that state. So either the sleeper sees the change, or the eventfd stays readable.
#[derive(Debug, Default)]
pub(crate) struct Wakeup(OnceLock<Arc<OwnedFd>>);

impl Wakeup {
    pub fn fd(&self) -> Result<&Arc<OwnedFd>> {
        if let Some(fd) = self.0.get() {
            return Ok(fd);
        }
        let new = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|cause| os_error("make an eventfd to sleep on", cause))?;
        Ok(self.0.get_or_init(|| Arc::new(new)))
    }

    /// Makes it readable. This is no syscall if nothing has ever slept on it.
    pub fn raise(&self) {
        // Pairs with the fence in `prepare`, for a sleeper that is making the eventfd just now.
        fence(SeqCst);
        if let Some(fd) = self.0.get() {
            // It fails only when the counter is full, and then it is readable already.
            let _ = rustix::io::write(fd, &1u64.to_ne_bytes());
        }
    }

    /// Makes sure that a later [`Wakeup::raise`] finds the eventfd.
    pub fn prepare(&self) -> Result<&Arc<OwnedFd>> {
        self.fd().inspect(|_| fence(SeqCst))
    }

    /// Makes it unreadable, and returns whether it had been raised.
    pub fn clear(&self) -> Result<bool> {
        match rustix::io::read(self.prepare()?, &mut [0; size_of::<u64>()]) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN) => Ok(false),
            Err(cause) => Err(os_error("read a queue's eventfd", cause)),
        }
    }
}

pub(crate) fn os_error(action: &str, cause: Errno) -> Error {
    let cure = match cause {
        Errno::MFILE => " (each queue that sleeps takes a file descriptor; raise `ulimit -n`)",
        _ => "",
    };
    Error::Io { action: format!("{action}{cure}"), cause: cause.into() }
}
