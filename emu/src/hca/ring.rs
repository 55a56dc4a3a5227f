//! Host memory that is given as a list of pages: a queue's buffer, or what a key translates to.

use cxpmd_prm::{ADAPTER_PAGE_SHIFT, Array, Bits};

use super::command::{Command, Outcome, require};
use crate::host::{DmaFault, Host};

const SYNDROME_MISALIGNED_QUEUE: u32 = 0x357275;
/// A queue's `page_offset` counts 64ths of its page.
const LOG_OFFSET_UNITS: u32 = 6;

/// The producer and consumer counters of CQs and EQs have 24 bits.
pub(crate) const COUNTER_MASK: u32 = 0xff_ffff;

/// The low bits of a translation entry say whether the page may be read and written, which
/// matters only to on-demand paging.
pub(crate) const PAGE_FLAGS: u64 = 0b11;

/// A buffer in pages of one size, which starts at some offset in the first.
pub(crate) struct PageList {
    pages: Box<[u64]>,
    shift: u32,
    start: u64,
}

impl PageList {
    pub fn new(pages: Vec<u64>, shift: u32, start: u64) -> Outcome<Self> {
        let aligned = pages.iter().all(|page| page.trailing_zeros() >= shift);
        require(aligned, "an address in the page list is not aligned to the page size")?;
        Ok(Self { pages: pages.into(), shift, start })
    }

    /// Reads the buffer of a queue of `len` bytes from the command that creates it.
    pub fn of_queue(
        command: &mut Command,
        log_page_size: Bits,
        page_offset: Bits,
        list: Array,
        len: u64,
    ) -> Outcome<Self> {
        let shift = ADAPTER_PAGE_SHIFT + command.get32(log_page_size);
        let start = command.get(page_offset) << (shift - LOG_OFFSET_UNITS);
        let pages = command.list(list, (start + len).div_ceil(1 << shift))?;
        Self::new(pages, shift, start)
            .map_err(|refusal| refusal.with_syndrome(SYNDROME_MISALIGNED_QUEUE))
    }

    /// The `len` bytes from `offset`, which must lie inside.
    pub fn part(&self, offset: u64, len: u64) -> Outcome<Self> {
        let start = self.start.saturating_add(offset);
        let [first, end] =
            [start >> self.shift, start.saturating_add(len).div_ceil(1 << self.shift)];
        require(end <= self.pages.len() as u64, "it reaches beyond the end of the umem")?;
        let pages = self.pages[first as usize..end as usize].into();
        Ok(Self { pages, shift: self.shift, start: start & ((1 << self.shift) - 1) })
    }

    /// The I/O address of a byte, which must lie inside, and how many bytes its page has left.
    #[inline]
    pub fn locate(&self, offset: u64) -> (u64, usize) {
        let offset = self.start + offset;
        let in_page = offset & ((1 << self.shift) - 1);
        let page = self.pages[(offset >> self.shift) as usize];
        (page + in_page, ((1 << self.shift) - in_page) as usize)
    }

    #[inline]
    pub fn read(&self, host: &mut dyn Host, offset: u64, out: &mut [u8]) -> Result<(), DmaFault> {
        self.each_part(offset, out.len(), |iova, part| host.read(iova, &mut out[part]))
    }

    #[inline]
    fn each_part(
        &self,
        offset: u64,
        len: usize,
        mut access: impl FnMut(u64, std::ops::Range<usize>) -> Result<(), DmaFault>,
    ) -> Result<(), DmaFault> {
        let mut done = 0;
        while done < len {
            let (iova, room) = self.locate(offset + done as u64);
            let end = len.min(done + room);
            access(iova, done..end)?;
            done = end;
        }
        Ok(())
    }
}
