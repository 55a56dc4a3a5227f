//! Code that the tests, fuzz targets and benchmarks of cxpmd share. It is never published.
//!
//! | Feature | Adds |
//! |---|---|
//! | `model` | `model`: a rig that drives the model with raw commands and WQEs, without the driver |
//! | `driver` | `driver`: a rig that runs the driver on the model |
//!
//! A crate's unit tests are compiled with a second copy of that crate, whose types differ from
//! those seen here. So unit tests use only the modules that need no feature, and tests that need a
//! rig go in `tests/`.
//!
//! Helpers panic on failure, as a test would.

pub mod bytes;
#[cfg(feature = "driver")]
pub mod driver;
pub mod fake_tree;
#[cfg(feature = "model")]
pub mod model;
pub mod pcap;
pub mod process;
pub mod reference;
pub mod scratch;
pub mod tape;
pub mod wait;
