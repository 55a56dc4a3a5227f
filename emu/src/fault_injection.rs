//! Faults that a test has the card commit.

use cxpmd_prm::{Opcode, mbox_out};

/// It outlives a reset, as a card's defects would.
#[derive(Default)]
pub(crate) struct FaultInjection {
    /// The card is off the bus.
    pub is_removed: bool,
    /// The next completion finds its queue full.
    pub overruns_next: bool,
    pub lies: Option<Lies>,
}

/// What a lying card garbles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lie {
    /// Completions, with their lengths, indices and formats.
    Completions,
    /// Events.
    Events,
    /// The replies to commands, but for their status.
    Replies,
}

pub(crate) struct Lies {
    pub about: Lie,
    pub chance: f64,
    pub random: fastrand::Rng,
}

impl FaultInjection {
    /// Perhaps changes some of `bytes`, and says whether it did.
    #[inline]
    pub fn garble(&mut self, what: Lie, bytes: &mut [u8]) -> bool {
        self.lies.as_mut().is_some_and(|lies| lies.about == what && lies.garble(bytes))
    }

    /// The count of pages is spared: a driver must believe a wish for gigabytes.
    pub fn garble_reply(&mut self, opcode: Opcode, reply: &mut [u8]) -> bool {
        let after_status = reply.get_mut(mbox_out::SYNDROME.byte() + size_of::<u32>()..);
        opcode != Opcode::QUERY_PAGES && self.garble(Lie::Replies, after_status.unwrap_or_default())
    }
}

impl Lies {
    /// Few changes leave a plausible entry, which gets furthest. The extremes are likeliest to hurt.
    #[cold]
    fn garble(&mut self, bytes: &mut [u8]) -> bool {
        /// Capability pages are zero after this.
        const BUSY_LEN: usize = 256;
        let random = &mut self.random;
        if bytes.is_empty() || random.f64() >= self.chance {
            return false;
        }
        let reach = if random.bool() { bytes.len() } else { bytes.len().min(BUSY_LEN) };
        for _ in 0..1 << random.u8(..6) {
            bytes[random.usize(..reach)] = [0, u8::MAX, random.u8(..)][random.usize(..3)];
        }
        true
    }
}
