//! Faults in the setup of a host or a card. Each message says how to fix the fault.

use std::fmt;
use std::path::PathBuf;

use crate::PciAddress;

/// A fault in the setup of the host or the card, which prevents opening a PCI function or binding
/// it to another driver. Its message ends with the fix, and is the one that `cx-tool doctor`
/// prints.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The host has no ConnectX at all.
    #[error(
        "this host has no ConnectX-4 or later; look for the card with `lspci -d 15b3:`, or use \
         the software model, whose device string is `emu`"
    )]
    NoCard,
    /// No PCI function has this address.
    #[error("{address}: no such PCI function; `cx-tool list` shows the ConnectX functions")]
    #[non_exhaustive]
    NoSuchFunction {
        /// The address that was asked for.
        address: PciAddress,
    },
    /// The PCI function at this address is not a ConnectX-4 or later.
    #[error(
        "{address}: not a ConnectX-4 or later (its PCI id is {vendor_id:04x}:{device_id:04x}); \
         `cx-tool list` shows the ConnectX functions"
    )]
    #[non_exhaustive]
    NotConnectX {
        /// The function.
        address: PciAddress,
        /// Its PCI vendor id.
        vendor_id: u16,
        /// Its PCI device id.
        device_id: u16,
    },
    /// The function is still bound to mlx5_core.
    #[error(
        "{address}: still bound to mlx5_core. DPDK shares the card with that driver, but cxpmd \
         replaces it, so the function must move to vfio-pci and its network interface goes away; \
         run `sudo cx-tool bind {address}`"
    )]
    #[non_exhaustive]
    BoundToMlx5Core {
        /// The function.
        address: PciAddress,
    },
    /// The function has no driver, or one that is neither mlx5_core nor vfio-pci.
    #[error(
        "{address}: bound to {} instead of vfio-pci; run `sudo cx-tool bind {address}`",
        driver.as_deref().unwrap_or("no driver")
    )]
    #[non_exhaustive]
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
    #[non_exhaustive]
    NoIommu {
        /// The function.
        address: PciAddress,
    },
    /// The IOMMU has no interrupt remapping, so VFIO refuses the device: it could forge MSIs.
    #[error(
        "{address}: the IOMMU has no interrupt remapping; turn it on in the firmware setup (in \
         QEMU, `intremap=on`), or, if you trust all who can open the card, run `echo 1 | sudo tee \
         /sys/module/vfio_iommu_type1/parameters/allow_unsafe_interrupts`"
    )]
    #[non_exhaustive]
    NoInterruptRemapping {
        /// The function.
        address: PciAddress,
    },
    /// Other devices in the function's IOMMU group are bound to kernel drivers.
    #[error(
        "{address}: IOMMU group {group} is shared with devices that kernel drivers hold: {}; move \
         the card to a slot with a group of its own, or give those devices up with {}",
        list(others),
        list(others.iter().map(GroupMember::release_command))
    )]
    #[non_exhaustive]
    SharedGroup {
        /// The function.
        address: PciAddress,
        /// The group's number.
        group: u32,
        /// The devices that must be unbound first.
        others: Vec<GroupMember>,
    },
    /// A VFIO device node is missing.
    #[error(
        "{address}: {} is missing or has no IOMMU driver behind it; run `sudo modprobe -a \
         vfio-pci vfio_iommu_type1`, and pass a container `--device /dev/vfio`",
        node.display()
    )]
    #[non_exhaustive]
    NoDeviceNode {
        /// The function.
        address: PciAddress,
        /// The path of the missing node.
        node: PathBuf,
    },
    /// This user may not open the function's VFIO group, `/dev/vfio/N`.
    #[error(
        "{address}: no permission to open {}; run `sudo cx-tool bind {address} --user $USER`",
        node.display()
    )]
    #[non_exhaustive]
    NoPermission {
        /// The function.
        address: PciAddress,
        /// The group's device node.
        node: PathBuf,
    },
    /// The function's node was left out of this container, or a device cgroup forbids it.
    #[error(
        "{address}: this process was not given {path}; request the function as a resource of the pod, \
         pass the container `--device {path}`, or give the service DeviceAllow={path}",
        path = node.display()
    )]
    #[non_exhaustive]
    NotGiven {
        /// The function.
        address: PciAddress,
        /// The function's device node.
        node: PathBuf,
    },
    /// This user may not open the VFIO container, `/dev/vfio/vfio`.
    #[error(
        "no permission to open /dev/vfio/vfio, which by itself gives access to no device; run \
         `sudo chmod 666 /dev/vfio/vfio`"
    )]
    NoContainerPermission,
    /// Another process has the function's VFIO group open.
    #[error("{address}: in use by {}", holders_and_fix(*group, holders))]
    #[non_exhaustive]
    InUse {
        /// The function.
        address: PciAddress,
        /// The group's number.
        group: u32,
        /// The processes that have it open. Those that this user may not inspect are left out.
        holders: Vec<Process>,
    },
    /// This process has the function open already.
    #[error(
        "{address}: already open in this process; name each function once, and drop all that uses it before \
         opening it again"
    )]
    #[non_exhaustive]
    AlreadyOpen {
        /// The function.
        address: PciAddress,
    },
    /// Memory mapped for DMA would pass `RLIMIT_MEMLOCK`.
    #[error(
        "the memlock limit is too low for DMA memory: {needed} bytes needed, {allowed} allowed; \
         raise it for this shell with `sudo prlimit --memlock=unlimited --pid $$`, or for good in \
         /etc/security/limits.conf. A service takes LimitMEMLOCK=infinity, and a pod the \
         capability IPC_LOCK"
    )]
    #[non_exhaustive]
    MemlockTooLow {
        /// Bytes that must be locked, including those that are locked already.
        needed: u64,
        /// The limit in bytes.
        allowed: u64,
    },
    /// The kernel's limit on the number of DMA maps has been reached. Each registration is one.
    #[error(
        "the kernel allows no more DMA maps; register fewer and larger blocks of memory, or raise \
         /sys/module/vfio_iommu_type1/parameters/dma_entry_limit and open the device again"
    )]
    TooManyDmaMaps,
    /// The kernel cannot pin memory that the application tried to register.
    #[error(
        "the kernel cannot pin this memory for DMA; {}. GPU memory, dma-buf and DAX files are not \
         supported",
        if *for_writing {
            "every page must be mapped writable, and none may be a shared mapping of a file on \
             disk: register such memory read-only, or keep the file in tmpfs or hugetlbfs"
        } else {
            "every page must be mapped readable, and none may lie past the end of its file"
        }
    )]
    #[non_exhaustive]
    CannotPin {
        /// Whether the card was to write the memory.
        for_writing: bool,
    },
    /// Too few hugepages are free, or allowed by a cgroup.
    #[error(transparent)]
    TooFewHugePages(cxpmd_mem::Error),
    /// The port's link type is InfiniBand.
    #[error(
        "{device}: the port is in InfiniBand mode, and cxpmd needs Ethernet; run `sudo mstconfig \
         -d {device} set LINK_TYPE_P1=ETH` (P2 for the second port; for a VF, on its PF) and reboot"
    )]
    InfiniBandPort {
        /// The function's name in messages: for a card, its PCI address.
        device: String,
    },
    /// Binding to vfio-pci would remove a network interface that is up or carries a route.
    #[error(
        "{address}: interface {interface} {}, and binding removes it from the host; run `sudo ip \
         link set {interface} down` first, or add --force",
        if *has_route { "carries a route" } else { "is up" }
    )]
    #[non_exhaustive]
    InterfaceActive {
        /// The function.
        address: PciAddress,
        /// The interface's name.
        interface: String,
        /// Whether a route goes through it.
        has_route: bool,
    },
    /// Binding to vfio-pci would remove a network interface that is in another network namespace,
    /// where its state cannot be checked.
    #[error(
        "{address}: its interface is in another network namespace and may be in use; move it back \
         first, or add --force"
    )]
    #[non_exhaustive]
    InterfaceHidden {
        /// The function.
        address: PciAddress,
    },
    /// Binding this PF to vfio-pci would destroy its VFs.
    #[error(
        "{address}: has {count} live VFs, which need mlx5_core on the PF; bind a VF instead, or \
         remove them with `echo 0 | sudo tee /sys/bus/pci/devices/{address}/sriov_numvfs`"
    )]
    #[non_exhaustive]
    LiveVfs {
        /// The physical function.
        address: PciAddress,
        /// The number of VFs.
        count: u32,
    },
    /// Binding or unbinding a function needs root.
    #[error("{address}: only root may change its driver; run the command with `sudo`")]
    #[non_exhaustive]
    NotRoot {
        /// The function.
        address: PciAddress,
    },
}

/// A device that shares the card's IOMMU group and is bound to a kernel driver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// Its name in sysfs: for a PCI device, its address.
    pub name: String,
    /// Its driver.
    pub driver: String,
    /// Whether it is a ConnectX function too.
    pub is_connectx: bool,
}

impl Fault {
    /// For the model, which refuses the same memory.
    #[doc(hidden)]
    pub fn cannot_pin(region: &cxpmd_mem::Region) -> Self {
        Self::CannotPin { for_writing: region.is_writable() }
    }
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

/// A process that has a VFIO group open.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its command name, from `/proc/PID/comm`. It may contain control characters.
    pub name: String,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Any user can put terminal escapes in a process name.
        write!(f, "{} (pid {})", self.name.escape_debug(), self.pid)
    }
}

fn holders_and_fix(group: u32, holders: &[Process]) -> String {
    if holders.is_empty() {
        return format!("another process; find it with `sudo fuser -v /dev/vfio/{group}`");
    }
    let pids: Vec<_> = holders.iter().map(|holder| holder.pid.to_string()).collect();
    format!("another process: {}; stop it with `kill {}`", list(holders), pids.join(" "))
}

fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
