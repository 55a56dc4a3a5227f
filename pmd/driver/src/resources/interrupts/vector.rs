//! One MSI-X vector, with its completion EQ and the CQs that sleep on it.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cxpmd_mem::{Window, barrier};
use cxpmd_prm::{
    Opcode, UAR_CQ_DOORBELL, cq_doorbell_record, create_eq_out, destroy_eq_in, eqe, eqe_comp,
};
use cxpmd_vfio::Device;

use super::Reservation;
use super::relay::Relay;
use crate::control::{Object, ObjectBuilder};
use crate::error::Result;
use crate::firmware::events::{self, EventQueue};
use crate::firmware::{Command, uar_page};
use crate::resources::Function;
use crate::sync::lock;
use crate::wait::Wakeup;

pub(super) struct Vector {
    number: u16,
    state: Arc<Mutex<State>>,
    /// How many CQs name the EQ, and how many may.
    cqs: Arc<AtomicUsize>,
    capacity: usize,
    /// The page through which the EQ and its CQs are armed.
    doorbells: Window,
    relay: Arc<Relay>,
    device: Arc<dyn Device>,
    pub eq: Arc<Object>,
    pub uar: Arc<Object>,
}

struct State {
    events: EventQueue,
    /// The CQs that have ever been armed, by number.
    members: BTreeMap<u32, Member>,
    /// What the vector signals. `None` without members, or if the host has refused.
    target: Option<Arc<Wakeup>>,
    /// What the relay thread sleeps on for this vector, once it has been needed.
    relayed: Option<Arc<Wakeup>>,
}

struct Member {
    wakeup: Arc<Wakeup>,
    /// The count of its events, of which an arming doorbell must carry the low two bits.
    sequence: u32,
    /// From an arming doorbell until its event is read.
    is_armed: bool,
}

impl Vector {
    pub fn create(
        function: &Function,
        number: u16,
        log_entries: u32,
        relay: &Arc<Relay>,
    ) -> Result<Arc<Self>> {
        // A UAR of its own, so that workers on different vectors do not write to one page.
        let uar = function.create_uar()?;
        let doorbells = uar_page(&*function.device, uar.number())?;
        let ring = events::ring(&function.heap, log_entries)?;
        let (create, entries) =
            (events::create_command(&ring, uar.number(), number, &[]), ring.clone());
        let eq = ObjectBuilder::new(create, Command::new(Opcode::DESTROY_EQ, destroy_eq_in::BYTES))
            .numbered(create_eq_out::EQ_NUMBER, destroy_eq_in::EQ_NUMBER)
            .needs(&uar)
            .owns(ring)
            .create(&function.control)?;
        let events = EventQueue::new(eq.number(), entries, doorbells.clone());
        let state = State { events, members: BTreeMap::new(), target: None, relayed: None };
        Ok(Arc::new(Self {
            number,
            state: Arc::new(state.into()),
            cqs: Arc::default(),
            // A CQ is not armed again until its event has been read, so it needs one entry. It gets
            // two, since the card may see its next doorbell before the EQ's consumer index.
            capacity: (1 << log_entries) / 2,
            doorbells,
            relay: Arc::clone(relay),
            device: Arc::clone(&function.device),
            eq,
            uar,
        }))
    }

    pub fn has_room(&self, cqs: usize) -> bool {
        self.cqs.load(Relaxed) + cqs <= self.capacity
    }

    pub fn reserve(&self, cqs: usize) -> Reservation {
        Reservation::new(&self.cqs, cqs)
    }

    /// Clears a queue's eventfd, and reads the EQ if that is the queue's job.
    pub fn acknowledge(&self, wakeup: &Wakeup) -> Result<()> {
        let was_raised = wakeup.clear()?;
        let state = &mut *lock(&self.state);
        match state.target.as_deref() {
            Some(target) if was_raised && ptr::eq(target, wakeup) => state.serve(Some(wakeup)),
            None if !state.members.is_empty() => self.route(state)?,
            _ => {}
        }
        Ok(())
    }

    /// Asks for an event once the CQ has a CQE at or after `consumed`, which it may have already.
    pub fn arm(&self, cq: u32, record: &Window, consumed: u32, wakeup: &Arc<Wakeup>) -> Result<()> {
        let state = &mut *lock(&self.state);
        if !state.members.contains_key(&cq) {
            // An event for a destroyed CQ that had this number must not count for the new one.
            state.serve(None);
            let member = Member { wakeup: Arc::clone(wakeup), sequence: 0, is_armed: false };
            state.members.insert(cq, member);
            self.route(state).inspect_err(|_| self.leave(state, cq))?;
        }
        if let Some(member) = state.members.get_mut(&cq).filter(|member| !member.is_armed) {
            member.is_armed = true;
            let word = cq_doorbell_record::ARM_SN.in_word(member.sequence)
                | cq_doorbell_record::ARM_CONSUMER_INDEX.in_word(consumed);
            // The firmware recovers a lost doorbell from the record.
            record.store_be32(cq_doorbell_record::ARM_SN.word(), word);
            // With BlueFlame the UAR is write-combined, and a store to it could pass the record.
            barrier::flush_write_combining();
            // One store, so that another CQ's doorbell cannot come between the two words.
            self.doorbells.store_be64(UAR_CQ_DOORBELL, u64::from(word) << 32 | u64::from(cq));
            barrier::flush_write_combining();
        }
        Ok(())
    }

    /// Forgets a CQ that is about to be destroyed.
    pub fn remove(&self, cq: u32) {
        self.leave(&mut lock(&self.state), cq);
    }

    fn leave(&self, state: &mut State, cq: u32) {
        if state.members.remove(&cq).is_some() {
            // On failure the other members are woken, try again, and report the error.
            let _ = self.route(state);
        }
    }

    /// Points the vector at whoever must read the EQ, now that the members have changed.
    fn route(&self, state: &mut State) -> Result<()> {
        let outcome = self.choose_target(state).and_then(|target| {
            if target.as_ref().map(Arc::as_ptr) != state.target.as_ref().map(Arc::as_ptr) {
                let fd = target.as_deref().map(Wakeup::fd).transpose()?;
                self.device.route_interrupt(self.number, fd.map(AsFd::as_fd))?;
                state.target = target;
                // An interrupt may have gone to the old eventfd, or to neither.
                state.serve(None);
            }
            Ok(())
        });
        if outcome.is_err() {
            state.target = None;
            state.members.values().for_each(|member| member.wakeup.raise());
        }
        outcome
    }

    fn choose_target(&self, state: &mut State) -> Result<Option<Arc<Wakeup>>> {
        let mut wakeups = state.members.values().map(|member| &member.wakeup);
        let Some(first) = wakeups.next() else { return Ok(None) };
        if wakeups.all(|other| Arc::ptr_eq(first, other)) {
            return Ok(Some(Arc::clone(first)));
        }
        if state.relayed.is_none() {
            let shared = Arc::downgrade(&self.state);
            state.relayed = Some(self.relay.add(move || {
                let Some(shared) = shared.upgrade() else { return };
                let mut state = lock(&shared);
                // Without members the EQ may be gone.
                if !state.members.is_empty() {
                    state.serve(None);
                }
            })?);
        }
        Ok(state.relayed.clone())
    }
}

impl State {
    /// Reads the EQ, wakes the queues that it names except for the `awake` one, and arms it.
    fn serve(&mut self, awake: Option<&Wakeup>) {
        while let Some(entry) = self.events.take() {
            if let Some(member) = self.members.get_mut(&eqe_comp::CQN.get32(eqe::DATA.of(&entry))) {
                (member.sequence, member.is_armed) = (member.sequence.wrapping_add(1), false);
                if !awake.is_some_and(|awake| ptr::eq(awake, &*member.wakeup)) {
                    member.wakeup.raise();
                }
            }
        }
        // Even if it was empty, as in Linux: an interrupt disarms it, and may come after its event
        // has been read.
        self.events.arm();
    }
}
