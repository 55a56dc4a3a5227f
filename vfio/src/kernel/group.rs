//! The IOMMU groups that this process has open.
//!
//! A VFIO group can be open only once, so its functions share a container. Each group gets a
//! container of its own, because adding a group can shrink a container's IOVA ranges.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use cxpmd_mem::Region;
use vfio_ioctls::{VfioContainer, VfioError, VfioOps};

use super::dma::Domain;
use super::{lock, syscalls};
use crate::host::CONTAINER_NODE;
use crate::{Error, Fault, Function, Host, PciAddress};

static OPEN_GROUPS: Mutex<BTreeMap<u32, OpenGroup>> = Mutex::new(BTreeMap::new());

/// The BAR mappings from each function's latest open. They can outlive the `VfioDevice`, and the
/// function must not be reopened meanwhile: a store through one would ring the new owner's
/// doorbells.
static BAR_MAPPINGS: Mutex<BTreeMap<PciAddress, Vec<Weak<Region>>>> = Mutex::new(BTreeMap::new());

fn is_still_mapped(address: PciAddress) -> bool {
    lock(&BAR_MAPPINGS).get(&address).into_iter().flatten().any(|area| area.strong_count() > 0)
}

struct OpenGroup {
    container: Arc<VfioContainer>,
    domain: Arc<Domain>,
    functions: BTreeSet<PciAddress>,
}

/// One function's reference to its open group. Dropping the last one closes the group.
pub(super) struct Membership {
    address: PciAddress,
    group: u32,
}

impl Membership {
    /// Opens the function, and its group unless that is already open. Also returns the device file
    /// and the result of `describe`.
    pub(super) fn join<T>(
        host: &Host,
        function: &Function,
        describe: impl FnOnce(&vfio_ioctls::VfioDevice) -> T,
    ) -> Result<(Self, (File, T)), Error> {
        let address = function.address();
        let group = function.iommu_group().ok_or(Fault::NoIommu { address })?;
        let explain = |error| explain(host, function, group, error);
        let mut groups = lock(&OPEN_GROUPS);
        if is_still_mapped(address) {
            return Err(Fault::AlreadyOpen { address }.into());
        }
        let container = match groups.get(&group) {
            Some(open) if open.functions.contains(&address) => {
                return Err(Fault::AlreadyOpen { address }.into());
            }
            Some(open) => Arc::clone(&open.container),
            None => Arc::new(VfioContainer::new(None).map_err(explain)?),
        };
        let opened =
            open_device(&host.device_folder(address), &container, describe).map_err(explain)?;
        if let Some(open) = groups.get_mut(&group) {
            open.functions.insert(address);
        } else {
            // The IOVA ranges can be queried only after a group has been attached.
            let ranges = syscalls::iova_ranges(&container)
                .map_err(|cause| Error::refused(address, "query the IOMMU", cause))?;
            let domain = Arc::new(Domain::new(container.clone(), host.iova_space(ranges)));
            groups.insert(group, OpenGroup { container, domain, functions: [address].into() });
        }
        Ok((Self { address, group }, opened))
    }

    /// Keeps the function from being opened again until these mappings of its BAR are gone.
    pub(super) fn hold_while_mapped(&self, mappings: Vec<Weak<Region>>) {
        lock(&BAR_MAPPINGS).insert(self.address, mappings);
    }

    /// The group's IOVA space. Drop it before the membership.
    pub(super) fn domain(&self) -> Arc<Domain> {
        Arc::clone(&lock(&OPEN_GROUPS)[&self.group].domain)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // The group closes under the lock, so that another thread never finds it half closed.
        let mut groups = lock(&OPEN_GROUPS);
        if let Some(open) = groups.get_mut(&self.group) {
            open.functions.remove(&self.address);
            if open.functions.is_empty() {
                groups.remove(&self.group);
            }
        }
    }
}

/// A wrapper that disarms the `Drop` of `vfio_ioctls::VfioDevice`.
///
/// That `Drop` downcasts its `VfioOps` to a container, looks the group up in sysfs again, and
/// panics if the card has been removed. Once `withdrawn` is set the downcast fails, so it does
/// nothing and leaves the device file open.
struct LentContainer {
    container: Arc<VfioContainer>,
    withdrawn: AtomicBool,
}

impl VfioOps for LentContainer {
    fn as_any(&self) -> &dyn Any {
        if self.withdrawn.load(Ordering::Relaxed) { self } else { &*self.container }
    }
}

/// Has vfio-ioctls attach the group and open the device, then takes the device's file from it.
fn open_device<T>(
    sysfs_folder: &Path,
    container: &Arc<VfioContainer>,
    describe: impl FnOnce(&vfio_ioctls::VfioDevice) -> T,
) -> Result<(File, T), VfioError> {
    let container = Arc::clone(container);
    let lent = Arc::new(LentContainer { container, withdrawn: AtomicBool::new(false) });
    let device = vfio_ioctls::VfioDevice::new(sysfs_folder, lent.clone(), false)?;
    lent.withdrawn.store(true, Ordering::Relaxed);
    let (fd, description) = (device.as_raw_fd(), describe(&device));
    drop(device);
    // SAFETY: the device owned the descriptor and, with its container withdrawn, has not closed
    // it. The manifest pins the version of vfio-ioctls of which that is true.
    Ok((unsafe { File::from_raw_fd(fd) }, description))
}

/// Translates an error from vfio-ioctls into the [`Fault`] that caused it, where that is known.
fn explain(host: &Host, function: &Function, group: u32, error: VfioError) -> Error {
    let address = function.address();
    let fault = match error {
        VfioError::OpenContainer(cause) => return Host::node_error(address, CONTAINER_NODE, cause),
        VfioError::OpenGroup(cause, _) => return host.group_error(address, group, cause),
        VfioError::VfioExtension => {
            Some(Fault::NoDeviceNode { address, node: CONTAINER_NODE.into() })
        }
        VfioError::ContainerSetIOMMU(cause) if cause.errno() == libc::EPERM => {
            Some(Fault::NoInterruptRemapping { address })
        }
        VfioError::GroupViable | VfioError::GroupSetContainer => host.shared_group_fault(function),
        VfioError::InvalidPath => Some(Fault::NoSuchFunction { address }),
        _ => None,
    };
    let action = "open it through VFIO (`sudo dmesg` may say why)";
    fault.map_or_else(|| Error::refused(address, action, io::Error::other(error)), Error::from)
}
