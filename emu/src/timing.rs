//! How late and irregular the card is.

use std::time::Duration;

use fastrand::Rng;

/// Most delays are shorter than this.
const USUAL_DELAY_NS: u64 = 50_000;
/// One delay in [`STALL_ODDS`] may be as long as this.
const STALL_NS: u64 = 1_000_000;
const STALL_ODDS: u32 = 32;

/// A seeded source of delays and batch sizes, or of none.
#[derive(Clone, Debug)]
pub(crate) struct Timing(Option<Rng>);

impl Timing {
    /// Everything happens at the first chance.
    pub const PROMPT: Self = Self(None);

    pub fn irregular(seed: u64) -> Self {
        Self(Some(Rng::with_seed(seed)))
    }

    /// A separate source, so that drawing from one does not change the other's sequence.
    pub fn fork(&mut self) -> Self {
        Self(self.0.as_mut().map(Rng::fork))
    }

    #[inline]
    pub fn is_irregular(&self) -> bool {
        self.0.is_some()
    }

    /// How long the next piece of work is put off.
    pub fn delay(&mut self) -> Duration {
        self.0.as_mut().map_or(Duration::ZERO, |rng| {
            let longest = if rng.u32(..STALL_ODDS) == 0 { STALL_NS } else { USUAL_DELAY_NS };
            Duration::from_nanos(rng.u64(1..longest))
        })
    }

    /// How many of `most` pieces of work are done at once.
    pub fn batch(&mut self, most: usize) -> usize {
        self.0.as_mut().map_or(most, |rng| rng.usize(most.min(1)..=most))
    }
}
