//! cx-perf: measures the latency and bandwidth of RDMA and raw Ethernet, as perftest does.
//!
//! A run has two *ends*: the requester (the client) and the responder (the server). Both derive the
//! same *plan* from the client's flags. A plan has a *stage* for each row of results. A stage has
//! two *rounds*, the warm-up and the measured one. A round is one *batch* of operations, or with
//! `--verify` as many batches as it takes to check every payload before its buffer is reused.
//!
//! Start at `run`, which calls `session`, which drives `rdma` or `ethernet`. No two modules import
//! each other, directly or through others.

mod arguments;
mod channel;
mod devices;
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
mod teardown;
mod timeline;
mod traffic;
mod watchdog;

// All but `run` are exported only for the tests of bad input and the fuzz targets.
pub use self::arguments::{Arguments, Settings};
pub use self::channel::{Channel, Peer};
pub use self::plan::Plan;
pub use self::protocol::{GREETING, Message, VERSION};
pub use self::run::run;
