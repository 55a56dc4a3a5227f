//! cx-testpmd: forwards packets between ports and counts them, as DPDK's testpmd does.

use std::process::ExitCode;

use cxpmd_apps::testpmd;

fn main() -> ExitCode {
    cxpmd_apps::run_program("cx-testpmd", || {
        testpmd::complete().unwrap_or_else(|| testpmd::run(testpmd::parse(std::env::args_os())?))
    })
}
