//! Operations on a whole frame, across its segments and shared bytes.
//!
//! A chain keeps neither its length nor its last segment, since [`Packet::next_mut`] lets a caller
//! change any segment. So these walk the chain, which for most packets is one test of a flag.

use std::iter;

use super::{NoRoom, Packet, SharedPacket, check_room, shared};
use crate::raw::{Handle, flag};

impl Packet {
    /// The length of the frame, over all segments.
    #[doc(alias("rte_pktmbuf_pkt_len", "pkt_len"))]
    #[inline]
    pub fn len(&self) -> usize {
        if self.has(flag::MORE_PARTS) { self.len_of_chain() } else { self.0.len.into() }
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that [`Packet::append`] can add: the tailroom of the last segment. It is 0 if the
    /// frame ends in shared bytes.
    #[doc(alias = "rte_pktmbuf_tailroom")]
    #[inline]
    pub fn tailroom(&self) -> usize {
        let last = self.links().last().unwrap_or(self);
        if last.has(flag::ATTACHED) { 0 } else { last.own_tailroom() }
    }

    /// Grows the last segment, and returns the new bytes. They are not zeroed.
    #[doc(alias = "rte_pktmbuf_append")]
    #[inline]
    pub fn append(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        let last = self.last_mut();
        if last.has(flag::ATTACHED) {
            check_room(len, 0)?;
        }
        last.append_own(len)
    }

    /// Shortens the frame to `len` bytes, if it is longer, and frees the segments past them.
    /// DPDK's `rte_pktmbuf_trim` takes the bytes to remove; this takes the bytes to keep.
    #[doc(alias = "rte_pktmbuf_trim")]
    pub fn truncate(&mut self, mut len: usize) {
        let mut segment = self;
        while len > segment.span() {
            len -= segment.span();
            let Some(next) = segment.next_mut() else { return };
            segment = next;
        }
        let own_len = len.min(segment.data().len());
        segment.0.len = own_len as u16;
        segment.narrow_attached(0..len - own_len);
        drop(segment.unchain());
    }

    /// Adds the segments of `tail` after this packet's, without copying. The first segment's
    /// metadata and offload requests apply to the whole frame.
    #[doc(alias = "rte_pktmbuf_chain")]
    #[inline]
    pub fn chain(&mut self, tail: Packet) {
        self.last_mut().link(tail);
    }

    /// The `scratch.len()` bytes at `offset` in the frame, or `None` if it ends before them. They are
    /// copied to `scratch` only if they lie in more than one segment.
    #[doc(alias = "rte_pktmbuf_read")]
    #[inline]
    pub fn read<'a>(&'a self, offset: usize, scratch: &'a mut [u8]) -> Option<&'a [u8]> {
        let in_first = self.data().get(offset..).and_then(|rest| rest.get(..scratch.len()));
        in_first.or_else(|| read(self.segments(), offset, scratch))
    }

    /// The frame's first `len` bytes, to read or change. Any that lie in later segments, or are
    /// shared, are first copied to the end of the first segment.
    ///
    /// # Errors
    ///
    /// If the frame is shorter, or the first segment lacks the tailroom.
    #[doc(alias("rte_pktmbuf_linearize", "pskb_may_pull"))]
    #[inline]
    pub fn pull_up(&mut self, len: usize) -> Result<&mut [u8], NoRoom> {
        if len > self.data().len() {
            self.pull_up_across_segments(len)?;
        }
        Ok(&mut self.data_mut()[..len])
    }

    /// Copies the frame's first bytes to `out`, across segments, and returns how many.
    #[doc(alias = "rte_pktmbuf_read")]
    pub fn copy_to(&self, out: &mut [u8]) -> usize {
        copy_out(self.segments(), 0, out)
    }

    /// The whole frame in a new vector.
    pub fn to_vec(&self) -> Vec<u8> {
        self.segments().collect::<Vec<_>>().concat()
    }

    /// Each segment, without the shared bytes between them.
    #[inline]
    pub(crate) fn links(&self) -> impl Iterator<Item = &Packet> {
        iter::successors(Some(self), |segment| segment.next())
    }

    /// Where each contiguous part of the frame is.
    #[inline]
    pub(crate) fn parts(&self) -> impl Iterator<Item = Handle> {
        Parts { next: Some(self), shared: None }
    }

    /// The length of this segment, with the shared bytes that follow it.
    #[inline]
    pub(super) fn span(&self) -> usize {
        self.data().len() + self.attached().map_or(0, SharedPacket::len)
    }

    /// The byte at `offset`, unless it is shared or the frame ends before it.
    pub(super) fn private_byte_mut(&mut self, mut offset: usize) -> Option<&mut u8> {
        let mut segment = self;
        while offset >= segment.span() {
            offset -= segment.span();
            segment = segment.next_mut()?;
        }
        segment.data_mut().get_mut(offset)
    }

    #[inline(never)]
    fn len_of_chain(&self) -> usize {
        self.links().map(Packet::span).sum()
    }

    #[inline]
    fn last_mut(&mut self) -> &mut Packet {
        let mut last = self;
        while last.has(flag::CHAINED) {
            last = last.next_mut().expect("it is chained");
        }
        last
    }

    #[inline(never)]
    fn pull_up_across_segments(&mut self, len: usize) -> Result<(), NoRoom> {
        check_room(len, self.len())?;
        let missing = len - self.data().len();
        self.append_following(missing)?;
        self.trim_following(missing);
        Ok(())
    }

    #[cold]
    pub(super) fn trim_across_segments(&mut self, len: usize) -> Result<(), NoRoom> {
        check_room(len, self.len())?;
        let own_len = self.data().len();
        self.trim_own(own_len);
        self.trim_following(len - own_len);
        // So that `data` is the start of the frame again.
        if !self.has(flag::ATTACHED)
            && let Some(mut rest) = self.unchain()
        {
            rest.copy_metadata_from(self);
            *self = rest;
        }
        Ok(())
    }

    /// Removes the `len` bytes that follow this segment's own. The frame has that many.
    fn trim_following(&mut self, mut len: usize) {
        len -= self.trim_attached(len);
        while len > 0
            && let Some(mut next) = self.unchain()
        {
            let own_len = len.min(next.data().len());
            next.trim_own(own_len);
            len -= own_len + next.trim_attached(len - own_len);
            if let Some(rest) = if next.span() > 0 { Some(next) } else { next.unchain() } {
                self.link(rest);
            }
        }
    }

    /// Removes up to `len` of the shared bytes that follow this segment, and returns how many.
    fn trim_attached(&mut self, len: usize) -> usize {
        let attached_len = self.attached().map_or(0, SharedPacket::len);
        let trimmed = len.min(attached_len);
        self.narrow_attached(trimmed..attached_len);
        trimmed
    }
}

/// A type of its own, since nested adapters cost a packet of one part over 100 instructions a walk.
struct Parts<'a> {
    next: Option<&'a Packet>,
    /// The shared bytes before that.
    shared: Option<shared::Parts<'a>>,
}

impl Iterator for Parts<'_> {
    type Item = Handle;

    #[inline]
    fn next(&mut self) -> Option<Handle> {
        if let Some(part) = self.shared.as_mut().and_then(Iterator::next) {
            return Some(part);
        }
        let segment = self.next.take()?;
        if segment.has(flag::MORE_PARTS) {
            (self.next, self.shared) =
                (segment.next(), segment.attached().map(SharedPacket::parts));
        }
        Some(segment.0)
    }
}

/// [`Packet::read`] on these segments.
pub(super) fn read<'a>(
    mut segments: impl Iterator<Item = &'a [u8]>,
    mut offset: usize,
    scratch: &'a mut [u8],
) -> Option<&'a [u8]> {
    let first = loop {
        match segments.next() {
            Some(segment) if offset < segment.len() => break &segment[offset..],
            Some(segment) => offset -= segment.len(),
            None => return (offset == 0 && scratch.is_empty()).then_some(&[]),
        }
    };
    first.get(..scratch.len()).or_else(|| {
        let copied = copy_out(iter::once(first).chain(segments), 0, scratch);
        (copied == scratch.len()).then_some(scratch)
    })
}

/// Copies the bytes of `segments` from `offset` on to `out`, and returns how many.
pub(super) fn copy_out<'a>(
    segments: impl Iterator<Item = &'a [u8]>,
    mut offset: usize,
    out: &mut [u8],
) -> usize {
    let mut copied = 0;
    for segment in segments {
        let skipped = offset.min(segment.len());
        offset -= skipped;
        let count = (segment.len() - skipped).min(out.len() - copied);
        out[copied..][..count].copy_from_slice(&segment[skipped..][..count]);
        copied += count;
        if copied == out.len() {
            break;
        }
    }
    copied
}
