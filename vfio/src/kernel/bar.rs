//! BAR 0: registers through the VFIO device file, doorbells through mappings of it.
//!
//! Registers are not on the data path, so they use `pread` and `pwrite`. Those return an error if
//! the function's memory space is disabled, where an access through a mapping raises SIGBUS.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use cxpmd_mem::{Region, Window, barrier};
use vfio_bindings::bindings::vfio::VFIO_REGION_INFO_FLAG_MMAP;
use vfio_ioctls::{VfioRegionInfoCap, VfioRegionSparseMmapArea as Area};

const REGISTER_LEN: usize = size_of::<u32>();

/// A BAR's VFIO region info.
pub(super) struct BarLayout {
    file_offset: u64,
    len: u64,
    flags: u32,
    capabilities: Vec<VfioRegionInfoCap>,
}

impl BarLayout {
    pub(super) fn of(device: &vfio_ioctls::VfioDevice, index: u32) -> Self {
        Self {
            file_offset: device.get_region_offset(index),
            len: device.get_region_size(index),
            flags: device.get_region_flags(index),
            capabilities: device.get_region_caps(index),
        }
    }

    fn mappable_areas(&self) -> Vec<Area> {
        let sparse = self.capabilities.iter().find_map(|capability| match capability {
            VfioRegionInfoCap::SparseMmap(sparse) => Some(sparse.areas.clone()),
            _ => None,
        });
        let mut areas = sparse.unwrap_or_else(|| vec![Area { offset: 0, size: self.len }]);
        areas.retain(|area| area.size > 0 && self.flags & VFIO_REGION_INFO_FLAG_MMAP != 0);
        areas
    }
}

pub(super) struct Bar {
    file: Arc<File>,
    file_offset: u64,
    len: usize,
    /// The offset in the BAR and the mapping of each mapped area.
    areas: Vec<(usize, Arc<Region>)>,
}

impl Bar {
    /// Maps all of the BAR that the kernel allows.
    pub(super) fn map(file: Arc<File>, layout: &BarLayout) -> io::Result<Self> {
        if layout.len == 0 {
            return Err(io::Error::other(
                "it has no address; boot with `pci=realloc`, or turn on \"above 4G decoding\" in \
                 the firmware setup",
            ));
        }
        let map = |area: &Area| {
            Region::map_file(&file, layout.file_offset + area.offset, area.size as usize)
                .map(|region| (area.offset as usize, Arc::new(region)))
                .map_err(io::Error::other)
        };
        let areas = layout.mappable_areas().iter().map(map).collect::<io::Result<Vec<_>>>()?;
        if areas.is_empty() {
            return Err(io::Error::other(
                "the kernel does not allow mmap of it, which doorbells need; a BAR must fill \
                 whole pages of its own (see the kernel's `pci=resource_alignment=` option)",
            ));
        }
        Ok(Self { file, file_offset: layout.file_offset, len: layout.len as usize, areas })
    }

    /// Maps the BAR write-combining through sysfs (`resource0_wc`), since VFIO cannot. This must
    /// come before VFIO first touches the BAR: on x86 every mapping of a range gets the memory type
    /// of the first.
    ///
    /// ASSUMED: that a card takes its init segment's registers through such a mapping too.
    pub(super) fn map_combined(
        file: Arc<File>,
        layout: &BarLayout,
        resource: &Path,
    ) -> io::Result<Self> {
        let resource = File::options().read(true).write(true).open(resource)?;
        let map = || Region::map_file(&resource, 0, layout.len as usize);
        let (combined, bar) = (map().map_err(io::Error::other)?, Self::map(file, layout)?);
        // With IO_STRICT_DEVMEM, the kernel revoked the sysfs mapping when VFIO claimed the BAR,
        // and the first doorbell would raise SIGBUS. Such a kernel also refuses a new sysfs
        // mapping, so trying one detects it.
        map().map_err(|cause| {
            io::Error::other(format!(
                "the kernel keeps it from all but vfio-pci ({cause}); boot with `iomem=relaxed`"
            ))
        })?;
        Ok(Self { areas: vec![(0, Arc::new(combined))], ..bar })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The mappings, which live as long as the BAR or any window on it.
    pub(super) fn mappings(&self) -> Vec<Weak<Region>> {
        self.areas.iter().map(|(_, area)| Arc::downgrade(area)).collect()
    }

    pub(super) fn read(&self, offset: usize) -> io::Result<u32> {
        let mut bytes = [0; REGISTER_LEN];
        self.file.read_exact_at(&mut bytes, self.register_position(offset)?)?;
        barrier::from_device();
        Ok(u32::from_be_bytes(bytes))
    }

    pub(super) fn write(&self, offset: usize, value: u32) -> io::Result<()> {
        barrier::flush_write_combining();
        self.file.write_all_at(&value.to_be_bytes(), self.register_position(offset)?)?;
        barrier::flush_write_combining();
        Ok(())
    }

    pub(super) fn window(&self, offset: usize, len: usize) -> io::Result<Window> {
        self.check_inside(offset, len)?;
        self.areas
            .iter()
            .find_map(|(start, area)| {
                Window::from(Arc::clone(area)).slice(offset.checked_sub(*start)?, len)
            })
            .ok_or_else(|| io::Error::other("the kernel does not allow mmap of that part"))
    }

    /// A register's offset in the device file. It must be aligned, or the kernel would split the
    /// access, and inside the BAR, since other VFIO regions follow it in the file.
    fn register_position(&self, offset: usize) -> io::Result<u64> {
        self.check_inside(offset, REGISTER_LEN)?;
        if !offset.is_multiple_of(REGISTER_LEN) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is misaligned"));
        }
        Ok(self.file_offset + offset as u64)
    }

    fn check_inside(&self, offset: usize, len: usize) -> io::Result<()> {
        if offset.checked_add(len).is_some_and(|end| end <= self.len) {
            return Ok(());
        }
        let message = format!("the BAR has only {} bytes", self.len);
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }
}

#[cfg(test)]
mod tests {
    use vfio_ioctls::VfioRegionInfoCapSparseMmap;

    use super::*;

    /// A whole number of pages on every architecture.
    const PART: usize = 64 << 10;

    /// A BAR of three parts, with one more before it and after it in the file.
    fn bar(flags: u32, capabilities: Vec<VfioRegionInfoCap>) -> io::Result<Bar> {
        let file = tempfile::tempfile().unwrap();
        let part = PART as u64;
        file.set_len(5 * part).unwrap();
        Bar::map(
            Arc::new(file),
            &BarLayout { file_offset: part, len: 3 * part, flags, capabilities },
        )
    }

    #[test]
    fn registers_are_big_endian_and_the_same_bytes_as_windows() {
        let bar = bar(VFIO_REGION_INFO_FLAG_MMAP, vec![VfioRegionInfoCap::MsixMappable]).unwrap();
        let window = bar.window(0x10, 8).unwrap();
        bar.write(0x10, 0x0102_0304).unwrap();
        assert_eq!(window.load_u8(0), 1);
        window.store_be32(4, 0x0a0b_0c0d);
        assert_eq!(bar.read(0x14).unwrap(), 0x0a0b_0c0d);
    }

    #[test]
    fn nothing_outside_the_bar_or_misaligned_is_reached() {
        let bar = bar(VFIO_REGION_INFO_FLAG_MMAP, Vec::new()).unwrap();
        assert!(bar.read(3 * PART - 4).is_ok());
        for offset in [2, 3 * PART, usize::MAX - 3] {
            assert!(bar.read(offset).is_err() && bar.write(offset, 0).is_err(), "{offset}");
        }
        assert!(bar.window(2 * PART, PART + 1).is_err());
    }

    #[test]
    fn a_sparse_bar_gives_windows_only_on_its_areas() {
        let area = |offset: usize, size: usize| Area { offset: offset as u64, size: size as u64 };
        let areas = vec![area(0, PART), area(PART, 0), area(2 * PART, PART)];
        let sparse = VfioRegionInfoCap::SparseMmap(VfioRegionInfoCapSparseMmap { areas });
        let bar = bar(VFIO_REGION_INFO_FLAG_MMAP, vec![sparse]).unwrap();
        bar.window(2 * PART + 8, 4).unwrap().store_be32(0, 7);
        assert_eq!(bar.read(2 * PART + 8).unwrap(), 7);
        for offset in [PART - 4, PART] {
            let error = bar.window(offset, 8).unwrap_err();
            assert!(error.to_string().contains("mmap of that part"), "{error}");
        }
        assert_eq!(bar.read(PART).unwrap(), 0);
    }

    #[test]
    fn a_bar_that_the_kernel_will_not_map_says_so() {
        let error = bar(0, Vec::new()).err().unwrap();
        assert!(error.to_string().contains("does not allow mmap"), "{error}");
    }
}
