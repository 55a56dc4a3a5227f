//! Reading a frame that lies in pieces, whether those are a packet's or any others.

use super::{Packet, chain};

/// The bytes of an Ethernet frame.
#[expect(clippy::len_without_is_empty, reason = "a frame is compared with its least length")]
pub trait Frame {
    /// Each contiguous piece in turn. Any may be empty.
    fn segments(&self) -> impl Iterator<Item = &[u8]>;

    /// Its first bytes, as far as they are contiguous and quick to find.
    fn start(&self) -> &[u8];

    /// The length of all pieces.
    fn len(&self) -> usize;

    /// Copies its first bytes to `out`, and returns how many.
    fn copy_to(&self, out: &mut [u8]) -> usize {
        chain::copy_out(self.segments(), 0, out)
    }
}

impl Frame for Packet {
    #[inline]
    fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.segments()
    }

    #[inline]
    fn start(&self) -> &[u8] {
        self.data()
    }

    #[inline]
    fn len(&self) -> usize {
        self.len()
    }
}

impl Frame for &[u8] {
    #[inline]
    fn segments(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(*self)
    }

    #[inline]
    fn start(&self) -> &[u8] {
        self
    }

    #[inline]
    fn len(&self) -> usize {
        <[u8]>::len(self)
    }
}
