//! Copying short packets into a multi-packet WQE. It is plain code, which takes on the vector
//! width of the function that it is inlined in.

use cxpmd_mem::raw::Handle;
use cxpmd_prm::{SEND_WQE_DS, wqe_inline_seg};

use super::{Done, SESSION_FLAGS, Session};
use crate::rings::Segment;

/// Shorter packets go by pointer. DPDK never inlines one of 18 bytes or less either.
pub(in crate::eth) const MIN_INLINE_LEN: usize = size_of::<Piece>();

type Piece = [u8; 32];

/// As [`Kernels::point_to`](super::Kernels::point_to), but packets of up to `inline_len` bytes
/// are copied, and it stops at `room` segments. Also returns how many segments it wrote.
///
/// # Safety
///
/// The caller owns `packets`, `keep` is as long, and `out` has `room` segments. `inline_len` is at
/// least [`MIN_INLINE_LEN`], and lengths from there to it fit `session`.
#[inline(always)]
pub(in crate::eth) unsafe fn inline(
    packets: &[Handle],
    session: &Session,
    checksums: u16,
    inline_len: usize,
    (out, room): (*mut Segment, usize),
    keep: &mut [Handle],
) -> (Done, usize) {
    let (least, slack) = (session.pool_and(MIN_INLINE_LEN as u16), inline_len - MIN_INLINE_LEN);
    let (mut next, end) = (out, out.wrapping_add(room));
    let (mut left, mut kept, mut bytes) = (packets, keep.as_mut_ptr(), 0);
    while let [packet, rest @ ..] = left {
        let is_short = packet.pool_and_len().wrapping_sub(least) as usize <= slack
            && packet.flags & SESSION_FLAGS == checksums;
        let len = usize::from(packet.len);
        // SAFETY: the caller's promises, and nothing is written from `end` on.
        unsafe {
            if is_short {
                let after = next.wrapping_add((wqe_inline_seg::BYTES + len).div_ceil(SEND_WQE_DS));
                if after > end {
                    break;
                }
                write_inline(next.cast(), packet.pointer(), len);
                next = after;
            } else if next < end && session.admits(packet, checksums) {
                next.write(session.pointer_to(packet));
                next = next.add(1);
            } else {
                break;
            }
            kept.copy_from_nonoverlapping(packet, 1);
            kept = kept.add(1);
        }
        (left, bytes) = (rest, bytes + len);
    }
    // SAFETY: `next` has moved forward from `out`, within the WQE.
    (Done { packets: packets.len() - left.len(), bytes }, unsafe { next.offset_from_unsigned(out) })
}

/// # Safety
///
/// `from` has `len` bytes, which are at least a piece, and `out` has room for them and a header.
#[inline(always)]
unsafe fn write_inline(out: *mut u8, from: *const u8, len: usize) {
    let header = wqe_inline_seg::INLINE.in_word(1) | len as u32;
    // SAFETY: the caller's promise. Pieces overlap, so that none ends past the packet.
    unsafe {
        out.cast::<u32>().write(header.to_be());
        let to = out.add(wqe_inline_seg::BYTES);
        let copy = |at| to.add(at).cast::<Piece>().write(from.add(at).cast::<Piece>().read());
        copy(0);
        let mut at = len - size_of::<Piece>();
        copy(at);
        while at > size_of::<Piece>() {
            at -= size_of::<Piece>();
            copy(at);
            // Keeps the compiler from preparing an unrolled loop, which few packets would reach.
            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Release);
        }
    }
}
