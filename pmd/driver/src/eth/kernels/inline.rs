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
/// The caller owns `packets`, and `out` has `room` segments. `inline_len` is at least
/// [`MIN_INLINE_LEN`], and lengths from there to it fit `session`.
#[inline(always)]
pub(in crate::eth) unsafe fn inline(
    packets: &[Handle],
    session: &Session,
    checksums: u16,
    inline_len: usize,
    (out, room): (*mut Segment, usize),
    keep: &mut [Handle],
) -> (Done, usize) {
    // With the flags above the length, one comparison checks both.
    let both = |flags: u16, len: u16| usize::from(flags) << 16 | usize::from(len);
    let least = both(checksums, MIN_INLINE_LEN as u16);
    let (mut done, mut used, room) = (Done::default(), 0, room * SEND_WQE_DS);
    for (packet, kept) in packets.iter().zip(keep) {
        let len = usize::from(packet.len);
        let excess = (both(packet.flags, packet.len) & both(SESSION_FLAGS, !0)).wrapping_sub(least);
        let is_short = excess <= inline_len - MIN_INLINE_LEN && packet.pool() == session.pool;
        let end = (used + wqe_inline_seg::BYTES + len + SEND_WQE_DS - 1) & !(SEND_WQE_DS - 1);
        if is_short && end <= room {
            // SAFETY: the segments up to `end` are inside `room`, and the packet is the caller's.
            unsafe { write_inline(out.byte_add(used).cast(), packet.pointer(), len) };
            used = end;
        } else {
            std::hint::cold_path();
            // A short packet waits for the next WQE, unless even this empty one is too small.
            if (is_short && used > 0) || used == room || !session.admits(*packet, checksums) {
                break;
            }
            // SAFETY: at least one segment is left.
            unsafe { out.byte_add(used).write(session.pointer_to(*packet)) };
            used += SEND_WQE_DS;
        }
        *kept = *packet;
        done.packets += 1;
        done.bytes += len;
    }
    (done, used / SEND_WQE_DS)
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
        copy(len - size_of::<Piece>());
        if len > 2 * size_of::<Piece>() {
            (1..(len - 1) / size_of::<Piece>()).for_each(|piece| copy(piece * size_of::<Piece>()));
        }
    }
}
