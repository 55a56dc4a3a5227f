//! Where a QP or DCT finds its next receive WQE: in its own RQ, or in an SRQ.

use cxpmd_prm::EventType;

use super::env::Env;
use super::receive_queue::{ReceiveQueue, ReceiveWqe};
use crate::hca::cqe::Failure;
use crate::hca::event::Event;

/// The receive side of a QP or DCT.
pub(super) enum Receives {
    None,
    Own(ReceiveQueue),
    Shared(u32),
}

impl Receives {
    /// Takes the next WQE, if one is posted. Fails if the queue is in error or corrupt.
    pub fn take(&mut self, env: &mut Env) -> Result<Option<ReceiveWqe>, Failure> {
        let (taken, log_stride) = match *self {
            Self::None => return Ok(None),
            Self::Own(ref mut queue) => (queue.take(env.host, 0)?, queue.log_stride),
            Self::Shared(number) => take_shared(env, number)?,
        };
        if taken.is_some() {
            env.hca.stats.rdma_receive_wqe_reads += 1;
            env.hca.stats.bus_receive_wqe_bytes += 1 << log_stride;
        }
        Ok(taken)
    }
}

fn take_shared(env: &mut Env, number: u32) -> Result<(Option<ReceiveWqe>, u32), Failure> {
    let srq = env.shared.srqs.rmps.get_mut(number).filter(|srq| !srq.failed);
    let srq = srq.ok_or(Failure::bad_wqe("the shared receive queue is in error"))?;
    let taken = srq.queue.take(env.host, number);
    let is_low = matches!(taken, Ok(Some(_)))
        && srq.queue.left(env.host, srq.limit).is_ok_and(|left| left < srq.limit);
    if taken.is_err() {
        srq.failed = true;
        env.hca.events.push_back(Event::Queue(EventType::SRQ_CATAS_ERROR, number));
    } else if is_low {
        srq.limit = 0;
        env.hca.events.push_back(Event::Queue(EventType::SRQ_RQ_LIMIT, number));
    }
    Ok((taken?, srq.queue.log_stride))
}
