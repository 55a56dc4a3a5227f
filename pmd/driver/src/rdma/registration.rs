//! Memory with an mkey of its own, which backs buffers, regions and atomic results. It is
//! allocated here, or is the application's.
//!
//! The mkey owns the memory, so the memory is freed only after the mkey is destroyed. A WR that
//! still points to it then fails on the key.

use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_mem::Window;
use cxpmd_prm::{Bits, mkc};

use super::claims::Claim;
use super::sge::Sge;
use super::{Domain, OutOfRange, Remote, Span};
use crate::dma::DmaMap;
use crate::error::{Error, Result, in_range};
use crate::resources::{Addressing, Extent, MemoryKey};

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
    pub(super) relaxed: bool,
}

impl Access {
    /// No remote access.
    pub const NONE: Self = Self { read: false, write: false, atomic: false, relaxed: false };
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
    pub const ALL: Self = Self { read: true, write: true, atomic: true, ..Self::NONE };
    /// Grants nothing, and lets the card use PCIe relaxed ordering for a region, if it can. Some
    /// hosts, such as AMD's EPYC, need that for full speed. Queue pairs, targets and windows ignore
    /// it.
    ///
    /// Writes may then land in any order, so **a write's last byte says nothing of the others**.
    /// A completion still does. See [`Region::is_relaxed`](super::Region::is_relaxed).
    #[doc(alias = "IBV_ACCESS_RELAXED_ORDERING")]
    pub const RELAXED_ORDERING: Self = Self { relaxed: true, ..Self::NONE };

    /// Whether it lets a peer change the memory.
    pub(crate) fn modifies(self) -> bool {
        self.write || self.atomic
    }

    /// The bits of an mkey's context that grant it.
    fn rights(self) -> impl Iterator<Item = Bits> {
        let rights = [(self.read, mkc::RR), (self.write, mkc::RW), (self.atomic, mkc::A)];
        rights.into_iter().filter_map(|(granted, right)| granted.then_some(right))
    }
}

impl std::ops::BitOr for Access {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            read: self.read || other.read,
            write: self.write || other.write,
            atomic: self.atomic || other.atomic,
            relaxed: self.relaxed || other.relaxed,
        }
    }
}

pub(super) struct Registration {
    /// The `len` bytes that the mkey covers. Allocated ones are padded to a multiple of 8, so that
    /// all can be copied as words.
    pub bytes: Window,
    pub len: usize,
    pub key: MemoryKey,
    pub domain: u32,
    max_span: usize,
    /// The registration of which this is a part, which cannot end meanwhile.
    _whole: Option<Arc<Registration>>,
    /// The map of the application's memory, unless this is a part.
    map: Option<Arc<DmaMap>>,
    pub owner: Arc<Domain>,
}

impl Registration {
    /// Zeroed memory with local access only, whose lkey never leaves the driver.
    pub fn private(domain: &Arc<Domain>, len: usize) -> Result<Self> {
        Self::new(domain, len, &[mkc::LR, mkc::LW], Addressing::Local)
    }

    /// Zeroed memory for a region, whose rkey the application may give to peers.
    pub fn shared(domain: &Arc<Domain>, len: usize, access: Access) -> Result<Self> {
        in_range("the length of a region", len, 1..=MAX_REGISTERED)?;
        Self::new(domain, len, &rights(domain, access, true)?, fresh_addressing(domain))
    }

    /// Pins and maps the application's memory.
    ///
    /// Its key has fresh addresses even if no peer gets it. The application may register the same
    /// bytes again, under the same key number, while a queue that could not be destroyed still has
    /// WQEs for them.
    pub fn pin(domain: &Arc<Domain>, memory: cxpmd_mem::Region, access: Access) -> Result<Self> {
        Self::pin_as(domain, memory, access, fresh_addressing(domain))
    }

    /// As [`Registration::pin`], but WQEs and peers name the bytes by their pointers.
    pub fn pin_at_pointers(
        domain: &Arc<Domain>,
        memory: cxpmd_mem::Region,
        access: Access,
    ) -> Result<Self> {
        Self::pin_as(domain, memory, access, Addressing::Pointers(next_variant(domain)))
    }

    fn pin_as(
        domain: &Arc<Domain>,
        memory: cxpmd_mem::Region,
        access: Access,
        addressing: Addressing,
    ) -> Result<Self> {
        in_range("the length of registered memory", memory.len(), 1..=MAX_REGISTERED)?;
        let rights = rights(domain, access, memory.is_writable())?;
        let memory = Arc::new(memory);
        let map = Arc::new(DmaMap::new(&domain.function().device, &memory)?);
        let key = (&rights[..], addressing);
        let pinned = Self::mapped(domain, memory.into(), map.iova(), Arc::clone(&map), key);
        // A command that timed out keeps the map, which must not keep the application's memory.
        let mut pinned = pinned.inspect_err(|_| drop(map.revoke()))?;
        pinned.map = Some(map);
        Ok(pinned)
    }

    /// Takes the application's memory from the card, whatever else keeps its key or its map.
    pub fn unpin(&self) -> Result<()> {
        let Some(map) = &self.map else { return Ok(()) };
        // A failed card destroys no key. The IOMMU then keeps it out, and closing reports it.
        let _ = self.key.destroy_now();
        map.revoke()
    }

    /// Another key, to the pinned bytes of `claim`, which it owns.
    pub fn part(self: &Arc<Self>, claim: Claim, access: Access) -> Result<Self> {
        let (offset, len) = claim.extent();
        let map = self.map.clone().expect("only pinned memory has claims");
        let bytes = self.bytes.slice(offset, len).expect("the range has been claimed");
        let (iova, rights) = (map.iova() + offset as u64, rights(&self.owner, access, true)?);
        let key = (&rights[..], fresh_addressing(&self.owner));
        let mut part = Self::mapped(&self.owner, bytes, iova, (map, claim), key)?;
        part._whole = Some(Arc::clone(self));
        Ok(part)
    }

    fn mapped(
        domain: &Arc<Domain>,
        bytes: Window,
        iova: u64,
        map: impl Send + Sync + 'static,
        (rights, addressing): (&[Bits], Addressing),
    ) -> Result<Self> {
        let (start, len) = (bytes.as_ptr().addr() as u64, bytes.len());
        let extent = Extent { start, iova, len };
        let key = domain.function().create_key(extent, map, rights, addressing)?;
        Ok(Self::with_key(domain, bytes, len, key))
    }

    fn with_key(domain: &Arc<Domain>, bytes: Window, len: usize, key: MemoryKey) -> Self {
        let (max_span, owner) = (domain.limits.max_message, Arc::clone(domain));
        Self { bytes, len, key, domain: domain.id, max_span, _whole: None, map: None, owner }
    }

    pub fn remote(&self) -> Remote {
        Remote::new(self.key.address, self.len as u64, self.key.lkey)
    }

    /// The SGE for `len` bytes from `offset`.
    #[inline]
    pub fn span(&self, offset: usize, len: usize) -> Result<Span, OutOfRange> {
        OutOfRange::check(offset, len, self.len)?;
        if len > self.max_span {
            return Err(OutOfRange::TooLong(len));
        }
        Ok(Span(Sge::new(self.key.address + offset as u64, len as u32, self.key.lkey, self.domain)))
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
        Ok(Self::with_key(domain, bytes, len, key))
    }
}

/// The map would otherwise keep the application's value for as long as a key or a queue that cannot
/// be destroyed. That is for ever if the value holds a handle of the device.
impl Drop for Registration {
    fn drop(&mut self) {
        // Dropping the map tries again, and gives the warning.
        let _ = self.unpin();
    }
}

/// The access bits of an mkey that grants peers `access`.
fn rights(domain: &Domain, access: Access, is_writable: bool) -> Result<Vec<Bits>> {
    if access.modifies() && !is_writable {
        return Err(Error::Config("read-only memory can grant only Access::READ".into()));
    } else if access.atomic && !domain.limits.has_atomics() {
        let name = domain.function().name();
        return Err(Error::Unsupported(format!("{name} has no atomic operations")));
    }
    let local = [mkc::LR].into_iter().chain(is_writable.then_some(mkc::LW));
    let ordering = domain.function().key_ordering.bits(access.relaxed);
    Ok(local.chain(access.rights()).chain(ordering).collect())
}

fn fresh_addressing(domain: &Domain) -> Addressing {
    Addressing::Shared(next_variant(domain))
}

/// The mkey's low byte cycles from 1 to 255. 0 is kept for private memory.
fn next_variant(domain: &Domain) -> NonZeroU8 {
    let count = domain.next_key_variant.fetch_add(1, Relaxed) % u32::from(u8::MAX);
    NonZeroU8::MIN.saturating_add(count as u8)
}
