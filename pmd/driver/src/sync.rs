//! Locking and waiting, for the control path.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How long a polling loop should sleep, once it has `waited` so long. Most firmware commands take
/// microseconds, so it starts at zero.
pub(crate) fn backoff(waited: Duration) -> Duration {
    const EAGER: Duration = Duration::from_micros(100);
    const LONGEST: Duration = Duration::from_millis(2);
    if waited < EAGER { Duration::ZERO } else { (waited / 4).min(LONGEST) }
}

/// Sleeps for [`backoff`], or yields the CPU while that is zero.
pub(crate) fn pause(waited: Duration) {
    match backoff(waited) {
        Duration::ZERO => thread::yield_now(),
        sleep => thread::sleep(sleep),
    }
}
