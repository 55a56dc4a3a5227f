//! The ring of receive WQEs of an RQ or an SRQ.

use cxpmd_prm::{CqeOpcode, RECEIVE_DOORBELL_RECORD, wqe_srq_next_seg as link};

use super::completion::CqeWriter;
use super::sg_list::SgList;
use crate::hca::Hca;
use crate::hca::cqe::{Cqe, Failure};
use crate::hca::ring::PageList;
use crate::host::Host;

/// The `max_wqe_sz_rq` of every profile.
pub(super) const MAX_RECEIVE_WQE_LEN: usize = 512;

/// How the WQEs of a ring follow each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Cyclic,
    /// Cyclic too, but each WQE starts with a link, which is ignored.
    CyclicWithLinks,
    Linked,
}

pub(super) struct ReceiveQueue {
    ring: PageList,
    log_size: u32,
    pub log_stride: u32,
    order: Order,
    record: u64,
    pd: u32,
    /// The counter in the doorbell record when that was last read.
    pub posted: u16,
    pub taken: u16,
    /// The index of the next WQE, which its CQE gives as `wqe_counter`.
    next: u16,
}

/// A receive WQE that has been taken from its queue.
pub(super) struct ReceiveWqe {
    index: u16,
    srq: u32,
    pub sg_list: Result<SgList, Failure>,
}

impl ReceiveWqe {
    pub fn completion(&self, cqe_writer: &CqeWriter) -> Cqe {
        cqe_writer.begin(self.index, self.srq)
    }

    pub fn fail(
        &self,
        hca: &mut Hca,
        host: &mut dyn Host,
        cqe_writer: &CqeWriter,
        failure: Failure,
    ) {
        cqe_writer.fail(hca, host, &mut self.completion(cqe_writer), CqeOpcode::RESP_ERR, failure);
    }
}

impl ReceiveQueue {
    pub fn new(
        ring: PageList,
        [log_size, log_stride]: [u32; 2],
        order: Order,
        record: u64,
        pd: u32,
    ) -> Self {
        Self { ring, log_size, log_stride, order, record, pd, posted: 0, taken: 0, next: 0 }
    }

    pub fn reset(&mut self) {
        (self.posted, self.taken, self.next) = (0, 0, 0);
    }

    /// How many posted WQEs are left. The doorbell record is read only if fewer than `enough` are
    /// known.
    pub fn left(&mut self, host: &mut dyn Host, enough: u16) -> Result<u16, Failure> {
        if self.posted.wrapping_sub(self.taken) < enough {
            let counter = host.load_be32(self.record + RECEIVE_DOORBELL_RECORD as u64);
            self.posted = counter.map_err(Failure::read_fault)? as u16;
        }
        let left = self.posted.wrapping_sub(self.taken);
        let fits = u32::from(left) <= 1 << self.log_size;
        if fits { Ok(left) } else { Err(Failure::bad_wqe("more is posted than the ring holds")) }
    }

    /// Takes the next WQE, if one is posted. Fails if the doorbell record or a link is bad.
    pub fn take(&mut self, host: &mut dyn Host, srq: u32) -> Result<Option<ReceiveWqe>, Failure> {
        if self.left(host, 1)? == 0 {
            return Ok(None);
        }
        let (index, size) = (self.next, 1 << self.log_size);
        if self.order == Order::Linked && u64::from(index) >= size {
            return Err(Failure::bad_wqe("a link leads outside the ring"));
        }
        let wqe = &mut [0; MAX_RECEIVE_WQE_LEN][..1 << self.log_stride];
        let read = self.ring.read(host, (u64::from(index) % size) << self.log_stride, wqe);
        self.taken = self.taken.wrapping_add(1);
        self.next = match self.order {
            Order::Linked => link::NEXT_WQE_INDEX.get(wqe) as u16,
            _ => self.taken,
        };
        let segments = &wqe[if self.order == Order::Cyclic { 0 } else { link::BYTES }..];
        let sg_list = read.map(|()| SgList::of_receive(segments, self.pd));
        Ok(Some(ReceiveWqe { index, srq, sg_list: sg_list.map_err(Failure::read_fault) }))
    }
}
