//! `cx-tool doctor`

use std::io::Write;

use cxpmd_vfio::{Error, Fault, Function, Host, PciAddress};

use crate::failure::Failure;

const MIB: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The function to check [default: those bound to vfio-pci or, if there is none, all]
    address: Option<PciAddress>,
    /// The DMA memory that the program will need, for the hugepage and memlock checks
    #[arg(long, value_name = "MIB", default_value_t = 256)]
    memory: u32,
}

pub fn run(host: &Host, arguments: &Arguments, out: &mut impl Write) -> Result<(), Failure> {
    let addresses = arguments.address.map_or_else(|| default_addresses(host), |one| vec![one]);
    let memory = (arguments.memory as usize).saturating_mul(MIB);
    let mut faults = Vec::new();
    if addresses.is_empty() {
        faults.push(Fault::NoCard.to_string());
    }
    for address in addresses {
        let errors = examine(host, address, memory);
        if errors.is_empty() {
            writeln!(out, "ok: {address} is ready for {} MiB of DMA memory", arguments.memory)?;
        }
        for fault in errors.iter().map(Error::to_string) {
            // A shortage of memory is the host's, and comes up with every function.
            if !faults.contains(&fault) {
                faults.push(fault);
            }
        }
    }
    for fault in &faults {
        writeln!(out, "fault: {fault}")?;
    }
    if faults.is_empty() { Ok(()) } else { Err(Failure::FaultsFound(faults.len())) }
}

/// Once a function is on vfio-pci, the others are taken to be with the kernel on purpose.
fn default_addresses(host: &Host) -> Vec<PciAddress> {
    let bound = host.vfio_functions();
    let functions = if bound.is_empty() { host.functions() } else { bound };
    functions.iter().map(Function::address).collect()
}

/// All that is wrong with one function.
fn examine(host: &Host, address: PciAddress, memory: usize) -> Vec<Error> {
    host.diagnose(address, memory)
}
