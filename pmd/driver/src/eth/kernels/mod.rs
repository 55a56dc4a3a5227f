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

/// The checksum offload requests. They are in the Ethernet segment, so all packets of an eMPW share
/// them.
pub(super) const TX_CSUMS: u16 = flag::TX_L3_CSUM | flag::TX_L4_CSUM;
/// The flags that decide whether a packet can join an eMPW.
const EMPW_FLAGS: u16 = TX_CSUMS | flag::SLOW_TX;

/// How many packets a loop handled, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Processed {
    pub packets: usize,
    pub bytes: usize,
}

/// The check on a CQE's `byte_cnt` for the fast path: the frame fits one buffer and, on an MPRQ,
/// used exactly one stride and is no filler.
#[derive(Clone, Copy, Debug)]
pub(super) struct ByteCountCheck {
    /// What the bits above the length must be: a count of one stride on an MPRQ, and otherwise 0.
    pub stride_bits: u32,
    pub max_len: u16,
}

impl ByteCountCheck {
    /// The frame's length, if `byte_count` passes. The XOR clears the upper bits only if they are
    /// as expected, so one comparison checks both.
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

/// Which packets can share an eMPW (enhanced multi-packet WQE) on the fast path: those of one pool,
/// and so one lkey, with a legal length.
#[derive(Clone, Copy, Debug)]
pub(super) struct EmpwFilter {
    /// The lowest [`Handle::pool_and_len`] that passes, and the size of the range. The pool's
    /// number is the upper half, so one range check covers both.
    least: u32,
    slack: u32,
    /// The first half of a data segment with the pool's lkey and a length of 0.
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

    /// Whether `packet` passes, requests exactly these `checksums`, and needs no slow path.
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

/// The loops that exist once for each instruction set. Beside what each says, every method needs a
/// CPU that has the implementation's features.
pub(super) trait Kernels {
    /// Calls `work` in a function that is not inlined, but has this implementation's target
    /// features. Rare work goes through it, so that it does not take registers from the loop of
    /// each burst.
    ///
    /// # Safety
    ///
    /// The CPU has the implementation's features.
    unsafe fn out_of_line<T>(work: impl FnOnce() -> T) -> T;

    /// Drops packets.
    ///
    /// # Safety
    ///
    /// As for [`cxpmd_mem::raw::free`].
    unsafe fn free(packets: &[Handle]);

    /// Turns the CQEs from `first` on into handles to `buffers`. It stops at one that is not of
    /// `kind`, fails `check`, or has a flow mark or a stripped VLAN tag.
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

    /// Turns mini CQEs into handles to `buffers` with these `flags`. It stops at one that fails
    /// `check`.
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

    /// Writes a data segment for each packet to `out`, and its handle to `keep`. It stops at one
    /// that `empw` does not admit with these `checksums`.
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
