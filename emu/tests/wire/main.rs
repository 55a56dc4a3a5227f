//! The wires, through their public API.

mod capture_files;
mod capture_input;
mod capture_output;
mod faults;
mod generator;
mod link;
mod memory;
mod options;
mod reference;
mod support;
mod tap;
mod waking;
