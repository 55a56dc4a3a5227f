//! Shortcuts for a messaging layer, whose small sends are a header and a few of its caller's bytes.

use super::peers::PeerState;
use super::{DciPool, PeerId};
use crate::rdma::path::AddressVector;
use crate::rdma::send::SendQueue;

/// A function of its own, so that the compiler knows that no store to the WQE changes the queue.
#[inline]
fn send<const LEN: usize>(
    sq: &mut SendQueue,
    av: &AddressVector,
    bytes: ([u8; LEN], &[u8]),
    wr_id: u64,
) {
    sq.enqueue_short(av, bytes, wr_id);
    sq.ring_after_enqueue();
}

impl DciPool {
    /// Sends `header` and `payload` as one inlined message with the `wr_id` `tag`, and rings its
    /// doorbell. Nothing is copied but into the WQE, and the request never waits for an initiator.
    ///
    /// It returns false, and has sent nothing, in any case that is not the plainest: fall back on
    /// [`post`](DciPool::post), which also gives the reason if there is one.
    #[doc(alias = "uct_ep_am_short")]
    #[inline(always)]
    pub fn try_send<const LEN: usize>(
        &mut self,
        to: PeerId,
        header: [u8; LEN],
        payload: &[u8],
        tag: u64,
    ) -> bool {
        const { assert!(LEN > 0) };
        let Some(peer) = self.peers.get(to) else { return false };
        if peer.state != PeerState::Up || self.outstanding >= self.total_depth {
            return false;
        }
        // The first of no idle DCIs is beyond any pool's last.
        let dci_index = if peer.outstanding == 0 {
            self.idle().first()
        } else if usize::from(peer.outstanding) < self.depth
            && peer.abort_error.is_none()
            && !self.available_to(peer).is_empty()
        {
            peer.dci_index.into()
        } else {
            return false;
        };
        let Some(member) = self.dcis.get_mut(dci_index as usize) else { return false };
        if !member.dci.sq.takes_short(LEN + payload.len()) {
            return false;
        }
        let peer = &mut self.peers[to.index];
        if peer.outstanding == 0 {
            (member.peer_index, peer.dci_index) = (to.index, dci_index as u8);
            self.busy.insert(dci_index);
        }
        peer.outstanding += 1;
        self.outstanding += 1;
        send(&mut member.dci.sq, &peer.av, (header, payload), tag);
        true
    }

    /// After a [`poll`](DciPool::poll), gives `take` the tags of the requests that have succeeded
    /// behind the one that it returned. Those that `take` accepts are complete, and cost no
    /// [`Completion`](crate::rdma::Completion). It stops at the first that it does not accept.
    ///
    /// It may pass over any request, such as one with a buffer or a result, and leaves those to `poll`.
    #[inline(always)]
    pub fn poll_tags(&mut self, take: impl FnMut(u64) -> bool) {
        let dci_index = self.next_polled.wrapping_sub(1);
        let Some(member) = self.dcis.get_mut(dci_index as usize) else { return };
        // The peer's last request stays, so its turn goes on.
        if member.dci.outstanding() > 1
            && self.working.contains(dci_index)
            && self.peers[member.peer_index].state == PeerState::Up
        {
            let count = member.dci.sq.retire_confirmed(take);
            self.peers[member.peer_index].outstanding -= count as u16;
            self.outstanding -= count;
        }
    }
}
