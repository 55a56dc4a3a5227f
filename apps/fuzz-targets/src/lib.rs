//! The bodies that the property tests in `apps/tests/bad_input` and the fuzzers in `apps/fuzz`
//! share. Those for the model's commands, WQEs and frames are in `cxpmd_testkit::model::replay`.
//!
//! Each corrupts a valid input as its tape says, asserts what must hold even so, and returns
//! whether the input was accepted.
//!
//! This is not part of `cxpmd-testkit`, so that a change to a program does not rebuild the tests of
//! every other crate.

pub mod capture;
pub mod endpoints;
pub mod fabric;
pub mod log;
pub mod module;
pub mod packet;
pub mod perf;
pub mod requests;
pub mod settings;
pub mod shell;
pub mod surroundings;
pub mod vfio_user;
