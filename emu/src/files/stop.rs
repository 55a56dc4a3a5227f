//! The process-wide request to stop, and how long a pipe may still hold the program up after it.
//!
//! Only a program's signal handling makes the request. Without one, nothing here gives up.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How often a wait looks for the request.
pub const CHECK_PERIOD: Duration = Duration::from_millis(10);
/// After the request, a pipe that moves nothing for this long is given up.
const STUCK_LIMIT: Duration = Duration::from_secs(1);
/// A pipe that keeps moving is waited for until this long after the request.
const SLOW_LIMIT: Duration = Duration::from_secs(2);
/// After that, each pipe may take this much more in all, so that a healthy one does not lose its
/// last bytes because a slow one used up the time.
const OVERTIME: Duration = Duration::from_millis(200);

static REQUESTED_AT: Mutex<Option<Instant>> = Mutex::new(None);

fn requested_at() -> MutexGuard<'static, Option<Instant>> {
    REQUESTED_AT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks every wait to end. A repeated request keeps the time of the first.
pub fn request() {
    requested_at().get_or_insert_with(Instant::now);
}

/// Takes the request back. Outputs that were given up stay so.
pub fn withdraw() {
    *requested_at() = None;
}

/// Fails with "interrupted" once a stop has been requested.
pub fn check() -> io::Result<()> {
    // Not `ErrorKind::Interrupted`, on which `read_to_end` and `write_all` try again.
    requested_at().map_or(Ok(()), |_| Err(io::Error::other("interrupted")))
}

/// Decides when a stopping program gives up on the other end of one pipe or socket.
#[derive(Debug, Default)]
pub struct Grace {
    stalled_since: Option<Instant>,
    overtime_used: Duration,
}

impl Grace {
    /// Notes that bytes have moved.
    pub fn note_progress(&mut self) {
        if self.stalled_since.is_some() {
            self.progress_at(Instant::now(), *requested_at());
        }
    }

    /// Notes that nothing could move, and says whether it is time to give up.
    pub fn is_over_after_stall(&mut self) -> bool {
        self.stall_at(Instant::now(), *requested_at())
    }

    fn progress_at(&mut self, now: Instant, request: Option<Instant>) {
        self.overtime_used = request.map_or(Duration::ZERO, |request| self.overtime(now, request));
        self.stalled_since = None;
    }

    fn stall_at(&mut self, now: Instant, request: Option<Instant>) -> bool {
        let since = *self.stalled_since.get_or_insert(now);
        request.is_some_and(|request| {
            now >= since.max(request) + STUCK_LIMIT || self.overtime(now, request) >= OVERTIME
        })
    }

    fn overtime(&self, now: Instant, request: Instant) -> Duration {
        let counted_from = self.stalled_since.unwrap_or(now).max(request + SLOW_LIMIT);
        self.overtime_used + now.saturating_duration_since(counted_from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When a pipe is given up, in milliseconds after a request at 10 s, if it is full from `start`
    /// on, but for a moment in every `period`.
    fn given_up_after(start: u64, period: u64) -> Option<u64> {
        let (zero, mut grace) = (Instant::now(), Grace::default());
        let at = |millis| zero + Duration::from_millis(millis);
        let given_up = (start..60_000).find(|&millis| {
            let request = (millis >= 10_000).then(|| at(10_000));
            if (millis - start).is_multiple_of(period) {
                grace.progress_at(at(millis), request);
            }
            grace.stall_at(at(millis), request)
        });
        given_up.map(|millis| millis - 10_000)
    }

    #[test]
    fn a_stuck_pipe_gets_a_second_a_slow_one_two_and_a_late_one_a_moment() {
        assert_eq!(given_up_after(0, u64::MAX), Some(1000));
        assert_eq!(given_up_after(10_500, u64::MAX), Some(1500));
        assert_eq!(given_up_after(0, 70), Some(2200));
        assert_eq!(given_up_after(12_500, u64::MAX), Some(2700));
    }
}
