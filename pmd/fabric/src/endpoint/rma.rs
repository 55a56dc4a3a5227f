//! Reads and writes. Each is one WR, which the peer's card serves with no help from its endpoint.

use std::sync::Arc;

use cxpmd::rdma::{Buffer, Remote, Request, Source};

use super::Endpoint;
use super::send::check_transmit;
use super::transmit::Op;
use crate::abi::*;
use crate::completion::{Report, Sink};
use crate::error::{Failure, Result};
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
    pub report: Report,
    /// Where the bytes of its bounce buffer, or an atomic's old value, are to be copied.
    pub result: UserMemory,
    pub _region: Option<Arc<MemoryRegion>>,
}

/// How the card reaches the application's buffer.
enum Local {
    Region(Arc<MemoryRegion>),
    Bounce(Buffer),
}

impl Endpoint {
    /// Returns the peer and the range at it, or `None` if the operation has already failed.
    #[inline(always)]
    pub(super) fn start_rma(
        &mut self,
        target: &Target,
        report: Report,
        len: usize,
    ) -> Result<Option<(u32, Remote)>> {
        self.admit()?;
        check_transmit(target.flags, len, MAX_RMA.min(self.card.limits.max_message))?;
        let peer = self.peer_at(target.peer)?;
        let failure = match (self.death_of(peer), u32::try_from(target.key)) {
            (Some(failure), _) => failure,
            (None, Err(_)) => Failure::new(FI_EACCES, "the key is not from fi_mr_key"),
            (None, _) if self.must_wait(peer, target.flags) => {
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

    #[inline(always)]
    pub(super) fn post_rma(&mut self, peer: u32, request: Request<'_>, rma: Rma) -> Result<()> {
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
        let (result, desc) =
            (UserMemory::EMPTY, if target.flags & FI_INJECT == 0 { desc } else { 0 });
        if memory.len() <= self.tx.max_inline {
            let request = write(memory.bytes(), to, data);
            return self.post_rma(peer, request, Rma { report, result, _region: None });
        }
        let (source, _region): (Source<'_>, _) = match self.local(desc, memory, Role::Source)? {
            Local::Region(region) => (region.span(memory).into(), Some(region)),
            Local::Bounce(mut buffer) => {
                buffer.copy_from_slice(memory.bytes());
                (buffer.into(), None)
            }
        };
        self.post_rma(peer, write(source, to, data), Rma { report, result, _region })
    }

    pub(super) fn on_rma_done(&mut self, rma: Rma, buffer: Option<&Buffer>, previous: Option<u64>) {
        if rma.result.len() > 0 {
            let previous = previous.unwrap_or(0).to_le_bytes();
            rma.result.write(&buffer.map_or(&previous[..], |it| it)[..rma.result.len()]);
        }
        self.sink_of(rma.report).complete(rma.report.entry());
    }

    pub(super) fn fail_rma(&mut self, rma: Rma, failure: Failure) {
        self.sink_of(rma.report).complete(rma.report.entry().failed(failure));
    }
}

#[inline(always)]
fn write<'a>(source: impl Into<Source<'a>>, to: Remote, data: Option<u32>) -> Request<'a> {
    match data {
        Some(data) => Request::write_with_immediate(source, to, data),
        None => Request::write(source, to),
    }
}

pub fn report(target: &Target, flags: u64) -> Report {
    Report { context: target.context, flags: flags | target.flags & FI_COMPLETION }
}
