//! The ConnectX (mlx5) poll-mode driver behind cxpmd. Applications use it through the `cxpmd`
//! crate, which adds device strings and the model.

mod capture;
mod control;
mod counters;
mod dma;
mod error;
mod eth;
mod firmware;
mod nic;
mod observer;
mod port_query;
pub mod rdma;
mod resources;
#[allow(unsafe_code)]
mod rings;
mod worker;

pub use capture::{Capture, CaptureOptions, CaptureStats};
pub use control::{CommandTrace, Event};
pub use counters::{Drops, PortStats, RxStats, Statistic, TxStats};
pub use error::{CommandError, Error, QueueError, Result};
pub use eth::{Ethernet, Link, MacAddress, ParseMacError, Port, PortConfig, Rss, RxQueue, TxQueue};
pub use eth::{FlowControl, PortMonitor, QueueInfo, QueueState, Queues, RssFields, Trust};
pub use eth::{FlowCount, FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion, Masked};
pub use eth::{Formats, Tuning};
pub use firmware::{Failure, FirmwareVersion, HealthReport, Limits};
pub use nic::{Nic, NicOptions};
#[doc(hidden)]
pub use observer::Observer;
pub use port_query::PortQuery;
pub use worker::{Stop, Worker};
