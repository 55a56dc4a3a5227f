//! Arrays that a ring's counter indexes. A mask takes the place of the bounds check.

use std::ops::{Deref, DerefMut};

use cxpmd_mem::Window;

use super::Segment;

/// Two cache lines, because x86 prefetches them in pairs.
const GAP: usize = 128;

/// `len` items, with spare capacity after them so that two workers' arrays never share a cache
/// line.
pub(crate) fn spaced<T: Default>(len: usize) -> Vec<T> {
    let mut items = Vec::with_capacity(len + GAP.div_ceil(size_of::<T>()));
    items.resize_with(len, T::default);
    items
}

/// The driver's own state for each entry of a ring. It derefs to a slice.
pub(crate) struct Table<T> {
    items: Vec<T>,
    mask: usize,
}

impl<T: Default> Table<T> {
    pub fn new(len: usize) -> Self {
        assert!(len.is_power_of_two());
        Self { items: spaced(len), mask: len - 1 }
    }
}

impl<T> Table<T> {
    #[inline(always)]
    pub fn index_of(&self, counter: u32) -> usize {
        counter as usize & self.mask
    }

    #[inline(always)]
    pub fn at(&self, counter: u32) -> &T {
        // SAFETY: the mask is one less than the length.
        unsafe { self.items.get_unchecked(self.index_of(counter)) }
    }

    #[inline(always)]
    pub fn at_mut(&mut self, counter: u32) -> &mut T {
        let index = self.index_of(counter);
        // SAFETY: as above.
        unsafe { self.items.get_unchecked_mut(index) }
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

/// The WQEs of an SRQ.
pub(crate) struct Descriptors {
    memory: Window,
    mask: usize,
}

impl Descriptors {
    pub fn new(memory: Window) -> Self {
        assert!(memory.len().is_power_of_two() && memory.as_ptr().cast::<Segment>().is_aligned());
        Self { mask: memory.len() - size_of::<Segment>(), memory }
    }

    /// Writes the segment that is `offset` bytes into the ring.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, segment: Segment) {
        // SAFETY: the mask leaves the offset of a whole segment inside the ring.
        unsafe { self.memory.as_ptr().add(offset & self.mask).cast::<Segment>().write(segment) };
    }
}
