//! A pool's WRs that wait for a DCI. Each is stored as an encoded WQE body, so it borrows nothing
//! and can go to any DCI.

use std::mem;

use crate::rdma::request::WrHeader;
use crate::rdma::send::SendQueue;
use crate::rdma::wqe::Encoder;
use crate::rdma::{Buffer, Refused, Request, SendConfig};
use crate::rings::Segment;

type EntryIndex = u32;

/// A FIFO of WRs, as a circular linked list. It is the index of the newest entry, whose `next` is
/// the oldest, because a peer's cache line has room for only one index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct WrList(EntryIndex);

impl WrList {
    /// Out of range, so `entries.get` finds nothing.
    pub const EMPTY: Self = Self(EntryIndex::MAX);
}

#[derive(Default)]
struct Entry {
    header: WrHeader,
    buffer: Option<Buffer>,
    /// The next entry of its [`WrList`], or of the free list.
    next: EntryIndex,
    body_len: u8,
}

/// The entries of all lists. It does not check for room: the pool counts WRs, and refuses too many.
pub(super) struct Backlog {
    encoder: Encoder,
    entries: Box<[Entry]>,
    /// `stride` segments for each entry.
    bodies: Box<[Segment]>,
    stride: usize,
    /// The head of the free list. That is a stack, so a light load reuses entries that are in the
    /// cache.
    free: EntryIndex,
}

impl Backlog {
    pub fn new(capacity: usize, encoder: Encoder, config: &SendConfig) -> Self {
        // The remote address segment, and the data.
        let stride = 1 + config.data_segments();
        let entries = (1..=capacity as EntryIndex).map(|next| Entry { next, ..Entry::default() });
        let bodies = vec![Segment::default(); capacity * stride].into();
        Self { encoder, entries: entries.collect(), bodies, stride, free: 0 }
    }

    pub fn memory_len(&self) -> usize {
        size_of_val(&*self.entries) + size_of_val(&*self.bodies)
    }

    /// Appends a WR to `list`.
    #[inline(always)]
    pub fn push<'a>(
        &mut self,
        list: &mut WrList,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        let body = &mut self.bodies[self.free as usize * self.stride..];
        match self.encoder.write(body, 0, &request) {
            Ok(body_len) => self.link(list, request.header(), body_len, request.into_buffer()),
            Err(reason) => return reason.reject(request),
        }
        Ok(())
    }

    /// Appends the WR that was last polled from `sq`, by copying its WQE. `buffer` is from its
    /// completion.
    pub fn push_last_polled(&mut self, list: &mut WrList, sq: &SendQueue, buffer: Option<Buffer>) {
        let body = &mut self.bodies[self.free as usize * self.stride..][..self.stride];
        let (header, body_len) = sq.copy_last_polled(body);
        self.link(list, header, body_len, buffer);
    }

    /// Takes the first free entry, whose body has been written, and appends it to `list`.
    #[inline(always)]
    fn link(
        &mut self,
        list: &mut WrList,
        header: WrHeader,
        body_len: usize,
        buffer: Option<Buffer>,
    ) {
        let index = self.free;
        // The new entry links to the oldest, which in an empty list is itself.
        let newest = self.entries.get_mut(mem::replace(&mut list.0, index) as usize);
        let next = newest.map_or(index, |newest| mem::replace(&mut newest.next, index));
        let entry = Entry { header, buffer, next, body_len: body_len as u8 };
        let vacant = mem::replace(&mut self.entries[index as usize], entry);
        self.free = vacant.next;
        // A free entry has no buffer. Forgetting it saves the test for one to drop.
        mem::forget(vacant);
    }

    /// Removes the oldest WR of `list`, and returns it with its body.
    #[inline(always)]
    pub fn pop(&mut self, list: &mut WrList) -> Option<(WrHeader, &[Segment], Option<Buffer>)> {
        let oldest = self.entries.get(list.0 as usize)?.next;
        let entry = &mut self.entries[oldest as usize];
        // Move the entry to the free list.
        let second = mem::replace(&mut entry.next, mem::replace(&mut self.free, oldest));
        let body = &self.bodies[oldest as usize * self.stride..][..entry.body_len.into()];
        let popped = (entry.header, body, entry.buffer.take());
        if oldest == list.0 {
            *list = WrList::EMPTY;
        } else {
            self.entries[list.0 as usize].next = second;
        }
        Some(popped)
    }

    /// Puts the WRs of `earlier`, which must not be empty, before those of `list`.
    pub fn prepend(&mut self, list: &mut WrList, earlier: WrList) {
        if *list == WrList::EMPTY {
            *list = earlier;
        } else {
            let oldest = self.entries[list.0 as usize].next;
            let first = mem::replace(&mut self.entries[earlier.0 as usize].next, oldest);
            self.entries[list.0 as usize].next = first;
        }
    }
}
