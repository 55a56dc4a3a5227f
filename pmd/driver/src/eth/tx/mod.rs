//! A send queue: multi-packet WQEs, one doorbell a burst, and one completion for many packets.

#[deny(unsafe_code)]
mod headers;
mod single;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cxpmd_mem::raw::{self, Handle};
use cxpmd_mem::{Burst, Packet, Pool};
use cxpmd_prm::{CqeOpcode, InlineMode, WqeOpcode, cqe64, wqe_eth_seg};

use self::single::{Outcome, Rules};
use super::kernels::{self, FILL_CHECKSUMS, Kernels, Portable, Session};
use super::work_queue;
use crate::control::Object;
use crate::counters::TxCounters;
use crate::firmware::pause;
use crate::resources::PoolKey;
use crate::rings::{CompletionRing, Segment, SendRing};
use crate::{Error, Nic, PortConfig, QueueError, Result, TxStats};

/// The most packets in one WQE, as in DPDK: a longer one only delays its first packet.
const SESSION_PACKETS: usize = 32;
/// A completion is asked for once this many packets, or blocks, have gone without.
const SIGNAL_INTERVAL: usize = 32;
/// The control and Ethernet segments.
const HEAD_SEGMENTS: usize = 2;
/// How long dropping a queue waits for its last packets to leave.
const DRAIN_ON_DROP: Duration = Duration::from_millis(100);

/// A WQE that will complete, and how far the queue had come with it.
#[derive(Clone, Copy, Default)]
struct Mark {
    wqe: u16,
    blocks: u16,
    packets: u32,
}

/// One send queue, for one thread at a time to use. It makes no syscall, takes no lock and
/// allocates nothing. Dropping it gives its last packets a moment to leave, then frees them.
#[repr(align(128))]
pub struct TxQueue {
    ring: SendRing,
    completions: CompletionRing,
    /// The packets from `freed` to `stored` are the card's.
    packets: Box<[Handle]>,
    stored: u32,
    freed: u32,
    /// Has room for every WQE, so it never grows.
    marks: VecDeque<Mark>,
    last_mark: Mark,
    signal_interval: u16,
    /// For the pool that was last used.
    session: Session,
    /// 0 where multi-packet WQEs cannot be used.
    session_packets: usize,
    vector: bool,
    counters: Arc<TxCounters>,
    rules: Rules,
    object: Arc<Object>,
    /// The port's own pool comes first.
    pools: Vec<Arc<PoolKey>>,
    nic: Nic,
}

impl TxQueue {
    pub(super) fn new(
        nic: &Nic,
        config: &PortConfig,
        pool_key: &Arc<PoolKey>,
        interface: &Arc<Object>,
        inline_mode: InlineMode,
        counters: &Arc<TxCounters>,
    ) -> Result<Self> {
        let size = config.tx_descriptors;
        let parts = work_queue::create_send_queue(nic.function(), size, interface, inline_mode)?;
        let rules = Rules::new(nic.function().capabilities(), config, inline_mode);
        let has_sessions = nic.limits().multi_packet_send && inline_mode == InlineMode::NONE;
        let most = SESSION_PACKETS.min(rules.max_segments.saturating_sub(HEAD_SEGMENTS));
        Ok(Self {
            ring: parts.ring,
            completions: parts.completions,
            packets: vec![Handle::default(); size].into(),
            stored: 0,
            freed: 0,
            marks: VecDeque::with_capacity(size),
            last_mark: Mark::default(),
            signal_interval: SIGNAL_INTERVAL.min(size / 4) as u16,
            session: Session {
                pool: raw::pool_number(&pool_key.pool),
                key: pool_key.memory_key.key,
                min_len: headers::ETHERNET_LEN as u16,
                max_len: config.max_frame_len() as u16,
            },
            session_packets: if has_sessions { most } else { 0 },
            vector: config.vector && kernels::has_vector_path(),
            counters: Arc::clone(counters),
            rules,
            object: parts.object,
            pools: vec![Arc::clone(pool_key)],
            nic: nic.clone(),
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
    #[inline]
    pub fn tx_burst(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        #[cfg(target_arch = "x86_64")]
        if self.vector {
            // SAFETY: `vector` is set only on a CPU that has these features.
            return unsafe { self.tx_burst_avx2(burst) };
        }
        self.tx_burst_portable(burst)
    }

    /// Frees the packets that have left, asks the card to report on the others, and returns how
    /// many it still has. Sending frees packets as it goes, but holds up to 31 back until more
    /// follow, so call this when none will.
    pub fn reclaim(&mut self) -> Result<usize, QueueError> {
        self.free_completed()?;
        if self.stored != self.last_mark.packets && self.ring.room() > 0 {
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
            self.nic.health()?;
            pause(waited);
        }
    }

    /// Lets the queue send packets of `pool` without copying them, as when forwarding between
    /// cards. It waits for the firmware, so do it before polling starts.
    pub fn add_pool(&mut self, pool: &Pool) -> Result<()> {
        if self.key_of(raw::pool_number(pool)).is_none() {
            self.pools.push(self.nic.function().pool_key(pool)?);
        }
        Ok(())
    }

    /// What it has counted. [`Port::stats`](crate::Port::stats) reads the same from elsewhere.
    pub fn stats(&self) -> TxStats {
        self.counters.snapshot()
    }

    pub(super) fn object(&self) -> Arc<Object> {
        Arc::clone(&self.object)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn tx_burst_avx2(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: this function has the features.
        unsafe { self.send::<kernels::Avx2>(burst) }
    }

    #[inline(never)]
    fn tx_burst_portable(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: the portable loops run anywhere.
        unsafe { self.send::<Portable>(burst) }
    }

    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    unsafe fn send<K: Kernels>(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        self.free_completed()?;
        let (before, mut taken) = (self.stored, 0);
        while taken < burst.len() {
            // SAFETY: the caller's promise; and what is taken is forgotten below.
            match unsafe { self.post_session::<K>(&raw::handles(burst)[taken..]) } {
                // SAFETY: what is taken is forgotten below.
                0 => match unsafe { self.post_single(&mut burst[taken]) } {
                    Outcome::Taken => taken += 1,
                    Outcome::TryAgain => {}
                    Outcome::NoRoom => break,
                },
                count => taken += count,
            }
        }
        raw::forget_first(burst, taken);
        if self.stored != before {
            let packets = self.stored.wrapping_sub(self.last_mark.packets);
            let blocks = self.ring.produced().wrapping_sub(self.last_mark.blocks);
            if packets.max(blocks.into()) >= self.signal_interval.into() {
                self.signal();
            }
            self.ring.ring();
        }
        Ok(taken)
    }

    /// Posts one WQE for as many leading packets as can share it, and returns how many.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`. The caller owns `packets`, and gives up those that are posted.
    #[inline(always)]
    unsafe fn post_session<K: Kernels>(&mut self, packets: &[Handle]) -> usize {
        let (wqe, segments) = self.ring.front();
        let index = self.index(self.stored);
        let places = (self.packets.len() - self.in_flight()).min(self.packets.len() - index);
        let most = packets.len().min(self.session_packets).min(places);
        let most = most.min(segments.saturating_sub(HEAD_SEGMENTS));
        let checksums = packets[0].flags & FILL_CHECKSUMS;
        // SAFETY: the caller's promise; and both rings have `most` free places before their ends.
        let done = unsafe {
            let keep = self.packets.get_unchecked_mut(index..index + most);
            K::point_to(&packets[..most], &self.session, checksums, wqe.add(HEAD_SEGMENTS), keep)
        };
        if done.packets > 0 {
            let mut ethernet = [0; wqe_eth_seg::BYTES];
            wqe_eth_seg::CS_FLAGS.set(&mut ethernet, checksums);
            // SAFETY: it is the second segment of a WQE that has room.
            unsafe { wqe.add(1).write(Segment::from_bytes(ethernet)) };
            self.ring.commit(WqeOpcode::ENHANCED_MPSW, HEAD_SEGMENTS + done.packets);
            self.count_posted(done.packets, done.bytes);
        }
        done.packets
    }

    #[inline(always)]
    fn count_posted(&mut self, packets: usize, bytes: usize) {
        self.stored = self.stored.wrapping_add(packets as u32);
        self.counters.packets.add(packets);
        self.counters.bytes.add(bytes);
    }

    #[inline(always)]
    fn signal(&mut self) {
        self.ring.signal_last();
        self.last_mark =
            Mark { wqe: self.ring.last(), blocks: self.ring.produced(), packets: self.stored };
        self.marks.push_back(self.last_mark);
    }

    /// A completion that stops the queue is left in the ring, so every later call meets it again.
    #[inline(always)]
    fn free_completed(&mut self) -> Result<(), QueueError> {
        while let Some(cqe) = self.completions.peek() {
            let is_success = cqe.kind() == self.completions.kind_of(CqeOpcode::REQ);
            let wqe = cqe.get(cqe64::WQE_COUNTER) as u16;
            let Some(mark) = self.marks.pop_front_if(|mark| is_success && mark.wqe == wqe) else {
                return Err(cqe.to_error());
            };
            self.completions.advance(1);
            self.completions.release();
            self.ring.complete(mark.blocks);
            while self.freed != mark.packets {
                let index = self.index(self.freed);
                let count = (mark.packets.wrapping_sub(self.freed) as usize)
                    .min(self.packets.len() - index);
                // SAFETY: the range ends inside the ring. The queue owns these packets, the card
                // has finished with them, and `freed` moves past them.
                unsafe { raw::free(self.packets.get_unchecked(index..index + count)) };
                self.freed = self.freed.wrapping_add(count as u32);
            }
        }
        Ok(())
    }

    fn key_of(&self, pool: u16) -> Option<u32> {
        let known = self.pools.iter().find(|known| raw::pool_number(&known.pool) == pool);
        known.map(|known| known.memory_key.key)
    }

    #[inline(always)]
    fn in_flight(&self) -> usize {
        self.stored.wrapping_sub(self.freed) as usize
    }

    #[inline(always)]
    fn index(&self, counter: u32) -> usize {
        counter as usize & (self.packets.len() - 1)
    }
}

impl Drop for TxQueue {
    fn drop(&mut self) {
        if let Err(error) = self.flush(DRAIN_ON_DROP) {
            tracing::debug!("{} packets may not have been sent: {error}", self.in_flight());
        }
        let counters = (0..self.in_flight() as u32).map(|step| self.freed.wrapping_add(step));
        // SAFETY: the queue gives them up. They are only ever dropped, once the card has stopped.
        let unsent = counters.map(|counter| unsafe { self.packets[self.index(counter)].own() });
        self.object.keep(unsent.collect::<Vec<Packet>>());
    }
}

impl fmt::Debug for TxQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TxQueue").field("number", &self.object.number()).finish()
    }
}
