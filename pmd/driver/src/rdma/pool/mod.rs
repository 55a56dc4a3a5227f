//! A pool of DCIs that many peers share. A DCI serves one peer at a time, which is that peer's
//! *turn*.
//!
//! A WR goes straight to a DCI if one is idle, or if its peer has one and no other peer waits.
//! Otherwise it goes to the backlog. A peer with outstanding WRs is in exactly one of these places:
//!
//! | Place | Until |
//! |---|---|
//! | `waiting` | A DCI is idle |
//! | On a DCI | The card has completed all of the DCI's WRs |
//! | `rnr_waiting` | The peer, which had no receive buffer, may be tried again |
//! | `aborting` | Its backlog has been polled, as flushed or cancelled completions |
//!
//! This file handles WRs that succeed. `failures` handles errors, RNR retries and cancelling.

mod backlog;
mod dci_set;
mod failures;
mod peers;
mod short;
mod sleep;

use std::collections::VecDeque;
use std::sync::Arc;
use std::{fmt, hint};

use cxpmd_prm::WqeControl;

use self::backlog::{Backlog, WrList};
use self::dci_set::DciSet;
use self::failures::MAX_STALLED;
pub use self::peers::PeerId;
use self::peers::{NO_DCI, Peer, PeerState, Peers};
use super::queue_pair::{INFINITE_RNR_RETRY, SendCq};
use super::send::Destination;
use super::{AddressHandle, Completion, Dci, DciConfig, Domain, Refusal, Refused, Request};
use crate::control::DeferredCommands;
use crate::error::{self, Error, Result, in_range};

/// Backlog entries that are reserved for the first WR of a peer with nothing outstanding. There are
/// more of them than there can be stalled peers, so stalled peers cannot lock the others out.
const FIRST_WR_RESERVE: usize = MAX_STALLED + DciSet::CAPACITY;

/// The completion of a request that was posted on a [`DciPool`].
#[derive(Debug)]
#[non_exhaustive]
pub struct PeerCompletion {
    /// The peer that the request was for.
    pub peer: PeerId,
    /// The request's result.
    pub completion: Completion,
    /// Set if the request was [flushed](super::ErrorKind::Flushed) because an earlier one failed:
    /// that request's peer. It always equals `peer`, since an initiator serves one peer at a time.
    pub culprit: Option<PeerId>,
}

/// When a WR that gets a DCI is handed to the card.
enum Doorbell {
    Now,
    Later,
}

struct PoolDci {
    /// The commands that reset the DCI. Dropped first, so that none runs once the DCI is destroyed.
    reset: DeferredCommands,
    dci: Dci,
    /// The peer that it serves. Valid while `dci` or `to_retry` has WRs.
    peer_index: u32,
    /// The WRs that were copied back from the SQ after the RNR retries ran out.
    to_retry: WrList,
}

/// A few DC initiators (DCIs) that serve any number of peers, at 64 bytes a peer. One thread posts
/// and polls, with no syscall.
///
/// An initiator serves one peer at a time, so one peer's error cannot flush another's requests.
/// When all are busy, requests wait in software, and **only [`poll`](DciPool::poll) starts them**.
/// Each peer's requests execute and complete in order. Every request gives a completion, even an
/// [unsignalled](Request::unsignalled) one.
///
/// | When | The pool |
/// |---|---|
/// | A request fails | Flushes the peer's later requests, and has the control thread reset the initiator |
/// | A peer does not answer | Does the same, and refuses requests for the peer until it is [revived](DciPool::revive) |
/// | A peer has no receive buffer (RNR) | Frees the initiator after seven tries, and posts the requests again later |
///
/// The last row holds for the default [`Retries::rnr_count`](super::Retries::rnr_count). With a
/// lower count the request fails.
pub struct DciPool {
    dcis: Box<[PoolDci]>,
    peers: Peers,
    backlog: Backlog,
    outstanding: usize,
    /// The depth of one SQ, which is also the most WRs that a peer may have outstanding.
    depth: usize,
    /// The depth of all SQs together, or 0 once all DCIs are lost.
    total_depth: usize,
    // Three queues of peer indices, which the module's table explains.
    waiting: VecDeque<u32>,
    rnr_waiting: VecDeque<u32>,
    aborting: VecDeque<u32>,
    /// How many peers are [`PeerState::Stalled`], whether or not they are in `rnr_waiting`.
    stalled: usize,
    /// Whether the pool posts WRs again once the card's RNR retries have run out.
    retries_rnr: bool,
    /// The DCIs that have not stopped. A stopped one is also `busy` until its reset ends, and in
    /// neither set if the reset fails.
    working: DciSet,
    /// The DCIs that serve a peer or are being reset.
    busy: DciSet,
    needs_doorbell: DciSet,
    /// The DCI at which the next poll starts, so that all are polled in turn.
    next_polled: u32,
}

impl DciPool {
    pub(crate) fn new(domain: &Arc<Domain>, count: usize, config: &DciConfig) -> Result<Self> {
        in_range("the number of a pool's initiators", count, 1..=DciSet::CAPACITY)?;
        // With infinite RNR retries, a peer without receive buffers would hold a DCI for ever. So
        // the card gets the largest finite count, and the pool retries after that.
        let mut config = config.clone();
        let retries_rnr = config.retries.rnr_count == INFINITE_RNR_RETRY;
        config.retries.rnr_count -= u8::from(retries_rnr);
        let sleeper = domain.function().sleeper(count)?;
        let create = |_| {
            let dci = Dci::create(domain, &config, SendCq::Own(Arc::clone(&sleeper)))?;
            let reset = domain.function().control.defer(dci.reset_steps(), &sleeper.wakeup);
            Ok(PoolDci { reset, dci, peer_index: 0, to_retry: WrList::EMPTY })
        };
        let dcis: Box<[PoolDci]> = (0..count).map(create).collect::<Result<_>>()?;
        let depth = dcis[0].dci.room();
        // The most WRs that `admit` lets be outstanding.
        let capacity = 2 * count * depth + FIRST_WR_RESERVE;
        Ok(Self {
            backlog: Backlog::new(capacity, dcis[0].dci.sq.encoder, &config.send),
            dcis,
            peers: Peers::default(),
            outstanding: 0,
            depth,
            total_depth: count * depth,
            waiting: VecDeque::with_capacity(capacity),
            rnr_waiting: VecDeque::with_capacity(MAX_STALLED),
            aborting: VecDeque::with_capacity(capacity),
            stalled: 0,
            retries_rnr,
            working: DciSet::all(count),
            busy: DciSet::EMPTY,
            needs_doorbell: DciSet::EMPTY,
            next_polled: 0,
        })
    }

    /// Adds a peer. This may allocate.
    pub fn add_peer(&mut self, address: &AddressHandle) -> PeerId {
        self.peers.add(address.0)
    }

    /// Removes a peer, and [cancels](DciPool::cancel) its requests. They still give their
    /// completions, under its id. This may allocate.
    pub fn remove_peer(&mut self, id: PeerId) -> Result<()> {
        self.cancel(id)?;
        self.peers.remove(id.index);
        if self.peers[id.index].outstanding == 0 {
            self.peers.vacate(id.index);
        }
        Ok(())
    }

    /// Ends all of a peer's requests without waiting for the peer. Each still gives a completion:
    /// its own result if it had finished, [`Flushed`](super::ErrorKind::Flushed) if it was on a
    /// send queue, and [`Cancelled`](super::ErrorKind::Cancelled) if it was waiting for one. New
    /// requests for the peer are refused until those have been polled.
    pub fn cancel(&mut self, id: PeerId) -> Result<()> {
        self.state_of(id).ok_or(Refusal::NoSuchPeer)?;
        self.cancel_requests(id.index);
        Ok(())
    }

    /// Whether a peer has stopped answering, so that requests for it are refused.
    pub fn is_down(&self, id: PeerId) -> bool {
        self.state_of(id) == Some(PeerState::Down)
    }

    /// Whether a peer's requests are waiting for it to post a receive buffer (RNR).
    pub fn is_stalled(&self, id: PeerId) -> bool {
        self.state_of(id) == Some(PeerState::Stalled)
    }

    /// Whether a request for the peer would get an initiator at once. Otherwise it would wait for a
    /// later [`poll`](DciPool::poll), which matters to a caller that may not poll for a long time.
    #[inline(always)]
    pub fn has_initiator_for(&self, id: PeerId) -> bool {
        self.peers.get(id).is_some_and(|peer| !self.available_to(peer).is_empty())
    }

    /// Accepts requests again for a peer that [is down](DciPool::is_down).
    pub fn revive(&mut self, id: PeerId) -> Result<()> {
        if self.state_of(id).ok_or(Refusal::NoSuchPeer)? == PeerState::Down {
            self.peers[id.index].state = PeerState::Up;
        }
        Ok(())
    }

    fn state_of(&self, id: PeerId) -> Option<PeerState> {
        Some(self.peers.get(id)?.state).filter(|&state| state != PeerState::Removed)
    }

    /// Posts one request: [`enqueue`](Self::enqueue), then
    /// [`ring_doorbell`](Self::ring_doorbell).
    #[doc(alias = "ibv_post_send")]
    #[inline(always)]
    pub fn post<'a>(
        &mut self,
        to: PeerId,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.submit(to, request, Doorbell::Now)?;
        if !self.needs_doorbell.is_empty() {
            hint::cold_path();
            self.ring_doorbell();
        }
        Ok(())
    }

    /// Adds a request to a batch. It starts at the next [doorbell](DciPool::ring_doorbell) if an
    /// initiator is available to its peer, and otherwise in a later [`poll`](DciPool::poll).
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        to: PeerId,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.submit(to, request, Doorbell::Later)
    }

    /// Puts a WR on a DCI, or else in the backlog.
    #[inline(always)]
    fn submit<'a>(
        &mut self,
        to: PeerId,
        mut request: Request<'a>,
        doorbell: Doorbell,
    ) -> Result<(), Refused<Request<'a>>> {
        let available = match self.admit(to) {
            Ok(peer) => self.available_to(peer),
            Err(reason) => return reason.reject(request),
        };
        // Every WR is signalled, since any may be the last of its turn, whose CQE frees the DCI.
        request.fm_ce_se |= WqeControl::CQ_UPDATE.0;
        let peer = &mut self.peers[to.index];
        if available.is_empty() {
            self.backlog.push(&mut peer.backlog, request)?;
            if peer.outstanding == 0 {
                self.waiting.push_back(to.index);
            }
        } else {
            let dci_index = available.first();
            let member = &mut self.dcis[dci_index as usize];
            // The DCI holds only this peer's WRs, and `admit` keeps those below its depth.
            let destination = Destination { av: &peer.av, stream: 0 };
            member.dci.sq.enqueue_with_room(request, Some(destination))?;
            // A first WR starts the peer's turn. Later ones of a batch go to the DCI that it has
            // already; for a single post the test would cost more than the stores.
            if matches!(doorbell, Doorbell::Now) || peer.outstanding == 0 {
                (member.peer_index, peer.dci_index) = (to.index, dci_index as u8);
                self.busy.insert(dci_index);
            }
            debug_assert!(member.peer_index == to.index && self.busy.contains(dci_index));
            match doorbell {
                Doorbell::Now => member.dci.sq.ring_after_enqueue(),
                Doorbell::Later => self.needs_doorbell.insert(dci_index),
            }
        }
        peer.outstanding += 1;
        self.outstanding += 1;
        Ok(())
    }

    /// The DCIs that can take the peer's next WR now. A first WR may go to any idle one. A later WR
    /// may go only to the peer's own, and only if it passes neither the peer's backlog nor a
    /// waiting peer.
    #[inline(always)]
    fn available_to(&self, peer: &Peer) -> DciSet {
        if peer.outstanding == 0 {
            self.idle()
        } else if peer.backlog == WrList::EMPTY
            && self.waiting.is_empty()
            && peer.dci_index != NO_DCI
        {
            self.working & DciSet::only(peer.dci_index.into())
        } else {
            DciSet::EMPTY
        }
    }

    #[inline(always)]
    fn idle(&self) -> DciSet {
        self.working - self.busy
    }

    /// The DCIs that work, or may work again after their reset.
    fn alive(&self) -> DciSet {
        self.working | self.busy
    }

    /// Decides whether a peer may post another WR. How full the pool may be depends on the peer,
    /// so that one that posts fast or stalls cannot crowd the others out:
    ///
    /// | The peer | May post until the pool holds |
    /// |---|---|
    /// | Has nothing outstanding | 2 × `total_depth` + [`FIRST_WR_RESERVE`] |
    /// | Is up, and has less than an equal share of 2 × `total_depth` | 2 × `total_depth` |
    /// | Any other | `total_depth` |
    #[inline(always)]
    fn admit(&self, id: PeerId) -> Result<&Peer, Refusal> {
        let peer = self.peers.get(id).ok_or(Refusal::NoSuchPeer)?;
        // The common case, below every limit. A peer with no WR cannot have an `abort_error`.
        let has_own_room = peer.outstanding == 0
            || peer.abort_error.is_none() && usize::from(peer.outstanding) < self.depth;
        if has_own_room && peer.state == PeerState::Up && self.outstanding < self.total_depth {
            return Ok(peer);
        }
        hint::cold_path();
        let (outstanding, shared) = (usize::from(peer.outstanding), 2 * self.total_depth);
        let active_peers = self.waiting.len() + self.busy.len();
        let limit = match peer.state {
            PeerState::Removed => return Err(Refusal::NoSuchPeer),
            PeerState::Down => return Err(Refusal::PeerDown),
            _ if self.alive().is_empty() => return Err(Refusal::Failed),
            _ if peer.abort_error.is_some() => return Err(Refusal::Recovering),
            _ if outstanding == self.depth => return Err(Refusal::Full),
            _ if outstanding == 0 => shared + FIRST_WR_RESERVE,
            PeerState::Up if outstanding * active_peers < shared => shared,
            PeerState::Up | PeerState::Stalled => self.total_depth,
        };
        if self.outstanding < limit { Ok(peer) } else { Err(Refusal::Full) }
    }

    /// Hands the card the enqueued requests that got an initiator. The others keep waiting.
    #[doc(alias = "ibv_wr_complete")]
    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        while !self.needs_doorbell.is_empty() {
            self.dcis[self.needs_doorbell.first() as usize].dci.ring_doorbell();
            self.needs_doorbell.remove_first();
        }
    }

    /// Gives each idle DCI to the peer that has waited longest. Recovery calls this after it frees
    /// a DCI or adds to `waiting`, so that no DCI is idle while a peer waits.
    fn start_turns(&mut self) {
        while !self.idle().is_empty()
            && let Some(peer_index) = self.waiting.pop_front()
        {
            self.start_turn(self.idle().first(), peer_index);
        }
    }

    /// Moves the peer's whole backlog to the DCI, and rings its doorbell.
    #[inline(always)]
    fn start_turn(&mut self, dci_index: u32, peer_index: u32) {
        let (member, peer) = (&mut self.dcis[dci_index as usize], &mut self.peers[peer_index]);
        (member.peer_index, peer.dci_index) = (peer_index, dci_index as u8);
        self.busy.insert(dci_index);
        while let Some((header, body, buffer)) = self.backlog.pop(&mut peer.backlog) {
            member.dci.sq.enqueue_encoded(header, body, buffer, &peer.av);
        }
        member.dci.sq.ring_after_enqueue();
    }

    /// The next completion of any peer, if there is one. Polling also starts the requests that wait
    /// for an initiator, and drives the recovery of failed initiators.
    #[doc(alias = "ibv_poll_cq")]
    #[inline(always)]
    pub fn poll(&mut self) -> Option<PeerCompletion> {
        let mut unpolled = self.busy;
        while self.aborting.is_empty() {
            let dci_index = unpolled.take_round_robin(&mut self.next_polled)?;
            if !self.working.contains(dci_index) {
                if let Some(left_over) = self.recover(dci_index) {
                    return Some(left_over);
                }
                continue;
            }
            let member = &mut self.dcis[dci_index as usize];
            let Some(completion) = member.dci.sq.poll() else { continue };
            if completion.result.is_ok() {
                let (peer_index, is_last) = (member.peer_index, member.dci.outstanding() == 0);
                let peer = self.count_completion(peer_index);
                if is_last {
                    self.end_turn(dci_index, peer_index);
                }
                return Some(PeerCompletion { peer, completion, culprit: None });
            } else if let Some(failed) = self.on_first_error(dci_index, completion) {
                return Some(failed);
            }
        }
        Some(self.abort_next())
    }

    #[inline(always)]
    fn count_completion(&mut self, peer_index: u32) -> PeerId {
        let peer = &mut self.peers[peer_index];
        let id = PeerId { index: peer_index, serial: peer.serial };
        peer.outstanding -= 1;
        self.outstanding -= 1;
        if peer.state == PeerState::Stalled {
            self.end_stall(peer_index);
        }
        id
    }

    /// Gives the DCI to the next waiting peer. The last peer waits again if it has a backlog.
    #[inline(always)]
    fn end_turn(&mut self, dci_index: u32, peer_index: u32) {
        let peer = &mut self.peers[peer_index];
        peer.dci_index = NO_DCI;
        if peer.outstanding > 0 {
            self.waiting.push_back(peer_index);
        }
        match self.waiting.pop_front() {
            Some(next) => self.start_turn(dci_index, next),
            None => self.busy.remove(dci_index),
        }
    }

    /// How many requests have been enqueued and not yet completed by [`poll`](DciPool::poll).
    pub fn outstanding(&self) -> usize {
        self.outstanding
    }

    /// How many initiators are in service: neither recovering from an error nor lost to one.
    pub fn working(&self) -> usize {
        self.working.len()
    }

    /// The [`Dci::memory_len`] of its initiators, plus its tables of peers and requests.
    pub fn memory_len(&self) -> usize {
        let dcis: usize = self.dcis.iter().map(|member| member.dci.memory_len()).sum();
        let queued =
            self.waiting.capacity() + self.rnr_waiting.capacity() + self.aborting.capacity();
        dcis + self.peers.memory_len() + self.backlog.memory_len() + queued * size_of::<u32>()
    }

    /// Returns an error if the device has failed, or if an initiator could not be reset and is out
    /// of service. It sends no command; call it when nothing has completed for a while.
    ///
    /// It also does if the card has stopped an initiator without a completion. A
    /// [wait](DciPool::wait) then resets that one, as [cancelling](DciPool::cancel) its peer does.
    pub fn check(&self) -> Result<()> {
        self.dcis[0].dci.qp.domain.function().health()?;
        self.stopped_silently().map_or(Ok(()), |member| member.dci.qp.check_events())?;
        match self.dcis.iter().find_map(|member| member.reset.failure()) {
            Some(cause) => Err(Error::state(
                error::ErrorKind::QueueFailed,
                format!("an initiator could not be reset: {cause}"),
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for DciPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DciPool")
            .field("initiators", &self.dcis.len())
            .field("peers", &self.peers.len())
            .field("outstanding", &self.outstanding())
            .finish_non_exhaustive()
    }
}
