//! A message that moves only once it has been matched.
//!
//! The sender announces it (RTS). If both ends have it registered, the receiver reads it with no
//! copy. Otherwise the receiver asks for it (CTS), and it comes in data packets. Either way the
//! receiver's FIN completes the send.

use std::sync::Arc;

use cxpmd::rdma::{Remote, Request};

use super::Endpoint;
use super::receive::{Header, Receive};
use super::send::Send;
use super::transmit::{Op, Task};
use crate::abi::*;
use crate::completion::Report;
use crate::error::Failure;
use crate::memory::{Copied, MemoryRegion, Role, UserMemory};
use crate::wire::{self, Announcement, Control, MAX_PAYLOAD};

/// The most bytes in one RDMA read. The peer's other requests can go between two reads.
const MAX_READ: usize = 4 << 20;

pub struct Outgoing {
    pub peer: u32,
    report: Report,
    /// With `FI_INJECT` this is the provider's own copy.
    memory: UserMemory,
    _copy: Option<Copied>,
    _region: Option<Arc<MemoryRegion>>,
    /// What the receiver has asked for with its CTS.
    push: Option<Push>,
}

struct Push {
    reply_to: u64,
    len: usize,
    sent: usize,
}

pub struct Incoming {
    pub header: Header,
    receive: Receive,
    senders_id: u64,
    /// The bytes to move, which is fewer than the message has if it is truncated.
    len: usize,
    /// The bytes that have arrived in data packets, or for which reads have been posted.
    offset: usize,
    /// The receive's buffer and the sender's, if the message is read.
    zero_copy: Option<(Arc<MemoryRegion>, Remote)>,
    /// The card may write to the buffer until these complete, even after a failure.
    reads: usize,
    failure: Option<Failure>,
}

impl Endpoint {
    /// The MR through which the card can reach `memory`, if that is better than a copy.
    fn region_for(&self, desc: usize, memory: UserMemory, role: Role) -> Option<Arc<MemoryRegion>> {
        if memory.len() <= MAX_PAYLOAD {
            return None;
        }
        let pin =
            || (memory.len() >= self.zero_copy_min).then(|| self.regions.pin(memory, role))?;
        self.regions.find(desc, memory, role).or_else(pin)
    }

    /// Sends an RTS. Returns false if there is no room now.
    pub(super) fn announce(&mut self, peer: u32, send: &Send) -> bool {
        let copy = (send.flags & FI_INJECT != 0).then(|| send.memory.copied());
        let memory = copy.as_ref().map_or(send.memory, |copy| copy.memory());
        let region = self.region_for(send.desc, memory, Role::Exposed);
        let source = region.as_ref().map(|it| (memory.pointer().addr() as u64, it.rkey()));
        self.last_transfer += 1;
        let announcement =
            Announcement { id: self.last_transfer, len: memory.len() as u64, source };
        let rts = Control::ReadyToSend(send.envelope, announcement);
        let is_posted = self.tx.post_control(self.peers[peer].pool_id, rts);
        if is_posted {
            let report = send.report();
            let transfer =
                Outgoing { peer, report, memory, _copy: copy, _region: region, push: None };
            self.outgoing.insert(announcement.id, transfer);
        }
        is_posted
    }

    /// Starts to move an announced message to the receive that it has matched.
    pub(super) fn accept(&mut self, receive: Receive, header: Header, announced: Announcement) {
        if let Some(failure) = self.death_of(header.peer) {
            return self.finish_receive(receive, header, Some(failure));
        }
        let memory = receive.memory.split(header.len).0;
        let zero_copy = announced.source.and_then(|(address, key)| {
            let region = self.region_for(receive.desc, memory, Role::Sink)?;
            Some((region, Remote::new(address, announced.len, key)))
        });
        self.last_transfer += 1;
        let (id, len) = (self.last_transfer, memory.len());
        if zero_copy.is_some() {
            self.tasks.push_back(Task::Pull(id));
        } else if len > 0 {
            let cts = Control::ClearToSend { id: announced.id, reply_to: id, len: len as u64 };
            self.tasks.push_back(Task::Control(header.peer, cts));
        }
        let senders_id = announced.id;
        let transfer = Incoming {
            header,
            receive,
            senders_id,
            len,
            offset: 0,
            zero_copy,
            reads: 0,
            failure: None,
        };
        self.incoming.insert(id, transfer);
        self.finish_if_over(id);
    }

    pub(super) fn on_clear_to_send(
        &mut self,
        peer: u32,
        id: u64,
        reply_to: u64,
        len: u64,
    ) -> Result<(), &'static str> {
        let transfer = self.outgoing.get_mut(&id).filter(|it| it.peer == peer && it.push.is_none());
        let transfer =
            transfer.ok_or("it asks for a message that was not announced to its sender")?;
        if len > transfer.memory.len() as u64 {
            return Err("it asks for more bytes than the message has");
        }
        transfer.push = Some(Push { reply_to, len: len as usize, sent: 0 });
        self.tasks.push_back(Task::Push(id));
        Ok(())
    }

    /// Posts data packets, and returns whether none is left.
    pub(super) fn push(&mut self, id: u64) -> bool {
        let Some(Outgoing { peer, memory, push: Some(push), .. }) = self.outgoing.get_mut(&id)
        else {
            return true;
        };
        while push.sent < push.len {
            let part = memory.split(push.len).0.split(push.sent).1.split(MAX_PAYLOAD).0;
            let header = wire::data_header(self.tx.id, push.reply_to, push.sent as u64);
            let op = Op::Data { id, offset: push.sent };
            if !self.tx.post_packet(self.peers[*peer].pool_id, &header, part.bytes(), op) {
                return false;
            }
            push.sent += part.len();
        }
        true
    }

    pub(super) fn on_data(
        &mut self,
        peer: u32,
        id: u64,
        offset: u64,
        bytes: &[u8],
    ) -> Result<(), &'static str> {
        let is_asked_for = |it: &&mut Incoming| it.header.peer == peer && it.zero_copy.is_none();
        let transfer = self.incoming.get_mut(&id).filter(is_asked_for);
        let transfer = transfer.ok_or("it has data that its sender was not asked for")?;
        if offset != transfer.offset as u64 || bytes.len() > transfer.len - transfer.offset {
            return Err("its data is not the next part of the message");
        }
        transfer.receive.memory.split(transfer.offset).1.write(bytes);
        transfer.offset += bytes.len();
        self.finish_if_over(id);
        Ok(())
    }

    /// Posts reads, and returns whether none is left.
    pub(super) fn pull(&mut self, id: u64) -> bool {
        let Some(transfer) = self.incoming.get_mut(&id) else { return true };
        let Some((region, source)) = &transfer.zero_copy else { return true };
        let memory = transfer.receive.memory.split(transfer.len).0;
        while transfer.offset < transfer.len && transfer.failure.is_none() {
            let offset = transfer.offset;
            let part = memory.split(offset).1.split(MAX_READ).0;
            let read = Request::read(region.span(part), source.at(offset as u64));
            let to = self.peers[transfer.header.peer].pool_id;
            if self.tx.post(to, read, Op::Read { id, offset }).is_err() {
                return false;
            }
            transfer.offset += part.len();
            transfer.reads += 1;
        }
        true
    }

    pub(super) fn on_read_done(&mut self, id: u64) {
        if let Some(transfer) = self.incoming.get_mut(&id) {
            transfer.reads -= 1;
            self.finish_if_over(id);
        }
    }

    /// Goes back to `offset` of either kind of transfer, since the WR for it was not executed.
    pub(super) fn rewind(&mut self, id: u64, offset: usize) {
        if let Some(Outgoing { push: Some(push), .. }) = self.outgoing.get_mut(&id) {
            push.sent = push.sent.min(offset);
            self.tasks.push_back(Task::Push(id));
        } else if let Some(transfer) = self.incoming.get_mut(&id) {
            transfer.offset = transfer.offset.min(offset);
            self.tasks.push_back(Task::Pull(id));
        }
    }

    /// Fails an incoming transfer, as soon as none of its reads is outstanding.
    pub(super) fn fail_incoming(&mut self, id: u64, failure: &Failure) {
        if let Some(transfer) = self.incoming.get_mut(&id) {
            transfer.failure.get_or_insert_with(|| failure.clone());
            self.finish_if_over(id);
        }
    }

    fn finish_if_over(&mut self, id: u64) {
        let Incoming { len, offset, reads, ref failure, .. } = self.incoming[&id];
        if reads > 0 || offset < len && failure.is_none() {
            return;
        }
        let mut transfer = self.incoming.remove(&id).expect("it was just found");
        let (peer, senders_id) = (transfer.header.peer, transfer.senders_id);
        let has_started =
            self.answer(peer, senders_id, transfer.failure.as_ref().map_or(0, |it| it.errno));
        // Unpinning comes after the FIN, so that the sender need not wait for it.
        transfer.zero_copy = None;
        // The application may make no more progress once its receive has completed, so a FIN that
        // waits for a DCI holds the completion back.
        let done = if has_started {
            Some(transfer)
        } else {
            self.answering.insert((peer, senders_id), transfer)
        };
        done.into_iter().for_each(|it| self.finish_receive(it.receive, it.header, it.failure));
    }

    /// Sends a FIN. Returns false if that needs more progress.
    pub(super) fn answer(&mut self, peer: u32, id: u64, errno: i32) -> bool {
        let (fin, to) = (Control::Finished { id, errno: errno as u32 }, self.peers[peer].pool_id);
        if self.peers[peer].death != 0 {
            return true;
        }
        let has_initiator = self.tx.pool.has_initiator_for(to);
        let is_posted = self.tx.post_control(to, fin);
        if !is_posted {
            self.tasks.push_back(Task::Control(peer, fin));
        }
        is_posted && has_initiator
    }

    /// The FIN for the peer's transfer `id` has arrived, or never will.
    pub(super) fn on_answered(&mut self, peer: u32, id: u64) {
        if let Some(transfer) = self.answering.remove(&(peer, id)) {
            self.finish_receive(transfer.receive, transfer.header, transfer.failure);
        }
    }

    pub(super) fn on_finished(
        &mut self,
        peer: u32,
        id: u64,
        errno: u32,
    ) -> Result<(), &'static str> {
        if self.outgoing.get(&id).is_none_or(|it| it.peer != peer) {
            return Err("it ends a message that was not announced to its sender");
        }
        let why = || format!("the receiver could not read the message: error {errno}");
        self.finish_outgoing(id, (errno != 0).then(|| Failure::new(FI_EREMOTEIO, why())));
        Ok(())
    }

    pub(super) fn finish_outgoing(&mut self, id: u64, failure: Option<Failure>) {
        if let Some(entry) = self.outgoing.remove(&id).map(|transfer| transfer.report.entry()) {
            self.bindings.send.complete(match failure {
                Some(failure) => entry.failed(failure),
                None => entry,
            });
        }
    }
}
