//! Registering the application's own memory for RDMA.

use std::fs::File;
use std::ptr;

use super::Rdma;
use crate::error::Result;
use crate::rdma::{Access, ReadOnly, Region, Registered, RegistrationError};

impl Rdma {
    /// Pins and registers memory that the application has, such as a `Vec<u8>`, a `Box<[u8]>`, or a
    /// mapping of anonymous memory, shared memory or hugepages. It may have any alignment.
    /// [`Registered::deregister`] gives it back, and so does an error.
    #[doc(alias = "ibv_reg_mr")]
    pub fn register<T>(&self, memory: T) -> Result<Registered<T>, RegistrationError<T>>
    where
        T: AsMut<[u8]> + Send + 'static,
    {
        Registered::new(&self.domain, memory)
    }

    /// As [`Rdma::register`], for memory that the card only reads, such as an `Arc<[u8]>` or a
    /// read-only mapping. With [`Access::READ`], peers may read all of it.
    #[doc(alias = "ibv_reg_mr")]
    pub fn register_read_only<T>(
        &self,
        memory: T,
        access: Access,
    ) -> Result<ReadOnly<T>, RegistrationError<T>>
    where
        T: AsRef<[u8]> + Send + 'static,
    {
        ReadOnly::new(&self.domain, memory, access)
    }

    /// Maps the whole of a file, and registers its pages in the page cache. The card sees
    /// later buffered or mapped writes in place. After an `O_DIRECT` write, a punched hole or a
    /// truncation it keeps the old pages, so register the file again.
    ///
    /// It is read-only unless `access` lets peers change it. Linux allows that only for a file in
    /// tmpfs or hugetlbfs.
    #[doc(alias("ibv_reg_mr", "mmap"))]
    pub fn register_file(&self, file: &File, access: Access) -> Result<Region> {
        Region::of_file(&self.domain, file, access)
    }

    /// As [`Rdma::register`], for `len` bytes that no Rust value owns. They may overlap another
    /// registration.
    ///
    /// # Safety
    ///
    /// - If the bytes are mapped, they are initialised and may be written. They stay so until
    ///   [`Registered::deregister`] succeeds, or else until the device has closed.
    /// - A [`Buffer`](crate::rdma::Buffer) or a slice of them counts as a reference: while it lives,
    ///   nothing else writes its bytes, nor reads them if it is mutable.
    /// - No reference points to the bytes of a [`Region`] that may be written.
    #[doc(alias = "ibv_reg_mr")]
    pub unsafe fn register_raw(&self, start: *mut u8, len: usize) -> Result<Registered<()>> {
        // SAFETY: the caller's promise.
        Ok(unsafe {
            Registered::with(&self.domain, (), |()| ptr::slice_from_raw_parts_mut(start, len))
        }?)
    }

    /// Pins and registers `len` bytes as one region, as `ibv_reg_mr` does: the address in its
    /// [`Remote`](crate::rdma::Remote) is `start`. So a stale rkey is refused only until its number
    /// and its low byte have both come round. Dropping the last clone takes the bytes from the card.
    ///
    /// # Safety
    ///
    /// - If the bytes are mapped, they may be written, and stay so while the region lives.
    /// - No reference points to bytes that a peer or a request may be writing, nor a mutable one to
    ///   bytes that they may be reading.
    #[doc(alias = "ibv_reg_mr")]
    pub unsafe fn register_raw_region(
        &self,
        start: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<Region> {
        let bytes = ptr::slice_from_raw_parts_mut(start, len);
        // SAFETY: the caller's promise.
        unsafe { Region::at_pointers(&self.domain, bytes, (true, access)) }
    }

    /// As [`Rdma::register_raw_region`], for memory that the card only reads, such as constants or a
    /// mapping of a file. `access` may grant only [`Access::READ`].
    ///
    /// # Safety
    ///
    /// - If the bytes are mapped, they stay so while the region lives.
    /// - No mutable reference points to bytes that a peer or a request may be reading.
    #[doc(alias = "ibv_reg_mr")]
    pub unsafe fn register_raw_read_only(
        &self,
        start: *const u8,
        len: usize,
        access: Access,
    ) -> Result<Region> {
        let bytes = ptr::slice_from_raw_parts_mut(start.cast_mut(), len);
        // SAFETY: the caller's promise, and neither key nor map allows a write.
        unsafe { Region::at_pointers(&self.domain, bytes, (false, access)) }
    }
}
