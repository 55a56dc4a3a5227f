//! Firmware objects that Ethernet and RDMA both build on: the PD, UARs, memory keys, CQs and
//! their interrupts.

pub(crate) mod clock;
mod clock_sync;
mod doorbells;
mod fresh_addresses;
mod interrupts;
#[allow(unsafe_code)]
mod keys;
mod lkeys;
mod loan;
mod ordering;

use std::sync::{Arc, Mutex, Weak};

use cxpmd_mem::{Pool, PoolConfig, WeakPool, raw};
use cxpmd_prm::{
    Bits, Opcode, alloc_pd_in, alloc_pd_out, cqc, cqe64, create_cq_in, create_cq_out,
    dealloc_pd_in, destroy_cq_in, wq,
};
use cxpmd_vfio::Device;

pub use self::clock_sync::ClockSync;
use self::doorbells::Doorbells;
pub(crate) use self::fresh_addresses::WindowAddresses;
use self::interrupts::Vectors;
pub(crate) use self::interrupts::{CqInterrupt, Sleeper};
use self::keys::PoolKeys;
pub(crate) use self::keys::{Addressing, Extent, MemoryKey, PoolKey};
pub(crate) use self::lkeys::Lkeys;
pub(crate) use self::loan::{Lendable, Loan, Part};
use self::ordering::KeyOrdering;
use crate::control::{Control, Object, ObjectBuilder};
use crate::dma::{DmaBuf, DmaHeap};
use crate::error::Result;
use crate::firmware::{Capabilities, Command, Started};
use crate::rings::CompletionRing;
use crate::sync::lock;

/// A started function, and what all its queues share.
pub(crate) struct Function {
    pub device: Arc<dyn Device>,
    pub heap: Arc<DmaHeap>,
    started: Started,
    pub protection_domain: Arc<Object>,
    pub key_ordering: KeyOrdering,
    doorbells: Mutex<Doorbells>,
    vectors: Mutex<Vectors>,
    pool_keys: Mutex<PoolKeys>,
    created_pools: Mutex<Vec<WeakPool>>,
    pub control: Control,
}

impl Function {
    /// Builds on the firmware that `control` has started.
    pub fn new(
        device: Arc<dyn Device>,
        heap: Arc<DmaHeap>,
        (control, started): (Control, Started),
        blueflame: bool,
        relaxed_ordering: bool,
    ) -> Result<Self> {
        let protection_domain = ObjectBuilder::new(
            Command::new(Opcode::ALLOC_PD, alloc_pd_in::BYTES),
            Command::new(Opcode::DEALLOC_PD, dealloc_pd_in::BYTES),
        )
        .numbered(alloc_pd_out::PD, dealloc_pd_in::PD)
        .create(&control)?;
        Ok(Self {
            vectors: Mutex::new(Vectors::enable(&*device, &started.capabilities)),
            key_ordering: KeyOrdering::new(&started.capabilities, relaxed_ordering),
            device,
            heap,
            started,
            protection_domain,
            doorbells: Mutex::new(Doorbells::new(blueflame)),
            pool_keys: Mutex::default(),
            created_pools: Mutex::default(),
            control,
        })
    }

    /// What messages call it, such as its PCI address.
    pub fn name(&self) -> &str {
        &self.device.info().name
    }

    /// An error if the card has failed. It asks nothing of the card.
    pub fn health(&self) -> Result<()> {
        self.control.failure().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// A pool on this function's NUMA node and kind of pages.
    pub fn create_pool(&self, config: &PoolConfig) -> Result<Pool> {
        let pool = Pool::new(config, self.heap.placement())?;
        let mut created = lock(&self.created_pools);
        created.retain(|earlier| earlier.upgrade().is_some());
        created.push(WeakPool::new(&pool));
        Ok(pool)
    }

    /// The live pools that it created or that its queues use, in the order of their numbers.
    pub fn pools(&self) -> Vec<Pool> {
        let mut pools: Vec<_> =
            lock(&self.created_pools).iter().filter_map(WeakPool::upgrade).collect();
        let keys: Vec<_> = lock(&self.pool_keys).iter().filter_map(Weak::upgrade).collect();
        pools.extend(keys.iter().map(|key| key.pool.clone()));
        pools.sort_by_key(raw::pool_number);
        pools.dedup_by_key(|pool| raw::pool_number(pool));
        pools
    }

    pub fn capabilities(&self) -> &Capabilities {
        &self.started.capabilities
    }

    /// Fills in a `wq` context for a ring of `size` entries of `stride` bytes. The caller sets
    /// `wq_type`.
    pub fn describe_ring(
        &self,
        context: &mut [u8],
        entries: &DmaBuf,
        record: &DmaBuf,
        size: usize,
        stride: usize,
    ) {
        wq::PD.set(context, self.protection_domain.number());
        wq::DBR_ADDR.set(context, record.iova());
        wq::LOG_WQ_STRIDE.set(context, stride.ilog2());
        wq::LOG_WQ_PG_SZ.set(context, entries.log_page_size());
        wq::LOG_WQ_SZ.set(context, size.ilog2());
        entries.list_pages(wq::PAS, context);
    }

    /// Creates a CQ of `entries`, a power of two, the ring to poll it through, and its interrupt.
    pub fn create_completion_queue<const ENTRY: usize>(
        &self,
        entries: usize,
    ) -> Result<(Arc<Object>, CompletionRing<ENTRY>, CqInterrupt)> {
        self.create_completion_queue_with(entries, &[], &self.sleeper(1)?)
    }

    /// The same, with these bits of its context set, for the queue that has `sleeper`.
    pub fn create_completion_queue_with<const ENTRY: usize>(
        &self,
        entries: usize,
        features: &[Bits],
        sleeper: &Arc<Sleeper>,
    ) -> Result<(Arc<Object>, CompletionRing<ENTRY>, CqInterrupt)> {
        let (memory, record) = (self.heap.ring(entries * ENTRY)?, self.heap.record()?);
        let ring = CompletionRing::new(memory.clone(), entries, record.clone());
        CqInterrupt::init_record(&record);
        let (context, (eq, uar)) = (create_cq_in::CQ_CONTEXT, sleeper.eq_and_uar());
        let mut create = Command::new(Opcode::CREATE_CQ, create_cq_in::PAS.end(memory.pages()))
            .with(context.field(cqc::CQE_SZ), (ENTRY / cqe64::BYTES).ilog2())
            .with(context.field(cqc::LOG_CQ_SIZE), entries.ilog2())
            .with(context.field(cqc::UAR_PAGE), uar)
            .with(context.field(cqc::C_EQN_OR_APU_ELEMENT), eq)
            .with(context.field(cqc::LOG_PAGE_SIZE), memory.log_page_size())
            .with(context.field(cqc::DBR_ADDR), record.iova());
        features.iter().for_each(|&bit| context.field(bit).set(&mut create.input, true));
        memory.list_pages(create_cq_in::PAS, &mut create.input);
        let arming_record = record.clone();
        let builder =
            ObjectBuilder::new(create, Command::new(Opcode::DESTROY_CQ, destroy_cq_in::BYTES))
                .numbered(create_cq_out::CQN, destroy_cq_in::CQN)
                .owns((memory, record));
        let queue = sleeper.keep_for(builder).create(&self.control)?;
        let interrupt = CqInterrupt::new(&queue, arming_record, sleeper);
        Ok((queue, ring, interrupt))
    }
}
