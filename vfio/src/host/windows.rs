//! The addresses that PCI devices and bridges decode, which DMA must stay out of.
//!
//! A PCIe switch without ACS routes by address, so DMA to an IOVA in a neighbour's window never
//! reaches the IOMMU. Linux keeps its own drivers out of the windows, but VFIO's ranges include
//! them.

use std::ops::RangeInclusive;

use cxpmd_mem::IovaSpace;

use super::function::PCI_DEVICES;
use super::{Host, attribute, entries};

const IORESOURCE_MEM: u64 = 0x200;

impl Host {
    /// The IOMMU's `ranges`, without any BAR or bridge window.
    pub(crate) fn iova_space(&self, ranges: Vec<RangeInclusive<u64>>) -> IovaSpace {
        let mut space = IovaSpace::new(ranges);
        let devices = self.path(PCI_DEVICES);
        for name in entries(&devices) {
            let resources = attribute(devices.join(name).join("resource")).unwrap_or_default();
            resources.lines().filter_map(memory_range).for_each(|range| space.reserve(range));
        }
        space
    }
}

/// A line of `resource` has the first address, the last, and flags.
fn memory_range(line: &str) -> Option<RangeInclusive<u64>> {
    let mut words = line.split_whitespace();
    let mut number = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
    let (first, last, flags) = (number()?, number()?, number()?);
    (flags & IORESOURCE_MEM != 0 && first <= last).then_some(first..=last)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use cxpmd_mem::Region;

    use super::*;

    #[test]
    fn dma_memory_avoids_a_bridges_window_and_a_bar_above_4_gib() {
        let root = tempfile::tempdir().unwrap();
        let host = Host::at(root.path());
        let unused = "0x0000000000000000 0x0000000000000000 0x0000000000000000";
        let io_ports = "0x0000000140200000 0x00000001402000ff 0x0000000000000101";
        for (name, line) in [
            ("0000:00:01.0", "0x0000000100000000 0x000000013fffffff 0x0000000000102201"),
            ("0000:02:00.0", "0x0000000140000000 0x0000000140003fff 0x0000000000140204"),
        ] {
            let folder = host.path(PCI_DEVICES).join(name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("resource"), [unused, line, io_ports].join("\n")).unwrap();
        }
        let mut space = host.iova_space(vec![0..=(1 << 39) - 1]);
        assert_eq!(space.allocate_for(&Region::sparse(4 << 20).unwrap()).unwrap(), 0x1_4020_0000);
    }
}
