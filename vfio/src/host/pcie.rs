//! The PCIe links between a function and the host, as sysfs shows them.

use std::fs;
use std::path::Path;

use super::{Host, attribute, link_name};
use crate::{PciAddress, PcieLink, PcieSlot};

impl Host {
    /// The links of the function at `address`, or of its PF. `None` if sysfs does not show them, as
    /// for a VF in a virtual machine.
    pub fn pcie_slot(&self, address: PciAddress) -> Option<PcieSlot> {
        let physical = link_name(self.device_folder(address).join("physfn"));
        let folder = self.device_folder(physical.and_then(|pf| pf.parse().ok()).unwrap_or(address));
        let mut slot = PcieSlot::new(link(&folder, "max")?, link(&folder, "current")?);
        // A device's real folder lies inside those of the bridges above it.
        for above in fs::canonicalize(folder).ok()?.ancestors().skip(1) {
            let bridge = above.file_name().and_then(|name| name.to_str()?.parse().ok());
            if let Some(link) = bridge.and_then(|_| link(above, "current"))
                && link.mbps() < slot.available.mbps()
            {
                (slot.available, slot.limiting_bridge) = (link, bridge);
            }
        }
        Some(slot)
    }
}

/// A speed reads `8.0 GT/s PCIe`, on older kernels `8 GT/s`, and without a link `Unknown`.
fn link(folder: &Path, which: &str) -> Option<PcieLink> {
    const WIDEST: u8 = 32;
    let speed = attribute(folder.join(format!("{which}_link_speed")))?;
    let gigatransfers: f64 = speed.split_once(" GT/s")?.0.parse().ok()?;
    let width = attribute(folder.join(format!("{which}_link_width")))?.parse().ok()?;
    let link = PcieLink::new((gigatransfers * 1000.0) as u32, width);
    (link.mbps() > 0 && width <= WIDEST).then_some(link)
}
