//! From a buffer's index to its address, and back.

use crate::raw::ADDRESS_BITS;

/// The layout of a pool's buffers. Addresses carry the pool's number above [`ADDRESS_BITS`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub(super) base: u64,
    pub(super) stride: u64,
    pub(crate) buffers: usize,
    pub(crate) headroom: usize,
    pub(crate) buffer_len: usize,
}

impl Geometry {
    #[inline(always)]
    pub(crate) fn number(&self) -> u16 {
        (self.base >> ADDRESS_BITS) as u16
    }

    /// The address at which a new packet in this buffer starts.
    #[inline(always)]
    pub(crate) fn buffer(&self, index: usize) -> u64 {
        self.base + index as u64 * self.stride + self.headroom as u64
    }

    /// The index of the buffer that holds `address`.
    #[inline(always)]
    pub(crate) fn index_of(&self, address: u64) -> usize {
        ((address - self.base) / self.stride) as usize
    }
}
