//! A few DC initiators, at which many peers take turns.
//!
//! A request goes straight to an initiator if its peer has or can get one and nobody waits, and
//! else to the backlog. A peer with requests is in one of four places:
//!
//! | Place | Until |
//! |---|---|
//! | `waiting` | An initiator is idle |
//! | A lane | The card has completed all that it was given |
//! | `parked` | It is this stalled peer's turn to be tried again |
//! | `ending` | Its failed or cancelled requests have been polled |
//!
//! This file has the path of requests that succeed, and `failures` all others.

mod backlog;
mod failures;
mod peers;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use cxpmd_prm::WqeControl;

use self::backlog::{Backlog, List};
use self::failures::MAX_STALLED;
pub use self::peers::PeerId;
use self::peers::{Health, NO_LANE, Peers};
use super::queue_pair::ENDLESS_RNR_RETRIES;
use super::send::Destination;
use super::{
    AddressHandle, Completion, Dci, DciConfig, Domain, Refusal, Refused, Request, in_range,
};
use crate::control::DeferredCommands;
use crate::error::{self, Error, Result};

/// A set of the pool's initiators, a bit for each.
type Lanes = u64;

/// Places in the backlog that only a peer with nothing outstanding may take. They outnumber the
/// stalled peers, who therefore cannot fill it.
const RESERVE: usize = MAX_STALLED + Lanes::BITS as usize;

/// The end of a request that was posted on a [`DciPool`].
#[derive(Debug)]
#[non_exhaustive]
pub struct PeerCompletion {
    /// The peer that it was for.
    pub peer: PeerId,
    /// What became of it.
    pub completion: Completion,
    /// If it was [flushed](super::ErrorKind::Flushed) because an earlier request failed, that one's
    /// peer. It is the same peer, since no two share an initiator.
    pub culprit: Option<PeerId>,
}

struct Lane {
    // Dropped first, so that no command of a recovery outlives the initiator.
    recovery: DeferredCommands,
    initiator: Dci,
    /// Whose turn it is, while the initiator or `taken_back` has requests.
    peer: u32,
    /// If it stopped because the peer had no receive buffer, the requests that it has given back.
    taken_back: List,
}

/// A few DC initiators that serve any number of peers, at 64 bytes a peer. One thread posts and
/// polls, with no syscall.
///
/// An initiator serves one peer at a time, so no peer's fault can flush another's requests. When
/// all are busy, peers wait in line, and **polling starts their turns**. Each peer's requests take
/// effect and complete in order, and each gives a completion, [unsignalled](Request::unsignalled)
/// or not.
///
/// | When | The pool |
/// |---|---|
/// | A request fails | Flushes the peer's later ones, and has the control thread reset the initiator |
/// | A peer does not answer | Does the same, and refuses the peer until it is [revived](DciPool::revive) |
/// | A peer has no receive buffer | Takes its requests back after seven tries, and tries again in turn with the others |
///
/// The last holds for the default [`Retries::rnr_count`](super::Retries::rnr_count); with a lower
/// one the request fails.
pub struct DciPool {
    lanes: Box<[Lane]>,
    peers: Peers,
    backlog: Backlog,
    outstanding: usize,
    /// The most requests of one peer, which is what an initiator holds.
    depth: usize,
    /// What all initiators hold.
    ring_room: usize,
    waiting: VecDeque<u32>,
    parked: VecDeque<u32>,
    ending: VecDeque<u32>,
    /// How many peers are stalled, wherever they are.
    stalled: usize,
    retries_stalled: bool,
    working: Lanes,
    /// Those that serve a peer, or are in recovery.
    busy: Lanes,
    unrung: Lanes,
    /// Where the search for a completion goes on.
    next_polled: u32,
}

impl DciPool {
    pub(crate) fn new(domain: &Arc<Domain>, count: usize, config: &DciConfig) -> Result<Self> {
        in_range("the number of a pool's initiators", count, 1..=Lanes::BITS as usize)?;
        // A card that tried for ever would never give the initiator up, so the pool does that part.
        let mut config = config.clone();
        let retries_stalled = config.retries.rnr_count == ENDLESS_RNR_RETRIES;
        config.retries.rnr_count -= u8::from(retries_stalled);
        let lane = |_| {
            let initiator = Dci::new(domain, &config)?;
            let recovery = domain.function().control.defer(initiator.reset_steps());
            Ok(Lane { recovery, initiator, peer: 0, taken_back: List::EMPTY })
        };
        let lanes: Box<[Lane]> = (0..count).map(lane).collect::<Result<_>>()?;
        let depth = lanes[0].initiator.room();
        // As much as the initiators hold, and as much again for when stalled peers have that.
        let capacity = 2 * count * depth + RESERVE;
        Ok(Self {
            backlog: Backlog::new(capacity, lanes[0].initiator.queue.encoder, &config.send),
            lanes,
            peers: Peers::default(),
            outstanding: 0,
            depth,
            ring_room: count * depth,
            waiting: VecDeque::with_capacity(capacity),
            parked: VecDeque::with_capacity(MAX_STALLED),
            ending: VecDeque::with_capacity(capacity),
            stalled: 0,
            retries_stalled,
            working: Lanes::MAX >> (Lanes::BITS as usize - count),
            busy: 0,
            unrung: 0,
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

    /// Ends all of a peer's requests soon, without waiting for the peer. Each still gives its
    /// completion: its result if it had one, [`Flushed`](super::ErrorKind::Flushed) if the card
    /// had it, and else [`Cancelled`](super::ErrorKind::Cancelled). New requests for the peer are
    /// taken once those have been polled.
    pub fn cancel(&mut self, id: PeerId) -> Result<()> {
        self.health(id).ok_or(Refusal::NoSuchPeer)?;
        self.cancel_requests(id.index);
        Ok(())
    }

    /// Whether a peer has stopped answering, and is refused.
    pub fn is_down(&self, id: PeerId) -> bool {
        self.health(id) == Some(Health::Down)
    }

    /// Whether a peer's requests are waiting for it to post a receive buffer.
    pub fn is_stalled(&self, id: PeerId) -> bool {
        self.health(id) == Some(Health::Stalled)
    }

    /// Takes requests again for a peer that stopped answering.
    pub fn revive(&mut self, id: PeerId) -> Result<()> {
        if self.health(id).ok_or(Refusal::NoSuchPeer)? == Health::Down {
            self.peers[id.index].health = Health::Well;
        }
        Ok(())
    }

    fn health(&self, id: PeerId) -> Option<Health> {
        Some(self.peers.get(id)?.health).filter(|&health| health != Health::Removed)
    }

    /// Posts a request, and rings the doorbell.
    #[inline(always)]
    pub fn post<'a>(
        &mut self,
        to: PeerId,
        request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        self.enqueue(to, request)?;
        self.ring_doorbell();
        Ok(())
    }

    /// Adds a request to a batch. It starts at the next doorbell or, if it has to wait, with its
    /// peer's next turn.
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        to: PeerId,
        mut request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        let is_plainly_welcome = self.peers.get(to).is_some_and(|peer| {
            peer.health == Health::Well
                && peer.fate.is_none()
                && usize::from(peer.outstanding) < self.depth
                && self.outstanding < self.ring_room
                && self.working != 0
        });
        if !is_plainly_welcome && let Err(reason) = self.admit(to) {
            return reason.of(request);
        }
        // Only its completion tells that the peer's turn is over.
        request.flags |= WqeControl::CQ_UPDATE.0;
        let peer = &mut self.peers[to.index];
        let open = if peer.outstanding == 0 {
            self.working & !self.busy
        } else if peer.requests == List::EMPTY && self.waiting.is_empty() && peer.lane != NO_LANE {
            self.working & 1 << peer.lane
        } else {
            0
        };
        if open == 0 {
            self.backlog.push(&mut peer.requests, request)?;
            if peer.outstanding == 0 {
                self.waiting.push_back(to.index);
            }
        } else {
            let number = open.trailing_zeros();
            let lane = &mut self.lanes[number as usize];
            let destination = Destination { vector: &peer.vector, stream: 0 };
            lane.initiator.queue.enqueue(request, Some(destination))?;
            (lane.peer, peer.lane) = (to.index, number as u8);
            self.busy |= 1 << number;
            self.unrung |= 1 << number;
        }
        peer.outstanding += 1;
        self.outstanding += 1;
        Ok(())
    }

    /// Beyond what the initiators hold, a peer gets only its share, so that one that posts faster
    /// or stalls does not crowd the others out.
    #[cold]
    fn admit(&self, id: PeerId) -> Result<(), Refusal> {
        let peer = self.peers.get(id).ok_or(Refusal::NoSuchPeer)?;
        let (outstanding, shared) = (usize::from(peer.outstanding), 2 * self.ring_room);
        let rivals = self.waiting.len() + self.busy.count_ones() as usize;
        let limit = match peer.health {
            Health::Removed => return Err(Refusal::NoSuchPeer),
            Health::Down => return Err(Refusal::PeerDown),
            _ if self.working | self.busy == 0 => return Err(Refusal::Failed),
            _ if peer.fate.is_some() => return Err(Refusal::Recovering),
            _ if outstanding == self.depth => return Err(Refusal::Full),
            _ if outstanding == 0 => shared + RESERVE,
            Health::Well if outstanding * rivals < shared => shared,
            Health::Well | Health::Stalled => self.ring_room,
        };
        if self.outstanding < limit { Ok(()) } else { Err(Refusal::Full) }
    }

    /// Hands enqueued requests to the card, as far as initiators are free for their peers.
    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        while self.unrung != 0 {
            self.lanes[self.unrung.trailing_zeros() as usize].initiator.ring_doorbell();
            self.unrung &= self.unrung - 1;
        }
    }

    /// Gives each idle initiator to the peer that has waited longest. Whatever frees an initiator
    /// or adds to the line calls this, so that no initiator is idle while a peer waits.
    fn start_turns(&mut self) {
        while self.working & !self.busy != 0
            && let Some(index) = self.waiting.pop_front()
        {
            self.start_turn((self.working & !self.busy).trailing_zeros(), index);
        }
    }

    /// A turn is for all the requests that the peer has by then.
    #[inline(always)]
    fn start_turn(&mut self, number: u32, index: u32) {
        let (lane, peer) = (&mut self.lanes[number as usize], &mut self.peers[index]);
        (lane.peer, peer.lane) = (index, number as u8);
        self.busy |= 1 << number;
        while let Some((head, body, buffer)) = self.backlog.pop(&mut peer.requests) {
            lane.initiator.queue.enqueue_encoded(head, body, buffer, &peer.vector);
        }
        lane.initiator.ring_doorbell();
    }

    /// The next completion of any peer. Polling also starts the turns of peers that wait, and
    /// drives recovery.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<PeerCompletion> {
        let mut left = self.busy;
        while self.ending.is_empty() {
            let number = take_next(&mut left, &mut self.next_polled)?;
            if self.working & 1 << number == 0 {
                if let Some(left_over) = self.recover(number) {
                    return Some(left_over);
                }
                continue;
            }
            let lane = &mut self.lanes[number as usize];
            let Some(completion) = lane.initiator.queue.poll() else { continue };
            if completion.result.is_ok() {
                let (index, is_last) = (lane.peer, lane.initiator.outstanding() == 0);
                let peer = self.count_completion(index);
                if is_last {
                    self.end_turn(number, index);
                }
                return Some(PeerCompletion { peer, completion, culprit: None });
            } else if let Some(failed) = self.fail(number, completion) {
                return Some(failed);
            }
        }
        Some(self.end_request())
    }

    #[inline(always)]
    fn count_completion(&mut self, index: u32) -> PeerId {
        let peer = &mut self.peers[index];
        let id = PeerId { index, serial: peer.serial };
        peer.outstanding -= 1;
        self.outstanding -= 1;
        if peer.health == Health::Stalled {
            self.end_stall(index);
        }
        id
    }

    /// Sends the peer to the back of the line if it has more to do, and serves the next.
    #[inline(always)]
    fn end_turn(&mut self, number: u32, index: u32) {
        let peer = &mut self.peers[index];
        peer.lane = NO_LANE;
        if peer.outstanding > 0 {
            self.waiting.push_back(index);
        }
        match self.waiting.pop_front() {
            Some(next) => self.start_turn(number, next),
            None => self.busy &= !(1 << number),
        }
    }

    /// How many requests have not been seen to complete.
    pub fn outstanding(&self) -> usize {
        self.outstanding
    }

    /// How many initiators take requests now.
    pub fn working(&self) -> usize {
        self.working.count_ones() as usize
    }

    /// The [`Dci::memory_len`] of its initiators, and the bytes of its tables of peers and requests.
    pub fn memory_len(&self) -> usize {
        let initiators: usize = self.lanes.iter().map(|lane| lane.initiator.memory_len()).sum();
        let lines = self.waiting.capacity() + self.parked.capacity() + self.ending.capacity();
        initiators + self.peers.memory_len() + self.backlog.memory_len() + lines * size_of::<u32>()
    }

    /// An error if the device has failed, or an initiator could not be reset and is out of use. It
    /// asks nothing of the card; call it when nothing has completed for a while.
    pub fn check(&self) -> Result<()> {
        self.lanes[0].initiator.pair.domain.function().health()?;
        match self.lanes.iter().find_map(|lane| lane.recovery.failure()) {
            Some(cause) => Err(Error::state(
                error::ErrorKind::QueueFailed,
                format!("an initiator could not be reset: {cause}"),
            )),
            None => Ok(()),
        }
    }
}

/// Removes the first member of `set` from `cursor` on, going round, and moves the cursor past it.
#[inline(always)]
fn take_next(set: &mut Lanes, cursor: &mut u32) -> Option<u32> {
    if *set == 0 {
        return None;
    }
    let lane = (set.rotate_right(*cursor).trailing_zeros() + *cursor) % Lanes::BITS;
    *set &= !(1 << lane);
    *cursor = lane + 1;
    Some(lane)
}

impl fmt::Debug for DciPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DciPool")
            .field("initiators", &self.lanes.len())
            .field("peers", &self.peers.len())
            .field("outstanding", &self.outstanding())
            .finish_non_exhaustive()
    }
}
