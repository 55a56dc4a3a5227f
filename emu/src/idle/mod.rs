//! How a thread that serves models passes the time in which they have no work.

mod backoff;
mod wakers;

use std::time::Duration;

pub(crate) use self::backoff::{Backoff, Pause};
pub(crate) use self::wakers::{Signal, Wakers, wait_readable};

/// What came of a step of one card, or of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Activity {
    pub worked: bool,
    /// Whether work is under way that waits for a buffer, for the wire, or for an irregular delay.
    pub is_stalled: bool,
    /// The time until a timer or a wire has work.
    pub due_in: Duration,
}

impl Activity {
    pub const NONE: Self = Self { worked: false, is_stalled: false, due_in: Duration::MAX };
    pub const WORKED: Self = Self { worked: true, ..Self::NONE };

    pub fn and(self, other: Self) -> Self {
        Self {
            worked: self.worked || other.worked,
            is_stalled: self.is_stalled || other.is_stalled,
            due_in: self.due_in.min(other.due_in),
        }
    }
}
