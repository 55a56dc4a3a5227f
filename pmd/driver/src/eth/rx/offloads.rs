//! The second pass for CQEs of tunnels and of merged frames.
//!
//! The flags of a tunnel's CQE are for the inner packet. They go to the record, and the handle gets
//! flags for the outer headers, so that what an application reads there never changes its meaning.

use std::slice;

use cxpmd_mem::Burst;
use cxpmd_mem::raw::{self, Handle, Merged, RxMetadata, flag};
use cxpmd_prm::{L4HeaderType, cqe64};

use super::RxQueue;
use super::metadata::{in_nanos, metadata_of};
use crate::eth::kernels::Portable;
use crate::rings::Cqe;

#[inline(always)]
pub(super) fn is_tunneled(cqe: Cqe) -> bool {
    cqe.get(cqe64::TUNNELED) != 0
}

/// The CQE's verdict on IP is for both levels.
#[inline(always)]
fn outer_flags(cqe: Cqe) -> u16 {
    let version = if cqe.get(cqe64::OUTER_L3_TYPE) != 0 { flag::IPV6 } else { flag::IPV4 };
    Portable::flags(cqe) & flag::L3_OK | version | flag::TUNNEL
}

impl RxQueue {
    /// [`RxQueue::finish_plain`] on a queue that may get such CQEs.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(never)]
    pub(super) unsafe fn finish_offloaded(
        &mut self,
        burst: &mut Burst,
        count: usize,
        first: Cqe,
        has_metadata: bool,
    ) {
        let (records, has_metadata) = (self.records, has_metadata || self.timestamps);
        // SAFETY: the caller's promises, by which each packet owns its first buffer.
        unsafe {
            let packets = raw::last_handles(burst, count);
            for (index, packet) in packets.iter_mut().enumerate() {
                let (cqe, len) = (first.add(index), packet.len.min(self.buffer_len));
                let start = slice::from_raw_parts_mut(packet.pointer(), len.into());
                if let Some((flags, metadata)) = self.describe(cqe, has_metadata, start) {
                    records.set_received(packet.address, metadata);
                    packet.flags = flags | flag::RX_METADATA;
                }
            }
            self.chain_tails(packets);
        }
    }

    /// The same for a run of compressed CQEs, whose `title` is that of a tunnel.
    ///
    /// # Safety
    ///
    /// As for [`RxQueue::finish_compressed`].
    #[inline(always)]
    pub(super) unsafe fn finish_tunneled_run(
        &mut self,
        packets: &mut [Handle],
        title: Cqe,
        shared: RxMetadata,
    ) {
        let (records, flags) = (self.records, outer_flags(title) | flag::RX_METADATA);
        // SAFETY: the caller's promise, by which each packet owns a buffer of the queue's pool.
        unsafe {
            for packet in packets.iter_mut() {
                records.set_received(packet.address, shared);
                packet.flags = flags;
            }
            self.chain_tails(packets);
        }
    }

    /// The flags and metadata of the frame with this `start`, if it needs metadata. A merged
    /// frame's headers are brought up to date.
    #[inline(always)]
    pub(super) fn describe(
        &self,
        cqe: Cqe,
        has_metadata: bool,
        start: &mut [u8],
    ) -> Option<(u16, RxMetadata)> {
        let metadata = || {
            let metadata = metadata_of(cqe, self.timestamps);
            if self.real_time { in_nanos(metadata) } else { metadata }
        };
        if is_tunneled(cqe) {
            return Some((outer_flags(cqe), metadata()));
        }
        let (flags, segments) = (Portable::flags(cqe), cqe.get(cqe64::LRO_NUM_SEG) as u8);
        if self.merges && segments > 1 && merged(cqe).complete(start).is_some() {
            return Some((
                flags & !flag::L4_TYPE | flag::MERGED,
                metadata().with_segments(segments),
            ));
        }
        has_metadata.then(|| (flags, metadata()))
    }
}

fn merged(cqe: Cqe) -> Merged {
    let kind = L4HeaderType(cqe.get(cqe64::L4_HDR_TYPE) as u8);
    let acknowledges =
        [L4HeaderType::TCP_ACK_NO_DATA, L4HeaderType::TCP_ACK_AND_DATA].contains(&kind);
    Merged {
        len: cqe.get(cqe64::BYTE_CNT) as usize,
        hop_limit: cqe.get(cqe64::LRO_MIN_TTL) as u8,
        pushes: cqe.get(cqe64::LRO_TCP_PSH) != 0,
        acknowledgement: acknowledges
            .then(|| (cqe.get(cqe64::LRO_ACK_SEQ_NUM), cqe.get(cqe64::LRO_TCP_WIN) as u16)),
        data_sum: cqe.get(cqe64::CHECK_SUM) as u16,
    }
}
