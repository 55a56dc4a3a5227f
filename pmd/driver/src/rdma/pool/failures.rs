//! What a pool does when a WR fails, a peer has no receive buffer, or the application cancels.
//!
//! In each case the peer's DCI stops, and the control thread resets it while the others go on.

use super::backlog::WrList;
use super::peers::{NO_DCI, PeerState};
use super::{DciPool, PeerCompletion, PeerId, PoolDci};
use crate::control::Progress;
use crate::rdma::request::WrHeader;
use crate::rdma::{Completion, ErrorKind, WorkError};

/// The most peers that may be stalled at once, so that they cannot fill the backlog. A further
/// peer's WR fails with its RNR retries exceeded.
pub(super) const MAX_STALLED: usize = 1024;

impl DciPool {
    /// Handles an error CQE of a working DCI. Returns `None` if the WR will be posted again.
    #[cold]
    pub(super) fn on_first_error(
        &mut self,
        dci_index: u32,
        completion: Completion,
    ) -> Option<PeerCompletion> {
        let error = completion.result.err()?;
        self.stop(dci_index, error);
        let member = &mut self.dcis[dci_index as usize];
        let peer = &mut self.peers[member.peer_index];
        let was_stalled = peer.state == PeerState::Stalled;
        // ASSUMED: a request that ends with its RNR retries exceeded has not been executed, nor
        // has any after it, since a responder executes a connection's requests in order.
        if error.kind() == ErrorKind::RnrRetriesExceeded
            && self.retries_rnr
            && (was_stalled || self.stalled < MAX_STALLED)
        {
            peer.state = PeerState::Stalled;
            self.stalled += usize::from(!was_stalled);
            self.backlog.push_last_polled(&mut member.to_retry, &member.dci.sq, completion.buffer);
            return None;
        }
        // If the first error is a flush, no WR caused it: the card stopped the DCI by itself. The
        // peer's backlog is then cancelled, and no completion names a culprit.
        let is_flush = error.kind() == ErrorKind::Flushed;
        peer.abort_error = Some(if is_flush { WorkError::CANCELLED } else { WorkError::FLUSHED });
        Some(self.complete_stopped(dci_index, completion))
    }

    pub(super) fn cancel_requests(&mut self, peer_index: u32) {
        let peer = &mut self.peers[peer_index];
        if peer.outstanding == 0 || peer.abort_error.is_some() {
            return;
        }
        peer.abort_error = Some(WorkError::CANCELLED);
        if peer.dci_index == NO_DCI {
            self.waiting.retain(|&other| other != peer_index);
            self.rnr_waiting.retain(|&other| other != peer_index);
            self.aborting.push_back(peer_index);
        } else if self.working.contains(peer.dci_index.into()) {
            let dci_index = peer.dci_index.into();
            self.stop(dci_index, WorkError::CANCELLED);
        }
        self.end_stall(peer_index);
    }

    /// A DCI that the card has stopped with an event and no CQE, so that no poll will notice.
    pub(super) fn stopped_silently(&self) -> Option<&PoolDci> {
        let mut serving = (self.busy & self.working).iter().map(|index| &self.dcis[index as usize]);
        serving.find(|it| !it.dci.sq.has_completion() && it.dci.qp.check_events().is_err())
    }

    /// Takes a DCI out of service.
    fn stop(&mut self, dci_index: u32, error: WorkError) {
        self.working.remove(dci_index);
        let PoolDci { reset, dci, .. } = &mut self.dcis[dci_index as usize];
        dci.sq.stop(error);
        // Ringing during the reset would write a stale counter to the cleared doorbell record.
        self.needs_doorbell.remove(dci_index);
        if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Garbled) {
            // The QP may still be in RTS, so only a reset takes the WQEs from the card.
            reset.start();
        } else {
            // The card flushes the WQEs for which a doorbell was rung. The reset waits for that.
            dci.ring_doorbell();
        }
    }

    /// Advances the recovery of a stopped DCI: polls its flushed WRs, has it reset, and returns it
    /// to service. It never waits, and returns at most one completion for each call.
    #[cold]
    pub(super) fn recover(&mut self, dci_index: u32) -> Option<PeerCompletion> {
        loop {
            let PoolDci { reset, dci, to_retry, .. } = &mut self.dcis[dci_index as usize];
            let progress = reset.progress();
            let left_over = match progress {
                Progress::Idle if dci.outstanding() > 0 => Some(dci.sq.poll()?),
                Progress::Idle => {
                    reset.start();
                    return None;
                }
                Progress::Running => return None,
                Progress::Done => dci.poll_after_reset(),
                Progress::Failed => dci.sq.poll_after_failed_reset(),
            };
            match left_over {
                Some(completion) if *to_retry != WrList::EMPTY => {
                    self.save_for_retry(dci_index, completion)
                }
                Some(completion) => return Some(self.complete_stopped(dci_index, completion)),
                None => {
                    self.end_recovery(dci_index, progress == Progress::Done);
                    return None;
                }
            }
        }
    }

    /// Saves a WR that followed one whose RNR retries ran out. The card must have flushed it. Any
    /// other result means that it may have been executed, so the peer's WRs are aborted.
    fn save_for_retry(&mut self, dci_index: u32, completion: Completion) {
        let member = &mut self.dcis[dci_index as usize];
        self.backlog.push_last_polled(&mut member.to_retry, &member.dci.sq, completion.buffer);
        if completion.result.err().is_none_or(|error| error.kind() != ErrorKind::Flushed) {
            let peer_index = member.peer_index;
            self.peers[peer_index].abort_error = Some(WorkError::GARBLED);
            self.end_stall(peer_index);
        }
    }

    /// Accounts for a completion of a stopped DCI, and prepares it for the application.
    fn complete_stopped(&mut self, dci_index: u32, completion: Completion) -> PeerCompletion {
        let PoolDci { dci, peer_index, .. } = &self.dcis[dci_index as usize];
        let (peer_index, is_last) = (*peer_index, dci.outstanding() == 0);
        let id = self.count_completion(peer_index);
        let peer = &mut self.peers[peer_index];
        let timed_out = completion.result.is_err_and(|it| it.kind() == ErrorKind::RetriesExceeded);
        if timed_out && peer.state != PeerState::Removed {
            peer.state = PeerState::Down;
        }
        let done = with_culprit(id, completion, peer.abort_error);
        if is_last {
            peer.dci_index = NO_DCI;
            self.continue_abort(peer_index);
        }
        done
    }

    fn end_recovery(&mut self, dci_index: u32, has_succeeded: bool) {
        let member = &mut self.dcis[dci_index as usize];
        self.busy.remove(dci_index);
        if has_succeeded {
            member.reset.acknowledge();
            self.working.insert(dci_index);
        }
        // A stalled peer has held the DCI during the reset, so that the reset counted against the
        // stalled peers' half of the DCIs.
        if member.to_retry != WrList::EMPTY {
            let (peer_index, peer) = (member.peer_index, &mut self.peers[member.peer_index]);
            let earlier = std::mem::replace(&mut member.to_retry, WrList::EMPTY);
            self.backlog.prepend(&mut peer.backlog, earlier);
            peer.dci_index = NO_DCI;
            let queue =
                if peer.abort_error.is_some() { &mut self.aborting } else { &mut self.rnr_waiting };
            queue.push_back(peer_index);
        }
        // If the last DCI is lost, the waiting peers would wait for ever.
        if self.alive().is_empty() {
            self.total_depth = 0;
            while let Some(&peer_index) = self.waiting.front().or(self.rnr_waiting.front()) {
                self.cancel_requests(peer_index);
            }
        }
        self.retry_stalled();
        self.start_turns();
    }

    /// Moves peers from `rnr_waiting` to `waiting`, until the stalled peers that hold or wait for
    /// a DCI number half of the DCIs.
    fn retry_stalled(&mut self) {
        let share = (self.alive().len() / 2).max(1);
        while self.stalled - self.rnr_waiting.len() < share
            && let Some(peer_index) = self.rnr_waiting.pop_front()
        {
            self.waiting.push_back(peer_index);
        }
    }

    /// Marks a stalled peer as up, which lets another be retried. It must not be in `rnr_waiting`.
    #[cold]
    pub(super) fn end_stall(&mut self, peer_index: u32) {
        if self.peers[peer_index].state == PeerState::Stalled {
            self.peers[peer_index].state = PeerState::Up;
            self.stalled -= 1;
            self.retry_stalled();
            self.start_turns();
        }
    }

    /// For a peer that is being aborted and has no WR on a DCI: queues it in `aborting` if it has
    /// a backlog, and otherwise ends the abort.
    fn continue_abort(&mut self, peer_index: u32) {
        let peer = &mut self.peers[peer_index];
        if peer.outstanding > 0 {
            return self.aborting.push_back(peer_index);
        }
        peer.abort_error = None;
        if peer.state == PeerState::Removed {
            self.peers.vacate(peer_index);
        }
    }

    /// Completes the oldest WR of the first peer in `aborting`, with that peer's `abort_error`.
    #[cold]
    pub(super) fn abort_next(&mut self) -> PeerCompletion {
        let peer_index = self.aborting.pop_front().expect("the caller saw an aborting peer");
        let peer = &mut self.peers[peer_index];
        let aborted = self.backlog.pop(&mut peer.backlog).zip(peer.abort_error);
        let ((WrHeader { wr_id: tag, operation, .. }, _, buffer), error) =
            aborted.expect("an aborting peer has an error and a backlog");
        let completion =
            Completion { result: Err(error), tag, operation, buffer, previous: None, stream: 0 };
        let id = self.count_completion(peer_index);
        self.continue_abort(peer_index);
        with_culprit(id, completion, Some(error))
    }
}

/// Sets `culprit` if the WR was flushed because an earlier WR of the same peer failed.
fn with_culprit(
    peer: PeerId,
    completion: Completion,
    abort_error: Option<WorkError>,
) -> PeerCompletion {
    let is_flushed = completion.result.is_err_and(|error| error.kind() == ErrorKind::Flushed);
    let culprit = (is_flushed && abort_error == Some(WorkError::FLUSHED)).then_some(peer);
    PeerCompletion { peer, completion, culprit }
}
