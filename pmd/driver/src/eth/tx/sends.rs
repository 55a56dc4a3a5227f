//! Packets that need a SEND WQE of one block each: those with a VLAN tag to insert, and all packets
//! on queues without eMPW.
//!
//! The loop also takes the simpler packets that follow, since in mixed traffic that is cheaper than
//! to change between loops for each packet.

use std::mem::MaybeUninit;

use cxpmd_mem::Packet;
use cxpmd_mem::raw::{Handle, Records, flag};
use cxpmd_prm::WqeOpcode;

use super::TxQueue;
use super::headers::{MIN_INLINE, VLAN_TAG_LEN};
use super::heads::{self, HeadMode};
use super::single::Outcome;
use crate::eth::kernels::{Kernels, LengthFilter, Like, Processed, TX_CSUMS};
use crate::rings::{Segment, WqeRun};

/// With any of these, a packet needs more than a block.
const NOT_IN_A_BLOCK: u16 = flag::MORE_PARTS | flag::CHECK_L4;
/// The most packets that are written as one run of like packets.
const LIKE_PACKETS: usize = 32;
/// After a shorter run than this, the traffic is taken to be mixed.
const SHORT_RUN: usize = 8;

impl TxQueue {
    /// Posts leading packets that did not fit a multi-packet WQE, each in a WQE of its own.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`, and the caller forgets those that are taken.
    #[inline(always)]
    pub(super) unsafe fn post_sends<K: Kernels>(&mut self, packets: &mut [Packet]) -> Outcome {
        // A lone packet of another pool is not worth ending the use of eMPW for the current one.
        let first = *Handle::of(&packets[0]);
        if first.pool() != self.empw.pool()
            && packets.get(1).is_none_or(|next| Handle::of(next).pool() == first.pool())
            && self.change_pool(first.pool())
        {
            return Outcome::TryAgain;
        }
        // SAFETY: the caller's promises.
        unsafe {
            let mut count = 0;
            if first.flags & NOT_IN_A_BLOCK == 0 {
                count = K::out_of_line(
                    #[inline(always)]
                    || self.post_blocks::<K>(packets),
                );
            } else if first.flags & NOT_IN_A_BLOCK == flag::CHECK_L4
                && self.empw_segments > 0
                && packets[0].requested_tso().is_none()
            {
                count = self.post_tunneled(packets);
            }
            if count == 0 && first.flags & flag::CHECK_L4 == 0 {
                count = K::out_of_line(
                    #[inline(always)]
                    || self.post_chains(packets),
                );
            }
            if count > 0 { Outcome::Taken(count) } else { self.post_single(&mut packets[0]) }
        }
    }

    /// Makes the fast paths admit this pool, if the queue knows it.
    #[cold]
    fn change_pool(&mut self, pool: u16) -> bool {
        let Some((lkey, records)) = self.lkeys.get(pool).zip(self.lkeys.records(pool)) else {
            return false;
        };
        (self.empw, self.records) = (self.empw.with_pool(pool, lkey), records);
        true
    }

    /// Posts leading packets of one segment from the current pool, which take one block each.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`, and the caller forgets as many packets as this returns.
    #[inline(always)]
    unsafe fn post_blocks<K: Kernels>(&mut self, packets: &[Packet]) -> usize {
        let most = packets.len().min(self.free_places().1).min(self.ring.contiguous_blocks());
        let (packets, mut run) = (&packets[..most], self.ring.run(WqeOpcode::SEND));
        // SAFETY: there is a block and a place for each, and the caller's promises.
        unsafe {
            let mut done = self.write_like_blocks::<K>(&mut run, packets);
            if done.packets < most.min(SHORT_RUN) {
                (run, done) = K::out_of_line(
                    #[inline(always)]
                    || self.write_blocks(packets),
                );
            }
            if done.packets > 0 {
                self.ring.commit_run(&run);
                self.count_posted(done.packets, done.packets, done.bytes);
            }
            done.packets
        }
    }

    /// [`TxQueue::write_blocks`] for packets with the same requests as the first. The vector loop
    /// checks them and makes their data segments, which leaves only the heads to write one by one.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::write_blocks`], and the CPU can run `K`.
    #[inline(always)]
    unsafe fn write_like_blocks<K: Kernels>(
        &mut self,
        run: &mut WqeRun,
        packets: &[Packet],
    ) -> Processed {
        let (Some(mode), Some(first)) = (self.limits.head_mode, packets.first()) else {
            return Processed::default();
        };
        let wanted = Handle::of(first).flags & (TX_CSUMS | flag::TX_VLAN);
        let (checksums, is_tagged) = (wanted & TX_CSUMS, wanted & flag::TX_VLAN != 0);
        let longest = self.empw.max_len() - if is_tagged { VLAN_TAG_LEN } else { 0 };
        let like = Like { wanted, skip: mode.inlined_len(is_tagged) as u16 };
        let (index, records) = (self.index(self.stored), self.records);
        let packets = Handle::of_all(&packets[..packets.len().min(LIKE_PACKETS)]);
        let mut segments = [MaybeUninit::<Segment>::uninit(); LIKE_PACKETS];
        // SAFETY: the caller's promises. The loop writes a segment for each packet that it passes,
        // which is of the pool that has these records, and longer than a header.
        unsafe {
            let keep = self.packets.get_unchecked_mut(index..index + packets.len());
            let filter = self.empw.with_lens(MIN_INLINE + 1..=longest);
            let done =
                K::write_data_segments(packets, &filter, like, segments.as_mut_ptr().cast(), keep);
            let like = LikeRun {
                packets: packets.get_unchecked(..done.packets),
                segments: &segments,
                checksums,
            };
            // Each call has constants of its own, and so gets a loop of its own.
            let written = match (mode, is_tagged.then_some(records)) {
                (HeadMode::L2Inlined, None) => like.write(run, HeadMode::L2Inlined, None),
                (HeadMode::L2Inlined, tags) => like.write(run, HeadMode::L2Inlined, tags),
                (_, None) => like.write(run, HeadMode::TagInlined, None),
                (HeadMode::TagInlined, tags) => like.write(run, HeadMode::TagInlined, tags),
                (HeadMode::TagByCard, tags) => like.write(run, HeadMode::TagByCard, tags),
            };
            written.map_or_else(Processed::default, |()| done)
        }
    }

    /// Writes the WQEs and table entries of such packets, but commits none.
    ///
    /// # Safety
    ///
    /// The ring has a free block, and the table a free place, for each packet before their ends.
    #[inline(always)]
    pub(super) unsafe fn write_blocks(&mut self, packets: &[Packet]) -> (WqeRun, Processed) {
        let (mut run, mut done) = (self.ring.run(WqeOpcode::SEND), Processed::default());
        let Some(mode) = self.limits.head_mode else { return (run, done) };
        let (empw, index) = (&self.empw, self.index(self.stored));
        // Something must be left to point to, after any header is inlined.
        let filter =
            LengthFilter::new(empw.pool(), MIN_INLINE + 1..=empw.max_len(), NOT_IN_A_BLOCK, 0);
        for packet in Handle::of_all(packets) {
            let Some(len) = filter.len(packet) else { break };
            let is_tagged = packet.flags & flag::TX_VLAN != 0;
            if is_tagged && len + VLAN_TAG_LEN > empw.max_len() {
                break;
            }
            let inlined = mode.inlined_len(is_tagged);
            let rest = empw.pointing_to(packet.address + inlined as u64, len - inlined);
            // SAFETY: the caller's promise. The packet is of the pool that has these records, and
            // the filter has found it longer than a header.
            unsafe {
                *self.packets.get_unchecked_mut(index + done.packets) = *packet;
                let tag = is_tagged.then(|| self.records.requested_vlan(packet.address));
                if write_block(&mut run, mode, packet.flags & TX_CSUMS, tag, packet, &rest)
                    .is_none()
                {
                    break;
                }
            }
            done.add(len);
        }
        (run, done)
    }
}

/// Packets with the same requests, and their data segments.
struct LikeRun<'a> {
    packets: &'a [Handle],
    segments: &'a [MaybeUninit<Segment>],
    checksums: u16,
}

impl LikeRun<'_> {
    /// Writes their WQEs, with the tags in these records if there are any. `None` as for
    /// [`heads::write`].
    ///
    /// # Safety
    ///
    /// As for [`write_block`], for each packet. It has a segment, and is of the pool of `tags`.
    #[inline(always)]
    unsafe fn write(&self, run: &mut WqeRun, mode: HeadMode, tags: Option<Records>) -> Option<()> {
        for (packet, rest) in self.packets.iter().zip(self.segments) {
            // SAFETY: the caller's promises.
            unsafe {
                let tag = tags.map(|records| records.requested_vlan(packet.address));
                write_block(run, mode, self.checksums, tag, packet, rest.assume_init_ref())?;
            }
        }
        Some(())
    }
}

/// Writes the WQE of `packet`, in which `rest` points to what is not inlined. `None` as for
/// [`heads::write`].
///
/// # Safety
///
/// The run has a free block, and the packet is longer than [`MIN_INLINE`].
#[inline(always)]
unsafe fn write_block(
    run: &mut WqeRun,
    mode: HeadMode,
    checksums: u16,
    tag: Option<u16>,
    packet: &Handle,
    rest: &Segment,
) -> Option<()> {
    // SAFETY: the caller's promises, and a head leaves a segment of its block.
    unsafe {
        let start = &*packet.pointer().cast::<[u8; MIN_INLINE]>();
        let segments = heads::write(run.next(), mode, checksums, tag, start)?;
        run.next().add(segments).copy_from_nonoverlapping(rest, 1);
        run.push(segments + 1);
    }
    Some(())
}
