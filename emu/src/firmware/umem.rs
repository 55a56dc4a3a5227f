//! Umems: pages that the kernel has pinned, so that a process can place queues without knowing
//! any I/O address.

use cxpmd_prm::{
    ADAPTER_PAGE_SHIFT, Array, Bits, Nested, Opcode, Status, cmd_hca_cap, cqc, create_cq_in,
    create_cq_umem, create_umem_in, create_umem_out, destroy_umem_in, umem, wq,
};

use super::command::{Command, Outcome, ensure, require};
use super::objects::{Id, Objects};
use super::ring::{PAGE_FLAGS, PageList};
use super::{Handler, Needs};
use crate::card::Card;

/// A doorbell record has two counters.
const RECORD_LEN: u64 = 8;
/// No entry of a queue is longer, and none may straddle two pages.
const QUEUE_ALIGN: u64 = 64;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_UMEM, Needs::InitHca, create),
    (Opcode::DESTROY_UMEM, Needs::InitHca, |card, command| {
        card.objects.destroy::<Umem>(command.only(destroy_umem_in::UMEM_ID)?).map(drop)
    }),
];

pub(crate) struct Umem(PageList);

/// The `len` bytes from `offset` of a umem.
pub(super) fn part(objects: &Objects, number: u32, offset: u64, len: u64) -> Outcome<PageList> {
    objects.get::<Umem>(number)?.0.part(offset, len)
}

/// Where the command that creates a queue says that its buffer and its doorbell record are.
pub(crate) struct QueueFields {
    pub log_page_size: Bits,
    pub page_offset: Bits,
    pub pages: Array,
    /// An I/O address, or an offset in the record's umem.
    pub record: Bits,
    pub umem_valid: Bits,
    pub umem_id: Bits,
    pub umem_offset: Bits,
    pub record_umem_valid: Bits,
    pub record_umem_id: Bits,
}

impl QueueFields {
    pub const OF_CQ: Self = Self {
        log_page_size: create_cq_in::CQ_CONTEXT.field(cqc::LOG_PAGE_SIZE),
        page_offset: create_cq_in::CQ_CONTEXT.field(cqc::PAGE_OFFSET),
        pages: create_cq_in::PAS,
        record: create_cq_in::CQ_CONTEXT.field(cqc::DBR_ADDR),
        umem_valid: create_cq_in::CQ_UMEM_VALID,
        umem_id: create_cq_umem::CQ_UMEM_ID,
        umem_offset: create_cq_umem::CQ_UMEM_OFFSET,
        record_umem_valid: create_cq_in::CQ_CONTEXT.field(cqc::DBR_UMEM_VALID),
        record_umem_id: create_cq_umem::DBR_UMEM_ID,
    };

    /// Those of the `wq` at `place` in a command.
    pub const fn of_wq(place: Nested) -> Self {
        Self {
            log_page_size: place.field(wq::LOG_WQ_PG_SZ),
            page_offset: place.field(wq::PAGE_OFFSET),
            pages: wq::PAS.inside(place),
            record: place.field(wq::DBR_ADDR),
            umem_valid: place.field(wq::WQ_UMEM_VALID),
            umem_id: place.field(wq::WQ_UMEM_ID),
            umem_offset: place.field(wq::WQ_UMEM_OFFSET),
            record_umem_valid: place.field(wq::DBR_UMEM_VALID),
            record_umem_id: place.field(wq::DBR_UMEM_ID),
        }
    }
}

/// A queue's buffer and doorbell record, however they were given.
pub(crate) struct QueueMemory {
    pub ring: PageList,
    /// The I/O address of the doorbell record.
    pub record: u64,
    /// The umems that they lie in.
    pub uses: Vec<Id>,
}

impl QueueMemory {
    /// Reads them for a queue of `len` bytes.
    pub fn read(
        objects: &Objects,
        command: &mut Command,
        fields: &QueueFields,
        len: u64,
    ) -> Outcome<Self> {
        let &QueueFields { log_page_size, page_offset, pages, .. } = fields;
        let mut uses = Vec::new();
        let ring = if command.flag(fields.umem_valid) {
            // The umem knows its own pages.
            command.ignore([log_page_size, page_offset]);
            let number = command.get32(fields.umem_id);
            uses.push(Id::of::<Umem>(number));
            let ring = part(objects, number, command.get(fields.umem_offset), len)?;
            let aligned = len == 0 || ring.locate(0).0.is_multiple_of(QUEUE_ALIGN);
            require(aligned, "the queue is misaligned in its umem").map(|()| ring)?
        } else {
            PageList::of_queue(command, log_page_size, page_offset, pages, len)?
        };
        let mut record = command.get(fields.record);
        if command.flag(fields.record_umem_valid) {
            let number = command.get32(fields.record_umem_id);
            uses.push(Id::of::<Umem>(number));
            (record, _) = part(objects, number, record, RECORD_LEN)?.locate(0);
            require(record.is_multiple_of(RECORD_LEN), "the doorbell record is misaligned")?;
        }
        Ok(Self { ring, record, uses })
    }
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let offered = card.capabilities.has(cmd_hca_cap::LOG_MAX_UMEM);
    ensure(offered, Status::BAD_OP_ERR, "this firmware has no umems")?;
    let place = create_umem_in::UMEM;
    let shift = ADAPTER_PAGE_SHIFT + command.get32(place.field(umem::LOG_PAGE_SIZE));
    let start = command.get(place.field(umem::PAGE_OFFSET));
    let count = command.get(place.field(umem::NUM_OF_MTT));
    let mut pages = command.list(umem::MTT.inside(place), count)?;
    command.finish()?;
    require(count > 0 && start >> shift == 0, "a umem starts in its first page")?;
    pages.iter_mut().for_each(|page| *page &= !PAGE_FLAGS);
    let umem = Umem(PageList::new(pages, shift, start)?);
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_UMEM);
    command.reply(create_umem_out::UMEM_ID, card.objects.create(umem, limit, Vec::new())?)
}
