//! Inlining short packets in an eMPW. It uses no intrinsics: its copies are as wide as the target
//! features of its caller allow.

use cxpmd_mem::raw::Handle;
use cxpmd_prm::{SEND_WQE_DS, wqe_inline_seg};

use super::{EMPW_FLAGS, EmpwFilter, LengthFilter};
use crate::rings::{Segment, keep_loop_rolled};

/// Shorter packets go by pointer. DPDK never inlines one of 18 bytes or less either.
pub(in crate::eth) const MIN_INLINE_LEN: usize = size_of::<Piece>();

type Piece = [u8; 32];

/// Fills one eMPW after another: short packets are copied in, and longer ones get a data segment.
pub(in crate::eth) struct Inliner<'a> {
    left: &'a [Handle],
    empw: &'a EmpwFilter,
    checksums: u16,
    /// Which packets are copied.
    copied: LengthFilter,
    bytes: usize,
    has_pointers: bool,
}

impl<'a> Inliner<'a> {
    /// It stops at a packet that `empw` does not admit with these `checksums`. `inline_len` is at
    /// least [`MIN_INLINE_LEN`], and `empw` admits all lengths between the two.
    #[inline(always)]
    pub fn new(
        packets: &'a [Handle],
        empw: &'a EmpwFilter,
        checksums: u16,
        inline_len: usize,
    ) -> Self {
        let copied =
            LengthFilter::new(empw.pool(), MIN_INLINE_LEN..=inline_len, EMPW_FLAGS, checksums);
        Self { left: packets, empw, checksums, copied, bytes: 0, has_pointers: false }
    }

    /// How many packets it has yet to write.
    #[inline(always)]
    pub fn left(&self) -> usize {
        self.left.len()
    }

    /// The bytes of those that it has written.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether any of them got a data segment, so that the card will read its buffer.
    #[inline(always)]
    pub fn has_pointers(&self) -> bool {
        self.has_pointers
    }

    /// Writes the next packets to up to `room` segments, and returns how many it has used.
    ///
    /// # Safety
    ///
    /// The caller owns the packets, and `out` has `room` segments.
    #[inline(always)]
    pub unsafe fn fill(&mut self, out: *mut Segment, room: usize) -> usize {
        let (mut next, end) = (out, out.wrapping_add(room));
        while let [packet, rest @ ..] = self.left {
            // SAFETY: the caller's promises, and nothing is written from `end` on.
            unsafe {
                if let Some(len) = self.copied.len(packet) {
                    let padded =
                        (wqe_inline_seg::BYTES + len + SEND_WQE_DS - 1) & !(SEND_WQE_DS - 1);
                    if next.wrapping_byte_add(padded) > end {
                        break;
                    }
                    write_inline(next.cast(), packet.pointer(), len);
                    (next, self.bytes) = (next.byte_add(padded), self.bytes + len);
                } else if next < end && self.empw.admits(packet, self.checksums) {
                    next.write(self.empw.data_segment(packet));
                    (next, self.has_pointers) = (next.add(1), true);
                    self.bytes += usize::from(packet.len);
                } else {
                    break;
                }
            }
            self.left = rest;
        }
        // SAFETY: `next` has moved forward from `out`, within the WQE.
        unsafe { next.offset_from_unsigned(out) }
    }
}

/// # Safety
///
/// `from` has `len` bytes, which are at least a piece, and `out` has room for them and a header.
#[inline(always)]
unsafe fn write_inline(out: *mut u8, from: *const u8, len: usize) {
    let header = wqe_inline_seg::INLINE.in_word(1) + len as u32;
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
            keep_loop_rolled();
        }
    }
}
