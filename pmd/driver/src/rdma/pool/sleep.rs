//! Sleeping until a pool has something to poll.

use super::{DciPool, PoolDci};
use crate::control::Progress;
use crate::error::Result;
use crate::wait::{Wakeup, waitable};

waitable!(
    /// Rings the doorbell, and sleeps until [`DciPool::poll`] has work: a completion, or a step in
    /// an initiator's recovery, for which it may return `None`. It is an error if every initiator
    /// is lost.
    DciPool
);

impl DciPool {
    fn wakeup(&self) -> &Wakeup {
        self.dcis[0].dci.qp.interrupt.wakeup()
    }

    fn prepare_to_sleep(&mut self) -> Result<bool> {
        self.ring_doorbell();
        if self.has_work() {
            return Ok(false);
        }
        let armed = self.dcis[0].dci.qp.interrupt.sleeper.acknowledge().and_then(|()| {
            // The CQEs of a DCI that is being reset are left unread, and would wake the pool at once.
            let busy = self.busy.iter().map(|index| &self.dcis[index as usize]);
            busy.filter(|member| member.reset.progress() == Progress::Idle)
                .try_for_each(|PoolDci { dci, .. }| dci.qp.interrupt.arm(dci.sq.cq()))
        });
        if let Some(peer_index) = self.stopped_silently().map(|member| member.peer_index) {
            // That starts its reset, at whose end the requests complete.
            self.cancel_requests(peer_index);
        }
        if self.has_work() {
            return Ok(false);
        }
        armed?;
        if self.alive().is_empty() {
            self.check()?;
        }
        Ok(true)
    }

    /// Whether `poll` would do anything. It follows `recover` for a DCI that has stopped.
    fn has_work(&self) -> bool {
        !self.aborting.is_empty()
            || self.busy.iter().any(|index| {
                let member = &self.dcis[index as usize];
                match member.reset.progress() {
                    Progress::Idle => {
                        member.dci.sq.has_completion() || member.dci.outstanding() == 0
                    }
                    // The control thread wakes the pool when the reset ends.
                    Progress::Running => false,
                    Progress::Done | Progress::Failed => true,
                }
            })
    }
}
