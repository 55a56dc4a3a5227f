//! The C API of cxpmd.
//!
//! `include/cxpmd.h` is generated from these modules by `tests/header.rs`. Each module with C items
//! is a section, and the doc comments are the header's, so they are written for a C programmer.
//! The conventions at the top of the header are the safety contract of every function.

#![expect(non_camel_case_types, reason = "types have their C names, so that a search finds both")]

#[allow(unsafe_code)]
mod arguments;
#[allow(unsafe_code)]
mod counters;
#[allow(unsafe_code)]
mod dc;
#[allow(unsafe_code)]
mod device;
#[allow(unsafe_code)]
mod error;
#[allow(unsafe_code)]
mod flow;
#[allow(unsafe_code)]
mod log;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod offload;
#[allow(unsafe_code)]
mod packet;
#[allow(unsafe_code)]
mod port;
#[allow(unsafe_code)]
mod qp;
#[allow(unsafe_code)]
mod queue;
#[allow(unsafe_code)]
mod rule;
#[allow(unsafe_code)]
mod srq;
#[allow(unsafe_code)]
mod wait;
#[allow(unsafe_code)]
mod work;
