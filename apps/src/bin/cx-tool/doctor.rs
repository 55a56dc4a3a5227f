//! `cx-tool doctor`

use cxpmd_apps::{Failure, Output, testpmd};
use cxpmd_vfio::{Error, Fault, Function, Host, PciAddress};

const MIB: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The function to check [default: those bound to vfio-pci or, if there is none, all]
    address: Option<PciAddress>,
    /// The DMA memory that the program will need, for the hugepage and memlock checks
    /// [default: what cx-testpmd needs on the functions that are checked]
    #[arg(long, value_name = "MIB")]
    memory: Option<u32>,
}

pub fn run(host: &Host, arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    let addresses = arguments.address.map_or_else(|| default_addresses(host), |one| vec![one]);
    let memory = arguments.memory.map_or_else(
        || testpmd::default_memory_need(addresses.len()),
        |mib| (mib as usize).saturating_mul(MIB),
    );
    let mut faults = Vec::new();
    if addresses.is_empty() {
        faults.push(Fault::NoCard.to_string());
    }
    for address in addresses {
        let errors = examine(host, address, memory);
        if errors.is_empty() {
            writeln!(out, "ok: {address} is ready for {} MiB of DMA memory", memory / MIB);
        }
        for fault in errors.iter().map(Error::to_string) {
            // A shortage of memory is the host's, and comes up with every function.
            if !faults.contains(&fault) {
                faults.push(fault);
            }
        }
    }
    for fault in &faults {
        writeln!(out, "fault: {fault}");
    }
    match faults.len() {
        0 => Ok(()),
        1 => Err(Failure::Run("1 fault found".into())),
        count => Err(Failure::Run(format!("{count} faults found"))),
    }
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
