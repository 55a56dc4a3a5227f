//! Copies to and from memory that other threads use at the same time.
//!
//! A plain copy would be a data race, and so would atomic accesses of different sizes. So every
//! access is to a whole word, as those of `Region::load` and `store` are.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const WORD: usize = size_of::<u64>();
/// The compiler neither merges nor unrolls atomic accesses unless their count is a constant.
const UNROLLED: usize = 8;

/// Fills `out` from byte `offset` of `words` on.
#[inline]
pub(super) fn read(words: &[AtomicU64], offset: usize, out: &mut [u8]) {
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
pub(super) fn write(words: &[AtomicU64], offset: usize, bytes: &[u8]) {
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
        for (start, end) in (0..=LEN).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let words = [const { AtomicU64::new(u64::MAX) }; LEN / WORD];
            let (mut expected, mut back) = ([u8::MAX; LEN], vec![0; end - start]);
            expected[start..end].copy_from_slice(&source[start..end]);
            write(&words, start, &source[start..end]);
            read(&words, start, &mut back);
            assert_eq!(words.map(|word| word.into_inner().to_ne_bytes()).as_flattened(), expected);
            assert_eq!(back, source[start..end]);
        }
    }
}
