//! Memory under a key of its own.
//!
//! The memory belongs to the key, so it is freed only once the card has given up the key, whatever
//! requests still name it.

use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_mem::Window;
use cxpmd_prm::{Bits, mkc};

use super::{Access, Domain};
use crate::error::Result;
use crate::resources::{Addressing, MemoryKey};

/// Memory of this size or more gets a mapping of its own, which goes back to the system.
const LARGE: usize = 1 << 20;
/// Two cache lines, because x86 prefetches them in pairs.
const ALIGN: usize = 128;

pub(super) struct Registration {
    /// The `len` bytes that the key covers, and up to the end of their last word.
    pub bytes: Window,
    pub len: usize,
    pub key: MemoryKey,
    pub domain: u32,
    _domain: Arc<Domain>,
}

impl Registration {
    /// Zeroed memory that only the driver's own descriptors name.
    pub fn private(domain: &Arc<Domain>, len: usize) -> Result<Self> {
        Self::new(domain, len, &[mkc::LR, mkc::LW], Addressing::Local)
    }

    /// Zeroed memory whose key the application holds, and may give to peers.
    pub fn shared(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        let remote = [(access.read, mkc::RR), (access.write, mkc::RW), (access.atomic, mkc::A)];
        let granted = remote.into_iter().filter_map(|(granted, right)| granted.then_some(right));
        let rights: Vec<_> = [mkc::LR, mkc::LW].into_iter().chain(granted).collect();
        let turn = domain.next_variant.fetch_add(1, Relaxed) % u32::from(u8::MAX);
        Self::new(
            domain,
            len,
            &rights,
            Addressing::Shared(NonZeroU8::MIN.saturating_add(turn as u8)),
        )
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
