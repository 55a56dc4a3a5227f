//! Bursts of a few packets, for which working out the ring's room would cost more than posting them.
//!
//! These paths run on a *credit*: so many packets fit without wrapping, in WQEs of any kind that is
//! used here, and need no CQE. The full path renews it after a short burst, and clears it after any
//! other, so a busy queue pays one test.

use cxpmd_mem::Burst;
use cxpmd_mem::raw::{self, Handle};
use cxpmd_prm::WqeOpcode;

use super::empw::MAX_EMPW_PACKETS;
use super::{TxQueue, ethernet_segment};
use crate::error::QueueError;
use crate::eth::formats::HEAD_SEGMENTS;
use crate::eth::in_registers;
use crate::eth::kernels::{Inliner, Kernels, Like, NEEDS_OWN_WQE, Portable, TX_CSUMS};

/// The load is light while bursts have fewer packets than this.
const FEW: usize = 8;

impl TxQueue {
    /// Sets the credit after the full path was given `offered` packets.
    #[inline(always)]
    pub(super) fn renew_credit(&mut self, offered: usize) {
        self.credit = 0;
        if offered < FEW {
            self.credit = self.light_room();
        }
    }

    #[inline(never)]
    fn light_room(&self) -> usize {
        let packets = (self.signal_packets - 1).saturating_sub(self.unsignalled()) as usize;
        let blocks =
            usize::from((self.signal_blocks - 1).saturating_sub(self.unsignalled_blocks()));
        let blocks = blocks.min(self.ring.contiguous_blocks());
        packets.min(blocks >> self.log_packet_blocks).min(self.free_places().1)
    }

    /// # Safety
    ///
    /// The burst is not empty, and there is credit for it.
    #[inline(always)]
    pub(super) unsafe fn send_light(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: the caller's promise, and `new` chose a `send_few` that suits the CPU and the queue.
        unsafe {
            if raw::handles(burst).get_unchecked(0).flags & NEEDS_OWN_WQE != 0 {
                in_registers(self.send_few_blocks(burst))
            } else if self.send_one(burst) {
                Ok(1)
            } else {
                in_registers((self.send_few)(self, burst))
            }
        }
    }

    /// Sends a burst of one packet that needs only a data segment, with no loop and no call.
    ///
    /// # Safety
    ///
    /// There is credit for the burst.
    #[inline(always)]
    unsafe fn send_one(&mut self, burst: &mut Burst) -> bool {
        let [packet] = raw::handles(burst) else { return false };
        let (checksums, len) = (packet.flags & TX_CSUMS, packet.len);
        if !self.is_by_pointer || !self.empw.admits(packet, checksums) {
            return false;
        }
        let (wqe, index) = (self.ring.front().0, self.index(self.stored));
        // SAFETY: the credit stands for a free block, which has room for three segments, and for
        // a free place in `packets`, whose index is masked.
        unsafe {
            wqe.add(1).write(ethernet_segment(checksums));
            wqe.add(HEAD_SEGMENTS).write(self.empw.data_segment(packet));
            self.packets.as_mut_ptr().add(index).copy_from_nonoverlapping(packet, 1);
        }
        self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + 1);
        self.end_light_burst(burst, 1, len.into());
        true
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2,movbe"))]
    pub(super) unsafe fn send_few_vector<const INLINE: bool>(
        &mut self,
        burst: &mut Burst,
    ) -> Result<usize, QueueError> {
        // SAFETY: this function has the features, and the caller's promises.
        unsafe { self.send_few::<INLINE>(burst) }
    }

    /// Sends the whole burst in one eMPW, if its packets can share one.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::send_light`], and `INLINE` says whether the queue inlines.
    #[inline(always)]
    pub(super) unsafe fn send_few<const INLINE: bool>(
        &mut self,
        burst: &mut Burst,
    ) -> Result<usize, QueueError> {
        let (packets, count) = (raw::handles(burst), burst.len());
        // SAFETY: the caller's promises; and the burst forgets the packets if they are posted.
        unsafe {
            let Some(bytes) = self.post_one_empw::<INLINE>(packets) else {
                return self.send_few_blocks(burst);
            };
            self.end_light_burst(burst, count, bytes);
        }
        Ok(count)
    }

    /// Posts all `packets`, and returns their bytes, or else none.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::send_few`].
    #[inline(always)]
    unsafe fn post_one_empw<const INLINE: bool>(&mut self, packets: &[Handle]) -> Option<usize> {
        let (wqe, index, count) = (self.ring.front().0, self.index(self.stored), packets.len());
        (count <= self.empw_segments.min(MAX_EMPW_PACKETS)).then_some(())?;
        // SAFETY: the credit stands for places in `packets`, and for blocks that hold these packets
        // whether they are inlined or not.
        unsafe {
            let checksums = packets.get_unchecked(0).flags & TX_CSUMS;
            let keep = self.packets.get_unchecked_mut(index..index + count);
            let (out, empw) = (wqe.add(HEAD_SEGMENTS), self.empw);
            let (segments, bytes) = if INLINE {
                let mut inliner = Inliner::new(packets, &empw, checksums, self.inline_len);
                let segments = inliner.fill(out, self.empw_segments);
                (inliner.left() == 0).then(|| keep.copy_from_slice(packets))?;
                (segments, inliner.bytes())
            } else {
                let done = Portable::write_data_segments(
                    packets,
                    &empw,
                    Like::whole(checksums),
                    out,
                    keep,
                );
                (done.packets == count).then_some((count, done.bytes))?
            };
            wqe.add(1).write(ethernet_segment(checksums));
            self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + segments);
            Some(bytes)
        }
    }

    /// Sends the whole burst in WQEs of a block each, or else leaves it to the full path.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::send_light`].
    #[inline(never)]
    pub(super) unsafe fn send_few_blocks(
        &mut self,
        burst: &mut Burst,
    ) -> Result<usize, QueueError> {
        // SAFETY: the caller's promises, and the credit stands for a block and a place for each.
        unsafe {
            let (run, done) = self.write_blocks(burst);
            if done.packets < burst.len() {
                return (self.send)(self, burst);
            }
            self.ring.commit_run(&run);
            self.end_light_burst(burst, done.packets, done.bytes);
            Ok(done.packets)
        }
    }

    /// For a burst of `count` packets, which were all just posted.
    #[inline(always)]
    fn end_light_burst(&mut self, burst: &mut Burst, count: usize, bytes: usize) {
        raw::forget_first(burst, usize::MAX);
        self.credit -= count;
        self.ring.ring();
        self.count_posted(count, count, bytes);
    }
}
