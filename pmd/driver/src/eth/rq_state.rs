//! The state of an RQ in the firmware, which both its [`RxQueue`](super::RxQueue) and its port
//! change.
//!
//! A stopped queue is reset, which takes its buffers from the card, and then made ready with an
//! empty ring. The card counts no frame for an RQ in reset, but counts `out_of_buffer` for an empty
//! one. Linux's drop RQ gets `rx_if_down_packets` in the same way.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use cxpmd_prm::{
    MODIFY_RQ_COUNTER_SET_ID, MODIFY_RQ_VSD, QueueState, cmd_hca_cap, modify_rq_in, rqc,
};

use super::work_queue::{self, modify_rq, query_state};
use crate::control::Object;
use crate::counters::StoppedQueueCounter;
use crate::error::Result;
use crate::firmware::Capabilities;
use crate::sync::lock;
use crate::wait::Wakeup;

/// Every run of CQEs needs the second pass, as with timestamps or scatter.
const FINISH_ALWAYS: u64 = 1;
/// The same, and that pass must look for tunnels and merged frames.
const FINISH_OFFLOADS: u64 = 2;

/// The Q counter sets of a port's RQs.
#[derive(Clone)]
pub(super) struct RqCounterSets {
    pub running: Arc<Object>,
    /// `None` if the firmware cannot move an RQ to another set.
    stopped: Option<StoppedQueueCounter>,
}

impl RqCounterSets {
    pub fn new(caps: &Capabilities, running: &Arc<Object>, stopped: &StoppedQueueCounter) -> Self {
        let can_move = caps.general.has(cmd_hca_cap::MODIFY_RQ_COUNTER_SET_ID);
        Self { running: Arc::clone(running), stopped: can_move.then(|| stopped.clone()) }
    }
}

pub(super) struct RqState {
    object: Arc<Object>,
    sets: RqCounterSets,
    /// Held through each change, since `MODIFY_RQ` must name the state that the RQ is in.
    wanted: Mutex<Wanted>,
    is_port_stopped: AtomicBool,
    /// [`FINISH_ALWAYS`] and [`FINISH_OFFLOADS`], which are never cleared.
    second_pass: AtomicU64,
    wakeup: Arc<Wakeup>,
}

struct Wanted {
    strip_vlan: bool,
    is_stopped: bool,
    /// The set of stopped queues, once the RQ has needed it.
    stopped_set: Option<Arc<Object>>,
}

impl RqState {
    pub fn new(
        object: &Arc<Object>,
        sets: &RqCounterSets,
        strip_vlan: bool,
        wakeup: &Arc<Wakeup>,
    ) -> Arc<Self> {
        let wanted = Mutex::new(Wanted { strip_vlan, is_stopped: false, stopped_set: None });
        Arc::new(Self {
            object: Arc::clone(object),
            sets: sets.clone(),
            wanted,
            is_port_stopped: false.into(),
            second_pass: 0.into(),
            wakeup: Arc::clone(wakeup),
        })
    }

    pub fn finish_every_run(&self) {
        self.second_pass.fetch_or(FINISH_ALWAYS, Relaxed);
    }

    /// Tells the queue that CQEs may describe tunnels or merged frames from now on. It reads this
    /// after each CQE's owner bit, and so before any of those.
    pub fn expect_offloads(&self) {
        self.second_pass.fetch_or(FINISH_OFFLOADS, Relaxed);
    }

    /// Whether a run needs the second pass. `metadata` is 0 unless it has a mark or a stripped tag.
    /// One test of both costs a poll less than a test of each.
    #[inline(always)]
    pub fn finishes(&self, metadata: impl Into<u64>) -> bool {
        metadata.into() | self.second_pass.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn has_offloads(&self) -> bool {
        self.second_pass.load(Relaxed) & FINISH_OFFLOADS != 0
    }

    /// Tells the queue, which may be asleep, that no frame will be steered to it again.
    pub fn note_port_stopped(&self) {
        self.is_port_stopped.store(true, Relaxed);
        self.wakeup.raise();
    }

    pub fn is_port_stopped(&self) -> bool {
        self.is_port_stopped.load(Relaxed)
    }

    /// What the card says, except that a stopped queue is given as in reset.
    pub fn query(&self) -> Result<QueueState> {
        let wanted = lock(&self.wanted);
        let state = query_state(&self.object, false)?;
        Ok(if wanted.is_stopped && state == QueueState::RDY { QueueState::RST } else { state })
    }

    /// Moves it to reset, after which the card no longer writes to its buffers.
    pub fn reset(&self) -> Result<()> {
        let _wanted = lock(&self.wanted);
        work_queue::stop_receive_queue(&self.object)
    }

    /// Resets it, calls `empty_ring`, and makes it ready to count the frames that it drops.
    pub fn stop(&self, empty_ring: impl FnOnce()) -> Result<()> {
        let wanted = &mut *lock(&self.wanted);
        if let (None, Some(counter)) = (&wanted.stopped_set, &self.sets.stopped) {
            let set = counter.object(self.object.control()).inspect_err(|error| {
                tracing::warn!("frames for a stopped queue will count as a full ring: {error}");
            });
            wanted.stopped_set = set.ok().inspect(|set| self.object.needs(set));
        }
        work_queue::stop_receive_queue(&self.object)?;
        wanted.is_stopped = true;
        empty_ring();
        self.make_ready(QueueState::RST, wanted, wanted.stopped_set.as_deref())
    }

    /// Makes a stopped RQ ready to be filled.
    pub fn start(&self) -> Result<()> {
        let wanted = &mut *lock(&self.wanted);
        let from = query_state(&self.object, false)?;
        if from == QueueState::ERR {
            return Err(work_queue::cannot_start("receive"));
        }
        self.make_ready(from, wanted, wanted.stopped_set.as_ref().map(|_| &*self.sets.running))?;
        wanted.is_stopped = false;
        Ok(())
    }

    /// Applies at once if it is ready, and otherwise when it next becomes so.
    pub fn set_vlan_stripping(&self, on: bool) -> Result<()> {
        let wanted = &mut *lock(&self.wanted);
        wanted.strip_vlan = on;
        match query_state(&self.object, false)? {
            QueueState::RDY => self.make_ready(QueueState::RDY, wanted, None),
            _ => Ok(()),
        }
    }

    fn make_ready(&self, from: QueueState, wanted: &Wanted, set: Option<&Object>) -> Result<()> {
        let selected = MODIFY_RQ_VSD | set.map_or(0, |_| MODIFY_RQ_COUNTER_SET_ID);
        let modify = modify_rq(&self.object, from, QueueState::RDY)
            .with(modify_rq_in::MODIFY_BITMASK, selected)
            .with(modify_rq_in::CTX.field(rqc::VSD), !wanted.strip_vlan)
            .with(modify_rq_in::CTX.field(rqc::COUNTER_SET_ID), set.map_or(0, Object::number));
        self.object.control().execute(modify).map(drop)
    }
}
