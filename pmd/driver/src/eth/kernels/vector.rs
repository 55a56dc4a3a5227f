//! The inner loops in AVX2 or NEON. Each `*_groups` function handles four or eight packets at a
//! time, and stops at the first group that is short or has a packet that needs more. The portable
//! loop does the rest.

use std::mem::{MaybeUninit, offset_of};

use cxpmd_mem::raw::{self, ADDRESS_BITS, Handle};
use cxpmd_prm::{cqe64, mini_cqe8};

use super::groups::{data_segment_groups, expand_groups, post_groups, receive_groups};
use super::portable::FLAGS_OFFSET;
use super::{ByteCountCheck, EmpwFilter, Kernels, Like, MiniCqe, Portable, Processed};
use crate::rings::{Cqe, Segment};

pub(super) const GROUP: usize = 4;

// The shuffles of both instruction sets rely on these places. All that a handle needs from a CQE is
// in the last word of each quarter.
const _: () = {
    assert!(cqe64::RSS_HASH_RESULT.byte() == 12 && FLAGS_OFFSET == 28);
    assert!(cqe64::BYTE_CNT.byte() == 44 && cqe64::OWNER.byte() == 63);
    assert!(mini_cqe8::RX_HASH_RESULT.byte() == 0 && mini_cqe8::BYTE_CNT.byte() == 4);
    assert!(offset_of!(Handle, len) == 8 && offset_of!(Handle, flags) == 10);
    assert!(offset_of!(Handle, hash) == 12 && ADDRESS_BITS == 48);
};

pub(in crate::eth) struct Vector;

impl Kernels for Vector {
    #[inline(never)]
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2,movbe"))]
    unsafe fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    unsafe fn free(packets: &[Handle]) {
        cfg_select! {
            // SAFETY: the caller's promises.
            target_arch = "x86_64" => unsafe { raw::free_avx2(packets) },
            // SAFETY: as above. Every Arm CPU has NEON, so the compiler uses it for this loop.
            _ => unsafe { raw::free_portable(packets) },
        }
    }

    #[inline(always)]
    unsafe fn receive(
        first: Cqe,
        kind: u8,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed {
        // SAFETY: the caller's promises, for the groups and then for what follows them.
        unsafe {
            let groups = receive_groups(first, kind, buffers, check, out.as_mut_ptr().cast());
            let next = groups.packets;
            if next == buffers.len() {
                return groups;
            }
            let (buffers, out) = (buffers.get_unchecked(next..), out.get_unchecked_mut(next..));
            sum(groups, Portable::receive(first.add(next), kind, buffers, check, out))
        }
    }

    #[inline(always)]
    unsafe fn expand(
        minis: &[MiniCqe],
        flags: u16,
        buffers: &[u64],
        check: ByteCountCheck,
        out: &mut [MaybeUninit<Handle>],
    ) -> Processed {
        // SAFETY: the caller's promises, for the groups and then for what follows them.
        unsafe {
            let groups =
                expand_groups(minis.as_ptr(), flags, buffers, check, out.as_mut_ptr().cast());
            let next = groups.packets;
            if next == buffers.len() {
                return groups;
            }
            let (buffers, out) = (buffers.get_unchecked(next..), out.get_unchecked_mut(next..));
            sum(groups, Portable::expand(minis.get_unchecked(next..), flags, buffers, check, out))
        }
    }

    #[inline(always)]
    unsafe fn post(buffers: &[u64], len: u16, lkey: u32, out: *mut Segment) {
        let (groups, rest) = buffers.as_chunks();
        // SAFETY: the caller's promises, for the groups and then for what follows them.
        unsafe {
            post_groups(groups, len, lkey, out.cast());
            Portable::post(rest, len, lkey, out.add(groups.len() * GROUP));
        }
    }

    #[inline(always)]
    unsafe fn write_data_segments(
        packets: &[Handle],
        empw: &EmpwFilter,
        like: Like,
        out: *mut Segment,
        keep: &mut [Handle],
    ) -> Processed {
        // SAFETY: the caller's promises, for the groups and then for what follows them.
        unsafe {
            let kept = keep.as_mut_ptr().cast();
            let groups = data_segment_groups(packets, empw, like, out.cast(), kept);
            let next = groups.packets;
            if next == packets.len() {
                return groups;
            }
            let (packets, keep) = (packets.get_unchecked(next..), keep.get_unchecked_mut(next..));
            sum(groups, Portable::write_data_segments(packets, empw, like, out.add(next), keep))
        }
    }
}

#[inline(always)]
fn sum(one: Processed, other: Processed) -> Processed {
    Processed {
        packets: one.packets + other.packets,
        bytes: one.bytes + other.bytes,
        has_metadata: one.has_metadata | other.has_metadata,
    }
}
