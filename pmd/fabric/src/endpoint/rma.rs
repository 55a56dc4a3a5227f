//! RMA and atomics. Each is one WR, which the peer's card serves with no help from its endpoint.

use std::sync::Arc;

use cxpmd::rdma::{AtomicOp, Buffer, Remote, Request, Source};

use super::Endpoint;
use super::send::check_transmit;
use super::transmit::Op;
use crate::abi::*;
use crate::completion::{Report, Sink};
use crate::device::Card;
use crate::error::{Failure, Result, refuse};
use crate::memory::{MemoryRegion, Role, UserMemory};
use crate::offer::MAX_RMA;
use crate::wire::{MAX_PACKET, MAX_PAYLOAD};

/// The arguments that all RMA and atomic calls have.
#[derive(Clone, Copy)]
pub struct Target {
    pub peer: u64,
    pub address: u64,
    pub key: u64,
    pub context: Pointer,
    /// With `FI_COMPLETION` if a success is to have an entry.
    pub flags: u64,
}

/// An outstanding operation.
pub struct Rma {
    report: Report,
    /// Where the bytes of its bounce buffer, or an atomic's old value, are to be copied.
    result: UserMemory,
    _region: Option<Arc<MemoryRegion>>,
}

/// How the card reaches the application's buffer.
enum Local {
    Region(Arc<MemoryRegion>),
    Bounce(Buffer),
}

/// Which family of calls an atomic comes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtomicClass {
    Write,
    Fetch,
    Compare,
}

/// An atomic operation on one element, whose bytes these buffers hold.
pub struct Atomic {
    pub class: AtomicClass,
    pub op: u32,
    pub size: usize,
    pub operand: UserMemory,
    pub compare: UserMemory,
    pub result: UserMemory,
}

/// The bytes of `datatype`, if the card can do `op` on it.
pub fn atomic_size(card: &Card, class: AtomicClass, datatype: u32, op: u32) -> Option<usize> {
    let size = match datatype {
        FI_INT32 | FI_UINT32 => size_of::<u32>(),
        FI_INT64 | FI_UINT64 => size_of::<u64>(),
        _ => return None,
    };
    let is_masked = match (class, op) {
        (AtomicClass::Compare, FI_CSWAP) | (AtomicClass::Fetch, FI_ATOMIC_READ) => false,
        (AtomicClass::Compare, _) => return None,
        (_, FI_SUM) => false,
        (_, FI_ATOMIC_WRITE | FI_BAND | FI_BOR | FI_BXOR) => true,
        _ => return None,
    };
    let is_masked = is_masked || size != size_of::<u64>();
    (card.rdma.limits().dc_atomics && (card.dci.masked_atomics || !is_masked)).then_some(size)
}

impl Atomic {
    fn request(&self, at: Remote) -> Request<'static> {
        let value = |memory: UserMemory| {
            let mut bytes = [0; size_of::<u64>()];
            memory.read(&mut bytes[..memory.len()]);
            u64::from_le_bytes(bytes)
        };
        let (operand, compare) = (value(self.operand), value(self.compare));
        let is_narrow = self.size == size_of::<u32>();
        let op = match self.op {
            FI_CSWAP if is_narrow => {
                return Request::compare_and_swap32(at, compare as u32, operand as u32);
            }
            FI_CSWAP => return Request::compare_and_swap(at, compare, operand),
            FI_ATOMIC_WRITE => AtomicOp::Swap,
            FI_BAND => AtomicOp::And,
            FI_BOR => AtomicOp::Or,
            FI_BXOR => AtomicOp::Xor,
            // A read has no operand, and so adds 0.
            _ => AtomicOp::Add,
        };
        if is_narrow {
            Request::fetch_and_op32(at, op, operand as u32)
        } else {
            Request::fetch_and_op(at, op, operand)
        }
    }
}

impl Endpoint {
    /// Returns the peer and the range at it, or `None` if the operation has already failed.
    fn start_rma(
        &mut self,
        target: &Target,
        report: Report,
        len: usize,
    ) -> Result<Option<(u32, Remote)>> {
        self.admit()?;
        check_transmit(target.flags, len, MAX_RMA.min(self.card.rdma.limits().max_message))?;
        let peer = self.peer_at(target.peer)?;
        let failure = match (self.death_of(peer), u32::try_from(target.key)) {
            (Some(failure), _) => failure,
            (None, Err(_)) => Failure::new(FI_EACCES, "the key is not from fi_mr_key"),
            (None, _) if self.tx.would_strand(self.peers[peer].pool_id, target.flags) => {
                return self.again();
            }
            (None, Ok(key)) => {
                return Ok(Some((peer, Remote::new(target.address, len as u64, key))));
            }
        };
        self.sink_of(report).complete(report.entry().failed(failure));
        Ok(None)
    }

    fn sink_of(&self, report: Report) -> &Sink {
        if report.flags & FI_READ != 0 { &self.bindings.read } else { &self.bindings.write }
    }

    fn post_rma(&mut self, peer: u32, request: Request<'_>, rma: Rma) -> Result<()> {
        match self.tx.post(self.peers[peer].pool_id, request, Op::Rma(rma)) {
            Ok(()) => Ok(()),
            Err(_) => self.again(),
        }
    }

    fn local(&mut self, desc: usize, memory: UserMemory, role: Role) -> Result<Local> {
        let is_short = memory.len() <= MAX_PAYLOAD;
        let pin = || (!is_short).then(|| self.regions.pin(memory, role))?;
        if let Some(region) = self.regions.find(desc, memory, role).or_else(pin) {
            return Ok(Local::Region(region));
        } else if is_short {
            return self
                .tx
                .buffer(memory.len())
                .map_or_else(|| self.again(), |it| Ok(Local::Bounce(it)));
        }
        // It cannot be pinned, as a file's pages cannot for writing.
        let mut buffer =
            self.card.rdma.create_buffers(1, memory.len().max(MAX_PACKET + 1))?.remove(0);
        buffer.set_len(memory.len()).map_err(cxpmd::Error::from)?;
        Ok(Local::Bounce(buffer))
    }

    pub fn read(&mut self, memory: UserMemory, desc: usize, target: Target) -> Result<()> {
        let report = report(&target, FI_RMA | FI_READ);
        let Some((peer, from)) = self.start_rma(&target, report, memory.len())? else {
            return Ok(());
        };
        let (request, result, _region) = match self.local(desc, memory, Role::Sink)? {
            Local::Region(it) => {
                (Request::read(it.span(memory), from), UserMemory::EMPTY, Some(it))
            }
            Local::Bounce(buffer) => (Request::read(buffer, from), memory, None),
        };
        self.post_rma(peer, request, Rma { report, result, _region })
    }

    pub fn write(
        &mut self,
        memory: UserMemory,
        desc: usize,
        data: Option<u32>,
        target: Target,
    ) -> Result<()> {
        let report = report(&target, FI_RMA | FI_WRITE);
        let Some((peer, to)) = self.start_rma(&target, report, memory.len())? else {
            return Ok(());
        };
        let mut inlined = [0; super::transmit::MAX_INLINE];
        let (source, _region): (Source<'_>, _) = if memory.len() <= self.tx.max_inline {
            memory.read(&mut inlined[..memory.len()]);
            (inlined[..memory.len()].into(), None)
        } else {
            match self.local(
                if target.flags & FI_INJECT == 0 { desc } else { 0 },
                memory,
                Role::Source,
            )? {
                Local::Region(region) => (region.span(memory).into(), Some(region)),
                Local::Bounce(mut buffer) => {
                    memory.read(&mut buffer);
                    (buffer.into(), None)
                }
            }
        };
        let request = match data {
            Some(data) => Request::write_with_immediate(source, to, data),
            None => Request::write(source, to),
        };
        self.post_rma(peer, request, Rma { report, result: UserMemory::EMPTY, _region })
    }

    pub fn atomic(&mut self, atomic: Atomic, target: Target) -> Result<()> {
        if !target.address.is_multiple_of(atomic.size as u64) {
            return refuse(
                FI_EINVAL,
                "an atomic's address must be a multiple of its datatype's size",
            );
        } else if target.flags & FI_REMOTE_CQ_DATA != 0 {
            return refuse(FI_EBADFLAGS, "an atomic cannot carry CQ data");
        }
        let direction = if atomic.class == AtomicClass::Write { FI_WRITE } else { FI_READ };
        let report = report(&target, FI_ATOMIC | direction);
        let Some((peer, at)) = self.start_rma(&target, report, atomic.size)? else { return Ok(()) };
        self.post_rma(
            peer,
            atomic.request(at),
            Rma { report, result: atomic.result, _region: None },
        )
    }

    pub(super) fn on_rma_done(&mut self, rma: Rma, buffer: Option<&Buffer>, previous: Option<u64>) {
        let previous = previous.unwrap_or(0).to_le_bytes();
        rma.result.write(&buffer.map_or(&previous[..], |it| it)[..rma.result.len()]);
        self.sink_of(rma.report).complete(rma.report.entry());
    }

    pub(super) fn fail_rma(&mut self, rma: Rma, failure: Failure) {
        self.sink_of(rma.report).complete(rma.report.entry().failed(failure));
    }
}

fn report(target: &Target, flags: u64) -> Report {
    Report { context: target.context, flags: flags | target.flags & FI_COMPLETION }
}
