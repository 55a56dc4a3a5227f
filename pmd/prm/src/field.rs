//! Where a value sits in a big-endian structure, and how to read and write it.
//!
//! Offsets are in bits from the most significant bit of the first byte, as in the PRM. Nothing
//! here panics on a short buffer: what lies past its end reads as zero and is not written, which
//! is how firmware treats a short command.

use std::ops::Range;

/// The length that marks an open array: one that runs to the end of its buffer, like C's `pas[]`.
pub const OPEN: usize = 0;

/// A structure's name, size and members, for tools that print or compare any structure.
#[derive(Debug)]
pub struct Layout {
    /// The PRM's name for it.
    pub name: &'static str,
    /// Its size in bits, without any open array at its end.
    pub bits: usize,
    /// Its members by name.
    pub members: &'static [(&'static str, Member)],
}

impl Layout {
    /// The PRM's name for one of its numbers.
    pub fn name_of(&self, field: Bits) -> Option<String> {
        let is_it = |member: &Member| matches!(member, Member::Bits(bits) if *bits == field);
        self.members.iter().find(|(_, member)| is_it(member)).map(|(name, _)| name.to_lowercase())
    }
}

/// One member of a [`Layout`].
#[derive(Clone, Copy, Debug)]
pub enum Member {
    /// A number.
    Bits(Bits),
    /// A run of bytes.
    Bytes(Bytes),
    /// An array of numbers.
    Array(Array),
    /// Another structure.
    Nested(Nested),
    /// An array of structures.
    List(List),
}

/// A number of up to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// Its first bit.
    pub offset: usize,
    /// Its width in bits.
    pub width: usize,
}

impl Bits {
    /// The field of `width` bits at `offset`, which must fit in eight whole bytes.
    pub const fn new(offset: usize, width: usize) -> Self {
        assert!(width > 0 && offset % 8 + width <= 64);
        Self { offset, width }
    }

    /// The offset of its first byte.
    #[inline(always)]
    pub const fn byte(self) -> usize {
        self.offset / 8
    }

    /// The largest value that it holds.
    #[inline(always)]
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    /// Reads it.
    #[inline(always)]
    pub fn get(self, buffer: &[u8]) -> u64 {
        buffer.get(self.span()).map_or(0, |bytes| widen(bytes) >> self.shift() & self.max())
    }

    /// Reads a field of up to 32 bits.
    #[inline(always)]
    pub fn get32(self, buffer: &[u8]) -> u32 {
        debug_assert!(self.width <= 32);
        self.get(buffer) as u32
    }

    /// Whether any of its bits is set.
    #[inline(always)]
    pub fn is_set(self, buffer: &[u8]) -> bool {
        self.get(buffer) != 0
    }

    /// Writes `value`, truncated to the field's width. Other fields are unchanged.
    #[inline(always)]
    pub fn set(self, buffer: &mut [u8], value: impl Into<u64>) {
        if let Some(bytes) = buffer.get_mut(self.span()) {
            let others = widen(bytes) & !(self.max() << self.shift());
            let word = others | (value.into() & self.max()) << self.shift();
            bytes.copy_from_slice(&word.to_be_bytes()[8 - bytes.len()..]);
        }
    }

    /// Shifts `value` to the field's position in the 32-bit word that holds it.
    #[inline(always)]
    pub const fn in_word(self, value: u32) -> u32 {
        (value & self.max() as u32) << (32 - self.offset % 32 - self.width)
    }

    /// Extracts the field from the 32-bit word that holds it.
    #[inline(always)]
    pub const fn from_word(self, word: u32) -> u32 {
        word >> (32 - self.offset % 32 - self.width) & self.max() as u32
    }

    /// The byte offset of the 32-bit word that holds it.
    #[inline(always)]
    pub const fn word(self) -> usize {
        self.offset / 32 * 4
    }

    #[inline(always)]
    const fn span(self) -> Range<usize> {
        self.byte()..(self.offset + self.width).div_ceil(8)
    }

    #[inline(always)]
    const fn shift(self) -> usize {
        self.span().end * 8 - self.offset - self.width
    }
}

#[inline(always)]
fn widen(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[8 - bytes.len()..].copy_from_slice(bytes);
    u64::from_be_bytes(word)
}

/// A run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes {
    /// Its first bit.
    pub offset: usize,
    /// Its length in bytes, or [`OPEN`].
    pub len: usize,
}

impl Bytes {
    /// The `len` bytes at bit `offset`.
    pub const fn new(offset: usize, len: usize) -> Self {
        assert!(offset.is_multiple_of(8));
        Self { offset, len }
    }

    /// The offset of its first byte.
    #[inline(always)]
    pub const fn byte(self) -> usize {
        self.offset / 8
    }

    /// The field's bytes, cut short if `buffer` ends early.
    #[inline(always)]
    pub fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.within(buffer.len())]
    }

    /// The field's bytes, mutably, cut short if `buffer` ends early.
    #[inline(always)]
    pub fn of_mut(self, buffer: &mut [u8]) -> &mut [u8] {
        let range = self.within(buffer.len());
        &mut buffer[range]
    }

    /// Copies `value` to its start, as far as it fits.
    #[inline(always)]
    pub fn set(self, buffer: &mut [u8], value: &[u8]) {
        let place = self.of_mut(buffer);
        let len = place.len().min(value.len());
        place[..len].copy_from_slice(&value[..len]);
    }

    #[inline(always)]
    fn within(self, total: usize) -> Range<usize> {
        let end = if self.len == OPEN { total } else { total.min(self.byte() + self.len) };
        self.byte().min(end)..end
    }
}

/// An array of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its first bit.
    pub offset: usize,
    /// The width of an element in bits.
    pub width: usize,
    /// The number of elements, or [`OPEN`].
    pub len: usize,
}

impl Array {
    /// The `len` numbers of `width` bits from `offset`.
    pub const fn new(offset: usize, width: usize, len: usize) -> Self {
        Self { offset, width, len }
    }

    /// One element.
    #[inline(always)]
    pub const fn at(self, index: usize) -> Bits {
        Bits::new(self.offset + index * self.width, self.width)
    }

    /// The size in bytes of a structure that ends with `count` elements.
    pub const fn end(self, count: usize) -> usize {
        (self.offset + count * self.width).div_ceil(8)
    }

    /// This array of the nested structure `outer`, as a member of the structure around `outer`.
    pub const fn inside(self, outer: Nested) -> Self {
        Self { offset: outer.offset + self.offset, ..self }
    }

    /// All its bytes.
    pub const fn bytes(self) -> Bytes {
        Bytes::new(self.offset, self.len * self.width / 8)
    }
}

/// A structure inside another.
#[derive(Clone, Copy, Debug)]
pub struct Nested {
    /// Its first bit.
    pub offset: usize,
    /// What it holds.
    pub layout: &'static Layout,
}

impl Nested {
    /// The structure at `offset`.
    pub const fn new(offset: usize, layout: &'static Layout) -> Self {
        Self { offset, layout }
    }

    /// One of its fields, as a field of the outer structure.
    #[inline(always)]
    pub const fn field(self, inner: Bits) -> Bits {
        Bits::new(self.offset + inner.offset, inner.width)
    }

    /// This member of the nested structure `outer`, as a member of the structure around `outer`.
    pub const fn inside(self, outer: Nested) -> Self {
        Self { offset: outer.offset + self.offset, ..self }
    }

    /// Its bytes, without any open array at its end.
    #[inline(always)]
    pub const fn bytes(self) -> Bytes {
        Bytes::new(self.offset, self.layout.bits / 8)
    }

    /// `buffer` from this structure's offset to the end, which includes any open array.
    #[inline(always)]
    pub fn of(self, buffer: &[u8]) -> &[u8] {
        Bytes::new(self.offset, OPEN).of(buffer)
    }

    /// As [`Nested::of`], mutably.
    #[inline(always)]
    pub fn of_mut(self, buffer: &mut [u8]) -> &mut [u8] {
        Bytes::new(self.offset, OPEN).of_mut(buffer)
    }
}

/// An array of structures.
#[derive(Clone, Copy, Debug)]
pub struct List {
    /// Its first bit.
    pub offset: usize,
    /// What an element holds.
    pub layout: &'static Layout,
    /// The number of elements, or [`OPEN`].
    pub len: usize,
}

impl List {
    /// The `len` structures from `offset`.
    pub const fn new(offset: usize, layout: &'static Layout, len: usize) -> Self {
        Self { offset, layout, len }
    }

    /// One element.
    #[inline(always)]
    pub const fn at(self, index: usize) -> Nested {
        Nested::new(self.offset + index * self.layout.bits, self.layout)
    }

    /// The size in bytes of a structure that ends with `count` elements.
    pub const fn end(self, count: usize) -> usize {
        self.at(count).offset / 8
    }
}

/// Declares a module of field constants for each structure, and `LAYOUTS`, which lists them.
macro_rules! layouts {
    ($(
        $(#[$doc:meta])*
        $name:ident[$bits:expr] {
            $($(#[$field_doc:meta])* $field:ident: $kind:ident($($argument:expr),+)),* $(,)?
        }
    )*) => {
        $(
            $(#[$doc])*
            pub mod $name {
                #[allow(unused_imports, reason = "only some layouts hold others")]
                use $crate::*;

                $(
                    $(#[$field_doc])*
                    #[doc = concat!("\n\n`", stringify!($kind($($argument),+)), "`")]
                    pub const $field: $kind = $kind::new($($argument),+);
                )*

                /// The size in bytes, without any open array at the end.
                pub const BYTES: usize = $bits / 8;

                /// The name, size and members.
                pub const LAYOUT: Layout = Layout {
                    name: stringify!($name),
                    bits: $bits,
                    members: &[$((stringify!($field), Member::$kind($field))),*],
                };
            }
        )*

        pub(super) const LAYOUTS: &[&$crate::Layout] = &[$(&$name::LAYOUT),*];
    };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn bits_count_from_the_top_of_the_first_byte() {
        let bytes = [0x12, 0x34, 0x56, 0x78];
        assert_eq!(Bits::new(4, 12).get(&bytes), 0x234);
        assert_eq!(Bits::new(3, 1).get(&bytes), 1);
        assert_eq!(Bits::new(0x24, 12).from_word(0x1234_5678), 0x234);
        assert_eq!(Bits::new(0x24, 12).in_word(0xf234), 0x0234_0000);
    }

    #[test]
    fn what_lies_past_the_end_reads_as_zero_and_is_not_written() {
        let mut bytes = [0xff; 4];
        Bits::new(32, 8).set(&mut bytes, 0u8);
        assert_eq!((Bits::new(32, 8).get(&bytes), bytes), (0, [0xff; 4]));
        assert_eq!(Bytes::new(16, 8).of(&bytes), [0xff; 2]);
        assert_eq!(Bytes::new(64, OPEN).of(&bytes), []);
    }

    proptest! {
        #[test]
        fn a_write_changes_its_own_bits_only(
            before: [u8; 16], offset in 0..64usize, width in 1..57usize, value: u64,
        ) {
            let mut after = before;
            Bits::new(offset, width).set(&mut after, value);
            let shift = 128 - offset - width;
            let mask = ((1u128 << width) - 1) << shift;
            let expected = u128::from_be_bytes(before) & !mask | u128::from(value) << shift & mask;
            prop_assert_eq!(u128::from_be_bytes(after), expected);
            prop_assert_eq!(Bits::new(offset, width).get(&after), value & ((1 << width) - 1));
        }
    }
}
