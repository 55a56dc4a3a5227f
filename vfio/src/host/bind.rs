//! Binding a function to vfio-pci and back to mlx5_core, as `dpdk-devbind.py` does.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::group::group_node;
use super::{Function, Host, KERNEL_DRIVER, VFIO_DRIVER, attribute, hex_attribute};
use crate::{Error, Fault, PciAddress, wait};

/// Loading mlx5_core probes every unbound card, and firmware may take two minutes to start.
const MODPROBE_LIMIT: Duration = Duration::from_secs(180);
const IOMMU_MODULE: &str = "vfio_iommu_type1";
/// What `driver_override` reads when it is not set.
const NO_OVERRIDE: &str = "(null)";

/// The options of [`Host::bind`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct BindOptions {
    /// Bind the function even if the host uses its network interface.
    pub force: bool,
    /// The user id to own `/dev/vfio/N`, which gives access to every device in the IOMMU group.
    pub owner: Option<u32>,
}

/// The operations with side effects in the kernel. Tests replace them, since a write to a fake
/// sysfs tree binds nothing.
pub(super) trait Kernel {
    /// Writes one line to a sysfs attribute.
    fn store(&self, attribute: &Path, value: &str) -> io::Result<()>;
    fn load_module(&self, name: &str) -> io::Result<()>;
}

impl Kernel for Host {
    fn store(&self, attribute: &Path, value: &str) -> io::Result<()> {
        let mut file = File::options().write(true).truncate(true).open(attribute)?;
        // Sysfs takes each write as a whole value.
        file.write_all(format!("{value}\n").as_bytes())
    }

    fn load_module(&self, name: &str) -> io::Result<()> {
        let failed = |why: String| io::Error::other(format!("{why}; run `sudo modprobe {name}`"));
        if !self.is_system() {
            return Err(failed(format!("{} is not this host's root", self.root.display())));
        }
        let mut modprobe = Command::new("modprobe")
            .arg(name)
            .stdin(Stdio::null())
            .spawn()
            .map_err(|cause| failed(format!("modprobe does not start: {cause}")))?;
        match wait::poll(MODPROBE_LIMIT, "modprobe is still running", || modprobe.try_wait())? {
            status if status.success() => Ok(()),
            status => Err(failed(format!("modprobe ended with {status}"))),
        }
    }
}

impl Host {
    /// Binds a function to vfio-pci, until [`Host::unbind`] or a reboot. On failure its previous
    /// driver is restored. If it is already bound to vfio-pci, only the owner changes.
    pub fn bind(&self, address: PciAddress, options: BindOptions) -> Result<Function, Error> {
        self.bind_through(self, address, options)
    }

    /// Binds a function back to mlx5_core. On failure its previous driver is restored.
    pub fn unbind(&self, address: PciAddress) -> Result<Function, Error> {
        self.unbind_through(self, address)
    }

    pub(super) fn bind_through(
        &self,
        kernel: &dyn Kernel,
        address: PciAddress,
        options: BindOptions,
    ) -> Result<Function, Error> {
        let function = self.function(address)?;
        let group = function.iommu_group().ok_or(Fault::NoIommu { address })?;
        let binder = Binder { host: self, kernel, address };
        let set_owner = || {
            let Some(owner) = options.owner else { return Ok(()) };
            let node = group_node(group);
            chown(self.path(&node), Some(owner), None)
                .map_err(|cause| Error::refused(address, format!("give away {node}"), cause))
        };
        if function.is_bound_to_vfio() {
            set_owner()?;
        } else {
            self.check_no_vfs(address)?;
            if !options.force {
                self.check_interfaces_idle(&function)?;
            }
            binder.undoing_on_failure(|| {
                binder.bind_to(Some(VFIO_DRIVER), VFIO_DRIVER)?;
                set_owner()
            })?;
        }
        // vfio_iommu_type1 is only a soft dependency of vfio-pci, which not every modprobe loads.
        if self.check_container(address).is_err()
            && let Err(cause) = kernel.load_module(IOMMU_MODULE)
        {
            tracing::warn!("cannot load {IOMMU_MODULE}: {cause}");
        }
        for fault in
            function.link_type_fault().into_iter().chain(self.shared_group_fault(&function))
        {
            tracing::warn!("{fault}");
        }
        self.function(address)
    }

    pub(super) fn unbind_through(
        &self,
        kernel: &dyn Kernel,
        address: PciAddress,
    ) -> Result<Function, Error> {
        let function = self.function(address)?;
        if function.driver() == Some(KERNEL_DRIVER) {
            return Ok(function);
        }
        // An unbind blocks, unkillably, while any process has the function open. Opening the VFIO
        // group here proves that none has, and keeps others from opening it meanwhile.
        let group = function.iommu_group().filter(|_| function.is_bound_to_vfio());
        let _claim = match group.map(|group| self.claim_group(address, group)).transpose() {
            Err(Error::Fault(Fault::NoPermission { .. })) => Err(Fault::NotRoot { address }.into()),
            claim => claim,
        }?;
        let binder = Binder { host: self, kernel, address };
        binder.undoing_on_failure(|| binder.bind_to(Some(KERNEL_DRIVER), ""))?;
        self.function(address)
    }

    fn check_no_vfs(&self, address: PciAddress) -> Result<(), Fault> {
        let count = attribute(self.device_folder(address).join("sriov_numvfs"));
        match count.and_then(|count| count.parse().ok()) {
            None | Some(0) => Ok(()),
            Some(count) => Err(Fault::LiveVfs { address, count }),
        }
    }

    fn check_interfaces_idle(&self, function: &Function) -> Result<(), Fault> {
        let address = function.address();
        let net = self.device_folder(address).join("net");
        // The folder exists while the function has an interface, but lists only this namespace's.
        if net.exists() && function.interfaces().is_empty() {
            return Err(Fault::InterfaceHidden { address });
        }
        for interface in function.interfaces() {
            let flags = hex_attribute(net.join(interface).join("flags"));
            let is_up = flags.is_none_or(|flags| flags & libc::IFF_UP as u32 != 0);
            let has_route = self.has_route(interface);
            if is_up || has_route {
                let interface = interface.clone();
                return Err(Fault::InterfaceActive { address, interface, has_route });
            }
        }
        Ok(())
    }

    fn has_route(&self, interface: &str) -> bool {
        let table = |file| attribute(self.path(file)).unwrap_or_default();
        let name = Some(interface);
        table("/proc/net/route").lines().any(|route| route.split_whitespace().next() == name)
            || table("/proc/net/ipv6_route").lines().any(|r| r.split_whitespace().last() == name)
    }
}

/// Changes the driver of one function.
struct Binder<'a> {
    host: &'a Host,
    kernel: &'a dyn Kernel,
    address: PciAddress,
}

impl Binder<'_> {
    fn undoing_on_failure(&self, change: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let state = || (self.host.driver_of(self.address), self.driver_override());
        let before = state();
        change().inspect_err(|_| {
            if state() != before
                && let Err(error) = self.bind_to(before.0.as_deref(), &before.1)
            {
                tracing::warn!("the function is not back as it was: {error}");
            }
        })
    }

    /// Sets the function's `driver_override` (empty clears it), and binds it to `driver` or to
    /// none.
    fn bind_to(&self, driver: Option<&str>, driver_override: &str) -> Result<(), Error> {
        let Self { host, kernel, address } = *self;
        let name = address.to_string();
        self.store(&self.override_file(), driver_override, "set its driver_override")?;
        if let Some(driver) = driver
            && !self.driver_folder(driver).exists()
        {
            kernel
                .load_module(driver)
                .map_err(|cause| Error::refused(address, format!("load {driver}"), cause))?;
        }
        // Read after loading the module, which binds any unbound function that it matches.
        let current = host.driver_of(address);
        if current.as_deref() == driver {
            return Ok(());
        }
        if let Some(current) = current {
            let unbind = self.driver_folder(&current).join("unbind");
            self.store(&unbind, &name, &format!("take it from {current}"))?;
        }
        let Some(driver) = driver else { return Ok(()) };
        let action = format!("bind it to {driver} (`sudo dmesg` may say why)");
        self.store(&self.driver_folder(driver).join("bind"), &name, &action)?;
        if host.driver_of(address).as_deref() != Some(driver) {
            let cause = io::Error::other("the driver did not take the function");
            return Err(Error::refused(address, action, cause));
        }
        Ok(())
    }

    fn store(&self, attribute: &Path, value: &str, action: &str) -> Result<(), Error> {
        self.kernel.store(attribute, value).map_err(|cause| match cause.raw_os_error() {
            Some(libc::EACCES) => Fault::NotRoot { address: self.address }.into(),
            _ => Error::refused(self.address, action, cause),
        })
    }

    fn driver_override(&self) -> String {
        attribute(self.override_file()).filter(|name| name != NO_OVERRIDE).unwrap_or_default()
    }

    fn override_file(&self) -> PathBuf {
        self.host.device_folder(self.address).join("driver_override")
    }

    fn driver_folder(&self, driver: &str) -> PathBuf {
        self.host.path("/sys/bus/pci/drivers").join(driver)
    }
}
