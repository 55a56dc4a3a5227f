//! `fi_getinfo`, and reading an `fi_info`.

use std::ffi::{CStr, c_char};
use std::ptr::null;

use super::{or_zeros, status};
use crate::abi::*;
use crate::device::Card;
use crate::error::{Errno, Result, refuse};
use crate::name;
use crate::offer::{self, Attributes, NAME};
use crate::settings::Settings;

/// Before this version, `mr_mode` and error entries had other meanings.
const OLDEST_API: u32 = version(1, 5);

pub fn settings() -> Result<Settings> {
    Settings::read(|name| std::env::var_os(name)).or_else(|why| refuse(FI_EINVAL, why))
}

/// # Safety
///
/// `info` and its parts are null or may be read.
pub unsafe fn attributes(info: *const fi_info) -> Attributes {
    // SAFETY: the caller's promise.
    unsafe {
        let info = or_zeros(info);
        let (tx, rx) = (or_zeros(info.tx_attr), or_zeros(info.rx_attr));
        Attributes { info, tx, rx, ep: or_zeros(info.ep_attr), domain: or_zeros(info.domain_attr) }
    }
}

/// What the provider grants for `hints`, or why it cannot meet them.
///
/// # Safety
///
/// As for [`attributes`]. The names and addresses in it are valid too.
pub unsafe fn meet(hints: *const fi_info) -> Result<Attributes, String> {
    // SAFETY: the caller's promise.
    let (asked, blank) = unsafe { (attributes(hints), attributes(null())) };
    // SAFETY: as above.
    let fabric = unsafe { or_zeros(asked.info.fabric_attr) };
    for name in [fabric.name, asked.domain.name].into_iter().filter(|name| !name.is_null()) {
        // SAFETY: as above.
        let name = unsafe { CStr::from_ptr(name) };
        if name != NAME {
            return Err(format!("no fabric or domain is named {name:?}"));
        }
    }
    if !asked.info.src_addr.is_null() {
        return Err("an endpoint's address cannot be chosen".into());
    }
    let mut granted = offer::meet((!hints.is_null()).then_some(&asked), blank)?;
    let fi_info { dest_addr, dest_addrlen, .. } = asked.info;
    if !dest_addr.is_null() {
        // SAFETY: as above.
        let address = unsafe { std::slice::from_raw_parts(dest_addr.cast(), dest_addrlen) };
        name::decode(address).map_err(|why| format!("dest_addr: {why}"))?;
        (granted.info.dest_addr, granted.info.dest_addrlen) = (dest_addr, dest_addrlen);
    }
    Ok(granted)
}

/// A copy that `fi_freeinfo` can free, followed by zeros for the fields of later versions.
fn allocate<T>(value: T) -> *mut T {
    // SAFETY: `calloc` takes any size, and aligns for any of libfabric's structures.
    unsafe {
        let copy = libc::calloc(1, size_of::<T>() + SPARE_BYTES).cast::<T>();
        if copy.is_null() {
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<T>());
        }
        copy.write(value);
        copy
    }
}

pub unsafe extern "C" fn getinfo(
    api: u32,
    node: *const c_char,
    service: *const c_char,
    _flags: u64,
    hints: *const fi_info,
    out: *mut *mut fi_info,
) -> i32 {
    // Programs try several sets of hints, so a refusal is no warning.
    let no_match = |why: String| {
        tracing::info!("fi_getinfo: {why}");
        Errno(FI_ENODATA)
    };
    status(|| {
        // MPICH lists the providers with no version and no hints.
        if api < OLDEST_API && !hints.is_null() {
            return Err(no_match("API versions before 1.5 are not supported".into()));
        } else if !node.is_null() || !service.is_null() {
            return Err(no_match("a node or service names no endpoint; use fi_getname".into()));
        }
        // SAFETY: the contract.
        let Attributes { mut info, tx, rx, ep, mut domain } =
            unsafe { meet(hints) }.map_err(no_match)?;
        Card::check_any(&settings()?).map_err(|error| no_match(error.to_string()))?;
        // SAFETY: `meet` has checked that `dest_addr` is a whole name, and `out` is the contract's.
        unsafe {
            if !info.dest_addr.is_null() {
                info.dest_addr = allocate(info.dest_addr.cast::<[u8; name::BYTES]>().read()).cast();
            }
            domain.name = libc::strdup(NAME.as_ptr());
            // libfabric adds the provider's name and the versions.
            let fabric = fi_fabric_attr { name: libc::strdup(NAME.as_ptr()), ..or_zeros(null()) };
            out.write(allocate(fi_info {
                tx_attr: allocate(tx),
                rx_attr: allocate(rx),
                ep_attr: allocate(ep),
                domain_attr: allocate(domain),
                fabric_attr: allocate(fabric),
                ..info
            }));
        }
        Ok(())
    })
}
