//! Faults that a test injects into the card.

use std::time::Duration;

use cxpmd_prm::{HealthSyndrome, Opcode, mbox_out};

/// The faults that are set. A reset does not clear them.
#[derive(Default)]
pub(crate) struct FaultInjection {
    /// The card is off the bus.
    pub is_removed: bool,
    /// A syndrome in the health buffer that asks for no reset, and stops nothing.
    pub warning: Option<HealthSyndrome>,
    /// A syndrome that has stopped the firmware until that is itself reset.
    pub crash: Option<HealthSyndrome>,
    /// After each reset: how long every read gives ones, and how much longer firmware then starts.
    pub start_delays: [Duration; 2],
    /// The function is a BlueField's own, on its Arm side.
    pub is_embedded_cpu: bool,
    /// The next completion finds its queue full.
    pub overruns_next: bool,
    pub garbler: Option<Garbler>,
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

pub(crate) struct Garbler {
    pub about: Lie,
    pub chance: f64,
    pub random: fastrand::Rng,
}

impl FaultInjection {
    /// Perhaps changes some of `bytes`, and says whether it did.
    #[inline]
    pub fn garble(&mut self, what: Lie, bytes: &mut [u8]) -> bool {
        self.garbler.as_mut().is_some_and(|garbler| garbler.about == what && garbler.garble(bytes))
    }

    /// Leaves `QUERY_PAGES` alone: a driver would have to give whatever memory a garbled count asks
    /// for.
    pub fn garble_reply(&mut self, opcode: Opcode, reply: &mut [u8]) -> bool {
        let after_status = reply.get_mut(mbox_out::SYNDROME.byte() + size_of::<u32>()..);
        opcode != Opcode::QUERY_PAGES && self.garble(Lie::Replies, after_status.unwrap_or_default())
    }
}

impl Garbler {
    /// Changes 1 to 32 bytes. An entry with few changes passes more of a driver's checks, and 0x00
    /// and 0xff are the values most likely to break it.
    #[cold]
    fn garble(&mut self, bytes: &mut [u8]) -> bool {
        /// Capability pages are zero after this, so half of the changes stay before it.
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
