//! The rings that workers share with the card. The driver keeps its own indices and masks them
//! before use, so nothing that the card writes can cause an access out of bounds.

mod blueflame;
mod completion;
mod send;
mod table;

use cxpmd_mem::Window;

pub(crate) use self::completion::{CompletionRing, Cqe, SavedCqe};
pub(crate) use self::send::{
    DoorbellRegister, NextWqe, SEGMENTS_PER_BLOCK, Segment, SendRing, WqeRun,
};
pub(crate) use self::table::{Descriptors, Table, spaced};

/// Keeps the compiler from unrolling the loop that calls it, which mostly runs only a few times.
/// It emits no instruction.
#[inline(always)]
pub(crate) fn keep_loop_rolled() {
    std::hint::black_box(());
}

/// One counter of a doorbell record, the word in host memory from which the card reads how far a
/// ring has come.
pub(crate) struct DoorbellRecord(Window);

impl DoorbellRecord {
    pub fn new(record: &Window, offset: usize) -> Self {
        let word = record.slice(offset, size_of::<u32>()).expect("a record has two counters");
        word.store_be32(0, 0);
        Self(word)
    }

    /// Stores `counter`, ordered after all earlier accesses to the ring.
    #[inline(always)]
    pub fn publish(&self, counter: u32) {
        cxpmd_mem::barrier::to_device();
        // SAFETY: `new` stored to this word with its bounds and alignment checked.
        unsafe { self.0.as_ptr().cast::<u32>().write_volatile(counter.to_be()) };
    }
}
