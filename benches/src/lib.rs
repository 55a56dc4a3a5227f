//! Benchmarks of cxpmd.

pub mod callgrind;
#[allow(unsafe_code)]
mod clock;
pub mod replay;
