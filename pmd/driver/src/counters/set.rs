//! The card's Q counter sets, widened from 32 to 64 bits.

use std::sync::{Arc, Mutex};

use cxpmd_prm::{
    Bits, Opcode, alloc_q_counter_in, alloc_q_counter_out, dealloc_q_counter_in,
    query_q_counter_in, query_q_counter_out,
};

use crate::control::{Control, Object, ObjectBuilder, Sampled};
use crate::error::Result;
use crate::firmware::Command;
use crate::sync::lock;

const WORDS: usize = query_q_counter_out::BYTES / size_of::<u32>();

type Watcher = Box<dyn Fn(u64) + Send + Sync>;

/// A Q counter set, which RQs, QPs and DCTs name when they are created.
pub(crate) struct CounterSet {
    // Dropped first, so that sampling ends before the set is freed.
    totals: Arc<Totals>,
    pub object: Arc<Object>,
}

impl CounterSet {
    pub fn new(control: &Control) -> Result<Self> {
        Self::watched(control, |_| {})
    }

    /// A set that calls `watcher` with its `out_of_buffer` after each reading, on whichever thread
    /// read it.
    pub fn watched(
        control: &Control,
        watcher: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<Self> {
        let object = ObjectBuilder::new(
            Command::new(Opcode::ALLOC_Q_COUNTER, alloc_q_counter_in::BYTES),
            Command::new(Opcode::DEALLOC_Q_COUNTER, dealloc_q_counter_in::BYTES),
        )
        .numbered(alloc_q_counter_out::COUNTER_SET_ID, dealloc_q_counter_in::COUNTER_SET_ID)
        .create(control)?;
        let query = Command::new(Opcode::QUERY_Q_COUNTER, query_q_counter_in::BYTES)
            .with(query_q_counter_in::COUNTER_SET_ID, object.number());
        Ok(Self { totals: Totals::sampled(control, query, [0; WORDS], Box::new(watcher)), object })
    }

    /// Asks the card now, and gives a way to look up any field of `query_q_counter_out`.
    pub fn read(&self) -> Result<impl Fn(Bits) -> u64 + use<>> {
        self.totals.read(self.object.control())
    }
}

/// The 64-bit totals of one `QUERY_Q_COUNTER`. The control thread repeats it often enough to see
/// each wrap.
pub(crate) struct Totals {
    query: Command,
    words: Mutex<[u64; WORDS]>,
    watcher: Watcher,
}

impl Totals {
    /// For counters that may have been running for some time.
    pub fn resume(control: &Control, query: Command) -> Result<Arc<Self>> {
        let reply = control.execute(query.clone().reply(query_q_counter_out::BYTES))?;
        let word = |index| Bits::new(index * u32::BITS as usize, u32::BITS as usize).get(&reply);
        Ok(Self::sampled(control, query, std::array::from_fn(word), Box::new(|_| {})))
    }

    fn sampled(
        control: &Control,
        query: Command,
        words: [u64; WORDS],
        watcher: Watcher,
    ) -> Arc<Self> {
        let query = query.reply(query_q_counter_out::BYTES);
        let totals = Arc::new(Self { query, words: words.into(), watcher });
        control.sample(Arc::downgrade(&totals) as _);
        totals
    }

    /// As [`CounterSet::read`].
    pub fn read(&self, control: &Control) -> Result<impl Fn(Bits) -> u64 + use<>> {
        self.record(&control.execute(self.query())?);
        let words = *lock(&self.words);
        Ok(move |field: Bits| words[field.word() / size_of::<u32>()])
    }
}

impl Sampled for Totals {
    fn query(&self) -> Command {
        self.query.clone()
    }

    fn record(&self, reply: &[u8]) {
        let mut words = lock(&self.words);
        for (total, word) in words.iter_mut().zip(reply.as_chunks().0) {
            *total = widen(*total, u32::from_be_bytes(*word));
        }
        (self.watcher)(words[query_q_counter_out::OUT_OF_BUFFER.word() / size_of::<u32>()]);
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
