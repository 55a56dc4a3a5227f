//! A value of the application's whose bytes are pinned and have a key, and the way back to it.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

use super::registration::Registration;
use super::{Access, Domain, Region, RegistrationError};
use crate::error::{Error, ErrorKind, Result};

const PARKED: &str = "the value is taken out only once";

/// A boxed value that is neither moved nor used until it is taken out. So a borrow of its bytes
/// lasts until then, whatever its type. The type must be `Send`, since any thread may drop it.
struct Parked<T>(AtomicPtr<T>);

impl<T> Parked<T> {
    /// # Safety
    ///
    /// Nothing will access the value's bytes through the borrow again.
    unsafe fn take(&self) -> Option<T> {
        let value = NonNull::new(self.0.swap(ptr::null_mut(), AcqRel))?;
        // SAFETY: the pointer is from a `Box`, and only one swap can get it.
        Some(*unsafe { Box::from_raw(value.as_ptr()) })
    }
}

impl<T> Drop for Parked<T> {
    fn drop(&mut self) {
        // SAFETY: the mapping that borrowed the bytes shared `self`, so it has gone.
        drop(unsafe { self.take() });
    }
}

pub(super) struct Pinned<T> {
    pub memory: Arc<Registration>,
    /// The mapping shares it, so a dropped `Pinned` frees it only once the card has let go.
    value: Arc<Parked<T>>,
}

impl<T: Send + 'static> Pinned<T> {
    /// Registers the bytes that `bytes_of` finds in `value`. `access` is what peers may do.
    ///
    /// # Safety
    ///
    /// The bytes stay valid, for writing too if `is_writable`, while the value is left alone. The
    /// caller keeps all accesses to them from conflicting.
    pub unsafe fn new(
        domain: &Arc<Domain>,
        value: T,
        bytes_of: impl FnOnce(&mut T) -> *mut [u8],
        (is_writable, access): (bool, Access),
    ) -> Result<Self, RegistrationError<T>> {
        let boxed = Box::into_raw(Box::new(value));
        let value = Arc::new(Parked(AtomicPtr::new(boxed)));
        // SAFETY: this is the only use of the value until it is taken out.
        let bytes = bytes_of(unsafe { &mut *boxed });
        // SAFETY: the caller's promise, and the region keeps the value parked.
        let region = unsafe { application_memory(bytes, is_writable, value.clone()) };
        let pinned = region.and_then(|region| Registration::pin(domain, region, access));
        match pinned {
            Ok(memory) => Ok(Self { memory: Arc::new(memory), value }),
            Err(error) => {
                // SAFETY: no key to the bytes was handed out.
                let memory = unsafe { value.take() }.expect(PARKED);
                Err(RegistrationError { error, memory })
            }
        }
    }
}

impl<T> Pinned<T> {
    /// Takes the memory from the card, and gives the value back.
    pub fn release(mut self) -> Result<T, RegistrationError<Self>> {
        if Arc::get_mut(&mut self.memory).is_none() {
            let why = "buffers or regions of the memory are alive; take them back, and drop them";
            return Err(RegistrationError {
                error: Error::state(ErrorKind::Busy, why),
                memory: self,
            });
        }
        if let Err(error) = self.memory.unpin() {
            return Err(RegistrationError { error, memory: self });
        }
        // SAFETY: no part of the memory is left, and the card can no longer reach it.
        Ok(unsafe { self.value.take() }.expect(PARKED))
    }
}

/// Describes the application's `bytes` for pinning, unless they cannot be memory.
///
/// # Safety
///
/// The bytes stay valid while `owner` lives, for writing too if `is_writable`.
pub(super) unsafe fn application_memory(
    bytes: *mut [u8],
    is_writable: bool,
    owner: Arc<dyn Send + Sync>,
) -> Result<cxpmd_mem::Region> {
    let (start, len) = (bytes.cast::<u8>(), bytes.len());
    let fits = start.addr().checked_add(len).is_some_and(|end| end <= isize::MAX as usize);
    match NonNull::new(start).filter(|_| fits) {
        _ if len == 0 => Err(Error::Config("cannot register 0 bytes".into())),
        None => Err(Error::Config(format!("{len} bytes at {start:p} are no memory"))),
        Some(start) => {
            // SAFETY: the caller's promise.
            Ok(unsafe { cxpmd_mem::Region::of_application(start, len, is_writable, owner) })
        }
    }
}

impl Region {
    /// # Safety
    ///
    /// As for [`Rdma::register_raw_region`](crate::Rdma::register_raw_region).
    pub(crate) unsafe fn at_pointers(
        domain: &Arc<Domain>,
        bytes: *mut [u8],
        (is_writable, access): (bool, Access),
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let memory = unsafe { application_memory(bytes, is_writable, Arc::new(())) }?;
        Ok(Self::over(Arc::new(Registration::pin_at_pointers(domain, memory, access)?)))
    }
}
