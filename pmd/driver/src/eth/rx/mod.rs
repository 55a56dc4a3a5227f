//! A receive queue: completions become packets, and the ring is refilled in batches.

mod general;

use std::fmt;
use std::sync::Arc;

use cxpmd_mem::raw::{self, Handle};
use cxpmd_mem::{Burst, Packet, Pool, Window};
use cxpmd_prm::{CqeOpcode, RECEIVE_DOORBELL_RECORD};

use super::kernels::{self, Kernels, Portable};
use super::work_queue;
use crate::control::Object;
use crate::counters::{CounterSet, RxCounters};
use crate::resources::{Function, PoolKey};
use crate::rings::{CompletionRing, Record, Segment};
use crate::{Error, PortConfig, QueueError, Result, RxStats};

/// The ring is refilled once it lacks this many descriptors.
const REFILL_BATCH: usize = 32;
/// The card reads 16 bits of a receive counter.
const COUNTER_MASK: u32 = 0xffff;

/// One receive queue, for one thread at a time to poll. It makes no syscall, takes no lock and
/// allocates nothing. Dropping it stops the queue and frees its buffers.
#[repr(align(128))]
pub struct RxQueue {
    completions: CompletionRing,
    /// One data segment for each of `buffers`.
    descriptors: Window,
    record: Record,
    /// The buffer behind each data segment. Those from `consumed` to `posted` are the card's.
    buffers: Box<[u64]>,
    consumed: u32,
    posted: u32,
    /// The log of the buffers to a descriptor.
    log_segments: u32,
    /// Refill once no more than this many buffers are posted.
    low_water: u32,
    buffer_len: u16,
    key: u32,
    /// Whether a handle has room for all that is wanted of a completion.
    is_plain: bool,
    timestamps: bool,
    vector: bool,
    pool: Pool,
    counters: Arc<RxCounters>,
    object: Arc<Object>,
    _pool_key: Arc<PoolKey>,
}

impl RxQueue {
    pub(super) fn new(
        function: &Function,
        config: &PortConfig,
        pool_key: &Arc<PoolKey>,
        counter_set: &CounterSet,
        counters: &Arc<RxCounters>,
    ) -> Result<Self> {
        let pool = pool_key.pool.clone();
        let segments = config.segments(pool.buffer_len());
        let parts =
            work_queue::create_receive_queue(function, config, segments, &counter_set.object)?;
        let size = config.rx_descriptors * segments;
        assert!(parts.descriptors.contains(0, size * size_of::<Segment>()));
        let mut queue = Self {
            completions: parts.completions,
            descriptors: parts.descriptors,
            record: Record::new(&parts.record, RECEIVE_DOORBELL_RECORD),
            buffers: vec![0; size].into(),
            consumed: 0,
            posted: 0,
            log_segments: segments.ilog2(),
            low_water: (size - REFILL_BATCH.min(config.rx_descriptors / 4) * segments) as u32,
            buffer_len: pool.buffer_len() as u16,
            key: pool_key.memory_key.key,
            is_plain: segments == 1 && !config.strip_vlan && !config.timestamps,
            timestamps: config.timestamps,
            vector: config.vector && kernels::has_vector_path(),
            pool,
            counters: Arc::clone(counters),
            object: parts.object,
            _pool_key: Arc::clone(pool_key),
        };
        // SAFETY: the portable loops run anywhere.
        unsafe { queue.refill::<Portable>() };
        if queue.outstanding() < size {
            let fault = "the pool's free buffers are in other threads' caches; use a larger pool";
            return Err(Error::Config(fault.into()));
        }
        Ok(queue)
    }

    /// Adds the packets that have arrived to `burst`, as far as it has room, and returns how many.
    ///
    /// # Errors
    ///
    /// If the card has stopped the queue. Packets that arrived before are delivered first.
    #[inline]
    pub fn rx_burst(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        #[cfg(target_arch = "x86_64")]
        if self.vector {
            // SAFETY: `vector` is set only on a CPU that has these features.
            return unsafe { self.rx_burst_avx2(burst) };
        }
        self.rx_burst_portable(burst)
    }

    /// What it has counted. [`Port::stats`](crate::Port::stats) reads the same from elsewhere.
    pub fn stats(&self) -> RxStats {
        self.counters.snapshot()
    }

    /// The pool that it receives into.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub(super) fn object(&self) -> Arc<Object> {
        Arc::clone(&self.object)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
    fn rx_burst_avx2(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: this function has the features.
        unsafe { self.receive::<kernels::Avx2>(burst) }
    }

    #[inline(never)]
    fn rx_burst_portable(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: the portable loops run anywhere.
        unsafe { self.receive::<Portable>(burst) }
    }

    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    unsafe fn receive<K: Kernels>(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        let before = burst.len();
        if self.completions.peek().is_some() {
            // SAFETY: the caller's promise.
            while self.is_plain && unsafe { self.receive_run::<K>(burst) } {}
            if burst.room() > 0
                && self.completions.peek().is_some()
                && let Err(error) = self.receive_general(burst)
                && burst.len() == before
            {
                return Err(error);
            }
            // Before more buffers are posted, or their completions could overrun the ring.
            self.completions.release();
        }
        if self.outstanding() <= self.low_water as usize {
            // SAFETY: the caller's promise.
            unsafe { self.refill::<K>() };
        }
        Ok(burst.len() - before)
    }

    /// Takes plain completions up to the ring's end, and returns whether to go on from its start.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`, and the queue is plain, so both rings have one size and one index.
    #[inline(always)]
    unsafe fn receive_run<K: Kernels>(&mut self, burst: &mut Burst) -> bool {
        let (index, to_end) = (self.index(self.consumed), self.completions.contiguous());
        let out = raw::spare(burst);
        let most = out.len().min(to_end).min(self.outstanding());
        let kind = self.completions.kind_of(CqeOpcode::RESP_SEND);
        // SAFETY: `most` entries lie before the end of both rings and fit in `out`. Each handle
        // written is to a posted buffer that the card has given back, with a length that fits.
        let done = unsafe {
            let buffers = self.buffers.get_unchecked(index..index + most);
            let done = K::receive(self.completions.front(), kind, buffers, self.buffer_len, out);
            raw::grow(burst, done.packets);
            done
        };
        self.completions.advance(done.packets);
        self.consumed = self.consumed.wrapping_add(done.packets as u32);
        self.counters.packets.add(done.packets);
        self.counters.bytes.add(done.bytes);
        done.packets == to_end && burst.room() > 0
    }

    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    unsafe fn refill<K: Kernels>(&mut self) {
        loop {
            let (index, missing) =
                (self.index(self.posted), self.buffers.len() - self.outstanding());
            let wanted = missing.min(self.buffers.len() - index);
            let places = &mut self.buffers[index..index + wanted];
            let mut taken = raw::take(&self.pool, places);
            if taken < wanted {
                taken =
                    Self::keep_whole_descriptors(&self.pool, &places[..taken], self.log_segments);
                self.counters.pool_empty.add(1);
            }
            // SAFETY: the caller's promise; and `new` checked that there is a data segment for
            // each place in `buffers`.
            unsafe {
                let out = self.descriptors.as_ptr().cast::<Segment>().add(index);
                K::post(places.get_unchecked(..taken), self.buffer_len, self.key, out);
            }
            self.posted = self.posted.wrapping_add(taken as u32);
            if taken == missing || taken < wanted {
                break;
            }
        }
        self.record.publish(self.posted >> self.log_segments & COUNTER_MASK);
    }

    /// Gives back the buffers that do not fill a descriptor, and returns how many are left.
    #[cold]
    fn keep_whole_descriptors(pool: &Pool, taken: &[u64], log_segments: u32) -> usize {
        let (kept, rest) = taken.split_at(taken.len() >> log_segments << log_segments);
        // SAFETY: they were just taken from this pool, and are not posted.
        unsafe { raw::give(pool, rest) };
        kept.len()
    }

    /// How many buffers are the card's.
    #[inline(always)]
    fn outstanding(&self) -> usize {
        self.posted.wrapping_sub(self.consumed) as usize
    }

    #[inline(always)]
    fn index(&self, counter: u32) -> usize {
        counter as usize & (self.buffers.len() - 1)
    }
}

impl Drop for RxQueue {
    fn drop(&mut self) {
        let counters = (0..self.outstanding() as u32).map(|step| self.consumed.wrapping_add(step));
        let buffers = counters.map(|counter| Handle::new(self.buffers[self.index(counter)], 0));
        // SAFETY: the queue gives them up. They are only ever dropped, once the card has stopped.
        let posted: Vec<Packet> = buffers.map(|buffer| unsafe { buffer.own() }).collect();
        if work_queue::stop_receive_queue(&self.object).is_err() {
            self.object.keep(posted);
        }
    }
}

impl fmt::Debug for RxQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RxQueue").field("number", &self.object.number()).finish()
    }
}
