//! Checked access to memory that a device may change at any moment.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

use crate::Region;

/// A part of a [`Region`], which it keeps mapped. Values are copied in and out, never borrowed.
///
/// An access panics if it is out of bounds, or if it is a misaligned word access. Check offsets
/// that come from outside with [`Window::contains`].
///
/// [`Window::read`] and [`Window::write`] are not atomic: they are for bytes that either the CPU or
/// the device owns at a time. For memory that several threads access, use [`Window::words`].
#[derive(Clone, Debug)]
pub struct Window {
    start: NonNull<u8>,
    len: usize,
    region: Arc<Region>,
}

// SAFETY: the memory is foreign to Rust, as a device's is: no reference into it is ever made,
// and any bytes are valid for what is copied out.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl From<Arc<Region>> for Window {
    fn from(region: Arc<Region>) -> Self {
        let start = NonNull::new(region.as_ptr()).expect("a region is never at address 0");
        Self { start, len: region.len(), region }
    }
}

impl From<Region> for Window {
    fn from(region: Region) -> Self {
        Arc::new(region).into()
    }
}

impl Window {
    /// The part from `offset` of `len` bytes, if it lies inside.
    pub fn slice(&self, offset: usize, len: usize) -> Option<Self> {
        self.contains(offset, len).then(|| Self {
            // SAFETY: the offset is inside the window.
            start: unsafe { self.start.add(offset) },
            len,
            region: Arc::clone(&self.region),
        })
    }

    /// Whether `len` bytes from `offset` lie inside.
    #[inline]
    pub fn contains(&self, offset: usize, len: usize) -> bool {
        offset <= self.len && len <= self.len - offset
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Copies bytes out, in no particular order.
    #[inline]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        let from = self.bytes_at(offset, out.len());
        // SAFETY: both ranges are valid for `out.len()` bytes.
        unsafe { ptr::copy(from, out.as_mut_ptr(), out.len()) };
    }

    /// Copies bytes in, in no particular order.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let to = self.bytes_at(offset, bytes.len());
        // SAFETY: both ranges are valid for `bytes.len()` bytes.
        unsafe { ptr::copy(bytes.as_ptr(), to, bytes.len()) };
    }

    /// Sets every byte to zero.
    pub fn clear(&self) {
        // SAFETY: the window is valid for its length.
        unsafe { self.as_ptr().write_bytes(0, self.len) };
    }

    /// Loads a byte with `Acquire` ordering, such as the one that holds a CQE's owner bit.
    #[inline]
    pub fn load_u8(&self, offset: usize) -> u8 {
        // SAFETY: `word_at` checked bounds and alignment.
        unsafe { AtomicU8::from_ptr(self.word_at(offset)) }.load(Ordering::Acquire)
    }

    /// Stores a byte with `Release` ordering.
    #[inline]
    pub fn store_u8(&self, offset: usize, value: u8) {
        // SAFETY: `word_at` checked bounds and alignment.
        unsafe { AtomicU8::from_ptr(self.word_at(offset)) }.store(value, Ordering::Release);
    }

    /// One volatile load of a big-endian word: a register or a doorbell record.
    #[inline]
    pub fn load_be32(&self, offset: usize) -> u32 {
        // SAFETY: `word_at` checked bounds and alignment.
        u32::from_be(unsafe { self.word_at::<u32>(offset).read_volatile() })
    }

    /// One volatile store of a big-endian word.
    #[inline]
    pub fn store_be32(&self, offset: usize, value: u32) {
        // SAFETY: `word_at` checked bounds and alignment.
        unsafe { self.word_at::<u32>(offset).write_volatile(value.to_be()) };
    }

    /// One volatile store of a big-endian double word: a doorbell.
    #[inline]
    pub fn store_be64(&self, offset: usize, value: u64) {
        // SAFETY: `word_at` checked bounds and alignment.
        unsafe { self.word_at::<u64>(offset).write_volatile(value.to_be()) };
    }

    /// The word as an atomic, for a device model that shares it with a driver.
    #[inline]
    pub fn atomic_u32(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: `word_at` checked bounds and alignment, and `self` keeps the memory mapped.
        unsafe { AtomicU32::from_ptr(self.word_at(offset)) }
    }

    /// The double word as an atomic, for a device model that shares it with a driver.
    #[inline]
    pub fn atomic_u64(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: `word_at` checked bounds and alignment, and `self` keeps the memory mapped.
        unsafe { AtomicU64::from_ptr(self.word_at(offset)) }
    }

    /// The window as 64-bit atomics, for memory that several threads write. A partial word at the
    /// end is left out.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        let first = self.as_ptr().cast::<AtomicU64>();
        assert!(first.is_aligned(), "misaligned access to a memory window");
        // SAFETY: they are aligned and inside the window, and `self` keeps the memory mapped.
        unsafe { std::slice::from_raw_parts(first, self.len / size_of::<u64>()) }
    }

    /// The window as 8-bit atomics, for the bytes that [`Window::words`] cannot reach.
    #[inline]
    pub fn atomic_bytes(&self) -> &[AtomicU8] {
        // SAFETY: they are the window, and `self` keeps the memory mapped.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.len) }
    }

    /// Whether its region [may be written](Region::is_writable).
    pub fn is_writable(&self) -> bool {
        self.region.is_writable()
    }

    #[inline]
    fn bytes_at(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(self.contains(offset, len), "access outside a memory window");
        self.as_ptr().wrapping_add(offset)
    }

    #[inline]
    fn word_at<T>(&self, offset: usize) -> *mut T {
        let word = self.bytes_at(offset, size_of::<T>()).cast::<T>();
        assert!(word.is_aligned(), "misaligned access to a memory window");
        word
    }
}
