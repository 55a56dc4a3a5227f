//! What Ethernet, RoCE and the firmware's commands all use: capabilities, the registry of objects,
//! memory keys, CQs, events, counters, the port and the time.

pub mod capabilities;
pub mod clock;
pub mod command;
pub mod counters;
pub mod cq;
pub mod cqe;
pub mod dispatch;
pub mod event;
mod incidents;
pub mod mkey;
pub mod objects;
pub mod ring;
pub mod uid;
pub mod umem;

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::{Bits, HealthSyndrome, PortChange, Status, cmd_hca_cap};

use self::capabilities::Capabilities;
use self::command::{Outcome, ensure};
use self::counters::{Diagnostics, QueueCounters};
use self::cq::Cq;
use self::event::Event;
use self::mkey::Mkey;
use self::objects::{Objects, Table};
use self::umem::Umem;
use crate::fault_injection::FaultInjection;
use crate::port::Port;
use crate::port::vport::Vport;
use crate::profile::Profile;
use crate::stats::{Stats, WqeRecord};
use crate::timing::Timing;

/// How far the function has booted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Disabled,
    Enabled,
    Running,
}

/// The state of one PCI function that belongs to no one protocol.
pub(crate) struct Hca {
    pub profile: &'static Profile,
    pub now: Duration,
    pub timing: Timing,
    pub stats: Stats,
    pub port: Port,
    /// The send WQEs of QPs, while they are being recorded.
    pub wqe_records: Option<Vec<WqeRecord>>,
    pub faults: FaultInjection,

    // A reset clears the rest.
    pub stage: Stage,
    pub bus_master: bool,
    /// Why the firmware has stopped, if it has.
    pub syndrome: Option<HealthSyndrome>,
    pub capabilities: Capabilities,
    pub vport: Vport,
    pub diagnostics: Diagnostics,

    // `TEARDOWN_HCA` clears the rest too.
    pub objects: Objects,
    pub umems: Table<Umem>,
    pub mkeys: Table<Mkey>,
    pub counter_sets: Table<QueueCounters>,
    pub cqs: Table<Cq>,
    /// CQs that have completions which irregular timing has delayed.
    pub delayed_cqs: Vec<u32>,
    /// CQs that may be in the middle of a compression session.
    pub compressing_cqs: Vec<u32>,
    /// Events that wait to be written to their EQs.
    pub events: VecDeque<Event>,
}

impl Hca {
    pub fn new(profile: &'static Profile, port: Port, timing: Timing) -> Self {
        let mut capabilities = Capabilities::new(profile);
        if port.link.uplink_enabled.is_some() {
            capabilities.grant(cmd_hca_cap::UPLINK_FOLLOW);
        }
        Self {
            profile,
            now: Duration::ZERO,
            timing,
            stats: Stats::default(),
            wqe_records: None,
            faults: FaultInjection::default(),
            stage: Stage::Disabled,
            bus_master: false,
            syndrome: None,
            capabilities,
            vport: Vport::new(profile, port.mac),
            port,
            diagnostics: Diagnostics::default(),
            objects: Objects::default(),
            umems: Table::default(),
            mkeys: Table::default(),
            counter_sets: Table::default(),
            cqs: Table::default(),
            delayed_cqs: Vec::new(),
            compressing_cqs: Vec::new(),
            events: VecDeque::new(),
        }
    }

    /// A function-level reset.
    pub fn reset(&mut self) {
        *self = Self {
            now: self.now,
            syndrome: self.faults.crash,
            stats: std::mem::take(&mut self.stats),
            wqe_records: self.wqe_records.take(),
            faults: std::mem::take(&mut self.faults),
            ..Self::new(self.profile, self.port.after_reset(self.profile), self.timing.clone())
        };
    }

    /// Drops the registry and the objects that are kept here, with their pending work.
    pub fn clear_objects(&mut self) {
        (self.objects, self.umems, self.mkeys, self.counter_sets, self.cqs) = Default::default();
        self.delayed_cqs.clear();
        self.compressing_cqs.clear();
        self.events.clear();
    }

    /// Refuses a command that is allowed only at an earlier `stage`.
    pub fn ensure_stage(&self, stage: Stage) -> Outcome {
        ensure(self.stage == stage, Status::BAD_SYS_STATE_ERR, "it is too late for this command")
    }

    pub fn ensure_port_unlocked(&self) -> Outcome {
        ensure(!self.port.link.is_locked, Status::BAD_OP_ERR, "the port has another owner")
    }

    /// Changes the port, with an event if that takes it up or down.
    pub fn change_port(&mut self, edit: impl FnOnce(&mut Port)) {
        let was_up = self.port.is_up();
        edit(&mut self.port);
        self.port.link.update(self.now);
        if self.port.is_up() != was_up {
            let change = if was_up { PortChange::DOWN } else { PortChange::ACTIVE };
            self.events.push_back(Event::Port(change));
        }
    }

    /// Moves the clock on, which may end the link's training.
    #[inline]
    pub fn advance(&mut self, now: Duration) {
        self.now = now;
        if self.port.link.next_due().is_some_and(|due| due <= now) {
            self.change_port(|_| {});
        }
    }

    /// Adds one to a field of `query_q_counter_out`, for the vport and for a set. Set 0 is none.
    pub fn count(&mut self, set: u32, counter: Bits) {
        if let Some(set) = self.counter_sets.get_mut(set) {
            set.increment(counter);
        }
        self.diagnostics.all_queues.increment(counter);
        self.stats.note_queue_counter(counter);
    }

    /// Whether the function may touch the host's memory.
    #[inline]
    pub fn is_alive(&self) -> bool {
        self.bus_master && self.syndrome.is_none()
    }

    /// Stops the firmware until the function's next reset.
    // ASSUMED: that firmware which stops so sets RFR, and that the function's reset restarts it.
    pub fn halt(&mut self, syndrome: HealthSyndrome) {
        tracing::debug!("the firmware stops with {syndrome}");
        self.syndrome.get_or_insert(syndrome);
    }
}
