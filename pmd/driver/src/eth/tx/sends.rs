//! Packets that need a SEND WQE each but no header parsing: chains, and plain packets on queues
//! without eMPW.

use cxpmd_mem::Packet;
use cxpmd_mem::raw::{Handle, flag};
use cxpmd_prm::{InlineMode, SEND_WQE_DS, WqeOpcode, wqe_eth_seg};

use super::headers::{self, MIN_INLINE};
use super::single::{INLINE_START, Outcome};
use super::{TxQueue, ethernet_segment};
use crate::eth::formats::HEAD_SEGMENTS;
use crate::eth::kernels::TX_CSUMS;
use crate::rings::{SEGMENTS_PER_BLOCK, Segment};

const _: () = assert!(INLINE_START + MIN_INLINE == 2 * SEND_WQE_DS);

impl TxQueue {
    /// Posts leading packets that did not fit a multi-packet WQE, each in a WQE of its own.
    ///
    /// # Safety
    ///
    /// The caller forgets those that are taken.
    #[inline(never)]
    pub(super) unsafe fn post_sends(&mut self, packets: &mut [Packet]) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            let count = match self.limits.inline_mode {
                _ if !self.limits.can_checksum => 0,
                InlineMode::NONE if packets[0].next().is_some() => {
                    packets.iter().take_while(|packet| self.post_chain(packet)).count()
                }
                _ if self.empw_segments > 0 => 0,
                InlineMode::NONE => self.post_blocks::<false>(packets),
                InlineMode::L2 => self.post_blocks::<true>(packets),
                _ => 0,
            };
            if count > 0 { Outcome::Taken(count) } else { self.post_single(&mut packets[0]) }
        }
    }

    /// Posts `packet` if it is a chain from the current pool, and needs no VLAN insertion, TSO or
    /// check of its headers.
    ///
    /// # Safety
    ///
    /// The caller forgets it if this returns true.
    #[inline(always)]
    unsafe fn post_chain(&mut self, packet: &Packet) -> bool {
        // A request for TSO sets that flag too.
        let is_plain =
            packet.requested_vlan().is_none() && Handle::of(packet).flags & flag::CHECK_L4 == 0;
        if !is_plain || packet.next().is_none() || self.in_flight() == self.packets.len() {
            return false;
        }
        let (empw, room) = (self.empw, self.ring.room().min(self.limits.max_segments));
        let (mut segments, mut len) = (HEAD_SEGMENTS, 0);
        for part in Handle::of_segments(packet) {
            if segments >= room || part.pool() != empw.pool() || part.len == 0 {
                return false;
            }
            self.ring.write(segments, empw.data_segment(&part));
            (segments, len) = (segments + 1, len + usize::from(part.len));
        }
        if !empw.admits_len(len) {
            return false;
        }
        let (first, index) = (Handle::of(packet), self.index(self.stored));
        self.ring.write(1, ethernet_segment(first.flags & TX_CSUMS));
        self.ring.commit(WqeOpcode::SEND, segments);
        self.packets[index] = first;
        self.count_posted(1, len);
        true
    }

    /// Posts leading plain packets as one-block WQEs, and returns how many. `WITH_HEADER` inlines
    /// the L2 header, as a ConnectX-4 Lx needs.
    ///
    /// # Safety
    ///
    /// The caller forgets as many packets as this returns.
    #[inline(always)]
    unsafe fn post_blocks<const WITH_HEADER: bool>(&mut self, packets: &[Packet]) -> usize {
        let ((mut wqe, room), (index, places)) = (self.ring.front(), self.free_places());
        let keep = &mut self.packets[index..][..places.min(room / SEGMENTS_PER_BLOCK)];
        let (empw, mut count, mut bytes) = (self.empw, 0, 0);
        for (packet, kept) in packets.iter().zip(keep) {
            let handle = Handle::of(packet);
            let checksums = handle.flags & TX_CSUMS;
            if !empw.admits(&handle, checksums) {
                break;
            }
            let (mut rest, mut segments) = (handle, HEAD_SEGMENTS);
            // SAFETY: `wqe` is a free block, since `keep` is no longer than those before the end.
            unsafe {
                wqe.add(1).write(ethernet_segment(checksums));
                if WITH_HEADER {
                    // Something must be left to point to.
                    let Some((header, [_, ..])) = packet.data().split_first_chunk() else { break };
                    if !headers::holds_l2(header) {
                        break;
                    }
                    write_header(wqe.add(1), header);
                    rest.address += MIN_INLINE as u64;
                    rest.len -= MIN_INLINE as u16;
                    segments += 1;
                }
                wqe.add(segments).write(empw.data_segment(&rest));
                wqe = wqe.add(SEGMENTS_PER_BLOCK);
            }
            self.ring.commit(WqeOpcode::SEND, segments + 1);
            *kept = handle;
            count += 1;
            bytes += usize::from(handle.len);
        }
        self.count_posted(count, bytes);
        count
    }
}

/// # Safety
///
/// `ethernet` is a WQE's Ethernet segment, and the segment after it is free.
#[inline(always)]
unsafe fn write_header(ethernet: *mut Segment, header: &[u8; MIN_INLINE]) {
    // SAFETY: the caller's promise.
    unsafe {
        let len = ethernet.byte_add(wqe_eth_seg::INLINE_HDR_SZ.byte()).cast::<u16>();
        len.write((MIN_INLINE as u16).to_be());
        ethernet.byte_add(INLINE_START).cast::<[u8; MIN_INLINE]>().write(*header);
    }
}
