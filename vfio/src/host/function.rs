//! Finding ConnectX functions.

use std::io;
use std::path::{Path, PathBuf};

use super::{Host, VFIO_DRIVER, attribute, entries, hex_attribute, link_name};
use crate::{Error, Fault, PciAddress, products};

pub(super) const PCI_DEVICES: &str = "/sys/bus/pci/devices";
const MELLANOX: u16 = 0x15b3;

/// A snapshot of what sysfs says about a ConnectX function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    address: PciAddress,
    device_id: u16,
    model: &'static str,
    driver: Option<String>,
    interfaces: Vec<String>,
    iommu_group: Option<u32>,
    numa_node: Option<u32>,
    is_infiniband: bool,
}

impl Function {
    /// Its PCI address.
    pub fn address(&self) -> PciAddress {
        self.address
    }

    /// Its PCI device id.
    pub fn device_id(&self) -> u16 {
        self.device_id
    }

    /// The product's name, which ends in `VF` for a virtual function.
    pub fn model(&self) -> &'static str {
        self.model
    }

    /// The kernel driver that it is bound to.
    pub fn driver(&self) -> Option<&str> {
        self.driver.as_deref()
    }

    /// Whether that driver is vfio-pci or a variant of it.
    pub fn is_bound_to_vfio(&self) -> bool {
        self.driver().is_some_and(is_vfio_driver)
    }

    /// Its network interfaces in this network namespace.
    pub fn interfaces(&self) -> &[String] {
        &self.interfaces
    }

    /// Its IOMMU group, if an IOMMU covers it.
    pub fn iommu_group(&self) -> Option<u32> {
        self.iommu_group
    }

    /// Its NUMA node, if the host has more than one.
    pub fn numa_node(&self) -> Option<u32> {
        self.numa_node
    }

    /// Sysfs shows the link type only while mlx5_ib has the function.
    pub(super) fn link_type_fault(&self) -> Option<Fault> {
        self.is_infiniband.then(|| Fault::InfiniBandPort { device: self.address.to_string() })
    }
}

/// Variants, such as mlx5_vfio_pci for VFs that migrate, offer all that vfio-pci does.
pub(super) fn is_vfio_driver(driver: &str) -> bool {
    driver.replace('_', "-").ends_with(VFIO_DRIVER)
}

impl Host {
    /// Every ConnectX function, in address order.
    pub fn functions(&self) -> Vec<Function> {
        let mut addresses: Vec<PciAddress> =
            entries(self.path(PCI_DEVICES)).iter().filter_map(|name| name.parse().ok()).collect();
        addresses.sort();
        addresses.into_iter().filter_map(|address| self.function(address).ok()).collect()
    }

    /// The ConnectX functions bound to vfio-pci, whoever may open them.
    pub fn vfio_functions(&self) -> Vec<Function> {
        self.functions().into_iter().filter(Function::is_bound_to_vfio).collect()
    }

    /// The ConnectX function at `address`.
    pub fn function(&self, address: PciAddress) -> Result<Function, Error> {
        let folder = self.device_folder(address);
        if !folder.exists() {
            return Err(Fault::NoSuchFunction { address }.into());
        }
        let id = |name| {
            hex_attribute(folder.join(name)).and_then(|id| u16::try_from(id).ok()).ok_or_else(
                || {
                    let cause =
                        io::Error::other(format!("no id in {}", folder.join(name).display()));
                    Error::refused(address, "identify the function", cause)
                },
            )
        };
        let (vendor_id, device_id) = (id("vendor")?, id("device")?);
        let model = products::name(device_id)
            .filter(|_| vendor_id == MELLANOX)
            .ok_or(Fault::NotConnectX { address, vendor_id, device_id })?;
        Ok(Function {
            address,
            device_id,
            model,
            driver: self.driver_of(address),
            interfaces: entries(folder.join("net")),
            iommu_group: iommu_group(&folder),
            numa_node: self.numa_node(&folder),
            is_infiniband: has_infiniband_port(&folder),
        })
    }

    pub(crate) fn device_folder(&self, address: PciAddress) -> PathBuf {
        self.path(PCI_DEVICES).join(address.to_string())
    }

    pub(super) fn driver_of(&self, address: PciAddress) -> Option<String> {
        link_name(self.device_folder(address).join("driver"))
    }

    fn numa_node(&self, folder: &Path) -> Option<u32> {
        // A list such as `0`, `0-1` or `0,2`.
        let online = attribute(self.path("/sys/devices/system/node/online"))?;
        let node = attribute(folder.join("numa_node"))?.parse().ok()?;
        online.contains(['-', ',']).then_some(node)
    }
}

fn iommu_group(folder: &Path) -> Option<u32> {
    let group = folder.join("iommu_group");
    // VFIO's no-IOMMU mode creates a fake group, which gives no DMA protection.
    let is_fake = attribute(group.join("name")).is_some_and(|name| name == "vfio-noiommu");
    link_name(group)?.parse().ok().filter(|_| !is_fake)
}

fn has_infiniband_port(folder: &Path) -> bool {
    let children = |folder: PathBuf| entries(&folder).into_iter().map(move |n| folder.join(n));
    children(folder.join("infiniband"))
        .flat_map(|device| children(device.join("ports")))
        .any(|port| attribute(port.join("link_layer")).is_some_and(|layer| layer == "InfiniBand"))
}
