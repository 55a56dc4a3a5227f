//! A libfabric provider that carries `FI_EP_RDM` endpoints over DC.
//!
//! Programs use it through libfabric, which loads `libcxpmd-fi.so` and calls [`fi_prov_ini`]. The
//! Rust items here serve tests and benchmarks, and are not kept compatible.
//!
//! | Modules | Job |
//! |---|---|
//! | `ffi` | libfabric's objects and calls. It turns pointers into values, and takes the domain's lock |
//! | `offer` | Which hints the provider can meet |
//! | `endpoint` | The protocol: eager and rendezvous messages, credit, RMA, atomics and failures |
//! | `matching`, `av`, `completion`, `wait` | Tag matching; address vectors; CQs, counters and EQs; sleeping on them |
//! | `device`, `memory`, `settings` | The process's card; the application's buffers and MRs; `FI_CXPMD_*` |
//! | `wire`, `name`, `abi`, `error` | What peers send; an endpoint's address; libfabric's C types; errno values |

pub mod abi;
mod av;
mod completion;
mod device;
mod endpoint;
mod error;
#[expect(unsafe_code, reason = "libfabric's callers pass pointers")]
mod ffi;
mod matching;
#[expect(unsafe_code, reason = "the application's buffers are known only by pointer")]
mod memory;
pub mod name;
mod offer;
pub mod settings;
mod sync;
mod wait;
pub mod wire;

pub use device::{Card, use_device};
pub use ffi::fi_prov_ini;
