//! Queue counter sets, and the counters of the function as a whole.

use cxpmd_prm::{Bits, query_q_counter_out};

use super::objects::{Kind, Object};

/// A queue counter set, laid out as `query_q_counter_out`. Its counters have 32 bits, and wrap.
#[derive(Clone)]
pub(crate) struct QueueCounters(pub [u8; query_q_counter_out::BYTES]);

impl Object for QueueCounters {
    const KIND: Kind = Kind::QueueCounters;
}

impl Default for QueueCounters {
    fn default() -> Self {
        Self([0; query_q_counter_out::BYTES])
    }
}

impl QueueCounters {
    /// Adds one to a field of `query_q_counter_out`.
    pub fn increment(&mut self, counter: Bits) {
        let count = counter.get(&self.0) + 1;
        counter.set(&mut self.0, count);
    }
}

/// What is counted for the function as a whole.
#[derive(Default)]
pub(crate) struct Diagnostics {
    pub steering_discards: u64,
    pub received_while_down: u64,
    pub sent_while_down: u64,
    pub wqes_too_small: u64,
    pub error_queues: u64,
    pub cq_overruns: u64,
    pub async_eq_overruns: u64,
    pub completion_eq_overruns: u64,
    pub invalid_commands: u64,
    /// The sum over all queues, with a set of counters or without.
    pub all_queues: QueueCounters,
    /// RoCE packets that arrived with the ECN mark "congestion experienced".
    pub congestion_marks: u64,
    /// CNPs that arrived.
    pub congestion_notices: u64,
}
