//! A few DC initiators, shared among many peers.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_prm::WqeControl;

use super::path::AddressVector;
use super::{
    AddressHandle, Completion, Dci, DciConfig, Domain, ErrorKind, Refusal, Refused, Request,
    WorkError, in_range,
};
use crate::control::{Chore, Progress};
use crate::{Error, Result};

/// A set of the pool's initiators, a bit for each.
type Lanes = u64;

/// Names a peer of a [`DciPool`]. No other peer, of any pool, has the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerId {
    index: u32,
    serial: u32,
}

impl PeerId {
    /// Counts from 0 in the order that peers were added, but that a new peer takes the place of a
    /// removed one. It suits a table beside the pool.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// The end of a request that was posted on a [`DciPool`].
#[derive(Debug)]
#[non_exhaustive]
pub struct PeerCompletion {
    /// The peer that it was for.
    pub peer: PeerId,
    /// What became of it.
    pub completion: Completion,
    /// If it was [flushed](ErrorKind::Flushed), the peer whose failure stopped the initiator.
    pub culprit: Option<PeerId>,
}

/// One cache line.
#[repr(align(64))]
struct Peer {
    vector: AddressVector,
    /// 0 if the place is vacant.
    serial: u32,
    outstanding: u32,
    /// The initiator that has its outstanding requests.
    lane: u8,
    is_down: bool,
}

struct Lane {
    // Dropped first, so that no command of a recovery outlives the initiator.
    recovery: Chore,
    initiator: Dci,
    culprit: Option<PeerId>,
}

/// A few DC initiators that serve any number of peers, at 64 bytes a peer. One thread posts and
/// polls, with no syscall.
///
/// A peer keeps one initiator for as long as it has requests outstanding, so its requests take
/// effect in order. It gets an idle one if there is any, and else shares one. Every request gives
/// a completion, [unsignalled](Request::unsignalled) or not.
///
/// When a request fails, those behind it on its initiator are flushed, and their outcome is
/// unknown. The control thread then resets the initiator while the others go on. A peer that did
/// not answer is refused until it is [revived](DciPool::revive), so that it cannot hold up the
/// others again.
pub struct DciPool {
    lanes: Box<[Lane]>,
    peers: Vec<Peer>,
    vacant: Vec<u32>,
    working: Lanes,
    /// Those with outstanding requests, or in recovery.
    busy: Lanes,
    unrung: Lanes,
    /// Where the searches for an initiator to share, and for a completion, go on.
    next_shared: u32,
    next_polled: u32,
}

impl DciPool {
    pub(super) fn new(domain: &Arc<Domain>, count: usize, config: &DciConfig) -> Result<Self> {
        in_range("the number of a pool's initiators", count, 1..=Lanes::BITS as usize)?;
        let lane = |_| {
            let initiator = Dci::new(domain, config)?;
            let recovery = domain.function().control.chore(initiator.reset_steps());
            Ok(Lane { recovery, initiator, culprit: None })
        };
        Ok(Self {
            lanes: (0..count).map(lane).collect::<Result<_>>()?,
            peers: Vec::new(),
            vacant: Vec::new(),
            working: Lanes::MAX >> (Lanes::BITS as usize - count),
            busy: 0,
            unrung: 0,
            next_shared: 0,
            next_polled: 0,
        })
    }

    /// Adds a peer. This may allocate.
    pub fn add_peer(&mut self, address: &AddressHandle) -> PeerId {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let serial = SERIAL.fetch_add(1, Relaxed) % u32::MAX + 1;
        let peer = Peer { vector: address.0, serial, outstanding: 0, lane: 0, is_down: false };
        if let Some(index) = self.vacant.pop() {
            self.peers[index as usize] = peer;
            return PeerId { index, serial };
        }
        // Doubling would leave up to a whole cache line unused for each peer.
        if self.peers.len() == self.peers.capacity() {
            self.peers.reserve_exact(self.peers.len() / 4 + 1);
        }
        self.peers.push(peer);
        PeerId { index: self.peers.len() as u32 - 1, serial }
    }

    /// Removes a peer that has no request outstanding.
    pub fn remove_peer(&mut self, id: PeerId) -> Result<()> {
        let peer = self.peer_mut(id).ok_or(Refusal::NoSuchPeer)?;
        if peer.outstanding > 0 {
            let left = peer.outstanding;
            return Err(Error::State(format!(
                "the peer has {left} requests left; poll them first"
            )));
        }
        peer.serial = 0;
        self.vacant.push(id.index);
        Ok(())
    }

    /// Whether a peer has stopped answering, and is refused.
    pub fn is_down(&self, id: PeerId) -> bool {
        self.peers.get(id.index()).is_some_and(|peer| peer.serial == id.serial && peer.is_down)
    }

    /// Takes requests again for a peer that stopped answering.
    pub fn revive(&mut self, id: PeerId) -> Result<()> {
        self.peer_mut(id).ok_or(Refusal::NoSuchPeer)?.is_down = false;
        Ok(())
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

    /// Adds a request to a batch, which starts at the next doorbell.
    #[inline(always)]
    pub fn enqueue<'a>(
        &mut self,
        to: PeerId,
        mut request: Request<'a>,
    ) -> Result<(), Refused<Request<'a>>> {
        let lane = match self.peer_mut(to) {
            None => Err(Refusal::NoSuchPeer),
            Some(Peer { is_down: true, .. }) => Err(Refusal::PeerDown),
            Some(Peer { outstanding: 0, .. }) => self.choose_lane(),
            Some(peer) => Ok(peer.lane.into()),
        };
        let lane = match lane {
            Ok(lane) if self.working & 1 << lane != 0 => lane,
            Ok(_) => return Refusal::Recovering.of(request),
            Err(reason) => return reason.of(request),
        };
        // Only its completion tells that a peer is free to move to another initiator.
        request.flags |= WqeControl::CQ_UPDATE.0;
        let (peer, initiator) =
            (&mut self.peers[to.index()], &mut self.lanes[lane as usize].initiator);
        let stream = (to.index() & (initiator.streams() - 1)) as u16;
        initiator.enqueue_for(Some(to.index), stream, &peer.vector, request)?;
        peer.lane = lane as u8;
        peer.outstanding += 1;
        self.busy |= 1 << lane;
        self.unrung |= 1 << lane;
        Ok(())
    }

    /// An idle initiator, or else the next that has room.
    #[inline(always)]
    fn choose_lane(&mut self) -> Result<u32, Refusal> {
        let idle = self.working & !self.busy;
        if idle != 0 {
            return Ok(idle.trailing_zeros());
        }
        let mut left = self.working;
        while let Some(lane) = take_next(&mut left, &mut self.next_shared) {
            if self.lanes[lane as usize].initiator.room() > 0 {
                return Ok(lane);
            }
        }
        Err(self.why_no_lane())
    }

    #[cold]
    fn why_no_lane(&self) -> Refusal {
        match (self.working, self.busy) {
            (0, 0) => Refusal::Failed,
            (0, _) => Refusal::Recovering,
            _ => Refusal::Full,
        }
    }

    /// Hands all enqueued requests to the card.
    #[inline(always)]
    pub fn ring_doorbell(&mut self) {
        while self.unrung != 0 {
            self.lanes[self.unrung.trailing_zeros() as usize].initiator.ring_doorbell();
            self.unrung &= self.unrung - 1;
        }
    }

    /// The next completion of any initiator. Polling also drives recovery.
    #[inline(always)]
    pub fn poll(&mut self) -> Option<PeerCompletion> {
        let mut left = self.busy;
        loop {
            let lane = take_next(&mut left, &mut self.next_polled)?;
            let queue = &mut self.lanes[lane as usize].initiator.queue;
            let polled =
                if self.working & 1 << lane != 0 { queue.poll() } else { self.recover(lane) };
            if let Some((completion, index)) = polled {
                return Some(self.account(lane, completion, index));
            }
        }
    }

    #[inline(always)]
    fn account(&mut self, lane: u32, completion: Completion, index: u32) -> PeerCompletion {
        let entry = &mut self.peers[index as usize];
        entry.outstanding -= 1;
        let peer = PeerId { index, serial: entry.serial };
        let culprit =
            completion.result.err().and_then(|error| self.note_failure(lane, peer, error));
        if self.lanes[lane as usize].initiator.outstanding() == 0 {
            self.busy &= !(1 << lane & self.working);
        }
        PeerCompletion { peer, completion, culprit }
    }

    /// Takes the initiator out of use, and returns who is to blame for a flush.
    #[cold]
    fn note_failure(&mut self, lane: u32, peer: PeerId, error: WorkError) -> Option<PeerId> {
        self.working &= !(1 << lane);
        let Lane { initiator, culprit, .. } = &mut self.lanes[lane as usize];
        initiator.queue.stop(error);
        // What was enqueued and not rung is flushed only once the card knows of it.
        initiator.ring_doorbell();
        match error.kind() {
            ErrorKind::Flushed => return *culprit,
            ErrorKind::Garbled => return None,
            ErrorKind::RetriesExceeded => self.peers[peer.index()].is_down = true,
            _ => {}
        }
        *culprit = Some(peer);
        None
    }

    /// Collects what a stopped initiator has left, has it reset, and puts it back to use.
    #[cold]
    fn recover(&mut self, lane: u32) -> Option<(Completion, u32)> {
        let Lane { recovery, initiator, culprit } = &mut self.lanes[lane as usize];
        match recovery.progress() {
            Progress::Idle => {
                let is_garbled = initiator.queue.error() == Some(WorkError::GARBLED);
                if initiator.outstanding() > 0 && !is_garbled {
                    return initiator.queue.poll();
                }
                recovery.start();
            }
            Progress::Running => {}
            Progress::Done => {
                if let Some(left) = initiator.poll_after_reset() {
                    return Some(left);
                }
                recovery.acknowledge();
                *culprit = None;
                self.working |= 1 << lane;
                self.busy &= !(1 << lane);
            }
            Progress::Failed => self.busy &= !(1 << lane),
        }
        None
    }

    /// How many requests have not been seen to complete.
    pub fn outstanding(&self) -> usize {
        self.lanes.iter().map(|lane| lane.initiator.outstanding()).sum()
    }

    /// How many initiators take requests now.
    pub fn working(&self) -> usize {
        self.working.count_ones() as usize
    }

    /// The [`Dci::memory_len`] of its initiators, and the bytes of its table of peers.
    pub fn memory_len(&self) -> usize {
        let initiators: usize = self.lanes.iter().map(|lane| lane.initiator.memory_len()).sum();
        initiators + self.peers.capacity() * size_of::<Peer>()
    }

    /// An error if the device has failed, or an initiator could not be reset and is out of use. It
    /// asks nothing of the card; call it when nothing has completed for a while.
    pub fn check(&self) -> Result<()> {
        self.lanes[0].initiator.pair.domain.nic.health()?;
        match self.lanes.iter().find_map(|lane| lane.recovery.failure()) {
            Some(cause) => Err(Error::State(format!("an initiator could not be reset: {cause}"))),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn peer_mut(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.peers.get_mut(id.index()).filter(|peer| peer.serial == id.serial)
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
            .field("peers", &(self.peers.len() - self.vacant.len()))
            .field("outstanding", &self.outstanding())
            .finish_non_exhaustive()
    }
}
