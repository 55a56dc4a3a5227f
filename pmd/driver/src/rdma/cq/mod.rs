//! One CQ for the send queues of many RC QPs and DCIs.
//!
//! Each CQE in the ring is for a different outstanding WR of a current member, because a member's
//! CQEs are taken out when it is reset or removed. So the ring cannot overrun while the members'
//! depths add up to no more than its size, and no CQE is credited to a later QP.

mod entry;
mod member;
mod members;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::{fmt, hint, iter, mem};

use cxpmd_mem::IovaSpace;
use cxpmd_prm::cqe64;

use self::entry::Queue;
pub use self::member::Member;
pub use self::members::MemberId;
use self::members::Members;
use super::queue_pair::{CqAttachment, SendCq};
use super::send::AtomicResults;
use super::{
    Completion, Dci, DciConfig, Domain, RcConfig, RcQueue, ReceiveQueue, ReceiverId, Refusal,
    SendConfig, WorkError,
};
use crate::control::Object;
use crate::dma::DmaBuf;
use crate::error::{Error, ErrorKind, Result, in_range};
use crate::resources::CqInterrupt;
use crate::rings::CompletionRing;
use crate::sync::lock;
use crate::wait::{Wakeup, waitable};

/// The completion of a request that was posted on a member of a [`CompletionQueue`].
#[derive(Debug)]
#[non_exhaustive]
pub struct MemberCompletion {
    /// The queue pair that the request was posted on.
    #[doc(alias = "qp_num")]
    pub member: MemberId,
    /// The request's result.
    pub completion: Completion,
}

/// One CQ for the send queues of many RC queue pairs and DC initiators, which it owns. A poll costs
/// the same however many of them there are. One thread posts and polls, with no syscall; adding,
/// resetting and removing a member wait for the firmware.
///
/// Each member's requests complete in order. A member that fails stops as it would with a CQ of its
/// own, and the others go on. Messages still arrive on a [`ReceiveQueue`], and
/// [`member_of`](Self::member_of) finds the queue pair on which to reply.
#[doc(alias("ibv_cq", "CQ"))]
pub struct CompletionQueue {
    // Dropped first, since their `unused_ring`s point into `unused_entry`.
    members: Members,
    ring: CompletionRing,
    /// The entries that no member has reserved.
    room: usize,
    /// The user indices of the members about which the control thread has had an event.
    events: Arc<Mutex<Vec<ReceiverId>>>,
    /// A word for each entry, so that members need no mkey each. `None` if the card has no atomics.
    atomic_results: Option<AtomicResults>,
    /// The words that no member has. They count from 1 here, since an `IovaSpace` never gives 0.
    free_words: IovaSpace,
    /// A CQE that the card does not know of, and a doorbell record after it.
    unused_entry: DmaBuf,
    interrupt: Arc<CqInterrupt>,
    cq: Arc<Object>,
    domain: Arc<Domain>,
}

impl CompletionQueue {
    pub(crate) fn new(domain: &Arc<Domain>, capacity: usize) -> Result<Self> {
        let (function, limits) = (domain.function(), &domain.limits);
        in_range("a completion queue's capacity", capacity, 1..=limits.max_cq_capacity)?;
        let size = capacity.next_power_of_two();
        let atomic_results =
            limits.has_atomics().then(|| AtomicResults::new(domain, size)).transpose()?;
        let (cq, ring, interrupt) = function.create_completion_queue(size)?;
        Ok(Self {
            members: Members::new(),
            ring,
            room: size,
            events: Arc::default(),
            atomic_results,
            free_words: IovaSpace::new([1..=size as u64]),
            unused_entry: function.heap.allocate(2 * cqe64::BYTES, cqe64::BYTES)?,
            interrupt: Arc::new(interrupt),
            cq,
            domain: Arc::clone(domain),
        })
    }

    /// Makes an RC queue pair, as [`Rdma::create_rc`](crate::Rdma::create_rc) does, that completes
    /// here. It fails with [`NoSpace`](ErrorKind::NoSpace) if its depth exceeds the
    /// [`room`](Self::room).
    #[doc(alias("ibv_create_qp", "send_cq"))]
    pub fn add_rc(
        &mut self,
        config: &RcConfig,
        receive: Option<&ReceiveQueue>,
    ) -> Result<MemberId> {
        self.add(&config.send, |domain, cq| {
            RcQueue::create(domain, config, receive, cq).map(Queue::Rc)
        })
    }

    /// The same for a DC initiator.
    #[doc(alias = "mlx5dv_create_qp")]
    pub fn add_dci(&mut self, config: &DciConfig) -> Result<MemberId> {
        self.add(&config.send, |domain, cq| Dci::create(domain, config, cq).map(Queue::Dci))
    }

    fn add(
        &mut self,
        send: &SendConfig,
        create: impl FnOnce(&Arc<Domain>, SendCq) -> Result<Queue>,
    ) -> Result<MemberId> {
        let depth = self.entries_for(send)?;
        let user_index = self.members.next_user_index(&self.domain);
        // If members of other depths have left only smaller gaps, this one gets words of its own.
        let first_word = self.free_words.allocate(depth as u64, 1).ok();
        let words = first_word.map(|first| first as usize - 1).map(|first| first..first + depth);
        let cq = SendCq::Shared(CqAttachment {
            interrupt: Arc::clone(&self.interrupt),
            cq: Arc::clone(&self.cq),
            user_index,
            unused_ring: self.unused_ring(),
            atomic_results: (self.atomic_results.as_ref().zip(words.clone()))
                .map(|(all, words)| all.part(words)),
        });
        let queue = create(&self.domain, cq).inspect_err(|_| self.free(words.as_ref()))?;
        let events = Arc::clone(&self.events);
        queue.qp().watch().on_first_event(move || lock(&events).push(user_index));
        self.room -= depth;
        Ok(self.members.add(user_index, queue, words))
    }

    /// The entries that a send queue must reserve. An error flushes even its unsignalled WRs with a
    /// CQE each, so that is all of its depth.
    fn entries_for(&self, send: &SendConfig) -> Result<usize> {
        let depth = send.depth.checked_next_power_of_two().unwrap_or(send.depth);
        if depth <= self.room {
            return Ok(depth);
        }
        let why = format!(
            "a send queue of depth {depth} could overflow the completion queue, which has {} of \
             its {} entries left; give it more capacity, or its members less depth",
            self.room,
            self.capacity()
        );
        Err(Error::config(ErrorKind::NoSpace, why))
    }

    fn unused_ring(&self) -> CompletionRing {
        let half = |at| self.unused_entry.slice(at, cqe64::BYTES).expect("it has two halves");
        CompletionRing::new(half(0), 1, half(cqe64::BYTES))
    }

    fn free(&mut self, words: Option<&Range<usize>>) {
        if let Some(words) = words {
            self.free_words.release(words.start as u64 + 1, words.len() as u64);
        }
    }

    /// One of its RC queue pairs, to connect, post to or query.
    #[inline(always)]
    pub fn rc(&mut self, id: MemberId) -> Result<Member<'_, RcQueue>, Refusal> {
        match self.members.lend(id).ok_or(Refusal::NoSuchMember)? {
            (Queue::Rc(queue), batch) => Ok(Member { queue, batch }),
            (Queue::Dci(_), _) => Err(Refusal::WrongTransport),
        }
    }

    /// One of its DC initiators, to post to or query.
    #[inline(always)]
    pub fn dci(&mut self, id: MemberId) -> Result<Member<'_, Dci>, Refusal> {
        match self.members.lend(id).ok_or(Refusal::NoSuchMember)? {
            (Queue::Dci(queue), batch) => Ok(Member { queue, batch }),
            (Queue::Rc(_), _) => Err(Refusal::WrongTransport),
        }
    }

    /// Hands the card the enqueued requests of all members. It visits only those that have some.
    #[doc(alias = "ibv_wr_complete")]
    #[inline]
    pub fn ring_doorbell(&mut self) {
        self.members.ring_doorbells();
    }

    /// The member that an [`Arrival`](super::Arrival) of the same device came through. `None` if
    /// that queue pair has been removed, or was never a member.
    #[inline]
    pub fn member_of(&self, receiver: ReceiverId) -> Option<MemberId> {
        self.members.id_of(receiver)
    }

    /// The next completion of any member, if there is one. It never waits.
    #[doc(alias = "ibv_poll_cq")]
    #[inline(always)]
    pub fn poll(&mut self) -> Option<MemberCompletion> {
        loop {
            let cqe = self.ring.peek()?;
            let Some((entry, failed)) = self.members.owner_of(cqe) else {
                self.members.on_garbled(cqe);
                self.ring.consume();
                continue;
            };
            let member = entry.id;
            if let Some(completion) = entry.queue.sq().complete_expected(self.ring.summary()) {
                self.ring.consume();
                return Some(MemberCompletion { member, completion });
            }
            hint::cold_path();
            let (completion, is_used_up) = failed.decode(entry, cqe);
            if is_used_up {
                self.ring.consume();
            }
            if let Some(completion) = completion {
                return Some(MemberCompletion { member, completion });
            }
        }
    }

    /// A member that has stopped, and why. Each is returned once, until it is
    /// [reset](Self::reset). It sends no command and looks at no other member; call it when `poll`
    /// finds nothing.
    ///
    /// It returns those whose request failed, and also those that give no completion, such as one
    /// whose peer named memory that it may not use. A DCI that has only lost a stream has not
    /// stopped.
    #[doc(alias("ibv_get_async_event", "IBV_EVENT_QP_FATAL"))]
    pub fn take_failure(&mut self) -> Option<(MemberId, Error)> {
        self.read_events();
        let id = self.members.failed.pop()?;
        let queue = &mut self.members.get(id)?.queue;
        let error = queue
            .check()
            .err()
            .unwrap_or_else(|| queue.qp().stopped("a request or a receive failed"));
        queue.sq().stop(WorkError::FLUSHED);
        Some((id, error))
    }

    fn read_events(&mut self) {
        let events = mem::take(&mut *lock(&self.events));
        events.into_iter().for_each(|user_index| self.members.on_event(user_index));
    }

    /// Resets a member, as [`RcQueue::reset`] and [`Dci::reset`] do, and returns its completions
    /// that had not been polled. Those of the other members stay, in their order.
    #[doc(alias("ibv_modify_qp", "IBV_QPS_RESET"))]
    pub fn reset(&mut self, id: MemberId) -> Result<Vec<Completion>> {
        let queue = &mut self.members.get(id).ok_or(Refusal::NoSuchMember)?.queue;
        queue.halt()?;
        queue.start()?;
        Ok(self.take_completions(id))
    }

    /// Destroys a member, and returns its completions that had not been polled, with their buffers.
    /// Requests that had not finished are flushed. Its id is refused from then on.
    ///
    /// If the firmware fails to stop the queue pair, the card may still use it. It then stays a
    /// member that accepts no request, and the call can be repeated.
    #[doc(alias = "ibv_destroy_qp")]
    pub fn remove(&mut self, id: MemberId) -> Result<Vec<Completion>> {
        self.members.get(id).ok_or(Refusal::NoSuchMember)?.queue.halt()?;
        let completions = self.take_completions(id);
        if let Some(mut entry) = self.members.remove(id) {
            self.room += entry.queue.sq().depth();
            self.free(entry.atomic_words.as_ref());
        }
        Ok(completions)
    }

    /// Ends all WRs of a member that has passed through RESET. The card wrote its last CQE before
    /// it answered that command, so the ring holds all that there will be.
    fn take_completions(&mut self, id: MemberId) -> Vec<Completion> {
        let (members, mut completions) = (&mut self.members, Vec::new());
        self.ring.retain(|cqe| {
            loop {
                let Some((entry, failed)) = members.owner_of(cqe) else {
                    // It may be this member's, so it must not stay.
                    members.on_garbled(cqe);
                    return false;
                };
                if entry.id != id {
                    return true;
                }
                let (completion, is_used_up) = failed.decode(entry, cqe);
                completions.extend(completion);
                if is_used_up {
                    return false;
                }
            }
        });
        if let Some(entry) = members.get(id) {
            completions.extend(iter::from_fn(|| entry.queue.poll_after_reset()));
        }
        self.read_events();
        self.members.forget_failure(id);
        completions
    }

    /// Its members, in no particular order.
    pub fn members(&self) -> impl Iterator<Item = MemberId> {
        self.members.iter().map(|entry| entry.id)
    }

    /// How many completions it can hold, which is the most that its members' depths may add up to.
    #[doc(alias = "cqe")]
    pub fn capacity(&self) -> usize {
        self.ring.size()
    }

    /// Its capacity less its members' depths: how much depth further members may have.
    pub fn room(&self) -> usize {
        self.room
    }

    /// About how many bytes of host memory it takes, with the [`RcQueue::memory_len`] of each
    /// member.
    pub fn memory_len(&self) -> usize {
        let unused_words = self.atomic_results.as_ref().map_or(0, |_| self.room);
        self.capacity() * cqe64::BYTES + unused_words * size_of::<u64>() + self.members.memory_len()
    }

    /// Returns an error if the device or the CQ itself has failed. It sends no command; call it when nothing has
    /// completed for a while. A member's failure is for [`take_failure`](Self::take_failure).
    pub fn check(&self) -> Result<()> {
        self.domain.function().health()?;
        self.interrupt.check()
    }

    fn wakeup(&self) -> &Wakeup {
        self.interrupt.wakeup()
    }

    fn prepare_to_sleep(&mut self) -> Result<bool> {
        self.ring_doorbell();
        if !self.interrupt.arm_unless(&self.ring, || self.ring.peek().is_some())? {
            return Ok(false);
        }
        self.read_events();
        // Only once, so that a caller who never takes failures can still sleep.
        Ok(!self.members.failed.take_news())
    }
}

waitable!(
    /// Rings the doorbells, and sleeps until [`CompletionQueue::poll`] has work or a member fails.
    /// The work is a completion, or room that unsignalled requests have left, for which `poll`
    /// returns `None`. A failure is no error here, and ends only one wait: call
    /// [`CompletionQueue::take_failure`] until it returns `None`.
    CompletionQueue
);

impl fmt::Debug for CompletionQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionQueue")
            .field("members", &self.members.len())
            .field("capacity", &self.capacity())
            .field("room", &self.room)
            .finish_non_exhaustive()
    }
}
