//! Enhanced multi-packet WQEs (eMPW), in which many packets share one control and Ethernet segment.

use cxpmd_mem::raw::Handle;
use cxpmd_prm::WqeOpcode;

use super::{TxQueue, ethernet_segment};
use crate::eth::formats::HEAD_SEGMENTS;
use crate::eth::kernels::{Inliner, Kernels, Like, NEEDS_OWN_WQE, TX_CSUMS};

/// The most packets in one WQE, as in DPDK: a longer one only delays its first packet.
pub(super) const MAX_EMPW_PACKETS: usize = 32;

impl TxQueue {
    /// Posts one WQE for as many leading packets as can share it, and returns how many.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::send`]. The caller owns `packets`, and gives up those that are posted.
    #[inline(always)]
    pub(super) unsafe fn post_empw<K: Kernels>(&mut self, packets: &[Handle]) -> usize {
        if packets[0].flags & NEEDS_OWN_WQE != 0 {
            return 0;
        }
        let (wqe, room) = self.ring.front();
        let room = room.saturating_sub(HEAD_SEGMENTS).min(self.empw_segments);
        let (index, places) = self.free_places();
        let most = packets.len().min(MAX_EMPW_PACKETS).min(places).min(room);
        let checksums = packets[0].flags & TX_CSUMS;
        // SAFETY: the caller's promises; and before their ends the ring has `room` free segments
        // after a WQE's head, and `packets` has `most` free places.
        let done = unsafe {
            let keep = self.packets.get_unchecked_mut(index..index + most);
            K::write_data_segments(
                &packets[..most],
                &self.empw,
                Like::whole(checksums),
                wqe.add(HEAD_SEGMENTS),
                keep,
            )
        };
        if done.packets > 0 {
            // SAFETY: it is the second segment of a WQE that has room.
            unsafe { wqe.add(1).write(ethernet_segment(checksums)) };
            self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + done.packets);
            self.count_posted(done.packets, done.packets, done.bytes);
        }
        done.packets
    }

    /// The same with short packets inlined, in as many WQEs as they need. If all are inlined, they
    /// are freed at once, so that their buffers are reused while they are still in the cache.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::post_empw`].
    #[inline(always)]
    pub(super) unsafe fn post_inlined<K: Kernels>(&mut self, packets: &[Handle]) -> usize {
        if packets[0].flags & NEEDS_OWN_WQE != 0 {
            return 0;
        }
        let ((index, places), checksums) = (self.free_places(), packets[0].flags & TX_CSUMS);
        let packets = &packets[..packets.len().min(places).min(MAX_EMPW_PACKETS)];
        let mut inliner = Inliner::new(packets, &self.empw, checksums, self.inline_len);
        while inliner.left() > 0 {
            let (wqe, room) = self.ring.front();
            let room = room.saturating_sub(HEAD_SEGMENTS).min(self.empw_segments);
            // SAFETY: the caller's promise; and before its end the ring has `room` free segments
            // after a WQE's head.
            let segments = unsafe { inliner.fill(wqe.add(HEAD_SEGMENTS), room) };
            if segments == 0 {
                break;
            }
            // SAFETY: it is the second segment of a WQE that has room.
            unsafe { wqe.add(1).write(ethernet_segment(checksums)) };
            self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + segments);
        }
        let (count, bytes) = (packets.len() - inliner.left(), inliner.bytes());
        if inliner.has_pointers() {
            self.packets[index..][..count].copy_from_slice(&packets[..count]);
            self.count_posted(count, count, bytes);
        } else {
            // SAFETY: the caller's promises, and the card needs nothing from their buffers.
            unsafe { K::free(&packets[..count]) };
            self.count_posted(count, 0, bytes);
        }
        count
    }
}
