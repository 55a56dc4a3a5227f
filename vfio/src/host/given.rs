//! Which functions this process was given. A container sees all of the host's in sysfs.

use std::env;
use std::ffi::OsString;

use rustix::fs::{Access, AtFlags, CWD, accessat};

use super::group::group_node;
use super::{Function, Host};
use crate::{Error, Fault, PciAddress};

/// Kubernetes's SR-IOV device plug-in sets `PCIDEVICE_<RESOURCE>` to the addresses that a container
/// was allocated, with commas between them.
const VARIABLE_PREFIX: &str = "PCIDEVICE_";
/// How many items of one variable are read.
const MAX_ITEMS: usize = 4096;

/// The addresses in the `PCIDEVICE_*` among `variables`, by name and then by address, so that the
/// order is the same at each start. `None` if there is no such variable.
pub fn allocated_addresses(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Option<Vec<PciAddress>> {
    let text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let mut lists: Vec<_> = variables.into_iter().filter_map(text).collect();
    // Each has a twin, `..._INFO`, in JSON. Only the value tells, since a resource may end in `_info`.
    lists.retain(|(name, value)| name.starts_with(VARIABLE_PREFIX) && !value.starts_with('{'));
    lists.sort();
    let mut all = Vec::new();
    for (_, list) in &lists {
        // Other items are auxiliary devices, such as `mlx5_core.sf.2`.
        let items = list.split(',').take(MAX_ITEMS);
        let mut addresses: Vec<_> = items.filter_map(|item| item.trim().parse().ok()).collect();
        addresses.retain(|address| !all.contains(address));
        addresses.sort();
        addresses.dedup();
        all.extend(addresses);
    }
    (!lists.is_empty()).then_some(all)
}

impl Host {
    /// The ConnectX functions that the device plug-in allocated to this process, whatever their
    /// driver. `None` where it set no variable.
    pub fn allocated_functions(&self) -> Option<Vec<Function>> {
        let addresses = allocated_addresses(env::vars_os())?;
        Some(addresses.into_iter().filter_map(|address| self.function(address).ok()).collect())
    }

    /// What a program uses when no device is named: the functions on vfio-pci that the device
    /// plug-in allocated or, without one, those that this process may open.
    pub fn given_functions(&self) -> Vec<Function> {
        match self.allocated_functions() {
            // One that cannot be opened stays: leaving it out would renumber the ports unnoticed.
            Some(allocated) => allocated.into_iter().filter(Function::is_bound_to_vfio).collect(),
            None => {
                let is_given = |function: &Function| {
                    let access = self.check_access(function);
                    access.inspect_err(|why| tracing::debug!("not taken: {why}")).is_ok()
                };
                self.vfio_functions().into_iter().filter(is_given).collect()
            }
        }
    }

    /// Checks that this process may open the function's node, by its mode and by the device cgroup.
    /// It opens nothing, since that would keep the function's owner out for a moment.
    pub fn check_access(&self, function: &Function) -> Result<(), Error> {
        let address = function.address();
        let group = function.iommu_group().ok_or(Fault::NoIommu { address })?;
        let wanted = Access::READ_OK | Access::WRITE_OK;
        // By the real ids: the call that takes the effective ones is unknown to older containers'
        // seccomp filters, whose EPERM would look like the device cgroup's.
        accessat(CWD, self.path(&group_node(group)), wanted, AtFlags::empty())
            .map_err(|cause| self.group_error(address, group, cause.into()))
    }
}
