//! How often a control thread looks for events when nothing else goes on.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::firmware::health;

const SHORTEST: Duration = Duration::from_millis(5);
/// The interval grows to the time since the last request or event, divided by this.
const QUIET_PER_INTERVAL: u32 = 16;
/// It stops growing at this many times its shortest, or when the health checks need the thread.
const MOST_GROWTH: u32 = 5;
/// With more control threads than this, each polls less often, so that the process wakes no more
/// often in all. A hundred that each woke every 5 ms would take most of a core.
const THREADS_AT_FULL_RATE: u32 = 8;

static THREADS: AtomicU32 = AtomicU32::new(0);

/// One control thread's share of the process's wake-ups.
pub(super) struct IdlePoll {
    last_active: Instant,
}

impl IdlePoll {
    pub fn join() -> Self {
        THREADS.fetch_add(1, Relaxed);
        Self { last_active: Instant::now() }
    }

    /// Notes a request or an event, since more tend to follow.
    pub fn note_activity(&mut self) {
        self.last_active = Instant::now();
    }

    /// A thread that `is_urgent`, because a worker may wait for its deferred commands, keeps the
    /// full rate.
    pub fn interval(&self, is_urgent: bool) -> Duration {
        if is_urgent {
            SHORTEST
        } else {
            interval(THREADS.load(Relaxed), self.last_active.elapsed())
        }
    }
}

fn interval(threads: u32, quiet: Duration) -> Duration {
    let shortest = SHORTEST.max(SHORTEST * threads / THREADS_AT_FULL_RATE);
    let longest = health::POLL_INTERVAL.min(shortest * MOST_GROWTH);
    (quiet / QUIET_PER_INTERVAL).min(longest).max(shortest)
}

impl Drop for IdlePoll {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_grows_with_the_threads_and_the_quiet_time() {
        for (threads, expected) in [(1, [5, 10, 25]), (16, [10, 10, 50]), (128, [80, 80, 80])] {
            let after = |quiet| interval(threads, Duration::from_millis(quiet)).as_millis();
            assert_eq!([0, 160, 60_000].map(after), expected);
        }
    }
}
