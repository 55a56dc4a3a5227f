//! Operations from one endpoint of the libfabric provider to another, on the same function.
//!
//! A round reads each endpoint's CQ once, and starts new operations. One that takes several trips,
//! as a rendezvous does, completes some rounds later, so each round does all the steps of its share.

use std::ops::Range;

use cxpmd::Device;
use cxpmd::emu::Model;
use cxpmd_fi::abi::*;

use super::Workload;
use super::rdma::{BATCH, TICK};
use crate::Result;
use crate::fabric::{Desc, Domain, Endpoint, Entries, Message, Region, Words, words};

/// The most rounds that an operation may take.
const IN_FLIGHT: usize = 8;
/// As in Open MPI, whose receives ignore the bits of its own protocol.
const IGNORED: u64 = 3 << 60;
const CQ_DATA: u64 = 0x1234_5678;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Send,
    Inject,
    /// Injects with CQ data, to directed receives that have an ignore mask.
    OpenMpi,
    Write,
    FetchAdd,
}

#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub call: Call,
    /// The bytes of an operation.
    pub len: usize,
    /// Whether a receive is posted only once its message has arrived.
    pub is_unexpected: bool,
    /// Whether both ends give a `desc`.
    pub is_registered: bool,
    pub threading: u32,
    /// Receives of other tags from any source, which stay posted.
    pub others: u64,
}

impl Pattern {
    /// Long messages come a few at a time, so that they never wait for credit.
    pub fn round_len(&self) -> usize {
        if self.len > 64 { 4 } else { BATCH }
    }

    fn is_one_sided(&self) -> bool {
        matches!(self.call, Call::Write | Call::FetchAdd)
    }
}

/// An endpoint, and the buffers that its operations use in turn.
struct End {
    endpoint: Endpoint,
    region: Region,
    buffers: Vec<Words>,
    peer: u64,
    entries: Entries,
    /// How many operations it has started, and how many of their completions have been checked.
    started: usize,
    completed: usize,
}

impl End {
    fn buffer(&self, number: usize) -> Words {
        self.buffers[number % self.buffers.len()]
    }

    /// Starts `len` operations. Each has its number as its tag.
    #[inline(always)]
    fn start(
        &mut self,
        pattern: &Pattern,
        call: impl Fn(&Endpoint, Message) -> Result<()>,
    ) -> Result<()> {
        let (len, peer) = (pattern.round_len(), self.peer);
        let desc = if pattern.is_registered { self.region.desc } else { Desc::NONE };
        let buffers = &self.buffers[self.started % self.buffers.len()..][..len];
        for (&words, tag) in buffers.iter().zip(self.started as u64..) {
            call(&self.endpoint, Message { words, desc, peer, tag })?;
        }
        self.started += len;
        Ok(())
    }

    /// The numbers of the operations that the last read has completed, which must be in order.
    fn check_entries(
        &mut self,
        is_right: impl Fn(&fi_cq_tagged_entry) -> bool,
    ) -> Result<Range<usize>> {
        let first = self.completed;
        for entry in self.entries.take() {
            if entry.op_context.addr() != self.completed || !is_right(entry) {
                return Err(format!("operation {} has a wrong completion", self.completed).into());
            }
            self.completed += 1;
        }
        Ok(first..self.completed)
    }
}

pub struct Transfers {
    pattern: Pattern,
    sender: End,
    receiver: End,
    model: Model,
}

/// A word of an operation's payload. None is 0, which a target holds before.
fn payload(number: usize, at: usize) -> u64 {
    (number as u64) << 32 | (at as u64 + 1)
}

impl Transfers {
    pub fn new(device: &Device, pattern: Pattern) -> Result<Self> {
        let caps = match pattern.call {
            Call::Send | Call::Inject => FI_TAGGED,
            Call::OpenMpi => FI_TAGGED | FI_MSG | FI_DIRECTED_RECV,
            Call::Write | Call::FetchAdd => FI_RMA | FI_ATOMIC,
        };
        let domain = Domain::open(device, caps, pattern.threading)?;
        let end = || -> Result<End> {
            let len = pattern.len / size_of::<u64>();
            let memory = words(IN_FLIGHT * pattern.round_len() * len);
            Ok(End {
                endpoint: domain.endpoint()?,
                region: domain.register(memory)?,
                buffers: memory.chunks(len).collect(),
                peer: FI_ADDR_UNSPEC,
                entries: Entries::default(),
                started: 0,
                completed: 0,
            })
        };
        let (mut sender, mut receiver) = (end()?, end()?);
        sender.peer = sender.endpoint.insert(&receiver.endpoint.name()?)?;
        let source = receiver.endpoint.insert(&sender.endpoint.name()?)?;
        if pattern.call == Call::OpenMpi {
            receiver.peer = source;
        }
        for tag in (0..pattern.others).map(|other| !other) {
            let other = Message { words: &[], desc: Desc::NONE, peer: FI_ADDR_UNSPEC, tag };
            receiver.endpoint.receive(other, 0)?;
        }
        let model = device.model().ok_or("the provider's cases need a model")?.clone();
        Ok(Self { pattern, sender, receiver, model })
    }

    #[inline(always)]
    fn read(&mut self) -> Result<()> {
        self.sender.endpoint.read(&mut self.sender.entries)?;
        if self.pattern.is_one_sided() {
            return Ok(());
        }
        self.receiver.endpoint.read(&mut self.receiver.entries)
    }

    #[inline(always)]
    fn receive(&mut self) -> Result<()> {
        let ignore = if self.pattern.call == Call::OpenMpi { IGNORED } else { 0 };
        self.receiver.start(&self.pattern, |endpoint, it| endpoint.receive(it, ignore))
    }

    /// Checks the last read's completions and their payloads, and lets the model work.
    fn check_and_step(&mut self) -> Result<()> {
        let Pattern { call, len, .. } = self.pattern;
        let data = if call == Call::OpenMpi { CQ_DATA } else { 0 };
        let sent = self.sender.check_entries(|entry| entry.flags & FI_RECV == 0)?;
        let received = self.receiver.check_entries(|entry| {
            (entry.tag, entry.len, entry.data) == (entry.op_context.addr() as u64, len, data)
        })?;
        for number in if self.pattern.is_one_sided() { sent } else { received } {
            let mut arrived = self.receiver.buffer(number).iter().enumerate();
            let has_fetched = call != Call::FetchAdd || self.sender.buffer(number)[0].get() == 0;
            if !has_fetched || arrived.any(|(at, word)| word.take() != payload(number, at)) {
                return Err(format!("operation {number} did not arrive intact").into());
            }
        }
        while self.model.step(TICK) {}
        Ok(())
    }
}

impl Workload for Transfers {
    fn round_len(&self) -> usize {
        self.pattern.round_len()
    }

    fn warm_up_rounds(&self) -> usize {
        2 * IN_FLIGHT
    }

    fn prepare(&mut self) -> Result<()> {
        self.check_and_step()?;
        for number in (self.sender.started..).take(self.round_len()) {
            let words = self.sender.buffer(number).iter().enumerate();
            words.for_each(|(at, word)| word.set(payload(number, at)));
        }
        Ok(())
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        self.read()?;
        // An unexpected message was sent in the round before, and the read has just buffered it.
        let is_early = self.pattern.is_unexpected && self.sender.started == 0;
        if !self.pattern.is_one_sided() && !is_early {
            self.receive()?;
        }
        let Self { pattern, sender, receiver, .. } = self;
        let (target, key) = (|it: Message| receiver.buffer(it.tag as usize), receiver.region.key);
        match pattern.call {
            Call::Send => sender.start(pattern, Endpoint::send),
            Call::Inject => sender.start(pattern, Endpoint::inject),
            Call::OpenMpi => sender.start(pattern, |from, it| from.inject_data(it, CQ_DATA)),
            Call::Write => sender.start(pattern, |from, it| from.write(it, target(it), key)),
            Call::FetchAdd => sender.start(pattern, |from, it| from.fetch_add(it, target(it), key)),
        }
    }

    /// A few more reads must finish all, so no work has piled up outside the measured rounds.
    fn verify(&mut self, total: usize) -> Result<()> {
        if self.pattern.is_unexpected {
            self.receive()?;
        }
        for _ in 1..IN_FLIGHT {
            self.check_and_step()?;
            self.read()?;
        }
        self.check_and_step()?;
        let due = match self.pattern.call {
            Call::Send => (total, total),
            Call::Inject | Call::OpenMpi => (0, total),
            Call::Write | Call::FetchAdd => (total, 0),
        };
        let completed = (self.sender.completed, self.receiver.completed);
        if completed != due {
            return Err(format!("the two ends completed {completed:?}, and not {due:?}").into());
        }
        // Only a transfer with no copy is read by the receiver's card.
        let reads = self.model.stats().rx_read_requests as usize;
        if self.pattern.is_registered != (reads >= total) {
            return Err(format!("{total} operations made {reads} RDMA reads").into());
        }
        Ok(())
    }
}
