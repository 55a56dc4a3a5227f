//! The card's queue counters, widened from 32 to 64 bits.

use std::sync::{Arc, Mutex};

use cxpmd_prm::{
    Bits, Opcode, alloc_q_counter_in, alloc_q_counter_out, dealloc_q_counter_in,
    query_q_counter_in, query_q_counter_out,
};

use crate::Result;
use crate::control::{Control, Object, Recipe, Sampled};
use crate::dma::lock;
use crate::firmware::Command;

const WORDS: usize = query_q_counter_out::BYTES / size_of::<u32>();

/// A set of counters that queues can be told to count into.
pub(crate) struct CounterSet {
    // Dropped first, so that sampling ends before the set is freed.
    totals: Arc<Totals>,
    pub object: Arc<Object>,
}

impl CounterSet {
    pub fn new(control: &Control) -> Result<Self> {
        let object = Recipe::new(
            Command::new(Opcode::ALLOC_Q_COUNTER, alloc_q_counter_in::BYTES),
            Command::new(Opcode::DEALLOC_Q_COUNTER, dealloc_q_counter_in::BYTES),
        )
        .numbered(alloc_q_counter_out::COUNTER_SET_ID, dealloc_q_counter_in::COUNTER_SET_ID)
        .create(control)?;
        let totals = Arc::new(Totals { id: object.number(), words: Mutex::new([0; WORDS]) });
        control.sample(Arc::downgrade(&totals) as _);
        Ok(Self { totals, object })
    }

    /// Asks the card now, and gives a way to look up any field of `query_q_counter_out`.
    pub fn read(&self) -> Result<impl Fn(Bits) -> u64 + use<>> {
        self.totals.record(&self.object.control().execute(self.totals.query())?);
        let words = *lock(&self.totals.words);
        Ok(move |field: Bits| words[field.word() / size_of::<u32>()])
    }
}

struct Totals {
    id: u32,
    words: Mutex<[u64; WORDS]>,
}

impl Sampled for Totals {
    fn query(&self) -> Command {
        Command::new(Opcode::QUERY_Q_COUNTER, query_q_counter_in::BYTES)
            .with(query_q_counter_in::COUNTER_SET_ID, self.id)
            .reply(query_q_counter_out::BYTES)
    }

    fn record(&self, reply: &[u8]) {
        for (total, word) in lock(&self.words).iter_mut().zip(reply.as_chunks().0) {
            *total = widen(*total, u32::from_be_bytes(*word));
        }
    }
}

/// Two queries can be answered out of order, so a step back is an older reading, not a wrap.
fn widen(total: u64, reading: u32) -> u64 {
    let step = reading.wrapping_sub(total as u32).cast_signed();
    total + u64::try_from(step).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::widen;

    #[test]
    fn a_total_runs_on_across_a_wrap_and_ignores_a_stale_reading() {
        assert_eq!(widen(0xffff_fff0, 5), 0x1_0000_0005);
        assert_eq!(widen(0x1_0000_0005, 0xffff_fff8), 0x1_0000_0005);
        assert_eq!(widen(0x1_0000_0005, 9), 0x1_0000_0009);
    }
}
