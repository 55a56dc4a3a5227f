//! The memory to which the card writes the results of atomic WRs: a word for each slot of an SQ.

use std::ops::Range;
use std::sync::Arc;

use crate::control::Object;
use crate::error::Result;
use crate::rdma::Domain;
use crate::rdma::registration::Registration;
use crate::rdma::wqe::ATOMIC_BYTES;
use crate::rings::Segment;

pub(in crate::rdma) struct AtomicResults {
    memory: Arc<Registration>,
    /// Its words in `memory`.
    words: Range<usize>,
    /// True on a card that cannot convert 8-byte results from the wire's byte order to the host's.
    are_big_endian: bool,
}

impl AtomicResults {
    pub fn new(domain: &Arc<Domain>, words: usize) -> Result<Self> {
        Ok(Self {
            memory: Arc::new(Registration::private(domain, words * ATOMIC_BYTES)?),
            words: 0..words,
            are_big_endian: !domain.function().capabilities().has_host_order_atomics(),
        })
    }

    /// Some of its words, under the same mkey.
    pub fn part(&self, words: Range<usize>) -> Self {
        assert!(self.words.start <= words.start && words.end <= self.words.end);
        Self { memory: Arc::clone(&self.memory), words, are_big_endian: self.are_big_endian }
    }

    #[inline(always)]
    fn offset_of(&self, slot: usize) -> usize {
        (self.words.start + slot) * ATOMIC_BYTES
    }

    /// The data segment that points to the first `len` bytes of a slot's word.
    #[inline(always)]
    pub fn segment(&self, slot: usize, len: usize) -> Segment {
        let key = &self.memory.key;
        Segment::data(len as u32, key.lkey, key.address + self.offset_of(slot) as u64)
    }

    /// The card's endianness mode is for 8 bytes alone, so a 32-bit result is always big-endian.
    #[inline(always)]
    pub fn read(&self, slot: usize, is_32_bit: bool) -> u64 {
        let mut word = [0; ATOMIC_BYTES];
        self.memory.bytes.read(self.offset_of(slot), &mut word);
        match (is_32_bit, self.are_big_endian) {
            (true, _) => u64::from_be_bytes(word) >> u32::BITS,
            (false, true) => u64::from_be_bytes(word),
            (false, false) => u64::from_ne_bytes(word),
        }
    }

    pub fn memory_len(&self) -> usize {
        self.words.len() * ATOMIC_BYTES
    }

    /// Keeps the memory and its mkey until `qp` is destroyed.
    pub fn outlive(&self, qp: &Object) {
        self.memory.key.outlive(qp);
    }
}
