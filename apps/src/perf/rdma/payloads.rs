//! An end's memory, the requests that move it, and its checking.
//!
//! Memory is a ring of slots, which operations use in turn. With `--verify` a batch has no more
//! operations than there are slots. Before the batch, each source slot is filled with its payload,
//! and each destination slot with the bitwise complement, so that a byte that never arrives is
//! detected too.

use std::mem;
use std::ops::Range;

use cxpmd::Result;
use cxpmd::rdma::{Access, Rdma, Region, Remote, Request, Source};

use super::workload::Workload;
use crate::Failure;
use crate::perf::arguments::Atomic;
use crate::perf::pattern::{Pattern, Tally, marker};
use crate::perf::plan::{Kind, Role, Verb, WORD};

const CACHE_LINE: usize = 64;
/// perftest's cycle buffer: a QP's short messages rotate through this many bytes, because a card is
/// slower when all go to one address.
const CYCLE_BUFFER: usize = 4096;
/// The most bytes of all slots together, unless a single message is longer.
const MAX_AREA: usize = 16 << 20;
const MAX_CHECKED_SLOTS: usize = 4096;

pub struct Payloads<'a> {
    workload: Workload<'a>,
    verb: Verb,
    size: usize,
    stride: usize,
    /// One less than the number of slots.
    mask: u64,
    /// The local MR, which our requests send from or read into.
    own: Region,
    /// The MR whose rkey the peer has.
    shared: Region,
    remote: Remote,
    /// The next payload, if they are inlined.
    inlined: Vec<u8>,
    /// Whether the peer polls the last byte of each write.
    is_marked: bool,
    pattern: Option<Pattern>,
    expected: Vec<u8>,
    found: Vec<u8>,
    tally: Tally,
}

/// Allocates zeros, and fails where `vec!` would abort for lack of memory.
fn zeros(len: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let lacking = |_| Failure::Run(format!("cannot allocate {len} bytes of memory for a payload"));
    bytes.try_reserve_exact(len).map_err(lacking)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

impl<'a> Payloads<'a> {
    pub fn new(rdma: &Rdma, workload: Workload<'a>) -> Result<Self, Failure> {
        let (Workload { plan, stage, .. }, verb) = (workload, workload.verb());
        let (size, stride) = (stage.size, stage.size.next_multiple_of(CACHE_LINE));
        let wanted = match plan.test.kind() {
            _ if plan.verify => MAX_CHECKED_SLOTS,
            Kind::Latency => 1,
            Kind::Bandwidth => stage.qps * (CYCLE_BUFFER / stride).max(1),
            Kind::Fanout => (CYCLE_BUFFER / stride).max(1),
        };
        // Rounded down to a power of two, so that a mask finds an operation's slot.
        let slots = 1 << wanted.min(MAX_AREA / stride).max(1).ilog2();
        let access = match verb {
            _ if !workload.is_target() => Access::NONE,
            Verb::Write => Access::WRITE,
            Verb::Read => Access::READ,
            Verb::Atomic => Access::ATOMIC,
            Verb::Send | Verb::Frame => Access::NONE,
        };
        let area = |is_used| if is_used { slots * stride } else { CACHE_LINE };
        let payload_if = |is_needed| zeros(if is_needed { size } else { 0 });
        Ok(Self {
            workload,
            verb,
            size,
            stride,
            mask: slots as u64 - 1,
            own: rdma.create_region(area(workload.initiates()), Access::NONE)?,
            shared: rdma.create_region(area(access != Access::NONE), access)?,
            remote: Remote::new(0, 0, 0),
            inlined: payload_if(size <= stage.max_inline)?,
            is_marked: verb == Verb::Write && plan.test.is_ping_pong(),
            pattern: plan.verify.then_some(Pattern(plan.seed)),
            expected: payload_if(plan.verify)?,
            found: payload_if(plan.verify)?,
            tally: Tally::default(),
        })
    }

    pub fn shared(&self) -> Remote {
        self.shared.remote()
    }

    pub fn set_remote(&mut self, remote: Remote) {
        self.remote = remote;
    }

    #[inline]
    pub fn are_checked(&self) -> bool {
        self.pattern.is_some()
    }

    pub fn batch_len(&self) -> u64 {
        if self.are_checked() { self.mask + 1 } else { u64::MAX }
    }

    #[inline(always)]
    fn offset(&self, operation: u64) -> usize {
        (operation & self.mask) as usize * self.stride
    }

    #[inline(always)]
    pub fn request(&mut self, operation: u64) -> Result<Request<'_>> {
        let offset = self.offset(operation);
        let remote = self.remote.at(offset as u64);
        Ok(match self.verb {
            Verb::Send | Verb::Frame => Request::send(self.source(operation)?),
            Verb::Write => Request::write(self.source(operation)?, remote),
            Verb::Read => Request::read(self.own.span(offset, self.size)?, remote),
            Verb::Atomic if self.workload.plan.atomic == Atomic::FetchAndAdd => {
                Request::fetch_and_add(remote, 1).tag(operation)
            }
            Verb::Atomic => {
                let word = self.first_word(operation).unwrap_or(0);
                Request::compare_and_swap(remote, word, word.wrapping_add(1)).tag(operation)
            }
        })
    }

    #[inline(always)]
    fn source(&mut self, operation: u64) -> Result<Source<'_>> {
        let (offset, last) = (self.offset(operation), self.size - 1);
        if self.inlined.is_empty() {
            if self.is_marked {
                self.own.write(offset + last, &[marker(operation)])?;
            }
            return Ok(self.own.span(offset, self.size)?.into());
        }
        if self.pattern.is_some() {
            self.own.read(offset, &mut self.inlined)?;
        } else if self.is_marked {
            self.inlined[last] = marker(operation);
        }
        Ok(self.inlined[..].into())
    }

    /// Whether the last byte of the peer's write has come, which is what perftest waits for.
    #[inline(always)]
    pub fn is_written(&self, operation: u64) -> Result<bool> {
        let last = self.offset(operation) + self.size - 1;
        let word = self.shared.load(last / WORD * WORD)?;
        Ok(word.to_ne_bytes()[last % WORD] == marker(operation))
    }

    /// With `--verify`, the value that an atomic operation must fetch.
    #[inline(always)]
    fn first_word(&self, operation: u64) -> Option<u64> {
        self.pattern.map(|pattern| pattern.word(Role::Responder, operation))
    }

    /// The region that holds this end's payloads, if it has any.
    fn origin(&self) -> Option<&Region> {
        match self.verb {
            Verb::Send | Verb::Write => self.workload.initiates().then_some(&self.own),
            Verb::Read => self.workload.is_target().then_some(&self.shared),
            _ => None,
        }
    }

    /// The region in which the peer's payloads land, if any do.
    fn destination(&self) -> Option<&Region> {
        match self.verb {
            Verb::Write => self.workload.is_target().then_some(&self.shared),
            Verb::Read => self.workload.initiates().then_some(&self.own),
            _ => None,
        }
    }

    fn is_atomic_target(&self) -> bool {
        self.verb == Verb::Atomic && self.workload.is_target()
    }

    pub fn prepare(&mut self, batch: Range<u64>) -> Result<()> {
        let Some(pattern) = self.pattern else {
            if self.is_marked {
                // Clear the previous round's last marker, which could equal this round's first.
                self.shared.write(self.size - 1, &[0])?;
            }
            return Ok(());
        };
        let (origin, destination) = (self.origin().cloned(), self.destination().cloned());
        for operation in batch {
            let offset = self.offset(operation);
            if let Some(origin) = &origin {
                pattern.fill(self.workload.role, operation, &mut self.expected);
                origin.write(offset, &self.expected)?;
            }
            if let Some(destination) = &destination {
                pattern.fill(self.workload.role.other(), operation, &mut self.expected);
                self.expected.iter_mut().for_each(|byte| *byte = !*byte);
                destination.write(offset, &self.expected)?;
            }
            if self.is_atomic_target() {
                self.shared.store(offset, pattern.word(Role::Responder, operation))?;
            }
        }
        Ok(())
    }

    /// Checks a received message. One that belongs to no operation counts as corrupt.
    pub fn check_message(&mut self, operation: Option<u64>, message: &[u8]) {
        let known = operation.zip(self.pattern);
        self.tally.count(known.is_some_and(|(operation, pattern)| {
            pattern.fill(self.workload.role.other(), operation, &mut self.expected);
            message == self.expected
        }));
    }

    #[inline(always)]
    pub fn check_fetched(&mut self, operation: u64, previous: u64) {
        if let Some(expected) = self.first_word(operation) {
            self.tally.count(previous == expected);
        }
    }

    /// Checks what the operations left in memory, and gives the tally since the last call.
    pub fn finish_batch(&mut self, done: Range<u64>) -> Result<Tally> {
        let Some(pattern) = self.pattern else { return Ok(Tally::default()) };
        let destination = self.destination().cloned();
        for operation in done {
            let offset = self.offset(operation);
            if let Some(destination) = &destination {
                pattern.fill(self.workload.role.other(), operation, &mut self.expected);
                destination.read(offset, &mut self.found)?;
                self.tally.count(self.found == self.expected);
            }
            if self.is_atomic_target() {
                let raised_once = pattern.word(Role::Responder, operation).wrapping_add(1);
                self.tally.count(self.shared.load(offset)? == raised_once);
            }
        }
        Ok(self.take_tally())
    }

    pub fn take_tally(&mut self) -> Tally {
        mem::take(&mut self.tally)
    }
}
