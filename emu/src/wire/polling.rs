//! Asking the kernel about a descriptor, neither too often nor for too long.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Model time between two syscalls that are likely to find nothing.
const PAUSE: Duration = Duration::from_micros(5);
/// Ends a pause even if the model's clock stands still.
const MAX_SKIPS: u32 = 256;

/// Spares a spinning model a syscall on every turn while there is nothing to do.
#[derive(Default)]
pub(super) struct Pause {
    until: Duration,
    skips_left: u32,
    has_skipped: bool,
}

impl Pause {
    pub(super) fn start(&mut self, now: Duration) {
        *self =
            Self { until: now.saturating_add(PAUSE), skips_left: MAX_SKIPS, has_skipped: false };
    }

    pub(super) fn is_over(&mut self, now: Duration) -> bool {
        self.skips_left = self.skips_left.saturating_sub(1);
        self.has_skipped = self.skips_left > 0 && now < self.until;
        !self.has_skipped
    }

    /// Its end, if it has just spared a syscall. That may have been the one for which the model
    /// was woken.
    pub(super) fn end_if_skipping(&self) -> Option<Duration> {
        self.has_skipped.then_some(self.until)
    }
}

/// Waits until a write would make progress or fail; false if `deadline` comes first.
pub(super) fn wait_writable(fd: impl AsFd, deadline: Instant) -> bool {
    loop {
        let left = deadline.checked_duration_since(Instant::now());
        let Some(Ok(left)) = left.map(Timespec::try_from) else { return false };
        match poll(&mut [PollFd::new(&fd, PollFlags::OUT)], Some(&left)) {
            Err(Errno::INTR) => {}
            ready => return ready == Ok(1),
        }
    }
}
