//! Mappings that a device may read and write.

use std::alloc::Layout;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::{Arc, Once};
use std::{fmt, io};

use memmap2::{MmapOptions, MmapRaw};

use crate::{Error, HugePageSource, PagePolicy, PageSize, Placement};

/// A mapping shared with a device: DMA memory or a BAR. Its bytes are never behind a reference;
/// reach them through a [`Window`](crate::Window).
#[derive(Debug)]
pub struct Region {
    start: NonNull<u8>,
    len: usize,
    page_size: PageSize,
    owner: Owner,
}

#[derive(Debug)]
enum Owner {
    DefaultHugePages(Layout),
    Mapping { _unmapped_on_drop: MmapRaw },
    Application { _owner: KeptAlive, is_writable: bool },
}

struct KeptAlive(#[expect(dead_code, reason = "it is only dropped")] Arc<dyn Send + Sync>);

impl fmt::Debug for KeptAlive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

// SAFETY: a region only owns its mapping; it gives out nothing but the raw address.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// Allocates at least `len` zeroed bytes, faulted in, on the wanted NUMA node. They are marked
    /// `MADV_DONTFORK`, since copy-on-write after a fork would move pages that the device uses.
    pub fn allocate(len: usize, placement: Placement) -> Result<Self, Error> {
        let huge = || Self::on_huge_pages(len, placement);
        let ordinary = || {
            let region = Self::on_pages(len, PageSize::Ordinary, placement.node);
            region.map_err(|cause| Error::Map { len, cause })
        };
        match placement.pages {
            PagePolicy::RequireHuge => huge(),
            PagePolicy::Ordinary => ordinary(),
            PagePolicy::PreferHuge => huge().or_else(|why| {
                tracing::debug!("{why}");
                static NOTICE: Once = Once::new();
                NOTICE.call_once(|| tracing::warn!("too few free hugepages: using ordinary pages"));
                ordinary()
            }),
        }
    }

    /// Zeroed ordinary pages that cost nothing until they are touched.
    pub fn sparse(len: usize) -> Result<Self, Error> {
        Self::anonymous(len, PageSize::Ordinary).map_err(|cause| Error::Map { len, cause })
    }

    /// Maps part of a file, shared: a BAR of a VFIO device, or a guest's memory.
    pub fn map_file(file: &File, offset: u64, len: usize) -> Result<Self, Error> {
        let mapping = MmapOptions::new().offset(offset).len(len).map_raw(file);
        mapping
            .and_then(|mapping| Self::from_mapping(mapping, PageSize::Ordinary))
            .map_err(|cause| Error::Map { len, cause })
    }

    /// Maps the whole of an application's file, shared.
    pub fn of_file(file: &File, is_writable: bool) -> io::Result<Self> {
        let options = MmapOptions::new();
        let mapping =
            if is_writable { options.map_raw(file) } else { options.map_raw_read_only(file) }?;
        let (start, len) = (mapping.as_mut_ptr(), mapping.len());
        let start = NonNull::new(start).filter(|_| len > 0);
        let start = start.ok_or(io::Error::new(io::ErrorKind::InvalidInput, "it is empty"))?;
        // SAFETY: the mapping is new, and nothing borrows it. If it is read-only, a write faults.
        Ok(unsafe { Self::of_application(start, len, is_writable, Arc::new(mapping)) })
    }

    /// The application's own memory, at any alignment. `len` must not be 0.
    ///
    /// # Safety
    ///
    /// The bytes stay valid while `owner` lives. The caller keeps each access, by a device or
    /// through a window, from conflicting with a reference to them, and unless `is_writable` makes
    /// no write.
    pub unsafe fn of_application(
        start: NonNull<u8>,
        len: usize,
        is_writable: bool,
        owner: Arc<dyn Send + Sync>,
    ) -> Self {
        assert!(len > 0);
        let owner = Owner::Application { _owner: KeptAlive(owner), is_writable };
        Self { start, len, page_size: PageSize::Ordinary, owner }
    }

    /// Whether the application chose the memory, so that nothing is known of its pages.
    pub fn is_applications(&self) -> bool {
        matches!(self.owner, Owner::Application { .. })
    }

    /// Whether a device may write it.
    pub fn is_writable(&self) -> bool {
        !matches!(self.owner, Owner::Application { is_writable: false, .. })
    }

    /// The addresses of the whole pages that it lies in.
    pub fn pages(&self) -> Range<u64> {
        whole_pages(self.as_ptr().addr() as u64, self.len)
    }

    /// Faults its pages in, as pinning them does, and fails if one is not mapped for that access.
    /// It needs Linux 5.14.
    pub fn populate(&self) -> io::Result<()> {
        let writes = self.is_writable();
        self.advise(if writes { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ })
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// The size in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a region is never empty")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The size of the pages behind it.
    pub fn page_size(&self) -> PageSize {
        self.page_size
    }

    /// Tries each size that has enough free pages. Only trying shows a limit on a cgroup that the
    /// process cannot see, as a container cannot see its pod's.
    fn on_huge_pages(len: usize, placement: Placement) -> Result<Self, Error> {
        let mut cause = io::ErrorKind::OutOfMemory.into();
        for HugePageSource { size, is_remote } in placement.sources(len)? {
            match Self::on_pages(len, size, placement.node) {
                Ok(region) => {
                    if let Some(node) = placement.node.filter(|_| is_remote) {
                        static NOTICE: Once = Once::new();
                        NOTICE.call_once(|| {
                            tracing::warn!("{}", HugePageSource::remote_notice(node))
                        });
                    }
                    return Ok(region);
                }
                Err(refusal) => cause = refusal,
            }
            tracing::debug!("the kernel refuses {len} bytes in pages of {size}: {cause}");
        }
        Err(Error::HugePagesRefused { len, cause })
    }

    fn on_pages(len: usize, page_size: PageSize, node: Option<u32>) -> io::Result<Self> {
        let region = Self::anonymous(len, page_size)?;
        region.advise(libc::MADV_DONTFORK)?;
        if let Some(node) = node {
            region.prefer_node(node);
        }
        region.prefault()?;
        tracing::debug!("allocated {} bytes in pages of {page_size}", region.len);
        Ok(region)
    }

    fn anonymous(len: usize, page_size: PageSize) -> io::Result<Self> {
        let layout = Layout::from_size_align(len.max(1), page_size.bytes())
            .map_err(|_| io::ErrorKind::OutOfMemory)?
            .pad_to_align();
        let len = layout.size();
        if page_size == PageSize::Ordinary {
            return Self::aligned_ordinary(len);
        }
        if page_size.is_system_default() {
            // SAFETY: the layout's size is not zero.
            let start = NonNull::new(unsafe { hugepage_rs::alloc(layout) });
            let start = start.ok_or_else(io::Error::last_os_error)?;
            return Ok(Self { start, len, page_size, owner: Owner::DefaultHugePages(layout) });
        }
        let shift = page_size.bytes().ilog2() as u8;
        Self::from_mapping(
            MmapOptions::new().huge(Some(shift)).len(len).map_anon()?.into(),
            page_size,
        )
    }

    /// Ordinary pages aligned to 2 MiB, so that a memory key needs only one MTT entry per 2 MiB.
    fn aligned_ordinary(len: usize) -> io::Result<Self> {
        let align = PageSize::Huge2M.bytes();
        let mapping = MmapOptions::new().len(len + align).map_anon()?;
        let mut region = Self::from_mapping(mapping.into(), PageSize::Ordinary)?;
        // SAFETY: the mapping has `align` bytes to spare.
        region.start = unsafe { region.start.add(region.start.align_offset(align)) };
        region.len = len;
        Ok(region)
    }

    fn from_mapping(mapping: MmapRaw, page_size: PageSize) -> io::Result<Self> {
        let start = NonNull::new(mapping.as_mut_ptr()).filter(|_| mapping.len() > 0);
        let start = start.ok_or(io::ErrorKind::InvalidInput)?;
        let len = mapping.len();
        Ok(Self { start, len, page_size, owner: Owner::Mapping { _unmapped_on_drop: mapping } })
    }

    fn advise(&self, advice: libc::c_int) -> io::Result<()> {
        let Range { start, end } = self.pages();
        let first_page = self.as_ptr().with_addr(start as usize);
        // SAFETY: no advice used here changes what the pages hold.
        match unsafe { libc::madvise(first_page.cast(), (end - start) as usize, advice) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Uses `MPOL_PREFERRED`. With `MPOL_BIND`, a fault on a node that has just run out of
    /// hugepages raises SIGBUS, whereas a page from another node is only slower.
    fn prefer_node(&self, node: u32) {
        const WORD_BITS: usize = libc::c_ulong::BITS as usize;
        let node = node as usize;
        // One word more than `node` needs, because the kernel ignores the mask's last bit.
        let mut mask: Vec<libc::c_ulong> = vec![0; node / WORD_BITS + 2];
        mask[node / WORD_BITS] = 1 << (node % WORD_BITS);
        let (mode, bits) = (libc::MPOL_PREFERRED, mask.len() * WORD_BITS);
        // SAFETY: the range is this mapping, and `mask` holds `bits` bits.
        let status = unsafe {
            libc::syscall(libc::SYS_mbind, self.as_ptr(), self.len, mode, mask.as_ptr(), bits, 0)
        };
        if status != 0 {
            let cause = io::Error::last_os_error();
            // A container's seccomp profile may refuse every call.
            static NOTICE: Once = Once::new();
            NOTICE.call_once(|| tracing::warn!("cannot place memory on NUMA node {node}: {cause}"));
        }
    }

    fn prefault(&self) -> io::Result<()> {
        if self.page_size == PageSize::Ordinary {
            // Fails on a kernel without transparent hugepages, which only costs speed.
            let _ = self.advise(libc::MADV_HUGEPAGE);
        }
        match self.populate() {
            // Linux before 5.14 lacks the advice.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => self.touch_pages(),
            outcome => outcome,
        }
        // Both report a page that cannot be had as a bad address.
        .map_err(|cause| match cause.raw_os_error() {
            Some(libc::EFAULT) => io::Error::from_raw_os_error(libc::ENOMEM),
            _ => cause,
        })
    }

    /// Has the kernel write a zero to each page of a new mapping. Where a page is refused, as by a
    /// cgroup, that is an error, whereas our own store would raise SIGBUS.
    fn touch_pages(&self) -> io::Result<()> {
        let (zeros, mut writer) = io::pipe()?;
        for offset in (0..self.len).step_by(self.page_size.bytes()) {
            writer.write_all(&[0])?;
            // SAFETY: the byte is inside a new mapping that nobody else knows yet.
            if unsafe { libc::read(zeros.as_raw_fd(), self.as_ptr().add(offset).cast(), 1) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Owner::DefaultHugePages(layout) = self.owner {
            // SAFETY: `hugepage_rs::alloc` gave this address for this layout.
            unsafe { hugepage_rs::dealloc(self.as_ptr(), layout) };
        }
    }
}

/// The addresses of the ordinary pages that hold `len` bytes from `start`.
pub fn whole_pages(start: u64, len: usize) -> Range<u64> {
    let page = base_page_size() as u64;
    start - start % page..(start + len as u64).next_multiple_of(page)
}

/// The size of the system's ordinary pages.
pub fn base_page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::os::fd::FromRawFd;

    use super::*;

    /// A page beyond the end of a file faults as a hugepage beyond a cgroup's limit does.
    #[test]
    fn touching_a_page_that_cannot_be_had_is_an_error_and_no_signal() {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"pages".as_ptr(), libc::MFD_CLOEXEC) };
        assert!(fd >= 0);
        // SAFETY: the descriptor is new.
        let (file, page) = (unsafe { File::from_raw_fd(fd) }, base_page_size());
        file.set_len(2 * page as u64).unwrap();
        Region::map_file(&file, 0, 2 * page).unwrap().touch_pages().unwrap();
        let refusal = Region::map_file(&file, 0, 3 * page).unwrap().touch_pages().unwrap_err();
        assert_eq!(refusal.raw_os_error(), Some(libc::EFAULT));
    }
}
