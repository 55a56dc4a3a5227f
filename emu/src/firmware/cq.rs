//! Completion queues, and the errors that completions report.

mod compression;

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::{
    CqErrorSyndrome, CqStatus, CqeFormat, CqeOpcode, CqeSyndrome, MINI_CQE_ARRAY_SIZE, Opcode,
    cmd_hca_cap, cq_doorbell_record as record, cqc, cqe64, create_cq_in, create_cq_out,
    destroy_cq_in, err_cqe, query_cq_in, query_cq_out,
};

use self::compression::Session;
pub(crate) use self::compression::{Pause, pause};
use super::command::{Command, Outcome, Refusal, require};
use super::domains::Uar;
use super::eq::{COUNTER_MASK, Eq, Event};
use super::objects::Id;
use super::ring::PageList;
use super::umem::{QueueFields, QueueMemory};
use super::{Handler, Needs};
use crate::card::Card;
use crate::host::hand_over;
use crate::{DmaFault, Host, Lie};

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_CQ, Needs::InitHca, create),
    (Opcode::QUERY_CQ, Needs::InitHca, query),
    (Opcode::DESTROY_CQ, Needs::InitHca, |card, command| {
        let number = command.only(destroy_cq_in::CQN)?;
        card.objects.destroy::<Cq>(number)?;
        card.late_cqs.retain(|&late| late != number);
        card.compressing_cqs.retain(|&compressing| compressing != number);
        Ok(())
    }),
];

pub(crate) type Cqe = [u8; cqe64::BYTES];

/// Why a WQE failed. The codes are those of error CQEs from real cards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure {
    pub syndrome: CqeSyndrome,
    vendor: u8,
    /// The hardware syndrome and its type.
    hardware: [u8; 2],
    reason: &'static str,
    fault: Option<DmaFault>,
}

impl Failure {
    pub const FLUSHED: Self = Self::new(CqeSyndrome::WR_FLUSH_ERR, 0xf9, [0x01, 0], "flushed");
    /// ASSUMED: that these codes, seen on an Ethernet queue, stand for a key's bounds.
    pub const OUT_OF_BOUNDS: Self =
        Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x53, [0x9d, 0], "the data lies outside its key");
    pub const HEADERS_NOT_INLINED: Self =
        Self::new(CqeSyndrome::LOCAL_LENGTH_ERR, 0x68, [0x60, 0x10], "too little is inlined");

    pub const fn new(
        syndrome: CqeSyndrome,
        vendor: u8,
        hardware: [u8; 2],
        reason: &'static str,
    ) -> Self {
        Self { syndrome, vendor, hardware, reason, fault: None }
    }

    /// ASSUMED: the vendor syndrome, for all but the inlined headers.
    pub const fn bad_length(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::LOCAL_LENGTH_ERR, 0x68, [0, 0], reason)
    }

    /// ASSUMED: that every malformed WQE gives what a malformed UMR was seen to.
    pub const fn bad_wqe(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::LOCAL_QP_OP_ERR, 0x68, [0x86, 0], reason)
    }

    /// ASSUMED: that a wrong domain or permission gives what a free key was seen to.
    pub const fn bad_key(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x52, [0x93, 0], reason)
    }

    /// ASSUMED: that a UMR which its key does not allow fails as verbs say that a bind does.
    pub const fn bad_binding(reason: &'static str) -> Self {
        Self::new(CqeSyndrome::MW_BIND_ERR, 0x78, [0, 0], reason)
    }

    pub const fn read_fault(fault: DmaFault) -> Self {
        let failure = Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x51, [0x02, 0], "a read faulted");
        Self { fault: Some(fault), ..failure }
    }

    pub const fn write_fault(fault: DmaFault) -> Self {
        let failure = Self::new(CqeSyndrome::LOCAL_PROT_ERR, 0x56, [0xa9, 0], "a write faulted");
        Self { fault: Some(fault), ..failure }
    }

    /// Turns the completion of a WQE into its error completion, and counts it.
    #[cold]
    pub fn report(self, card: &mut Card, cqe: &mut Cqe, opcode: CqeOpcode) {
        if self.syndrome != CqeSyndrome::WR_FLUSH_ERR {
            let (queue, index) = (cqe64::QPN.get(cqe), cqe64::WQE_COUNTER.get(cqe));
            tracing::debug!("WQE {index} of queue {queue:#x} fails: {}", self.reason);
        }
        if let Some(fault) = self.fault {
            card.note_fault(fault, "serving a WQE");
        }
        card.stats.error_cqes += 1;
        cqe64::TIMESTAMP.set(cqe, 0u8);
        err_cqe::HW_ERR_SYND.set(cqe, self.hardware[0]);
        err_cqe::HW_SYND_TYPE.set(cqe, self.hardware[1]);
        err_cqe::VENDOR_ERR_SYND.set(cqe, self.vendor);
        err_cqe::SYNDROME.set(cqe, self.syndrome);
        cqe64::OPCODE.set(cqe, opcode);
        cqe64::SOLICITED.set(cqe, true);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Arming {
    Off,
    Solicited,
    Any,
}

pub(crate) struct Cq {
    /// As it was created, for `QUERY_CQ`.
    context: Vec<u8>,
    ring: PageList,
    log_size: u32,
    entry_len: u64,
    record: u64,
    uar: u32,
    eq: u32,
    ignores_overrun: bool,
    status: CqStatus,
    produced: u32,
    /// The consumer's index when the doorbell record was last read.
    consumed: u32,
    /// `produced` after the last solicited completion.
    solicited: u32,
    arming: Arming,
    /// The value that last armed it.
    last_armed_by: u32,
    /// Completions that an irregular card has yet to write, and when it writes some.
    late: VecDeque<(Cqe, Option<u16>)>,
    late_until: Duration,
    /// The first halves of the completions with data that are yet to be written.
    data: VecDeque<Cqe>,
    /// Only a queue that compresses has one.
    session: Option<Box<Session>>,
}

impl Cq {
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

    fn is_caught_up(&mut self, host: &mut dyn Host) -> bool {
        self.read_record(host).is_err() || self.occupied() == 0
    }

    /// The record is read only when too little room is known of.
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
        let held_back = self.late.len() + self.session.as_ref().map_or(0, |session| session.len());
        self.status == CqStatus::OK && self.has_room(host, held_back + 1) == Ok(false)
    }

    /// Where a completion goes. A 128-byte entry has it in its second half.
    #[inline]
    fn slot(&self, counter: u32) -> u64 {
        let index = u64::from(counter & ((1 << self.log_size) - 1));
        self.ring.locate((index + 1) * self.entry_len - cqe64::BYTES as u64).0
    }

    /// Writes a completion, or the session that it is the title of. `Ok(false)` if the queue overran.
    #[inline]
    fn write(
        &mut self,
        host: &mut dyn Host,
        cqe: &mut Cqe,
        count: usize,
    ) -> Result<bool, DmaFault> {
        if !self.has_room(host, count)? {
            return Ok(false);
        }
        if count > 1 {
            compression::write_arrays(self, host)?;
        }
        cqe64::OWNER.set(cqe, self.produced >> self.log_size);
        let address = self.slot(self.produced);
        if CqeFormat::read(cqe64::FORMAT, cqe) == CqeFormat::INLINE_DATA64_SEG
            && let Some(data) = self.data.pop_front()
        {
            host.write(address - data.len() as u64, &data)?;
        }
        self.produced = self.produced.wrapping_add(count as u32);
        hand_over(host, address, cqe).map(|()| true)
    }
}

/// Adds a completion to a queue, now or, on an irregular card, later.
#[inline]
pub(crate) fn complete(card: &mut Card, host: &mut dyn Host, number: u32, cqe: &mut Cqe) {
    add(card, host, number, cqe, None);
}

/// Adds a completion whose 128-byte entry starts with up to 64 bytes of `data`.
pub(crate) fn complete_with_data(
    card: &mut Card,
    host: &mut dyn Host,
    number: u32,
    cqe: &mut Cqe,
    data: &[u8],
) {
    if let Some(cq) = card.objects.cqs.get_mut(number).filter(|cq| cq.status == CqStatus::OK) {
        cq.data.push_back(std::array::from_fn(|at| data.get(at).copied().unwrap_or(0)));
        card.stats.bus_cqe_bytes += cqe64::BYTES as u64;
        cqe64::FORMAT.set(cqe, CqeFormat::INLINE_DATA64_SEG);
        add(card, host, number, cqe, None);
    }
}

/// Adds the completion of a received frame, or a filler: these alone may be compressed. The
/// `wqe_counter` of the next one from that WQE or cyclic queue is `advance` more than its own.
#[inline]
pub(crate) fn complete_frame(
    card: &mut Card,
    host: &mut dyn Host,
    number: u32,
    cqe: &mut Cqe,
    advance: u16,
) {
    add(card, host, number, cqe, Some(advance));
}

#[inline]
fn add(card: &mut Card, host: &mut dyn Host, number: u32, cqe: &mut Cqe, advance: Option<u16>) {
    if !card.timing.is_irregular() {
        add_now(card, host, number, cqe, advance);
    } else if let Some(cq) = card.objects.cqs.get_mut(number) {
        if cq.late.is_empty() {
            cq.late_until = card.now + card.timing.delay();
            card.late_cqs.push(number);
        }
        cq.late.push_back((*cqe, advance));
    }
}

#[inline]
fn add_now(card: &mut Card, host: &mut dyn Host, number: u32, cqe: &mut Cqe, advance: Option<u16>) {
    if let Some(advance) = advance {
        compression::gather(card, host, number, cqe, advance);
    } else {
        compression::end(card, host, number);
        write(card, host, number, cqe, 1);
    }
}

#[inline]
fn write(card: &mut Card, host: &mut dyn Host, number: u32, cqe: &mut Cqe, count: usize) {
    let Some(cq) = card.objects.cqs.get_mut(number).filter(|cq| cq.status == CqStatus::OK) else {
        return;
    };
    card.stats.lies += u64::from(card.mischief.garble(Lie::Completions, cqe));
    let overruns = std::mem::take(&mut card.mischief.overruns_next);
    let syndrome = match if overruns { Ok(false) } else { cq.write(host, cqe, count) } {
        Ok(true) => {
            card.stats.cqes += count as u64;
            card.stats.bus_cqe_bytes += cqe64::BYTES as u64;
            if count > 1 {
                card.stats.compressed_cqes += count as u64;
                card.stats.compression_sessions += 1;
                let arrays = count.div_ceil(MINI_CQE_ARRAY_SIZE);
                card.stats.bus_cqe_bytes += (arrays * cqe64::BYTES) as u64;
            }
            let solicited = cqe64::SOLICITED.is_set(cqe);
            if solicited {
                cq.solicited = cq.produced;
            }
            if cq.arming == Arming::Any || (cq.arming == Arming::Solicited && solicited) {
                cq.arming = Arming::Off;
                card.events.push_back(Event::Completion { eq: cq.eq, cq: number });
            }
            return;
        }
        Ok(false) => {
            tracing::debug!("CQ {number:#x} overran");
            cq.status = CqStatus::CQ_OVERFLOW;
            card.stats.cq_overruns += 1;
            card.diagnostics.cq_overruns += 1;
            CqErrorSyndrome::CQ_OVERRUN
        }
        Err(fault) => {
            cq.status = CqStatus::CQ_WRITE_FAIL;
            card.note_fault(fault, "writing a completion");
            CqErrorSyndrome::CQ_ACCESS_VIOLATION_ERROR
        }
    };
    card.events.push_back(Event::CqError { cq: number, syndrome });
}

/// Writes some of the late completions of each queue whose time has come.
pub(crate) fn release_due(card: &mut Card, host: &mut dyn Host) -> bool {
    let mut worked = false;
    for index in (0..card.late_cqs.len()).rev() {
        let number = card.late_cqs[index];
        if let Some(cq) = card.objects.cqs.get_mut(number).filter(|cq| cq.late_until <= card.now) {
            cq.late_until = card.now + card.timing.delay();
            let count = card.timing.batch(cq.late.len());
            release(card, host, number, count);
            worked = true;
        }
    }
    worked
}

/// Writes all late completions, as a card has before it answers a command that stops a queue.
pub(crate) fn settle(card: &mut Card, host: &mut dyn Host, number: u32) {
    release(card, host, number, usize::MAX);
}

fn release(card: &mut Card, host: &mut dyn Host, number: u32, count: usize) {
    for _ in 0..count {
        let Some(cq) = card.objects.cqs.get_mut(number) else { return };
        let Some((mut cqe, advance)) = cq.late.pop_front() else { break };
        if cq.late.is_empty() {
            card.late_cqs.retain(|&late| late != number);
        }
        add_now(card, host, number, &mut cqe, advance);
    }
    compression::end(card, host, number);
}

/// A write to the CQ register of a UAR: the arming word of the doorbell record, and the CQ.
pub(crate) fn arm(card: &mut Card, uar: u32, word: u32, number: u32) {
    card.stats.bus_doorbell_bytes += size_of::<u64>() as u64;
    let Some(cq) = card.objects.cqs.get_mut(number).filter(|cq| cq.uar == uar) else {
        card.stats.stray_doorbells += 1;
        return;
    };
    cq.last_armed_by = word;
    let only_solicited = record::ARM_SOLICITED.from_word(word) != 0;
    let seen = record::ARM_CONSUMER_INDEX.from_word(word);
    let since = |count: u32| count.wrapping_sub(seen) & COUNTER_MASK;
    let latest = if only_solicited { cq.solicited } else { cq.produced };
    if (1..=since(cq.produced)).contains(&since(latest)) {
        cq.arming = Arming::Off;
        card.events.push_back(Event::Completion { eq: cq.eq, cq: number });
    } else if cq.arming != Arming::Any {
        cq.arming = if only_solicited { Arming::Solicited } else { Arming::Any };
    }
}

/// Arms each CQ of a UAR whose doorbell record shows a store that another has overwritten.
pub(crate) fn arm_overwritten(card: &mut Card, host: &mut dyn Host, uar: u32) {
    for number in card.objects.cqs.span() {
        if let Some(cq) = card.objects.cqs.get(number).filter(|cq| cq.uar == uar)
            && let Ok(word) = host.load_be32(cq.record + record::ARM_SN.word() as u64)
            && word != cq.last_armed_by
        {
            arm(card, uar, word, number);
        }
    }
}

fn create(card: &mut Card, command: &mut Command) -> Outcome {
    let at = |field| create_cq_in::CQ_CONTEXT.field(field);
    // Moderation only delays events, which it may do by nothing at all.
    command.ignore([cqc::CQ_PERIOD, cqc::CQ_MAX_COUNT, cqc::CQ_PERIOD_MODE].map(at));
    let log_size = command.get32(at(cqc::LOG_CQ_SIZE));
    let fits = u64::from(log_size) <= card.capabilities.general(cmd_hca_cap::LOG_MAX_CQ_SZ);
    require(fits, "the CQ is larger than log_max_cq_sz")?;
    let entry_len = match command.get(at(cqc::CQE_SZ)) {
        0 => 64,
        1 => 128,
        2 if card.capabilities.has(cmd_hca_cap::CQE_128_ALWAYS) => 128,
        _ => return Err(Refusal::bad_parameter("no such size of CQE")),
    };
    let len = entry_len << log_size;
    let QueueMemory { ring, record, mut uses } =
        QueueMemory::read(&card.objects, command, &QueueFields::OF_CQ, len)?;
    let cq = Cq {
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
        last_armed_by: 0,
        late: VecDeque::new(),
        late_until: Duration::ZERO,
        data: VecDeque::new(),
        session: Session::read(card, command, entry_len)?,
    };
    command.finish()?;
    require(cq.record.is_multiple_of(record::BYTES as u64), "the doorbell record is misaligned")?;
    uses.extend([Id::of::<Uar>(cq.uar), Id::of::<Eq>(cq.eq)]);
    let number = card.objects.create(cq, card.capabilities.limit(cmd_hca_cap::LOG_MAX_CQ), uses)?;
    card.pages.grow_for(card.objects.cqs.len());
    command.reply(create_cq_out::CQN, number)
}

fn query(card: &mut Card, command: &mut Command) -> Outcome {
    let cq = card.objects.get::<Cq>(command.only(query_cq_in::CQN)?)?;
    query_cq_out::CQ_CONTEXT.bytes().set(command.output, &cq.context);
    let context = query_cq_out::CQ_CONTEXT.of_mut(command.output);
    cqc::STATUS.set(context, cq.status);
    cqc::PRODUCER_COUNTER.set(context, cq.produced);
    cqc::CONSUMER_COUNTER.set(context, cq.consumed);
    Ok(())
}
