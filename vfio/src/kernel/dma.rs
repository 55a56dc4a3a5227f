//! IOMMU mappings, and the memory that they keep alive.

use std::collections::BTreeMap;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use cxpmd_mem::{IovaSpace, Region, whole_pages};
use vfio_ioctls::{VfioContainer, VfioError};

use super::{lock, syscalls};
use crate::{Error, Fault, Host, PciAddress};

/// The kernel's two calls, so that tests can make them fail.
pub(super) trait Iommu: Send + Sync {
    /// # Safety
    ///
    /// As for [`syscalls::map_dma`].
    unsafe fn map(&self, iova: u64, pages: Range<u64>, is_writable: bool) -> io::Result<()>;

    fn unmap(&self, iovas: Range<u64>) -> io::Result<()>;
}

impl Iommu for VfioContainer {
    unsafe fn map(&self, iova: u64, pages: Range<u64>, is_writable: bool) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { syscalls::map_dma(self, iova, pages, is_writable) }
    }

    fn unmap(&self, iovas: Range<u64>) -> io::Result<()> {
        let unmapped = self.vfio_dma_unmap(iovas.start, (iovas.end - iovas.start) as usize);
        unmapped.map_err(|error| match error {
            VfioError::IommuDmaUnmap(errno) => errno.into(),
            other => io::Error::other(other),
        })
    }
}

/// An IOVA space, which the functions of one IOMMU group share.
pub(super) struct Domain {
    iommu: Arc<dyn Iommu>,
    free: Mutex<IovaSpace>,
}

impl Domain {
    pub(super) fn new(iommu: Arc<dyn Iommu>, free: IovaSpace) -> Self {
        Self { iommu, free: Mutex::new(free) }
    }
}

struct Map {
    len: usize,
    /// `None` once it has been revoked. It is leaked unless its unmap succeeds.
    region: Option<ManuallyDrop<Arc<Region>>>,
}

/// One function's DMA mappings, by the IOVA of their first byte.
pub(super) struct DmaMaps {
    address: PciAddress,
    host: Host,
    domain: Arc<Domain>,
    maps: Mutex<BTreeMap<u64, Map>>,
}

impl DmaMaps {
    pub(super) fn new(address: PciAddress, host: Host, domain: Arc<Domain>) -> Self {
        Self { address, host, domain, maps: Mutex::default() }
    }

    pub(super) fn map(&self, region: &Arc<Region>) -> Result<u64, Error> {
        let len = region.len();
        let iova = lock(&self.domain.free).allocate_for(region)?;
        let (first_page, iommu) = (whole_pages(iova, len).start, &self.domain.iommu);
        // SAFETY: the region's maker answers for the device's accesses to its bytes, memory keys
        // keep the device from the rest of the pages, and the region is kept until it is unmapped.
        if let Err(cause) = unsafe { iommu.map(first_page, region.pages(), region.is_writable()) } {
            // The kernel undoes a map that fails halfway.
            lock(&self.domain.free).release_for(iova, len);
            return Err(self.explain_map_failure(region, cause));
        }
        let region = Some(ManuallyDrop::new(Arc::clone(region)));
        lock(&self.maps).insert(iova, Map { len, region });
        Ok(iova)
    }

    pub(super) fn revoke(&self, iova: u64) -> Result<(), Error> {
        let mut map = self.take(iova)?;
        let revoked = self.unpin(iova, &mut map);
        lock(&self.maps).insert(iova, map);
        revoked
    }

    pub(super) fn unmap(&self, iova: u64) -> Result<(), Error> {
        self.release(iova, self.take(iova)?)
    }

    /// Tries to unmap every region, and returns the errors.
    pub(super) fn unmap_all(&self) -> Vec<Error> {
        let maps = mem::take(&mut *lock(&self.maps));
        maps.into_iter().filter_map(|(iova, map)| self.release(iova, map).err()).collect()
    }

    fn take(&self, iova: u64) -> Result<Map, Error> {
        lock(&self.maps).remove(&iova).ok_or_else(|| {
            self.unmap_failure(iova, io::Error::new(io::ErrorKind::NotFound, "no map starts there"))
        })
    }

    /// On failure the device may still reach the memory, so it and its IOVAs are leaked.
    fn release(&self, iova: u64, mut map: Map) -> Result<(), Error> {
        self.unpin(iova, &mut map)?;
        lock(&self.domain.free).release_for(iova, map.len);
        Ok(())
    }

    fn unpin(&self, iova: u64, map: &mut Map) -> Result<(), Error> {
        if map.region.is_some() {
            let unmapped = self.domain.iommu.unmap(whole_pages(iova, map.len));
            unmapped.map_err(|cause| self.unmap_failure(iova, cause))?;
            drop(map.region.take().map(ManuallyDrop::into_inner));
        }
        Ok(())
    }

    fn explain_map_failure(&self, region: &Region, cause: io::Error) -> Error {
        let pages = region.pages();
        let len = (pages.end - pages.start) as usize;
        let fault = match cause.raw_os_error() {
            Some(libc::ENOMEM) => self.host.check_memlock(len).err(),
            Some(libc::ENOSPC) => Some(Fault::TooManyDmaMaps),
            // The second is for DAX.
            Some(libc::EFAULT | libc::EOPNOTSUPP) => Some(Fault::cannot_pin(region)),
            _ => None,
        };
        let unexplained =
            || Error::refused(self.address, format!("map {len} bytes for DMA"), cause);
        fault.map_or_else(unexplained, Error::from)
    }

    fn unmap_failure(&self, iova: u64, cause: io::Error) -> Error {
        Error::refused(self.address, format!("unmap DMA memory at {iova:#x}"), cause)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI32, Ordering};

    use cxpmd_testkit::fake_tree::FakeTree;

    use super::*;

    const MIB: usize = 1 << 20;
    const FIRST_IOVA: u64 = 4 << 30;

    /// Keeps the pages of each map and whether it is writable, or fails with `errno` if that is set.
    #[derive(Default)]
    struct FakeIommu {
        maps: Mutex<BTreeMap<u64, (Range<u64>, bool)>>,
        errno: AtomicI32,
    }

    impl FakeIommu {
        fn outcome(&self) -> io::Result<()> {
            match self.errno.load(Ordering::Relaxed) {
                0 => Ok(()),
                errno => Err(io::Error::from_raw_os_error(errno)),
            }
        }
    }

    impl Iommu for FakeIommu {
        unsafe fn map(&self, iova: u64, pages: Range<u64>, is_writable: bool) -> io::Result<()> {
            self.outcome()?;
            assert_eq!(lock(&self.maps).insert(iova, (pages, is_writable)), None);
            Ok(())
        }

        fn unmap(&self, iovas: Range<u64>) -> io::Result<()> {
            self.outcome()?;
            assert_eq!(lock(&self.maps).remove(&iovas.start).unwrap().0.count(), iovas.count());
            Ok(())
        }
    }

    /// Two functions of one group, and a region of 4 MiB.
    fn group(tree: &FakeTree) -> (Arc<FakeIommu>, [DmaMaps; 2], Arc<Region>) {
        let iommu = Arc::new(FakeIommu::default());
        let domain = Arc::new(Domain::new(iommu.clone(), IovaSpace::new([0..=(1 << 39) - 1])));
        let functions = ["3b:00.0", "3b:00.1"]
            .map(|name| DmaMaps::new(name.parse().unwrap(), Host::at(tree.root()), domain.clone()));
        (iommu, functions, Arc::new(Region::sparse(4 * MIB).unwrap()))
    }

    #[test]
    fn two_functions_map_one_region_and_each_unmaps_only_its_own() {
        let (iommu, [first, second], region) = group(&FakeTree::new());
        let iovas = [first.map(&region).unwrap(), second.map(&region).unwrap()];
        assert_eq!(iovas, [FIRST_IOVA, FIRST_IOVA + (4 << 20)]);
        assert_eq!(lock(&iommu.maps)[&iovas[1]], (region.pages(), true));
        assert!(first.unmap(iovas[1]).is_err());
        assert!(first.unmap_all().is_empty());
        assert_eq!(lock(&iommu.maps).keys().collect::<Vec<_>>(), [&iovas[1]]);
        assert_eq!(Arc::strong_count(&region), 2);
        second.unmap(iovas[1]).unwrap();
        assert_eq!(Arc::strong_count(&region), 1);
        assert_eq!(second.map(&region).unwrap(), iovas[0]);
    }

    #[test]
    fn memory_that_is_not_known_to_be_unmapped_is_never_freed_nor_its_addresses_reused() {
        let (iommu, [function, _], region) = group(&FakeTree::new());
        let iova = function.map(&region).unwrap();
        iommu.errno.store(libc::EINVAL, Ordering::Relaxed);
        assert!(function.unmap(iova).is_err());
        iommu.errno.store(0, Ordering::Relaxed);
        assert_ne!(function.map(&region).unwrap(), iova);
        drop(function);
        assert_eq!(Arc::strong_count(&region), 3);
    }

    #[test]
    fn a_revoked_map_lets_go_of_its_memory_and_keeps_its_addresses() {
        let (iommu, [function, _], whole) = group(&FakeTree::new());
        let page = cxpmd_mem::base_page_size();
        let start = std::ptr::NonNull::new(whole.as_ptr().wrapping_add(page - 1)).unwrap();
        // SAFETY: it lies in `whole`, and is never accessed.
        let region = Arc::new(unsafe { Region::of_application(start, 2, false, whole.clone()) });
        let (iova, first_page) = (function.map(&region).unwrap(), whole.pages().start);
        let page = page as u64;
        assert_eq!(iova, FIRST_IOVA + page - 1);
        assert_eq!(lock(&iommu.maps)[&FIRST_IOVA], (first_page..first_page + 2 * page, false));
        iommu.errno.store(libc::EINVAL, Ordering::Relaxed);
        assert!(function.revoke(iova).is_err());
        assert_eq!(Arc::strong_count(&region), 2);
        iommu.errno.store(0, Ordering::Relaxed);
        function.revoke(iova).unwrap();
        assert_eq!((Arc::strong_count(&region), lock(&iommu.maps).len()), (1, 0));
        assert_eq!(function.map(&region).unwrap(), iova + 2 * page);
        function.unmap(iova).unwrap();
        assert_eq!(function.map(&region).unwrap(), iova);
    }

    #[test]
    fn the_limit_on_maps_and_memory_that_cannot_be_pinned_are_named() {
        let (iommu, [function, _], region) = group(&FakeTree::new());
        for (errno, cure) in [(libc::ENOSPC, "dma_entry_limit"), (libc::EFAULT, "read-only")] {
            iommu.errno.store(errno, Ordering::Relaxed);
            let error = function.map(&region).unwrap_err().to_string();
            assert!(error.contains(cure), "{error}");
        }
    }

    #[test]
    fn the_memlock_limit_is_blamed_only_when_it_is_the_cause() {
        let tree = FakeTree::new();
        let (iommu, [function, _], region) = group(&tree);
        iommu.errno.store(libc::ENOMEM, Ordering::Relaxed);
        assert!(matches!(function.map(&region), Err(Error::Refused { .. })));
        tree.set_memlock("65536");
        assert!(matches!(
            function.map(&region),
            Err(Error::Fault(Fault::MemlockTooLow { needed: 4_194_304, allowed: 65536 }))
        ));
        assert_eq!(Arc::strong_count(&region), 1);
        iommu.errno.store(0, Ordering::Relaxed);
        assert_eq!(function.map(&region).unwrap(), FIRST_IOVA);
    }
}
