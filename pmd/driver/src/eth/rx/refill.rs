//! Posting fresh buffers to the receive ring.

use cxpmd_mem::raw::{self, virtual_address};

use super::RxQueue;
use crate::eth::kernels::Kernels;
use crate::eth::work_queue::STRIDED_WQE_LEN;
use crate::rings::Segment;

/// The card reads 16 bits of a receive counter.
const COUNTER_MASK: u32 = 0xffff;

impl RxQueue {
    /// Fills every descriptor that is wholly free, as far as the pool has buffers. The slots of
    /// their completions must have been released, or new ones could overrun that ring.
    ///
    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    pub(super) unsafe fn refill<K: Kernels>(&mut self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.tails {
                None => self.refill_contiguous::<K>(),
                Some(_) => K::out_of_line(
                    #[inline(always)]
                    || self.refill_scattered(),
                ),
            }
        }
        self.record.publish(self.posted >> self.log_strides & COUNTER_MASK);
    }

    /// # Safety
    ///
    /// The CPU can run `K`.
    #[inline(always)]
    unsafe fn refill_contiguous<K: Kernels>(&mut self) {
        let size = self.buffers.len();
        let mut missing = (size - self.outstanding()) >> self.log_strides << self.log_strides;
        loop {
            let index = self.index(self.posted);
            let mut count = missing.min(size - index);
            missing -= count;
            // SAFETY: the range ends inside the ring.
            let places = unsafe { self.buffers.get_unchecked_mut(index..index + count) };
            let taken = raw::alloc_buffers(&self.source.pool, places);
            if taken < count {
                (count, missing) = (self.keep_whole_descriptors(index, taken), 0);
            }
            if self.stride_len == 0 {
                // SAFETY: the caller's promise; and `new` checked that there is a data segment for
                // each place in `buffers`.
                unsafe {
                    let out = self.descriptors.as_ptr().cast::<Segment>().add(index);
                    let buffers = self.buffers.get_unchecked(index..index + count);
                    K::post(buffers, self.buffer_len, self.lkey, out);
                }
            } else {
                self.post_strides(index, count);
            }
            self.posted = self.posted.wrapping_add(count as u32);
            if missing == 0 {
                break;
            }
        }
    }

    /// Gives back the buffers that do not fill a descriptor, and returns how many are left.
    #[cold]
    fn keep_whole_descriptors(&self, index: usize, taken: usize) -> usize {
        let kept = taken >> self.log_strides << self.log_strides;
        // SAFETY: they were just taken from this pool, and are not posted.
        unsafe { raw::free_buffers(&self.source.pool, &self.buffers[index + kept..index + taken]) };
        self.counters.pool_empty.add(1);
        kept
    }

    /// Posts MPRQ WQEs. The card leaves no headroom between strides, so the WQE starts at the first
    /// buffer's data, and the tail of each stride serves as the next buffer's headroom. A frame
    /// that reaches into that tail is copied.
    #[inline(never)]
    fn post_strides(&mut self, index: usize, count: usize) {
        let len = (self.stride_len << self.log_strides) as u32;
        for wqe in index >> self.log_strides..(index + count) >> self.log_strides {
            let address = virtual_address(self.buffers[wqe << self.log_strides]);
            let Segment(words) = Segment::data(len, self.lkey, address);
            let at = (wqe + 1) * STRIDED_WQE_LEN - size_of::<Segment>();
            self.descriptors.write(at, words.map(u64::to_ne_bytes).as_flattened());
        }
    }
}
