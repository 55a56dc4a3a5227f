//! A send queue (SQ), with one doorbell a burst and one CQE for many packets. A packet takes the
//! first path that can send it:
//!
//! - `send_one`, for a burst of one packet.
//! - `post_empw` or `post_inlined`: many packets in one eMPW (enhanced multi-packet WQE).
//! - `sends`: a WQE of its own, with only data segments and at most an L2 header.
//! - `single`: anything else.

mod control;
#[deny(unsafe_code)]
mod headers;
mod sends;
mod single;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cxpmd_mem::raw::{self, Handle};
use cxpmd_mem::{Burst, Pool};
use cxpmd_prm::{CqeOpcode, WqeOpcode, cqe64, wqe_eth_seg};

use self::single::{Outcome, SendLimits};
use super::formats::{HEAD_SEGMENTS, QueuePlan};
use super::kernels::{self, EmpwFilter, Inliner, Kernels, Portable, TX_CSUMS};
use super::{PortConfig, RxQueue, work_queue};
use crate::control::Object;
use crate::counters::{TxCounters, TxStats};
use crate::error::{Error, QueueError, Result};
use crate::eth::capture::{Tap, Tapped};
use crate::port::Vport;
use crate::resources::PoolKey;
use crate::rings::{CompletionRing, SEGMENTS_PER_BLOCK, Segment, SendRing, Table};
use crate::sync::pause;

/// The most packets in one WQE, as in DPDK: a longer one only delays its first packet.
const MAX_EMPW_PACKETS: usize = 32;
/// A completion is asked for once this many packets have gone without, or a quarter of the ring.
const SIGNAL_INTERVAL: usize = 32;
/// The interval where both the ring and the pool have at least [`LARGE_RING`] entries, so that they
/// can spare the packets which wait to be freed.
const LONG_SIGNAL_INTERVAL: usize = 64;
const LARGE_RING: usize = 1024;
/// How long stopping or dropping a queue waits for its last packets to leave.
const DRAIN_ON_DROP: Duration = Duration::from_millis(100);

/// A WQE that asked for a CQE: its counter, and the blocks and packets that its CQE frees.
#[derive(Clone, Copy, Default)]
struct SignalledWqe {
    wqe: u16,
    blocks: u16,
    packets: u32,
}

/// [`TxQueue::send`] with the loops that suit this CPU and this queue.
type Send = unsafe fn(&mut TxQueue, &mut Burst) -> Result<usize, QueueError>;

/// One send queue, for one thread at a time to use. It makes no syscall, takes no lock and
/// allocates nothing. Dropping it gives its last packets a moment to leave, then frees them.
#[doc(alias("SQ", "txq"))]
#[repr(align(128))]
pub struct TxQueue {
    ring: SendRing,
    completions: CompletionRing,
    /// The packets from `freed` to `stored` are the card's.
    packets: Table<Handle>,
    stored: u32,
    freed: u32,
    /// A FIFO of the signalled WQEs. Those from `signalled_done` to `signalled_posted` await their
    /// CQEs.
    signalled: Table<SignalledWqe>,
    signalled_posted: u32,
    signalled_done: u32,
    last_signalled: SignalledWqe,
    /// The packets, and the blocks, that may go without a completion.
    signal_packets: u32,
    signal_blocks: u16,
    /// The fast path admits one pool, the one that was last used.
    empw: EmpwFilter,
    /// The most data segments in an eMPW, or 0 if the queue does not use eMPW.
    empw_segments: usize,
    /// The longest packet that is inlined in one, or 0.
    inline_len: usize,
    /// How many more packets `send_one` may post: for so many the ring has room, and no CQE is due.
    /// The full `send` renews it when it is given a burst of one.
    single_credit: usize,
    send: Send,
    counters: Arc<TxCounters>,
    tap: Tap,
    limits: SendLimits,
    object: Arc<Object>,
    /// The port's own pool comes first.
    pools: Vec<Arc<PoolKey>>,
    vport: Arc<Vport>,
    /// While the queue is stopped, the `send` that it starts with.
    suspended: Option<Send>,
}

impl TxQueue {
    pub(super) fn new(
        vport: &Arc<Vport>,
        config: &PortConfig,
        plan: &QueuePlan,
        index: usize,
        tis: &Arc<Object>,
        counters: &Arc<TxCounters>,
    ) -> Result<Self> {
        let QueuePlan { formats, inline_mode, pools } = plan;
        let (pool_key, pools) = (pools.of_port(), pools.keys());
        let (size, max_len) = (config.tx_ring_size(index), config.max_frame_len());
        let inline_len = formats.inline_len.min(max_len);
        // The shortest frames take more than a block each when they are inlined.
        let blocks = (size << usize::from(inline_len > 0))
            .min(vport.function.capabilities().limits().max_descriptors);
        let parts = work_queue::create_send_queue(&vport.function, blocks, tis, *inline_mode)?;
        let limits = SendLimits::new(vport.function.capabilities(), config, *inline_mode);
        let is_large =
            pools.iter().map(|key| key.pool.capacity()).fold(size, usize::min) >= LARGE_RING;
        let interval = if is_large { LONG_SIGNAL_INTERVAL } else { SIGNAL_INTERVAL.min(size / 4) };
        let segments = if formats.multi_packet_send { limits.max_segments } else { 0 };
        Ok(Self {
            ring: parts.ring,
            completions: parts.completions,
            packets: Table::new(size),
            stored: 0,
            freed: 0,
            signalled: Table::new(blocks),
            signalled_posted: 0,
            signalled_done: 0,
            last_signalled: SignalledWqe::default(),
            signal_packets: interval as u32,
            signal_blocks: (blocks / 4) as u16,
            empw: EmpwFilter::new(
                raw::pool_number(&pool_key.pool),
                pool_key.memory_key.lkey,
                headers::ETHERNET_LEN as u16..=max_len as u16,
            ),
            empw_segments: segments.saturating_sub(HEAD_SEGMENTS),
            inline_len,
            single_credit: 0,
            send: match (formats.vector_send, inline_len > 0) {
                #[cfg(target_arch = "x86_64")]
                (true, true) => Self::send_avx2::<true>,
                #[cfg(target_arch = "x86_64")]
                (true, false) => Self::send_avx2::<false>,
                (_, true) => Self::send::<Portable, true>,
                (_, false) => Self::send::<Portable, false>,
            },
            counters: Arc::clone(counters),
            tap: Tap::default(),
            limits,
            object: parts.object,
            pools,
            vport: Arc::clone(vport),
            suspended: None,
        })
    }

    /// Takes packets from the front of `burst`, as many as the ring has room for, and returns how
    /// many. The others stay, in order.
    ///
    /// A packet that cannot be sent, such as one above the MTU, is taken too, dropped, and counted
    /// by its cause in [`TxStats`]. One from a pool that the queue does not know is copied; see
    /// [`TxQueue::add_pool`].
    ///
    /// # Errors
    ///
    /// If the card has stopped the queue. Then no packet is taken.
    #[doc(alias = "rte_eth_tx_burst")]
    #[inline]
    pub fn tx_burst(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if self.tap.is_on() {
            return Tap::send(self, burst, Self::send_untapped);
        }
        self.send_untapped(burst)
    }

    #[inline(always)]
    fn send_untapped(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if self.send_one(burst) {
            return Ok(1);
        }
        // SAFETY: `new` chose loops that this CPU can run.
        unsafe { (self.send)(self, burst) }
    }

    /// Frees the packets that have left, asks the card to report on the others, and returns how
    /// many it still has. Sending frees packets as it goes, but holds up to 63 back until more
    /// follow, so call this when none will.
    #[doc(alias = "rte_eth_tx_done_cleanup")]
    pub fn reclaim(&mut self) -> Result<usize, QueueError> {
        self.single_credit = 0;
        // SAFETY: the portable loops run anywhere.
        unsafe { self.free_completed::<Portable>() }?;
        if self.unsignalled() > 0 && self.ring.room() > 0 {
            self.ring.commit(WqeOpcode::NOP, 1);
            self.signal();
            self.ring.ring();
        }
        Ok(self.in_flight())
    }

    /// Waits until every packet has left and is freed. It may sleep.
    pub fn flush(&mut self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            let waited = start.elapsed();
            if self.reclaim()? == 0 {
                return Ok(());
            }
            if waited > limit {
                return Err(Error::TimedOut { what: "sending a queue's last packets", limit });
            }
            self.vport.function.health()?;
            pause(waited);
        }
    }

    /// Lets the queue send packets of `pool` without copying them, as when forwarding between
    /// cards. It waits for the firmware, so do it before polling starts.
    pub fn add_pool(&mut self, pool: &Pool) -> Result<()> {
        if self.lkey_of(raw::pool_number(pool)).is_none() {
            self.pools.push(self.vport.function.pool_key(pool)?);
        }
        Ok(())
    }

    /// Does [`TxQueue::add_pool`] for whatever `queue` receives into, which for a multi-packet
    /// queue is more than its pool. A port's own queues know each other already.
    pub fn add_source(&mut self, queue: &RxQueue) -> Result<()> {
        self.add_pool(queue.pool())?;
        self.add_pool(queue.source())
    }

    /// What it has counted. [`Port::stats`](crate::Port::stats) reads the same from elsewhere.
    pub fn stats(&self) -> TxStats {
        self.counters.snapshot()
    }

    pub(super) fn object(&self) -> Arc<Object> {
        Arc::clone(&self.object)
    }

    /// The path for bursts of one. False unless the packet needs only a data segment.
    #[inline(always)]
    fn send_one(&mut self, burst: &mut Burst) -> bool {
        let [packet] = raw::handles(burst) else { return false };
        let (checksums, len) = (packet.flags & TX_CSUMS, packet.len);
        if self.single_credit == 0
            || !self.empw.admits(packet, checksums)
            || self.completions.peek().is_some()
        {
            return false;
        }
        self.single_credit -= 1;
        let (wqe, index) = (self.ring.front().0, self.index(self.stored));
        // SAFETY: the credit stands for a free block, which has room for three segments, and for
        // a free place in `packets`, whose index is masked.
        unsafe {
            wqe.add(1).write(ethernet_segment(checksums));
            wqe.add(HEAD_SEGMENTS).write(self.empw.data_segment(packet));
            self.packets.as_mut_ptr().add(index).copy_from_nonoverlapping(packet, 1);
        }
        raw::forget_first(burst, 1);
        self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + 1);
        self.ring.ring();
        self.count_posted(1, len.into());
        true
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn send_avx2<const INLINE: bool>(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: this function has the features.
        unsafe { self.send::<kernels::Avx2, INLINE>(burst) }
    }

    /// # Safety
    ///
    /// The CPU can run `K`, and `INLINE` says whether the queue inlines.
    #[inline(always)]
    unsafe fn send<K: Kernels, const INLINE: bool>(
        &mut self,
        burst: &mut Burst,
    ) -> Result<usize, QueueError> {
        let (before, offered) = (self.stored, burst.len());
        // SAFETY: the caller's promises; and what is taken is forgotten.
        let taken = unsafe {
            if self.completions.peek().is_some() {
                K::out_of_line(
                    #[inline(always)]
                    || self.free_completed::<K>(),
                )?;
            }
            if offered == 0 {
                return Ok(0);
            }
            let mut taken = if INLINE { 0 } else { self.post_empw::<K>(raw::handles(burst)) };
            if taken < offered {
                taken = K::out_of_line(
                    #[inline(always)]
                    || self.post_rest::<K, INLINE>(burst, taken),
                );
            }
            raw::forget_first(burst, taken);
            taken
        };
        if self.stored != before {
            let blocks = self.ring.produced().wrapping_sub(self.last_signalled.blocks);
            if self.unsignalled() >= self.signal_packets || blocks >= self.signal_blocks {
                self.signal();
            }
            self.ring.ring();
        }
        self.single_credit =
            if !INLINE && offered == 1 { self.credit_for_single_packets() } else { 0 };
        Ok(taken)
    }

    #[inline(always)]
    fn credit_for_single_packets(&self) -> usize {
        let before_signal = (self.signal_packets - 1).saturating_sub(self.unsignalled());
        let blocks = if self.empw_segments > 0 { self.ring.room() / SEGMENTS_PER_BLOCK } else { 0 };
        (before_signal as usize).min(blocks).min(self.packets.len() - self.in_flight())
    }

    /// Takes packets from `taken` on, until the ring is full, and returns how many are taken then.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::send`], and the caller forgets those that are taken.
    #[inline(always)]
    unsafe fn post_rest<K: Kernels, const INLINE: bool>(
        &mut self,
        burst: &mut Burst,
        mut taken: usize,
    ) -> usize {
        while taken < burst.len() {
            // SAFETY: the caller's promises.
            unsafe {
                let packets = &raw::handles(burst)[taken..];
                let count = match INLINE {
                    false => self.post_empw::<K>(packets),
                    true => match K::out_of_line(
                        #[inline(always)]
                        || self.post_inlined(packets),
                    ) {
                        // Too little is left before the ring's end to inline the first.
                        0 => self.post_empw::<Portable>(&packets[..1]),
                        count => count,
                    },
                };
                taken += match count {
                    0 => match self.post_sends(&mut burst[taken..]) {
                        Outcome::Taken(count) => count,
                        Outcome::TryAgain => 0,
                        Outcome::NoRoom => break,
                    },
                    count => count,
                };
            }
        }
        taken
    }

    /// Posts one WQE for as many leading packets as can share it, and returns how many.
    ///
    /// # Safety
    ///
    /// As for [`TxQueue::send`]. The caller owns `packets`, and gives up those that are posted.
    #[inline(always)]
    unsafe fn post_empw<K: Kernels>(&mut self, packets: &[Handle]) -> usize {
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
                checksums,
                wqe.add(HEAD_SEGMENTS),
                keep,
            )
        };
        if done.packets > 0 {
            // SAFETY: it is the second segment of a WQE that has room.
            unsafe { wqe.add(1).write(ethernet_segment(checksums)) };
            self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + done.packets);
            self.count_posted(done.packets, done.bytes);
        }
        done.packets
    }

    /// The same with short packets inlined, in as many WQEs as they need.
    ///
    /// # Safety
    ///
    /// The caller owns `packets`, and gives up those that are posted.
    #[inline(always)]
    unsafe fn post_inlined(&mut self, packets: &[Handle]) -> usize {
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
        self.packets[index..][..count].copy_from_slice(&packets[..count]);
        self.count_posted(count, bytes);
        count
    }

    /// The index in `packets` for the next packet, and how many slots are free from there without
    /// wrapping.
    #[inline(always)]
    fn free_places(&self) -> (usize, usize) {
        let index = self.index(self.stored);
        (index, self.packets.len() - self.in_flight().max(index))
    }

    #[inline(always)]
    fn count_posted(&mut self, packets: usize, bytes: usize) {
        self.stored = self.stored.wrapping_add(packets as u32);
        let counters = &*self.counters;
        counters.packets.add(packets);
        counters.bytes.add(bytes);
    }

    /// The packets posted since the last signalled WQE.
    #[inline(always)]
    fn unsignalled(&self) -> u32 {
        self.stored.wrapping_sub(self.last_signalled.packets)
    }

    #[inline(always)]
    fn signal(&mut self) {
        self.ring.signal_last();
        self.last_signalled = SignalledWqe {
            wqe: self.ring.last(),
            blocks: self.ring.produced(),
            packets: self.stored,
        };
        *self.signalled.at_mut(self.signalled_posted) = self.last_signalled;
        self.signalled_posted = self.signalled_posted.wrapping_add(1);
    }

    /// A completion that stops the queue is left in the ring, so every later call meets it again.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    unsafe fn free_completed<K: Kernels>(&mut self) -> Result<(), QueueError> {
        while let Some(cqe) = self.completions.peek() {
            let is_success = cqe.kind() == self.completions.kind_of(CqeOpcode::REQ);
            let wqe = cqe.get(cqe64::WQE_COUNTER) as u16;
            let oldest = *self.signalled.at(self.signalled_done);
            if !is_success || self.signalled_done == self.signalled_posted || oldest.wqe != wqe {
                return Err(cqe.to_error());
            }
            self.signalled_done = self.signalled_done.wrapping_add(1);
            self.completions.advance(1);
            self.completions.release();
            self.ring.complete(oldest.blocks);
            while self.freed != oldest.packets {
                let index = self.index(self.freed);
                let count = (oldest.packets.wrapping_sub(self.freed) as usize)
                    .min(self.packets.len() - index);
                // SAFETY: the range ends inside the ring. The queue owns these packets, the card
                // has finished with them, and `freed` moves past them.
                unsafe { K::free(self.packets.get_unchecked(index..index + count)) };
                self.freed = self.freed.wrapping_add(count as u32);
            }
        }
        Ok(())
    }

    fn lkey_of(&self, pool: u16) -> Option<u32> {
        let known = self.pools.iter().find(|known| raw::pool_number(&known.pool) == pool);
        known.map(|known| known.memory_key.lkey)
    }

    #[inline(always)]
    fn in_flight(&self) -> usize {
        self.stored.wrapping_sub(self.freed) as usize
    }

    #[inline(always)]
    fn index(&self, counter: u32) -> usize {
        self.packets.index_of(counter)
    }
}

/// An Ethernet segment that has only checksum requests.
#[inline(always)]
fn ethernet_segment(checksums: u16) -> Segment {
    let mut bytes = [0; wqe_eth_seg::BYTES];
    bytes[wqe_eth_seg::CS_FLAGS.byte()] = checksums as u8;
    Segment::from_bytes(bytes)
}

impl Tapped for TxQueue {
    fn tap(&self) -> &Tap {
        &self.tap
    }
}

impl Drop for TxQueue {
    fn drop(&mut self) {
        self.drain();
        // SAFETY: the SQ's object drops them once it is destroyed.
        let unsent = unsafe { self.take_unconfirmed() };
        self.object.keep(unsent);
    }
}

impl fmt::Debug for TxQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TxQueue").field("number", &self.object.number()).finish()
    }
}
