//! The bounded ring in which copies of frames leave a worker. One thread writes, and one reads.
//!
//! A record is a run of 64-bit words: its own size, the time, the frame's length with its VLAN
//! tag, and then for each segment a length and the bytes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use cxpmd_mem::raw;

const WORD: usize = size_of::<u64>();
const HEAD_WORDS: usize = 3;
const HAS_TAG: u64 = 1 << 48;

/// A frame as it left the ring.
pub(super) struct Frame {
    /// Nanoseconds on the taps' clock.
    pub time: u64,
    /// The whole length, of which `bytes` may be less.
    pub len: usize,
    /// The VLAN tag that it has on the wire and not in `bytes`.
    pub tag: Option<u16>,
    pub bytes: Vec<u8>,
}

pub(super) struct Ring {
    words: Box<[AtomicU64]>,
    published: CachePadded<AtomicU64>,
    consumed: CachePadded<AtomicU64>,
}

impl Ring {
    /// `bytes` is a power of two.
    pub fn new(bytes: usize) -> Self {
        // Filled with ones, so that the pages are faulted in now and not in a worker's loop.
        let words = (0..bytes / WORD).map(|_| AtomicU64::new(1)).collect();
        Self { words, published: Default::default(), consumed: Default::default() }
    }

    /// Where the next record goes.
    pub fn end(&self) -> u64 {
        self.published.load(Relaxed)
    }

    /// Writes a record at `at`, which the reader does not see yet, and returns its end. `None` if
    /// it does not fit.
    pub fn stage(
        &self,
        at: u64,
        time: u64,
        packet: &impl raw::Frame,
        tag: Option<u16>,
        snap_len: usize,
    ) -> Option<u64> {
        let pieces = || {
            packet.segments().scan(snap_len, |left, segment| {
                let piece = &segment[..segment.len().min(*left)];
                *left -= piece.len();
                Some(piece)
            })
        };
        let size = HEAD_WORDS + pieces().map(|piece| 1 + piece.len().div_ceil(WORD)).sum::<usize>();
        let end = at + size as u64;
        if end - self.consumed.load(Acquire) > self.words.len() as u64 {
            return None;
        }
        let mut next = at;
        let mut put = |word| {
            self.word(next).store(word, Relaxed);
            next += 1;
        };
        put(size as u64);
        put(time);
        put(u64::from(packet.len() as u32) | tag.map_or(0, |tci| HAS_TAG | u64::from(tci) << 32));
        for piece in pieces() {
            put(piece.len() as u64);
            let (whole, rest) = piece.as_chunks::<WORD>();
            whole.iter().for_each(|bytes| put(u64::from_le_bytes(*bytes)));
            if !rest.is_empty() {
                put(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
            }
        }
        Some(end)
    }

    /// Lets the reader see the first `count` staged records.
    pub fn publish(&self, count: usize) {
        let end = (0..count).fold(self.end(), |at, _| at + self.word(at).load(Relaxed));
        self.published.store(end, Release);
    }

    /// Forgets what an earlier capture left unread.
    pub fn skip_all(&self) {
        self.consumed.store(self.published.load(Acquire), Release);
    }

    /// Takes the frames up to the time `until`.
    pub fn take(&self, until: u64, frames: &mut Vec<Frame>) {
        let (mut at, published) = (self.consumed.load(Relaxed), self.published.load(Acquire));
        let get = |at| self.word(at).load(Relaxed);
        while at != published && get(at + 1) <= until {
            let (end, time, about) = (at + get(at), get(at + 1), get(at + 2));
            let mut bytes = Vec::with_capacity((end - at) as usize * WORD);
            at += HEAD_WORDS as u64;
            while at != end {
                let (len, before) = (get(at) as usize, bytes.len());
                let words = at + 1..at + 1 + len.div_ceil(WORD) as u64;
                at = words.end;
                words.for_each(|at| bytes.extend(get(at).to_le_bytes()));
                bytes.truncate(before + len);
            }
            let tag = (about & HAS_TAG != 0).then_some((about >> 32) as u16);
            frames.push(Frame { time, len: about as u32 as usize, tag, bytes });
        }
        self.consumed.store(at, Release);
    }

    fn word(&self, at: u64) -> &AtomicU64 {
        &self.words[at as usize & (self.words.len() - 1)]
    }
}
