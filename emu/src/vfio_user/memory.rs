//! The guest's memory, as far as its IOMMU lets the function reach it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};

use cxpmd_mem::{Region, Window};
use rustix::io::Errno;

use super::message::Refusal;
use crate::host::DmaMaps;

struct Map {
    window: Window,
    writable: bool,
}

#[derive(Default)]
pub struct GuestMemory {
    dma: DmaMaps,
    /// The same maps by first I/O address, to find overlaps and to cut them. No two overlap.
    maps: BTreeMap<u64, Map>,
    /// By device and inode. A guest makes thousands of maps of one file, which is mapped once.
    files: HashMap<(u64, u64), Weak<Region>>,
}

impl GuestMemory {
    /// Maps `file` from `offset` at `iovas`.
    pub fn map(
        &mut self,
        iovas: Range<u64>,
        file: &File,
        offset: u64,
        writable: bool,
    ) -> Result<(), Refusal> {
        if let Some(other) = self.last_overlap(&iovas) {
            let reason = format!("{iovas:#x?} overlaps the map at {other:#x}");
            return Err(Refusal::new(Errno::EXIST, reason));
        }
        let whole = self.whole_file(file);
        let whole = whole.map_err(|why| Refusal::invalid(format!("cannot map the file: {why}")))?;
        let window = whole.slice(offset as usize, (iovas.end - iovas.start) as usize);
        let window = window.ok_or_else(|| Refusal::invalid("the map runs past its file's end"))?;
        self.insert(iovas.start, window, writable);
        Ok(())
    }

    /// Unmaps exactly `iovas`, however many maps and holes that takes in or cuts through.
    pub fn unmap(&mut self, iovas: Range<u64>) {
        while let Some(start) = self.last_overlap(&iovas)
            && let Some(Map { window, writable }) = self.maps.remove(&start)
        {
            self.dma.remove(start, window.len() as u64);
            let end = start + window.len() as u64;
            for rest in [start..iovas.start, iovas.end..end] {
                let len = rest.end.saturating_sub(rest.start) as usize;
                if len > 0
                    && let Some(window) = window.slice((rest.start - start) as usize, len)
                {
                    self.insert(rest.start, window, writable);
                }
            }
        }
    }

    pub fn unmap_all(&mut self) {
        self.dma.clear();
        self.maps.clear();
    }

    /// What the function reaches memory through.
    pub fn dma(&mut self) -> &mut DmaMaps {
        &mut self.dma
    }

    fn insert(&mut self, iova: u64, window: Window, writable: bool) {
        self.dma.insert(iova, window.clone(), writable);
        self.maps.insert(iova, Map { window, writable });
    }

    fn last_overlap(&self, iovas: &Range<u64>) -> Option<u64> {
        let (&start, map) = self.maps.range(..iovas.end).next_back()?;
        (start + map.window.len() as u64 > iovas.start).then_some(start)
    }

    fn whole_file(&mut self, file: &File) -> Result<Window, Box<dyn std::error::Error>> {
        let metadata = file.metadata()?;
        let (identity, len) = ((metadata.dev(), metadata.ino()), metadata.len() as usize);
        let known = self.files.get(&identity).and_then(Weak::upgrade);
        if let Some(region) = known.filter(|region| region.len() == len) {
            return Ok(region.into());
        }
        let region = Arc::new(Region::map_file(file, 0, len)?);
        self.files.retain(|_, region| region.strong_count() > 0);
        self.files.insert(identity, Arc::downgrade(&region));
        Ok(region.into())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::host::{DmaFault, Host};

    const PAGE: u64 = 4096;

    /// Four pages, each filled with its number.
    fn file() -> File {
        let file = tempfile::tempfile().unwrap();
        for page in 0..4 {
            file.write_all_at(&[page as u8; PAGE as usize], page * PAGE).unwrap();
        }
        file
    }

    fn byte(memory: &mut GuestMemory, iova: u64) -> Option<u8> {
        let mut out = [0];
        memory.dma().read(iova, &mut out).ok().map(|()| out[0])
    }

    #[test]
    fn an_unmap_spans_maps_and_cuts_those_at_its_ends() {
        let (file, mut memory) = (file(), GuestMemory::default());
        memory.map(0..2 * PAGE, &file, PAGE, false).unwrap();
        memory.map(3 * PAGE..4 * PAGE, &file, 0, false).unwrap();
        memory.map(4 * PAGE..6 * PAGE, &file, 2 * PAGE, true).unwrap();
        memory.unmap(PAGE..5 * PAGE);
        let pages: Vec<_> = (0..6).map(|page| byte(&mut memory, page * PAGE)).collect();
        assert_eq!(pages, [Some(1), None, None, None, None, Some(3)]);
        assert_eq!(memory.dma().publish(0, 7), Err(DmaFault { iova: 0 }));
        assert_eq!(memory.dma().publish(5 * PAGE, 7), Ok(()));
    }

    #[test]
    fn many_maps_share_one_mapping_that_goes_with_the_last() {
        let (file, mut memory) = (file(), GuestMemory::default());
        for page in 0..1000 {
            let descriptor = file.try_clone().unwrap();
            memory.map(page * PAGE..(page + 1) * PAGE, &descriptor, 0, false).unwrap();
        }
        let first = memory.maps[&0].window.as_ptr();
        assert!(memory.maps.values().all(|map| map.window.as_ptr() == first));
        memory.unmap_all();
        assert_eq!(memory.files.values().map(Weak::strong_count).collect::<Vec<_>>(), [0]);
    }
}
