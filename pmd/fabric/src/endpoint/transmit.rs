//! Posting work requests (WRs) to the pool of DCIs, and what their completions mean.

use std::sync::Arc;

use cxpmd::rdma::{Buffer, Completion, DciConfig, DciPool, PeerId, Rdma, Refusal, Remote, Request};
use slab::Slab;

use super::Endpoint;
use super::atomic::Loop;
use super::peers::SHORT_COST;
use super::rma::Rma;
use super::short::{WR_ID_SHIFT, report_of};
use crate::abi::{FI_COMPLETION, FI_INJECT};
use crate::completion::Report;
use crate::device::Card;
use crate::error::Result;
use crate::settings::Settings;
use crate::wire::{Control, MAX_PACKET};

/// The most bytes that are inlined. With a DC WQE's other segments they fill 256 bytes.
const MAX_INLINE: usize = 172;
/// How many bounce buffers are registered at a time.
const BUFFERS_AT_ONCE: usize = 128;

/// What an outstanding WR is for. Its `wr_id` has its index in [`Transmitter::ops`].
pub enum Op {
    /// With the credit that it took.
    Eager(Report, u32),
    Rma(Rma),
    /// One try of a loop.
    Loop(Box<Loop>),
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
    /// Post a loop's next try to this peer.
    Loop(u32, Box<Loop>),
}

pub struct Transmitter {
    pub pool: DciPool,
    pub ops: Slab<Op>,
    /// The endpoint's id, which is in each packet.
    pub id: u64,
    pub max_inline: usize,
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
            buffers: card.rdma.create_buffers(BUFFERS_AT_ONCE, MAX_PACKET)?,
            rdma: card.rdma.clone(),
        })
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
        if let Some(buffer) = buffer.filter(|buffer| buffer.capacity() == MAX_PACKET) {
            self.buffers.push(buffer);
        }
    }

    /// Posts any WR. It is inlined, so that each caller keeps only the code for its kind.
    #[inline(always)]
    pub fn post(&mut self, to: PeerId, request: Request<'_>, op: Op) -> Result<(), Refusal> {
        match self.pool.post(to, request.tag((self.ops.vacant_key() as u64) << WR_ID_SHIFT)) {
            Ok(()) => Ok(_ = self.ops.insert(op)),
            Err(refused) => {
                self.recycle(refused.rejected.into_buffer());
                Err(refused.reason)
            }
        }
    }

    /// Posts `header` and `payload` as one SEND. Returns false if there is no room now.
    #[inline(always)]
    pub fn post_packet(&mut self, to: PeerId, header: &[u8], payload: &[u8], op: Op) -> bool {
        let join = |packet: &mut [u8]| {
            packet[..header.len()].copy_from_slice(header);
            packet[header.len()..].copy_from_slice(payload);
        };
        let len = header.len() + payload.len();
        if len <= self.max_inline {
            let packet = &mut [0; MAX_INLINE][..len];
            join(packet);
            return self.post_inlined(to, packet, op);
        }
        let Some(mut buffer) = self.buffer(len) else { return false };
        join(&mut buffer);
        self.post(to, Request::send(buffer), op).is_ok()
    }

    #[inline(never)]
    fn post_inlined(&mut self, to: PeerId, packet: &[u8], op: Op) -> bool {
        self.post(to, Request::send(packet), op).is_ok()
    }

    pub fn post_control(&mut self, to: PeerId, control: Control) -> bool {
        let mut packet = [0; Control::MAX_BYTES];
        self.post_inlined(to, control.encode(self.id, &mut packet), Op::Control(Box::new(control)))
    }

    /// A write of no bytes needs no rkey and takes no receive buffer. UCX probes with one too.
    pub fn post_probe(&mut self, to: PeerId) -> bool {
        self.post(to, Request::write(&[], Remote::new(0, 0, 0)), Op::Probe).is_ok()
    }
}

impl Endpoint {
    /// Whether to refuse an operation for now. One reason is that it would wait in the pool with
    /// nothing to make the application progress: MPI_Send injects and returns, and the program may
    /// then compute for hours.
    #[inline(always)]
    pub(super) fn must_wait(&self, peer: u32, flags: u64) -> bool {
        let (peer, is_injected) =
            (&self.peers[peer], flags & (FI_INJECT | FI_COMPLETION) == FI_INJECT);
        peer.has_loop || is_injected && !self.tx.pool.has_initiator_for(peer.pool_id)
    }

    /// Handles the pool's next completions, and returns whether there was one.
    #[inline(always)]
    pub(super) fn take_completion(&mut self) -> bool {
        let Some(done) = self.tx.pool.poll() else { return false };
        let Completion { result, tag, buffer, previous, .. } = done.completion;
        let (peer, index) = (done.peer.index() as u32, (tag >> WR_ID_SHIFT) as usize);
        match (result, report_of(tag)) {
            (Ok(()), Some(report)) => {
                self.bindings.send.complete(report.entry());
                self.take_short_completions();
            }
            (Ok(()), None) => self.on_success(peer, index, buffer.as_ref(), previous),
            (Err(error), report) => {
                let op = report
                    .map_or_else(|| self.tx.ops.remove(index), |it| Op::Eager(it, SHORT_COST));
                self.on_error(peer, op, error, done.culprit.is_some());
            }
        }
        self.tx.recycle(buffer);
        true
    }

    #[inline(never)]
    fn on_success(
        &mut self,
        peer: u32,
        index: usize,
        buffer: Option<&Buffer>,
        previous: Option<u64>,
    ) {
        match self.tx.ops.remove(index) {
            Op::Eager(report, _) => self.bindings.send.complete(report.entry()),
            Op::Rma(rma) => self.on_rma_done(rma, buffer, previous),
            Op::Loop(it) => self.on_loop_tried(peer, it, previous.unwrap_or(0)),
            Op::Read { id, .. } => self.on_read_done(id),
            Op::Control(control) => match *control {
                Control::Reset => self.peers[peer].is_resetting = false,
                Control::Finished { id, .. } => self.on_answered(peer, id),
                _ => {}
            },
            Op::Data { .. } | Op::Probe => {}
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
                Task::Loop(peer, ref it) => self.continue_loop(peer, it),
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
