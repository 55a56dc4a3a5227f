//! Refuses the memory that Linux would refuse to pin for a card, so that an application finds out
//! on the model.

use std::fs;
use std::ops::Range;

use cxpmd_mem::Region;
use cxpmd_vfio::Fault;

/// Faults the pages of an application's memory in, as pinning does.
pub(super) fn check(region: &Region) -> Result<(), Fault> {
    let is_refused = region.is_applications()
        && (region.is_writable() && has_shared_file_on_disk(&region.pages())
            || region.populate().is_err() && can_populate());
    if is_refused { Err(Fault::cannot_pin(region)) } else { Ok(()) }
}

/// A kernel that is too old fails in the same way as memory that is mapped without the right.
fn can_populate() -> bool {
    Region::sparse(1).is_ok_and(|page| page.populate().is_ok())
}

/// Since 6.5, Linux refuses a long-term writable pin of pages that a file system writes back.
fn has_shared_file_on_disk(pages: &Range<u64>) -> bool {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().any(|line| {
        let [range, rights, _, device, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            return false;
        };
        let bounds = range.split('-').filter_map(|bound| u64::from_str_radix(bound, 16).ok());
        rights.ends_with('s')
            && matches!(bounds.collect::<Vec<_>>()[..], [start, end] if start < pages.end && pages.start < end)
            && is_on_disk(device, path.trim_start())
    })
}

/// A major number of 0 is that of memory, but also of file systems such as NFS and Btrfs.
fn is_on_disk(device: &str, path: &str) -> bool {
    let in_memory = [libc::TMPFS_MAGIC, libc::HUGETLBFS_MAGIC];
    !device.starts_with("00:")
        || rustix::fs::statfs(path).is_ok_and(|system| !in_memory.contains(&system.f_type))
}
