//! What can be wrong with a host or a card, each with its cure.

use std::fmt;
use std::path::PathBuf;

use crate::PciAddress;

/// A reason why a card cannot be used or moved. Its message ends with the cure, and is the same
/// from [`Host::diagnose`](crate::Host::diagnose) and [`VfioDevice`](crate::VfioDevice).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The host has no ConnectX at all.
    #[error(
        "this host has no ConnectX-4 or later; look for the card with `lspci -d 15b3:`, or use \
         the software model, whose device string is `emu`"
    )]
    NoCard,
    /// Nothing is at that address.
    #[error("{address}: no such PCI function; `cx-tool list` shows the ConnectX functions")]
    NoSuchFunction {
        /// The address that was asked for.
        address: PciAddress,
    },
    /// Something else is at that address.
    #[error(
        "{address}: not a ConnectX-4 or later (its PCI id is {vendor_id:04x}:{device_id:04x}); \
         `cx-tool list` shows the ConnectX functions"
    )]
    NotConnectX {
        /// The function.
        address: PciAddress,
        /// Its PCI vendor id.
        vendor_id: u16,
        /// Its PCI device id.
        device_id: u16,
    },
    /// The kernel's own driver holds the function.
    #[error(
        "{address}: still bound to mlx5_core. DPDK shares the card with that driver, but cxpmd \
         replaces it, so the function must move to vfio-pci and its network interface goes away; \
         run `sudo cx-tool bind {address}`"
    )]
    BoundToMlx5Core {
        /// The function.
        address: PciAddress,
    },
    /// The function has no driver, or one that is neither mlx5_core nor vfio-pci.
    #[error(
        "{address}: bound to {} instead of vfio-pci; run `sudo cx-tool bind {address}`",
        driver.as_deref().unwrap_or("no driver")
    )]
    NotBoundToVfio {
        /// The function.
        address: PciAddress,
        /// The driver that it has.
        driver: Option<String>,
    },
    /// No IOMMU translates the function's DMA.
    #[error(
        "{address}: no IOMMU covers it, and cxpmd does not use VFIO's no-IOMMU mode; turn on VT-d \
         or AMD-Vi in the firmware setup (in a virtual machine, add a virtual IOMMU), put \
         `intel_iommu=on iommu=pt` on the kernel command line, and reboot"
    )]
    NoIommu {
        /// The function.
        address: PciAddress,
    },
    /// The kernel will not give a device to a process, because it could forge interrupts.
    #[error(
        "{address}: the IOMMU has no interrupt remapping; turn it on in the firmware setup (in \
         QEMU, `intremap=on`), or, if you trust all who can open the card, run `echo 1 | sudo tee \
         /sys/module/vfio_iommu_type1/parameters/allow_unsafe_interrupts`"
    )]
    NoInterruptRemapping {
        /// The function.
        address: PciAddress,
    },
    /// Kernel drivers hold other devices of the function's IOMMU group.
    #[error(
        "{address}: IOMMU group {group} is shared with devices that kernel drivers hold: {}; move \
         the card to a slot with a group of its own, or give those devices up with {}",
        list(others),
        list(others.iter().map(GroupMember::release_command))
    )]
    SharedGroup {
        /// The function.
        address: PciAddress,
        /// The group's number.
        group: u32,
        /// The devices that are in the way.
        others: Vec<GroupMember>,
    },
    /// A VFIO device node is missing.
    #[error(
        "{address}: {} is missing or has no IOMMU driver behind it; run `sudo modprobe -a \
         vfio-pci vfio_iommu_type1`, and pass a container `--device /dev/vfio`",
        node.display()
    )]
    NoDeviceNode {
        /// The function.
        address: PciAddress,
        /// The node.
        node: PathBuf,
    },
    /// This user may not open the function's group.
    #[error(
        "{address}: no permission to open {}; run `sudo cx-tool bind {address} --user $USER`",
        node.display()
    )]
    NoPermission {
        /// The function.
        address: PciAddress,
        /// The group's device node.
        node: PathBuf,
    },
    /// This user may not open the node that all VFIO users share.
    #[error(
        "no permission to open /dev/vfio/vfio, which by itself gives access to no device; run \
         `sudo chmod 666 /dev/vfio/vfio`"
    )]
    NoContainerPermission,
    /// A process has the function's group open.
    #[error("{address}: in use by {}", holders_and_cure(*group, holders))]
    InUse {
        /// The function.
        address: PciAddress,
        /// The group's number.
        group: u32,
        /// The processes, as far as this user can see them.
        holders: Vec<Process>,
    },
    /// This process has the function open already.
    #[error(
        "{address}: already open in this process; name each function once, and drop all that uses it before \
         opening it again"
    )]
    AlreadyOpen {
        /// The function.
        address: PciAddress,
    },
    /// Memory mapped for DMA would pass `RLIMIT_MEMLOCK`.
    #[error(
        "the memlock limit is too low for DMA memory: {needed} bytes needed, {allowed} allowed; \
         raise it for this shell with `sudo prlimit --memlock=unlimited --pid $$`, or for good in \
         /etc/security/limits.conf"
    )]
    MemlockTooLow {
        /// Bytes that must be locked, with those that already are.
        needed: u64,
        /// The limit in bytes.
        allowed: u64,
    },
    /// Too few hugepages are free.
    #[error(transparent)]
    TooFewHugePages(cxpmd_mem::Error),
    /// The port's link type is InfiniBand.
    #[error(
        "{device}: the port is in InfiniBand mode, and cxpmd needs Ethernet; run `sudo mstconfig \
         -d {device} set LINK_TYPE_P1=ETH` (P2 for the second port; for a VF, on its PF) and reboot"
    )]
    InfiniBandPort {
        /// The function's name, as in [`DeviceInfo::name`](crate::DeviceInfo::name).
        device: String,
    },
    /// Binding would take away an interface that the host uses.
    #[error(
        "{address}: interface {interface} {}, and binding removes it from the host; run `sudo ip \
         link set {interface} down` first, or add --force",
        if *has_route { "carries a route" } else { "is up" }
    )]
    InterfaceActive {
        /// The function.
        address: PciAddress,
        /// The interface's name.
        interface: String,
        /// Whether a route goes through it.
        has_route: bool,
    },
    /// Binding would take away an interface whose state cannot be seen from here.
    #[error(
        "{address}: its interface is in another network namespace and may be in use; move it back \
         first, or add --force"
    )]
    InterfaceHidden {
        /// The function.
        address: PciAddress,
    },
    /// Binding a physical function would destroy its virtual ones.
    #[error(
        "{address}: has {count} live VFs, which need mlx5_core on the PF; bind a VF instead, or \
         remove them with `echo 0 | sudo tee /sys/bus/pci/devices/{address}/sriov_numvfs`"
    )]
    LiveVfs {
        /// The physical function.
        address: PciAddress,
        /// How many it has.
        count: u32,
    },
    /// Only root moves a function between drivers.
    #[error("{address}: only root may change its driver; run the command with `sudo`")]
    NotRoot {
        /// The function.
        address: PciAddress,
    },
}

/// A device that a kernel driver holds in an IOMMU group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// Its name on its bus.
    pub name: String,
    /// Its driver.
    pub driver: String,
    /// Whether it is a ConnectX function too.
    pub is_connectx: bool,
}

impl GroupMember {
    fn release_command(&self) -> String {
        let name = &self.name;
        if self.is_connectx {
            format!("`sudo cx-tool bind {name}`")
        } else {
            format!("`echo {name} | sudo tee /sys/bus/pci/devices/{name}/driver/unbind`")
        }
    }
}

impl fmt::Display for GroupMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.driver)
    }
}

/// A running process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its command name.
    pub name: String,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Any user can put terminal escapes in a process name.
        write!(f, "{} (pid {})", self.name.escape_debug(), self.pid)
    }
}

fn holders_and_cure(group: u32, holders: &[Process]) -> String {
    if holders.is_empty() {
        return format!("another process; find it with `sudo fuser -v /dev/vfio/{group}`");
    }
    let pids: Vec<_> = holders.iter().map(|holder| holder.pid.to_string()).collect();
    format!("another process: {}; stop it with `kill {}`", list(holders), pids.join(" "))
}

fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
