//! The system calls that std and vfio-ioctls lack, or whose errors vfio-ioctls discards.

use std::ffi::CString;
use std::fs::File;
use std::mem::{MaybeUninit, offset_of};
use std::ops::{Range, RangeInclusive};
use std::os::fd::AsRawFd;
use std::{io, ptr};

use vfio_bindings::bindings::vfio::{
    VFIO_BASE, VFIO_DMA_MAP_FLAG_READ, VFIO_DMA_MAP_FLAG_WRITE, VFIO_IOMMU_INFO_CAPS,
    VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE, VFIO_TYPE, VFIO_TYPE1v2_IOMMU,
    vfio_info_cap_header as CapHeader, vfio_iommu_type1_dma_map as DmaMap,
    vfio_iommu_type1_info as IommuInfo, vfio_iommu_type1_info_cap_iova_range as RangesCap,
    vfio_iova_range as IovaRange,
};
use vfio_ioctls::VfioContainer;

const VFIO_CHECK_EXTENSION: libc::Ioctl = libc::_IO(VFIO_TYPE as u32, VFIO_BASE + 1);
const VFIO_DEVICE_RESET: libc::Ioctl = libc::_IO(VFIO_TYPE as u32, VFIO_BASE + 11);
const VFIO_IOMMU_GET_INFO: libc::Ioctl = libc::_IO(VFIO_TYPE as u32, VFIO_BASE + 12);
const VFIO_IOMMU_MAP_DMA: libc::Ioctl = libc::_IO(VFIO_TYPE as u32, VFIO_BASE + 13);

/// For a kernel that does not report ranges (before 5.4): 39 bits, less x86's MSI window.
const FALLBACK_RANGES: [RangeInclusive<u64>; 2] = [0..=0xfedf_ffff, 0xfef0_0000..=(1 << 39) - 1];

/// Room for the strings of one entry of the user database.
const PASSWD_STRINGS_LEN: usize = 64 << 10;

fn check(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Whether the container lacks the type-1 IOMMU backend, as when vfio_iommu_type1 is not loaded.
pub(crate) fn lacks_iommu_driver(container: &File) -> bool {
    let extension = libc::c_ulong::from(VFIO_TYPE1v2_IOMMU);
    // SAFETY: the request takes a number, not a pointer.
    unsafe { libc::ioctl(container.as_raw_fd(), VFIO_CHECK_EXTENSION, extension) == 0 }
}

pub(super) fn reset_device(device: &File) -> io::Result<()> {
    // SAFETY: the request takes no argument.
    check(unsafe { libc::ioctl(device.as_raw_fd(), VFIO_DEVICE_RESET) })
}

/// Pins the process's `pages` and maps them at `iova`. vfio-ioctls makes only writable maps.
///
/// # Safety
///
/// The device's accesses to the pages are sound until they are unmapped.
pub(super) unsafe fn map_dma(
    container: &VfioContainer,
    iova: u64,
    pages: Range<u64>,
    is_writable: bool,
) -> io::Result<()> {
    let map = DmaMap {
        argsz: size_of::<DmaMap>() as u32,
        flags: VFIO_DMA_MAP_FLAG_READ | if is_writable { VFIO_DMA_MAP_FLAG_WRITE } else { 0 },
        vaddr: pages.start,
        iova,
        size: pages.end - pages.start,
    };
    // SAFETY: the kernel only reads `map`, and the caller answers for the pages.
    check(unsafe { libc::ioctl(container.as_raw_fd(), VFIO_IOMMU_MAP_DMA, &raw const map) })
}

/// The IOVA ranges that the container's IOMMU can map.
pub(super) fn iova_ranges(container: &VfioContainer) -> io::Result<Vec<RangeInclusive<u64>>> {
    query_ranges(|info| {
        // SAFETY: the kernel writes at most `argsz` bytes, which is the length of `info`.
        check(unsafe { libc::ioctl(container.as_raw_fd(), VFIO_IOMMU_GET_INFO, info.as_mut_ptr()) })
    })
}

fn query_ranges(
    get_info: impl Fn(&mut [u8]) -> io::Result<()>,
) -> io::Result<Vec<RangeInclusive<u64>>> {
    let ask = |len: u32| {
        let mut info = vec![0; (len as usize).max(size_of::<IommuInfo>())];
        info[offset_of!(IommuInfo, argsz)..][..size_of::<u32>()]
            .copy_from_slice(&len.to_ne_bytes());
        get_info(&mut info).map(|()| info)
    };
    let malformed = || io::Error::new(io::ErrorKind::InvalidData, "its reply is malformed");
    // The first call only learns the size of the full reply, from `argsz`.
    let header = ask(size_of::<IommuInfo>() as u32)?;
    let len = bytes_at(&header, offset_of!(IommuInfo, argsz)).ok_or_else(malformed)?;
    parse_ranges(&ask(u32::from_ne_bytes(len))?).ok_or_else(malformed)
}

/// Capabilities need not be aligned, so fields are copied out.
fn bytes_at<const N: usize>(info: &[u8], offset: usize) -> Option<[u8; N]> {
    info.get(offset..)?.first_chunk().copied()
}

fn parse_ranges(info: &[u8]) -> Option<Vec<RangeInclusive<u64>>> {
    let word = |offset| bytes_at(info, offset).map(u32::from_ne_bytes);
    let address = |offset| bytes_at(info, offset).map(u64::from_ne_bytes);
    if word(offset_of!(IommuInfo, flags))? & VFIO_IOMMU_INFO_CAPS == 0 {
        return Some(FALLBACK_RANGES.into());
    }
    let mut cap = word(offset_of!(IommuInfo, cap_offset))? as usize;
    loop {
        let id = u16::from_ne_bytes(bytes_at(info, cap + offset_of!(CapHeader, id))?);
        if cap != 0 && u32::from(id) == VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE {
            break;
        }
        match word(cap + offset_of!(CapHeader, next))? as usize {
            // The flag promises capabilities but their offset is 0: the buffer was too short.
            _ if cap == 0 => return None,
            0 => return Some(FALLBACK_RANGES.into()),
            next if next > cap => cap = next,
            _ => return None,
        }
    }
    let range = |index: u32| {
        let at = cap + offset_of!(RangesCap, iova_ranges) + index as usize * size_of::<IovaRange>();
        Some(
            address(at + offset_of!(IovaRange, start))?..=address(at + offset_of!(IovaRange, end))?,
        )
    };
    (0..word(cap + offset_of!(RangesCap, nr_iovas))?).map(range).collect()
}

/// The id of the user with this name or number, for
/// [`BindOptions::owner`](crate::BindOptions::owner).
pub fn user_id(user: &str) -> io::Result<u32> {
    let name = CString::new(user)?;
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; PASSWD_STRINGS_LEN];
    let mut found = ptr::null_mut();
    // SAFETY: each pointer is valid for its type, and `strings` for the length given. `found` is
    // left null or set to `entry`, which is then filled in.
    let (status, id) = unsafe {
        let (buffer, len) = (strings.as_mut_ptr(), strings.len());
        let status = libc::getpwnam_r(name.as_ptr(), entry.as_mut_ptr(), buffer, len, &mut found);
        (status, found.as_ref().map(|entry| entry.pw_uid))
    };
    // To chown, the largest number means "leave the owner as it is".
    id.or_else(|| user.parse().ok().filter(|&id| id != u32::MAX)).ok_or_else(|| match status {
        0 | libc::ENOENT => io::Error::new(io::ErrorKind::NotFound, "no such user"),
        errno => io::Error::from_raw_os_error(errno),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reply in the layout of linux/vfio.h: the count of free maps, which is 12 bytes long and
    /// was not padded before Linux 6.6, then two ranges.
    fn reply() -> Vec<u8> {
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let id = |id: u16| [id.to_ne_bytes(), 1u16.to_ne_bytes()].concat();
        let ranges = [0, 0xfedf_ffff, 0xfef0_0000, (1u64 << 48) - 1].map(u64::to_ne_bytes).concat();
        [words(&[84, 3, 0, 0, 24, 0]), id(3), words(&[36, 65535]), id(1), words(&[0, 2, 0]), ranges]
            .concat()
    }

    /// Like the kernel, gives a short buffer the header alone, with no capability offset.
    fn query(reply: &[u8]) -> io::Result<Vec<RangeInclusive<u64>>> {
        query_ranges(|info| {
            assert_eq!(info[..4], (info.len() as u32).to_ne_bytes(), "argsz");
            let len = if info.len() < reply.len() { 16 } else { reply.len() };
            info[..len].copy_from_slice(&reply[..len]);
            Ok(())
        })
    }

    fn reply_with(offset: usize, word: u32) -> Vec<u8> {
        let mut reply = reply();
        reply[offset..offset + 4].copy_from_slice(&word.to_ne_bytes());
        reply
    }

    #[test]
    fn ranges_are_found_behind_other_capabilities() {
        assert_eq!(query(&reply()).unwrap(), [0..=0xfedf_ffff, 0xfef0_0000..=(1 << 48) - 1]);
    }

    #[test]
    fn a_kernel_that_reports_no_ranges_gets_the_fallback() {
        let (no_capabilities, chain_ends_early) = (reply_with(4, 1), reply_with(28, 0));
        assert_eq!(query(&no_capabilities).unwrap(), FALLBACK_RANGES);
        assert_eq!(query(&chain_ends_early).unwrap(), FALLBACK_RANGES);
    }

    #[test]
    fn a_malformed_reply_is_an_error() {
        // No first capability, one past the end, a loop, and more ranges than fit.
        for (offset, word) in [(16, 0), (16, 4000), (28, 24), (44, u32::MAX)] {
            let error = query(&reply_with(offset, word)).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{word} at {offset}");
        }
    }

    #[test]
    fn users_are_known_by_name_or_number() {
        assert_eq!(user_id("root").unwrap(), 0);
        assert_eq!(user_id("54321").unwrap(), 54321);
        for bad in ["no such user", "", "4294967295", "a\0b"] {
            assert!(user_id(bad).is_err(), "{bad:?}");
        }
    }
}
