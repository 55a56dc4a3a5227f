//! The model, driven by raw commands and WQEs.

mod bad_input;
mod firmware;
mod formats;
mod host;
mod in_process;
mod port;
mod priorities;
mod rdma;
mod receive;
mod reference;
mod send;
mod steering;
#[path = "../../../apps/tests/bad_input/tape.rs"]
mod tape;
mod vports;
