//! Memory keys (mkeys). Each covers one contiguous range, and the card refuses any address outside
//! it.

use std::num::NonZeroU8;
use std::sync::{Arc, Weak};

use cxpmd_mem::{Pool, Region, raw};
use cxpmd_prm::{
    AccessMode, Array, Bits, OPEN, Opcode, cmd_hca_cap, create_mkey_in, create_mkey_out,
    destroy_mkey_in, mkc,
};

use super::Function;
use super::fresh_addresses::{self, MAX_PAGE_SHIFT};
use crate::control::{Object, ObjectBuilder};
use crate::dma::{DmaBuf, DmaMap};
use crate::error::Result;
use crate::firmware::Command;
use crate::sync::lock;

const TRANSLATIONS: Array = Array::new(create_mkey_in::KLM_PAS_MTT.offset, 64, OPEN);
/// The read and write bits of an MTT entry, which a card with on-demand paging checks.
const TRANSLATION_PRESENT: u64 = 0b11;
/// The `qpn` of a key that is bound to no queue pair.
const NO_QP: u32 = 0xff_ffff;

/// Bytes by their virtual and their I/O address.
pub(crate) struct Extent {
    pub start: u64,
    pub iova: u64,
    pub len: usize,
}

/// The addresses that WQEs use for the memory, and the low byte of its key, which the driver
/// chooses.
#[derive(Clone, Copy)]
pub(crate) enum Addressing {
    /// For an lkey: virtual addresses, so that a WQE holds plain pointers. The low byte is 0.
    Local,
    /// For an rkey: [`fresh_addresses`], so that a peer's stale address reaches nothing even if the
    /// key's number is reused. The low byte is never 0, so a stale rkey never equals a local key
    /// either.
    Shared(NonZeroU8),
    /// For an rkey whose peers name pointers, as in verbs. Only the low byte, which is never 0,
    /// tells it from an earlier key of the same number.
    Pointers(NonZeroU8),
}

pub(crate) struct MemoryKey {
    object: Arc<Object>,
    memory: Arc<dyn Send + Sync>,
    /// The key as WQEs have it. For shared memory it is the rkey too.
    pub lkey: u32,
    /// The address of its first byte, as WQEs have it.
    pub address: u64,
    /// Whether the card's writes through it may land out of order.
    pub is_relaxed: bool,
}

impl MemoryKey {
    /// Keeps the key and its memory for as long as the card has `queue`, whose WQEs name them. If
    /// the queue cannot be destroyed, the memory stays out of use until the function has stopped.
    pub fn outlive(&self, queue: &Object) {
        queue.needs(&self.object);
        queue.keep(Arc::clone(&self.memory));
    }

    /// Destroys the key now, whatever else keeps it. If that fails, dropping it tries again.
    pub fn destroy_now(&self) -> Result<()> {
        self.object.destroy_now()
    }
}

/// A packet pool that is mapped and registered for this function.
pub(crate) struct PoolKey {
    pub memory_key: MemoryKey,
    /// Keeps the pool's number from passing to another pool.
    pub pool: Pool,
}

pub(super) type PoolKeys = Vec<Weak<PoolKey>>;

impl Function {
    /// Maps `pool` for this function, unless it is mapped already.
    pub fn pool_key(&self, pool: &Pool) -> Result<Arc<PoolKey>> {
        let mut keys = lock(&self.pool_keys);
        keys.retain(|key| key.strong_count() > 0);
        let is_for_pool =
            |key: &Arc<PoolKey>| raw::pool_number(&key.pool) == raw::pool_number(pool);
        if let Some(key) = keys.iter().filter_map(Weak::upgrade).find(is_for_pool) {
            return Ok(key);
        }
        // SAFETY: the key is local, so the card touches only buffers that a queue has posted.
        let region = unsafe { raw::pool_region(pool) };
        // PCIe relaxed ordering, as in Linux and DPDK. CQEs are still ordered after the frames.
        let rights: Vec<_> = self.key_ordering.bits(true).chain([mkc::LR, mkc::LW]).collect();
        let memory_key =
            self.create_memory_key(region, region.len(), &rights, Addressing::Local)?;
        let key = Arc::new(PoolKey { memory_key, pool: pool.clone() });
        keys.push(Arc::downgrade(&key));
        Ok(key)
    }

    /// A key to the first `len` bytes of `region`, with the access bits in `rights`.
    pub fn create_memory_key(
        &self,
        region: &Arc<Region>,
        len: usize,
        rights: &[Bits],
        addressing: Addressing,
    ) -> Result<MemoryKey> {
        let map = DmaMap::new(&self.device, region)?;
        let extent = Extent { start: region.as_ptr().addr() as u64, iova: map.iova(), len };
        self.create_key(extent, map, rights, addressing)
    }

    /// A key to the first `len` bytes of a heap allocation, which the key then owns.
    pub fn create_key_to_piece(
        &self,
        piece: DmaBuf,
        len: usize,
        rights: &[Bits],
        addressing: Addressing,
    ) -> Result<MemoryKey> {
        let extent = Extent { start: piece.as_ptr().addr() as u64, iova: piece.iova(), len };
        self.create_key(extent, piece, rights, addressing)
    }

    /// A key to bytes that are mapped for as long as `memory` lives, which the key then owns.
    pub fn create_key(
        &self,
        Extent { start, iova, len }: Extent,
        memory: impl Send + Sync + 'static,
        rights: &[Bits],
        addressing: Addressing,
    ) -> Result<MemoryKey> {
        let (start, variant) = match addressing {
            Addressing::Local => (start, 0),
            Addressing::Shared(variant) => (fresh_addresses::take(iova, len), variant.get()),
            Addressing::Pointers(variant) => (start, variant.get()),
        };
        // The IOVAs are contiguous, so the page size is limited only by how many low bits the key's
        // address and the IOVA share. Large pages keep the MTT short.
        let page_shift = (start ^ iova).trailing_zeros().min(MAX_PAGE_SHIFT);
        let first_page = iova >> page_shift << page_shift;
        let pages = ((iova - first_page) as usize + len).div_ceil(1 << page_shift);
        let pairs = pages.div_ceil(2);
        let can_page = self.capabilities().general.has(cmd_hca_cap::PG);

        let context = create_mkey_in::MEMORY_KEY_MKEY_ENTRY;
        let mut create = Command::new(Opcode::CREATE_MKEY, TRANSLATIONS.end(pairs * 2))
            .with(create_mkey_in::PG_ACCESS, can_page)
            .with(create_mkey_in::TRANSLATIONS_OCTWORD_ACTUAL_SIZE, pairs as u64)
            .with(context.field(mkc::ACCESS_MODE_1_0), AccessMode::MTT)
            .with(context.field(mkc::MKEY_7_0), variant)
            .with(context.field(mkc::START_ADDR), start)
            .with(context.field(mkc::LEN), len as u64)
            .with(context.field(mkc::TRANSLATIONS_OCTWORD_SIZE), pairs as u64)
            .with(context.field(mkc::LOG_PAGE_SIZE), page_shift);
        for &right in rights {
            context.field(right).set(&mut create.input, true);
        }
        let present = if can_page { TRANSLATION_PRESENT } else { 0 };
        for page in 0..pages {
            let address = first_page + ((page as u64) << page_shift);
            TRANSLATIONS.at(page).set(&mut create.input, address | present);
        }
        let memory: Arc<dyn Send + Sync> = Arc::new(memory);
        let object = self.key_builder(create).owns(Arc::clone(&memory)).create(&self.control)?;
        let lkey = object.number() << u8::BITS | u32::from(variant);
        let mut bits = self.key_ordering.bits(false).chain(rights.iter().copied());
        let is_relaxed = bits.any(|bit| bit == mkc::RELAXED_ORDERING_WRITE);
        Ok(MemoryKey { object, memory, lkey, address: start, is_relaxed })
    }

    /// A free key, which UMR WQEs point at up to `entries` ranges of other keys. It is what Linux
    /// makes for a memory window of type 1.
    pub fn create_window_key(&self, entries: usize) -> Result<Arc<Object>> {
        let context = create_mkey_in::MEMORY_KEY_MKEY_ENTRY;
        let create = Command::new(Opcode::CREATE_MKEY, create_mkey_in::BYTES)
            .with(context.field(mkc::FREE), true)
            .with(context.field(mkc::UMR_EN), true)
            .with(context.field(mkc::LR), true)
            .with(context.field(mkc::ACCESS_MODE_1_0), AccessMode::KLMS)
            .with(context.field(mkc::TRANSLATIONS_OCTWORD_SIZE), entries as u64);
        self.key_builder(create).create(&self.control)
    }

    /// Makes `create` one for a key that all of the function's queues may use, with the ordering
    /// that all its keys must have.
    fn key_builder(&self, create: Command) -> ObjectBuilder {
        let context = create_mkey_in::MEMORY_KEY_MKEY_ENTRY;
        let relax = |create: Command, bit| create.with(context.field(bit), true);
        let create = self
            .key_ordering
            .bits(false)
            .fold(create, relax)
            .with(context.field(mkc::QPN), NO_QP)
            .with(context.field(mkc::PD), self.protection_domain.number());
        ObjectBuilder::new(create, Command::new(Opcode::DESTROY_MKEY, destroy_mkey_in::BYTES))
            .numbered(create_mkey_out::MKEY_INDEX, destroy_mkey_in::MKEY_INDEX)
            .needs(&self.protection_domain)
    }
}
