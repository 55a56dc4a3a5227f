//! The descriptors that end a model's sleep.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

/// Any more are left for the next call.
const EVENTS_PER_CALL: usize = 64;

/// A set of descriptors, each with a token. It is readable while one of them has had new input.
///
/// Only new input counts, so a wire that is held, or has failed, does not keep a thread awake.
pub(crate) struct Wakers(OwnedFd);

impl Wakers {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    /// Adds a descriptor until it is closed. Adding it again changes nothing.
    pub fn add(&self, descriptor: impl AsFd, token: usize) -> io::Result<()> {
        let data = EventData::new_u64(token as u64);
        match epoll::add(&self.0, descriptor, data, EventFlags::IN | EventFlags::ET) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives the token of each descriptor that has had new input since the last call.
    pub fn take(&self, mut each: impl FnMut(usize)) -> io::Result<()> {
        let mut events = [MaybeUninit::uninit(); EVENTS_PER_CALL];
        let (events, _) = epoll::wait(&self.0, &mut events, Some(&Timespec::default()))?;
        events.iter().for_each(|event| each({ event.data }.u64() as usize));
        Ok(())
    }
}

impl AsFd for Wakers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor through which another thread wakes a set of [`Wakers`]. Each raise is new input,
/// so nothing need read it.
pub(crate) struct Signal(OwnedFd);

impl Signal {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn raise(&self) {
        // It fails only once the count has reached 2^64.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsFd for Signal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sleeps until a descriptor is readable, a signal comes or the time is up, and says which are
/// readable. `epoll_wait` would round the time up to a millisecond.
pub(crate) fn wait_readable<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    time: Duration,
) -> io::Result<[bool; N]> {
    let mut polled = descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
    match poll(&mut polled, Timespec::try_from(time).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(polled.map(|it| !it.revents().is_empty())),
        Err(error) => Err(error.into()),
    }
}
