//! MAC addresses, and counts of frames by the kind of address that they are for.

use std::ops::Index;

pub(crate) type Mac = [u8; 6];

/// The kind of a destination address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MacKind {
    Unicast,
    Multicast,
    Broadcast,
}

impl MacKind {
    /// Of a frame, or of an address.
    #[inline]
    pub fn of(frame: &[u8]) -> Self {
        match frame {
            [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, ..] => Self::Broadcast,
            [first, ..] if first & 1 != 0 => Self::Multicast,
            _ => Self::Unicast,
        }
    }
}

/// A count of frames, and of their bytes without the FCS.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub frames: u64,
    pub bytes: u64,
}

impl Tally {
    #[inline]
    pub fn count(&mut self, frame: &[u8]) {
        self.frames += 1;
        self.bytes += frame.len() as u64;
    }
}

/// A [`Tally`] for each [`MacKind`].
#[derive(Default)]
pub(crate) struct Traffic([Tally; 3]);

impl Traffic {
    #[inline]
    pub fn count(&mut self, frame: &[u8]) {
        self.0[MacKind::of(frame) as usize].count(frame);
    }

    pub fn total(&self) -> Tally {
        let sum = |part: fn(&Tally) -> u64| self.0.iter().map(part).sum();
        Tally { frames: sum(|tally| tally.frames), bytes: sum(|tally| tally.bytes) }
    }
}

impl Index<MacKind> for Traffic {
    type Output = Tally;

    fn index(&self, kind: MacKind) -> &Tally {
        &self.0[kind as usize]
    }
}
