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
pub(super) const TX_CSUMS: u16 = flag::TX_L3_CSUM | flag::TX_L4_CSUM;
/// The flags that decide whether a packet can join a session.
const EMPW_FLAGS: u16 = TX_CSUMS | flag::SLOW_TX;

/// How many packets a loop handled, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Processed {
    pub packets: usize,
    pub bytes: usize,
}

/// Which completions a handle can stand for with no more ado.
#[derive(Clone, Copy, Debug)]
pub(super) struct ByteCountCheck {
    /// What the byte count has above the length: one stride, or on other queues nothing.
    pub stride_bits: u32,
    pub max_len: u16,
}

impl ByteCountCheck {
    /// The length in a byte count that fits.
    #[inline(always)]
    pub fn len(self, byte_count: u32) -> Option<u16> {
        let len = byte_count ^ self.stride_bits;
        (len <= self.max_len.into()).then_some(len as u16)
    }
}

/// A mini CQE, as it lies in memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct MiniCqe([u32; 2]);

impl MiniCqe {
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
pub(super) struct EmpwFilter {
    /// The [`Handle::pool_and_len`] of the shortest, and by how much others may be longer.
    least: u32,
    slack: u32,
    /// The pool's memory key, as a data segment with no length starts.
    lkey: u64,
}

impl EmpwFilter {
    pub fn new(pool: u16, lkey: u32, lens: RangeInclusive<u16>) -> Self {
        let (least, most) = lens.into_inner();
        let lkey = Segment::data(0, lkey, 0).0[0];
        Self { least: u32::from(pool) << 16 | u32::from(least), slack: (most - least).into(), lkey }
    }

    /// The same lengths from another pool.
    pub fn with_pool(self, pool: u16, lkey: u32) -> Self {
        Self::new(pool, lkey, self.min_len()..=self.min_len() + self.slack as u16)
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
            && packet.flags & EMPW_FLAGS == checksums
    }

    #[inline(always)]
    pub fn data_segment(&self, packet: &Handle) -> Segment {
        let len = u64::from(u32::from(packet.len).to_be());
        Segment([self.lkey | len, virtual_address(packet.address).to_be()])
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
    unsafe fn out_of_line<T>(work: impl FnOnce() -> T) -> T;

    /// Drops packets.
    ///
    /// # Safety
    ///
    /// As for [`cxpmd_mem::raw::free`].
    unsafe fn free(packets: &[Handle]);

    /// Turns completions from `first` on into handles to `buffers`, for as long as they are of
    /// `kind`, `check`, and carry neither a mark nor a stripped tag.
    ///
    /// # Safety
    ///
    /// The ring has `buffers.len()` entries from `first` on, and `out` is no shorter.
    unsafe fn receive(
        first: Cqe,
        kind: u8,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed;

    /// Turns mini CQEs into handles to `buffers` with these `flags`, for as long as they `check`.
    ///
    /// # Safety
    ///
    /// Neither `minis` nor `out` is shorter than `buffers`.
    unsafe fn expand(
        minis: &[MiniCqe],
        flags: u16,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed;

    /// Writes a receive descriptor of `len` bytes for each buffer.
    ///
    /// # Safety
    ///
    /// `out` has room for them.
    unsafe fn post(buffers: &[u64], len: u16, lkey: u32, out: *mut Segment);

    /// Writes a pointer to each packet and keeps its handle, for as long as they fit `empw`
    /// and ask for just the `checksums`.
    ///
    /// # Safety
    ///
    /// `out` and `keep` have room for all `packets`.
    unsafe fn write_data_segments(
        packets: &[Handle],
        empw: &EmpwFilter,
        checksums: u16,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Processed;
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
