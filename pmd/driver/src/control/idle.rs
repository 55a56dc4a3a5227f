//! How often a control thread looks for events when nothing else goes on.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(5);
/// With more control threads than this, each polls less often, so that the process wakes no more
/// often in all. A hundred that each woke every 5 ms would take most of a core.
const THREADS_AT_FULL_RATE: u32 = 8;

static THREADS: AtomicU32 = AtomicU32::new(0);

/// One control thread's share of the process's wake-ups.
pub(super) struct IdlePoll(());

impl IdlePoll {
    pub fn join() -> Self {
        THREADS.fetch_add(1, Relaxed);
        Self(())
    }

    /// A thread that `is_urgent`, because a worker may wait for its deferred commands, keeps the
    /// full rate.
    pub fn interval(&self, is_urgent: bool) -> Duration {
        let shared = SHORTEST * THREADS.load(Relaxed) / THREADS_AT_FULL_RATE;
        if is_urgent { SHORTEST } else { shared.max(SHORTEST) }
    }
}

impl Drop for IdlePoll {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}
