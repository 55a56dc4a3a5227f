//! The state that commands and queues share.

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::{HealthSyndrome, cmd_hca_cap};

use crate::eth::port::Port;
use crate::eth::steering::Steering;
use crate::eth::vport::Vport;
use crate::firmware::boot::Stage;
use crate::firmware::capabilities::Capabilities;
use crate::firmware::counters::Diagnostics;
use crate::firmware::eq::Event;
use crate::firmware::objects::Objects;
use crate::firmware::pages::Pages;
use crate::mischief::Mischief;
use crate::profile::Profile;
use crate::roce::Roce;
use crate::timing::Timing;
use crate::{DmaFault, Leaks, Stats, WqeRecord};

/// One PCI function and its port.
pub(crate) struct Card {
    pub profile: &'static Profile,
    pub now: Duration,
    pub timing: Timing,
    pub stats: Stats,
    /// What teardowns and resets found still alive.
    pub abandoned: Leaks,
    pub port: Port,
    /// The send WQEs of queue pairs, while they are being recorded.
    pub wqe_records: Option<Vec<WqeRecord>>,
    pub mischief: Mischief,

    // A reset forgets the rest.
    pub stage: Stage,
    pub bus_master: bool,
    /// Why the firmware has stopped, if it has.
    pub syndrome: Option<HealthSyndrome>,
    pub capabilities: Capabilities,
    pub pages: Pages,
    pub objects: Objects,
    pub vport: Vport,
    pub steering: Steering,
    pub roce: Roce,
    pub diagnostics: Diagnostics,
    /// Events that wait to be written to their queues.
    pub events: VecDeque<Event>,
    /// Send queues with a doorbell to serve.
    pub busy_sqs: Vec<u32>,
    /// Receive queues in error, whose buffers are flushed as they are posted.
    pub failed_rqs: Vec<u32>,
    /// Completion queues that hold back completions.
    pub late_cqs: Vec<u32>,
    /// Completion queues that may be in the middle of a compressed session.
    pub compressing_cqs: Vec<u32>,
}

impl Card {
    pub fn new(profile: &'static Profile, port: Port, timing: Timing) -> Self {
        Self {
            profile,
            now: Duration::ZERO,
            timing,
            stats: Stats::default(),
            abandoned: Leaks::default(),
            stage: Stage::Disabled,
            bus_master: false,
            syndrome: None,
            capabilities: Capabilities::new(profile),
            pages: Pages::default(),
            objects: Objects::default(),
            vport: Vport::new(profile, port.mac),
            port,
            steering: Steering::default(),
            roce: Roce::default(),
            wqe_records: None,
            mischief: Mischief::default(),
            diagnostics: Diagnostics::default(),
            events: VecDeque::new(),
            busy_sqs: Vec::new(),
            failed_rqs: Vec::new(),
            late_cqs: Vec::new(),
            compressing_cqs: Vec::new(),
        }
    }

    /// A function-level reset.
    pub fn reset(&mut self) {
        self.abandon_objects();
        self.abandoned.abandoned_pages += self.pages.held();
        *self = Self {
            now: self.now,
            stats: std::mem::take(&mut self.stats),
            abandoned: std::mem::take(&mut self.abandoned),
            wqe_records: self.wqe_records.take(),
            mischief: std::mem::take(&mut self.mischief),
            ..Self::new(self.profile, self.port.after_reset(self.profile), self.timing.clone())
        };
    }

    /// Destroys every object at once, and remembers that the driver had not.
    pub fn abandon_objects(&mut self) {
        for (kind, count) in std::mem::take(&mut self.objects).census() {
            *self.abandoned.abandoned_objects.entry(kind).or_default() += count;
        }
        self.steering = Steering::default();
        self.roce = Roce::default();
        self.events.clear();
        self.busy_sqs.clear();
        self.failed_rqs.clear();
        self.late_cqs.clear();
        self.compressing_cqs.clear();
    }

    /// Whether the function may touch the host's memory.
    #[inline]
    pub fn is_alive(&self) -> bool {
        self.bus_master && self.syndrome.is_none()
    }

    /// Stops the firmware until the next reset.
    pub fn halt(&mut self, syndrome: HealthSyndrome) {
        tracing::debug!("the firmware stops with {syndrome}");
        self.syndrome.get_or_insert(syndrome);
    }

    #[cold]
    pub fn note_fault(&mut self, fault: DmaFault, doing: &str) {
        tracing::debug!("{fault} while {doing}");
        self.stats.dma_faults += 1;
    }

    /// The free-running clock that stamps completions.
    pub fn timer(&self, now: Duration) -> u64 {
        let per_microsecond = self.capabilities.general(cmd_hca_cap::DEVICE_FREQUENCY_MHZ);
        (now.as_nanos() * u128::from(per_microsecond) / 1000) as u64
    }
}
