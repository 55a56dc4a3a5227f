//! The groups of [`Vector`](super::Vector)'s loops, in NEON. A vector holds one handle, or the same
//! word of two.

use std::arch::aarch64::*;
use std::array;

use cxpmd_mem::barrier;
use cxpmd_mem::raw::{Handle, fast_path_word, flag};

use super::portable::{STRIPPED, TAIL_FLOW_TAG, TAIL_OFFSET, tail_of};
use super::vector::GROUP;
use super::{ByteCountCheck, EMPW_FLAGS, EmpwFilter, Like, MiniCqe, Processed};
use crate::rings::{Cqe, Segment};

/// A table index that gives a zero byte.
const Z: u8 = !0;

/// Makes handles from hashes and byte counts, and sums the lengths.
struct Handles {
    stride_bits: uint64x2_t,
    limits: uint16x8_t,
    /// The low half of each word has a sum of lengths.
    lengths: uint64x2_t,
}

impl Handles {
    #[inline]
    #[target_feature(enable = "neon")]
    fn new(check: ByteCountCheck) -> Self {
        Self {
            stride_bits: vdupq_n_u64(check.stride_bits.into()),
            limits: quarters(!0 << 32 | u64::from(check.max_len)),
            lengths: vdupq_n_u64(0),
        }
    }

    /// Turns two byte counts, each with a hash above it, into the second words of their handles,
    /// without the flags. The result is valid only if [`Self::all_fit`].
    #[inline]
    #[target_feature(enable = "neon")]
    fn fields(&self, counts_and_hashes: uint64x2_t) -> uint64x2_t {
        veorq_u64(counts_and_hashes, self.stride_bits)
    }

    /// [`ByteCountCheck::len`] for several at once. No hash can be above its limit.
    #[inline]
    #[target_feature(enable = "neon")]
    fn all_fit<const PAIRS: usize>(&self, fields: [uint64x2_t; PAIRS]) -> bool {
        are_within(
            array::from_fn::<_, PAIRS, _>(|at| vreinterpretq_u16_u64(fields[at])),
            self.limits,
        )
    }

    /// # Safety
    ///
    /// `buffers` has two addresses, and `out` room for their handles.
    #[inline]
    #[target_feature(enable = "neon")]
    unsafe fn write(
        &mut self,
        fields: uint64x2_t,
        flags: uint64x2_t,
        buffers: *const u64,
        out: *mut Handle,
    ) {
        self.lengths = vaddq_u64(self.lengths, fields);
        // SAFETY: the caller's promise.
        unsafe {
            vst2q_u64(out.cast(), uint64x2x2_t(vld1q_u64(buffers), vorrq_u64(fields, flags)))
        };
    }

    /// The sum fits 32 bits: a whole ring of the longest frames is less than 4 GiB.
    #[inline]
    #[target_feature(enable = "neon")]
    fn done(&self, packets: usize) -> Processed {
        Processed { packets, bytes: vaddvq_u64(self.lengths) as u32 as usize, has_metadata: false }
    }
}

/// One barrier serves a group, where the portable loop has one for each CQE.
///
/// # Safety
///
/// As for [`super::Kernels::receive`].
#[inline]
#[target_feature(enable = "neon")]
pub(super) unsafe fn receive_groups(
    first: Cqe,
    kind: u8,
    buffers: &[u64],
    check: ByteCountCheck,
    out: *mut Handle,
) -> Processed {
    // From a CQE's first 48 bytes to the byte count and the hash, and the flags where a handle's
    // second word has them.
    let pick = table([47, 46, 45, 44, 15, 14, 13, 12, Z, Z, 28, 29, Z, Z, Z, Z]);
    let card_flags = vdupq_n_u64(u64::from(flag::FROM_CQE) << 16);
    let (mut handles, mut packets) = (Handles::new(check), 0);
    // The OR of all tails and of all flags.
    let (mut all_tails, mut all_flags) = (0, vdupq_n_u64(0));

    for group in buffers.as_chunks::<GROUP>().0 {
        // SAFETY: the ring has an entry for each buffer.
        let cqe = |index| unsafe { first.add(packets + index) };
        // An aligned load of eight bytes is atomic, so each flow tag is as new as its owner bit.
        let differs = |index| u64::from_le(cqe(index).load(TAIL_OFFSET)) ^ tail_of(kind);
        let any = differs(0) | differs(1) | differs(2) | differs(3);
        if any & tail_of(Cqe::KIND) != 0 {
            break;
        }
        // Only now is the rest of each entry known to be whole.
        barrier::from_device();
        let picked = |index| {
            // SAFETY: the bytes lie in an entry that the card has finished with.
            let bytes = unsafe { vld1q_u8_x3(cqe(index).as_ptr()) };
            vreinterpretq_u64_u8(vqtbl3q_u8(bytes, pick))
        };
        let (a, b, c, d) = (picked(0), picked(1), picked(2), picked(3));
        let fields = [handles.fields(vzip1q_u64(a, b)), handles.fields(vzip1q_u64(c, d))];
        let flags = [vzip2q_u64(a, b), vzip2q_u64(c, d)];
        if !handles.all_fit(fields) {
            break;
        }
        all_tails |= any;
        for pair in 0..GROUP / 2 {
            all_flags = vorrq_u64(all_flags, flags[pair]);
            let (flags, buffers) = (vandq_u64(flags[pair], card_flags), group[2 * pair..].as_ptr());
            // SAFETY: `out` has room for a handle for each buffer.
            unsafe { handles.write(fields[pair], flags, buffers, out.add(packets + 2 * pair)) };
        }
        packets += GROUP;
    }
    let all_flags = (vgetq_lane_u64::<0>(all_flags) | vgetq_lane_u64::<1>(all_flags)) >> 16;
    let has_metadata = all_tails & TAIL_FLOW_TAG | all_flags & u64::from(STRIPPED) != 0;
    Processed { has_metadata, ..handles.done(packets) }
}

/// # Safety
///
/// As for [`super::Kernels::expand`].
#[inline]
#[target_feature(enable = "neon")]
pub(super) unsafe fn expand_groups(
    minis: *const MiniCqe,
    flags: u16,
    buffers: &[u64],
    check: ByteCountCheck,
    out: *mut Handle,
) -> Processed {
    let flags = vdupq_n_u64(u64::from(flags) << 16);
    let (mut handles, mut packets) = (Handles::new(check), 0);
    for group in buffers.as_chunks::<{ 2 * GROUP }>().0 {
        let fields: [_; GROUP] = array::from_fn(|pair| {
            // SAFETY: there is a mini CQE for each buffer.
            let minis = unsafe { vld1q_u8(minis.add(packets + 2 * pair).cast()) };
            handles.fields(vreinterpretq_u64_u8(vrev64q_u8(minis)))
        });
        if !handles.all_fit(fields) {
            break;
        }
        for (pair, fields) in fields.into_iter().enumerate() {
            let buffers = group[2 * pair..].as_ptr();
            // SAFETY: `out` has room for a handle for each buffer.
            unsafe { handles.write(fields, flags, buffers, out.add(packets + 2 * pair)) };
        }
        packets += 2 * GROUP;
    }
    handles.done(packets)
}

/// # Safety
///
/// As for [`super::Kernels::post`].
#[inline]
#[target_feature(enable = "neon")]
pub(super) unsafe fn post_groups(groups: &[[u64; GROUP]], len: u16, lkey: u32, out: *mut Segment) {
    let front = vdupq_n_u64(Segment::data(len.into(), lkey, 0).0[0]);
    // Big-endian, without the pool's number.
    let swap = table([Z, Z, 5, 4, 3, 2, 1, 0, Z, Z, 13, 12, 11, 10, 9, 8]);
    for (index, group) in groups.iter().enumerate() {
        for at in [0, 2] {
            // SAFETY: a group has two addresses from `at` on, and `out` room for their descriptors.
            unsafe {
                let addresses = shuffle(vld1q_u64(group[at..].as_ptr()), swap);
                vst2q_u64(out.add(index * GROUP + at).cast(), uint64x2x2_t(front, addresses));
            }
        }
    }
}

/// # Safety
///
/// As for [`super::Kernels::write_data_segments`].
#[inline]
#[target_feature(enable = "neon")]
pub(super) unsafe fn data_segment_groups(
    packets: &[Handle],
    empw: &EmpwFilter,
    like: Like,
    out: *mut Segment,
    keep: *mut Handle,
) -> Processed {
    // `EmpwFilter::admits` in 16-bit lanes: each field minus its least value must be within its
    // slack, which is zero for the pool and the flags.
    let checked = quarters(fast_path_word(!0, !0, EMPW_FLAGS));
    let least = quarters(fast_path_word(empw.pool(), empw.min_len(), like.wanted));
    let slack = quarters(fast_path_word(0, empw.plain.slack as u16, 0));
    let fast_path_words = table([4, 5, 6, 7, 8, 9, 10, 11, 20, 21, 22, 23, 24, 25, 26, 27]);
    // From a handle to a big-endian length, no key, and the address without the pool's number.
    let swap = table([Z, Z, 9, 8, Z, Z, Z, Z, Z, Z, 5, 4, 3, 2, 1, 0]);
    let words = |low, high| vcombine_u64(vcreate_u64(low), vcreate_u64(high));
    let lkey = words(empw.lkey, 0);
    let skip = words(like.skip.into(), u64::from(like.skip).wrapping_neg());
    let (mut extra_bytes, mut count) = (vdupq_n_u64(0), 0);

    for group in packets.as_chunks::<{ 2 * GROUP }>().0 {
        // SAFETY: a handle is sixteen bytes with no padding.
        let load = |at: usize| unsafe { vld1q_u8(group[at..].as_ptr().cast()) };
        let handles: [_; 2 * GROUP] = array::from_fn(load);
        let excess: [_; GROUP] = array::from_fn(|pair| {
            let pair = uint8x16x2_t(handles[2 * pair], handles[2 * pair + 1]);
            let fields = vreinterpretq_u16_u8(vqtbl2q_u8(pair, fast_path_words));
            vsubq_u16(vandq_u16(fields, checked), least)
        });
        if !are_within(excess, slack) {
            break;
        }
        for pair in excess {
            extra_bytes = vaddq_u64(extra_bytes, vreinterpretq_u64_u16(pair));
        }
        for (index, handle) in handles.into_iter().enumerate() {
            let handle = vreinterpretq_u64_u8(handle);
            let pointer = vorrq_u64(shuffle(vaddq_u64(handle, skip), swap), lkey);
            // SAFETY: both have room for all packets.
            unsafe {
                vst1q_u64(out.add(count + index).cast(), pointer);
                vst1q_u64(keep.add(count + index).cast(), handle);
            }
        }
        count += 2 * GROUP;
    }
    let extra_bytes = (vaddvq_u64(extra_bytes) >> u32::BITS) as usize;
    let bytes = extra_bytes + count * usize::from(empw.min_len());
    Processed { packets: count, bytes, has_metadata: false }
}

/// Whether no lane of any of `values` is above that of `limits`.
#[inline]
#[target_feature(enable = "neon")]
fn are_within<const COUNT: usize>(values: [uint16x8_t; COUNT], limits: uint16x8_t) -> bool {
    let most = values.into_iter().fold(values[0], |most, value| vmaxq_u16(most, value));
    // Narrowing takes fewer cycles than a maximum across the lanes.
    vget_lane_u64::<0>(vreinterpret_u64_u8(vmovn_u16(vcgtq_u16(most, limits)))) == 0
}

/// `word` twice, in 16-bit lanes.
#[inline]
#[target_feature(enable = "neon")]
fn quarters(word: u64) -> uint16x8_t {
    vreinterpretq_u16_u64(vdupq_n_u64(word))
}

#[inline]
#[target_feature(enable = "neon")]
fn table(indices: [u8; 16]) -> uint8x16_t {
    // SAFETY: the array is a vector long.
    unsafe { vld1q_u8(indices.as_ptr()) }
}

#[inline]
#[target_feature(enable = "neon")]
fn shuffle(words: uint64x2_t, table: uint8x16_t) -> uint64x2_t {
    vreinterpretq_u64_u8(vqtbl1q_u8(vreinterpretq_u8_u64(words), table))
}
