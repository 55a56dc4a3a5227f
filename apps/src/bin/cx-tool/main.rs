//! cx-tool: sets up ConnectX cards, looks into running applications, and explains logs.

use std::process::ExitCode;

use cxpmd_apps::{run_program, tool, with_arguments};

fn main() -> ExitCode {
    run_program("cx-tool", || with_arguments(tool::run))
}
