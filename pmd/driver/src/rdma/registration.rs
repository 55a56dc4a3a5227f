//! Memory under a key of its own.
//!
//! The memory belongs to the key, so it is freed only once the card has given up the key, whatever
//! requests still name it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_mem::Window;
use cxpmd_prm::{Bits, mkc};

use super::{Access, Domain};
use crate::Result;
use crate::resources::MemoryKey;

/// Memory of this size or more gets a mapping of its own, which goes back to the system.
const LARGE: usize = 1 << 20;
/// Two cache lines, because x86 prefetches them in pairs.
const ALIGN: usize = 128;
/// The low byte of the keys to memory that is lent as slices. No key to a region has it, so a span
/// that outlives its region cannot come to name such memory, even if the card reuses the key's
/// number and the allocator its address.
const PRIVATE_VARIANT: u8 = 0;

pub(super) struct Registration {
    pub bytes: Window,
    pub key: u32,
    pub domain: u32,
    _key: MemoryKey,
    _domain: Arc<Domain>,
}

impl Registration {
    /// Zeroed memory that only the driver's own descriptors name.
    pub fn private(domain: &Arc<Domain>, len: usize) -> Result<Self> {
        Self::new(domain, len, &[mkc::LR, mkc::LW], PRIVATE_VARIANT)
    }

    /// Zeroed memory whose key the application holds, and may give to peers.
    pub fn shared(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        let remote = [(access.read, mkc::RR), (access.write, mkc::RW), (access.atomic, mkc::A)];
        let granted = remote.into_iter().filter_map(|(granted, right)| granted.then_some(right));
        let rights: Vec<_> = [mkc::LR, mkc::LW].into_iter().chain(granted).collect();
        let variant = domain.next_variant.fetch_add(1, Relaxed) % u32::from(u8::MAX) + 1;
        Self::new(domain, len, &rights, variant as u8)
    }

    pub fn is_private(&self) -> bool {
        self.key as u8 == PRIVATE_VARIANT
    }

    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.bytes.as_ptr().addr() as u64
    }

    fn new(domain: &Arc<Domain>, len: usize, rights: &[Bits], variant: u8) -> Result<Self> {
        let function = domain.function();
        let (bytes, key) = if len >= LARGE {
            let region = Arc::new(cxpmd_mem::Region::allocate(len, domain.heap.placement())?);
            let key = function.create_memory_key(&region, len, rights, variant)?;
            (Window::from(region), key)
        } else {
            let piece = domain.heap.allocate(len.next_multiple_of(ALIGN), ALIGN)?;
            (piece.clone(), function.create_key_to_piece(piece, len, rights, variant)?)
        };
        let bytes = bytes.slice(0, len).expect("at least `len` bytes were allocated");
        Ok(Self { bytes, key: key.key, domain: domain.id, _key: key, _domain: Arc::clone(domain) })
    }
}
