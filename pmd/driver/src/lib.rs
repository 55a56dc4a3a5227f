//! The ConnectX (mlx5) poll-mode driver behind cxpmd. Applications use it through the `cxpmd`
//! crate, which adds device strings and the model, and chooses what is public.
//!
//! The modules are layers, and each imports only from those below it. docs/architecture.md draws
//! them, and `.ci/layers` keeps them in order.

mod control;
mod counters;
mod dma;
mod error;
mod eth;
mod firmware;
mod nic;
mod observer;
mod port;
mod random;
pub mod rdma;
mod resources;
#[allow(unsafe_code)]
mod rings;
mod status;
mod sync;
mod trace;
mod wait;
mod worker;

pub use control::{Event, ModuleFault, SlotPower};
pub use counters::{Drops, FlowCount, PortStats, RxStats, Statistic, TxStats};
pub use error::{CommandError, Error, ErrorKind, Failure, HealthReport, QueueError, Result};
pub use eth::{
    Capture, CaptureOptions, CaptureStats, FlowEdit, FlowId, FlowPattern, FlowRule, FlowTarget,
    Formats, Framing, Masked, PortConfig, PortMonitor, QueueInfo, QueueState, Queues, Rss,
    RssFields, RxQueue, RxQueueConfig, TagKind, Tuning, TxQueue, TxQueueConfig,
};
pub use firmware::{FirmwareVersion, Limits};
pub use nic::{Ethernet, Nic, NicOptions, Port, Rdma};
pub use observer::Observer;
pub use port::{
    Fec, FecCapability, FecStatus, FlowControl, FlowDirection, IpVersion, Link, LinkDownCause,
    LinkDownReason, LinkSpeed, LinkSpeeds, MacAddress, Module, ModuleAlarm, ModuleEeprom,
    ModuleLane, ModuleLimits, ModulePage, ModuleReading, ModuleStandard, ParseMacError, PortQuery,
    Trust,
};
pub use resources::ClockSync;
pub use trace::CommandTrace;
pub use wait::{Waitable, Waker, wait_any};
pub use worker::{Stop, Worker};
