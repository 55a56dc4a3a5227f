//! Posting work requests (WRs) to the pool of DCIs, and what their completions mean.

use std::sync::Arc;

use cxpmd::rdma::{Buffer, Completion, DciConfig, DciPool, PeerId, Rdma, Refusal, Remote, Request};
use slab::Slab;

use super::Endpoint;
use super::rma::Rma;
use crate::abi::{FI_COMPLETION, FI_INJECT};
use crate::completion::Report;
use crate::device::Card;
use crate::error::Result;
use crate::memory::UserMemory;
use crate::settings::Settings;
use crate::wire::{Control, MAX_PACKET};

/// The most bytes that are inlined. With a DC WQE's other segments they fill 256 bytes.
pub const MAX_INLINE: usize = 172;
/// How many bounce buffers are registered at a time.
const BUFFERS_AT_ONCE: usize = 128;

/// What an outstanding WR is for. Its `wr_id` is its index in [`Transmitter::ops`].
pub enum Op {
    /// With the credit that it took.
    Eager(Report, u32),
    Rma(Rma),
    Control(Box<Control>),
    /// A part of the outgoing transfer `id`, which starts at `offset`.
    Data {
        id: u64,
        offset: usize,
    },
    /// The same for an incoming one.
    Read {
        id: u64,
        offset: usize,
    },
    /// A write of no bytes, which shows whether the peer's card answers.
    Probe,
}

/// Something of the protocol's that waits for room in the pool.
pub enum Task {
    Control(u32, Control),
    /// Send what is left of an outgoing transfer.
    Push(u64),
    /// Read what is left of an incoming one.
    Pull(u64),
}

pub struct Transmitter {
    pub pool: DciPool,
    pub ops: Slab<Op>,
    /// The endpoint's id, which is in each packet.
    pub id: u64,
    pub max_inline: usize,
    /// Where a packet is put together to be inlined.
    scratch: [u8; MAX_INLINE],
    /// Free bounce buffers. More are made as needed, so that stalled peers cannot hold them all.
    /// The pool's limit on WRs bounds them.
    buffers: Vec<Buffer>,
    rdma: Rdma,
}

impl Transmitter {
    pub fn new(card: &Arc<Card>, settings: &Settings, id: u64) -> Result<Self> {
        let mut config = DciConfig::default();
        config.send.max_inline = card.dci.max_inline.clamp(Control::MAX_BYTES, MAX_INLINE);
        config.send.max_segments = 1;
        config.retries.timeout = settings.timeout;
        Ok(Self {
            pool: card.rdma.create_dci_pool(settings.dcis, &config)?,
            ops: Slab::new(),
            id,
            max_inline: config.send.max_inline,
            scratch: [0; _],
            buffers: card.rdma.create_buffers(BUFFERS_AT_ONCE, MAX_PACKET)?,
            rdma: card.rdma.clone(),
        })
    }

    /// Whether an operation would wait in the pool with nothing to make the application progress.
    /// MPI_Send injects and returns, and the program may then compute for hours.
    #[inline(always)]
    pub fn would_strand(&self, to: PeerId, flags: u64) -> bool {
        flags & (FI_INJECT | FI_COMPLETION) == FI_INJECT && !self.pool.has_initiator_for(to)
    }

    /// A bounce buffer of `len` bytes, which is at most [`MAX_PACKET`].
    pub fn buffer(&mut self, len: usize) -> Option<Buffer> {
        if self.buffers.is_empty() && self.pool.outstanding() > 0 {
            // If there is no memory, the outstanding WRs will give theirs back.
            self.buffers = self.rdma.create_buffers(BUFFERS_AT_ONCE, MAX_PACKET).ok()?;
        }
        let mut buffer = self.buffers.pop()?;
        buffer.set_len(len).expect("the caller keeps to a packet's length");
        Some(buffer)
    }

    /// Takes back a WR's buffer. A longer one was made for a single RMA operation.
    #[inline(always)]
    pub fn recycle(&mut self, buffer: Option<Buffer>) {
        self.buffers.extend(buffer.filter(|buffer| buffer.capacity() == MAX_PACKET));
    }

    /// Posts any WR. Each kind of [`Request`] would be a copy of the pool's code if this were
    /// inlined, so only [`Transmitter::post_packet`] has its own.
    #[inline(never)]
    pub fn post(&mut self, to: PeerId, request: Request<'_>, op: Op) -> Result<(), Refusal> {
        match self.pool.post(to, request.tag(self.ops.vacant_key() as u64)) {
            Ok(()) => Ok(_ = self.ops.insert(op)),
            Err(refused) => {
                self.recycle(refused.rejected.into_buffer());
                Err(refused.reason)
            }
        }
    }

    /// Posts `header` and `payload` as one SEND. Returns false if there is no room now.
    #[inline(always)]
    pub fn post_packet<const LEN: usize>(
        &mut self,
        to: PeerId,
        header: [u8; LEN],
        payload: UserMemory,
        op: Op,
    ) -> bool {
        if payload.len() > MAX_INLINE - LEN || LEN + payload.len() > self.max_inline {
            return self.post_buffered(to, &header, payload, op);
        }
        let packet = &mut self.scratch[..LEN + payload.len()];
        packet[..LEN].copy_from_slice(&header);
        payload.read(&mut packet[LEN..]);
        let entry = self.ops.vacant_entry();
        let is_posted = self.pool.post(to, Request::send(&*packet).tag(entry.key() as u64)).is_ok();
        if is_posted {
            entry.insert(op);
        }
        is_posted
    }

    #[inline(never)]
    fn post_buffered(&mut self, to: PeerId, header: &[u8], payload: UserMemory, op: Op) -> bool {
        let Some(mut buffer) = self.buffer(header.len() + payload.len()) else { return false };
        buffer[..header.len()].copy_from_slice(header);
        payload.read(&mut buffer[header.len()..]);
        self.post(to, Request::send(buffer), op).is_ok()
    }

    pub fn post_control(&mut self, to: PeerId, control: Control) -> bool {
        let mut packet = [0; Control::MAX_BYTES];
        let request = Request::send(control.encode(self.id, &mut packet));
        self.post(to, request, Op::Control(Box::new(control))).is_ok()
    }

    /// A write of no bytes needs no rkey and takes no receive buffer. UCX probes with one too.
    pub fn post_probe(&mut self, to: PeerId) -> bool {
        self.post(to, Request::write(&[], Remote::new(0, 0, 0)), Op::Probe).is_ok()
    }
}

impl Endpoint {
    /// Handles one completion of the pool's, and returns whether there was one.
    #[inline(always)]
    pub(super) fn take_completion(&mut self) -> bool {
        let Some(done) = self.tx.pool.poll() else { return false };
        let Completion { result, tag, buffer, previous, .. } = done.completion;
        if let (Ok(()), &Op::Eager(report, _)) = (result, &self.tx.ops[tag as usize]) {
            // It owns nothing, and forgetting it saves a call to find that out.
            std::mem::forget(self.tx.ops.remove(tag as usize));
            self.bindings.send.complete(report.entry());
        } else {
            let (op, peer) = (self.tx.ops.remove(tag as usize), done.peer.index() as u32);
            match result {
                Ok(()) => self.on_success(peer, op, buffer.as_ref(), previous),
                Err(error) => self.on_error(peer, op, error, done.culprit.is_some()),
            }
        }
        self.tx.recycle(buffer);
        true
    }

    #[inline(never)]
    fn on_success(&mut self, peer: u32, op: Op, buffer: Option<&Buffer>, previous: Option<u64>) {
        match op {
            Op::Rma(rma) => self.on_rma_done(rma, buffer, previous),
            Op::Read { id, .. } => self.on_read_done(id),
            Op::Control(control) => match *control {
                Control::Reset => self.peers[peer].is_pinged = false,
                Control::Finished { id, .. } => self.on_answered(peer, id),
                _ => {}
            },
            Op::Eager(..) | Op::Data { .. } | Op::Probe => {}
        }
    }

    /// Tries up to `limit` tasks. One that finds no room goes to the back, since other peers may
    /// have room.
    #[inline(never)]
    pub(super) fn run_tasks(&mut self, limit: usize) {
        for _ in 0..self.tasks.len().min(limit) {
            let Some(task) = self.tasks.pop_front() else { return };
            let is_done = match task {
                Task::Control(peer, control) => self.send_control(peer, control),
                Task::Push(id) => self.push(id),
                Task::Pull(id) => self.pull(id),
            };
            if !is_done {
                self.tasks.push_back(task);
            }
        }
    }

    fn send_control(&mut self, peer: u32, control: Control) -> bool {
        let pool_id = self.peers[peer].pool_id;
        if control == Control::Reset {
            self.tx.pool.revive(pool_id).expect("no peer is ever removed from the pool");
        } else if self.peers[peer].death != 0 {
            return true;
        } else if !self.introduce(peer) {
            return false;
        }
        self.tx.post_control(pool_id, control)
    }
}
