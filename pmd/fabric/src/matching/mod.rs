//! Tag matching. A message takes the oldest receive that matches it, and a receive the oldest
//! message.
//!
//! Receives fall into *classes*, by their ignore mask and by whether they name a source. Within a
//! class, matching is equality, and so a lookup. The cost therefore grows with the classes in use,
//! and not with the receives or messages. Hashing only the receives without a mask would not do:
//! Open MPI masks its protocol bits in every receive.

mod posted;
#[cfg(test)]
mod tests;
mod unexpected;

pub use posted::Posted;
pub use unexpected::Unexpected;

/// The source of a receive that takes any peer's messages.
pub const ANY_SOURCE: u32 = u32::MAX;

/// What a receive asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// Its ignored bits are 0.
    tag: u64,
    ignore: u64,
    /// A peer's index, or [`ANY_SOURCE`].
    pub source: u32,
}

impl Pattern {
    #[inline(always)]
    pub fn new(tag: u64, ignore: u64, source: u32) -> Self {
        Self { tag: tag & !ignore, ignore, source }
    }

    #[inline(always)]
    fn class(self) -> Class {
        Class { ignore: self.ignore, source_mask: if self.source == ANY_SOURCE { !0 } else { 0 } }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Class {
    ignore: u64,
    /// [`ANY_SOURCE`] if its receives name no source, and otherwise 0.
    source_mask: u32,
}

impl Class {
    /// The one pattern of this class that matches such a message.
    #[inline(always)]
    fn pattern(self, tag: u64, source: u32) -> Pattern {
        Pattern::new(tag, self.ignore, source | self.source_mask)
    }
}
