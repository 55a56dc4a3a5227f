//! cx-perf, run as users run it.

mod local;
mod misbehaving;
mod output;
mod support;
mod two_processes;
mod usage;
