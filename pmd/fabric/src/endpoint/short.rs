//! The fast paths, for a message that fits a WQE and finds its receive posted.
//!
//! Each checks that nothing is unusual before it changes anything, and otherwise leaves the work to
//! the general path. None allocates but to grow a CQ, and none can panic.

use std::ptr::with_exposed_provenance_mut;

use super::peers::{SHORT_COST, SHORT_PAYLOAD};
use super::send::{ANSWERED, Send};
use super::{Endpoint, Receive, State};
use crate::abi::*;
use crate::completion::Report;
use crate::matching::{ANY_SOURCE, Pattern};
use crate::offer::UNSUPPORTED_FLAGS;
use crate::wire;

/// The low byte of a `wr_id` is 0 if the rest is an index of an `Op`. Otherwise the WR is a short
/// send, which needs none: the rest is its context, and that byte has its flags.
pub const WR_ID_SHIFT: u32 = 8;
const WANTS_ENTRY: u64 = 1;
const KINDS: u64 = FI_MSG | FI_TAGGED;
const _: () = assert!(KINDS >> WR_ID_SHIFT == 0 && KINDS & WANTS_ENTRY == 0);

/// The report of a short send, or `None` for another WR.
#[inline(always)]
pub fn report_of(wr_id: u64) -> Option<Report> {
    let completion = if wr_id & WANTS_ENTRY == 0 { 0 } else { FI_COMPLETION };
    let context = with_exposed_provenance_mut((wr_id >> WR_ID_SHIFT) as usize);
    (wr_id & KINDS != 0).then_some(Report { context, flags: FI_SEND | wr_id & KINDS | completion })
}

impl Endpoint {
    /// Returns false if it has done nothing.
    #[inline(always)]
    pub fn try_send(&mut self, send: Send) -> bool {
        let context = send.context.expose_provenance() as u64;
        if send.memory.len() > SHORT_PAYLOAD
            || self.state != State::Running
            || send.flags & (ANSWERED | UNSUPPORTED_FLAGS) != 0
            || context >> (u64::BITS - WR_ID_SHIFT) != 0
        {
            return false;
        }
        let Some((_, peer)) = self.peers.known_at(send.to) else { return false };
        if peer.credit < SHORT_COST || peer.has_loop {
            return false;
        }
        let flags = send.report().flags;
        let wr_id = context << WR_ID_SHIFT | flags & KINDS | u64::from(flags & FI_COMPLETION != 0);
        let header = wire::eager_header(self.tx.id, send.envelope);
        let is_sent = self.tx.pool.try_send(peer.pool_id, header, send.memory.bytes(), wr_id);
        if is_sent {
            peer.credit -= SHORT_COST;
        }
        is_sent
    }

    /// Returns false if it has done nothing.
    #[inline(always)]
    pub fn try_receive(&mut self, receive: Receive, from: u64, tag: u64, ignore: u64) -> bool {
        let matcher = &mut self.matchers[usize::from(receive.has(FI_TAGGED))];
        if self.state != State::Running
            || !matcher.unexpected.is_empty()
            || receive.has(FI_MULTI_RECV)
        {
            return false;
        }
        if from == FI_ADDR_UNSPEC || self.caps & FI_DIRECTED_RECV == 0 {
            return matcher.posted.try_push(Pattern::new(tag, ignore, ANY_SOURCE), receive);
        }
        self.peers.known_at(from).is_some_and(|(index, peer)| {
            peer.death == 0 && matcher.posted.try_push(Pattern::new(tag, ignore, index), receive)
        })
    }

    /// Delivers up to `most` messages straight from their CQEs, and returns how many.
    #[inline(never)]
    pub(super) fn take_short_arrivals(&mut self, most: usize) -> usize {
        let Self { srq, peers, matchers, bindings, caps, .. } = self;
        let Some(cq) = &bindings.receive.cq else { return 0 };
        let (mut entries, needs_source) = (cq.entries.borrow_mut(), *caps & FI_SOURCE != 0);
        let mut left = most;
        while left > 0
            && srq.poll_in_place(
                #[inline(always)]
                |packet| {
                    let Some((sender, envelope, bytes)) = wire::parse_eager(packet) else {
                        return false;
                    };
                    let Some((index, peer)) = peers.find(sender) else { return false };
                    let source = peer.known_source();
                    if bytes.len() > SHORT_PAYLOAD
                        || peer.death != 0
                        || peer.is_due_credit(SHORT_COST)
                        || needs_source && source == FI_ADDR_NOTAVAIL
                    {
                        return false;
                    }
                    let posted = &mut matchers[usize::from(envelope.is_tagged())].posted;
                    let fits =
                        |it: &Receive| it.memory.len() >= bytes.len() && !it.has(FI_MULTI_RECV);
                    let Some(receive) = posted.try_take(envelope.tag(), index, fits) else {
                        return false;
                    };
                    peer.owed += SHORT_COST;
                    if receive.has(FI_COMPLETION) {
                        entries.push_success(receive.fields(envelope, bytes.len()), source);
                    }
                    receive.memory.write(bytes);
                    true
                },
            )
        {
            left -= 1;
        }
        bindings.receive.count(most - left);
        most - left
    }

    /// Completes the short sends that have succeeded behind the WR that was just polled.
    #[inline(always)]
    pub(super) fn take_short_completions(&mut self) {
        let Some(cq) = &self.bindings.send.cq else { return };
        let (mut entries, mut count) = (cq.entries.borrow_mut(), 0);
        self.tx.pool.poll_tags(
            #[inline(always)]
            |wr_id| {
                let Some(report) = report_of(wr_id) else { return false };
                if report.flags & FI_COMPLETION != 0 {
                    entries.push_success(report.entry().fields, FI_ADDR_NOTAVAIL);
                }
                count += 1;
                true
            },
        );
        self.bindings.send.count(count);
    }
}
