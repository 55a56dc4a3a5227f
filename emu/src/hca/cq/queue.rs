//! One CQ: its context, its ring and its doorbell record.

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::{
    CqStatus, CqeFormat, MINI_CQE_ARRAY_SIZE, cmd_hca_cap, cq_doorbell_record as record, cqc,
    cqe64, create_cq_in, query_cq_out,
};

use super::compression::Session;
use crate::hca::capabilities::Capabilities;
use crate::hca::command::{Command, Outcome, Refusal, require};
use crate::hca::cqe::Cqe;
use crate::hca::event::Event;
use crate::hca::objects::{Id, Kind, Object, Objects, Table};
use crate::hca::ring::{COUNTER_MASK, PageList};
use crate::hca::umem::{QueueFields, QueueMemory, Umem};
use crate::host::{DmaFault, Host, publish_entry};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arming {
    Off,
    Solicited,
    Any,
}

pub(crate) struct Cq {
    /// As it was created, for `QUERY_CQ`.
    context: Vec<u8>,
    ring: PageList,
    pub(super) log_size: u32,
    entry_len: u64,
    pub(super) record: u64,
    pub(super) uar: u32,
    pub(super) eq: u32,
    ignores_overrun: bool,
    pub(super) status: CqStatus,
    pub(super) produced: u32,
    /// The consumer's index when the doorbell record was last read.
    consumed: u32,
    /// `produced` after the last solicited completion.
    pub(super) solicited: u32,
    pub(super) arming: Arming,
    /// How many completion events it has raised.
    pub(super) events: u32,
    /// Completions that irregular timing has delayed, each with its `advance` if it may be
    /// compressed.
    pub(super) delayed: VecDeque<(Cqe, Option<u16>)>,
    pub(super) delayed_until: Duration,
    /// The first 64 bytes of each 128-byte CQE with scattered data that is yet to be written.
    pub(super) data: VecDeque<Cqe>,
    /// Only a queue that compresses has one.
    pub(super) session: Option<Box<Session>>,
}

impl Object for Cq {
    const KIND: Kind = Kind::Cq;
}

impl Cq {
    /// Reads a whole `CREATE_CQ`. Gives the new object, and the objects that it uses.
    pub fn read(
        capabilities: &Capabilities,
        objects: &Objects,
        umems: &Table<Umem>,
        command: &mut Command,
    ) -> Outcome<(Self, Vec<Id>)> {
        let at = |field| create_cq_in::CQ_CONTEXT.field(field);
        // Moderation may delay an event but need not, so the model ignores it.
        command.ignore([cqc::CQ_PERIOD, cqc::CQ_MAX_COUNT, cqc::CQ_PERIOD_MODE].map(at));
        let log_size = command.get32(at(cqc::LOG_CQ_SIZE));
        let fits = u64::from(log_size) <= capabilities.general(cmd_hca_cap::LOG_MAX_CQ_SZ);
        require(fits, "the CQ is larger than log_max_cq_sz")?;
        let entry_len = match command.get(at(cqc::CQE_SZ)) {
            0 => 64,
            1 => 128,
            2 if capabilities.has(cmd_hca_cap::CQE_128_ALWAYS) => 128,
            _ => return Err(Refusal::bad_parameter("no such size of CQE")),
        };
        let len = entry_len << log_size;
        let QueueMemory { ring, record, mut uses } =
            QueueMemory::read(objects, umems, command, &QueueFields::OF_CQ, len)?;
        let cq = Self {
            context: create_cq_in::CQ_CONTEXT.bytes().of(command.input()).to_vec(),
            ring,
            log_size,
            entry_len,
            record,
            uar: command.get32(at(cqc::UAR_PAGE)),
            eq: command.get32(at(cqc::C_EQN_OR_APU_ELEMENT)),
            ignores_overrun: command.flag(at(cqc::OI)),
            status: CqStatus::OK,
            produced: 0,
            consumed: 0,
            solicited: 0,
            arming: Arming::Off,
            events: 0,
            delayed: VecDeque::new(),
            delayed_until: Duration::ZERO,
            data: VecDeque::new(),
            session: Session::read(capabilities, command, entry_len)?,
        };
        command.finish()?;
        require(
            cq.record.is_multiple_of(record::BYTES as u64),
            "the doorbell record is misaligned",
        )?;
        uses.extend([Kind::Uar.id(cq.uar), Kind::Eq.id(cq.eq)]);
        Ok((cq, uses))
    }

    /// Fills in the output of `QUERY_CQ`.
    pub fn describe(&self, output: &mut [u8]) {
        query_cq_out::CQ_CONTEXT.bytes().set(output, &self.context);
        let context = query_cq_out::CQ_CONTEXT.of_mut(output);
        cqc::STATUS.set(context, self.status);
        cqc::PRODUCER_COUNTER.set(context, self.produced);
        cqc::CONSUMER_COUNTER.set(context, self.consumed);
    }

    /// Disarms it, and gives its completion event.
    pub(super) fn fire(&mut self, number: u32) -> Event {
        (self.arming, self.events) = (Arming::Off, self.events.wrapping_add(1));
        Event::Completion { eq: self.eq, cq: number }
    }

    pub fn has_long_entries(&self) -> bool {
        self.entry_len > cqe64::BYTES as u64
    }

    /// How many slots the consumer had yet to take when its record was last read.
    #[inline]
    fn occupied(&self) -> usize {
        (self.produced.wrapping_sub(self.consumed) & COUNTER_MASK) as usize
    }

    fn read_record(&mut self, host: &mut dyn Host) -> Result<(), DmaFault> {
        self.consumed = record::CONSUMER_INDEX.from_word(host.load_be32(self.record)?);
        Ok(())
    }

    pub(super) fn is_caught_up(&mut self, host: &mut dyn Host) -> bool {
        self.read_record(host).is_err() || self.occupied() == 0
    }

    /// Reads the doorbell record only if the last known consumer index leaves too little room.
    #[inline]
    fn has_room(&mut self, host: &mut dyn Host, slots: usize) -> Result<bool, DmaFault> {
        let fits = |cq: &Self| cq.ignores_overrun || cq.occupied() + slots <= 1 << cq.log_size;
        if !fits(self) {
            self.read_record(host)?;
        }
        Ok(fits(self))
    }

    /// Whether one more completion, after all that are held back, would overrun it.
    #[inline]
    pub fn is_full(&mut self, host: &mut dyn Host) -> bool {
        let held_back =
            self.delayed.len() + self.session.as_ref().map_or(0, |session| session.len());
        self.status == CqStatus::OK && self.has_room(host, held_back + 1) == Ok(false)
    }

    /// Where a completion goes. A 128-byte entry has it in its second half.
    #[inline]
    fn slot(&self, counter: u32) -> u64 {
        let index = u64::from(counter & ((1 << self.log_size) - 1));
        self.ring.locate((index + 1) * self.entry_len - cqe64::BYTES as u64).0
    }

    /// Writes the mini CQEs of the session whose title is about to take the next slot.
    fn write_arrays(&self, host: &mut dyn Host) -> Result<(), DmaFault> {
        let minis =
            self.session.iter().flat_map(|session| session.minis.chunks(MINI_CQE_ARRAY_SIZE));
        for (index, minis) in minis.enumerate() {
            let (mut array, bytes) = ([0; cqe64::BYTES], minis.as_flattened());
            array[..bytes.len()].copy_from_slice(bytes);
            // Slot 0 holds the title, so the first array goes in slot 1. Later ones go in 8, 16 and
            // on.
            let slot = (index * MINI_CQE_ARRAY_SIZE).max(1) as u32;
            host.write(self.slot(self.produced.wrapping_add(slot)), &array)?;
        }
        Ok(())
    }

    /// Writes one CQE or, if `count` is above 1, the title of a session with its mini CQEs.
    /// `Ok(false)` if the CQ overran.
    #[inline]
    pub(super) fn write(
        &mut self,
        host: &mut dyn Host,
        cqe: &mut Cqe,
        count: usize,
    ) -> Result<bool, DmaFault> {
        if !self.has_room(host, count)? {
            return Ok(false);
        }
        if count > 1 {
            self.write_arrays(host)?;
        }
        // The one-bit field keeps only the parity of the pass over the ring.
        cqe64::OWNER.set(cqe, self.produced >> self.log_size);
        let address = self.slot(self.produced);
        if CqeFormat::read(cqe64::FORMAT, cqe) == CqeFormat::INLINE_DATA64_SEG
            && let Some(data) = self.data.pop_front()
        {
            host.write(address - data.len() as u64, &data)?;
        }
        self.produced = self.produced.wrapping_add(count as u32);
        publish_entry(host, address, cqe).map(|()| true)
    }
}
