//! The UMR WQEs that bind and invalidate a memory window, as libmlx5 writes them for one of type 1.
//!
//! After the control segment come the UMR control segment, an mkey context, and for a bind one
//! block of KLM entries. A KLM entry has the layout of a data segment.

use cxpmd_prm::{
    MkeyMask, SEND_WQE_DS, UMR_FLEX_ALIGNMENT, UmrFlag, klm, mkc, wqe_data_seg,
    wqe_umr_ctrl_seg as control,
};

use crate::rdma::{Access, Remote};
use crate::rings::Segment;

/// How many ranges a window joins.
pub(super) const KLM_ENTRIES: usize = UMR_FLEX_ALIGNMENT / klm::BYTES;
const HEAD_BYTES: usize = control::BYTES + mkc::BYTES;
const HEAD_SEGMENTS: usize = HEAD_BYTES / SEND_WQE_DS;
/// The segments of a bind, after its control segment.
pub(super) const BIND_SEGMENTS: usize = HEAD_SEGMENTS + KLM_ENTRIES;

const _: () = assert!(
    klm::KEY.word() == wqe_data_seg::LKEY.word() && klm::VA.word() == wqe_data_seg::ADDR.word()
);

/// Makes the key `remote`, over `entries`. Unused entries are zero. If not `may_set_atomic`, the
/// key's atomic right is left off, since some firmware refuses a UMR that names it.
#[inline(always)]
pub(super) fn bind(
    remote: Remote,
    access: Access,
    may_set_atomic: bool,
    entries: [Segment; KLM_ENTRIES],
) -> [Segment; BIND_SEGMENTS] {
    let range = MkeyMask::LEN.0 | MkeyMask::START_ADDR.0;
    let rights = MkeyMask::LW.0 | MkeyMask::RR.0 | MkeyMask::RW.0;
    let atomic = if may_set_atomic { MkeyMask::A.0 } else { 0 };
    let mut bytes = head(remote.key(), range | rights | atomic);
    control::XLT_OCTOWORDS.set(&mut bytes, KLM_ENTRIES as u64);
    let context = &mut bytes[control::BYTES..];
    mkc::START_ADDR.set(context, remote.address());
    mkc::LEN.set(context, remote.len());
    mkc::RR.set(context, access.read);
    mkc::RW.set(context, access.write);
    mkc::A.set(context, access.atomic);
    let mut body = segments(bytes);
    body[HEAD_SEGMENTS..].copy_from_slice(&entries);
    body
}

/// Frees the key.
#[inline(always)]
pub(super) fn invalidate(rkey: u32) -> [Segment; HEAD_SEGMENTS] {
    let mut bytes = head(rkey, 0);
    mkc::FREE.set(&mut bytes[control::BYTES..], true);
    segments(bytes)
}

/// Both change whether the key is free, its low byte, and the fields in `mask`.
#[inline(always)]
fn head(rkey: u32, mask: u64) -> [u8; HEAD_BYTES] {
    let mut bytes = [0; HEAD_BYTES];
    control::FLAGS.set(&mut bytes, UmrFlag::INLINE.0 | UmrFlag::TRANSLATION_OFFSET_EN.0);
    control::MKEY_MASK.set(&mut bytes, MkeyMask::FREE.0 | MkeyMask::KEY.0 | mask);
    let context = &mut bytes[control::BYTES..];
    mkc::QPN.set(context, mkc::QPN.max());
    mkc::MKEY_7_0.set(context, rkey as u8);
    bytes
}

/// Segments after the head are zero.
#[inline(always)]
fn segments<const LEN: usize>(bytes: [u8; HEAD_BYTES]) -> [Segment; LEN] {
    let mut segments = [Segment::default(); LEN];
    for (segment, &chunk) in segments.iter_mut().zip(bytes.as_chunks().0) {
        *segment = Segment::from_bytes(chunk);
    }
    segments
}
