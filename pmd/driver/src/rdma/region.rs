//! Memory that the card, and peers if they are allowed, may use at any moment.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use cxpmd_mem::barrier;

use super::registration::{MAX_REGISTERED, Registration};
use super::sge::Sge;
use super::{Access, Domain, OutOfRange, Remote, atomic_copy};
use crate::error::{Error, Result, in_range};

/// A memory region (MR) that peers may reach, as far as its [`Access`] allows. Clones share it,
/// from any thread, and it is deregistered when the last is dropped.
///
/// Since it may change at any moment, it is never a slice: bytes are copied in and out. Requests
/// use it in place, through a [`Span`].
#[doc(alias("ibv_mr", "MR"))]
#[derive(Clone)]
pub struct Region {
    memory: Arc<Registration>,
    max_span: usize,
}

/// A part of a [`Region`] for a request to send from or read into, like verbs' `ibv_sge`. It does
/// not keep the region alive: a request whose region is gone fails with
/// [`LocalProtection`](super::ErrorKind::LocalProtection).
#[doc(alias("ibv_sge", "SGE", "lkey"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub(super) Sge);

impl Region {
    pub(crate) fn new(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        in_range("the length of a region", len, 1..=MAX_REGISTERED)?;
        let limits = &domain.limits;
        if access.atomic && !limits.rc_atomics && !limits.dc_atomics {
            let name = domain.function().name();
            return Err(Error::Unsupported(format!("{name} has no atomic operations")));
        }
        let memory = Arc::new(Registration::shared(domain, len, access)?);
        Ok(Self { memory, max_span: limits.max_message })
    }

    /// Its size in bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a region is never empty")]
    pub fn len(&self) -> usize {
        self.memory.len
    }

    /// The address, length and rkey that a peer needs. The address is not a pointer. No other
    /// region of the process ever has it, so a stale `Remote` reaches nothing, even if the rkey is
    /// reused.
    #[doc(alias = "rkey")]
    pub fn remote(&self) -> Remote {
        Remote::new(self.memory.key.address, self.len() as u64, self.memory.key.lkey)
    }

    /// The `len` bytes from `offset`.
    #[inline]
    pub fn span(&self, offset: usize, len: usize) -> Result<Span, OutOfRange> {
        OutOfRange::check(offset, len, self.len())?;
        if len > self.max_span {
            return Err(OutOfRange::TooLong(len));
        }
        let Registration { key, domain, .. } = &*self.memory;
        Ok(Span(Sge::new(key.address + offset as u64, len as u32, key.lkey, *domain)))
    }

    /// Copies bytes out. A write that arrives meanwhile may show in part.
    #[inline]
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result<(), OutOfRange> {
        OutOfRange::check(offset, out.len(), self.len())?;
        atomic_copy::read(self.memory.bytes.words(), offset, out);
        barrier::from_device();
        Ok(())
    }

    /// Copies bytes in. Where threads write at once, each word gets the bytes of one of them.
    #[inline]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        OutOfRange::check(offset, bytes.len(), self.len())?;
        barrier::to_device();
        atomic_copy::write(self.memory.bytes.words(), offset, bytes);
        Ok(())
    }

    /// Reads a word in one access, in the host's byte order, as atomic requests treat it.
    #[inline]
    pub fn load(&self, offset: usize) -> Result<u64, OutOfRange> {
        self.check_word(offset)?;
        let word = self.memory.bytes.atomic_u64(offset).load(Acquire);
        barrier::from_device();
        Ok(word)
    }

    /// Writes a word in one access. That is not atomic with respect to peers' atomic requests.
    #[inline]
    pub fn store(&self, offset: usize, word: u64) -> Result<(), OutOfRange> {
        self.check_word(offset)?;
        barrier::to_device();
        self.memory.bytes.atomic_u64(offset).store(word, Release);
        Ok(())
    }

    #[inline(always)]
    fn check_word(&self, offset: usize) -> Result<(), OutOfRange> {
        OutOfRange::check(offset, size_of::<u64>(), self.len())?;
        let aligned = offset.is_multiple_of(size_of::<u64>());
        if aligned { Ok(()) } else { Err(OutOfRange::Misaligned(offset)) }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("len", &self.len()).finish_non_exhaustive()
    }
}
