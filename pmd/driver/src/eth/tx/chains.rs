//! Chains and clones, in a SEND WQE each. The loop also takes the simpler packets that follow.
//!
//! Each segment is kept in the table as a packet of its own, so that they are all freed in bulk, with
//! no second walk along the chain.

use std::slice::{self, IterMut};

use cxpmd_mem::Packet;
use cxpmd_mem::raw::{Handle, Records, flag};
use cxpmd_prm::WqeOpcode;

use super::TxQueue;
use super::headers::{ETHERNET_LEN, MIN_INLINE, VLAN_TAG_LEN};
use super::heads::{self, HeadMode};
use crate::eth::formats::HEAD_SEGMENTS;
use crate::eth::kernels::{EmpwFilter, LengthFilter, TX_CSUMS};
use crate::resources::Lkeys;
use crate::rings::{SEGMENTS_PER_BLOCK, Segment};

/// What turns the segments of packets into data segments.
struct Gather<'a> {
    /// Passes the usual segment: of the current pool, not empty, and with no shared bytes.
    usual: LengthFilter,
    empw: EmpwFilter,
    records: Records,
    lkeys: &'a Lkeys,
    /// The free places of the table up to its end, and those from its start.
    keep: IterMut<'a, Handle>,
    wrapped: &'a mut [Handle],
}

impl TxQueue {
    /// Posts leading packets of any number of parts, from any pools that the queue knows. It stops
    /// at the end of the ring.
    ///
    /// # Safety
    ///
    /// The caller forgets as many packets as this returns.
    #[inline(always)]
    pub(super) unsafe fn post_chains(&mut self, packets: &mut [Packet]) -> usize {
        let Some(mode) = self.limits.head_mode else { return 0 };
        let ((front, room), (index, before_end)) = (self.ring.front(), self.free_places());
        let places = self.packets.len() - self.held();
        let (start, rest) = self.packets.split_at_mut(index);
        let (mut run, end) = (self.ring.run(WqeOpcode::SEND), front.wrapping_add(room));
        let mut gather = Gather {
            usual: LengthFilter::new(self.empw.pool(), 1..=u16::MAX.into(), flag::ATTACHED, 0),
            empw: self.empw,
            records: self.records,
            lkeys: &self.lkeys,
            keep: rest[..before_end].iter_mut(),
            wrapped: &mut start[..places - before_end],
        };
        let (mut count, mut bytes, mut places_left) = (0, 0, places);
        for packet in packets {
            // SAFETY: the segments from the run's next WQE to `end` are free, and it fits in them.
            unsafe {
                let room = end.offset_from_unsigned(run.next()).min(self.limits.max_segments);
                let wqe = slice::from_raw_parts_mut(run.next(), room);
                let Some((segments, len)) = gather.write(wqe, mode, packet) else { break };
                run.push(segments);
                (count, bytes, places_left) = (count + 1, bytes + len, gather.places());
            }
        }
        if count > 0 {
            // SAFETY: it has `count` WQEs.
            unsafe { self.ring.commit_run(&run) };
            self.count_posted(count, places - places_left, bytes);
        }
        count
    }
}

impl Gather<'_> {
    /// Writes all of `wqe` but its control segment, and returns its segments and the packet's length.
    /// `None` if the packet does not fit, or needs more than this loop does.
    #[inline(always)]
    fn write(
        &mut self,
        wqe: &mut [Segment],
        mode: HeadMode,
        packet: &mut Packet,
    ) -> Option<(usize, usize)> {
        let (flags, tag, room) = (Handle::of(packet).flags, packet.requested_vlan(), wqe.len());
        if flags & flag::CHECK_L4 != 0 || room < SEGMENTS_PER_BLOCK {
            return None;
        }
        let (inlined, checksums) = (mode.inlined_len(tag.is_some()), flags & TX_CSUMS);
        let (mut out, mut len, mut next);
        // SAFETY: `wqe` starts with a whole block.
        unsafe {
            if inlined == 0 {
                heads::write_bare(wqe.as_mut_ptr(), checksums, tag);
                (out, len, next) = (wqe[HEAD_SEGMENTS..].iter_mut(), 0, Some(&*packet));
            } else {
                let start = packet.pull_up(MIN_INLINE).ok()?.first_chunk()?;
                let head = heads::write(wqe.as_mut_ptr(), mode, checksums, tag, start)?;
                out = wqe[head..].iter_mut();
                (len, next) =
                    (inlined + self.write_parts(&mut out, packet, inlined)?, packet.next());
            }
        }
        while let Some(segment) = next {
            let handle = Handle::of(segment);
            let Some(own_len) = self.usual.len(handle) else {
                len += self.write_parts(&mut out, segment, 0)?;
                next = segment.next();
                continue;
            };
            *out.next()? = self.empw.pointing_to(handle.address, own_len);
            self.keep(handle)?;
            len += own_len;
            // SAFETY: it is chained, and the filter has found it to be of that pool.
            next =
                (handle.flags & flag::CHAINED != 0).then(|| unsafe { self.records.next(segment) });
        }
        let longest = self.empw.max_len() - tag.map_or(0, |_| VLAN_TAG_LEN);
        (ETHERNET_LEN..=longest).contains(&len).then_some((room - out.len(), len))
    }

    /// Points to any segment without its first `inlined` bytes, and to the shared bytes after it.
    /// Returns how many bytes that is.
    #[inline(always)]
    fn write_parts(
        &mut self,
        out: &mut IterMut<Segment>,
        segment: &Packet,
        inlined: usize,
    ) -> Option<usize> {
        let (own, mut len) = (Handle::of(segment), 0);
        self.keep(own)?;
        let mut point_to = |part: Handle| {
            // A length of 0 would mean 2 GiB to the card.
            if part.len > 0 {
                *out.next()? = self.lkeys.data_segment(&part)?;
                len += usize::from(part.len);
            }
            Some(())
        };
        point_to(own.without_first(inlined as u16))?;
        Handle::each_attached(segment, point_to)?;
        Some(len)
    }

    #[inline(always)]
    fn places(&self) -> usize {
        self.keep.len() + self.wrapped.len()
    }

    #[inline(always)]
    fn keep(&mut self, segment: &Handle) -> Option<()> {
        let kept = match self.keep.next() {
            Some(place) => place,
            None => {
                std::hint::cold_path();
                self.keep = std::mem::take(&mut self.wrapped).iter_mut();
                self.keep.next()?
            }
        };
        *kept = *segment;
        kept.flags &= !flag::CHAINED;
        Some(())
    }
}
