//! The inner loops of the data path, portably and in each CPU's vector instructions.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod inline;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector;

use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use cxpmd_mem::raw::{Handle, fast_path_word, flag, virtual_address};
use cxpmd_prm::mini_cqe8;

pub(super) use self::inline::{Inliner, MIN_INLINE_LEN};
pub(super) use self::portable::Portable;
use crate::rings::{Cqe, Segment};

cfg_select! {
    target_arch = "x86_64" => {
        use self::avx2 as groups;
        pub(super) use self::vector::Vector;
        pub(super) const VECTOR_NAME: &str = "AVX2";
    }
    target_arch = "aarch64" => {
        use self::neon as groups;
        pub(super) use self::vector::Vector;
        pub(super) const VECTOR_NAME: &str = "NEON";
    }
    _ => {
        pub(super) type Vector = Portable;
        pub(super) const VECTOR_NAME: &str = "portable";
    }
}

/// The checksum offload requests. They are in the Ethernet segment, so all packets of an eMPW share
/// them.
pub(super) const TX_CSUMS: u16 = flag::TX_L3_CSUM | flag::TX_L4_CSUM;
/// A packet with any of these flags cannot join an eMPW.
pub(super) const NEEDS_OWN_WQE: u16 = flag::MORE_PARTS | flag::TX_VLAN | flag::CHECK_L4;
/// The flags that decide whether a packet can join an eMPW.
const EMPW_FLAGS: u16 = TX_CSUMS | NEEDS_OWN_WQE;

/// How many packets a loop handled, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Processed {
    pub packets: usize,
    pub bytes: usize,
    /// Whether any of their CQEs had a flow mark or a stripped VLAN tag.
    pub has_metadata: bool,
}

impl Processed {
    /// Counts one more packet.
    #[inline(always)]
    pub fn add(&mut self, len: usize) {
        (self.packets, self.bytes) = (self.packets + 1, self.bytes + len);
    }
}

/// What the packets of one run of data segments have in common.
#[derive(Clone, Copy)]
pub(super) struct Like {
    /// Their checksum and VLAN requests.
    pub wanted: u16,
    /// How many of their first bytes are left out, to be inlined. Each packet has more.
    pub skip: u16,
}

impl Like {
    /// Whole packets that request only these `checksums`.
    #[inline(always)]
    pub fn whole(checksums: u16) -> Self {
        Self { wanted: checksums, skip: 0 }
    }
}

/// The check on a CQE's `byte_cnt` for the fast path: the frame fits its WQE or stride and, on an MPRQ,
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

    /// Both from one load, with the hash in the upper half.
    #[inline(always)]
    pub fn hash_and_byte_count(self) -> u64 {
        const _: () =
            assert!(mini_cqe8::RX_HASH_RESULT.word() == 0 && mini_cqe8::BYTE_CNT.word() == 4);
        (u64::from(self.0[1]) << 32 | u64::from(self.0[0])).swap_bytes()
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
    /// Passes those that request nothing.
    plain: LengthFilter,
    /// The first half of a data segment with the pool's lkey and a length of 0.
    lkey: u64,
}

impl EmpwFilter {
    pub fn new(pool: u16, lkey: u32, lens: RangeInclusive<u16>) -> Self {
        let lens = usize::from(*lens.start())..=usize::from(*lens.end());
        Self {
            plain: LengthFilter::new(pool, lens, EMPW_FLAGS, 0),
            lkey: Segment::data(0, lkey, 0).0[0],
        }
    }

    /// The same lengths from another pool.
    pub fn with_pool(self, pool: u16, lkey: u32) -> Self {
        Self::new(pool, lkey, self.min_len()..=self.max_len() as u16)
    }

    /// Other lengths from the same pool.
    #[inline(always)]
    pub fn with_lens(self, lens: RangeInclusive<usize>) -> Self {
        Self { plain: LengthFilter::new(self.pool(), lens, EMPW_FLAGS, 0), ..self }
    }

    #[inline(always)]
    pub fn pool(&self) -> u16 {
        (self.plain.least >> 48) as u16
    }

    #[inline(always)]
    fn min_len(&self) -> u16 {
        self.plain.min_len as u16
    }

    #[inline(always)]
    pub fn max_len(&self) -> usize {
        self.plain.min_len + self.plain.slack as usize
    }

    /// Whether `packet` passes, has exactly the `wanted` requests, and needs no slow path.
    #[inline(always)]
    pub fn admits(&self, packet: &Handle, wanted: u16) -> bool {
        self.filter(wanted).len(packet).is_some()
    }

    #[inline(always)]
    pub fn filter(&self, wanted: u16) -> LengthFilter {
        LengthFilter { least: self.plain.least | LengthFilter::word(0, 0, wanted), ..self.plain }
    }

    #[inline(always)]
    pub fn data_segment(&self, packet: &Handle) -> Segment {
        self.pointing_to(packet.address, packet.len.into())
    }

    /// A data segment for `len` bytes in the pool.
    #[inline(always)]
    pub fn pointing_to(&self, address: u64, len: usize) -> Segment {
        Segment([self.lkey | u64::from((len as u32).to_be()), virtual_address(address).to_be()])
    }
}

/// Checks a packet's pool, flags and length in one comparison.
///
/// It works on a word that has the length lowest. A wrong flag or pool changes that by more than any
/// length can, so one range check decides, and its result gives the length.
#[derive(Clone, Copy, Debug)]
pub(super) struct LengthFilter {
    mask: u64,
    /// The lowest word that passes, and the size of the range.
    least: u64,
    slack: u64,
    min_len: usize,
}

impl LengthFilter {
    /// Passes packets of `pool` with one of these `lens`, which of the `checked` flags have exactly
    /// those `wanted`.
    #[inline(always)]
    pub fn new(pool: u16, lens: RangeInclusive<usize>, checked: u16, wanted: u16) -> Self {
        let (min_len, max_len) = lens.into_inner();
        Self {
            mask: Self::word(!0, !0, checked),
            least: Self::word(pool, min_len as u16, wanted),
            slack: (max_len - min_len) as u64,
            min_len,
        }
    }

    /// Passes the same packets, but gives their lengths without `skip` bytes, which each has.
    #[inline(always)]
    pub fn less(self, skip: usize) -> Self {
        Self { min_len: self.min_len - skip, ..self }
    }

    #[inline(always)]
    fn word(pool: u16, len: u16, flags: u16) -> u64 {
        fast_path_word(pool, len, flags).rotate_right(32)
    }

    /// The packet's length, if it passes.
    #[inline(always)]
    pub fn len(&self, packet: &Handle) -> Option<usize> {
        let excess =
            (packet.fast_path_word().rotate_right(32) & self.mask).wrapping_sub(self.least);
        (excess <= self.slack).then(|| excess as usize + self.min_len)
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
    /// `kind`, or fails `check`.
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
    /// that `empw` does not admit, or that is not `like` the others.
    ///
    /// # Safety
    ///
    /// `out` and `keep` have room for all `packets`.
    unsafe fn write_data_segments(
        packets: &[Handle],
        empw: &EmpwFilter,
        like: Like,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Processed;
}

/// Whether [`Vector`], and the functions that inline it, can run here.
pub(super) fn has_vector_path() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("movbe");
    #[cfg(not(target_arch = "x86_64"))]
    cfg!(target_arch = "aarch64")
}
