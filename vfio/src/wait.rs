//! Waiting with a deadline.

use std::time::{Duration, Instant};
use std::{io, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Polls `attempt` until it returns a value or an error. After `limit` it fails with `TimedOut`,
/// and `stuck` is the message.
pub(crate) fn poll<T>(
    limit: Duration,
    stuck: &str,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let start = Instant::now();
    loop {
        // Read the clock first, so that a descheduled thread gets an attempt after the deadline.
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
