//! Copies to and from memory that other threads use at the same time.
//!
//! A plain copy would be a data race, and so would atomic accesses of different sizes. So every
//! access is to a whole word, as those of `Region::load` and `store` are. Only where the
//! application's memory starts or ends inside a word are the bytes accessed singly, and always so.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_mem::Window;

const WORD: usize = size_of::<u64>();
/// The compiler neither merges nor unrolls atomic accesses unless their count is a constant.
const UNROLLED: usize = 8;

/// Memory at any alignment. Each method panics if its range lies outside.
#[derive(Clone)]
pub(super) struct AtomicBytes {
    bytes: Window,
    /// The whole words of `bytes`, if it has any.
    words: Option<Window>,
    /// How many bytes lie before the first multiple of 8.
    head: usize,
}

impl AtomicBytes {
    pub fn new(bytes: Window) -> Self {
        let head = head_len(bytes.as_ptr().addr(), bytes.len());
        let words = bytes.slice(head, (bytes.len() - head) / WORD * WORD);
        Self { words: words.filter(|words| !words.is_empty()), head, bytes }
    }

    /// The word at `offset`, unless that is not aligned.
    #[inline]
    pub fn word(&self, offset: usize) -> Option<&AtomicU64> {
        let offset = offset.checked_sub(self.head).filter(|at| at.is_multiple_of(WORD))?;
        self.words().get(offset / WORD)
    }

    #[inline]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        let inside = self.inside_words(offset, out.len());
        for at in (0..inside.start).chain(inside.end..out.len()) {
            out[at] = self.bytes.atomic_bytes()[offset + at].load(Relaxed);
        }
        if !inside.is_empty() {
            read(self.words(), offset + inside.start - self.head, &mut out[inside]);
        }
    }

    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let inside = self.inside_words(offset, bytes.len());
        for at in (0..inside.start).chain(inside.end..bytes.len()) {
            self.bytes.atomic_bytes()[offset + at].store(bytes[at], Relaxed);
        }
        if !inside.is_empty() {
            write(self.words(), offset + inside.start - self.head, &bytes[inside]);
        }
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        self.words.as_ref().map_or(&[], Window::words)
    }

    /// Which of `len` bytes from `offset` lie in whole words.
    #[inline]
    fn inside_words(&self, offset: usize, len: usize) -> Range<usize> {
        let index_of = |edge: usize| edge.saturating_sub(offset).min(len);
        index_of(self.head)..index_of(self.head + size_of_val(self.words()))
    }
}

/// Fills `out` from byte `offset` of `words` on.
#[inline]
fn read(words: &[AtomicU64], offset: usize, out: &mut [u8]) {
    let load = |word: &AtomicU64| word.load(Relaxed).to_ne_bytes();
    let (head, rest) = out.split_at_mut(head_len(offset, out.len()));
    if !head.is_empty() {
        head.copy_from_slice(&load(&words[offset / WORD])[offset % WORD..][..head.len()]);
    }
    let ((whole, tail), words) = (rest.as_chunks_mut(), &words[offset.div_ceil(WORD)..]);
    if !tail.is_empty() {
        tail.copy_from_slice(&load(&words[whole.len()])[..tail.len()]);
    }
    let (lines, odd) = words[..whole.len()].as_chunks::<UNROLLED>();
    let (out_lines, out_odd) = whole.as_chunks_mut::<UNROLLED>();
    let copy = |(word, out): (&AtomicU64, &mut [u8; WORD])| *out = load(word);
    lines.iter().zip(out_lines).for_each(|(line, out)| line.iter().zip(out).for_each(copy));
    odd.iter().zip(out_odd).for_each(copy);
}

/// Copies `bytes` to byte `offset` of `words`.
#[inline]
fn write(words: &[AtomicU64], offset: usize, bytes: &[u8]) {
    let (head, rest) = bytes.split_at(head_len(offset, bytes.len()));
    if !head.is_empty() {
        write_part(&words[offset / WORD], offset % WORD, head);
    }
    let ((whole, tail), words) = (rest.as_chunks(), &words[offset.div_ceil(WORD)..]);
    let (lines, odd) = words[..whole.len()].as_chunks::<UNROLLED>();
    let (new_lines, new_odd) = whole.as_chunks::<UNROLLED>();
    let copy =
        |(word, new): (&AtomicU64, &[u8; WORD])| word.store(u64::from_ne_bytes(*new), Relaxed);
    lines.iter().zip(new_lines).for_each(|(line, new)| line.iter().zip(new).for_each(copy));
    odd.iter().zip(new_odd).for_each(copy);
    if !tail.is_empty() {
        write_part(&words[whole.len()], 0, tail);
    }
}

/// How many of `len` bytes from `offset` lie before the start of a word.
#[inline]
fn head_len(offset: usize, len: usize) -> usize {
    (offset.next_multiple_of(WORD) - offset).min(len)
}

/// Writes part of a word by compare-and-swap, so that a concurrent write to its other bytes, by a
/// thread or the card, is not lost.
fn write_part(word: &AtomicU64, offset: usize, bytes: &[u8]) {
    word.update(Relaxed, Relaxed, |old| {
        let mut new = old.to_ne_bytes();
        new[offset..][..bytes.len()].copy_from_slice(bytes);
        u64::from_ne_bytes(new)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_is_copied_as_a_plain_copy_would() {
        const LEN: usize = 20 * WORD;
        let source: [u8; LEN] = std::array::from_fn(|at| at as u8);
        let page = Window::from(cxpmd_mem::Region::sparse(LEN).unwrap());
        // Aligned; with both ends inside a word; and within one word, or two.
        for (first, len) in [(0, LEN), (3, LEN - 5), (1, 4), (6, 7)] {
            let memory = AtomicBytes::new(page.slice(first, len).unwrap());
            for (start, end) in (0..=len).flat_map(|end| (0..=end).map(move |start| (start, end))) {
                let (mut expected, mut back) = ([u8::MAX; LEN], vec![0; end - start]);
                page.write(0, &expected);
                expected[first..][start..end].copy_from_slice(&source[start..end]);
                memory.write(start, &source[start..end]);
                memory.read(start, &mut back);
                assert_eq!(back, source[start..end]);
                let mut found = [0; LEN];
                page.read(0, &mut found);
                assert_eq!(found, expected);
            }
        }
    }
}
