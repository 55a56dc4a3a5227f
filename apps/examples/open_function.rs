//! Opens a ConnectX function through VFIO, maps some memory for it and reads one register.
//!
//! `cargo run -p cxpmd-apps --example open_function -- 0000:3b:00.0`

use std::env;
use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use cxpmd_mem::{Placement, Region};
use cxpmd_vfio::{Device, VfioDevice};

/// The init segment starts with the firmware's minor and major release, 16 bits each.
const FIRMWARE_RELEASE: usize = 0;
const MEMORY: usize = 4 << 20;

fn run() -> Result<(), Box<dyn Error>> {
    let address = env::args().nth(1).ok_or("give the function's PCI address")?;
    let device = VfioDevice::open(address.parse()?)?;
    let iova = device.map_dma(&Arc::new(Region::allocate(MEMORY, Placement::default())?))?;
    let release = device.read_register(FIRMWARE_RELEASE);
    println!("firmware {}.{}, {MEMORY} bytes at {iova:#x}", release & 0xffff, release >> 16);
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
