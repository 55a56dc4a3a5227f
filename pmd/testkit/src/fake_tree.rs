//! A host's sysfs, procfs and /dev as plain files, so that no test sees the machine's own devices.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// The PCI vendor and device id of a ConnectX-6 Dx.
pub const CX6DX: (u16, u16) = (0x15b3, 0x101d);
/// The PCI vendor and device id of another maker's NIC.
pub const OTHER_NIC: (u16, u16) = (0x8086, 0x1572);

/// A temporary folder that stands in for `/`.
pub struct FakeTree(TempDir);

impl Default for FakeTree {
    fn default() -> Self {
        Self::new()
    }
}

impl FakeTree {
    /// One NUMA node, 1 GiB in 2 MiB pages, an unprivileged user with no memlock limit, no devices.
    pub fn new() -> Self {
        let tree = Self(TempDir::new().unwrap());
        tree.write("sys/devices/system/node/online", "0");
        tree.write("proc/self/status", "VmLck:\t       0 kB\nCapEff:\t0000000000000000");
        tree.write("dev/vfio/vfio", "");
        tree.set_hugepages("kernel/mm", 2048, 512);
        tree.set_memlock("unlimited");
        tree
    }

    /// The folder, for `Host::at`.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Writes one line to `file`, which is relative to the root.
    pub fn write(&self, file: &str, line: &str) {
        fs::write(self.with_parents(file), format!("{line}\n")).unwrap();
    }

    /// Writes a sysfs attribute of the PCI function at `address`.
    pub fn write_attribute(&self, address: &str, name: &str, line: &str) {
        self.write(&format!("sys/bus/pci/devices/{address}/{name}"), line);
    }

    /// Sets the soft `RLIMIT_MEMLOCK`, as /proc/self/limits shows it.
    pub fn set_memlock(&self, soft: &str) {
        let limits = format!(
            "Max open files  1024  4096  files\nMax locked memory  {soft}  unlimited  bytes"
        );
        self.write("proc/self/limits", &limits);
    }

    /// Sets a hugepage count. `owner` is `kernel/mm` or a NUMA node's folder.
    pub fn set_hugepages(&self, owner: &str, size_kib: usize, free: usize) {
        for name in ["nr_hugepages", "free_hugepages"] {
            let file = format!("sys/{owner}/hugepages/hugepages-{size_kib}kB/{name}");
            self.write(&file, &free.to_string());
        }
    }

    /// Adds a PCI function in an IOMMU `group`. It is bound to `driver` unless that is empty.
    pub fn add_function(&self, address: &str, id: (u16, u16), group: Option<u32>, driver: &str) {
        let folder = format!("sys/bus/pci/devices/{address}");
        self.write_attribute(address, "vendor", &format!("{:#06x}", id.0));
        self.write_attribute(address, "device", &format!("{:#06x}", id.1));
        self.write_attribute(address, "numa_node", "-1");
        self.write_attribute(address, "driver_override", "(null)");
        if let Some(group) = group {
            let group = format!("sys/kernel/iommu_groups/{group}");
            self.link(&format!("{group}/devices/{address}"), &folder);
            self.link(&format!("{folder}/iommu_group"), &group);
        }
        if !driver.is_empty() {
            self.attach(address, driver);
        }
    }

    /// Adds a PCI driver, with its `bind` and `unbind` files.
    pub fn add_driver(&self, driver: &str) {
        for name in ["bind", "unbind"] {
            self.write(&format!("sys/bus/pci/drivers/{driver}/{name}"), "");
        }
    }

    /// Binds a function that has no driver to `driver`.
    pub fn attach(&self, address: &str, driver: &str) {
        let folder = format!("sys/bus/pci/devices/{address}");
        self.add_driver(driver);
        self.link(&format!("{folder}/driver"), &format!("sys/bus/pci/drivers/{driver}"));
        if let Ok(group) = fs::read_link(self.root().join(folder).join("iommu_group"))
            && driver.contains("vfio")
        {
            self.write(&format!("dev/vfio/{}", group.file_name().unwrap().display()), "");
        }
    }

    /// Gives a function a kernel network interface.
    pub fn add_interface(&self, address: &str, name: &str, is_up: bool) {
        let flags = if is_up { "0x1003" } else { "0x1002" };
        self.write_attribute(address, &format!("net/{name}/flags"), flags);
    }

    /// Adds a process that has `open_file` open.
    pub fn add_process(&self, pid: u32, name: &str, open_file: &str) {
        self.write(&format!("proc/{pid}/comm"), name);
        symlink(open_file, self.with_parents(&format!("proc/{pid}/fd/3"))).unwrap();
    }

    fn link(&self, link: &str, target: &str) {
        symlink(self.root().join(target), self.with_parents(link)).unwrap();
    }

    fn with_parents(&self, file: &str) -> PathBuf {
        let path = self.root().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
