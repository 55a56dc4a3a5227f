//! Ethernet: a port, its queues and its steering.

mod clock;
mod config;
mod flow;
mod formats;
#[allow(unsafe_code)]
mod kernels;
pub(crate) mod link;
mod mac;
mod monitor;
mod port;
pub(crate) mod qos;
mod queues;
mod rss;
#[allow(unsafe_code)]
mod rx;
pub(crate) mod side_channel;
pub(crate) mod steering;
mod transport;
mod tuning;
#[allow(unsafe_code)]
mod tx;
pub(crate) mod vport;
mod work_queue;

pub use self::config::PortConfig;
pub use self::flow::{FlowCount, FlowId, FlowPattern, FlowRule, FlowTarget, IpVersion, Masked};
pub use self::formats::Formats;
pub use self::link::Link;
pub use self::mac::{MacAddress, ParseMacError};
pub use self::monitor::{PortMonitor, QueueInfo, QueueState};
pub(crate) use self::port::open;
pub use self::port::{Ethernet, Port};
pub use self::qos::{FlowControl, Trust};
pub use self::queues::Queues;
pub use self::rss::{Rss, RssFields};
pub use self::rx::RxQueue;
pub use self::tuning::Tuning;
pub use self::tx::TxQueue;
