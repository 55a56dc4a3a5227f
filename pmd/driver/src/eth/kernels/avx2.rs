//! The groups of [`Vector`](super::Vector)'s loops, in AVX2.

use std::arch::x86_64::*;

use cxpmd_mem::barrier;
use cxpmd_mem::raw::{Handle, fast_path_word, fast_path_words, flag};

use super::portable::{STRIPPED, TAIL_FLOW_TAG, tail_of};
use super::vector::GROUP;
use super::{ByteCountCheck, EMPW_FLAGS, EmpwFilter, Like, MiniCqe, Processed};
use crate::rings::{Cqe, Segment};

const HANDLE: usize = size_of::<Handle>();
/// A shuffle index that gives a zero byte.
const Z: i8 = -1;
/// Orders four words as 0, 2, 1, 3, so that unpacking within lanes leaves them in order.
const INTERLEAVE: i32 = 0b11_01_10_00;

/// Makes handles from hashes and byte counts, and sums the lengths. Its vectors have the words of
/// four packets in the order of [`INTERLEAVE`].
struct Handles {
    stride_bits: __m256i,
    limits: __m256i,
    /// The low half of each word has a sum of lengths.
    lengths: __m256i,
}

impl Handles {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new(check: ByteCountCheck) -> Self {
        Self {
            stride_bits: _mm256_set1_epi64x(check.stride_bits.into()),
            limits: _mm256_set1_epi64x(!0 << 32 | i64::from(check.max_len)),
            lengths: _mm256_setzero_si256(),
        }
    }

    /// Turns four mini CQEs into the second words of their handles, without the flags. The result
    /// is valid only if [`Self::excess_len`] is zero.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn fields(&self, minis: __m256i) -> __m256i {
        let reverse =
            both_lanes(_mm_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8));
        _mm256_xor_si256(_mm256_shuffle_epi8(minis, reverse), self.stride_bits)
    }

    /// [`ByteCountCheck::len`] for four at once: zero if all pass. The saturating subtraction
    /// leaves only what is above the limit, and the hash can be above none.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn excess_len(&self, fields: __m256i) -> __m256i {
        _mm256_subs_epu16(fields, self.limits)
    }

    /// # Safety
    ///
    /// `buffers` has four addresses, and `out` room for their handles.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn write(
        &mut self,
        fields: __m256i,
        flags: __m256i,
        buffers: *const u64,
        out: *mut __m256i,
    ) {
        self.lengths = _mm256_add_epi32(self.lengths, fields);
        let fields = _mm256_or_si256(fields, flags);
        // SAFETY: the caller's promise.
        unsafe {
            let addresses = interleaved(buffers.cast());
            _mm256_storeu_si256(out, _mm256_unpacklo_epi64(addresses, fields));
            _mm256_storeu_si256(out.add(1), _mm256_unpackhi_epi64(addresses, fields));
        }
    }

    /// The sum fits 32 bits: a whole ring of the longest frames is less than 4 GiB.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn done(&self, packets: usize) -> Processed {
        Processed { packets, bytes: add_words(self.lengths) as u32 as usize, has_metadata: false }
    }
}

/// # Safety
///
/// As for [`super::Kernels::receive`].
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn receive_groups(
    first: Cqe,
    kind: u8,
    buffers: &[u64],
    check: ByteCountCheck,
    out: *mut __m256i,
) -> Processed {
    let last_word = |word: u64| _mm_set_epi64x(word.cast_signed(), 0);
    let (expected, kind_bits) = (last_word(tail_of(kind)), last_word(tail_of(Cqe::KIND)));
    let [card_flags, stripped] =
        [flag::FROM_CQE, STRIPPED].map(|bits| _mm256_set1_epi64x(i64::from(bits) << 16));
    let (mut handles, mut packets) = (Handles::new(check), 0);
    // The OR of all tails and of all flags.
    let (mut all_tails, mut all_flags) = (_mm_setzero_si128(), _mm256_setzero_si256());

    for group in buffers.as_chunks::<GROUP>().0 {
        // SAFETY: the ring has an entry for each buffer.
        let cqes = unsafe { first.add(packets) }.as_ptr();
        // SAFETY: `cqe` is below four, and entries are aligned.
        let tail = |cqe: usize| unsafe { cqes.cast::<__m128i>().add(4 * cqe + 3).read_volatile() };
        let differs = |cqe| _mm_xor_si128(tail(cqe), expected);
        let any = _mm_or_si128(
            _mm_or_si128(differs(0), differs(1)),
            _mm_or_si128(differs(2), differs(3)),
        );
        if _mm_testz_si128(any, kind_bits) == 0 {
            break;
        }
        // Only now is the rest of each entry known to be whole.
        barrier::from_device();
        // SAFETY: `index` is below eight, entries are aligned, and the card has finished with them.
        let half = |index: usize| unsafe { cqes.cast::<__m256i>().add(index).read() };
        // The high words are the hash and count in the low lane, and the flags in the high one.
        let gather = |cqe: usize| _mm256_unpackhi_epi32(half(2 * cqe), half(2 * cqe + 1));
        let even = _mm256_unpackhi_epi64(gather(0), gather(2));
        let odd = _mm256_unpackhi_epi64(gather(1), gather(3));
        let fields = handles.fields(_mm256_permute2x128_si256::<0x20>(even, odd));
        let flags = _mm256_slli_epi64::<16>(_mm256_permute2x128_si256::<0x31>(even, odd));
        if !is_zero(handles.excess_len(fields)) {
            break;
        }
        (all_tails, all_flags) = (_mm_or_si128(all_tails, any), _mm256_or_si256(all_flags, flags));
        let (flags, out) =
            (_mm256_and_si256(flags, card_flags), out.wrapping_byte_add(packets * HANDLE));
        // SAFETY: `out` has room for a handle for each buffer.
        unsafe { handles.write(fields, flags, group.as_ptr(), out) };
        packets += GROUP;
    }
    let marks = _mm256_zextsi128_si256(_mm_and_si128(all_tails, last_word(TAIL_FLOW_TAG)));
    let has_metadata = !is_zero(_mm256_or_si256(marks, _mm256_and_si256(all_flags, stripped)));
    Processed { has_metadata, ..handles.done(packets) }
}

/// # Safety
///
/// As for [`super::Kernels::expand`].
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn expand_groups(
    minis: *const MiniCqe,
    flags: u16,
    buffers: &[u64],
    check: ByteCountCheck,
    out: *mut __m256i,
) -> Processed {
    let flags = _mm256_set1_epi64x(i64::from(flags) << 16);
    let (mut handles, mut packets) = (Handles::new(check), 0);
    while packets < buffers.len() & !(2 * GROUP - 1) {
        // SAFETY: there is a mini CQE, and room for a handle, for each buffer.
        unsafe {
            let (minis, buffers) =
                (minis.add(packets).cast::<__m256i>(), buffers.as_ptr().add(packets));
            let fields =
                [handles.fields(interleaved(minis)), handles.fields(interleaved(minis.add(1)))];
            if !is_zero(handles.excess_len(_mm256_max_epu16(fields[0], fields[1]))) {
                break;
            }
            let out = out.byte_add(packets * HANDLE);
            handles.write(fields[0], flags, buffers, out);
            handles.write(fields[1], flags, buffers.add(GROUP), out.add(2));
        }
        packets += 2 * GROUP;
    }
    handles.done(packets)
}

/// # Safety
///
/// As for [`super::Kernels::post`].
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn post_groups(groups: &[[u64; GROUP]], len: u16, lkey: u32, out: *mut __m256i) {
    let front = _mm256_set1_epi64x(Segment::data(len.into(), lkey, 0).0[0].cast_signed());
    // Big-endian, without the pool's number.
    let swap = both_lanes(_mm_setr_epi8(Z, Z, 5, 4, 3, 2, 1, 0, Z, Z, 13, 12, 11, 10, 9, 8));
    for (index, group) in groups.iter().enumerate() {
        // SAFETY: a group is 32 bytes, and `out` has room for its four descriptors.
        unsafe {
            let addresses = _mm256_shuffle_epi8(interleaved(group.as_ptr().cast()), swap);
            _mm256_storeu_si256(out.add(2 * index), _mm256_unpacklo_epi64(front, addresses));
            _mm256_storeu_si256(out.add(2 * index + 1), _mm256_unpackhi_epi64(front, addresses));
        }
    }
}

/// # Safety
///
/// As for [`super::Kernels::write_data_segments`].
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn data_segment_groups(
    packets: &[Handle],
    empw: &EmpwFilter,
    like: Like,
    out: *mut __m256i,
    keep: *mut __m256i,
) -> Processed {
    let all = |word: u64| _mm256_set1_epi64x(word.cast_signed());
    // `EmpwFilter::admits` in 16-bit lanes: each field minus its least value must be within its
    // slack, which is zero for the pool and the flags.
    let checked = all(fast_path_word(!0, !0, EMPW_FLAGS));
    let least = all(fast_path_word(empw.pool(), empw.min_len(), like.wanted));
    let slack = all(fast_path_word(0, empw.plain.slack as u16, 0));
    // From a handle to a big-endian length, no key, and the address without the pool's number.
    let swap = both_lanes(_mm_setr_epi8(Z, Z, 9, 8, Z, Z, Z, Z, Z, Z, 5, 4, 3, 2, 1, 0));
    let lkey = both_lanes(_mm_set_epi64x(0, empw.lkey.cast_signed()));
    let skip = both_lanes(_mm_set_epi64x(-i64::from(like.skip), like.skip.into()));
    let (mut extra_bytes, mut at) = (_mm256_setzero_si256(), 0);

    while at < (packets.len() & !(2 * GROUP - 1)) * HANDLE {
        // SAFETY: eight handles, which are four vectors, lie from `at` on.
        let pair = |index| unsafe {
            _mm256_loadu_si256(packets.as_ptr().byte_add(at).cast::<__m256i>().add(index))
        };
        let pairs = [pair(0), pair(1), pair(2), pair(3)];
        let excess = |one, other| {
            _mm256_sub_epi16(_mm256_and_si256(fast_path_words(one, other), checked), least)
        };
        let (front, back) = (excess(pairs[0], pairs[1]), excess(pairs[2], pairs[3]));
        if !is_zero(_mm256_subs_epu16(_mm256_max_epu16(front, back), slack)) {
            break;
        }
        extra_bytes = _mm256_add_epi64(extra_bytes, _mm256_add_epi64(front, back));
        for (index, pair) in pairs.into_iter().enumerate() {
            let pointers =
                _mm256_or_si256(_mm256_shuffle_epi8(_mm256_add_epi64(pair, skip), swap), lkey);
            // SAFETY: both have room for all packets, and a handle is as long as a segment.
            unsafe {
                _mm256_storeu_si256(out.byte_add(at).add(index), pointers);
                _mm256_storeu_si256(keep.byte_add(at).add(index), pair);
            }
        }
        at += 2 * GROUP * HANDLE;
    }
    let (packets, extra_bytes) = (at / HANDLE, add_words(extra_bytes) >> u32::BITS);
    let bytes = extra_bytes + packets * usize::from(empw.min_len());
    Processed { packets, bytes, has_metadata: false }
}

/// # Safety
///
/// There are four words at `words`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn interleaved(words: *const __m256i) -> __m256i {
    // SAFETY: the caller's promise.
    _mm256_permute4x64_epi64::<INTERLEAVE>(unsafe { _mm256_loadu_si256(words) })
}

#[inline]
#[target_feature(enable = "avx2")]
fn is_zero(vector: __m256i) -> bool {
    _mm256_testz_si256(vector, vector) != 0
}

#[inline]
#[target_feature(enable = "avx2")]
fn both_lanes(lane: __m128i) -> __m256i {
    _mm256_broadcastsi128_si256(lane)
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_words(words: __m256i) -> usize {
    let halves = _mm_add_epi64(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
    _mm_cvtsi128_si64(_mm_add_epi64(halves, _mm_unpackhi_epi64(halves, halves))) as usize
}
