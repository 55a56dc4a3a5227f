//! Memory that the card, and peers if they are allowed, may use at any moment.

use std::fmt;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use cxpmd_mem::barrier;

use super::atomic_copy::AtomicBytes;
use super::registration::Registration;
use super::sge::Sge;
use super::{Access, Domain, OutOfRange, Remote};
use crate::error::{Error, Result};

/// A memory region (MR) that peers may reach, as far as its [`Access`] allows. Clones share it,
/// from any thread, and it is deregistered when the last is dropped.
///
/// Since it may change at any moment, it is never a slice: bytes are copied in and out. Requests
/// use it in place, through a [`Span`].
#[doc(alias("ibv_mr", "MR"))]
#[derive(Clone)]
pub struct Region {
    bytes: AtomicBytes,
    memory: Arc<Registration>,
    is_writable: bool,
}

/// A part of a [`Region`] for a request to send from or read into, like verbs' `ibv_sge`. It does
/// not keep the region alive: a request whose region is gone fails with
/// [`LocalProtection`](super::ErrorKind::LocalProtection).
#[doc(alias("ibv_sge", "SGE", "lkey"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub(super) Sge);

impl Region {
    pub(crate) fn new(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        Ok(Self::over(Arc::new(Registration::shared(domain, len, access)?)))
    }

    pub(crate) fn of_file(domain: &Arc<Domain>, file: &File, access: Access) -> Result<Self> {
        let is_writable = access.modifies();
        let mapping = cxpmd_mem::Region::of_file(file, is_writable).map_err(|cause| {
            let purpose = if is_writable { "reading and writing" } else { "reading" };
            Error::Io { action: format!("map the file for {purpose}"), cause }
        })?;
        Ok(Self::over(Arc::new(Registration::pin(domain, mapping, access)?)))
    }

    pub(super) fn over(memory: Arc<Registration>) -> Self {
        let is_writable = memory.bytes.is_writable();
        Self { bytes: AtomicBytes::new(memory.bytes.clone()), memory, is_writable }
    }

    /// Its size in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a region is never empty")]
    pub fn len(&self) -> usize {
        self.memory.len
    }

    /// The address, length and rkey that a peer needs. The address is not a pointer. No other
    /// region of the process ever has it, so a stale `Remote` reaches nothing, even if the rkey is
    /// reused. The exception is a [raw region](crate::Rdma::register_raw_region).
    #[doc(alias = "rkey")]
    pub fn remote(&self) -> Remote {
        self.memory.remote()
    }

    /// Whether writes to it may land in any order, so that polling one byte says nothing of the
    /// others. It is so by [`Access::RELAXED_ORDERING`], by the device option `relaxed_ordering`,
    /// or because [the firmware demands it](super::RdmaLimits::requires_relaxed_ordering).
    pub fn is_relaxed(&self) -> bool {
        self.memory.key.is_relaxed
    }

    /// Drops it. Unlike `drop`, this returns an error if it was the last clone and the card could not
    /// be made to let go. The application's bytes must then stay valid until the device has closed.
    #[doc(alias = "ibv_dereg_mr")]
    pub fn deregister(self) -> Result<()> {
        Arc::into_inner(self.memory).map_or(Ok(()), |memory| memory.unpin())
    }

    /// The `len` bytes from `offset`.
    #[inline]
    pub fn span(&self, offset: usize, len: usize) -> Result<Span, OutOfRange> {
        self.memory.span(offset, len)
    }

    /// The SGE, the lkey and the pointer of bytes that are to be written.
    #[inline]
    pub(super) fn writable(
        &self,
        offset: usize,
        len: usize,
    ) -> Result<(Sge, u32, *mut u8), OutOfRange> {
        self.check_writable()?;
        let start = self.memory.bytes.as_ptr().wrapping_add(offset);
        Ok((self.span(offset, len)?.0, self.memory.key.lkey, start))
    }

    /// Copies bytes out. A write that arrives meanwhile may show in part.
    #[inline]
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<(), OutOfRange> {
        OutOfRange::check(offset, out.len(), self.len())?;
        self.bytes.read(offset, out);
        barrier::from_device();
        Ok(())
    }

    /// Copies bytes in. Where threads write at once, each word gets the bytes of one of them.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        OutOfRange::check(offset, bytes.len(), self.len())?;
        self.check_writable()?;
        barrier::to_device();
        self.bytes.write(offset, bytes);
        Ok(())
    }

    /// Reads a word in one access, in the host's byte order, as atomic requests treat it.
    #[inline]
    pub fn load(&self, offset: usize) -> Result<u64, OutOfRange> {
        // Only a relaxed load is allowed on read-only memory.
        let word = self.word(offset)?.load(Relaxed);
        fence(Acquire);
        barrier::from_device();
        Ok(word)
    }

    /// Writes a word in one access. That is not atomic with respect to peers' atomic requests.
    #[inline]
    pub fn store(&self, offset: usize, word: u64) -> Result<(), OutOfRange> {
        let place = self.word(offset)?;
        self.check_writable()?;
        barrier::to_device();
        place.store(word, Release);
        Ok(())
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> Result<&AtomicU64, OutOfRange> {
        OutOfRange::check(offset, size_of::<u64>(), self.len())?;
        self.bytes.word(offset).ok_or(OutOfRange::Misaligned(offset))
    }

    #[inline(always)]
    fn check_writable(&self) -> Result<(), OutOfRange> {
        if self.is_writable { Ok(()) } else { Err(OutOfRange::ReadOnly) }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("len", &self.len()).finish_non_exhaustive()
    }
}
