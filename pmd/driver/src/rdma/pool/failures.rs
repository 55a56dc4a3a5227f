//! What a pool does when a request fails, a peer stalls, or the application cancels.
//!
//! Each of them stops an initiator, which the control thread then resets while the others go on.

use super::backlog::List;
use super::peers::{Health, NO_LANE};
use super::{DciPool, Lane, PeerCompletion, PeerId};
use crate::control::Progress;
use crate::rdma::request::Head;
use crate::rdma::{Completion, ErrorKind, WorkError};

/// The most peers whose receive buffers are waited for at once. A further one's request fails, or
/// stalled peers could fill the backlog.
pub(super) const MAX_STALLED: usize = 1024;

impl DciPool {
    /// Takes the first error of a working initiator. `None` if the request is to be tried again.
    #[cold]
    pub(super) fn fail(&mut self, number: u32, completion: Completion) -> Option<PeerCompletion> {
        let error = completion.result.err()?;
        self.stop(number, error);
        let lane = &mut self.lanes[number as usize];
        let peer = &mut self.peers[lane.peer];
        let is_new = peer.health != Health::Stalled;
        // ASSUMED: a request that ends with its RNR retries exceeded has not been carried out, nor
        // has any behind it, since a responder takes a connection's requests only in order.
        if error.kind() == ErrorKind::RnrRetriesExceeded
            && self.retries_stalled
            && (!is_new || self.stalled < MAX_STALLED)
        {
            (peer.health, self.stalled) = (Health::Stalled, self.stalled + usize::from(is_new));
            self.backlog.take_back(&mut lane.taken_back, &lane.initiator.queue, completion.buffer);
            return None;
        }
        // A flush that comes first has no culprit: the card stopped the initiator by itself.
        let is_blameless = error.kind() == ErrorKind::Flushed;
        peer.fate = Some(if is_blameless { WorkError::CANCELLED } else { WorkError::ABANDONED });
        Some(self.report(number, completion))
    }

    pub(super) fn cancel_requests(&mut self, index: u32) {
        let peer = &mut self.peers[index];
        if peer.outstanding == 0 || peer.fate.is_some() {
            return;
        }
        peer.fate = Some(WorkError::CANCELLED);
        if peer.lane == NO_LANE {
            self.waiting.retain(|&other| other != index);
            self.parked.retain(|&other| other != index);
            self.ending.push_back(index);
        } else if self.working & 1 << peer.lane != 0 {
            let lane = peer.lane.into();
            self.stop(lane, WorkError::CANCELLED);
        }
        self.end_stall(index);
    }

    /// Takes an initiator out of use. After an error of its own the card flushes the other requests,
    /// and the reset can wait for that. Otherwise only the reset takes them from it.
    fn stop(&mut self, number: u32, error: WorkError) {
        self.working &= !(1 << number);
        let Lane { recovery, initiator, .. } = &mut self.lanes[number as usize];
        initiator.queue.stop(error);
        // A doorbell during the reset would leave its count in the cleared record.
        self.unrung &= !(1 << number);
        if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Garbled) {
            recovery.start();
        } else {
            // What was enqueued and not rung is flushed only once the card knows of it.
            initiator.ring_doorbell();
        }
    }

    /// Collects what a stopped initiator has left, has it reset, and puts it back to use.
    #[cold]
    pub(super) fn recover(&mut self, number: u32) -> Option<PeerCompletion> {
        loop {
            let Lane { recovery, initiator, taken_back, .. } = &mut self.lanes[number as usize];
            let progress = recovery.progress();
            let left = match progress {
                Progress::Idle if initiator.outstanding() > 0 => Some(initiator.queue.poll()?),
                Progress::Idle => {
                    recovery.start();
                    return None;
                }
                Progress::Running => return None,
                Progress::Done => initiator.poll_after_reset(),
                Progress::Failed => initiator.queue.poll_abandoning(),
            };
            match left {
                Some(completion) if *taken_back != List::EMPTY => {
                    self.take_back(number, completion)
                }
                Some(completion) => return Some(self.report(number, completion)),
                None => {
                    self.end_recovery(number, progress == Progress::Done);
                    return None;
                }
            }
        }
    }

    /// Returns a request that was behind a stalled one to the backlog.
    fn take_back(&mut self, number: u32, completion: Completion) {
        let lane = &mut self.lanes[number as usize];
        self.backlog.take_back(&mut lane.taken_back, &lane.initiator.queue, completion.buffer);
        if completion.result.err().is_none_or(|error| error.kind() != ErrorKind::Flushed) {
            let index = lane.peer;
            self.peers[index].fate = Some(WorkError::GARBLED);
            self.end_stall(index);
        }
    }

    /// Gives the application a completion of a stopped initiator.
    fn report(&mut self, number: u32, completion: Completion) -> PeerCompletion {
        let Lane { initiator, peer: index, .. } = &self.lanes[number as usize];
        let (index, is_last) = (*index, initiator.outstanding() == 0);
        let id = self.count_completion(index);
        let peer = &mut self.peers[index];
        let is_silent = completion.result.is_err_and(|it| it.kind() == ErrorKind::RetriesExceeded);
        if is_silent && peer.health != Health::Removed {
            peer.health = Health::Down;
        }
        let done = with_culprit(id, completion, peer.fate);
        if is_last {
            peer.lane = NO_LANE;
            self.wind_up(index);
        }
        done
    }

    fn end_recovery(&mut self, number: u32, has_succeeded: bool) {
        let lane = &mut self.lanes[number as usize];
        self.busy &= !(1 << number);
        if has_succeeded {
            lane.recovery.acknowledge();
            self.working |= 1 << number;
        }
        // A stalled peer keeps the initiator until now, so that its resets count as its share.
        if lane.taken_back != List::EMPTY {
            let (index, peer) = (lane.peer, &mut self.peers[lane.peer]);
            let earlier = std::mem::replace(&mut lane.taken_back, List::EMPTY);
            self.backlog.prepend(&mut peer.requests, earlier);
            peer.lane = NO_LANE;
            let line = if peer.fate.is_some() { &mut self.ending } else { &mut self.parked };
            line.push_back(index);
        }
        // With no initiator left, nobody's turn will come.
        while self.working | self.busy == 0
            && let Some(&index) = self.waiting.front().or(self.parked.front())
        {
            self.cancel_requests(index);
        }
        self.retry_stalled();
        self.start_turns();
    }

    /// Lets parked peers into the line, as long as stalled ones have at most half the initiators.
    fn retry_stalled(&mut self) {
        let share = ((self.working | self.busy).count_ones() as usize / 2).max(1);
        while self.stalled - self.parked.len() < share
            && let Some(index) = self.parked.pop_front()
        {
            self.waiting.push_back(index);
        }
    }

    /// For a peer that is not parked.
    #[cold]
    pub(super) fn end_stall(&mut self, index: u32) {
        if self.peers[index].health == Health::Stalled {
            self.peers[index].health = Health::Well;
            self.stalled -= 1;
            self.retry_stalled();
            self.start_turns();
        }
    }

    /// For a peer with a fate, none of whose requests is on an initiator.
    fn wind_up(&mut self, index: u32) {
        let peer = &mut self.peers[index];
        if peer.outstanding > 0 {
            return self.ending.push_back(index);
        }
        peer.fate = None;
        if peer.health == Health::Removed {
            self.peers.vacate(index);
        }
    }

    /// Ends the oldest request of a peer whose requests go to the card no more.
    #[cold]
    pub(super) fn end_request(&mut self) -> PeerCompletion {
        let index = self.ending.pop_front().expect("the caller has looked");
        let peer = &mut self.peers[index];
        let ended = self.backlog.pop(&mut peer.requests).zip(peer.fate);
        let ((Head { tag, operation, .. }, _, buffer), fate) =
            ended.expect("a peer is ending only with a fate and a request");
        let completion =
            Completion { result: Err(fate), tag, operation, buffer, previous: None, stream: 0 };
        let id = self.count_completion(index);
        self.wind_up(index);
        with_culprit(id, completion, Some(fate))
    }
}

/// Names the peer as the culprit, if the request was flushed because another of its own had failed.
fn with_culprit(peer: PeerId, completion: Completion, fate: Option<WorkError>) -> PeerCompletion {
    let is_flushed = completion.result.is_err_and(|error| error.kind() == ErrorKind::Flushed);
    let culprit = (is_flushed && fate == Some(WorkError::ABANDONED)).then_some(peer);
    PeerCompletion { peer, completion, culprit }
}
