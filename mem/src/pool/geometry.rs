//! From a buffer's index to its address, and back.

use crate::raw::ADDRESS_BITS;

/// The layout of a pool's buffers. Addresses carry the pool's number above [`ADDRESS_BITS`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    base: u64,
    stride: u64,
    /// 2^64 / `stride`, rounded up, so that a multiplication can take the place of a division.
    reciprocal: u64,
    pub(crate) buffers: usize,
    pub(crate) headroom: usize,
    pub(crate) buffer_len: usize,
}

impl Geometry {
    /// `None` for a pool so large that [`Geometry::index_of`] would not be exact, which takes
    /// terabytes.
    pub(super) fn new(
        base: u64,
        stride: usize,
        buffers: usize,
        headroom: usize,
        buffer_len: usize,
    ) -> Option<Self> {
        let stride = stride as u64;
        // The reciprocal's error, times any offset in the pool, must stay below one stride's worth.
        stride.checked_mul(stride)?.checked_mul(buffers as u64)?;
        let reciprocal = u64::MAX / stride + 1;
        Some(Self { base, stride, reciprocal, buffers, headroom, buffer_len })
    }

    /// The same memory with this pool number in its addresses.
    pub(super) fn numbered(self, number: u16) -> Self {
        Self { base: u64::from(number) << ADDRESS_BITS | self.base, ..self }
    }

    /// The same memory, with each `span` buffers taken as one.
    pub(super) fn in_spans(&self, span: usize) -> Option<Self> {
        let stride = self.stride as usize * span;
        Self::new(self.base, stride, self.buffers / span, self.headroom, self.buffer_len)
    }

    #[inline(always)]
    pub(crate) fn number(&self) -> u16 {
        (self.base >> ADDRESS_BITS) as u16
    }

    #[inline(always)]
    pub(super) fn stride(&self) -> u64 {
        self.stride
    }

    /// The address at which a new packet in this buffer starts.
    #[inline(always)]
    pub(crate) fn buffer(&self, index: usize) -> u64 {
        self.base + index as u64 * self.stride + self.headroom as u64
    }

    /// The index of the buffer that holds `address`.
    #[inline(always)]
    pub(crate) fn index_of(&self, address: u64) -> usize {
        ((u128::from(address - self.base) * u128::from(self.reciprocal)) >> 64) as usize
    }

    /// The address under which the pool lists the buffer that holds `address`.
    #[inline(always)]
    pub(crate) fn buffer_at(&self, address: u64) -> u64 {
        self.buffer(self.index_of(address))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::PoolConfig;

    #[test]
    fn multiplying_finds_the_buffer_at_both_ends_of_the_largest_pools() {
        for stride in (64..=65_664).step_by(64) {
            let geometry = Geometry::new(1 << 48, stride, PoolConfig::MAX_BUFFERS, 0, 0).unwrap();
            for index in [0, 1, 12_345, PoolConfig::MAX_BUFFERS - 1] {
                let (first, last) = (geometry.buffer(index), geometry.buffer(index + 1) - 1);
                assert_eq!([first, last].map(|at| geometry.index_of(at)), [index; 2]);
            }
        }
        assert!(Geometry::new(0, 1 << 26, 1 << 12, 0, 0).is_none());
    }
}
