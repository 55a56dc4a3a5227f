//! One check, and what can come of it.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use cxpmd::Device;

use crate::Interrupt;

/// A card takes microseconds. An emulated guest on a busy host can take seconds.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a check ended early.
pub enum Stop {
    /// The function lacks the feature.
    Unsupported(String),
    /// The card did something else than expected.
    Unexpected(String),
    /// A step on the way failed.
    Broken(String),
}

pub type Outcome<T = ()> = Result<T, Stop>;

impl<E: Into<cxpmd::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        match error.into() {
            cxpmd::Error::Unsupported(lack) => Self::Unsupported(lack),
            error => Self::Broken(error.to_string()),
        }
    }
}

pub enum Verdict {
    Passed,
    Failed(String),
    Skipped(String),
    /// The card works, and not as the model assumes.
    Differs(String),
}

impl Verdict {
    pub const WORDS: [&str; 4] = ["passed", "FAILED", "skipped", "differs"];

    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Ok(()) => Self::Passed,
            Err(Stop::Unsupported(lack)) => Self::Skipped(lack),
            Err(Stop::Unexpected(fault) | Stop::Broken(fault)) => Self::Failed(fault),
        }
    }

    pub fn word(&self) -> &'static str {
        let [passed, failed, skipped, differs] = Self::WORDS;
        match self {
            Self::Passed => passed,
            Self::Failed(_) => failed,
            Self::Skipped(_) => skipped,
            Self::Differs(_) => differs,
        }
    }

    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Failed(detail) | Self::Skipped(detail) | Self::Differs(detail) => Some(detail),
        }
    }
}

pub struct Check {
    pub name: &'static str,
    body: fn(&Device) -> Outcome,
    /// Whether it tests an assumption of the model, on which the driver does not depend. A card
    /// that behaves otherwise then "differs" and does not fail.
    is_model_assumption: bool,
    /// Whether it passes frames, which a card without a link may not even loop back.
    pub needs_link: bool,
}

impl Check {
    pub const fn feature(name: &'static str, body: fn(&Device) -> Outcome) -> Self {
        Self { name, body, is_model_assumption: false, needs_link: true }
    }

    pub const fn model_assumption(name: &'static str, body: fn(&Device) -> Outcome) -> Self {
        Self { name, body, is_model_assumption: true, needs_link: true }
    }

    pub const fn without_link(self) -> Self {
        Self { needs_link: false, ..self }
    }

    pub fn run(&self, device: &Device) -> Verdict {
        match catch_unwind(AssertUnwindSafe(|| (self.body)(device))) {
            Ok(Err(Stop::Unexpected(seen))) if self.is_model_assumption => Verdict::Differs(seen),
            Ok(outcome) => Verdict::of(outcome),
            Err(_) => Verdict::Failed("it panicked".into()),
        }
    }
}

pub fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(Stop::Unexpected(fault())) }
}

/// The values go in the report, so they must hold no address.
pub fn expect<T: PartialEq + Debug>(what: &str, seen: T, expected: T) -> Outcome {
    ensure(seen == expected, || format!("{what}: {seen:?}, and not {expected:?}"))
}

pub fn require(is_offered: bool, lack: &str) -> Outcome {
    if is_offered { Ok(()) } else { Err(Stop::Unsupported(lack.into())) }
}

pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Outcome<Option<T>>) -> Outcome<T> {
    let start = Instant::now();
    loop {
        // The clock is read first, so that being descheduled is not taken for a timeout.
        let is_late = start.elapsed() > TIMEOUT;
        if let Some(outcome) = ready()? {
            return Ok(outcome);
        }
        ensure(!is_late, || format!("{what} did not come in {TIMEOUT:?}"))?;
        Interrupt::check().map_err(|why| Stop::Broken(why.to_string()))?;
        std::thread::yield_now();
    }
}

/// A default value with some changes, since a `#[non_exhaustive]` struct cannot be written as a
/// literal.
pub fn with<T: Default>(change: impl FnOnce(&mut T)) -> T {
    let mut value = T::default();
    change(&mut value);
    value
}

/// A test pattern that shows shifted data and swapped blocks. Its period, 251, is prime.
pub fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|place| (place % 251 + len) as u8).collect()
}
