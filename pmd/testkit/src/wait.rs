//! Waiting, with a deadline, for what another thread or process does.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it, even on a busy host.
pub const DEADLINE: Duration = Duration::from_secs(90);

fn poll<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let is_last = start.elapsed() >= limit;
        let outcome = attempt();
        if outcome.is_some() || is_last {
            return outcome;
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Whether `condition` became true within `limit`.
pub fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    poll(limit, || condition().then_some(())).is_some()
}

/// Waits until `condition` is true. Panics at the [`DEADLINE`], naming `what`.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(within(DEADLINE, condition), "timed out waiting for: {what}");
}

/// Repeats `attempt` until it returns a value. Panics at the [`DEADLINE`], naming `what`.
#[track_caller]
pub fn retry<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(DEADLINE, attempt) else { panic!("timed out waiting for: {what}") };
    value
}
