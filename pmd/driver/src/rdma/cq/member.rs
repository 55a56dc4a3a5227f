//! The application's access to one queue pair of a shared CQ.

use std::fmt;
use std::ops::Deref;

use super::MemberId;
use crate::error::Result;
use crate::rdma::{AddressHandle, ConnectOptions, Dci, RcEndpoint, RcQueue, Refused, Request};

/// An [`RcQueue`] or a [`Dci`] that a [`CompletionQueue`](super::CompletionQueue) has lent out.
///
/// It derefs to the queue pair, for `endpoint`, `room`, `check`, `state` and the other methods that
/// change nothing. It never gives a `&mut`, with which the queue pair could be swapped out of its
/// CQ. To poll, wait or reset, use the `CompletionQueue`.
pub struct Member<'cq, Q> {
    pub(super) queue: &'cq mut Q,
    pub(super) batch: Batch<'cq>,
}

/// A member's way onto its CQ's list of those whose doorbells are to be rung.
pub(super) struct Batch<'cq> {
    pub id: MemberId,
    pub is_listed: &'cq mut bool,
    pub list: &'cq mut Vec<MemberId>,
}

impl Batch<'_> {
    #[inline(always)]
    fn join(&mut self) {
        if !*self.is_listed {
            *self.is_listed = true;
            self.list.push(self.id);
        }
    }
}

impl<Q: fmt::Debug> fmt::Debug for Member<'_, Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queue.fmt(f)
    }
}

impl<Q> Deref for Member<'_, Q> {
    type Target = Q;

    #[inline(always)]
    fn deref(&self) -> &Q {
        self.queue
    }
}

impl Member<'_, RcQueue> {
    /// As [`RcQueue::connect`].
    pub fn connect(&mut self, peer: &RcEndpoint, options: &ConnectOptions) -> Result<()> {
        self.queue.connect(peer, options)
    }

    /// As [`RcQueue::post`].
    #[inline(always)]
    pub fn post<'a>(&mut self, request: Request<'a>) -> Result<(), Refused<Request<'a>>> {
        self.queue.post(request)
    }

    /// As [`RcQueue::enqueue`].
    #[inline(always)]
    pub fn enqueue<'a>(&mut self, request: Request<'a>) -> Result<(), Refused<Request<'a>>> {
        self.batch.join();
        self.queue.enqueue(request)
    }

    /// As [`RcQueue::ring_doorbell`].
    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        self.queue.ring_doorbell();
    }

    /// As [`RcQueue::set_min_rnr_timer`].
    pub fn set_min_rnr_timer(&mut self, code: u8) -> Result<()> {
        self.queue.set_min_rnr_timer(code)
    }
}

impl Member<'_, Dci> {
    /// As [`Dci::post`].
    #[inline(always)]
    pub fn post<'a>(
        &mut self,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.queue.post(to, request)
    }

    /// As [`Dci::enqueue`].
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.batch.join();
        self.queue.enqueue(to, request)
    }

    /// As [`Dci::enqueue_on`].
    #[inline(always)]
    pub fn enqueue_on<'a>(
        &mut self,
        stream: u16,
        to: &AddressHandle,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.batch.join();
        self.queue.enqueue_on(stream, to, request)
    }

    /// As [`Dci::ring_doorbell`].
    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        self.queue.ring_doorbell();
    }

    /// As [`Dci::reset_stream`].
    pub fn reset_stream(&mut self, stream: u16) -> Result<()> {
        self.queue.reset_stream(stream)
    }
}
