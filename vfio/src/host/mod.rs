//! The host as sysfs, procfs and /dev show it: finding cards, diagnosis and binding.

mod bind;
mod function;
mod given;
mod group;
mod memory;
mod pcie;
mod windows;

use std::fs;
use std::path::{Path, PathBuf};

pub use bind::BindOptions;
pub use function::Function;
pub use given::allocated_addresses;
pub(crate) use group::CONTAINER_NODE;

use crate::{Error, Fault, PciAddress};

const KERNEL_DRIVER: &str = "mlx5_core";
const VFIO_DRIVER: &str = "vfio-pci";

/// A Linux host.
#[derive(Clone, Debug)]
pub struct Host {
    root: PathBuf,
}

impl Host {
    /// The host that this process runs on.
    pub fn system() -> Self {
        Self::at("/")
    }

    /// The host whose `sys`, `proc` and `dev` are under `root`. Kernel modules are loaded only
    /// when that is `/`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Whether this is the host that the process runs on, whose cards it can open.
    pub fn is_system(&self) -> bool {
        self.root == Path::new("/")
    }

    /// Every problem that keeps this process from using the function at `address`, in the order in
    /// which to fix them. `blocks` are the sizes in bytes of the hugepage allocations that it will
    /// make. This does not touch the card.
    pub fn diagnose(&self, address: PciAddress, blocks: &[usize]) -> Vec<Error> {
        let function = match self.function(address) {
            Ok(function) => function,
            Err(error) => return vec![error],
        };
        let mut errors: Vec<_> = self.setup_faults(&function).map(Error::from).collect();
        if function.is_bound_to_vfio()
            && let Some(group) = function.iommu_group()
        {
            errors.extend(self.check_container(address).err());
            errors.extend(self.claim_group(address, group).err());
        }
        let pages = self.check_hugepages(blocks, function.numa_node());
        let page = pages.as_ref().map_or(1, |source| source.size.bytes());
        let memlock = self.check_memlock(blocks.iter().map(|len| len.next_multiple_of(page)).sum());
        errors.extend([pages.err(), memlock.err()].into_iter().flatten().map(Error::from));
        errors
    }

    /// The faults that sysfs alone shows.
    pub(crate) fn setup_faults(&self, function: &Function) -> impl Iterator<Item = Fault> {
        let address = function.address();
        let no_iommu = function.iommu_group().is_none().then_some(Fault::NoIommu { address });
        let wrong_driver = match function.driver() {
            _ if function.is_bound_to_vfio() => None,
            Some(KERNEL_DRIVER) => Some(Fault::BoundToMlx5Core { address }),
            driver => Some(Fault::NotBoundToVfio { address, driver: driver.map(str::to_owned) }),
        };
        let shared_group = self.shared_group_fault(function);
        [no_iommu, function.link_type_fault(), wrong_driver, shared_group].into_iter().flatten()
    }

    /// The absolute `path`, resolved under this host's root.
    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }
}

// Attributes come and go with drivers and kernel versions, so an unreadable one counts as absent.

fn attribute(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned())
}

fn hex_attribute(path: impl AsRef<Path>) -> Option<u32> {
    u32::from_str_radix(attribute(path)?.trim_start_matches("0x"), 16).ok()
}

/// The last part of a symbolic link's target.
fn link_name(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_link(path).ok()?.file_name()?.to_str()?.to_owned())
}

/// The names in a folder, sorted.
fn entries(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|e| e.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

#[cfg(test)]
mod tests;
