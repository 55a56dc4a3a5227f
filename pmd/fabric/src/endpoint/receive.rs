//! Posting receives, and the packets that arrive for them.

use std::num::NonZeroU32;

use cxpmd::rdma::{Arrival, ErrorKind, Operation};

use super::Endpoint;
use super::peers::{Peer, cost};
use crate::abi::*;
use crate::completion::{Entry, Report};
use crate::error::{Failure, Result, refuse};
use crate::matching::{ANY_SOURCE, Pattern, Posted, Unexpected};
use crate::memory::UserMemory;
use crate::wire::{self, Announcement, Control, Envelope, Packet};

/// A buffer for one message, or with `FI_MULTI_RECV` for many.
#[derive(Clone, Copy)]
pub struct Receive {
    pub(super) memory: UserMemory,
    pub(super) desc: usize,
    context: Pointer,
    /// Its [`Report`]'s, which all lie in the low half.
    flags: u32,
    /// One more than its index in `multi_receives`.
    multi: Option<NonZeroU32>,
}

impl Receive {
    #[inline(always)]
    pub fn new(
        memory: UserMemory,
        desc: usize,
        context: Pointer,
        is_tagged: bool,
        flags: u64,
    ) -> Self {
        let kind = if is_tagged { FI_TAGGED } else { FI_MSG | flags & FI_MULTI_RECV };
        let flags = (FI_RECV | kind | flags & FI_COMPLETION) as u32;
        Self { memory, desc, context, flags, multi: None }
    }

    #[inline(always)]
    pub(super) fn has(&self, flag: u64) -> bool {
        u64::from(self.flags) & flag != 0
    }

    #[inline(always)]
    fn multi_index(&self) -> Option<usize> {
        self.multi.map(|id| id.get() as usize - 1)
    }

    #[inline(always)]
    fn entry(&self) -> Entry {
        Report { context: self.context, flags: u64::from(self.flags) & !FI_MULTI_RECV }.entry()
    }

    /// Its completion by a message of `len` bytes.
    #[inline(always)]
    pub(super) fn fields(&self, envelope: Envelope, len: usize) -> fi_cq_tagged_entry {
        let mut fields = fi_cq_tagged_entry {
            len,
            buf: self.memory.pointer(),
            tag: envelope.tag(),
            ..self.entry().fields
        };
        if let Some(data) = envelope.data() {
            (fields.flags, fields.data) = (fields.flags | FI_REMOTE_CQ_DATA, data.into());
        }
        fields
    }
}

/// A buffer for many messages. Its last entry must say that it is free, and a rendezvous may end
/// after later messages have.
#[derive(Default)]
pub struct MultiReceive {
    /// The messages that have a part of it and have not completed.
    pending: usize,
    is_posted: bool,
    /// What took it off the queue, if it was not a message.
    failure: Option<Failure>,
}

/// What `fi_trecvmsg` does with the message that a peek finds.
#[derive(Clone, Copy)]
pub enum Probe {
    Leave,
    Claim,
    Discard,
}

/// What a completion says of a message.
#[derive(Clone, Copy)]
pub struct Header {
    pub peer: u32,
    pub envelope: Envelope,
    pub len: usize,
}

pub enum Body {
    Eager(Box<[u8]>),
    Announced(Announcement),
}

/// An unexpected message.
pub struct Arrived(Header, Body);

#[derive(Default)]
pub struct Matcher {
    pub posted: Posted<Receive>,
    pub unexpected: Unexpected<Arrived>,
}

impl Endpoint {
    #[inline(always)]
    fn pattern(&mut self, from: u64, tag: u64, ignore: u64) -> Result<Pattern> {
        let is_directed = from != FI_ADDR_UNSPEC && self.caps & FI_DIRECTED_RECV != 0;
        Ok(Pattern::new(tag, ignore, if is_directed { self.peer_at(from)? } else { ANY_SOURCE }))
    }

    pub fn receive(
        &mut self,
        mut receive: Receive,
        from: u64,
        tag: u64,
        ignore: u64,
    ) -> Result<()> {
        self.admit()?;
        let pattern = self.pattern(from, tag, ignore)?;
        if receive.has(FI_MULTI_RECV) {
            let index =
                self.multi_receives.insert(MultiReceive { is_posted: true, ..Default::default() });
            receive.multi = NonZeroU32::new(index as u32 + 1);
        }
        let (kind, mut rest) = (usize::from(receive.has(FI_TAGGED)), Some(receive));
        while let Some(receive) = rest
            && let Some(arrived) = self.matchers[kind].unexpected.take(pattern)
        {
            let part;
            (part, rest) = self.cut(receive, arrived.0.len);
            self.deliver_held(arrived, Some(part));
        }
        match (rest, self.death_of_source(pattern)) {
            (Some(receive), Some(failure)) => self.fail_posted(receive, failure),
            (Some(receive), None) => self.matchers[kind].posted.push(pattern, receive),
            (None, _) => {}
        }
        Ok(())
    }

    fn death_of_source(&self, pattern: Pattern) -> Option<Failure> {
        (pattern.source != ANY_SOURCE).then(|| self.death_of(pattern.source))?
    }

    /// The part of a buffer that a message of `len` bytes gets, and the rest if that stays posted.
    fn cut(&mut self, receive: Receive, len: usize) -> (Receive, Option<Receive>) {
        let Some(index) = receive.multi_index() else { return (receive, None) };
        let (part, rest) = receive.memory.split(len);
        let multi = &mut self.multi_receives[index];
        multi.pending += 1;
        multi.is_posted = rest.len() >= self.min_multi_recv.max(1);
        (
            Receive { memory: part, ..receive },
            multi.is_posted.then_some(Receive { memory: rest, ..receive }),
        )
    }

    /// Gives a buffered message to `receive`, or without one discards it.
    fn deliver_held(&mut self, Arrived(header, body): Arrived, receive: Option<Receive>) {
        match body {
            Body::Eager(bytes) => {
                self.release(header.peer, cost(bytes.len()));
                receive.inspect(|&receive| self.deliver(receive, header, &bytes));
            }
            Body::Announced(announcement) => {
                self.release(header.peer, cost(0));
                match receive {
                    Some(receive) => self.accept(receive, header, announcement),
                    None => _ = self.answer(header.peer, announcement.id, 0),
                }
            }
        }
        if !self.tasks.is_empty() {
            self.run_tasks(super::BATCH);
        }
    }

    #[inline(always)]
    fn deliver(&mut self, receive: Receive, header: Header, bytes: &[u8]) {
        receive.memory.write(&bytes[..bytes.len().min(receive.memory.len())]);
        self.finish_receive(receive, header, None);
    }

    #[inline(always)]
    fn describe(&mut self, receive: &Receive, Header { peer, envelope, len }: Header) -> Entry {
        Entry { fields: receive.fields(envelope, len), source: self.source_of(peer), failure: None }
    }

    /// Completes a receive that has been matched.
    #[inline(always)]
    pub(super) fn finish_receive(
        &mut self,
        receive: Receive,
        header: Header,
        failure: Option<Failure>,
    ) {
        if failure.is_some() || header.len > receive.memory.len() || receive.multi.is_some() {
            return self.finish_receive_slowly(receive, header, failure);
        }
        let entry = self.describe(&receive, header);
        self.bindings.receive.complete(entry);
    }

    #[inline(never)]
    fn finish_receive_slowly(
        &mut self,
        receive: Receive,
        header: Header,
        failure: Option<Failure>,
    ) {
        let (mut entry, room) = (self.describe(&receive, header), receive.memory.len());
        if let Some(failure) = failure {
            entry.fields.len = 0;
            entry = entry.failed(failure);
        } else if header.len > room {
            let why = format!("a message of {} bytes came to a buffer of {room}", header.len);
            entry.fields.len = room;
            entry.failure = Some(Box::new((Failure::new(FI_ETRUNC, why), header.len - room)));
        }
        let mut ending = None;
        if let Some(index) = receive.multi_index() {
            let multi = &mut self.multi_receives[index];
            multi.pending -= 1;
            if multi.pending == 0 && !multi.is_posted {
                ending = self.multi_receives.remove(index).failure;
                entry.fields.flags |=
                    if ending.is_none() { FI_MULTI_RECV | FI_COMPLETION } else { 0 };
            }
        }
        self.bindings.receive.complete(entry);
        if let Some(failure) = ending {
            self.fail_posted(Receive { multi: None, ..receive }, failure);
        }
    }

    /// Fails a receive that has left the queue without a message.
    pub(super) fn fail_posted(&mut self, receive: Receive, failure: Failure) {
        if let Some(index) = receive.multi_index() {
            let multi = &mut self.multi_receives[index];
            if multi.pending > 0 {
                (multi.is_posted, multi.failure) = (false, Some(failure));
                return;
            }
            self.multi_receives.remove(index);
        }
        let report = Report { context: receive.context, flags: receive.flags.into() };
        self.bindings.receive.complete(report.entry().failed(failure));
    }

    /// `fi_cancel`. Only a receive that no message has matched can be cancelled.
    pub fn cancel(&mut self, context: Pointer) {
        let extract =
            |it: &mut Matcher| it.posted.extract(1, |_, receive| receive.context == context).pop();
        if let Some(receive) = self.matchers.iter_mut().find_map(extract) {
            self.fail_posted(receive, Failure::new(FI_ECANCELED, "the receive was cancelled"));
        }
    }

    /// `FI_PEEK`.
    pub fn peek(
        &mut self,
        receive: Receive,
        from: u64,
        tag: u64,
        ignore: u64,
        then: Probe,
    ) -> Result<()> {
        self.admit()?;
        let (pattern, context) = (self.pattern(from, tag, ignore)?, receive.context.addr());
        if matches!(then, Probe::Claim) && (context == 0 || self.claimed.contains_key(&context)) {
            return refuse(FI_EINVAL, "FI_CLAIM needs a context that has claimed no other message");
        }
        // A peek is answered at once, so it first takes in what has arrived.
        self.progress();
        let unexpected = &mut self.matchers[1].unexpected;
        let Some(&Arrived(header, _)) = unexpected.peek(pattern) else {
            let no_message = Failure::new(FI_ENOMSG, "no message matches the peek");
            let mut entry =
                receive.entry().failed(self.death_of_source(pattern).unwrap_or(no_message));
            entry.fields.tag = tag;
            self.bindings.receive.complete_uncounted(entry);
            // A loop of directed peeks waits for that peer.
            self.starved.extend((pattern.source != ANY_SOURCE).then_some(pattern.source));
            return Ok(());
        };
        match then {
            Probe::Leave => {}
            Probe::Claim => self.claimed.extend(unexpected.take(pattern).map(|it| (context, it))),
            Probe::Discard => {
                let arrived = unexpected.take(pattern).expect("it was just found");
                self.deliver_held(arrived, None);
            }
        }
        self.complete_peek(receive, header);
        Ok(())
    }

    fn complete_peek(&mut self, receive: Receive, header: Header) {
        let entry = self.describe(&receive, header);
        self.bindings.receive.complete_uncounted(entry);
    }

    /// `FI_CLAIM` without `FI_PEEK`.
    pub fn receive_claimed(&mut self, receive: Receive, discards: bool) -> Result<()> {
        self.admit()?;
        let Some(arrived) = self.claimed.remove(&receive.context.addr()) else {
            return refuse(
                FI_EINVAL,
                "FI_CLAIM needs the context of a peek that claimed a message",
            );
        };
        if discards {
            self.complete_peek(receive, arrived.0);
        }
        self.deliver_held(arrived, (!discards).then_some(receive));
        Ok(())
    }

    /// Handles one arrival, and returns whether there was one.
    #[inline(never)]
    pub(super) fn take_arrival(&mut self) -> bool {
        let Some(arrival) = self.srq.poll() else { return false };
        // After an error or a write the buffer is empty, which is no eager packet.
        if let Some((sender, envelope, bytes)) = wire::parse_eager(&arrival.buffer)
            && let Some((peer, Peer { death: 0, .. })) = self.peers.find(sender)
        {
            let header = Header { peer, envelope, len: bytes.len() };
            match self.match_posted(header, cost(bytes.len())) {
                Some(receive) => self.deliver(receive, header, bytes),
                None => self.buffer(header, Body::Eager(bytes.into())),
            }
        } else {
            let Arrival { result, operation, len, immediate, .. } = arrival;
            match (result, operation) {
                (Ok(()), Operation::Send) => self.on_packet(&arrival.buffer),
                (Ok(()), _) => self.on_remote_write(len, immediate),
                (Err(error), _) if error.kind() == ErrorKind::LocalLength => {
                    self.on_malformed(None, "it is longer than any packet".into());
                }
                // A card reports a message whose sender broke off. A sender that lives repeats it.
                (Err(error), _) => tracing::debug!("a receive buffer came back unused: {error}"),
            }
        }
        self.srq.post(arrival.buffer).expect("the SRQ has room for the buffer that it gave");
        true
    }

    #[inline(always)]
    fn match_posted(
        &mut self,
        Header { peer, envelope, len }: Header,
        cost: u32,
    ) -> Option<Receive> {
        let kind = usize::from(envelope.is_tagged());
        let (receive, place) = self.matchers[kind].posted.take(envelope.tag(), peer)?;
        self.owe(peer, cost);
        if receive.multi.is_none() {
            return Some(receive);
        }
        std::hint::cold_path();
        let (part, rest) = self.cut(receive, len);
        rest.inspect(|&rest| self.matchers[kind].posted.put_back(place, rest));
        Some(part)
    }

    #[inline(never)]
    fn buffer(&mut self, header: Header, body: Body) {
        let Header { peer, envelope, len } = header;
        if !self.hold(peer, cost(if matches!(body, Body::Eager(_)) { len } else { 0 })) {
            return self.on_malformed(Some(peer), "its sender had no credit for it".into());
        }
        let unexpected = &mut self.matchers[usize::from(envelope.is_tagged())].unexpected;
        unexpected.push(envelope.tag(), peer, Arrived(header, body));
    }

    /// Any packet but a living peer's valid eager one.
    #[inline(never)]
    fn on_packet(&mut self, bytes: &[u8]) {
        let peer = wire::sender(bytes).and_then(|sender| self.peers.by_id(sender));
        let handled = match (wire::parse(bytes), peer) {
            (Err(why), _) => Err(why.into()),
            (Ok((sender, Packet::Control(Control::Hello(target)))), _) => {
                self.on_hello(sender, &target).map(|peer| self.reset_if_dead(peer))
            }
            // Its sender has given up before its hello had left.
            (Ok((_, Packet::Control(Control::Reset))), None) => Ok(()),
            (Ok(_), None) => Err("its sender has not said hello".into()),
            (Ok((_, packet)), Some(peer)) => {
                self.on_peers_packet(peer, packet).map_err(String::from)
            }
        };
        if let Err(why) = handled {
            self.on_malformed(peer, why);
        }
    }

    fn on_peers_packet(&mut self, peer: u32, packet: Packet<'_>) -> Result<(), &'static str> {
        let control = match packet {
            Packet::Control(Control::Reset) => Control::Reset,
            _ if self.peers[peer].death != 0 => {
                self.reset_if_dead(peer);
                return Ok(());
            }
            Packet::Data { id, offset, bytes } => return self.on_data(peer, id, offset, bytes),
            Packet::Eager(..) => unreachable!("take_arrival takes those of living peers"),
            Packet::Control(control) => control,
        };
        match control {
            Control::ReadyToSend(envelope, announcement) => {
                let header = Header { peer, envelope, len: announcement.len as usize };
                match self.match_posted(header, cost(0)) {
                    Some(receive) => self.accept(receive, header, announcement),
                    None => self.buffer(header, Body::Announced(announcement)),
                }
            }
            Control::ClearToSend { id, reply_to, len } => {
                self.on_clear_to_send(peer, id, reply_to, len)?
            }
            Control::Finished { id, errno } => self.on_finished(peer, id, errno)?,
            Control::Credit(credit) => {
                self.peers[peer].probes = 0;
                self.add_credit(peer, credit);
            }
            // An answer that finds no room is dropped, or pings could pile them up. It asks again.
            Control::Ping => _ = self.tx.post_control(self.peers[peer].pool_id, Control::Credit(0)),
            Control::Reset => self.give_up_on(peer, FI_EHOSTUNREACH),
            Control::Hello(_) => unreachable!("it needs no peer, so the caller takes it"),
        }
        Ok(())
    }

    #[inline(never)]
    fn on_remote_write(&mut self, len: usize, immediate: Option<u32>) {
        let flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA | FI_COMPLETION;
        let mut entry = Report { context: std::ptr::null_mut(), flags }.entry();
        (entry.fields.len, entry.fields.data) = (len, immediate.unwrap_or(0).into());
        self.report_unasked(entry);
    }

    /// Adds an entry that a peer has caused. No posted operation bounds those, so the CQ's size does.
    pub(super) fn report_unasked(&mut self, entry: Entry) {
        self.bindings.receive.complete_uncounted(entry);
        self.is_paused |= self.bindings.receive.is_full();
    }
}
