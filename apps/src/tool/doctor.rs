//! `cx-tool doctor`

use cxpmd::{Device, DeviceSpec, PagePolicy};
use cxpmd_mem::HugePageSource;
use cxpmd_vfio::{Error, Fault, Function, Host, PciAddress, PcieSlot};

use crate::{Failure, Output, testpmd};

const MIB: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The function to check [default: those that this process was given or, failing that, those
    /// bound to vfio-pci, or all]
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
        |mib| vec![(mib as usize).saturating_mul(MIB)],
    );
    let mut faults = Vec::new();
    if addresses.is_empty() {
        faults.push(Fault::NoCard.to_string());
    }
    for address in addresses {
        let found = examine(host, address, &memory);
        if found.is_empty() {
            let mib = memory.iter().sum::<usize>() / MIB;
            writeln!(out, "ok: {address} is ready for {mib} MiB of DMA memory");
        }
        // The card works in a slow slot, so that is no fault.
        if let Some(slot) = host.pcie_slot(address).filter(PcieSlot::is_limited) {
            writeln!(out, "warning: {address}: {slot}");
        }
        for fault in found {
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

/// Once a function is on vfio-pci, the others are taken to be with the kernel on purpose. Once the
/// process was given one, the others are taken to be somebody else's.
fn default_addresses(host: &Host) -> Vec<PciAddress> {
    let allocated = host.allocated_functions().unwrap_or_default();
    let choices = [host.given_functions(), allocated, host.vfio_functions(), host.functions()];
    let functions = choices.into_iter().find(|functions| !functions.is_empty());
    functions.iter().flatten().map(Function::address).collect()
}

/// All that is wrong with one function.
fn examine(host: &Host, address: PciAddress, memory: &[usize]) -> Vec<String> {
    let errors = host.diagnose(address, memory);
    let mut faults: Vec<_> = errors.iter().map(Error::to_string).collect();
    if let Some(node) = host.function(address).ok().and_then(|function| function.numa_node())
        && host.check_hugepages(memory, Some(node)).is_ok_and(|source| source.is_remote)
    {
        tracing::warn!("{address}: {}", HugePageSource::remote_notice(node));
    }
    // The trial start needs no hugepages, so it can find further faults before they are reserved.
    let can_open = errors.iter().all(|e| matches!(e, Error::Fault(Fault::TooFewHugePages(_))));
    if can_open && host.is_system() {
        faults.extend(start_and_stop(address).err().map(|error| describe(address, &error)));
    }
    faults
}

/// Only starting the function shows a wrong link type, unhealthy firmware or missing interrupt
/// remapping. It cannot disturb another user, since VFIO gives a function to one process at a time.
fn start_and_stop(address: PciAddress) -> cxpmd::Result<()> {
    let mut spec = DeviceSpec::from(address);
    spec.options.pages = PagePolicy::Ordinary;
    Device::open(&spec)?.close()
}

fn describe(address: PciAddress, error: &cxpmd::Error) -> String {
    match error {
        // These name the function themselves, or are the host's.
        cxpmd::Error::Device(error) => error.to_string(),
        _ => format!("{address}: {error}"),
    }
}
