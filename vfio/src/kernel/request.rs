//! The kernel's request to have the function back. Whoever unbinds or removes a function on
//! vfio-pci signals this eventfd, and then waits until the function is closed.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{EventfdFlags, eventfd};
use vfio_bindings::bindings::vfio::VFIO_PCI_REQ_IRQ_INDEX;

use super::msix::set_irqs;

pub(super) struct ReleaseRequests(OwnedFd);

impl ReleaseRequests {
    pub fn listen(device: &File) -> io::Result<Self> {
        let eventfd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        set_irqs(device, VFIO_PCI_REQ_IRQ_INDEX, 0, &[eventfd.as_raw_fd()])?;
        Ok(Self(eventfd))
    }

    /// Whether one has come since the last call.
    pub fn take(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; size_of::<u64>()]).is_ok()
    }
}
