//! Devices

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use cxpmd::{Device, DeviceSpec, Link};

use crate::arguments::{self, Structs, field, fixed_text, growable, need, text, timeout};
use crate::error::{call, create, status};
use crate::log;

/// How long a link may take to come up.
pub const CXPMD_LINK_TRAINING_MS: c_int = 9000;
const _: () = assert!(Link::TRAINING_TIME.as_millis() == CXPMD_LINK_TRAINING_MS as u128);

/// A started card or model. Threads may share it.
pub struct cxpmd_device(pub(crate) Device);

/// A function that cxpmd_discover() found.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_found {
    /// Its PCI address, for cxpmd_open().
    name: [c_char; 32],
    reserved: u64,
}

/// What a device is, and what its firmware allows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_device_info {
    /// What messages call it, such as its PCI address.
    name: [c_char; 32],
    /// The ticks of its clock in a second, or 0 if the firmware does not say.
    clock_hz: u64,
    mac: [u8; 6],
    pci_device_id: u16,
    /// Major, minor and subminor.
    firmware: [u16; 3],
    is_virtual_function: u16,
    /// -1 if the host has only one.
    numa_node: i32,
    max_rx_queues: u32,
    max_tx_queues: u32,
    max_descriptors: u32,
    /// 0 without TSO.
    max_tso_len: u32,
    reserved: u32,
    /// 0 without LRO.
    max_lro_len: u32,
    /// The UDP ports that VXLAN can be given beside 4789.
    max_vxlan_ports: u16,
    /// Bit CXPMD_TUNNEL_* is set for each kind that the card looks into.
    tunnels: u16,
}

growable!(cxpmd_found from 40, cxpmd_device_info from 80);

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Lists the ConnectX functions on vfio-pci that this process was given: those that Kubernetes
/// names in PCIDEVICE_*, or else those that it may open. Fills up to `count`, and returns how many
/// there are. If there is none it fails, and the message says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_discover(
    found: *mut cxpmd_found,
    count: usize,
    size: usize,
) -> c_int {
    call(|| {
        log::start();
        // SAFETY: the caller gives room for that many.
        let mut found = unsafe { Structs::new(found, count, size) }?;
        let addresses = DeviceSpec::discover()?.into_iter().filter_map(|spec| spec.address());
        Ok(found.list(
            addresses.map(|it| cxpmd_found { name: fixed_text(&it.to_string()), reserved: 0 }),
        ))
    })
}

/// Opens and starts what a device string names: a card, as in "0000:3b:00.0,ip=10.0.0.1/24", or
/// the model, as in "emu,gen=64". Its threads inherit the caller's CPU affinity and signal mask,
/// so open devices before pinning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_open(name: *const c_char) -> Option<Box<cxpmd_device>> {
    create(|| {
        log::start();
        // SAFETY: the caller gives a string.
        Ok(cxpmd_device(cxpmd::open(unsafe { text(name, "name") }?)?))
    })
}

/// Stops the device, and reports what went wrong in its teardown. With -EBUSY, a port or an RDMA
/// object is still open, and the device stops when the last of those is closed.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_close(device: Option<Box<cxpmd_device>>) -> c_int {
    status(|| Ok(device.map_or(Ok(()), |device| device.0.close())?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_query_device(
    device: Option<&cxpmd_device>,
    info: *mut cxpmd_device_info,
    size: usize,
) -> c_int {
    status(|| {
        let device = &need(device, "device")?.0;
        let (limits, firmware) = (device.limits(), device.firmware_version());
        let value = cxpmd_device_info {
            name: fixed_text(device.name()),
            clock_hz: device.clock_hz().unwrap_or(0),
            mac: device.mac().0,
            pci_device_id: device.pci_device_id(),
            firmware: [firmware.major, firmware.minor, firmware.subminor],
            is_virtual_function: device.is_virtual_function().into(),
            numa_node: device.numa_node().map_or(-1, u32::cast_signed),
            max_rx_queues: field(limits.max_rx_queues),
            max_tx_queues: field(limits.max_tx_queues),
            max_descriptors: field(limits.max_descriptors),
            max_tso_len: field(limits.max_tso_len),
            reserved: 0,
            max_lro_len: field(limits.max_lro_len),
            max_vxlan_ports: limits.max_vxlan_ports as u16,
            tunnels: limits.tunnels().map(|tunnel| 1 << crate::offload::number_of(tunnel)).sum(),
        };
        // SAFETY: the caller gives room for it.
        unsafe { arguments::write(info, size, value) }
    })
}

/// Returns 1 if the link is up, and 0 if it is down. Unless `speed_mbps` is NULL, it gets the
/// speed, or 0 if there is none or the firmware does not say.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_link_is_up(
    device: Option<&cxpmd_device>,
    speed_mbps: Option<&mut MaybeUninit<u32>>,
) -> c_int {
    call(|| {
        let link = need(device, "device")?.0.link()?;
        if let Some(speed) = speed_mbps {
            speed.write(link.speed_mbps.unwrap_or(0));
        }
        Ok(link.up.into())
    })
}

/// Waits until the link is up, or fails with -ETIMEDOUT. What is sent earlier is lost.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_link_wait(device: Option<&cxpmd_device>, timeout_ms: c_int) -> c_int {
    status(|| Ok(need(device, "device")?.0.wait_for_link(timeout(timeout_ms)).map(drop)?))
}

/// Fails with -ENODEV if the card has failed. It asks nothing of the card.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_check_health(device: Option<&cxpmd_device>) -> c_int {
    status(|| Ok(need(device, "device")?.0.health()?))
}

/// Returns 1 once the kernel wants the card back, as when it is being unbound or removed. The
/// program should then close it. This is one load, so a polling loop may ask.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_is_release_requested(device: Option<&cxpmd_device>) -> c_int {
    call(|| Ok(need(device, "device")?.0.is_release_requested().into()))
}

/// Returns 1 once a model's input has ended, and every frame is in a receive queue or past it. On
/// a card it is always 0.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_is_drained(device: Option<&cxpmd_device>) -> c_int {
    call(|| Ok(need(device, "device")?.0.is_drained()?.into()))
}

/// Reads the clock of packets' timestamps. That crosses PCIe, so it is too slow for each packet.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_read_clock(
    device: Option<&cxpmd_device>,
    ticks: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    status(|| {
        need(ticks, "ticks")?.write(need(device, "device")?.0.clock_ticks()?);
        Ok(())
    })
}
