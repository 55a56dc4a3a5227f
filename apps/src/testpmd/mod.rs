//! The parts of `cx-testpmd`.
//!
//! [`Settings`] say what to do, and a [`Session`] does it: it opens ports, and starts and stops
//! forwarding, as often as asked. A benchmark that brings its own queues puts them in a [`Stream`]
//! and calls [`modes::Forward::step`], which is all that a worker does.

mod arguments;
mod counters;
mod engine;
mod memory;
pub mod modes;
mod ports;
mod report;
mod routes;
mod session;
mod settings;
mod stream;
mod unattended;

pub use self::arguments::parse;
pub use self::counters::{Counters, Drops, Flow};
pub use self::memory::default_memory_need;
pub use self::routes::Route;
pub use self::session::Session;
pub use self::settings::Settings;
pub use self::stream::{Progress, Stream};
pub use self::unattended::run;
