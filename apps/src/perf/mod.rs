//! cx-perf: measures the latency and bandwidth of RDMA and raw Ethernet, as perftest does.

mod arguments;
mod channel;
mod devices;
mod ending;
mod ethernet;
mod meter;
mod pattern;
mod plan;
mod protocol;
mod rdma;
mod rendezvous;
mod report;
mod run;
mod session;
mod statistics;
mod timeline;
mod traffic;
mod watch;

// All but `run` are exported only for the tests of bad input and the fuzz targets.
pub use self::arguments::{Arguments, Settings};
pub use self::channel::{Channel, Peer};
pub use self::plan::Plan;
pub use self::protocol::{GREETING, Message, VERSION};
pub use self::run::run;
