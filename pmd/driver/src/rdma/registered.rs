//! The application's own memory while it is registered.

use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, ptr, slice};

use super::claims::Claims;
use super::pinned::Pinned;
use super::{Access, Buffer, Domain, OutOfRange, Region, RegistrationError, Remote, Span};
use crate::error::{Result, in_range};

/// The application's memory `T`, pinned and registered. It hands out parts of the bytes, and each
/// byte is in one part at a time:
///
/// | Part | The application | The card |
/// |---|---|---|
/// | A [`Buffer`] | Has a slice, while it holds the buffer | Uses it while it is posted, or bound to a window |
/// | A [`Region`] | Copies in and out | Uses it at any time, and so may peers |
/// | Neither | Has a [slice](Registered::get_mut) | Leaves it alone |
///
/// Making and dropping a part allocates and takes a lock, so a busy worker keeps its parts.
/// Dropping the `Registered` drops `T` once the last part has gone.
#[doc(alias("ibv_mr", "MR"))]
pub struct Registered<T> {
    pinned: Pinned<T>,
    claims: Claims,
}

impl<T: Send + 'static> Registered<T> {
    pub(crate) fn new(domain: &Arc<Domain>, memory: T) -> Result<Self, RegistrationError<T>>
    where
        T: AsMut<[u8]>,
    {
        // SAFETY: an exclusive borrow of a value's bytes is the only way to them.
        unsafe { Self::with(domain, memory, |memory| ptr::from_mut(memory.as_mut())) }
    }

    /// # Safety
    ///
    /// The bytes that `bytes_of` gives are initialised, and stay valid for writing while `memory`
    /// is left alone. Nothing else makes an access that conflicts with a part or a slice.
    pub(crate) unsafe fn with(
        domain: &Arc<Domain>,
        memory: T,
        bytes_of: impl FnOnce(&mut T) -> *mut [u8],
    ) -> Result<Self, RegistrationError<T>> {
        // SAFETY: the caller's promise. No peer can use this key, and the claims part the rest.
        let pinned = unsafe { Pinned::new(domain, memory, bytes_of, (true, Access::NONE)) }?;
        Ok(Self { claims: Claims::new(pinned.memory.len), pinned })
    }
}

impl<T> Registered<T> {
    /// Its size in bytes.
    #[expect(clippy::len_without_is_empty, reason = "registered memory is never empty")]
    pub fn len(&self) -> usize {
        self.pinned.memory.len
    }

    /// The `len` bytes from `offset`, unless one is in a buffer or a region.
    pub fn get(&self, offset: usize, len: usize) -> Result<&[u8]> {
        self.claims.check_free(offset, len)?;
        // SAFETY: they lie inside, and no part has them or can get them during this borrow.
        Ok(unsafe { slice::from_raw_parts(self.start().add(offset), len) })
    }

    /// As [`Registered::get`], mutably.
    pub fn get_mut(&mut self, offset: usize, len: usize) -> Result<&mut [u8]> {
        self.claims.check_free(offset, len)?;
        // SAFETY: as in `get`, and `self` is borrowed exclusively.
        Ok(unsafe { slice::from_raw_parts_mut(self.start().add(offset), len) })
    }

    /// Hands out the `len` bytes from `offset` as a buffer, with no firmware command. They come
    /// back when it is dropped.
    pub fn buffer(&mut self, offset: usize, len: usize) -> Result<Buffer> {
        let claim = self.claims.claim(offset, len)?;
        // SAFETY: the claim is on this memory, which `with` vouches for.
        unsafe { Buffer::claimed(&self.pinned.memory, claim) }
    }

    /// Cuts all of it into buffers of `len` bytes, in order. A shorter rest is left over.
    pub fn buffers(&mut self, len: usize) -> Result<Vec<Buffer>> {
        in_range("the length of a buffer", len, 1..=self.len())?;
        (0..self.len() / len).map(|index| self.buffer(index * len, len)).collect()
    }

    /// Hands out the `len` bytes from `offset` as a region, with a key of its own that gives peers
    /// `access`. They come back when its last clone is dropped. Both wait for the firmware; a
    /// [`WindowPool`](super::WindowPool) does not.
    pub fn region(&mut self, offset: usize, len: usize, access: Access) -> Result<Region> {
        let claim = self.claims.claim(offset, len)?;
        Ok(Region::over(Arc::new(self.pinned.memory.part(claim, access)?)))
    }

    /// Where the slice of `buffer` starts in this memory, if it is a part of it.
    pub fn offset_of(&self, buffer: &Buffer) -> Option<usize> {
        let offset = buffer.as_ptr().addr().checked_sub(self.start().addr())?;
        (offset >= buffer.headroom() && offset + buffer.capacity() <= self.len()).then_some(offset)
    }

    /// Destroys the key, unpins the memory and gives it back, also if the card has failed. It fails
    /// as [`Busy`](crate::ErrorKind::Busy) while a buffer or a region of it is alive.
    #[doc(alias = "ibv_dereg_mr")]
    pub fn deregister(self) -> Result<T, RegistrationError<Self>> {
        let Self { pinned, claims } = self;
        pinned.release().map_err(|failed| failed.map(|pinned| Self { pinned, claims }))
    }

    fn start(&self) -> *mut u8 {
        self.pinned.memory.bytes.as_ptr()
    }
}

/// The application's memory `T`, registered for reading alone. Nothing can change it, so it is a
/// slice for any thread while any number of requests send from it, and peers read it.
#[doc(alias("ibv_mr", "MR"))]
pub struct ReadOnly<T>(Pinned<T>);

impl<T: AsRef<[u8]> + Send + 'static> ReadOnly<T> {
    pub(crate) fn new(
        domain: &Arc<Domain>,
        memory: T,
        access: Access,
    ) -> Result<Self, RegistrationError<T>> {
        let bytes_of = |memory: &mut T| ptr::from_ref((*memory).as_ref()).cast_mut();
        // SAFETY: the bytes are borrowed from the value, and neither key nor map allows a write.
        unsafe { Pinned::new(domain, memory, bytes_of, (false, access)) }.map(Self)
    }
}

impl<T> ReadOnly<T> {
    /// The `len` bytes from `offset`, for a request to send from or a window to expose. A read into
    /// them fails with [`LocalProtection`](super::ErrorKind::LocalProtection).
    #[inline]
    pub fn span(&self, offset: usize, len: usize) -> Result<Span, OutOfRange> {
        self.0.memory.span(offset, len)
    }

    /// What a peer needs in order to read it, as [`Region::remote`].
    #[doc(alias = "rkey")]
    pub fn remote(&self) -> Remote {
        self.0.memory.remote()
    }

    /// Destroys the key, unpins the memory and gives it back, also if the card has failed. Requests
    /// that still name it fail.
    #[doc(alias = "ibv_dereg_mr")]
    pub fn deregister(self) -> Result<T, RegistrationError<Self>> {
        self.0.release().map_err(|failed| failed.map(Self))
    }
}

impl<T> Deref for ReadOnly<T> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let bytes = &self.0.memory.bytes;
        // SAFETY: it is the shared borrow that `new` took, and the value is still parked.
        unsafe { slice::from_raw_parts(bytes.as_ptr(), bytes.len()) }
    }
}

impl<T> fmt::Debug for Registered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registered").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ReadOnly<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadOnly").field("len", &self.len()).finish_non_exhaustive()
    }
}
