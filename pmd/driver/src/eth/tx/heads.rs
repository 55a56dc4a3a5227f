//! The start of a SEND WQE: its Ethernet segment, with a VLAN tag or an inlined L2 header.

use cxpmd_prm::{InlineMode, SEND_WQE_DS, wqe_eth_seg};

use super::ethernet_segment;
use super::headers::{self, ADDRESSES_LEN, ETHERNET_LEN, MIN_INLINE, VLAN_TAG_LEN};
use super::single::INLINE_START;
use crate::eth::formats::HEAD_SEGMENTS;
use crate::rings::Segment;

/// The Ethernet segment with [`MIN_INLINE`] bytes inlined, which fill the next segment too.
type Inlined = [u8; 2 * SEND_WQE_DS];

const _: () = assert!(INLINE_START + MIN_INLINE == size_of::<Inlined>());

/// What a queue does about L2 headers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HeadMode {
    /// A tag to insert is inlined, inside a copy of the header.
    TagInlined,
    /// The card inserts tags.
    TagByCard,
    /// Every WQE has the L2 header inlined, as a ConnectX-4 Lx needs.
    L2Inlined,
}

impl HeadMode {
    /// `None` if the card wants more than L2 inlined, for which headers must be parsed.
    pub fn new(inline_mode: InlineMode, card_inserts_tags: bool) -> Option<Self> {
        match inline_mode {
            InlineMode::NONE if card_inserts_tags => Some(Self::TagByCard),
            InlineMode::NONE => Some(Self::TagInlined),
            InlineMode::L2 => Some(Self::L2Inlined),
            _ => None,
        }
    }

    /// How many of a packet's first bytes [`write`] inlines.
    #[inline(always)]
    pub fn inlined_len(self, is_tagged: bool) -> usize {
        match (self, is_tagged) {
            (Self::L2Inlined, false) => MIN_INLINE,
            (Self::L2Inlined | Self::TagInlined, true) => ETHERNET_LEN,
            _ => 0,
        }
    }
}

/// Writes what follows the control segment, for a frame with this `start`, and returns the WQE's
/// segments so far. `None` if its L2 header must be inlined, and is too long for that.
///
/// # Safety
///
/// `wqe` is a free block.
#[inline(always)]
pub(super) unsafe fn write(
    wqe: *mut Segment,
    mode: HeadMode,
    checksums: u16,
    tag: Option<u16>,
    start: &[u8; MIN_INLINE],
) -> Option<usize> {
    if mode.inlined_len(tag.is_some()) == 0 {
        // SAFETY: the caller's promise.
        unsafe { write_bare(wqe, checksums, tag) };
        return Some(HEAD_SEGMENTS);
    }
    // SAFETY: the caller's promise, and the card reads no block that is free.
    let out = unsafe {
        wqe.add(1)
            .write(ending_in(checksums, wqe_eth_seg::INLINE_HDR_SZ.in_word(MIN_INLINE as u32)));
        &mut *wqe.add(1).cast::<Inlined>()
    };
    let header: &mut [u8; MIN_INLINE] = out.last_chunk_mut()?;
    if let Some(tci) = tag {
        // One wide copy, whose end the tag then replaces.
        header[..SEND_WQE_DS].copy_from_slice(&start[..SEND_WQE_DS]);
        let rest = &mut header[ADDRESSES_LEN..];
        rest[..VLAN_TAG_LEN].copy_from_slice(&headers::vlan_tag(tci));
        rest[VLAN_TAG_LEN..].copy_from_slice(&start[ADDRESSES_LEN..ETHERNET_LEN]);
    } else {
        *header = *start;
    }
    let is_whole = mode != HeadMode::L2Inlined || headers::holds_l2(header);
    is_whole.then_some(HEAD_SEGMENTS + 1)
}

/// Writes an Ethernet segment with nothing inlined, which has the card insert any `tag`.
///
/// # Safety
///
/// `wqe` is a free block.
#[inline(always)]
pub(super) unsafe fn write_bare(wqe: *mut Segment, checksums: u16, tag: Option<u16>) {
    let request = tag.map_or(0, |tci| wqe_eth_seg::INSERT_VLAN.in_word(1) | u32::from(tci));
    // SAFETY: the caller's promise.
    unsafe { wqe.add(1).write(ending_in(checksums, request)) };
}

/// The Ethernet segment for an inlined header of `len` bytes, which holds the `first` two.
#[inline(always)]
pub(super) fn before_header(checksums: u16, len: usize, first: [u8; 2]) -> Segment {
    let size = wqe_eth_seg::INLINE_HDR_SZ.in_word(len as u32);
    ending_in(checksums, size | u32::from(u16::from_be_bytes(first)))
}

/// An Ethernet segment whose last word either starts an inlined header or asks for a tag.
#[inline(always)]
fn ending_in(checksums: u16, last: u32) -> Segment {
    const _: () =
        assert!(wqe_eth_seg::INLINE_HDR_SZ.word() == 12 && wqe_eth_seg::INSERT_VLAN.word() == 12);
    let Segment([front, _]) = ethernet_segment(checksums);
    Segment([front, u64::from(last).to_be()])
}
