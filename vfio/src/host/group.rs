//! IOMMU groups: which other devices are in one, and which processes have it open.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::function::is_vfio_driver;
use super::{Function, Host, attribute, entries, link_name};
use crate::kernel::lacks_iommu_driver;
use crate::{Error, Fault, GroupMember, PciAddress, Process};

pub(crate) const CONTAINER_NODE: &str = "/dev/vfio/vfio";

/// Drivers that do no DMA through the kernel, which therefore allows them in a VFIO group.
const ALLOWED_DRIVERS: [&str; 2] = ["pci-stub", "pcieport"];

pub(super) fn group_node(group: u32) -> String {
    format!("/dev/vfio/{group}")
}

impl Host {
    pub(crate) fn shared_group_fault(&self, function: &Function) -> Option<Fault> {
        let (address, group) = (function.address(), function.iommu_group()?);
        let blocking_member = |(name, folder): (String, PathBuf)| {
            let driver = link_name(folder.join("driver"))?;
            let other = name.parse().ok();
            let allowed = is_vfio_driver(&driver) || ALLOWED_DRIVERS.contains(&driver.as_str());
            let is_connectx = other.is_some_and(|other| self.function(other).is_ok());
            let member = GroupMember { name, driver, is_connectx };
            (other != Some(address) && !allowed).then_some(member)
        };
        let others: Vec<_> = self.members(group).filter_map(blocking_member).collect();
        (!others.is_empty()).then_some(Fault::SharedGroup { address, group, others })
    }

    /// Opens the group, which nobody else can then do until the file is closed.
    pub(super) fn claim_group(&self, address: PciAddress, group: u32) -> Result<File, Error> {
        // Search /proc first. That leaves a running program's group untouched, and names the
        // program even to a user who has no permission to open the group.
        let holders = self.holders(group);
        if !holders.is_empty() {
            return Err(Fault::InUse { address, group, holders }.into());
        }
        open(self.path(&group_node(group))).map_err(|cause| self.group_error(address, group, cause))
    }

    /// Checks that this user can make a container, and that it would have an IOMMU driver.
    pub(super) fn check_container(&self, address: PciAddress) -> Result<(), Error> {
        let container = open(self.path(CONTAINER_NODE))
            .map_err(|cause| Self::node_error(address, CONTAINER_NODE, cause))?;
        if lacks_iommu_driver(&container) {
            return Err(Fault::NoDeviceNode { address, node: CONTAINER_NODE.into() }.into());
        }
        Ok(())
    }

    /// Translates a failure to open the group's device node into its likely cause.
    pub(crate) fn group_error(&self, address: PciAddress, group: u32, cause: io::Error) -> Error {
        let not_given = || Fault::NotGiven { address, node: group_node(group).into() }.into();
        match cause.raw_os_error() {
            Some(libc::EBUSY) => {
                Fault::InUse { address, group, holders: self.holders(group) }.into()
            }
            // A device cgroup refuses with EPERM, and a node's mode with EACCES.
            Some(libc::EPERM) => not_given(),
            Some(libc::ENOENT) if self.path(CONTAINER_NODE).exists() => not_given(),
            _ => Self::node_error(address, &group_node(group), cause),
        }
    }

    /// Translates a failure to open a VFIO device node into its likely cause.
    pub(crate) fn node_error(address: PciAddress, node: &str, cause: io::Error) -> Error {
        let fault = match cause.raw_os_error() {
            Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => {
                Fault::NoDeviceNode { address, node: node.into() }
            }
            Some(libc::EACCES) if node == CONTAINER_NODE => Fault::NoContainerPermission,
            Some(libc::EACCES) => Fault::NoPermission { address, node: node.into() },
            _ => return Error::refused(address, format!("open {node}"), cause),
        };
        fault.into()
    }

    /// The name and sysfs folder of each device in the group.
    fn members(&self, group: u32) -> impl Iterator<Item = (String, PathBuf)> {
        let devices = self.path(&format!("/sys/kernel/iommu_groups/{group}/devices"));
        entries(&devices).into_iter().map(move |name| (name.clone(), devices.join(name)))
    }

    /// The processes, among those that this user may inspect, that have the group's node open, or
    /// one of its devices' nodes under `/dev/vfio/devices`.
    fn holders(&self, group: u32) -> Vec<Process> {
        let nodes: Vec<PathBuf> = self
            .members(group)
            .flat_map(|(_, folder)| entries(folder.join("vfio-dev")))
            .map(|name| Path::new("/dev/vfio/devices").join(name))
            .chain([group_node(group).into()])
            .collect();
        let holder = |pid: u32| {
            let process = self.path(&format!("/proc/{pid}"));
            let mut files = fs::read_dir(process.join("fd")).ok()?.flatten();
            files.find(|fd| fs::read_link(fd.path()).is_ok_and(|file| nodes.contains(&file)))?;
            Some(Process { pid, name: attribute(process.join("comm"))? })
        };
        let pids = entries(self.path("/proc")).into_iter().filter_map(|name| name.parse().ok());
        pids.filter_map(holder).collect()
    }
}

fn open(node: PathBuf) -> io::Result<File> {
    File::options().read(true).write(true).open(node)
}
