//! The inner loops of the data path, once portably and once in AVX2.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod inline;
mod portable;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use cxpmd_mem::raw::{Handle, flag, virtual_address};
use cxpmd_prm::mini_cqe8;

#[cfg(target_arch = "x86_64")]
pub(super) use self::avx2::Avx2;
pub(super) use self::inline::{Inliner, MIN_INLINE_LEN};
pub(super) use self::portable::Portable;
use crate::rings::{Cqe, Segment};

/// The checksum requests, which all packets of a session share.
pub(super) const FILL_CHECKSUMS: u16 = flag::FILL_L3 | flag::FILL_L4;
/// The flags that decide whether a packet can join a session.
const SESSION_FLAGS: u16 = FILL_CHECKSUMS | flag::SPECIAL;

/// How many packets a loop handled, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Done {
    pub packets: usize,
    pub bytes: usize,
}

/// Which completions a handle can stand for with no more ado.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fit {
    /// What the byte count has above the length: one stride, or on other queues nothing.
    pub above_len: u32,
    pub max_len: u16,
}

impl Fit {
    /// The length in a byte count that fits.
    #[inline(always)]
    pub fn len(self, byte_count: u32) -> Option<u16> {
        let len = byte_count ^ self.above_len;
        (len <= self.max_len.into()).then_some(len as u16)
    }
}

/// A mini CQE, as it lies in memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Mini([u32; 2]);

impl Mini {
    #[inline(always)]
    pub fn hash(self) -> u32 {
        u32::from_be(self.0[mini_cqe8::RX_HASH_RESULT.word() / size_of::<u32>()])
    }

    #[inline(always)]
    pub fn byte_count(self) -> u32 {
        u32::from_be(self.0[mini_cqe8::BYTE_CNT.word() / size_of::<u32>()])
    }
}

/// Which packets can share one multi-packet WQE.
#[derive(Clone, Copy, Debug)]
pub(super) struct Session {
    /// The [`Handle::pool_and_len`] of the shortest, and by how much others may be longer.
    least: u32,
    slack: u32,
    /// The pool's memory key, as a data segment with no length starts.
    key: u64,
}

impl Session {
    pub fn new(pool: u16, key: u32, lens: RangeInclusive<u16>) -> Self {
        let (least, most) = lens.into_inner();
        let key = Segment::data(0, key, 0).0[0];
        Self { least: u32::from(pool) << 16 | u32::from(least), slack: (most - least).into(), key }
    }

    /// The same lengths from another pool.
    pub fn with_pool(self, pool: u16, key: u32) -> Self {
        Self::new(pool, key, self.min_len()..=self.min_len() + self.slack as u16)
    }

    #[inline(always)]
    pub fn pool(&self) -> u16 {
        (self.least >> 16) as u16
    }

    #[inline(always)]
    fn min_len(&self) -> u16 {
        self.least as u16
    }

    /// Whether a frame of this length fits.
    #[inline(always)]
    pub fn admits_len(&self, len: usize) -> bool {
        len.wrapping_sub(self.min_len().into()) <= self.slack as usize
    }

    /// Whether `packet` fits, and asks for just the `checksums`.
    #[inline(always)]
    pub fn admits(&self, packet: &Handle, checksums: u16) -> bool {
        packet.pool_and_len().wrapping_sub(self.least) <= self.slack
            && packet.flags & SESSION_FLAGS == checksums
    }

    #[inline(always)]
    pub fn pointer_to(&self, packet: &Handle) -> Segment {
        let len = u64::from(u32::from(packet.len).to_be());
        Segment([self.key | len, virtual_address(packet.address).to_be()])
    }
}

/// All methods are `unsafe` also because the CPU must have what the implementation uses.
pub(super) trait Kernels {
    /// Runs `work` in a function of its own, with this implementation's features. What is done
    /// only now and then goes there, and leaves the registers to what is done for each burst.
    ///
    /// # Safety
    ///
    /// Just that of all methods.
    unsafe fn apart<T>(work: impl FnOnce() -> T) -> T;

    /// Drops packets.
    ///
    /// # Safety
    ///
    /// As for [`cxpmd_mem::raw::free`].
    unsafe fn free(packets: &[Handle]);

    /// Turns completions from `first` on into handles to `buffers`, for as long as they are of
    /// `kind`, `fit`, and carry neither a mark nor a stripped tag.
    ///
    /// # Safety
    ///
    /// The ring has `buffers.len()` entries from `first` on, and `out` is no shorter.
    unsafe fn receive(
        first: Cqe,
        kind: u8,
        buffers: &[u64],
        fit: Fit,
        out: &mut [MaybeUninit<Handle>],
    ) -> Done;

    /// Turns mini CQEs into handles to `buffers` with these `flags`, for as long as they `fit`.
    ///
    /// # Safety
    ///
    /// Neither `minis` nor `out` is shorter than `buffers`.
    unsafe fn expand(
        minis: &[Mini],
        flags: u16,
        buffers: &[u64],
        fit: Fit,
        out: &mut [MaybeUninit<Handle>],
    ) -> Done;

    /// Writes a receive descriptor of `len` bytes for each buffer.
    ///
    /// # Safety
    ///
    /// `out` has room for them.
    unsafe fn post(buffers: &[u64], len: u16, key: u32, out: *mut Segment);

    /// Writes a pointer to each packet and keeps its handle, for as long as they fit `session`
    /// and ask for just the `checksums`.
    ///
    /// # Safety
    ///
    /// `out` and `keep` have room for all `packets`.
    unsafe fn point_to(
        packets: &[Handle],
        session: &Session,
        checksums: u16,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Done;
}

/// Whether [`Avx2`], and the functions that inline it, can run here.
pub(super) fn has_vector_path() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("movbe");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
