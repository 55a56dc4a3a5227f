//! The second pass over a run of packets, for what does not fit in their handles: flow marks,
//! stripped tags, timestamps and chains. A run without any of these skips it.

use cxpmd_mem::Burst;
use cxpmd_mem::raw::{self, Handle, Records, RxMetadata, flag};
use cxpmd_prm::cqe64;

use super::{RxQueue, offloads};
use crate::resources::clock;
use crate::rings::Cqe;

const _: () = {
    assert!(cqe64::QPN.in_word(!0) == RxMetadata::FLOW_TAG);
    assert!(cqe64::VLAN_STRIPPED.in_word(1) == RxMetadata::VLAN_STRIPPED);
    assert!(cqe64::VLAN_STRIPPED.word() == cqe64::VLAN_INFO.word());
    assert!(cqe64::VLAN_INFO.in_word(!0) == u16::MAX as u32);
};

/// A card stamps every CQE, whether or not the port has `timestamps` on.
#[inline(always)]
pub(super) fn metadata_of(cqe: Cqe, timestamps: bool) -> RxMetadata {
    let unwanted = if timestamps { 0 } else { RxMetadata::NO_TIMESTAMP };
    RxMetadata {
        timestamp: u64::from_be(cqe.load(cqe64::TIMESTAMP.byte())) | unwanted,
        flow_tag: u32::from_be(cqe.load(cqe64::QPN.word())),
        vlan: u32::from_be(cqe.load(cqe64::VLAN_INFO.word())),
    }
}

/// For a timestamp of the real-time clock.
#[inline(always)]
pub(super) fn in_nanos(metadata: RxMetadata) -> RxMetadata {
    RxMetadata { timestamp: clock::real_time_in_nanos(metadata.timestamp), ..metadata }
}

/// # Safety
///
/// Each packet owns a buffer of the pool that `records` belong to.
#[inline(always)]
unsafe fn store(records: Records, packets: &mut [Handle], metadata: impl Fn(usize) -> RxMetadata) {
    for (index, packet) in packets.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { records.set_received(packet.address, metadata(index)) };
        packet.flags |= flag::RX_METADATA;
    }
}

impl RxQueue {
    /// Completes the last `count` packets of `burst`, whose CQEs start at `first`.
    ///
    /// # Safety
    ///
    /// They were just made from the last `count` buffers that were consumed. Their CQEs are not
    /// released yet, and do not wrap.
    #[inline(always)]
    pub(super) unsafe fn finish_plain(
        &mut self,
        burst: &mut Burst,
        count: usize,
        first: Cqe,
        has_metadata: bool,
    ) {
        let timestamps = self.timestamps;
        // SAFETY: the caller's promises.
        unsafe {
            if self.state.has_offloads() {
                return self.finish_offloaded(burst, count, first, has_metadata);
            }
            let metadata = |index| metadata_of(first.add(index), timestamps);
            self.finish(raw::last_handles(burst, count), has_metadata || timestamps, metadata);
        }
    }

    /// The same for packets of the open run of compressed CQEs.
    ///
    /// # Safety
    ///
    /// They were just made from the last `count` buffers that were consumed.
    #[inline(always)]
    pub(super) unsafe fn finish_compressed(&mut self, burst: &mut Burst, count: usize) {
        let (title, has_metadata) = (self.compressed.title(), self.compressed.has_metadata());
        // SAFETY: the caller's promise.
        unsafe { self.finish_run(burst, count, title, has_metadata) };
    }

    /// The same for packets that share the metadata of `title`.
    ///
    /// # Safety
    ///
    /// As for [`RxQueue::finish_compressed`].
    #[inline(always)]
    pub(super) unsafe fn finish_run(
        &mut self,
        burst: &mut Burst,
        count: usize,
        title: Cqe,
        has_metadata: bool,
    ) {
        let shared = metadata_of(title, false);
        if offloads::is_tunneled(title) {
            // SAFETY: the caller's promise.
            return unsafe {
                self.finish_tunneled_run(raw::last_handles(burst, count), title, shared)
            };
        }
        // SAFETY: the caller's promise.
        unsafe { self.finish(raw::last_handles(burst, count), has_metadata, |_| shared) };
    }

    /// # Safety
    ///
    /// As for [`RxQueue::finish_compressed`].
    #[inline(always)]
    unsafe fn finish(
        &mut self,
        packets: &mut [Handle],
        has_metadata: bool,
        metadata: impl Fn(usize) -> RxMetadata,
    ) {
        let records = self.records;
        // SAFETY: each packet owns a buffer of the queue's pool, and the caller's promise.
        unsafe {
            if has_metadata && self.real_time {
                store(records, packets, |index| in_nanos(metadata(index)));
            } else if has_metadata {
                store(records, packets, metadata);
            }
            self.chain_tails(packets);
        }
    }

    /// # Safety
    ///
    /// As for [`RxQueue::finish_compressed`].
    #[inline(always)]
    pub(super) unsafe fn chain_tails(&mut self, packets: &mut [Handle]) {
        let (records, buffer_len) = (self.records, self.buffer_len);
        if let Some(tails) = &mut self.tails {
            let first = self.buffers.index_of(self.consumed.wrapping_sub(packets.len() as u32));
            for (index, packet) in (first..).zip(packets) {
                if packet.len > buffer_len {
                    // SAFETY: the caller's promise, and `check` limited the length to the WQE's.
                    unsafe { tails.chain(index, packet, buffer_len, records) };
                }
            }
        }
    }
}
