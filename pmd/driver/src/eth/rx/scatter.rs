//! Receive WQEs of several buffers, for frames that arrive as chains.
//!
//! A WQE's first buffer is in [`RxQueue::buffers`], as on any queue, so the same loops make a handle
//! with the whole frame's length. Only a frame that is too long for that buffer then takes some of
//! the others, the WQE's *tails*. The tails that it leaves stay posted for the next frame.

use cxpmd_mem::raw::{self, Handle, Records, flag, virtual_address};

use super::{REFILL_BATCH, RxQueue};
use crate::rings::{Segment, Table, keep_loop_rolled, spaced};

pub(super) struct Tails {
    /// One for each data segment of the ring. The first of each WQE is unused.
    buffers: Table<u64>,
    /// For each WQE, how many of its first tails have no buffer.
    missing: Table<u16>,
    /// Log2 of the data segments of a WQE.
    log_segments: u32,
    /// The WQEs before this counter that are not posted have no tails at all.
    emptied: u32,
    /// Room for the buffers of one batch.
    fresh: Vec<u64>,
}

impl Tails {
    /// For `wqes` of `segments` each, which have no buffers yet.
    pub fn new(wqes: usize, segments: usize) -> Self {
        let mut missing = Table::new(wqes);
        missing.fill(segments as u16 - 1);
        Self {
            buffers: Table::new(wqes * segments),
            missing,
            log_segments: segments.ilog2(),
            emptied: 0,
            fresh: spaced(REFILL_BATCH * segments),
        }
    }

    /// The tails that WQE `index` has.
    fn of(&self, index: usize) -> &[u64] {
        let first = (index << self.log_segments) + 1 + usize::from(self.missing[index]);
        &self.buffers[first..(index + 1) << self.log_segments]
    }

    /// Gives up the tails of every WQE.
    pub fn take_all(&mut self) -> Vec<u64> {
        let all = (0..self.missing.len()).flat_map(|index| self.of(index)).copied().collect();
        self.missing.fill((1 << self.log_segments) - 1);
        self.emptied = 0;
        all
    }

    /// Spreads the length of `head` over the tails of WQE `index`, and chains those to it.
    ///
    /// # Safety
    ///
    /// The card has completed the WQE, and `head` is a new handle to its first buffer. Its length is
    /// above `buffer_len`, and at most that of all the WQE's buffers.
    #[inline(always)]
    pub unsafe fn chain(
        &mut self,
        index: usize,
        head: &mut Handle,
        buffer_len: u16,
        records: Records,
    ) {
        let first = (index << self.log_segments) + 1;
        let (mut previous, mut left, mut at) = (head.address, head.len - buffer_len, first);
        (head.len, head.flags) = (buffer_len, head.flags | flag::CHAINED);
        // SAFETY: the caller's promises keep `at` within the WQE. Each buffer passes to the one
        // before it, and `missing` says below that the queue no longer has it.
        unsafe {
            while left > buffer_len {
                let address = *self.buffers.get_unchecked(at);
                records.set_next(previous, address, buffer_len, flag::CHAINED);
                (previous, left, at) = (address, left - buffer_len, at + 1);
            }
            records.set_next(previous, *self.buffers.get_unchecked(at), left, 0);
        }
        *self.missing.at_mut(index as u32) = (at + 1 - first) as u16;
    }
}

impl RxQueue {
    /// [`RxQueue::refill`] for such a queue.
    #[inline(always)]
    pub(super) fn refill_scattered(&mut self) {
        while self.outstanding() < self.buffers.len() {
            if !self.post_scattered() && !self.give_back_idle_tails() {
                self.counters.pool_empty.add(1);
                break;
            }
        }
    }

    /// Posts a batch of WQEs. Returns false if the pool had buffers for only some.
    #[inline(always)]
    fn post_scattered(&mut self) -> bool {
        let (first, size) = (self.index(self.posted), self.buffers.len());
        let wanted = (size - self.outstanding()).min(size - first).min(REFILL_BATCH);
        let Some(tails) = &mut self.tails else { return true };
        let missing = &mut tails.missing[first..][..wanted];
        let needed = wanted + missing.iter().map(|&count| usize::from(count)).sum::<usize>();
        let taken = raw::alloc_buffers(&self.source.pool, &mut tails.fresh[..needed]);

        let (len, lkey) = (self.buffer_len.into(), self.lkey);
        let segments = self.descriptors.as_ptr().cast::<Segment>();
        let (mut fresh, mut posted) = (&tails.fresh[..taken], 0);
        for (head, missing) in self.buffers[first..].iter_mut().zip(missing) {
            let Some((own, rest)) = fresh.split_at_checked(1 + usize::from(*missing)) else {
                break;
            };
            let start = (first + posted) << tails.log_segments;
            for (at, &buffer) in (start..).zip(own) {
                // SAFETY: a WQE lacks fewer tails than it has segments, and `new` checked that the
                // ring has a data segment for each of `buffers`.
                unsafe {
                    *tails.buffers.get_unchecked_mut(at) = buffer;
                    segments.add(at).write(Segment::data(len, lkey, virtual_address(buffer)));
                }
                keep_loop_rolled();
            }
            (*head, *missing, fresh, posted) = (own[0], 0, rest, posted + 1);
        }
        if !fresh.is_empty() {
            // SAFETY: they were just taken from this pool, and are not posted.
            unsafe { raw::free_buffers(&self.source.pool, fresh) };
        }
        self.posted = self.posted.wrapping_add(posted as u32);
        posted == wanted
    }

    /// Frees the tails of the WQEs that are not posted, and returns whether there were any. When the
    /// pool runs out, they can make up some whole WQEs, which keep the queue going.
    #[cold]
    fn give_back_idle_tails(&mut self) -> bool {
        let end = self.consumed.wrapping_add(self.buffers.len() as u32);
        let Some(tails) = &mut self.tails else { return false };
        let unseen = end.wrapping_sub(tails.emptied).min(end.wrapping_sub(self.posted));
        let mut had_any = false;
        for index in (1..=unseen).map(|back| self.buffers.index_of(end.wrapping_sub(back))) {
            had_any |= !tails.of(index).is_empty();
            // SAFETY: the card has completed the WQE, and `missing` says below that they are gone.
            unsafe { raw::free_buffers(&self.source.pool, tails.of(index)) };
            tails.missing[index] = (1 << tails.log_segments) - 1;
        }
        tails.emptied = end;
        had_any
    }
}
