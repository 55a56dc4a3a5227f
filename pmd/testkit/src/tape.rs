//! A byte string that is read as a series of choices: which valid input to take, and how to corrupt
//! it.
//!
//! A fuzzer mutates such tapes and a property test draws them at random, so the two share their
//! bodies and need no corpus. A tape that has run out gives zeros.

use std::panic::{self, AssertUnwindSafe};

use crate::bytes::pattern;

const TAPE_LEN: usize = 1024;
const MAX_EDITS: usize = 4;
#[rustfmt::skip]
const ODD_TEXT: [&str; 30] = [
    "", " ", "\t", "\n", "\r", "\0", "\x1b[2J", "\u{a0}", "\u{feff}", "é", "İ", "–", "\"", "'", "\\",
    ",", "=", ":", "/", ".", "-", "#", "(", ")", "[", "]", "0x", "nan", "1e300",
    "99999999999999999999999",
];

/// The bytes that are still to be read.
pub struct Tape<'a>(pub &'a [u8]);

impl Tape<'_> {
    /// The next byte.
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// A number in `0..end`, or 0 if that is empty.
    pub fn below(&mut self, end: usize) -> usize {
        let len = if end <= 256 { 1 } else { 3 };
        (0..len).fold(0, |number, _| number << 8 | usize::from(self.byte())) % end.max(1)
    }

    /// True for about one tape in `odds`.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    /// One of `choices`.
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// Mostly a small number, or one next to a power of two.
    pub fn number(&mut self) -> u64 {
        match self.below(8) {
            0..=2 => self.below(34) as u64,
            3..=5 => (1_u64 << self.below(64)).wrapping_add_signed(*self.pick(&[0, -1, 1])),
            6 => u64::MAX << self.below(64),
            _ => u64::from_le_bytes([(); 8].map(|()| self.byte())),
        }
    }

    /// Flips a bit or overwrites up to eight bytes in place.
    pub fn overwrite(&mut self, bytes: &mut [u8]) {
        let at = self.below(bytes.len());
        let (number, len) = (self.number(), *self.pick(&[1, 2, 4, 8]));
        let new = match (self.below(3), bytes.get(at)) {
            (0, Some(old)) => vec![old ^ 1 << self.below(8)],
            (1, _) => number.to_le_bytes()[..len].to_vec(),
            _ => number.to_be_bytes()[8 - len..].to_vec(),
        };
        bytes[at..].iter_mut().zip(new).for_each(|(old, new)| *old = new);
    }

    /// Changes, removes, repeats or adds some bytes.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len());
        let end = bytes.len().min(at + self.below(40));
        match self.below(8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, bytes[at..end].repeat(self.below(9)))),
            3 => drop(bytes.splice(at..at, (at..end).map(|_| self.byte()))),
            _ => self.overwrite(bytes),
        }
    }

    /// `text` after a few edits, most of them to whole words. New words may come from `others`.
    pub fn mistype(&mut self, text: &str, others: &[&str]) -> Vec<u8> {
        let mut bytes = text.as_bytes().to_vec();
        for _ in 0..=self.below(MAX_EDITS) {
            let words = words(&bytes);
            let is_number = |word: &&std::ops::Range<usize>| bytes[word.start].is_ascii_digit();
            let numbers: Vec<_> = words.iter().filter(is_number).cloned().collect();
            let (places, new) = match self.below(8) {
                0..=2 => (numbers, self.number().to_string().into_bytes()),
                3 => (numbers, format!("{:#x}", self.number()).into_bytes()),
                4 => (words, self.word_of(others)),
                5 => (words, self.pick(&ODD_TEXT).as_bytes().to_vec()),
                6 => {
                    let at = self.below(bytes.len() + 1);
                    bytes.splice(at..at, self.pick(&ODD_TEXT).bytes());
                    continue;
                }
                _ => {
                    self.damage(&mut bytes);
                    continue;
                }
            };
            if !places.is_empty() {
                bytes.splice(self.pick(&places).clone(), new);
            }
        }
        bytes
    }

    /// One of `samples`, mistyped.
    pub fn mistyped(&mut self, samples: &[&str]) -> Vec<u8> {
        let sample = *self.pick(samples);
        self.mistype(sample, samples)
    }

    /// [`Self::mistyped`], with invalid UTF-8 replaced.
    pub fn mistyped_text(&mut self, samples: &[&str]) -> String {
        String::from_utf8_lossy(&self.mistyped(samples)).into_owned()
    }

    fn word_of(&mut self, texts: &[&str]) -> Vec<u8> {
        let text = self.pick(texts).as_bytes();
        let words = words(text);
        words.get(self.below(words.len())).map_or_else(Vec::new, |word| text[word.clone()].to_vec())
    }
}

fn words(text: &[u8]) -> Vec<std::ops::Range<usize>> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let runs = text.chunk_by(|one, next| is_letter(one) == is_letter(next));
    let places = runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end));
    places.filter(|place| is_letter(&text[place.start])).collect()
}

/// Runs `body` on `cases` seeded tapes, or on `CXPMD_TEST_SEEDS` if that is more. `body` returns
/// whether its input was accepted. The test fails unless more than 2% of the inputs are accepted
/// and more than 2% refused, since it would otherwise prove little.
#[track_caller]
pub fn explore(cases: u64, mut body: impl FnMut(&mut Tape) -> bool) {
    let asked = std::env::var("CXPMD_TEST_SEEDS").map_or(0, |seeds| seeds.parse().unwrap());
    let (cases, mut accepted) = (cases.max(asked), 0);
    for seed in 0..cases {
        let tape = pattern(seed, TAPE_LEN);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&mut Tape(&tape))));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("with seed {seed}")));
    }
    let fair = cases / 50 + 1..cases - cases / 50;
    assert!(fair.contains(&accepted), "{accepted} of {cases} inputs were accepted");
}
