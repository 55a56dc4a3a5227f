//! Event queues (EQs): the one for asynchronous events, and those for completions.

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::{
    EventType, Opcode, UAR_EQ_ARM, UAR_EQ_UPDATE, create_eq_in, eq_doorbell, eqc, eqe,
};

use super::Command;
use crate::dma::{DmaBuf, DmaHeap};
use crate::error::Result;

pub(crate) type Eqe = [u8; eqe::BYTES];

/// A ring of EQEs, each marked as owned by the card.
pub(crate) fn ring(heap: &DmaHeap, log_entries: u32) -> Result<DmaBuf> {
    let ring = heap.ring(eqe::BYTES << log_entries)?;
    for entry in (0..ring.len()).step_by(eqe::BYTES) {
        ring.store_be32(entry + eqe::OWNER.word(), eqe::OWNER.in_word(1));
    }
    Ok(ring)
}

/// A completion EQ takes no `events`: a CQ names it.
pub(crate) fn create_command(
    ring: &DmaBuf,
    uar: u32,
    vector: u16,
    events: &[EventType],
) -> Command {
    let context = create_eq_in::EQ_CONTEXT_ENTRY;
    let mask = events.iter().fold(0u64, |mask, event| mask | 1 << event.0);
    let mut command = Command::new(Opcode::CREATE_EQ, create_eq_in::PAS.end(ring.pages()))
        .with(context.field(eqc::LOG_EQ_SIZE), (ring.len() / eqe::BYTES).ilog2())
        .with(context.field(eqc::INTR), vector)
        .with(context.field(eqc::UAR_PAGE), uar)
        .with(context.field(eqc::LOG_PAGE_SIZE), ring.log_page_size())
        .with(create_eq_in::EVENT_BITMASK.at(0), mask);
    ring.list_pages(create_eq_in::PAS, &mut command.input);
    command
}

pub(crate) struct EventQueue {
    number: u32,
    ring: Window,
    uar: Window,
    consumed: u32,
}

impl EventQueue {
    pub fn new(number: u32, ring: Window, uar: Window) -> Self {
        Self { number, ring, uar, consumed: 0 }
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    /// The next event, whose entry goes straight back to the card.
    pub fn poll(&mut self) -> Option<Eqe> {
        self.take().inspect(|_| self.ring_doorbell(UAR_EQ_UPDATE))
    }

    /// The next event, whose entry goes back to the card at the next [`EventQueue::arm`].
    pub fn take(&mut self) -> Option<Eqe> {
        let size = (self.ring.len() / eqe::BYTES) as u32;
        let offset = (self.consumed & (size - 1)) as usize * eqe::BYTES;
        let owner = eqe::OWNER.from_word(self.ring.load_be32(offset + eqe::OWNER.word()));
        if owner != u32::from(self.consumed & size != 0) {
            return None;
        }
        barrier::from_device();
        let mut event = [0; eqe::BYTES];
        self.ring.read(offset, &mut event);
        self.consumed = self.consumed.wrapping_add(1);
        Some(event)
    }

    /// Asks for one interrupt as soon as there is an event that has not been taken.
    pub fn arm(&self) {
        self.ring_doorbell(UAR_EQ_ARM);
    }

    fn ring_doorbell(&self, register: usize) {
        // The entries must have been read before the card may write them again.
        barrier::to_device();
        let consumed = eq_doorbell::CONSUMER_INDEX.in_word(self.consumed);
        self.uar.store_be32(register, eq_doorbell::EQN.in_word(self.number) | consumed);
        barrier::flush_write_combining();
    }
}
