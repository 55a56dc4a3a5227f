//! Seats: the number by which a thread finds its cache in every pool.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::registry;

/// Threads beyond this many at once work without a cache.
pub(super) const SEATS: usize = 256;
const NOT_ASKED: usize = usize::MAX;
const STANDING: usize = usize::MAX - 1;

static TAKEN: [AtomicBool; SEATS] = [const { AtomicBool::new(false) }; SEATS];

thread_local! {
    // No destructor, so it can be read while the thread's other locals are being dropped.
    static SEAT: Cell<usize> = const { Cell::new(NOT_ASKED) };
    static ON_EXIT: Vacate = const { Vacate };
}

/// This thread's seat, or a number past [`SEATS`] if it has none.
#[inline(always)]
pub(super) fn seat() -> usize {
    SEAT.get()
}

/// As [`seat`], after trying once in the thread's life to get one.
pub(crate) fn claim_seat() -> usize {
    if seat() == NOT_ASKED {
        let can_vacate = ON_EXIT.try_with(|_| ()).is_ok();
        let free = || TAKEN.iter().position(|taken| !taken.swap(true, Acquire));
        SEAT.set(can_vacate.then(free).flatten().unwrap_or(STANDING));
    }
    seat()
}

struct Vacate;

impl Drop for Vacate {
    fn drop(&mut self) {
        registry::flush_caches();
        if let Some(taken) = TAKEN.get(SEAT.replace(STANDING)) {
            taken.store(false, Release);
        }
    }
}
