//! The send queue (SQ) of an RC QP or a DCI, with its CQ. The two differ here only in the address
//! vector (AV) that each DC WQE carries.
//!
//! `post` turns work requests (WRs) into WQEs, and `poll` turns CQEs into completions.

mod atomic_results;
mod config;
mod methods;
mod poll;
mod post;
mod slot;

use std::sync::Arc;

pub(super) use self::atomic_results::AtomicResults;
pub use self::config::SendConfig;
pub(super) use self::methods::{post_method, send_queue_methods};
pub(super) use self::post::Destination;
use self::slot::Slot;
use super::wqe::Encoder;
use super::{Buffer, WorkError};
use crate::control::Object;
use crate::rings::{CompletionRing, SendRing, Table};

/// `posted`, `confirmed` and `retired` count WRs. They wrap, and they index `slots`.
pub(super) struct SendQueue {
    ring: SendRing,
    /// Its own CQ. If the QP is a member of a shared CQ, this ring stays empty, and the shared CQ
    /// passes each CQE in.
    cq: CompletionRing,
    slots: Table<Slot>,
    posted: u32,
    /// The WRs from `retired` up to here have succeeded and their CQEs are consumed, but `poll`
    /// has not returned them yet.
    confirmed: u32,
    /// The oldest outstanding WR.
    retired: u32,
    /// The depth while the queue accepts WRs, and otherwise 0. One comparison thus finds both a
    /// full queue and a stopped one.
    max_outstanding: u32,
    pub encoder: Encoder,
    atomic_results: Option<AtomicResults>,
    /// The error that stopped the queue.
    error: Option<WorkError>,
    /// Whether a CQE was garbled. It may have reported an error, so a later CQE no longer implies
    /// that the WRs before it succeeded.
    has_lost_cqe: bool,
    /// The buffers, chained together, of WRs that ended without a valid CQE. The card may still
    /// access them, so the application does not get them back.
    withheld: Option<Buffer>,
    qp: Arc<Object>,
}

impl SendQueue {
    /// The queue accepts no WR until [`SendQueue::open`].
    pub fn new(
        qp: Arc<Object>,
        (ring, cq): (SendRing, CompletionRing),
        config: &SendConfig,
        encoder: Encoder,
        atomic_results: Option<AtomicResults>,
    ) -> Self {
        let depth = config.depth.next_power_of_two();
        Self {
            ring,
            cq,
            slots: Table::new(depth),
            posted: 0,
            confirmed: 0,
            retired: 0,
            max_outstanding: 0,
            encoder,
            atomic_results,
            error: None,
            has_lost_cqe: false,
            withheld: None,
            qp,
        }
    }

    /// Starts accepting WRs. The QP must be in RTS.
    pub fn open(&mut self) {
        self.max_outstanding = self.slots.len() as u32;
    }

    /// Stops accepting WRs. Only the first error is kept.
    #[cold]
    pub fn stop(&mut self, error: WorkError) {
        self.max_outstanding = 0;
        self.error.get_or_insert(error);
    }

    #[cold]
    pub fn stop_for_garbled_cqe(&mut self) {
        self.has_lost_cqe = true;
        self.stop(WorkError::GARBLED);
    }

    pub fn depth(&self) -> usize {
        self.slots.len()
    }

    pub fn error(&self) -> Option<WorkError> {
        self.error
    }

    #[inline(always)]
    pub fn outstanding(&self) -> usize {
        self.posted.wrapping_sub(self.retired) as usize
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        (self.max_outstanding as usize).saturating_sub(self.outstanding())
    }

    pub fn cq(&self) -> &CompletionRing {
        &self.cq
    }

    /// Whether `poll` has a CQE to read, or a WR whose CQE it has consumed already.
    pub fn has_completion(&self) -> bool {
        self.retired != self.confirmed || self.cq.peek().is_some()
    }

    /// Whether it has stopped, and the card is still to flush some of its WRs.
    pub fn awaits_flushes(&self) -> bool {
        self.outstanding() > 0 && self.error.is_some_and(|error| error != WorkError::GARBLED)
    }

    /// The bytes of its slots and atomic results. The rings are not included.
    pub fn memory_len(&self) -> usize {
        let atomic_results = self.atomic_results.as_ref().map_or(0, AtomicResults::memory_len);
        size_of_val(&*self.slots) + atomic_results
    }

    /// The outstanding WRs of one DCI stream.
    pub fn outstanding_on(&self, stream: u16) -> usize {
        let counters = (0..self.outstanding() as u32).map(|age| self.retired.wrapping_add(age));
        counters.filter(|&counter| self.slots.at(counter).info.stream() == stream).count()
    }
}

/// The card executes posted WQEs until the QP is destroyed, and destroying it may fail. So the
/// memory that they point to is made to live as long as the QP.
impl Drop for SendQueue {
    fn drop(&mut self) {
        let buffers =
            self.slots.iter_mut().map(|slot| slot.buffer.take()).chain([self.withheld.take()]);
        buffers.flatten().for_each(|buffer| buffer.outlive(&[&self.qp]));
        if let Some(results) = &self.atomic_results {
            results.outlive(&self.qp);
        }
    }
}
