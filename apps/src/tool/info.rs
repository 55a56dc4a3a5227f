//! `cx-tool info`

use cxpmd::{Device, DeviceSpec, PcieSlot};

use crate::{Failure, Output, device_info};

#[derive(clap::Args)]
pub struct Arguments {
    /// A PCI address or `emu`, with any options [default: the function that is bound to vfio-pci]
    #[arg(short, long)]
    device: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    let device = Device::open(&choose(arguments.device.as_deref())?)?;
    let info = device_info::gather(&device)?;
    if let Some(slot) = device.pcie_slot().filter(PcieSlot::is_limited) {
        tracing::warn!("{}: {slot}", device.name());
    }
    if info["link"]["up"] == false {
        tracing::info!("the link may still be training; `cx-tool link` waits for it");
    }
    if arguments.json {
        writeln!(out, "{info}");
    } else {
        device_info::print(out, "", &info);
    }
    Ok(device.close()?)
}

pub fn choose(named: Option<&str>) -> Result<DeviceSpec, Failure> {
    if let Some(name) = named {
        return Ok(name.parse()?);
    }
    let [only] = DeviceSpec::discover()?.try_into().map_err(|all: Vec<_>| {
        Failure::Usage(format!(
            "this process has {} functions on vfio-pci; name one with -d",
            all.len()
        ))
    })?;
    Ok(only)
}
