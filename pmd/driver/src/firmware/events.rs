//! The event queue. It is polled and never armed, so the driver needs no interrupt.

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::{EventType, Opcode, UAR_EQ_UPDATE, create_eq_in, eq_doorbell, eqc, eqe};

use super::Command;
use crate::dma::{DmaBuf, DmaHeap};
use crate::error::Result;

const LOG_ENTRIES: u32 = 12;

pub(crate) type Eqe = [u8; eqe::BYTES];

/// A ring of EQEs, each marked as owned by the card.
pub(crate) fn ring(heap: &DmaHeap) -> Result<DmaBuf> {
    let ring = heap.ring(eqe::BYTES << LOG_ENTRIES)?;
    for entry in (0..ring.len()).step_by(eqe::BYTES) {
        ring.store_be32(entry + eqe::OWNER.word(), eqe::OWNER.in_word(1));
    }
    Ok(ring)
}

pub(crate) fn create_command(ring: &DmaBuf, uar: u32, events: &[EventType]) -> Command {
    let context = create_eq_in::EQ_CONTEXT_ENTRY;
    let mask = events.iter().fold(0u64, |mask, event| mask | 1 << event.0);
    let mut command = Command::new(Opcode::CREATE_EQ, create_eq_in::PAS.end(ring.pages()))
        .with(context.field(eqc::LOG_EQ_SIZE), LOG_ENTRIES)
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
        let offset = (self.consumed as usize % (1 << LOG_ENTRIES)) * eqe::BYTES;
        let owner = eqe::OWNER.from_word(self.ring.load_be32(offset + eqe::OWNER.word()));
        if owner != self.consumed >> LOG_ENTRIES & 1 {
            return None;
        }
        barrier::from_device();
        let mut event = [0; eqe::BYTES];
        self.ring.read(offset, &mut event);
        self.consumed = self.consumed.wrapping_add(1);
        barrier::before_doorbell();
        let consumed = eq_doorbell::CONSUMER_INDEX.in_word(self.consumed);
        self.uar.store_be32(UAR_EQ_UPDATE, eq_doorbell::EQN.in_word(self.number) | consumed);
        Some(event)
    }
}
