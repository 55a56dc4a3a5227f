//! The application's buffers, and the memory regions (MRs) that it has registered.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::{ptr, slice};

use cxpmd::rdma::{Access, Rdma, Region, Span};
use hashbrown::HashMap;

use crate::abi::*;
use crate::error::{Result, refuse};
use crate::sync::lock;

/// A buffer that the application has lent for one operation.
#[derive(Clone, Copy, Debug)]
pub struct UserMemory {
    start: *mut u8,
    len: usize,
}

/// Whether the card reads a buffer or writes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// This card reads it.
    Source,
    /// A peer's card reads it.
    Exposed,
    Sink,
}

impl UserMemory {
    pub const EMPTY: Self = Self { start: ptr::null_mut(), len: 0 };

    /// # Safety
    ///
    /// Until the operation completes, the bytes are valid and nothing else writes them. If the
    /// operation receives, they may be written, and nothing else reads them. Neither the value nor
    /// a region that is made from it is used after that.
    #[inline(always)]
    pub unsafe fn new(start: Pointer, len: usize) -> Result<Self> {
        if start.is_null() {
            std::hint::cold_path();
            return if len == 0 {
                Ok(Self::EMPTY)
            } else {
                refuse(FI_EINVAL, "a buffer is NULL, and its length is not 0")
            };
        }
        Ok(Self { start: start.cast(), len })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn pointer(self) -> Pointer {
        self.start.cast()
    }

    /// The first `len` bytes, or all if there are fewer, and the rest.
    #[inline(always)]
    pub fn split(self, len: usize) -> (Self, Self) {
        let len = len.min(self.len);
        (Self { len, ..self }, Self { start: self.start.wrapping_add(len), len: self.len - len })
    }

    /// The bytes of a buffer that is sent from.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let start = if self.start.is_null() { ptr::dangling() } else { self.start.cast_const() };
        // SAFETY: `new`'s promise. Only an empty buffer is null.
        unsafe { slice::from_raw_parts(start, self.len) }
    }

    /// Copies `bytes` to its start. One number takes a move, and no call to `memcpy`.
    #[inline(always)]
    pub fn write(self, bytes: &[u8]) {
        assert!(bytes.len() <= self.len);
        // SAFETY: `new`'s promise, and `bytes` are the provider's own. Only the buffers of
        // operations that receive are written.
        let copy = |len| unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.start, len) };
        match bytes.len() {
            8 => copy(8),
            4 => copy(4),
            len => copy(len),
        }
    }

    /// A copy, for an operation that must leave the buffer alone once its call has returned.
    pub fn copied(self) -> Copied {
        Copied(self.bytes().to_vec())
    }

    fn register(self, rdma: &Rdma, is_writable: bool, access: Access) -> cxpmd::Result<Region> {
        // SAFETY: `new`'s promise. The provider makes a reference only to bytes that it
        // sends from, which nothing writes.
        unsafe {
            if is_writable {
                rdma.register_raw_region(self.start, self.len, access)
            } else {
                rdma.register_raw_read_only(self.start, self.len, access)
            }
        }
    }
}

pub struct Copied(Vec<u8>);

impl Copied {
    /// The bytes to send. The operation must keep `self` for as long as it uses them.
    pub fn memory(&self) -> UserMemory {
        UserMemory { start: self.0.as_ptr().cast_mut(), len: self.0.len() }
    }
}

/// An MR: the application's, or one that the provider makes for a single transfer.
pub struct MemoryRegion {
    region: Region,
    is_writable: bool,
    is_exposed: bool,
}

impl MemoryRegion {
    /// Where `memory` starts in it, if it covers it all.
    fn offset_of(&self, memory: UserMemory) -> Option<usize> {
        let offset = memory.start.addr().checked_sub(self.region.remote().address() as usize)?;
        (offset.checked_add(memory.len)? <= self.region.len()).then_some(offset)
    }

    /// The SGE for `memory`, which it covers, and which is no longer than one request may be.
    pub fn span(&self, memory: UserMemory) -> Span {
        let span = self.offset_of(memory).and_then(|at| self.region.span(at, memory.len).ok());
        span.expect("the region was chosen for this memory")
    }

    pub fn rkey(&self) -> u32 {
        self.region.remote().key()
    }
}

/// A domain's MRs, by their `desc`.
///
/// A `desc` is a number and not a pointer, since libfabric before 1.22 lets applications pass
/// anything where none is required. The table has its own lock, since MRs may be made on any thread.
pub struct MemoryRegions {
    rdma: Rdma,
    by_desc: Mutex<HashMap<usize, Arc<MemoryRegion>>>,
}

impl MemoryRegions {
    pub fn new(rdma: Rdma) -> Self {
        Self { rdma, by_desc: Mutex::default() }
    }

    /// Registers `memory` with libfabric's `access` flags, and returns its `desc` and its key.
    pub fn insert(&self, memory: UserMemory, access: u64) -> Result<(usize, u64)> {
        /// Far from small numbers, which a stray `desc` is likely to be.
        static NEXT_DESC: AtomicUsize = AtomicUsize::new(1 << 62);
        /// The driver gives no remote access under an rkey whose low byte is 0.
        const KEY_VARIANT: u32 = 0xff;

        let desc = NEXT_DESC.fetch_add(1, Relaxed);
        if memory.len == 0 {
            return Ok((desc, 0));
        }
        let is_local = access & (FI_REMOTE_READ | FI_REMOTE_WRITE) == 0;
        let is_writable = access & (FI_RECV | FI_READ | FI_REMOTE_WRITE) != 0;
        // A long message is read by its receiver. The application is not given that key.
        let is_exposed = access & FI_REMOTE_READ != 0 || is_local && access & FI_SEND != 0;
        let mut rights = if is_exposed { Access::READ } else { Access::NONE };
        if access & FI_REMOTE_WRITE != 0 {
            rights = rights | Access::WRITE;
            if self.rdma.limits().dc_atomics {
                rights = rights | Access::ATOMIC;
            }
        }
        // Older kernels pin an untouched page for reading as the shared page of zeros, which the
        // application's first write then replaces. So only what cannot be written is pinned that way.
        let region = match memory.register(&self.rdma, true, rights) {
            Err(_) if !is_writable => memory.register(&self.rdma, false, rights)?,
            registered => registered?,
        };
        let region = MemoryRegion { region, is_writable, is_exposed };
        let key = if is_local { region.rkey() & !KEY_VARIANT } else { region.rkey() };
        lock(&self.by_desc).insert(desc, Arc::new(region));
        Ok((desc, key.into()))
    }

    /// The card loses the memory once no operation uses the MR.
    pub fn remove(&self, desc: usize) {
        let removed = lock(&self.by_desc).remove(&desc);
        drop(removed);
    }

    /// The MR that `desc` names, if `memory` can have `role` through it.
    pub fn find(&self, desc: usize, memory: UserMemory, role: Role) -> Option<Arc<MemoryRegion>> {
        if desc == 0 {
            return None;
        }
        let suits = |it: &&Arc<MemoryRegion>| match role {
            Role::Source => true,
            Role::Exposed => it.is_exposed,
            Role::Sink => it.is_writable,
        };
        let regions = lock(&self.by_desc);
        regions.get(&desc).filter(suits).filter(|it| it.offset_of(memory).is_some()).cloned()
    }

    /// Registers `memory` for one transfer. `None` means that it must be copied instead.
    ///
    /// Nothing is cached, since a cache is sound only if it learns of every `munmap`.
    pub fn pin(&self, memory: UserMemory, role: Role) -> Option<Arc<MemoryRegion>> {
        let (is_writable, is_exposed) = (role == Role::Sink, role == Role::Exposed);
        let access = if is_exposed { Access::READ } else { Access::NONE };
        let region = memory
            .register(&self.rdma, is_writable, access)
            .inspect_err(|error| tracing::info!("{} bytes are copied: {error}", memory.len));
        Some(Arc::new(MemoryRegion { region: region.ok()?, is_writable, is_exposed }))
    }
}
