//! The count of frames that were steered to a stopped receive queue.

use std::sync::{Arc, Mutex};

use cxpmd_prm::query_q_counter_out;

use super::CounterSet;
use crate::control::{Control, Object};
use crate::error::Result;
use crate::sync::lock;

/// The Q counter set that a port's stopped RQs name, so that their `out_of_buffer` is not taken for
/// a full ring. A function has few sets, so it is allocated only when a queue first stops.
#[derive(Clone, Default)]
pub(crate) struct StoppedQueueCounter(Arc<Mutex<Option<CounterSet>>>);

impl StoppedQueueCounter {
    pub fn object(&self, control: &Control) -> Result<Arc<Object>> {
        let set = match &mut *lock(&self.0) {
            Some(set) => Arc::clone(&set.object),
            none => Arc::clone(&none.insert(CounterSet::new(control)?).object),
        };
        Ok(set)
    }

    pub fn read(&self) -> Result<u64> {
        let Some(set) = &*lock(&self.0) else { return Ok(0) };
        Ok(set.read()?(query_q_counter_out::OUT_OF_BUFFER))
    }
}
