//! A send queue (SQ), with one doorbell a burst and one CQE for many packets. A packet takes the
//! first path that can send it:
//!
//! - `light`, for a burst of a few packets.
//! - `empw`: many packets in one eMPW (enhanced multi-packet WQE).
//! - `sends` or `chains`: a WQE of its own, with data segments and at most an L2 header or a VLAN tag.
//! - `tunnels`: an eMPW of packets with offloads inside a tunnel.
//! - `single`: anything else.
//!
//! `loans` sends memory that belongs to no pool.

mod chains;
mod completions;
mod control;
mod empw;
#[deny(unsafe_code)]
mod framing;
#[deny(unsafe_code)]
mod headers;
mod heads;
mod light;
mod loans;
mod sends;
mod single;
mod sleep;
mod tunnels;

use std::fmt;
use std::sync::Arc;

use cxpmd_mem::raw::{self, Handle, Records};
use cxpmd_mem::{Burst, Pool};
use cxpmd_prm::{SEND_WQE_DS, wqe_eth_seg, wqe_inline_seg};

use self::completions::SignalledWqe;
pub use self::framing::Framing;
use self::loans::Loans;
use self::single::{Outcome, SendLimits};
use super::formats::{HEAD_SEGMENTS, QueuePlan};
use super::in_registers;
use super::kernels::{self, EmpwFilter, Kernels, Portable};
use super::vxlan_ports::KnownPorts;
use super::{PortConfig, RxQueue, work_queue};
use crate::control::Object;
use crate::counters::{TxCounters, TxStats};
use crate::error::{QueueError, Result};
use crate::eth::capture::{Tap, Tapped};
use crate::port::Vport;
use crate::resources::{CqInterrupt, Lkeys};
use crate::rings::{CompletionRing, SEGMENTS_PER_BLOCK, Segment, SendRing, Table};

/// A completion is asked for once this many packets have gone without, or a quarter of the ring.
const SIGNAL_INTERVAL: usize = 32;
/// The interval where both the ring and the pool have at least [`LARGE_RING`] entries, so that they
/// can spare the packets which wait to be freed.
const LONG_SIGNAL_INTERVAL: usize = 64;
const LARGE_RING: usize = 1024;

/// [`TxQueue::send`] with the loops that suit this CPU and this queue.
type Send = unsafe fn(&mut TxQueue, &mut Burst) -> Result<usize, QueueError>;

/// One send queue, for one thread at a time to use. It makes no syscall, takes no lock and
/// allocates nothing. Dropping it gives its last packets a moment to leave, then frees them.
#[doc(alias("SQ", "txq"))]
#[repr(align(128))]
pub struct TxQueue {
    ring: SendRing,
    completions: CompletionRing,
    /// What is to be freed once the card has sent it: those from `freed` to `stored`. A chain may
    /// have an entry for each segment, and an inlined packet none.
    packets: Table<Handle>,
    stored: u32,
    freed: u32,
    /// The packets that were posted, less the entries that were stored for them. Most packets have
    /// one, so counting this way costs them nothing.
    unstored: u32,
    /// The packets that the card has reported as sent.
    confirmed: u32,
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
    /// Those of that pool.
    records: Records,
    /// The most data segments in an eMPW, or 0 if the queue does not use eMPW.
    empw_segments: usize,
    /// The longest packet that is inlined in one, or 0.
    inline_len: usize,
    /// Whether the queue uses eMPW, and inlines nothing in them.
    is_by_pointer: bool,
    /// How many more packets the `light` paths may post.
    credit: usize,
    /// Log2 of the most blocks that they use for one packet.
    log_packet_blocks: u32,
    send: Send,
    send_few: Send,
    counters: Arc<TxCounters>,
    tap: Tap,
    limits: SendLimits,
    object: Arc<Object>,
    lkeys: Lkeys,
    loans: Loans,
    vport: Arc<Vport>,
    /// While the queue is stopped, the `send` that it starts with.
    suspended: Option<Send>,
    interrupt: Box<CqInterrupt>,
}

impl TxQueue {
    pub(super) fn new(
        vport: &Arc<Vport>,
        config: &PortConfig,
        plan: &QueuePlan,
        index: usize,
        (tis, vxlan_ports): (&Arc<Object>, &Arc<KnownPorts>),
        counters: &Arc<TxCounters>,
    ) -> Result<Self> {
        let QueuePlan { formats, inline_mode, pools, .. } = plan;
        let (pool_key, pools) = (pools.of_port(), pools.keys());
        let (size, max_len) = (config.tx_ring_size(index), config.max_frame_len());
        let inline_len = formats.inline_len.min(max_len);
        // The shortest frames take more than a block each when they are inlined.
        let blocks = (size << usize::from(inline_len > 0))
            .min(vport.function.capabilities().limits().max_descriptors);
        let parts = work_queue::create_send_queue(&vport.function, blocks, tis, *inline_mode)?;
        let limits =
            SendLimits::new(vport.function.capabilities(), config, *inline_mode, vxlan_ports);
        let is_large =
            pools.iter().map(|key| key.pool.capacity()).fold(size, usize::min) >= LARGE_RING;
        let interval = if is_large { LONG_SIGNAL_INTERVAL } else { SIGNAL_INTERVAL.min(size / 4) };
        let segments = if formats.multi_packet_send { limits.max_segments } else { 0 };
        let inlined_segments = (wqe_inline_seg::BYTES + inline_len).div_ceil(SEND_WQE_DS);
        let packet_blocks = (HEAD_SEGMENTS + inlined_segments).div_ceil(SEGMENTS_PER_BLOCK);
        let (send, send_few): (Send, Send) = match (formats.vector_send, inline_len > 0) {
            (true, true) => (Self::send_vector::<true>, Self::send_few_vector::<true>),
            (true, false) => (Self::send_vector::<false>, Self::send_few_vector::<false>),
            (false, true) => (Self::send::<Portable, true>, Self::send_few::<true>),
            (false, false) => (Self::send::<Portable, false>, Self::send_few::<false>),
        };
        let send_few: Send =
            if formats.multi_packet_send { send_few } else { Self::send_few_blocks };
        Ok(Self {
            ring: parts.ring,
            completions: parts.completions,
            packets: Table::new(size),
            stored: 0,
            freed: 0,
            unstored: 0,
            confirmed: 0,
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
            records: raw::records(&pool_key.pool),
            empw_segments: segments.saturating_sub(HEAD_SEGMENTS),
            inline_len,
            is_by_pointer: formats.multi_packet_send && inline_len == 0,
            credit: 0,
            log_packet_blocks: packet_blocks.next_power_of_two().ilog2(),
            send,
            send_few,
            counters: Arc::clone(counters),
            tap: Tap::default(),
            limits,
            object: parts.object,
            lkeys: pools.into_iter().collect(),
            loans: Loans::new(size),
            vport: Arc::clone(vport),
            suspended: None,
            interrupt: Box::new(parts.interrupt),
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
    #[inline(always)]
    pub fn tx_burst(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if self.tap.is_on() {
            return in_registers(Tap::send(self, burst, Self::send_untapped));
        }
        self.send_untapped(burst)
    }

    #[inline(always)]
    fn send_untapped(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if burst.len().wrapping_sub(1) < self.credit && self.completions.peek().is_none() {
            // SAFETY: the subtraction has ruled out an empty burst, and there is credit.
            return unsafe { self.send_light(burst) };
        }
        // SAFETY: `new` chose loops that this CPU can run.
        in_registers(unsafe { (self.send)(self, burst) })
    }

    /// Lets the queue send packets of `pool` without copying them, as when forwarding between
    /// cards. It waits for the firmware, so do it before polling starts.
    pub fn add_pool(&mut self, pool: &Pool) -> Result<()> {
        if self.lkeys.get(raw::pool_number(pool)).is_none() {
            self.lkeys.add(self.vport.function.pool_key(pool)?);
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

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2,movbe"))]
    fn send_vector<const INLINE: bool>(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: this function has the features.
        unsafe { self.send::<kernels::Vector, INLINE>(burst) }
    }

    /// # Safety
    ///
    /// The CPU can run `K`, and `INLINE` says whether the queue inlines.
    #[inline(always)]
    unsafe fn send<K: Kernels, const INLINE: bool>(
        &mut self,
        burst: &mut Burst,
    ) -> Result<usize, QueueError> {
        let offered = burst.len();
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
        if self.ring.is_unrung() {
            if self.unsignalled() >= self.signal_packets
                || self.unsignalled_blocks() >= self.signal_blocks
            {
                self.signal();
            }
            self.ring.ring();
        }
        self.renew_credit(offered);
        Ok(taken)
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
                        || self.post_inlined::<K>(packets),
                    ) {
                        // Too little is left before the ring's end to inline the first.
                        0 => self.post_empw::<Portable>(&packets[..1]),
                        count => count,
                    },
                };
                taken += match count {
                    0 => match self.post_sends::<K>(&mut burst[taken..]) {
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

    /// The index in `packets` for the next packet, and how many slots are free from there without
    /// wrapping.
    #[inline(always)]
    fn free_places(&self) -> (usize, usize) {
        let index = self.index(self.stored);
        (index, self.packets.len() - self.held().max(index))
    }

    /// Counts `packets`, for which `entries` were just written to the table.
    #[inline(always)]
    fn count_posted(&mut self, packets: usize, entries: usize, bytes: usize) {
        self.stored = self.stored.wrapping_add(entries as u32);
        self.unstored = self.unstored.wrapping_add(packets.wrapping_sub(entries) as u32);
        let counters = &*self.counters;
        counters.packets.add(packets);
        counters.bytes.add(bytes);
    }

    /// The packets that were ever posted, modulo 2^32.
    #[inline(always)]
    fn posted(&self) -> u32 {
        self.stored.wrapping_add(self.unstored)
    }

    /// The packets that the card has not reported as sent.
    fn in_flight(&self) -> usize {
        self.posted().wrapping_sub(self.confirmed) as usize
    }

    /// The entries of `packets` that are in use.
    #[inline(always)]
    fn held(&self) -> usize {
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
        self.end_loans();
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
