//! Waiting with a deadline.

use std::time::{Duration, Instant};
use std::{io, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Polls `attempt` until it gives a value or an error. After `limit` the error says `stuck`.
pub(crate) fn poll<T>(
    limit: Duration,
    stuck: &str,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let start = Instant::now();
    loop {
        // Read first, so that a thread that was kept off the CPU still gets a last attempt.
        let expired = start.elapsed() >= limit;
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        if expired {
            let message = format!("{stuck} after {limit:?}");
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        thread::sleep(POLL_INTERVAL);
    }
}
