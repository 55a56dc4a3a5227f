//! The model, driven by raw commands and WQEs.

mod bad_input;
mod firmware;
mod formats;
mod in_process;
mod priorities;
mod rdma;
mod receive;
mod reference;
mod send;
mod steering;
mod vports;
