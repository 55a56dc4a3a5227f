//! What a send queue remembers of a request until it completes.

use super::{Buffer, Operation};

/// An outstanding request. Its size is a power of two, so that a shift finds it.
#[derive(Default)]
#[repr(align(32))]
pub(super) struct Slot {
    pub tag: u64,
    pub buffer: Option<Buffer>,
    pub label: Label,
}

/// What is known of a request when it is posted, in one word, so that one store records it.
#[derive(Clone, Copy, Default)]
pub(super) struct Label(u64);

impl Label {
    #[inline(always)]
    pub fn new(expected: u32, stream: u16, operation: Operation) -> Self {
        Self(u64::from(expected) | u64::from(stream) << 32 | (operation as u64) << 56)
    }

    /// The summary of its CQE, with [`SILENT`] or [`FETCHES`], so that the two are equal only for
    /// a success that needs nothing but handing over.
    #[inline(always)]
    pub fn expected(self) -> u32 {
        self.0 as u32
    }

    /// The ring's counter at the start of its WQE.
    #[inline(always)]
    pub fn counter(self) -> u16 {
        (self.expected() as u16).swap_bytes()
    }

    #[inline(always)]
    pub fn stream(self) -> u16 {
        (self.0 >> 32) as u16
    }

    #[inline(always)]
    pub fn operation(self) -> Operation {
        use Operation::*;
        match (self.0 >> 56) as u8 {
            code if code == Send as u8 => Send,
            code if code == Write as u8 => Write,
            code if code == Read as u8 => Read,
            code if code == CompareAndSwap as u8 => CompareAndSwap,
            _ => FetchAndAdd,
        }
    }
}

/// Its success is of no interest to the application.
pub(super) const SILENT: u32 = 1 << 16;
/// It is an atomic operation.
pub(super) const FETCHES: u32 = 1 << 17;
