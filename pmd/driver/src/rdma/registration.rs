//! Memory with an mkey of its own, which backs buffers, regions and atomic results.
//!
//! The mkey owns the memory, so the memory is freed only after the mkey is destroyed. A WR that
//! still points to it then fails on the key.

use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_mem::Window;
use cxpmd_prm::{Bits, mkc};

use super::Domain;
use crate::error::Result;
use crate::resources::{Addressing, MemoryKey};

/// The most bytes that one call registers. It is far above any real use, and only catches mistakes.
pub(super) const MAX_REGISTERED: usize = 1 << 40;
/// Memory of this size or more gets a mapping of its own, which goes back to the system.
const LARGE: usize = 1 << 20;
/// Two cache lines, because x86 prefetches them in pairs.
const ALIGN: usize = 128;

/// The remote access flags of a region, a queue pair or a target. Combine them with `|`. Local
/// reads and writes are always allowed.
#[doc(alias = "ibv_access_flags")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub(super) read: bool,
    pub(super) write: bool,
    pub(super) atomic: bool,
}

impl Access {
    /// No remote access.
    pub const NONE: Self = Self { read: false, write: false, atomic: false };
    /// RDMA reads.
    #[doc(alias = "IBV_ACCESS_REMOTE_READ")]
    pub const READ: Self = Self { read: true, ..Self::NONE };
    /// RDMA writes.
    #[doc(alias = "IBV_ACCESS_REMOTE_WRITE")]
    pub const WRITE: Self = Self { write: true, ..Self::NONE };
    /// Compare-and-swap and fetch-and-add.
    #[doc(alias = "IBV_ACCESS_REMOTE_ATOMIC")]
    pub const ATOMIC: Self = Self { atomic: true, ..Self::NONE };
    /// All three.
    pub const ALL: Self = Self { read: true, write: true, atomic: true };
}

impl std::ops::BitOr for Access {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            read: self.read || other.read,
            write: self.write || other.write,
            atomic: self.atomic || other.atomic,
        }
    }
}

pub(super) struct Registration {
    /// The `len` bytes that the mkey covers, padded to a multiple of 8 for `atomic_copy`.
    pub bytes: Window,
    pub len: usize,
    pub key: MemoryKey,
    pub domain: u32,
    _domain: Arc<Domain>,
}

impl Registration {
    /// Zeroed memory with local access only, whose lkey never leaves the driver.
    pub fn private(domain: &Arc<Domain>, len: usize) -> Result<Self> {
        Self::new(domain, len, &[mkc::LR, mkc::LW], Addressing::Local)
    }

    /// Zeroed memory for a region, whose rkey the application may give to peers.
    pub fn shared(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        let remote = [(access.read, mkc::RR), (access.write, mkc::RW), (access.atomic, mkc::A)];
        let granted = remote.into_iter().filter_map(|(granted, right)| granted.then_some(right));
        let rights: Vec<_> = [mkc::LR, mkc::LW].into_iter().chain(granted).collect();
        // The mkey's low byte cycles from 1 to 255. 0 is kept for private memory.
        let count = domain.next_key_variant.fetch_add(1, Relaxed) % u32::from(u8::MAX);
        let variant = NonZeroU8::MIN.saturating_add(count as u8);
        Self::new(domain, len, &rights, Addressing::Shared(variant))
    }

    pub fn is_private(&self) -> bool {
        self.key.lkey as u8 == 0
    }

    fn new(
        domain: &Arc<Domain>,
        len: usize,
        rights: &[Bits],
        addressing: Addressing,
    ) -> Result<Self> {
        let function = domain.function();
        let (bytes, key) = if len >= LARGE {
            let region = Arc::new(cxpmd_mem::Region::allocate(len, domain.heap.placement())?);
            let key = function.create_memory_key(&region, len, rights, addressing)?;
            (Window::from(region), key)
        } else {
            let piece = domain.heap.allocate(len.next_multiple_of(ALIGN), ALIGN)?;
            (piece.clone(), function.create_key_to_piece(piece, len, rights, addressing)?)
        };
        let bytes = bytes.slice(0, len.next_multiple_of(size_of::<u64>()));
        let bytes = bytes.expect("whole cache lines were allocated");
        Ok(Self { bytes, len, key, domain: domain.id, _domain: Arc::clone(domain) })
    }
}
