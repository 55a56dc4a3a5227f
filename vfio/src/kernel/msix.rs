//! MSI-X vectors, which vfio-pci delivers to eventfds. vfio-ioctls can neither enable a vector
//! without an eventfd nor change a single one.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use vfio_bindings::bindings::vfio::{
    VFIO_BASE, VFIO_IRQ_INFO_EVENTFD, VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD,
    VFIO_PCI_MSIX_IRQ_INDEX, VFIO_TYPE, vfio_irq_info as IrqInfo, vfio_irq_set as IrqSet,
};

const VFIO_DEVICE_GET_IRQ_INFO: libc::Ioctl = libc::_IO(VFIO_TYPE as u32, VFIO_BASE + 9);
const VFIO_DEVICE_SET_IRQS: libc::Ioctl = libc::_IO(VFIO_TYPE as u32, VFIO_BASE + 10);
const NO_EVENTFD: RawFd = -1;

/// Enables up to `wanted` vectors, and returns how many. Closing the device disables them.
pub(super) fn enable(device: &File, wanted: u16) -> io::Result<u16> {
    let argsz = size_of::<IrqInfo>() as u32;
    let mut info = IrqInfo { argsz, index: VFIO_PCI_MSIX_IRQ_INDEX, ..IrqInfo::default() };
    // SAFETY: the kernel writes at most `argsz` bytes.
    if unsafe { libc::ioctl(device.as_raw_fd(), VFIO_DEVICE_GET_IRQ_INFO, &raw mut info) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let offered = if info.flags & VFIO_IRQ_INFO_EVENTFD == 0 { 0 } else { info.count };
    negotiate(offered.min(wanted.into()) as u16, |count| {
        set_irqs(device, VFIO_PCI_MSIX_IRQ_INDEX, 0, &vec![NO_EVENTFD; count.into()])
    })
}

/// A kernel that is short of vectors enables none, and answers with how many it could.
fn negotiate(mut count: u16, try_enable: impl Fn(u16) -> io::Result<u32>) -> io::Result<u16> {
    while count > 0 {
        match try_enable(count)? {
            0 => return Ok(count),
            fewer => count = fewer.min(u32::from(count) - 1) as u16,
        }
    }
    Err(io::Error::new(io::ErrorKind::Unsupported, "the function has no vector"))
}

pub(super) fn route(device: &File, vector: u16, eventfd: Option<BorrowedFd<'_>>) -> io::Result<()> {
    set_irqs(
        device,
        VFIO_PCI_MSIX_IRQ_INDEX,
        vector,
        &[eventfd.map_or(NO_EVENTFD, |fd| fd.as_raw_fd())],
    )
    .map(drop)
}

/// Gives the interrupts of one kind, from `start`, these eventfds, and returns the kernel's answer.
pub(super) fn set_irqs(
    device: &File,
    index: u32,
    start: u16,
    eventfds: &[RawFd],
) -> io::Result<u32> {
    const _: () = assert!(size_of::<IrqSet>() == size_of::<[u32; 5]>());
    let argsz = (size_of::<IrqSet>() + size_of_val(eventfds)) as u32;
    let flags = VFIO_IRQ_SET_DATA_EVENTFD | VFIO_IRQ_SET_ACTION_TRIGGER;
    let mut set = vec![argsz, flags, index, start.into(), eventfds.len() as u32];
    set.extend(eventfds.iter().map(|fd| fd.cast_unsigned()));
    // SAFETY: the kernel reads `argsz` bytes, which is the size of `set`.
    let answer = unsafe { libc::ioctl(device.as_raw_fd(), VFIO_DEVICE_SET_IRQS, set.as_ptr()) };
    answer.try_into().map_err(|_| io::Error::last_os_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_is_short_of_vectors_is_asked_for_fewer() {
        let with = |free: u32| move |count: u16| Ok(if u32::from(count) > free { free } else { 0 });
        assert_eq!(negotiate(33, with(100)).unwrap(), 33);
        assert_eq!(negotiate(33, with(5)).unwrap(), 5);
        assert_eq!(negotiate(0, with(5)).unwrap_err().kind(), io::ErrorKind::Unsupported);
        assert!(negotiate(33, |_| Ok(40)).is_err());
    }
}
