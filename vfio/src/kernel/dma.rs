//! IOMMU mappings, and the memory that they keep alive.

use std::collections::BTreeMap;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use cxpmd_mem::{IovaSpace, Region};
use vfio_ioctls::{VfioError, VfioOps};

use super::lock;
use crate::{Error, Host, PciAddress};

/// An IOVA space, which the functions of one IOMMU group share.
pub(super) struct Domain {
    iommu: Arc<dyn VfioOps>,
    free: Mutex<IovaSpace>,
}

impl Domain {
    pub(super) fn new(iommu: Arc<dyn VfioOps>, ranges: Vec<RangeInclusive<u64>>) -> Self {
        Self { iommu, free: Mutex::new(IovaSpace::new(ranges)) }
    }
}

/// One function's DMA mappings, by IOVA. A region is leaked unless its unmap succeeds.
pub(super) struct DmaMaps {
    address: PciAddress,
    host: Host,
    domain: Arc<Domain>,
    regions: Mutex<BTreeMap<u64, ManuallyDrop<Arc<Region>>>>,
}

impl DmaMaps {
    pub(super) fn new(address: PciAddress, host: Host, domain: Arc<Domain>) -> Self {
        Self { address, host, domain, regions: Mutex::default() }
    }

    pub(super) fn map(&self, region: &Arc<Region>) -> Result<u64, Error> {
        let len = region.len();
        let iova = lock(&self.domain.free).allocate_for(region)?;
        // SAFETY: a region's bytes are never behind a reference, so a device may write them, and
        // the region is kept below until it has been unmapped.
        if let Err(error) = unsafe { self.domain.iommu.vfio_dma_map(iova, len, region.as_ptr()) } {
            // The kernel undoes a map that fails halfway.
            lock(&self.domain.free).release(iova, len as u64);
            return Err(self.explain_map_failure(len, os_error(error)));
        }
        lock(&self.regions).insert(iova, ManuallyDrop::new(Arc::clone(region)));
        Ok(iova)
    }

    pub(super) fn unmap(&self, iova: u64) -> Result<(), Error> {
        let region = lock(&self.regions).remove(&iova).ok_or_else(|| {
            let cause = io::Error::new(io::ErrorKind::NotFound, "no map starts there");
            self.unmap_failure(iova, cause)
        })?;
        self.release(iova, region)
    }

    /// Tries to unmap every region, and returns the errors.
    pub(super) fn unmap_all(&self) -> Vec<Error> {
        let regions = mem::take(&mut *lock(&self.regions));
        regions.into_iter().filter_map(|(iova, region)| self.release(iova, region).err()).collect()
    }

    /// On failure the device may still reach the memory, so it and its IOVAs are leaked.
    fn release(&self, iova: u64, region: ManuallyDrop<Arc<Region>>) -> Result<(), Error> {
        let unmapped = self.domain.iommu.vfio_dma_unmap(iova, region.len());
        unmapped.map_err(|error| self.unmap_failure(iova, os_error(error)))?;
        let region = ManuallyDrop::into_inner(region);
        lock(&self.domain.free).release(iova, region.len() as u64);
        Ok(())
    }

    fn explain_map_failure(&self, len: usize, mut cause: io::Error) -> Error {
        match cause.raw_os_error() {
            Some(libc::ENOMEM) => {
                if let Err(fault) = self.host.check_memlock(len) {
                    return fault.into();
                }
            }
            Some(libc::ENOSPC) => {
                cause = io::Error::other(
                    "the kernel allows no more maps; raise vfio_iommu_type1's `dma_entry_limit`",
                );
            }
            _ => {}
        }
        Error::refused(self.address, format!("map {len} bytes for DMA"), cause)
    }

    fn unmap_failure(&self, iova: u64, cause: io::Error) -> Error {
        Error::refused(self.address, format!("unmap DMA memory at {iova:#x}"), cause)
    }
}

fn os_error(error: VfioError) -> io::Error {
    match error {
        VfioError::IommuDmaMap(errno) | VfioError::IommuDmaUnmap(errno) => errno.into(),
        other => io::Error::other(other),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI32, Ordering};

    use cxpmd_testkit::fake_tree::FakeTree;

    use super::*;
    use crate::Fault;

    const MIB: usize = 1 << 20;

    /// Keeps the length and the process address of each map, or fails with `errno` if that is set.
    #[derive(Default)]
    struct FakeIommu {
        maps: Mutex<BTreeMap<u64, (usize, usize)>>,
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

    impl VfioOps for FakeIommu {
        unsafe fn vfio_dma_map(&self, iova: u64, len: usize, at: *mut u8) -> Result<(), VfioError> {
            self.outcome().map_err(|cause| VfioError::IommuDmaMap(cause.into()))?;
            assert_eq!(lock(&self.maps).insert(iova, (len, at.addr())), None);
            Ok(())
        }

        fn vfio_dma_unmap(&self, iova: u64, len: usize) -> Result<(), VfioError> {
            self.outcome().map_err(|cause| VfioError::IommuDmaUnmap(cause.into()))?;
            assert_eq!(lock(&self.maps).remove(&iova).unwrap().0, len);
            Ok(())
        }
    }

    /// Two functions of one group, and a region of 4 MiB.
    fn group(tree: &FakeTree) -> (Arc<FakeIommu>, [DmaMaps; 2], Arc<Region>) {
        let iommu = Arc::new(FakeIommu::default());
        let domain = Arc::new(Domain::new(iommu.clone(), vec![0..=(1 << 39) - 1]));
        let functions = ["3b:00.0", "3b:00.1"]
            .map(|name| DmaMaps::new(name.parse().unwrap(), Host::at(tree.root()), domain.clone()));
        (iommu, functions, Arc::new(Region::sparse(4 * MIB).unwrap()))
    }

    #[test]
    fn two_functions_map_one_region_and_each_unmaps_only_its_own() {
        let (iommu, [first, second], region) = group(&FakeTree::new());
        let iovas = [first.map(&region).unwrap(), second.map(&region).unwrap()];
        assert_eq!(iovas, [2 << 20, 6 << 20]);
        assert_eq!(lock(&iommu.maps)[&iovas[1]], (4 * MIB, region.as_ptr().addr()));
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
        assert_eq!(function.map(&region).unwrap(), 2 << 20);
    }
}
