//! A queue's side of sleeping.

use std::sync::Arc;

use cxpmd_mem::Window;
use cxpmd_prm::{EventType, cq_doorbell_record};

use super::Reservation;
use super::vector::Vector;
use crate::control::{Control, Object, ObjectBuilder, Subject, Watch};
use crate::error::{Error, ErrorKind, Result};
use crate::resources::Function;
use crate::rings::CompletionRing;
use crate::wait::Wakeup;

/// An arm sequence number that is not valid for a new CQ. Linux puts it in the doorbell record, from
/// which the firmware might otherwise arm a CQ that is only polled.
const NOT_ARMED: u32 = 2;

/// The eventfd and the vector of one queue, which all of its CQs share.
pub(crate) struct Sleeper {
    pub wakeup: Arc<Wakeup>,
    /// Or why the queue can only be polled.
    vector: Result<(Arc<Vector>, Arc<Reservation>), String>,
    /// The EQ and the UAR that a CQ without a vector names.
    fallback: (u32, u32),
    control: Control,
}

impl Sleeper {
    pub(super) fn new(
        function: &Function,
        vector: Result<Arc<Vector>, String>,
        cqs: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            wakeup: Arc::default(),
            vector: vector.map(|vector| {
                let reservation = Arc::new(vector.reserve(cqs));
                (vector, reservation)
            }),
            fallback: (function.started.event_queue, function.started.uar),
            control: function.control.clone(),
        })
    }

    /// The EQ and the UAR for a CQ's context.
    pub(in crate::resources) fn eq_and_uar(&self) -> (u32, u32) {
        self.vector.as_ref().map_or(self.fallback, |(it, _)| (it.eq.number(), it.uar.number()))
    }

    /// Makes a CQ keep those two, and its room in the EQ.
    pub(in crate::resources) fn keep_for(&self, cq: ObjectBuilder) -> ObjectBuilder {
        match &self.vector {
            Ok((vector, reservation)) => cq.needs(&vector.eq).owns(Arc::clone(reservation)),
            Err(_) => cq,
        }
    }

    fn vector(&self) -> Result<&Vector> {
        let vector = self.vector.as_ref().map(|(vector, _)| &**vector);
        vector.map_err(|why| Error::Unsupported(format!("the queue can only be polled: {why}")))
    }

    /// The first step to a sleep: forgets earlier wake-ups. Whatever might end the sleep must be
    /// checked after this, and each CQ [armed](CqInterrupt::arm).
    pub fn acknowledge(&self) -> Result<()> {
        self.vector()?.acknowledge(&self.wakeup)?;
        self.control.failure().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Has the control thread wake the queue in a few milliseconds, for what nothing announces.
    pub fn wake_soon(&self) {
        self.control.wake_soon(&self.wakeup);
    }
}

/// Arms one CQ.
pub(crate) struct CqInterrupt {
    record: Window,
    /// Wakes the queue if the CQ or the card fails.
    watch: Watch,
    /// Keeps the number from passing to another CQ while the vector knows it.
    cq: Arc<Object>,
    pub sleeper: Arc<Sleeper>,
}

impl CqInterrupt {
    /// Prepares the doorbell record of a CQ that is about to be created.
    pub(in crate::resources) fn init_record(record: &Window) {
        let field = cq_doorbell_record::ARM_SN;
        record.store_be32(field.word(), field.in_word(NOT_ARMED));
    }

    pub(in crate::resources) fn new(
        cq: &Arc<Object>,
        record: Window,
        sleeper: &Arc<Sleeper>,
    ) -> Self {
        let watch = cq.control().watch(Subject::Cq(cq.number()), Some(&sleeper.wakeup));
        Self { record, watch, cq: Arc::clone(cq), sleeper: Arc::clone(sleeper) }
    }

    pub fn wakeup(&self) -> &Arc<Wakeup> {
        &self.sleeper.wakeup
    }

    /// All the steps to a sleep, for a queue with this one CQ. It returns false if the queue
    /// `has_work`, which includes CQEs that it has consumed and not yet delivered.
    pub fn arm_unless<const ENTRY: usize>(
        &self,
        ring: &CompletionRing<ENTRY>,
        has_work: impl Fn() -> bool,
    ) -> Result<bool> {
        if has_work() {
            return Ok(false);
        }
        let armed = self.sleeper.acknowledge().and_then(|()| self.arm(ring));
        if has_work() { Ok(false) } else { armed.map(|()| true) }
    }

    /// Asks for a wake-up at the first CQE that `ring` has not consumed.
    pub fn arm<const ENTRY: usize>(&self, ring: &CompletionRing<ENTRY>) -> Result<()> {
        self.check()?;
        self.sleeper.vector()?.arm(self.cq.number(), &self.record, ring.consumed(), self.wakeup())
    }

    /// An error if the card has stopped the CQ.
    pub fn check(&self) -> Result<()> {
        let number = self.cq.number();
        if self.watch.has_seen(EventType::CQ_ERROR) {
            let why = format!(
                "completion queue {number:#x} has overrun or could not be written; replace its queue"
            );
            return Err(Error::state(ErrorKind::QueueFailed, why));
        }
        Ok(())
    }
}

impl Drop for CqInterrupt {
    fn drop(&mut self) {
        if let Ok((vector, _)) = &self.sleeper.vector {
            vector.remove(self.cq.number());
        }
    }
}
