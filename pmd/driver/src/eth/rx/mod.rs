//! A receive queue (RQ): CQEs become packets, and the ring is refilled in batches. There are three
//! paths:
//!
//! - `light`, for polls that find few frames or none.
//! - The loops of [`Kernels`], for runs of CQEs.
//! - `general`, one CQE at a time, for errors and for frames that an MPRQ cannot hand over in place.
//!
//! The first two make only 16-byte handles. `metadata` adds what does not fit in those, and
//! `offloads` what the card says of tunnels and merged frames.

mod backlog;
mod compressed;
mod control;
mod general;
mod light;
mod metadata;
mod offloads;
mod refill;
mod scatter;
mod sleep;

use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;

use cxpmd_mem::raw::{self, Handle, Records};
use cxpmd_mem::{Burst, Pool, Window};
use cxpmd_prm::{CqeOpcode, RECEIVE_DOORBELL_RECORD, mpwrq_cqe_bc};

use self::compressed::CompressedCqes;
use self::scatter::Tails;
use super::formats::QueuePlan;
use super::kernels::{ByteCountCheck, Kernels, Portable, Processed};
use super::pools::RxPool;
use super::rq_state::{RqCounterSets, RqState};
use super::{PortConfig, in_registers, work_queue};
use crate::control::Object;
use crate::counters::{RxCounters, RxStats};
use crate::error::{Error, QueueError, Result};
use crate::eth::capture::{Tap, Tapped};
use crate::resources::{CqInterrupt, Function, PoolKey, clock};
use crate::rings::{CompletionRing, DoorbellRecord, Segment, Table};

/// The ring is refilled once it lacks this many WQEs. An MPRQ is refilled after each WQE.
const REFILL_BATCH: usize = 32;
/// A ring of at least this size refills in batches twice as large.
const LARGE_RING: usize = 1024;

/// [`RxQueue::receive`] with the loops that suit this CPU.
type Receive = unsafe fn(&mut RxQueue, &mut Burst) -> Result<usize, QueueError>;

/// One receive queue, for one thread at a time to poll. It makes no syscall, takes no lock and
/// allocates nothing. Dropping it stops the queue and frees its buffers.
#[doc(alias("RQ", "rxq"))]
#[repr(align(128))]
pub struct RxQueue {
    completions: CompletionRing,
    compressed: CompressedCqes,
    descriptors: Window,
    record: DoorbellRecord,
    /// The first buffer of each WQE, or on an MPRQ each stride. Those from `consumed` to `posted`
    /// are the card's.
    buffers: Table<u64>,
    consumed: u32,
    posted: u32,
    /// Log2 of the strides of one WQE, or 0.
    log_strides: u32,
    /// 0 unless it is a multi-packet queue.
    stride_len: usize,
    /// Refill once no more than this many buffers are posted.
    low_water: usize,
    /// This many posted buffers, the last, are left to the general path. On an MPRQ they are the
    /// last WQE's strides, whose frames are copied.
    general_reserve: usize,
    /// How many more frames the `light` paths may take.
    credit: usize,
    check: ByteCountCheck,
    buffer_len: u16,
    lkey: u32,
    timestamps: bool,
    /// Whether they are on and come from the real-time clock, whose format is not a plain count.
    real_time: bool,
    /// Whether LRO is on.
    merges: bool,
    records: Records,
    /// Only with scatter.
    tails: Option<Tails>,
    receive: Receive,
    counters: Arc<RxCounters>,
    tap: Tap,
    object: Arc<Object>,
    /// Where `buffers` come from: `pool`, or the port's pool of strides.
    source: Arc<PoolKey>,
    pool: Pool,
    state: Arc<RqState>,
    /// While the queue is stopped, the `receive` that it starts with.
    suspended: Option<Receive>,
    interrupt: Box<CqInterrupt>,
}

impl RxQueue {
    pub(super) fn new(
        function: &Function,
        config: &PortConfig,
        plan: &QueuePlan,
        index: usize,
        sets: &RqCounterSets,
        counters: &Arc<RxCounters>,
    ) -> Result<Self> {
        let RxPool { key, strides } = plan.pools.of_queue(index);
        let (formats, source) = (&plan.formats, strides.as_ref().unwrap_or(key));
        let (slots, buffer_len) = (formats.receive_slots(config, index), source.pool.buffer_len());
        let has_strides = formats.has_strides();
        let buffers = if has_strides { formats.strides } else { config.segments(buffer_len) };
        let parts = work_queue::create_receive_queue(
            function,
            config,
            formats,
            slots,
            buffers,
            &sets.running,
        )?;
        let tails = (!has_strides && buffers > 1).then(|| Tails::new(slots, buffers));
        let (batch, max_len) = if has_strides {
            (buffers, buffer_len)
        } else {
            assert!(parts.descriptors.contains(0, slots * buffers * size_of::<Segment>()));
            let is_large = slots >= LARGE_RING && tails.is_none();
            ((REFILL_BATCH << usize::from(is_large)).min(slots / 4), buffers * buffer_len)
        };
        let mut queue = Self {
            completions: parts.completions,
            compressed: CompressedCqes::new(if formats.compressed_completions { slots } else { 0 }),
            descriptors: parts.descriptors,
            record: DoorbellRecord::new(&parts.record, RECEIVE_DOORBELL_RECORD),
            buffers: Table::new(slots),
            consumed: 0,
            posted: 0,
            log_strides: formats.strides.checked_ilog2().unwrap_or(0),
            stride_len: formats.stride_len,
            low_water: slots - batch,
            general_reserve: formats.strides,
            credit: 0,
            check: ByteCountCheck {
                stride_bits: mpwrq_cqe_bc::CONSUMED_STRIDES.in_word(has_strides.into()),
                max_len: max_len.try_into().unwrap_or(u16::MAX),
            },
            buffer_len: buffer_len as u16,
            lkey: source.memory_key.lkey,
            timestamps: config.timestamps,
            real_time: config.timestamps && clock::is_real_time(function.capabilities()),
            merges: config.lro.is_some(),
            records: raw::records(&source.pool),
            tails,
            receive: match formats.vector_receive {
                true => Self::receive_vector,
                false => Self::receive::<Portable>,
            },
            counters: Arc::clone(counters),
            tap: Tap::default(),
            state: RqState::new(&parts.object, sets, config.strip_vlan, parts.interrupt.wakeup()),
            suspended: None,
            interrupt: Box::new(parts.interrupt),
            object: parts.object,
            source: Arc::clone(source),
            pool: key.pool.clone(),
        };
        if config.lro.is_some() {
            queue.state.expect_offloads();
        } else if config.timestamps || queue.tails.is_some() {
            queue.state.finish_every_run();
        }
        // SAFETY: the portable loops run anywhere.
        unsafe { queue.refill::<Portable>() };
        if queue.outstanding() < slots {
            return Err(Error::Config(format!(
                "receive queue {index}: the pool's free buffers are in other threads' caches; use \
                 a larger pool"
            )));
        }
        Ok(queue)
    }

    /// Adds the packets that have arrived to `burst`, as far as it has room, and returns how many.
    ///
    /// # Errors
    ///
    /// If the card has stopped the queue. Packets that arrived before are delivered first.
    #[doc(alias = "rte_eth_rx_burst")]
    #[inline(always)]
    pub fn rx_burst(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if self.tap.is_on() {
            return in_registers(Tap::receive(self, burst, Self::receive_untapped));
        }
        self.receive_untapped(burst)
    }

    #[inline(always)]
    fn receive_untapped(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        if self.credit > 0 {
            // SAFETY: there is credit.
            return unsafe { self.receive_light(burst) };
        }
        // SAFETY: `new` chose loops that this CPU can run.
        in_registers(unsafe { (self.receive)(self, burst) })
    }

    /// What it has counted. [`Port::stats`](crate::Port::stats) reads the same from elsewhere.
    pub fn stats(&self) -> RxStats {
        self.counters.snapshot()
    }

    /// Its own pool, or else the one that its port was started with. A multi-packet queue receives
    /// into strides of the port's own, and uses this pool only for the frames that it copies.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub(super) fn object(&self) -> Arc<Object> {
        Arc::clone(&self.object)
    }

    /// The pool that the card writes to.
    pub(crate) fn source(&self) -> &Pool {
        &self.source.pool
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,bmi1,bmi2,movbe"))]
    fn receive_vector(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        // SAFETY: this function has the features.
        unsafe { self.receive::<super::kernels::Vector>(burst) }
    }

    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    unsafe fn receive<K: Kernels>(&mut self, burst: &mut Burst) -> Result<usize, QueueError> {
        let before = burst.len();
        self.credit = 0;
        // SAFETY: the caller's promise.
        unsafe {
            if self.has_completion() {
                self.receive_run::<K>(burst);
                if burst.room() > 0 && self.has_completion() {
                    // Moved in, so that `before` needs no place in memory on the usual path.
                    let (queue, burst) = (&mut *self, &mut *burst);
                    K::out_of_line(
                        #[inline(always)]
                        move || queue.receive_rest::<K>(burst, before),
                    )?;
                }
            }
            if self.outstanding() <= self.low_water {
                K::out_of_line(
                    #[inline(always)]
                    || self.refill::<K>(),
                );
            }
        }
        self.renew_credit(burst.len() - before);
        Ok(burst.len() - before)
    }

    /// Goes on until the burst is full or the ring empty. An error waits for the next call if
    /// the burst has grown from `before`.
    ///
    /// # Safety
    ///
    /// As for [`RxQueue::receive_run`].
    #[inline(always)]
    unsafe fn receive_rest<K: Kernels>(
        &mut self,
        burst: &mut Burst,
        before: usize,
    ) -> Result<(), QueueError> {
        loop {
            // SAFETY: the caller's promise, and the check below.
            if unsafe { self.receive_run::<K>(burst) } == 0 {
                match self.receive_general(burst) {
                    Ok(true) => {}
                    Err(error) if burst.len() == before => return Err(error),
                    Ok(false) | Err(_) => return Ok(()),
                }
            }
            if burst.room() == 0 || !self.has_completion() {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn has_completion(&self) -> bool {
        self.compressed.is_open() || self.completions.peek().is_some()
    }

    /// Takes CQEs up to the end of the CQ, of the RQ or of the compressed run, and returns how many.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`, and [`RxQueue::has_completion`] was true.
    #[inline(always)]
    unsafe fn receive_run<K: Kernels>(&mut self, burst: &mut Burst) -> usize {
        let check = self.check;
        // SAFETY: the caller's promises. As many entries as are passed on lie before the end of the
        // completion ring or the session.
        unsafe {
            if !self.compressed.is_open() {
                let (first, kind) = (self.completions.front(), self.frame_kind());
                if first.kind() == kind {
                    let most = self.completions.contiguous();
                    let Processed { packets: count, has_metadata, .. } = self.fill(
                        burst,
                        most,
                        #[inline(always)]
                        |_, buffers, out| K::receive(first, kind, buffers, check, out),
                    );
                    if self.state.finishes(has_metadata) {
                        let queue = &mut *self;
                        K::out_of_line(
                            #[inline(always)]
                            move || queue.finish_plain(burst, count, first, has_metadata),
                        );
                    }
                    self.completions.advance(count);
                    self.completions.release();
                    return count;
                }
                if !K::out_of_line(
                    #[inline(always)]
                    || self.compressed.open(&mut self.completions),
                ) {
                    return 0;
                }
            }
            let (flags, most) = (self.compressed.flags(), self.compressed.minis().len());
            let Processed { packets: count, .. } = self.fill(
                burst,
                most,
                #[inline(always)]
                |compressed, buffers, out| {
                    K::expand(compressed.minis(), flags, buffers, check, out)
                },
            );
            self.compressed.advance(count);
            if self.state.finishes(self.compressed.has_metadata()) {
                K::out_of_line(
                    #[inline(always)]
                    move || self.finish_compressed(burst, count),
                );
            }
            count
        }
    }

    /// Has `kernel` make packets of up to `most` of the next buffers.
    ///
    /// # Safety
    ///
    /// It writes handles for as many buffers as it says, each of which the card has given back,
    /// with lengths that fit. It is given room for all the buffers.
    #[inline(always)]
    unsafe fn fill(
        &mut self,
        burst: &mut Burst,
        most: usize,
        kernel: impl FnOnce(&CompressedCqes, &[u64], &mut [MaybeUninit<Handle>]) -> Processed,
    ) -> Processed {
        let (index, out) = (self.index(self.consumed), raw::spare(burst));
        let plain = self.outstanding().saturating_sub(self.general_reserve);
        let most = most.min(out.len()).min(self.buffers.len() - index).min(plain);
        // SAFETY: the range ends inside the ring.
        let done = kernel(&self.compressed, unsafe { self.next_unchecked(most) }, out);
        // SAFETY: the caller's promise.
        unsafe { self.deliver(burst, done.packets, done.bytes) };
        done
    }

    /// The next `count` buffers.
    ///
    /// # Safety
    ///
    /// The ring has `count` entries before its end.
    #[inline(always)]
    unsafe fn next_unchecked(&self, count: usize) -> &[u64] {
        let index = self.index(self.consumed);
        // SAFETY: the caller's promise.
        unsafe { self.buffers.get_unchecked(index..index + count) }
    }

    /// Consumes the next `count` buffers.
    ///
    /// # Safety
    ///
    /// The card has given them back, and their handles follow the last packet of `burst`, with
    /// lengths that have passed `check`.
    #[inline(always)]
    unsafe fn deliver(&mut self, burst: &mut Burst, count: usize, bytes: usize) {
        // SAFETY: the caller's promises.
        unsafe { raw::grow(burst, count) };
        self.consumed = self.consumed.wrapping_add(count as u32);
        self.count(count, bytes);
    }

    /// The [`Cqe::kind`](crate::rings::Cqe::kind) that the front CQE has if it is an uncompressed
    /// one for a frame.
    #[inline(always)]
    fn frame_kind(&self) -> u8 {
        self.completions.kind_of(CqeOpcode::RESP_SEND)
    }

    #[inline(always)]
    fn count(&self, packets: usize, bytes: usize) {
        let counters = &*self.counters;
        counters.packets.add(packets);
        counters.bytes.add(bytes);
    }

    /// How many buffers are the card's.
    #[inline(always)]
    fn outstanding(&self) -> usize {
        self.posted.wrapping_sub(self.consumed) as usize
    }

    #[inline(always)]
    fn index(&self, counter: u32) -> usize {
        self.buffers.index_of(counter)
    }
}

impl Tapped for RxQueue {
    fn tap(&self) -> &Tap {
        &self.tap
    }
}

impl Drop for RxQueue {
    fn drop(&mut self) {
        // SAFETY: the queue goes, and they are kept if the card has not stopped.
        let posted = unsafe { self.take_posted() };
        let stopped = self.state.reset();
        if stopped.is_err() {
            self.object.keep(posted);
        }
        self.object.control().report_at_close(stopped);
        let unread = self.discard_unread();
        self.counters.unread.add(unread);
    }
}

impl fmt::Debug for RxQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RxQueue").field("number", &self.object.number()).finish()
    }
}
