//! A shared CQ's table of members, and its list of those that have failed.
//!
//! A QP's CQEs carry its user index, which is also its `ReceiverId` and so cannot be a small number
//! that is reused. The table is indexed by the low bits instead, and a new member skips the user
//! indices whose place is taken.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_prm::cqe64;

use super::entry::{Entry, Queue};
use super::member::Batch;
use crate::rdma::{Completion, Domain, ReceiverId, WorkError};
use crate::rings::{Cqe, Table};

/// Identifies a queue pair of a [`CompletionQueue`](super::CompletionQueue). No other member of any
/// completion queue has the same id, and a reset does not change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MemberId {
    index: u32,
    serial: u32,
    user_index: ReceiverId,
}

impl MemberId {
    /// A small number with which to index the application's own table of connections. It counts
    /// from 0, and a removed member's is reused.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

pub(super) struct Members {
    /// At most half full, so that a new member skips one user index on average.
    table: Table<Option<Box<Entry>>>,
    len: usize,
    /// The values of [`MemberId::index`] that removed members had.
    vacant: Vec<u32>,
    /// Those that may have enqueued WRs since [`Members::ring_doorbells`]. It has room for all.
    unrung: Vec<MemberId>,
    pub failed: Failed,
}

/// The members that have failed, and that the application has not been told of. It has room for
/// all members, since `poll` adds to it.
#[derive(Default)]
pub(super) struct Failed {
    ids: VecDeque<MemberId>,
    /// Whether one has been added since [`Failed::take_news`].
    has_news: bool,
}

impl Members {
    pub fn new() -> Self {
        Self {
            table: Table::new(2),
            len: 0,
            vacant: Vec::new(),
            unrung: Vec::new(),
            failed: Failed::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.table.iter().filter_map(Option::as_deref)
    }

    /// A new user index whose place in the table is free.
    pub fn next_user_index(&mut self, domain: &Domain) -> ReceiverId {
        if 2 * self.len >= self.table.len() {
            // Indices that differ in their low bits still do with one bit more.
            let larger = Table::new(2 * self.table.len());
            let mut smaller = mem::replace(&mut self.table, larger);
            smaller.iter_mut().filter_map(Option::take).for_each(|entry| self.place(entry));
        }
        loop {
            let user_index = domain.next_receiver();
            if self.table.at(user_index.0).is_none() {
                return user_index;
            }
        }
    }

    /// `user_index` is the last that [`Members::next_user_index`] returned.
    pub fn add(
        &mut self,
        user_index: ReceiverId,
        queue: Queue,
        atomic_words: Option<Range<usize>>,
    ) -> MemberId {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let index = self.vacant.pop().unwrap_or(self.len as u32);
        let id = MemberId { index, serial: SERIAL.fetch_add(1, Relaxed), user_index };
        let number = queue.qp().number();
        self.place(Box::new(Entry {
            id,
            number,
            has_failed: false,
            is_unrung: false,
            atomic_words,
            queue,
        }));
        self.len += 1;
        self.failed.ids.reserve(self.len - self.failed.ids.len());
        self.unrung.reserve(self.len - self.unrung.len());
        id
    }

    fn place(&mut self, entry: Box<Entry>) {
        let place = self.table.at_mut(entry.id.user_index.0);
        *place = Some(entry);
    }

    pub fn remove(&mut self, id: MemberId) -> Option<Box<Entry>> {
        let entry = self.table.at_mut(id.user_index.0).take_if(|entry| entry.id == id)?;
        self.len -= 1;
        self.vacant.push(id.index);
        self.unrung.retain(|&other| other != id);
        Some(entry)
    }

    #[inline(always)]
    pub fn get(&mut self, id: MemberId) -> Option<&mut Entry> {
        find(&mut self.table, id)
    }

    /// The parts of a [`Member`](super::Member).
    #[inline(always)]
    pub fn lend(&mut self, id: MemberId) -> Option<(&mut Queue, Batch<'_>)> {
        let Entry { queue, is_unrung, .. } = find(&mut self.table, id)?;
        Some((queue, Batch { id, is_listed: is_unrung, list: &mut self.unrung }))
    }

    #[inline]
    pub fn ring_doorbells(&mut self) {
        for id in self.unrung.drain(..) {
            if let Some(entry) = find(&mut self.table, id) {
                entry.is_unrung = false;
                entry.queue.sq().ring_doorbell();
            }
        }
    }

    #[inline(always)]
    pub fn id_of(&self, user_index: ReceiverId) -> Option<MemberId> {
        Some(self.table.at(user_index.0).as_ref()?.id).filter(|id| id.user_index == user_index)
    }

    /// The member that a CQE is for, or `None` if its user index and its QP number disagree. In a
    /// version 1 CQE, the `srqn` field holds the user index.
    #[inline(always)]
    pub fn owner_of(&mut self, cqe: Cqe) -> Option<(&mut Entry, &mut Failed)> {
        let entry = self.table.at_mut(cqe.get(cqe64::SRQN)).as_deref_mut()?;
        (entry.number == cqe.get(cqe64::QPN)).then_some((entry, &mut self.failed))
    }

    /// Handles a CQE that has no [owner](Members::owner_of). Some member has lost it, so it stops
    /// those that either field names. If neither names one, it stops all that await a CQE.
    #[cold]
    pub fn on_garbled(&mut self, cqe: Cqe) {
        let (user_index, number) = (cqe.get(cqe64::SRQN), cqe.get(cqe64::QPN));
        let is_named =
            |entry: &Entry| entry.id.user_index.0 == user_index || entry.number == number;
        let names_any = self.iter().any(is_named);
        for entry in self.table.iter_mut().flatten() {
            if is_named(entry) || !names_any && entry.queue.sq().outstanding() > 0 {
                entry.queue.sq().stop_for_garbled_cqe();
                self.failed.add(entry);
            }
        }
    }

    /// Lists a member as failed if the card has sent an event about its QP. Each of those says that
    /// the QP is in ERR.
    pub fn on_event(&mut self, user_index: ReceiverId) {
        if let Some(entry) = self.table.at_mut(user_index.0)
            && entry.queue.qp().watch().has_seen_any()
        {
            self.failed.add(entry);
        }
    }

    /// Takes a member off the list of failed ones, and lets its next failure be listed.
    pub fn forget_failure(&mut self, id: MemberId) {
        if self.get(id).is_some_and(|entry| mem::take(&mut entry.has_failed)) {
            self.failed.ids.retain(|&other| other != id);
        }
    }

    pub fn memory_len(&self) -> usize {
        let queues: usize = self.iter().map(|entry| entry.queue.memory_len()).sum();
        let listed = self.failed.ids.capacity() + self.unrung.capacity();
        queues + size_of_val(&*self.table) + listed * size_of::<MemberId>()
    }
}

#[inline(always)]
fn find(table: &mut Table<Option<Box<Entry>>>, id: MemberId) -> Option<&mut Entry> {
    table.at_mut(id.user_index.0).as_deref_mut().filter(|entry| entry.id.serial == id.serial)
}

impl Failed {
    fn add(&mut self, entry: &mut Entry) {
        if !mem::replace(&mut entry.has_failed, true) {
            self.ids.push_back(entry.id);
            self.has_news = true;
        }
    }

    pub fn pop(&mut self) -> Option<MemberId> {
        self.ids.pop_front()
    }

    /// Whether a member has failed since the last call, and the list is not empty again.
    pub fn take_news(&mut self) -> bool {
        mem::take(&mut self.has_news) && !self.ids.is_empty()
    }

    /// Gives a member one of its CQEs to decode, and lists the member if that stops it. Returns the
    /// completion of its oldest WR if the CQE gives one, and whether the CQE is used up.
    #[inline(always)]
    pub fn decode(&mut self, entry: &mut Entry, cqe: Cqe) -> (Option<Completion>, bool) {
        let (completion, is_used_up) = entry.queue.sq().complete_decoded(cqe);
        let failure = completion.as_ref().and_then(|it| Some((it.stream, it.result.err()?)));
        self.after_decoding(entry, failure);
        (completion, is_used_up)
    }

    #[inline(never)]
    fn after_decoding(&mut self, entry: &mut Entry, failure: Option<(u16, WorkError)>) {
        if let Some((stream, error)) = failure {
            entry.queue.on_error(stream, error);
        }
        if entry.queue.sq().error().is_some() {
            self.add(entry);
        }
    }
}
