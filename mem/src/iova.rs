//! A first-fit allocator of IOVAs (I/O virtual addresses), or of any other range of numbers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{Error, PageSize, Region, base_page_size, whole_pages};

/// Hosts put 32-bit BARs below this. A PCIe switch without ACS sends DMA to such an address to the
/// BAR, and not to the IOMMU.
const ABOVE_32_BIT_BARS: u64 = 1 << 32;

/// The free ranges of an IOVA space.
#[derive(Clone, Debug, Default)]
pub struct IovaSpace {
    /// Maps the first address of each free range to its last. Adjacent ranges are merged.
    free: BTreeMap<u64, u64>,
}

impl IovaSpace {
    /// A space in which these disjoint ranges are free.
    pub fn new(ranges: impl IntoIterator<Item = RangeInclusive<u64>>) -> Self {
        let ranges = ranges.into_iter().filter(|range| !range.is_empty());
        Self { free: ranges.map(RangeInclusive::into_inner).collect() }
    }

    /// Takes whatever is free of `range` out of the space.
    pub fn reserve(&mut self, range: RangeInclusive<u64>) {
        let (start, end) = range.into_inner();
        while let Some((&first, &last)) = self.free.range(..=end).next_back()
            && last >= start
        {
            self.free.remove(&first);
            if first < start {
                self.free.insert(first, start - 1);
            }
            if end < last {
                self.free.insert(end + 1, last);
            }
        }
    }

    /// Allocates IOVAs for the pages of `region`, and returns that of its first byte. It has the
    /// same offset as the byte within a hugepage, so that the IOMMU and the card can use those.
    /// They are below 4 GiB only if there is no room above.
    pub fn allocate_for(&mut self, region: &Region) -> Result<u64, Error> {
        let huge = [PageSize::Huge1G, PageSize::Huge2M].map(PageSize::bytes);
        let align = if region.is_applications() {
            // Small ones are packed, since gaps between thousands would make first fit slow.
            huge.into_iter().find(|&size| size <= region.len()).unwrap_or_else(base_page_size)
        } else {
            region.page_size().bytes().max(PageSize::Huge2M.bytes())
        } as u64;
        let pages = region.pages();
        let (len, offset) = (pages.end - pages.start, pages.start % align);
        let first_page = self
            .allocate_from(ABOVE_32_BIT_BARS, len, align, offset)
            .or_else(|_| self.allocate_from(1, len, align, offset))?;
        Ok(first_page + (region.as_ptr().addr() as u64 - pages.start))
    }

    /// Undoes the [`IovaSpace::allocate_for`] that returned `iova` for a region of `len` bytes.
    pub fn release_for(&mut self, iova: u64, len: usize) {
        let pages = whole_pages(iova, len);
        self.release(pages.start, pages.end - pages.start);
    }

    /// Allocates the lowest free range of `len` addresses that starts at a multiple of `align`.
    /// Address 0 is never used, so that a zeroed WQE causes an IOMMU fault.
    pub fn allocate(&mut self, len: u64, align: u64) -> Result<u64, Error> {
        self.allocate_from(1, len, align, 0)
    }

    /// The same, for a range at `lowest` or above that starts `offset` after a multiple of `align`.
    fn allocate_from(
        &mut self,
        lowest: u64,
        len: u64,
        align: u64,
        offset: u64,
    ) -> Result<u64, Error> {
        let fit = self.free.iter().find_map(|(&first, &last)| {
            let aligned =
                first.max(lowest).saturating_sub(offset).checked_next_multiple_of(align)?;
            let start = aligned.checked_add(offset)?;
            let end = start.checked_add(len.checked_sub(1)?)?;
            (end <= last).then_some(start..=end)
        });
        let taken = fit.ok_or(Error::IovaExhausted { len })?;
        self.reserve(taken.clone());
        Ok(*taken.start())
    }

    /// Makes `len` addresses from `start` free.
    pub fn release(&mut self, start: u64, len: u64) {
        let Some(span) = len.checked_sub(1) else { return };
        let (mut first, mut last) = (start, start.saturating_add(span));
        if let Some((&before, &before_last)) = self.free.range(..start).next_back()
            && before_last == start - 1
        {
            first = before;
        }
        if let Some(after_last) = last.checked_add(1).and_then(|next| self.free.remove(&next)) {
            last = after_last;
        }
        self.free.insert(first, last);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A 39-bit IOMMU with the x86 MSI hole.
    const RANGES: [RangeInclusive<u64>; 2] = [0..=0xfedf_ffff, 0xfef0_0000..=(1 << 39) - 1];

    #[test]
    fn an_allocation_never_spans_the_msi_hole_or_passes_the_top() {
        let mut space = IovaSpace::new(RANGES);
        assert_eq!(space.allocate(4096, 4096).unwrap(), 4096);
        assert_eq!(space.allocate(4 << 30, 1 << 30).unwrap(), 4 << 30);
        assert!(matches!(space.allocate(1 << 39, 4096), Err(Error::IovaExhausted { .. })));
    }

    #[test]
    fn an_applications_memory_keeps_its_offset_in_the_largest_page_that_it_could_fill() {
        const MIB: usize = 1 << 20;
        let (mut space, page) = (IovaSpace::new(RANGES), base_page_size());
        let whole = std::sync::Arc::new(Region::sparse(2048 * MIB).unwrap());
        let cases = [(1, 1, page), (page - 1, 2, page), (5 * page + 7, 2 * MIB, 2 * MIB)];
        let mut taken = Vec::new();
        for (offset, len, align) in cases.into_iter().chain([(3 * MIB + 9, 1024 * MIB, 1 << 30)]) {
            let start = std::ptr::NonNull::new(whole.as_ptr().wrapping_add(offset)).unwrap();
            #[allow(unsafe_code)]
            // SAFETY: it lies in `whole`, and is never accessed.
            let region = unsafe { Region::of_application(start, len, true, whole.clone()) };
            let iova = space.allocate_for(&region).unwrap();
            assert_eq!(iova as usize % align, start.addr().get() % align);
            taken.push((iova, len));
        }
        assert_eq!([taken[0].0, taken[1].0], [1, 2 * page - 1].map(|at| (4 << 30) + at as u64));
        taken.into_iter().for_each(|(iova, len)| space.release_for(iova, len));
        assert_eq!(space.free, IovaSpace::new(RANGES).free);
    }

    #[test]
    fn dma_memory_goes_below_4_gib_only_once_there_is_no_room_above() {
        let region = Region::sparse(2 << 20).unwrap();
        let mut space = IovaSpace::new([0..=(4 << 30) + (4 << 20) - 1]);
        let iovas = [(); 3].map(|()| space.allocate_for(&region).unwrap());
        assert_eq!(iovas, [4 << 30, (4 << 30) + (2 << 20), 2 << 20]);
    }

    proptest! {
        #[test]
        fn reserving_takes_out_just_the_addresses_named(
            reserved in prop::collection::vec((0..70u64, 0..20u64), 0..6),
        ) {
            let mut space = IovaSpace::new([1..=20, 30..=60]);
            let mut expected: Vec<u64> = (1..=20).chain(30..=60).collect();
            for (start, more) in reserved {
                space.reserve(start..=start + more);
                expected.retain(|address| !(start..=start + more).contains(address));
            }
            let left: Vec<u64> = std::iter::from_fn(|| space.allocate(1, 1).ok()).collect();
            prop_assert_eq!(left, expected);
        }

        #[test]
        fn allocations_are_disjoint_and_releasing_them_restores_the_space(
            requests in prop::collection::vec((1..1u64 << 32, 12..31u32), 1..40),
        ) {
            let mut space = IovaSpace::new(RANGES);
            let mut taken: Vec<(u64, u64)> = Vec::new();
            for (len, shift) in requests {
                let start = space.allocate(len, 1 << shift).unwrap();
                prop_assert_eq!(start % (1 << shift), 0);
                prop_assert!(RANGES.iter().any(|r| r.contains(&start) && r.contains(&(start + len - 1))));
                prop_assert!(taken.iter().all(|&(s, l)| start + len <= s || s + l <= start));
                taken.push((start, len));
            }
            for (start, len) in taken {
                space.release(start, len);
            }
            prop_assert_eq!(space.free, IovaSpace::new(RANGES).free);
        }
    }
}
