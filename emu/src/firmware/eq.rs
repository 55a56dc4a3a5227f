//! EQs, and the interrupts that they raise.

use cxpmd_prm::{
    EventType, HealthSyndrome, Opcode, cmd_hca_cap, create_eq_in, create_eq_out, destroy_eq_in,
    eq_doorbell, eqc, eqe,
};

use super::pages::Pages;
use crate::fault_injection::Lie;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, require};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::event::Event;
use crate::hca::objects::{Kind, Object, Table};
use crate::hca::ring::{COUNTER_MASK, PageList};
use crate::host::{Host, publish_entry};

/// The `st` of a queue that is armed from the start.
const STATE_ARMED: u8 = 0x9;

pub(super) const COMMANDS: &[HandlerWith<Table<Eq>>] = &[
    (Opcode::CREATE_EQ, Needs::InitHca, create),
    (Opcode::DESTROY_EQ, Needs::InitHca, |eqs, hca, command| {
        hca.objects.destroy(eqs, command.only(destroy_eq_in::EQ_NUMBER)?).map(drop)
    }),
];

pub(crate) struct Eq {
    ring: PageList,
    log_size: u32,
    uar: u32,
    vector: u16,
    /// A bit for each type of event that it takes.
    mask: [u64; 4],
    ignores_overrun: bool,
    produced: u32,
    consumed: u32,
    armed: bool,
    failed: bool,
}

impl Object for Eq {
    const KIND: Kind = Kind::Eq;
}

impl Eq {
    fn subscribes_to(&self, kind: EventType) -> bool {
        self.mask[usize::from(kind.0 / 64)] >> (kind.0 % 64) & 1 != 0
    }

    fn unread(&self) -> u32 {
        self.produced.wrapping_sub(self.consumed) & COUNTER_MASK
    }

    fn interrupt_if_armed(&mut self, host: &mut dyn Host) {
        if self.armed && self.unread() > 0 {
            self.armed = false;
            host.interrupt(self.vector);
        }
    }
}

fn subscriber(eqs: &Table<Eq>, kind: EventType) -> Option<u32> {
    eqs.iter().find(|(_, eq)| eq.subscribes_to(kind)).map(|(number, _)| number)
}

pub(crate) fn reports_commands(eqs: &Table<Eq>) -> bool {
    subscriber(eqs, EventType::CMD).is_some()
}

/// A write to one of the two EQ registers of a UAR.
pub(crate) fn ring(eqs: &mut Table<Eq>, hca: &mut Hca, uar: u32, value: u32, arm: bool) {
    let number = eq_doorbell::EQN.from_word(value);
    let Some(eq) = eqs.get_mut(number).filter(|eq| eq.uar == uar) else {
        hca.stats.stray_doorbells += 1;
        return;
    };
    // In process the two registers may be seen out of order, so the index only moves forward.
    let consumed = eq_doorbell::CONSUMER_INDEX.from_word(value);
    if eq.ignores_overrun || consumed.wrapping_sub(eq.consumed) & COUNTER_MASK <= eq.unread() {
        eq.consumed = consumed;
    }
    if arm && !std::mem::replace(&mut eq.armed, true) {
        hca.events.push_back(Event::Armed { eq: number });
    }
}

/// Writes the waiting events. One that no queue takes is lost, except for a page request.
pub(crate) fn deliver(
    eqs: &mut Table<Eq>,
    pages: &mut Pages,
    hca: &mut Hca,
    host: &mut dyn Host,
) -> bool {
    if pages.needs_event() && subscriber(eqs, EventType::PAGE_REQUEST).is_some() {
        hca.events.push_back(Event::PageRequest(pages.announce()));
    }
    let worked = !hca.events.is_empty();
    while let Some(event) = hca.events.pop_front() {
        let entry = event.encode();
        match event {
            Event::Armed { eq } => {
                if let Some(eq) = eqs.get_mut(eq) {
                    eq.interrupt_if_armed(host);
                }
            }
            Event::Completion { eq, .. } => post(eqs, hca, host, eq, entry),
            _ => {
                if let Some(eq) = subscriber(eqs, EventType::read(eqe::TYPE, &entry)) {
                    post(eqs, hca, host, eq, entry);
                }
            }
        }
    }
    worked
}

fn post(
    eqs: &mut Table<Eq>,
    hca: &mut Hca,
    host: &mut dyn Host,
    number: u32,
    mut entry: [u8; eqe::BYTES],
) {
    let Some(eq) = eqs.get_mut(number).filter(|eq| !eq.failed) else { return };
    let is_full = eq.unread() >> eq.log_size != 0;
    if is_full && !eq.ignores_overrun {
        eq.failed = true;
        hca.stats.eq_overruns += 1;
        if EventType::read(eqe::TYPE, &entry) == EventType::COMP {
            hca.diagnostics.completion_eq_overruns += 1;
        } else {
            hca.diagnostics.async_eq_overruns += 1;
            hca.halt(HealthSyndrome::ASYNCHRONOUS_EQ_BUF_OVERRUN);
        }
        return;
    }
    hca.stats.lies += u64::from(hca.faults.garble(Lie::Events, &mut entry));
    // The one-bit field keeps only the parity of the pass over the ring.
    eqe::OWNER.set(&mut entry, eq.produced >> eq.log_size);
    let index = u64::from(eq.produced & ((1 << eq.log_size) - 1));
    let (address, _) = eq.ring.locate(index * eqe::BYTES as u64);
    eq.produced = eq.produced.wrapping_add(1);
    match publish_entry(host, address, &entry) {
        Ok(()) => eq.interrupt_if_armed(host),
        Err(fault) => {
            hca.stats.note_fault(fault, "writing an event");
            hca.halt(HealthSyndrome::EQ_IN_ERR);
        }
    }
}

fn create(eqs: &mut Table<Eq>, hca: &mut Hca, command: &mut Command) -> Outcome {
    let at = |field| create_eq_in::EQ_CONTEXT_ENTRY.field(field);
    let log_size = command.get32(at(eqc::LOG_EQ_SIZE));
    let fits = u64::from(log_size) <= hca.capabilities.general(cmd_hca_cap::LOG_MAX_EQ_SZ);
    require(fits, "the EQ is larger than log_max_eq_sz")?;
    let (page_size, page_offset) = (at(eqc::LOG_PAGE_SIZE), at(eqc::PAGE_OFFSET));
    let len = (eqe::BYTES as u64) << log_size;
    let eq = Eq {
        ring: PageList::of_queue(command, page_size, page_offset, create_eq_in::PAS, len)?,
        log_size,
        uar: command.get32(at(eqc::UAR_PAGE)),
        vector: command.get(at(eqc::INTR)) as u16,
        mask: std::array::from_fn(|word| command.get(create_eq_in::EVENT_BITMASK.at(word))),
        ignores_overrun: command.flag(at(eqc::OI)),
        produced: 0,
        consumed: 0,
        armed: command.get8(at(eqc::ST)) == STATE_ARMED,
        failed: false,
    };
    command.finish()?;
    require(eq.vector < hca.profile.pci.msix_vectors, "no such MSI-X vector")?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_EQ);
    let uses = vec![Kind::Uar.id(eq.uar)];
    hca.report_standing_trouble(|kind| eq.subscribes_to(kind));
    command.reply(create_eq_out::EQ_NUMBER, hca.objects.create(eqs, eq, limit, uses)?)
}
