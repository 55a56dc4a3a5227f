//! A set of a pool's DCIs, as one bit for each index.

use std::ops::{BitAnd, BitOr, Sub};

#[derive(Clone, Copy)]
pub(super) struct DciSet(u64);

impl DciSet {
    pub const CAPACITY: usize = u64::BITS as usize;
    pub const EMPTY: Self = Self(0);

    /// The DCIs below `count`, which is from 1 to [`DciSet::CAPACITY`].
    pub fn all(count: usize) -> Self {
        Self(u64::MAX >> (Self::CAPACITY - count))
    }

    #[inline(always)]
    pub fn only(index: u32) -> Self {
        Self(1 << index)
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline(always)]
    pub fn contains(self, index: u32) -> bool {
        !(self & Self::only(index)).is_empty()
    }

    #[inline(always)]
    pub fn insert(&mut self, index: u32) {
        *self = *self | Self::only(index);
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) {
        *self = *self - Self::only(index);
    }

    /// The lowest index of a set that is not empty.
    #[inline(always)]
    pub fn first(self) -> u32 {
        self.0.trailing_zeros()
    }

    /// Removes [`DciSet::first`].
    #[inline(always)]
    pub fn remove_first(&mut self) {
        self.0 &= self.0 - 1;
    }

    pub fn iter(mut self) -> impl Iterator<Item = u32> {
        let mut cursor = 0;
        std::iter::from_fn(move || self.take_round_robin(&mut cursor))
    }

    /// Removes and returns the first index from `cursor` on, wrapping to 0, and moves the cursor
    /// past it.
    #[inline(always)]
    pub fn take_round_robin(&mut self, cursor: &mut u32) -> Option<u32> {
        if self.is_empty() {
            return None;
        }
        let index = (self.0.rotate_right(*cursor).trailing_zeros() + *cursor) % u64::BITS;
        self.remove(index);
        *cursor = index + 1;
        Some(index)
    }
}

impl BitAnd for DciSet {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for DciSet {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for DciSet {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
