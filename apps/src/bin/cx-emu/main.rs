//! cx-emu: serves a model of a ConnectX NIC to QEMU, over vfio-user.

use std::process::ExitCode;

use cxpmd_apps::{emu, run_program_at, with_arguments};
use tracing::Level;

fn main() -> ExitCode {
    // The model gives its reasons for refusing things at the debug level.
    run_program_at(Level::DEBUG, "cx-emu", || with_arguments(emu::run))
}
