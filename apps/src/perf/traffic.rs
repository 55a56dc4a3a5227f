//! What a session needs from a transport. `rdma` and `ethernet` each implement it.

use std::ops::Range;

use super::meter::Meter;
use super::pattern::Tally;
use super::protocol::Counters;
use super::watch::Watch;
use crate::Failure;

/// One end's queues and memory for a stage. Each round numbers its operations from 0.
pub trait Traffic {
    /// The most operations that can be done before their payloads must be checked.
    fn batch_len(&self) -> u64;
    /// Sets up memory, before the peer starts on the batch.
    fn prepare(&mut self, batch: Range<u64>) -> Result<(), Failure>;
    /// The requester's part, which a timed round may cut short.
    fn request(
        &mut self,
        batch: Range<u64>,
        meter: &mut Meter,
        watch: &mut Watch,
    ) -> Result<(), Failure>;
    /// The responder's part, if it has one, until [`Watch::has_mail`].
    fn respond(&mut self, watch: &mut Watch) -> Result<(), Failure>;
    /// Waits for the last of the operations that were `done`, and checks their payloads.
    fn settle(&mut self, done: Range<u64>, watch: &mut Watch) -> Result<Tally, Failure>;
    /// What has been checked since the last batch was settled.
    fn take_tally(&mut self) -> Tally;
    fn counters(&self) -> Result<Counters, Failure>;
    /// The bytes that its send queues take.
    fn memory_len(&self) -> usize;
}
