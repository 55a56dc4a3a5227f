//! Event queues, and the interrupts that they raise.

use cxpmd_prm::{
    CqErrorSyndrome, EventQueueType, EventType, HealthSyndrome, Opcode, PortChange, cmd_hca_cap,
    create_eq_in, create_eq_out, destroy_eq_in, eq_doorbell, eqc, eqe, eqe_cmd, eqe_comp,
    eqe_cq_err, eqe_dct, eqe_page_req, eqe_port_state, eqe_qp_srq,
};

use super::command::{Command, Outcome, require};
use super::domains::Uar;
use super::objects::Id;
use super::ring::PageList;
use super::{Handler, Needs};
use crate::Host;
use crate::card::Card;
use crate::eth::port::PORT_NUMBER;
use crate::host::hand_over;

/// Queue counters have 24 bits.
pub(super) const COUNTER_MASK: u32 = 0xff_ffff;
/// The `st` of a queue that is armed from the start.
const STATE_ARMED: u8 = 0x9;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_EQ, Needs::InitHca, create),
    (Opcode::DESTROY_EQ, Needs::InitHca, |card, command| {
        card.objects.destroy::<Eq>(command.only(destroy_eq_in::EQ_NUMBER)?).map(drop)
    }),
];

/// Something to tell the driver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// An armed CQ has a completion. It goes to the CQ's own event queue.
    Completion {
        eq: u32,
        cq: u32,
    },
    CqError {
        cq: u32,
        syndrome: CqErrorSyndrome,
    },
    /// The command in this slot has been answered.
    CommandDone(usize),
    PageRequest(i32),
    Port(PortChange),
    /// About a queue pair or a shared receive queue.
    Queue(EventType, u32),
    Dct(EventType, u32),
    /// An event queue was armed, and interrupts if it still has entries.
    Armed {
        eq: u32,
    },
}

impl Event {
    fn encode(self) -> [u8; eqe::BYTES] {
        let mut entry = [0; eqe::BYTES];
        let data = eqe::DATA.of_mut(&mut entry);
        let kind = match self {
            Self::Completion { cq, .. } => {
                eqe_comp::CQN.set(data, cq);
                EventType::COMP
            }
            Self::CqError { cq, syndrome } => {
                eqe_cq_err::CQN.set(data, cq);
                eqe_cq_err::SYNDROME.set(data, syndrome);
                EventType::CQ_ERROR
            }
            Self::CommandDone(slot) => {
                eqe_cmd::VECTOR.set(data, 1u32 << slot);
                EventType::CMD
            }
            Self::PageRequest(count) => {
                eqe_page_req::NUM_PAGES.set(data, count.cast_unsigned());
                EventType::PAGE_REQUEST
            }
            Self::Port(change) => {
                eqe_port_state::PORT.set(data, PORT_NUMBER);
                eqe::SUB_TYPE.set(&mut entry, change);
                EventType::PORT_CHANGE
            }
            Self::Queue(kind, number) => {
                eqe_qp_srq::QP_SRQ_N.set(data, number);
                kind
            }
            Self::Dct(kind, number) => {
                eqe_qp_srq::TYPE.set(data, EventQueueType::DCT);
                eqe_dct::DCTN.set(data, number);
                kind
            }
            Self::Armed { .. } => return entry,
        };
        eqe::TYPE.set(&mut entry, kind);
        entry
    }
}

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

impl Eq {
    fn hears(&self, kind: EventType) -> bool {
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

fn listener(card: &Card, kind: EventType) -> Option<u32> {
    card.objects.eqs.iter().find(|(_, eq)| eq.hears(kind)).map(|(number, _)| number)
}

pub(super) fn hears_commands(card: &Card) -> bool {
    listener(card, EventType::CMD).is_some()
}

/// A write to one of the two EQ registers of a UAR.
pub(crate) fn ring(card: &mut Card, uar: u32, value: u32, arm: bool) {
    let number = eq_doorbell::EQN.from_word(value);
    let Some(eq) = card.objects.eqs.get_mut(number).filter(|eq| eq.uar == uar) else {
        card.stats.stray_doorbells += 1;
        return;
    };
    // In process the two registers may be seen out of order, so the index only moves forward.
    let consumed = eq_doorbell::CONSUMER_INDEX.from_word(value);
    if eq.ignores_overrun || consumed.wrapping_sub(eq.consumed) & COUNTER_MASK <= eq.unread() {
        eq.consumed = consumed;
    }
    if arm && !std::mem::replace(&mut eq.armed, true) {
        card.events.push_back(Event::Armed { eq: number });
    }
}

/// Writes the waiting events. One that no queue takes is lost, except for a page request.
pub(crate) fn deliver(card: &mut Card, host: &mut dyn Host) -> bool {
    if card.pages.has_news() && listener(card, EventType::PAGE_REQUEST).is_some() {
        card.events.push_back(Event::PageRequest(card.pages.announce()));
    }
    let worked = !card.events.is_empty();
    while let Some(event) = card.events.pop_front() {
        let entry = event.encode();
        match event {
            Event::Armed { eq } => {
                if let Some(eq) = card.objects.eqs.get_mut(eq) {
                    eq.interrupt_if_armed(host);
                }
            }
            Event::Completion { eq, .. } => post(card, host, eq, entry),
            _ => {
                if let Some(eq) = listener(card, EventType::read(eqe::TYPE, &entry)) {
                    post(card, host, eq, entry);
                }
            }
        }
    }
    worked
}

fn post(card: &mut Card, host: &mut dyn Host, number: u32, mut entry: [u8; eqe::BYTES]) {
    let Some(eq) = card.objects.eqs.get_mut(number).filter(|eq| !eq.failed) else { return };
    if !eq.ignores_overrun && eq.unread() >> eq.log_size != 0 {
        eq.failed = true;
        card.stats.eq_overruns += 1;
        if EventType::read(eqe::TYPE, &entry) == EventType::COMP {
            card.diagnostics.completion_eq_overruns += 1;
        } else {
            card.diagnostics.async_eq_overruns += 1;
            card.halt(HealthSyndrome::ASYNCHRONOUS_EQ_BUF_OVERRUN);
        }
        return;
    }
    card.stats.lies += u64::from(card.mischief.garble(crate::Lie::Events, &mut entry));
    eqe::OWNER.set(&mut entry, eq.produced >> eq.log_size);
    let index = u64::from(eq.produced & ((1 << eq.log_size) - 1));
    let (address, _) = eq.ring.locate(index * eqe::BYTES as u64);
    eq.produced = eq.produced.wrapping_add(1);
    match hand_over(host, address, &entry) {
        Ok(()) => eq.interrupt_if_armed(host),
        Err(fault) => {
            card.note_fault(fault, "writing an event");
            card.halt(HealthSyndrome::EQ_IN_ERR);
        }
    }
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let at = |field| create_eq_in::EQ_CONTEXT_ENTRY.field(field);
    let log_size = command.get32(at(eqc::LOG_EQ_SIZE));
    let fits = u64::from(log_size) <= card.capabilities.general(cmd_hca_cap::LOG_MAX_EQ_SZ);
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
    require(eq.vector < card.profile.pci.msix_vectors, "no such MSI-X vector")?;
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_EQ);
    let uses = vec![Id::of::<Uar>(eq.uar)];
    command.reply(create_eq_out::EQ_NUMBER, card.objects.create(eq, limit, uses)?)
}
