//! Memory that the card can reach: IOMMU mappings, and a heap of small buffers inside them.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use cxpmd_mem::{IovaSpace, Placement, Region, Window};
use cxpmd_prm::{ADAPTER_PAGE_SHIFT, ADAPTER_PAGE_SIZE, Array};
use cxpmd_vfio::Device;

use crate::error::Result;
use crate::sync::lock;

const CHUNK: usize = 2 << 20;
/// The largest page size that a ring is described with. A ring is aligned to its page size, so a
/// larger one would waste heap.
const MAX_RING_PAGE: usize = 256 << 10;
/// The space for a doorbell record: two cache lines, because x86 prefetches them in pairs.
const RECORD: usize = 128;

/// A region that the device can reach until this is dropped.
pub(crate) struct DmaMap {
    device: Arc<dyn Device>,
    iova: u64,
}

impl DmaMap {
    pub fn new(device: &Arc<dyn Device>, region: &Arc<Region>) -> Result<Self> {
        let iova = device.map_dma(region)?;
        tracing::debug!("{}: mapped {} bytes at {iova:#x}", device.info().name, region.len());
        Ok(Self { iova, device: Arc::clone(device) })
    }

    pub fn iova(&self) -> u64 {
        self.iova
    }

    /// Takes the memory from the device now. The IOVAs stay out of use until this is dropped.
    pub fn revoke(&self) -> Result<()> {
        Ok(self.device.revoke_dma(self.iova)?)
    }
}

impl Drop for DmaMap {
    fn drop(&mut self) {
        if let Err(error) = self.device.unmap_dma(self.iova) {
            tracing::warn!("leaking memory that the card may still reach: {error}");
        }
    }
}

/// Allocates rings, doorbell records, mailboxes and firmware pages from a few large mappings.
pub(crate) struct DmaHeap {
    device: Arc<dyn Device>,
    placement: Placement,
    chunks: Mutex<Vec<Arc<Chunk>>>,
}

struct Chunk {
    memory: Window,
    map: DmaMap,
    free: Mutex<IovaSpace>,
}

impl DmaHeap {
    pub fn new(device: Arc<dyn Device>, placement: Placement) -> Self {
        Self { device, placement, chunks: Mutex::default() }
    }

    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// Zeroed memory at a multiple of `align`, which is at most 2 MiB.
    pub fn allocate(&self, len: usize, align: usize) -> Result<DmaBuf> {
        let buffer = self.cut(len, align, len)?;
        buffer.clear();
        Ok(buffer)
    }

    /// Zeroed memory for a ring whose size is a power of two.
    pub fn ring(&self, len: usize) -> Result<DmaBuf> {
        let len = len.max(ADAPTER_PAGE_SIZE);
        self.allocate(len, len.min(MAX_RING_PAGE))
    }

    /// A zeroed doorbell record that shares its cache line with nothing.
    pub fn record(&self) -> Result<DmaBuf> {
        self.allocate(RECORD, RECORD)
    }

    /// Pages for the firmware. If the heap must grow, it grows once.
    pub fn firmware_pages(&self, count: usize) -> Result<Vec<DmaBuf>> {
        const PAGE: usize = ADAPTER_PAGE_SIZE;
        (0..count).map(|done| self.cut(PAGE, PAGE, (count - done) * PAGE)).collect()
    }

    /// If no chunk has room, maps a new one of at least `growth` bytes.
    fn cut(&self, len: usize, align: usize, growth: usize) -> Result<DmaBuf> {
        let mut chunks = lock(&self.chunks);
        if let Some(buffer) = chunks.iter().rev().find_map(|chunk| chunk.cut(len, align).ok()) {
            return Ok(buffer);
        }
        let region = Arc::new(Region::allocate(growth.next_multiple_of(CHUNK), self.placement)?);
        let map = DmaMap::new(&self.device, &region)?;
        let free = IovaSpace::new([map.iova..=map.iova + region.len() as u64 - 1]).into();
        let chunk = Arc::new(Chunk { memory: region.into(), map, free });
        chunks.push(Arc::clone(&chunk));
        chunk.cut(len, align)
    }
}

impl Chunk {
    fn cut(self: &Arc<Self>, len: usize, align: usize) -> Result<DmaBuf> {
        let iova = lock(&self.free).allocate(len as u64, align as u64)?;
        let memory = self.memory.slice((iova - self.map.iova) as usize, len);
        let memory = memory.expect("a chunk's addresses cover just its memory");
        Ok(DmaBuf { memory, iova, chunk: Arc::clone(self) })
    }
}

/// An allocation from the heap. Dropping it frees it for reuse, so keep it for as long as the card
/// may touch it.
pub(crate) struct DmaBuf {
    memory: Window,
    iova: u64,
    chunk: Arc<Chunk>,
}

impl DmaBuf {
    pub fn iova(&self) -> u64 {
        self.iova
    }

    /// The `log_page_size` of a ring from [`DmaHeap::ring`].
    pub fn log_page_size(&self) -> u32 {
        self.page_size().ilog2() - ADAPTER_PAGE_SHIFT
    }

    /// How many pages of that size it has.
    pub fn pages(&self) -> usize {
        self.len() / self.page_size()
    }

    /// Writes each page's IOVA to `list`, the `pas` array of a CREATE command.
    pub fn list_pages(&self, list: Array, context: &mut [u8]) {
        for page in 0..self.pages() {
            list.at(page).set(context, self.iova + (page * self.page_size()) as u64);
        }
    }

    fn page_size(&self) -> usize {
        self.len().min(MAX_RING_PAGE)
    }
}

impl Deref for DmaBuf {
    type Target = Window;

    fn deref(&self) -> &Window {
        &self.memory
    }
}

impl Drop for DmaBuf {
    fn drop(&mut self) {
        lock(&self.chunk.free).release(self.iova, self.memory.len() as u64);
    }
}
