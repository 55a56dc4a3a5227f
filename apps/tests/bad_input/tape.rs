//! Bytes read as a run of choices: which valid input to take, and how to spoil it.
//!
//! A fuzzer evolves such tapes and a property test draws them at random, so the two share their
//! bodies and need no corpus. A tape that has run out gives zeros.

#![allow(dead_code, reason = "several test programs include this file, and each uses a part")]

use std::panic::{self, AssertUnwindSafe};

const TAPE_LEN: usize = 1024;
const MOST_EDITS: usize = 4;
#[rustfmt::skip]
const ODD_TEXT: [&str; 30] = [
    "", " ", "\t", "\n", "\r", "\0", "\x1b[2J", "\u{a0}", "\u{feff}", "é", "İ", "–", "\"", "'", "\\",
    ",", "=", ":", "/", ".", "-", "#", "(", ")", "[", "]", "0x", "nan", "1e300",
    "99999999999999999999999",
];

pub struct Tape<'a>(pub &'a [u8]);

impl Tape<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, end: usize) -> usize {
        let len = if end <= 256 { 1 } else { 3 };
        (0..len).fold(0, |number, _| number << 8 | usize::from(self.byte())) % end.max(1)
    }

    /// True for about one tape in `odds`.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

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

    /// Changes a few bytes, and leaves the length.
    pub fn scratch(&mut self, bytes: &mut [u8]) {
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
            _ => self.scratch(bytes),
        }
    }

    /// `text` after a few edits, most of them to whole words. New words may come from `others`.
    pub fn mistype(&mut self, text: &str, others: &[&str]) -> Vec<u8> {
        let mut bytes = text.as_bytes().to_vec();
        for _ in 0..=self.below(MOST_EDITS) {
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

    /// The same, as UTF-8.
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

/// Gives `body` so many seeded tapes, or `CXPMD_TEST_SEEDS` if that is more. It says whether the
/// input was accepted. Some must be and some not, or else the inputs prove little.
#[track_caller]
pub fn explore(cases: u64, mut body: impl FnMut(&mut Tape) -> bool) {
    let asked = std::env::var("CXPMD_TEST_SEEDS").map_or(0, |seeds| seeds.parse().unwrap());
    let (cases, mut accepted) = (cases.max(asked), 0);
    for seed in 0..cases {
        let mut tape = [0; TAPE_LEN];
        fastrand::Rng::with_seed(seed).fill(&mut tape);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&mut Tape(&tape))));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("with seed {seed}")));
    }
    let fair = cases / 50 + 1..cases - cases / 50;
    assert!(fair.contains(&accepted), "{accepted} of {cases} inputs were accepted");
}
