//! Umems: pages that the kernel has pinned, so that a process can place queues without knowing
//! any I/O address.

use cxpmd_prm::{Array, Bits, Nested, cqc, create_cq_in, create_cq_umem, wq};

use super::command::{Command, Outcome, require};
use super::objects::{Id, Kind, Object, Objects, Table};
use super::ring::PageList;

/// A doorbell record has two counters.
const RECORD_LEN: u64 = 8;
/// No entry of a queue is longer, and none may straddle two pages.
const QUEUE_ALIGN: u64 = 64;

pub(crate) struct Umem(pub PageList);

impl Object for Umem {
    const KIND: Kind = Kind::Umem;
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
        umems: &Table<Umem>,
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
            uses.push(Kind::Umem.id(number));
            let ring = objects.get(umems, number)?.0.part(command.get(fields.umem_offset), len)?;
            let aligned = len == 0 || ring.locate(0).0.is_multiple_of(QUEUE_ALIGN);
            require(aligned, "the queue is misaligned in its umem").map(|()| ring)?
        } else {
            PageList::of_queue(command, log_page_size, page_offset, pages, len)?
        };
        let mut record = command.get(fields.record);
        if command.flag(fields.record_umem_valid) {
            let number = command.get32(fields.record_umem_id);
            uses.push(Kind::Umem.id(number));
            (record, _) = objects.get(umems, number)?.0.part(record, RECORD_LEN)?.locate(0);
            require(record.is_multiple_of(RECORD_LEN), "the doorbell record is misaligned")?;
        }
        Ok(Self { ring, record, uses })
    }
}
