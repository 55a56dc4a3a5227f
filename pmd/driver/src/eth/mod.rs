//! Ethernet: a port, its queues and its steering.

mod config;
#[allow(unsafe_code)]
mod kernels;
pub(crate) mod link;
mod mac;
mod port;
#[allow(unsafe_code)]
mod rx;
mod steering;
#[allow(unsafe_code)]
mod tx;
pub(crate) mod vport;
mod work_queue;

pub use self::config::{PortConfig, Rss};
pub use self::link::Link;
pub use self::mac::{MacAddress, ParseMacError};
pub(crate) use self::port::open;
pub use self::port::{Ethernet, Port};
pub use self::rx::RxQueue;
pub use self::tx::TxQueue;
