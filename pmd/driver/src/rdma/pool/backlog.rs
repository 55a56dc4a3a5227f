//! The requests of a pool that no initiator has. They are kept encoded, so that they borrow nothing
//! and can go to any initiator.

use std::mem;

use crate::rdma::request::Head;
use crate::rdma::send::SendQueue;
use crate::rdma::wqe::Encoder;
use crate::rdma::{Buffer, Refused, Request, SendConfig};
use crate::rings::Segment;

/// The index of an entry.
type Place = u32;

/// Requests in order. It is a circle that is known by its newest member, since a peer has room for
/// only one [`Place`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct List(Place);

impl List {
    pub const EMPTY: Self = Self(Place::MAX);
}

#[derive(Default)]
struct Entry {
    head: Head,
    buffer: Option<Buffer>,
    /// In its list, or among the free entries.
    next: Place,
    body_len: u8,
}

/// Its user counts the requests, and adds none when it is full.
pub(super) struct Backlog {
    encoder: Encoder,
    entries: Box<[Entry]>,
    /// `stride` segments for each entry.
    bodies: Box<[Segment]>,
    stride: usize,
    /// The entry that was freed last, so that a light load stays in the cache.
    free: Place,
}

impl Backlog {
    pub fn new(capacity: usize, encoder: Encoder, config: &SendConfig) -> Self {
        // The remote address, and the data.
        let stride = 1 + config.data_segments();
        let entries = (1..=capacity as Place).map(|next| Entry { next, ..Entry::default() });
        let bodies = vec![Segment::default(); capacity * stride].into();
        Self { encoder, entries: entries.collect(), bodies, stride, free: 0 }
    }

    pub fn memory_len(&self) -> usize {
        size_of_val(&*self.entries) + size_of_val(&*self.bodies)
    }

    /// Adds a request to the end of `list`.
    #[inline(always)]
    pub fn push<'a>(
        &mut self,
        list: &mut List,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        let body = &mut self.bodies[self.free as usize * self.stride..];
        match self.encoder.write(body, 0, &request) {
            Ok(body_len) => self.link(list, request.head(), body_len, request.into_buffer()),
            Err(reason) => return reason.of(request),
        }
        Ok(())
    }

    /// Adds the request whose completion `queue` has just given, with that completion's buffer.
    pub fn take_back(&mut self, list: &mut List, queue: &SendQueue, buffer: Option<Buffer>) {
        let body = &mut self.bodies[self.free as usize * self.stride..][..self.stride];
        let (head, body_len) = queue.copy_last_polled(body);
        self.link(list, head, body_len, buffer);
    }

    /// Fills in the free entry, whose body has been written.
    #[inline(always)]
    fn link(&mut self, list: &mut List, head: Head, body_len: usize, buffer: Option<Buffer>) {
        let place = self.free;
        let newest = self.entries.get_mut(mem::replace(&mut list.0, place) as usize);
        let next = newest.map_or(place, |newest| mem::replace(&mut newest.next, place));
        let entry = Entry { head, buffer, next, body_len: body_len as u8 };
        let vacant = mem::replace(&mut self.entries[place as usize], entry);
        self.free = vacant.next;
        // A free entry has no buffer, so there is none to drop.
        mem::forget(vacant);
    }

    /// Removes the oldest request, and returns it with its body.
    #[inline(always)]
    pub fn pop(&mut self, list: &mut List) -> Option<(Head, &[Segment], Option<Buffer>)> {
        let oldest = self.entries.get(list.0 as usize)?.next;
        let entry = &mut self.entries[oldest as usize];
        let second = mem::replace(&mut entry.next, mem::replace(&mut self.free, oldest));
        let body = &self.bodies[oldest as usize * self.stride..][..entry.body_len.into()];
        let popped = (entry.head, body, entry.buffer.take());
        if oldest == list.0 {
            *list = List::EMPTY;
        } else {
            self.entries[list.0 as usize].next = second;
        }
        Some(popped)
    }

    /// Puts the requests of `earlier`, which has some, before those of `list`.
    pub fn prepend(&mut self, list: &mut List, earlier: List) {
        if *list == List::EMPTY {
            *list = earlier;
        } else {
            let oldest = self.entries[list.0 as usize].next;
            let first = mem::replace(&mut self.entries[earlier.0 as usize].next, oldest);
            self.entries[list.0 as usize].next = first;
        }
    }
}
